//! Pauses and resumes a running program from outside: a file of one word, which its processes map.
//!
//! They look at the word at each call, which costs one load. There is no thread or signal.

use crate::HostTime;
use memmap2::MmapOptions;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How the names of these files begin, in the folder of a run.
pub const PREFIX: &str = "switch-";

/// Makes a switch that nobody has set. It never shrinks the file, which may still be mapped.
pub fn create(path: &Path) -> io::Result<()> {
    File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)?
        .write_all_at(&[0; 8], 0)
}

/// The word is the time of the change, with its lowest bit saying whether to pause.
pub fn set(path: &Path, paused: bool) -> io::Result<()> {
    let file = File::options().read(true).write(true).open(path)?;
    let map = MmapOptions::new().len(whole_word(&file)?).map_raw(&file)?;
    // SAFETY: the mapping is aligned and has a word, which is only ever accessed atomically.
    let word = unsafe { AtomicU64::from_ptr(map.as_mut_ptr().cast()) };
    word.store(HostTime::now().0 & !1 | u64::from(paused), Relaxed);
    Ok(())
}

/// Touching a page beyond the file's end would raise SIGBUS.
fn whole_word(file: &File) -> io::Result<usize> {
    match file.metadata()?.len() {
        8.. => Ok(8),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}

/// A process's view of a switch.
pub struct Switch {
    word: &'static AtomicU64,
    seen: AtomicU64,
}

impl Default for Switch {
    /// One that nobody can set.
    fn default() -> Self {
        static UNSET: AtomicU64 = AtomicU64::new(0);
        Self {
            word: &UNSET,
            seen: AtomicU64::new(0),
        }
    }
}

impl Switch {
    /// The file stays mapped for good.
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let map = MmapOptions::new()
            .len(whole_word(&file)?)
            .map_raw_read_only(&file)?;
        // SAFETY: as in `set`. A relaxed load of a word works on read-only memory.
        let word = unsafe { &*Box::leak(Box::new(map)).as_ptr().cast() };
        Ok(Self {
            word,
            seen: AtomicU64::new(0),
        })
    }

    #[inline]
    pub fn has_changed(&self) -> bool {
        self.word.load(Relaxed) != self.seen.load(Relaxed)
    }

    /// Has `follow` told when the switch was last set, and whether to pause, unless that is old
    /// news. The change counts as seen only afterwards, so no other thread runs ahead of it.
    pub fn take_change(&self, follow: impl FnOnce(HostTime, bool)) {
        let word = self.word.load(Relaxed);
        if word != self.seen.load(Relaxed) {
            follow(HostTime(word), word & 1 == 1);
            self.seen.store(word, Relaxed);
        }
    }
}
