//! A comparison on the terminal: the answer first, then the run as a whole, then its kernels.

use crate::screen::{self, BAD, BOLD, CAUTION, Cell, Column, DIM, GOOD, Row, Screen};
use crate::summary::row;
use anstyle::Style;
use wavemeter_analysis::diff::{Change, Diff, KernelDiff, Verdict};
use wavemeter_analysis::report::Coverage;
use wavemeter_analysis::text::{count, describe, some_of};
use wavemeter_recording::Exit;

const MORE_RUNS: &str = "record five runs into each directory to measure the noise";
const OTHER_WINDOW: &str = "pauses left different launches unrecorded, so the totals do not compare; \
                            the times per launch below do";

pub fn render(diff: &Diff, screen: Screen, limit: Option<f64>, top: usize) -> String {
    let out = String::new();
    let mut page = Page { diff, screen, out };
    page.answer();
    page.totals();
    page.findings();
    page.host_functions(top);
    page.kernels(top);
    if limit.is_some() || !diff.warnings.is_empty() {
        page.out.push('\n');
    }
    for warning in &diff.warnings {
        page.say(CAUTION, "warning:", warning);
    }
    if let Some(limit) = limit {
        page.gate(limit);
    }
    page.out
}

struct Page<'a> {
    diff: &'a Diff,
    screen: Screen,
    out: String,
}

fn wording(verdict: Verdict) -> (Style, &'static str) {
    match verdict {
        Verdict::Slower => (BAD, "slower"),
        Verdict::Faster => (GOOD, "faster"),
        Verdict::WithinNoise => (DIM, "within noise"),
        Verdict::Resized => (CAUTION, "other grid"),
        Verdict::Added => (CAUTION, "added"),
        Verdict::Removed => (CAUTION, "removed"),
        Verdict::NotTimed => (DIM, "not timed"),
        _ => (DIM, "unknown"),
    }
}

pub fn endings(exits: [Exit; 2]) -> String {
    let [old, new] = exits.map(describe);
    format!("the old program {old}, and the new one {new}")
}

/// The columns of [`Page::cells`], after the `first` ones.
fn columns(first: impl IntoIterator<Item = Column>) -> Vec<Column> {
    let change = [
        Column::optional("Old", 1),
        Column::optional("New", 1),
        Column::new("Change"),
        Column::optional("Noise", 2),
    ];
    first.into_iter().chain(change).collect()
}

impl Page<'_> {
    fn say(&mut self, style: Style, label: &str, text: &str) {
        self.screen.paragraph(&mut self.out, style, label, text);
    }

    fn table(&mut self, columns: &[Column], rows: &[Row]) {
        if !rows.is_empty() {
            self.screen.table(&mut self.out, columns, rows);
        }
    }

    fn cells(&self, change: Option<Change>, show: impl Fn(f64) -> String) -> Vec<Cell> {
        let Some(change) = change else {
            return [None, None, None, None].map(Cell::from).into();
        };
        let percent = change.change_percent.map(|it| format!("{it:+.1}%"));
        let noise = match change.noise_percent {
            Some(0.0) => String::new(),
            Some(percent) => format!("{}{percent:.1}%", self.screen.glyph("±", "+-")),
            None if change.is_unknown() => "unknown".into(),
            None => String::new(),
        };
        let style = if change.significant { BOLD } else { DIM };
        let mark = if change.estimated { "~" } else { "" };
        vec![
            format!("{mark}{}", show(change.old)).into(),
            format!("{mark}{}", show(change.new)).into(),
            Cell::new(style, percent.unwrap_or("from 0".into())),
            Cell::new(DIM, noise),
        ]
    }

    fn answer(&mut self) {
        let (diff, screen) = (self.diff, self.screen);
        for (label, path, runs) in [
            ("old:", &diff.old, diff.old_runs),
            ("new:", &diff.new, diff.new_runs),
        ] {
            let earlier = count(runs as u64 - 1, "earlier run");
            let earlier = (runs > 1).then(|| format!(" and {earlier}"));
            self.say(BOLD, label, &(path.clone() + &earlier.unwrap_or_default()));
        }
        let moved = |what: &str, change: Change| {
            let [old, new] = [change.old, change.new].map(|ns| screen.time(ns));
            format!("{what} went from {old} to {new}")
        };
        let mut facts = Vec::from_iter(diff.time.wall_ns.map(|it| moved("wall time", it)));
        facts.push(moved("time in kernels and copies", diff.totals.device_ns));
        if !diff.time.wall_ns.is_some_and(|wall| wall.significant) {
            facts.reverse();
        }
        if let Some(bytes) = diff.totals.copied_bytes.filter(|it| it.significant) {
            let more = if bytes.new > bytes.old {
                "more"
            } else {
                "less"
            };
            let amount = screen::bytes((bytes.new - bytes.old).abs());
            facts.push(format!("{amount} {more} was copied"));
        }
        if let Some(exits) = diff.exits {
            facts.insert(0, endings(exits));
        } else if diff.other_window {
            facts = vec![OTHER_WINDOW.into()];
        } else if diff.verdict == Verdict::Unknown && diff.old_runs + diff.new_runs < 4 {
            facts.push(MORE_RUNS.into());
        }
        let (style, verdict) = wording(diff.verdict);
        self.say(style.bold(), &format!("{verdict}:"), &facts.join("; "));
    }

    fn totals(&mut self) {
        let (diff, screen) = (self.diff, self.screen);
        let (time, totals) = (&diff.time, &diff.totals);
        let mut rows = Vec::new();
        let mut add = |name: &str, change: Option<Change>, show: &dyn Fn(f64) -> String| {
            if change.is_some_and(|it| it.old != 0.0 || it.new != 0.0) {
                rows.push(row(name, self.cells(change, show)));
            }
        };
        let (ns, whole) = (|ns| screen.time(ns), |number| format!("{number:.0}"));
        add("Wall time", time.wall_ns, &ns);
        add("  device busy", time.device_busy_ns, &ns);
        let wall = time.wall_ns.map_or(0.0, |wall| wall.old.min(wall.new));
        let mut causes = Vec::from_iter(&time.idle_ns);
        causes.sort_by(|(_, a), (_, b)| b.old.max(b.new).total_cmp(&a.old.max(a.new)));
        for (cause, idle) in causes {
            let shown = Some(*idle).filter(|it| it.old.max(it.new) >= wall / 100.0);
            let state = if Coverage::is_unknown(cause) {
                "unknown"
            } else {
                "idle"
            };
            add(
                &format!("  {state}: {}", cause.replace('_', " ")),
                shown,
                &ns,
            );
        }
        add("Kernels", Some(totals.kernel_ns), &ns);
        add("  launches", totals.launches, &whole);
        for copies in &diff.copies {
            add(&copies.kind, Some(copies.total_ns), &ns);
            add("  calls", copies.calls, &whole);
            add("  bytes", copies.bytes, &screen::bytes);
        }
        add("Peak memory", diff.memory.peak_bytes, &screen::bytes);
        add(
            "  left at exit",
            diff.memory.live_at_exit_bytes,
            &screen::bytes,
        );
        self.table(&columns([Column::new("Total")]), &rows);
    }

    fn findings(&mut self) {
        let rows = self.diff.findings.iter().map(|finding| {
            let gains = [finding.old_gain_ns, finding.new_gain_ns];
            let [old, new] = gains.map(|gain| gain.map(|ns| self.screen.time(ns as f64)).into());
            let fate = match gains {
                [_, None] => Cell::new(GOOD, "gone"),
                [None, _] => Cell::new(BAD, "new"),
                _ => Cell::new(DIM, "remains"),
            };
            let name = format!("{}: {}", finding.code, finding.subject);
            row(&name, vec![old, new, fate])
        });
        let columns = ["Finding", "Old gain", "New gain"].map(Column::new);
        let columns = Vec::from_iter(columns.into_iter().chain([Column::new("Now").left()]));
        self.table(&columns, &Vec::from_iter(rows));
    }

    /// Those that moved by more than a few samples, and by more than 2% of the run.
    fn host_functions(&mut self, top: usize) {
        let wall = self.diff.time.wall_ns.map_or(0.0, |it| it.old.min(it.new));
        let all = self.diff.host_functions.iter();
        let moved =
            all.filter(|it| (it.idle_ns.new - it.idle_ns.old).abs() > (wall / 50.0).max(30e6));
        let rows = moved.take(top).map(|it| {
            let cells = self.cells(Some(it.idle_ns), |ns| self.screen.time(ns));
            row(&format!("{}, {}", it.function, it.activity.verb()), cells)
        });
        let rows = Vec::from_iter(rows);
        self.table(&columns([Column::new("Device idle in")]), &rows);
    }

    fn kernels(&mut self, top: usize) {
        let ranked = self.diff.kernels.iter().enumerate();
        let changed = |it: &KernelDiff| matches!(it.verdict, Verdict::Slower | Verdict::Faster);
        let shown = ranked.filter(|(rank, kernel)| *rank < top || changed(kernel));
        let shown = Vec::from_iter(shown.map(|(_, kernel)| kernel));
        let mut heads = columns([Column::new("Kernel"), Column::optional("Calls", 3)]);
        heads.push(Column::new("Time per launch").left());
        self.table(
            &heads,
            &Vec::from_iter(shown.iter().map(|it| self.kernel(it))),
        );
        if let hidden @ 1.. = self.diff.kernels.len() - shown.len() {
            let text = format!("{hidden} more, none slower or faster; --top 0 shows them");
            self.say(DIM, "and", &text);
        }

        let mut rows = Vec::new();
        for kernel in shown {
            rows.extend(kernel.counters.iter().map(|(name, change)| {
                let mut cells = self.cells(Some(*change), screen::real);
                cells.insert(0, name.clone().into());
                row(&kernel.label, cells)
            }));
        }
        let first = [
            Column::new("Kernel"),
            Column::new("Counter per launch").left(),
        ];
        self.table(&columns(first), &rows);
    }

    fn kernel(&self, kernel: &KernelDiff) -> Row {
        let mut cells = vec![match (kernel.old_calls, kernel.new_calls) {
            (old, new) if old == new => new.into(),
            (old, new) => format!("{old} {} {new}", self.screen.glyph("→", "->")).into(),
        }];
        cells.extend(self.cells(kernel.time, |ns| self.screen.time(ns)));
        let (style, verdict) = wording(kernel.verdict);
        let basis = match kernel.statistic {
            "total" if kernel.does_other_work() => ", other work (totals)",
            "total" => ", same work (totals)",
            "mean" => " (mean)",
            _ => "",
        };
        let part = kernel
            .compared_calls
            .map(|calls| format!(", in {calls} calls"));
        let part = part.unwrap_or_default();
        cells.push(Cell::new(style, format!("{verdict}{basis}{part}")));
        row(&kernel.label, cells)
    }

    fn gate(&mut self, limit: f64) {
        let diff = self.diff;
        let [failed, unknown] = [&diff.regressions, &diff.unknown].map(|it| some_of(it.clone()));
        if !unknown.is_empty() {
            let remedy = match diff.old_runs.min(diff.new_runs) {
                ..5 => MORE_RUNS,
                _ => "more runs would settle it",
            };
            let text = format!("over {limit}% slower, but that may be noise: {unknown}; {remedy}");
            self.say(CAUTION, "unknown:", &text);
        }
        if failed.is_empty() {
            let text = format!("nothing is slower by more than both {limit}% and its noise");
            self.say(GOOD, "passed:", &text);
        } else {
            let text = format!("more than {limit}% slower: {failed}");
            self.say(BAD, "failed:", &text);
        }
    }
}
