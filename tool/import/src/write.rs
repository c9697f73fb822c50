//! Writes the staged rows as a recording.

use crate::counters::Counters;
use crate::runs::Passes;
use crate::stage::{KernelLaunch, Key, Row, Stage, Traced, What};
use crate::{ImportedRun, Result, kernels};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::path::Path;
use wavemeter_recording::folder::NewRun;
use wavemeter_recording::*;

/// The wall clock's reading that stands for the start of each host's first process.
const COMMON_START: u64 = 1 << 60;

fn started(traced: &Traced) -> u64 {
    let first = traced.span.map_or(1, |(first, _)| first);
    Some(traced.started)
        .filter(|it| (1..first).contains(it))
        .unwrap_or(first)
}

pub fn run(stage: &Stage, passes: &Passes, directory: &Path) -> Result<ImportedRun> {
    let all = || passes.iter().flatten().map(|at| &stage.processes[*at]);
    let first = &stage.processes[passes[0][0]];
    let mut counters = Counters::default();
    let mut host_starts = BTreeMap::new();
    for traced in all() {
        let fractional = traced.fractional.iter().filter_map(|key| traced.name(*key));
        counters.fractional.extend(fractional.map(String::from));
        let start = host_starts.entry(&traced.host).or_insert(u64::MAX);
        *start = started(traced).min(*start);
    }
    let mut warnings = Vec::from_iter(all().flat_map(|it| it.warnings.clone()));
    if host_starts.len() > 1 {
        let text = "the files do not relate the hosts' clocks, so the hosts are shown as starting together";
        warnings.push(text.into());
    }

    let run = NewRun::create(directory, None)?;
    for (pass, processes) in passes.iter().enumerate() {
        for &at in processes {
            let traced = &stage.processes[at];
            let mut process = Process {
                pid: traced.pid,
                host: traced.host.clone(),
                command: traced.command.clone(),
                started: HostTime(started(traced)),
                ..Process::default()
            };
            secrets::mask_command(&mut process.command);
            let recorder = Recorder::create_imported(&run.pass(pass + 1)?, &process)?;
            let start = HostTime(host_starts[&traced.host]);
            recorder.clock_pair(Clock::Realtime, DeviceTime(COMMON_START), start);
            let mut writer = Writer::new(recorder, traced, &mut counters, pass as u32);
            stage.replay(at, |row, call, values| {
                writer.row(&row, call.as_ref(), &values)
            })?;
            writer.finish();
        }
    }
    run.write_manifest(&Manifest {
        // CSV has no command line. The file's name would keep `diff` from pooling repeats.
        command: match &first.command[..] {
            [] => vec!["(rocprofv3's trace)".into()],
            words => words.into(),
        },
        host: first.host.clone(),
        counters: serde_json::to_value(&counters.selection)?,
        warnings,
        ..Manifest::default()
    })?;
    Ok(ImportedRun {
        recording: run.path().into(),
        source: first.source.clone(),
    })
}

/// What a HIP function's time goes to. Its arguments are not read, so its name must tell.
fn class_of(name: &str) -> Class {
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    match () {
        () if name.contains("Launch") && !has(&["HostFunc", "Upload"]) => Class::Launch,
        () if has(&["Graph"]) => Class::Other,
        () if has(&["Synchronize"]) => Class::Wait,
        () if has(&["Memcpy", "Memset", "MemPrefetch"]) => Class::Transfer,
        () if has(&["ModuleLoad", "LibraryLoad", "hipLinkAdd", "hipLinkComplete"]) => Class::Build,
        () if has(&["Malloc", "HostAlloc", "Free", "hipHostRegister", "MemMap"]) => {
            Class::Allocation
        }
        () if has(&[
            "hipInit",
            "StreamCreate",
            "CtxCreate",
            "GetDeviceCount",
            "hipRegister",
        ]) =>
        {
            Class::Startup
        }
        () => Class::Other,
    }
}

struct Writer<'a> {
    recorder: Recorder,
    traced: &'a Traced,
    counters: &'a mut Counters,
    pass: u32,
    devices: FxHashMap<u64, (DeviceId, Device)>,
    /// Launches are listed by hardware queue, and copies, which have none, by stream.
    queues: FxHashMap<(DeviceId, bool, u64), QueueId>,
    functions: FxHashMap<Key, (FunctionId, CallTally, Traits)>,
    described: FxHashSet<(Key, DeviceId)>,
    all_registers: Vec<[u32; 3]>,
    layouts: FxHashMap<(DeviceId, Vec<usize>), LayoutId>,
    launches: FxHashMap<NameId, u64>,
    commands: i64,
    host_copies: u64,
    /// The correlation ids of commands whose call is yet to come.
    awaiting_call: FxHashSet<u64>,
    /// Graph captures in progress. Launch calls in them run no kernel.
    captures: u32,
    missing_kernels: u64,
}

impl<'a> Writer<'a> {
    fn new(recorder: Recorder, traced: &'a Traced, counters: &'a mut Counters, pass: u32) -> Self {
        Self {
            recorder,
            traced,
            counters,
            pass,
            devices: FxHashMap::default(),
            queues: FxHashMap::default(),
            functions: FxHashMap::default(),
            described: FxHashSet::default(),
            all_registers: traced
                .symbols
                .values()
                .filter_map(|it| it.registers)
                .collect(),
            layouts: FxHashMap::default(),
            launches: FxHashMap::default(),
            commands: 0,
            host_copies: 0,
            awaiting_call: FxHashSet::default(),
            captures: 0,
            missing_kernels: 0,
        }
    }

    fn name(&self, key: Key) -> &'a str {
        self.traced.name(key).unwrap_or("(unnamed)")
    }

    fn device(&mut self, agent: u64) -> DeviceId {
        let define = || {
            let mut device = self
                .traced
                .agents
                .get(&agent)
                .cloned()
                .unwrap_or_else(|| Device {
                    node: Some(agent as u32),
                    ..Device::default()
                });
            if device.name.is_empty() {
                device.name = if device.arch.is_empty() {
                    "GPU"
                } else {
                    &device.arch
                }
                .into();
            }
            // An unknown number is 0 in rocpd.
            device.properties.retain(|(_, value)| *value != 0);
            (self.recorder.device(&device), device)
        };
        self.devices.entry(agent).or_insert_with(define).0
    }

    fn queue(&mut self, device: DeviceId, of_copies: bool, index: u64) -> QueueId {
        let queue = self.queues.entry((device, of_copies, index));
        *queue.or_insert_with(|| {
            let id = self.recorder.queue(&Queue {
                api: Api::Hip,
                device,
                index: Some(index),
                ..Queue::default()
            });
            let kind = if of_copies {
                "Copies of stream"
            } else {
                "Hardware queue"
            };
            (self.recorder).label(Labelled::Queue(id), format!("{kind} {index}").as_bytes());
            id
        })
    }

    fn row(&mut self, row: &Row, call: Option<&Row>, values: &[(Key, f64)]) {
        match row.what {
            What::Launch(ref launch) => self.launch(row, call, launch, values),
            What::Copy {
                direction,
                agents: [from, to],
                stream,
                bytes,
            } => {
                let (kind, [from, to]) =
                    match self.name(direction).trim_start_matches("MEMORY_COPY_") {
                        "HOST_TO_HOST" => return self.host_copies += 1,
                        "HOST_TO_DEVICE" => (Kind::WRITE_BUFFER, [to, to]),
                        "DEVICE_TO_HOST" => (Kind::READ_BUFFER, [from, from]),
                        _ => (Kind::COPY_BUFFER, [from, to]),
                    };
                let ends = [from, to].map(|agent| self.device(agent));
                let shape = Shape {
                    kind,
                    queue: self.queue(ends[0], true, stream),
                    ends: if from == to { Default::default() } else { ends },
                    ..Shape::default()
                };
                self.command(row, call, shape, bytes);
            }
            What::Call(function) => self.call(row, function),
            What::Marker(keys) => {
                let text = keys.into_iter().find_map(|key| self.traced.name(key));
                self.marker(row, text.unwrap_or_default());
            }
        }
    }

    fn command(&mut self, row: &Row, call: Option<&Row>, shape: Shape, bytes: Option<u64>) {
        let command = Command {
            shape,
            correlation: row.correlation,
            thread: call.map_or(row.thread, |call| call.thread),
            enqueued: HostTime(call.map_or(0, |call| call.start)),
            returned: HostTime(call.map_or(0, |call| call.end.max(call.start))),
            bytes,
        };
        self.commands += 1;
        self.awaiting_call.extend(call.map(|call| call.correlation));
        match (row.start, row.end) {
            (0, 0) => self.recorder.enqueue(&command, &[]).untimed(),
            (start, end) => {
                (self.recorder).completed(&command, &[], DeviceTime(start), DeviceTime(end))
            }
        }
    }

    fn launch(
        &mut self,
        row: &Row,
        call: Option<&Row>,
        launch: &KernelLaunch,
        values: &[(Key, f64)],
    ) {
        let name = self.recorder.name(self.name(launch.kernel).as_bytes());
        let device = self.device(launch.agent);
        if self.described.insert((launch.kernel, device)) {
            self.describe(launch, name, device);
        }
        let shape = Shape {
            kind: Kind::KERNEL,
            name,
            queue: self.queue(device, false, launch.queue),
            geometry: launch.geometry,
            dynamic_lds_bytes: launch.lds_bytes,
            ..Shape::default()
        };
        self.command(row, call, shape, None);
        let number = self.launches.entry(name).or_default();
        *number += 1;
        if values.is_empty() {
            return;
        }
        let (number, (layout, samples)) = (*number, self.samples(launch.agent, values));
        self.recorder.dispatch(&Dispatch {
            name,
            device,
            queue: launch.queue,
            thread: row.thread,
            index: launch.dispatch.unwrap_or(0).saturating_sub(1),
            launch: number,
            correlation: row.correlation,
            geometry: launch.geometry,
            lds_bytes: launch.lds_bytes,
            scratch_bytes: launch.scratch_bytes,
            start: BootTime(row.start),
            end: BootTime(row.end),
            layout,
            samples: samples.into(),
            ..Dispatch::default()
        });
    }

    fn describe(&self, launch: &KernelLaunch, name: NameId, device: DeviceId) -> Option<()> {
        let registers = self.traced.symbols.get(&launch.kernel)?.registers?;
        let arch = &self.devices[&launch.agent].1.arch;
        let registers = kernels::correction(arch, &self.all_registers)(registers)?;
        let descriptor = kernels::descriptor(arch, registers)?;
        self.recorder.kernel(&Kernel {
            name,
            device,
            compute_pgm_rsrc1: descriptor.rsrc1,
            compute_pgm_rsrc3: descriptor.rsrc3,
            kernel_code_properties: descriptor.code_properties,
            private_segment_size: launch.scratch_bytes,
            ..Kernel::default()
        });
        Some(())
    }

    fn samples(&mut self, agent: u64, values: &[(Key, f64)]) -> (LayoutId, Vec<u64>) {
        let (id, device) = &self.devices[&agent];
        let (mut positions, mut samples) = (Vec::new(), Vec::new());
        for (key, value) in values {
            let name = self.name(*key);
            let at = self.counters.position(&device.arch, name, self.pass);
            positions.push(at);
            samples.extend(self.counters.samples(at, device, *value));
        }
        let layout = self.layouts.entry((*id, positions));
        let layout = layout.or_insert_with_key(|(_, positions)| {
            let columns = positions
                .iter()
                .flat_map(|at| self.counters.columns(*at, device));
            self.recorder.layout(&Layout {
                device: *id,
                group: 0,
                counters: columns.collect(),
            })
        });
        (*layout, samples)
    }

    /// A launch whose kernel the files lack becomes a lost command, so that the device does not pass
    /// for idle then.
    fn check_launch(&mut self, row: &Row, name: &str) {
        let has_command = self.awaiting_call.remove(&row.correlation);
        if name.starts_with("hipStreamBeginCapture") {
            self.captures += 1;
        } else if name.starts_with("hipStreamEndCapture") {
            self.captures = self.captures.saturating_sub(1);
        } else if !has_command && self.captures == 0 && class_of(name) == Class::Launch {
            let command = Command {
                shape: Shape {
                    kind: Kind::KERNEL,
                    ..Shape::default()
                },
                correlation: row.correlation,
                thread: row.thread,
                enqueued: HostTime(row.start),
                returned: HostTime(row.end.max(row.start)),
                bytes: None,
            };
            self.recorder.enqueue(&command, &[]).lose();
            self.commands += 1;
            self.missing_kernels += 1;
        }
    }

    fn call(&mut self, row: &Row, key: Key) {
        let name = self.name(key);
        self.check_launch(row, name);
        let (function, tally, traits) = self.functions.entry(key).or_insert_with(|| {
            let id = (self.recorder).function(&Function::new(name, Api::Hip, class_of(name)));
            let blocks = name.starts_with("hipMemcpy") && !name.contains("Async");
            let traits = if blocks {
                Traits::BLOCKING
            } else {
                Traits::default()
            };
            (id, self.recorder.call_tally(id), traits)
        });
        tally.add(row.end.saturating_sub(row.start), false, true);
        let call = Call {
            function: *function,
            thread: row.thread,
            correlation: row.correlation,
            start: HostTime(row.start),
            end: HostTime(row.end),
            detail: CallDetail {
                traits: *traits,
                ..CallDetail::default()
            },
        };
        self.recorder.call(&call, &[]);
    }

    fn marker(&self, row: &Row, text: &str) {
        let (recorder, start) = (&self.recorder, HostTime(row.start));
        match text {
            "roctxProfilerPause" => recorder.pause_at(true, 0, start),
            "roctxProfilerResume" => recorder.pause_at(false, 0, start),
            _ if text.starts_with("roctxName") || text == "roctxGetThreadId" => {}
            _ if row.end <= row.start => recorder.mark(text.as_bytes(), row.thread, start),
            _ => (recorder.range(text.as_bytes(), row.thread, start)).close(HostTime(row.end)),
        }
    }

    fn finish(self) {
        if self.host_copies > 0 {
            let count = self.host_copies;
            (self.recorder).warning(&format!("copies from host to host are left out ({count})"));
        }
        if self.missing_kernels > 0 {
            self.recorder.warning(&format!(
                "{} of the launch calls have no kernel in the files, and count as dropped; \
                 rocprofv3 records kernels with --kernel-trace",
                self.missing_kernels
            ));
        }
        self.recorder.thread_tally().count_enqueued(self.commands);
        self.recorder.note(Fact::Imported);
        self.recorder.note(Fact::Finished);
    }
}
