//! The NVIDIA back end's turns, windows and messages, on a stand-in for the GPU: PoCL's device with
//! a sampler that sees all of it. `tests/tests/hardware` has the same on a real one.

use std::path::PathBuf;
use std::sync::LazyLock;
use wavemeter_tests::{Compile, Outcome, Run, c_program, python, repository, wavemeter};

const WARPS: &str = "sm__warps_launched.sum";
const READ: &str = "dram__bytes_read.sum";
/// The large kernels then have 4096 work-items.
const SHRINK: &str = "14";

/// The stand-in's folder, and that of the real CUPTI.
static FOLDERS: LazyLock<(PathBuf, String)> = LazyLock::new(|| {
    let library = Compile::new("nvidia/stand_in.c").library();
    let folder = library.parent().unwrap().to_owned();
    let _ = std::os::unix::fs::symlink(&library, folder.join("libcuda.so.1"));
    std::fs::write(folder.join("stand_in.icd"), library.to_str().unwrap()).unwrap();
    let script = "import sysconfig; print(sysconfig.get_path('purelib'), end='/nvidia/cu13/lib')";
    (
        folder,
        Run::new(python()).args(["-c", script]).succeed().stdout,
    )
});

pub fn on_stand_in(run: Run) -> Run {
    let (folder, cupti) = &*FOLDERS;
    let run = run
        .env("OCL_ICD_VENDORS", folder)
        .env("LD_LIBRARY_PATH", folder);
    run.env("WAVEMETER_CUPTI", folder.join("stand_in.so"))
        .env("STAND_IN_CUPTI", cupti)
}

fn known(scenario: &str) -> Run {
    let kernels = repository("tests/programs/hardware/kernels.h");
    let run = Run::pocl(c_program("hardware/known_kernels.c")).arg(kernels);
    on_stand_in(run.args([scenario, SHRINK]))
}

#[track_caller]
fn says_once(outcome: &Outcome, text: &str) {
    let words = Vec::from_iter(outcome.stderr.split_whitespace()).join(" ");
    assert_eq!(words.matches(text).count(), 1, "{outcome}");
}

#[test]
fn each_launch_gets_its_own_samples_and_none_of_a_copy() {
    for scenario in ["back_to_back", "several_queues"] {
        let report = known(scenario)
            .profile(["--pmc", WARPS, READ])
            .succeed()
            .report();
        for (name, warps) in [("copy", 128), ("fma_loop", 128), ("few", 32)] {
            let kernel = report.kernel(name);
            assert_eq!(
                (kernel.counter(WARPS), kernel.counter(READ)),
                (4 * warps, 0),
                "{report:?}"
            );
        }
    }
}

#[test]
fn launches_that_wait_for_the_program_or_are_refused_hold_up_no_other() {
    let report = known("held_by_the_program")
        .profile(["--pmc", WARPS])
        .succeed()
        .report();
    assert_eq!(report.kernel("few").counter(WARPS), 41 * 32, "{report:?}");
}

#[test]
fn filters_passes_and_rotation_choose_what_is_counted() {
    let both = ["--pmc", WARPS, "sm__inst_executed_pipe_fma.sum"];
    let filters = [
        "--kernel-include-regex",
        "^f",
        "--kernel-iteration-range",
        "2-3",
    ];
    let report = known("several_queues")
        .profile(filters)
        .profile(both)
        .succeed()
        .report();
    assert_eq!(report.json["run"]["passes"], 2);
    assert_eq!(report.kernel("few").counter(WARPS), 2 * 32);
    assert_eq!(report.kernel("few").counters.len(), 2);
    assert!(report.kernel("copy").counters.is_empty());

    let report = known("back_to_back")
        .profile(["--rotate", "2"])
        .profile(both)
        .succeed()
        .report();
    assert_eq!(report.json["run"]["passes"], 1);
    assert_eq!(report.kernel("copy").counter(WARPS), 2 * 128);
}

#[test]
fn a_launch_beside_another_process_has_a_cause_and_no_value() {
    let run = known("first_use").env("STAND_IN_FAULT", "neighbour");
    let report = run.profile(["--pmc", WARPS]).succeed().report();
    assert!(report.kernel("copy").counters.is_empty());
    report.assert_warns("a kernel of another process");
}

#[test]
fn a_launch_is_counted_beside_a_display_and_when_samples_are_read_slowly() {
    for fault in ["display", "slow"] {
        let run = known("first_use").env("STAND_IN_FAULT", fault);
        let report = run.profile(["--pmc", WARPS, READ]).succeed().report();
        assert_eq!(report.kernel("copy").counter(WARPS), 128, "{report:?}");
    }
}

#[test]
fn each_obstacle_is_one_message_with_its_remedy_and_the_program_is_still_traced() {
    for (variable, value, remedy) in [
        ("WAVEMETER_CUPTI", "/none", "pip install nvidia-cuda-cupti`"),
        (
            "STAND_IN_FAULT",
            "privilege",
            "NVreg_RestrictProfilingToAdminUsers=0",
        ),
        ("STAND_IN_FAULT", "old-cupti", "is older); install"),
        ("STAND_IN_FAULT", "old", "use an Ampere GA10x"),
        ("STAND_IN_FAULT", "in-use", "end that profiler"),
    ] {
        // With --arch the command asks no GPU, and the library meets the obstacle by itself.
        let flags = [
            &["--pmc", WARPS, "speed-of-light"][..],
            &["--arch", "gh100", "--pmc", WARPS],
        ];
        for flags in &flags[..if ["/none", "old-cupti"].contains(&value) {
            1
        } else {
            2
        }] {
            let outcome = known("back_to_back")
                .env(variable, value)
                .profile(*flags)
                .succeed();
            says_once(&outcome, remedy);
            let report = outcome.report();
            assert_eq!(
                (report.kernel("few").calls, report.warnings.len()),
                (4, 1),
                "{outcome}"
            );
            assert_eq!(report.json["run"]["passes"], 1);
        }
    }
}

#[test]
fn samples_over_time_hold_every_warp() {
    let flags = [
        "-f",
        "csv",
        "-o",
        "x",
        "--pmc-interval",
        "2ms",
        "--pmc",
        WARPS,
    ];
    let outcome = known("several_queues").profile(flags).succeed();
    let csv = outcome
        .folder
        .read("out/x_counter_samples.csv")
        .replace('"', "");
    let mut rows = csv.lines().map(|line| Vec::from_iter(line.split(',')));
    let value = rows
        .next()
        .unwrap()
        .iter()
        .position(|&name| name == "Counter_Value");
    let warps = Vec::from_iter(rows.map(|row| row[value.unwrap()].parse::<f64>().unwrap()));
    assert_eq!(
        warps.iter().sum::<f64>(),
        4.0 * (128.0 + 128.0 + 32.0),
        "{csv}"
    );
    assert_eq!(outcome.report().warnings, [""; 0]);
    assert!(warps.len() > 1 && outcome.report().kernel("few").counters.is_empty());
}

#[test]
fn an_interval_needs_counters_that_fit_one_run() {
    for (flags, cause) in [
        ("1ms", "add --pmc"),
        ("5us --pmc task-clock", "from 100us to 60s"),
        (
            "1ms --rotate 2 --pmc task-clock",
            "cannot be combined with kernel filters or --rotate",
        ),
        (
            "1ms --pmc sm__warps_launched.sum sm__inst_executed_pipe_fma.sum",
            "sample them in another run",
        ),
    ] {
        let run = Run::new("true")
            .profile(["--pmc-interval"])
            .profile(flags.split(' '));
        assert!(
            !on_stand_in(run)
                .finish()
                .assert_stderr(cause)
                .status
                .success()
        );
    }
    let preset = Run::new("true").profile([
        "--pmc-interval",
        "1ms",
        "--pmc",
        "speed-of-light",
        "instruction-mix",
    ]);
    on_stand_in(preset)
        .succeed()
        .report()
        .assert_warns("are left out");
}

#[test]
fn windows_keep_the_rules() {
    let tests = [
        "OCLPerfCounters",
        "DataIsNeverStale",
        "BeginRestarts",
        "WindowsBackToBack",
        "SecondQueue",
    ];
    let run = Run::pocl(&*super::ocltst::OCLTST).attached();
    let run = run.args(tests.iter().flat_map(|test| ["-t", test]));
    on_stand_in(run)
        .succeed()
        .assert_stdout("\n5 passed, 0 failed\n");
}

#[test]
fn doctor_counts_warps_or_names_the_obstacle() {
    let doctor = || on_stand_in(wavemeter(["doctor"]));
    doctor()
        .succeed()
        .assert_stdout(&format!("{WARPS} is 1536, as expected"));
    let refused = doctor().env("STAND_IN_FAULT", "privilege").finish();
    refused
        .assert_code(0)
        .assert_stdout("NVreg_RestrictProfilingToAdminUsers=0");
}
