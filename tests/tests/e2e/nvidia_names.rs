//! NVIDIA's names and passes, against the real CUPTI from PyPI. It needs no GPU for these.

use serde_json::Value;
use wavemeter_tests::{Outcome, Run, python, wavemeter};

/// CUPTI is found as a user's would be: in the active virtual environment.
fn with_wheel(run: Run) -> Run {
    let environment = python().ancestors().nth(2).unwrap().to_owned();
    run.env("VIRTUAL_ENV", environment)
        .env_remove("WAVEMETER_CUPTI")
}

fn plan(chip: &str, names: &str) -> Outcome {
    let run = Run::new("true").profile(["--arch", chip, "--pmc"]);
    with_wheel(run.profile(names.split(' '))).finish()
}

#[track_caller]
fn passes(chip: &str, names: &str) -> u64 {
    let report = plan(chip, names).assert_code(0).report();
    report.json["run"]["passes"].as_u64().unwrap()
}

fn listed(chip: &str, pattern: &str) -> Vec<Value> {
    let list = wavemeter(["list", "--json", "--arch", chip, pattern]);
    serde_json::from_str(&with_wheel(list).succeed().stdout).unwrap()
}

#[test]
fn passes_are_those_that_cupti_needs() {
    let bytes = "dram__bytes_read.sum dram__bytes_write.sum";
    assert_eq!(
        passes(
            "gh100",
            &format!("sm__warps_launched.sum {bytes} lts__t_sectors.sum")
        ),
        1
    );
    assert_eq!(
        passes("GH100", &format!("sm__inst_executed_pipe_fma.sum {bytes}")),
        1
    );
    assert_eq!(
        passes(
            "gh100",
            "sm__warps_launched.sum sm__inst_executed_pipe_fma.sum"
        ),
        2
    );
}

#[test]
fn every_preset_plans_on_every_generation() {
    for chip in ["ga102", "ad102", "gh100", "gb100", "gb202"] {
        let items = listed(chip, "*?");
        let presets = items.iter().filter(|item| item["kind"] == "preset");
        let names = Vec::from_iter(presets.clone().map(|item| item["name"].as_str().unwrap()));
        assert_eq!(names.len(), 7, "{chip} has only {names:?}");
        assert!(passes(chip, &names.join(" ")) >= 2);
        let light = presets
            .clone()
            .find(|item| item["name"] == "speed-of-light")
            .unwrap();
        for member in [
            "MemoryShare",
            "MemoryPeak",
            "FlopsEstimate",
            "FlopsPeak",
            "ComputeShareFp64",
        ] {
            assert!(
                light["members"]
                    .as_array()
                    .unwrap()
                    .contains(&member.into()),
                "{chip}: {light}"
            );
        }
    }
}

/// Lists speed of light's metrics with only these wheels to be found, in this order.
fn list_with(versions: &[&str]) -> Outcome {
    let target = python().ancestors().nth(3).unwrap().to_owned();
    let wheels = versions.iter().map(|it| target.join("cupti").join(it));
    let wheels = Vec::from_iter(wheels);
    assert!(
        wheels.iter().all(|it| it.exists()),
        "run `cargo xtask setup`"
    );
    let list = wavemeter(["list", "--arch", "ad102", "speed-of-light"]);
    let list = list.env("PYTHONPATH", std::env::join_paths(wheels).unwrap());
    let list = list.env("PATH", "").env_remove("VIRTUAL_ENV");
    list.env_remove("WAVEMETER_CUPTI").finish()
}

#[test]
fn the_oldest_cupti_plans_and_the_newest_asks_for_the_driver() {
    for versions in [&["12.9.79"][..], &["13.5.76", "12.9.79"]] {
        let listed = list_with(versions);
        listed.assert_code(0).assert_stdout("MemoryShare");
    }
    let newest = list_with(&["13.5.76"]);
    match std::path::Path::new("/proc/driver/nvidia").exists() {
        true => newest.assert_stdout("MemoryShare"),
        false => newest.assert_stderr("need NVIDIA's driver"),
    };
}

#[test]
fn each_suffix_is_a_sum_over_a_sum_or_a_marked_estimate() {
    for (name, formula, unit) in [
        ("dram__bytes.avg", r#""dram__bytes.avg*1000"/1000"#, "byte"),
        (
            "dram__bytes.sum.per_second",
            r#""dram__bytes.sum"/duration_ns"#,
            "byte/s",
        ),
        (
            "sm__warps_active.avg.pct_of_peak_sustained_active",
            r#"/"sm__warps_active.sum.peak_sustained_active""#,
            "%",
        ),
        (
            "dram__throughput.avg.pct_of_peak_sustained_elapsed",
            r#"_elapsed*ns"/duration_ns"#,
            "%",
        ),
        (
            "l1tex__t_sector_hit_rate.pct",
            r#".pct*ns"/duration_ns"#,
            "%, estimate",
        ),
    ] {
        let items = listed("gh100", name);
        let item = items.iter().find(|item| item["name"] == name).unwrap();
        assert!(
            item["formula"].as_str().unwrap().contains(formula),
            "{item}"
        );
        assert!(item["unit"].as_str().unwrap().starts_with(unit), "{item}");
        assert_eq!(passes("gh100", name), 1);
    }
}

#[test]
fn what_cannot_be_sampled_is_refused_with_its_cause() {
    let names = "sm__throughput.avg.pct_of_peak_sustained_elapsed dram__bytes.max dram__byte_read.sum \
                 l1tex__t_sector_hit_rate smsp__sass_thread_inst_executed_op_ffma_pred_on.sum SQ_WAVES";
    let refused = plan("gh100", names);
    assert!(!refused.status.success());
    for cause in [
        "6 names cannot be collected",
        "passes of the hardware",
        "use .sum or .avg",
        "Did you mean dram__bytes_read.sum?",
        "it needs a suffix",
        "SQ_WAVES does not exist on gh100",
    ] {
        refused.assert_stderr(cause);
    }
    plan("tu104", "speed-of-light").assert_stderr("use an Ampere GA10x, Ada, Hopper or later GPU");
    plan("gx999", "speed-of-light").assert_stderr("does not know the chip GX999");
    plan("cpu", "dram__bytes.sum").assert_stderr("needs an NVIDIA GPU");
}

#[test]
fn the_list_gives_the_numbers_for_windows_and_what_takes_several_passes() {
    let warps = &listed("gh100", "sm__warps_launched.sum")[0];
    assert_eq!(warps["block_indices"][0], 0x30000);
    assert_eq!(warps["event"], 3_444_767_576_u32);
    assert_eq!(warps["description"], "Number of warps launched");
    let wide = &listed("gh100", "sm__pipe_fp64_cycles_active.sum")[0];
    assert!(
        wide["unavailable"].as_str().unwrap().contains("2 passes"),
        "{wide}"
    );
}
