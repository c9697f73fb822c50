//! Everything that a reader should know before trusting the numbers, each with its cause.

use crate::model::{Occurrences, Report};
use crate::text::{count, describe, some_of};
use crate::{Run, Source};
use rustc_hash::FxHashSet;
use std::collections::{BTreeMap, BTreeSet};
use wavemeter_recording::reader::{Damage, Header};
use wavemeter_recording::{Exit, Fact, explain_write_error};

/// What is noticed while the files are read.
#[derive(Default)]
pub struct Caveats {
    headers: Vec<Header>,
    warnings: Vec<String>,
    counters_refused: bool,
    /// By cause: how many launches have no values, and of which kernels.
    uncounted: BTreeMap<String, (u64, BTreeSet<String>)>,
}

impl Caveats {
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
                "{path} is truncated by {}; commands in the missing part are not in the ledger",
                count(damage.missing_bytes, "byte")
            ));
        }
        if damage.corrupt > 0 {
            self.warnings.push(format!(
                "{path} is damaged in {}; what could not be read is not in the ledger",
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
            None => format!("nothing was recorded: {}", self.why_empty(report)),
        });
        let mut warnings = Vec::from_iter(report.empty.clone());
        warnings.extend(about_the_run(run));
        warnings.extend(about_the_ledger(report));
        let asked = run.selection.outputs().next().is_some();
        let explained = self.counters_refused || !self.uncounted.is_empty();
        if asked && !nothing && report.counters.is_empty() && !explained {
            warnings.push(why_nothing_was_counted(report).into());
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

    fn why_empty(&self, report: &Report) -> String {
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
        } else if any(Fact::NoDevice) {
            "the program found no OpenCL platform or device; `wavemeter doctor` shows why".into()
        } else if any(Fact::Paused) && !any(Fact::Resumed) {
            "recording was paused and the program never called roctxProfilerResume".into()
        } else if any(Fact::Paused) {
            "the program enqueued no command between a resume and a pause".into()
        } else if let Some(api) = unused {
            format!("the program loaded {api} but enqueued no command")
        } else if any(Fact::HsaAttached) {
            "the program started the HSA runtime, but used neither OpenCL nor HIP".into()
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

fn why_nothing_was_counted(report: &Report) -> &'static str {
    if report.kernels.is_empty() {
        return "there are no counter values, because no kernel ran to its end";
    }
    "no launch was counted: the filters match none, or the counters asked for are not this device's"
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
            "{} had impossible timestamps (zero, reversed or a month apart): counted as calls, \
             left out of times",
            commands(report.impossible_timestamps)
        ));
    }
    if report.untimed > 0 {
        warnings.push(format!(
            "{} counted but not timed; totals marked ~ are estimated from the others",
            commands(report.untimed)
        ));
    }
    warnings
}
