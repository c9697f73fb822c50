//! However a HIP program waits before it ends, or does not, each command is recorded once.

use crate::hip::assert_complete;
use serde_json::json;
use wavemeter_tests::{Compile, Run, stacks};

/// Each ending has a stream of its own, so that one run can leave many streams as they left them.
#[track_caller]
fn assert_exact(endings: &[&str]) {
    let works = 5 * endings.len() as u64;
    let downloads = endings.iter().filter(|way| way.contains("download"));
    for stack in stacks() {
        let program = Compile::new("hip/endings.hip").for_hip(stack).program();
        let run = Run::sim("gfx90a", program).stack(stack).args(endings);
        let report = run.traced().succeed().report();
        assert_complete(&report, 2 * works + downloads.clone().count() as u64);
        assert_eq!(report.warnings, [""; 0], "{stack}");
        let (tick, uploads) = (report.kernel("tick"), report.copy("CopyHostToDevice"));
        assert_eq!(
            (tick.calls, uploads.bytes),
            (works, works * 4096),
            "{stack}"
        );
        assert_eq!(tick.json["configurations"][0]["grid"], json!([256, 1, 1]));
    }
}

#[test]
fn the_textbook_timing_with_events_counts_each_command_once() {
    assert_exact(&["null:event"]);
}

#[test]
fn a_final_blocking_copy_counts_each_command_once() {
    assert_exact(&["null:download"]);
}

#[test]
fn every_wait_for_one_stream_leaves_an_exact_ledger() {
    assert_exact(&[
        "created:device",
        "created:free",
        "created:none",
        "created:record",
        "created:event",
        "created:untimed_event",
        "created:event_query",
        "created:stream",
        "created:stream_query",
        "created:other_stream",
        "created:callback",
        "created:download_pinned",
        "blocking:event",
        "own:event",
        "thread:event",
        "thread:none",
    ]);
}

#[test]
fn a_reset_or_a_capture_that_never_ends_leaves_an_exact_ledger() {
    assert_exact(&["blocking:reset"]);
    assert_exact(&["created:event", "null:capturing"]);
}
