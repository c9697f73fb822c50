//! Measures what the runtime charges for timing a command, by enqueueing some of our own with and
//! without it. A run in which every command is timed has nothing else to compare with.
//!
//! It happens when one of the program's waits has returned, and takes about 2 ms. The more commands
//! a device times, the more the result matters, so it is repeated, at greater length and ever more
//! rarely. The queues and the buffer are ours, and nothing here waits without a limit.

use super::backlog::{Collected, Reach};
use super::device::{KnownDevice, Vendor};
use super::hook::Around;
use super::queue::KnownQueue;
use std::ptr::{null, null_mut};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use wavemeter_opencl::sys::{CL_COMPLETE, CL_QUEUE_PROFILING_ENABLE};
use wavemeter_opencl::{Context, Device, Event, Memory, Owned, Queue, Result, Status, kind, next};
use wavemeter_recording::HostTime;

/// A process that times fewer commands loses less to that than it would to the probe.
const AFTER_COMMANDS: u64 = 500;
/// Each probe comes after so many times as many commands as the one before, and is twice as long.
const SPACING: u64 = 5;
const FIRST_ROUNDS: u64 = 3;
const MOST_PROBES: u32 = 5;
const FILLS: usize = 16;
/// If our commands take longer, the device is busy with the program's.
const LIMIT: Duration = Duration::from_millis(5);

const SPINS_FOR: Duration = Duration::from_micros(500);
/// Holds an NVIDIA GPU for that long, so that commands queue behind it. PTX needs no compiler.
const SPIN: &std::ffi::CStr = c".version 6.0
.target sm_50
.address_size 64
.entry wavemeter_spin()
{
    .reg .u64 now, end;
    .reg .pred early;
    mov.u64 now, %globaltimer;
    add.u64 end, now, 500000;
again:
    mov.u64 now, %globaltimer;
    setp.lt.u64 early, now, end;
    @early bra again;
    ret;
}
";

/// How commands are enqueued on one side of the comparison.
struct Side {
    queue: Owned<kind::Queue>,
    has_events: bool,
}

impl Around<'_> {
    /// The call has waited on `queue`, of that `context`. Records what has finished, and probes the
    /// device if it is time to.
    #[inline]
    pub(super) fn collect<'a>(
        &mut self,
        queue: &KnownQueue,
        reach: Reach<'_>,
        context: impl FnOnce() -> Result<Context<'a>>,
    ) {
        self.note_faults();
        let Some(Collected { device, commands }) = queue.collect(reach) else {
            return;
        };
        let earlier = self.collected.map_or(0, |it| it.commands);
        let commands = earlier + commands;
        self.collected = Some(Collected { device, commands });
        self.probe_when_due(queue, device, context);
    }

    #[inline]
    pub(super) fn probe_when_due<'a>(
        &mut self,
        queue: &KnownQueue,
        device: &KnownDevice,
        context: impl FnOnce() -> Result<Context<'a>>,
    ) {
        let session = self.tracer.session;
        let done = device.probes.load(Relaxed);
        // Counters would take our commands for the program's.
        if done < MOST_PROBES
            && device.collected.load(Relaxed) >= AFTER_COMMANDS * SPACING.pow(done)
            && !session.launches_are_observed()
            && session.recorder().is_some()
            && (device
                .probes
                .compare_exchange(done, done + 1, Relaxed, Relaxed))
            .is_ok()
        {
            let _uncancelled = wavemeter_locks::Uncancelled::begin();
            let is_profiled = !queue.hides_profiling.load(Relaxed);
            _ = context().and_then(|it| probe(it, device, is_profiled, FIRST_ROUNDS << done));
            self.collected = None;
        }
    }
}

/// `is_profiled` says whether the program asked for profiling itself.
#[cold]
fn probe(context: Context<'_>, device: &KnownDevice, is_profiled: bool, rounds: u64) -> Result<()> {
    let side = |is_profiled: bool, has_events| {
        let flags = u64::from(is_profiled) * CL_QUEUE_PROFILING_ENABLE;
        let queue = context.create_queue(device.handle(), flags)?;
        Ok(Side { queue, has_events })
    };
    let buffer = context.create_buffer(64)?;
    let has_events = device.gives_events.load(Relaxed);
    let sides = [side(is_profiled, has_events)?, side(true, true)?];
    let mut lengths = [const { Vec::new() }; 2];
    let is_idle = (0..2 * rounds as usize).try_for_each(|turn| {
        let side = &sides[turn % 2];
        let events = side.fill(buffer.get(), &mut lengths[turn % 2])?;
        settle(side.queue.get(), side.queue.get().marker(&[])?.get()).map(|()| drop(events))
    });
    let device_ns = is_idle.and_then(|()| match device.vendor {
        Vendor::Nvidia if !(is_profiled && has_events) => {
            on_device(context, device.handle(), sides[1].queue.get(), buffer.get())
        }
        _ => Ok(None),
    });
    if device_ns.is_err() {
        // Releasing a queue may wait for its commands.
        std::mem::forget(sides);
    }
    let [untimed, timed] = lengths.map(|mut lengths| {
        lengths.sort_unstable();
        // The longer ones have waited for the program's other threads.
        lengths.get(lengths.len() / 8).copied()
    });
    let (untimed, timed) = untimed.zip(timed).ok_or(Status::CL_INVALID_OPERATION)?;
    (device.meter).probed(rounds, [untimed, timed], device_ns.unwrap_or(None));
    Ok(())
}

impl Side {
    /// Enqueues the fills, and adds the length of each call.
    fn fill(&self, buffer: Memory<'_>, lengths: &mut Vec<u64>) -> Result<Vec<Owned<kind::Event>>> {
        let one = |_| {
            let start = HostTime::now();
            let event = fill(self.queue.get(), buffer, self.has_events);
            lengths.extend(event.is_ok().then(|| HostTime::now().0 - start.0));
            event
        };
        (0..FILLS).map(one).collect()
    }
}

/// The event is null unless one is wanted.
fn fill(queue: Queue<'_>, buffer: Memory<'_>, wants_event: bool) -> Result<Owned<kind::Event>> {
    let (zero, mut event) = (0_u32, Event::NULL);
    let place = if wants_event {
        &raw mut event
    } else {
        null_mut()
    };
    // SAFETY: the runtime copies the pattern, and a new event comes with one reference.
    unsafe {
        let pattern = (&raw const zero).cast();
        (next().clEnqueueFillBuffer(queue, buffer, pattern, 4, 0, 4, 0, null(), place)).check()?;
        Ok(Owned::adopt(event))
    }
}

fn settle(queue: Queue<'_>, last: Event<'_>) -> Result<()> {
    queue.flush()?;
    let start = Instant::now();
    while last.status()? > CL_COMPLETE {
        if start.elapsed() > LIMIT {
            return Err(Status::CL_OUT_OF_RESOURCES);
        }
        std::thread::yield_now();
    }
    Ok(())
}

/// What timing adds to the device's time for a command, when others are queued behind it. `None` if
/// they could not be enqueued soon enough.
fn on_device(
    context: Context<'_>,
    device: Device<'_>,
    queue: Queue<'_>,
    buffer: Memory<'_>,
) -> Result<Option<u64>> {
    let spin = context.load_kernel(device, SPIN.to_bytes_with_nul(), c"wavemeter_spin")?;
    let span = |is_timed| {
        let first = queue.launch(spin.get(), (1, 1), &[])?;
        let start = Instant::now();
        let between = (0..FILLS).map(|_| fill(queue, buffer, is_timed));
        let _events = between.collect::<Result<Vec<_>>>()?;
        let last = fill(queue, buffer, true)?;
        let was_queued = start.elapsed() < SPINS_FOR;
        settle(queue, last.get())?;
        let span = (last.get().start_ns()?).saturating_sub(first.get().end_ns()?);
        Ok(was_queued.then_some(span))
    };
    let both = span(false)?.zip(span(true)?);
    Ok(both.map(|(untimed, timed)| timed.saturating_sub(untimed) / FILLS as u64))
}
