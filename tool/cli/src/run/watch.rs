//! Finds out, while the program runs, what its recordings will lack.

use super::processes::Pid;
use crate::say;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::Path;
use std::time::{Duration, Instant};
use wavemeter_analysis::text::{escape, some_of};
use wavemeter_recording::notice::{Inbox, Notice};
use wavemeter_recording::{has_file_of, variables};

/// A warning is left to the summary, unless the program goes on for this long after it.
const SUMMARY_IS_NEAR: Duration = Duration::from_secs(2);
/// How long the program's other processes get to end with it.
const STRAGGLING: Duration = Duration::from_millis(200);
const RUNTIMES: [&str; 3] = ["/libOpenCL", "/libamdhip64", "/libamdocl"];

pub struct Watch {
    /// Without one, processes speak on their own stderr.
    inbox: Option<Inbox>,
    /// Warnings from the processes: when each came, or `None` once it has been said.
    warnings: BTreeMap<String, Option<Instant>>,
    missing: Vec<String>,
    /// Processes that have a runtime but not our library.
    escaped: BTreeMap<Pid, String>,
    has_stragglers: bool,
}

impl Watch {
    pub fn new() -> Self {
        Self {
            inbox: Inbox::new().ok(),
            warnings: BTreeMap::new(),
            missing: Vec::new(),
            escaped: BTreeMap::new(),
            has_stragglers: false,
        }
    }

    /// The value for [`variables::LAUNCHER`].
    pub fn address(&self) -> Option<&str> {
        self.inbox.as_ref().map(Inbox::name)
    }

    /// Call it every so often.
    pub fn look(&mut self, program: Pid) {
        self.take_notices();
        for (text, since) in &mut self.warnings {
            if since
                .take_if(|since| since.elapsed() > SUMMARY_IS_NEAR)
                .is_some()
            {
                say(escape(text, &[]));
            }
        }
        // Reading the mappings holds a process up, so that is done only if there is a suspicion.
        let has_preload = |pid: &Pid| {
            pid.variable("LD_PRELOAD")
                .is_some_and(|it| it.contains("wavemeter"))
        };
        for pid in program.family().into_iter().filter(|pid| !has_preload(pid)) {
            let has_escaped = |mappings: String| {
                RUNTIMES.iter().any(|name| mappings.contains(name))
                    && !mappings.contains("/libwavemeter")
            };
            if let Entry::Vacant(place) = self.escaped.entry(pid)
                && has_escaped(pid.mappings())
            {
                place.insert(pid.describe());
            }
        }
    }

    fn take_notices(&mut self) {
        while let Some(notice) = self.inbox.as_ref().and_then(Inbox::take) {
            match notice {
                Notice::Warning(text) => {
                    _ = self.warnings.entry(text).or_insert(Some(Instant::now()))
                }
                Notice::Missing(text) if !self.missing.contains(&text) => self.missing.push(text),
                _ => {}
            }
        }
    }

    /// What the pass that recorded into `pass` lacks for good.
    pub fn losses(&mut self, pass: &Path) -> Vec<String> {
        self.take_notices();
        // A loader that knows layers may have brought the library in after all.
        self.escaped.retain(|pid, _| !has_file_of(pass, pid.0));
        let escaped = some_of(std::mem::take(&mut self.escaped).into_values());
        let escaped = (!escaped.is_empty()).then(|| {
            format!(
                "not recorded: {escaped} loaded OpenCL or HIP with a cleared environment. \
                 Put `wavemeter run` after what clears it, such as `env -i` or `sudo`"
            )
        });
        self.missing.drain(..).chain(escaped).collect()
    }

    /// A warning about processes that outlive the program and have recorded nothing yet. Reports
    /// find the others by their files.
    pub fn stragglers(&mut self, pass: &Path) -> Option<String> {
        let address = self.address()?;
        let is_ours = |pid: &Pid| pid.variable(variables::LAUNCHER).as_deref() == Some(address);
        let mut left = Vec::from_iter(Pid::all().filter(is_ours));
        let start = Instant::now();
        while !left.is_empty() && start.elapsed() < STRAGGLING {
            std::thread::sleep(STRAGGLING / 20);
            left.retain(is_ours);
        }
        self.has_stragglers = !left.is_empty();
        left.retain(|pid| !has_file_of(pass, pid.0));
        let names = some_of(left.into_iter().map(Pid::describe));
        (!names.is_empty()).then(|| {
            format!(
                "still running after the program's end: {names}. Their work is not in this \
                 summary; `wavemeter report` will have it"
            )
        })
    }

    /// Whether any process outlived the latest pass.
    pub fn has_stragglers(&self) -> bool {
        self.has_stragglers
    }

    /// The warnings that have been said, and that the summary need not repeat.
    pub fn said(&self) -> Vec<String> {
        let said = self.warnings.iter().filter(|(_, since)| since.is_none());
        said.map(|(text, _)| text.clone()).collect()
    }
}

/// Tells a `wavemeter run` that has started this one that it will not see our program.
pub fn tell_outer_run(command: &[String], run: &Path) {
    if let Some(outer) = std::env::var_os(variables::LAUNCHER) {
        let (program, run) = (&command[0], run.display());
        let text = format!(
            "not recorded here: {program}, which a nested `wavemeter run` recorded in {run}"
        );
        _ = Notice::Missing(text).send(&outer);
    }
}
