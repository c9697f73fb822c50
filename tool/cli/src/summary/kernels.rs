//! The summary's tables about kernels: times, counters and resources.

use super::lines::Line;
use super::{Page, row, time, timing_cells, timing_columns};
use crate::screen::{self, Cell, Column, DIM};
use unicode_width::UnicodeWidthStr;
use wavemeter_analysis::report::{Counter, Number};
use wavemeter_analysis::stats::percent;
use wavemeter_analysis::text::{self, dimensions};

/// Up to this many counters share the table of times, if it leaves them room.
const INLINE_COUNTERS: usize = 2;
const INLINE_NEEDS: usize = 66;
/// Smaller counts show every digit. JSON and CSV always do.
const EXACT: u128 = 10_000_000;
const CALLS_AND_TOTAL: usize = 26;

impl Page<'_> {
    pub fn kernels(&mut self) {
        let (report, screen) = (self.report, self.screen);
        let (shown, counters) = (self.lines, self.counter_columns());
        let needs = INLINE_NEEDS.max(longest_label(shown) + CALLS_AND_TOTAL);
        let blocks = counter_blocks(&counters, shown, screen.width.saturating_sub(needs));
        let inline = match blocks[..] {
            [only] if only.len() <= INLINE_COUNTERS && needs < screen.width => only,
            _ => &[],
        };
        let total = report.kernels.iter().fold(0, |sum: u64, kernel| {
            sum.saturating_add(kernel.timing.weight())
        });
        let mut columns = timing_columns("Kernel");
        columns[0] = Column::new("Kernel").whole();
        columns.extend([
            Column::optional("p50", if inline.is_empty() { 4 } else { 5 }),
            Column::optional("p95", 6),
            Column::optional("p99", 3),
        ]);
        columns.extend(inline.iter().map(counter_column));
        columns.extend([
            Column::optional("Critical", 4),
            Column::optional("Imbalance", 5),
            Column::optional("Share", 1),
            Column::optional("", 2).left(),
        ]);
        // The critical path does not cross from rank to rank, so a job's kernels would seem not to matter.
        let communicates = (self.report.time.as_ref()).is_some_and(|it| it.communication.is_some());
        let has_slack = self.report.ranks.len() < 2
            && !communicates
            && shown.iter().any(|line| {
                let slack = |critical| line.timing.weight().saturating_sub(critical);
                line.critical_ns.is_some_and(|ns| slack(ns) > total / 10)
            });
        let rows = shown.iter().map(|line| {
            let timing = line.timing;
            let mut cells = timing_cells(screen, timing);
            cells.extend(
                [0.5, 0.95, 0.99].map(|share| time(screen, timing.durations.quantile(share))),
            );
            cells.extend(inline.iter().map(|counter| counter_cell(line, counter)));
            // The column appears only where the run did not wait for much of some kernel's time.
            let critical = line.critical_ns.filter(|_| has_slack);
            let share = |ns| percent(ns, timing.weight()).min(100.0);
            cells.push(
                critical
                    .map(|ns| format!("{:.0}%", share(ns)))
                    .unwrap_or_default()
                    .into(),
            );
            let imbalance = line
                .kernel
                .imbalance
                .as_ref()
                .map(|its| format!("+{:.0}%", its.percent));
            cells.push(imbalance.unwrap_or_default().into());
            cells.extend(screen.share(percent(timing.weight(), total)));
            row(&line.label, cells)
        });
        self.whole_table(&columns, rows);
        self.more(self.more_lines);
        if inline.is_empty() {
            self.counters(&counters, shown);
        }
        self.footnotes(&counters, shown);
    }

    fn counters(&mut self, counters: &[Counter], kernels: &[Line]) {
        let room = self.screen.width.saturating_sub(longest_label(kernels));
        for block in counter_blocks(counters, kernels, room) {
            let columns = [Column::new("Kernel").whole()]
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
                .map(|kernel| row(&kernel.label, cells(kernel)));
            self.whole_table(&columns.collect::<Vec<_>>(), rows);
        }
    }

    fn footnotes(&mut self, counters: &[Counter], kernels: &[Line]) {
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
                "covers n launches, which is not the number of calls",
            ),
            (
                !counters.is_empty()
                    && kernels
                        .iter()
                        .any(|line| line.kernel.differs_between_passes),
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
        let columns = [
            Column::new("Kernel").whole(),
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
        let mut all = self
            .lines
            .iter()
            .filter_map(|line| line.configuration?.resources);
        let has_agprs = all.any(|needs| needs.accum_vgprs > 0);
        let rows = self.lines.iter().filter_map(|line| {
            let setup = line.configuration?;
            let (needs, occupancy) = (setup.resources?, setup.occupancy.as_ref());
            let cells = vec![
                setup.grid.map(dimensions).into(),
                setup
                    .workgroup
                    .map(|sizes| dimensions(sizes.map(u64::from)))
                    .into(),
                u64::from(needs.vgprs).into(),
                if has_agprs {
                    u64::from(needs.accum_vgprs).into()
                } else {
                    Cell::default()
                },
                u64::from(needs.sgprs).into(),
                screen::bytes(needs.lds_bytes.into()).into(),
                screen::bytes(needs.scratch_bytes.into()).into(),
                occupancy
                    .map(|its| match its.percent {
                        ..1.0 => screen::percentage(its.percent),
                        percent => format!("{percent:.0}%"),
                    })
                    .into(),
                occupancy.map(|its| its.limited_by.clone()).into(),
            ];
            Some(row(&line.label, cells))
        });
        self.whole_table(&columns, rows);
    }
}

fn longest_label(lines: &[Line]) -> usize {
    let widths = lines.iter().map(|line| line.label.width());
    widths.fold("Kernel".len(), usize::max)
}

fn counter_title(counter: &Counter) -> String {
    format!("{}{}", counter.name, if counter.split { "*" } else { "" })
}

fn counter_column(counter: &Counter) -> Column {
    Column::new(&counter_title(counter))
}

/// How many launches a value covers, if that is more or fewer than the calls.
fn coverage(line: &Line, counter: &Counter) -> Option<u64> {
    let counted = *line.values.counted_launches.get(&counter.name)?;
    (counted != line.timing.calls).then_some(counted)
}

fn counter_cell(line: &Line, counter: &Counter) -> Cell {
    let mut text = match line.values.counters.get(&counter.name) {
        None => return None.into(),
        Some(Number::Undefined) => return Cell::new(DIM, "undefined"),
        Some(Number::Sum(sum)) => {
            with_unit(*sum as f64, &counter.unit).unwrap_or_else(|| match sum {
                ..EXACT => sum.to_string(),
                _ => large(*sum as f64),
            })
        }
        Some(Number::Mean(mean)) => with_unit(*mean, &counter.unit).unwrap_or_else(|| {
            let number = if *mean < EXACT as f64 {
                screen::real(*mean)
            } else {
                large(*mean)
            };
            let space = if matches!(&*counter.unit, "%" | "") {
                ""
            } else {
                " "
            };
            format!("{number}{space}{}", counter.unit)
        }),
    };
    text.extend(coverage(line, counter).map(|launches| format!(" ({launches})")));
    text.extend(line.kernel.differs_between_passes.then_some(" !"));
    text.into()
}

/// A size, time or rate in the unit that suits it.
pub(super) fn with_unit(value: f64, unit: &str) -> Option<String> {
    Some(match unit {
        "bytes" | "byte" => screen::bytes(value),
        "KiB" => screen::bytes(value * 1024.0),
        "GB/s" => screen::bandwidth(value * 1e9),
        "ns" => text::scaled(value, 1000.0, &text::TIME_UNITS),
        _ => return None,
    })
}

fn large(value: f64) -> String {
    text::scaled(value, 1000.0, &["", "k", "M", "G", "T", "P", "E"])
}

/// Splits `counters` into runs whose columns fit in `room`.
fn counter_blocks<'a>(
    counters: &'a [Counter],
    kernels: &[Line],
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
