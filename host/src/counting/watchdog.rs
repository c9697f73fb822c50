//! What the watchdogs of GPUs and CPUs share. Counted kernels take turns, so two that wait for each
//! other would hang; after a while they are let go, and named.

use std::time::Duration;
use wavemeter_hsa::Stall;
use wavemeter_recording::variables::WATCHDOG_MS;

/// How long a kernel may wait for its turn.
pub fn patience() -> Duration {
    crate::session::current().settings.patience
}

pub fn describe<T>(stall: &Stall<T>, patience: Duration, name: impl Fn(&T) -> String) -> String {
    let running: Vec<_> = stall.running.iter().copied().map(&name).collect();
    format!(
        "{} has waited {} ms for {}, which may in turn be waiting for it, so they now run side by \
         side and are not counted. If a kernel is merely slow, raise {WATCHDOG_MS}.",
        name(stall.waiting),
        patience.as_millis(),
        running.join(" and "),
    )
}
