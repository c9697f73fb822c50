//! One page that works offline. It carries its data as JSON, and the script in `tool/export/page`
//! draws that. `page/script/types.d.ts` describes the data.
//!
//! Every list is cut to a number of bytes, and the timeline gets what is left of [`PAGE_BYTES`].

mod copies;
mod cut;
mod diff;
mod flame;
mod ranks;
mod tables;
mod timeline;

pub use diff::write_diff_page;

use crate::{Exporter, Output};
use copies::CopySites;
use cut::embed;
use flame::Flame;
use ranks::Ranks;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use std::collections::BTreeMap;
use std::io::{self, Write};
use timeline::PageTimeline;
use wavemeter_analysis::{Context, Event, Report, Run};

/// With the style and the script, this stays under 10 MB.
const PAGE_BYTES: usize = 9_500_000;

macro_rules! scripts {
    ($($name:literal)*) => { [$(include_str!(concat!("../../page/script/", $name, ".js"))),*] };
}

/// Each after those that it imports. They become one module, so their imports are left out.
const SCRIPTS: &[&str] = &scripts!(
    "dom" "canvas" "format" "address" "sites" "table" "overview" "roofline" "kernels" "lists" "ranks"
    "rows" "edges" "subject" "paint" "selection" "gestures" "timeline" "flame" "diff" "main"
);

/// The parts of the data, each as text: a tree would take ten times as much memory.
#[derive(Default, Serialize)]
struct Data(BTreeMap<&'static str, Box<RawValue>>);

impl Data {
    fn add(&mut self, key: &'static str, value: impl Serialize) -> serde_json::Result<()> {
        self.0.insert(key, to_raw_value(&value)?);
        Ok(())
    }

    fn bytes(&self) -> usize {
        self.0.values().map(|part| part.get().len()).sum()
    }

    fn write(mut self, mut out: Output) -> io::Result<()> {
        self.add("version", env!("CARGO_PKG_VERSION"))?;
        out.write_all(include_bytes!("../../page/page.html"))?;
        let style = include_str!("../../page/style.css");
        writeln!(out, "<style>\n{style}</style>")?;
        write!(out, "<script type=\"application/json\" id=\"report\">")?;
        embed(&mut out, &self)?;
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

pub struct Html {
    out: Output,
    timeline: PageTimeline,
    ranks: Ranks,
    flame: Flame,
    copy_sites: CopySites,
}

impl Html {
    pub fn new(out: Output) -> Self {
        Self {
            out,
            timeline: PageTimeline::default(),
            ranks: Ranks::default(),
            flame: Flame::default(),
            copy_sites: CopySites::default(),
        }
    }
}

impl Exporter for Html {
    fn event(&mut self, context: Context, event: Event) -> io::Result<()> {
        self.timeline.event(context, event);
        self.ranks.event(context, event);
        match event {
            Event::Command(command) => self.copy_sites.add(context, command),
            Event::HostSample(sample) => self.flame.add(context, sample),
            Event::End if context.source.file.pass == 0 => {
                let workload = self.ranks.end_process(context);
                self.timeline.end_process(context, workload);
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(self: Box<Self>, run: &Run, report: &Report) -> io::Result<()> {
        let (mut data, origin) = (Data::default(), run.start());
        let window = self.timeline.window(report, origin);
        let origin = origin.min(window.start);
        tables::add(&mut data, run, report, origin, &self.copy_sites)?;
        data.add("ranks", self.ranks.table(report))?;
        data.add("heat", self.ranks.heat(report, window))?;
        data.add("flame", self.flame.finish(report, origin))?;
        let room = PAGE_BYTES.saturating_sub(data.bytes());
        let timeline = self.timeline.finish(report, origin, window, room)?;
        data.0.insert("timeline", timeline);
        data.write(self.out)
    }
}
