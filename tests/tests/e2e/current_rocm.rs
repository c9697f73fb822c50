//! Counters on ROCm 7.2 with AMD's own aqlprofile, and on shims over it for what came later.

use crate::serializer::{assert_exact, counted, hsa_on};
use wavemeter_sim_model::{Gpu, Launch, expected, expected_sum};
use wavemeter_tests::{Compile, Folder, Run, Stack, c_program, hip_scenario, stacks, stress_size};

/// rocm7, unless the tests are held to another stack.
fn newest() -> Stack {
    *stacks().last().unwrap()
}

/// One wave, launched twice.
fn two_ticks(arch: &str) -> Run {
    let program = c_program("counted_launches.c");
    Run::sim(arch, program).stack(newest()).arg("refused")
}

fn one_wave(gpu: &Gpu) -> Launch {
    Launch {
        grid: [1; 3],
        workgroup: [1; 3],
        wave_size: gpu.wave_size(),
    }
}

/// Loads a tool of `tests/programs/hsa` ahead of wavemeter.
fn with_shim(run: Run, source: &str) -> Run {
    let shim = Compile::new(source).with_rocm(newest()).library();
    let run = run.env("HSA_TOOLS_LIB", &shim);
    match source {
        ROCM10 => run.env("LD_PRELOAD", shim),
        _ => run,
    }
}

const ROCM10: &str = "hsa/rocm10.cpp";
const SDK: &str = "hsa/librocprofiler-sdk.cpp";

/// The newest stack, if it knows `arch`.
fn newest_for(arch: &str) -> Vec<Stack> {
    Vec::from_iter(Some(newest()).filter(|stack| stack.knows(arch)))
}

#[test]
fn clpeak_gets_exact_waves_and_a_hit_rate_on_a_chip_with_fewer_instances_than_its_family() {
    newest_for("gfx1200").into_iter().for_each(count_clpeak);
}

fn count_clpeak(stack: Stack) {
    // A thousand of its 20,002 launches, since counting them all takes a quarter of a minute.
    let flags = [
        "--pmc",
        "SQ_WAVES",
        "L2CacheHit",
        "--kernel-iteration-range",
        "1-1000",
    ];
    let run = Run::sim("gfx1200", "clpeak")
        .stack(stack)
        .arg("--kernel-latency");
    let outcome = run.profile(flags).succeed();
    let report = outcome.report();
    let kernel = report.kernel("global_bandwidth_v1_local_offset");
    assert_eq!(kernel.counter("SQ_WAVES"), 1000 * 4096 / 32);

    let gpu = Gpu::named("gfx1200").unwrap();
    let launch = Launch {
        grid: [4096, 1, 1],
        workgroup: [256, 1, 1],
        wave_size: 32,
    };
    let total = |event| {
        (0..16)
            .map(|instance| expected(gpu, 29, instance, event, &launch)[0] as f64)
            .sum::<f64>()
    };
    let (hits, misses) = (total(41), total(42));
    assert!(
        (kernel.metric("L2CacheHit") - 100.0 * hits / (hits + misses)).abs() < 1e-9,
        "{outcome}"
    );
    assert!(report.warnings.is_empty(), "{outcome}");
}

#[test]
fn all_instances_are_those_that_the_library_knows_and_only_a_named_one_is_refused() {
    for _ in newest_for("gfx1151") {
        let gpu = Gpu::named("gfx1151").unwrap();
        let report = two_ticks("gfx1151")
            .profile(["--pmc", "GL2C_HIT"])
            .succeed()
            .report();
        let each = (0..4).map(|instance| expected(gpu, 29, instance, 42, &one_wave(gpu))[0]);
        assert_eq!(
            report.kernel("tick").counter("GL2C_HIT"),
            2 * each.sum::<u64>()
        );
        let report = two_ticks("gfx1151")
            .profile(["--pmc", "GL2C_HIT[4]"])
            .succeed()
            .report();
        report.assert_warns("no instance 4 of block GL2C");
    }
}

#[test]
fn each_level_is_added_up_by_its_own_register_on_both_interfaces() {
    let gpu = Gpu::named("gfx90a").unwrap();
    let folder = Folder::new();
    let pairs = "pmc: SQ_LEVEL_WAVES SQ_ACCUM_PREV_HIRES SQ_WAIT_ANY SQ_INST_LEVEL_VMEM SQ_ACCUM_PREV_HIRES";
    let input = folder.write("pairs.txt", pairs);
    for run in [two_ticks("gfx90a"), two_ticks("gfx90a").on_stand_in()] {
        let report = run
            .profile(["-i".as_ref(), input.as_os_str()])
            .succeed()
            .report();
        let values = report.kernel("tick").counters.iter();
        let sums = values
            .filter(|(name, _)| name.contains("ACCUM"))
            .filter_map(|(_, value)| value.as_u64());
        let mut found = Vec::from_iter(sums);
        found.sort();
        let sum = |level| {
            2 * expected_sum(gpu, level, 185, &one_wave(gpu))
                .iter()
                .sum::<u64>()
        };
        assert_eq!(found, [5, 67].map(sum), "{:#}", report.json);
    }
}

#[test]
fn an_aqlprofile_that_has_only_its_soname_is_found() {
    for run in [two_ticks("gfx90a"), two_ticks("gfx90a").on_stand_in()] {
        let run = run.sim_args(["--aqlprofile-soname-only"]);
        let report = run.profile(["--pmc", "SQ_WAVES"]).succeed().report();
        assert_eq!(report.kernel("tick").counter("SQ_WAVES"), 2);
    }
}

#[test]
fn the_library_itself_refuses_firmware_that_would_reset() {
    let run = Run::sim("gfx942", c_program("counted_launches.c")).stack(newest());
    let outcome = run
        .arg("failed_ends")
        .sim_args(["--firmware", "185"])
        .attached()
        .finish();
    outcome
        .assert_code(1)
        .assert_stderr("firmware has version 185");
}

#[test]
fn queues_made_from_descriptors_are_counted_and_keep_their_priority_and_mask() {
    let hip = hip_scenario("gfx90a", newest(), "storm", 20);
    for run in [two_ticks("gfx90a"), hip] {
        let outcome = with_shim(run, ROCM10)
            .profile(["--pmc", "SQ_WAVES"])
            .succeed();
        let report = outcome.assert_stderr("rocm10: made a queue").report();
        let kernel = &report.kernels[0];
        assert_eq!(counted(&report, &kernel.name), kernel.calls, "{outcome}");
        assert!(
            report
                .warnings
                .iter()
                .all(|warning| !warning.contains("count")),
            "{outcome}"
        );
    }
    let windows = Run::sim("gfx90a", c_program("counted_launches.c")).stack(newest());
    with_shim(windows.arg("failed_ends"), ROCM10)
        .traced()
        .succeed()
        .assert_stdout("1 wave");
}

#[test]
fn queues_that_we_cannot_get_into_are_named_as_the_cause() {
    for (mode, cause) in [
        ("version-2", "was given version 2"),
        ("unhooked", "no queue was seen"),
    ] {
        let run = with_shim(two_ticks("gfx90a"), ROCM10).env("ROCM10", mode);
        let report = run.profile(["--pmc", "SQ_WAVES"]).succeed().report();
        assert_eq!(report.assert_warns(cause).kernel("tick").calls, 2);
    }
}

#[test]
fn an_extended_dispatch_is_counted_and_takes_its_turn_only_after_what_it_waits_for() {
    let run = with_shim(hsa_on(newest(), "extended", 3), ROCM10);
    let report = run
        .env("WAVEMETER_WATCHDOG_MS", "1000000")
        .succeed()
        .report();
    assert_exact(&report, "gfx90a", "counted", 3, 6);
}

#[test]
fn rocprofiler_sdk_keeps_seeing_the_kernels_of_queues_that_it_can_share() {
    let outcome = with_shim(hsa_on(newest(), "run", 5), SDK).succeed();
    let report = outcome
        .assert_stdout("sdk saw 10 kernels and has 0 queues left")
        .report();
    assert_exact(&report, "gfx90a", "counted", 3, 5);
}

#[test]
fn queues_that_rocprofiler_sdk_does_not_share_are_left_to_it() {
    let run = with_shim(hsa_on(newest(), "run", 5), SDK);
    let outcome = run.env("ROCPROFILER_QUEUE_INTERPOSITION", "1").succeed();
    let report = outcome.assert_stdout("has 0 queues left").report();
    report.assert_warns("ROCPROFILER_QUEUE_INTERPOSITION=0");
}

/// On ROCr 7.2, the smaller ring overflows with one batch, and the larger soon has a long one wrap.
#[test]
fn threads_that_launch_graphs_on_shared_queues_are_counted_exactly() {
    let program = Compile::new("hsa/graph_threads.hip").for_hip(newest());
    let program = program.program();
    for ring in ["256", "1024"] {
        let launches = stress_size(2, 40);
        let run = Run::sim("gfx90a", &program).stack(newest());
        let run = run.args(["8", "1000", &launches.to_string()]);
        let run = run
            .env("ROC_AQL_QUEUE_SIZE", ring)
            .env("DEBUG_HIP_GRAPH_BATCH_SIZE", "1024");
        let flags = ["--pmc", "SQ_WAVES", "--kernel-iteration-range", "1-300"];
        let report = run.profile(flags).succeed().assert_stdout("done").report();
        assert_eq!(report.kernel("tick").counter("SQ_WAVES"), 300 * 4, "{ring}");
    }
}

#[test]
fn rocr_reports_no_more_leaked_signals_than_without_us() {
    let leaks = |run: Run| {
        let stderr = run.succeed().stderr;
        Vec::from_iter(
            stderr
                .lines()
                .filter(|line| line.contains("Signals leaked"))
                .map(String::from),
        )
    };
    let alone = leaks(crate::serializer::hsa_alone(newest(), "restart", 5));
    assert_eq!(leaks(hsa_on(newest(), "restart", 5)), alone);
}
