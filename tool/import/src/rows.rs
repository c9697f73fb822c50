//! The rows of a CSV file or of a view in rocpd, by the names of their columns.

use crate::Result;
use crate::stage::{KernelLaunch, Row, Stage, Symbol, What};
use std::borrow::Cow;
use std::str::FromStr;
use wavemeter_recording::{Device, Geometry};

/// In the order in which they are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Table {
    Agents,
    Processes,
    /// Calls and markers.
    Regions,
    Counters,
    Kernels,
    Copies,
}

macro_rules! fields {
    ($($field:ident: $names:literal,)*) => {
        #[derive(Clone, Copy)]
        pub enum Field { $($field),* }
        /// Each field's column names, in lower case. The first that a table has is taken.
        const NAMES: &[&str] = &[$($names),*];
    };
}

fields! {
    Guid: "guid",
    Machine: "nid",
    Pid: "process_id pid",
    Thread: "thread_id tid",
    // rocpd keeps the usual correlation id in `stack_id`.
    Correlation: "stack_id correlation_id",
    Start: "start_timestamp start timestamp",
    End: "end_timestamp end timestamp",
    Name: "kernel_name direction function name",
    Domain: "domain category",
    Extra: "extdata",
    Dispatch: "dispatch_id",
    Agent: "agent_abs_index agent_absolute_index agent_id",
    Queue: "queue_id",
    Stream: "stream_id",
    GridX: "grid_size_x grid_x grid_size",
    GridY: "grid_size_y grid_y",
    GridZ: "grid_size_z grid_z",
    GroupX: "workgroup_size_x workgroup_x workgroup_size",
    GroupY: "workgroup_size_y workgroup_y",
    GroupZ: "workgroup_size_z workgroup_z",
    Lds: "lds_block_size lds_size group_segment_size",
    Scratch: "scratch_size private_segment_size",
    Vgprs: "vgpr_count arch_vgpr_count",
    AccumVgprs: "accum_vgpr_count",
    Sgprs: "sgpr_count",
    Counter: "counter_name pmc_name",
    Value: "counter_value pmc_value value",
    Source: "src_agent_abs_index src_agent_absolute_index source_agent_id",
    Destination: "dst_agent_abs_index dst_agent_absolute_index destination_agent_id",
    Bytes: "bytes size",
    Node: "node_id absolute_index",
    LogicalNode: "logical_node_id absolute_index",
    AgentType: "agent_type type",
    Product: "product_name",
    Vendor: "vendor_name",
    Host: "hostname",
    Command: "command",
}
use Field::*;

pub struct Columns {
    /// As the file spells them.
    pub names: Vec<String>,
    keys: Vec<String>,
    places: Vec<Option<usize>>,
}

impl Columns {
    pub fn new(names: Vec<String>) -> Self {
        let key = |name: &String| {
            name.trim_matches([' ', '"'])
                .to_lowercase()
                .replace(' ', "_")
        };
        let keys = Vec::from_iter(names.iter().map(key));
        let position = |name| keys.iter().position(|key| key == name);
        let places = NAMES.iter().map(|all| all.split(' ').find_map(position));
        let places = places.collect();
        Self {
            names,
            keys,
            places,
        }
    }

    pub fn place(&self, field: Field) -> Option<usize> {
        self.places[field as usize]
    }

    /// Which of rocprofv3's CSV files has this header.
    pub fn table(&self) -> Option<Table> {
        let has = |name: &str| self.keys.iter().any(|key| key == name);
        let is_timed = has("start_timestamp") && has("end_timestamp");
        let is_counted = self.place(Counter).and(self.place(Value)).is_some();
        match () {
            () if has("kernel_name") && is_counted => Some(Table::Counters),
            // Each counter repeats its launch, so this is no trace.
            () if has("counter_name") || has("counter_value") => None,
            () if has("kernel_name") && is_timed => Some(Table::Kernels),
            () if has("direction") && is_timed => Some(Table::Copies),
            () if has("function") && has("domain") && is_timed => Some(Table::Regions),
            () if has("node_id") && has("agent_type") => Some(Table::Agents),
            () => None,
        }
    }
}

/// One row.
pub struct Cells<'a> {
    pub columns: &'a Columns,
    pub cell: &'a dyn Fn(usize) -> Cow<'a, str>,
    /// Spreadsheets that separate by semicolons write `0,5`.
    pub decimal_comma: bool,
}

/// `--agent-index type-relative` counts GPUs and CPUs apart.
const NTH_GPU: u64 = 1 << 32;
const NTH_CPU: u64 = 2 << 32;

impl<'a> Cells<'a> {
    fn text(&self, field: Field) -> Cow<'a, str> {
        self.columns.place(field).map(self.cell).unwrap_or_default()
    }

    fn refuse<T>(&self, field: Field, wanted: &str) -> Result<T> {
        let name = self.columns.place(field).map(|at| &*self.columns.names[at]);
        let text = String::from_iter(self.text(field).chars().take(40));
        let advice = match text.contains(['E', ',']) && text.starts_with(char::is_numeric) {
            true => "; a spreadsheet may have rounded it, so use the file that rocprofv3 wrote",
            false => "",
        };
        let name = name.unwrap_or(NAMES[field as usize]);
        Err(format!("{name} is {text:?}, which is not {wanted}{advice}").into())
    }

    fn optional<T: FromStr>(&self, field: Field) -> Result<Option<T>> {
        let text = self.text(field);
        // pandas writes `7.0` for a column that has a gap.
        let digits = text.trim().strip_suffix(".0").unwrap_or(text.trim());
        match digits.parse() {
            Ok(number) => Ok(Some(number)),
            Err(_) if digits.is_empty() => Ok(None),
            Err(_) => self.refuse(field, "a whole number"),
        }
    }

    fn number<T: FromStr + Default>(&self, field: Field) -> Result<T> {
        Ok(self.optional(field)?.unwrap_or_default())
    }

    fn name(&self, field: Field) -> Result<String> {
        match self.text(field).trim() {
            "" => self.refuse(field, "a name"),
            name => Ok(name.trim_end_matches(" [clone .kd]").into()),
        }
    }

    fn agent(&self, field: Field) -> Result<u64> {
        let text = self.text(field).trim().to_lowercase();
        let (kind, number) = text.rsplit_once(' ').unwrap_or(("", &text));
        match (kind, number.parse::<i32>()) {
            ("" | "agent", Ok(number)) => Ok(u64::from(number as u32)),
            ("gpu", Ok(number)) => Ok(NTH_GPU | u64::from(number as u32)),
            ("cpu", Ok(number)) => Ok(NTH_CPU | u64::from(number as u32)),
            _ if text.is_empty() => Ok(u32::MAX.into()),
            _ => self.refuse(field, "an agent such as \"Agent 2\""),
        }
    }

    fn extra(&self) -> serde_json::Value {
        serde_json::from_str(&self.text(Extra)).unwrap_or_default()
    }

    /// Tells apart the processes of one database that have the same pid. CSV has one list of agents.
    fn machine(&self) -> String {
        match self.columns.place(Machine) {
            Some(_) => format!("{} {}", self.text(Guid), self.text(Machine)),
            None => String::new(),
        }
    }

    fn add_agent(&self, stage: &mut Stage) -> Result {
        let is_gpu = self.text(AgentType).trim().eq_ignore_ascii_case("GPU");
        let cells = self.columns.keys.iter().enumerate();
        let cells = cells.filter(|_| self.columns.place(Extra).is_none());
        let cells =
            cells.filter_map(|(at, key)| Some((key.clone(), (self.cell)(at).parse().ok()?)));
        let device = Device {
            name: self.text(Product).trim().into(),
            arch: self.text(Name).trim().into(),
            node: Some(self.number::<i32>(Node)? as u32),
            properties: cells.chain(numbers(&self.extra())).collect(),
            vendor: self.text(Vendor).trim().into(),
        };
        let agents = stage.agents.entry(self.machine()).or_default();
        let first = if is_gpu { NTH_GPU } else { NTH_CPU };
        let nth = (first..).find(|key| !agents.contains_key(key));
        agents.extend(nth.map(|key| (key, device.clone())));
        agents.entry(self.agent(Node)?).or_insert(device.clone());
        agents.insert(self.agent(LogicalNode)?, device);
        Ok(())
    }

    fn launch(&self, stage: &mut Stage, process: usize) -> Result<What> {
        let vgprs = self.optional(Vgprs)?.filter(|count| *count > 0);
        let (accum, sgprs) = (self.number(AccumVgprs)?, self.number(Sgprs)?);
        let symbol = Symbol {
            name: self.name(Name)?,
            registers: vgprs.map(|vgprs| [vgprs, accum, sgprs]),
        };
        let (grid, group) = (self.number::<u64>(GridX)?, self.number::<u32>(GroupX)?);
        // Counter files give only the products.
        let size =
            |field, first: bool| Result::Ok(self.optional(field)?.unwrap_or(u32::from(first)));
        let workgroup = [group, size(GroupY, group > 0)?, size(GroupZ, group > 0)?];
        let grid = [
            grid,
            size(GridY, grid > 0)?.into(),
            size(GridZ, grid > 0)?.into(),
        ];
        Ok(What::Launch(KernelLaunch {
            kernel: stage.processes[process].intern(symbol),
            dispatch: self.optional(Dispatch)?,
            agent: self.agent(Agent)?,
            queue: self.number(Queue)?,
            geometry: Geometry { grid, workgroup },
            lds_bytes: self.number(Lds)?,
            scratch_bytes: self.number(Scratch)?,
        }))
    }

    fn value(&self) -> Result<f64> {
        let text = self.text(Value);
        let text = text
            .trim()
            .replacen(',', ".", usize::from(self.decimal_comma));
        match text.parse() {
            Err(_) if text.is_empty() => Ok(f64::NAN),
            parsed => parsed.or_else(|_| self.refuse(Value, "a number")),
        }
    }

    pub fn add(&self, table: Table, stage: &mut Stage) -> Result {
        if table == Table::Agents {
            return self.add_agent(stage);
        }
        let process = stage.process(self.machine(), self.optional(Pid)?);
        let (traced, name) = (&mut stage.processes[process], self.text(Name));
        let what = match table {
            Table::Agents | Table::Processes => {
                traced.host = self.text(Host).into();
                traced.command = self
                    .text(Command)
                    .split_whitespace()
                    .map(String::from)
                    .collect();
                traced.started = self.number(Start)?;
                return Ok(());
            }
            Table::Kernels | Table::Counters => self.launch(stage, process)?,
            Table::Copies => What::Copy {
                direction: traced.intern(name.trim().to_uppercase().into()),
                agents: [self.agent(Source)?, self.agent(Destination)?],
                stream: self.number(Stream)?,
                // wavemeter's own database has 0 for a size that it does not know.
                bytes: self.optional(Bytes)?.filter(|bytes| *bytes > 0),
            },
            Table::Regions => match self.text(Domain).trim().to_uppercase() {
                domain if domain.starts_with("HIP_") => {
                    What::Call(traced.intern(name.trim().to_owned().into()))
                }
                domain if domain.starts_with("MARKER_") => {
                    let extra = self.extra();
                    let message = extra["message"].as_str().filter(|it| !it.is_empty());
                    What::Marker([traced.intern(message.unwrap_or(&name).to_owned().into()); 2])
                }
                _ => return Ok(()),
            },
        };
        let time = |field| match self.optional(field)? {
            None if table != Table::Counters => self.refuse(field, "a time"),
            time => Ok(time.unwrap_or(0)),
        };
        let row = Row {
            thread: self.number(Thread)?,
            correlation: self.number(Correlation)?,
            start: time(Start)?,
            end: time(End)?,
            what,
        };
        if table != Table::Counters {
            return stage.add(process, &row);
        }
        let counter = stage.processes[process].intern(self.name(Counter)?.into());
        stage.count(process, &row, counter, self.value()?)
    }
}

/// The members of an agent's JSON that are numbers. They have the names of the driver's properties.
pub fn numbers(agent: &serde_json::Value) -> impl Iterator<Item = (String, u64)> {
    let members = agent.as_object().into_iter().flatten();
    members.filter_map(|(key, value)| Some((key.clone(), value.as_u64()?)))
}
