//! `--kernel-rename`: a kernel takes the name of the innermost range around its launch.

use crate::{Annotation, Extent};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// A graph's kernels are recorded when they end, by which time their thread has opened more ranges.
const REMEMBERED: usize = 1 << 12;

pub const NOT_RENAMED: &str = "--kernel-rename needs a record of each launch. Those that were only \
    counted or were overwritten keep their kernel's name, so rows named after ranges are too low. \
    Record again with --kernel-rename and without --max-size, --overhead or --sample";

#[derive(Default)]
pub struct Renaming(FxHashMap<u32, Thread>);

#[derive(Default)]
struct Thread {
    /// The ranges that enclose the latest one, with their ends; the innermost last.
    open: Vec<(u64, Box<str>)>,
    /// From which time on which name holds.
    names: VecDeque<(u64, Option<Box<str>>)>,
}

impl Thread {
    fn close_until(&mut self, time: u64) {
        while let Some((end, _)) = self.open.pop_if(|(end, _)| *end < time) {
            self.note(end);
        }
    }

    fn note(&mut self, time: u64) {
        let time = self.names.back().map_or(time, |(last, _)| time.max(*last));
        let name = self.open.last().map(|(_, name)| name.clone());
        self.names.push_back((time, name));
        if self.names.len() > REMEMBERED {
            self.names.pop_front();
        }
    }
}

impl Renaming {
    pub fn add(&mut self, range: &Annotation) {
        let end = match range.extent {
            Extent::Mark => return,
            Extent::Until(end) => end,
            Extent::Open => u64::MAX,
        };
        let thread = self.0.entry(range.thread).or_default();
        thread.close_until(range.start);
        thread.open.push((end, range.text.as_ref().into()));
        thread.note(range.start);
    }

    pub fn has_ranges(&self) -> bool {
        !self.0.is_empty()
    }

    pub fn name(&mut self, thread: u32, time: u64) -> Option<&str> {
        let thread = self.0.get_mut(&thread)?;
        thread.close_until(time);
        let begun = thread.names.partition_point(|(from, _)| *from <= time);
        thread.names[begun.checked_sub(1)?].1.as_deref()
    }
}
