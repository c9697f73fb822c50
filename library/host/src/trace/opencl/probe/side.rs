//! One side of the probe's comparison: a way to enqueue commands, and what they took.

use std::ptr::null_mut;
use std::time::{Duration, Instant};
use wavemeter_opencl::sys::{CL_COMPLETE, CL_QUEUE_PROFILING_ENABLE};
use wavemeter_opencl::{
    Context, Device, Event, Memory, Owned, Queue, Result, Status, kind, next, wait_list,
};
use wavemeter_recording::HostTime;

/// If our commands take longer, the device is busy with the program's.
const LIMIT: Duration = Duration::from_millis(5);

pub struct Side<'a> {
    queue: Owned<kind::Queue>,
    pub buffer: Memory<'a>,
    pub is_profiled: bool,
    pub has_events: bool,
    /// Round by round: a call's time, and the device's for a command that was queued behind another.
    calls_ns: Vec<u64>,
    pub commands_ns: Vec<u64>,
}

impl<'a> Side<'a> {
    pub fn new(
        context: Context<'_>,
        device: Device<'_>,
        buffer: Memory<'a>,
        is_profiled: bool,
        has_events: bool,
    ) -> Result<Self> {
        let flags = u64::from(is_profiled) * CL_QUEUE_PROFILING_ENABLE;
        Ok(Self {
            queue: context.create_queue(device, flags)?,
            buffer,
            is_profiled,
            has_events,
            calls_ns: Vec::new(),
            commands_ns: Vec::new(),
        })
    }

    pub fn queue(&self) -> Queue<'_> {
        self.queue.get()
    }

    /// Enqueues a round of so many fills.
    pub fn fill(&mut self, count: u64) -> Result<Vec<Owned<kind::Event>>> {
        let (mut events, mut lengths) = (Vec::new(), Vec::new());
        for _ in 0..count {
            let start = HostTime::now();
            let event = fill(self.queue.get(), self.buffer, &[], self.has_events)?;
            lengths.push(HostTime::now().0 - start.0);
            events.push(event);
        }
        lengths.sort_unstable();
        // The longer ones have waited for the program's other threads.
        self.calls_ns.extend(lengths.get(lengths.len() / 8));
        Ok(events)
    }

    /// What this side adds to a call and, if that was measured, to the device's time.
    pub fn cost_over(&self, other: &Self) -> Option<(u64, Option<u64>)> {
        let call_ns = added(&self.calls_ns, &other.calls_ns)?;
        Some((call_ns, added(&self.commands_ns, &other.commands_ns)))
    }
}

/// The median of the rounds' differences. When the scheduler moves a thread, all times change by
/// more than timing costs, so only those of one round can be compared.
fn added(ours: &[u64], theirs: &[u64]) -> Option<u64> {
    let rounds = ours.iter().zip(theirs);
    let mut added = Vec::from_iter(rounds.map(|(ours, theirs)| ours.saturating_sub(*theirs)));
    added.sort_unstable();
    added.get(added.len() / 2).copied()
}

/// The event is null unless one is wanted.
pub fn fill(
    queue: Queue<'_>,
    buffer: Memory<'_>,
    waits: &[Event<'_>],
    wants_event: bool,
) -> Result<Owned<kind::Event>> {
    let (zero, mut event, (count, list)) = (0_u32, Event::NULL, wait_list(waits));
    let place = if wants_event {
        &raw mut event
    } else {
        null_mut()
    };
    // SAFETY: the runtime copies the pattern, and a new event comes with one reference.
    unsafe {
        let pattern = (&raw const zero).cast();
        (next().clEnqueueFillBuffer(queue, buffer, pattern, 4, 0, 4, count, list, place))
            .check()?;
        Ok(Owned::adopt(event))
    }
}

/// Waits for `last`, up to the limit.
pub fn settle(queue: Queue<'_>, last: Event<'_>) -> Result<()> {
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

/// The device's time from the end of one command to the start of another.
pub fn between(first: Event<'_>, last: Event<'_>) -> Result<u64> {
    Ok(last.start_ns()?.saturating_sub(first.end_ns()?))
}

#[test]
fn a_change_of_speed_between_two_sides_is_not_taken_for_the_cost() {
    assert_eq!(added(&[570, 560, 571], &[330, 530, 531]), Some(40));
    assert_eq!(added(&[570], &[]), None);
}
