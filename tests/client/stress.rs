//! Launch storms for the stress tests.

use crate::session::Session;
use crate::{Result, argument};
use opencl3::command_queue::CommandQueue;
use opencl3::kernel::{ExecuteKernel, Kernel};
use rustix::process::{Resource, Rlimit, setrlimit};
use std::ffi::CStr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{fs, thread};

scenarios!(crowd, endless, memory, pausing);

const THREADS: usize = 3;

/// An empty kernel with a queue of its own.
struct Launcher {
    queue: CommandQueue,
    kernel: Kernel,
}

impl Launcher {
    fn new(session: &Session, name: &str) -> Result<Self> {
        let kernel = session.kernel(&format!("kernel void {name}() {{}}"), name)?;
        let queue = session.queue(0)?;
        Ok(Self { queue, kernel })
    }

    fn enqueue(&self, count: u64) {
        for _ in 0..count {
            let mut launch = ExecuteKernel::new(&self.kernel);
            // SAFETY: the kernel takes no arguments.
            unsafe { launch.set_global_work_size(1).enqueue_nd_range(&self.queue) }.unwrap();
        }
    }

    fn run(&self, count: u64) {
        self.enqueue(count);
        self.queue.finish().unwrap();
    }
}

fn storm_launchers(session: &Session) -> Result<Vec<Launcher>> {
    (0..THREADS)
        .map(|_| Launcher::new(session, "storm"))
        .collect()
}

/// `endless SEED`: prints its pid, then `begin N` before and `done N` after each batch.
fn endless() -> Result {
    println!("{}", std::process::id());
    let mut seeds = fastrand::Rng::with_seed(argument(0)?);
    let launchers = storm_launchers(&Session::new()?)?;
    thread::scope(|scope| {
        for launcher in launchers {
            let mut random = seeds.fork();
            scope.spawn(move || {
                loop {
                    let batch = random.u64(1..200);
                    println!("begin {batch}");
                    launcher.run(batch);
                    println!("done {batch}");
                }
            });
        }
    });
    Ok(())
}

/// `crowd ROUNDS ROOM`: in each round, new threads launch at changing sizes while the process forks.
/// No file may grow beyond ROOM bytes. Prints the launches.
fn crowd() -> Result {
    const THREADS: u64 = 32;
    const BATCH: u64 = 300;
    let (rounds, room): (u64, u64) = (argument(0)?, argument(1)?);
    let session = Session::new()?;
    let program = session.program("kernel void storm(uint unused) {}")?;
    let launch = |thread: u64, launches| {
        let (kernel, queue) = (Kernel::create(&program, "storm"), session.queue(0));
        let (kernel, queue) = (kernel.unwrap(), queue.unwrap());
        for number in 0..launches {
            let mut launch = ExecuteKernel::new(&kernel);
            let items = 1 + (thread + number / 100) as usize % 3;
            launch.set_global_work_size(items).set_local_work_size(1);
            // SAFETY: that is the kernel's one argument.
            unsafe { launch.set_arg(&0u32).enqueue_nd_range(&queue) }.unwrap();
        }
        queue.finish().unwrap();
    };
    // The runtime writes its compiled kernel to a file.
    launch(0, 1);
    let limit = Rlimit {
        current: Some(room),
        maximum: None,
    };
    setrlimit(Resource::Fsize, limit)?;
    for _ in 0..rounds {
        thread::scope(|scope| {
            for thread in 0..THREADS {
                scope.spawn(move || launch(thread, BATCH));
            }
            // SAFETY: the child only asks the loader for its list, and ends at once.
            unsafe {
                let mut status = -1;
                match libc::fork() {
                    0 => libc::_exit(opencl3::platform::get_platforms().is_err().into()),
                    child => libc::waitpid(child, &mut status, 0),
                };
                assert_eq!(status, 0);
            }
        });
    }
    println!("{}", 1 + rounds * THREADS * BATCH);
    Ok(())
}

/// `memory LAUNCHES`: prints the peak resident KiB after a tenth of them, and after all.
fn memory() -> Result {
    const BATCH: u64 = 100;
    let batches = argument::<u64>(0)? / BATCH;
    let launcher = Launcher::new(&Session::new()?, "storm")?;
    launcher.run(BATCH);
    // Forget the compiler's peak, which would hide growth below it.
    fs::write("/proc/self/clear_refs", "5")?;
    for done in 2..=batches {
        launcher.run(BATCH);
        if done == batches / 10 || done == batches {
            let status = fs::read_to_string("/proc/self/status")?;
            let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
            println!("{}", peak.ok_or("no VmHWM")?.trim_end_matches("kB").trim());
        }
    }
    Ok(())
}

/// Calls roctx's pause or resume for the whole process.
pub fn roctx(name: &CStr) {
    // SAFETY: both functions have the type `int (uint64_t thread)`.
    let function: Option<extern "C" fn(u64) -> i32> =
        unsafe { std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr())) };
    assert_eq!(function.expect("a profiler is attached")(0), 0);
}

/// `pausing SEED CYCLES`: during a storm, launches `hidden` in each pause and `shown` after it,
/// without waiting for either. Prints the storm's launches.
fn pausing() -> Result {
    let mut random = fastrand::Rng::with_seed(argument(0)?);
    let cycles: u64 = argument(1)?;
    let session = Session::new()?;
    let hidden = Launcher::new(&session, "hidden")?;
    let shown = Launcher::new(&session, "shown")?;
    let launchers = storm_launchers(&session)?;
    let over = &AtomicBool::new(false);
    let storm = |launcher: Launcher| {
        let batches = (0..).take_while(|_| !over.load(Relaxed));
        batches.map(|_| launcher.run(20)).count() * 20
    };
    let launched: usize = thread::scope(|scope| {
        let spawn = |launcher| scope.spawn(move || storm(launcher));
        let storms = Vec::from_iter(launchers.into_iter().map(spawn));
        for _ in 0..cycles {
            for (switch, launcher) in [
                (c"roctxProfilerPause", &hidden),
                (c"roctxProfilerResume", &shown),
            ] {
                roctx(switch);
                launcher.enqueue(1);
                thread::sleep(Duration::from_micros(random.u64(0..1000)));
            }
        }
        over.store(true, Relaxed);
        storms.into_iter().map(|storm| storm.join().unwrap()).sum()
    });
    hidden.run(0);
    shown.run(0);
    println!("{launched}");
    Ok(())
}
