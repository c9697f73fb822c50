use super::*;
use crate::session::ApiFunction;
use crate::session::testing::Recorded;
use std::ffi::CStr;
use wavemeter_recording::reader::{Entry, Outcome};

const KEY: Key = Key(5);

fn announce(ledger: &Ledger, kind: Kind) {
    let origin = Origin {
        thread: 77,
        ..Origin::default()
    };
    let command = Announced {
        key: KEY,
        op: kind.op().unwrap(),
        kind,
        name: None,
        device: 0,
        origin,
        sample: None,
    };
    ledger.announce(ledger.session.caller().unwrap(), command);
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

fn kernel(name: &'static CStr) -> Record<'static> {
    record(Kind::TASK, Detail::Kernel(name))
}

/// The count of enqueues, and whether each command in the file has run.
fn outcome(work: impl FnOnce(&Ledger)) -> (u64, Vec<bool>) {
    let recorded = Recorded::new(&[]);
    work(&Ledger::new(recorded.session));
    recorded.session.recorder().unwrap().finish();
    let (_, commands) = recorded.entries(|entry| match entry {
        Entry::Command(command, outcome, _) => {
            assert_eq!(command.thread, 77);
            Some(matches!(outcome, Outcome::Ran { .. }))
        }
        _ => None,
    });
    (recorded.reader().header.enqueued.unwrap(), commands)
}

#[test]
fn a_graph_counts_as_its_kernels_and_each_keeps_the_launching_thread() {
    let graph = outcome(|ledger| {
        announce(ledger, Kind::TASK);
        for name in [c"a", c"b", c"a"] {
            ledger.complete(KEY, &kernel(name));
        }
    });
    assert_eq!(graph, (3, vec![true; 3]));
}

#[test]
fn a_graph_without_kernels_counts_as_its_copies() {
    let graph = outcome(|ledger| {
        announce(ledger, Kind::TASK);
        announce(ledger, Kind::COPY_BUFFER);
        ledger.complete(KEY, &record(Kind::COPY_BUFFER, Detail::Bytes(8)));
    });
    assert_eq!(graph, (1, vec![true]));
}

#[test]
fn a_record_that_comes_after_we_gave_up_is_not_a_second_command() {
    let late = outcome(|ledger| {
        announce(ledger, Kind::KERNEL);
        ledger.give_up_before(HostTime(1));
        ledger.complete(KEY, &kernel(c"late"));
    });
    assert_eq!(late, (1, vec![false]));
}

#[test]
fn a_command_of_a_failed_call_counts_only_if_it_ran() {
    let refused = outcome(|ledger| {
        announce(ledger, Kind::KERNEL);
        ledger.pending.doubt(KEY);
        ledger.give_up_before(HostTime(1));
    });
    assert_eq!(refused, (0, vec![]));
}

#[test]
fn the_arguments_correct_a_copy_between_buffers_and_not_one_from_pageable_memory() {
    let (direction, bytes) = (Some(Kind::READ_BUFFER), 64);
    let request = Some(CopyRequest { direction, bytes });
    let correct = |kind, bytes| corrected(&record(kind, Detail::Bytes(bytes)), &request);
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
fn repeated_launches_keep_the_queue_that_each_ran_on() {
    static LAUNCH: ApiFunction = ApiFunction {
        name: "hipLaunchKernel",
        api: wavemeter_recording::Api::Hip,
        class: wavemeter_recording::Class::Launch,
        index: 0,
    };
    let recorded = Recorded::new(&[]);
    let ledger = Ledger::new(recorded.session);
    let (ids, call) = (
        ledger.ids.as_ref().unwrap(),
        recorded.session.enter(&LAUNCH).unwrap(),
    );
    let request = Request {
        handle: 1,
        geometry: Default::default(),
        dynamic_lds_bytes: 64,
        site: Default::default(),
    };
    assert!(ledger.repeat(&call, KEY, 0, &request).is_none());
    ids.expect_repeats(request, ids.kernel(1, || (c"tick", 7)));
    // 0 and 8 want the same place among the shapes that a repeat knows.
    let queues = [0, 0, 8, 8, 1, 1, 0];
    for queue_id in queues {
        ledger.repeat(&call, KEY, 0, &request).unwrap();
        let raw = activity::RawRecord {
            queue_id,
            ..*record(Kind::KERNEL, Detail::Kernel(c"tick"))
        };
        // SAFETY: its name is a literal.
        ledger.complete(KEY, &unsafe { Record::from_raw(raw) });
    }
    let (definitions, ran_on) = recorded.entries(|entry| match entry {
        Entry::Command(command, Outcome::Ran { .. }, _) => {
            assert_eq!(
                (command.shape.program, command.shape.dynamic_lds_bytes),
                (7, 64)
            );
            Some(command.shape.queue)
        }
        _ => None,
    });
    let indexes = ran_on.iter().map(|queue| definitions.queues[queue].index);
    assert!(indexes.eq(queues.map(Some)));
}
