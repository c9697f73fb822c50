//! A part of a run: some processes, a device, an interval, some kernels, a range, or what follows
//! the warm-up.

use super::Run;
use crate::Span;
use regex_lite::Regex;
use rustc_hash::FxHashMap;
use std::fmt;

/// What to keep of a run. The default keeps everything.
#[derive(Clone, Debug, Default)]
pub struct Slice {
    pub from: Option<Moment>,
    pub to: Option<Moment>,
    /// Keeps only kernels, and only those whose name has a match.
    pub kernel: Option<Regex>,
    /// Keeps what a thread did while it had a range of this name open.
    pub range: Option<String>,
    /// Leaves out this many first launches of each kernel in each process.
    pub skip_launches: u64,
    pub rank: Option<u32>,
    /// Keeps that process, and its counterparts in later passes.
    pub pid: Option<u32>,
    /// If `pid` is a process of another run: its [`role`](super::RunFile::role) there, which is kept here.
    pub role: Option<usize>,
    /// A position in the report's `devices`, as it is with the same `rank` and `pid`.
    pub device: Option<usize>,
}

/// In nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Moment {
    AfterStart(u64),
    BeforeEnd(u64),
}

/// A slice in the terms of one run.
#[derive(Clone, Debug)]
pub(crate) struct Bounds {
    pub slice: Slice,
    pub window: Span,
    /// For each process and thread, the range's instances: sorted, and joined where they overlap.
    pub ranges: FxHashMap<(usize, u32), Vec<Span>>,
    /// For each process and kernel, the order of the last launch to leave out.
    pub last_skipped: FxHashMap<(usize, usize), Order>,
}

/// When a command was enqueued, and what tells apart those of one moment.
pub(crate) type Order = (u64, u64, u64);

impl Slice {
    /// Whether it keeps every event of the processes that it keeps.
    pub(crate) fn is_whole(&self) -> bool {
        self.from.is_none() && self.to.is_none() && !self.selects()
    }

    /// Whether it leaves out anything within its stretch of time.
    pub(crate) fn selects(&self) -> bool {
        self.kernel.is_some()
            || self.range.is_some()
            || self.skip_launches > 0
            || self.device.is_some()
    }

    /// Whether it can tell which of a process's commands without a record are in it. They have a
    /// name and no time, and the first launches cannot be taken out of totals that hold their times.
    pub(crate) fn holds_unrecorded(&self, has_overwritten: bool) -> bool {
        self.is_by_name() && (self.skip_launches == 0 || !has_overwritten)
    }

    pub(crate) fn is_by_name(&self) -> bool {
        self.from.is_none() && self.to.is_none() && self.range.is_none()
    }
}

/// As flags.
impl fmt::Display for Slice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let moment = |moment| match moment {
            Moment::AfterStart(ns) => format!("{}s", ns as f64 / 1e9),
            Moment::BeforeEnd(ns) => format!("-{}s", ns as f64 / 1e9),
        };
        let skipped = Some(self.skip_launches).filter(|count| *count > 0);
        let flags = [
            ("rank", self.rank.map(|it| it.to_string())),
            ("pid", self.pid.map(|it| it.to_string())),
            ("device", self.device.map(|it| it.to_string())),
            ("from", self.from.map(moment)),
            ("to", self.to.map(moment)),
            ("kernel", self.kernel.as_ref().map(|it| format!("'{it}'"))),
            ("range", self.range.as_ref().map(|it| format!("'{it}'"))),
            ("skip-launches", skipped.map(|count| count.to_string())),
        ];
        let given = flags.map(|(flag, value)| Some(format!("--{flag} {}", value?)));
        f.write_str(&Vec::from_iter(given.into_iter().flatten()).join(" "))
    }
}

impl Run {
    /// The slice that is read, unless that is the whole run.
    pub fn slice(&self) -> Option<&Slice> {
        self.bounds.as_ref().map(|bounds| &bounds.slice)
    }

    /// The stretch of time that is read. It is unbounded on a side that the slice leaves open.
    pub fn window(&self) -> Span {
        let (start, end) = (0, u64::MAX);
        let bounds = self.bounds.as_ref();
        bounds.map_or(Span { start, end }, |bounds| bounds.window)
    }
}
