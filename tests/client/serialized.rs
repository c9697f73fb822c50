//! Programs whose queues compete for a GPU while each dispatch is counted.

use crate::session::Session;
use crate::stress::roctx;
use crate::{Result, argument};
use opencl3::command_queue::CommandQueue;
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::memory::{Buffer, CL_MEM_READ_WRITE};
use opencl3::types::CL_BLOCKING;
use std::sync::Barrier;
use std::thread;

scenarios!(queues, paused, mutual_wait, leave);

const MODELLED: &str = "kernel void sim_wait(volatile global uint *w) { while (!*w) {} }
                        kernel void sim_set(global uint *w) { *w = 1; }
                        kernel void quick(global uint *w) {}";

fn launch(queue: &CommandQueue, kernel: &Kernel, groups: usize) {
    let mut launch = ExecuteKernel::new(kernel);
    launch
        .set_global_work_size(64 * groups)
        .set_local_work_size(64);
    // SAFETY: the kernel takes no arguments.
    unsafe { launch.enqueue_nd_range(queue) }.unwrap();
}

fn launch_on(queue: &CommandQueue, kernel: &Kernel, word: &Buffer<u32>) -> Result {
    let mut launch = ExecuteKernel::new(kernel);
    // SAFETY: the kernel takes one buffer.
    unsafe {
        launch
            .set_arg(word)
            .set_global_work_size(64)
            .enqueue_nd_range(queue)
    }?;
    Ok(queue.flush()?)
}

/// The empty kernels `k0`, `k1` and so on.
fn numbered_kernels(session: &Session, count: usize) -> Result<Vec<Kernel>> {
    let source: String = (0..count)
        .map(|n| format!("kernel void k{n}() {{}}\n"))
        .collect();
    let program = session.program(&source)?;
    (0..count)
        .map(|n| Ok(Kernel::create(&program, &format!("k{n}"))?))
        .collect()
}

/// `queues THREADS QUEUES_EACH LAUNCHES SEED`: thread `n` launches `k<n>` as `n + 1` groups of 64,
/// on any of its queues. Now and then it waits, fills a buffer, or replaces a queue.
fn queues() -> Result {
    let (threads, queues_each, launches) = (argument(0)?, argument(1)?, argument::<u64>(2)?);
    let mut seeds = fastrand::Rng::with_seed(argument(3)?);
    let session = &Session::new()?;
    let kernels = numbered_kernels(session, threads)?;
    let gate = &Barrier::new(threads);
    thread::scope(|scope| {
        for (n, kernel) in kernels.into_iter().enumerate() {
            let mut random = seeds.fork();
            scope.spawn(move || {
                let mut queues: Vec<_> = (0..queues_each)
                    .map(|_| session.queue(0).unwrap())
                    .collect();
                let mut buffer = words(session, 1024).unwrap();
                gate.wait();
                for _ in 0..launches {
                    let queue = &mut queues[random.usize(..queues_each)];
                    launch(queue, &kernel, n + 1);
                    match random.u8(..24) {
                        0 => queue.finish().unwrap(),
                        1 => *queue = session.queue(0).unwrap(),
                        // SAFETY: the buffer has that many bytes.
                        2 | 3 => drop(
                            unsafe { queue.enqueue_fill_buffer(&mut buffer, &[7], 0, 4096, &[]) }
                                .unwrap(),
                        ),
                        _ => {}
                    }
                }
                queues.iter().for_each(|queue| queue.finish().unwrap());
            });
        }
    });
    Ok(())
}

/// `paused CYCLES`: launches `k0` in each pause and `k1` after it, on two queues, and never waits.
fn paused() -> Result {
    let session = Session::new()?;
    let kernels = numbered_kernels(&session, 2)?;
    let queues = [session.queue(0)?, session.queue(0)?];
    for cycle in 0..argument::<usize>(0)? {
        roctx(c"roctxProfilerPause");
        queues
            .iter()
            .for_each(|queue| launch(queue, &kernels[0], 9));
        roctx(c"roctxProfilerResume");
        launch(&queues[cycle % 2], &kernels[1], 2);
    }
    queues.iter().try_for_each(|queue| Ok(queue.finish()?))
}

fn words(session: &Session, count: usize) -> Result<Buffer<u32>> {
    // SAFETY: no host pointer is given.
    Ok(unsafe {
        Buffer::create(
            &session.context,
            CL_MEM_READ_WRITE,
            count,
            std::ptr::null_mut(),
        )
    }?)
}

/// A queue, a word that is zero, and the kernels `sim_wait`, `sim_set` and `quick`.
fn modelled(session: &Session) -> Result<(CommandQueue, Buffer<u32>, [Kernel; 3])> {
    let (queue, mut word) = (session.queue(0)?, words(session, 1)?);
    // SAFETY: the buffer holds one word.
    unsafe { queue.enqueue_write_buffer(&mut word, CL_BLOCKING, 0, &[0], &[]) }?;
    let program = session.program(MODELLED)?;
    let kernel = |name| Kernel::create(&program, name);
    Ok((
        queue,
        word,
        [kernel("sim_wait")?, kernel("sim_set")?, kernel("quick")?],
    ))
}

/// `sim_wait` can only finish once `sim_set` has run on another queue. `quick` follows both.
fn mutual_wait() -> Result {
    let session = Session::new()?;
    let (first, word, [wait, set, quick]) = modelled(&session)?;
    let second = session.queue(0)?;
    launch_on(&first, &wait, &word)?;
    // Not for correctness: if `sim_set` came first, nothing would wait.
    thread::sleep(std::time::Duration::from_millis(argument(0)?));
    launch_on(&second, &set, &word)?;
    first.finish()?;
    second.finish()?;
    launch_on(&first, &quick, &word)?;
    Ok(first.finish()?)
}

/// `leave HOW`: waits for one `quick`, starts a kernel that never ends with another `quick` behind
/// it, and leaves by `exit` or `_exit`.
fn leave() -> Result {
    let session = Session::new()?;
    let (queue, word, [wait, _, quick]) = modelled(&session)?;
    launch_on(&queue, &quick, &word)?;
    queue.finish()?;
    launch_on(&queue, &wait, &word)?;
    launch_on(&queue, &quick, &word)?;
    match argument::<String>(0)?.as_str() {
        "exit" => std::process::exit(7),
        // SAFETY: it has no preconditions.
        _ => unsafe { libc::_exit(7) },
    }
}
