//! rocprofv3's JSON. It is one object of up to gigabytes, so its lists are taken an item at a time.

use crate::stage::{KernelLaunch, Key, Row, Stage, Symbol, What};
use crate::{Result, files, rows};
use serde::Deserialize;
use serde::de::{DeserializeOwned, DeserializeSeed, Error as _, IgnoredAny};
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use std::fmt;
use std::io::BufReader;
use std::marker::PhantomData;
use std::path::Path;
use wavemeter_recording::{Device, Geometry};

#[derive(Clone, Copy, Default, Deserialize)]
struct Id {
    #[serde(alias = "internal")]
    handle: u64,
}

#[derive(Default, Deserialize)]
struct Size {
    x: u32,
    y: u32,
    z: u32,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct DispatchInfo {
    agent_id: Id,
    queue_id: Id,
    kernel_id: u64,
    dispatch_id: Option<u64>,
    private_segment_size: u32,
    group_segment_size: u32,
    workgroup_size: Size,
    grid_size: Size,
}

/// Any record; each kind has some of these.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Record {
    kind: u32,
    operation: u32,
    thread_id: u32,
    correlation_id: Id,
    start_timestamp: u64,
    end_timestamp: u64,
    dispatch_info: DispatchInfo,
    src_agent_id: Id,
    dst_agent_id: Id,
    stream_id: Id,
    bytes: Option<u64>,
}

#[derive(Deserialize)]
struct Counted {
    #[serde(default)]
    thread_id: u32,
    dispatch_data: Record,
    records: Vec<Count>,
}

#[derive(Deserialize)]
struct Count {
    counter_id: Id,
    value: Option<f64>,
}

#[derive(Deserialize)]
struct KernelSymbol {
    kernel_id: u64,
    kernel_name: String,
    arch_vgpr_count: Option<u32>,
    #[serde(default)]
    accum_vgpr_count: u32,
    #[serde(default)]
    sgpr_count: u32,
}

#[derive(Deserialize)]
struct CounterInfo {
    id: Id,
    name: String,
}

#[derive(Deserialize)]
struct Operations {
    operations: Vec<String>,
}

#[derive(Deserialize)]
struct Message {
    key: u64,
    value: String,
}

impl Record {
    fn operation(&self) -> Key {
        Key::Operation(self.kind, self.operation)
    }

    fn row(&self, what: What) -> Row {
        Row {
            thread: self.thread_id,
            correlation: self.correlation_id.handle,
            start: self.start_timestamp,
            end: self.end_timestamp,
            what,
        }
    }

    fn launch(&self) -> Row {
        let info = &self.dispatch_info;
        let [grid, workgroup] =
            [&info.grid_size, &info.workgroup_size].map(|it| [it.x, it.y, it.z]);
        let grid = grid.map(u64::from);
        self.row(What::Launch(KernelLaunch {
            kernel: Key::Kernel(info.kernel_id),
            dispatch: info.dispatch_id,
            agent: info.agent_id.handle,
            queue: info.queue_id.handle,
            geometry: Geometry { grid, workgroup },
            lds_bytes: info.group_segment_size,
            scratch_bytes: info.private_segment_size,
        }))
    }

    fn copy(&self) -> Row {
        self.row(What::Copy {
            direction: self.operation(),
            agents: [self.src_agent_id.handle, self.dst_agent_id.handle],
            stream: self.stream_id.handle,
            bytes: self.bytes,
        })
    }

    fn marker(&self) -> Row {
        let message = Key::Message(self.correlation_id.handle);
        self.row(What::Marker([message, self.operation()]))
    }
}

/// Shows each item of a list to a function.
struct Each<T, F>(F, PhantomData<T>);

impl<'de, T: DeserializeOwned, F: FnMut(T) -> Result> DeserializeSeed<'de> for Each<T, F> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> std::result::Result<(), D::Error> {
        from.deserialize_seq(self)
    }
}

impl<'de, T: DeserializeOwned, F: FnMut(T) -> Result> Visitor<'de> for Each<T, F> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> std::result::Result<(), A::Error> {
        while let Some(item) = list.next_element()? {
            (self.0)(item).map_err(A::Error::custom)?;
        }
        Ok(())
    }
}

fn each<'de, A: MapAccess<'de>, T: DeserializeOwned>(
    map: &mut A,
    visit: impl FnMut(T) -> Result,
) -> std::result::Result<(), A::Error> {
    map.next_value_seed(Each(visit, PhantomData))
}

/// The list of processes, or an object above the records.
struct Node<'a> {
    stage: &'a mut Stage,
    /// Its key, or `process` for an item of that list.
    name: &'a str,
}

impl<'de> DeserializeSeed<'de> for Node<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> std::result::Result<(), D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Node<'_> {
    type Value = ();

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "rocprofv3's `{}`", self.name)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> std::result::Result<(), A::Error> {
        let (stage, name) = (self.stage, "process");
        while list.next_element_seed(Node { stage, name })?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> std::result::Result<(), A::Error> {
        let (stage, map) = (self.stage, &mut map);
        let process = match self.name {
            "process" => stage.add_process(),
            _ => stage.processes.len().saturating_sub(1),
        };
        let define = |stage: &mut Stage, key, symbol| {
            stage.processes[process].symbols.insert(key, symbol);
            Ok(())
        };
        while let Some(key) = map.next_key::<String>()? {
            match (self.name, key.as_str()) {
                ("file", name @ "rocprofiler-sdk-tool")
                | ("process", name @ ("strings" | "buffer_records" | "callback_records")) => {
                    map.next_value_seed(Node { stage, name })
                }
                ("process", "metadata") => {
                    (map.next_value()).map(|it| describe(stage, process, &it))
                }
                ("process", "agents") => each(map, |it| add_agent(stage, process, &it)),
                ("process", "counters") => each(map, |it: CounterInfo| {
                    define(stage, Key::Counter(it.id.handle), it.name.into())
                }),
                ("process", "kernel_symbols") => each(map, |it: KernelSymbol| {
                    let all = |vgprs| [vgprs, it.accum_vgpr_count, it.sgpr_count];
                    let (registers, name) = (it.arch_vgpr_count.map(all), it.kernel_name);
                    define(stage, Key::Kernel(it.kernel_id), Symbol { name, registers })
                }),
                ("strings", "marker_api") => each(map, |it: Message| {
                    define(stage, Key::Message(it.key), it.value.into())
                }),
                ("strings", "buffer_records") => {
                    let mut kinds = 0..;
                    each(map, |it: Operations| {
                        let kind = kinds.next().unwrap_or(0);
                        (0..).zip(it.operations).try_for_each(|(operation, name)| {
                            define(stage, Key::Operation(kind, operation), name.into())
                        })
                    })
                }
                ("buffer_records", "kernel_dispatch") => {
                    each(map, |it: Record| stage.add(process, &it.launch()))
                }
                ("buffer_records", "memory_copy") => {
                    each(map, |it: Record| stage.add(process, &it.copy()))
                }
                ("buffer_records", "marker_api") => {
                    each(map, |it: Record| stage.add(process, &it.marker()))
                }
                ("buffer_records", "hip_api") => each(map, |it: Record| {
                    stage.add(process, &it.row(What::Call(it.operation())))
                }),
                ("callback_records", "counter_collection") => each(map, |it: Counted| {
                    let mut row = it.dispatch_data.launch();
                    row.thread = it.thread_id;
                    it.records.iter().try_for_each(|count| {
                        let counter = Key::Counter(count.counter_id.handle);
                        stage.count(process, &row, counter, count.value.unwrap_or(f64::NAN))
                    })
                }),
                _ => map.next_value::<IgnoredAny>().map(drop),
            }?;
        }
        Ok(())
    }
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

fn describe(stage: &mut Stage, process: usize, metadata: &Value) {
    let traced = &mut stage.processes[process];
    traced.pid = metadata["pid"]
        .as_u64()
        .map_or(traced.pid, |pid| pid as u32);
    traced.started = metadata["init_time"].as_u64().unwrap_or(0);
    traced.command = Vec::from_iter(
        metadata["command"]
            .as_array()
            .into_iter()
            .flatten()
            .map(text),
    );
    if let Some(host) = metadata["node"]["hostname"].as_str() {
        traced.host = host.into();
    }
}

fn add_agent(stage: &mut Stage, process: usize, agent: &Value) -> Result {
    let device = Device {
        name: text(&agent["product_name"]),
        arch: text(&agent["name"]),
        node: agent["node_id"].as_u64().map(|node| node as u32),
        properties: rows::numbers(agent).collect(),
        vendor: text(&agent["vendor_name"]),
    };
    let handle = agent["id"]["handle"].as_u64().ok_or("an agent has no id")?;
    stage.processes[process].agents.insert(handle, device);
    Ok(())
}

pub fn read(path: &Path, stage: &mut Stage) -> Result {
    let mut json = serde_json::Deserializer::from_reader(BufReader::new(files::text(path)?));
    let name = "file";
    match (Node { stage, name }.deserialize(&mut json)).and_then(|()| json.end()) {
        Err(error) if error.is_eof() => {
            Err(format!("it is cut off in line {}", error.line()).into())
        }
        result => Ok(result?),
    }
}
