//! Finds a device's worker threads by a roll call: one native kernel for each compute unit. Each
//! holds its thread until all have answered, so that no thread answers twice.

use super::command;
use crate::os::thread_id;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use wavemeter_locks::{Condvar, Mutex, rank};
use wavemeter_opencl::sys::{CL_DEVICE_EXECUTION_CAPABILITIES, CL_EXEC_NATIVE_KERNEL};
use wavemeter_opencl::{Device, Status};
use wavemeter_perfcounters::{Error, Result};

const LIMIT: Duration = Duration::from_secs(30);
/// A process that uses no CPU for this long has no busy worker left to wait for.
const QUIET: Duration = Duration::from_secs(1);
const OWN_THREADS: &str = "it runs commands on the program's own threads. \
    Use one with worker threads, such as PoCL's default device";

struct Roll {
    expected: usize,
    caller: u32,
    deadline: Instant,
    /// Changed only under the lock. A late answer may come from a thread that has answered before.
    is_over: AtomicBool,
    present: Mutex<rank::RollCall, Vec<u32>>,
    changed: Condvar,
}

impl Roll {
    fn answer(&self) {
        let mut present = self.present.lock();
        present.extend((!self.is_over.load(Relaxed)).then(thread_id));
        drop(present);
        self.changed.notify_all();
        self.wait();
    }

    /// Who has answered by the time that everyone has, or that there is no point in waiting.
    fn wait(&self) -> Vec<u32> {
        let mut present = self.present.lock();
        let open = |ids: &mut Vec<u32>| ids.len() < self.expected && !ids.contains(&self.caller);
        while !self.is_over.load(Relaxed) {
            let before = cpu_time();
            if self.changed.wait_while(&mut present, QUIET, |ids| {
                open(ids) && !self.is_over.load(Relaxed)
            }) || cpu_time() - before < QUIET / 1000
                || Instant::now() > self.deadline
            {
                self.is_over.store(true, Relaxed);
                self.changed.notify_all();
            }
        }
        present.clone()
    }
}

/// Of all threads of the process.
fn cpu_time() -> Duration {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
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
    // rusticl has no function for native kernels, so the loader would jump to address 0.
    let runs: u64 = device
        .info(CL_DEVICE_EXECUTION_CAPABILITIES)
        .map_err(failed)?;
    if runs & CL_EXEC_NATIVE_KERNEL == 0 {
        return Err(refuse(
            "it runs no native kernels. Use one that does, such as PoCL's".into(),
        ));
    }
    // Intel's pool is one thread short, and borrows whichever thread of the program waits.
    let platform = device.platform().and_then(|platform| platform.name());
    if platform.is_ok_and(|name| name.starts_with("Intel")) {
        return Err(refuse(OWN_THREADS.into()));
    }
    let roll = Arc::new(Roll {
        expected: device.compute_units().map_err(failed)? as usize,
        caller: thread_id(),
        deadline: Instant::now() + LIMIT,
        is_over: AtomicBool::new(false),
        present: Mutex::default(),
        changed: Condvar::default(),
    });
    call(device, &roll).map_err(failed)?;

    let (present, expected) = (roll.wait(), roll.expected);
    if present.contains(&roll.caller) {
        return Err(refuse(OWN_THREADS.into()));
    }
    if present.len() < expected {
        return Err(refuse(format!(
            "only {} of its {expected} threads were free. \
             Create the counters while the device is idle",
            present.len()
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
