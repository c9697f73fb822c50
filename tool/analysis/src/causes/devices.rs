//! Each device's time: busy, not known, or idle for a cause.
//!
//! Commands arrive in the order of their calls, and are held here until time reaches their start.

use super::busy::{AnyBusy, Union};
use super::samples::Samples;
use crate::Span;
use crate::report::course::Course;
use crate::report::{Cause, Coverage, Parts};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;

/// A host that runs further ahead than this has its earliest commands accounted for in advance.
const MAX_PENDING: usize = 1 << 17;
/// Incomplete intervals of one kind are merged across gaps of under this share of the run.
const RESOLUTION: u64 = 2000;
const MAX_INCOMPLETE: usize = 20_000;
/// A shorter gap is part of a loop's rhythm.
pub const SHORT_GAP_NS: u64 = 1_000_000;

/// What a thread has done since one device last had work.
#[derive(Clone, Default)]
pub struct Hold {
    pub device: usize,
    pub since: u64,
    pub parts: Parts,
    /// The threads that it took over from, each until when. The earliest comes first.
    pub earlier: Vec<(u32, u64)>,
}

/// A command on a device, or an interval in which the device may have run some.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Work {
    pub start: u64,
    pub end: u64,
    pub device: u32,
    pub coverage: Coverage,
    /// When the last of what it waited for ended.
    pub ready: u64,
    /// What the time from then to its start counts as.
    pub delay: Cause,
    pub is_collective: bool,
}

impl Work {
    /// The device may have had work in `span`.
    pub fn unknown(device: usize, span: Span, coverage: Coverage) -> Self {
        Self {
            start: span.start,
            end: span.end.max(span.start),
            device: device as u32,
            coverage,
            ready: 0,
            delay: Cause::Program,
            is_collective: false,
        }
    }
}

/// The host's part of a gap, if the command that starts at `start` turns out to end that gap.
#[derive(Default)]
struct Offer {
    start: u64,
    thread: u32,
    until: u64,
    hold: Hold,
}

#[derive(Default)]
pub struct Device {
    pub is_used: bool,
    pub first_start: Option<u64>,
    /// The end of the latest work of any coverage.
    pub covered_until: u64,
    pub busy: Union,
    /// The parts of `busy` with a collective, and with anything else.
    pub communicating: Union,
    pub computing: Union,
    /// The sum over its commands, which exceeds `busy` if they overlap.
    pub work_ns: u64,
    pub idle: Parts,
    /// The part of `idle` that lay in short gaps.
    pub in_short_gaps: Parts,
    /// What its threads did while their launches were only counted.
    pub skipping: Parts,
    /// The time that is neither known to be busy nor to be idle.
    pub unknown_ns: [u64; Coverage::ALL.len()],
    /// What the latest of that time is, and its position in [`Devices::incomplete`].
    latest_unknown: (Coverage, usize),
    offer: Offer,
}

pub struct Devices {
    pub all: Vec<Device>,
    pub any_busy: AnyBusy,
    /// Each with its device.
    pub incomplete: Vec<(Coverage, usize, Span)>,
    resolution: u64,
    pending: BinaryHeap<Reverse<Work>>,
    pub samples: Samples,
    pub course: Course,
}

impl Devices {
    pub fn new(used: &[bool], window: Span) -> Self {
        let device = |is_used: &bool| Device {
            is_used: *is_used,
            covered_until: window.start,
            ..Device::default()
        };
        Self {
            all: used.iter().map(device).collect(),
            any_busy: AnyBusy::default(),
            incomplete: Vec::new(),
            resolution: window.length() / RESOLUTION,
            pending: BinaryHeap::new(),
            course: Course::new(used, window),
            samples: Samples::new(used.iter().filter(|it| **it).count()),
        }
    }

    #[inline]
    pub fn add(&mut self, work: Work) {
        self.pending.push(Reverse(work));
        if self.pending.len() > MAX_PENDING
            && let Some(Reverse(work)) = self.pending.pop()
        {
            self.account(work);
        }
    }

    /// `thread` has made a command possible at `until`, after doing what `hold` says.
    #[inline]
    pub fn offer(&mut self, hold: &Hold, thread: u32, until: u64, start: u64) {
        let device = &mut self.all[hold.device];
        let (since, offer) = (device.covered_until, &mut device.offer);
        let is_first = offer.hold.since != since || offer.start <= since || start <= offer.start;
        if hold.since == since && until > since && is_first {
            (offer.start, offer.thread, offer.until) = (start, thread, until);
            (offer.hold.since, offer.hold.parts) = (since, hold.parts);
            // glibc's `memcpy` takes very long over no bytes at an empty list's made-up address.
            offer.hold.earlier.clear();
            (offer.hold.earlier)
                .extend(hold.earlier.iter().map(|(thread, until)| (*thread, *until)));
        }
    }

    /// Accounts for all work that has started by `time`.
    #[inline]
    pub fn advance(&mut self, time: u64) {
        while self.pending.peek().is_some_and(|next| next.0.start <= time)
            && let Some(Reverse(work)) = self.pending.pop()
        {
            self.account(work);
        }
    }

    /// Closes the last gap of each device that has none closed at `end` yet.
    pub fn finish(&mut self, end: u64) {
        (0..self.all.len()).for_each(|device| self.close(device, end));
    }

    /// Closes the last gap of `device` at `end`.
    pub fn close(&mut self, device: usize, end: u64) {
        self.idle_until(Work::unknown(device, Span::at(end), Coverage::Complete));
    }

    /// Until `end`, the run goes on only on other machines.
    pub fn wait_until(&mut self, device: usize, end: u64) {
        self.idle_until(Work {
            ready: end,
            ..Work::unknown(device, Span::at(end), Coverage::Complete)
        });
    }

    fn idle_until(&mut self, work: Work) {
        let device = work.device as usize;
        if self.all[device].is_used && self.all[device].covered_until < work.start {
            self.close_gap(&work);
            self.all[device].covered_until = work.start;
        }
    }

    #[inline]
    fn account(&mut self, work: Work) {
        let Work { start, end, .. } = work;
        if start > self.all[work.device as usize].covered_until {
            self.close_gap(&work);
        }
        let (span, device) = (Span { start, end }, &mut self.all[work.device as usize]);
        let new = Span {
            start: start.max(device.covered_until),
            end: end.max(device.covered_until),
        };
        device.covered_until = new.end;
        let course = &mut self.course.devices[work.device as usize];
        if new.length() > 0 {
            course.at(new).working[work.coverage as usize] += new.length();
        }
        if work.coverage != Coverage::Complete {
            return self.note_unknown(work.device as usize, new, work.coverage);
        }
        device.first_start.get_or_insert(start);
        device.work_ns = device.work_ns.saturating_add(span.length());
        match work.is_collective {
            true => device.communicating.add(span),
            false => device.computing.add(span),
        };
        // A command with times counts as busy even where others without times may have run too.
        let known = device.busy.add(span).length().saturating_sub(new.length());
        let unknown = &mut device.unknown_ns[device.latest_unknown.0 as usize];
        *unknown = unknown.saturating_sub(known);
        course.found_busy(known, device.latest_unknown.0);
        self.any_busy.add(span);
    }

    /// Takes the time of `device` from the walk of its machine.
    pub fn take_over(&mut self, other: &mut Self, device: usize) {
        std::mem::swap(&mut self.all[device], &mut other.all[device]);
        std::mem::swap(
            &mut self.course.devices[device],
            &mut other.course.devices[device],
        );
    }

    /// Adds all else that the walk of other machines found.
    pub fn absorb(&mut self, other: Self) -> io::Result<()> {
        self.incomplete.extend(other.incomplete);
        self.incomplete.truncate(MAX_INCOMPLETE);
        self.samples.absorb(other.samples);
        self.any_busy.absorb(other.any_busy)
    }

    fn note_unknown(&mut self, position: usize, span: Span, coverage: Coverage) {
        if span.length() == 0 {
            return;
        }
        let device = &mut self.all[position];
        device.unknown_ns[coverage as usize] += span.length();
        let (kind, at) = device.latest_unknown;
        let is_full = self.incomplete.len() >= MAX_INCOMPLETE;
        match self.incomplete.get_mut(at).filter(|_| kind == coverage) {
            Some((.., latest)) if is_full || span.start - latest.end <= self.resolution => {
                latest.end = span.end;
            }
            _ if is_full => device.latest_unknown = (coverage, usize::MAX),
            _ => {
                device.latest_unknown = (coverage, self.incomplete.len());
                self.incomplete.push((coverage, position, span));
            }
        }
    }

    #[inline]
    fn close_gap(&mut self, work: &Work) {
        let device = &mut self.all[work.device as usize];
        let gap = Span {
            start: device.covered_until,
            end: work.start,
        };
        let (offer, mut parts, mut from) = (&device.offer, Parts::default(), gap.start);
        if offer.start == gap.end && offer.hold.since == gap.start {
            (parts, from) = (offer.hold.parts, offer.until.min(gap.end));
            // What no thread accounts for came before the process had begun.
            let unexplained = (from - gap.start).saturating_sub(parts.total());
            parts.add(Cause::Startup, unexplained);
            let threads = offer.hold.earlier.iter().copied();
            (self.samples).blame(gap.start, threads.chain([(offer.thread, from)]));
        }
        let ready = work.ready.clamp(from, gap.end);
        parts.add(Cause::Wait, ready - from);
        parts.add(work.delay, gap.end - ready);
        device.idle.add_all(&parts);
        (self.course.devices[work.device as usize].at(gap).idle).add_all(&parts);
        if gap.length() < SHORT_GAP_NS {
            device.in_short_gaps.add_all(&parts);
        }
    }
}
