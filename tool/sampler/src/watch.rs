//! The sampler's loop: finds threads, and looks at each in turn.

use crate::blocked::Task;
use crate::budget::{Budget, INTERVALS_NS};
use crate::process::{Process, Shared};
use crate::thread::Thread;
use crate::{MS, Options, Writer, now, perf};
use rustix::time::{ClockId, clock_gettime};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::PipeReader;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

const FLUSH_NS: u64 = 500 * MS;
/// These keep us within the limits on descriptors and on locked memory.
const MAX_PROCESSES: usize = 256;
const MAX_THREADS_WITH_FILES: usize = 128;
const MAX_RINGS: usize = 96;

struct Watch {
    processes: BTreeMap<u32, (Process, BTreeMap<u32, Thread>)>,
    shared: Shared,
    searched: u64,
    /// `/proc/loadavg`, and the machine's latest pid, with which it ends.
    load: Option<File>,
    latest_pid: Vec<u8>,
}

/// Samples until `stop` can be read, and then calls `done` before the slow part of closing down.
pub fn run(pid: u32, options: Options, stop: &PipeReader, done: impl FnOnce()) {
    let Ok(writer) = Writer::create(&options.path, options.max_bytes) else {
        return;
    };
    let fixed = options.interval.map(|it| it.as_nanos() as u64);
    let cores = std::thread::available_parallelism().map_or(1, |it| it.get() as u64);
    // A machine's first use of perf_event takes some tens of milliseconds, in which nothing is seen.
    let (mut spent, budget) = (cpu_ns(), Budget::new(cores, perf::interrupt_ns()));
    let started = now();
    let mut watch = Watch {
        processes: [(pid, (Process::new(pid, started), BTreeMap::new()))].into(),
        shared: Shared {
            files: Default::default(),
            writer,
            budget,
            interval: fixed.unwrap_or(INTERVALS_NS[0]),
            is_fixed: fixed.is_some(),
            spare_rings: MAX_RINGS,
            is_perf_refused: false,
        },
        searched: started,
        load: File::open("/proc/loadavg").ok(),
        latest_pid: Vec::new(),
    };
    let (mut next_search, mut flushed) = (0, started);
    loop {
        let time = now();
        if (options.is_paused)() {
            watch.forget_threads();
            (watch.searched, next_search) = (time, 0);
            watch.latest_pid.clear();
        } else {
            let pause = ((time - started) / 8).min(10 * watch.shared.interval);
            if time >= next_search && watch.may_have_news(time, 4 * pause) {
                watch.search(time);
                next_search = time + pause;
            }
            watch.look(|_, thread| thread.is_due(time), true);
        }
        if time - flushed > FLUSH_NS {
            flushed = time;
            if watch.shared.writer.flush().is_err() {
                return;
            }
        }
        let work = cpu_ns() - spent;
        spent += work;
        let wanted = watch.shared.budget.end_tick(time - started, work);
        let thinned = (watch.shared.writer.least_ns() / 2).min(1000 * MS);
        let interval = fixed.unwrap_or(wanted.max(thinned));
        watch.shared.interval = interval.max(1);
        // Even ticks could fall in step with the program's own rhythm.
        if watch.wait(time + fastrand::u64(interval / 2..=interval / 2 * 3), stop) {
            break;
        }
    }
    if !(options.is_paused)() {
        watch.look(|_, _| true, true);
    }
    for thread in watch
        .processes
        .values_mut()
        .flat_map(|it| it.1.values_mut())
    {
        thread.finish(&mut watch.shared);
    }
    _ = watch.shared.writer.flush();
    done();
}

fn cpu_ns() -> u64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as u64 * 1000 * MS + time.tv_nsec as u64
}

impl Watch {
    /// A search is of no use until some thread is created. Some containers make up the latest pid,
    /// so it is trusted only for `trusted_ns`.
    fn may_have_news(&mut self, time: u64, trusted_ns: u64) -> bool {
        let mut text = [0; 128];
        let length = self.load.as_ref().map(|it| it.read_at(&mut text, 0));
        let text = &text[..length.and_then(Result::ok).unwrap_or(0)];
        let pid = text.rsplit(|it| *it == b' ').next().unwrap_or_default();
        let has_changed = std::mem::replace(&mut self.latest_pid, pid.into()) != pid;
        has_changed || pid.is_empty() || time - self.searched > trusted_ns
    }

    /// Finds new threads and children. A process that has been found is kept when its parent ends.
    fn search(&mut self, time: u64) {
        let recent_ns = time - std::mem::replace(&mut self.searched, time);
        let mut count: usize = self.processes.values().map(|it| it.1.len()).sum();
        let mut pids = Vec::from_iter(self.processes.keys().copied());
        while let Some(pid) = pids.pop() {
            let Ok(entries) = std::fs::read_dir(format!("/proc/{pid}/task")) else {
                self.processes
                    .retain(|its, (_, threads)| *its != pid || !threads.is_empty());
                continue;
            };
            let new = || (Process::new(pid, time), BTreeMap::new());
            let (_, threads) = self.processes.entry(pid).or_insert_with(new);
            let mut children = String::new();
            for thread in entries.filter_map(|it| it.ok()?.file_name().to_str()?.parse().ok()) {
                let new = || {
                    count += 1;
                    let task = Task::new(pid, thread, count <= MAX_THREADS_WITH_FILES);
                    Thread::new(task, time, recent_ns)
                };
                if threads.entry(thread).or_insert_with(new).may_have_forked() {
                    let path = format!("/proc/{pid}/task/{thread}/children");
                    children += &std::fs::read_to_string(path).unwrap_or_default();
                }
            }
            let children = children.split_whitespace().flat_map(str::parse);
            let room = MAX_PROCESSES.saturating_sub(self.processes.len() + pids.len());
            pids.extend(
                children
                    .filter(|it| !self.processes.contains_key(it))
                    .take(room),
            );
        }
    }

    fn look(&mut self, is_chosen: impl Fn(&Process, &Thread) -> bool, is_tick: bool) {
        for (process, threads) in self.processes.values_mut() {
            threads.retain(|_, thread| {
                let goes_on =
                    !is_chosen(process, thread) || thread.look(is_tick, process, &mut self.shared);
                if !goes_on {
                    thread.finish(&mut self.shared);
                }
                goes_on
            });
        }
    }

    fn forget_threads(&mut self) {
        for (_, threads) in self.processes.values_mut() {
            for mut thread in std::mem::take(threads).into_values() {
                thread.finish(&mut self.shared);
            }
        }
    }

    /// Takes urgent samples until `deadline`. True if it is time to stop.
    fn wait(&mut self, deadline: u64, stop: &PipeReader) -> bool {
        let mut dead = Vec::new();
        loop {
            let rings = self.processes.values().flat_map(|(process, threads)| {
                threads.values().flat_map(|it| it.urgent_rings(process))
            });
            let descriptors = [stop.as_raw_fd()].into_iter().chain(rings);
            let mut polled =
                Vec::from_iter(descriptors.filter(|it| !dead.contains(it)).map(|fd| {
                    let (events, revents) = (libc::POLLIN, 0);
                    libc::pollfd {
                        fd,
                        events,
                        revents,
                    }
                }));
            let left = deadline.saturating_sub(now());
            let limit = libc::timespec {
                tv_sec: (left / (1000 * MS)) as _,
                tv_nsec: (left % (1000 * MS)) as _,
            };
            // SAFETY: the pointers are to live values, and the length is the list's.
            let ready = unsafe {
                libc::ppoll(
                    polled.as_mut_ptr(),
                    polled.len() as _,
                    &limit,
                    std::ptr::null(),
                )
            };
            if polled[0].revents != 0 || ready <= 0 || left == 0 {
                return polled[0].revents != 0;
            }
            polled.retain(|it| it.revents != 0);
            dead.extend(
                polled
                    .iter()
                    .filter(|it| it.revents != libc::POLLIN)
                    .map(|it| it.fd),
            );
            let is_ready = |fd| polled.iter().any(|it| it.fd == fd);
            self.look(|process, it| it.urgent_rings(process).any(is_ready), false);
        }
    }
}
