//! Device memory: its peak on each device, and what each call site allocated and left.

use super::Study;
use crate::report::evidence::Left;
use crate::report::{self, MemorySite};
use crate::sorter::{self, Sorter};
use crate::{Change, Class, Context, Event, Memory, Report, Run, Source, Span};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use wavemeter_recording::Fact;

/// Fewer launches than this are no main loop.
const FEW_LAUNCHES: u64 = 10;
/// About this many of a process's launch times are kept, evenly spread.
const LAUNCH_TIMES: usize = 512;
/// In place of a change: any allocation so far may have been freed without a record.
const UNSEEN: (i64, Owner) = (i64::MIN, (None, None));

/// The site and the device of an allocation.
type Owner = (Option<usize>, Option<usize>);

pub struct DeviceMemory {
    window: Span,
    incomplete: Option<&'static str>,
    is_imported: bool,
    /// Each change in bytes, with its owner.
    changes: Sorter<(i64, Owner)>,
    sites: BTreeMap<Option<usize>, (MemorySite, Left)>,
    process: Process,
}

#[derive(Default)]
struct Process {
    latest: u64,
    launches: u64,
    launching: Option<Span>,
    /// One in `1 << thinned` of the launches that have a time, of which there were `seen`.
    launch_times: Vec<u64>,
    thinned: u32,
    seen: u64,
    sites: FxHashMap<Option<usize>, InProcess>,
    left_bytes: FxHashMap<Owner, u64>,
}

#[derive(Default)]
struct InProcess {
    left: u64,
    left_after_launch: u64,
    first_left_after_launch: Option<u64>,
    last_left: u64,
}

impl Process {
    #[inline]
    fn launch(&mut self, time: u64) {
        let span = self.launching.get_or_insert(Span {
            start: time,
            end: time,
        });
        (span.start, span.end) = (span.start.min(time), span.end.max(time));
        self.launches += 1;
        if self.seen.trailing_zeros() >= self.thinned {
            if self.launch_times.len() == 2 * LAUNCH_TIMES {
                self.launch_times = self.launch_times.iter().copied().step_by(2).collect();
                self.thinned += 1;
            }
            self.launch_times.push(time);
        }
        self.seen += 1;
    }

    /// Buffers that are made in one go, as after a warm-up, have no launches between them.
    fn launched_among(&self, own: &InProcess) -> bool {
        let among = own.first_left_after_launch.unwrap_or(u64::MAX)..=own.last_left;
        let launches = self.launch_times.iter().filter(|time| among.contains(time));
        4 * launches.count() >= self.launch_times.len()
    }
}

fn signed(bytes: u64) -> i64 {
    bytes.min(1 << 48) as i64
}

impl DeviceMemory {
    pub fn new(run: &Run) -> Self {
        Self {
            window: run.window(),
            incomplete: None,
            is_imported: false,
            changes: Sorter::default(),
            sites: BTreeMap::new(),
            process: Process::default(),
        }
    }

    fn memory(&mut self, memory: &Memory) {
        let (site, _) = self.sites.entry(memory.site).or_default();
        let own = self.process.sites.entry(memory.site).or_default();
        let owner = (memory.site, memory.device);
        let in_window = (self.window.start..self.window.end).contains(&memory.time);
        self.process.latest = self.process.latest.max(memory.time);
        match memory.change {
            Change::Allocated => {
                self.changes.add(memory.time, (signed(memory.bytes), owner));
                site.allocations += u64::from(in_window);
                site.bytes = site
                    .bytes
                    .saturating_add(memory.bytes * u64::from(in_window));
            }
            Change::Freed => {
                self.changes
                    .add(memory.time, (-signed(memory.bytes), owner));
            }
            Change::Left => {
                *site.live_at_exit.get_or_insert(0) += 1;
                let bytes = site.live_at_exit_bytes.get_or_insert(0);
                *bytes = bytes.saturating_add(memory.bytes);
                own.left += 1;
                let left = self.process.left_bytes.entry(owner).or_default();
                *left = left.saturating_add(memory.bytes);
                own.last_left = memory.time;
                if self
                    .process
                    .launching
                    .is_some_and(|it| it.start < memory.time)
                {
                    own.left_after_launch += 1;
                    own.first_left_after_launch.get_or_insert(memory.time);
                }
            }
        }
    }

    fn end(&mut self, source: &Source) {
        let header = source.header;
        if let Some(kept_from) = header.kept_from {
            self.changes.add(source.time(kept_from), UNSEEN);
            self.incomplete = Some("--max-size overwrote records");
        } else if header.has(Fact::Paused) {
            self.incomplete = Some("recording was paused");
        }
        let process = std::mem::take(&mut self.process);
        let midway = process.launching.map_or(0, |it| it.start + it.length() / 2);
        // The driver takes back what a process leaves.
        for (owner, bytes) in &process.left_bytes {
            self.changes.add(process.latest, (-signed(*bytes), *owner));
        }
        for (&site, own) in process.sites.iter().filter(|(_, own)| own.left > 0) {
            let (_, left) = self.sites.entry(site).or_default();
            if own.last_left >= midway && process.launched_among(own) {
                left.while_working = left.while_working.max(own.left_after_launch);
            }
            if process.launches < FEW_LAUNCHES {
                left.without_work = left.without_work.max(own.left);
            }
        }
    }
}

type Peaks = FxHashMap<Option<usize>, u64>;

/// The most that was in use within `window`: on each device, and by each site on any one device.
fn peaks(changes: Sorter<(i64, Owner)>, window: Span) -> std::io::Result<(Peaks, Peaks)> {
    let mut changes = changes.finish()?;
    // Each has the bytes in use and their peak.
    let mut devices = FxHashMap::<Option<usize>, (u64, u64)>::default();
    let mut owners = FxHashMap::<Owner, (u64, u64)>::default();
    while let Some((time, (bytes, owner))) = changes.take()?.filter(|(time, _)| *time < window.end)
    {
        if (bytes, owner) == UNSEEN {
            for (now, peak) in owners.values_mut().chain(devices.values_mut()) {
                (*now, *peak) = (0, if time < window.start { 0 } else { *peak });
            }
            continue;
        }
        for (now, peak) in [
            devices.entry(owner.1).or_default(),
            owners.entry(owner).or_default(),
        ] {
            *now = now.saturating_add_signed(bytes);
            *peak = if time < window.start {
                *now
            } else {
                *now.max(peak)
            };
        }
    }
    let mut sites = Peaks::default();
    for ((site, _), (_, peak)) in owners {
        let most = sites.entry(site).or_default();
        *most = peak.max(*most);
    }
    Ok((
        devices
            .into_iter()
            .map(|(device, (_, peak))| (device, peak))
            .collect(),
        sites,
    ))
}

impl Study for DeviceMemory {
    fn wants_commands(&self) -> bool {
        true
    }

    #[inline]
    fn event(&mut self, context: Context, event: Event) {
        let process = &mut self.process;
        match event {
            Event::Command(command) => {
                let Some(time) = command.enqueued else { return };
                process.latest = process.latest.max(time);
                if context.index.subjects[command.subject].class == Class::Kernel {
                    process.launch(time);
                }
            }
            Event::Begin => self.is_imported = context.source.header.has(Fact::Imported),
            Event::Untimed(_, launches) => process.launches += launches,
            Event::Call(call) => process.latest = process.latest.max(call.span.end),
            Event::Memory(memory) => self.memory(memory),
            Event::Pause(pause) if !pause.paused => self.changes.add(pause.time, UNSEEN),
            Event::End if context.source.file.pass == 0 => self.end(context.source),
            _ => {}
        }
    }

    fn finish(self: Box<Self>, report: &mut Report) {
        if self.is_imported || (report.calls.is_empty() && self.sites.is_empty()) {
            return;
        }
        let (by_device, by_site) = match peaks(self.changes, self.window) {
            Ok(peaks) => peaks,
            Err(error) => {
                return report
                    .warnings
                    .push(sorter::explain("device memory", &error));
            }
        };
        let peak_bytes = by_device.values().copied().max().unwrap_or(0);
        for (position, device) in report.devices.iter_mut().enumerate() {
            device.peak_bytes = by_device.get(&Some(position)).copied();
        }
        let (mut sites, is_known) = (Vec::new(), self.incomplete.is_none());
        let if_known = |left: Option<u64>| is_known.then_some(left.unwrap_or(0));
        for (site, (totals, left)) in self.sites {
            report.evidence.memory.insert(site, left);
            sites.push(MemorySite {
                id: site,
                site: report.index.site(site),
                peak_bytes: by_site.get(&site).copied().unwrap_or(0),
                live_at_exit: if_known(totals.live_at_exit),
                live_at_exit_bytes: if_known(totals.live_at_exit_bytes),
                ..totals
            });
        }
        sites.sort_by_key(|site| Reverse(site.peak_bytes));
        let left = sites.iter().filter_map(|site| site.live_at_exit_bytes);
        report.memory = Some(report::Memory {
            incomplete: self.incomplete,
            peak_bytes: Some(peak_bytes).filter(|bytes| is_known || *bytes > 0),
            live_at_exit_bytes: if_known(left.reduce(u64::saturating_add)),
            sites,
        });
    }
}
