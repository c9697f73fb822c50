//! The two files of the older rocprof: `NAME.csv` with a row for each launch and a column for each
//! counter, and `NAME.stats.csv`.

use super::sheet::{Row, Sheet};
use crate::{Exporter, Names, rocprof};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use wavemeter_analysis::stats::percent;
use wavemeter_analysis::{Class, Command, Context, CounterRow, Event, Report, Run, Span};
use wavemeter_metrics::{Resources, Value};
use wavemeter_recording::Geometry;

const BEFORE_COUNTERS: &str = "Index,KernelName,gpu-id,queue-id,queue-index,pid,tid,grd,wgr,lds,scr,\
                               arch_vgpr,accum_vgpr,sgpr,wave_size,sig,obj";
const AFTER_COUNTERS: &str = "DispatchNs,BeginNs,EndNs,CompleteNs,DurationNs";
const STATS: &str = r#""Name","Calls","TotalDurationNs","AverageNs","Percentage""#;

pub struct RocprofResults {
    path: PathBuf,
    names: Names,
    /// Every timed launch. It is dropped at the first counter value, as rocprof lists only the
    /// launches that it counted.
    traced: Option<Sheet>,
    /// By the launch's id. These wait for the values of later passes.
    counted: BTreeMap<u64, CountedLaunch>,
    /// The counters' names, in the order in which they came.
    columns: Vec<String>,
}

struct CountedLaunch {
    before: Row,
    values: Vec<Option<Value>>,
    after: Row,
}

/// What a row says of a launch before its counters.
struct Described {
    id: u64,
    subject: usize,
    device: Option<usize>,
    queue: u64,
    pid: u32,
    thread: u32,
    geometry: Geometry,
    lds_and_scratch: Option<(u32, u32)>,
    code: Option<Resources>,
}

impl RocprofResults {
    pub fn new(path: &Path, names: Names) -> Self {
        Self {
            path: path.into(),
            names,
            traced: Some(Sheet::at(
                path.into(),
                format!("{BEFORE_COUNTERS},{AFTER_COUNTERS}"),
            )),
            counted: BTreeMap::new(),
            columns: Vec::new(),
        }
    }

    pub fn stats_path(path: &Path) -> PathBuf {
        path.with_extension("stats.csv")
    }

    fn trace(&mut self, context: Context, launch: &Command) -> io::Result<()> {
        let (Some(sheet), Some(span)) = (&mut self.traced, rocprof::span(launch)) else {
            return Ok(());
        };
        let described = Described {
            id: launch.id,
            subject: launch.subject,
            device: launch.device,
            queue: launch.raw.shape.queue.0.into(),
            pid: context.source.file.process.pid,
            thread: launch.raw.thread,
            geometry: launch.raw.shape.geometry,
            lds_and_scratch: None,
            code: rocprof::resources(launch),
        };
        let names = self.names;
        sheet.row(
            |row| {
                times(
                    described.write(row, context, names),
                    launch.enqueued,
                    Some(span),
                )
            },
            |row| row,
        )
    }

    fn count(&mut self, context: Context, row: &CounterRow) {
        self.traced = None;
        let (dispatch, launch) = (row.dispatch, row.launch);
        let counted = self.counted.entry(launch.id).or_insert_with(|| {
            let described = Described {
                id: launch.id,
                subject: row.subject,
                device: row.device,
                queue: dispatch.queue,
                pid: launch.pid,
                thread: launch.thread,
                geometry: dispatch.geometry,
                lds_and_scratch: Some((dispatch.lds_bytes, dispatch.scratch_bytes)),
                code: row.code,
            };
            let (mut before, mut after) = Default::default();
            described.write(&mut before, context, self.names);
            // A later pass's call was made at another time.
            let command = row.command.filter(|_| context.source.file.pass == 0);
            times(&mut after, command.and_then(|it| it.enqueued), launch.span);
            CountedLaunch {
                before,
                values: Vec::new(),
                after,
            }
        });
        for (output, value) in row.values {
            let known = self.columns.iter().position(|name| *name == output.name);
            let column = known.unwrap_or_else(|| {
                self.columns.push(output.name.clone());
                self.columns.len() - 1
            });
            counted.values.resize(self.columns.len(), None);
            counted.values[column] = Some(rocprof::summed(context.source, row, output, *value));
        }
    }

    /// The counters stand in the order in which they were asked for.
    fn counted_sheet(&self, run: &Run) -> io::Result<Sheet> {
        let mut order = Vec::from_iter(0..self.columns.len());
        order.sort_by_key(|at| {
            run.selection
                .outputs()
                .position(|it| it.name == self.columns[*at])
        });
        let names = String::from_iter(order.iter().map(|at| Row::heading(&self.columns[*at])));
        let mut sheet = Sheet::at(
            self.path.clone(),
            format!("{BEFORE_COUNTERS},{names}{AFTER_COUNTERS}"),
        );
        for launch in self.counted.values() {
            let values = order
                .iter()
                .map(|at| launch.values.get(*at).copied().flatten());
            sheet.row(
                |row| {
                    values
                        .fold(row.cells(&launch.before), value)
                        .cells(&launch.after)
                },
                |row| row,
            )?;
        }
        Ok(sheet)
    }

    fn stats_sheet(&self, report: &Report) -> io::Result<Sheet> {
        let subjects = report.index.subjects.iter();
        let shown = FxHashMap::from_iter(subjects.map(|it| (&*it.name, self.names.of(it))));
        let mut totals = BTreeMap::<&str, (u64, u64)>::new();
        for kernel in &report.kernels {
            let name = shown.get(&*kernel.name).map_or(&*kernel.name, |name| name);
            let (calls, ns) = totals.entry(name).or_default();
            *calls = calls.saturating_add(kernel.timing.all_calls());
            *ns = ns.saturating_add(kernel.timing.weight());
        }
        let all = totals
            .values()
            .fold(0, |sum, (_, ns)| ns.saturating_add(sum));
        let mut totals = Vec::from_iter(totals);
        totals.sort_by_key(|(_, (_, ns))| std::cmp::Reverse(*ns));
        let mut sheet = Sheet::at(Self::stats_path(&self.path), STATS.into());
        for (name, (calls, ns)) in totals {
            let timed = Some(ns).filter(|ns| *ns > 0);
            let mean = timed.and_then(|ns| ns.checked_div(calls));
            sheet.row(
                |row| {
                    row.text(name)
                        .number(calls)
                        .known(timed)
                        .known(mean)
                        .real(percent(ns, all))
                },
                |row| row,
            )?;
        }
        Ok(sheet)
    }
}

impl Described {
    /// The queue's index, the signal and the kernel's address are not recorded, and stay empty.
    fn write<'a>(&self, row: &'a mut Row, context: Context, names: Names) -> &'a mut Row {
        let product = |sizes: [u64; 3]| sizes.into_iter().fold(1, u64::saturating_mul);
        let node = self
            .device
            .map(|at| context.index.devices[at].device.node.unwrap_or(at as u32));
        row.number(self.id.saturating_sub(1));
        row.text(&names.of(&context.index.subjects[self.subject]));
        row.known(node)
            .number(self.queue)
            .blank()
            .number(self.pid)
            .number(self.thread);
        row.sizes(&[self.geometry.grid, self.geometry.workgroup.map(u64::from)].map(product));
        row.resources(self.lds_and_scratch, self.code.map(Into::into));
        row.known(self.code.map(|code| code.wave_size))
            .blank()
            .blank()
    }
}

/// When the host saw the launch complete is not recorded.
fn times(row: &mut Row, enqueued: Option<u64>, span: Option<Span>) -> &mut Row {
    let (start, end) = span.map(|span| (span.start, span.end)).unzip();
    row.known(enqueued).known(start).known(end).blank();
    row.known(span.map(Span::length))
}

fn value(row: &mut Row, value: Option<Value>) -> &mut Row {
    match value {
        Some(Value::Count(count)) => row.number(count),
        Some(Value::Real(real)) => row.real(real),
        Some(Value::Undefined) | None => row.blank(),
    }
}

impl Exporter for RocprofResults {
    fn event(&mut self, context: Context, event: Event) -> io::Result<()> {
        match event {
            Event::Command(launch)
                if context.index.subjects[launch.subject].class == Class::Kernel =>
            {
                self.trace(context, launch)?;
            }
            Event::Counters(row) if !row.values.is_empty() => self.count(context, row),
            _ => {}
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>, run: &Run, report: &Report) -> io::Result<()> {
        let launches = self
            .traced
            .take()
            .map_or_else(|| self.counted_sheet(run), Ok)?;
        let drafts = [
            launches.close(true)?,
            self.stats_sheet(report)?.close(true)?,
        ];
        drafts
            .into_iter()
            .flatten()
            .try_for_each(|draft| draft.publish())
    }
}
