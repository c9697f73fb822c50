//! The program's calls: their totals, their failures, the builds, and those that never returned.

use super::Study;
use crate::model::{CallTotals, FailedCalls, OpenCall};
use crate::timeline::TINY_COPY;
use crate::{Call, Context, Event, Report, Run, Span};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use wavemeter_recording::{Class, Fact, Labelled, Traits};

const MAX_GROUPS: usize = 10_000;
/// Under `--overhead`, one call of these stands for a run of others.
const CLOCKED_IN_PART: [&str; 3] = ["clEnqueueNDRangeKernel", "clEnqueueTask", "clSetKernelArg"];

/// The builds of one program: the latest, how many, and the time of all but the first.
type Builds = (Call<'static>, u64, u64);

/// What the findings need to know of the calls.
#[derive(Debug, Default)]
pub struct Evidence {
    pub builds: u64,
    pub longest_build: Option<Call<'static>>,
    /// Builds of what their process had built before.
    pub repeats: u64,
    pub repeated_ns: u64,
    /// Of the program whose repeats took longest.
    pub most_repeated: Option<Builds>,
    /// The time of calls that copied from or to pageable memory.
    pub pageable_ns: u64,
    /// The time of calls that copied or mapped, without those that are known to be tiny.
    pub copying_ns: u64,
    pub longest_copy: Option<Call<'static>>,
}

#[derive(Default)]
pub struct Calls {
    /// Totals cannot be cut to a stretch of time, so a slice adds up the records instead.
    from_records: bool,
    /// Whether `--overhead` left launches without a record.
    has_runs: bool,
    end: Option<u64>,
    totals: BTreeMap<usize, [u64; 3]>,
    /// By function, status and site.
    failures: BTreeMap<(usize, i32, Option<usize>), FailedCalls>,
    open: Vec<OpenCall>,
    /// This process's, by function, device and program.
    builds: FxHashMap<(usize, Option<usize>, u64), Builds>,
    evidence: Evidence,
}

fn keep_longer(longest: &mut Option<Call<'static>>, call: &Call) {
    if longest.is_none_or(|it| it.span.length() < call.span.length()) {
        *longest = Some(call.without_edges());
    }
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
        if detail.status != 0 {
            self.failure(context, call);
        }
        match call.class {
            Class::Build => self.build(call),
            Class::Transfer if !(1..TINY_COPY).contains(&detail.bytes) => {
                self.evidence.copying_ns = self.evidence.copying_ns.saturating_add(ns);
                keep_longer(&mut self.evidence.longest_copy, call);
            }
            _ => {}
        }
        if call.has(Traits::PAGEABLE) {
            self.evidence.pageable_ns = self.evidence.pageable_ns.saturating_add(ns);
        }
    }

    fn failure(&mut self, context: Context, call: &Call) {
        let (detail, source) = (call.raw.detail, context.source);
        let key = (call.function, detail.status, call.site);
        if self.failures.len() >= MAX_GROUPS && !self.failures.contains_key(&key) {
            return;
        }
        let failures = self.failures.entry(key).or_insert_with(|| FailedCalls {
            name: context.index.functions[call.function].name.clone(),
            status: detail.status,
            error: source
                .text(detail.error)
                .unwrap_or(format!("error {}", detail.status)),
            note: source.text(detail.note),
            probe: true,
            count: 0,
            total_ns: 0,
            site: context.index.site(call.site),
            span: call.span,
        });
        failures.probe &= call.has(Traits::PROBE);
        failures.count += 1;
        failures.total_ns = failures.total_ns.saturating_add(call.span.length());
    }

    fn build(&mut self, call: &Call) {
        keep_longer(&mut self.evidence.longest_build, call);
        let detail = call.raw.detail;
        if detail.subject == 0 || detail.status != 0 {
            return;
        }
        self.evidence.builds += 1;
        let key = (call.function, call.device, detail.subject);
        if let Some((latest, builds, ns)) = self.builds.get_mut(&key) {
            (*latest, *builds) = (call.without_edges(), *builds + 1);
            *ns = ns.saturating_add(call.span.length());
        } else if self.builds.len() < MAX_GROUPS {
            self.builds.insert(key, (call.without_edges(), 1, 0));
        }
    }

    fn end(&mut self, context: Context) {
        let (source, evidence) = (context.source, &mut self.evidence);
        for (_, (call, builds, ns)) in self
            .builds
            .drain()
            .filter(|(_, (_, builds, _))| *builds > 1)
        {
            evidence.repeats += builds - 1;
            evidence.repeated_ns = evidence.repeated_ns.saturating_add(ns);
            if evidence.most_repeated.is_none_or(|(.., most)| most < ns) {
                evidence.most_repeated = Some((call, builds, ns));
            }
        }
        self.has_runs |= (source.definitions.untimed()).any(|(shape, ..)| shape.period > 0);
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
                        before_end_ns: self
                            .end
                            .and_then(|end| end.checked_sub(source.time(call.start))),
                        site: context.index.site(source.known_site(call.site)),
                    }
                }));
        }
    }
}

impl Study for Calls {
    #[inline]
    fn event(&mut self, context: Context, event: Event) {
        match event {
            Event::Call(call) => self.call(context, call),
            Event::End if context.source.file.pass == 0 => self.end(context),
            _ => {}
        }
    }

    fn finish(self: Box<Self>, report: &mut Report) {
        let called = self
            .totals
            .into_iter()
            .filter(|(_, [calls, ..])| *calls > 0);
        let has_runs = self.has_runs && !self.from_records;
        report.calls = Vec::from_iter(called.map(|(function, [calls, total_ns, errors])| {
            let name = report.index.functions[function].name.clone();
            CallTotals {
                estimated: has_runs && CLOCKED_IN_PART.contains(&name.as_str()),
                name,
                calls,
                total_ns,
                errors,
            }
        }));
        report.calls.sort_by_key(|it| Reverse(it.total_ns));
        report.failed_calls = self.failures.into_values().collect();
        report.failed_calls.sort_by_key(|it| it.span.start);
        report.open_calls = self.open;
        report.evidence.calls = self.evidence;
    }
}
