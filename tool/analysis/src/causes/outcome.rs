//! What the walk found, and its place in the report.

use super::devices::{Device, Devices};
use super::ranges::Ranges;
use super::step::Facts;
use super::walk::Walk;
use crate::Span;
use crate::report::course::{Additive, CriticalTime};
use crate::report::{Cause, Communication, Coverage, Idle, Incomplete, Parts, Report, Time};
use rustc_hash::FxHashMap;
use std::io;

/// The time for which the program's own code before a group's calls left a device idle.
#[derive(Clone, Copy, Debug, Default)]
pub struct OwnGaps {
    pub ns: u64,
    pub gaps: u64,
    pub longest: Span,
    /// The subject of the thread's command before the longest gap.
    pub before: Option<usize>,
}

impl OwnGaps {
    pub(super) fn add(&mut self, gap: Span, before: Option<usize>) {
        (self.ns, self.gaps) = (self.ns + gap.length(), self.gaps + 1);
        if gap.length() > self.longest.length() {
            (self.longest, self.before) = (gap, before);
        }
    }

    pub(super) fn absorb(&mut self, other: &Self) {
        (self.ns, self.gaps) = (self.ns.saturating_add(other.ns), self.gaps + other.gaps);
        if other.longest.length() > self.longest.length() {
            (self.longest, self.before) = (other.longest, other.before);
        }
    }
}

/// How one rank spent the time from its first command to its last.
#[derive(Clone, Copy, Debug, Default)]
pub struct RankTime {
    pub rank: u32,
    pub span: Span,
    pub own_code_ns: u64,
    /// Without collectives.
    pub kernel_ns: u64,
    /// The site of the call after the longest time in its own code.
    pub longest_gap_site: Option<usize>,
    /// In collective kernels and in MPI.
    pub communicating_ns: u64,
}

pub struct Outcome {
    /// For each edit: how much sooner the run would end, without wavemeter in both cases.
    pub gains: Vec<u64>,
    /// By group.
    pub held: Vec<OwnGaps>,
    /// By device: how many commands ran at a time while it was busy.
    pub concurrency: Vec<f64>,
    pub ranks: Vec<RankTime>,
    /// By variant.
    critical_ns: FxHashMap<usize, u64>,
    tracing_ns: u64,
    /// The time of calls that have only a total, and all the short times between calls that they lie in.
    short_calls: Parts,
    own_ns: u64,
    window: Span,
    run_start: u64,
    has_calls: bool,
    devices: Devices,
    ranges: Ranges,
}

impl Outcome {
    pub(super) fn of(
        mut walk: Walk,
        facts: &Facts,
        (window, run_start): (Span, u64),
        short_calls: Parts,
        has_calls: bool,
    ) -> io::Result<Self> {
        walk.devices.finish(window.end);
        let mut critical_ns = FxHashMap::<usize, u64>::default();
        // Commands that overlap by a little on the path are counted once.
        let mut later = u64::MAX;
        walk.path.follow(walk.end.link, |variant, span| {
            *critical_ns.entry(variant).or_default() +=
                span.end.min(later).saturating_sub(span.start);
            later = later.min(span.start);
            let (ns, longest) = (span.length(), (span.length(), variant));
            (walk.devices.course.critical.at(span)).add(&CriticalTime { ns, longest });
        })?;
        let saved = |what_if: usize| match walk.end.saved[what_if] {
            ns if ns.is_finite() => (ns as u64).min(window.length()),
            _ => 0,
        };
        let mut ranks = Vec::<RankTime>::new();
        for (process, spent) in facts.processes.iter().zip(&walk.spent) {
            let (Some(rank), Some(working)) = (process.rank, process.working) else {
                continue;
            };
            // Of a rank's processes, the one that works longest stands for it.
            if ranks
                .pop_if(|it| it.rank == rank && it.span.length() < working.length())
                .is_some()
                || ranks.last().is_none_or(|it| it.rank != rank)
            {
                ranks.push(RankTime {
                    rank,
                    span: working,
                    longest_gap_site: spent.longest_gap.1,
                    own_code_ns: spent.working_ns,
                    communicating_ns: spent.communicating_ns,
                    kernel_ns: 0,
                });
            }
        }
        let own_ns: u64 = walk
            .spent
            .iter()
            .map(|it| it.own_ns)
            .fold(0, u64::saturating_add);
        let concurrency = |it: &Device| it.work_ns as f64 / it.busy.ns.max(1) as f64;
        Ok(Self {
            gains: Vec::from_iter(
                (1..walk.end.saved.len()).map(|it| saved(it).saturating_sub(saved(0))),
            ),
            tracing_ns: saved(0),
            held: walk.held,
            concurrency: Vec::from_iter(walk.devices.all.iter().map(|it| concurrency(it).max(1.0))),
            ranks,
            critical_ns,
            short_calls,
            own_ns,
            window,
            run_start,
            has_calls,
            devices: walk.devices,
            ranges: walk.ranges,
        })
    }

    /// Fills in where the time went. Launches that were only counted took about `untimed_ns`.
    pub fn add_to(&mut self, report: &mut Report, untimed_ns: u64, is_sampled: bool) {
        self.ranges.finish(report);
        report.host.held_back = std::mem::take(&mut self.devices.samples.held_back);
        report.course = std::mem::take(&mut self.devices.course);
        report.course.held_back = std::mem::take(&mut self.devices.samples.over_time);
        report.incomplete = self.incomplete(report);
        for kernel in &mut report.kernels {
            // The launches that were only counted are taken to be as critical as the timed ones.
            let scale = kernel.timing.weight() as f64 / kernel.timing.total_ns().max(1) as f64;
            let mut all_ns = 0u64;
            for variant in &mut kernel.variants {
                let timed_ns = self.critical_ns.get(&variant.id).copied().unwrap_or(0);
                variant.critical_ns = (timed_ns as f64 * scale) as u64;
                all_ns = all_ns.saturating_add(variant.critical_ns);
            }
            let is_known = self.has_calls && kernel.timing.durations.count() > 0;
            kernel.critical_ns = is_known.then_some(all_ns);
        }
        if report.processes.is_empty() {
            return;
        }
        for rank in &mut self.ranks {
            if let Ok(at) = report.ranks.binary_search_by_key(&rank.rank, |it| it.rank) {
                let shown = &mut report.ranks[at];
                let all_ns = (rank.communicating_ns).saturating_add(shown.untimed_collective_ns);
                rank.communicating_ns = all_ns.min(rank.span.length());
                rank.kernel_ns = shown.kernel_ns;
                shown.communication_ns = rank.communicating_ns;
                shown.work_ns = rank.span.length() - rank.communicating_ns;
            }
        }
        let used = Vec::from_iter(self.devices.all.iter().filter(|it| it.is_used));
        let sampled = |it: &&Device| it.unknown_ns[Coverage::Sampled as usize];
        let all_sampled: u64 = used.iter().map(sampled).sum();
        let (mut idle, mut unknown_ns) = (Parts::default(), [0; Coverage::ALL.len()]);
        let (mut busy_ns, mut most_added) = (0, 0);
        let devices = self.devices.all.iter().enumerate();
        for (position, device) in devices.filter(|(_, it)| it.is_used) {
            let share = match all_sampled {
                0 => 1.0 / used.len() as f64,
                all => sampled(&device) as f64 / all as f64,
            };
            let (mut its_idle, mut its_unknown) = (device.idle, device.unknown_ns);
            let estimate = (untimed_ns as f64 * share) as u64;
            let added = place_untimed(estimate, &mut its_unknown, &mut its_idle, device);
            if let Some(shown) = report.devices.get_mut(position) {
                // Without skipped intervals, nothing says on which device the untimed launches ran.
                shown.busy_ns = Some(device.busy.ns + added * u64::from(all_sampled > 0));
                shown.span_ns = Some(device.first_start.map_or(0, |it| device.busy.until - it));
            }
            (busy_ns, most_added) = (busy_ns + device.busy.ns + added, most_added.max(added));
            idle.add_all(&its_idle);
            (unknown_ns.iter_mut().zip(its_unknown)).for_each(|(sum, ns)| *sum += ns);
        }
        let mean = |ns: u64| ns / used.len() as u64;
        let (mut idle, unknown_ns) = (idle.map(mean), unknown_ns.map(mean));
        // They lie around commands, and so not in the long gaps.
        let in_loops = mean(used.iter().map(|it| it.in_short_gaps[Cause::Program]).sum());
        let between_calls = self.own_ns.max(self.short_calls.total()).max(1);
        let short_calls = self
            .short_calls
            .scaled(in_loops as f64 / between_calls as f64);
        for cause in Cause::ALL {
            let ns = idle.take(Cause::Program, short_calls[cause]);
            idle.add(cause, ns);
        }
        // Tracing lengthens launches and waits, and then collects times in what looks like own code.
        let slowed = [Cause::Launch, Cause::Transfer, Cause::Wait];
        let mut tracing = idle.take_from(&slowed, self.tracing_ns);
        tracing += idle.take(Cause::Program, self.tracing_ns - tracing);

        let (wall_ns, device_busy_ns) = (self.window.length(), mean(busy_ns));
        let paused_ns = unknown_ns[Coverage::Paused as usize];
        let unknown = unknown_ns.iter().sum::<u64>() - paused_ns;
        let rounded_off = wall_ns.saturating_sub(device_busy_ns + idle.total() + tracing + unknown);
        idle.add(Cause::Program, rounded_off);
        let sum = |of: fn(&Device) -> u64| mean(used.iter().map(|it| of(it)).sum());
        let collectives = report
            .kernels
            .iter()
            .filter(|it| crate::is_collective(it.name.as_bytes()));
        let untimed = collectives.map(|it| it.timing.weight().saturating_sub(it.timing.total_ns()));
        let untimed_ns = mean(untimed.fold(0, u64::saturating_add));
        let collective_ns =
            (sum(|it| it.communicating.ns).saturating_add(untimed_ns)).min(device_busy_ns);
        let overlapped_ns = sum(|it| it.communicating.ns + it.computing.ns - it.busy.ns);
        report.time = Some(Time {
            wall_ns,
            device_busy_ns,
            any_device_busy_ns: (self.devices.any_busy.ns + most_added).min(wall_ns),
            idle_ns: self.has_calls.then(|| Idle::new(&idle, tracing, unknown)),
            paused_ns,
            estimated: is_sampled,
            tracing_ns: self.tracing_ns,
            untraced_ns: wall_ns - self.tracing_ns,
            communication: self.communication(collective_ns, overlapped_ns),
            unknown_ns,
            window: self.window,
        });
    }

    fn incomplete(&self, report: &Report) -> Vec<Incomplete> {
        let used = (0..report.devices.len()).filter(|it| self.devices.all[*it].is_used);
        let overwritten = used.filter_map(|device| {
            let span = Span::lasting(self.run_start, report.kept_from_ns?);
            Some((Coverage::Overwritten, device, span))
        });
        let others = self.devices.incomplete.iter().copied();
        let all = overwritten.chain(others.filter(|(_, device, _)| *device < report.devices.len()));
        Vec::from_iter(all.map(|(coverage, device, span)| Incomplete {
            coverage,
            device,
            from_ns: span.start - self.run_start,
            to_ns: span.end - self.run_start,
            span,
        }))
    }

    /// The rank that communicates least waits for nobody, so the others wait for the difference.
    fn communication(&self, collective_ns: u64, overlapped_ns: u64) -> Option<Communication> {
        let times = self.ranks.iter().map(|it| it.communicating_ns);
        let mean = times.clone().sum::<u64>() / self.ranks.len().max(1) as u64;
        (mean.max(collective_ns) > 0).then(|| Communication {
            total_ns: mean.max(collective_ns),
            collective_ns,
            overlapped_ns,
            waiting_ns: times
                .min()
                .filter(|_| self.ranks.len() > 1)
                .map(|least| mean - least),
        })
    }
}

/// Takes the estimated time of launches that were only counted out of the intervals where they
/// lie, and returns how much found room. What is left of the sampled intervals was idle, in the
/// proportions of the timed bursts.
fn place_untimed(estimate: u64, unknown_ns: &mut [u64], idle: &mut Parts, device: &Device) -> u64 {
    let mut left = estimate;
    for coverage in [Coverage::Sampled, Coverage::Untimed] {
        let taken = left.min(unknown_ns[coverage as usize]);
        unknown_ns[coverage as usize] -= taken;
        left -= taken;
    }
    let rest = std::mem::take(&mut unknown_ns[Coverage::Sampled as usize]);
    let spread = |parts: &Parts, ns: u64| parts.scaled(ns as f64 / parts.total().max(1) as f64);
    let (mut shares, mut calls) = (spread(&device.in_short_gaps, rest), device.skipping);
    // The time outside calls was measured in those intervals, and own code cannot have had more.
    let outside_ns = calls.take(Cause::Program, u64::MAX);
    let excess_ns = shares[Cause::Program].saturating_sub(outside_ns);
    shares.take(Cause::Program, excess_ns);
    if shares[Cause::Transfer] > shares[Cause::Launch] {
        let enqueuing_ns = calls.take(Cause::Launch, u64::MAX);
        calls.add(Cause::Transfer, enqueuing_ns);
    }
    shares.add_all(&spread(&calls, excess_ns));
    idle.add_all(&shares);
    idle.add(Cause::Launch, rest.saturating_sub(shares.total()));
    // A recording without edges does not say where they lie.
    left -= idle.take_from(&[Cause::Wait, Cause::Launch, Cause::Transfer], left);
    left -= idle.take(Cause::Program, left);
    estimate - left
}
