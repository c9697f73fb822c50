//! One page that works offline. It carries its data as JSON, and the script in `tool/export/page`
//! draws that. Every list is cut to a number of bytes, so that the page stays under 10 MB.

mod timeline;

use crate::json::write_json;
use crate::{Exporter, Output};
use serde::Serialize;
use serde_json::ser::CompactFormatter;
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};
use std::io::{self, Write};
use timeline::Timeline;
use wavemeter_analysis::model::Kernel;
use wavemeter_analysis::stats::Durations;
use wavemeter_analysis::{Context, Event, Report, Run, Span, text};

const KERNEL_BYTES: usize = 2_500_000;
const LIST_BYTES: usize = 150_000;
const LONGEST_TEXT: usize = 2_000;
const LONGEST_INNER_LIST: usize = 100;
const HISTOGRAM_BINS: usize = 32;

/// Each after those that it imports. They become one module, so their imports are left out.
const SCRIPTS: [&str; 11] = [
    include_str!("../../page/script/dom.js"),
    include_str!("../../page/script/format.js"),
    include_str!("../../page/script/table.js"),
    include_str!("../../page/script/overview.js"),
    include_str!("../../page/script/kernels.js"),
    include_str!("../../page/script/roofline.js"),
    include_str!("../../page/script/lists.js"),
    include_str!("../../page/script/rows.js"),
    include_str!("../../page/script/paint.js"),
    include_str!("../../page/script/timeline.js"),
    include_str!("../../page/script/main.js"),
];

pub struct Html {
    out: Output,
    timeline: Timeline,
}

/// `Report` in `page/script/types.d.ts`. Its large parts are text: a tree takes ten times as much.
#[derive(Serialize)]
struct Data {
    #[serde(flatten)]
    tables: Json,
    timeline: Box<RawValue>,
    kernels: Cut,
}

/// The first items of a list, with how many there were.
#[derive(Serialize)]
struct Cut {
    items: Vec<Box<RawValue>>,
    of: usize,
}

impl Html {
    pub fn new(out: Output) -> Self {
        let timeline = Timeline::default();
        Self { out, timeline }
    }
}

impl Exporter for Html {
    fn event(&mut self, context: Context, event: Event) -> io::Result<()> {
        self.timeline.event(context, event);
        Ok(())
    }

    fn finish(self: Box<Self>, run: &Run, report: &Report) -> io::Result<()> {
        let Self { mut out, timeline } = *self;
        let window = report.time.as_ref().map(|time| time.window);
        let kernels = report.kernels.iter().map(|kernel| {
            let mut row = json!(kernel);
            row["histogram"] = histogram(&kernel.timing.durations).into();
            row
        });
        let data = Data {
            tables: tables(report, run.start()),
            timeline: timeline.finish(report, run.start(), window.filter(|it| it.length() > 0))?,
            kernels: cut(kernels, KERNEL_BYTES),
        };
        out.write_all(include_bytes!("../../page/page.html"))?;
        writeln!(
            out,
            "<style>\n{}</style>",
            include_str!("../../page/style.css")
        )?;
        write!(out, "<script type=\"application/json\" id=\"report\">")?;
        embed(&mut out, &data)?;
        writeln!(out, "</script>\n<script type=\"module\">")?;
        for line in SCRIPTS.iter().flat_map(|script| script.lines()) {
            if !line.starts_with("import ") {
                writeln!(out, "{line}")?;
            }
        }
        writeln!(out, "</script>\n</html>")?;
        out.finish()
    }
}

/// With no `<`, no text can end the element that it is in.
fn embed(out: impl Write, data: &impl Serialize) -> io::Result<()> {
    write_json(out, data, CompactFormatter, |c| c == '<')
}

fn tables(report: &Report, origin: u64) -> Json {
    fn list<T: Serialize>(items: &[T]) -> Cut {
        cut(items.iter().map(|item| json!(item)), LIST_BYTES)
    }
    let since = |span: Span| [span.start, span.end].map(|time| time.saturating_sub(origin));
    let findings = report.findings.iter().map(|finding| {
        let mut card = json!(finding);
        card["fault"] = finding.is_fault().into();
        card["span"] = json!(finding.span.map(since));
        card
    });
    let sum = |figure: fn(&Kernel) -> u64| {
        report
            .kernels
            .iter()
            .map(figure)
            .fold(0, u64::saturating_add)
    };
    let copied = report.copies.iter().filter_map(|copies| copies.bytes);
    let memory = report.memory.as_ref();
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "run": tamed(json!(report.run)),
        "simulated": report.simulated,
        "written_over": report.kept_from_ns.is_some(),
        "ledger": report.ledger,
        "time": report.time,
        "idle": report.time.as_ref().and_then(|it| it.parts()).map(|all| Vec::from_iter(all.iter().map(|it| (it.key, it.label, it.ns.value())))),
        "totals": {
            "launches": sum(|kernel| kernel.timing.all_calls()),
            "launches_estimated": report.kernels.iter().any(|it| it.timing.estimated_calls.is_some()),
            "kernel_ns": sum(|kernel| kernel.timing.weight()),
            "copied_bytes": copied.fold(0, u64::saturating_add),
            "processes": report.processes.len(),
        },
        "memory": memory.map(|it| json!({ "incomplete": it.incomplete, "peak_bytes": it.peak_bytes, "live_at_exit_bytes": it.live_at_exit_bytes })),
        "imbalance": report.imbalance,
        "warnings": list(&report.warnings),
        "findings": cut(findings, LIST_BYTES),
        "counters": list(&report.counters),
        "devices": list(&report.devices),
        "copies": list(&report.copies),
        "calls": list(&report.calls),
        "ranges": list(&report.ranges),
        "memory_sites": list(memory.map_or(&[], |memory| &memory.sites[..])),
        "ranks": list(&report.ranks),
    })
}

/// Keeps the first items that fit `room` bytes.
fn cut(items: impl ExactSizeIterator<Item = Json>, mut room: usize) -> Cut {
    let of = items.len();
    let if_it_fits = |item: Json| {
        let mut written = Vec::new();
        embed(&mut written, &tamed(item)).ok()?;
        room = room.checked_sub(written.len())?;
        serde_json::from_slice(&written).ok()
    };
    let items = items.map_while(if_it_fits).collect();
    Cut { items, of }
}

/// With its texts made safe to show, and no text or list of any great length.
fn tamed(value: Json) -> Json {
    match value {
        Json::String(text) => short(&text, LONGEST_TEXT).into(),
        Json::Array(items) => items
            .into_iter()
            .take(LONGEST_INNER_LIST)
            .map(tamed)
            .collect(),
        Json::Object(fields) => fields
            .into_iter()
            .map(|(key, it)| (key, tamed(it)))
            .collect(),
        other => other,
    }
}

fn short(text: &str, length: usize) -> String {
    let head = &text[..text.floor_char_boundary(length)];
    text::escape(head, &[]) + if head.len() < text.len() { "…" } else { "" }
}

/// Bins of equal ratio, from the shortest duration to the longest.
fn histogram(durations: &Durations) -> Vec<u64> {
    let scale = |ns: u64| (ns.max(1) as f64).ln();
    let (low, width) = (
        scale(durations.min),
        scale(durations.max) - scale(durations.min),
    );
    let mut bins = vec![
        0;
        if durations.count() > 0 {
            HISTOGRAM_BINS
        } else {
            0
        }
    ];
    for (ns, count) in durations.buckets() {
        let share = if width > 0.0 {
            (scale(ns) - low) / width
        } else {
            0.5
        };
        bins[((share * HISTOGRAM_BINS as f64) as usize).min(HISTOGRAM_BINS - 1)] += count;
    }
    bins
}
