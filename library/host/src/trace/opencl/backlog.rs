//! A queue's unfinished commands, and reading their events once they have finished.

use super::device::KnownDevice;
use super::queue::KnownQueue;
use super::unfinished::{Keyed, Unfinished};
use crate::session::Length;
use std::cell::Cell;
use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};
use wavemeter_activity::{Command, Detail, Hub, Kind};
use wavemeter_locks::{Mutex, MutexGuard, rank};
use wavemeter_opencl::sys::CL_COMPLETE;
use wavemeter_opencl::{Event, Owned, kind};
use wavemeter_recording::{DeviceTime, HostTime, Slot};

/// Events are released in batches this small, while the runtime's data on them is in the cache.
const BATCH: usize = 32;
/// A wait that names more events than this is taken to be for all that have finished.
const FEW: usize = 16;
/// How long a thread waits for another to deliver what it has collected. That one may be in a
/// callback which needs this thread.
const DELIVERY_LIMIT: Duration = Duration::from_millis(200);

/// How many queues have commands that we follow. In a forked child it is too high, which only costs
/// its waits a look at their queue.
pub static FOLLOWING: AtomicU32 = AtomicU32::new(0);

/// A command that the runtime has accepted.
pub struct Pending {
    pub event: Owned<kind::Event>,
    pub slot: Slot,
    pub enqueued: HostTime,
    /// When the call that enqueued it returned.
    pub accepted: HostTime,
    pub length: Option<&'static Length>,
    pub device: &'static KnownDevice,
    /// Set if a plugin wants the command. Inline, it would double what each command moves.
    pub activity: Option<Box<Activity>>,
}

pub struct Activity {
    pub hub: &'static Hub,
    pub kind: Kind,
    pub correlation: u64,
    pub queue: u64,
    pub kernel: Option<Arc<CStr>>,
    pub bytes: Option<u64>,
    /// Set when the command has completed: zeros if its times are unknown.
    pub times: Option<(DeviceTime, DeviceTime)>,
}

#[derive(Default)]
pub struct Backlog {
    commands: Mutex<rank::Backlog, Commands>,
    /// The threads that have taken commands out, and still have to publish and release them.
    delivering: AtomicU32,
}

#[derive(Default)]
struct Commands {
    unfinished: Unfinished<Pending>,
    /// Room for the next batch.
    spare: Vec<Pending>,
    unordered: bool,
    /// The runtime is destroying the queue. On AMD's, asking for an event's status enqueues on it.
    closing: bool,
}

type Locked<'a> = MutexGuard<'a, rank::Backlog, Commands>;

thread_local! {
    /// This thread is delivering, and so any OpenCL call on it comes from a callback or a plugin.
    static DELIVERING: Cell<bool> = const { Cell::new(false) };
}

/// Which commands to look at.
#[derive(Clone, Copy)]
pub enum Reach<'a> {
    /// These are known to have finished. Those before them are collected too.
    Events(&'a [Event<'a>]),
    /// Likewise, by the id of an event that another thread may have released by now.
    Command(usize),
    EnqueuedBy(HostTime),
    /// All, and those accepted by this time are known to have ended without a failure.
    CompleteBy(HostTime),
    All,
}

#[derive(Clone, Copy)]
pub struct Collected {
    pub device: &'static KnownDevice,
    pub commands: u64,
}

/// What one look at a queue came to.
#[derive(Default)]
struct Round {
    collected: u64,
    device: Option<&'static KnownDevice>,
    /// The unfinished commands that had to be asked one by one.
    left: usize,
}

impl KnownQueue {
    /// Ends an enqueue call that began with [`super::queue::Intake::enter`].
    #[inline(always)]
    pub fn follow(&self, command: Option<Pending>) {
        if command.is_some() && self.followed.fetch_add(1, Relaxed) == 0 {
            FOLLOWING.fetch_add(1, Relaxed);
        }
        self.intake.lock().leave(command);
    }

    /// Records the commands that have finished. The cost depends on this queue alone.
    #[inline]
    pub fn collect(&self, reach: Reach<'_>) -> Option<Collected> {
        if self.followed.load(Acquire) == 0 {
            return None;
        }
        let lock = || Some(self.backlog.commands.lock());
        let round = self.collect_with(reach, HostTime::now(), lock);
        self.await_deliveries();
        Some(Collected {
            device: round.device?,
            commands: round.collected,
        })
    }

    /// Like [`Self::collect`], unless another thread is at it. Returns how many commands had to be
    /// asked one by one, and are still unfinished.
    pub fn try_collect(&self, reach: Reach<'_>) -> usize {
        (self.collect_with(reach, HostTime::now(), || self.backlog.commands.try_lock())).left
    }

    /// Whether we still follow any, which is assumed while another thread is collecting.
    pub fn has_commands(&self) -> bool {
        let commands = self.backlog.commands.try_lock();
        commands.is_none_or(|commands| self.with_arrivals(commands).unfinished.len() > 0)
    }

    /// The event's reference count without ours.
    pub fn others_references(&self, event: Event<'_>) -> Option<u32> {
        let mut commands = self.with_arrivals(self.backlog.commands.lock());
        let ours = commands.unfinished.contains(event.id());
        if !ours {
            drop(commands);
            self.await_deliveries();
        }
        Some(event.references().ok()? - u32::from(ours))
    }

    /// Comes before the program's last release, which may block and destroy the queue.
    pub fn begin_closing(&self) {
        self.collect(Reach::All);
        self.backlog.commands.lock().closing = true;
    }

    /// Frees what is no longer needed.
    pub fn end_closing(&self) {
        self.backlog.commands.lock().closing = false;
        self.collect(Reach::All);
        let mut commands = self.backlog.commands.lock();
        commands.unfinished.shrink_to_fit();
        commands.spare = Vec::new();
        let mut intake = self.intake.lock();
        intake.arrived.shrink_to_fit();
        intake.kernels = Default::default();
    }

    fn with_arrivals<'a>(&self, mut commands: Locked<'a>) -> Locked<'a> {
        let mut intake = self.intake.lock();
        commands.unfinished.append(&mut intake.arrived);
        commands.unordered = intake.unordered;
        commands
    }

    fn collect_with<'a>(
        &self,
        reach: Reach<'_>,
        mut seen: HostTime,
        lock: impl Fn() -> Option<Locked<'a>>,
    ) -> Round {
        let mut round = Round::default();
        let mut wanted = match reach {
            Reach::Events(events) if events.len() <= FEW => events.len(),
            Reach::Command(_) => 1,
            _ => usize::MAX,
        };
        let Some(mut commands) = lock().map(|commands| self.with_arrivals(commands)) else {
            return round;
        };
        loop {
            let mut batch = std::mem::take(&mut commands.spare);
            let is_last = commands.settle(reach, &mut wanted, &mut seen, &mut batch);
            round.left = commands.unfinished.len() * usize::from(commands.unordered);
            if let Some(first) = batch.first() {
                first
                    .device
                    .collected
                    .fetch_add(batch.len() as u64, Relaxed);
                round.device = Some(first.device);
                round.collected += batch.len() as u64;
                self.backlog.delivering.fetch_add(1, Relaxed);
                drop(commands);
                self.deliver(&mut batch);
                match lock() {
                    Some(again) => commands = again,
                    None => return round,
                }
            }
            commands.spare = batch;
            if is_last {
                return round;
            }
        }
    }

    /// Tells the plugins, and lets the events go.
    fn deliver(&self, batch: &mut Vec<Pending>) {
        let (outer, count) = (DELIVERING.replace(true), batch.len() as u32);
        crate::os::guard((), || batch.drain(..).for_each(Pending::deliver));
        DELIVERING.set(outer);
        if self.followed.fetch_sub(count, Release) == count {
            FOLLOWING.fetch_sub(1, Release);
        }
        self.backlog.delivering.fetch_sub(1, Release);
    }

    #[inline]
    fn await_deliveries(&self) {
        let is_pending = || self.backlog.delivering.load(Acquire) > 0;
        if is_pending() && !DELIVERING.get() {
            let start = Instant::now();
            while is_pending() && start.elapsed() < DELIVERY_LIMIT {
                std::thread::yield_now();
            }
        }
    }
}

impl Commands {
    /// Records finished commands and moves them to `batch`, and says whether that was all.
    /// `wanted` is how many of the events that `reach` names have yet to be met.
    fn settle(
        &mut self,
        reach: Reach<'_>,
        wanted: &mut usize,
        seen: &mut HostTime,
        batch: &mut Vec<Pending>,
    ) -> bool {
        if self.closing {
            return true;
        }
        let mut settle = |pending: &mut Pending| match reach {
            Reach::EnqueuedBy(time) if pending.enqueued > time => false,
            // On NVIDIA's runtime each query takes a lock that all threads share.
            Reach::CompleteBy(time) if pending.accepted < time && pending.complete(seen) => true,
            _ => pending.settle(seen),
        };
        // Stop at the last one named: asking AMD's runtime about a later one would drain its queue.
        while *wanted > 0
            && let Some(settled) = self.unfinished.take_oldest_if(&mut settle)
        {
            *wanted -= usize::from(match reach {
                Reach::Events(events) if events.len() <= FEW => {
                    events.iter().any(|event| event.id() == settled.key())
                }
                Reach::Command(id) => id == settled.key(),
                _ => false,
            });
            batch.push(settled);
            if batch.len() == BATCH {
                return false;
            }
        }
        match reach {
            _ if !self.unordered || *wanted == 0 => {}
            Reach::Events(events) => {
                let take = |event: &Event<'_>| self.unfinished.take_if(event.id(), &mut settle);
                batch.extend(events.iter().filter_map(take));
            }
            Reach::Command(id) => batch.extend(self.unfinished.take_if(id, settle)),
            _ => self.unfinished.take_all_if(settle, batch),
        }
        true
    }
}

impl Keyed for Pending {
    fn key(&self) -> usize {
        self.event.get().id()
    }
}

impl Pending {
    /// Records the command if it has finished, and says whether it has.
    #[inline]
    fn settle(&mut self, seen: &mut HostTime) -> bool {
        // Asking for the times cannot replace this: NVIDIA's runtime gives them for any event.
        match self.event.get().status() {
            Ok(CL_COMPLETE) if self.complete(seen) => {}
            Ok(CL_COMPLETE) => std::mem::take(&mut self.slot).untimed(),
            Ok(error @ ..CL_COMPLETE) => std::mem::take(&mut self.slot).fail(error),
            Ok(_) => return false,
            Err(_) => std::mem::take(&mut self.slot).lose(),
        }
        true
    }

    /// Records the command's times, unless it has none.
    #[inline(always)]
    fn complete(&mut self, seen: &mut HostTime) -> bool {
        let event = self.event.get();
        let (Ok(start), Ok(end)) = (event.start_ns(), event.end_ns()) else {
            return false;
        };
        let queued = || event.queued_ns().ok().map(DeviceTime);
        let times = self.device.check([start, end], self.enqueued, seen, queued);
        let [start, end] = times.unwrap_or_default();
        self.length.inspect(|length| length.add(end.0 - start.0));
        std::mem::take(&mut self.slot).complete(start, end);
        if let Some(activity) = &mut self.activity {
            activity.times = Some((start, end));
        }
        true
    }

    #[inline]
    fn deliver(self) {
        if let Some(activity) = &self.activity
            && let Some((start, end)) = activity.times
        {
            let bytes = activity.bytes.map_or(Detail::None, Detail::Bytes);
            let begin_ns = if start.0 == 0 {
                0
            } else {
                self.device.to_host(start).0
            };
            activity.hub.report(&Command {
                kind: activity.kind,
                failed: false,
                correlation_id: activity.correlation,
                begin_ns,
                end_ns: begin_ns.wrapping_add(end.0.wrapping_sub(start.0)),
                device_id: self.device.number,
                queue_id: activity.queue,
                detail: activity.kernel.as_deref().map_or(bytes, Detail::Kernel),
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::fake::{self, FakeEvent};
    use super::*;

    fn queue_with(events: &[&'static FakeEvent], unordered: bool) -> &'static KnownQueue {
        let queue: &KnownQueue = Box::leak(Box::default());
        for event in events {
            queue.intake.lock().enter();
            queue.follow(Some(event.pending()));
        }
        queue.intake.lock().unordered = unordered;
        queue
    }

    #[test]
    fn a_wait_asks_about_nothing_after_the_event_that_it_names() {
        let events = fake::events(100, CL_COMPLETE);
        let queue = queue_with(&events, false);
        queue.collect(Reach::Events(&[events[69].handle()]));
        let (before, after) = events.split_at(70);
        assert!(before.iter().all(|event| event.references.get() == 1));
        assert!(after.iter().all(|event| event.asked.get() == 0));
        assert_eq!(queue.others_references(events[99].handle()), Some(1));
        assert_eq!(queue.others_references(events[0].handle()), Some(1));
    }

    #[test]
    fn polling_finished_events_does_not_ask_about_all_the_blocked_ones() {
        let (blocked, finished) = (fake::events(500, 3), fake::events(500, CL_COMPLETE));
        let queue = queue_with(&[&blocked[..], &finished].concat(), true);
        for pair in finished.chunks(1).chain(finished.chunks(20)) {
            let handles = Vec::from_iter(pair.iter().map(|event| event.handle()));
            queue.collect(Reach::Events(&handles));
        }
        assert!(finished.iter().all(|event| event.references.get() == 1));
        assert!(blocked[1..].iter().all(|event| event.asked.get() == 0));
        assert_eq!(queue.try_collect(Reach::All), 500);
    }

    #[test]
    fn a_callback_that_a_release_runs_may_use_the_queue() {
        let events = fake::events(BATCH + 1, CL_COMPLETE);
        let (queue, last) = (queue_with(&events, false), events[BATCH]);
        events[0].on_release.set(Some(Box::new(move || {
            assert!(!queue.backlog.commands.is_locked());
            queue.collect(Reach::All);
            assert_eq!(last.references.get(), 1);
            last.status.set(-1);
        })));
        queue.collect(Reach::All);
        assert_eq!(last.status.get(), -1, "the callback ran to its end");
        assert!(!queue.has_commands());
    }
}
