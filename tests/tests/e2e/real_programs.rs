//! Programs that others wrote give the same results as alone, and counts that match their own.

use crate::docs::{run_block, workplace};
use std::fs;
use wavemeter_tests::{
    Compile, Ledger, Outcome, Report, Run, Stack, piglit, python, repository, sysroot, tool,
};

const FRAMES: u64 = 5;
const FFMPEG_KERNELS: [&str; 3] = ["avgblur_horiz", "avgblur_vert", "sobel_global"];

/// Filters frames of 128 by 96 pixels in three planes, and prints their checksum.
fn ffmpeg_filters(run: Run) -> Run {
    let filters = "format=yuv420p,hwupload,avgblur_opencl=2,sobel_opencl,hwdownload,format=yuv420p";
    run.args("-nostdin -v error -init_hw_device opencl=cl -filter_hw_device cl".split(' '))
        .args(["-f", "lavfi", "-i", "testsrc=size=128x96"])
        .args(["-frames:v", &FRAMES.to_string()])
        .args(["-vf", filters, "-f", "md5", "-"])
}

/// Runs alone and traced, and gives what the program printed both times.
fn unharmed(run: Run) -> (String, Report) {
    let (alone, traced) = (run.clone().succeed(), run.traced().succeed());
    assert_eq!(traced.stdout, alone.stdout);
    let report = traced.report();
    assert_eq!(report.ledger, Ledger::complete(report.ledger.enqueued));
    assert_eq!(report.warnings, [""; 0]);
    (alone.stdout, report)
}

#[test]
fn ffmpeg_filters_the_same_frames_with_a_launch_for_each_plane() {
    let (printed, report) = unharmed(ffmpeg_filters(Run::pocl(tool("ffmpeg"))));
    assert!(printed.starts_with("MD5="), "{printed}");
    for name in FFMPEG_KERNELS {
        assert_eq!(report.kernel(name).calls, 3 * FRAMES, "{name}");
    }
    for kind in ["WriteImage", "ReadImage"] {
        assert_eq!(report.copy(kind).bytes, FRAMES * 128 * 96 * 3 / 2, "{kind}");
    }
}

#[test]
fn tinygrad_computes_the_same_and_counts_as_many_kernels() {
    let script = Run::pocl(python()).arg(repository("tests/programs/tinygrad_layers.py"));
    let (printed, report) = unharmed(script.env("DEV", "CL").env("CACHELEVEL", "0"));
    let launches: u64 = report.kernels.iter().map(|kernel| kernel.calls).sum();
    assert!(
        printed.starts_with(&format!("kernels {launches}\n")),
        "{printed}"
    );
}

#[test]
fn ffmpegs_filters_are_counted_on_amds_runtime() {
    let run = ffmpeg_filters(Run::sim("gfx1030", tool("ffmpeg")));
    let report = run.profile(["--pmc", "SQ_WAVES"]).succeed().report();
    for name in FFMPEG_KERNELS {
        let pixels = FRAMES * 128 * 96 * 3 / 2;
        assert_eq!(
            report.kernel(name).counter("SQ_WAVES"),
            pixels / 32,
            "{name}"
        );
    }
}

#[test]
fn a_pyopencl_reduction_is_counted_with_amds_aqlprofile() {
    let run = Run::sim("gfx1200", python()).stack(Stack::Rocm7);
    let run = run.arg(repository("tests/programs/pyopencl_sum.py"));
    let run = run.env("PYOPENCL_NO_CACHE", "1");
    let report = run.profile(["--pmc", "SQ_WAVES"]).succeed().report();
    // Groups of 64 items, two waves each, take 256 numbers a group: 391 groups, then 2, then 1.
    for (name, calls, groups) in [("stage1", 1, 391), ("stage2", 2, 3)] {
        let kernel = report.kernel(&format!("reduce_kernel_{name}"));
        assert_eq!(
            (kernel.calls, kernel.counter("SQ_WAVES")),
            (calls, 2 * groups)
        );
    }
}

#[test]
fn the_python_example_counts_its_own_waves() {
    let (bash, folder) = (Run::sim("gfx90a", "bash"), workplace());
    let outcome = run_block(
        "the_python_example_counts_its_own_waves",
        bash,
        &folder,
        &[],
    );
    outcome.assert_stdout("4096 work-items ran as 64 waves\n");
}

/// How a test ended, and piglit's verdicts on it and its parts.
fn verdict(outcome: &Outcome) -> String {
    let lines = outcome.stdout.lines();
    let verdicts = Vec::from_iter(lines.filter(|line| line.starts_with("PIGLIT:")));
    format!("{} {verdicts:?}", outcome.status)
}

/// Some fail or crash on PoCL, and must then do just that with us too.
#[test]
fn piglits_api_tests_end_as_they_do_alone() {
    let mut passed = 0;
    for test in fs::read_dir(piglit("bin")).unwrap() {
        let test = test.unwrap().path();
        let run = Run::pocl(&test).env("LD_LIBRARY_PATH", piglit("lib"));
        let alone = run.clone().finish();
        let traced = run.traced().finish();
        assert_eq!(verdict(&traced), verdict(&alone), "{traced}");
        passed += usize::from(alone.stdout.contains(r#"{"result": "pass" }"#));
    }
    assert!(passed >= 30, "only {passed} passed");
}

/// What rocRAND's tests of graphs do, with the runtime's reports made late on purpose.
#[test]
fn a_stream_may_be_destroyed_before_its_graph_is_reported() {
    let program = Compile::new("hip/destroys_stream.c").with_rocm(Stack::Rocm7);
    let run = Run::sim("gfx90a", program.args(["-lamdhip64"]).program()).stack(Stack::Rocm7);
    let run = run.env(
        "GLIBC_TUNABLES",
        "glibc.malloc.perturb=165:glibc.malloc.tcache_count=0",
    );
    let ledger = run.traced().succeed().report().ledger;
    assert_eq!(ledger, Ledger::complete(ledger.enqueued));
}

/// It compiles its kernels with hiprtc on other threads, and loads them as modules.
#[test]
fn rocffts_own_tests_pass_and_each_transform_has_its_kernel() {
    let tests = sysroot(Stack::Rocm7).join("usr/libexec/rocm/librocfft0-tests/rocfft-test");
    // The simulator runs no kernel, so there is no result to compare with FFTW's.
    let transform = "complex_forward_len_64_single_op_batch_4_istride_1_CI_ostride_1_CI_\
                     idist_64_odist_64_ioffset_0_0_ooffset_0_0";
    let run = Run::sim("gfx90a", tests).stack(Stack::Rocm7);
    let outcome = run
        .args([
            "--test_prob",
            "0",
            "--fftw_compare",
            "0",
            "--token",
            transform,
        ])
        .arg("--gtest_filter=manual.vs_fftw:rocfft_UnitTest.plan_description")
        .env("ROCFFT_RTC_CACHE_PATH", "kernels.db")
        .profile(["--pmc", "SQ_WAVES"])
        .succeed();
    let report = outcome.assert_stdout("[  PASSED  ] 2 tests").report();
    assert_eq!(report.ledger, Ledger::complete(report.ledger.enqueued));
    assert_eq!(report.warnings, [""; 0]);
    let is_transform = |name: &str| name.starts_with("fft_rtc_fwd_len_64");
    let kernel = report.kernels.iter().find(|it| is_transform(&it.name));
    let kernel = kernel.unwrap_or_else(|| panic!("{:#?}", report.kernels));
    assert_eq!((kernel.calls, kernel.counter("SQ_WAVES")), (1, 1));
    assert!(
        report.json["calls"]
            .to_string()
            .contains("hiprtcCompileProgram")
    );
}
