//! Pauses and resumes a running program from outside, by a file or by a [`Timetable`].
//!
//! The file is a log of changes, which the program's processes map. They look at its count at each
//! call, which costs one load, and then learn when each change was made. There is no thread or signal.

use crate::timetable::Timetable;
use crate::{HostTime, sharing};
use memmap2::{MmapOptions, MmapRaw};
use std::fs::{self, File};
use std::hash::BuildHasher;
use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// How the names of these files begin, in the directory of a run.
pub const PREFIX: &str = "switch-";
/// How many changes a process can catch up with.
const KEPT: usize = 254;
const NEVER: u64 = u64::MAX;

/// The file's contents.
#[repr(C)]
struct Log {
    count: AtomicU64,
    /// Stands for the kernel whose clock and page cache the processes use.
    machine: AtomicU64,
    /// The times of the latest changes, each with its lowest bit saying whether to pause.
    changes: [AtomicU64; KEPT],
}

impl Log {
    fn map(file: &File, writable: bool) -> io::Result<MmapRaw> {
        // Touching a page beyond the file's end would raise SIGBUS.
        if file.metadata()?.len() < size_of::<Self>() as u64 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        match writable {
            true => MmapOptions::new().map_raw(file),
            false => MmapOptions::new().map_raw_read_only(file),
        }
    }

    fn of(map: &MmapRaw) -> &Self {
        // SAFETY: the mapping is aligned and long enough, and is only ever accessed atomically.
        // Loading a word works on read-only memory.
        unsafe { &*map.as_ptr().cast() }
    }
}

fn this_machine() -> u64 {
    let boot = fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    rustc_hash::FxBuildHasher.hash_one(boot)
}

/// Makes a switch that nobody has set. An earlier one is replaced, as it may still be mapped.
pub fn create(path: &Path) -> io::Result<()> {
    let mut words = [[0; 8]; size_of::<Log>() / 8];
    words[1] = this_machine().to_le_bytes();
    _ = fs::remove_file(path);
    File::create_new(path)?.write_all(words.as_flattened())?;
    sharing::protect(path);
    Ok(())
}

/// Returns false, and changes nothing, if the switch is another machine's.
pub fn set(path: &Path, paused: bool) -> io::Result<bool> {
    let file = sharing::open_writable(path)?;
    let map = Log::map(&file, true)?;
    let log = Log::of(&map);
    let is_here = log.machine.load(Relaxed) == this_machine();
    if is_here {
        // Of two commands at the same moment, one decides.
        let count = log.count.load(Relaxed);
        let change = HostTime::now().0 & !1 | u64::from(paused);
        log.changes[count as usize % KEPT].store(change, Relaxed);
        log.count.store(count + 1, Release);
    }
    Ok(is_here)
}

/// A process's view of a switch.
pub struct Switch {
    /// A log that stays empty stands in for a missing file, so that the frequent test has no branch.
    count: &'static AtomicU64,
    log: Option<&'static Log>,
    seen: AtomicU64,
    timetable: Option<Timetable>,
    /// When the timetable's next phase begins.
    due: AtomicU64,
    opened: u64,
}

impl Switch {
    /// The file stays mapped for good, and counts as [held](sharing::is_held). A process that cannot
    /// read it cannot record beside it either, and says that.
    pub fn open(path: Option<&Path>, timetable: Option<Timetable>) -> Self {
        let file = path.and_then(|path| File::open(path).ok());
        Self::of(file.inspect(|file| _ = sharing::hold(file)), timetable)
    }

    /// Like [`Self::open`], for the launcher, which does not count as a user of the file.
    pub fn observe(path: &Path, timetable: Option<Timetable>) -> Self {
        Self::of(File::open(path).ok(), timetable)
    }

    fn of(file: Option<File>, timetable: Option<Timetable>) -> Self {
        static NO_CHANGES: AtomicU64 = AtomicU64::new(0);
        let map = file.and_then(|file| Log::map(&file, false).ok());
        let log = map.map(|map| Log::of(Box::leak(Box::new(map))));
        Self {
            count: log.map_or(&NO_CHANGES, |log| &log.count),
            log,
            seen: AtomicU64::new(0),
            due: AtomicU64::new(timetable.as_ref().map_or(NEVER, |it| it.start.0)),
            timetable,
            opened: HostTime::now().0,
        }
    }

    /// It reads the clock only while a timetable has a change to come.
    #[inline]
    pub fn has_changed(&self) -> bool {
        let due = self.due.load(Relaxed);
        self.count.load(Relaxed) != self.seen.load(Relaxed)
            || (due != NEVER && HostTime::now().0 >= due)
    }

    /// Tells `follow` the time of each new change, in order, and whether it pauses. Of those from
    /// before this process, only the last is told. One thread at a time may call this.
    ///
    /// The changes count as seen only afterwards, so that no other thread runs ahead of them.
    pub fn take_changes(&self, mut follow: impl FnMut(HostTime, bool)) {
        let (count, now) = (self.count.load(Acquire), HostTime::now().0);
        let mut changes = Vec::new();
        if let Some(log) = self.log {
            let new = self
                .seen
                .load(Relaxed)
                .max(count.saturating_sub(KEPT as u64))..count;
            let words = new.map(|number| log.changes[number as usize % KEPT].load(Relaxed));
            changes.extend(words.map(|word| (word, word & 1 == 1)));
        }
        let mut due = self.due.load(Relaxed);
        while let Some(timetable) = self.timetable.as_ref().filter(|_| due <= now) {
            let is_far_behind = changes.len() > 2 * KEPT;
            let phase = timetable.at(if is_far_behind {
                now
            } else {
                due.max(self.opened)
            });
            changes.push((phase.since, phase.paused));
            due = phase.until;
        }
        changes.sort_by_key(|(time, _)| *time);
        let earlier = changes.partition_point(|(time, _)| *time <= self.opened);
        for &(time, paused) in &changes[earlier.saturating_sub(1)..] {
            follow(HostTime(time), paused);
        }
        self.due.store(due, Relaxed);
        self.seen.store(count, Relaxed);
    }
}
