//! Measures what the runtime charges for timing a command, by enqueueing some of our own with and
//! without it. A run in which every command is timed has nothing else to compare with.
//!
//! It happens when one of the program's waits has returned, and takes about 2 ms. The more commands
//! a device times, the more the result matters, so it is repeated, at greater length and ever more
//! rarely. The queues and the buffer are ours, and nothing here waits without a limit.

mod cpu;
mod gpu;
mod side;

use super::backlog::{Collected, Reach};
use super::device::KnownDevice;
use super::hook::Around;
use super::queue::KnownQueue;
use side::Side;
use std::sync::atomic::Ordering::Relaxed;
use wavemeter_opencl::{Context, Result, Status};

/// A process that times fewer commands loses less to that than it would to the probe.
const AFTER_COMMANDS: u64 = 500;
/// Each probe comes after so many times as many commands as the one before, and is twice as long.
const SPACING: u64 = 5;
const FIRST_ROUNDS: u64 = 3;
const MOST_PROBES: u32 = 5;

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
    let buffer = context.create_buffer(64)?;
    let has_events = device.gives_events.load(Relaxed);
    let side = |is_profiled, has_events| {
        Side::new(
            context,
            device.handle(),
            buffer.get(),
            is_profiled,
            has_events,
        )
    };
    // Without wavemeter, timed, and only counted where that makes a difference to the runtime.
    let mut sides = vec![side(is_profiled, has_events)?, side(true, true)?];
    if !is_profiled && !device.vendor.can_stop_profiling() {
        sides.push(side(true, has_events)?);
    }
    let measured = match device.is_cpu {
        true => cpu::measure(context, &mut sides, rounds),
        false => gpu::measure(context, device, &mut sides, rounds),
    };
    let [timed, counted] = [1, 2].map(|at| sides.get(at)?.cost_over(&sides[0]));
    if measured.is_err() {
        // Releasing a queue may wait for its commands.
        std::mem::forget(sides);
    }
    let (call_ns, device_ns) = timed.ok_or(Status::CL_INVALID_OPERATION)?;
    let counted_ns = counted.map_or(0, |(call_ns, device_ns)| call_ns + device_ns.unwrap_or(0));
    (device.meter).probed(rounds, call_ns, device_ns, counted_ns);
    Ok(())
}
