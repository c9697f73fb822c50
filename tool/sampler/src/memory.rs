//! Reads another process's memory while it runs.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use wavemeter_recording::cpython::Memory;

const PAGE: usize = 4096;
const CACHED_PAGES: usize = 32;

/// Keeps the pages that it has read until [`Self::forget`], since a read costs a system call.
#[derive(Default)]
pub struct Remote {
    /// Unlike a pid, this can never come to mean another process. An `exec` leaves it empty.
    file: Option<File>,
    /// The numbers of the pages that `cache` holds.
    pages: Vec<u64>,
    cache: Vec<u8>,
    /// For what crosses the end of a page.
    long: Vec<u8>,
}

impl Remote {
    pub fn open(&mut self, pid: u32) -> io::Result<()> {
        self.file = None;
        self.file = Some(File::open(format!("/proc/{pid}/mem"))?);
        Ok(())
    }

    pub fn forget(&mut self) {
        self.pages.clear();
    }
}

impl Memory for Remote {
    fn bytes(&mut self, address: u64, length: usize) -> Option<&[u8]> {
        let file = self.file.as_ref()?;
        let (page, offset) = (address / PAGE as u64, address as usize % PAGE);
        if offset + length > PAGE {
            self.long.resize(length, 0);
            file.read_exact_at(&mut self.long, address).ok()?;
            return Some(&self.long);
        }
        let slot = match self.pages.iter().rposition(|known| *known == page) {
            Some(slot) => slot,
            None => {
                if self.pages.len() == CACHED_PAGES {
                    self.pages.clear();
                }
                let slot = self.pages.len();
                if self.cache.is_empty() {
                    self.cache = vec![0; CACHED_PAGES * PAGE];
                }
                let into = &mut self.cache[slot * PAGE..][..PAGE];
                file.read_exact_at(into, page * PAGE as u64).ok()?;
                self.pages.push(page);
                slot
            }
        };
        Some(&self.cache[slot * PAGE + offset..][..length])
    }
}
