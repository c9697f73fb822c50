//! The summary's answer to "why is it slow?": where the time went, the findings, calls and memory.

use super::{Page, row, time};
use crate::screen::{self, BAD, BOLD, CAUTION, Cell, Column, PLAIN};
use std::cmp::Reverse;
use wavemeter_analysis::Finding;
use wavemeter_analysis::model::Time;
use wavemeter_analysis::stats::percent;
use wavemeter_analysis::text::{self, count};

const FINDINGS: usize = 3;
const IDLE_PARTS: usize = 4;
/// A part with this percentage of the run is shown however full the screen is.
const LARGE_PART: f64 = 10.0;

impl Page<'_> {
    pub fn time(&mut self) {
        let (report, screen) = (self.report, self.screen);
        let Some(run) = report.time.as_ref().filter(|time| time.wall_ns > 0) else {
            return;
        };
        let used = report
            .devices
            .iter()
            .filter(|device| device.busy_ns.is_some());
        let busy = match Vec::from_iter(used)[..] {
            [] => "device busy".into(),
            [only] => format!("device busy: {}", text::cut(&only.name, 40, text::ELLIPSIS)),
            ref several => format!("any of {} devices busy", several.len()),
        };
        let idle = report.idle_parts().into_iter().flatten();
        let mut idle = Vec::from_iter(idle.map(|(_, meaning, ns)| (meaning, ns)));
        idle.retain(|(_, ns)| *ns > 0 && self.matters(*ns));
        idle.sort_by_key(|(_, ns)| Reverse(*ns));
        if self.brief {
            let large = idle.partition_point(|(_, ns)| percent(*ns, run.wall_ns) >= LARGE_PART);
            idle.truncate(IDLE_PARTS.min(self.top + 1).max(large));
        }
        let shown = run.device_busy_ns + idle.iter().map(|(_, ns)| ns).sum::<u64>();
        let rest = run.wall_ns.saturating_sub(shown);
        let mut parts = vec![(busy, run.device_busy_ns)];
        parts.extend(
            idle.iter()
                .map(|(meaning, ns)| (format!("idle, {meaning}"), *ns)),
        );
        if rest > 0 && self.matters(rest) {
            parts.push((
                if idle.is_empty() {
                    "idle"
                } else {
                    "idle, the rest"
                }
                .into(),
                rest,
            ));
        }
        let about = if run.estimated { "~" } else { "" };
        let rows = parts.iter().map(|(name, ns)| {
            let mut cells = vec![format!("{about}{}", screen.time(*ns as f64)).into()];
            cells.extend(screen.share(percent(*ns, run.wall_ns)));
            row(name, cells)
        });
        let columns = [
            Column::new("Where the time went"),
            Column::new("Time"),
            Column::new("Share"),
            Column::optional("", 1).left(),
        ];
        self.whole_table(&columns, rows);
    }

    pub fn findings(&mut self) {
        let all = &self.report.findings;
        let most = if self.top == usize::MAX {
            usize::MAX
        } else {
            FINDINGS
        };
        let mut shown = Vec::from_iter(all.iter().take(most));
        // A fault may gain no time, and must be seen all the same.
        if let Some(fault) = all.iter().skip(most).find(|it| it.is_fault())
            && !shown.iter().any(|it| it.is_fault())
        {
            shown[most - 1] = fault;
        }
        if !shown.is_empty() {
            self.out.push('\n');
        }
        shown.iter().for_each(|finding| self.finding(finding));
        self.more(all.len() - shown.len());
    }

    fn finding(&mut self, finding: &Finding) {
        let screen = self.screen;
        let watched = self.report.time.as_ref().map_or(0, Time::watched_ns);
        let share = percent(finding.gain_ns, watched);
        let gain = format!(
            "up to {} ({share:.0}%) to gain",
            screen.time(finding.gain_ns as f64)
        );
        let facts = [
            (share >= 1.0).then_some(gain),
            finding.site.as_ref().map(|site| {
                format!(
                    "in {}",
                    text::shorten(&site.to_string(), 60, text::ELLIPSIS)
                )
            }),
        ];
        let facts = Vec::from_iter(facts.into_iter().flatten()).join(", ");
        let style = if finding.is_fault() { BAD } else { CAUTION };
        let facts = if facts.is_empty() {
            &finding.subject
        } else {
            &facts
        };
        screen.paragraph(&mut self.out, style, &format!("{}:", finding.code), facts);
        screen.paragraph(&mut self.out, PLAIN, " ", &finding.message);
        screen.paragraph(&mut self.out, PLAIN, " ", &finding.remedy);
    }

    pub fn calls(&mut self) {
        let (report, screen) = (self.report, self.screen);
        let failed = |name: &String| report.failures().any(|it| it.name == *name);
        let calls = report
            .calls
            .iter()
            .filter(|it| self.matters(it.total_ns) || failed(&it.name));
        let most = if self.brief {
            self.top.min(5)
        } else {
            usize::MAX
        };
        let rows = Vec::from_iter(calls.take(most).map(|it| {
            let errors = if it.errors > 0 {
                it.errors.into()
            } else {
                Cell::default()
            };
            let [total, mean] =
                [it.total_ns, it.total_ns / it.calls].map(|ns| match it.estimated {
                    true => format!("~{}", screen.time(ns as f64)).into(),
                    false => time(screen, Some(ns)),
                });
            row(&it.name, vec![it.calls.into(), total, mean, errors])
        }));
        let columns = [
            Column::new("Call"),
            Column::new("Calls"),
            Column::new("Total"),
            Column::optional("Mean", 2),
            Column::optional("Errors", 1),
        ];
        self.table(&columns, rows.into_iter());
        if !self.brief {
            self.memory_sites();
        }
    }

    fn memory_sites(&mut self) {
        let Some(memory) = &self.report.memory else {
            return;
        };
        let at_least = memory
            .incomplete
            .map_or("", |_| self.screen.glyph("≥", ">="));
        let rows = Vec::from_iter(memory.sites.iter().map(|it| {
            let sizes = [
                format!("{at_least}{}", screen::bytes(it.peak_bytes as f64)).into(),
                (it.live_at_exit_bytes.map(|it| screen::bytes(it as f64))).into(),
            ];
            let name = it
                .site
                .as_ref()
                .map_or("unknown".into(), ToString::to_string);
            row(
                &name,
                [it.allocations.into()].into_iter().chain(sizes).collect(),
            )
        }));
        let columns = [
            Column::new("Allocated in"),
            Column::optional("Times", 1),
            Column::new("Peak"),
            Column::new("At exit"),
        ];
        self.table(&columns, rows.into_iter());
    }

    pub fn memory(&mut self) {
        let Some(memory) = self
            .report
            .memory
            .as_ref()
            .filter(|it| it.peak_bytes != Some(0))
        else {
            return;
        };
        let left: u64 = memory
            .sites
            .iter()
            .filter_map(|site| site.live_at_exit)
            .sum();
        let mut line = match (memory.peak_bytes.map(text::bytes), memory.incomplete) {
            (Some(peak), None) => format!("{peak} at the peak"),
            (Some(peak), Some(cause)) => {
                format!("at least {peak} at the peak, unknown at exit: {cause}")
            }
            (None, cause) => format!("unknown: {}", cause.unwrap_or_default()),
        };
        if let Some(bytes) = memory
            .live_at_exit_bytes
            .filter(|_| left > 0)
            .map(text::bytes)
        {
            line += &format!(", {bytes} in {} left at exit", count(left, "buffer"));
        }
        self.screen.paragraph(&mut self.out, BOLD, "memory:", &line);
    }
}
