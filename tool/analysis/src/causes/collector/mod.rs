//! Turns a run's events into steps, groups and facts, one process at a time.

mod calls;
mod commands;
mod lifetimes;
mod table;
mod turns;

use super::group::{ENDING, Edit, Group, Groups, STARTING};
use super::order::Steps;
use super::outcome::Outcome;
use super::ranges::Ranges;
use super::step::{Action, DeviceFacts, Facts, ProcessFacts, QueueFacts, Skip, Step, ThreadFacts};
use super::walk::{LATE_NS, Walk};
use crate::report::{Parts, Report};
use crate::stats::Durations;
use crate::{Context, Event, Extent, Run, Source, Span};
use commands::Pending;
use lifetimes::Ending;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::io;
use std::num::NonZeroU64;
use table::Table;
use turns::Turn;
use wavemeter_recording::{Exit, QueueId, TimingCost};

/// Over half a year. A later time comes from a damaged record, and would overflow the sums.
const LONGEST_NS: u64 = 1 << 54;

pub struct Collector {
    steps: Steps,
    groups: Groups,
    facts: Facts,
    /// What is analysed. Times outside it are moved to its edge.
    window: Span,
    run_start: u64,
    run_end: Option<u64>,
    devices: Vec<DeviceSample>,
    /// The time of calls that have only a total, and so look like the program's own code.
    short_calls: Parts,
    endings: Vec<Ending>,
    skipped_commands: u64,
    lacks_edges: bool,
    has_calls: bool,
    /// Why some turns could not be sorted.
    failure: Option<io::Error>,
    process: Process,
}

/// What [`DeviceFacts`] are the medians of.
#[derive(Default)]
struct DeviceSample {
    latency: Durations,
    gaps: [Durations; 2],
    call_on_empty_queue: Durations,
    call: Durations,
    timing: TimingCost,
    cores: Option<NonZeroU64>,
}

#[derive(Default)]
struct Process {
    facts: ProcessFacts,
    threads: Table<u32, Thread>,
    queues: Table<QueueId, QueueState>,
    has_edges: bool,
    unordered: Option<turns::Unordered>,
    /// Any launch may follow some that have no record, so a late start proves nothing.
    is_thinned: bool,
    /// Stands for the length of a launch call and of a copy call in a recording without edges.
    mean_call_ns: [u64; 2],
    short_calls: Parts,
    /// By thread, or 0 for the whole process: each pause and resumption.
    switches: FxHashMap<u32, Vec<(u64, bool)>>,
    unfinished_since: Option<u64>,
    /// How often each function has built each program for each device.
    builds: FxHashMap<(usize, Option<usize>, u64), u64>,
    /// The programs that were built again: how often, and where.
    generations: FxHashMap<u64, (u64, Option<usize>)>,
    launched_programs: FxHashSet<u64>,
    launched_kernels: FxHashSet<u64>,
    /// The site that made each live allocation or object, and the sites that have had one freed.
    makers: FxHashMap<u64, Option<usize>>,
    recycling: FxHashSet<Option<usize>>,
}

#[derive(Default)]
struct Thread {
    number: u32,
    /// The end of its latest call, if it has made any.
    until: Option<u64>,
    skipped_until: u64,
    /// Its commands that were only counted, since the latest that has a record.
    skipped_commands: u64,
    /// Its latest command, whose call's record may be the next event.
    pending: Option<Pending>,
    leads_to_commands: bool,
    built: Vec<Build>,
    /// The site of its latest build, if that was a repeat.
    rebuilding: Option<Option<usize>>,
    has_new_memory: bool,
    /// The id of its latest call that waited for commands which it did not name.
    implicit: Option<u64>,
    round: turns::Round,
}

#[derive(Default)]
struct QueueState {
    /// In the run.
    number: u32,
    /// Of its latest command.
    end: u64,
    /// Of its latest command with times: by the device's clock, and as moved to fit the calls.
    stated_end: u64,
    corrected_end: u64,
}

/// A program's first build.
struct Build {
    function: usize,
    program: u64,
    end: u64,
}

impl Collector {
    pub fn new(run: &Run) -> Self {
        let (slice, run_start, run_end) = (run.window(), run.start(), run.end());
        let start = run_start.max(slice.start).max(run.kept_from().unwrap_or(0));
        let end = run_end.unwrap_or(u64::MAX).min(slice.end);
        Self {
            steps: Steps::new(run, start),
            groups: Groups::new(),
            facts: Facts::default(),
            window: Span {
                start,
                end: end.clamp(start, start.saturating_add(LONGEST_NS)),
            },
            run_start,
            run_end,
            devices: Vec::new(),
            short_calls: Parts::default(),
            endings: Vec::new(),
            skipped_commands: 0,
            lacks_edges: false,
            has_calls: false,
            failure: None,
            process: Process::default(),
        }
    }

    /// Call this when all events have been seen.
    pub fn groups(&self) -> Vec<Group> {
        let mut groups = self.groups.all.clone();
        let last_heard = self.facts.processes.iter().map(|it| it.life.end).max();
        let tail = Span::at(last_heard.unwrap_or(u64::MAX)).reaching(self.window().end);
        groups[ENDING].own_ns = tail.length();
        groups[STARTING].own_ns = self.window().length();
        groups
    }

    /// About how much of the run's time the groups hold: they lack the commands that were only counted.
    pub fn grouped_ns(&self) -> u64 {
        let commands = self.groups.all.iter().filter(|it| it.key.subject.is_some());
        let timed = commands.map(|it| it.count as f64).sum::<f64>().max(1.0);
        (self.window().length() as f64 * timed / (timed + self.skipped_commands as f64)) as u64
    }

    /// Some process was recorded without what its calls and commands waited for.
    pub fn lacks_edges(&self) -> bool {
        self.lacks_edges
    }

    pub fn has_calls(&self) -> bool {
        self.has_calls
    }

    /// The analysed interval, as far as it is known.
    fn window(&self) -> Span {
        let latest = self.facts.processes.iter().map(|it| it.life.end).max();
        let end = self.run_end.or(latest).unwrap_or(0);
        Span::at(self.window.start).reaching(end.min(self.window.end))
    }

    #[inline]
    pub fn event(&mut self, context: Context, event: Event) {
        match event {
            Event::Command(command) => self.command(context, command),
            Event::Call(call) => self.call(context.source, call),
            Event::Skipped(skipped) => {
                let span = skipped.span.within(self.window);
                self.flush(skipped.thread);
                self.process.facts.has_skips = true;
                self.skipped_commands = self.skipped_commands.saturating_add(skipped.commands);
                let thread = self.process.thread(skipped.thread, &mut self.facts);
                thread.skipped_commands = thread.skipped_commands.saturating_add(skipped.commands);
                let (commands, waits) = (skipped.commands, skipped.waits);
                self.turn(skipped.thread, span, Turn::Skipped { commands, waits });
                self.process.facts.life = self.process.facts.life.reaching(span.end);
                let share = span.length() as f64 / skipped.span.length().max(1) as f64;
                let part = |ns: u64| (share * ns as f64) as u64;
                let skip = Action::Skip(Skip {
                    ns: span.length(),
                    commands: part(commands),
                    waits: part(waits),
                    tracing_ns: part(skipped.tracing_ns),
                    wait_ns: part(skipped.wait_ns),
                    call_ns: part(skipped.call_ns - skipped.wait_ns),
                });
                self.add(span.start, skipped.thread, skip);
            }
            Event::Tracing(it) => {
                let action = Action::Tracing {
                    calls: it.calls,
                    each_ns: it.inside_ns.min(LONGEST_NS) / u64::from(it.calls.max(1)),
                    outside_ns: it.outside_ns,
                };
                if it.calls == 0 {
                    self.flush(it.thread);
                    let span = Span::at(it.start.0).within(self.window);
                    self.turn(it.thread, span, Turn::Tracing(it.outside_ns));
                }
                let facts = &mut self.process.facts;
                facts.life = facts.life.reaching(it.start.0.min(self.window.end));
                // It has to come before the step of its first call.
                self.add(it.start.0.saturating_sub(1), it.thread, action);
            }
            Event::HostSample(sample) => {
                let span = sample.span();
                if span.end > self.window.start && span.start < self.window.end {
                    let stack = &context.index.stacks[sample.stack];
                    let is_mpi = stack.is_mpi();
                    let working = self.process.facts.working.unwrap_or_default();
                    if !stack.is_in_call && span.within(working).length() > 0 {
                        let thread = self.process.thread(sample.thread, &mut self.facts).number;
                        let ns = sample.share(span.within(working).length());
                        self.facts.threads[thread as usize].sampled.add(ns, is_mpi);
                    }
                    self.add(span.start, sample.thread, Action::Sample(*sample, is_mpi));
                }
            }
            Event::Annotation(range) if range.extent != Extent::Mark => {
                self.flush(range.thread);
                let name = range.name as u32;
                self.add(range.start, range.thread, Action::OpenRange(name));
                let end = match range.extent {
                    Extent::Until(end) => end,
                    _ => u64::MAX,
                };
                // A range that outlasts the window keeps the commands on the window's edge.
                let thread = self.process.thread(range.thread, &mut self.facts).number;
                let action = Action::CloseRange(name);
                self.steps
                    .add(end.max(self.window.start), Step { thread, action });
            }
            Event::Pause(pause) => {
                let switches = self.process.switches.entry(pause.thread).or_default();
                switches.push((pause.time, pause.paused));
            }
            Event::Begin if context.source.file.pass == 0 => self.begin(context),
            Event::End if context.source.file.pass == 0 => self.end(context),
            _ => {}
        }
    }

    #[inline]
    fn clamp(&self, time: u64) -> u64 {
        time.clamp(self.window.start, self.window.end)
    }

    #[inline]
    fn add(&mut self, time: u64, thread: u32, action: Action) {
        let thread = self.process.thread(thread, &mut self.facts).number;
        self.steps.add(self.clamp(time), Step { thread, action });
    }

    /// Walks the run with these what-ifs.
    pub fn walk(mut self, report: &Report, edits: &[Edit]) -> io::Result<Outcome> {
        self.failure.take().map_or(Ok(()), Err)?;
        self.window = self.window();
        self.find_parents();
        self.end_processes(report.run.exit == Some(Exit::Code(0)));
        // A run without commands is idle on one device that stands for any.
        let mut used = vec![false; self.devices.len() + 1];
        let processes = &mut self.facts.processes;
        (processes.iter().flat_map(|it| &it.devices)).for_each(|device| used[*device] = true);
        used[self.devices.len()] = !used.contains(&true);
        // A process without commands may still be what the next one on its machine waits for.
        let mut stand_in = used[self.devices.len()].then_some(self.devices.len());
        for its in self.steps.machines.iter().map(|it| &it.processes) {
            let devices = its.iter().flat_map(|it| &processes[*it].devices).copied();
            let devices = BTreeSet::from_iter(devices.chain(stand_in.take()));
            for process in its {
                if processes[*process].devices.is_empty() {
                    processes[*process].devices = devices.iter().copied().take(16).collect();
                }
            }
        }
        super::mpi::fill_in_unsampled(&mut self.facts);
        self.facts.devices = self.devices.iter().map(DeviceSample::usual).collect();
        let subjects = report.index.subjects.iter();
        self.facts.is_serialized = report.serialized;
        self.facts.collectives = subjects.map(|it| it.is_collective).collect();

        let (facts, groups) = (&self.facts, &self.groups.all[..]);
        let (window, ranges) = (self.window, report.index.annotations.len());
        let new = || Walk::new((facts, groups), edits, (window, &used), Ranges::new(ranges));
        let walk = Walk::through(&self.steps.finish()?, new)?;
        // Totals cannot be cut to a part of the run.
        let is_whole = self.window.start == self.run_start
            && self.run_end.is_none_or(|it| it <= self.window.end);
        let short_calls = if is_whole {
            self.short_calls
        } else {
            Parts::default()
        };
        Outcome::of(
            walk,
            facts,
            (self.window, self.run_start),
            short_calls,
            self.has_calls,
        )
    }
}

impl Process {
    #[inline]
    fn thread(&mut self, id: u32, facts: &mut Facts) -> &mut Thread {
        self.threads.get_or(id, || {
            facts.threads.push(ThreadFacts {
                process: facts.processes.len(),
                ..ThreadFacts::default()
            });
            Thread {
                number: facts.threads.len() as u32 - 1,
                ..Thread::default()
            }
        })
    }

    #[inline]
    fn queue(&mut self, id: QueueId, source: &Source, facts: &mut Facts) -> &mut QueueState {
        self.queues.get_or(id, || {
            let queue = source.definitions.queues.get(&id);
            facts.queues.push(QueueFacts {
                device: queue.and_then(|it| source.devices.get(&it.device).copied()),
                is_out_of_order: queue.is_some_and(|it| it.out_of_order),
            });
            QueueState {
                number: facts.queues.len() as u32 - 1,
                ..QueueState::default()
            }
        })
    }
}

impl DeviceSample {
    fn usual(&self) -> DeviceFacts {
        /// With fewer calls than this, their median may be that of a first launch.
        const ENOUGH: u64 = 8;
        let quickest_call_ns = self.call.quantile(0.01);
        let call_ns = match self.call_on_empty_queue.count() {
            ENOUGH.. => self.call_on_empty_queue.quantile(0.5),
            // Nearly all calls may have waited for room in the queue.
            _ => quickest_call_ns,
        };
        let latency = match self.latency.count() {
            ENOUGH.. => self.latency.quantile(0.5),
            _ => self.latency.quantile(0.0),
        };
        // A delay that would make a launch late has some other cause.
        let ordinary = |ns: Option<u64>| ns.filter(|ns| *ns < LATE_NS).unwrap_or(0);
        DeviceFacts {
            latency_ns: ordinary(latency),
            gaps_ns: self.gaps.each_ref().map(|it| ordinary(it.quantile(0.5))),
            call_ns: call_ns.unwrap_or(0),
            quickest_call_ns: quickest_call_ns.unwrap_or(0),
            timing: self.timing,
            cores: self.cores,
        }
    }
}
