//! Puts the times of a job's machines on one clock, that of the first.
//!
//! Wall clocks may be seconds apart. But a collective ends at nearly the same moment on all its
//! ranks, so RCCL's kernels show how far. Without them, the wall clocks are only a guess. Such a
//! machine gets a place in the run, and a period of its own for which it is judged.

use super::RunFile;
use crate::{Span, parallel, text};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use wavemeter_recording::reader::{Entry, Outcome, ReadError};
use wavemeter_recording::{HostTime, Manifest, NameId};

/// How many of a process's first collectives are compared, and how many must agree.
const MOST_COLLECTIVES: usize = 256;
const FEWEST_COLLECTIVES: usize = 3;
/// How far apart the ends of one collective may lie.
const TOGETHER_NS: u64 = 500_000;
/// The ranks of a job start and end within this time of each other, unless their clocks differ.
const LAUNCH_SPREAD_NS: u64 = 250_000_000;

/// Whether this symbol or name is that of a kernel of RCCL or NCCL.
pub fn is_collective(name: impl AsRef<[u8]>) -> bool {
    let has = |part: &str| {
        name.as_ref()
            .windows(part.len())
            .any(|it| it == part.as_bytes())
    };
    [
        "ncclDevKernel",
        "ncclKernel",
        "rcclGenericKernel",
        "mscclKernel",
    ]
    .into_iter()
    .any(has)
}

#[derive(Clone, Copy)]
struct Machine {
    /// The wall clock's reading when its own clock was zero.
    boot_unix_ns: u64,
    /// What to add to its own time to get the run's.
    shift: i64,
    is_aligned: bool,
    period: Option<Span>,
}

/// Each machine keeps one shift, so that its processes stay in step even if its wall clock is set.
#[derive(Default)]
pub(super) struct Machines(BTreeMap<String, Machine>);

impl Machines {
    /// Also gives a warning if a wall clock had to be corrected by a guess.
    pub fn of(files: &[RunFile], manifests: &[Manifest]) -> (Self, Option<String>) {
        let mut machines = Self::default();
        let mut first = None;
        for (file, boot_unix_ns) in files.iter().filter_map(|it| Some((it, it.boot_unix_ns?))) {
            let (host, boot) = *first.get_or_insert((&file.process.host, boot_unix_ns));
            machines
                .0
                .entry(file.process.host.clone())
                .or_insert(Machine {
                    boot_unix_ns,
                    shift: boot_unix_ns.wrapping_sub(boot) as i64,
                    is_aligned: file.process.host == *host,
                    period: None,
                });
        }
        let warning = first
            .filter(|_| machines.0.len() > 1)
            .and_then(|(first, _)| {
                machines.align_by_collectives(first, files);
                machines.place_the_rest(first, files, manifests)
            });
        (machines, warning)
    }

    pub fn place(&self, file: &mut RunFile) {
        if let Some(it) = self.0.get(&file.process.host) {
            (file.shift, file.is_aligned, file.period) = (it.shift, it.is_aligned, it.period);
        }
    }

    /// When the launcher of `manifest` started its program, if that was on `host`.
    pub fn start(&self, manifest: &Manifest, host: &str) -> Option<u64> {
        let machine = self.0.get(host)?;
        let own = manifest.started_unix_ns.checked_sub(machine.boot_unix_ns)?;
        Some(own.saturating_add_signed(machine.shift))
    }

    fn align_by_collectives(&mut self, first: &str, files: &[RunFile]) {
        let mut witnesses = BTreeMap::new();
        for file in files
            .iter()
            .filter(|file| file.pass == 0 && file.has_collectives)
        {
            witnesses.entry(&*file.process.host).or_insert(file);
        }
        let Some(Ok(reference)) = witnesses.remove(first).map(collectives) else {
            return;
        };
        let witnesses = Vec::from_iter(witnesses);
        let shifts = parallel::map(&witnesses, |(_, file)| {
            offset(&reference, &collectives(file).ok()?)
        });
        for ((host, _), shift) in witnesses.iter().zip(shifts) {
            if let Some((machine, shift)) = self.0.get_mut(*host).zip(shift) {
                (machine.shift, machine.is_aligned) = (shift, true);
            }
        }
    }

    /// From when to when the job ran on each machine. The aligned ones count as `first`.
    fn spans<'a>(
        &self,
        first: &'a str,
        files: &'a [RunFile],
        manifests: &'a [Manifest],
    ) -> BTreeMap<&'a str, Span> {
        let (mut spans, mut has_ended) = (BTreeMap::new(), BTreeMap::new());
        let mut add = |host: &'a str, span: Span| {
            let host = if self.0[host].is_aligned { first } else { host };
            let known: &mut Span = spans.entry(host).or_insert(span);
            (known.start, known.end) = (known.start.min(span.start), known.end.max(span.end));
        };
        for manifest in manifests {
            let pass = manifest.passes.first().filter(|pass| pass.exit.is_some());
            let start = self.start(manifest, &manifest.host);
            *has_ended.entry(&*manifest.host).or_insert(true) &= start.and(pass).is_some();
            if let Some(start) = start {
                add(
                    &manifest.host,
                    Span::lasting(start, pass.map_or(0, |it| it.wall_ns)),
                );
            }
        }
        // Where a launcher did not see the end, the records have to tell.
        let is_open = |file: &&RunFile| {
            let host = &*file.process.host;
            file.pass == 0 && self.0.contains_key(host) && has_ended.get(host) != Some(&true)
        };
        let files = Vec::from_iter(files.iter().filter(is_open));
        let last_heard = |file: &&RunFile| {
            file.finished
                .or_else(|| file.last_record(HostTime(u64::MAX)))
        };
        for (file, end) in files.iter().zip(parallel::map(&files, last_heard)) {
            let (host, start) = (&*file.process.host, file.process.started);
            let [start, end] = [start, end.unwrap_or(start)]
                .map(|it| it.0.saturating_add_signed(self.0[host].shift));
            add(host, Span::at(start).reaching(end));
        }
        spans
    }

    /// Moves each machine as little as puts it within the time of the one that ran longest. The
    /// length of the run then depends on no wall clock.
    fn place_the_rest(
        &mut self,
        first: &str,
        files: &[RunFile],
        manifests: &[Manifest],
    ) -> Option<String> {
        let spans = self.spans(first, files, manifests);
        let (&longest, &whole) = spans.iter().max_by_key(|(_, span)| span.length())?;
        let outside = |span: &Span| {
            let (late, early) = (
                span.end.saturating_sub(whole.end),
                whole.start.saturating_sub(span.start),
            );
            late.wrapping_sub(early) as i64
        };
        let (unmoved, mut corrected) = (outside(spans.get(first)?), Vec::new());
        for (host, machine) in &mut self.0 {
            let its = if machine.is_aligned { first } else { host };
            let Some(span) = spans.get(its) else { continue };
            let ahead = outside(span).wrapping_sub(unmoved);
            machine.shift = machine.shift.saturating_sub(ahead);
            let period = Span::lasting(span.start.saturating_sub_signed(ahead), span.length());
            machine.period = (its != longest).then_some(period);
            if ahead.unsigned_abs() > LAUNCH_SPREAD_NS {
                let side = if ahead > 0 { "ahead" } else { "behind" };
                corrected.push(format!(
                    "{host} {} {side}",
                    text::time(ahead.unsigned_abs())
                ));
            }
        }
        (!corrected.is_empty()).then(|| {
            format!(
                "the machines' clocks seem to differ from that of {first} ({}). No figure \
                 depends on that, but timelines line them up only roughly; synchronize the clocks",
                text::some_of(corrected)
            )
        })
    }
}

/// A collective's name and sizes as a hash, and its end on its machine's clock if it was timed.
type Collective = (u64, Option<u64>);

/// A process's first collectives in the order of their calls, for as long as none can be missing.
fn collectives(file: &RunFile) -> Result<Vec<Collective>, ReadError> {
    let mut reader = file.reader()?;
    let definitions = &reader.definitions;
    let mut names = FxHashMap::<NameId, _>::default();
    let mut name_of = |id| {
        *names
            .entry(id)
            .or_insert_with(|| definitions.name(id).filter(|it| is_collective(it)))
    };
    let is_sampled = definitions
        .untimed()
        .any(|(shape, ..)| name_of(shape.name).is_some());
    let is_whole = reader.header.kept_from.is_none() && reader.header.dropped_commands == 0;
    let (mut found, mut first_hole) = (Vec::new(), u64::MAX);
    let mut timelines = FxHashMap::default();
    let mut more = is_whole;
    while more && found.len() < MOST_COLLECTIVES {
        more = reader.events.next_entries(definitions, |entry| {
            match entry {
                Entry::Command(command, outcome, _)
                    if let Some(name) = name_of(command.shape.name) =>
                {
                    let queue = definitions.queues.get(&command.shape.queue);
                    let end = match (outcome, queue) {
                        (Outcome::Ran { end, .. }, Some(queue)) => {
                            let timeline = timelines
                                .entry(queue.clock)
                                .or_insert_with(|| definitions.timeline(queue.clock));
                            Some(timeline.to_host(end).0)
                        }
                        _ => None,
                    };
                    let what = FxBuildHasher.hash_one((name, command.shape.geometry));
                    found.push((command.enqueued.0, (what, end)));
                }
                Entry::Skipped(skipped) if is_sampled => {
                    first_hole = first_hole.min(skipped.start.0)
                }
                Entry::Pause(pause) => first_hole = first_hole.min(pause.time.0),
                _ => {}
            }
            Ok::<_, ReadError>(())
        })?;
    }
    found.retain(|(enqueued, _)| *enqueued < first_hole);
    found.sort_by_key(|(enqueued, _)| *enqueued);
    Ok(found
        .into_iter()
        .map(|(_, collective)| collective)
        .collect())
}

/// What to add to `other`'s times to get `reference`'s, if the two ran their collectives together.
fn offset(reference: &[Collective], other: &[Collective]) -> Option<i64> {
    let pairs = reference.iter().zip(other).take_while(|(a, b)| a.0 == b.0);
    let mut offsets =
        Vec::from_iter(pairs.filter_map(|(a, b)| Some(a.1?.wrapping_sub(b.1?) as i64)));
    offsets.sort_unstable();
    let median = *offsets.get(offsets.len() / 2)?;
    // In a broadcast or a send, one rank may finish long before another.
    let agreeing = offsets
        .iter()
        .filter(|it| it.abs_diff(median) <= TOGETHER_NS)
        .count();
    (agreeing >= FEWEST_COLLECTIVES && 2 * agreeing > offsets.len()).then_some(median)
}
