//! A damaged capture gets an error that names the cause, and never a panic.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use std::fs;
use std::path::Path;
use wavemeter_capture::Value as Argument;
use wavemeter_replay::{MANIFEST, Stored, parse};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/version-1");

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy(&entry.path(), &to.join(entry.file_name())),
            false => _ = fs::copy(entry.path(), to.join(entry.file_name())).unwrap(),
        }
    }
}

/// Opens a copy of the fixture in which `file` has been changed, or with `None` removed.
fn open_changed(file: &str, change: impl FnOnce(Vec<u8>) -> Option<Vec<u8>>) -> Result<(), String> {
    let directory = tempfile::tempdir().unwrap();
    copy(FIXTURE.as_ref(), directory.path());
    let path = directory.path().join(file);
    match change(fs::read(&path).unwrap()) {
        Some(bytes) => fs::write(path, bytes).unwrap(),
        None => fs::remove_file(path).unwrap(),
    }
    Stored::open(directory.path())
        .map(drop)
        .map_err(|error| format!("{error:#}"))
}

fn manifest() -> Value {
    serde_json::from_slice(&fs::read(Path::new(FIXTURE).join(MANIFEST)).unwrap()).unwrap()
}

/// The JSON pointer of every value in `value`.
fn pointers(value: &Value, prefix: &str) -> Vec<String> {
    let children = match value {
        Value::Array(items) => Vec::from_iter(
            items
                .iter()
                .enumerate()
                .map(|(at, it)| (at.to_string(), it)),
        ),
        Value::Object(map) => {
            Vec::from_iter(map.iter().map(|(key, it)| (key.replace('/', "~1"), it)))
        }
        _ => Vec::new(),
    };
    let below = children
        .into_iter()
        .flat_map(|(key, it)| pointers(it, &format!("{prefix}/{key}")));
    below.chain([prefix.into()]).collect()
}

#[test]
fn each_kind_of_damage_is_named() {
    let edited = |pointer: &str, value: Value| {
        let mut json = manifest();
        *json.pointer_mut(pointer).unwrap() = value;
        open_changed(MANIFEST, |_| serde_json::to_vec(&json).ok())
    };
    for (opened, cause) in [
        (
            open_changed("out.after.npy", |_| None),
            "out.after.npy is missing",
        ),
        (
            open_changed(MANIFEST, |_| None),
            "not a directory with a capture.json",
        ),
        (
            open_changed(MANIFEST, |json| Some(json[..99].into())),
            "capture.json is damaged",
        ),
        (edited("/version", json!(2)), "use a newer wavemeter"),
        (
            edited("/memory/0/before", json!("../x.npy")),
            "is not a file of the capture",
        ),
        (
            edited("/arguments/0/offset", json!(u64::MAX)),
            "argument 0 lies outside",
        ),
        (edited("/group", json!([0, 1])), "do not describe a launch"),
    ] {
        assert!(
            opened.as_ref().is_err_and(|it| it.contains(cause)),
            "{opened:?}"
        );
    }
}

#[test]
fn the_editable_source_and_an_editor_s_byte_order_mark_are_no_damage() {
    assert_eq!(open_changed("kernel.cl", |_| Some("other".into())), Ok(()));
    assert_eq!(
        open_changed(MANIFEST, |json| Some([b"\xef\xbb\xbf", &json[..]].concat())),
        Ok(())
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(23), ..ProptestConfig::default() })]

    #[test]
    fn a_flipped_bit_or_a_cut_is_noticed(
        file in prop::sample::select(&["box.npy", "out.after.npy", "original/kernel.cl"][..]),
        place: prop::sample::Index,
        bit in 0..9u8,
    ) {
        let opened = open_changed(file, |mut bytes| {
            let at = place.index(bytes.len());
            match bit {
                8 => bytes.truncate(at),
                _ => bytes[at] ^= 1 << bit,
            }
            Some(bytes)
        });
        let expected = format!("{file} is damaged");
        prop_assert!(opened.is_err_and(|error| error.contains(&expected)));
    }

    #[test]
    fn what_parses_stays_within_its_memory_and_directory(
        changes in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(vec![
            json!(0), json!(1), json!(7), json!(1u64 << 40), json!(u64::MAX), json!(null), json!([]),
            json!("/etc/passwd"), json!(".."), json!("<f8"),
        ])), 1..4),
    ) {
        let mut json = manifest();
        for (place, value) in changes {
            let pointer = place.get(&pointers(&json, "")).clone();
            *json.pointer_mut(&pointer).unwrap() = value;
        }
        if let Ok(capture) = parse(&serde_json::to_vec(&json).unwrap()) {
            for argument in &capture.arguments {
                if let Argument::Memory { memory, offset, size } = argument.value {
                    prop_assert!(offset + size <= capture.memory[memory].size);
                }
            }
            let files = capture.memory.iter().map(|it| &it.before);
            for file in files.chain([&capture.program.units[0].file]) {
                prop_assert!(!file.contains('/') && file != "..");
            }
            prop_assert_eq!(capture.offset.len(), capture.global.len());
        }
    }
}
