//! The environment variables by which the command sets up the library. Each is named only here.

/// The folder that processes record into. Unset means that nothing is recorded.
pub const OUTPUT: &str = "WAVEMETER_OUTPUT";
/// The file that holds [`crate::plan::Plan::to_bytes`]. Unset means no per-dispatch counters.
pub const PLAN: &str = "WAVEMETER_PLAN";
/// The plan's counters are read every so many nanoseconds, and not for each launch.
pub const INTERVAL: &str = "WAVEMETER_INTERVAL_NS";
/// `1` runs each counted launch once for each of the plan's groups.
pub const KERNEL_REPLAY: &str = "WAVEMETER_KERNEL_REPLAY";
/// The address of the [`crate::notice::Inbox`] of the `wavemeter run` that will sum up.
pub const LAUNCHER: &str = "WAVEMETER_LAUNCHER";
/// The file of the [`crate::switch`] by which recording is paused from outside.
pub const SWITCH: &str = "WAVEMETER_SWITCH";
/// The [`crate::timetable::Timetable`] of `--delay`, `--duration` or `-P`.
pub const TIMETABLE: &str = "WAVEMETER_TIMETABLE";
/// `1` makes the program's resumes nest: it is paused again once each has had its pause.
pub const NESTED_RESUMES: &str = "WAVEMETER_NESTED_RESUMES";
/// How many bytes a process's file may have.
pub const MAX_SIZE: &str = "WAVEMETER_MAX_SIZE";
/// Plugins to load, separated as in `PATH`.
pub const PLUGINS: &str = "WAVEMETER_PLUGINS";
/// `1` starts with recording paused.
pub const PAUSED: &str = "WAVEMETER_PAUSED";
/// `1` gives every call a record.
pub const API_TRACE: &str = "WAVEMETER_API_TRACE";
/// One launch in this many is timed.
pub const SAMPLE: &str = "WAVEMETER_SAMPLE";
/// The percentage of the run that timing launches may cost.
pub const OVERHEAD: &str = "WAVEMETER_OVERHEAD";
/// How many milliseconds a counted kernel may wait for its turn.
pub const WATCHDOG_MS: &str = "WAVEMETER_WATCHDOG_MS";
/// Where the command finds `libwavemeter.so`, if not beside itself.
pub const LIBRARY: &str = "WAVEMETER_LIBRARY";

/// What [`OVERHEAD`] is, unless something asks for a trace.
pub const DEFAULT_OVERHEAD: f64 = 5.0;

/// Reads a value of [`OVERHEAD`], or says what it should be.
pub fn overhead_percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim().trim_end_matches('%').trim_end().parse().ok();
    let number = number.filter(|percent| *percent > 0.0 && *percent <= 100.0);
    number.ok_or("give a percentage above 0 and up to 100, such as 5 or 0.5")
}
