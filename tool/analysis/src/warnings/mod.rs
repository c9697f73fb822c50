//! Everything that a reader should know before trusting the numbers, each with its cause.

mod uncounted;

use crate::report::{Occurrences, Report};
use crate::text::{bytes, count, describe, some_of, time};
use crate::{Run, Slice, Source};
use rustc_hash::FxHashSet;
use std::collections::{BTreeMap, BTreeSet};
use wavemeter_recording::reader::{Damage, Header};
use wavemeter_recording::{Exit, Fact, explain_write_error, is_being_written};

/// What is noticed while the files are read.
#[derive(Default)]
pub struct Caveats {
    headers: Vec<Header>,
    warnings: Vec<String>,
    counters_refused: bool,
    has_holes: bool,
    /// The processes that may still add to their files.
    running: Vec<String>,
    /// The passes that have a counter row.
    counted: BTreeSet<usize>,
    /// By cause: how many launches have no values, and of which kernels.
    uncounted: BTreeMap<String, (u64, BTreeSet<String>)>,
}

impl Caveats {
    pub fn add(&mut self, warning: String) {
        self.warnings.push(warning);
    }

    pub fn counted(&mut self, pass: usize) {
        self.counted.insert(pass);
    }

    /// Whether any record was dropped or could not be read.
    pub fn has_holes(&self) -> bool {
        self.has_holes
    }

    pub fn uncounted(&mut self, cause: String, kernel: &str) {
        let (launches, kernels) = self.uncounted.entry(cause).or_default();
        *launches += 1;
        if !kernels.contains(kernel) {
            kernels.insert(kernel.into());
        }
    }

    pub fn file(&mut self, source: &Source, damage: Damage) {
        let (header, path) = (source.header, source.file.path.display());
        self.warnings
            .extend_from_slice(&source.definitions.warnings);
        self.counters_refused |= header.has(Fact::CountersRefused);
        if source.file.pass == 0 {
            self.headers.push(header);
        }
        self.has_holes |= header.dropped_other > 0 || damage != Damage::default();
        self.has_holes |= header.kept_from.is_some();
        if let Some(limit) = header.size_limit.filter(|limit| source.file.bytes > *limit) {
            self.add(format!(
                "{path} has {}, over the {} of --max-size: names, queues and commands in flight \
                 cannot be overwritten",
                bytes(source.file.bytes),
                bytes(limit)
            ));
        }
        let process = &source.file.process;
        if !header.has(Fact::Finished) && is_being_written(&source.file.path, process) {
            let program = process
                .command
                .first()
                .and_then(|path| path.rsplit('/').next());
            let program = program.unwrap_or("a program");
            self.running
                .push(format!("{program} (process {})", process.pid));
        }
        let dropped = [
            (header.dropped_commands, "command"),
            (header.dropped_dispatches, "counter reading"),
            (header.dropped_other, "other record"),
        ];
        let dropped = dropped.into_iter().filter(|(number, _)| *number > 0);
        let dropped = some_of(dropped.map(|(number, noun)| count(number, noun)));
        if !dropped.is_empty() {
            let cause = header
                .error
                .map(|code| format!(": {}", explain_write_error(code)));
            self.warnings.push(format!(
                "dropped {dropped} from {path}{}",
                cause.unwrap_or_default()
            ));
        }
        if damage.missing_bytes > 0 {
            self.warnings.push(format!(
                "{path} is truncated by {}; the records of that part are missing",
                count(damage.missing_bytes, "byte")
            ));
        }
        if damage.corrupt > 0 {
            self.warnings.push(format!(
                "{path} is damaged in {}; what could not be read is missing",
                count(damage.corrupt, "place")
            ));
        }
        if damage.unknown > 0 {
            self.warnings.push(format!(
                "skipped {} of unknown type in {path}; a later release of wavemeter may read them",
                count(damage.unknown, "record")
            ));
        }
    }

    pub fn explain(self, run: &Run, report: &mut Report) {
        let nothing = report.ledger.enqueued == 0 && report.kernels.is_empty();
        report.empty = nothing.then(|| match run.slice() {
            Some(slice) => format!("no command is in the slice {slice}; report without it first"),
            None if report.ranges.len() + report.marks.len() > 0 => {
                format!("no command was recorded: {}", self.why_empty(run, report))
            }
            None => format!("nothing was recorded: {}", self.why_empty(run, report)),
        });
        let mut warnings = Vec::from_iter(report.empty.clone());
        warnings.extend(about_the_run(run));
        if report.run.exit.is_some() && !self.running.is_empty() {
            warnings.push(format!(
                "{} is still running, so its part is not complete; `wavemeter report` shows what it \
                 has recorded since",
                some_of(self.running.iter().cloned())
            ));
        }
        warnings.extend(about_open_calls(report));
        warnings.extend(about_the_ledger(report));
        warnings.extend(about_the_sample(run, report));
        warnings.extend(about_the_size(run, report, &self.headers));
        warnings.extend(about_the_cost(report));
        let asked = run.selection.outputs().next().is_some();
        if asked && !nothing && !self.counters_refused && run.slice().is_none() {
            warnings.extend(uncounted::explain(run, report, &self.counted));
        }
        warnings.extend(
            self.uncounted
                .into_iter()
                .map(|(cause, (launches, kernels))| {
                    format!(
                        "no counter values for {} ({}): {cause}",
                        count(launches, "launch"),
                        some_of(kernels)
                    )
                }),
        );
        warnings.extend(self.warnings);
        warnings.append(&mut report.warnings);
        warnings.extend_from_slice(&run.selection.notes);
        // Every rank and pass tends to say the same.
        let mut seen = FxHashSet::default();
        warnings.retain(|warning| seen.insert(warning.clone()));
        report.warnings = warnings;
    }

    fn why_empty(&self, run: &Run, report: &Report) -> String {
        let any = |fact| self.headers.iter().any(|header| header.has(fact));
        let unused = match (any(Fact::OpenClAttached), any(Fact::HipAttached)) {
            (true, true) => Some("OpenCL and HIP"),
            (true, false) => Some("OpenCL"),
            (false, true) => Some("HIP"),
            (false, false) => None,
        };
        if let Some(code) = self.headers.iter().find_map(|header| header.error) {
            format!(
                "the recording could not grow: {}",
                explain_write_error(code)
            )
        } else if any(Fact::HipRefused) {
            "the program's HIP runtime could not be traced".into()
        } else if let Some(failed) = report
            .failures()
            .find(|it| !it.lacks_object())
            .or(report.failures().last())
        {
            let note = failed.note.as_ref().map(|note| format!(" ({note})"));
            let times = (failed.count > 1).then(|| format!(" {} times", failed.count));
            let (times, note) = (times.unwrap_or_default(), note.unwrap_or_default());
            format!("{} failed{times} with {}{note}", failed.name, failed.error)
        } else if any(Fact::NoDevice) {
            "the program found no OpenCL platform or device; `wavemeter doctor` shows why".into()
        } else if any(Fact::Paused) && !any(Fact::Resumed) {
            "recording was paused whenever the program enqueued a command; fit --delay, --duration or -P \
             to the program's length, or use roctxProfilerResume or `wavemeter resume`"
                .into()
        } else if any(Fact::Paused) {
            "the program enqueued no command between a resume and a pause".into()
        } else if let Some(api) = unused {
            format!("the program loaded {api} but enqueued no command")
        } else if any(Fact::HsaAttached) {
            "the program started the HSA runtime, but used neither OpenCL nor HIP".into()
        } else if run
            .folder
            .manifests
            .iter()
            .any(|it| !it.warnings.is_empty())
        {
            "no process that was traced used OpenCL or HIP; see the other warnings".into()
        } else {
            match report.run.exit {
                Some(exit) if exit != Exit::Code(0) => {
                    format!(
                        "the program {} before it used OpenCL or HIP",
                        describe(exit)
                    )
                }
                _ => "the program used neither OpenCL nor HIP".into(),
            }
        }
    }
}

/// Threads that are in the same call share a line.
fn about_open_calls(report: &Report) -> Vec<String> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for call in &report.open_calls {
        groups
            .entry((&call.name, &call.site))
            .or_default()
            .push(call);
    }
    let describe =
        |((name, site), calls): ((_, &Option<crate::Site>), Vec<&crate::report::OpenCall>)| {
            let threads = some_of(calls.iter().map(|call| {
                let label = call.thread_name.as_ref().map(|name| format!(" ({name})"));
                let rank = call.rank.map(|rank| format!(" of rank {rank}"));
                format!(
                    "{}{}{}",
                    call.thread,
                    label.unwrap_or_default(),
                    rank.unwrap_or_default()
                )
            }));
            let who = if calls.len() > 1 {
                format!("threads {threads} were")
            } else {
                format!("thread {threads} was")
            };
            let site = site.as_ref().map(|site| format!(", called from {site}"));
            let since = calls.iter().filter_map(|call| call.before_end_ns).max();
            let since = since.map(|ns| format!(", since {} before the end of the run", time(ns)));
            format!(
                "{who} last in {name}{}{}",
                site.unwrap_or_default(),
                since.unwrap_or_default()
            )
        };
    groups.into_iter().map(describe).collect()
}

fn about_the_sample(run: &Run, report: &Report) -> Option<String> {
    let holds_all = |slice: &Slice| {
        slice.is_by_name() && (slice.skip_launches == 0 || report.kept_from_ns.is_none())
    };
    let how = if report.evidence.analysed.has_unrecorded && !run.slice().is_none_or(holds_all) {
        "the run was sampled, and untimed launches have no start time: figures marked ~ are \
         estimated from the slice's timed ones"
            .into()
    } else if report.untimed > 0 {
        let untimed = count(report.untimed, "command");
        format!("{untimed} counted but not timed; totals marked ~ are estimated from the others")
    } else {
        return None;
    };
    let doubt = match report.evidence.analysed.unexplained_ns {
        0 => String::new(),
        ns => format!(
            ". Their errors include {} of waiting that the timed ones do not explain, perhaps for a \
             rare long launch",
            time(ns)
        ),
    };
    Some(format!(
        "{how}{doubt}. Traces and ranges have only the timed ones; `wavemeter run --overhead 100` \
         times all"
    ))
}

fn about_the_size(run: &Run, report: &Report, headers: &[Header]) -> Option<String> {
    let from = time(report.kept_from_ns?);
    let covers = match run.slice() {
        Some(slice) if slice.from.or(slice.to).is_some() => {
            "the slice has nothing from before then"
        }
        Some(slice) if slice.range.is_some() || slice.skip_launches > 0 => {
            "only call totals cover the whole run; the slice is taken from the kept records"
        }
        _ => {
            "totals of commands and calls cover the whole run, while percentiles, ranges, memory, \
             uploads at creation, findings and where the time went cover only its end"
        }
    };
    let failed: u64 = report.calls.iter().map(|it| it.errors).sum();
    let kept: u64 = report.failed_calls.iter().map(|it| it.count).sum();
    let failures = match failed.saturating_sub(kept) {
        0 => String::new(),
        lost => format!("; {} before then returned an error", count(lost, "call")),
    };
    let is_by_disk = |it: &Header| it.kept_from.is_some() && it.size_limit.is_none();
    Some(match headers.iter().any(is_by_disk) {
        false => {
            format!("--max-size kept the records from {from} after the start: {covers}{failures}")
        }
        true => format!(
            "the disk was short of space, so records were kept from {from} after the start: \
             {covers}{failures}. To keep all, choose another disk with -d"
        ),
    })
}

fn about_the_cost(report: &Report) -> Option<String> {
    let run = report
        .time
        .as_ref()
        .filter(|it| it.idle_ns.is_some() && !it.estimated)?;
    let percent = crate::stats::percent(
        run.tracing_ns,
        run.watched_ns().saturating_sub(run.tracing_ns),
    );
    (percent > 10.0 && !report.serialized).then(|| {
        format!(
            "timing every command made the run about {percent:.0}% longer; gains are those of the \
             program without wavemeter"
        )
    })
}

fn about_the_run(run: &Run) -> Vec<String> {
    let folder = &run.folder;
    let mut warnings = run.warnings.clone();
    for manifest in &folder.manifests {
        warnings.extend_from_slice(&manifest.warnings);
        let who = manifest
            .rank
            .map_or("the program".into(), |rank| format!("rank {}", rank.rank));
        let planned = manifest.passes.len();
        for (number, pass) in (1..).zip(&manifest.passes) {
            let when = if planned > 1 {
                format!(" in pass {number} of {planned}")
            } else {
                String::new()
            };
            match pass.exit {
                Some(Exit::Code(code)) if code == 0 || planned == 1 => {}
                Some(exit) => warnings.push(format!("{who} {}{when}", describe(exit))),
                None if number > folder.passes.len() => {
                    warnings.push(format!(
                        "only {} of {planned} passes ran, so counters are missing",
                        number - 1
                    ));
                    break;
                }
                None => {
                    warnings.push(format!(
                        "{who} is still running{when}, or `wavemeter run` was killed"
                    ));
                    break;
                }
            }
        }
    }
    let ranks = || run.files.iter().filter_map(|file| file.process.rank);
    let present: BTreeSet<_> = ranks().map(|rank| rank.rank).collect();
    let size = ranks()
        .map(|rank| rank.size)
        .max()
        .unwrap_or(0)
        .min(1 << 24);
    let missing = some_of(
        (0..size)
            .filter(|rank| !present.contains(rank))
            .map(|rank| rank.to_string()),
    );
    // Whoever opens a single file means to see only that.
    if !missing.is_empty() && folder.path.is_dir() {
        warnings.push(format!(
            "of {size} ranks, these recorded nothing: {missing}"
        ));
    }
    warnings
}

fn about_the_ledger(report: &Report) -> Vec<String> {
    let names = |list: &[Occurrences]| {
        some_of(
            list.iter()
                .map(|Occurrences { name, count, error }| match error {
                    Some(code) => format!("{name} ({count}, error {code})"),
                    None => format!("{name} ({count})"),
                }),
        )
    };
    let commands = |number| count(number, "command");
    let ledger = report.ledger;
    let mut warnings = Vec::new();
    if ledger.enqueued != ledger.accounted() || ledger.missing > 0 {
        warnings.push(format!(
            "the ledger does not balance: the program enqueued {}, and the recording has {}",
            commands(ledger.enqueued),
            ledger.accounted()
        ));
    }
    if ledger.unfinished > 0 {
        let (number, names) = (commands(ledger.unfinished), names(&report.unfinished));
        warnings.push(format!(
            "{number} still in flight when the recording ends: {names}"
        ));
    }
    if ledger.failed > 0 {
        warnings.push(format!(
            "{} failed: {}",
            commands(ledger.failed),
            names(&report.failed)
        ));
    }
    if report.impossible_timestamps > 0 {
        warnings.push(format!(
            "{} had impossible timestamps (zero, reversed, or outside what the host saw): counted as calls, \
             left out of times",
            commands(report.impossible_timestamps)
        ));
    }
    warnings
}
