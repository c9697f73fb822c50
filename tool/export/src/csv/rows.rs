//! Turns events into rows.

use super::set::{Set, Trace};
use super::sheet::Row;
use crate::rocprof::{self, Allocation, Names, Transfer};
use std::io;
use wavemeter_analysis::report::Resources;
use wavemeter_analysis::{
    Annotation, Call, Class, Command, Context, CounterRow, Event, Extent, Sample, Span,
};
use wavemeter_metrics::Value;
use wavemeter_recording::Shape;
use wavemeter_recording::plan::CPU_ARCH;

/// How many kernels' cells are kept. Making them anew for each launch would double the time.
const REMEMBERED: usize = 1024;

pub struct Rows {
    pub names: Names,
    kernels: Vec<KernelCells>,
}

/// The cells that stay the same from launch to launch.
#[derive(Clone, Default)]
struct KernelCells {
    made_for: Option<(usize, Shape, u32)>,
    place: Row,
    kernel: Row,
    sizes: Row,
}

impl Rows {
    pub fn new(names: Names) -> Self {
        Self {
            names,
            kernels: vec![KernelCells::default(); REMEMBERED],
        }
    }

    #[inline]
    pub fn add(&mut self, set: &mut Set, context: Context, event: Event) -> io::Result<()> {
        set.untimed.event(context, event);
        if let Some(transfer) = Transfer::of(context, event) {
            copy(set, context, &transfer)?;
        }
        match event {
            Event::Command(launch)
                if context.index.subjects[launch.subject].class == Class::Kernel =>
            {
                rocprof::span(launch).map_or(Ok(()), |span| self.kernel(set, context, launch, span))
            }
            Event::Call(it) => call(set, context, it).and_then(|()| allocation(set, context, it)),
            Event::Sample(it) => sample(set, context, it),
            Event::Counters(row) => self.counters(set, context, row),
            Event::Annotation(annotation) => marker(set, context, annotation),
            Event::End => {
                // The next file numbers its names and queues anew.
                self.kernels.iter_mut().for_each(|it| it.made_for = None);
                set.end_process(context.source)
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
        let cells = &mut self.kernels[launch.variant % REMEMBERED];
        let key = Some((launch.variant, raw.shape, raw.thread));
        if cells.made_for != key {
            cells.made_for = key;
            let (queue, geometry) = (raw.shape.queue.0, raw.shape.geometry);
            let place = cells.place.clear().text("KERNEL_DISPATCH");
            place.agent(rocprof::agent(launch.device));
            place.number(queue).number(queue).number(raw.thread);
            let name = self.names.of(&context.index.subjects[launch.subject]);
            cells.kernel.clear().number(launch.variant + 1).text(&name);
            let sizes = cells.sizes.clear();
            sizes.resources(None, rocprof::resources(launch).map(Resources::from));
            sizes.sizes(&geometry.workgroup.map(u64::from));
            sizes.sizes(&geometry.grid);
        }
        let stats = set.kernels.entry(launch.subject).or_default();
        stats.add(span.end - span.start);
        let Some(sheet) = set.sheet(Trace::Kernels) else {
            return Ok(());
        };
        sheet.row(
            |row| {
                row.cells(&cells.place).number(launch.id);
                row.cells(&cells.kernel).number(raw.correlation);
                row.number(span.start).number(span.end).cells(&cells.sizes)
            },
            |row| row.number(file.process.pid).known(file.rank()),
        )
    }

    fn counters(&self, set: &mut Set, context: Context, counted: &CounterRow) -> io::Result<()> {
        if (set.place.counters.as_mut()).is_some_and(|share| !share.has_launch(context, counted)) {
            return Ok(());
        }
        let (dispatch, launch, file) = (counted.dispatch, counted.launch, context.source.file);
        let product = |sizes: [u64; 3]| sizes.into_iter().fold(1, u64::saturating_mul);
        let mut shared = Row::default();
        shared.number(launch.correlation);
        shared.number(launch.id);
        shared.agent(rocprof::agent(counted.device));
        shared.number(dispatch.queue).number(launch.pid);
        shared.number(launch.thread);
        shared.sizes(&[product(dispatch.geometry.grid)]);
        shared.number(counted.variant + 1);
        shared.text(&self.names.of(&context.index.subjects[counted.subject]));
        shared.sizes(&[product(dispatch.geometry.workgroup.map(u64::from))]);
        let memory = Some((dispatch.lds_bytes, dispatch.scratch_bytes));
        // AMD's converter drops a row with empty register counts, and a CPU has no such registers.
        let device = context.source.definitions.devices.get(&dispatch.device);
        match device.is_some_and(|device| device.arch == CPU_ARCH) {
            true => (0..5).fold(&mut shared, |row, _| row.number(0)),
            false => shared.resources(memory, counted.code.map(Resources::from)),
        };
        for (output, value) in counted.values {
            let only = set.place.counters.as_ref();
            let belongs = only.is_none_or(|share| share.has_counter(&output.name));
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

fn copy(set: &mut Set, context: Context, copy: &Transfer) -> io::Result<()> {
    let ([from, to], span, file) = (copy.agents, copy.span, context.source.file);
    set.stats(Trace::Copies, copy.direction).add(span.length());
    let Some(sheet) = set.sheet(Trace::Copies) else {
        return Ok(());
    };
    sheet.row(
        |row| {
            row.text("MEMORY_COPY").text(copy.direction);
            row.number(copy.queue.0).agent(from).agent(to);
            row.number(copy.correlation);
            row.number(span.start).number(span.end)
        },
        |row| {
            row.known(copy.bytes).text(copy.name);
            row.number(file.process.pid).known(file.rank())
        },
    )
}

fn site(context: Context, call: &Call) -> String {
    let site = call.site.map(|site| context.index.sites[site].to_string());
    site.unwrap_or_default()
}

fn call(set: &mut Set, context: Context, call: &Call) -> io::Result<()> {
    let (function, file) = (&context.index.functions[call.function], context.source.file);
    let (raw, trace) = (&call.raw, Trace::of(function));
    set.stats(trace, &function.name).add(call.span.length());
    let Some(sheet) = set.sheet(trace) else {
        return Ok(());
    };
    sheet.row(
        |row| {
            row.text(rocprof::domain(function)).text(&function.name);
            row.number(file.process.pid).number(raw.thread);
            row.number(raw.correlation);
            row.number(call.span.start).number(call.span.end)
        },
        |row| {
            let error = context.source.text(raw.detail.error).unwrap_or_default();
            row.number(raw.detail.status).text(&error);
            row.text(&site(context, call)).known(file.rank())
        },
    )
}

fn allocation(set: &mut Set, context: Context, call: &Call) -> io::Result<()> {
    let Some(allocation) = Allocation::of(call) else {
        return Ok(());
    };
    let (raw, file) = (&call.raw, context.source.file);
    let operation = match allocation.frees {
        true => "MEMORY_ALLOCATION_FREE",
        false => "MEMORY_ALLOCATION_ALLOCATE",
    };
    (set.stats(Trace::Allocations, operation)).add(call.span.length());
    let Some(sheet) = set.sheet(Trace::Allocations) else {
        return Ok(());
    };
    sheet.row(
        |row| {
            row.text("MEMORY_ALLOCATION").text(operation);
            row.agent(allocation.agent).number(raw.detail.bytes);
            row.text(&format!("{:#018x}", raw.detail.subject));
            row.number(raw.correlation);
            row.number(call.span.start).number(call.span.end)
        },
        |row| {
            row.text(&context.index.functions[call.function].name);
            row.text(&site(context, call));
            row.number(file.process.pid).known(file.rank())
        },
    )
}

fn sample(set: &mut Set, context: Context, sample: &Sample) -> io::Result<()> {
    let (span, file) = (sample.span, context.source.file);
    let Some(sheet) = set.sheet(Trace::Samples) else {
        return Ok(());
    };
    sample.values.iter().try_for_each(|(output, value)| {
        sheet.row(
            |row| {
                row.agent(rocprof::agent(sample.device));
                number(row.number(file.process.pid).text(&output.name), *value);
                row.number(span.start).number(span.end)
            },
            |row| row.known(file.rank()),
        )
    })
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
