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
    let measured =
        (0..rounds.min(MOST_ROUNDS)).try_for_each(|_| round(context, clock.get(), sides));
    if measured.is_err() {
        // Releasing a queue may wait for its commands.
        std::mem::forget(clock);
    }
    measured
}

/// The sides' commands run one side after the other.
fn round(context: Context<'_>, clock: Queue<'_>, sides: &mut [Side<'_>]) -> Result<()> {
    let (gate, buffer) = (context.create_user_event()?, sides[0].buffer);
    let (mut marks, mut events) = (Vec::new(), Vec::new());
    let mut enqueue = || -> Result<()> {
        marks.push(fill(clock, buffer, &[gate.get()], true)?);
        for (before, side) in sides.iter_mut().enumerate() {
            side.queue().marker(&[marks[before].get()])?;
            events.push(side.fill(FILLS)?);
            let done = side.queue().marker(&[])?;
            marks.push(fill(clock, buffer, &[done.get()], true)?);
        }
        Ok(())
    };
    let enqueued = enqueue();
    gate.get().set_status(CL_COMPLETE).and(enqueued)?;
    sides.iter().try_for_each(|side| side.queue().flush())?;
    settle(clock, marks[sides.len()].get())?;
    for (side, pair) in sides.iter_mut().zip(marks.windows(2)) {
        (side.commands_ns).push(between(pair[0].get(), pair[1].get())? / FILLS);
    }
    Ok(())
}
