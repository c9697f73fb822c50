//! What a thread's latest bursts of timed launches cost, to stand for the launches that are skipped.

use super::devices::SHORT_GAP_NS;
use super::node::Node;
use crate::Span;

/// The pace is that of about so many timed commands: several bursts, as one may be of another phase.
const COMMANDS: f64 = 512.0;

pub struct Pace {
    /// Where the thread stood after its latest step.
    mark: Node,
    /// The time of the bursts, on the host and on the device, with what each what-if saves of it.
    host: Node,
    pub device: Node,
    /// The commands in those sums: from before they were last aged, and since.
    aged_commands: f64,
    pub commands: u64,
}

impl Pace {
    pub fn new(start: &Node) -> Self {
        let what_ifs = start.saved.len();
        Self {
            mark: start.clone(),
            host: Node::at(0, what_ifs),
            device: Node::at(0, what_ifs),
            aged_commands: 0.0,
            commands: 0,
        }
    }

    /// The thread has come to `node` by `step`. Only short steps can stand for skipped launches,
    /// since a long one ends the skipping.
    #[inline]
    pub fn keep(&mut self, node: &Node, step: Span) {
        if step.length() < SHORT_GAP_NS && self.mark.time == step.start {
            self.host.time += step.length();
            let since_mark = node.saved.iter().zip(&self.mark.saved);
            for (sum, (now, then)) in self.host.saved.iter_mut().zip(since_mark) {
                // A what-if that catches up on a wait saves less, but not over one step's length.
                *sum += (now - then).max(-(SHORT_GAP_NS as f64));
            }
        }
        self.mark.set(node);
    }

    /// The thread has come to `node` by skipping. Earlier bursts now count for less, so that the
    /// pace follows the program's phases.
    pub fn age(&mut self, node: &Node) {
        self.mark.set(node);
        let commands = std::mem::take(&mut self.commands) as f64;
        // A first burst is long, and must not leave nothing to go by.
        let weight = (-commands / COMMANDS).exp().max(0.5);
        self.aged_commands = (self.aged_commands + commands) * weight;
        for sums in [&mut self.host, &mut self.device] {
            sums.time = (sums.time as f64 * weight) as u64;
            sums.saved.iter_mut().for_each(|it| *it *= weight);
        }
    }

    /// Adds to a thread's `node` what each what-if saves of `ns` of skipped launches. Tracing caused
    /// `tracing_ns` of that time.
    pub fn save_on_host(&self, node: &mut Node, ns: u64, tracing_ns: u64) {
        let untraced_ns = ns.saturating_sub(tracing_ns) as f64;
        for (what_if, saved) in node.saved.iter_mut().enumerate() {
            *saved += ns as f64 - untraced_ns * share_left(&self.host, what_if);
        }
    }

    /// The device's time for so many skipped `commands`, without tracing.
    pub fn work_ns(&self, commands: u64) -> u64 {
        let timed = (self.aged_commands + self.commands as f64).max(1.0);
        (commands as f64 * left(&self.device, 0) / timed) as u64
    }

    /// Moves a queue's `tail` on by `ns` of such work.
    pub fn work(&self, tail: &mut Node, ns: u64) {
        tail.time = tail.time.saturating_add(ns);
        for (what_if, saved) in tail.saved.iter_mut().enumerate() {
            *saved += ns as f64 * (1.0 - share_left(&self.device, what_if));
        }
    }
}

fn left(sums: &Node, what_if: usize) -> f64 {
    sums.time as f64 - sums.saved[what_if]
}

/// How much of their time without tracing the bursts would take in a what-if.
fn share_left(sums: &Node, what_if: usize) -> f64 {
    match left(sums, 0) {
        ..1.0 => 1.0,
        untraced => (left(sums, what_if) / untraced).clamp(0.0, 1.0),
    }
}
