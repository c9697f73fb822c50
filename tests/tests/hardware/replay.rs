//! Captured launches replay with the same outputs and time, and NVIDIA's give lines and FLOPs.

use super::{Checks, GPU, with_drivers};
use serde_json::Value;
use wavemeter_tests::{Folder, Run, artifact, c_program};

fn command(folder: &Folder, name: &str) -> Run {
    with_drivers(Run::new(artifact("wavemeter")))
        .arg(name)
        .in_folder(folder)
}

fn replayed(scenario: &str, capture: &[&str], replay: &[&str]) -> Value {
    let (folder, platform) = (Folder::new(), if GPU.is_nvidia { "NVIDIA" } else { "AMD" });
    folder.write("headers/on_disk.h", "#define EXTRA 0.5f\n");
    let run = command(&folder, "capture")
        .args(capture)
        .arg("--")
        .arg(c_program("captured.c"));
    run.args([scenario, platform])
        .finish()
        .assert_stderr("saved launch");
    let json = command(&folder, "replay")
        .args(["--format", "json"])
        .args(replay)
        .finish();
    serde_json::from_str(&json.stdout).unwrap_or_else(|_| panic!("{json}"))
}

#[test]
#[ignore = "needs a GPU"]
fn every_kind_of_launch_replays() {
    let mut checks = Checks::default();
    for scenario in ["arguments", "images", "svm", "linked", "cached", "gated"] {
        let replay = replayed(
            scenario,
            &["--kernel", ".", "--launch", "1"],
            &["--options", ""],
        );
        let outputs = &replay["outputs"];
        checks.that(outputs == "identical", format!("{scenario}: {outputs}"));
    }
    checks.finish();
}

#[test]
#[ignore = "needs a GPU"]
fn a_replay_finds_the_slow_line_and_counts_flops() {
    let mut checks = Checks::default();
    let number = |value: &Value| value.as_f64().unwrap_or(f64::NAN);
    let [search, arithmetic] = ["search", "arithmetic"].map(|it| replayed(it, &[], &[]));
    let [queued, after_pause] =
        ["2", "3"].map(|it| replayed("paced", &["--launch", it], &["--options", ""]));
    for replay in [&search, &arithmetic, &queued, &after_pause] {
        let what = format!("nanoseconds of {}", replay["kernel"]);
        checks.near(
            &what,
            number(&replay["replay_ns"]),
            number(&replay["original_ns"]),
            5.0,
        );
    }
    if GPU.is_nvidia {
        let line = &search["lines"][0];
        let is_found = line["line"] == 5 && line["stall"] == "long_scoreboard";
        checks.that(
            is_found && number(&line["share"]) > 0.9,
            format!("the hottest line: {line}"),
        );
        let blur = replayed(
            "blur",
            &["--kernel", ".", "--launch", "1"],
            &["--pmc", "Wavefronts"],
        );
        let (line, notes) = (&blur["lines"][0], &blur["notes"]);
        checks.that(
            line["line"] == 5,
            format!("the hottest line with images: {line} {notes}"),
        );
        let flops = number(&arithmetic["counters"]["Flops"]);
        checks.near("FLOPs", flops, 2000.0 * f64::from(1 << 20), 0.0);
    }
    checks.finish();
}
