//! A thread's time: its own code, its calls and its waits.
//!
//! A call is accounted for at the thread's next step. By then all that it waited for has been seen.

use super::{LATE_NS, Walk};
use crate::Span;
use crate::causes::devices::{SHORT_GAP_NS, Work};
use crate::causes::group::{Change, LOOP_NS, STARTING};
use crate::causes::node::Node;
use crate::causes::step::{DeviceFacts, overlap};
use crate::causes::threads::{OpenCall, Position, Thread};
use crate::report::{Cause, Coverage};
use wavemeter_recording::Traits;

/// Every program prepares its input and uses its result. Only more than this is worth changing.
const LONG_EDGE_NS: u64 = 500_000_000;

impl Walk<'_> {
    /// Moves the thread on to `time`, where it makes a call of `group`.
    #[inline]
    pub(super) fn reach(&mut self, thread: &mut Thread, time: u64, group: Option<u32>) {
        self.close_call(thread, time);
        let position = self.process_of(thread);
        let (process, facts) = (&self.processes[position], &self.facts.processes[position]);
        process.releases.hand_over(&mut thread.at, time, false);
        let span = Span {
            start: thread.at.node.time,
            end: time.max(thread.at.node.time),
        };
        let cause = self.outside_calls(position);
        let group = if cause == Cause::Startup {
            Some(STARTING as u32)
        } else {
            group
        };
        if cause == Cause::Startup && thread.at.thread != facts.main_thread {
            let holds = thread.at.holds.iter_mut();
            holds.for_each(|hold| hold.since = self.devices.all[hold.device].covered_until);
            (thread.at.holds.iter_mut()).for_each(|it| it.earlier.push((facts.main_thread, time)));
        }
        let is_edge = (facts.working).is_none_or(|it| span.end <= it.start || span.start >= it.end);
        // Samples tell how much of the time was spent in MPI, but not which part. Starting and
        // ending MPI is not like the work in between.
        let mpi_ns = match is_edge {
            true => std::mem::take(&mut thread.sampled).take(span.length(), &Default::default()),
            false => self.mpi_part(thread, span.length()),
        };
        let mpi = Span::lasting(span.start, mpi_ns);
        let own = Span::at(mpi.end).reaching(span.end);
        if mpi.length() > 0 {
            thread.at.spend(&self.devices, mpi, Cause::Communication);
        }
        let tracing_ns = own.length().min(thread.tracing.outside_ns);
        // Our code may have queued for the driver behind the launches of other threads.
        let queued = Span::lasting(own.start, tracing_ns - process.contention.ours(tracing_ns));
        if queued.length() > 0 {
            thread.at.spend(&self.devices, queued, Cause::Launch);
        }
        let rest = Span::at(queued.end).reaching(own.end);
        let idle_ns = thread.at.spend(&self.devices, rest, cause);

        let tracing = &mut thread.tracing;
        tracing.outside_ns -= tracing_ns;
        tracing.unshared_ns = tracing.unshared_ns.saturating_add(tracing_ns);
        if group.is_some() {
            tracing.inside_ns = tracing.each_ns * u64::from(tracing.calls > 0);
            tracing.calls = tracing.calls.saturating_sub(1);
        }
        let excluded_ns = tracing_ns + overlap(&facts.blind, own);
        let own_ns = match own.length().saturating_sub(excluded_ns) {
            // It may be hidden behind a command that has no times.
            _ if !process.untimed.is_empty() => 0,
            LOOP_NS..LONG_EDGE_NS if is_edge => 0,
            ns => ns,
        };
        let changes = group.map_or(&[][..], |it| &self.changes[it as usize]);
        let node = &mut thread.at.node;
        node.pass(tracing_ns, tracing_ns - queued.length(), changes, |it| {
            it.call
        });
        match own_ns < LOOP_NS {
            true => node.pass(own_ns, 0, changes, |it| it.loop_code),
            false => node.pass(own_ns, 0, changes, |it| it.own_code),
        }
        node.time = span.end;
        let spent = &mut self.spent[position];
        spent.own_ns += own.length().min(SHORT_GAP_NS) * u64::from(cause == Cause::Program);
        spent.working_ns += own_ns * u64::from(!is_edge);
        if let Some(group) = group.filter(|_| !is_edge && own_ns > spent.longest_gap.0) {
            spent.longest_gap = (own_ns, self.groups[group as usize].key.site);
        }
        spent.communicating_ns =
            (spent.communicating_ns).saturating_add(mpi.length() * u64::from(!is_edge));
        if let Some(group) = group.filter(|_| own_ns >= LOOP_NS && idle_ns > 0) {
            let before = thread.latest.and_then(|(_, subject)| subject);
            self.held[group as usize].add(Span::lasting(span.end - idle_ns, idle_ns), before);
        }
        Self::keep_pace(thread, span);
    }

    #[inline]
    pub(super) fn mpi_part(&self, thread: &mut Thread, ns: u64) -> u64 {
        (thread.sampled).take(ns, &self.facts.threads[thread.at.thread as usize].sampled)
    }

    pub(super) fn call(&mut self, thread: &mut Thread, time: u64, group: u32, ns: u64, id: u64) {
        let mut call = OpenCall {
            group,
            until: time.saturating_add(ns),
            id,
            queue: None,
            waits: self.groups[group as usize].key.waits() || !thread.edges.is_empty(),
            found_backlog: false,
        };
        match thread.open {
            Some(open) if open.id == id && id != 0 => call.queue = open.queue,
            // A poll lasts from its first try, and the thread may make other calls meanwhile.
            Some(open) if open.waits && open.until >= call.until && open.until > time => {
                return thread.edges.clear();
            }
            _ => self.reach(thread, time, Some(group)),
        }
        thread.open = Some(call);
        if !thread.edges.is_empty() {
            self.also_await(thread);
        } else if self.groups[group as usize].key.has(Traits::FREES) {
            self.await_before_free(thread, time);
        }
    }

    /// NVIDIA's OpenCL frees memory only when the queue is done with it, and no edge says so. A free
    /// that had long begun when the thread's queue ran empty is taken to have waited for that.
    fn await_before_free(&self, thread: &mut Thread, start: u64) {
        let queue = thread.latest.map(|(queue, _)| &self.queues[queue as usize]);
        if let (Some(tail), Some(call)) = (queue.and_then(|it| it.tail.as_ref()), &mut thread.open)
            && tail.time <= call.until
            && tail.time > start + LOOP_NS.min((call.until - start) / 3)
        {
            call.waits = true;
            thread.awaited.join(tail);
            (thread.awaited).detach(&self.changes[call.group as usize], |it| it.drops_implicit);
        }
    }

    /// The thread's open call waits for its edges.
    pub(super) fn also_await(&mut self, thread: &mut Thread) {
        let Some(call) = &mut thread.open else {
            return thread.edges.clear();
        };
        call.waits = true;
        let (group, until, mut awaited) =
            (call.group, call.until, std::mem::take(&mut thread.awaited));
        self.follow_edges(thread, group, until, &mut awaited);
        thread.awaited = awaited;
    }

    /// Accounts for the thread's open call, which has returned by `time`.
    #[inline]
    pub(super) fn close_call(&mut self, thread: &mut Thread, time: u64) {
        let Some(call) = thread.open.take() else {
            return;
        };
        let start = thread.at.node.time;
        let span = Span {
            start,
            end: call.until.min(time).max(start),
        };
        let queue = call.queue.or(thread.latest.map(|(queue, _)| queue));
        let device = queue.and_then(|it| self.facts.queues[it as usize].device);
        let usual = device.map_or_else(DeviceFacts::default, |it| self.facts.devices[it]);
        if call.waits {
            self.close_wait(thread, &call, span, &usual);
            self.devices.advance(span.end);
        } else {
            let tracing_ns = thread.tracing.inside_ns;
            let changes = &self.changes[call.group as usize];
            let backlog = queue.and_then(|it| self.queues[it as usize].tail.as_ref());
            let node = &mut thread.at.node;
            match backlog.filter(|_| call.found_backlog && span.length() > 2 * usual.call_ns) {
                // The call waited for room in the queue, which comes as much earlier as its work does.
                Some(backlog) => {
                    node.pass(usual.call_ns, tracing_ns, changes, |it| it.call);
                    let waited = (span.length() - usual.call_ns) as f64;
                    for (own, queues) in node.saved.iter_mut().zip(&backlog.saved) {
                        *own = queues.max(*own).min(*own + waited);
                    }
                    node.time = span.end;
                }
                None => node.pass(span.length(), tracing_ns, changes, |it| it.call),
            }
        }
        let cause = self.groups[call.group as usize].key.cause;
        thread.at.spend(&self.devices, span, cause);
        Self::keep_pace(thread, span);
    }

    fn close_wait(
        &mut self,
        thread: &mut Thread,
        call: &OpenCall,
        span: Span,
        usual: &DeviceFacts,
    ) {
        // What no timed command explains.
        let unseen = Span::at(thread.awaited.time.clamp(span.start, span.end)).reaching(span.end);
        if let Some((queue, _)) = thread.latest
            && let Some(pace) = &thread.pace
            && let queue = &mut self.queues[queue as usize]
            && let Some(tail) = queue.catch_up(pace, span.end.saturating_sub(usual.latency_ns))
        {
            thread.awaited.join(tail);
        }
        let (process, changes) = (self.process_of(thread), &self.changes[call.group as usize]);
        thread.has_polled = self.groups[call.group as usize].key.has(Traits::POLLS);
        let (node, awaited) = (&mut thread.at.node, &mut thread.awaited);
        // Our code comes before a command, and otherwise after the wait.
        let (before_ns, after_ns) = match call.queue {
            Some(_) => (thread.tracing.inside_ns, 0),
            None => (0, thread.tracing.inside_ns),
        };
        awaited.time = awaited.time.min(span.end);
        let after = Span {
            start: awaited.time.max(span.start),
            end: span.end,
        };
        let has_blocked = awaited.time > span.start;
        awaited.join(&thread.owed);
        thread.owed.clear();
        for (what_if, _) in changes.iter().filter(|(_, it)| it.drops_wait) {
            thread.owed.time = awaited.time;
            thread.owed.saved[*what_if] = awaited.saved[*what_if];
        }
        awaited.detach(changes, |it| it.drops_wait);
        // Enqueueing is all that is left of a call that does not have to wait.
        let enqueuing_ns = call.queue.map_or(0, |_| usual.call_ns.max(before_ns));
        let enqueuing_ns = enqueuing_ns.min(span.length());
        node.pass(enqueuing_ns, before_ns, changes, |it| it.call);
        if has_blocked {
            awaited.pass(after.length(), after_ns, changes, |it| it.call);
        } else {
            // More than a call's usual time was for commands without times, and those still have to run.
            let share = |it: &Change| it.call.max(f64::from(it.drops_wait));
            node.pass(
                (span.length() - enqueuing_ns).min(LOOP_NS + after_ns),
                after_ns,
                changes,
                share,
            );
            node.time = span.end;
        }
        node.join(awaited);
        awaited.clear();

        self.close_untimed(process, span.end, |_| true);
        let facts = &self.facts.processes[process];
        let doubt = self.processes[process].doubt.take();
        let doubt = doubt.or(facts.has_dropped.then_some(Coverage::Lost));
        if let Some(coverage) = doubt.filter(|_| unseen.length() >= LATE_NS) {
            let coverage = Self::coverage_of(coverage, unseen);
            if let Some(pace) = (thread.pace.as_ref()).filter(|_| coverage == Coverage::Sampled) {
                pace.save_on_host(&mut thread.at.node, after.length(), 0);
            }
            self.offer_all(thread, unseen.start);
            for device in &facts.devices {
                self.devices.add(Work::unknown(*device, unseen, coverage));
                let ns = unseen.length() * u64::from(coverage == Coverage::Sampled);
                self.devices.all[*device].skipping.add(Cause::Wait, ns);
            }
        }
    }

    /// A command that waits for a user event is held back by the thread that sets it.
    pub(super) fn signal(&mut self, thread: &mut Thread, time: u64, event: u64) {
        let process = self.process_of(thread);
        self.reach(thread, time, None);
        if let Some((device, start)) = self.processes[process].gated.remove(&event)
            && let Some(hold) = thread.at.holds.iter().find(|it| it.device == device)
        {
            self.devices.offer(hold, thread.at.thread, time, start);
        }
    }

    /// A thread that goes on right after an event's callback was waiting for that event.
    pub(super) fn callback(&mut self, thread: &mut Thread, time: u64) {
        let mut node = Node::never(self.what_ifs);
        self.follow_edges(thread, 0, time, &mut node);
        if node.time == 0 {
            return;
        }
        let since_end = Span {
            start: node.time.min(time),
            end: time,
        };
        node.time = time;
        let mut at = Position {
            node,
            ..thread.at.clone()
        };
        at.holds.iter_mut().for_each(|hold| hold.since = 0);
        at.spend(&self.devices, since_end, Cause::Wait);
        let process = self.process_of(thread);
        self.processes[process].releases.add(at, 0);
    }

    #[inline]
    fn keep_pace(thread: &mut Thread, step: Span) {
        if let Some(pace) = &mut thread.pace {
            pace.keep(&thread.at.node, step);
        }
    }
}
