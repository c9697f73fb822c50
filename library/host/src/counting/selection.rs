//! Which launches the plan counts, and with which of its groups.

use crate::session::{Part, Session};
use regex_lite::Regex;
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wavemeter_locks::{Mutex, rank};
use wavemeter_recording::demangle;
use wavemeter_recording::plan::{Filter, Plan};

pub struct Selection {
    filter: Filter,
    rotate_every: u64,
    include: Option<Regex>,
    exclude: Option<Regex>,
    dispatches: AtomicU64,
    kernels: Mutex<rank::Tallies, FxHashMap<Arc<[u8]>, &'static Tally>>,
}

/// The launches of all kernels that have one name.
pub struct Tally {
    selection: &'static Selection,
    /// Mangled.
    pub name: Arc<[u8]>,
    name_admitted: bool,
    launches: AtomicU64,
    counted: AtomicU64,
}

/// A launch that is to be counted.
#[derive(Clone, Copy, Default)]
pub struct Pick {
    /// Among all launches of the process, from 0.
    pub index: u64,
    /// Among this kernel's launches, from 1.
    pub launch: u64,
    pub group: usize,
}

/// Whether a launch is counted, and with which group.
#[derive(Clone, Copy, Default)]
pub enum Choice {
    /// Its device's back end asks the plan.
    #[default]
    Open,
    /// Kernel replay has asked already, once for all the times that it runs.
    Made(Option<Pick>),
}

impl Part for Selection {
    fn new(session: &'static Session) -> Self {
        Self::of(session, session.plan().unwrap_or(&Plan::default()))
    }
}

impl Selection {
    fn of(session: &Session, plan: &Plan) -> Self {
        let pattern = |text: &Option<String>| {
            let text = text.as_ref()?;
            let warn =
                |error: &_| session.warn(format!("the kernel filter {text:?} is ignored: {error}"));
            Regex::new(text).inspect_err(warn).ok()
        };
        Self {
            filter: plan.filter.clone(),
            rotate_every: plan.rotate_every.max(1).into(),
            include: pattern(&plan.filter.include),
            exclude: pattern(&plan.filter.exclude),
            dispatches: AtomicU64::new(0),
            kernels: Mutex::default(),
        }
    }

    /// `name` is mangled. This takes a process-wide lock, so keep the result.
    pub fn tally(&'static self, name: &[u8]) -> &'static Tally {
        let mut kernels = self.kernels.lock();
        if let Some(tally) = kernels.get(name) {
            return tally;
        }
        let tally = Box::leak(Box::new(Tally {
            selection: self,
            name: name.into(),
            name_admitted: self.admits_name(name),
            launches: AtomicU64::new(0),
            counted: AtomicU64::new(0),
        }));
        kernels.insert(tally.name.clone(), tally);
        tally
    }

    /// `position` is among the GPUs that the process sees.
    pub fn admits_gpu(&self, position: u32) -> bool {
        self.filter.gpus.is_empty() || self.filter.gpus.contains(&position)
    }

    fn admits_name(&self, mangled: &[u8]) -> bool {
        if self.include.is_none() && self.exclude.is_none() {
            return true;
        }
        let name = demangle(mangled);
        let matches = |pattern: &Regex| pattern.is_match(&name);
        self.include.as_ref().is_none_or(matches) && !self.exclude.as_ref().is_some_and(matches)
    }
}

impl Tally {
    /// Numbers the next launch. `gpu` is the device's position among the GPUs, if it is one, and
    /// `groups` is how many the plan has for it.
    pub fn choose(&self, choice: Choice, gpu: Option<u32>, groups: usize) -> Option<Pick> {
        if let Choice::Made(pick) = choice {
            return pick;
        }
        let selection = self.selection;
        let index = selection.dispatches.fetch_add(1, Relaxed);
        let launch = self.launches.fetch_add(1, Relaxed) + 1;
        let admitted = self.name_admitted
            && groups > 0
            && within(&selection.filter.dispatches, index)
            && within(&selection.filter.iterations, launch)
            && gpu.is_none_or(|gpu| selection.admits_gpu(gpu));
        admitted.then(|| {
            let turn = self.counted.fetch_add(1, Relaxed) / selection.rotate_every;
            let group = (turn % groups as u64) as usize;
            Pick {
                index,
                launch,
                group,
            }
        })
    }
}

fn within(ranges: &[Range<u64>], number: u64) -> bool {
    ranges.is_empty() || ranges.iter().any(|range| range.contains(&number))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The index, number and group of those among `launches` that are picked.
    fn picks(
        filter: Filter,
        rotate_every: u32,
        launches: &[(&str, u32)],
    ) -> Vec<(u64, u64, usize)> {
        let plan = Plan {
            filter,
            rotate_every,
            ..Plan::default()
        };
        let selection: &'static _ =
            Box::leak(Selection::of(Session::with_variables(&[]), &plan).into());
        let pick = |&(name, gpu): &(&str, u32)| {
            selection
                .tally(name.as_bytes())
                .choose(Choice::Open, Some(gpu), 2)
        };
        let picked = launches.iter().filter_map(pick);
        picked
            .map(|pick| (pick.index, pick.launch, pick.group))
            .collect()
    }

    #[test]
    fn patterns_see_demangled_names_and_launches_that_are_left_out_keep_their_numbers() {
        let filter = Filter {
            include: Some(r"^gemm\w*\(".into()),
            exclude: Some("small".into()),
            iterations: vec![2..3, 4..9],
            ..Filter::default()
        };
        let names = ["_Z4gemmv", "_Z10gemm_smallv", "copy"].map(|name| (name, 0));
        assert_eq!(picks(filter, 1, &names.repeat(4)), [(3, 2, 0), (9, 4, 1)]);
    }

    #[test]
    fn each_kernel_rotates_by_its_own_counted_launches() {
        let filter = Filter {
            gpus: vec![1],
            ..Filter::default()
        };
        let launches = [("a", 1), ("a", 0), ("b", 1), ("a", 1), ("a", 1)];
        assert_eq!(
            picks(filter, 2, &launches),
            [(0, 1, 0), (2, 1, 0), (3, 3, 0), (4, 4, 1)]
        );
    }
}
