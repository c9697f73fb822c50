//! Takes the beginnings and ends of everything in order of time, and tells those who follow them.

use super::gaps::{Gaps, Watcher};
use super::guesses::Guesses;
use super::ranges::Ranges;
use super::rounds::Rounds;
use super::sweep::{State, Sweep, Totals};
use super::{Cause, Evidence, Step, StepKind, Work, WorkKind};
use crate::sorter::Sorter;
use crate::{Index, Report, Span};
use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::io;

#[derive(Clone, Copy)]
enum End {
    State(State),
    Range { thread: u32, name: u32 },
}

/// The earliest is the greatest. No time passes between those of one moment, so they have no order.
struct Ending {
    at: u64,
    end: End,
}

impl Ord for Ending {
    fn cmp(&self, other: &Self) -> Ordering {
        other.at.cmp(&self.at)
    }
}

impl PartialOrd for Ending {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ending {
    fn eq(&self, other: &Self) -> bool {
        self.at == other.at
    }
}

impl Eq for Ending {}

#[derive(Clone, Copy)]
struct Usage {
    busy: u64,
    kernels: u64,
    span: Span,
}

pub struct Walk {
    window: Span,
    sweep: Sweep,
    ends: BinaryHeap<Ending>,
    devices: Vec<Option<Usage>>,
    launch_ns: u64,
    gaps: Watcher,
    pub guesses: Guesses,
    rounds: Rounds,
    ranges: Ranges,
}

impl Walk {
    pub fn new(window: Span, from_the_start: bool, launch_ns: u64, index: &Index) -> Self {
        Self {
            window,
            sweep: Sweep::new(window, from_the_start),
            ends: BinaryHeap::new(),
            devices: vec![None; index.devices.len()],
            launch_ns,
            gaps: Watcher::new(window.start, launch_ns, index),
            guesses: Guesses::default(),
            rounds: Rounds::default(),
            ranges: Ranges::new(index.annotations.len()),
        }
    }

    pub fn all(&mut self, work: Sorter<Work>, steps: Sorter<Step>) -> io::Result<()> {
        let (mut work, mut steps) = (work.finish()?, steps.finish()?);
        loop {
            let step_is_next = steps
                .peek()
                .is_some_and(|it| work.peek().is_none_or(|at| it <= at));
            if step_is_next && let Some((time, step)) = steps.take()? {
                self.advance(time);
                self.step(time, step);
            } else if let Some((time, work)) = work.take()? {
                self.advance(time);
                self.work(time, work);
            } else {
                self.advance(u64::MAX);
                return Ok(());
            }
        }
    }

    #[inline]
    fn advance(&mut self, time: u64) {
        while self.ends.peek().is_some_and(|next| next.at <= time)
            && let Some(Ending { at, end }) = self.ends.pop()
        {
            self.sweep.advance(at);
            match end {
                End::State(state) => self.sweep.end(state),
                End::Range { thread, name } => self.ranges.close(thread, name),
            }
        }
        self.sweep.advance(time);
    }

    #[inline]
    fn lasts(&mut self, state: State, start: u64, ns: u64) {
        self.sweep.begin(state);
        let (at, end) = (start.saturating_add(ns), End::State(state));
        self.ends.push(Ending { at, end });
    }

    #[inline]
    fn work(&mut self, start: u64, work: Work) {
        let end = start.saturating_add(work.ns);
        self.gaps
            .work(Span { start, end }, work, &self.sweep.totals);
        let state = match work.kind {
            WorkKind::Kernel => State::Kernel,
            WorkKind::Fill => State::Fill,
            WorkKind::Copy | WorkKind::TinyCopy(_) => State::Copy,
        };
        self.lasts(state, start, work.ns);
        let usage = self.devices[work.device as usize].get_or_insert(Usage {
            busy: 0,
            kernels: 0,
            span: Span { start, end: start },
        });
        usage.busy += end.saturating_sub(start.max(usage.span.end));
        usage.span.end = usage.span.end.max(end);
        if state == State::Kernel {
            usage.kernels = usage.kernels.saturating_add(work.ns);
        }
    }

    #[inline]
    fn step(&mut self, start: u64, Step { ns, thread, kind }: Step) {
        let state = match kind {
            StepKind::Launch { subject, device_ns } => {
                self.rounds
                    .launch(thread, subject, device_ns, &self.sweep.totals.idle);
                self.ranges.command(thread, device_ns);
                State::Call(Cause::Launch)
            }
            StepKind::Copy { device_ns } => {
                self.ranges.command(thread, device_ns);
                State::Call(Cause::Transfer)
            }
            StepKind::Wait {
                cause,
                function,
                site,
            } => {
                let copy_ns = if cause == Cause::Transfer { ns } else { 0 };
                self.rounds.wait(thread, function, site, copy_ns);
                State::Call(cause)
            }
            StepKind::Call(cause) => State::Call(cause),
            StepKind::Late => {
                if self.sweep.follows_pause {
                    self.rounds.discard(thread);
                }
                State::Late
            }
            StepKind::Release => {
                self.sweep.release();
                State::Call(Cause::OtherCalls)
            }
            StepKind::Range { name } => {
                self.ranges.open(thread, name);
                let (at, end) = (start.saturating_add(ns), End::Range { thread, name });
                return self.ends.push(Ending { at, end });
            }
            StepKind::Switch { holds } => {
                self.sweep.switch();
                return self.gaps.switch(thread, holds);
            }
            StepKind::Paused => State::Paused,
            StepKind::Recording => State::Recording,
        };
        let end = start.saturating_add(ns);
        match (state, kind) {
            (State::Call(cause), StepKind::Launch { .. } | StepKind::Copy { .. }) => {
                self.gaps.turn(&self.sweep.totals.idle);
                self.guesses.guess(thread, Span { start, end }, cause)
            }
            (State::Call(_), _) => self.guesses.recorded(thread, Span { start, end }),
            _ => {}
        }
        self.lasts(state, start, ns);
    }

    pub fn finish(self, report: &mut Report) -> Totals {
        let totals = self.sweep.totals;
        for (device, usage) in report.devices.iter_mut().zip(&self.devices) {
            device.busy_ns = usage.map(|usage| usage.busy);
            device.span_ns = usage.map(|usage| usage.span.length());
        }
        self.ranges.finish(report);
        let gaps: Gaps = self.gaps.finish(self.window.end, &totals);
        report.evidence.timeline = Evidence {
            covered: totals.covered,
            kernel_ns: totals.kernel,
            copy_ns: totals.copy,
            overlap_ns: totals.overlap,
            deferred_ns: totals.deferred,
            launch_ns: self.launch_ns,
            work_ns: Vec::from_iter(self.devices.iter().map(|it| it.map_or(0, |it| it.kernels))),
            gaps,
            rounds: self.rounds.finish(&totals.idle),
        };
        totals
    }
}
