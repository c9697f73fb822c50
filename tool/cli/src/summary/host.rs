//! The summary's answer to "why is it slow?": where the time went, the findings, calls and memory.

use super::{Page, duration, row, shown, size};
use crate::screen::{self, BAD, BOLD, CAUTION, Cell, Column, DIM, PLAIN};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use wavemeter_analysis::host::{Blame, HostFunction};
use wavemeter_analysis::report::{FindingSite, SkippedRule, Time, TimePart};
use wavemeter_analysis::stats::percent;
use wavemeter_analysis::text::{self, count};
use wavemeter_analysis::{Finding, Quantity, Site};

const FINDINGS: usize = 3;
const SITES: usize = 3;
const FUNCTIONS: usize = 4;
/// A function with less time has too few samples to be shown.
const FEW_SAMPLES_NS: u64 = 20_000_000;
/// What the table of times needs beside the names.
const TIME_COLUMNS: usize = 34;
const IDLE_PARTS: usize = 4;
/// A part with this percentage of the run is shown however full the screen is.
const LARGE_PART: f64 = 10.0;

impl Page<'_> {
    pub fn time(&mut self) {
        let (report, screen) = (self.report, self.screen);
        let Some(run) = report.time.as_ref().filter(|time| time.wall_ns > 0) else {
            return;
        };
        let used = Vec::from_iter(
            report
                .devices
                .iter()
                .filter_map(|it| Some((it, it.busy_ns?))),
        );
        let busy = match used[..] {
            [] => "device busy".into(),
            [(only, _)] => format!("device busy: {}", text::cut(&only.name, 40, text::ELLIPSIS)),
            _ => {
                let shares = used.iter().map(|(_, ns)| percent(*ns, run.wall_ns));
                let (least, most) = (
                    shares.clone().fold(100.0, f64::min),
                    shares.fold(0.0, f64::max),
                );
                format!(
                    "device busy: mean of {}, from {least:.0}% to {most:.0}%",
                    used.len()
                )
            }
        };
        let mut rows = vec![(busy, run.busy())];
        if let Some(it) = run.communication.filter(|it| it.collective_ns > 0) {
            let beside = screen.time(it.overlapped_ns as f64);
            rows.push((
                format!("  in collectives, {beside} of it beside other work"),
                run.part(it.collective_ns),
            ));
        }
        let ns = |part: &TimePart| part.ns.value().unwrap_or(0);
        let mut parts = run.parts().unwrap_or_default();
        parts.retain(|part| ns(part) > 0 && self.matters(ns(part)));
        parts.sort_by_key(|part| Reverse(ns(part)));
        if self.brief {
            // What is not known to be idle must not end up in the rest.
            let large = parts.partition_point(|it| percent(ns(it), run.wall_ns) >= LARGE_PART);
            let mut room = 0..IDLE_PARTS.min(self.top + 1).max(large);
            parts.retain(|part| room.next().is_some() || !part.is_idle);
        }
        let rest =
            (run.wall_ns).saturating_sub(run.device_busy_ns + parts.iter().map(ns).sum::<u64>());
        for part in &parts {
            let state = if part.is_idle { "idle," } else { "unknown," };
            rows.push((format!("{state} {}", part.label), part.ns));
            rows.extend(self.functions(part, run));
        }
        if rest > 0 && self.matters(rest) {
            let name = if parts.is_empty() {
                "idle"
            } else {
                "idle, the rest"
            };
            rows.push((name.into(), run.part(rest)));
        }
        let rows = rows.iter().map(|(name, ns)| {
            let mut cells = vec![duration(screen, *ns)];
            cells.extend(
                ns.value()
                    .map(|ns| screen.share(percent(ns, run.wall_ns)))
                    .unwrap_or_default(),
            );
            row(name, cells)
        });
        let columns = [
            Column::new("Where the time went"),
            Column::new("Time"),
            Column::new("Share"),
            Column::optional("", 1).left(),
        ];
        self.whole_table(&columns, rows);
        if let Some(it) = run.communication.filter(|it| self.matters(it.total_ns)) {
            let waiting = it.waiting_ns.map(|ns| {
                format!(
                    " for the mean rank, {} of it waiting for other ranks",
                    screen.time(ns as f64)
                )
            });
            let text = screen.time(it.total_ns as f64) + &waiting.unwrap_or_default();
            screen.paragraph(&mut self.out, BOLD, "communication:", &text);
        }
    }

    /// The largest functions of a part that is the program's own time.
    fn functions(&self, part: &TimePart, run: &Time) -> Vec<(String, Quantity)> {
        let mut functions = match part.key {
            "program" => self.report.host_functions(Blame::OwnCode),
            "startup" => self.report.host_functions(Blame::StartingUp),
            _ => return Vec::new(),
        };
        let (least, most) = match self.brief {
            true => (run.wall_ns / 33, (self.top + 2).min(FUNCTIONS)),
            false => (run.wall_ns / 200, self.top),
        };
        functions.retain(|it| it.ns >= least.max(FEW_SAMPLES_NS));
        let width = self.screen.width.saturating_sub(TIME_COLUMNS).max(20);
        let row = |it: &&HostFunction| {
            let name = text::cut(&text::escape(&it.describe(), &[]), width, text::ELLIPSIS);
            (format!("  {name}"), Quantity::estimate(it.ns))
        };
        functions.iter().take(most).map(row).collect()
    }

    pub fn busy_machine(&mut self) {
        let ns = self.report.host.descheduled_ns;
        let wall_ns = self.report.time.as_ref().map_or(0, |it| it.wall_ns);
        if ns >= (wall_ns / 10).max(10 * FEW_SAMPLES_NS) {
            let text = format!(
                "the program waited {} for a core, which lengthens these times",
                self.screen.time(ns as f64)
            );
            self.screen
                .paragraph(&mut self.out, CAUTION, "busy machine:", &text);
        }
    }

    /// Says where the programs that the table of kernels names were built.
    pub fn programs(&mut self) {
        let is_named = |program| self.lines.iter().any(|it| it.program == Some(program));
        let builds = self
            .report
            .programs
            .iter()
            .filter(|it| is_named(it.program));
        for build in builds.take(self.top.max(2)) {
            let site = build.site.as_ref().map(|site| format!(" in {site:#}"));
            let options = match &*build.options {
                "" => "no options",
                options => options,
            };
            let text = format!("built{} with {options}", site.unwrap_or_default());
            let label = format!("program {:06x}:", build.program >> 40);
            let text = text::escape(&text, &[]);
            let room = if self.brief {
                self.screen.width.saturating_sub(label.len() + 1)
            } else {
                usize::MAX
            };
            let text = text::cut(&text, room, text::ELLIPSIS);
            self.screen.paragraph(&mut self.out, DIM, &label, &text);
        }
    }

    /// One line for each cause.
    pub fn skipped_rules(&mut self) {
        let all = self.report.rules_skipped.iter();
        let mut causes = BTreeMap::<&str, Vec<String>>::new();
        for rule in all.filter(|it| !self.brief || it.cause != SkippedRule::NO_COUNTERS) {
            causes.entry(rule.cause).or_default().push(rule.code.into());
        }
        // An empty report says why it is empty.
        for (cause, codes) in causes
            .into_iter()
            .filter(|_| self.report.ledger.enqueued > 0)
        {
            let text = format!("{}, because {cause}", text::some_of(codes));
            self.screen
                .paragraph(&mut self.out, DIM, "not checked:", &text);
        }
    }

    pub fn findings(&mut self) {
        let all = &self.report.findings;
        let most = if self.top == usize::MAX {
            usize::MAX
        } else {
            FINDINGS
        };
        let mut chosen = Vec::from_iter(all.iter().take(most));
        // A fault may gain no time, and must be seen all the same.
        if let Some(fault) = all.iter().skip(most).find(|it| it.is_fault())
            && !chosen.iter().any(|it| it.is_fault())
        {
            chosen[most - 1] = fault;
        }
        if !chosen.is_empty() {
            self.out.push('\n');
        }
        chosen.iter().for_each(|finding| self.finding(finding));
        self.more(all.len() - chosen.len());
    }

    fn finding(&mut self, finding: &Finding) {
        let screen = self.screen;
        let watched = self.report.time.as_ref().map_or(0, Time::watched_ns);
        let share = percent(finding.gain_ns, watched);
        let gain = |ns| match finding.gain(ns) {
            Quantity::AtMost(ns) => format!("up to {}", screen.time(ns as f64)),
            ns => shown(screen, ns, |ns| screen.time(ns as f64)).unwrap_or_default(),
        };
        let place = |site: &Site| {
            text::shorten(&site.to_string(), 60, text::ELLIPSIS)
                .trim_end()
                .to_owned()
        };
        let facts = [
            (share >= 1.0).then(|| format!("{} ({share:.0}%) to gain", gain(finding.gain_ns))),
            finding
                .site
                .as_ref()
                .map(|site| format!("in {}", place(site))),
            (finding.site.as_ref().and_then(|it| it.callers.first()))
                .map(|caller| format!("called from {}", place(caller))),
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
        if finding.sites.len() > 1 {
            let most = if self.brief { SITES } else { usize::MAX };
            let each = |it: &FindingSite| {
                let shown = place(&it.site);
                let is_shared = finding
                    .sites
                    .iter()
                    .filter(|it| place(&it.site) == shown)
                    .count()
                    > 1;
                let caller = it.site.callers.first().filter(|_| is_shared);
                let caller = caller.map(|it| format!(" from {}", place(it)));
                format!(
                    "{} in {shown}{}",
                    gain(it.gain_ns),
                    caller.unwrap_or_default()
                )
            };
            let mut sites = Vec::from_iter(finding.sites.iter().take(most).map(each));
            let more = finding.sites.len() - sites.len();
            sites.extend((more > 0).then(|| count(more as u64, "more site")));
            let alone_ns: u64 = finding.sites.iter().map(|it| it.gain_ns).sum();
            let title = match alone_ns < finding.gain_ns / 4 {
                true => "Each site gains little alone",
                false => "By site",
            };
            let text = format!("{title}: {}.", sites.join("; "));
            screen.paragraph(&mut self.out, DIM, " ", &text);
        }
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
            let [total, mean] = [it.total(), it.mean()].map(|ns| duration(screen, ns));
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
        let rows = Vec::from_iter(memory.sites.iter().map(|it| {
            let sizes = [
                size(self.screen, memory.peak(Some(it.peak_bytes))),
                (it.live_at_exit_bytes.map(|it| screen::bytes(it as f64))).into(),
            ];
            let name = it
                .site
                .as_ref()
                .map_or("unknown".into(), |site| format!("{site:#}"));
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
        let holders = self
            .report
            .devices
            .iter()
            .filter(|it| it.peak_bytes > Some(0))
            .count();
        let fullest = if holders > 1 {
            " of the fullest device"
        } else {
            ""
        };
        let mut line = match (memory.peak_bytes.map(text::bytes), memory.incomplete) {
            (Some(peak), None) => format!("{peak} at the peak{fullest}"),
            (Some(peak), Some(cause)) => {
                format!("at least {peak} at the peak{fullest}, unknown at exit: {cause}")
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
