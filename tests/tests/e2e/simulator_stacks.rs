//! The simulator's launcher, and AMD's runtimes on it, with none of the product loaded.

use std::os::unix::process::ExitStatusExt;

use wavemeter_tests::{Compile, Folder, Run, Signal, Stack, artifact, c_program, stacks};

fn shell(gpus: &str, script: &str) -> Run {
    Run::sim(gpus, "sh").args(["-c", script])
}

const POWER_LEVEL: &str = "/sys/class/drm/renderD128/device/power_dpm_force_performance_level";

#[test]
fn the_firmware_version_is_in_the_topology() {
    let node = "cat /sys/class/kfd/kfd/topology/nodes/1/properties";
    let run = shell("gfx942", node).sim_args(["--firmware", "177"]);
    run.succeed().assert_stdout("\nfw_version 177\n");
}

#[test]
fn ordinary_opencl_builds_on_every_stack() {
    for stack in stacks() {
        let run = Run::sim("gfx90a", c_program("simulator/builds.c")).stack(stack);
        run.env("AMD_COMGR_CACHE", "0").succeed();
    }
}

#[test]
fn child_processes_see_every_gpu_and_no_other_platform() {
    for stack in stacks() {
        // ROCr 7 aborts on gfx8.
        let oldest = if stack == Stack::Rocm7 {
            "gfx906"
        } else {
            "gfx803"
        };
        let outcome = shell(&format!("{oldest},gfx942,gfx1100"), "clinfo; rocminfo")
            .stack(stack)
            .succeed();
        outcome
            .assert_stdout(&format!("Simulated {oldest}"))
            .assert_stdout("Device Name")
            .assert_stdout("Simulated gfx1100");
        let platforms = outcome
            .stdout
            .lines()
            .find(|line| line.starts_with("Number of platforms"));
        assert!(
            platforms.is_some_and(|line| line.ends_with(" 1")),
            "{outcome}"
        );
    }
}

#[test]
fn programs_also_run_without_a_namespace() {
    let run = shell("gfx906", "clinfo --list; readlink /proc/self/exe");
    let outcome = run.sim_args(["--no-namespace"]).succeed();
    outcome
        .assert_stdout("Device #0: gfx906")
        .assert_stdout("bin/readlink");
}

#[test]
fn the_power_level_can_be_set_or_locked() {
    let script = format!("cat {POWER_LEVEL}; echo profile_peak > {POWER_LEVEL}");
    let run = shell("gfx1100,gfx90a", &script);
    let (outcome, summary) = run.clone().summarised();
    outcome.assert_code(0).assert_stdout("profile_standard");
    assert_eq!(
        [&summary["power_level.0"], &summary["power_level.1"]],
        ["profile_peak", "auto"]
    );

    let (outcome, summary) = run.sim_args(["--power-read-only"]).summarised();
    outcome.assert_stderr("Permission denied");
    assert_eq!(summary["power_level.0"], "profile_standard");
}

#[test]
fn the_launcher_ends_as_the_program_does() {
    shell("gfx90a", "exit 7").finish().assert_code(7);
    let running = shell("gfx90a", "echo ready; exec sleep 600").spawn();
    running.wait_for("ready").signal(Signal::TERM);
    assert_eq!(
        running.finish().status.signal(),
        Some(Signal::TERM.as_raw())
    );
    Run::sim("gfx90a", "no-such-program")
        .finish()
        .assert_code(127)
        .assert_stderr("no-such-program");
}

#[test]
fn bad_arguments_are_explained() {
    let run = Run::sim("gfx90a", "true");
    for (run, code, message) in [
        (Run::sim("gfx1", "true"), 2, "choose from gfx803, gfx906"),
        (run.clone().sim_args(["--fail", "alloc:1"]), 2, "kfd.alloc"),
        (
            run.clone().sim_args(["--fail", "kfd.alloc:0"]),
            2,
            "counted from 1",
        ),
        (run.aqlprofile("missing.so"), 125, "cannot use missing.so"),
    ] {
        run.finish().assert_code(code).assert_stderr(message);
    }
}

#[test]
fn a_failed_download_names_the_remedy_and_leaves_no_sysroot() {
    let outcome = Run::new(artifact("wavemeter-sim"))
        .arg("--print-sysroot")
        .env("WAVEMETER_SIM_CACHE", "cache")
        .env("WAVEMETER_DEBIAN_MIRROR", "file:/no/such/mirror")
        .finish();
    outcome
        .assert_code(125)
        .assert_stderr("WAVEMETER_DEBIAN_MIRROR");
    let mut left = std::fs::read_dir(outcome.folder.join("cache")).unwrap();
    assert!(left.all(|entry| entry.unwrap().path().extension().is_some()));
}

#[test]
fn a_stack_that_debian_no_longer_has_gets_its_own_status() {
    let folder = Folder::new();
    folder.write("cache/rocm7-2.missing", "");
    let run = Run::new(artifact("wavemeter-sim")).args(["--stack", "rocm7", "--", "true"]);
    let outcome = run
        .env("WAVEMETER_SIM_CACHE", "cache")
        .in_folder(&folder)
        .finish();
    // The test command knows these words too.
    let said = outcome
        .stderr
        .contains("no Debian suite has the stack rocm7");
    assert!(said && outcome.status.code() == Some(69));
}

#[test]
fn copies_and_fills_are_right_with_and_without_the_copy_engine() {
    for stack in stacks() {
        let hip = Compile::new("simulator/hip_transfers.c")
            .with_rocm(stack)
            .args(["-lamdhip64"]);
        for program in [c_program("simulator/transfers.c"), hip.program()] {
            let run = Run::sim("gfx90a", program).stack(stack).arg("data");
            run.clone().succeed();
            run.env("HSA_ENABLE_SDMA", "0").succeed();
        }
    }
}

#[test]
fn named_kernels_wait_set_and_sleep() {
    let run = Run::sim("gfx1100", c_program("simulator/transfers.c")).arg("kernels");
    run.succeed().assert_stdout("waited 1, slept 1");
}

#[test]
fn doorbells_that_are_rung_out_of_order_lose_no_packet() {
    let stack = *stacks().last().unwrap();
    let program = Compile::new("simulator/shared_queues.hip").for_hip(stack);
    Run::sim("gfx90a", program.program()).stack(stack).succeed();
}
