//! Finds a device's worker threads by a roll call: one native kernel for each compute unit. Each
//! holds its thread until all have answered, so that no thread answers twice.

use super::command;
use crate::os::thread_id;
use std::sync::Arc;
use std::time::{Duration, Instant};
use wavemeter_locks::{Condvar, Mutex, rank};
use wavemeter_opencl::{Device, Status};
use wavemeter_perfcounters::{Error, Result};

const LIMIT: Duration = Duration::from_secs(30);

struct Roll {
    expected: usize,
    caller: u32,
    deadline: Instant,
    present: Mutex<rank::RollCall, Vec<u32>>,
    changed: Condvar,
}

impl Roll {
    fn answer(&self) {
        self.present.lock().push(thread_id());
        self.changed.notify_all();
        self.wait();
    }

    /// Who has answered by the time that everyone has, or that there is no point in waiting.
    fn wait(&self) -> Vec<u32> {
        let mut present = self.present.lock();
        let open = |ids: &mut Vec<u32>| ids.len() < self.expected && !ids.contains(&self.caller);
        let left = self.deadline.saturating_duration_since(Instant::now());
        self.changed.wait_while(&mut present, left, open);
        present.clone()
    }
}

/// The kernel's ids of the threads that run the commands of the CPU `device`.
pub fn find(device: Device<'_>) -> Result<Vec<u32>> {
    let refuse =
        |cause: String| Error::Unavailable(format!("cannot count on this CPU device: {cause}"));
    let failed = |Status(status)| {
        refuse(format!(
            "it would not run a native kernel (OpenCL status {status}). \
             Use one that does, such as PoCL's"
        ))
    };
    let roll = Arc::new(Roll {
        expected: device.compute_units().map_err(failed)? as usize,
        caller: thread_id(),
        deadline: Instant::now() + LIMIT,
        present: Mutex::default(),
        changed: Condvar::default(),
    });
    call(device, &roll).map_err(failed)?;

    let (present, expected) = (roll.wait(), roll.expected);
    if present.contains(&roll.caller) {
        return Err(refuse(
            "it runs commands on the program's own threads. \
             Use one with worker threads, such as PoCL's default device"
                .into(),
        ));
    }
    if Instant::now() >= roll.deadline {
        return Err(refuse(format!(
            "its {expected} threads were not all free within {LIMIT:?}. \
             Create the counters while the device is idle"
        )));
    }
    Ok(present)
}

fn call(device: Device<'_>, roll: &Arc<Roll>) -> wavemeter_opencl::Result<()> {
    // Never released: a runtime may end its threads with the last context, and start others.
    let context = device.create_context()?.leak();
    let mut queues = Vec::new();
    let called = (0..roll.expected).try_for_each(|_| {
        let queue = queues.push_mut(context.create_queue(device, 0)?);
        let roll = Arc::clone(roll);
        command::enqueue(queue.get(), &[], move || roll.answer()).map(drop)
    });
    // A release may wait for the queue's command, which waits for those of all other queues.
    queues.iter().for_each(|queue| _ = queue.get().flush());
    called
}
