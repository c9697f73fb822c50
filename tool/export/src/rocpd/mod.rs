//! rocpd, the SQLite database that rocprofv3 writes.

mod database;
mod schema;

use crate::rocprof::{self, Names, Transfer};
use crate::{Exporter, Share};
use database::Database;
use serde_json::{Map, json};
use std::io;
use std::path::Path;
use wavemeter_analysis::{
    Annotation, Call, Class, Command, Context, CounterRow, Event, Extent, Report, Run, Sample, Span,
};
use wavemeter_metrics::{Resources, Value};
use wavemeter_recording::{Geometry, QueueId};

const NOTHING: &str = "{}";

pub struct Rocpd {
    database: Database,
    names: Names,
    /// The counter values to write, if not all.
    counters: Option<Share>,
    /// Launches have the even ids, so that a later pass's counters find theirs without a search.
    other_events: i64,
    /// This process's ranges that were never closed. They end with its latest event.
    open: Vec<(u32, u64, String)>,
    latest: u64,
}

/// A launch, as its command or its counters describe it.
struct DispatchRow {
    id: u64,
    variant: usize,
    thread: u32,
    correlation: u64,
    queue: QueueId,
    span: Span,
    geometry: Geometry,
    /// The kernel's own needs, and the launch's local and scratch memory.
    code: Option<Resources>,
    memory: Option<(u32, u32)>,
}

impl Rocpd {
    pub fn create(path: &Path, names: Names, counters: Option<Share>) -> io::Result<Self> {
        Ok(Self {
            database: Database::create(path)?,
            names,
            counters,
            other_events: 0,
            open: Vec::new(),
            latest: 0,
        })
    }

    /// rocprofv3 keeps the usual correlation id in `stack_id`.
    fn add_event(
        &mut self,
        launch: Option<u64>,
        category: &str,
        correlation: u64,
        more: &str,
    ) -> io::Result<i64> {
        self.other_events += i64::from(launch.is_none());
        let id = launch.map_or(2 * self.other_events - 1, |launch| 2 * launch as i64);
        let category = self.database.text(category)?;
        let into = (
            "event",
            "id, category_id, stack_id, parent_stack_id, correlation_id, extdata",
        );
        (self.database).insert(
            into,
            &[&id, &category, &(correlation as i64), &0, &0, &more],
        )?;
        Ok(id)
    }

    fn times(&mut self, span: Span) -> [i64; 2] {
        self.latest = self.latest.max(span.end);
        [span.start as i64, span.end as i64]
    }

    /// Gives its event. A launch that is there already stays as it is.
    fn launch(&mut self, context: Context, launch: &DispatchRow) -> io::Result<i64> {
        let event = self.add_event(
            Some(launch.id),
            "KERNEL_DISPATCH",
            launch.correlation,
            NOTHING,
        )?;
        let [start, end] = self.times(launch.span);
        let (it, code, id) = (&mut self.database, launch.code, launch.id as i64);
        let [nid, pid] = it.owner;
        let agent = it.agent(
            context,
            rocprof::agent(context.index.variants[launch.variant].device),
        )?;
        let kernel = it.kernel(context, launch.variant, code, self.names)?;
        let (tid, queue) = (
            it.thread(context, launch.thread)?,
            it.queue(context, launch.queue)?,
        );
        let (grid, group) = (
            launch.geometry.grid.map(|it| it as i64),
            launch.geometry.workgroup,
        );
        let (lds, scratch) = launch.memory.unzip();
        let region = it.text("")?;
        it.insert(
            (
                "kernel_dispatch",
                "id, nid, pid, tid, agent_id, kernel_id, dispatch_id, queue_id, stream_id, start, \
                 end, private_segment_size, group_segment_size, workgroup_size_x, workgroup_size_y, \
                 workgroup_size_z, grid_size_x, grid_size_y, grid_size_z, region_name_id, event_id",
            ),
            &[
                &id, &nid, &pid, &tid, &agent, &kernel, &id, &queue, &queue, &start, &end, &scratch,
                &lds, &group[0], &group[1], &group[2], &grid[0], &grid[1], &grid[2], &region, &event,
            ],
        )?;
        Ok(event)
    }

    fn command(&mut self, context: Context, command: &Command) -> io::Result<()> {
        let (raw, Some(span)) = (&command.raw, rocprof::span(command)) else {
            return Ok(());
        };
        match context.index.subjects[command.subject].class {
            Class::Kernel => {
                let launch = DispatchRow {
                    id: command.id,
                    variant: command.variant,
                    thread: raw.thread,
                    correlation: raw.correlation,
                    queue: raw.shape.queue,
                    span,
                    geometry: raw.shape.geometry,
                    code: command.code,
                    memory: rocprof::resources(command).map(|it| (it.lds_bytes, it.scratch_bytes)),
                };
                self.launch(context, &launch).map(drop)
            }
            _ => Ok(()),
        }
    }

    fn copy(&mut self, context: Context, copy: &Transfer) -> io::Result<()> {
        let event = self.add_event(None, "MEMORY_COPY", copy.correlation, NOTHING)?;
        let ([start, end], it) = (self.times(copy.span), &mut self.database);
        let ([nid, pid], name) = (it.owner, it.text(copy.direction)?);
        let (from, to) = (
            it.agent(context, copy.agents[0])?,
            it.agent(context, copy.agents[1])?,
        );
        let (tid, queue) = (
            it.thread(context, copy.thread)?,
            it.queue(context, copy.queue)?,
        );
        let size = copy.bytes.unwrap_or(0) as i64;
        let more = copy.bytes.map_or(r#"{"size_known":false}"#, |_| NOTHING);
        let columns = "nid, pid, tid, start, end, name_id, dst_agent_id, src_agent_id, size, \
                       queue_id, stream_id, event_id, extdata";
        it.insert(
            ("memory_copy", columns),
            &[
                &nid, &pid, &tid, &start, &end, &name, &to, &from, &size, &queue, &queue, &event,
                &more,
            ],
        )
        .map(drop)
    }

    fn counters(&mut self, context: Context, row: &CounterRow) -> io::Result<()> {
        if (self.counters.as_mut()).is_some_and(|share| !share.has_launch(context, row)) {
            return Ok(());
        }
        let launch = DispatchRow {
            id: row.launch.id,
            variant: row.variant,
            thread: row.launch.thread,
            correlation: row.launch.correlation,
            queue: row.command.map(|it| it.raw.shape.queue).unwrap_or_default(),
            span: row.launch.span.unwrap_or_default(),
            geometry: row.dispatch.geometry,
            code: row.code,
            memory: row
                .code
                .map(|_| (row.dispatch.lds_bytes, row.dispatch.scratch_bytes)),
        };
        let event = self.launch(context, &launch)?;
        let agent = self.database.agent(context, rocprof::agent(row.device))?;
        for (output, value) in row.values {
            if self
                .counters
                .as_ref()
                .is_none_or(|it| it.has_counter(&output.name))
            {
                let counter = self.database.counter(agent, output)?;
                self.value(
                    event,
                    counter,
                    rocprof::summed(context.source, row, output, *value),
                )?;
            }
        }
        Ok(())
    }

    fn value(&mut self, event: i64, counter: i64, value: Value) -> io::Result<()> {
        let into = ("pmc_event", "event_id, pmc_id, value");
        (self
            .database
            .insert(into, &[&event, &counter, &rocprof::real(value)]))
        .map(drop)
    }

    fn sample(&mut self, context: Context, sample: &Sample) -> io::Result<()> {
        let agent = self
            .database
            .agent(context, rocprof::agent(sample.device))?;
        let [start, end] = self.times(sample.span);
        let more = json!({ "start": start, "message": "" }).to_string();
        for (output, value) in sample.values {
            let event = self.add_event(None, "COUNTER_SAMPLE", 0, &more)?;
            let counter = self.database.counter(agent, output)?;
            let track = self.database.series(context, counter, &output.name)?;
            let into = ("sample", "track_id, timestamp, event_id");
            self.database.insert(into, &[&track, &end, &event])?;
            self.value(event, counter, *value)?;
        }
        Ok(())
    }

    fn region(
        &mut self,
        context: Context,
        thread: u32,
        span: Span,
        name: &str,
        event: i64,
    ) -> io::Result<()> {
        let ([start, end], it) = (self.times(span), &mut self.database);
        let ([nid, pid], tid, name) = (it.owner, it.thread(context, thread)?, it.text(name)?);
        let into = ("region", "nid, pid, tid, start, end, name_id, event_id");
        (it.insert(into, &[&nid, &pid, &tid, &start, &end, &name, &event])).map(drop)
    }

    fn range(&mut self, context: Context, thread: u32, span: Span, text: &str) -> io::Result<()> {
        let more = json!({ "message": text }).to_string();
        let event = self.add_event(None, "MARKER_CORE_RANGE_API", 0, &more)?;
        self.region(context, thread, span, text, event)
    }

    fn annotation(&mut self, context: Context, annotation: &Annotation) -> io::Result<()> {
        let (thread, start, text) = (annotation.thread, annotation.start, &annotation.text);
        let end = match annotation.extent {
            Extent::Mark => start,
            Extent::Until(end) => end,
            Extent::Open => {
                self.open.push((thread, start, text.to_string()));
                return Ok(());
            }
        };
        self.range(context, thread, Span { start, end }, text)
    }

    fn call(&mut self, context: Context, call: &Call) -> io::Result<()> {
        let (raw, function) = (&call.raw, &context.index.functions[call.function]);
        let more = [
            (
                "site",
                call.site.map(|site| context.index.sites[site].to_string()),
            ),
            ("error", context.source.text(raw.detail.error)),
            ("note", context.source.text(raw.detail.note)),
        ];
        let more = more
            .into_iter()
            .filter_map(|(key, text)| Some((key.into(), text?.into())));
        let mut more = Map::from_iter(more);
        // AMD's converter reads a message from any `extdata` that is not empty.
        if !more.is_empty() {
            more.insert("message".into(), "".into());
        }
        let more = serde_json::Value::Object(more).to_string();
        let event = self.add_event(None, rocprof::domain(function), raw.correlation, &more)?;
        self.region(context, raw.thread, call.span, &function.name, event)?;

        let Some(allocation) = rocprof::Allocation::of(call) else {
            return Ok(());
        };
        let event = self.add_event(None, "MEMORY_ALLOCATION", raw.correlation, &more)?;
        let ([start, end], it) = (self.times(call.span), &mut self.database);
        let ([nid, pid], tid) = (it.owner, it.thread(context, raw.thread)?);
        let agent = allocation
            .agent
            .map(|agent| it.agent(context, Some(agent)))
            .transpose()?;
        let kind = if allocation.frees { "FREE" } else { "ALLOC" };
        let [address, size] = [raw.detail.subject, raw.detail.bytes].map(|it| it as i64);
        let columns = "nid, pid, tid, agent_id, type, level, start, end, address, size, event_id";
        it.insert(
            ("memory_allocate", columns),
            &[
                &nid, &pid, &tid, &agent, &kind, &"REAL", &start, &end, &address, &size, &event,
            ],
        )
        .map(drop)
    }

    fn end_process(&mut self, context: Context) -> io::Result<()> {
        for (thread, start, text) in std::mem::take(&mut self.open) {
            let end = self.latest.max(start);
            self.range(context, thread, Span { start, end }, &text)?;
        }
        match (context.source.file.pass, std::mem::take(&mut self.latest)) {
            (0, latest) => self.database.end(latest),
            _ => Ok(()),
        }
    }
}

impl Exporter for Rocpd {
    fn event(&mut self, context: Context, event: Event) -> io::Result<()> {
        if let Some(copy) = Transfer::of(context, event) {
            self.copy(context, &copy)?;
        }
        match event {
            Event::Begin => self.database.begin(context),
            Event::Command(command) => self.command(context, command),
            Event::Counters(row) => self.counters(context, row),
            Event::Sample(sample) => self.sample(context, sample),
            Event::Call(call) => self.call(context, call),
            Event::Annotation(annotation) => self.annotation(context, annotation),
            Event::End => self.end_process(context),
            _ => Ok(()),
        }
    }

    /// AMD's reader allows no table of ours, so what it has no place for goes into the metadata.
    fn finish(mut self: Box<Self>, _: &Run, report: &Report) -> io::Result<()> {
        let it = &mut self.database;
        it.note("wavemeter_simulated", &report.simulated.to_string())?;
        it.note("wavemeter_time", &serde_json::to_string(&report.time)?)?;
        it.note("wavemeter_ledger", &serde_json::to_string(&report.ledger)?)?;
        for finding in &report.findings {
            it.note("wavemeter_finding", &serde_json::to_string(finding)?)?;
        }
        for warning in &report.warnings {
            it.note("wavemeter_warning", warning)?;
        }
        self.database.finish()
    }
}
