//! The device time of the commands that a thread enqueued while a range was open.
//!
//! Each thread keeps a running sum, and a range takes what that gained between its ends. So the
//! depth of nesting costs nothing, and a range within one of its own name counts once.

use crate::Report;
use rustc_hash::FxHashMap;

/// Commands, and their time.
type Sum = [u64; 2];

pub struct Ranges {
    threads: Vec<Sum>,
    /// By thread and name: how many are open, and the thread's sum when the first opened.
    open: FxHashMap<(u32, u32), (u32, Sum)>,
    names: Vec<Sum>,
}

impl Ranges {
    pub fn new(names: usize) -> Self {
        Self {
            threads: Vec::new(),
            open: FxHashMap::default(),
            names: vec![Sum::default(); names],
        }
    }

    #[inline]
    pub fn command(&mut self, thread: u32, ns: u64) {
        if let Some([commands, time]) = self.threads.get_mut(thread as usize) {
            (*commands, *time) = (*commands + 1, time.saturating_add(ns));
        }
    }

    pub fn open(&mut self, thread: u32, name: u32) {
        let threads = self.threads.len().max(thread as usize + 1);
        self.threads.resize(threads, Sum::default());
        let first = (0, self.threads[thread as usize]);
        self.open.entry((thread, name)).or_insert(first).0 += 1;
    }

    pub fn close(&mut self, thread: u32, name: u32) {
        match self.open.remove(&(thread, name)) {
            Some((1, then)) => {
                let gained = self.threads[thread as usize].into_iter().zip(then);
                for (sum, (now, then)) in self.names[name as usize].iter_mut().zip(gained) {
                    *sum = sum.saturating_add(now - then);
                }
            }
            Some((open, then)) => _ = self.open.insert((thread, name), (open - 1, then)),
            None => {}
        }
    }

    /// Adds the ranges of other machines.
    pub fn absorb(&mut self, other: &Self) {
        let sums = self.names.as_flattened_mut().iter_mut();
        (sums.zip(other.names.as_flattened()))
            .for_each(|(sum, more)| *sum = sum.saturating_add(*more));
    }

    pub fn finish(&self, report: &mut Report) {
        let lacks_times = report.ledger.enqueued > report.ledger.recorded + report.ledger.failed
            || report.untimed + report.impossible_timestamps > 0;
        for range in &mut report.ranges {
            range.is_lower_bound = lacks_times || report.evidence.analysed.is_sampled;
            [range.commands, range.device_ns] = self.names[range.id];
        }
    }
}
