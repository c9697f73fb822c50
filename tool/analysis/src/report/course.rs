//! What the walk saw over time, for a timeline: each device's periods, the critical path, and the
//! host's stacks that held a device back. A small run is kept exactly. In a larger one, short
//! neighbours are merged, so that the memory stays bounded and the sums stay right.

use super::{Coverage, Parts};
use crate::Span;
use crate::host::State;

/// For all devices together, and for the critical path.
const PIECES: usize = 16_000;
const FEWEST_PIECES: usize = 16;
/// Beyond one for each stack.
const STACK_TIMES: usize = 12_000;

#[derive(Debug, Default)]
pub struct Course {
    /// By device, in order of time. They cover the whole interval of a device that was used.
    pub devices: Vec<Pieces<DeviceTime>>,
    /// The latest first.
    pub critical: Pieces<CriticalTime>,
    pub held_back: StackTimes,
}

impl Course {
    pub(crate) fn new(used: &[bool], window: Span) -> Self {
        let room = PIECES / used.iter().filter(|it| **it).count().max(1);
        let device = |_| Pieces::new(room.max(FEWEST_PIECES), window);
        Self {
            devices: used.iter().map(device).collect(),
            critical: Pieces::new(PIECES, window),
            held_back: StackTimes::default(),
        }
    }
}

/// An amount that two neighbouring pieces can share.
pub trait Additive: Default {
    fn add(&mut self, other: &Self);
}

#[derive(Clone, Copy, Debug, Default)]
pub struct DeviceTime {
    /// By [`Coverage`]. The complete part is the busy time.
    pub working: [u64; Coverage::ALL.len()],
    pub idle: Parts,
}

impl Additive for DeviceTime {
    fn add(&mut self, other: &Self) {
        (self.working.iter_mut().zip(other.working)).for_each(|(own, more)| *own += more);
        self.idle.add_all(&other.idle);
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct CriticalTime {
    pub ns: u64,
    /// The time and the variant of the longest command.
    pub longest: (u64, usize),
}

impl Additive for CriticalTime {
    fn add(&mut self, other: &Self) {
        self.ns = self.ns.saturating_add(other.ns);
        self.longest = self.longest.max(other.longest);
    }
}

/// An interval, or `count` short ones that were merged.
#[derive(Clone, Copy, Debug)]
pub struct Piece<T> {
    pub span: Span,
    pub count: u64,
    pub time: T,
}

#[derive(Debug, Default)]
pub struct Pieces<T> {
    pub all: Vec<Piece<T>>,
    room: usize,
    /// Once `room` has been filled, neighbours are merged up to this length. About `room` remain.
    merged_ns: u64,
    is_merging: bool,
}

#[inline]
fn hull(first: Span, second: Span) -> Span {
    Span {
        start: first.start.min(second.start),
        end: first.end.max(second.end),
    }
}

impl<T: Additive> Pieces<T> {
    fn new(room: usize, window: Span) -> Self {
        Self {
            all: Vec::new(),
            room,
            merged_ns: (window.length() / room as u64 + 1) * 2,
            is_merging: false,
        }
    }

    /// The amount that `span` adds to. Spans come in order of time, forwards or backwards.
    #[inline]
    pub(crate) fn at(&mut self, span: Span) -> &mut T {
        if !self.is_merging && self.all.len() >= self.room {
            self.begin_merging();
        }
        let is_full = self.all.len() > 2 * self.room;
        let fits = |last: &Piece<T>| is_full || hull(last.span, span).length() <= self.merged_ns;
        if !(self.is_merging && self.all.last().is_some_and(fits)) {
            let (count, time) = (0, T::default());
            self.all.push(Piece { span, count, time });
        }
        let last = self.all.last_mut().expect("one was there, or was added");
        (last.span, last.count) = (hull(last.span, span), last.count + 1);
        &mut last.time
    }

    #[cold]
    fn begin_merging(&mut self) {
        self.is_merging = true;
        self.all.dedup_by(|next, kept| {
            let both = hull(kept.span, next.span);
            let fits = both.length() <= self.merged_ns;
            if fits {
                (kept.span, kept.count) = (both, kept.count + next.count);
                kept.time.add(&next.time);
            }
            fits
        });
    }
}

impl Pieces<DeviceTime> {
    /// A command with times ran for `ns` in the latest interval, which had been taken as unknown.
    pub(crate) fn found_busy(&mut self, ns: u64, was: Coverage) {
        if let Some(Piece { time, .. }) = self.all.last_mut() {
            let moved = ns.min(time.working[was as usize]);
            time.working[was as usize] -= moved;
            time.working[Coverage::Complete as usize] += moved;
        }
    }
}

/// A stack's time within an interval.
#[derive(Clone, Copy, Debug)]
pub struct StackTime {
    pub stack: (usize, State),
    pub span: Span,
    pub ns: u64,
}

/// Samples in any order. When there are too many, those of one stack that lie close are merged.
#[derive(Clone, Debug, Default)]
pub struct StackTimes {
    pub all: Vec<StackTime>,
    /// The length up to which they have been merged.
    pub merged_ns: u64,
    kept: usize,
}

impl StackTimes {
    pub fn add(&mut self, time: StackTime) {
        self.all.push(time);
        if self.all.len() > 2 * self.kept.max(STACK_TIMES) {
            self.thin_out();
        }
    }

    pub fn thin_out(&mut self) {
        self.all.sort_by_key(|it| (it.stack, it.span.start));
        let stacks = self.all.chunk_by(|a, b| a.stack == b.stack).count();
        loop {
            self.all.dedup_by(|next, kept| {
                let both = hull(kept.span, next.span);
                let fits = next.stack == kept.stack && both.length() <= self.merged_ns;
                if fits {
                    (kept.span, kept.ns) = (both, kept.ns.saturating_add(next.ns));
                }
                fits
            });
            self.kept = self.all.len();
            if self.kept <= stacks + STACK_TIMES {
                return;
            }
            self.merged_ns = self.merged_ns.saturating_mul(2).max(1_000_000);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merging_keeps_the_sums_and_the_long_intervals() {
        let window = Span::lasting(0, 3_000_000);
        let (mut pieces, mut stacks) = (Pieces::new(100, window), StackTimes::default());
        let short = (0..100_000).map(|at| Span::lasting(at * 10, 10));
        let long = Span::lasting(1_000_000, 2_000_000);
        for span in short.chain([long]) {
            let (ns, longest) = (span.length(), (span.length(), 0));
            CriticalTime::add(pieces.at(span), &CriticalTime { ns, longest });
            let stack = (ns as usize, State::Running);
            stacks.add(StackTime { stack, span, ns });
        }
        assert!(pieces.all.len() <= 100 && stacks.all.len() <= 2 * STACK_TIMES);
        assert_eq!(
            pieces.all.iter().map(|it| it.time.ns).sum::<u64>(),
            3_000_000
        );
        assert_eq!(stacks.all.iter().map(|it| it.ns).sum::<u64>(), 3_000_000);
        let last = pieces.all.last().unwrap();
        assert_eq!((last.span, last.count), (long, 1));
    }
}
