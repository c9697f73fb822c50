//! The file under a recorder: space is allocated, then mapped, and no descriptor stays open.

use super::descriptor::{Identity, identity, off_the_streams, read_write, with_file};
use super::ring::{Closed, Ring};
use crate::HostTime;
use crate::format::{self, WORD, chunk, header, span};
use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use wavemeter_locks::{Mutex, Uncancelled, fork, rank};

/// A mapped part of the file. It is unmapped when its last user lets go.
pub struct Mapping {
    map: MmapRaw,
    forks: u32,
    offset: u64,
    holds_events: bool,
    /// The list to join when it is unmapped, so as to be used again.
    pub when_closed: Option<Closed>,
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
        if self.holds_events && !self.inherited() {
            self.words()[1 + span::CLOSED].store(HostTime::now().0, Ordering::Relaxed);
            if let Some(closed) = &self.when_closed {
                closed.lock().push_back((self.offset, self.words().len()));
            }
        }
    }
}

#[derive(Default)]
struct Growth {
    /// To fill new chunks with.
    zeros: Vec<u8>,
    /// Each thread's count of its enqueues.
    enqueued: Vec<&'static AtomicU64>,
}

pub struct Storage {
    pub path: PathBuf,
    pub header: Mapping,
    pub ring: OnceLock<Box<Ring>>,
    pub is_quiet: AtomicBool,
    identity: Identity,
    growth: Mutex<rank::Growth, Growth>,
}

impl Storage {
    /// Makes a new file in `folder`. A name that is taken, as after `exec`, is never reused.
    pub fn create(folder: &Path, stem: &str) -> io::Result<Self> {
        fork::watch();
        let folder = std::path::absolute(folder)?;
        std::fs::create_dir_all(&folder)?;
        let mut attempt = 0;
        let (path, file) = loop {
            let path = folder.join(format!("{stem}{attempt}.{}", crate::folder::EXTENSION));
            match read_write().create_new(true).open(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => attempt += 1,
                opened => break (path, off_the_streams(opened?)?),
            }
        };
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
            is_quiet: AtomicBool::new(false),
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
        let zeros = &mut growth.zeros;
        zeros.resize(words * WORD, 0);
        let length = &self.header.words()[header::LENGTH];
        let end = length.load(Ordering::Relaxed);
        let mut chunk = with_file(&self.path, self.identity, |file| allocate(file, end, zeros))?;
        chunk.holds_events = kind == chunk::EVENTS;
        chunk.words()[0].store(format::halves(kind, words as u32), Ordering::Release);
        length.fetch_add((words * WORD) as u64, Ordering::Release);
        Ok(chunk)
    }

    /// Maps a chunk of events that the file already has.
    pub fn map_again(&self, offset: u64, words: usize) -> io::Result<Mapping> {
        let _uncancelled = Uncancelled::begin();
        self.update_sum();
        let mut chunk = with_file(&self.path, self.identity, |file| {
            map(file, offset, words * WORD)
        })?;
        chunk.holds_events = true;
        Ok(chunk)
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
        holds_events: false,
        when_closed: None,
    })
}
