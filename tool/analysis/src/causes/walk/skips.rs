//! The intervals in which a thread's commands were only counted. Its [`Pace`] stands in for them.
//!
//! The device may fall behind the host in one. That work is accounted for when a timed command or a
//! wait shows how long it took.

use super::Walk;
use super::commands::Queue;
use crate::Span;
use crate::causes::devices::Work;
use crate::causes::node::Node;
use crate::causes::pace::Pace;
use crate::causes::step::{DeviceFacts, Skip};
use crate::causes::threads::Thread;
use crate::report::{Cause, Coverage};

/// A thread that loses its core is held up for less than this. A longer delay was for a command.
const RARE_LAUNCH_NS: u64 = 20_000_000;
/// Skipped commands are taken to explain a delay of up to so many times their estimate.
const LEEWAY: u64 = 2;

impl Queue {
    /// The queue was busy until `time`. Returns its tail if skipped commands explain some of that.
    #[inline]
    pub(super) fn catch_up(&mut self, pace: &Pace, time: u64) -> Option<&Node> {
        let tail = self.tail.as_mut().filter(|_| self.behind_ns > 0)?;
        let ns = (time.saturating_sub(tail.time)).min(self.behind_ns.saturating_mul(LEEWAY));
        self.behind_ns = self.behind_ns.saturating_sub(ns);
        pace.work(tail, ns);
        Some(tail)
    }

    /// A timed command follows, for which the queue was busy until `time`. Returns since when that
    /// was with skipped commands, if there were any left.
    #[inline]
    pub(super) fn end_skip(&mut self, pace: &Pace, time: u64) -> Option<u64> {
        let since = self.tail.as_ref()?.time;
        let was_behind = self.catch_up(pace, time).is_some_and(|it| it.time > since);
        self.behind_ns = 0;
        was_behind.then_some(since)
    }

    /// The thread has enqueued commands until `end`, which are `work_ns` of work. Tracing has cost
    /// the device `lost_ns` meanwhile.
    fn skip(&mut self, pace: &Pace, from: &Node, end: u64, [work_ns, lost_ns]: [u64; 2]) {
        let Some(tail) = &mut self.tail else { return };
        tail.join(from);
        tail.pass(lost_ns, lost_ns, &[], |_| 0.0);
        let (ns, due_ns) = (
            end.saturating_sub(tail.time),
            self.behind_ns.saturating_add(work_ns),
        );
        let busy_ns = ns.min(due_ns);
        self.behind_ns = due_ns - busy_ns;
        pace.work(tail, busy_ns);
        // The queue need not stand idle in any what-if.
        tail.pass(ns - busy_ns, ns - busy_ns, &[], |_| 0.0);
    }
}

impl Walk<'_> {
    /// What a delay is put down to, when commands without a record may have caused it. After a
    /// skipped interval it is more of the same, unless it is too long for that.
    pub(super) fn coverage_of(doubt: Coverage, delay: Span) -> Coverage {
        match doubt {
            Coverage::Sampled if delay.length() >= RARE_LAUNCH_NS => Coverage::Untimed,
            doubt => doubt,
        }
    }

    pub(super) fn skip(&mut self, thread: &mut Thread, time: u64, skip: Skip) {
        if thread
            .open
            .is_some_and(|call| call.waits && call.until > time)
        {
            return;
        }
        self.reach(thread, time, None);
        self.cover(thread, time, &skip);

        let queue = thread.latest.map(|(queue, _)| queue as usize);
        let device = queue.and_then(|it| self.facts.queues[it].device);
        let usual = device.map_or_else(DeviceFacts::default, |it| self.facts.devices[it]);
        let runtime_ns = skip.commands.saturating_mul(usual.timing.counted_ns);
        let tracing_ns = skip.tracing_ns.saturating_add(runtime_ns).min(skip.ns);
        let (node, end) = (&mut thread.at.node, time.saturating_add(skip.ns));
        let pace = thread.pace.as_mut().expect("its process has skips");
        if let Some(queue) = queue.map(|it| &mut self.queues[it]) {
            // Only what follows the last wait can reach beyond the interval.
            let work_ns = pace.work_ns(skip.commands);
            let most_ns = skip
                .ns
                .saturating_add(work_ns / skip.waits.saturating_add(1));
            let work_ns = work_ns.min(most_ns);
            queue.skip(pace, node, end, [work_ns, usual.loses_to_host(tracing_ns)]);
            // The wait that a what-if would keep may be one of those without a record.
            if let Some(tail) = queue.tail.as_ref().filter(|_| skip.wait_ns > 0) {
                thread.owed.join_by(tail, end);
            }
        }
        pace.save_on_host(node, skip.ns, tracing_ns);
        node.time = node.time.saturating_add(skip.ns);
        pace.age(node);
    }

    /// Nothing is known of the thread's devices in the interval, but how the thread spent it.
    fn cover(&mut self, thread: &mut Thread, time: u64, skip: &Skip) {
        let process = self.process_of(thread);
        self.offer_all(thread, time);
        let mpi_ns = self.mpi_part(thread, skip.ns);
        let communicating_ns = &mut self.spent[process].communicating_ns;
        *communicating_ns = communicating_ns.saturating_add(mpi_ns);
        let devices = match &thread.devices[..] {
            [] => &self.facts.processes[process].devices,
            its => its,
        };
        for device in devices {
            let work = Work::unknown(*device, Span::lasting(time, skip.ns), Coverage::Sampled);
            self.devices.add(work);
            let skipping = &mut self.devices.all[*device].skipping;
            skipping.add(Cause::Wait, skip.wait_ns);
            skipping.add(Cause::Launch, skip.call_ns);
            let own_ns = skip.ns.saturating_sub(skip.wait_ns + skip.call_ns);
            skipping.add(Cause::Program, own_ns);
        }
        self.processes[process].doubt = Some(Coverage::Sampled);
    }
}
