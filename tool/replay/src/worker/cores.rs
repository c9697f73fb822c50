//! Keeps a CPU device's threads on cores of their own while launches are timed.
//!
//! The scheduler may wake two of them on one core, and leave them there for seconds. Two replays of
//! one capture would then differ by more than most changes to a kernel do.

use rustix::process::Pid;
use rustix::thread::{CpuSet, gettid, sched_getaffinity, sched_setaffinity};
use std::cmp::Reverse;

/// Shares the cores that this thread may use among the `count` other threads that have run most.
/// A thread that cannot be moved only makes the times noisier.
pub fn part_threads(count: usize) {
    let Ok(allowed) = sched_getaffinity(None) else {
        return;
    };
    let tasks = std::fs::read_dir("/proc/self/task").into_iter().flatten();
    let mut threads = Vec::from_iter(tasks.filter_map(|task| {
        let task = task.ok()?;
        let thread = Pid::from_raw(task.file_name().to_str()?.parse().ok()?)?;
        let accounts = std::fs::read_to_string(task.path().join("schedstat")).ok()?;
        let ran_ns: u64 = accounts.split(' ').next()?.parse().ok()?;
        (thread != gettid()).then_some((thread, ran_ns))
    }));
    threads.sort_by_key(|(_, ran_ns)| Reverse(*ran_ns));
    threads.truncate(count);
    for ((thread, _), cores) in threads.iter().zip(shares(&allowed, threads.len())) {
        _ = sched_setaffinity(Some(*thread), &cores);
    }
}

/// Cuts `allowed` into so many parts, or into none if there are too few cores.
fn shares(allowed: &CpuSet, parts: usize) -> Vec<CpuSet> {
    let cores = Vec::from_iter((0..CpuSet::MAX_CPU).filter(|it| allowed.is_set(*it)));
    if !(1..=cores.len()).contains(&parts) {
        return Vec::new();
    }
    let mut shares = vec![CpuSet::new(); parts];
    for (at, core) in cores.iter().enumerate() {
        shares[at * parts / cores.len()].set(*core);
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_thread_gets_its_own_part_of_the_allowed_cores() {
        let mut allowed = CpuSet::new();
        [2, 3, 8, 9, 10].into_iter().for_each(|it| allowed.set(it));
        let parted = |parts| {
            let cores = |set: CpuSet| Vec::from_iter((0..16).filter(|it| set.is_set(*it)));
            Vec::from_iter(shares(&allowed, parts).into_iter().map(cores))
        };
        assert_eq!(parted(1), [[2, 3, 8, 9, 10]]);
        assert_eq!(parted(2), [&[2, 3, 8][..], &[9, 10]]);
        assert_eq!(parted(5), [[2], [3], [8], [9], [10]]);
        assert!(parted(0).is_empty() && parted(6).is_empty());
    }
}
