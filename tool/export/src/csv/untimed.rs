//! What the commands that were only counted add to the statistics of one set of files.

use super::stats::Stats;
use crate::rocprof;
use rustc_hash::FxHashMap;
use wavemeter_analysis::report::Timing;
use wavemeter_analysis::{Class, Command, Context, Event, Report, Status};

#[derive(Default)]
pub struct Untimed {
    /// Whether the current process was.
    is_sampled: bool,
    /// By subject.
    counts: FxHashMap<usize, Counts>,
}

#[derive(Default)]
struct Counts {
    timed: u64,
    untimed: u64,
    /// Of a copy.
    direction: Option<&'static str>,
}

impl Untimed {
    #[inline]
    pub fn event(&mut self, context: Context, event: Event) {
        let source = context.source;
        // Where records were overwritten, the statistics are of the remaining rows alone.
        if source.header.kept_from.is_some() {
            return;
        }
        match event {
            Event::Begin => self.is_sampled = source.definitions.untimed().next().is_some(),
            Event::Untimed(command, count) => self.add(context, command, 0, count),
            Event::Command(command) if command.status == Status::Untimed => {
                self.add(context, command, 0, 1)
            }
            Event::Command(command) if self.is_sampled && command.status.duration().is_some() => {
                self.add(context, command, 1, 0)
            }
            _ => {}
        }
    }

    fn add(&mut self, context: Context, command: &Command, timed: u64, untimed: u64) {
        let direction = match context.index.subjects[command.subject].class {
            Class::Kernel => None,
            Class::Copy => Some(rocprof::route(command.raw.shape.kind.direction(), None).0),
            Class::Other => return,
        };
        let counts = self.counts.entry(command.subject).or_default();
        counts.direction = direction;
        counts.timed += timed;
        counts.untimed = counts.untimed.saturating_add(untimed);
    }

    /// Each subject with its direction, if it is a copy, and its part of the report's estimate.
    pub fn estimates(self, report: &Report) -> Vec<(usize, Option<&'static str>, Stats)> {
        if self.counts.is_empty() {
            return Vec::new();
        }
        let kernels = (report.kernels.iter()).map(|it| ((false, &*it.name), &*it.timing));
        let copies = (report.copies.iter()).map(|it| ((true, &*it.kind), &it.timing));
        let timings = FxHashMap::from_iter(kernels.chain(copies));
        let estimate = |(subject, counts): (usize, Counts)| {
            let name = &*report.index.subjects[subject].name;
            let stats = counts.estimate(timings.get(&(counts.direction.is_some(), name))?);
            (!stats.is_empty()).then_some((subject, counts.direction, stats))
        };
        self.counts.into_iter().filter_map(estimate).collect()
    }
}

impl Counts {
    fn estimate(&self, whole: &Timing) -> Stats {
        let part = |amount: u64, own: u64, all: u64| {
            (u128::from(amount) * u128::from(own.min(all)) / u128::from(all.max(1))) as u64
        };
        // In a slice their number is an estimate too, and they lie where the timed ones do.
        let likely = whole.all_calls() - whole.calls;
        let calls =
            (self.untimed).saturating_add(part(likely, self.timed, whole.durations.count()));
        let all = whole.all_calls() - whole.durations.count();
        Stats::estimated(calls, part(whole.weight() - whole.total_ns(), calls, all))
    }
}
