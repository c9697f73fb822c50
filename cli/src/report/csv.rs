//! rocprofv3's CSV files, with its columns in its order. Ours come after them.

use super::index::{Class, Index};
use super::model::{Report, Resources, Timing};
use super::source::{Activity, Counted, Source, Status};
use super::stats::{Durations, percent};
use super::walk::Sink;
use super::{create, text};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use wavemeter_metrics::Value;
use wavemeter_recording::reader::{Annotation, Extent};

const KERNEL_TRACE: &str = "Kind,Agent_Id,Queue_Id,Stream_Id,Thread_Id,Dispatch_Id,Kernel_Id,\
    Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp,LDS_Block_Size,Scratch_Size,\
    VGPR_Count,Accum_VGPR_Count,SGPR_Count,Workgroup_Size_X,Workgroup_Size_Y,Workgroup_Size_Z,\
    Grid_Size_X,Grid_Size_Y,Grid_Size_Z,Process_Id,Rank";
const MEMORY_COPY_TRACE: &str = "Kind,Direction,Stream_Id,Source_Agent_Id,Destination_Agent_Id,\
    Correlation_Id,Start_Timestamp,End_Timestamp,Bytes,Command,Process_Id,Rank";
const COUNTER_COLLECTION: &str = "Correlation_Id,Dispatch_Id,Agent_Id,Queue_Id,Process_Id,\
    Thread_Id,Grid_Size,Kernel_Id,Kernel_Name,Workgroup_Size,LDS_Block_Size,Scratch_Size,\
    VGPR_Count,Accum_VGPR_Count,SGPR_Count,Counter_Name,Counter_Value,Start_Timestamp,\
    End_Timestamp,Launch,Pass,Rank";
const MARKER_API_TRACE: &str =
    "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp,Rank";
const STATS: &str = "Name,Calls,TotalDurationNs,AverageNs,Percentage,MinNs,MaxNs,StdDev";
/// Between the three first and the five last, each is a device property of the same name.
const AGENT_INFO: &str = "Node_Id,Logical_Node_Id,Agent_Type,Cpu_Cores_Count,Simd_Count,\
    Cpu_Core_Id_Base,Simd_Id_Base,Max_Waves_Per_Simd,Lds_Size_In_Kb,Gds_Size_In_Kb,Num_Gws,\
    Wave_Front_Size,Num_Xcc,Cu_Count,Array_Count,Num_Shader_Banks,Simd_Arrays_Per_Engine,\
    Cu_Per_Simd_Array,Simd_Per_Cu,Max_Slots_Scratch_Cu,Gfx_Target_Version,Vendor_Id,Device_Id,\
    Location_Id,Domain,Drm_Render_Minor,Num_Sdma_Engines,Num_Sdma_Xgmi_Engines,\
    Num_Sdma_Queues_Per_Engine,Num_Cp_Queues,Max_Engine_Clk_Ccompute,Max_Engine_Clk_Fcompute,\
    Sdma_Fw_Version,Fw_Version,Capability,Cu_Per_Engine,Max_Waves_Per_Cu,Family_Id,\
    Workgroup_Max_Size,Grid_Max_Size,Local_Mem_Size,Hive_Id,Gpu_Id,Workgroup_Max_Dim_X,\
    Workgroup_Max_Dim_Y,Workgroup_Max_Dim_Z,Grid_Max_Dim_X,Grid_Max_Dim_Y,Grid_Max_Dim_Z,Name,\
    Vendor_Name,Product_Name,Model_Name,Host";

/// The host's memory is agent 0, as the first CPU is for rocprofv3. Devices follow.
const HOST_AGENT: &str = "Agent 0";
const LDS_GRANULE: u64 = 512;

pub struct Csv {
    files: Files,
    dispatches: u64,
    /// Durations by domain, and of copies by direction.
    domains: BTreeMap<&'static str, Durations>,
    directions: BTreeMap<&'static str, Durations>,
}

/// A file exists only once it has a row, as with rocprofv3.
struct Files {
    prefix: PathBuf,
    open: BTreeMap<&'static str, BufWriter<super::Output>>,
}

impl Files {
    fn row(
        &mut self,
        kind: &'static str,
        header: &str,
        fill: impl FnOnce(&mut Row),
    ) -> io::Result<()> {
        let mut row = Row(Vec::with_capacity(256));
        fill(&mut row);
        if !self.open.contains_key(kind) {
            let mut file = create(&super::with_suffix(&self.prefix, &format!("_{kind}.csv")))?;
            writeln!(file, "\"{}\"", header.replace(',', "\",\""))?;
            self.open.insert(kind, file);
        }
        row.0.pop();
        row.0.push(b'\n');
        self.open
            .get_mut(kind)
            .map_or(Ok(()), |file| file.write_all(&row.0))
    }
}

/// Strings are always quoted and numbers never, so that a kernel named `1` stays a string.
struct Row(Vec<u8>);

impl Row {
    /// A spreadsheet would run a field that starts like a formula, so that gets a leading `'`.
    fn text(&mut self, text: &str) -> &mut Self {
        self.0.push(b'"');
        if text.starts_with(['=', '+', '-', '@', '\t']) {
            self.0.push(b'\'');
        }
        if text
            .bytes()
            .all(|byte| matches!(byte, b' '..=b'~') && byte != b'"')
        {
            self.0.extend(text.as_bytes());
        } else {
            self.0.extend(
                text::escape(text, &['\n', '\t'])
                    .replace('"', "\"\"")
                    .bytes(),
            );
        }
        self.0.extend(b"\",");
        self
    }

    fn number(&mut self, number: impl Display) -> &mut Self {
        write!(self.0, "{number},").expect("a vector takes any write");
        self
    }

    /// What is not known is left empty, not written as 0.
    fn known(&mut self, number: Option<impl Display>) -> &mut Self {
        match number {
            Some(number) => self.number(number),
            None => self.number(""),
        }
    }

    fn sizes(&mut self, sizes: &[u64]) -> &mut Self {
        sizes.iter().fold(self, |row, size| {
            row.known(Some(size).filter(|size| **size != 0))
        })
    }

    /// Six decimals from 1 upwards, and C's `%.8e` below.
    fn real(&mut self, value: f64) -> &mut Self {
        let scientific = format!("{value:.8e}");
        match scientific.split_once('e').filter(|_| value.abs() < 1.0) {
            Some((digits, power)) => {
                self.number(format_args!("{digits}e{:+03}", power.parse().unwrap_or(0)))
            }
            None => self.number(format_args!("{value:.6}")),
        }
    }

    fn resources(
        &mut self,
        lds_and_scratch: Option<(u32, u32)>,
        code: Option<Resources>,
    ) -> &mut Self {
        let (lds, scratch) = lds_and_scratch
            .or(code.map(|code| (code.lds_bytes, code.scratch_bytes)))
            .unzip();
        self.known(lds.map(|bytes| u64::from(bytes).next_multiple_of(LDS_GRANULE)))
            .known(scratch)
            .known(code.map(|code| code.vgprs))
            .known(code.map(|code| code.accum_vgprs))
            .known(code.map(|code| code.sgprs))
    }
}

fn agent(device: Option<usize>) -> String {
    device
        .map(|device| format!("Agent {}", device + 1))
        .unwrap_or_default()
}

/// The direction's name, and whether the source and the destination are the host.
fn direction(command: &str) -> (&'static str, bool, bool) {
    match command.trim_end_matches("2D") {
        "CopyHostToDevice" | "WriteImage" => ("MEMORY_COPY_HOST_TO_DEVICE", true, false),
        "CopyDeviceToHost" | "ReadImage" => ("MEMORY_COPY_DEVICE_TO_HOST", false, true),
        _ => ("MEMORY_COPY_DEVICE_TO_DEVICE", false, false),
    }
}

impl Csv {
    pub fn new(prefix: &Path) -> Self {
        Self {
            files: Files {
                prefix: prefix.into(),
                open: BTreeMap::new(),
            },
            dispatches: 0,
            domains: BTreeMap::new(),
            directions: BTreeMap::new(),
        }
    }

    fn agents(&mut self, index: &Index) -> io::Result<()> {
        let host = wavemeter_recording::Device {
            arch: wavemeter_recording::plan::CPU_ARCH.into(),
            name: "Host memory".into(),
            ..Default::default()
        };
        let devices = index
            .devices
            .iter()
            .map(|known| (&known.device, known.host.as_str()));
        let columns: Vec<_> = AGENT_INFO.split(',').map(str::to_lowercase).collect();
        for (number, (device, host)) in [(&host, "")].into_iter().chain(devices).enumerate() {
            let ratio = |above, below| device.property(above)?.checked_div(device.property(below)?);
            let derived = |column: &str| match column {
                "cu_count" => ratio("simd_count", "simd_per_cu"),
                "num_shader_banks" => ratio("array_count", "simd_arrays_per_engine"),
                "cu_per_engine" => ratio("simd_count", "simd_per_cu")?
                    .checked_div(ratio("array_count", "simd_arrays_per_engine")?),
                "max_waves_per_cu" => device
                    .property("simd_per_cu")?
                    .checked_mul(device.property("max_waves_per_simd")?),
                _ => None,
            };
            let cpu = device.arch == wavemeter_recording::plan::CPU_ARCH;
            self.files.row("agent_info", AGENT_INFO, |row| {
                row.number(device.node.map_or(number as u64, u64::from))
                    .number(number);
                row.text(if cpu { "CPU" } else { "GPU" });
                for column in &columns[3..columns.len() - 5] {
                    row.known(device.property(column).or_else(|| derived(column)));
                }
                let name = if cpu || device.arch.is_empty() {
                    &device.name
                } else {
                    &device.arch
                };
                row.text(name)
                    .text(&device.vendor)
                    .text(&device.name)
                    .text("")
                    .text(host);
            })?;
        }
        Ok(())
    }

    fn stats<'a>(
        &mut self,
        kind: &'static str,
        rows: impl Iterator<Item = (&'a str, &'a Durations)>,
    ) -> io::Result<()> {
        let mut rows: Vec<_> = rows
            .filter(|(_, durations)| durations.count() > 0)
            .collect();
        rows.sort_by_key(|(_, durations)| std::cmp::Reverse(durations.total));
        let total = rows.iter().fold(0, |sum: u64, (_, durations)| {
            sum.saturating_add(durations.total)
        });
        rows.into_iter().try_for_each(|(name, durations)| {
            self.files.row(kind, STATS, |row| {
                row.text(name)
                    .number(durations.count())
                    .number(durations.total);
                row.real(durations.mean().unwrap_or(0.0))
                    .real(percent(durations.total, total));
                row.number(durations.min)
                    .number(durations.max)
                    .real(durations.moments.variance().sqrt());
            })
        })
    }
}

impl Sink for Csv {
    fn command(&mut self, index: &Index, source: &Source, activity: &Activity) -> io::Result<()> {
        let (subject, command) = (&index.subjects[activity.subject], &activity.command);
        self.dispatches += u64::from(subject.class == Class::Kernel);
        let Status::Timed { span, duration } = activity.status else {
            return Ok(());
        };
        // Scripts subtract the two, and must get the duration that the statistics have.
        let (start, end) = (span.start, span.start.saturating_add(duration));
        let (queue, device) = (command.shape.queue.0, agent(activity.device));
        let (pid, rank) = (source.file.process.pid, source.file.rank());
        match subject.class {
            Class::Kernel => {
                self.domains
                    .entry("KERNEL_DISPATCH")
                    .or_default()
                    .add(duration);
                let geometry = command.shape.geometry;
                self.files.row("kernel_trace", KERNEL_TRACE, |row| {
                    row.text("KERNEL_DISPATCH")
                        .text(&device)
                        .number(queue)
                        .number(queue);
                    row.number(command.thread)
                        .number(self.dispatches)
                        .number(activity.subject + 1);
                    row.text(&subject.name)
                        .number(command.correlation)
                        .number(start)
                        .number(end);
                    row.resources(None, activity.code.map(Resources::from));
                    row.sizes(&geometry.workgroup.map(u64::from))
                        .sizes(&geometry.grid);
                    row.number(pid).known(rank);
                })
            }
            Class::Copy => {
                let (direction, from_host, to_host) = direction(&subject.name);
                self.domains.entry("MEMORY_COPY").or_default().add(duration);
                self.directions.entry(direction).or_default().add(duration);
                let [from, to] =
                    [from_host, to_host].map(|host| if host { HOST_AGENT } else { &device });
                self.files
                    .row("memory_copy_trace", MEMORY_COPY_TRACE, |row| {
                        row.text("MEMORY_COPY")
                            .text(direction)
                            .number(queue)
                            .text(from)
                            .text(to);
                        row.number(command.correlation).number(start).number(end);
                        row.known(command.bytes)
                            .text(&subject.name)
                            .number(pid)
                            .known(rank);
                    })
            }
            Class::Other => Ok(()),
        }
    }

    fn counters(&mut self, index: &Index, source: &Source, counted: &Counted) -> io::Result<()> {
        let (dispatch, launch) = (counted.dispatch, counted.launch);
        let product = |sizes: [u64; 3]| sizes.into_iter().fold(1, u64::saturating_mul);
        counted.values.iter().try_for_each(|(output, value)| {
            self.files
                .row("counter_collection", COUNTER_COLLECTION, |row| {
                    row.number(launch.correlation)
                        .number(launch.index.saturating_add(1));
                    row.text(&agent(counted.device))
                        .number(dispatch.queue)
                        .number(launch.pid)
                        .number(launch.thread);
                    row.sizes(&[product(dispatch.geometry.grid)])
                        .number(counted.subject + 1);
                    row.text(&index.subjects[counted.subject].name);
                    row.sizes(&[product(dispatch.geometry.workgroup.map(u64::from))]);
                    row.resources(
                        Some((dispatch.lds_bytes, dispatch.scratch_bytes)),
                        counted.code.map(Resources::from),
                    );
                    row.text(&output.name);
                    match *value {
                        // Not through a float, which would round a large count.
                        Value::Count(count @ 1..) => row.number(format_args!("{count}.000000")),
                        Value::Count(_) => row.real(0.0),
                        Value::Real(real) => row.real(real),
                        Value::Undefined => row.number("nan"),
                    };
                    row.known(launch.span.map(|span| span.start))
                        .known(launch.span.map(|span| span.end));
                    row.number(dispatch.launch)
                        .number(source.file.pass + 1)
                        .known(source.file.rank());
                })
        })
    }

    fn annotation(
        &mut self,
        _: &Index,
        source: &Source,
        annotation: &Annotation,
    ) -> io::Result<()> {
        let start = source.time(annotation.start);
        let end = match annotation.extent {
            Extent::Mark => Some(start),
            Extent::Until(end) => {
                let duration = end.0.saturating_sub(annotation.start.0);
                self.domains.entry("MARKER_API").or_default().add(duration);
                Some(source.time(end))
            }
            Extent::Open => None,
        };
        self.files.row("marker_api_trace", MARKER_API_TRACE, |row| {
            row.text("MARKER_CORE_API")
                .text(&text::decode(annotation.text));
            row.number(source.file.process.pid)
                .number(annotation.thread)
                .number(0);
            row.number(start).known(end).known(source.file.rank());
        })
    }

    fn end(&mut self, _: &Index, _: &Source) -> io::Result<()> {
        self.dispatches = 0;
        Ok(())
    }

    fn finish(&mut self, index: &Index, report: &Report) -> io::Result<()> {
        fn named<'a>(name: &'a str, timing: &'a Timing) -> (&'a str, &'a Durations) {
            (name, &timing.durations)
        }
        self.agents(index)?;
        self.stats(
            "kernel_stats",
            report
                .kernels
                .iter()
                .map(|its| named(&its.name, &its.timing)),
        )?;
        self.stats(
            "marker_api_stats",
            report
                .ranges
                .iter()
                .map(|its| named(&its.name, &its.timing)),
        )?;
        let groups = [&mut self.directions, &mut self.domains].map(std::mem::take);
        for (kind, rows) in ["memory_copy_stats", "domain_stats"]
            .into_iter()
            .zip(&groups)
        {
            self.stats(
                kind,
                rows.iter().map(|(name, durations)| (*name, durations)),
            )?;
        }
        self.files.open.values_mut().try_for_each(Write::flush)
    }
}
