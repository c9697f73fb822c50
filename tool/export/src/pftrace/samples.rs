//! Draws each thread's host samples as a flame chart, on a track of its own.

use super::Pftrace;
use super::packets::Phase;
use super::tracks::Track;
use std::sync::Arc;
use wavemeter_analysis::host::{HostFrame, State};
use wavemeter_analysis::{Context, HostSample};

const CATEGORY: &str = "host sample";
/// A sample reaches back to the one before, unless that is this much further than it stands for.
const LONGEST_REACH_NS: u64 = 100_000_000;

#[derive(Clone)]
enum Level {
    Frame(Arc<HostFrame>),
    State(State),
}

impl Level {
    /// A function goes on from line to line.
    fn goes_on_as(&self, next: &Self) -> bool {
        match (self, next) {
            (Self::Frame(a), Self::Frame(b)) => (&a.function, &a.file) == (&b.function, &b.file),
            (Self::State(a), Self::State(b)) => a == b,
            _ => false,
        }
    }
}

/// The slices that are open on one thread's track, from the outermost.
pub struct Chart {
    track: u64,
    open: Vec<Level>,
    until: u64,
}

impl Pftrace {
    pub(super) fn host_sample(&mut self, context: Context, sample: &HostSample) {
        let stack = &context.index.stacks[sample.stack];
        let is_main = sample.thread == context.source.file.process.pid;
        // The first comes with a sample of running, and the second is on the device's track.
        if sample.state == State::Descheduled || stack.kernel.is_some() {
            return;
        }
        if !is_main && !stack.is_programs(sample.state) {
            return;
        }
        let chart = self
            .process
            .charts
            .entry(sample.thread)
            .or_insert_with(|| Chart {
                track: (self.tracks).uuid(
                    &mut self.packets,
                    context,
                    Track::Samples(sample.thread),
                ),
                open: Vec::new(),
                until: 0,
            });
        let frames = stack.outline().map(|frame| Level::Frame(frame.clone()));
        let state = (sample.state != State::Running).then_some(Level::State(sample.state));
        let levels = Vec::from_iter(frames.chain(state));
        let own_start = sample.time.saturating_sub(sample.ns);
        let follows = own_start.saturating_sub(chart.until) < LONGEST_REACH_NS;
        let pairs = chart.open.iter().zip(&levels);
        let kept = pairs
            .take_while(|(open, next)| follows && open.goes_on_as(next))
            .count();
        for _ in kept..chart.open.len() {
            self.packets.end(chart.until, chart.track);
        }
        let start = if follows { chart.until } else { own_start };
        for level in &levels[kept..] {
            let name = match level {
                Level::Frame(frame) => frame.function.clone(),
                Level::State(state) => format!("[{}]", state.name()),
            };
            (self.packets).event(Phase::Begin, start, chart.track, |it| {
                it.name(&name).category(CATEGORY)
            });
        }
        (chart.open, chart.until) = (levels, sample.time.max(start));
    }

    pub(super) fn end_charts(&mut self) {
        for chart in self.process.charts.values() {
            for _ in &chart.open {
                self.packets.end(chart.until, chart.track);
            }
        }
    }
}
