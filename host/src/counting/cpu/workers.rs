//! Finds a device's worker threads by a roll call: one native kernel for each compute unit. Each
//! holds its thread until all have answered, so that no thread answers twice.

use super::command;
use crate::os::thread_id;
use crate::trace::opencl::api::{self, *};
use parking_lot::{Condvar, Mutex};
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::time::{Duration, Instant};
use wavemeter_perfcounters::{Error, Result};

const CL_DEVICE_MAX_COMPUTE_UNITS: u32 = 0x1002;
const LIMIT: Duration = Duration::from_secs(30);

struct Roll {
    expected: usize,
    caller: u32,
    deadline: Instant,
    present: Mutex<Vec<u32>>,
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
        (self.changed).wait_while_until(&mut present, open, self.deadline);
        present.clone()
    }
}

/// The kernel's ids of the threads that run the commands of `device`.
///
/// # Safety
/// `device` is a live CPU device.
pub unsafe fn find(device: Handle) -> Result<Vec<u32>> {
    let refuse =
        |cause: String| Error::Unavailable(format!("cannot count on this CPU device: {cause}"));
    let failed = |status| {
        refuse(format!(
            "it would not run a native kernel (OpenCL status {status}). \
             Use one that does, such as PoCL's"
        ))
    };
    let query = Functions::clGetDeviceInfo;
    // SAFETY: the caller's promise, and the type of that answer.
    let units = unsafe { api::info::<u32>(query, device, CL_DEVICE_MAX_COMPUTE_UNITS) };
    let roll = Arc::new(Roll {
        expected: units.map_err(failed)? as usize,
        caller: thread_id(),
        deadline: Instant::now() + LIMIT,
        present: Mutex::default(),
        changed: Condvar::new(),
    });
    // SAFETY: the caller's promise.
    unsafe { call(device, &roll) }.map_err(failed)?;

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

unsafe fn call(device: Handle, roll: &Arc<Roll>) -> std::result::Result<(), i32> {
    let mut status = CL_SUCCESS;
    // SAFETY: the device is alive, and each object is checked before it is used.
    unsafe {
        // Never released: a runtime may end its threads with the last context, and start others.
        let context = next().clCreateContext(null(), 1, &device, null(), null_mut(), &mut status);
        if context.is_null() {
            return Err(status);
        }
        let mut queues = Vec::new();
        let called = (0..roll.expected).try_for_each(|_| {
            let queue = next().clCreateCommandQueue(context, device, 0, &mut status);
            queues.push(Some(queue).filter(|queue| !queue.is_null()).ok_or(status)?);
            let roll = Arc::clone(roll);
            command::enqueue(queue, command::wait_list(&[]), move || roll.answer()).map(drop)
        });
        // A release may wait for the queue's command, which waits for those of all other queues.
        queues.iter().for_each(|&queue| _ = next().clFlush(queue));
        queues
            .iter()
            .for_each(|&queue| _ = next().clReleaseCommandQueue(queue));
        called
    }
}
