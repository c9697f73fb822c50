//! The simulated GPU, its counters and its faults, with none of the product loaded.

use wavemeter_sim_model::blocks::Block;
use wavemeter_sim_model::{Gpu, Launch, expected, expected_sum};
use wavemeter_tests::{Compile, Outcome, Run, Stack, repository, stacks};

const FAULT: i32 = 86;
const SQ_WAVES: Event = [6, 0, 4];
const GRBM_COUNT: Event = [3, 0, 0];
const TCC_HIT: Event = [12, 3, 17];

/// Block, instance and event.
type Event = [u32; 3];

fn gpu(name: &str) -> &'static Gpu {
    Gpu::named(name).expect("a simulated GPU")
}

/// The launch in each window of `windows.c`.
fn launch(gpu: &Gpu) -> Launch {
    Launch {
        grid: [1000, 7, 1],
        workgroup: [96, 2, 1],
        wave_size: gpu.wave_size(),
    }
}

fn windows_program(stack: Stack) -> Compile {
    Compile::new("simulator/windows.c")
        .with_rocm(stack)
        .args(["-lhsa-runtime64"])
}

fn windows(gpus: &str, stack: Stack, mode: &str, windows: &[Vec<Event>]) -> Run {
    let program = windows_program(stack);
    let spelled = |[block, instance, event]: &Event| format!("{block}.{instance}.{event}");
    let lists = windows
        .iter()
        .map(|events| events.iter().map(spelled).collect::<Vec<_>>().join(","));
    Run::sim(gpus, program.program())
        .stack(stack)
        .arg(mode)
        .args(lists)
}

fn window(gpus: &str, mode: &str, events: &[Event]) -> Run {
    windows(gpus, stacks()[0], mode, &[events.to_vec()])
}

/// Each event's samples.
fn samples(outcome: &Outcome) -> Vec<Vec<u64>> {
    let numbers = |line: &str| {
        line.split_whitespace()
            .map(|word| word.parse().unwrap())
            .collect()
    };
    outcome.stdout.lines().map(numbers).collect()
}

fn predicted(gpu: &Gpu, events: &[Event]) -> Vec<Vec<u64>> {
    let predict =
        |&[block, instance, event]: &Event| expected(gpu, block, instance, event, &launch(gpu));
    events.iter().map(predict).collect()
}

#[test]
fn the_rule_gives_the_documented_numbers() {
    // 10 x 3 whole groups of 3 waves, 3 narrow ones of 2, 10 flat ones of 2, and a corner of 1.
    assert_eq!(launch(gpu("gfx906")).waves(), 117);
    assert_eq!(launch(gpu("gfx1030")).waves(), 221);
    assert_eq!(
        predicted(gpu("gfx906"), &[SQ_WAVES, TCC_HIT]),
        [vec![11, 24, 35, 47], vec![117 * 18 + 13_000 + 300_000]]
    );
    assert_eq!(predicted(gpu("gfx942"), &[GRBM_COUNT]), [[117 + 4000; 8]]);
}

/// For each instance of the block, a window that uses all its registers.
fn every_register(block: &Block) -> Vec<Vec<Event>> {
    let of_instance = |instance| {
        let events = (0..block.selects.len() as u32).map(|n| [block.id, instance, 4 + 37 * n]);
        // Some blocks count only in the company of one that starts the clock.
        let clock = (!block.starts_perfmon).then_some(GRBM_COUNT);
        events.chain(clock).collect()
    };
    (0..block.instances).map(of_instance).collect()
}

fn every_register_follows_the_rule(gpu: &Gpu, run: impl FnOnce(&[Vec<Event>]) -> Run) {
    let lists = Vec::from_iter(gpu.blocks().iter().flat_map(every_register));
    let expected = predicted(gpu, &lists.concat());
    assert_eq!(samples(&run(&lists).succeed()), expected, "{}", gpu.name);
}

#[test]
fn every_register_follows_the_rule_under_the_stand_in() {
    for gpu in Gpu::all().filter(|gpu| gpu.name != "gfx90c") {
        let stack = stacks().into_iter().find(|stack| stack.knows(gpu.name));
        let mode = if gpu.takes_raw_pm4() {
            "legacy"
        } else {
            "plain"
        };
        if let Some(stack) = stack {
            let run = |lists: &[_]| windows(gpu.name, stack, mode, lists).on_stand_in();
            every_register_follows_the_rule(gpu, run);
        }
    }
}

#[test]
fn every_register_follows_the_rule_under_amds_aqlprofile() {
    for gpu in Gpu::all().filter(|gpu| !["gfx803", "gfx90c"].contains(&gpu.name)) {
        every_register_follows_the_rule(gpu, |lists| {
            windows(gpu.name, Stack::Rocm7, "plain", lists)
        });
    }
}

#[test]
fn amds_aqlprofile_misses_waves_on_a_harvested_chip() {
    let outcome = windows("gfx1101", Stack::Rocm7, "plain", &[vec![SQ_WAVES]]).succeed();
    let samples = samples(&outcome).concat();
    // In five of the six arrays it reads the place that is fused off, and not the last one.
    let repeated = [0, 4, 9, 14, 20].map(|place| samples[place] == samples[place + 1]);
    assert_eq!((samples.len(), repeated), (24, [true; 5]));
    assert!(samples.iter().sum::<u64>() < launch(gpu("gfx1101")).waves());
}

#[test]
fn values_reach_the_high_word_where_there_is_one() {
    for (name, mask) in [("gfx90a", u64::MAX), ("gfx1100", u32::MAX.into())] {
        let huge = Launch {
            grid: [4_000_000_000, 100_000, 1],
            ..launch(gpu(name))
        };
        let whole = expected(gpu(name), 6, 0, 4, &huge);
        assert!(whole.last() > Some(&u32::MAX.into()));
        let kept: Vec<_> = whole.iter().map(|value| value & mask).collect();
        assert_eq!(
            samples(&window(name, "huge", &[SQ_WAVES]).succeed()),
            [kept]
        );
    }
}

#[test]
fn sq_alone_ignores_other_queues() {
    let outcome = window("gfx906", "other-queue", &[SQ_WAVES, TCC_HIT]).succeed();
    assert_eq!(
        samples(&outcome),
        [vec![0; 4], predicted(gpu("gfx906"), &[TCC_HIT]).concat()]
    );
}

#[test]
fn a_barrier_holds_its_own_queue_and_no_other() {
    let outcome = window("gfx90a", "barrier", &[TCC_HIT]).succeed();
    assert_eq!(samples(&outcome), predicted(gpu("gfx90a"), &[TCC_HIT]));
}

#[test]
fn stop_collects_values_only_when_there_is_no_read_packet() {
    let run = window("gfx906", "no-read", &[SQ_WAVES]);
    assert_eq!(samples(&run.clone().succeed()), [[0; 4]]);
    let outcome = run.env("AQLPROFILE_READ_API", "0").succeed();
    assert_eq!(samples(&outcome), predicted(gpu("gfx906"), &[SQ_WAVES]));
}

#[test]
fn the_gpu_works_after_a_restart_and_after_fork() {
    for stack in stacks() {
        for mode in ["restart", "fork"] {
            let outcome =
                windows("gfx90c,gfx906,gfx1030", stack, mode, &[vec![SQ_WAVES]]).succeed();
            assert_eq!(samples(&outcome), predicted(gpu("gfx1030"), &[SQ_WAVES]));
        }
    }
}

#[test]
fn gfx11_counts_nothing_without_stable_power() {
    let run = window("gfx1100", "plain", &[GRBM_COUNT]).sim_args(["--power-level", "auto"]);
    assert_eq!(samples(&run.succeed()), [[0]]);
}

#[test]
fn the_profiler_call_spares_gfx11_the_power_level_from_its_second_version_on() {
    for stack in stacks() {
        let run = windows("gfx1100", stack, "hold-clock", &[vec![GRBM_COUNT]]);
        let run = run.sim_args(["--power-level", "auto"]);
        let with = |version| run.clone().sim_args(["--profiler-ioctl", version]);
        let counted = predicted(gpu("gfx1100"), &[GRBM_COUNT]);
        assert_eq!(samples(&with("2").succeed()), counted);
        for (run, refusal) in [
            (with("1"), "version 1: Operation not permitted"),
            (run.clone(), "version 0: Invalid argument"),
        ] {
            assert_eq!(samples(run.succeed().assert_stderr(refusal)), [[0]]);
        }
    }
}

#[test]
fn an_adder_sums_the_register_before_it() {
    let [level, other, high, low] = [5, 9, 185, 1].map(|event| [6, 0, event]);
    let lists = [
        vec![high],
        vec![level, high],
        vec![other, high],
        vec![level, low],
    ];
    let samples = samples(&windows("gfx90a", stacks()[0], "plain", &lists).succeed());
    let [level, other] = [117 * 6 + 7000, 117 * 10 + 7000];
    assert_eq!(
        Vec::from_iter(samples.iter().map(|each| each.iter().sum::<u64>())),
        [0, level, 16 * level, other, 16 * other, level, 4 * level]
    );
    let gpu = gpu("gfx90a");
    assert_eq!(samples[2], expected_sum(gpu, 5, 185, &launch(gpu)));
}

#[test]
fn misuse_of_the_gpu_is_a_fault() {
    for (mode, message) in [
        ("format-0", "malformed packet: vendor format 0"),
        ("empty-workgroup", "malformed packet"),
        ("no-start", "read with no start"),
        ("freed-commands", "is freed"),
        ("unmapped-output", "is not mapped to this GPU"),
    ] {
        window("gfx90a", mode, &[SQ_WAVES])
            .finish()
            .assert_code(FAULT)
            .assert_stderr(message);
    }
    window("gfx803", "plain", &[SQ_WAVES])
        .on_stand_in()
        .finish()
        .assert_code(FAULT)
        .assert_stderr("malformed packet");
}

#[test]
fn what_would_crash_aqlprofile_is_a_fault() {
    let nine = (0..9).map(|event| [6, 0, event]).collect();
    let beside_npu =
        windows("gfx90a", Stack::Forky, "plain", &[vec![SQ_WAVES]]).sim_args(["--npu"]);
    for (run, message) in [
        (
            window("gfx90a", "short-commands", &[SQ_WAVES]),
            "overruns a buffer",
        ),
        (
            windows("gfx1201", Stack::Forky, "plain", &[nine]),
            "no register 8 of SQ",
        ),
        (beside_npu, "neither CPU nor GPU"),
    ] {
        run.on_stand_in()
            .finish()
            .assert_code(FAULT)
            .assert_stderr(message);
    }
}

#[test]
fn aqlprofile_refuses_what_amds_does() {
    for (gpu, events) in [
        ("gfx90c", &[SQ_WAVES][..]),
        ("gfx90a", &[GRBM_COUNT; 3]),
        ("gfx906", &[[12, 16, 0]]),
        ("gfx1030", &[TCC_HIT]),
    ] {
        window(gpu, "plain", events)
            .finish()
            .assert_code(1)
            .assert_stderr("NULL) gave 0x1000");
    }
    let without = window("gfx90a", "plain", &[SQ_WAVES])
        .aqlprofile("none")
        .finish();
    without
        .assert_code(1)
        .assert_stderr("hsa_system_get_major_extension_table");
}

#[test]
fn a_fault_in_a_child_fails_the_run() {
    let program = windows_program(stacks()[0]);
    let outcome = Run::sim("gfx90a", "sh")
        .args(["-c", "\"$0\" no-start 6.0.4; echo carried on"])
        .arg(program.program())
        .finish();
    outcome.assert_code(FAULT).assert_stdout("carried on");
}

#[test]
fn injected_failures_hit_the_chosen_call() {
    let run = window("gfx90a", "plain", &[SQ_WAVES]).on_stand_in();
    for (failure, message) in [
        ("hsa.alloc:2", "hsa_amd_memory_pool_allocate"),
        ("hsa.access:3", "hsa_amd_agents_allow_access"),
        ("hsa.signal:4", "hsa_signal_create"),
        ("aqlprofile.start:1", "(&profile, NULL)"),
        ("aqlprofile.start:2", "(&profile, &start)"),
        ("aqlprofile.stop:1", "(&profile, &stop)"),
        ("aqlprofile.iterate_data:1", "print_sample"),
    ] {
        let (outcome, summary) = run.clone().sim_args(["--fail", failure]).summarised();
        outcome.assert_code(1).assert_stderr(message);
        assert_eq!(summary["injected"], "1");
    }
    for failure in ["kfd.alloc:1+", "kfd.map:1+", "kfd.event:1+", "kfd.queue:1+"] {
        let (outcome, summary) = run.clone().sim_args(["--fail", failure]).summarised();
        assert!(
            !outcome.status.success() && summary["injected"] != "0",
            "{outcome}"
        );
    }
}

#[test]
fn the_summary_counts_calls_and_leaks() {
    let (outcome, summary) = window("gfx90a", "plain", &[SQ_WAVES])
        .on_stand_in()
        .sim_args(["--fail", "hsa.signal:5"])
        .summarised();
    outcome.assert_code(0);
    for (key, value) in [
        ("injected", "0"),
        ("hsa.alloc", "3"),
        ("live.hsa.alloc", "1"),
        ("hsa.signal", "4"),
        ("live.hsa.signal", "0"),
        ("live.kfd.queue", "0"),
        ("aqlprofile.start", "2"),
        ("gpu.counter_starts", "1"),
        ("gpu.dispatches", "1"),
    ] {
        assert_eq!(summary[key], value, "{key}");
    }
}

#[test]
fn sanitized_programs_run_clean() {
    let program = windows_program(stacks()[0]).args(["-fsanitize=address"]);
    let run = Run::sim("gfx906", program.program()).args(["plain", "6.0.4"]);
    // ROCr 7.2 keeps a signal of its own for good.
    let leaks = repository("cpp/tests/leaks.txt");
    let run = run.env("LSAN_OPTIONS", format!("suppressions={}", leaks.display()));
    for run in [run.clone(), run.sim_args(["--no-namespace"])] {
        assert_eq!(
            samples(&run.succeed()),
            predicted(gpu("gfx906"), &[SQ_WAVES])
        );
    }
}
