//! Where the time went. This study lays the commands and calls of all threads and processes on one
//! line, and then walks along it.
//!
//! [`sweep`] gives each moment to the device or to a cause of idleness. [`gaps`], [`rounds`] and
//! [`ranges`] follow the walk, and gather what the findings and the ranges need.

pub mod gaps;
mod guesses;
mod items;
mod ranges;
pub mod rounds;
mod sweep;
mod walk;

pub use sweep::{Cause, Parts};

use crate::model::{Idle, Time};
use crate::sorter::{self, Sorter};
use crate::studies::Study;
use crate::{Annotation, Call, Class, Command, Context, Event, Extent, Report, Run, Span, Status};
use items::{Step, StepKind, Work, WorkKind};
use rustc_hash::{FxHashMap, FxHashSet};
use std::hash::BuildHasher;
use walk::Walk;
use wavemeter_activity::Kind;
use wavemeter_recording::{Class as CallClass, Exit, Fact, QueueId, Traits};

/// A copy of fewer bytes takes about as long as one of none.
pub const TINY_COPY: u64 = 64 << 10;
/// A first launch that starts later than this after it could have was being compiled or loaded.
const LATE_NS: u64 = 1_000_000;
/// A launch call that takes longer is compiling, or waiting for room in the queue.
const ORDINARY_LAUNCH_NS: u64 = 500_000;
/// Kernels with different sizes at every launch are not compiled for each.
const MAX_FIRST_LAUNCHES: usize = 1 << 18;

/// What the findings need to know of the walk.
#[derive(Debug, Default)]
pub struct Evidence {
    /// The time in which some thread was in such a call, whatever the devices did.
    pub covered: Parts,
    pub kernel_ns: u64,
    pub copy_ns: u64,
    /// The part of `copy_ns` in which a kernel ran too.
    pub overlap_ns: u64,
    /// The part of building that happened at first launches.
    pub deferred_ns: u64,
    /// The mean time of a call that launches a kernel.
    pub launch_ns: u64,
    /// Each device's sum of kernel times, which exceeds its busy time if they overlap.
    pub work_ns: Vec<u64>,
    pub gaps: gaps::Gaps,
    pub rounds: rounds::Groups,
}

pub struct Timeline {
    work: Sorter<Work>,
    steps: Sorter<Step>,
    /// The run's start, its end if the launcher saw that, and the stretch that is read and kept.
    run: (u64, Option<u64>, Span),
    latest: u64,
    threads: u32,
    /// Calls that had not returned, with when their process was last heard of.
    open_calls: Vec<(u64, Cause, u64)>,
    /// The time of short calls, which have no record: those of the commands that were read, and
    /// the others.
    of_commands: Parts,
    unplaced: Parts,
    /// The number and the time of ordinary launch calls.
    launch_calls: (u64, u64),
    has_calls: bool,
    process: Process,
}

#[derive(Default)]
struct Process {
    threads: FxHashMap<u32, u32>,
    /// The time in calls without a record that falls to each launch, and to each transfer.
    launch_ns: u64,
    transfer_ns: u64,
    latest: u64,
    /// The end of each queue's latest command, and whether launches without a record may follow it.
    queue_ends: FxHashMap<QueueId, (u64, bool)>,
    /// Under `--sample`, any launch may follow some without a record.
    is_thinned: bool,
    launched: FxHashSet<u64>,
    pauses: Vec<(u64, bool)>,
}

fn cause_of(class: CallClass) -> Cause {
    match class {
        CallClass::Startup => Cause::Startup,
        CallClass::Build => Cause::Build,
        CallClass::Allocation => Cause::Allocation,
        CallClass::Transfer => Cause::Transfer,
        CallClass::Launch => Cause::Launch,
        CallClass::Wait => Cause::Wait,
        _ => Cause::OtherCalls,
    }
}

/// These cost time for a launch, and enqueue none.
fn only_prepares(function: &str) -> bool {
    function.starts_with("clSetKernel") || function == "clFlush"
}

impl Timeline {
    pub fn new(run: &Run) -> Self {
        Self {
            work: Sorter::default(),
            steps: Sorter::default(),
            run: (run.start(), run.end(), run.window()),
            latest: 0,
            threads: 0,
            open_calls: Vec::new(),
            of_commands: Parts::default(),
            unplaced: Parts::default(),
            launch_calls: (0, 0),
            has_calls: false,
            process: Process::default(),
        }
    }

    fn begin(&mut self, context: Context) {
        let definitions = context.source.definitions;
        let (mut calls, mut time) = (Parts::default(), Parts::default());
        for (function, totals) in &definitions.calls {
            let function = definitions.functions.get(function);
            let cause = cause_of(function.map(|it| it.class).unwrap_or_default());
            time.add(cause, totals.unrecorded_ns);
            self.unplaced.add(cause, totals.unrecorded_ns);
            if !function.is_some_and(|it| only_prepares(&it.name)) {
                calls.add(cause, totals.calls);
                if cause == Cause::Launch {
                    self.note_launch_calls(totals.unrecorded, totals.unrecorded_ns);
                }
            }
        }
        self.has_calls |= !definitions.functions.is_empty();
        let mean = |cause| time[cause].checked_div(calls[cause]).unwrap_or(0);
        self.process = Process {
            launch_ns: mean(Cause::Launch),
            transfer_ns: mean(Cause::Transfer),
            is_thinned: definitions.untimed().any(|(shape, ..)| shape.period == 0),
            latest: context.source.time(context.source.file.process.started),
            ..Process::default()
        };
    }

    fn note_launch_calls(&mut self, calls: u64, ns: u64) {
        let (all_calls, all_ns) = self.launch_calls;
        self.launch_calls = (all_calls.saturating_add(calls), all_ns.saturating_add(ns));
    }

    #[inline]
    fn step(&mut self, start: u64, ns: u64, thread: u32, kind: StepKind) {
        let known = self.process.threads.get(&thread).copied();
        let thread = known.unwrap_or_else(|| {
            self.process.threads.insert(thread, self.threads);
            self.threads += 1;
            self.threads - 1
        });
        self.steps.add(start, Step { ns, thread, kind });
    }

    #[inline]
    fn heard_of(&mut self, time: u64) {
        self.process.latest = self.process.latest.max(time);
    }

    #[inline]
    fn command(&mut self, context: Context, command: &Command) {
        let class = context.index.subjects[command.subject].class;
        let (subject, raw) = (command.subject as u32, &command.raw);
        let device_ns = command.status.duration().unwrap_or(0);
        if let Some(enqueued) = command.enqueued.filter(|_| class != Class::Other) {
            let (cause, ns, kind) = match class {
                Class::Kernel => (
                    Cause::Launch,
                    self.process.launch_ns,
                    StepKind::Launch { subject, device_ns },
                ),
                _ => (
                    Cause::Transfer,
                    self.process.transfer_ns,
                    StepKind::Copy { device_ns },
                ),
            };
            self.of_commands.add(cause, self.unplaced.take(cause, ns));
            self.heard_of(enqueued);
            self.step(enqueued, ns, raw.thread, kind);
        }
        let Status::Timed { span, duration } = command.status else {
            return;
        };
        self.heard_of(span.end);
        let is_sampled = command.raw.shape.period > 1;
        let before = (self.process.queue_ends).insert(raw.shape.queue, (span.end, is_sampled));
        let kind = match (class, raw.shape.kind, raw.bytes) {
            // A barrier's time is spent waiting.
            (Class::Other, ..) => return,
            (Class::Kernel, ..) => WorkKind::Kernel,
            (_, Kind::FILL_BUFFER | Kind::FILL_IMAGE | Kind::SVM_MEMFILL, _) => WorkKind::Fill,
            (_, _, Some(bytes @ ..TINY_COPY)) => WorkKind::TinyCopy(bytes as u16),
            _ => WorkKind::Copy,
        };
        if let Some(device) = command.device {
            let work = Work {
                ns: duration,
                device: device as u32,
                subject,
                site: command.site.map(|site| site as u32),
                kind,
            };
            self.work.add(span.start, work);
        }
        if kind == WorkKind::Kernel
            && self.is_first_launch(command)
            && let Some(enqueued) = command.enqueued
            && !self.process.is_thinned
            && before.is_none_or(|(_, is_sampled)| !is_sampled)
        {
            let before = before.map(|(end, _)| end).filter(|end| *end <= span.start);
            let ready = enqueued.max(before.unwrap_or(0));
            if span.start.saturating_sub(ready) >= LATE_NS {
                self.step(ready, span.start - ready, raw.thread, StepKind::Late);
            }
        }
    }

    /// A runtime may compile a kernel for each group size. If the program gives none, the runtime
    /// derives it from the grid.
    #[inline]
    fn is_first_launch(&mut self, command: &Command) -> bool {
        let geometry = command.raw.shape.geometry;
        let size = match geometry.workgroup {
            [0, ..] => geometry.grid,
            group => group.map(u64::from),
        };
        let key = rustc_hash::FxBuildHasher.hash_one((command.variant, size));
        let launched = &mut self.process.launched;
        !launched.contains(&key) && launched.len() < MAX_FIRST_LAUNCHES && launched.insert(key)
    }

    fn call(&mut self, context: Context, call: &Call) {
        let (cause, ns) = (cause_of(call.class), call.span.length());
        let function = &context.index.functions[call.function].name;
        if cause == Cause::Launch && ns < ORDINARY_LAUNCH_NS && !only_prepares(function) {
            self.note_launch_calls(1, ns);
        }
        let kind = if cause == Cause::Wait || call.has(Traits::BLOCKING) {
            StepKind::Wait {
                cause,
                function: call.function as u32,
                site: call.site.map(|site| site as u32),
            }
        } else if function == "clSetUserEventStatus" {
            StepKind::Release
        } else {
            StepKind::Call(cause)
        };
        self.heard_of(call.span.end);
        self.step(call.span.start, ns, call.raw.thread, kind);
    }

    fn annotation(&mut self, annotation: &Annotation) {
        let ns = match annotation.extent {
            Extent::Mark => return,
            Extent::Until(end) => end - annotation.start,
            Extent::Open => u64::MAX,
        };
        let name = annotation.name as u32;
        self.step(
            annotation.start,
            ns,
            annotation.thread,
            StepKind::Range { name },
        );
    }

    /// A process's end is not recorded, so a pause that it never ends lasts to the end of the run.
    fn pauses(&mut self, started: u64) {
        let mut switches = std::mem::take(&mut self.process.pauses);
        switches.sort_by_key(|(time, _)| *time);
        let (mut since, mut is_paused) = (started, false);
        let state = |is_paused| {
            if is_paused {
                StepKind::Paused
            } else {
                StepKind::Recording
            }
        };
        for (time, paused) in switches {
            self.step(since, time.saturating_sub(since), 0, state(is_paused));
            (since, is_paused) = (time, paused);
        }
        let end = if is_paused {
            u64::MAX
        } else {
            self.process.latest
        };
        self.step(since, end.saturating_sub(since), 0, state(is_paused));
    }

    fn end(&mut self, context: Context) {
        let (source, definitions) = (context.source, context.source.definitions);
        for call in &definitions.open_calls {
            self.heard_of(source.time(call.start));
        }
        for call in definitions
            .open_calls
            .iter()
            .filter(|_| !source.header.has(Fact::Finished))
        {
            let class = definitions.functions.get(&call.function).map(|it| it.class);
            let cause = cause_of(class.unwrap_or_default());
            self.open_calls
                .push((source.time(call.start), cause, self.process.latest));
        }
        self.pauses(source.time(source.file.process.started));
        if let Some(kept_from) = source.header.kept_from {
            self.run.2.start = self.run.2.start.max(source.time(kept_from));
        }
        self.latest = self.latest.max(self.process.latest);
        self.process = Process::default();
    }
}

impl Study for Timeline {
    fn wants_commands(&self) -> bool {
        true
    }

    #[inline]
    fn event(&mut self, context: Context, event: Event) {
        match event {
            Event::Command(command) => self.command(context, command),
            Event::Call(call) => self.call(context, call),
            Event::Annotation(annotation) => self.annotation(annotation),
            Event::Pause(pause) => {
                let holds = pause.paused && pause.thread != 0;
                self.step(pause.time, 0, pause.thread, StepKind::Switch { holds });
                let of_process = (pause.thread == 0).then_some((pause.time, pause.paused));
                self.process.pauses.extend(of_process);
            }
            Event::Begin if context.source.file.pass == 0 => self.begin(context),
            Event::End if context.source.file.pass == 0 => self.end(context),
            _ => {}
        }
    }

    fn finish(mut self: Box<Self>, report: &mut Report) {
        let (start, end, slice) = self.run;
        let end = end.unwrap_or(self.latest);
        // A call that never returned lasted to the end if the run ended badly, as a hang does.
        let ended_well = report.run.exit == Some(Exit::Code(0));
        for (start, cause, last_heard) in std::mem::take(&mut self.open_calls) {
            let until = if ended_well { last_heard } else { end };
            self.step(start, until.saturating_sub(start), 0, StepKind::Call(cause));
        }
        let from = start.max(slice.start);
        let window = Span {
            start: from,
            end: end.min(slice.end).max(from),
        };
        let (calls, ns) = self.launch_calls;
        let launch_ns = ns.checked_div(calls).unwrap_or(0);
        let mut walk = Walk::new(window, from == start, launch_ns, &report.index);
        if let Err(error) = walk.all(self.work, self.steps) {
            let warning = sorter::explain("where the time went", &error);
            return report.warnings.push(warning);
        }
        let share_of_run = window.length() as f64 / end.saturating_sub(start).max(1) as f64;
        let uncovered = self.of_commands.since(&walk.guesses.covered);
        let threads = walk.guesses.threads();
        let mut totals = walk.finish(report);
        let launching = launch_ns.saturating_mul(report.evidence.stretch.unrecorded);
        let mut short_calls = self.unplaced.within(share_of_run, launching);
        for cause in [Cause::Launch, Cause::Transfer] {
            short_calls.add(cause, uncovered[cause]);
        }
        totals.place_short_calls(short_calls, threads);
        totals.place_untimed(report.evidence.stretch.untimed_ns);
        let idle = totals.idle;
        report.time = (!report.processes.is_empty()).then(|| Time {
            wall_ns: window.length(),
            device_busy_ns: totals.busy,
            idle_ns: self.has_calls.then_some(Idle {
                startup: idle[Cause::Startup],
                build: idle[Cause::Build],
                allocation: idle[Cause::Allocation],
                transfer: idle[Cause::Transfer],
                launch: idle[Cause::Launch],
                wait: idle[Cause::Wait],
                other_calls: idle[Cause::OtherCalls],
                program: idle[Cause::Program],
            }),
            paused_ns: totals.paused,
            estimated: report.evidence.stretch.is_sampled,
            tracing_ns: report.evidence.timeline.gaps.tracing_ns,
            window,
        });
    }
}
