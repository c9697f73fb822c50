//! What the user asked for. It is read from the environment once, and a forked child keeps it.

use super::Sampling;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use wavemeter_recording::plan::Plan;
use wavemeter_recording::switch::Switch;
use wavemeter_recording::timetable::Timetable;
use wavemeter_recording::variables;

pub struct Settings {
    /// The folder to record into.
    pub output: Option<PathBuf>,
    /// How large the recording may grow.
    pub max_bytes: Option<u64>,
    /// The address of the `wavemeter run` that will sum up.
    pub launcher: Option<OsString>,
    /// The counters to collect on each dispatch.
    pub plan: Option<Plan>,
    /// If set, they are read at this pace instead.
    pub interval: Option<Duration>,
    /// Whether each counted launch runs once for each of the plan's groups.
    pub replays_kernels: bool,
    pub plugins: Vec<PathBuf>,
    pub starts_paused: bool,
    /// Whether each of the program's resumes takes a pause of its own to undo.
    pub nests_resumes: bool,
    pub switch: Switch,
    /// Whether every call gets a record.
    pub api_trace: bool,
    pub sampling: Sampling,
    /// How long a counted kernel may wait for its turn.
    pub patience: Duration,
    /// Warnings about variables that made no sense, and were left at their defaults.
    pub complaints: Vec<String>,
}

impl Settings {
    /// `variable` looks a name up, as in the environment.
    pub fn read(variable: impl Fn(&str) -> Option<OsString>) -> Self {
        let _uncancelled = wavemeter_locks::Uncancelled::begin();
        let variable = |name| variable(name).filter(|value| !value.is_empty());
        let is_on = |name| variable(name).is_some_and(|value| value == "1");
        let mut complaints = Vec::new();
        let mut positive = |name, what| {
            let text = variable(name)?;
            let number = text.to_str().and_then(|text| text.trim().parse().ok());
            let number = number.filter(|&number: &u32| number > 0);
            if number.is_none() {
                let text = text.display();
                complaints.push(format!("{name}={text} is ignored; give a positive {what}"));
            }
            number
        };
        let period = positive(variables::SAMPLE, "whole number");
        let patience = positive(variables::WATCHDOG_MS, "number of milliseconds").unwrap_or(10_000);
        let overhead = variable(variables::OVERHEAD).and_then(|text| {
            let percent = variables::overhead_percent(&text.to_string_lossy());
            let complain = |why| {
                let (name, text) = (variables::OVERHEAD, text.display());
                complaints.push(format!("{name}={text} is ignored; {why}"));
            };
            Some(percent.map_err(complain).ok()? / 100.0)
        });
        let max_bytes = variable(variables::MAX_SIZE).and_then(|text| text.to_str()?.parse().ok());
        let switch = variable(variables::SWITCH).map(PathBuf::from);
        let timetable =
            variable(variables::TIMETABLE).and_then(|it| Timetable::parse(it.to_str()?));
        let plan = variable(variables::PLAN).map(read_plan);
        let plugins = variable(variables::PLUGINS).unwrap_or_default();
        let is_counted = plan.is_some() && variable(variables::INTERVAL).is_none();
        let wants_all = plan.is_some() || !plugins.is_empty() || is_on(variables::API_TRACE);
        let sampling = match (overhead, period) {
            // Counted launches run one at a time, beside which timing them costs nothing.
            _ if is_counted => Sampling::Off,
            (Some(1.0..), _) | (None, Some(1)) => Sampling::Off,
            (Some(budget), _) => Sampling::Budget(budget),
            (None, Some(period)) => Sampling::Period(period),
            (None, None) if wants_all => Sampling::Off,
            (None, None) => Sampling::Budget(variables::DEFAULT_OVERHEAD / 100.0),
        };
        Self {
            sampling,
            output: variable(variables::OUTPUT).map(PathBuf::from),
            max_bytes,
            launcher: variable(variables::LAUNCHER),
            switch: Switch::open(switch.as_deref(), timetable),
            nests_resumes: is_on(variables::NESTED_RESUMES),
            plan: plan.and_then(|plan| plan.map_err(|text| complaints.push(text)).ok()),
            interval: (variable(variables::INTERVAL).and_then(|text| text.to_str()?.parse().ok()))
                .filter(|&nanoseconds| nanoseconds > 0)
                .map(Duration::from_nanos),
            plugins: std::env::split_paths(&plugins)
                .filter(|path| !path.as_os_str().is_empty())
                .collect(),
            replays_kernels: is_counted && is_on(variables::KERNEL_REPLAY),
            starts_paused: is_on(variables::PAUSED),
            api_trace: is_on(variables::API_TRACE),
            patience: Duration::from_millis(patience.into()),
            complaints,
        }
    }
}

fn read_plan(path: OsString) -> Result<Plan, String> {
    std::fs::read(&path)
        .map_err(|error| error.to_string())
        .and_then(|bytes| Plan::from_bytes(&bytes).map_err(|error| error.to_string()))
        .map_err(|error| {
            format!(
                "no counters are collected: cannot read the plan {} ({error}). \
                 Unset {}, or start the program with `wavemeter run --pmc`.",
                path.display(),
                variables::PLAN
            )
        })
}
