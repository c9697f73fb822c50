//! Reads a run's recording to choose a launch, and to say what went on around it.

use crate::run::quiet::Recorded;
use anyhow::{Context, Result, bail, ensure};
use regex_lite::Regex;
use rustc_hash::{FxHashMap, FxHashSet};
use wavemeter_analysis::report::Kernel;
use wavemeter_analysis::{Class, Event, Report, Run, Span, Status, text};
use wavemeter_capture::staging::{Request, Staged};
use wavemeter_capture::{Pace, RunTotals};
use wavemeter_recording::{Api, Class as CallClass, Exit, Kind, Traits};

/// A process, and a device of it.
type Place = (u32, Option<usize>);

/// The OpenCL launches of one run.
pub struct Launches {
    report: Report,
    /// In order of process, and then of their enqueue calls.
    all: Vec<SeenLaunch>,
    /// The other commands that were timed.
    copies: FxHashMap<Place, Vec<Span>>,
    /// When each upload began, and its bytes.
    uploads: FxHashMap<Place, Vec<(u64, u64)>>,
    /// The calls that blocked until the device was done, by process and thread.
    waits: FxHashMap<(u32, u32), Vec<Span>>,
}

pub struct SeenLaunch {
    process: u32,
    thread: u32,
    device: Option<usize>,
    /// The call that made it.
    call: Span,
    /// A position in the report's `variants`.
    variant: u32,
    pub items: u64,
    pub status: Status,
}

impl Launches {
    pub fn read(recorded: &Recorded) -> Result<Self> {
        let (mut all, mut process) = (Vec::new(), 0);
        let mut copies = FxHashMap::<_, Vec<_>>::default();
        let mut uploads = FxHashMap::<_, Vec<_>>::default();
        let mut waits = FxHashMap::<_, Vec<_>>::default();
        let report = Run::open(&recorded.path)?.read(|context, event| {
            match event {
                Event::Begin => process += 1,
                Event::Command(it) if context.index.subjects[it.subject].class == Class::Kernel => {
                    let queue = context.source.definitions.queues.get(&it.raw.shape.queue);
                    let is_opencl = queue.is_some_and(|queue| queue.api == Api::OpenCl);
                    let (start, end) = (it.enqueued.unwrap_or(0), it.returned.unwrap_or(0));
                    all.extend(is_opencl.then(|| SeenLaunch {
                        process,
                        thread: it.raw.thread,
                        device: it.device,
                        call: Span::at(start).reaching(end),
                        variant: it.variant as u32,
                        items:
                            (it.raw.shape.geometry.grid.into_iter()).fold(1, u64::saturating_mul),
                        status: it.status,
                    }));
                }
                Event::Command(it) => {
                    let (place, span) = ((process, it.device), span(it.status));
                    copies.entry(place).or_default().extend(span);
                    if it.raw.shape.kind.direction() == Kind::WRITE_BUFFER.direction() {
                        let upload = span.map(|span| span.start).zip(it.raw.bytes);
                        uploads.entry(place).or_default().extend(upload);
                    }
                }
                // A thread that polls may be spinning, which only its CPU time shows.
                Event::Call(it) if it.has(Traits::POLLS) => {}
                Event::Call(it) if it.class == CallClass::Wait || it.has(Traits::BLOCKING) => {
                    (waits.entry((process, it.raw.thread)).or_default()).push(it.span);
                }
                _ => {}
            }
            anyhow::Ok(())
        })?;
        all.sort_by_key(|launch| (launch.process, launch.call.start));
        Ok(Self {
            report,
            all,
            copies,
            uploads,
            waits,
        })
    }

    /// The kernel that the run waited for longest, of those that match. Total time has a small
    /// say, which decides if the run hardly waited for any.
    pub fn hottest(&self, pattern: &Regex, exit: Exit) -> Result<&Kernel> {
        let (report, kernels) = (&self.report, &self.report.kernels);
        if kernels.is_empty() {
            ensure!(
                report.ledger.dropped == 0,
                "there was no room to record a launch; free some space, or choose another -o"
            );
            let failure =
                (exit != Exit::Code(0)).then(|| format!(", and {}", text::describe(exit)));
            ensure!(
                report.ledger.unfinished == 0,
                "the program {} before any kernel was timed; name one with --kernel and --launch",
                text::describe(exit)
            );
            ensure!(
                report.ledger.failed == 0,
                "the program's commands failed before any kernel was timed; `wavemeter run` says how"
            );
            bail!(
                "the program launched no kernel{}",
                failure.unwrap_or_default()
            );
        }
        let seen = FxHashSet::from_iter(self.all.iter().map(|it| it.variant as usize));
        let is_opencl = |kernel: &Kernel| kernel.variants.iter().any(|it| seen.contains(&it.id));
        let matching = kernels
            .iter()
            .filter(|kernel| pattern.is_match(&kernel.symbol));
        let weight = |kernel: &Kernel| critical_ns(kernel) + kernel.timing.weight() / 20;
        let hottest = matching
            .max_by_key(|kernel| (is_opencl(kernel), weight(kernel)))
            .with_context(|| {
                let names = text::some_of(kernels.iter().map(|it| text::escape(&it.name, &[])));
                format!("no kernel matches --kernel; the program launched {names}")
            })?;
        ensure!(
            is_opencl(hottest),
            "cannot capture {}: it is a HIP kernel, and only OpenCL's can be captured. \
             `wavemeter run --pmc speed-of-light` says what bounds it",
            text::escape(&hottest.name, &[])
        );
        Ok(hottest)
    }

    /// The launches that `pattern` matches, each with its number in its process.
    fn numbered(&self, pattern: &Regex) -> Vec<(u64, &SeenLaunch)> {
        let index = &self.report.index;
        let matches = index
            .variants
            .iter()
            .map(|it| pattern.is_match(&index.subjects[it.subject].symbol));
        let matches = Vec::from_iter(matches);
        let processes = self.all.chunk_by(|a, b| a.process == b.process);
        let matching = processes
            .flat_map(|all| (1..).zip(all.iter().filter(|it| matches[it.variant as usize])));
        matching.collect()
    }

    pub fn typical(&self, pattern: &Regex) -> Option<u64> {
        let timed = self
            .numbered(pattern)
            .into_iter()
            .filter_map(|(number, it)| Some([it.items, it.status.duration()?, number]));
        typical(timed.collect())
    }

    pub fn find(&self, request: &Request) -> Option<&SeenLaunch> {
        let mut numbered = self
            .numbered(&Regex::new(&request.kernel).ok()?)
            .into_iter();
        numbered.find_map(|(number, launch)| (number == request.launch).then_some(launch))
    }

    /// The trace shows when its thread was not waiting for it, and `staged` whether the thread
    /// was then computing or asleep.
    pub fn pace(&self, launch: &SeenLaunch, staged: &Staged) -> Option<Pace> {
        let (own, place) = (span(launch.status)?, (launch.process, launch.device));
        let kernels = self
            .all
            .iter()
            .filter(|it| (it.process, it.device) == place);
        let kernels = Vec::from_iter(kernels.filter_map(|it| span(it.status)));
        let last_end = |spans: &[Span]| {
            let earlier = spans.iter().filter(|it| it.start < own.start);
            earlier.map(|it| it.end).max()
        };
        let copied = self.copies.get(&place).and_then(|spans| last_end(spans));
        let idle_ns = match last_end(&kernels) {
            ended if ended.max(copied) > Some(launch.call.end) => 0,
            Some(ended) => own.start.saturating_sub(ended).max(1),
            None => u64::MAX,
        };
        let between = last_end(&kernels).unwrap_or(0)..own.start;
        let uploads = self.uploads.get(&place).into_iter().flatten();
        let uploads = uploads.filter(|(start, _)| between.contains(start));
        // The device's clock and the host's differ a little, so a wait may seem to end too early.
        let middle = own.start + own.length() / 2;
        let waits = self.waits.get(&(launch.process, launch.thread));
        let waits = waits.into_iter().flatten().filter(|it| it.end > middle);
        let waited_from = waits.map(|it| it.start).min().unwrap_or(u64::MAX);
        Some(Pace {
            idle_ns: idle_ns.min(Pace::LONGEST_IDLE_NS),
            busy_ns: waited_from
                .saturating_sub(own.start)
                .min(staged.computed_ns),
            uploaded_bytes: uploads.map(|(_, bytes)| bytes).sum(),
            has_new_images: staged.has_new_images,
        })
    }

    /// What the build of the kernel that made `launch` meant to the run.
    pub fn totals(&self, launch: &SeenLaunch, delay_ns: u64) -> Option<RunTotals> {
        let id = launch.variant as usize;
        let (kernel, variant) = self.report.kernels.iter().find_map(|kernel| {
            Some((
                kernel,
                kernel.variants.iter().find(|variant| variant.id == id)?,
            ))
        })?;
        let total_ns = variant.timing.weight();
        let critical_share = critical_ns(kernel) as f64 / kernel.timing.weight().max(1) as f64;
        Some(RunTotals {
            wall_ns: self
                .report
                .time
                .as_ref()?
                .untraced_ns
                .saturating_sub(delay_ns),
            launches: variant.timing.calls,
            total_ns,
            shortest_ns: variant.timing.durations.quantile(0.0),
            critical_ns: (total_ns as f64 * critical_share) as u64,
        })
    }

    pub fn explain_miss(&self, request: &Request, exit: Exit) -> Result<String> {
        let pattern = Regex::new(&request.kernel)?;
        self.hottest(&pattern, exit)?;
        let most = self
            .numbered(&pattern)
            .iter()
            .map(|(number, _)| *number)
            .max()
            .unwrap_or(0);
        Ok(match most < request.launch {
            true => format!(
                "this run had only {} of that kernel; give a lower --launch",
                text::count(most, "launch")
            ),
            false => format!(
                "the program {} before the launch was saved",
                text::describe(exit)
            ),
        })
    }
}

fn span(status: Status) -> Option<Span> {
    match status {
        Status::Timed { span, .. } => Some(span),
        _ => None,
    }
}

fn critical_ns(kernel: &Kernel) -> u64 {
    kernel.critical_ns.unwrap_or(kernel.timing.weight())
}

/// The number of a typical launch, from the work-items, duration and number of each.
///
/// It has the grid that takes the most time, and launches that are longer take half of that time,
/// so that many short ones cannot outvote those that matter.
fn typical(mut launches: Vec<[u64; 3]>) -> Option<u64> {
    let total = |launches: &[[u64; 3]]| launches.iter().map(|[_, ns, _]| ns).sum::<u64>();
    launches.sort_unstable();
    // The longest tenth may have been cold or interrupted, and can outweigh all the others.
    let grids = launches.chunk_by(|a, b| a[0] == b[0]);
    let grids = grids.map(|all| &all[..all.len() - (all.len() + 7) / 10]);
    let usual = grids.max_by_key(|launches| total(launches))?;
    let mut left = total(usual).div_ceil(2);
    let [_, middle, _] = *usual.iter().find(|[_, ns, _]| {
        left = left.saturating_sub(*ns);
        left == 0
    })?;
    let alike = usual
        .iter()
        .filter(|[_, ns, _]| ns.abs_diff(middle) <= middle / 50);
    // The first launch runs on cold caches.
    let mut alike = Vec::from_iter(alike.map(|[.., number]| *number).filter(|it| *it != 1));
    alike.sort_unstable();
    // If the work shrinks or grows, the earliest and the latest took this time only by chance.
    Some(*alike.get(alike.len().saturating_sub(1) / 2).unwrap_or(&1))
}

#[test]
fn a_typical_launch_is_where_the_time_goes() {
    let launches =
        |times: &[u64]| Vec::from_iter(times.iter().zip(1..).map(|(ns, at)| [64, *ns, at]));
    let of = |times: &[u64]| typical(launches(times));
    assert_eq!(of(&[100, 100, 101, 99]), Some(2));
    assert_eq!(of(&[1, 1, 1, 1, 1, 1, 500, 1, 500]), Some(7));
    assert_eq!(of(&[900, 700, 500, 300, 100]), Some(3));
    assert_eq!(of(&[10, 5000, 10, 10, 10]), Some(4));
    assert_eq!(of(&[90, 80, 60, 70, 60, 50, 60, 40, 30]), Some(5));
    assert_eq!((of(&[5]), of(&[])), (Some(1), None));
    let one_large = [launches(&[1; 99]), vec![[4096, 500, 100]]].concat();
    assert_eq!(typical(one_large), Some(100));
}
