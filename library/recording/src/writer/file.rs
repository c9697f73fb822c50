//! The file under a recorder: space is allocated, then mapped, and no descriptor stays open.

use super::descriptor::{Identity, identity, off_the_streams, with_file};
use super::ring::{Closed, Ring};
use crate::format::{self, WORD, chunk, header, span};
use crate::{HostTime, sharing};
use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{FallocateFlags, fallocate, statvfs};
use rustix::io::Errno;
use rustix::process::{Resource, geteuid, getrlimit};
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;
use wavemeter_locks::{Mutex, Uncancelled, fork, rank};

/// The free space that is left to the program, unless that is over a quarter of the disk.
const RESERVE: u64 = 256 << 20;
/// What a file may take all the same, so that a nearly full disk still gives a report.
const MOST_OF_RESERVE: u64 = 1 << 20;
const SMALLEST_RING: u64 = 64 << 10;
/// A full btrfs takes tens of milliseconds to refuse. Asking it may cost one part in this many.
const REST_PER_REFUSAL: u32 = 50;

/// A mapped part of the file. It is unmapped when its last user lets go.
pub struct Mapping {
    map: MmapRaw,
    forks: u32,
    offset: u64,
    /// For a chunk of events: the list to join when it is unmapped, so as to be used again.
    when_closed: Option<Closed>,
}

impl Mapping {
    #[inline]
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping lives as long as `self`, starts at a file offset that is a multiple
        // of eight, is backed by allocated space, and is only ever accessed through atomics.
        unsafe { std::slice::from_raw_parts(self.map.as_ptr().cast(), self.map.len() / WORD) }
    }

    /// Whether this is a forked child's view of its parent's file, which it must not write.
    #[inline]
    pub fn inherited(&self) -> bool {
        self.forks != fork::generation()
    }
}

impl Drop for Mapping {
    /// Nothing can change the chunk now, so a reader of later times need not look into it.
    fn drop(&mut self) {
        if let Some(closed) = self.when_closed.as_ref().filter(|_| !self.inherited()) {
            self.words()[1 + span::CLOSED].store(HostTime::now().0, Ordering::Relaxed);
            closed.lock().push_back((self.offset, self.words().len()));
        }
    }
}

#[derive(Default)]
struct Growth {
    /// After the disk was found full: the error, and until when it is not asked again.
    refusal: Option<(i32, Instant)>,
    /// To fill new chunks with.
    zeros: Vec<u8>,
    /// Each thread's count of its enqueues.
    enqueued: Vec<&'static AtomicU64>,
}

pub struct Storage {
    pub path: PathBuf,
    pub header: Mapping,
    pub ring: OnceLock<Box<Ring>>,
    pub closed: Closed,
    pub is_quiet: AtomicBool,
    /// How many files like this one the job writes at once.
    ranks: u64,
    identity: Identity,
    growth: Mutex<rank::Growth, Growth>,
}

impl Storage {
    /// Makes a new file in `folder`. A name that is taken, as after `exec`, is never reused.
    pub fn create(folder: &Path, stem: &str, ranks: u32) -> io::Result<Self> {
        fork::watch();
        let folder = std::path::absolute(folder)?;
        crate::folder::create_private(&folder)?;
        let mut options = File::options();
        options
            .read(true)
            .write(true)
            .create_new(true)
            .mode(mode_in(&folder)?);
        let mut attempt = 0;
        let (path, file) = loop {
            let path = folder.join(format!("{stem}{attempt}.{}", crate::folder::EXTENSION));
            match options.open(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
                opened => break (path, off_the_streams(opened?)?),
            }
        };
        sharing::avoid_copy_on_write(&file);
        sharing::protect(&path);
        let header = allocate(&file, 0, &[0; header::WORDS * WORD])?;
        let words = header.words();
        let version = format::halves(format::VERSION, header::WORDS as u32);
        words[header::VERSION].store(version, Ordering::Relaxed);
        words[header::LENGTH].store((header::WORDS * WORD) as u64, Ordering::Relaxed);
        words[header::MAGIC].store(format::MAGIC, Ordering::Release);
        Ok(Self {
            path,
            header,
            ring: OnceLock::new(),
            closed: Closed::default(),
            is_quiet: AtomicBool::new(false),
            ranks: ranks.max(1).into(),
            identity: identity(&file.metadata()?),
            growth: Mutex::default(),
        })
    }

    /// Appends a chunk. Its first word is written before the next chunk can exist, so a reader
    /// can always walk from one to the next.
    pub fn grow(&self, kind: u32, words: usize) -> io::Result<Mapping> {
        let _uncancelled = Uncancelled::begin();
        let mut growth = self.growth.lock();
        self.store_sum(&growth);
        let began = Instant::now();
        if let Some((code, _)) = growth.refusal.filter(|(_, until)| began < *until) {
            return Err(io::Error::from_raw_os_error(code));
        }
        let zeros = &mut growth.zeros;
        zeros.resize(words * WORD, 0);
        let length = &self.header.words()[header::LENGTH];
        let end = length.load(Ordering::Relaxed);
        let allocated = self.with_file(|file| allocate(file, end, zeros));
        if let Some(code @ (libc::ENOSPC | libc::EDQUOT)) =
            allocated.as_ref().err().and_then(io::Error::raw_os_error)
        {
            growth.refusal = Some((code, began + began.elapsed() * REST_PER_REFUSAL));
        }
        let mut chunk = allocated?;
        chunk.when_closed = (kind == chunk::EVENTS).then(|| Arc::clone(&self.closed));
        chunk.words()[0].store(format::halves(kind, words as u32), Ordering::Release);
        length.fetch_add((words * WORD) as u64, Ordering::Release);
        Ok(chunk)
    }

    /// Maps a chunk of events that the file already has.
    pub fn map_again(&self, offset: u64, words: usize) -> io::Result<Mapping> {
        let _uncancelled = Uncancelled::begin();
        // Opening lifts the file's protection for a moment, so threads take turns.
        let growth = self.growth.lock();
        self.store_sum(&growth);
        let mut chunk = self.with_file(|file| map(file, offset, words * WORD))?;
        chunk.when_closed = Some(Arc::clone(&self.closed));
        Ok(chunk)
    }

    /// Starts to write over the oldest events once the disk is short of space. A job never takes
    /// more than half of what was free, nor more than a little of the reserve.
    pub fn mind_the_disk(&self) {
        let length = self.header.words()[header::LENGTH].load(Ordering::Relaxed);
        if length < SMALLEST_RING || self.ring.get().is_some() {
            return;
        }
        let _uncancelled = Uncancelled::begin();
        // Some network and FUSE file systems give no size.
        let Some(disk) = statvfs(&self.path).ok().filter(|disk| disk.f_blocks > 0) else {
            return;
        };
        let [free, size] =
            [disk.f_bavail, disk.f_blocks].map(|it| it.saturating_mul(disk.f_frsize));
        let is_in_reserve = length >= MOST_OF_RESERVE && free < RESERVE.min(size / 4);
        if is_in_reserve || free < length.saturating_mul(self.ranks) {
            self.ring.get_or_init(|| Box::new(Ring::new(length)));
        }
    }

    /// Lifts the protection against truncation, now that the program is at its end.
    pub fn release(&self) {
        let _growth = self.growth.lock();
        sharing::unprotect(&self.present_path().unwrap_or(self.path.clone()));
    }

    fn with_file<T>(&self, work: impl Fn(&File) -> io::Result<T>) -> io::Result<T> {
        with_file(&self.path, self.identity, &work).or_else(|error| {
            let moved = self.present_path().filter(|path| *path != self.path);
            with_file(&moved.ok_or(error)?, self.identity, work)
        })
    }

    /// Where the file lies after it, or a directory above it, has been renamed.
    fn present_path(&self) -> Option<PathBuf> {
        let start = self.header.map.as_ptr().addr();
        // SAFETY: it has no preconditions.
        let end = start + unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        std::fs::read_link(format!("/proc/self/map_files/{start:x}-{end:x}")).ok()
    }

    /// Makes `count` a part of [`header::ENQUEUED`].
    pub fn sum_into_header(&self, count: &'static AtomicU64) {
        let mut growth = self.growth.lock();
        growth.enqueued.push(count);
        self.store_sum(&growth);
    }

    pub fn update_sum(&self) {
        self.store_sum(&self.growth.lock());
    }

    fn store_sum(&self, growth: &Growth) {
        let counts = growth
            .enqueued
            .iter()
            .map(|count| count.load(Ordering::Relaxed));
        if let Some(sum) = counts.reduce(u64::wrapping_add) {
            self.header.words()[header::ENQUEUED].store(sum.wrapping_add(1), Ordering::Relaxed);
        }
    }
}

impl Drop for Storage {
    fn drop(&mut self) {
        if !self.header.inherited() {
            self.release();
        }
    }
}

/// A file is private, unless it lies in the directory of another user who has to read it. That
/// happens when the program runs as root, under `sudo` or in a container.
fn mode_in(folder: &Path) -> io::Result<u32> {
    let folder = folder.metadata()?;
    let is_anothers = folder.uid() != geteuid().as_raw() && folder.mode() & 0o022 == 0;
    Ok(if is_anothers { 0o644 } else { 0o600 })
}

/// Allocating first turns a full disk into an error here, not a SIGBUS at some later store.
fn allocate(file: &File, offset: u64, zeros: &[u8]) -> io::Result<Mapping> {
    let bytes = zeros.len();
    // Crossing the limit would raise SIGXFSZ, which kills the program.
    let limit = getrlimit(Resource::Fsize).current;
    if limit.is_some_and(|limit| offset + bytes as u64 > limit) {
        return Err(Errno::FBIG.into());
    }
    let allocated = rustix::io::retry_on_intr(|| {
        fallocate(file, FallocateFlags::empty(), offset, bytes as u64)
    });
    match allocated {
        Err(Errno::OPNOTSUPP | Errno::NOSYS) => {}
        other => other?,
    }
    // This allocates where `fallocate` cannot. It also fills the page cache in one go, at a fifth
    // of the cost of a fault for each page.
    file.write_all_at(zeros, offset)?;
    map(file, offset, bytes)
}

fn map(file: &File, offset: u64, bytes: usize) -> io::Result<Mapping> {
    Ok(Mapping {
        map: MmapOptions::new()
            .offset(offset)
            .len(bytes)
            .populate()
            .map_raw(file)?,
        forks: fork::generation(),
        offset,
        when_closed: None,
    })
}
