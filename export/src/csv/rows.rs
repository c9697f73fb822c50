//! Turns events into rows.

use super::set::{Set, Trace};
use super::sheet::Row;
use crate::rocprof::{self, Names};
use std::io;
use wavemeter_analysis::model::Resources;
use wavemeter_analysis::{
    Annotation, Class, Command, Context, CounterRow, Event, Extent, Span, Status,
};
use wavemeter_metrics::Value;
use wavemeter_recording::Shape;

/// How many kernels' cells are kept. Making them anew for each launch would double the time.
const REMEMBERED: usize = 1024;

pub struct Rows {
    pub names: Names,
    kernels: Vec<KernelCells>,
    dispatches: u64,
}

/// The cells that stay the same from launch to launch.
#[derive(Clone, Default)]
struct KernelCells {
    made_for: Option<(Shape, u32)>,
    place: Row,
    kernel: Row,
    sizes: Row,
}

impl Rows {
    pub fn new(names: Names) -> Self {
        Self {
            names,
            kernels: vec![KernelCells::default(); REMEMBERED],
            dispatches: 0,
        }
    }

    #[inline]
    pub fn add(&mut self, set: &mut Set, context: Context, event: Event) -> io::Result<()> {
        match event {
            Event::Command(command) => {
                let Status::Timed { span, duration } = command.status else {
                    return Ok(());
                };
                // Scripts subtract the two, and must get the duration that the statistics have.
                let end = span.start.saturating_add(duration);
                let span = Span { end, ..span };
                match context.index.subjects[command.subject].class {
                    Class::Kernel => self.kernel(set, context, command, span),
                    Class::Copy => copy(set, context, command, span),
                    _ => Ok(()),
                }
            }
            Event::Counters(row) => self.counters(set, context, row),
            Event::Annotation(annotation) => marker(set, context, annotation),
            Event::End => {
                // The next file numbers its names and queues anew.
                self.kernels.iter_mut().for_each(|it| it.made_for = None);
                set.rest()
            }
            _ => Ok(()),
        }
    }

    #[inline]
    fn kernel(
        &mut self,
        set: &mut Set,
        context: Context,
        launch: &Command,
        span: Span,
    ) -> io::Result<()> {
        let (raw, file) = (&launch.raw, context.source.file);
        let cells = &mut self.kernels[launch.subject % REMEMBERED];
        let key = Some((raw.shape, raw.thread));
        if cells.made_for != key {
            cells.made_for = key;
            let (queue, geometry) = (raw.shape.queue.0, raw.shape.geometry);
            let place = cells.place.clear().text("KERNEL_DISPATCH");
            place.agent(rocprof::agent(launch.device));
            place.number(queue).number(queue).number(raw.thread);
            let name = self.names.of(&context.index.subjects[launch.subject]);
            cells.kernel.clear().number(launch.subject + 1).text(&name);
            let sizes = cells.sizes.clear();
            sizes.resources(None, launch.code.map(Resources::from));
            sizes.sizes(&geometry.workgroup.map(u64::from));
            sizes.sizes(&geometry.grid);
        }
        let stats = set.kernels.entry(launch.subject).or_default();
        stats.add(span.end - span.start);
        let Some(sheet) = set.sheet(Trace::Kernels) else {
            return Ok(());
        };
        self.dispatches += 1;
        sheet.row(
            |row| {
                row.cells(&cells.place).number(self.dispatches);
                row.cells(&cells.kernel).number(raw.correlation);
                row.number(span.start).number(span.end).cells(&cells.sizes)
            },
            |row| row.number(file.process.pid).known(file.rank()),
        )
    }

    fn counters(&self, set: &mut Set, context: Context, counted: &CounterRow) -> io::Result<()> {
        let (dispatch, launch, file) = (counted.dispatch, counted.launch, context.source.file);
        let product = |sizes: [u64; 3]| sizes.into_iter().fold(1, u64::saturating_mul);
        let mut shared = Row::default();
        shared.number(launch.correlation);
        shared.number(launch.index.saturating_add(1));
        shared.agent(rocprof::agent(counted.device));
        shared.number(dispatch.queue).number(launch.pid);
        shared.number(launch.thread);
        shared.sizes(&[product(dispatch.geometry.grid)]);
        shared.number(counted.subject + 1);
        shared.text(&self.names.of(&context.index.subjects[counted.subject]));
        shared.sizes(&[product(dispatch.geometry.workgroup.map(u64::from))]);
        let memory = Some((dispatch.lds_bytes, dispatch.scratch_bytes));
        shared.resources(memory, counted.code.map(Resources::from));
        for (output, value) in counted.values {
            let only = set.place.counters.as_ref();
            let belongs = only.is_none_or(|names| names.contains(&output.name));
            let Some(sheet) = set.sheet(Trace::Counters).filter(|_| belongs) else {
                continue;
            };
            let summed = rocprof::summed(context.source, counted, output, *value);
            let (start, end) = launch.span.map(|span| (span.start, span.end)).unzip();
            sheet.row(
                |row| {
                    number(row.cells(&shared).text(&output.name), summed);
                    row.known(start).known(end)
                },
                |row| {
                    row.number(dispatch.launch).number(file.pass + 1);
                    row.known(file.rank())
                },
            )?;
        }
        Ok(())
    }
}

fn number(row: &mut Row, value: Value) -> &mut Row {
    match value {
        Value::Count(count) => row.count(count),
        Value::Real(real) => row.real(real),
        Value::Undefined => row.real(f64::NAN),
    }
}

fn copy(set: &mut Set, context: Context, copy: &Command, span: Span) -> io::Result<()> {
    let (direction, [from, to]) = rocprof::route(copy);
    let (raw, file) = (&copy.raw, context.source.file);
    set.stats(Trace::Copies, direction)
        .add(span.end - span.start);
    let Some(sheet) = set.sheet(Trace::Copies) else {
        return Ok(());
    };
    sheet.row(
        |row| {
            row.text("MEMORY_COPY").text(direction);
            row.number(raw.shape.queue.0).agent(from).agent(to);
            row.number(raw.correlation);
            row.number(span.start).number(span.end)
        },
        |row| {
            row.known(raw.bytes).text(context.name(copy.subject));
            row.number(file.process.pid).known(file.rank())
        },
    )
}

fn marker(set: &mut Set, context: Context, marker: &Annotation) -> io::Result<()> {
    let (start, file) = (marker.start, context.source.file);
    let end = match marker.extent {
        Extent::Mark => Some(start),
        Extent::Until(end) => {
            set.stats(Trace::Markers, &marker.text).add(end - start);
            Some(end)
        }
        Extent::Open => None,
    };
    let Some(sheet) = set.sheet(Trace::Markers) else {
        return Ok(());
    };
    sheet.row(
        |row| {
            row.text("MARKER_CORE_API").text(&marker.text);
            row.number(file.process.pid).number(marker.thread);
            row.number(0).number(start).known(end)
        },
        |row| row.known(file.rank()),
    )
}
