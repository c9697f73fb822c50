//! Counter values that check themselves, in the report and in `wavemeter doctor`.

use wavemeter_tests::{Folder, Run, Stack, artifact, c_program, client, stacks, wavemeter};

fn newest() -> Stack {
    stacks()[stacks().len() - 1]
}

fn doctor(gpu: &str) -> Run {
    let run = Run::sim(gpu, artifact("wavemeter")).arg("doctor");
    run.stack(newest())
}

#[test]
fn waves_are_compared_with_the_grid_even_as_an_input() {
    let report = |run: Run| {
        let run = run.args(["0", "alpha:3000"]);
        let run = run.stack(newest()).profile(["--pmc", "VALUInsts"]);
        run.succeed().report()
    };
    let on = |gpu| Run::sim(gpu, client("counters::launches"));
    let whole = report(on("gfx1100"));
    assert_eq!(whole.warnings, [""; 0]);
    let files = whole.json["runtime_files"].to_string();
    assert!(
        files.contains("libhsa-runtime64") && files.contains("aqlprofile"),
        "{files}"
    );
    report(on("gfx1101").on_stand_in())
        .assert_warns(" of 6000) for 1 launch (alpha) on gfx1101")
        .assert_warns("aqlprofile misses some work-group processors");
}

#[test]
fn a_cut_down_chip_is_read_whole_by_amds_aqlprofile() {
    let run = Run::sim("gfx1101", client("counters::launches")).args(["0", "alpha:3000"]);
    let flags = ["--pmc", "SQ_WAVES", "SQ_INSTS_VALU", "GRBM_COUNT"];
    let run = run.stack(Stack::Rocm7).profile(flags);
    let report = run.succeed().report();
    let values = ["SQ_WAVES", "SQ_INSTS_VALU"].map(|name| report.kernel("alpha").counter(name));
    assert_eq!(values, [6000, 6000 * 63 + 7000]);
    assert_eq!(report.warnings, [""; 0]);
}

#[test]
fn doctor_tests_hip_where_there_is_no_opencl() {
    let broken = Folder::new();
    broken.write("libOpenCL.so.1", "not a library");
    let hidden = format!(
        "LD_LIBRARY_PATH={}:$LD_LIBRARY_PATH exec \"$0\" doctor",
        broken.path().display()
    );
    let run = Run::sim("gfx90a", "sh").args(["-c", &hidden]);
    let out = run.arg(artifact("wavemeter")).stack(newest()).succeed();
    out.assert_stdout("note  OpenCL loader")
        .assert_stdout("through HIP: 3 launches traced")
        .assert_stdout("SQ_WAVES is 768, as expected")
        .assert_stdout("an upload of 64 MiB was traced")
        .assert_stdout("FETCH_SIZE is");
}

#[test]
fn doctor_finds_rocm_in_a_wheel() {
    let environment = Folder::new();
    let wheel = environment.join("lib/python3.12/site-packages/_rocm_sdk_core/lib");
    std::fs::create_dir_all(&wheel).unwrap();
    // The stacks' libraries load only in the simulator, which has them on the library path.
    let hip = wheel.join("libamdhip64.so.7");
    std::fs::copy("/lib/x86_64-linux-gnu/libdl.so.2", &hip).unwrap();
    let run = wavemeter(["doctor", "--survey", "rocm"]).env("ROCM_PATH", "none");
    let out = run.env("VIRTUAL_ENV", environment.path()).succeed();
    out.assert_stdout(&format!("{} offers no device", hip.display()));
}

#[test]
fn doctor_fails_on_firmware_that_would_reset_and_finds_aqlprofile_by_its_soname() {
    let run = doctor("gfx942").sim_args(["--firmware", "150", "--aqlprofile-soname-only"]);
    run.finish()
        .assert_code(1)
        .assert_stdout("FAIL  firmware")
        .assert_stdout("version 150")
        .assert_stdout("ok    aqlprofile")
        .assert_stdout("1 problem(s) found");
}

#[test]
fn doctor_says_that_a_program_which_wants_a_gpu_will_find_none() {
    let out = wavemeter(["doctor"])
        .env("ROCR_VISIBLE_DEVICES", "")
        .finish();
    out.assert_stdout("a program that asks for a GPU gets CL_DEVICE_NOT_FOUND");
}

#[test]
fn an_aqlprofile_that_cannot_read_a_cut_down_chip_is_named_over_time_too() {
    let run = Run::sim("gfx1101", client("counters::launches")).args(["0", "alpha:3000"]);
    let flags = ["--pmc", "SQ_WAVES", "--pmc-interval", "5ms"];
    let report = run.on_stand_in().profile(flags).succeed().report();
    report.assert_warns("misses some work-group processors of a cut-down gfx1101");
}

#[test]
fn a_launch_of_no_work_items_may_have_no_waves() {
    let run = Run::sim("gfx90a", c_program("counted_launches.c")).arg("no_work_items");
    let run = run.stack(newest()).profile(["--pmc", "SQ_WAVES"]);
    assert_eq!(run.succeed().report().warnings, [""; 0]);
}
