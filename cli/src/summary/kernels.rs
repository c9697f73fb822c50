//! The summary's tables about kernels: times, counters and resources.

use super::{Page, row, time, timing_cells, timing_columns};
use crate::screen::{self, Cell, Column, DIM};
use rustc_hash::FxHashMap;
use unicode_width::UnicodeWidthStr;
use wavemeter_analysis::model::{Counter, Kernel, Number};
use wavemeter_analysis::stats::percent;
use wavemeter_analysis::text::{dimensions, without_signature};

/// Up to this many counters share the table of times, if it leaves them room.
const INLINE_COUNTERS: usize = 2;
const INLINE_NEEDS: usize = 66;

impl Page<'_> {
    pub fn kernels(&mut self) {
        let (report, screen) = (self.report, self.screen);
        let titles = Titles::new(&report.kernels);
        let shown = &report.kernels[..report.kernels.len().min(self.top)];
        let counters = self.counter_columns();
        let blocks = counter_blocks(&counters, shown, screen.width.saturating_sub(INLINE_NEEDS));
        let inline = match blocks[..] {
            [only] if only.len() <= INLINE_COUNTERS && INLINE_NEEDS < screen.width => only,
            _ => &[],
        };
        let total = report.kernels.iter().fold(0, |sum: u64, kernel| {
            sum.saturating_add(kernel.timing.weight())
        });
        let mut columns = timing_columns("Kernel");
        columns.extend([
            Column::optional("p50", if inline.is_empty() { 4 } else { 5 }),
            Column::optional("p95", 6),
            Column::optional("p99", 3),
        ]);
        columns.extend(inline.iter().map(counter_column));
        columns.extend([
            Column::optional("Imbalance", 5),
            Column::optional("Share", 1),
            Column::optional("", 2).left(),
        ]);
        let rows = report.kernels.iter().map(|kernel| {
            let timing = &kernel.timing;
            let mut cells = timing_cells(screen, timing);
            cells.extend([timing.p50_ns, timing.p95_ns, timing.p99_ns].map(|ns| time(screen, ns)));
            cells.extend(inline.iter().map(|counter| counter_cell(kernel, counter)));
            let imbalance = kernel
                .imbalance
                .as_ref()
                .map(|its| format!("+{:.0}%", its.percent));
            cells.push(imbalance.unwrap_or_default().into());
            cells.extend(screen.share(percent(timing.weight(), total)));
            row(titles.of(kernel), cells)
        });
        self.table(&columns, rows);
        if inline.is_empty() {
            self.counters(&counters, shown);
        }
        self.footnotes(&counters, shown);
    }

    fn counters(&mut self, counters: &[Counter], kernels: &[Kernel]) {
        let titles = Titles::new(&self.report.kernels);
        let longest = kernels
            .iter()
            .map(|kernel| titles.of(kernel).width())
            .max()
            .unwrap_or(0);
        let room = self.screen.width - longest.clamp(6, self.screen.width / 3);
        for block in counter_blocks(counters, kernels, room) {
            let columns = [Column::new("Kernel")]
                .into_iter()
                .chain(block.iter().map(counter_column));
            let cells = |kernel| {
                block
                    .iter()
                    .map(|counter| counter_cell(kernel, counter))
                    .collect()
            };
            let rows = kernels
                .iter()
                .map(|kernel| row(titles.of(kernel), cells(kernel)));
            self.table(&columns.collect::<Vec<_>>(), rows);
        }
    }

    fn footnotes(&mut self, counters: &[Counter], kernels: &[Kernel]) {
        let partial = |kernel| {
            counters
                .iter()
                .any(|counter| coverage(kernel, counter).is_some())
        };
        let notes = [
            (
                counters.iter().any(|its| its.derived),
                "note:",
                "counters are sums over launches, and metrics are means",
            ),
            (
                counters.iter().any(|its| its.split),
                "*",
                "computed from counters of different passes",
            ),
            (
                kernels.iter().any(partial),
                "(n)",
                "covers only n of the calls",
            ),
            (
                !counters.is_empty() && kernels.iter().any(|kernel| kernel.differs_between_passes),
                "!",
                "this kernel's launches differ between passes",
            ),
        ];
        for (_, sign, meaning) in notes.into_iter().filter(|(applies, _, _)| *applies) {
            self.screen.paragraph(&mut self.out, DIM, sign, meaning);
        }
    }

    /// The most frequent configuration of each kernel that has a descriptor.
    pub fn resources(&mut self) {
        let titles = Titles::new(&self.report.kernels);
        let columns = [
            Column::new("Kernel"),
            Column::optional("Grid", 4),
            Column::optional("Group", 3),
            Column::new("VGPRs"),
            Column::optional("AGPRs", 4),
            Column::optional("SGPRs", 2),
            Column::optional("LDS", 2),
            Column::optional("Scratch", 4),
            Column::new("Occupancy"),
            Column::optional("Limit", 1).left(),
        ];
        let rows = self
            .report
            .kernels
            .iter()
            .take(self.top)
            .filter_map(|kernel| {
                let setup = kernel.configurations.first()?;
                let (needs, occupancy) = (setup.resources?, setup.occupancy.as_ref());
                let cells = vec![
                    setup.grid.map(dimensions).into(),
                    setup
                        .workgroup
                        .map(|sizes| dimensions(sizes.map(u64::from)))
                        .into(),
                    u64::from(needs.vgprs).into(),
                    if needs.accum_vgprs > 0 {
                        u64::from(needs.accum_vgprs).into()
                    } else {
                        Cell::default()
                    },
                    u64::from(needs.sgprs).into(),
                    screen::bytes(needs.lds_bytes.into()).into(),
                    screen::bytes(needs.scratch_bytes.into()).into(),
                    occupancy.map(|its| format!("{:.0}%", its.percent)).into(),
                    occupancy.map(|its| its.limited_by.clone()).into(),
                ];
                Some(row(titles.of(kernel), cells))
            });
        self.table(&columns, rows.collect::<Vec<_>>().into_iter());
    }
}

/// How many kernels share each bare name. Parameters are shown only where they tell overloads apart.
pub struct Titles<'a>(FxHashMap<&'a str, usize>);

impl<'a> Titles<'a> {
    pub fn new(kernels: &'a [Kernel]) -> Self {
        let mut overloads = FxHashMap::default();
        for kernel in kernels {
            *overloads
                .entry(without_signature(&kernel.name))
                .or_default() += 1;
        }
        Self(overloads)
    }

    pub fn of(&self, kernel: &'a Kernel) -> &'a str {
        let bare = without_signature(&kernel.name);
        let alone = kernel.symbol.starts_with("_Z") && self.0[bare] == 1;
        if alone { bare } else { &kernel.name }
    }
}

fn counter_title(counter: &Counter) -> String {
    format!("{}{}", counter.name, if counter.split { "*" } else { "" })
}

fn counter_column(counter: &Counter) -> Column {
    Column::new(&counter_title(counter))
}

/// How many launches a value covers, if that is not all of them.
fn coverage(kernel: &Kernel, counter: &Counter) -> Option<u64> {
    let counted = *kernel.values.counted_launches.get(&counter.name)?;
    (counted < kernel.timing.calls).then_some(counted)
}

fn counter_cell(kernel: &Kernel, counter: &Counter) -> Cell {
    let mut text = match kernel.values.counters.get(&counter.name) {
        None => return None.into(),
        Some(Number::Undefined) => return Cell::new(DIM, "undefined"),
        Some(Number::Sum(sum)) => sum.to_string(),
        Some(Number::Mean(mean)) => screen::real(*mean),
    };
    if counter.derived && !counter.unit.is_empty() {
        text.extend([if counter.unit == "%" { "" } else { " " }, &counter.unit]);
    }
    text.extend(coverage(kernel, counter).map(|launches| format!(" ({launches})")));
    text.extend(kernel.differs_between_passes.then_some(" !"));
    text.into()
}

/// Splits `counters` into runs whose columns fit in `room`.
fn counter_blocks<'a>(
    counters: &'a [Counter],
    kernels: &[Kernel],
    room: usize,
) -> Vec<&'a [Counter]> {
    let mut blocks = Vec::new();
    let (mut start, mut used) = (0, 0);
    for (at, counter) in counters.iter().enumerate() {
        let cells = kernels
            .iter()
            .map(|kernel| counter_cell(kernel, counter).text.width());
        let width = 2 + cells.fold(counter_title(counter).width(), usize::max);
        if used + width > room && at > start {
            blocks.push(&counters[start..at]);
            (start, used) = (at, 0);
        }
        used += width;
    }
    blocks.extend(Some(&counters[start..]).filter(|rest| !rest.is_empty()));
    blocks
}
