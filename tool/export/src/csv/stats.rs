//! The `*_stats` files. They describe the rows beside them, which may be one process's alone, and
//! what was only counted.

use super::sheet::Sheet;
use std::io;
use wavemeter_analysis::stats::percent;

/// Some durations, in integers, so that two can be added without loss.
#[derive(Clone, Copy, Default)]
pub struct Stats {
    calls: u64,
    /// Those of them whose time is an estimate.
    estimated: u64,
    total: u64,
    squares: u128,
    /// Unknown if some calls were only added up.
    extremes: Option<(u64, u64)>,
}

impl Stats {
    pub fn added_up(calls: u64, total: u64) -> Self {
        Self {
            calls,
            total,
            ..Self::default()
        }
    }

    pub fn estimated(calls: u64, total: u64) -> Self {
        Self {
            estimated: calls,
            ..Self::added_up(calls, total)
        }
    }

    #[inline]
    pub fn add(&mut self, ns: u64) {
        self.merge(&Self {
            calls: 1,
            estimated: 0,
            total: ns,
            squares: u128::from(ns).pow(2),
            extremes: Some((ns, ns)),
        });
    }

    pub fn is_empty(&self) -> bool {
        self.calls == 0
    }

    #[inline]
    pub fn merge(&mut self, other: &Self) {
        self.extremes = match (self.calls, other.calls) {
            (0, _) => other.extremes,
            (_, 0) => self.extremes,
            _ => (self.extremes.zip(other.extremes)).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))),
        };
        self.calls = self.calls.saturating_add(other.calls);
        self.estimated = self.estimated.saturating_add(other.estimated);
        self.total = self.total.saturating_add(other.total);
        self.squares = self.squares.saturating_add(other.squares);
    }

    fn deviation(&self) -> f64 {
        let (calls, square) = (u128::from(self.calls), u128::from(self.total).pow(2));
        let spread = self.squares.saturating_sub(square / calls) as f64;
        let spread = spread - (square % calls) as f64 / calls as f64;
        (spread.max(0.0) / (calls.max(2) - 1) as f64).sqrt()
    }
}

/// Writes a row for each name, the longest total first, and gives the sum of all.
pub fn write<'a, N: AsRef<str> + Ord>(
    sheet: &mut Sheet,
    parts: impl Iterator<Item = (N, &'a mut Stats)>,
) -> io::Result<Stats> {
    let mut rows = Vec::from_iter(parts);
    rows.retain(|(_, stats)| stats.calls > 0);
    let mut all = Stats::default();
    rows.iter().for_each(|(_, stats)| all.merge(stats));
    // Shortened names may coincide.
    rows.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    rows.dedup_by(|next, kept| (next.0 == kept.0).then(|| kept.1.merge(next.1)).is_some());
    rows.sort_unstable_by(|a, b| (b.1.total, &a.0).cmp(&(a.1.total, &b.0)));
    for (name, stats) in rows {
        let (min, max) = stats.extremes.unzip();
        sheet.row(
            |row| {
                row.text(name.as_ref()).number(stats.calls);
                row.number(stats.total);
                row.real(stats.total as f64 / stats.calls as f64);
                row.real(percent(stats.total, all.total));
                row.known(min).known(max);
                match stats.extremes {
                    Some(_) => row.real(stats.deviation()),
                    None => row.known(min),
                }
            },
            |row| row.number(stats.estimated),
        )?;
    }
    Ok(all)
}
