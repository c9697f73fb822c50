//! A file with a limit on its size.

use crate::{launch, read, recorder};
use wavemeter_recording::reader::Outcome;
use wavemeter_recording::{DeviceTime, Kind};

const LIMIT: u64 = 1 << 20;

#[test]
fn the_newest_records_are_kept_in_order_and_the_totals_stay_exact() {
    const COMMANDS: u64 = 100_000;
    let (_folder, recorder) = recorder();
    recorder.limit_size(LIMIT);
    let blocked = recorder.enqueue(&launch(0), &[]);
    for id in 1..=COMMANDS {
        let mut command = launch(id);
        if id % 10 == 0 {
            (command.shape.kind, command.bytes) = (Kind::WRITE_BUFFER, Some(100));
        }
        match id % 1000 {
            1 => recorder.enqueue(&command, &[]).fail(-5),
            _ => recorder.completed(&command, &[], DeviceTime(1), DeviceTime(2 + id % 7)),
        }
    }
    blocked.fail(-7);
    assert!(recorder.path().metadata().unwrap().len() <= LIMIT);

    let contents = read(recorder.path());
    assert_eq!(
        (contents.damage, contents.header.dropped_commands),
        (Default::default(), 0)
    );
    assert!(contents.header.kept_from.is_some());
    let ids = Vec::from_iter(
        contents
            .commands
            .iter()
            .map(|(command, _)| command.correlation),
    );
    assert!(ids.is_sorted() && ids[0] == 0);
    assert!(ids.ends_with(&Vec::from_iter(COMMANDS - 17_000..=COMMANDS)));

    let (mut timed, mut ns, mut failed, mut bytes) = (0, 0, 0, 0);
    for (_, totals) in contents.definitions.discarded() {
        assert_eq!((totals.min_ns, totals.max_ns), (1, 7));
        (timed, ns) = (timed + totals.timed, ns + totals.total_ns);
        (failed, bytes) = (failed + totals.failed, bytes + totals.bytes);
    }
    for (command, outcome) in contents.commands {
        match outcome {
            Outcome::Ran { start, end } => (timed, ns) = (timed + 1, ns + end.0 - start.0),
            _ => failed += 1,
        }
        bytes += command.bytes.unwrap_or(0);
    }
    let lengths = (1..=COMMANDS)
        .filter(|id| id % 1000 != 1)
        .map(|id| 1 + id % 7);
    assert_eq!(
        (timed, ns, failed, bytes),
        (COMMANDS - 100, lengths.sum(), 101, COMMANDS * 10)
    );
}

#[test]
fn a_new_grid_at_every_launch_stays_within_the_limit() {
    let (_folder, recorder) = recorder();
    recorder.limit_size(LIMIT);
    for id in 1..=25_000 {
        let mut command = launch(id);
        command.shape.geometry.grid = [id, 1, 1];
        recorder.completed(&command, &[], DeviceTime(1), DeviceTime(2));
    }
    assert!(recorder.path().metadata().unwrap().len() <= LIMIT);
    let contents = read(recorder.path());
    let discarded = contents.definitions.discarded().map(|(.., it)| it.timed);
    assert_eq!(
        discarded.sum::<u64>() + contents.commands.len() as u64,
        25_000
    );
    let (last, _) = contents.commands.last().unwrap();
    assert_eq!(last.shape.geometry.grid, [25_000, 1, 1]);
}

#[test]
fn many_threads_stay_within_the_limit_and_lose_no_count() {
    let (_folder, recorder) = recorder();
    recorder.limit_size(LIMIT);
    std::thread::scope(|scope| {
        for _ in 0..80 {
            scope.spawn(|| crate::storm(&recorder, 1_000));
        }
    });
    assert!(recorder.path().metadata().unwrap().len() <= LIMIT);
    let contents = read(recorder.path());
    let discarded: u64 = contents
        .definitions
        .discarded()
        .map(|(.., totals)| totals.timed)
        .sum();
    assert_eq!(discarded + contents.commands.len() as u64, 80_000);
}
