//! `--plugin log`: one line on stderr for each record, as it arrives.

use super::BuiltIn;
use crate::os::say;
use wavemeter_activity::{Op, Record};

inventory::submit!(BuiltIn {
    name: "log",
    start: |hub| hub.subscribe(&Op::ALL, log).map(drop),
});

fn log(record: &Record<'_>) {
    let detail = match (record.kernel_name(), record.bytes()) {
        (Some(name), _) => format!(" name={}", name.to_bytes().escape_ascii()),
        (_, Some(bytes)) => format!(" bytes={bytes}"),
        _ => String::new(),
    };
    say(&format!(
        "{} id={} device={} queue={} ns={}{detail}",
        record.kind.c_name().to_string_lossy(),
        record.correlation_id,
        record.device_id,
        record.queue_id,
        record.end_ns.saturating_sub(record.begin_ns),
    ));
}
