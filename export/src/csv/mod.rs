//! rocprofv3's CSV files, with its columns in its order. Ours come after them.

mod agents;
mod sheet;

use crate::Exporter;
use sheet::Sheet;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use wavemeter_analysis::model::{Report, Resources, Timing};
use wavemeter_analysis::stats::{Durations, percent};
use wavemeter_analysis::{
    Annotation, Class, Command, Context, CounterRow, Event, Extent, Index, Source, Status,
};
use wavemeter_metrics::Value;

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

/// The host's memory is agent 0, as the first CPU is for rocprofv3. Devices follow.
const HOST_AGENT: &str = "Agent 0";

pub struct Csv {
    prefix: PathBuf,
    kernels: Sheet,
    copies: Sheet,
    counters: Sheet,
    markers: Sheet,
    /// The kernels of the current process so far.
    dispatches: u64,
    /// Durations by domain, and of copies by direction.
    domains: BTreeMap<&'static str, Durations>,
    directions: BTreeMap<&'static str, Durations>,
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
    /// Every file is written, if only its header, so none is left over from an earlier export.
    pub fn new(prefix: &Path) -> io::Result<Self> {
        Ok(Self {
            prefix: prefix.into(),
            kernels: Sheet::new(prefix, "kernel_trace", KERNEL_TRACE)?,
            copies: Sheet::new(prefix, "memory_copy_trace", MEMORY_COPY_TRACE)?,
            counters: Sheet::new(prefix, "counter_collection", COUNTER_COLLECTION)?,
            markers: Sheet::new(prefix, "marker_api_trace", MARKER_API_TRACE)?,
            dispatches: 0,
            domains: BTreeMap::new(),
            directions: BTreeMap::new(),
        })
    }
}

fn stats<'a>(
    prefix: &Path,
    kind: &str,
    rows: impl Iterator<Item = (&'a str, &'a Durations)>,
) -> io::Result<()> {
    let mut rows: Vec<_> = rows
        .filter(|(_, durations)| durations.count() > 0)
        .collect();
    rows.sort_by_key(|(_, durations)| std::cmp::Reverse(durations.total));
    let total = rows.iter().fold(0, |sum: u64, (_, durations)| {
        sum.saturating_add(durations.total)
    });
    let mut sheet = Sheet::new(prefix, kind, STATS)?;
    for (name, durations) in rows {
        sheet.row(|row| {
            row.text(name)
                .number(durations.count())
                .number(durations.total);
            row.real(durations.mean().unwrap_or(0.0))
                .real(percent(durations.total, total));
            row.number(durations.min)
                .number(durations.max)
                .real(durations.moments.variance().sqrt());
        })?;
    }
    sheet.flush()
}

impl Csv {
    fn command(&mut self, index: &Index, source: &Source, command: &Command) -> io::Result<()> {
        let (subject, raw) = (&index.subjects[command.subject], &command.raw);
        self.dispatches += u64::from(subject.class == Class::Kernel);
        let Status::Timed { span, duration } = command.status else {
            return Ok(());
        };
        // Scripts subtract the two, and must get the duration that the statistics have.
        let (start, end) = (span.start, span.start.saturating_add(duration));
        let (queue, device) = (raw.shape.queue.0, agent(command.device));
        let (pid, rank) = (source.file.process.pid, source.file.rank());
        match subject.class {
            Class::Kernel => {
                self.domains
                    .entry("KERNEL_DISPATCH")
                    .or_default()
                    .add(duration);
                let geometry = raw.shape.geometry;
                self.kernels.row(|row| {
                    row.text("KERNEL_DISPATCH")
                        .text(&device)
                        .number(queue)
                        .number(queue);
                    row.number(raw.thread)
                        .number(self.dispatches)
                        .number(command.subject + 1);
                    row.text(&subject.name)
                        .number(raw.correlation)
                        .number(start)
                        .number(end);
                    row.resources(None, command.code.map(Resources::from));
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
                self.copies.row(|row| {
                    row.text("MEMORY_COPY")
                        .text(direction)
                        .number(queue)
                        .text(from)
                        .text(to);
                    row.number(raw.correlation).number(start).number(end);
                    row.known(raw.bytes)
                        .text(&subject.name)
                        .number(pid)
                        .known(rank);
                })
            }
            Class::Other => Ok(()),
        }
    }

    fn counters(&mut self, index: &Index, source: &Source, counted: &CounterRow) -> io::Result<()> {
        let (dispatch, launch) = (counted.dispatch, counted.launch);
        let product = |sizes: [u64; 3]| sizes.into_iter().fold(1, u64::saturating_mul);
        counted.values.iter().try_for_each(|(output, value)| {
            self.counters.row(|row| {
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

    fn annotation(&mut self, source: &Source, annotation: &Annotation) -> io::Result<()> {
        let start = annotation.start;
        let end = match annotation.extent {
            Extent::Mark => Some(start),
            Extent::Until(end) => {
                let duration = end - start;
                self.domains.entry("MARKER_API").or_default().add(duration);
                Some(end)
            }
            Extent::Open => None,
        };
        self.markers.row(|row| {
            row.text("MARKER_CORE_API").text(&annotation.text);
            row.number(source.file.process.pid)
                .number(annotation.thread)
                .number(0);
            row.number(start).known(end).known(source.file.rank());
        })
    }
}

impl Exporter for Csv {
    fn event(&mut self, context: Context, event: Event) -> io::Result<()> {
        let (index, source) = (context.index, context.source);
        match event {
            Event::Command(command) => self.command(index, source, command),
            Event::Counters(row) => self.counters(index, source, row),
            Event::Annotation(annotation) => self.annotation(source, annotation),
            Event::End => {
                self.dispatches = 0;
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn finish(&mut self, report: &Report) -> io::Result<()> {
        fn named<'a>(name: &'a str, timing: &'a Timing) -> (&'a str, &'a Durations) {
            (name, &timing.durations)
        }
        agents::write(&self.prefix, &report.index)?;
        stats(
            &self.prefix,
            "kernel_stats",
            report
                .kernels
                .iter()
                .map(|its| named(&its.name, &its.timing)),
        )?;
        stats(
            &self.prefix,
            "marker_api_stats",
            report
                .ranges
                .iter()
                .map(|its| named(&its.name, &its.timing)),
        )?;
        let groups = [&self.directions, &self.domains];
        for (kind, rows) in ["memory_copy_stats", "domain_stats"]
            .into_iter()
            .zip(groups)
        {
            stats(
                &self.prefix,
                kind,
                rows.iter().map(|(name, durations)| (*name, durations)),
            )?;
        }
        let sheets = [
            &mut self.kernels,
            &mut self.copies,
            &mut self.counters,
            &mut self.markers,
        ];
        sheets.into_iter().try_for_each(Sheet::flush)
    }
}
