//! Which launches the plan counts, and with which of its groups.

use crate::session::{self, Hooks, PerProcess};
use parking_lot::Mutex;
use regex_lite::Regex;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wavemeter_recording::plan::Plan;

struct Selection {
    include: Option<Regex>,
    exclude: Option<Regex>,
    dispatches: AtomicU64,
    kernels: Mutex<FxHashMap<Box<[u8]>, &'static Tally>>,
}

static SELECTION: PerProcess<Selection> = PerProcess::new();

inventory::submit!(Hooks {
    fork_child: || SELECTION.forget(),
    ..Hooks::NONE
});

/// The launches of all kernels that have one name.
pub struct Tally {
    plan: &'static Plan,
    selection: &'static Selection,
    name_admitted: bool,
    launches: AtomicU64,
    counted: AtomicU64,
}

/// A launch that is to be counted.
#[derive(Clone, Copy)]
pub struct Pick {
    /// Among all launches of the process, from 0.
    pub index: u64,
    /// Among this kernel's launches, from 1.
    pub launch: u64,
    pub group: usize,
}

impl Tally {
    /// `name` is mangled. This takes a process-wide lock, so keep the result.
    pub fn of(plan: &'static Plan, name: &[u8]) -> &'static Self {
        let selection = SELECTION.get_or_init(|| Selection {
            include: plan.filter.include.as_deref().and_then(pattern),
            exclude: plan.filter.exclude.as_deref().and_then(pattern),
            dispatches: AtomicU64::new(0),
            kernels: Mutex::default(),
        });
        let mut kernels = selection.kernels.lock();
        kernels.entry(name.into()).or_insert_with(|| {
            Box::leak(Box::new(Self {
                plan,
                selection,
                name_admitted: selection.admits(name),
                launches: AtomicU64::new(0),
                counted: AtomicU64::new(0),
            }))
        })
    }

    /// Numbers the next launch. `gpu` is the device's position among the GPUs, if it is one, and
    /// `groups` is how many the plan has for it.
    pub fn next(&self, gpu: Option<u32>, groups: usize) -> Option<Pick> {
        let filter = &self.plan.filter;
        let index = self.selection.dispatches.fetch_add(1, Relaxed);
        let launch = self.launches.fetch_add(1, Relaxed) + 1;
        let admitted = self.name_admitted
            && groups > 0
            && within(&filter.dispatches, index)
            && within(&filter.iterations, launch)
            && gpu.is_none_or(|gpu| filter.gpus.is_empty() || filter.gpus.contains(&gpu));
        admitted.then(|| {
            let turn =
                self.counted.fetch_add(1, Relaxed) / u64::from(self.plan.rotate_every.max(1));
            Pick {
                index,
                launch,
                group: (turn % groups as u64) as usize,
            }
        })
    }
}

impl Selection {
    fn admits(&self, mangled: &[u8]) -> bool {
        if self.include.is_none() && self.exclude.is_none() {
            return true;
        }
        let name = demangle(mangled);
        self.include
            .as_ref()
            .is_none_or(|include| include.is_match(&name))
            && !self
                .exclude
                .as_ref()
                .is_some_and(|exclude| exclude.is_match(&name))
    }
}

pub fn demangle(name: &[u8]) -> String {
    // The demangler would also read a kernel called `f` as the type `float`.
    let symbol = cpp_demangle::Symbol::new(name)
        .ok()
        .filter(|_| name.starts_with(b"_Z"));
    let demangled = symbol.and_then(|symbol| symbol.demangle().ok());
    demangled.unwrap_or_else(|| String::from_utf8_lossy(name).into_owned())
}

fn pattern(text: &str) -> Option<Regex> {
    let warn = |error: &_| session::warn(format!("the kernel filter {text:?} is ignored: {error}"));
    Regex::new(text).inspect_err(warn).ok()
}

fn within(ranges: &[Range<u64>], number: u64) -> bool {
    ranges.is_empty() || ranges.iter().any(|range| range.contains(&number))
}
