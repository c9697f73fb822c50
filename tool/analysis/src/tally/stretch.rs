//! Launches that were only counted have no place in time, and those that were written over have
//! lost theirs. This works out what falls to a slice, and to the stretch whose time is broken down.

use super::totals::Totals;
use super::{Tally, totals_of};
use crate::report::evidence::ANY_GRID;
use crate::{Class, Command, Context, Event, Run, Source, Span};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Stretch {
    window: Span,
    /// How long the window lasts, once the run has ended.
    length: Option<u64>,
    /// How many commands can run at a time, as far as the queues limit that.
    lanes: u64,
    /// Everything in the window, unless the tables have just that.
    totals: Option<Vec<Option<Box<Totals>>>>,
    has_unrecorded: bool,
    /// Whether this process was sampled in bursts. Older releases drew each launch by itself.
    is_in_bursts: bool,
    /// Whether this process has launches without a record, and a part of the run is read.
    shares_out: bool,
    /// Its records before the window are not read.
    skips: bool,
    /// By variant, size within a factor of two, and chance of being timed.
    strata: FxHashMap<(usize, u32, u32), Stratum>,
}

/// Launches that were sampled alike. The untimed ones are taken to lie where the timed ones do.
#[derive(Default)]
struct Stratum {
    untimed: Vec<(Command<'static>, u64)>,
    timed: u64,
    in_window: u64,
    selected: u64,
    selected_ns: u64,
}

impl Stretch {
    pub fn new(run: &Run) -> Self {
        let (mut window, kept_from) = (run.window(), run.kept_from());
        window.start = window.start.max(kept_from.unwrap_or(0));
        let differs = kept_from.is_some() || run.slice().is_some_and(crate::Slice::selects);
        let length = |end: u64| (end.min(window.end)).saturating_sub(run.start().max(window.start));
        Self {
            window,
            length: run.end().map(length),
            totals: differs.then(Vec::new),
            ..Self::default()
        }
    }

    fn stratum(&mut self, command: &Command) -> &mut Stratum {
        let grid = command.raw.shape.geometry.grid;
        let size = grid.into_iter().fold(1, u64::saturating_mul);
        let key = (
            command.variant,
            size.leading_zeros(),
            command.raw.shape.period,
        );
        self.strata.entry(key).or_default()
    }

    #[inline]
    fn command(&mut self, command: &Command, selected: bool, burst: u64) {
        let start = crate::filter::begins(command);
        let in_window = (self.window.start..self.window.end).contains(&start);
        if let Some(totals) = self.totals.as_mut().filter(|_| in_window)
            && command.status.ran()
        {
            totals_of(totals, command.variant).add(command, 1, None, burst);
        }
        if let Some(ns) = command.status.duration().filter(|_| self.shares_out) {
            let stratum = self.stratum(command);
            stratum.timed += 1;
            stratum.in_window += u64::from(in_window);
            stratum.selected += u64::from(selected);
            stratum.selected_ns = stratum.selected_ns.saturating_add(ns * u64::from(selected));
        }
    }
}

impl Tally {
    /// Whether the records before the slice may go unread. Without a period, only their number
    /// tells how many launches a timed one stands for.
    pub fn may_skip(&mut self, source: &Source) -> bool {
        let mut untimed = source.definitions.untimed();
        self.stretch.skips = untimed.all(|(shape, ..)| shape.period > 0);
        self.stretch.skips
    }

    /// Sees every event, before [`Self::event`] gets those that are `selected`.
    #[inline]
    pub fn observe(&mut self, Context { source, .. }: Context, event: Event, selected: bool) {
        let stretch = &mut self.stretch;
        if source.file.pass > 0 {
            return;
        }
        if stretch.is_in_bursts {
            self.bursts.event(event);
            self.waiting.event(event, stretch.window);
        }
        if let Event::Command(command) = event {
            self.burst = match command.raw.shape.period {
                0 if stretch.is_in_bursts => self.bursts.number_certain(),
                0 => 0,
                _ => self.bursts.number(command, stretch.is_in_bursts),
            };
        }
        match event {
            Event::Begin => {
                let queues = source.definitions.queues.values();
                let lanes = queues.map(|queue| if queue.out_of_order { u64::MAX } else { 1 });
                stretch.lanes = lanes.fold(stretch.lanes, u64::saturating_add);
                let is_sampled = source.definitions.untimed().next().is_some();
                stretch.has_unrecorded |= is_sampled;
                stretch.is_in_bursts = is_sampled && source.has_edges();
                stretch.shares_out =
                    is_sampled && (self.slice.is_some() || stretch.totals.is_some());
            }
            Event::Command(command) if stretch.shares_out || stretch.totals.is_some() => {
                stretch.command(command, selected, self.burst)
            }
            Event::Untimed(command, count) if stretch.shares_out => stretch
                .stratum(command)
                .untimed
                .push((command.without_edges(), count)),
            Event::Discarded(command, totals) if stretch.shares_out => {
                let stratum = stretch.stratum(command);
                stratum.timed += totals.timed.min(crate::events::MOST);
                // The event before this one was of untimed launches that precede the window.
                stratum.untimed.pop_if(|_| totals.untimed > 0);
            }
            Event::End => self.share_out(source),
            _ => {}
        }
    }

    fn share_out(&mut self, source: &Source) {
        let stretch = &mut self.stretch;
        let is_whole = stretch.window.length() == u64::MAX;
        let skipped = std::mem::take(&mut stretch.skips);
        let has_counts = (self.slice.as_ref())
            .is_none_or(|it| it.holds_unrecorded(source.header.kept_from.is_some()));
        // A size of which no launch was timed goes the way of its kernel's others.
        let mut kernels = FxHashMap::<usize, [u64; 3]>::default();
        for ((variant, ..), it) in &stretch.strata {
            let sums = kernels.entry(*variant).or_default();
            *sums = [
                sums[0] + it.timed,
                sums[1] + it.in_window,
                sums[2] + it.selected,
            ];
        }
        for ((variant, _, period), mut stratum) in stretch.strata.drain() {
            if stratum.timed == 0 && !skipped {
                [stratum.timed, stratum.in_window, stratum.selected] = kernels[&variant];
            }
            let untimed: f64 = stratum.untimed.iter().map(|(_, count)| *count as f64).sum();
            let expected = untimed / f64::from(period.max(2) - 1);
            let timed = (stratum.timed as f64).max(if skipped { expected } else { 1.0 });
            let [in_window, selected] = [stratum.in_window, stratum.selected].map(|it| it as f64);
            let part = |count: u64, share: f64| (count as f64 * share / timed).round() as u64;
            for (command, count) in &stratum.untimed {
                let its = if is_whole {
                    *count
                } else {
                    part(*count, in_window)
                };
                self.report.evidence.analysed.unrecorded += its;
                if let Some(totals) = &mut stretch.totals {
                    totals_of(totals, variant).add(command, its, None, 0);
                }
                if !has_counts && selected > 0.0 {
                    let totals = totals_of(&mut self.variants, variant);
                    totals.add_likely(command, part(*count, selected));
                }
            }
            if !has_counts && selected > 0.0 {
                // How many of the timed launches fell into the slice is itself chance.
                let ns = stratum.selected_ns as f64 * untimed / timed;
                let variance = ns * ns * (1.0 - selected / timed) / selected;
                totals_of(&mut self.variants, variant).sums.estimate.1 += variance;
            }
        }
    }

    /// Estimates the time of the untimed launches, in the tables and in the stretch.
    pub(super) fn estimate(&mut self, run: &Run, index: &crate::Index) {
        let stretch = &mut self.stretch;
        let room = |ns: Option<u64>| ns.map_or(u64::MAX, |ns| ns.saturating_mul(stretch.lanes));
        let whole_run = run.end().map(|end| end.saturating_sub(run.start()));
        // Unless it is cut to a stretch of time, a table has what was written over too.
        let is_cut = run.window().length() < u64::MAX;
        let tables = room(if is_cut { stretch.length } else { whole_run });
        for (variant, totals) in index.variants.iter().zip(&mut self.variants) {
            let by_rank = totals.iter_mut().flat_map(|it| it.estimate(tables));
            for (rank, ns) in by_rank {
                let total = self.ranks.get_mut(&rank).and_then(|rank| {
                    let subject = &index.subjects[variant.subject];
                    match subject.class {
                        _ if subject.is_collective => Some(&mut rank.untimed_collective_ns),
                        Class::Kernel => Some(&mut rank.kernel_ns),
                        Class::Copy => Some(&mut rank.copy_ns),
                        Class::Other => None,
                    }
                });
                total
                    .into_iter()
                    .for_each(|total| *total = total.saturating_add(ns));
            }
        }
        let (mut untimed, mut least_ns) = (0, 0.0);
        for sums in self.variants.iter().flatten().map(|totals| &totals.sums) {
            untimed = sums.untimed.saturating_add(untimed);
            least_ns += (sums.estimate.0 - 2.0 * sums.estimate.1.sqrt()).max(0.0);
        }
        least_ns /= stretch.lanes.max(1) as f64;
        let mut unexplained_ns = 0;
        for (variant, totals) in self.variants.iter_mut().enumerate() {
            if let Some(totals) = totals {
                let ns = self.waiting.unexplained_ns(variant, untimed, least_ns);
                unexplained_ns = unexplained_ns.max(totals.sums.doubt(ns));
            }
        }
        let own = room(stretch.length);
        (stretch.totals.iter_mut().flatten().flatten()).for_each(|totals| _ = totals.estimate(own));

        self.report.kept_from_ns = run.kept_from().map(|time| time.saturating_sub(run.start()));
        let evidence = &mut self.report.evidence.analysed;
        (evidence.has_unrecorded, evidence.is_sampled) =
            (stretch.has_unrecorded, stretch.has_unrecorded);
        evidence.unexplained_ns = unexplained_ns;
        evidence.is_that_of_tables = stretch.totals.is_none();
        evidence.kept_ns = run.kept_from().map(|_| FxHashMap::default());
        let all = stretch.totals.as_ref().unwrap_or(&self.variants);
        let all = all.iter().enumerate();
        for (variant, totals) in all.filter_map(|(at, it)| Some((at, it.as_ref()?))) {
            let (sums, subject) = (&totals.sums, index.variants[variant].subject);
            let untimed_ns = sums.estimate.0.round() as u64;
            evidence.commands += sums.calls;
            evidence.is_sampled |= sums.untimed > 0;
            if index.subjects[subject].class != Class::Other {
                evidence.untimed_ns = evidence.untimed_ns.saturating_add(untimed_ns);
            }
            let Some(kept) = &mut evidence.kept_ns else {
                continue;
            };
            kept.insert(
                (variant, ANY_GRID),
                sums.total_ns().saturating_add(untimed_ns),
            );
            for setup in &totals.enqueued {
                let ns = kept.entry((variant, setup.geometry.grid)).or_default();
                *ns = ns.saturating_add((setup.times.mean * setup.launches as f64) as u64);
            }
        }
    }
}
