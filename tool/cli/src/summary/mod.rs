//! The summary that people read.

mod bound;
mod host;
mod kernels;
mod lines;
mod series;

use crate::screen::{self, ACCENT, CAUTION, Cell, Column, DIM, GOOD, Row, Screen};
use lines::Line;
use std::collections::BTreeSet;
use wavemeter_analysis::report::{Operation, Quantity, Rank, Report, Timing};
use wavemeter_analysis::stats::percent;
use wavemeter_analysis::text::{self, count, describe};
use wavemeter_recording::Exit;

/// The screen that a summary is made to fit, less the line before it and the prompt after it.
const SCREEN_WIDTH: usize = 100;
const SCREEN_LINES: usize = 38;
/// Rows of kernels and of each lesser table, from the most that are shown to the least.
const ROWS: [(usize, usize); 10] = [
    (20, 20),
    (20, 5),
    (20, 3),
    (12, 3),
    (8, 3),
    (6, 3),
    (5, 2),
    (4, 2),
    (3, 1),
    (2, 1),
];

struct Page<'a> {
    report: &'a Report,
    screen: Screen,
    /// The kernels that are shown, and how many more there are.
    lines: &'a [Line<'a>],
    more_lines: usize,
    /// The rows of the other tables.
    top: usize,
    /// Whether to leave out what hardly matters.
    brief: bool,
    out: String,
}

/// Each table shows its `top` rows. Without that, they show as many as fit one screen.
pub fn render(report: &Report, screen: Screen, top: Option<usize>) -> String {
    let (lines, all) = lines::top(report, screen, top.unwrap_or(ROWS[0].0));
    let render = |screen, (kernels, others): (usize, usize)| {
        let lines = &lines[..kernels.min(lines.len())];
        let page = Page {
            report,
            screen,
            lines,
            more_lines: all - lines.len(),
            top: others,
            brief: top.is_none(),
            out: String::new(),
        };
        page.write()
    };
    let fits = |rows: &(usize, usize)| {
        render(screen.wrapped(SCREEN_WIDTH), *rows).lines().count() <= SCREEN_LINES
    };
    let rows = match top {
        Some(top) => (top, top),
        // Whoever collects counters wants to see them.
        None if !report.counters.is_empty() => ROWS[2],
        None => ROWS.into_iter().find(fits).unwrap_or(ROWS[ROWS.len() - 1]),
    };
    render(screen, rows)
}

impl Page<'_> {
    fn write(mut self) -> String {
        let report = self.report;
        self.heading();
        self.time();
        self.findings();
        self.skipped_rules();
        self.kernels();
        self.programs();
        self.bounds();
        self.series();
        self.resources();
        self.operations("Copy", &report.copies);
        self.operations("Other command", &report.other_commands);
        self.calls();
        self.annotations();
        self.devices();
        self.ranks();
        self.out.push('\n');
        self.memory();
        self.busy_machine();
        self.runtime_files();
        caveats(report, self.screen, &mut self.out);
        self.out
    }

    fn heading(&mut self) {
        let (report, run) = (self.report, &self.report.run);
        let command = text::escape(&run.command.join(" "), &[]);
        let command = text::cut(
            &command,
            self.screen.width - 10,
            self.screen.glyph("…", "..."),
        );
        self.screen
            .paragraph(&mut self.out, ACCENT.bold(), "wavemeter", &command);
        let several = |number: usize, noun| (number > 1).then(|| count(number as u64, noun));
        let machines = BTreeSet::from_iter(report.processes.iter().map(|it| &it.host));
        let facts = [
            Some(run.path.clone()),
            run.wall_ns.map(|ns| self.screen.time(ns as f64)),
            run.slice.clone(),
            several(report.ranks.len(), "rank"),
            several(report.processes.len(), "process")
                .filter(|_| report.processes.len() != report.ranks.len()),
            several(machines.len(), "machine").map(|all| match run.unaligned_machines.len() {
                0 => all,
                apart if apart == machines.len() => format!("{all}, not aligned"),
                apart => format!("{all}, {apart} not aligned"),
            }),
            several(run.passes, "pass"),
            report.paused.then(|| "partly paused".into()),
            run.exit.filter(|exit| *exit != Exit::Code(0)).map(describe),
        ];
        let facts = facts
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(self.screen.glyph(" · ", ", "));
        self.screen
            .paragraph(&mut self.out, DIM, "recording", &facts);
        if report.simulated {
            let text = "GPU: times and counters are simulated, not measured on hardware";
            self.screen
                .paragraph(&mut self.out, CAUTION, "SIMULATED", text);
        }
    }

    /// Counter values depend on which of several installations a program picked up.
    fn runtime_files(&mut self) {
        let files = &self.report.runtime_files;
        let matters = !self.brief || !self.report.counters.is_empty();
        if matters && !files.is_empty() {
            let files = Vec::from_iter(files.iter().map(|file| text::escape(file, &[])));
            self.screen
                .paragraph(&mut self.out, DIM, "runtime:", &files.join(", "));
        }
    }

    fn table(&mut self, columns: &[Column], rows: impl ExactSizeIterator<Item = Row>) {
        let more = rows.len().saturating_sub(self.top);
        let mut columns = columns.to_vec();
        if self.brief && more > 0 {
            columns[0] = Column::new(&format!(
                "{} ({} of {})",
                columns[0].title,
                self.top,
                rows.len()
            ));
        }
        self.whole_table(&columns, rows.take(self.top));
        self.more(if self.brief { 0 } else { more });
    }

    fn whole_table(&mut self, columns: &[Column], rows: impl Iterator<Item = Row>) {
        let rows = Vec::from_iter(rows);
        if !rows.is_empty() {
            self.screen.table(&mut self.out, columns, &rows);
        }
    }

    fn more(&mut self, rows: usize) {
        if rows > 0 {
            let text = format!("and {rows} more; see `wavemeter report --top 0`");
            self.screen
                .paragraph(&mut self.out, DIM, self.screen.glyph("…", "..."), &text);
        }
    }

    /// Whether `ns` is enough of the run to be shown in a table that is not asked for.
    fn matters(&self, ns: u64) -> bool {
        let time = self
            .report
            .time
            .as_ref()
            .filter(|time| time.idle_ns.is_some());
        !self.brief || time.is_none_or(|time| ns >= time.wall_ns / 100)
    }

    fn operations(&mut self, title: &str, operations: &[Operation]) {
        let screen = self.screen;
        let mut columns = timing_columns(title);
        columns.extend([
            Column::optional("Bytes", 1),
            Column::optional("Bandwidth", 1),
        ]);
        let copies = title == "Copy";
        // A marker's time is that of the commands which it waits for.
        let mut working = operations
            .iter()
            .filter(|it| !matches!(&*it.kind, "Marker" | "Barrier"));
        if !copies && !self.matters(working.next().map_or(0, |it| it.timing.weight())) {
            return;
        }
        let report = self.report;
        let split =
            |whole: &Operation| lines::differ(report, whole.variants.iter().map(|it| it.device));
        let operations = Vec::from_iter(operations.iter().flat_map(|whole| match split(whole) {
            true => &whole.variants[..],
            false => std::slice::from_ref(whole),
        }));
        let rows = operations.iter().map(|operation| {
            let mut cells = timing_cells(screen, &operation.timing);
            let bytes = operation.size().map(|it| size(screen, it));
            // A map may move no data at all, so its rate would mean nothing.
            cells.extend(match copies {
                true => [
                    bytes.unwrap_or(String::from("unknown").into()),
                    operation.bytes_per_second.map(screen::bandwidth).into(),
                ],
                false => [bytes.unwrap_or_default(), Cell::default()],
            });
            let device = operation
                .device
                .map(|it| format!(" [{}]", lines::device(report, it)));
            row(
                &(operation.kind.clone() + &device.unwrap_or_default()),
                cells,
            )
        });
        self.table(&columns, rows);
    }

    fn annotations(&mut self) {
        let (report, screen) = (self.report, self.screen);
        let mut ranges = Vec::from_iter(&report.ranges);
        ranges.sort_by_key(|range| std::cmp::Reverse(range.device_ns.max(range.timing.total_ns())));
        let ranges = ranges.into_iter().map(|range| {
            let mut cells = timing_cells(screen, &range.timing);
            let bound = |value| Quantity::at_least_if(range.is_lower_bound, value);
            cells.extend([
                number(screen, bound(range.commands)),
                duration(screen, bound(range.device_ns)),
            ]);
            row(&range.name, cells)
        });
        let columns = [
            Column::new("Range"),
            Column::new("Calls"),
            Column::new("On host"),
            Column::optional("Mean", 2),
            Column::optional("Commands", 3),
            Column::optional("On device", 1),
        ];
        self.table(&columns, ranges);
        let marks = report
            .marks
            .iter()
            .map(|mark| row(&mark.name, vec![mark.count.into()]));
        self.table(&[Column::new("Mark"), Column::new("Count")], marks);
    }

    fn devices(&mut self) {
        let (devices, screen) = (&self.report.devices, self.screen);
        // A single device is in the table of where the time went.
        if self.brief
            && devices
                .iter()
                .filter(|device| device.busy_ns.is_some())
                .count()
                < 2
        {
            return;
        }
        let Some(run) = &self.report.time else { return };
        let machines = devices.iter().any(|device| device.host != devices[0].host);
        let columns = [
            Column::new("Device"),
            Column::optional("Machine", 3).left(),
            Column::optional("Node", 4),
            Column::new("Busy"),
            Column::optional("Span", 2),
            Column::optional("Peak memory", 2),
            Column::optional("Of the run", 1),
            Column::optional("", 4).left(),
        ];
        let rows = devices.iter().enumerate().filter_map(|(number, device)| {
            let (busy, span) = (device.busy_ns?, device.span_ns?);
            let mut cells = vec![
                if machines {
                    device.host.clone().into()
                } else {
                    Cell::default()
                },
                device
                    .node
                    .filter(|_| devices.len() > 1)
                    .map(|node| u64::from(node).into())
                    .unwrap_or_default(),
                duration(screen, run.part(busy)),
                time(screen, Some(span)),
                (self.report.memory.as_ref().zip(device.peak_bytes))
                    .map(|(memory, bytes)| size(screen, memory.peak(Some(bytes))))
                    .unwrap_or_default(),
            ];
            cells.extend(screen.share(percent(busy, run.wall_ns.max(busy))));
            Some(row(&format!("{number}: {}", device.name), cells))
        });
        self.table(&columns, rows.collect::<Vec<_>>().into_iter());
    }

    fn ranks(&mut self) {
        let (report, screen) = (self.report, self.screen);
        if report.imbalance.is_none() {
            return;
        }
        // Where no waiting was seen, ranks that keep in step all seem to work equally long.
        let communicates = report.ranks.iter().any(|rank| rank.communication_ns > 0);
        let load = |rank: &Rank| {
            if communicates {
                rank.work_ns
            } else {
                rank.kernel_ns
            }
        };
        let mut ranks: Vec<_> = report.ranks.iter().collect();
        if ranks.len() > self.top {
            ranks.sort_by_key(|rank| std::cmp::Reverse(load(rank)));
        }
        let is_sampled = report.time.as_ref().is_some_and(|it| it.estimated);
        let most = report.ranks.iter().map(load).max().unwrap_or(0);
        let columns = [
            Column::new("Rank"),
            Column::optional("Machine", 4).left(),
            Column::new("Launches"),
            Column::new("Kernels"),
            Column::optional("Copies", 3),
            Column::optional("Communication", 2),
            Column::optional("Work", 1),
            Column::optional("Of slowest", 1),
            Column::optional("", 2).left(),
        ];
        let rows = ranks.iter().map(|rank| {
            let mut cells = vec![rank.host.clone().into(), rank.kernel_calls.into()];
            cells.extend(
                [rank.kernel_ns, rank.copy_ns]
                    .map(|ns| duration(screen, Quantity::estimated_if(is_sampled, ns))),
            );
            cells.extend(
                [rank.communication_ns, rank.work_ns].map(|ns| match communicates {
                    true => duration(screen, Quantity::estimate(ns)),
                    false => Cell::default(),
                }),
            );
            cells.extend(screen.share(percent(load(rank), most)));
            row(&rank.rank.to_string(), cells)
        });
        self.table(&columns, rows);
    }
}

/// The ledger and the warnings, which go with every format.
pub fn caveats(report: &Report, screen: Screen, out: &mut String) {
    let ledger = report.ledger;
    let sign = if ledger.enqueued == ledger.accounted() {
        "="
    } else {
        screen.glyph("≠", "!=")
    };
    let text = format!(
        "{} enqueued {sign} {} recorded + {} failed + {} unfinished + {} dropped",
        ledger.enqueued, ledger.recorded, ledger.failed, ledger.unfinished, ledger.dropped
    );
    let style = if ledger.enqueued == ledger.recorded {
        GOOD.bold()
    } else {
        CAUTION
    };
    screen.paragraph(out, style, "ledger:", &text);
    for warning in &report.warnings {
        screen.paragraph(out, CAUTION, "warning:", warning);
    }
}

pub fn row(name: &str, cells: Vec<Cell>) -> Row {
    Row {
        name: name.into(),
        cells,
    }
}

fn time(screen: Screen, ns: Option<u64>) -> Cell {
    ns.map(|ns| screen.time(ns as f64)).into()
}

fn timing_columns(title: &str) -> Vec<Column> {
    vec![
        Column::new(title),
        Column::new("Calls"),
        Column::new("Total"),
        Column::optional("Mean", 2),
    ]
}

fn timing_cells(screen: Screen, timing: &Timing) -> Vec<Cell> {
    vec![
        number(screen, timing.count()),
        duration(screen, timing.total()),
        duration(screen, timing.mean()),
    ]
}

/// A quantity with its mark. What is unknown becomes a dash.
fn cell(screen: Screen, quantity: Quantity, unit: impl Fn(u64) -> String) -> Cell {
    shown(screen, quantity, unit).into()
}

fn shown(screen: Screen, quantity: Quantity, unit: impl Fn(u64) -> String) -> Option<String> {
    let signs = [("≥", ">="), ("≤", "<="), ("±", "+-")];
    let plain = |text: String, (sign, ascii)| text.replace(sign, screen.glyph(sign, ascii));
    quantity
        .show(unit)
        .map(|text| signs.into_iter().fold(text, plain))
}

fn duration(screen: Screen, ns: Quantity) -> Cell {
    cell(screen, ns, |ns| screen.time(ns as f64))
}

fn number(screen: Screen, count: Quantity) -> Cell {
    cell(screen, count, |count| count.to_string())
}

fn size(screen: Screen, bytes: Quantity) -> Cell {
    cell(screen, bytes, |bytes| screen::bytes(bytes as f64))
}
