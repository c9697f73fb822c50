//! Recordings that are empty, missing or damaged.

use crate::{FIXTURE, Made, assert_has, json, succeed, wavemeter};
use wavemeter_recording::Fact::*;
use wavemeter_recording::folder::{NewRun, Run};

#[test]
fn an_empty_result_names_its_one_cause() {
    assert_has(
        &json(Made::plain().path())["empty"],
        "used neither OpenCL nor HIP",
    );
    let causes = [
        (
            &[OpenClAttached, HsaAttached][..],
            "loaded OpenCL but enqueued no command",
        ),
        (&[OpenClAttached, NoDevice], "found no OpenCL platform"),
        (&[HipAttached, Paused], "fit --delay, --duration or -P"),
        (
            &[HipAttached, Paused, Resumed],
            "between a resume and a pause",
        ),
        (&[HsaAttached, HipRefused], "could not be traced"),
        (&[HsaAttached], "started the HSA runtime"),
    ];
    for (facts, cause) in causes {
        let made = Made::plain();
        let process = made.process(1, 1, None);
        facts.iter().for_each(|fact| process.recorder.note(*fact));
        let report = json(made.path());
        assert_has(&report["empty"], cause);
        assert_eq!(report["warnings"], serde_json::json!([report["empty"]]));
    }
}

#[test]
fn ranges_alone_are_not_nothing() {
    let made = Made::plain();
    made.script(0, None).range("step", [0, 10]);
    assert_has(&json(made.path())["empty"], "no command was recorded");
}

#[test]
fn the_newest_run_is_taken_and_named() {
    let mut made = Made::plain();
    made.process(1, 1, None).launch("older", 64, [1]);
    made.run = NewRun::create(made.folder.path(), None).unwrap();
    made.process(1, 1, None).launch("newer", 64, [1]);
    let printed = succeed(&["report", made.path()]);
    assert_has(printed.stderr, "run-0002, the newest of 2 runs");
    assert!(printed.stdout.contains("newer") && !printed.stdout.contains("older"));
}

#[test]
fn what_is_no_recording_is_refused_with_a_remedy() {
    let folder = tempfile::tempdir().unwrap();
    let manifest = concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml");
    let mistakes = [
        (
            &["report", "/no/such/folder"][..],
            "give the directory of `wavemeter run -d`",
        ),
        (
            &["report", folder.path().to_str().unwrap()],
            "holds no recording",
        ),
        (
            &["report", manifest],
            "neither a wavemeter recording nor a trace",
        ),
        (
            &["report", FIXTURE, "-f", "pftrace", "-o", "/dev/full"],
            "cannot write /dev/full",
        ),
        (
            &["report", FIXTURE, "-o", "/dev/null/x.wmr"],
            "never overwritten",
        ),
    ];
    for (arguments, message) in mistakes {
        let printed = wavemeter(arguments, &[]);
        assert_eq!(printed.code, Some(2));
        assert_has(printed.stderr, message);
    }
}

#[test]
fn a_damaged_file_costs_only_its_own_records() {
    let made = Made::plain();
    made.process(1, 1, None).launch("whole", 64, [1; 10]);
    let mut cut = made.process(1, 2, None);
    cut.launch("cut", 64, [1; 100]);
    let path = cut.recorder.path().to_owned();
    drop(cut);
    let file = std::fs::File::options().write(true).open(path).unwrap();
    // Header, definitions, the chunk's first word and its span, and five launches and a half.
    file.set_len(128 + 4096 + 8 + 24 + 264).unwrap();
    std::fs::write(made.run.pass(1).unwrap().join("empty.wmr"), "").unwrap();
    let report = json(made.path());
    assert_eq!(report["ledger"]["recorded"], 15);
    assert_has(&report["warnings"], "is truncated by");
    assert_has(&report["warnings"], "empty.wmr: it ends before its header");
}

/// The reader is fuzzed in its own crate. This is for what comes after: overflow and bad indices.
#[test]
fn every_format_survives_mutated_records() {
    let rounds = std::env::var("PROPTEST_CASES").map_or(60, |cases| cases.parse().unwrap());
    let original = std::fs::read(&Run::open(FIXTURE.as_ref()).unwrap().passes[0][0]).unwrap();
    let used = Vec::from_iter((16..original.len()).filter(|at| original[at & !7..][..8] != [0; 8]));
    let manifest = std::fs::read(format!("{FIXTURE}/run-0001/manifest.json")).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..rounds {
        let made = Made::plain();
        std::fs::write(made.run.path().join("manifest.json"), &manifest).unwrap();
        for process in 0..20 {
            let mut bytes = original.clone();
            for _ in 0..random.usize(1..5) {
                let byte = [0, 255, random.u8(..)][random.usize(..3)];
                let place = bytes.iter_mut().skip(*random.choice(&used).unwrap());
                place.take(random.usize(1..10)).for_each(|old| *old = byte);
            }
            let pass = made.run.pass(1 + process / 15).unwrap();
            std::fs::write(pass.join(format!("{process}.wmr")), bytes).unwrap();
        }
        let format = ["table", "json", "csv", "pftrace"][round % 4];
        succeed(&["report", made.path(), "--format", format]);
    }
}
