//! `--pmc-interval` on AMD's runtimes over the simulator, and on PoCL.

use crate::serializer::hsa_alone;
use serde_json::Value;
use wavemeter_tests::{Report, Run, c_program, stacks};

#[track_caller]
fn series<'a>(report: &'a Report, name: &str) -> &'a Value {
    let mut all = report.json["series"].as_array().into_iter().flatten();
    all.find(|series| series["name"] == name)
        .unwrap_or_else(|| panic!("no {name} in {:#}", report.json))
}

#[test]
fn the_samples_of_a_gpu_add_up_to_the_waves_of_all_its_queues() {
    for (stack, arch) in stacks().into_iter().zip(["gfx90a", "gfx1100", "gfx942"]) {
        let run = Run::sim(arch, c_program("counted_launches.c")).stack(stack);
        let flags = ["--pmc", "SQ_WAVES", "--pmc-interval", "5ms"];
        let outcome = run.arg("overlapping").profile(flags).succeed();
        let report = outcome.report();
        let waves = series(&report, "SQ_WAVES");
        assert_eq!(waves["value"].as_f64(), Some(12.0), "{outcome}");
        assert!(waves["samples"].as_u64() > Some(1), "{outcome}");
        assert!(report.warnings.is_empty(), "{outcome}");
    }
}

#[test]
fn sampling_goes_on_in_a_second_life_of_hsa_and_leaks_nothing() {
    let run = hsa_alone(*stacks().last().unwrap(), "restart", 5);
    let (outcome, summary) = run
        .profile(["--pmc", "SQ_WAVES", "--pmc-interval", "1s"])
        .summarised();
    let report = outcome.assert_code(0).report();
    let all = report.json["series"].as_array().unwrap().iter();
    assert_eq!(
        all.filter_map(|series| series["value"].as_f64())
            .sum::<f64>(),
        60.0
    );
    assert_eq!(
        [&summary["live.hsa.alloc"], &summary["live.hsa.signal"]],
        ["0"; 2]
    );
}

#[test]
fn the_samples_of_a_cpu_device_hold_the_faults_of_a_first_touch() {
    let run = Run::pocl(c_program("cpu_counters.c")).arg("first_touch");
    let outcome = run
        .profile(["--pmc", "page-faults", "--pmc-interval", "1ms"])
        .succeed();
    let report = outcome.report();
    let faults = series(&report, "page-faults");
    // Unlike a launch's count, they include what the workers take to compile and load the kernel.
    assert!(faults["value"].as_f64() >= Some(16384.0), "{outcome}");
    assert!(
        faults["samples"].as_u64() > Some(1) && report.warnings.is_empty(),
        "{outcome}"
    );
}
