//! What each rank did: when it computed, for the heat map, and which kernel sets it apart.

use super::cut::{Cut, Key, figure};
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::json;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use wavemeter_analysis::report::{Coverage, Rank};
use wavemeter_analysis::{
    Class, Command, Context, Event, Quantity, Report, Span, Status, is_collective,
};

const TABLE_BYTES: usize = 900_000;
/// Of the whole heat map, and of one rank.
const CELLS: usize = 500_000;
const COLUMNS: usize = 240;
/// A rank keeps its time in at most so many buckets, and that of so many kernels.
const BUCKETS: u64 = 256;
const KERNELS: usize = 24;

/// Time by bucket. The buckets double in length whenever there would be too many.
#[derive(Default)]
struct Buckets {
    /// A bucket lasts `1 << shift` nanoseconds, and the first starts at `first << shift`.
    shift: u32,
    first: u64,
    /// In kernels and copies, and in intervals in which launches were only counted.
    ns: Vec<[f32; 2]>,
}

impl Buckets {
    fn add(&mut self, span: Span, kind: usize) {
        let extent = |it: &Self| {
            let (from, to) = (span.start >> it.shift, span.end >> it.shift);
            match it.ns.len() as u64 {
                0 => (from, to),
                length => (from.min(it.first), to.max(it.first + length - 1)),
            }
        };
        while let (from, to) = extent(self)
            && to - from >= BUCKETS
        {
            self.double();
        }
        let (from, to) = extent(self);
        if from < self.first && !self.ns.is_empty() {
            self.ns.splice(..0, (from..self.first).map(|_| [0.0; 2]));
        }
        self.first = from;
        self.ns.resize((to - from + 1) as usize, [0.0; 2]);
        for bucket in span.start >> self.shift..=span.end >> self.shift {
            let part = span.within(Span::lasting(bucket << self.shift, 1 << self.shift));
            self.ns[(bucket - from) as usize][kind] += part.length() as f32;
        }
    }

    fn double(&mut self) {
        if self.first % 2 == 1 && !self.ns.is_empty() {
            self.ns.insert(0, [0.0; 2]);
        }
        let both = |pair: &[[f32; 2]]| [0, 1].map(|kind| pair.iter().map(|it| it[kind]).sum());
        self.ns = self.ns.chunks(2).map(both).collect();
        (self.first, self.shift) = (self.first / 2, self.shift + 1);
    }

    /// `0` to `9` for the share of `column` in kernels and copies, or `?` if too little was timed.
    fn shade(&self, column: Span) -> char {
        let (length, mut ns) = (1 << self.shift, [0.0; 2]);
        let from = (column.start >> self.shift).max(self.first);
        let buckets = (from..=column.end >> self.shift)
            .zip(self.ns.iter().skip((from - self.first) as usize));
        for (bucket, times) in buckets {
            let part = Span::lasting(bucket << self.shift, length).within(column);
            (0..2).for_each(|kind| ns[kind] += times[kind] * part.length() as f32 / length as f32);
        }
        let known = column.length() as f32 - ns[1];
        match known * 1000.0 > column.length() as f32 {
            true => char::from(b'0' + (9.0 * ns[0] / known).round().min(9.0) as u8),
            false => '?',
        }
    }
}

/// A kernel's launches in one process.
#[derive(Clone, Copy, Default)]
struct Launches {
    timed: u64,
    untimed: u64,
    ns: u64,
}

#[derive(Default)]
struct RankWork {
    buckets: Buckets,
    /// Its longest kernels, by subject.
    kernels: Vec<(usize, u64)>,
    /// That of its latest command.
    device: Option<usize>,
}

#[derive(Default)]
pub struct Ranks {
    all: BTreeMap<u32, RankWork>,
    /// By subject.
    collectives: Vec<Option<bool>>,
    /// These are of the present process.
    kernels: FxHashMap<usize, Launches>,
    working: Option<Span>,
    collective_ns: u64,
}

/// `Heat` in `page/script/types.d.ts`.
#[derive(Serialize)]
pub struct Heat {
    ranks: Vec<u32>,
    rows: Vec<String>,
}

impl Ranks {
    #[inline]
    pub fn event(&mut self, context: Context, event: Event) {
        let Some(rank) = context.source.file.rank() else {
            return;
        };
        match event {
            Event::Command(command) => self.command(context, rank, command),
            Event::Skipped(it) => self
                .all
                .entry(rank)
                .or_default()
                .buckets
                .add(it.span.reaching(it.span.start), 1),
            Event::Untimed(command, count) => {
                let launches = self.kernels.entry(command.subject).or_default();
                launches.untimed = launches.untimed.saturating_add(count);
            }
            Event::Discarded(command, totals) => {
                let launches = self.kernels.entry(command.subject).or_default();
                launches.timed = launches.timed.saturating_add(totals.timed);
                launches.ns = launches.ns.saturating_add(totals.total_ns);
            }
            _ => {}
        }
    }

    fn is_collective(&mut self, context: Context, subject: usize) -> bool {
        if self.collectives.len() <= subject {
            self.collectives.resize(subject + 1, None);
        }
        *self.collectives[subject].get_or_insert_with(|| is_collective(context.name(subject)))
    }

    fn command(&mut self, context: Context, rank: u32, command: &Command) {
        self.all.entry(rank).or_default().device = command.device;
        let Status::Timed { span, duration } = command.status else {
            return;
        };
        if context.index.subjects[command.subject].class == Class::Other {
            return;
        }
        let working = self.working.get_or_insert(span);
        (working.start, working.end) = (working.start.min(span.start), working.end.max(span.end));
        if self.is_collective(context, command.subject) {
            self.collective_ns = self.collective_ns.saturating_add(duration);
            return;
        }
        self.all
            .entry(rank)
            .or_default()
            .buckets
            .add(span.reaching(span.start), 0);
        let launches = self.kernels.entry(command.subject).or_default();
        (launches.timed, launches.ns) = (
            launches.timed.saturating_add(1),
            launches.ns.saturating_add(duration),
        );
    }

    /// Returns how much the process had to do, apart from communicating. A late rank has the most.
    pub fn end_process(&mut self, context: Context) -> u64 {
        let Some(rank) = context.source.file.rank() else {
            return context.source.file.bytes;
        };
        let is_kernel = |subject: usize| context.index.subjects[subject].class == Class::Kernel;
        let estimate = |it: Launches| {
            (it.ns as f64 * (1.0 + it.untimed as f64 / it.timed.max(1) as f64)) as u64
        };
        let own = self
            .kernels
            .drain()
            .filter(|(subject, _)| is_kernel(*subject));
        let own = Vec::from_iter(own.map(|(subject, it)| (subject, estimate(it))));
        let kernel_ns = own.iter().map(|(_, ns)| *ns).fold(0, u64::saturating_add);
        let kernels = &mut self.all.entry(rank).or_default().kernels;
        for (subject, ns) in own {
            match kernels
                .iter_mut()
                .take(KERNELS)
                .find(|(its, _)| *its == subject)
            {
                Some((_, total)) => *total = total.saturating_add(ns),
                None => kernels.push((subject, ns)),
            }
        }
        kernels.sort_by_key(|(subject, ns)| (Reverse(*ns), *subject));
        kernels.truncate(KERNELS);
        kernels.shrink_to_fit();
        let working_ns = self.working.take().map_or(0, Span::length);
        (working_ns.saturating_sub(std::mem::take(&mut self.collective_ns)))
            .saturating_add(kernel_ns)
    }

    pub fn table(&self, report: &Report) -> Cut {
        let ids = FxHashMap::from_iter(report.kernels.iter().map(|it| &*it.name).zip(0..));
        // The kernel in which a rank exceeds the mean rank by most, and by how much.
        let excess = |rank: &Rank| {
            let kernels = self.all.get(&rank.rank)?.kernels.iter();
            let excesses = kernels.filter_map(|(subject, ns)| {
                let id: usize = *ids.get(&*report.index.subjects[*subject].name)?;
                let mean = report.kernels[id].timing.weight() / report.ranks.len() as u64;
                Some((ns.checked_sub(mean)?, id))
            });
            excesses.max().filter(|(ns, _)| *ns > 0)
        };
        let is_sampled = report.time.as_ref().is_some_and(|it| it.estimated);
        let marked = |ns| figure(Quantity::estimated_if(is_sampled, ns));
        let keys: [Key<Rank>; 5] = [
            &|it| it.kernel_ns,
            &|it| u64::MAX - it.kernel_ns,
            &|it| it.kernel_calls,
            &|it| it.copy_ns,
            &|it| excess(it).map_or(0, |(ns, _)| ns),
        ];
        Cut::top(&report.ranks, TABLE_BYTES, &keys, |_, it| {
            json!({
                "rank": it.rank,
                "host": it.host,
                "count": it.kernel_calls,
                "kernels": marked(it.kernel_ns),
                "copies": marked(it.copy_ns),
                "excess": excess(it).map(|(ns, id)| (id, marked(ns))),
            })
        })
    }

    pub fn heat(&self, report: &Report, window: Span) -> Option<Heat> {
        let columns = (CELLS / self.all.len().max(1)).min(COLUMNS) as u128;
        let edge = |at: u128| window.start + (u128::from(window.length()) * at / columns) as u64;
        let column = |at| Span {
            start: edge(at),
            end: edge(at + 1),
        };
        let mut unknown = FxHashMap::<_, Vec<Span>>::default();
        for it in (report.incomplete.iter()).filter(|it| it.coverage != Coverage::Sampled) {
            unknown.entry(Some(it.device)).or_default().push(it.span);
        }
        let shade = |rank: &RankWork, column: Span| {
            let spans = unknown.get(&rank.device).into_iter().flatten();
            let unknown_ns: u64 = spans.map(|it| it.within(column).length()).sum();
            match rank.buckets.shade(column) {
                '0' if unknown_ns > column.length() / 2 => '?',
                shade => shade,
            }
        };
        let row = |it| (0..columns).map(|at| shade(it, column(at))).collect();
        (report.ranks.len() > 1 && columns > 0).then(|| Heat {
            ranks: self.all.keys().copied().collect(),
            rows: self.all.values().map(row).collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_stays_in_its_place_as_the_buckets_grow() {
        let mut buckets = Buckets::default();
        let ms = |from: u64, to: u64| Span {
            start: from * 1_000_000,
            end: to * 1_000_000,
        };
        for at in (500..600).chain(100..200) {
            buckets.add(
                Span::lasting(ms(at, at).start, if at < 500 { 1_000_000 } else { 333_333 }),
                0,
            );
        }
        buckets.add(ms(690, 810), 1);
        let shades =
            String::from_iter((0..9).map(|at| buckets.shade(ms(100 * at, 100 * at + 100))));
        assert_eq!(shades, "0900030?0");
    }
}
