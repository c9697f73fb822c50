//! The host's side of the walk: where each thread stands, and how threads hand work to each other.
//!
//! A recording cannot show one thread waiting for another. But a thread begins where the one before
//! it stood, and one that is silent until just after another has finished was waiting for it.

use super::devices::{Devices, Hold};
use super::mpi::Sampled;
use super::node::Node;
use super::pace::Pace;
use super::step::{DeviceFacts, Target};
use crate::Span;
use crate::report::Cause;
use std::collections::VecDeque;

/// A thread was waiting for a release if it had been silent so many times longer before than after.
const PROMPTNESS: u64 = 10;
const MAX_RELEASES: usize = 256;

/// A call whose time has not been accounted for yet.
#[derive(Clone, Copy)]
pub struct OpenCall {
    pub group: u32,
    pub until: u64,
    /// The id and the queue of its commands, if it made any.
    pub id: u64,
    pub queue: Option<u32>,
    pub waits: bool,
    /// Its queue had work until it returned, so it may have waited for room there.
    pub found_backlog: bool,
}

/// A point in a thread's life, from which another thread can go on.
#[derive(Clone)]
pub struct Position {
    pub thread: u32,
    pub node: Node,
    /// For each device of its process.
    pub holds: Vec<Hold>,
}

pub struct Thread {
    /// If a call is open, this is the start of that call.
    pub at: Position,
    pub began: u64,
    pub open: Option<OpenCall>,
    /// The end of what the open call waits for.
    pub awaited: Node,
    /// What it has not waited for yet, in the what-ifs that drop its waits.
    pub owed: Node,
    pub edges: Vec<Target>,
    /// Its latest wait was a poll, which kept it on a core.
    pub has_polled: bool,
    pub tracing: Tracing,
    /// Its samples outside calls whose time has not been accounted for yet.
    pub sampled: Sampled,
    /// The queue and the subject of its latest command.
    pub latest: Option<(u32, Option<usize>)>,
    /// Those that it has given commands to.
    pub devices: Vec<usize>,
    pub pace: Option<Box<Pace>>,
}

/// The time in wavemeter's code that is still to be taken out of a thread's.
#[derive(Default)]
pub struct Tracing {
    /// From what looks like the program's own code.
    pub outside_ns: u64,
    /// From each of so many calls, and from the present one.
    pub each_ns: u64,
    pub calls: u32,
    pub inside_ns: u64,
    /// What has been taken out of the thread's time, and not yet out of its device's.
    pub unshared_ns: u64,
}

impl Tracing {
    /// How much of the gap before the present call's command the device lost to our code. While
    /// commands queue, what does not fit in one gap has lengthened another.
    #[inline]
    pub fn lost_in_gap(&mut self, device: &DeviceFacts, gap_ns: u64, has_queued: bool) -> u64 {
        let lost_ns = device.loses_to_host(self.unshared_ns.saturating_add(self.inside_ns));
        self.unshared_ns = lost_ns.saturating_sub(gap_ns) * u64::from(has_queued);
        lost_ns.min(gap_ns)
    }
}

/// Finds out whether a process's threads queue for the driver's lock.
///
/// A thread then waits through the others' timing too, and our own queries wait through their
/// launches. So timing has the same share of all their time there as of a call that did not queue.
#[derive(Default)]
pub struct Contention {
    /// The thread whose timed launch call ends last so far, and when.
    launching: (u32, u64),
    /// That share, once two such calls have overlapped.
    share: Option<f64>,
}

impl Contention {
    /// What timing cost a launch's `call` in the driver. Our own code holds no lock, and so lies
    /// outside that span.
    #[inline]
    pub fn launch(&mut self, thread: u32, call: Span, usual: &DeviceFacts) -> u64 {
        let (other, until) = self.launching;
        let (alone_ns, quickest_ns) = (usual.timing.call_ns, usual.quickest_call_ns);
        if self.share.is_some() || other != thread && until > call.start {
            self.share = Some((alone_ns as f64 / quickest_ns.max(1) as f64).min(1.0));
        } else if call.end > until {
            self.launching = (thread, call.end);
        }
        self.share.map_or(alone_ns, |_| self.ours(call.length()))
    }

    /// The part of `ns` in our own code that tracing caused.
    #[inline]
    pub fn ours(&self, ns: u64) -> u64 {
        self.share.map_or(ns, |share| (ns as f64 * share) as u64)
    }
}

impl Thread {
    pub fn new(at: Position, began: u64, has_skips: bool) -> Self {
        let what_ifs = at.node.saved.len();
        Self {
            pace: has_skips.then(|| Box::new(Pace::new(&at.node))),
            at,
            began,
            open: None,
            awaited: Node::never(what_ifs),
            owed: Node::never(what_ifs),
            edges: Vec::new(),
            has_polled: false,
            tracing: Tracing::default(),
            sampled: Sampled::default(),
            latest: None,
            devices: Vec::new(),
        }
    }
}

impl Position {
    /// Charges `span` to the devices that were idle in it. Returns the most that any of them was.
    #[inline]
    pub fn spend(&mut self, devices: &Devices, span: Span, cause: Cause) -> u64 {
        let mut most = 0;
        for hold in &mut self.holds {
            let since = devices.all[hold.device].covered_until;
            if hold.since != since {
                (hold.since, hold.parts) = (since, Default::default());
                hold.earlier.clear();
            }
            let idle = span.end.saturating_sub(span.start.max(since));
            hold.parts.add(cause, idle);
            most = most.max(idle);
        }
        most
    }

    /// Up to its time, `other` held the devices back and this thread did not.
    pub fn inherit(&mut self, other: &Self) {
        for hold in &mut self.holds {
            if let Some(its) = other.holds.iter().find(|it| it.device == hold.device) {
                hold.clone_from(its);
                if hold.earlier.len() < MAX_RELEASES {
                    hold.earlier.push((other.thread, other.node.time));
                }
            }
        }
    }
}

/// The latest moments at which a thread of one process finished something, in order.
#[derive(Default)]
pub struct Releases(VecDeque<(Position, u64)>);

impl Releases {
    /// `began` is when the work that has now finished was started.
    pub fn add(&mut self, position: Position, began: u64) {
        if self.0.len() == MAX_RELEASES {
            self.0.pop_front();
        }
        self.0.push_back((position, began));
    }

    pub fn latest(&self) -> Option<&Position> {
        self.0.back().map(|(position, _)| position)
    }

    /// Lets a thread that is heard of again at `time` take over from those that it waited for.
    /// With `waits_for_all`, as at its process's end, no evidence of that is needed.
    #[inline]
    pub fn hand_over(&self, to: &mut Position, time: u64, waits_for_all: bool) {
        let silent_since = to.node.time;
        let all = self.0.iter().rev();
        let mut meanwhile = all.take_while(|(it, _)| it.node.time > silent_since);
        let was_awaited = |(it, began): &&(Position, u64)| {
            let late = time.saturating_sub(it.node.time);
            waits_for_all
                || *began >= silent_since
                || late.saturating_mul(PROMPTNESS) <= it.node.time - silent_since
        };
        if let Some((latest, _)) = meanwhile.find(was_awaited) {
            to.inherit(latest);
            to.node.join_by(&latest.node, time);
            meanwhile.for_each(|(earlier, _)| to.node.join_by(&earlier.node, time));
        }
    }
}
