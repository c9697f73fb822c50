//! The file of samples keeps what it is given, stays small, and trusts nothing that it reads.

use proptest::prelude::*;
use std::sync::Arc;
use tempfile::NamedTempFile;
use wavemeter_recording::Module;
use wavemeter_sampler::{Frame, MAX_BYTES, Note, ReadError, Sample, Samples, State, Writer};

/// A file as version 1 was first written. Every later release must read it.
const VERSION_1: &[u8] = include_bytes!("version-1.wms");

fn script(function: &Arc<str>, line: u32) -> Frame {
    Frame::Script {
        file: function.clone(),
        function: function.clone(),
        line,
    }
}

fn sample(time: u64, ns: u64) -> Sample {
    Sample {
        pid: 1,
        thread: 2,
        time,
        ns,
        state: State::Running,
        is_steady: false,
        stack: Default::default(),
    }
}

fn any_sample() -> impl Strategy<Value = (Sample, Vec<Frame>)> {
    let native = ("[a-c]{0,2}", any::<u64>()).prop_map(|(path, address)| {
        let module = Arc::new(Module {
            path: path.into(),
            ..Module::default()
        });
        Frame::Native { module, address }
    });
    let python = (".{0,4}", any::<u32>()).prop_map(|(name, line)| script(&name.into(), line));
    let frames = prop::collection::vec(prop_oneof![native, python], 0..5);
    let state = prop::sample::select(&[State::Running, State::Lock, State::Other][..]);
    (any::<(u32, u64, u64, bool)>(), state, frames).prop_map(|(numbers, state, frames)| {
        let (thread, time, ns, is_steady) = numbers;
        let sample = Sample {
            thread,
            state,
            is_steady,
            ..sample(time, ns)
        };
        (sample, frames)
    })
}

fn contents(all: &Samples) -> Vec<(Sample, Vec<Frame>)> {
    let with_frames = |it: &Sample| {
        let stack = Default::default();
        (
            Sample { stack, ..*it },
            all.frames(it.stack).cloned().collect(),
        )
    };
    all.samples.iter().map(with_frames).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn what_is_written_is_read_and_any_start_of_it_too(
        samples in prop::collection::vec(any_sample(), 0..20),
        cut: prop::sample::Index,
    ) {
        let file = NamedTempFile::new().unwrap();
        let mut writer = Writer::create(file.path(), None).unwrap();
        samples.iter().for_each(|(sample, frames)| writer.add(*sample, frames));
        writer.flush().unwrap();
        prop_assert_eq!(&contents(&Samples::read(file.path()).unwrap()), &samples);
        let bytes = std::fs::read(file.path()).unwrap();
        let start = Samples::parse(&bytes[..12 + cut.index(bytes.len() - 12)]).unwrap();
        prop_assert!(!start.is_damaged && samples.starts_with(&contents(&start)));
    }

    #[test]
    fn damage_gives_an_error_or_bounded_stacks(changes: Vec<(prop::sample::Index, u8)>) {
        let mut bytes = VERSION_1.to_vec();
        for (at, byte) in changes.into_iter().take(8) {
            *at.get_mut(&mut bytes) = byte;
        }
        if let Ok(all) = Samples::parse(&bytes) {
            prop_assert!(all.samples.iter().all(|it| all.frames(it.stack).count() <= 256));
        }
    }
}

#[test]
fn version_1_is_read_with_later_records_skipped_and_a_later_version_is_refused() {
    let with_unknown_record = [VERSION_1, &[3, 99, 1, 2]].concat();
    let all = Samples::parse(&with_unknown_record).unwrap();
    let is_dozing = |it: &&Sample| {
        let mut frames = all.frames(it.stack);
        let is_doze = |it: &Frame| matches!(it, Frame::Script { function, line: 28, .. } if **function == *"doze");
        it.state == State::Sleep
            && matches!(frames.next(), Some(Frame::Native { .. }))
            && frames.any(is_doze)
    };
    let asleep: u64 = all.samples.iter().filter(is_dozing).map(|it| it.ns).sum();
    assert!(
        !all.is_damaged && (90..110).contains(&(asleep / 1_000_000)),
        "{asleep}"
    );
    let mut later = VERSION_1.to_vec();
    later[8] = 2;
    assert!(matches!(Samples::parse(&later), Err(ReadError::Later(2))));
}

/// Each sample has a stack that no other has, which is the worst case for the file and for memory.
#[test]
fn an_hour_of_samples_stays_within_the_limit_and_keeps_its_shares() {
    const INTERVAL: u64 = 10_000_000;
    const SAMPLES: u64 = 3600 * 100;
    for limit in [None, Some(200_000)] {
        let file = NamedTempFile::new().unwrap();
        let mut writer = Writer::create(file.path(), limit).unwrap();
        let note = Note {
            pid: None,
            text: "kept".into(),
        };
        writer.note(note.clone());
        let [rare, usual]: [Arc<str>; 2] = ["rare".into(), "usual".into()];
        for count in 0..SAMPLES {
            let function = if count % 4 == 0 { &rare } else { &usual };
            writer.add(
                sample(count * INTERVAL, INTERVAL),
                &[script(function, count as u32)],
            );
            if count % 1000 == 999 {
                writer.flush().unwrap();
                assert!(file.path().metadata().unwrap().len() <= limit.unwrap_or(MAX_BYTES));
            }
        }
        let all = Samples::read(file.path()).unwrap();
        assert!(all.notes == [note] && all.samples.len() < SAMPLES as usize / 2);
        let share = |is_in: &dyn Fn(&Sample) -> bool| {
            let ns: u64 = all
                .samples
                .iter()
                .filter(|it| is_in(it))
                .map(|it| it.ns)
                .sum();
            ns as f64 / (SAMPLES * INTERVAL) as f64
        };
        let is_rare = |it: &Sample| matches!(all.frames(it.stack).next(), Some(Frame::Script { function, .. }) if *function == rare);
        for quarter in [
            share(&is_rare),
            share(&|it| it.time < SAMPLES * INTERVAL / 4),
        ] {
            assert!((quarter - 0.25).abs() < 0.025, "{quarter}");
        }
    }
}
