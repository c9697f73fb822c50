//! The steps and facts of a process's start, pauses and end, and of its threads' ends.

use super::{Build, Collector, DeviceSample, Process, turns};
use crate::causes::group::Key;
use crate::causes::step::{Action, ProcessFacts, Step};
use crate::report::{Cause, Coverage, Parts};
use crate::{Context, Span};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::num::NonZeroU64;
use wavemeter_recording::Fact;
use wavemeter_recording::plan::CPU_ARCH;

/// How a process ended. Its last steps depend on how the run did, so they are added then.
pub(super) struct Ending {
    pid: u32,
    /// The nearest first.
    ancestors: Vec<u32>,
    has_finished: bool,
    /// The calls that had not returned: thread, start and group.
    open_calls: Vec<(u32, u64, u32)>,
    paused_since: Option<u64>,
    unfinished_since: Option<u64>,
}

impl Collector {
    pub(super) fn begin(&mut self, Context { source, index }: Context) {
        let definitions = source.definitions;
        self.steps.turn_to(self.facts.processes.len());
        let (mut calls, mut time) = (Parts::default(), Parts::default());
        for (function, totals) in &definitions.calls {
            let function = definitions.functions.get(function);
            let cause = Cause::of(function.map(|it| it.class).unwrap_or_default());
            time.add(cause, totals.unrecorded_ns);
            // These cost time for a launch, and enqueue none.
            let prepares = |name: &str| name.starts_with("clSetKernel") || name == "clFlush";
            if !function.is_some_and(|it| prepares(&it.name)) {
                calls.add(cause, totals.calls);
            }
        }
        self.has_calls |= !definitions.functions.is_empty();
        (self.devices).resize_with(index.devices.len(), DeviceSample::default);
        for device in source.devices.values() {
            let (sample, known) = (&mut self.devices[*device], &index.devices[*device].device);
            sample.timing = source.timing_cost(*device);
            let units = known.property("compute_units").and_then(NonZeroU64::new);
            sample.cores = units.filter(|_| known.arch == CPU_ARCH);
        }
        let started = source.time(source.file.process.started);
        self.process = Process {
            facts: ProcessFacts {
                rank: source.file.rank(),
                life: Span::at(self.clamp(started)),
                was_running: self.run_start < self.window.start && started < self.window.start,
                has_dropped: source.header.dropped_commands > 0,
                ..ProcessFacts::default()
            },
            has_edges: source.has_edges(),
            unordered: turns::launches_graphs(source).then(Default::default),
            is_thinned: !source.has_edges() && definitions.untimed().next().is_some(),
            mean_call_ns: [Cause::Launch, Cause::Transfer]
                .map(|cause| time[cause].checked_div(calls[cause]).unwrap_or(0)),
            short_calls: time,
            ..Process::default()
        };
    }

    pub(super) fn end(&mut self, Context { source, .. }: Context) {
        let threads = Vec::from_iter(self.process.threads.all.iter().map(|it| it.0));
        threads.into_iter().for_each(|thread| self.flush(thread));
        self.failure = self.take_unordered_turns().err().or(self.failure.take());
        let has_finished = source.header.has(Fact::Finished);
        let open = source.definitions.open_calls.iter();
        let open_calls = Vec::from_iter(open.filter(|_| !has_finished).map(|call| {
            let class = source
                .definitions
                .functions
                .get(&call.function)
                .map(|it| it.class);
            let group = self.groups.find(Key {
                cause: Cause::of(class.unwrap_or_default()),
                function: source.function(call.function),
                site: source.known_site(call.site),
                ..Key::default()
            });
            let start = self.clamp(source.time(call.start));
            self.process.facts.life = self.process.facts.life.reaching(start);
            let thread = self.process.thread(call.thread, &mut self.facts);
            // Its end is added with the call.
            (thread.until, thread.leads_to_commands) = (None, true);
            (thread.number, start, group)
        }));
        let main = source.file.process.pid;
        let paused_since = self.pauses(main);
        self.process.facts.main_thread = self.process.thread(main, &mut self.facts).number;
        self.end_threads(main);

        let mut process = std::mem::take(&mut self.process);
        self.lacks_edges |= !process.has_edges && !process.queues.all.is_empty();
        if !process.facts.has_skips {
            self.short_calls.add_all(&process.short_calls);
        }
        process.facts.queues = process.queues.all.iter().map(|it| it.1.number).collect();
        process.facts.callbacks.sort_by_key(|it| it.start);
        self.facts.processes.push(process.facts);
        self.endings.push(Ending {
            pid: main,
            ancestors: [
                &[source.file.process.parent],
                &source.file.process.ancestors[..],
            ]
            .concat(),
            has_finished,
            open_calls,
            paused_since,
            unfinished_since: process.unfinished_since,
        });
    }

    /// Adds the pauses that ended, and returns the start of one that did not.
    fn pauses(&mut self, main: u32) -> Option<u64> {
        let mut open = None;
        for (_, mut switches) in std::mem::take(&mut self.process.switches) {
            switches.sort_by_key(|(time, _)| *time);
            let mut since = None;
            for (time, paused) in switches {
                let end = self.clamp(time);
                self.process.facts.life = self.process.facts.life.reaching(end);
                if paused {
                    since.get_or_insert(end);
                } else if let Some(start) = since.take() {
                    self.process.facts.blind.push(Span { start, end });
                    self.add(start, main, Action::Blind(end - start, Coverage::Paused));
                }
            }
            open = open.into_iter().chain(since).min();
        }
        open
    }

    fn end_threads(&mut self, main: u32) {
        let process = &self.process;
        let has_commands = !process.queues.all.is_empty();
        let was_launched = |program: u64| process.launched_programs.contains(&program);
        // What a function such as hiprtcCompileProgram makes is launched under another hash.
        let builds = process
            .builds
            .keys()
            .filter(|(.., program)| was_launched(*program));
        let traceable = FxHashSet::from_iter(builds.map(|(function, ..)| *function));
        let is_used = |it: &&Build| was_launched(it.program) || !traceable.contains(&it.function);
        for (id, thread) in &process.threads.all {
            let used = Vec::from_iter(thread.built.iter().filter(is_used));
            let matters =
                *id == main || thread.leads_to_commands || !used.is_empty() || !has_commands;
            self.facts.threads[thread.number as usize].is_bystander = !matters;
            let releases = used.iter().map(|it| (it.end, Action::Release));
            let end = thread.until.filter(|_| *id != main);
            for (time, action) in releases.chain(end.map(|time| (time, Action::End))) {
                let thread = thread.number;
                self.steps.add(time, Step { thread, action });
            }
        }
    }

    /// Of the programs that have had a pid, the parent is the latest to start before its child.
    pub(super) fn find_parents(&mut self) {
        let (processes, machines) = (&mut self.facts.processes, &self.steps.of_process);
        let by_pid = (self.endings.iter().zip(&*processes).enumerate())
            .map(|(at, (it, facts))| ((machines[at], it.pid, facts.life.start), at));
        let by_pid = BTreeMap::from_iter(by_pid);
        for (at, (it, facts)) in self.endings.iter().zip(processes).enumerate() {
            let latest = |pid: &u32| {
                let [first, last] = [0, facts.life.start].map(|time| (machines[at], *pid, time));
                by_pid.range(first..=last).next_back().map(|(_, at)| *at)
            };
            facts.parent = it.ancestors.iter().find_map(latest).filter(|it| *it != at);
        }
    }

    /// A process's end is not recorded. It is taken to last until the next one starts, or the run
    /// ends, if it is the last to be heard of or was stopped, paused or unable to record by then.
    /// Only processes on one clock are compared.
    pub(super) fn end_processes(&mut self, ended_well: bool) {
        // By clock: its processes' starts, and the last that was heard of any.
        let mut clocks = FxHashMap::<usize, (Vec<u64>, u64)>::default();
        for (facts, machine) in self.facts.processes.iter().zip(&self.steps.of_process) {
            let (starts, latest) = clocks
                .entry(self.steps.machines[*machine].clock)
                .or_default();
            starts.push(facts.life.start);
            *latest = facts.life.end.max(*latest);
        }
        clocks.values_mut().for_each(|it| it.0.sort_unstable());
        for machine in &mut self.steps.machines {
            // A daemon may go on after its launcher.
            if let Some((starts, latest)) = clocks.get(&machine.clock) {
                machine.period.start = machine.period.start.min(starts[0]);
                machine.period = machine.period.reaching(*latest);
            }
        }
        let processes = self.facts.processes.iter_mut().zip(&self.endings);
        for (process, (facts, ending)) in processes.enumerate() {
            self.steps.turn_to(process);
            let machine = &self.steps.machines[self.steps.of_process[process]];
            let ((starts, latest), end) = (
                &clocks[&machine.clock],
                machine.period.within(self.window).end,
            );
            let last_heard = facts.life.end.min(end);
            let next = starts.get(starts.partition_point(|it| *it <= last_heard));
            let was_stopped = !(ending.has_finished || ended_well);
            let is_blind = ending.paused_since.is_some() || facts.has_dropped;
            facts.life.end = match facts.life.end == *latest {
                true => end,
                false if was_stopped || is_blind => next.map_or(end, |it| *it).min(end),
                false => last_heard,
            };
            let (main, until) = (facts.main_thread, facts.life.end);
            let mut add = |time: u64, thread, action| {
                self.steps.add(time.min(until), Step { thread, action })
            };
            for (thread, start, group) in ending.open_calls.iter().copied() {
                let ns = if ended_well { last_heard } else { until }.saturating_sub(start);
                add(start, thread, Action::Call { group, ns, id: 0 });
                if thread != main {
                    add(start + ns, thread, Action::End);
                }
            }
            let lost = facts.has_dropped.then_some((last_heard, Coverage::Lost));
            let paused = ending.paused_since.map(|it| (it, Coverage::Paused));
            for (start, coverage) in paused.into_iter().chain(lost) {
                add(
                    start,
                    main,
                    Action::Blind(until.saturating_sub(start), coverage),
                );
                facts.blind.push(Span::at(start).reaching(until));
            }
            let unfinished = ending.unfinished_since;
            (facts.blind).extend(unfinished.map(|start| Span::at(start).reaching(until)));
            facts.blind.sort_by_key(|it| it.start);
            facts.blind.dedup_by(|next, kept| {
                let overlaps = next.start <= kept.end;
                *kept = kept.reaching(if overlaps { next.end } else { 0 });
                overlaps
            });
            add(until, main, Action::End);
        }
    }
}
