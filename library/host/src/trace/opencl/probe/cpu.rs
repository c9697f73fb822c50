//! The probe's commands on a CPU device.
//!
//! Its threads and ours disturb each other by far more than timing costs. So a user event holds the
//! commands back: the calls are timed while the device sleeps, and the device while we only wait.

use super::side::{Side, between, fill, settle};
use wavemeter_opencl::sys::{CL_COMPLETE, CL_QUEUE_PROFILING_ENABLE};
use wavemeter_opencl::{Context, Queue, Result};

/// So many hide the time that the device's threads take to wake up.
const FILLS: u64 = 64;
/// Each is long enough for more to add nothing.
const MOST_ROUNDS: u64 = 5;

pub fn measure(context: Context<'_>, sides: &mut [Side<'_>], rounds: u64) -> Result<()> {
    // A queue without profiling gives no times, so commands on this one go before and after.
    let clock = context.create_queue(sides[0].queue().device()?, CL_QUEUE_PROFILING_ENABLE)?;
    let measured = (0..rounds.min(MOST_ROUNDS))
        .try_for_each(|_| (sides.iter_mut()).try_for_each(|it| round(context, clock.get(), it)));
    if measured.is_err() {
        // Releasing a queue may wait for its commands.
        std::mem::forget(clock);
    }
    measured
}

fn round(context: Context<'_>, clock: Queue<'_>, side: &mut Side<'_>) -> Result<()> {
    let gate = context.create_user_event()?;
    let mut enqueue = || -> Result<_> {
        let first = fill(clock, side.buffer, &[gate.get()], true)?;
        side.queue().marker(&[first.get()])?;
        let events = side.fill(FILLS)?;
        let done = side.queue().marker(&[])?;
        Ok((
            first,
            events,
            fill(clock, side.buffer, &[done.get()], true)?,
        ))
    };
    let enqueued = enqueue();
    gate.get().set_status(CL_COMPLETE)?;
    let (first, _events, last) = enqueued?;
    side.queue().flush()?;
    settle(clock, last.get())?;
    (side.commands_ns).push(between(first.get(), last.get())? / FILLS);
    Ok(())
}
