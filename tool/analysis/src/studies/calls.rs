//! The program's calls: their totals, their failures, and those that never returned.

use super::Study;
use crate::report::{CallTotals, FailedCalls, OpenCall};
use crate::{Call, Context, Event, Report, Run, Span};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use wavemeter_recording::{Fact, Labelled, Traits};

const MAX_GROUPS: usize = 10_000;
/// In a sampled run of version 1, one call of these stood for several too.
const LAUNCHES: [&str; 2] = ["clEnqueueNDRangeKernel", "clEnqueueTask"];

/// A function, a status and a site.
type Failure = (usize, i32, Option<usize>);

#[derive(Default)]
pub struct Calls {
    /// Totals cannot be cut to a stretch of time, so a slice adds up the records instead.
    from_records: bool,
    /// The functions of which only some calls were timed.
    estimated: std::collections::BTreeSet<&'static str>,
    end: Option<u64>,
    totals: BTreeMap<usize, [u64; 3]>,
    /// Each with how many of them were followed by a success.
    failures: BTreeMap<Failure, (FailedCalls, u64)>,
    /// By thread: how its latest calls failed, and how many in a row.
    failing: FxHashMap<u32, (Failure, u64)>,
    open: Vec<OpenCall>,
}

impl Calls {
    pub fn new(run: &Run) -> Self {
        let (start, end) = (0, u64::MAX);
        Self {
            from_records: run.window() != Span { start, end },
            end: run.end(),
            ..Self::default()
        }
    }

    fn add(&mut self, function: usize, amounts: [u64; 3]) {
        for (total, more) in self
            .totals
            .entry(function)
            .or_default()
            .iter_mut()
            .zip(amounts)
        {
            *total = total.saturating_add(more);
        }
    }

    fn call(&mut self, context: Context, call: &Call) {
        let (detail, ns) = (call.raw.detail, call.span.length());
        if self.from_records {
            self.add(call.function, [1, ns, u64::from(detail.status != 0)]);
        }
        match detail.status {
            0 => self.success(call.raw.thread, call.site),
            _ => self.failure(context, call),
        }
    }

    fn failure(&mut self, context: Context, call: &Call) {
        let (detail, source) = (call.raw.detail, context.source);
        let key = (call.function, detail.status, call.site);
        if self.failures.len() >= MAX_GROUPS && !self.failures.contains_key(&key) {
            return;
        }
        let first = || {
            let error = (source.text(detail.error)).unwrap_or(format!("error {}", detail.status));
            FailedCalls {
                name: context.index.functions[call.function].name.clone(),
                status: detail.status,
                error,
                note: source.text(detail.note),
                probe: true,
                retried: false,
                count: 0,
                total_ns: 0,
                site: context.index.site(call.site),
                span: call.span,
            }
        };
        let (failures, _) = self.failures.entry(key).or_insert_with(|| (first(), 0));
        failures.probe &= call.has(Traits::PROBE);
        failures.count += 1;
        failures.total_ns = failures.total_ns.saturating_add(call.span.length());
        let streak = self.failing.entry(call.raw.thread).or_insert((key, 0));
        *streak = (key, if streak.0 == key { streak.1 + 1 } else { 1 });
    }

    /// A success at the site of the thread's latest failures makes them retries.
    #[inline]
    fn success(&mut self, thread: u32, site: Option<usize>) {
        if !self.failing.is_empty()
            && let Some((key, streak)) = self.failing.remove(&thread)
            && site.is_some_and(|_| site == key.2)
            && let Some((_, retried)) = self.failures.get_mut(&key)
        {
            *retried += streak;
        }
    }

    fn end(&mut self, context: Context) {
        let source = context.source;
        self.failing.clear();
        let is_sampled = (source.definitions.untimed()).any(|(shape, ..)| shape.period > 0);
        if is_sampled && !self.from_records {
            self.estimated.extend(wavemeter_recording::CLOCKED_IN_PART);
            (self.estimated).extend(LAUNCHES.iter().filter(|_| !source.has_edges()));
        }
        for (id, totals) in &source.definitions.calls {
            if let Some(function) = source.function(*id).filter(|_| !self.from_records) {
                self.add(function, [totals.calls, totals.total_ns, totals.errors]);
            }
        }
        // A thread that is left behind in a call by an orderly exit is no crash or hang.
        let open = source.definitions.open_calls.iter();
        for call in open.filter(|_| !source.header.has(Fact::Finished)) {
            let name = source.definitions.label(Labelled::Thread(call.thread));
            self.open
                .extend(source.function(call.function).map(|function| {
                    OpenCall {
                        name: context.index.functions[function].name.clone(),
                        pid: source.file.process.pid,
                        rank: source.file.rank(),
                        thread: call.thread,
                        thread_name: name.map(crate::text::decode),
                        before_end_ns: (source.file.period.map(|it| it.end).or(self.end))
                            .and_then(|end| end.checked_sub(source.time(call.start))),
                        site: context.index.site(source.known_site(call.site)),
                    }
                }));
        }
    }
}

impl Study for Calls {
    fn wants_commands(&self) -> bool {
        true
    }

    #[inline]
    fn event(&mut self, context: Context, event: Event) {
        match event {
            Event::Call(call) => self.call(context, call),
            Event::Command(command) => self.success(command.raw.thread, command.site),
            Event::End if context.source.file.pass == 0 => self.end(context),
            _ => {}
        }
    }

    fn finish(self: Box<Self>, report: &mut Report) {
        let called = self
            .totals
            .into_iter()
            .filter(|(_, [calls, ..])| *calls > 0);
        report.calls = Vec::from_iter(called.map(|(function, [calls, total_ns, errors])| {
            let name = report.index.functions[function].name.clone();
            CallTotals {
                estimated: self.estimated.contains(name.as_str()),
                name,
                calls,
                total_ns,
                errors,
            }
        }));
        report.calls.sort_by_key(|it| Reverse(it.total_ns));
        let failures = self
            .failures
            .into_values()
            .map(|(it, retried)| FailedCalls {
                retried: retried == it.count,
                ..it
            });
        report.failed_calls = failures.collect();
        report.failed_calls.sort_by_key(|it| it.span.start);
        report.open_calls = self.open;
    }
}
