//! What is added up for one variant of a kernel or kind of command.

use super::bursts::{Stratum, widening};
use super::counters::Counters;
use crate::report::{Operation, Timing};
use crate::stats::{Durations, Moments};
use crate::{Command, CounterRow, Status};
use std::collections::BTreeMap;
use wavemeter_recording::{Discarded, Geometry};

/// A kernel's first so many distinct launch sizes, and call sites, are kept.
pub const MAX_CONFIGURATIONS: usize = 16;
const MAX_SITES: usize = 32;

#[derive(Default)]
pub struct Totals {
    pub sums: Sums,
    /// Sizes as the program asked for them.
    pub enqueued: Vec<Setup>,
    /// Each site with its calls and their time.
    pub sites: Vec<(usize, u64, u64)>,
    /// The ranks in order, each with its time.
    pub ranks: Vec<(u32, u64)>,
    /// Apart, since a run may have a hundred thousand kernels and none of this.
    pub rare: Option<Box<Rare>>,
}

#[derive(Default)]
pub struct Rare {
    pub unfinished: u64,
    pub failures: BTreeMap<i32, u64>,
    pub counters: Counters,
    /// In a sampled run: by size, chance of being timed and rank.
    strata: BTreeMap<(Option<usize>, u32, Option<u32>), Stratum>,
    /// In a sampled run: by size, the commands that were sure to be timed.
    certain: BTreeMap<Option<usize>, Stratum>,
    /// Sizes as the GPU got them. They are complete, but there only when counters are collected.
    pub dispatched: Vec<Setup>,
}

/// The figures that add up over variants.
#[derive(Clone, Default)]
pub struct Sums {
    pub calls: u64,
    pub untimed: u64,
    /// Untimed launches that are taken to lie in the slice. They are not among `calls`.
    likely: u64,
    /// The estimated time of both kinds, and its variance.
    pub estimate: (f64, f64),
    /// How much more time they may have taken, going by waiting that nothing else explains.
    unexplained_ns: u64,
    durations: Durations,
    /// Apart, since kernels have none.
    sizes: Option<Box<Sizes>>,
}

/// The calls whose bytes are known.
#[derive(Clone, Copy, Default)]
struct Sizes {
    calls: u64,
    bytes: u64,
    /// Of the untimed ones that are taken to lie in the slice.
    likely_bytes: u64,
    /// Bytes and time of those that were timed.
    transfer: (f64, f64),
}

impl Sizes {
    fn merge(&mut self, other: &Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.likely_bytes = self.likely_bytes.saturating_add(other.likely_bytes);
        self.transfer.0 += other.transfer.0;
        self.transfer.1 += other.transfer.1;
    }
}

/// The launches of one size.
pub struct Setup {
    pub geometry: Geometry,
    pub local: Local,
    pub launches: u64,
    pub times: Moments,
    untimed: u64,
}

/// What a launch says about its local memory.
#[derive(Clone, Copy, PartialEq)]
pub enum Local {
    /// LDS beyond what the kernel declares.
    Added(u32),
    Whole {
        lds: u32,
        scratch: u32,
    },
}

#[inline]
fn setup(list: &mut Vec<Setup>, geometry: Geometry, local: Local) -> Option<&mut Setup> {
    let same = |known: &Setup| known.geometry == geometry && known.local == local;
    let at = list.iter().position(same).unwrap_or(list.len());
    if at == list.len() && at < MAX_CONFIGURATIONS {
        list.reserve_exact(1);
        list.push(Setup {
            geometry,
            local,
            launches: 0,
            times: Moments::default(),
            untimed: 0,
        });
    }
    list.get_mut(at)
}

impl Totals {
    pub fn rare(&mut self) -> &mut Rare {
        self.rare.get_or_insert_default()
    }

    /// Adds `calls` commands that ran. Only a single one can have a time, and it was timed in a row
    /// with the others of its `burst`.
    #[inline]
    pub fn add(&mut self, command: &Command, calls: u64, rank: Option<u32>, burst: u64) {
        let time = command.status.duration();
        let untimed = if command.status == Status::Untimed {
            calls
        } else {
            0
        };
        self.sums.add(calls, command.raw.bytes, time);
        self.sums.untimed += untimed;
        self.add_to_size(command, calls, untimed, |times| {
            time.inspect(|time| times.add(*time as f64));
        });
        if let Some(stratum) = self.stratum(command, rank) {
            stratum.untimed += untimed;
            time.inspect(|time| stratum.add(*time, burst));
        } else if let Some(time) = time.filter(|_| burst != 0) {
            let size = self.size_of(command);
            self.rare()
                .certain
                .entry(size)
                .or_default()
                .add(time, burst);
        }
        self.add_to_site_and_rank(command, calls, time.unwrap_or(0), rank);
    }

    /// Adds untimed launches whose number is an estimate.
    pub fn add_likely(&mut self, command: &Command, launches: u64) {
        self.sums.likely += launches;
        if let Some(bytes) = command.raw.bytes {
            self.sums.sizes.get_or_insert_default().merge(&Sizes {
                likely_bytes: bytes.saturating_mul(launches),
                ..Sizes::default()
            });
        }
        self.add_to_size(command, launches, launches, |_| {});
        if let Some(stratum) = self.stratum(command, None) {
            stratum.untimed += launches;
        }
    }

    #[inline]
    fn add_to_size(
        &mut self,
        command: &Command,
        calls: u64,
        untimed: u64,
        add_times: impl Fn(&mut Moments),
    ) {
        let (period, geometry) = (command.raw.shape.period, command.raw.shape.geometry);
        let local = Local::Added(command.raw.shape.dynamic_lds_bytes);
        if let Some(setup) = setup(&mut self.enqueued, geometry, local) {
            setup.launches += calls;
            setup.untimed += if period == 0 { untimed } else { 0 };
            add_times(&mut setup.times);
        }
    }

    #[inline]
    fn size_of(&self, command: &Command) -> Option<usize> {
        (self.enqueued.iter()).position(|it| it.geometry == command.raw.shape.geometry)
    }

    /// `None` for a command that was sure to be timed.
    #[inline]
    fn stratum(&mut self, command: &Command, rank: Option<u32>) -> Option<&mut Stratum> {
        let shape = Some(&command.raw.shape).filter(|shape| shape.period > 0)?;
        let size = self.size_of(command);
        Some((self.rare().strata.entry((size, shape.period, rank))).or_default())
    }

    #[inline]
    fn add_to_site_and_rank(
        &mut self,
        command: &Command,
        calls: u64,
        time: u64,
        rank: Option<u32>,
    ) {
        if let Some(site) = command.site {
            let known = self.sites.iter().position(|(known, ..)| *known == site);
            let at = known.unwrap_or(self.sites.len());
            if known.is_none() && at < MAX_SITES {
                self.sites.reserve_exact(1);
                self.sites.push((site, 0, 0));
            }
            if let Some((_, its_calls, its_time)) = self.sites.get_mut(at) {
                *its_calls += calls;
                *its_time = its_time.saturating_add(time);
            }
        }
        if let Some(rank) = rank {
            self.add_to_rank(rank, time);
        }
    }

    #[inline]
    fn add_to_rank(&mut self, rank: u32, time: u64) {
        match self.ranks.binary_search_by_key(&rank, |it| it.0) {
            Ok(at) => self.ranks[at].1 = self.ranks[at].1.saturating_add(time),
            Err(_) if self.ranks.is_empty() => self.ranks = vec![(rank, time)],
            Err(at) => self.ranks.insert(at, (rank, time)),
        }
    }

    /// Adds the timed commands of `discarded`, whose records were written over.
    pub fn add_discarded(&mut self, command: &Command, discarded: &Discarded, rank: Option<u32>) {
        let durations = Durations::of_totals(discarded);
        let (calls, time) = (durations.count(), durations.total);
        let ran = discarded.timed.saturating_add(discarded.untimed);
        let bytes = (discarded.of_unknown_size < ran).then_some(discarded.bytes);
        self.add_to_size(command, calls, 0, |times| times.merge(&durations.moments));
        if let Some(stratum) = self.stratum(command, rank) {
            stratum.times.merge(&durations.moments);
        }
        self.sums.merge(&Sums {
            calls,
            durations,
            sizes: bytes.map(|bytes| {
                Box::new(Sizes {
                    // The bytes are those of the untimed ones too.
                    calls: ran - discarded.of_unknown_size,
                    bytes,
                    likely_bytes: 0,
                    transfer: (bytes as f64 * calls as f64 / ran as f64, time as f64),
                })
            }),
            ..Sums::default()
        });
        self.add_to_site_and_rank(command, calls, time, rank);
    }

    pub fn add_counters(&mut self, first_pass: bool, row: &CounterRow) {
        let (rare, dispatch) = (self.rare(), row.dispatch);
        rare.counters.add(row.values);
        let local = Local::Whole {
            lds: dispatch.lds_bytes,
            scratch: dispatch.scratch_bytes,
        };
        if first_pass && let Some(setup) = setup(&mut rare.dispatched, dispatch.geometry, local) {
            setup.launches += 1;
            let time = row.command.and_then(|command| command.status.duration());
            time.inspect(|time| setup.times.add(*time as f64));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sums.calls == 0 && self.rare.as_ref().is_none_or(|it| it.counters.is_empty())
    }

    /// Gives each untimed command the mean of the timed ones like it, since short ones are sampled
    /// more thinly than long ones. All together cannot have taken more than `room`. Returns the
    /// estimate for each rank.
    pub fn estimate(&mut self, room: u64) -> BTreeMap<u32, u64> {
        let (all, mut ranks) = (self.sums.durations.moments, BTreeMap::<u32, f64>::new());
        let mut rest = self.sums.untimed + self.sums.likely;
        let (all_timed, estimate) = (self.sums.total_ns(), &mut self.sums.estimate);
        // `doubt` is the variance of the sample's mean, where its spread alone would understate it.
        let mut add = |untimed: u64, sample: Moments, wider: Moments, doubt: f64| {
            let spread = [sample, wider].into_iter().find(|it| it.count > 1);
            let (count, spread) = (untimed as f64, spread.unwrap_or(all).variance());
            estimate.0 += count * sample.mean;
            estimate.1 += count * (spread + count * doubt.max(spread / sample.count.max(1) as f64));
            count * sample.mean
        };
        for setup in self.enqueued.iter().filter(|setup| setup.times.count > 0) {
            add(setup.untimed, setup.times, all, 0.0);
            rest -= setup.untimed;
        }
        for ((size, _, rank), stratum) in self.rare.iter().flat_map(|rare| &rare.strata) {
            // Where a period has too few times, those of its size are nearer than those of all sizes.
            let wider = size.map(|size| self.enqueued[size].times);
            let wider = wider.filter(|it| it.count > 0).unwrap_or(all);
            let sample = if stratum.times.count > 0 {
                stratum.times
            } else {
                wider
            };
            let doubt = stratum.variance_of_mean().unwrap_or_else(|| {
                // At worst a lone burst differs from the others as much as single commands do.
                let most = wider.variance() * widening(wider.count);
                let certain = self.rare.as_ref().and_then(|rare| rare.certain.get(size));
                let known = certain.and_then(|it| it.variance_of_burst(sample));
                known.map_or(most, |variance| variance.min(most))
            });
            let ns = add(stratum.untimed, sample, wider, doubt);
            rest -= stratum.untimed;
            rank.inspect(|rank| *ranks.entry(*rank).or_default() += ns);
        }
        add(rest, all, all, 0.0);
        // The sample has then met a rare long launch, and the truth may be anything below.
        let (left, whole) = (room.saturating_sub(all_timed) as f64, estimate.0);
        if whole > left {
            *estimate = (left, (left / 2.0).powi(2));
        }
        let scale = (left / whole.max(1.0)).min(1.0);
        let ranks = ranks
            .into_iter()
            .map(|(rank, ns)| (rank, (ns * scale) as u64));
        let ranks = BTreeMap::from_iter(ranks);
        for (rank, ns) in &ranks {
            self.add_to_rank(*rank, *ns);
        }
        ranks
    }
}

impl Sums {
    /// Any of the untimed commands may be one that `ns` of waiting was for. Returns what that adds to
    /// the error.
    pub fn doubt(&mut self, ns: u64) -> u64 {
        self.unexplained_ns = if self.is_sampled() { ns } else { 0 };
        self.unexplained_ns
    }

    pub fn is_sampled(&self) -> bool {
        self.untimed + self.likely > 0
    }

    /// `None` if all were timed, or none.
    pub fn estimated_total_ns(&self) -> Option<u64> {
        (self.is_sampled() && self.durations.count() > 0)
            .then(|| (self.total_ns()).saturating_add(self.estimate.0.round() as u64))
    }

    pub fn mean_ns(&self) -> f64 {
        self.durations.moments.mean
    }

    /// `bytes` is the size of each call.
    #[inline]
    pub fn add(&mut self, calls: u64, bytes: Option<u64>, time: Option<u64>) {
        self.calls += calls;
        time.inspect(|time| self.durations.add(*time));
        if let Some(bytes) = bytes {
            self.sizes.get_or_insert_default().merge(&Sizes {
                calls,
                bytes: bytes.saturating_mul(calls),
                likely_bytes: 0,
                transfer: time.map_or((0.0, 0.0), |time| (bytes as f64, time as f64)),
            });
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.calls += other.calls;
        self.untimed += other.untimed;
        self.likely += other.likely;
        self.estimate.0 += other.estimate.0;
        self.estimate.1 += other.estimate.1;
        self.unexplained_ns = self.unexplained_ns.max(other.unexplained_ns);
        self.durations.merge(&other.durations);
        if let Some(sizes) = &other.sizes {
            self.sizes.get_or_insert_default().merge(sizes);
        }
    }

    pub fn total_ns(&self) -> u64 {
        self.durations.total
    }

    /// Drops the times, unless all are too short to hold a wait for a kernel.
    pub fn forget_waits(&mut self) {
        if self.durations.max >= 10_000 {
            self.durations = Durations::default();
        }
    }

    pub fn into_timing(self) -> Timing {
        let estimated_total_ns = self.estimated_total_ns();
        let mut timing = Timing::new(self.calls, self.durations);
        timing.estimated_calls = (self.likely > 0).then_some(self.calls + self.likely);
        timing.estimated_total_ns = estimated_total_ns;
        if estimated_total_ns.is_some() {
            let (_, variance) = self.estimate;
            timing.estimated_error_ns = (timing.durations.count() > 1)
                .then(|| ((2.0 * variance.sqrt()) as u64).saturating_add(self.unexplained_ns));
        }
        timing
    }

    pub fn into_operation(self, kind: &str, device: Option<usize>) -> Operation {
        let sizes = self.sizes.as_deref().copied();
        let Sizes {
            calls,
            transfer: (bytes, ns),
            ..
        } = sizes.unwrap_or_default();
        Operation {
            kind: kind.into(),
            device,
            bytes: sizes.map(|it| it.bytes),
            estimated_bytes: (sizes.filter(|_| self.likely > 0))
                .map(|it| it.bytes.saturating_add(it.likely_bytes)),
            calls_of_unknown_size: self.calls.saturating_sub(calls),
            bytes_per_second: (ns > 0.0).then(|| bytes * 1e9 / ns),
            timing: self.into_timing(),
            site: None,
            variants: Vec::new(),
        }
    }
}
