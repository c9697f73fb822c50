//! A command's time: what it waited for, how soon it then started, and how long it ran.

use super::Walk;
use crate::Span;
use crate::causes::devices::Work;
use crate::causes::group::Role;
use crate::causes::node::Node;
use crate::causes::step::{DeviceFacts, Enqueue, Target, overlap};
use crate::causes::threads::{OpenCall, Thread};
use crate::report::{Cause, Coverage};
use std::io;

/// A first launch that starts this much later than it could have was being compiled or loaded.
pub const LATE_NS: u64 = 1_000_000;
/// An edge to a command that lies further back than about so many others is taken to be met.
const RECENT: usize = 1 << 15;

#[derive(Default)]
pub struct Queue {
    /// The end of all its commands so far.
    pub tail: Option<Node>,
    /// On an out-of-order queue, the end of the latest barrier.
    barrier: Option<Node>,
    /// The estimated work of skipped commands that lies beyond the tail.
    pub(super) behind_ns: u64,
}

/// The ends of the latest commands, by process and id.
#[derive(Default)]
pub struct Recent(Vec<Option<((usize, u64), Node)>>);

impl Recent {
    /// A process's ids are consecutive, so they take the slots in turn.
    fn slot((process, id): (usize, u64)) -> usize {
        (id as usize).wrapping_add(process.wrapping_mul(40_503)) % RECENT
    }

    fn get(&self, key: (usize, u64)) -> Option<&Node> {
        let (its, node) = self.0.get(Self::slot(key))?.as_ref()?;
        (*its == key).then_some(node)
    }

    #[inline]
    fn add(&mut self, key: (usize, u64), end: &Node) {
        self.0.resize(RECENT, None);
        match &mut self.0[Self::slot(key)] {
            Some((its, node)) if *its == key => node.join(end),
            Some((its, node)) => {
                *its = key;
                node.set(end);
            }
            empty => *empty = Some((key, end.clone())),
        }
    }
}

#[inline]
fn join_into(place: &mut Option<Node>, node: &Node) {
    match place {
        Some(earlier) => earlier.join(node),
        None => *place = Some(node.clone()),
    }
}

impl Walk<'_> {
    /// Joins the ends of the thread's edges, which are met by `limit`, to `all`.
    #[inline]
    pub(super) fn follow_edges(&self, thread: &mut Thread, group: u32, limit: u64, all: &mut Node) {
        let process = self.process_of(thread);
        let facts = &self.facts.processes[process];
        // The implicit ones go first, so that a what-if can drop them and keep the others.
        let is_implicit = |target: &Target| matches!(target, Target::Implicit(_));
        for target in thread.edges.iter().filter(|it| is_implicit(it)) {
            if let Target::Implicit(id) = *target
                && let Some(end) = self.recent.get((process, id))
            {
                all.join_by(end, limit);
                all.detach(&self.changes[group as usize], |it| it.drops_implicit);
            }
        }
        for target in thread.edges.drain(..) {
            match target {
                Target::Command(id) => match facts.signals.get(&id) {
                    // It may be set only later, so its thread is taken to save no more than by now.
                    Some(&(time, setter)) => {
                        let setter = self.threads[setter as usize].as_ref();
                        let mut set = setter.map_or(&thread.at.node, |it| &it.at.node).clone();
                        set.time = time;
                        all.join_by(&set, limit);
                    }
                    None => (self.recent.get((process, id)).into_iter())
                        .for_each(|end| all.join_by(end, limit)),
                },
                Target::Queue(queue) => (self.queues[queue as usize].tail.iter())
                    .for_each(|end| all.join_by(end, limit)),
                Target::Unrecorded => {
                    let queues = facts.queues.iter().map(|it| &self.queues[*it as usize]);
                    let ends = queues.filter_map(|queue| queue.tail.as_ref());
                    (ends.filter(|end| end.time <= limit)).for_each(|end| all.join(end));
                }
                Target::Implicit(_) => {}
            }
        }
    }

    #[inline]
    pub(super) fn enqueue(
        &mut self,
        thread: &mut Thread,
        time: u64,
        it: &Enqueue,
    ) -> io::Result<()> {
        let (key, until) = (
            self.groups[it.group as usize].key,
            time.saturating_add(it.call_ns),
        );
        let backlog = self.queues[it.queue as usize].tail.as_ref();
        let call = OpenCall {
            group: it.group,
            until,
            id: it.id,
            queue: Some(it.queue),
            waits: key.waits(),
            found_backlog: backlog.is_some_and(|tail| tail.time > until),
        };
        match thread.open {
            // One call can make several commands.
            Some(open) if open.id == it.id && it.id != 0 && open.until >= time => {
                thread.open = Some(if call.waits || until > open.until {
                    call
                } else {
                    open
                });
            }
            // A callback can enqueue from within a wait.
            Some(open) if open.waits && open.until > until => {}
            _ => {
                self.reach(thread, time, Some(it.group));
                thread.open = Some(call);
                let device = self.facts.queues[it.queue as usize].device;
                if let Some(device) = device.filter(|_| it.coverage == Coverage::Complete) {
                    self.add_timing(thread, time, it, &self.facts.devices[device]);
                }
            }
        }
        if thread.latest.is_none_or(|(queue, _)| queue != it.queue) {
            let device = self.facts.queues[it.queue as usize].device;
            (thread.devices).extend(device.filter(|it| !thread.devices.contains(it)));
        }
        thread.latest = Some((it.queue, key.subject));
        if key.role != Role::Marker {
            self.ranges.command(thread.at.thread, it.ns);
        }
        match it.coverage {
            Coverage::Complete => self.timed(thread, time, it),
            coverage => {
                thread.edges.clear();
                if key.role != Role::Marker {
                    self.untimed(thread, time, it.queue, coverage);
                }
                Ok(())
            }
        }
    }

    /// Adds what the runtime charged for timing a command to the tracing within its call.
    #[inline]
    fn add_timing(&mut self, thread: &mut Thread, time: u64, it: &Enqueue, usual: &DeviceFacts) {
        let (own_ns, mut ns) = (
            thread.tracing.inside_ns.min(it.call_ns),
            usual.timing.call_ns,
        );
        // A first launch may be compiling, and other commands may block. Beside a CPU device, calls
        // overlap because their threads lose their cores, and our clock runs on through that too.
        let is_launch = self.groups[it.group as usize].key.role == Role::Kernel && !it.is_first;
        if is_launch && usual.cores.is_none() {
            let (process, call) = (
                self.process_of(thread),
                Span::lasting(time, it.call_ns - own_ns),
            );
            ns = (self.processes[process].contention).launch(thread.at.thread, call, usual);
        }
        thread.tracing.inside_ns = own_ns.saturating_add(ns).min(it.call_ns);
    }

    fn untimed(&mut self, thread: &Thread, time: u64, queue: u32, coverage: Coverage) {
        let process = self.process_of(thread);
        // HIP names a command's queue only when it has run.
        let any = self.facts.processes[process].devices.first().copied();
        let Some(device) = self.facts.queues[queue as usize].device.or(any) else {
            return;
        };
        let untimed = &mut self.processes[process].untimed;
        if untimed.iter().any(|it| it.0 == queue) {
            return;
        }
        if coverage == Coverage::Unfinished {
            let end = self.facts.processes[process].life.end;
            let span = Span { start: time, end };
            // Its successors are within that span.
            if self.devices.all[device].covered_until < end {
                self.devices.add(Work::unknown(device, span, coverage));
            }
        } else {
            untimed.push((queue, Work::unknown(device, Span::at(time), coverage)));
        }
        if let Some(hold) = thread.at.holds.iter().find(|it| it.device == device) {
            self.devices.offer(hold, thread.at.thread, time, time);
        }
    }

    #[inline]
    fn timed(&mut self, thread: &mut Thread, time: u64, it: &Enqueue) -> io::Result<()> {
        let (process, key) = (self.process_of(thread), self.groups[it.group as usize].key);
        let (facts, queue) = (
            &self.facts.processes[process],
            self.facts.queues[it.queue as usize],
        );
        let usual = queue
            .device
            .map_or_else(DeviceFacts::default, |it| self.facts.devices[it]);
        let mut gap_ns = usual.gaps_ns[usize::from(key.role == Role::Kernel)];
        // This call found its CPU device idle. Made any sooner, it would take a core from the device,
        // unless the thread had kept one anyway.
        let tail = self.queues[it.queue as usize].tail.as_ref();
        if let Some(cores) = usual
            .cores
            .filter(|_| key.role == Role::Kernel && !thread.has_polled)
            && tail.is_some_and(|tail| tail.time <= time)
        {
            gap_ns = gap_ns.max(usual.call_ns / cores);
        }
        let span = Span::lasting(time.saturating_add(it.delay_ns), it.ns);
        let [mut host, mut before] = std::mem::take(&mut self.scratch);

        let mut is_gated = false;
        for target in thread.edges.iter().filter(|_| !facts.signals.is_empty()) {
            if let (Target::Command(id), Some(device)) = (*target, queue.device)
                && facts.signals.get(&id).is_some_and(|(set, _)| *set >= time)
            {
                is_gated = true;
                (self.processes[process].gated.entry(id)).or_insert((device, span.start));
            }
        }
        // A command that starts as soon as its call allows has found the queue empty.
        let has_waited = it.delay_ns > usual.latency_ns + gap_ns;
        let busy_until = if has_waited { span.start - gap_ns } else { 0 };
        let on_queue = &mut self.queues[it.queue as usize];
        let skipped_from = (thread.pace.as_ref()).and_then(|it| on_queue.end_skip(it, busy_until));
        self.predecessors(thread, it, span.start, &mut before);
        let ready = before.time;

        // One edge explains the start. The other would take its usual time, and the rest is slack.
        let (from_call, from_before) = (it.delay_ns, span.start - before.time);
        let has_call = facts.has_enqueue_times || before.time == 0;
        let unexplained = [
            if has_call {
                from_call.saturating_sub(usual.latency_ns)
            } else {
                u64::MAX
            },
            if before.time == 0 {
                u64::MAX
            } else {
                from_before.saturating_sub(gap_ns)
            },
        ];
        let late = Span {
            start: span.start - unexplained[0].min(unexplained[1]),
            end: span.start,
        };
        let has_untimed = self.processes[process]
            .untimed
            .iter()
            .any(|on| on.0 == it.queue);
        let doubt = self.processes[process].doubt.take();
        let compiles = it.is_first
            && has_call
            && late.length() >= LATE_NS
            && !(is_gated || has_untimed || doubt.is_some())
            && overlap(&facts.callbacks, late) == 0;
        let compile_ns = late.length() * u64::from(compiles);
        let has_queued = unexplained[0] > unexplained[1];
        let (from_call, from_before) = match has_queued {
            false => (from_call - compile_ns, gap_ns.min(from_before - compile_ns)),
            true => (
                usual.latency_ns.min(from_call - compile_ns),
                from_before - compile_ns,
            ),
        };
        let (changes, timing) = (&self.changes[it.group as usize], usual.timing);
        // What timing costs the device beyond the gap between commands lies within their own times.
        let outside_ns = timing.device_ns.min(gap_ns);
        let inside_ns = timing.device_ns - outside_ns;
        let room_ns = from_before.saturating_sub(outside_ns);
        let gap_tracing_ns = outside_ns + thread.tracing.lost_in_gap(&usual, room_ns, has_queued);
        // Counting holds a launch back until its counters are ready.
        let held_ns = (late.length() - compile_ns) * u64::from(self.facts.is_serialized);
        host.set(&thread.at.node);
        host.time = time;
        host.pass(
            from_call,
            outside_ns + thread.tracing.inside_ns + held_ns,
            changes,
            |it| it.delay,
        );
        before.pass(from_before, gap_tracing_ns + held_ns, changes, |it| {
            it.delay
        });
        if has_call {
            before.join(&host);
        }
        let mut end = before;
        end.pass(compile_ns, 0, changes, |it| it.compile);
        end.pass(it.ns, inside_ns, changes, |it| it.device);
        end.time = span.end;
        if let Some(pace) = thread.pace.as_mut().filter(|_| it.ns < LATE_NS) {
            // On a CPU, a few long gaps make up most of the time between queued commands.
            let gap_ns = gap_ns.max(from_before * u64::from(from_before < LATE_NS));
            (pace.device).pass(gap_ns, gap_tracing_ns, changes, |it| it.delay);
            pace.commands += 1;
            pace.device.pass(it.ns, inside_ns, changes, |it| it.device);
        }

        if let Some(device) = queue.device.filter(|_| key.role != Role::Marker) {
            end.link = self.path.add(end.link, it.variant, span)?;
            if has_untimed {
                self.close_untimed(process, span.start, |queue| queue == it.queue);
            }
            let late = Span {
                start: skipped_from.map_or(late.start, |it| it.max(time).min(late.start)),
                ..late
            };
            let doubt = doubt.filter(|_| late.length() >= LATE_NS);
            if let Some(coverage) = doubt {
                self.devices.add(Work::unknown(
                    device,
                    late,
                    Self::coverage_of(coverage, late),
                ));
            }
            if let Some(hold) = thread.at.holds.iter().find(|it| it.device == device) {
                let start = doubt.map_or(span.start, |_| late.start);
                (self.devices).offer(hold, thread.at.thread, thread.at.node.time, start);
            }
            let is_collective = key.subject.is_some_and(|it| self.facts.collectives[it]);
            let spent = &mut self.spent[process].communicating_ns;
            *spent = spent.saturating_add(it.ns * u64::from(is_collective));
            self.devices.add(Work {
                ready,
                delay: if compiles { Cause::Build } else { key.cause },
                is_collective,
                ..Work::unknown(device, span, Coverage::Complete)
            });
        }
        self.remember(thread, it, &end);
        self.scratch = [host, end];
        Ok(())
    }

    /// The end of all that a command had to wait for, other than its call.
    #[inline]
    fn predecessors(&self, thread: &mut Thread, it: &Enqueue, start: u64, all: &mut Node) {
        let (facts, queue) = (
            self.facts.queues[it.queue as usize],
            &self.queues[it.queue as usize],
        );
        all.clear();
        // Kernels that did not overlap in the run are taken not to fit on their device together.
        let kernels = &self.processes[self.process_of(thread)].kernels;
        if self.groups[it.group as usize].key.role == Role::Kernel
            && let Some((_, end)) = kernels.iter().find(|it| Some(it.0) == facts.device)
            && end.time <= start
        {
            all.set(end);
            all.detach(&self.changes[it.group as usize], |it| it.drops_implicit);
        }
        if !thread.edges.is_empty() {
            self.follow_edges(thread, it.group, start, all);
        }
        let ordered = if facts.is_out_of_order {
            &queue.barrier
        } else {
            &queue.tail
        };
        // HIP's streams can share a queue, and their commands then overlap.
        let tolerance = facts
            .device
            .map_or(0, |it| self.facts.devices[it].latency_ns);
        if let Some(end) = ordered
            .as_ref()
            .filter(|it| it.time <= start.saturating_add(tolerance))
        {
            all.join_by(end, start);
        }
    }

    /// Keeps a command's end for those that may wait for it.
    #[inline]
    fn remember(&mut self, thread: &mut Thread, it: &Enqueue, end: &Node) {
        let (process, facts) = (
            self.process_of(thread),
            self.facts.queues[it.queue as usize],
        );
        let queue = &mut self.queues[it.queue as usize];
        join_into(&mut queue.tail, end);
        if it.is_barrier && facts.is_out_of_order {
            join_into(&mut queue.barrier, end);
        }
        let process_facts = &self.facts.processes[process];
        if process_facts.names_commands {
            self.recent.add((process, it.id), end);
        }
        if thread
            .open
            .is_some_and(|call| call.waits && call.id == it.id)
        {
            thread.awaited.join(end);
        }
        let is_kernel = self.groups[it.group as usize].key.role == Role::Kernel;
        let has_rivals = process_facts.queues.len() > 1 || facts.is_out_of_order;
        // One that is over sooner than another can be launched shows nothing about what fits beside it.
        if let Some(device) = facts.device.filter(|_| is_kernel && has_rivals)
            && it.ns > self.facts.devices[device].call_ns
            && !it.leaves_room
        {
            let kernels = &mut self.processes[process].kernels;
            match kernels.iter_mut().find(|it| it.0 == device) {
                Some((_, latest)) => latest.set(end),
                None => kernels.push((device, end.clone())),
            }
        }
    }
}
