//! What the watchdogs of GPUs and CPUs share. Counted kernels take turns, so two that wait for each
//! other would hang; after a while they are let go, and named.

use crate::process::warn;
use std::time::Duration;
use wavemeter_hsa::Stall;

const WATCHDOG_VARIABLE: &str = "WAVEMETER_WATCHDOG_MS";
const DEFAULT_PATIENCE: Duration = Duration::from_secs(10);

/// How long a kernel may wait for its turn.
pub fn patience() -> Duration {
    let Ok(setting) = std::env::var(WATCHDOG_VARIABLE) else {
        return DEFAULT_PATIENCE;
    };
    let milliseconds = setting
        .trim()
        .parse()
        .ok()
        .filter(|&milliseconds| milliseconds > 0);
    milliseconds.map(Duration::from_millis).unwrap_or_else(|| {
        warn(format!(
            "{WATCHDOG_VARIABLE}={setting} is ignored; give a positive number of milliseconds"
        ));
        DEFAULT_PATIENCE
    })
}

pub fn describe<T>(stall: &Stall<T>, patience: Duration, name: impl Fn(&T) -> String) -> String {
    let running: Vec<_> = stall.running.iter().copied().map(&name).collect();
    format!(
        "{} has waited {} ms for {}, which may in turn be waiting for it, so they now run side by \
         side and are not counted. If a kernel is merely slow, raise {WATCHDOG_VARIABLE}.",
        name(stall.waiting),
        patience.as_millis(),
        running.join(" and "),
    )
}
