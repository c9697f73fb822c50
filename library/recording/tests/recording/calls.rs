//! Calls, tallies, sites, and the count of enqueues.

use crate::{launch, parse, read, recorder, storm};
use std::io;
use wavemeter_recording::reader::{Entry, Reader};
use wavemeter_recording::*;

fn entries(recorder: &Recorder, from: HostTime, mut visit: impl FnMut(Entry<'_>)) {
    let mut reader = Reader::new(std::fs::File::open(recorder.path()).unwrap()).unwrap();
    reader.events.skip_before(from);
    let mut visit = |entry: Entry<'_>| {
        visit(entry);
        io::Result::Ok(())
    };
    while reader
        .events
        .next_entries(&reader.definitions, &mut visit)
        .unwrap()
    {}
    assert_eq!(reader.events.damage(), Default::default());
}

#[test]
fn calls_and_the_details_of_commands_read_back() {
    let (_folder, recorder) = recorder();
    let function = Function::new("clFinish", Api::OpenCl, Class::Wait);
    let mut site = Site::default();
    site.frames
        .push((recorder.module(&Module::default()), 0x1234));
    let plain = Call {
        function: recorder.function(&function),
        thread: 7,
        correlation: 9,
        start: HostTime(10),
        end: HostTime(25),
        ..Call::default()
    };
    let (mut failed, mut full) = (plain, plain);
    failed.detail.status = -36;
    full.detail.traits = Traits::ALLOCATES | Traits::UPLOADS;
    (full.detail.bytes, full.detail.subject) = (1 << 40, u64::MAX);
    (full.detail.site, full.detail.note) = (recorder.site(&site), recorder.name(b"-O2"));
    let mut command = launch(9);
    (command.shape.program, command.shape.dynamic_lds_bytes) = (0xfeed, 32768);
    [plain, failed, full]
        .iter()
        .for_each(|call| recorder.call(call, &[]));
    recorder.completed(&command, &[], DeviceTime(1), DeviceTime(2));

    let (mut calls, mut details) = (Vec::new(), Vec::new());
    entries(&recorder, HostTime(0), |entry| match entry {
        Entry::Call(call, _) => calls.push(call),
        Entry::Command(command, ..) => details.push(command),
        other => panic!("{other:?}"),
    });
    assert_eq!((calls, details), (vec![plain, failed, full], vec![command]));
    let definitions = read(recorder.path()).definitions;
    assert_eq!(definitions.functions[&plain.function], function);
    assert_eq!(definitions.sites[&full.detail.site], site);
    assert_eq!(recorder.site(&site), full.detail.site);
}

#[test]
fn tallies_are_in_the_file_at_once_and_add_up() {
    let (_folder, recorder) = recorder();
    let function = recorder.function(&Function::new("hipFree", Api::Hip, Class::Allocation));
    recorder.call_tally(function).add(100, true, true);
    recorder.call_tally(function).add(5, false, false);
    let thread = recorder.thread_tally();
    thread.set_thread(42);
    thread.set_call(function, HostTime(77), SiteId(3));
    let shape = launch(0).shape;
    let untimed = recorder.untimed_tally(&shape, Some(8)).unwrap();
    [5, -1]
        .into_iter()
        .for_each(|launches| untimed.add(launches));

    let definitions = read(recorder.path()).definitions;
    let totals = definitions.calls[&function];
    assert_eq!((totals.calls, totals.total_ns, totals.errors), (2, 105, 1));
    assert_eq!((totals.unrecorded, totals.unrecorded_ns), (1, 5));
    let [open] = definitions.open_calls[..] else {
        panic!("{:?}", definitions.open_calls)
    };
    assert_eq!(
        (open.thread, open.function, open.start, open.site),
        (42, function, HostTime(77), SiteId(3))
    );
    assert!(definitions.untimed().eq([(shape, Some(8), 4)]));
}

#[test]
fn the_count_of_enqueues_outlasts_a_cut() {
    let (_folder, recorder) = recorder();
    assert_eq!(read(recorder.path()).header.enqueued, None);
    let thread = recorder.thread_tally();
    for _ in 0..5_000 {
        storm(&recorder, 1);
        thread.count_enqueued(1);
    }
    assert_eq!(read(recorder.path()).header.enqueued, Some(5_000));
    recorder.finish();
    let bytes = std::fs::read(recorder.path()).unwrap();
    for cut in [bytes.len() / 2, 128] {
        let part = parse(&bytes[..cut]).unwrap();
        assert_eq!(part.header.enqueued, Some(5_000));
        assert!(part.commands.len() < 3_000);
    }
}

#[test]
fn reading_from_a_time_skips_only_chunks_that_were_closed_by_then() {
    let (_folder, recorder) = recorder();
    let blocked = recorder.enqueue(&launch(1 << 20), &[]);
    storm(&recorder, 50_000);
    let from = HostTime::now();
    blocked.fail(-1);
    recorder.completed(&launch(2 << 20), &[], DeviceTime(1), DeviceTime(2));
    let mut ids = Vec::new();
    entries(&recorder, from, |entry| {
        if let Entry::Command(command, ..) = entry {
            ids.push(command.correlation);
        }
    });
    assert!(ids.contains(&(1 << 20)) && ids.contains(&(2 << 20)));
    assert!(ids.len() < 10_000, "{}", ids.len());
}

#[test]
fn edges_and_the_ends_of_calls_read_back_even_from_a_command_that_moved() {
    let (_folder, recorder) = recorder();
    let far = [
        Edge::Implicit(3),
        Edge::Queue(QueueId(2)),
        Edge::Command(1 << 41),
    ];
    let many = Vec::from_iter((1..40).map(Edge::Command));
    let lists = [
        &[][..],
        &[Edge::Command(49)],
        &[Edge::Command(50)],
        &far,
        &many,
    ];
    let mut expected = Vec::new();
    for (edges, ns) in lists.into_iter().zip([0, 7, 1 << 30, 1 << 40, 9]) {
        for bytes in [None, Some(8)] {
            let mut command = launch(50);
            command.enqueued = HostTime(100);
            let slot = recorder.enqueue(&command, edges);
            (command.returned, command.bytes) = (HostTime(100 + ns), bytes);
            slot.call_end().set(command.returned);
            recorder.complete(slot, &command.shape, bytes, [1, 2].map(DeviceTime));
            let mut call = Call::default();
            call.detail.bytes = bytes.unwrap_or(0);
            recorder.call(&call, edges);
            expected.push(format!("{command:?} {edges:?}"));
            expected.push(format!("{call:?} {edges:?}"));
        }
    }
    let mut found = Vec::new();
    entries(&recorder, HostTime(0), |entry| match entry {
        Entry::Command(command, _, edges) => found.push(format!("{command:?} {edges:?}")),
        Entry::Call(call, edges) => found.push(format!("{call:?} {edges:?}")),
        other => panic!("{other:?}"),
    });
    assert_eq!(found, expected);
}

#[test]
fn a_skipped_interval_is_in_the_file_as_it_grows() {
    let (_folder, recorder) = recorder();
    let open = recorder.skip(7, HostTime(100));
    open.extend(HostTime(110), 10, 2, false);
    open.extend(HostTime(150), 30, 0, true);
    open.add_tracing(5);
    let mut found = Vec::new();
    entries(&recorder, HostTime(0), |entry| {
        found.push(format!("{entry:?}"))
    });
    let skipped = Skipped {
        thread: 7,
        start: HostTime(100),
        end: HostTime(150),
        commands: 2,
        call_ns: 40,
        waits: 1,
        wait_ns: 30,
        tracing_ns: 5,
    };
    assert_eq!(found, [format!("{:?}", Entry::Skipped(skipped))]);
}
