//! Takes the steps in order of time. [`calls`] moves the threads on, [`commands`] the queues, and
//! [`skips`] both.

mod calls;
mod commands;
mod machines;
mod skips;

pub use commands::LATE_NS;

use super::devices::{Devices, Hold, Work};
use super::group::{Change, ENDING, Edit, Group};
use super::node::Node;
use super::outcome::OwnGaps;
use super::path::Path;
use super::ranges::Ranges;
use super::step::{Action, Facts, Step};
use super::threads::{Contention, Position, Releases, Thread};
use crate::host::Blame;
use crate::report::{Cause, Coverage};
use crate::{HostSample, Span};
use commands::{Queue, Recent};
use rustc_hash::FxHashMap;
use std::io;

#[derive(Default)]
struct Process {
    /// The thread that made the latest step.
    latest_thread: Option<u32>,
    releases: Releases,
    /// Commands without times that may still be running: each queue with the first of them.
    untimed: Vec<(u32, Work)>,
    /// Why a long wait may be for commands that have no record.
    doubt: Option<Coverage>,
    /// By user event: the device and the start of the first command that waits for it.
    gated: FxHashMap<u64, (usize, u64)>,
    /// By device: the end of its latest kernel.
    kernels: Vec<(usize, Node)>,
    contention: Contention,
}

/// A process's time, summed over its threads.
#[derive(Clone, Copy, Default)]
pub struct Spent {
    /// In its own code: briefly between calls, and between its first command and its last.
    pub own_ns: u64,
    pub working_ns: u64,
    /// The longest stay there between commands, and the site of the call that ended it.
    pub longest_gap: (u64, Option<usize>),
    /// In collective kernels, and in MPI between its first command and its last.
    pub communicating_ns: u64,
}

pub struct Walk<'a> {
    facts: &'a Facts,
    groups: &'a [Group],
    window: Span,
    what_ifs: usize,
    /// By group.
    changes: Vec<Vec<(usize, Change)>>,
    /// A thread is here from its first step to its last, but not while it takes one.
    threads: Vec<Option<Box<Thread>>>,
    queues: Vec<Queue>,
    processes: Vec<Process>,
    recent: Recent,
    /// Room for the two paths that meet at a command's start.
    scratch: [Node; 2],
    /// Where the latest process to end stood.
    ended: Option<Position>,
    /// The end of everything that the run waits for.
    pub end: Node,
    pub devices: Devices,
    pub path: Path,
    pub ranges: Ranges,
    /// By group: the idle time in the program's own code before its calls.
    pub held: Vec<OwnGaps>,
    /// By process.
    pub spent: Vec<Spent>,
}

impl<'a> Walk<'a> {
    /// `used` says which devices the run's time is the mean of.
    pub fn new(
        (facts, groups): (&'a Facts, &'a [Group]),
        edits: &[Edit],
        (window, used): (Span, &[bool]),
        ranges: Ranges,
    ) -> Self {
        let what_ifs = 1 + edits.len();
        let mut changes = vec![Vec::new(); groups.len()];
        for (what_if, edit) in (1..).zip(edits) {
            for (group, change) in edit {
                changes[*group].push((what_if, *change));
            }
        }
        Self {
            facts,
            groups,
            window,
            what_ifs,
            changes,
            threads: Vec::from_iter(facts.threads.iter().map(|_| None)),
            queues: Vec::from_iter(facts.queues.iter().map(|_| Queue::default())),
            processes: Vec::from_iter(facts.processes.iter().map(|_| Process::default())),
            recent: Recent::default(),
            scratch: [(); 2].map(|()| Node::never(what_ifs)),
            ended: None,
            end: Node::never(what_ifs),
            devices: Devices::new(used, window),
            path: Path::default(),
            ranges,
            held: vec![OwnGaps::default(); groups.len()],
            spent: vec![Spent::default(); facts.processes.len()],
        }
    }

    #[inline]
    pub fn step(&mut self, time: u64, Step { thread: id, action }: Step) -> io::Result<()> {
        self.devices.advance(time);
        let facts = self.facts.threads[id as usize];
        match action {
            Action::OpenRange(name) => self.ranges.open(id, name),
            Action::CloseRange(name) => self.ranges.close(id, name),
            Action::Sample(sample, is_mpi) => self.sample(id, time, sample, is_mpi),
            Action::Blind(ns, coverage) => self.blind(facts.process, time, ns, coverage),
            // The runtime's threads make no calls, but they run the program's callbacks.
            Action::Edge(_) | Action::Callback if facts.is_bystander => {
                let known = self.threads[id as usize].take();
                let mut thread = known.unwrap_or_else(|| self.begin(id, time));
                self.act(&mut thread, time, action)?;
                self.threads[id as usize] = Some(thread);
            }
            _ if facts.is_bystander => {}
            // Our work after a thread's last call delays nothing that is known.
            Action::Tracing { calls: 0, .. } if self.threads[id as usize].is_none() => {}
            action => {
                let known = self.threads[id as usize].take();
                let mut thread = known.unwrap_or_else(|| self.begin(id, time));
                if self.act(&mut thread, time, action)? {
                    self.threads[id as usize] = Some(thread);
                }
            }
        }
        Ok(())
    }

    /// Returns whether the thread goes on.
    #[inline]
    fn act(&mut self, thread: &mut Thread, time: u64, action: Action) -> io::Result<bool> {
        let (id, process) = (thread.at.thread, self.process_of(thread));
        match action {
            Action::Edge(target) => {
                thread.edges.push(target);
                return Ok(true);
            }
            Action::Await => self.also_await(thread),
            Action::Enqueue(enqueue) => self.enqueue(thread, time, &enqueue)?,
            Action::Call { group, ns, id } => self.call(thread, time, group, ns, id),
            Action::Signal(event) => self.signal(thread, time, event),
            Action::Skip(skip) => self.skip(thread, time, skip),
            Action::Tracing {
                calls,
                each_ns,
                outside_ns,
            } => {
                let tracing = &mut thread.tracing;
                tracing.outside_ns = tracing.outside_ns.saturating_add(outside_ns);
                (tracing.calls, tracing.each_ns) = (calls, each_ns);
                return Ok(true);
            }
            Action::Callback => {
                self.callback(thread, time);
                return Ok(true);
            }
            Action::Release => {
                if thread.open.is_none_or(|call| call.until <= time) {
                    self.reach(thread, time, None);
                }
                self.processes[process].releases.add(thread.at.clone(), 0);
            }
            Action::End => {
                self.end(thread, time);
                return Ok(false);
            }
            _ => {}
        }
        self.processes[process].latest_thread = Some(id);
        Ok(true)
    }

    #[inline]
    fn process_of(&self, thread: &Thread) -> usize {
        self.facts.threads[thread.at.thread as usize].process
    }

    /// What a process's time outside calls counts as. It is starting up until its first call.
    #[inline]
    fn outside_calls(&self, process: usize) -> Cause {
        match self.processes[process].latest_thread.is_some()
            || self.facts.processes[process].was_running
        {
            true => Cause::Program,
            false => Cause::Startup,
        }
    }

    /// A thread goes on from its process's latest one. A process goes on from its parent, or from
    /// one that has ended since that was last heard of.
    #[cold]
    fn begin(&mut self, id: u32, time: u64) -> Box<Thread> {
        let process = self.facts.threads[id as usize].process;
        let facts = &self.facts.processes[process];
        let hold = |device: &usize| Hold {
            device: *device,
            ..Hold::default()
        };
        let mut at = Position {
            thread: id,
            node: Node::at(self.window.start, self.what_ifs),
            holds: facts.devices.iter().map(hold).collect(),
        };
        let own = self.processes[process].latest_thread;
        let latest = own.or_else(|| self.processes[facts.parent?].latest_thread);
        let mut parent = latest.and_then(|it| self.threads[it as usize].take());
        if let Some(parent) = parent
            .as_mut()
            .filter(|it| it.open.is_some_and(|it| it.until <= time))
        {
            self.close_call(parent, time);
        }
        let released = self.processes[process].releases.latest();
        let ended = self.ended.as_ref().filter(|_| own.is_none());
        let alive = parent.as_ref().map(|it| &it.at);
        let alive = alive.filter(|it| ended.is_none_or(|ended| ended.node.time <= it.node.time));
        if let Some(before) = alive.or(released).or(self.ended.as_ref()) {
            at.inherit(before);
            at.node.set(&before.node);
            at.node.time = at.node.time.min(time);
        }
        if let Some(parent) = parent {
            let position = parent.at.thread as usize;
            self.threads[position] = Some(parent);
        }
        Box::new(Thread::new(at, time, facts.has_skips))
    }

    fn end(&mut self, thread: &mut Thread, time: u64) {
        let (id, process) = (thread.at.thread, self.process_of(thread));
        let is_main = id == self.facts.processes[process].main_thread;
        self.close_call(thread, time);
        thread.at.node.join(&thread.owed);
        let facts = &self.facts.processes[process];
        if !facts.has_enqueue_times && facts.working.is_some() {
            // With no calls to go by, the process is taken to end with its commands.
            thread.at.node.saved.fill(f64::INFINITY);
            thread.edges.push(super::step::Target::Unrecorded);
            let mut node = std::mem::take(&mut thread.at.node);
            self.follow_edges(thread, 0, time, &mut node);
            thread.at.node = node;
        }
        if is_main {
            let releases = &self.processes[process].releases;
            releases.hand_over(&mut thread.at, time, true);
            self.close_untimed(process, time, |_| true);
        }
        self.reach(thread, time, Some(ENDING as u32));
        self.end.join(&thread.at.node);
        if !is_main {
            let releases = &mut self.processes[process].releases;
            return releases.add(thread.at.clone(), thread.began);
        }
        for hold in &thread.at.holds {
            self.devices.offer(hold, id, time, self.window.end);
        }
        self.ended = Some(thread.at.clone());
        if let Some(parent) = facts.parent {
            (self.processes[parent].releases).add(thread.at.clone(), facts.life.start);
        }
        self.processes[process] = Process::default();
        for queue in &self.facts.processes[process].queues {
            self.queues[*queue as usize] = Queue::default();
        }
    }

    fn sample(&mut self, id: u32, time: u64, sample: HostSample, is_mpi: bool) {
        let process = self.facts.threads[id as usize].process;
        let open = self.threads[id as usize].as_ref().and_then(|it| it.open);
        if open.is_some_and(|call| time < call.until) {
            return;
        }
        if let Some(thread) = self.threads[id as usize].as_mut() {
            thread.sampled.add(sample.ns, is_mpi);
            if is_mpi {
                return;
            }
        }
        let blame = match self.outside_calls(process) {
            Cause::Startup => Blame::StartingUp,
            _ => Blame::OwnCode,
        };
        let devices = self.facts.processes[process].devices.iter();
        let idle_since = devices.map(|it| self.devices.all[*it].covered_until).min();
        (self.devices.samples).add(id, sample, blame, idle_since.unwrap_or(u64::MAX));
    }

    fn blind(&mut self, process: usize, start: u64, ns: u64, coverage: Coverage) {
        let latest = self.processes[process].latest_thread;
        if let Some(mut thread) = latest.and_then(|it| self.threads[it as usize].take()) {
            if thread.open.is_none_or(|call| call.until <= start) {
                self.reach(&mut thread, start, None);
                self.offer_all(&thread, start);
            }
            let position = thread.at.thread as usize;
            self.threads[position] = Some(thread);
        }
        for device in &self.facts.processes[process].devices {
            let span = Span::lasting(start, ns);
            let mut work = Work::unknown(*device, span, coverage);
            work.delay = self.outside_calls(process);
            self.devices.add(work);
        }
        self.processes[process].doubt = Some(coverage);
    }

    /// From `time` on, `thread` may be giving work to any of its devices.
    fn offer_all(&mut self, thread: &Thread, time: u64) {
        for hold in &thread.at.holds {
            self.devices.offer(hold, thread.at.thread, time, time);
        }
    }

    /// The commands without times on the queues that `picks` are known to have ended by `time`.
    fn close_untimed(&mut self, process: usize, time: u64, picks: impl Fn(u32) -> bool) {
        let ended = self.processes[process]
            .untimed
            .extract_if(.., |it| picks(it.0));
        for (_, work) in ended {
            let end = time.max(work.start);
            self.devices.add(Work { end, ..work });
        }
    }
}
