//! The `cl_amd` functions beyond ocltst's table: every block, old and odd hardware, and failures.

use wavemeter_sim_model::{Gpu, Launch, expected};
use wavemeter_tests::{Ledger, Outcome, Run, Stack, c_program, client, stress_size};

const SQ_WAVES: [u32; 3] = [6, 0, 4];

/// Counts events given as aqlprofile's block, instance and event.
fn window(arch: &str, events: &[[u32; 3]]) -> Run {
    let numbers = events
        .iter()
        .flat_map(|&[block, instance, event]| [0x10000 + 0x100 * block + instance, event]);
    Run::sim(arch, client("window::count"))
        .args(numbers.map(|number| number.to_string()))
        .attached()
}

fn values(arch: &str, events: &[[u32; 3]]) -> String {
    let gpu = Gpu::named(arch).unwrap();
    let launch = Launch {
        grid: [320, 1, 1],
        workgroup: [64, 1, 1],
        wave_size: gpu.wave_size(),
    };
    let total = |&[block, instance, event]: &[u32; 3]| {
        let samples = expected(gpu, block, instance, event, &launch);
        if block == 3 {
            samples[0]
        } else {
            samples.iter().sum()
        }
    };
    format!(
        "values {:?}\n",
        events.iter().map(total).collect::<Vec<u64>>()
    )
}

#[test]
fn the_last_instance_of_every_block_counts_its_own_event() {
    for arch in [
        "gfx906", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201",
    ] {
        let blocks = Gpu::named(arch).unwrap().blocks().into_iter();
        let readable = blocks.filter(|block| (arch, block.name) != ("gfx1201", "GL1A"));
        let events: Vec<_> = readable
            .map(|block| [block.id, block.instances - 1, 21 & block.event_mask])
            .collect();
        let outcome = window(arch, &events).stack(Stack::Forky).succeed();
        assert_eq!(
            outcome.stdout,
            values(arch, &events),
            "{arch} {events:?}: {outcome}"
        );
    }
}

#[test]
fn events_that_aqlprofile_would_miscount_are_counted_rightly_or_refused() {
    let gcr_alone = [[30, 0, 5]];
    assert_eq!(
        window("gfx1100", &gcr_alone).succeed().stdout,
        values("gfx1100", &gcr_alone)
    );
    for truncated in [[6, 0, 516], [2, 0, 1]] {
        window("gfx90a", &[truncated])
            .succeed()
            .assert_stdout("create -30")
            .assert_stderr("has no event");
    }
}

#[test]
fn both_read_modes_of_aqlprofile_give_the_value() {
    for mode in ["0", "1"] {
        let outcome = window("gfx90a", &[SQ_WAVES])
            .env("AQLPROFILE_READ_API", mode)
            .succeed();
        assert_eq!(outcome.stdout, "values [5]\n");
    }
}

#[test]
fn the_marker_kernel_stays_out_of_the_report() {
    let report = window("gfx90a", &[SQ_WAVES])
        .traced()
        .succeed()
        .assert_stdout("values [5]")
        .report();
    assert_eq!(
        (report.kernels.len(), report.ledger),
        (1, Ledger::complete(1))
    );
    assert!(!report.json.to_string().contains("wavemeter_window_marker"));
}

#[test]
fn a_program_cannot_take_the_counters_from_pmc() {
    let outcome = window("gfx90a", &[SQ_WAVES])
        .profile(["--pmc", "SQ_WAVES"])
        .succeed();
    outcome
        .assert_stdout("begin -59")
        .assert_stderr("owns the counters");
}

#[test]
fn an_unstable_power_level_is_named_with_its_remedy() {
    let run = window("gfx1100", &[SQ_WAVES]).sim_args(["--power-level", "auto"]);
    run.succeed()
        .assert_stderr("echo profile_standard | sudo tee");
}

#[test]
fn a_driver_that_holds_the_clock_counts_at_any_power_level() {
    let driver = ["--power-level", "auto", "--profiler-ioctl", "2"];
    let outcome = window("gfx1100", &[SQ_WAVES]).sim_args(driver).succeed();
    assert_eq!(outcome.stdout, values("gfx1100", &[SQ_WAVES]));
}

#[test]
fn gfx8_counts_through_raw_slots() {
    let events = [SQ_WAVES, [12, 3, 17]];
    let outcome = window("gfx803", &events)
        .stack(Stack::Trixie)
        .on_stand_in()
        .succeed();
    assert_eq!(outcome.stdout, values("gfx803", &events));
}

#[test]
fn a_gpu_beside_an_npu_counts() {
    let run = window("gfx1100", &[SQ_WAVES])
        .stack(Stack::Forky)
        .sim_args(["--npu"]);
    run.succeed().assert_stdout("values [10]");
}

/// From ROCr 6.3 on, memory is executable only on request, which AMD's own functions do not make.
#[test]
fn command_streams_lie_in_executable_memory() {
    let stock = Run::sim("gfx90a", client("window::count")).args(["14", "4"]);
    let counted = Run::sim("gfx90a", client("basic::launch"))
        .arg("1")
        .profile(["--pmc", "SQ_WAVES"]);
    let executable = [stock, window("gfx90a", &[SQ_WAVES]), counted].map(|run| {
        let (outcome, summary) = run.stack(Stack::Forky).summarised();
        assert_ne!(summary["gpu.counter_starts"], "0", "{outcome}");
        summary["gpu.no_execute_fetches"] == "0"
    });
    assert_eq!(executable, [false, true, true]);
}

/// ROCr 6.4 would make a million of these calls a second.
#[test]
fn an_idle_program_with_intercepted_queues_leaves_the_driver_alone() {
    let program = Run::sim("gfx90a", c_program("unattended.c")).args(["10", "300"]);
    let (outcome, summary) = program.stack(Stack::Forky).attached().summarised();
    assert_ne!(summary["gpu.dispatches"], "0", "{outcome}");
    let waits: u64 = summary["kfd.wait"].parse().unwrap();
    assert!(waits < 10_000, "{waits} waits");
}

#[test]
fn each_failure_in_turn_gives_the_true_value_or_a_named_error() {
    let library = [
        "validate_event",
        "start",
        "read",
        "stop",
        "get_info",
        "iterate_data",
    ];
    let calls = ["hsa.alloc", "hsa.access", "hsa.signal"]
        .map(String::from)
        .into_iter();
    for call in calls.chain(library.map(|call| format!("aqlprofile.{call}"))) {
        let fail = |nth: &u64| {
            let run = window("gfx90a", &[SQ_WAVES]).failing(&call, *nth);
            let (outcome, summary) = run.summarised();
            let Outcome { stdout, stderr, .. } = outcome.assert_code(0);
            let named = !stdout.starts_with("values") && stderr.contains("wavemeter: cl");
            assert!(stdout == "values [5]\n" || named, "{call}:{nth}: {outcome}");
            summary["injected"] != "0"
        };
        assert!(
            (1..=stress_size(1, 100)).take_while(fail).count() > 0,
            "{call} is never called"
        );
    }
}
