//! The probe's commands on a device that runs beside the host.

use super::side::{Side, between, fill, settle};
use crate::trace::opencl::device::{KnownDevice, Vendor};
use std::time::{Duration, Instant};
use wavemeter_opencl::{Context, Device, Result};

const FILLS: u64 = 16;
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

pub fn measure(
    context: Context<'_>,
    device: &KnownDevice,
    sides: &mut [Side<'_>],
    rounds: u64,
) -> Result<()> {
    for _ in 0..rounds {
        for side in &mut *sides {
            let _events = side.fill(FILLS)?;
            settle(side.queue(), side.queue().marker(&[])?.get())?;
        }
    }
    match sides {
        [untraced, timed]
            if device.vendor == Vendor::Nvidia
                && !(untraced.is_profiled && untraced.has_events) =>
        {
            behind_a_kernel(context, device.handle(), [untraced, timed])
        }
        _ => Ok(()),
    }
}

/// Measures the device's time for the commands, unless they cannot be enqueued soon enough. NVIDIA
/// times only those that have an event, so one queue serves for both sides.
fn behind_a_kernel(
    context: Context<'_>,
    device: Device<'_>,
    [untraced, timed]: [&mut Side<'_>; 2],
) -> Result<()> {
    let spin = context.load_kernel(device, SPIN.to_bytes_with_nul(), c"wavemeter_spin")?;
    let (queue, buffer) = (timed.queue(), timed.buffer);
    let each_ns = |is_timed| {
        let first = queue.launch(spin.get(), (1, 1), &[])?;
        let start = Instant::now();
        let fills = (0..FILLS).map(|_| fill(queue, buffer, &[], is_timed));
        let _events = fills.collect::<Result<Vec<_>>>()?;
        let last = fill(queue, buffer, &[], true)?;
        let was_queued = start.elapsed() < SPINS_FOR;
        settle(queue, last.get())?;
        between(first.get(), last.get()).map(|ns| was_queued.then_some(ns / FILLS))
    };
    if let Some((without, with)) = each_ns(false)?.zip(each_ns(true)?) {
        untraced.commands_ns.push(without);
        timed.commands_ns.push(with);
    }
    Ok(())
}
