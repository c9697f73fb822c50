use super::*;
use crate::session::commands::Timed;
use crate::session::testing::Recorded;
use crate::trace::hip::streams::Streams;
use wavemeter_recording::reader::{Entry, Outcome};

const KEY: Key = Key(5);

fn announce_kernel(ledger: &Ledger) {
    let timed = Timed::of(Shape::default(), None);
    let recorder = ledger.ids.recorder.unwrap();
    ledger.count(1);
    ledger.pending.insert(Waiting {
        key: KEY,
        op: Op::Dispatch,
        is_doubtful: false,
        correlation: 5,
        enqueued: HostTime(0),
        timed,
        kernel: None,
        copy: None,
        stream: Streams::default().get_null(Box::leak(Box::default())),
        slot: recorder.enqueue(&Command::default(), &[]),
    });
}

fn record(kind: Kind, detail: Detail<'static>) -> Record<'static> {
    let command = activity::Command {
        kind,
        failed: false,
        correlation_id: 0,
        begin_ns: 10,
        end_ns: 20,
        device_id: 1,
        queue_id: 0,
        detail,
    };
    command.record().unwrap()
}

/// The count of enqueues, and whether each command in the file has run.
fn outcome(work: impl FnOnce(&Ledger)) -> (u64, Vec<bool>) {
    let recorded = Recorded::new(&[]);
    work(&Ledger::new(recorded.session));
    recorded.session.recorder().unwrap().finish();
    let (_, commands) = recorded.entries(|entry| match entry {
        Entry::Command(_, outcome, _) => Some(matches!(outcome, Outcome::Ran { .. })),
        _ => None,
    });
    (recorded.reader().header.enqueued.unwrap(), commands)
}

#[test]
fn a_record_that_comes_after_we_gave_up_is_not_a_second_command() {
    let late = outcome(|ledger| {
        announce_kernel(ledger);
        ledger.give_up_before(HostTime(1));
        ledger.complete(KEY, &record(Kind::KERNEL, Detail::Kernel(c"late")));
    });
    assert_eq!(late, (1, vec![false]));
}

#[test]
fn a_command_of_a_failed_call_counts_only_if_it_ran() {
    let refused = outcome(|ledger| {
        announce_kernel(ledger);
        ledger.pending.update(KEY, |it| it.is_doubtful = true);
        ledger.give_up_before(HostTime(1));
    });
    assert_eq!(refused, (0, vec![]));
}

fn download(bytes: u64) -> CopyRequest {
    CopyRequest {
        direction: Some(Kind::READ_BUFFER),
        bytes: Some(bytes),
        ..CopyRequest::default()
    }
}

#[test]
fn the_arguments_correct_a_copy_between_buffers_and_not_one_from_pageable_memory() {
    let correct = |kind, bytes| corrected(&record(kind, Detail::Bytes(bytes)), Some(download(64)));
    assert_eq!(
        correct(Kind::COPY_BUFFER, 64),
        (Kind::READ_BUFFER, Some(64))
    );
    assert_eq!(
        correct(Kind::WRITE_BUFFER, 0),
        (Kind::READ_BUFFER, Some(64))
    );
    assert_eq!(
        correct(Kind::WRITE_BUFFER, 32),
        (Kind::WRITE_BUFFER, Some(32))
    );
}

#[test]
fn a_copy_whose_times_are_mixed_up_lies_between_the_previous_command_and_its_calls_end() {
    let times = |bytes, reported| {
        let copy = WaitingCopy {
            request: download(bytes),
            within: Some((BootTime(100), Some(BootTime(900)))),
            is_pageable: true,
        };
        copy_times(reported, &copy, 200)
    };
    assert_eq!(times(STEP_BYTES, [300, 800]), [300, 800]);
    assert_eq!(times(STEP_BYTES, [300, 250]), [300, 900]);
    assert_eq!(times(STEP_BYTES + 1, [700, 800]), [200, 900]);
}
