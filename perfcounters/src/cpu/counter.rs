//! One perf event, summed over a set of this process's threads.

use super::PerfEvent;
use perf_event_open_sys::{bindings, perf_event_open};
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::FromRawFd;

const PARANOID: &str = "/proc/sys/kernel/perf_event_paranoid";

/// Why an event has no value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot count {event}: {cause}")]
pub struct Error {
    pub event: &'static str,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Cause {
    #[error(
        "this machine has no such counter, as is usual in a virtual machine. \
         Use task-clock or page-faults"
    )]
    Absent,
    #[error(
        "kernel.perf_event_paranoid is {level}. \
         Run `sudo sysctl kernel.perf_event_paranoid={needed}`"
    )]
    Paranoid { level: i32, needed: i32 },
    #[error(
        "a security policy forbids perf_event_open. \
         In a container, add the capability PERFMON (`docker run --cap-add PERFMON`)"
    )]
    Forbidden,
    #[error("it needs an open file for each of the device's threads. Raise `ulimit -n`")]
    TooManyFiles,
    #[error(
        "it had a register for only part of the time. \
         Ask for fewer hardware events, or stop other users of perf"
    )]
    Multiplexed,
    #[error("perf_event failed: {}", io::Error::from_raw_os_error(*.0))]
    System(i32),
}

impl PerfEvent {
    /// Whether this process may count the event on this machine.
    pub fn probe(&self) -> Result<(), Error> {
        ThreadCounter::open(self, &[0]).map(drop)
    }

    /// Other events are counted in user mode only, which needs less privilege and gives every
    /// user the same figures. A context switch happens in the kernel, and would then read 0.
    fn needs_kernel_mode(&self) -> bool {
        self.name == "context-switches"
    }
}

/// An event's totals since its counter was opened.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    count: u64,
    /// Nanoseconds for which a thread ran while the event had no register.
    missed_ns: u64,
}

/// Counts from the moment it is opened. A window is the difference of two readings, so any number
/// of windows share it and none has to start or stop it.
pub struct ThreadCounter {
    event: &'static str,
    files: Vec<File>,
}

impl ThreadCounter {
    /// `threads` are the kernel's thread ids; 0 is the caller.
    pub fn open(event: &PerfEvent, threads: &[u32]) -> Result<Self, Error> {
        let files = threads.iter().map(|&thread| open(event, thread));
        let files = files.collect::<io::Result<_>>().map_err(|error| Error {
            event: event.name,
            cause: explain(event, &error, paranoia()),
        })?;
        let event = event.name;
        Ok(Self { event, files })
    }

    pub fn read(&self) -> Result<Reading, Error> {
        let mut total = Reading::default();
        for mut file in &self.files {
            let mut words = [[0; 8]; 3];
            let read = file.read_exact(words.as_flattened_mut());
            read.map_err(|error| self.error(system(&error)))?;
            let [count, enabled_ns, running_ns] = words.map(u64::from_ne_bytes);
            total.count += count;
            total.missed_ns += enabled_ns.saturating_sub(running_ns);
        }
        Ok(total)
    }

    /// The count since `start`. Where `perf` would scale a partial count up, this refuses it.
    pub fn since(&self, start: Reading) -> Result<u64, Error> {
        let end = self.read()?;
        if end.missed_ns > start.missed_ns {
            return Err(self.error(Cause::Multiplexed));
        }
        Ok(end.count.saturating_sub(start.count))
    }

    fn error(&self, cause: Cause) -> Error {
        let event = self.event;
        Error { event, cause }
    }
}

fn open(event: &PerfEvent, thread: u32) -> io::Result<File> {
    let times = bindings::PERF_FORMAT_TOTAL_TIME_ENABLED | bindings::PERF_FORMAT_TOTAL_TIME_RUNNING;
    let mut attributes = bindings::perf_event_attr::default();
    attributes.size = size_of_val(&attributes) as u32;
    attributes.type_ = event.kind;
    attributes.config = event.config;
    attributes.read_format = times.into();
    attributes.set_exclude_kernel((!event.needs_kernel_mode()).into());
    attributes.set_exclude_hv(1);
    let (any_cpu, no_group, flags) = (-1, -1, bindings::PERF_FLAG_FD_CLOEXEC.into());
    // SAFETY: the attributes are initialised and state their own size.
    match unsafe { perf_event_open(&mut attributes, thread as i32, any_cpu, no_group, flags) } {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        descriptor => Ok(unsafe { File::from_raw_fd(descriptor) }),
    }
}

fn paranoia() -> Option<i32> {
    fs::read_to_string(PARANOID).ok()?.trim().parse().ok()
}

fn explain(event: &PerfEvent, error: &io::Error, paranoia: Option<i32>) -> Cause {
    let needed = if event.needs_kernel_mode() { 1 } else { 2 };
    match (error.raw_os_error(), paranoia) {
        (Some(libc::ENOENT | libc::ENODEV | libc::EOPNOTSUPP), _) => Cause::Absent,
        (Some(libc::EACCES), Some(level)) if level > needed => Cause::Paranoid { level, needed },
        (Some(libc::EACCES | libc::EPERM), _) => Cause::Forbidden,
        (Some(libc::EMFILE), _) => Cause::TooManyFiles,
        _ => system(error),
    }
}

fn system(error: &io::Error) -> Cause {
    Cause::System(error.raw_os_error().unwrap_or(libc::EIO))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cpu::EVENTS;

    #[test]
    fn a_refusal_names_the_level_that_the_event_needs() {
        let refusal = |name: &str, errno, level| {
            let event = EVENTS.iter().find(|event| event.name == name).unwrap();
            explain(event, &io::Error::from_raw_os_error(errno), Some(level))
        };
        let paranoid = |level, needed| Cause::Paranoid { level, needed };
        assert_eq!(refusal("page-faults", libc::EACCES, 3), paranoid(3, 2));
        assert_eq!(refusal("context-switches", libc::EACCES, 2), paranoid(2, 1));
        assert_eq!(refusal("page-faults", libc::EACCES, 2), Cause::Forbidden);
        assert_eq!(refusal("page-faults", libc::EPERM, 3), Cause::Forbidden);
        assert_eq!(refusal("cycles", libc::ENOENT, 2), Cause::Absent);
    }

    #[test]
    fn a_count_with_a_gap_is_refused() {
        let (reader, mut writer) = io::pipe().unwrap();
        let files = vec![std::os::fd::OwnedFd::from(reader).into()];
        let event = "cycles";
        let counter = ThreadCounter { event, files };
        let readings = [[10u64, 100, 90], [25, 200, 190], [40, 300, 250]];
        for word in readings.as_flattened() {
            io::Write::write_all(&mut writer, &word.to_ne_bytes()).unwrap();
        }
        let start = counter.read().unwrap();
        assert_eq!(counter.since(start), Ok(15));
        assert_eq!(counter.since(start).unwrap_err().cause, Cause::Multiplexed);
    }
}
