//! Files that are cut, mutated or from a later release.

use crate::sample::fixture_bytes;
use crate::{launch, parse, recorder};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wavemeter_recording::reader::{Outcome, ReadError};
use wavemeter_recording::{Clock, DeviceId, DeviceTime, HostTime};

const HEADER_BYTES: usize = 128;

/// A cut file gives a clear error, or the first records of the whole one and a note of the cut.
fn assert_valid_prefix(bytes: &[u8], cut: usize) {
    let whole = parse(bytes).unwrap();
    let part = match parse(&bytes[..cut]) {
        Err(ReadError::NoHeader) if cut < HEADER_BYTES => return,
        other => other.unwrap(),
    };
    assert_eq!(part.damage.missing_bytes, (bytes.len() - cut) as u64);
    assert_eq!((part.damage.corrupt, part.damage.unknown), (0, 0));
    assert!(whole.others.starts_with(&part.others));
    assert!(part.commands.len() <= whole.commands.len());
    for (found, written) in part.commands.iter().zip(&whole.commands) {
        // A command whose definition lay beyond the cut is still accounted for.
        let orphan = found.1 == Outcome::Lost && found.0.correlation == written.0.correlation;
        assert!(found == written || orphan, "{found:?} for {written:?}");
    }
}

#[test]
fn the_fixture_cut_at_each_byte_is_a_valid_prefix() {
    let bytes = fixture_bytes();
    (0..=bytes.len()).for_each(|cut| assert_valid_prefix(&bytes, cut));
}

/// `PROPTEST_CASES` and `PROPTEST_RNG_SEED` turn these tests into a long fuzzing run.
fn seeded(cases: u32) -> ProptestConfig {
    let chosen = |name| std::env::var_os(name).is_some();
    let default = ProptestConfig::default();
    ProptestConfig {
        cases: if chosen("PROPTEST_CASES") {
            default.cases
        } else {
            cases
        },
        rng_seed: if chosen("PROPTEST_RNG_SEED") {
            default.rng_seed
        } else {
            RngSeed::Fixed(1)
        },
        failure_persistence: None,
        ..default
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn any_recording_cut_at_any_byte_is_a_valid_prefix(
        steps in prop::collection::vec((0..5u8, 0..300usize), 0..400),
        cuts in prop::collection::vec(any::<prop::sample::Index>(), 4),
    ) {
        let (_folder, recorder) = recorder();
        for (id, (step, size)) in (1..).zip(steps) {
            let mut command = launch(id);
            command.shape.name = recorder.name(&vec![b'k'; size]);
            command.bytes = (step == 0).then_some(size as u64);
            match step {
                0 | 1 => recorder.completed(&command, &[], DeviceTime(id), DeviceTime(id + 9)),
                2 => drop(recorder.enqueue(&command, &[])),
                3 => recorder.enqueue(&command, &[]).fail(-1),
                _ => recorder.mark(&vec![b'm'; size], 1, HostTime(id)),
            }
        }
        let bytes = std::fs::read(recorder.path()).unwrap();
        for cut in cuts {
            assert_valid_prefix(&bytes, cut.index(bytes.len() + 1));
        }
    }
}

proptest! {
    #![proptest_config(seeded(3000))]

    #[test]
    fn a_mutated_file_never_panics_or_yields_more_than_it_holds(
        edits in prop::collection::vec(
            (any::<prop::sample::Index>(), prop_oneof![any::<u8>(), Just(0), Just(255)], 1..10usize),
            1..8,
        ),
    ) {
        static FIXTURE: std::sync::LazyLock<Vec<u8>> = std::sync::LazyLock::new(fixture_bytes);
        let mut bytes = FIXTURE.clone();
        // Most of a small file is unused space, where an edit shows nothing.
        let used = Vec::from_iter((0..bytes.len()).filter(|at| FIXTURE[at & !7..][..8] != [0; 8]));
        for (place, byte, run) in edits {
            bytes.iter_mut().skip(*place.get(&used)).take(run).for_each(|old| *old = byte);
        }
        if let Ok(contents) = parse(&bytes) {
            prop_assert!(contents.commands.len() * 40 + contents.others.len() * 8 <= bytes.len());
            let timeline = contents.definitions.timeline(Clock::Device(DeviceId(1)));
            let times = [0, 1 << 32, 1 << 33, u64::MAX].map(|time| timeline.to_host(DeviceTime(time)));
            prop_assert!(times.is_sorted());
        }
    }
}

#[test]
fn records_and_chunks_of_a_later_release_are_skipped() {
    let mut bytes = fixture_bytes();
    let known = parse(&bytes).unwrap();
    let events = bytes.windows(4).position(|kind| kind == b"EVTS").unwrap();
    // The first record, a cancelled command, becomes one of a type that does not exist yet.
    bytes[events + 8] = 200;
    bytes.splice(events..events, *b"NEXT\x02\0\0\0payload!");
    let length = bytes.len() as u64;
    bytes[56..64].copy_from_slice(&length.to_le_bytes());
    let later = parse(&bytes).unwrap();
    assert_eq!((later.damage.unknown, later.damage.corrupt), (2, 0));
    assert_eq!(
        (later.commands, later.others),
        (known.commands, known.others)
    );
}

#[test]
fn other_files_and_later_versions_are_told_apart() {
    let error = |bytes: &[u8]| parse(bytes).err().unwrap().to_string();
    assert!(error(b"#!/bin/sh").contains("not a wavemeter recording"));
    let mut bytes = fixture_bytes();
    bytes[8] = 3;
    assert!(error(&bytes).contains("version 3, and this release reads up to version 2; upgrade"));
}
