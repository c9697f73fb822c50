//! The program's threads, and ours.

use super::guard;
use std::cell::Cell;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;

/// How many threads of ours are running.
static OURS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static THREAD_ID: Cell<u32> = const { Cell::new(0) };
    static OTHERS_SYSTEM_NS: Cell<Option<u64>> = const { Cell::new(None) };
}

/// The kernel's id of the calling thread, without a system call.
#[inline]
pub fn thread_id() -> u32 {
    THREAD_ID.with(|id| {
        if id.get() == 0 {
            // SAFETY: it takes no argument. glibc has a function for it only from 2.30 on.
            id.set(unsafe { libc::syscall(libc::SYS_gettid) } as u32);
        }
        id.get()
    })
}

/// The CPU time that one thread has used, which other threads can read.
pub struct ThreadClock(libc::clockid_t);

impl ThreadClock {
    pub fn of_this_thread() -> Option<Self> {
        let mut clock = 0;
        // SAFETY: this thread is alive, and the pointer is to a live local.
        let error = unsafe { libc::pthread_getcpuclockid(libc::pthread_self(), &mut clock) };
        (error == 0).then_some(Self(clock))
    }

    /// `None` once the thread has ended.
    pub fn ns(&self) -> Option<u64> {
        let (tv_sec, tv_nsec) = (0, 0);
        let mut time = libc::timespec { tv_sec, tv_nsec };
        // SAFETY: the pointer is to a live local.
        let is_read = unsafe { libc::clock_gettime(self.0, &mut time) } == 0;
        is_read.then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    }
}

/// The system time that all other threads have used since this one last asked; 0 at first.
pub fn others_system_ns() -> u64 {
    let [all, own] = [libc::RUSAGE_SELF, libc::RUSAGE_THREAD].map(|whose| {
        // SAFETY: the struct is plain data, and the pointer is to a live local.
        let time = unsafe {
            let mut usage = std::mem::zeroed();
            libc::getrusage(whose, &mut usage);
            usage.ru_stime
        };
        time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000
    });
    let now = all.saturating_sub(own);
    let before = OTHERS_SYSTEM_NS.get().unwrap_or(now);
    // The kernel splits CPU time by its ticks, so the difference can step back.
    OTHERS_SYSTEM_NS.set(Some(now.max(before)));
    now.saturating_sub(before)
}

/// The one thread of a forked child has a new id, and is not one of ours.
pub fn forget_threads() {
    THREAD_ID.set(0);
    OTHERS_SYSTEM_NS.set(None);
    OURS.store(0, Relaxed);
}

/// Starts a thread with every signal blocked, so that the program's signals stay its own.
///
/// Join or drop the handle before exit: ThreadSanitizer takes a finished thread for a leak. A
/// thread that waits without end must ask [`outlived_the_program`] a few times a second.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> std::io::Result<JoinHandle<()>> {
    // SAFETY: the sets are plain data, and the caller's mask is put back.
    unsafe {
        let (mut all, mut own) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut own);
        let thread = std::thread::Builder::new().name(name.into());
        let spawned = thread.spawn(|| {
            OURS.fetch_add(1, Relaxed);
            guard((), body);
            OURS.fetch_sub(1, Relaxed);
        });
        libc::pthread_sigmask(libc::SIG_SETMASK, &own, std::ptr::null_mut());
        spawned
    }
}

/// Whether only our threads are left. A process whose main thread calls `pthread_exit` ends with
/// its last thread, so ours must then return. This opens no descriptor.
pub fn outlived_the_program() -> bool {
    // A main thread that has ended has no executable any more, and still has its entry in `task`.
    let has_ended = || std::fs::read_link("/proc/self/exe").is_err();
    const SELF_PARENT_AND_MAIN: u64 = 3;
    let entries = || std::fs::metadata("/proc/self/task").map(|folder| folder.nlink());
    has_ended()
        && entries().is_ok_and(|entries| entries <= OURS.load(Relaxed) + SELF_PARENT_AND_MAIN)
}
