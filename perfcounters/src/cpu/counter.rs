//! One perf event, summed over a set of this process's threads.

use super::PerfEvent;
use super::descriptor::{Descriptor, Readings};
use std::{fs, io};
use wavemeter_locks::{Mutex, rank};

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

/// An event's totals since its descriptors were opened.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    count: u64,
    /// Nanoseconds for which a thread ran while the event had no register.
    missed_ns: u64,
    /// How often the descriptors had been opened anew.
    generation: u32,
}

impl Reading {
    /// Adds one thread, which has a descriptor for each kind of core. Together they should have had
    /// a register for all the time that the first was enabled.
    fn add(&mut self, kinds: &[Readings]) {
        let running_ns = kinds.iter().map(|kind| kind.running_ns).sum();
        let enabled_ns = kinds.first().map_or(0, |kind| kind.enabled_ns);
        self.count += kinds.iter().map(|kind| kind.count).sum::<u64>();
        self.missed_ns += enabled_ns.saturating_sub(running_ns);
    }

    /// Where `perf` would scale a partial count up, this refuses it.
    fn since(self, start: Self) -> Result<u64, Cause> {
        match self.missed_ns > start.missed_ns {
            true => Err(Cause::Multiplexed),
            false => Ok(self.count.saturating_sub(start.count)),
        }
    }
}

/// Counts from the moment it is opened. A window is the difference of two readings, so any number
/// of windows share it and none has to start or stop it.
pub struct ThreadCounter {
    event: PerfEvent,
    threads: Vec<u32>,
    files: Mutex<rank::PerfFiles, Files>,
}

struct Files {
    /// For each thread and kind of core, the one that was opened last coming first.
    descriptors: Vec<Vec<Descriptor>>,
    generation: u32,
}

impl Files {
    fn read(&self) -> Option<Reading> {
        let mut reading = Reading {
            generation: self.generation,
            ..Reading::default()
        };
        for thread in &self.descriptors {
            let mut kinds = [Readings::default(); CORE_KINDS.len()];
            for (totals, descriptor) in kinds.iter_mut().zip(thread) {
                *totals = descriptor.read()?;
            }
            reading.add(&kinds);
        }
        Some(reading)
    }
}

impl ThreadCounter {
    /// `threads` are the kernel's thread ids; 0 is the caller.
    pub fn open(event: &PerfEvent, threads: &[u32]) -> Result<Self, Error> {
        let descriptors = open(event, threads)?;
        Ok(Self {
            event: *event,
            threads: threads.into(),
            files: Mutex::new(Files {
                descriptors,
                generation: 0,
            }),
        })
    }

    /// Opens the event anew if the program has closed a descriptor of it.
    pub fn read(&self) -> crate::Result<Reading> {
        let mut files = self.files.lock();
        if let Some(reading) = files.read() {
            return Ok(reading);
        }
        files.descriptors = open(&self.event, &self.threads)?;
        files.generation += 1;
        files.read().ok_or_else(|| self.closed())
    }

    /// The count since `start`.
    pub fn since(&self, start: Reading) -> crate::Result<u64> {
        let end = self.files.lock().read();
        let end = end.filter(|end| end.generation == start.generation);
        let count = end.ok_or_else(|| self.closed())?.since(start);
        let event = self.event.name;
        Ok(count.map_err(|cause| Error { event, cause })?)
    }

    fn closed(&self) -> crate::Error {
        crate::Error::Unavailable(format!(
            "the program closed the descriptors of {} while it was being counted",
            self.event.name
        ))
    }
}

/// Intel's hybrid CPUs have separate counters in each kind of core. A hardware event that names
/// none counts on the first kind only.
const CORE_KINDS: [&str; 2] = ["cpu_core", "cpu_atom"];

/// The configs that together count `event`. `pmu` gives the number of a kind of core.
fn configs(event: &PerfEvent, pmu: impl Fn(&str) -> Option<u64>) -> Vec<u64> {
    let on_kind = |kind| Some(pmu(kind).filter(|_| event.is_hardware())? << 32 | event.config);
    let configs: Option<_> = CORE_KINDS.into_iter().map(on_kind).collect();
    configs.unwrap_or(vec![event.config])
}

fn open(event: &PerfEvent, threads: &[u32]) -> Result<Vec<Vec<Descriptor>>, Error> {
    let configs = configs(event, |kind| {
        number_in(&format!("/sys/bus/event_source/devices/{kind}/type"))
    });
    let on_thread = |&thread| {
        let open =
            |&config| Descriptor::open(event.kind, config, event.needs_kernel_mode(), thread);
        let mut kinds = configs.iter().map(open).collect::<io::Result<Vec<_>>>()?;
        kinds.reverse();
        Ok(kinds)
    };
    let opened = threads.iter().map(on_thread).collect::<io::Result<_>>();
    opened.map_err(|error| Error {
        event: event.name,
        cause: explain(event, &error, number_in(PARANOID)),
    })
}

fn number_in<T: std::str::FromStr>(path: &str) -> Option<T> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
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

    fn reading(kinds: &[[u64; 3]]) -> Reading {
        let totals = |&[count, enabled_ns, running_ns]: &[u64; 3]| Readings {
            count,
            enabled_ns,
            running_ns,
        };
        let mut reading = Reading::default();
        reading.add(&Vec::from_iter(kinds.iter().map(totals)));
        reading
    }

    #[test]
    fn a_count_with_a_gap_is_refused() {
        let start = reading(&[[10, 100, 90]]);
        assert_eq!(reading(&[[25, 200, 190]]).since(start), Ok(15));
        assert_eq!(
            reading(&[[40, 300, 250]]).since(start),
            Err(Cause::Multiplexed)
        );
    }

    #[test]
    fn a_thread_that_moves_between_kinds_of_core_is_counted_on_both() {
        let configs = |name: &str, hybrid: bool| {
            let event = EVENTS.iter().find(|event| event.name == name).unwrap();
            configs(event, |kind| {
                hybrid.then_some(if kind == "cpu_core" { 4 } else { 10 })
            })
        };
        assert_eq!(configs("instructions", true), [4 << 32 | 1, 10 << 32 | 1]);
        assert_eq!(configs("instructions", false), [1]);
        assert_eq!(configs("page-faults", true), [2]);

        let start = reading(&[[10, 100, 100], [0, 103, 0]]);
        assert_eq!(
            reading(&[[30, 300, 180], [7, 304, 121]]).since(start),
            Ok(27)
        );
        let gap = reading(&[[30, 300, 180], [7, 304, 50]]);
        assert_eq!(gap.since(start), Err(Cause::Multiplexed));
    }
}
