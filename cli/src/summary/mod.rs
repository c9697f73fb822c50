//! The summary that people read.

mod bound;
mod kernels;

use crate::screen::{self, ACCENT, BOLD, CAUTION, Cell, Column, DIM, GOOD, Row, Screen};
use wavemeter_analysis::model::{Operation, Report, Timing};
use wavemeter_analysis::stats::percent;
use wavemeter_analysis::text::{self, count, describe};
use wavemeter_recording::Exit;

struct Page<'a> {
    report: &'a Report,
    screen: Screen,
    top: usize,
    out: String,
}

/// Each table shows its `top` rows.
pub fn render(report: &Report, screen: Screen, top: usize) -> String {
    let mut page = Page {
        report,
        screen,
        top,
        out: String::new(),
    };
    page.heading();
    page.kernels();
    page.bounds();
    page.resources();
    page.operations("Copy", &report.copies);
    page.operations("Other command", &report.other_commands);
    page.annotations();
    page.devices();
    page.ranks();
    page.out.push('\n');
    caveats(report, screen, &mut page.out);
    page.out
}

impl Page<'_> {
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
        let facts = [
            Some(run.path.clone()),
            run.wall_ns.map(|ns| self.screen.time(ns as f64)),
            several(report.ranks.len(), "rank"),
            several(report.processes.len(), "process"),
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

    fn table(&mut self, columns: &[Column], rows: impl ExactSizeIterator<Item = Row>) {
        let more = rows.len().saturating_sub(self.top);
        let rows: Vec<_> = rows.take(self.top).collect();
        if !rows.is_empty() {
            self.screen.table(&mut self.out, columns, &rows);
        }
        if more > 0 {
            let text = format!("and {more} more; see `wavemeter report --top 0`");
            self.screen
                .paragraph(&mut self.out, DIM, self.screen.glyph("…", "..."), &text);
        }
    }

    fn operations(&mut self, title: &str, operations: &[Operation]) {
        let screen = self.screen;
        let mut columns = timing_columns(title);
        columns.extend([
            Column::optional("Bytes", 1),
            Column::optional("Bandwidth", 1),
        ]);
        let copies = title == "Copy";
        let rows = operations.iter().map(|operation| {
            let mut cells = timing_cells(screen, &operation.timing);
            let at_least = if operation.calls_of_unknown_size > 0 {
                screen.glyph("≥", ">=")
            } else {
                ""
            };
            let bytes = operation
                .bytes
                .map(|bytes| format!("{at_least}{}", screen::bytes(bytes as f64)));
            // A map may move no data at all, so its rate would mean nothing.
            cells.extend(match copies {
                true => [
                    bytes.unwrap_or("unknown".into()).into(),
                    operation.bytes_per_second.map(screen::bandwidth).into(),
                ],
                false => [bytes.unwrap_or_default().into(), Cell::default()],
            });
            row(&operation.kind, cells)
        });
        self.table(&columns, rows);
    }

    fn annotations(&mut self) {
        let (report, screen) = (self.report, self.screen);
        let ranges = report
            .ranges
            .iter()
            .map(|range| row(&range.name, timing_cells(screen, &range.timing)));
        self.table(&timing_columns("Range"), ranges);
        let marks = report
            .marks
            .iter()
            .map(|mark| row(&mark.name, vec![mark.count.into()]));
        self.table(&[Column::new("Mark"), Column::new("Count")], marks);
    }

    fn devices(&mut self) {
        let (devices, screen) = (&self.report.devices, self.screen);
        let hosts = devices.iter().any(|device| device.host != devices[0].host);
        let columns = [
            Column::new("Device"),
            Column::optional("Host", 3).left(),
            Column::optional("Node", 4),
            Column::new("Busy"),
            Column::optional("Span", 2),
            Column::optional("Share", 1),
            Column::optional("", 4).left(),
        ];
        let rows = devices.iter().filter_map(|device| {
            let (busy, span) = (device.busy_ns?, device.span_ns?);
            let mut cells = vec![
                if hosts {
                    device.host.clone().into()
                } else {
                    Cell::default()
                },
                device
                    .node
                    .filter(|_| devices.len() > 1)
                    .map(|node| u64::from(node).into())
                    .unwrap_or_default(),
                time(screen, Some(busy)),
                time(screen, Some(span)),
            ];
            cells.extend(screen.share(percent(busy, span)));
            Some(row(&device.name, cells))
        });
        self.table(&columns, rows.collect::<Vec<_>>().into_iter());
    }

    fn ranks(&mut self) {
        let (report, screen) = (self.report, self.screen);
        let Some(imbalance) = &report.imbalance else {
            return;
        };
        let mut ranks: Vec<_> = report.ranks.iter().collect();
        if ranks.len() > self.top {
            ranks.sort_by_key(|rank| std::cmp::Reverse(rank.kernel_ns));
        }
        let most = ranks.iter().map(|rank| rank.kernel_ns).max().unwrap_or(0);
        let columns = [
            Column::new("Rank"),
            Column::optional("Host", 4).left(),
            Column::new("Launches"),
            Column::new("Kernels"),
            Column::optional("Copies", 3),
            Column::optional("Of slowest", 1),
            Column::optional("", 2).left(),
        ];
        let rows = ranks.iter().map(|rank| {
            let mut cells = vec![rank.host.clone().into(), rank.kernel_calls.into()];
            cells.extend([rank.kernel_ns, rank.copy_ns].map(|ns| time(screen, Some(ns))));
            cells.extend(screen.share(percent(rank.kernel_ns, most)));
            row(&rank.rank.to_string(), cells)
        });
        self.table(&columns, rows);
        let text = format!(
            "rank {} spends {:.0}% longer in kernels than the mean rank",
            imbalance.slowest_rank, imbalance.percent
        );
        screen.paragraph(&mut self.out, BOLD, "imbalance:", &text);
    }
}

/// The ledger and the warnings, which go with every format.
pub fn caveats(report: &Report, screen: Screen, out: &mut String) {
    let ledger = report.ledger;
    let text = format!(
        "{} enqueued = {} recorded + {} failed + {} unfinished + {} dropped",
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
    let about = if timing.estimated_total_ns.is_some() {
        "~"
    } else {
        ""
    };
    let total = timing
        .mean_ns
        .map(|_| format!("{about}{}", screen.time(timing.weight() as f64)));
    vec![
        timing.calls.into(),
        total.into(),
        timing.mean_ns.map(|ns| screen.time(ns)).into(),
    ]
}
