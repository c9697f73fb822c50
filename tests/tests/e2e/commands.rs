//! `run`, `env`, `list` and `doctor` as commands: statuses, signals, refusals and messages.

use serde_json::{Value, json};
use std::os::unix::process::ExitStatusExt;
use wavemeter_tests::{Folder, Run, Signal, Stack, artifact, library, stacks, wavemeter};

/// Two passes, with no need for a GPU.
const REPLAYED: [&str; 4] = [
    "--arch",
    "gfx90a",
    "--pmc",
    "GRBM_COUNT,GRBM_GUI_ACTIVE,GRBM_CP_BUSY",
];

/// A script in which `$0` is the OpenCL client and `$1` is `wavemeter`.
fn shell(script: &str) -> Run {
    Run::pocl("sh")
        .args(["-c", script])
        .args([artifact("wavemeter-client"), artifact("wavemeter")])
}

#[test]
fn the_programs_output_and_exit_status_are_its_own() {
    let out = shell("echo hello; exit 7").traced().finish();
    assert_eq!(out.assert_code(7).stdout, "hello\n");
    let out = shell("kill -SEGV $$").traced().finish();
    assert_eq!(out.status.signal(), Some(libc::SIGSEGV), "{out}");
    assert_eq!(
        out.report().json["run"]["exit"],
        json!({"signal": libc::SIGSEGV})
    );
}

#[test]
fn a_program_that_cannot_start_gives_a_shells_status_and_leaves_no_run() {
    for (program, code) in [("no-such-program", 127), ("/etc/passwd", 126)] {
        let out = Run::new(program).traced().finish();
        out.assert_code(code)
            .assert_stderr(&format!("cannot start {program}"));
        assert_eq!(out.folder.join("out").read_dir().unwrap().count(), 0);
    }
}

#[test]
fn bad_requests_are_refused_before_the_program_starts() {
    let folder = Folder::new();
    folder.write("file", "pmc: SQ_WAVES\npmc: SQ_WAVS\n");
    folder.write("filter", "pmc: task-clock\nkernel: a\n");
    for (flags, message) in [
        ("-d file/out", "cannot record in file/out"),
        ("-d /proc", "Choose a writable directory with -d"),
        (
            "--pmc page_faults",
            "unknown counter `page_faults`. Did you mean page-faults?",
        ),
        (
            "--arch gfx90a -i file",
            "file:2: unknown counter `SQ_WAVS`. Did you mean SQ_WAVES?",
        ),
        (
            "--arch gfx90a --pmc SQ_ACCUM_PREV",
            "adds up the SQ counter before it",
        ),
        (
            "--arch gfx7 --pmc SQ_WAVES",
            "there are no counters for `gfx7`",
        ),
        ("-i missing", "cannot read missing"),
        ("-i /dev/zero", "larger than 4 MiB"),
        (
            "-i filter --kernel-include-regex b",
            "differs from the filter in the input file",
        ),
        ("--kernel-include-regex (", "is not a regular expression"),
        ("--kernel-iteration-range 0", "count from 1"),
        ("--plugin ./a:b.so", "has a colon"),
        ("-f otf2", "otf2"),
    ] {
        let run = wavemeter(["run"])
            .args(flags.split(' '))
            .args(["--", "echo", "ran"]);
        let out = run.in_folder(&folder).finish();
        assert_eq!(out.assert_code(2).assert_stderr(message).stdout, "");
    }
    assert!(!folder.join("wavemeter-out").exists());
}

#[test]
fn an_interrupted_run_still_reports_and_replays_no_further() {
    for (signal, to_group) in [(Signal::INT, true), (Signal::TERM, false)] {
        let running = shell(r#""$0" basic::launch 3 && echo ready && exec sleep 600"#)
            .profile(REPLAYED)
            .spawn();
        running.wait_for("ready");
        if to_group {
            running.signal_group(signal)
        } else {
            running.signal(signal)
        }
        let out = running.finish();
        assert_eq!(out.status.signal(), Some(signal.as_raw()), "{out}");
        assert!(
            !out.assert_stderr("idle").stderr.contains("pass 2 of 2"),
            "{out}"
        );
        assert_eq!(out.report().kernel("idle").calls, 3);
    }
}

#[test]
fn a_program_that_handles_a_signal_decides_how_it_ends() {
    let script =
        "trap 'echo saved' USR1; trap 'exit 5' TERM; echo ready; while :; do sleep 0.01; done";
    let running = shell(script).traced().spawn();
    running.wait_for("ready").signal(Signal::USR1);
    running.wait_for("saved").signal(Signal::TERM);
    running.finish().assert_code(5);
}

#[test]
fn the_program_inherits_ignored_and_blocked_signals_unchanged() {
    let show = "grep -E '^Sig(Blk|Ign)' /proc/self/status";
    let [direct, profiled] = ["", r#""$1" run --"#].map(|prefix| {
        shell(&format!("trap '' HUP; exec {prefix} {show}"))
            .succeed()
            .stdout
    });
    assert_eq!(direct, profiled);
}

#[test]
fn every_pass_reads_a_redirected_file_from_its_start_and_a_failure_is_kept() {
    let program = "'cat; test -e again || { touch again; exit 3; }'";
    let script = format!(
        r#"echo data > in; "$1" run {} -- sh -c {program} < in"#,
        REPLAYED.join(" ")
    );
    assert_eq!(
        shell(&script).finish().assert_code(3).stdout,
        "data\ndata\n"
    );
}

#[test]
fn the_environment_keeps_what_the_user_had() {
    let flags = [
        "--plugin",
        "./mine.so",
        "--plugin",
        "libother.so",
        "--selected-regions",
        "--sample",
        "8",
    ];
    let out = Run::new("env")
        .env("HSA_TOOLS_LIB", "first.so")
        .env("WAVEMETER_PLAN", "stale")
        .profile(flags)
        .succeed();
    let here = out.folder.path().canonicalize().unwrap();
    out.assert_stdout(&format!("HSA_TOOLS_LIB=first.so {}\n", library().display()))
        .assert_stdout(&format!(
            "WAVEMETER_PLUGINS={}/mine.so:libother.so\n",
            here.display()
        ))
        .assert_stdout("WAVEMETER_PAUSED=1\n")
        .assert_stdout("WAVEMETER_SAMPLE=8\n");
    assert!(!out.stdout.contains("WAVEMETER_PLAN"));
}

#[test]
fn a_job_file_names_the_outputs() {
    let folder = Folder::new();
    folder.write("jobs.yml", "jobs:\n- output_directory: 'by-%env{WHO}%'\n  output_file: mine\n  output_format: [json]\n  kernel_trace: true\n");
    let run = shell(r#""$1" run -i jobs.yml --kernel-trace --stats -- "$0" basic::launch 2"#);
    run.env("WHO", "me").in_folder(&folder).succeed();
    let report = wavemeter_tests::Report::parse(&folder.read("by-me/mine_results.json"));
    assert_eq!(report.kernel("idle").calls, 2);
}

#[test]
fn env_attaches_programs_that_something_else_starts() {
    let script = r#"eval "$("$1" env -d "it's here" --pmc SQ_WAVES)" && eval "$("$1" env)" &&
        "$0" basic::launch 2 && "$0" basic::launch 3"#;
    let run = Run::sim("gfx90a", "sh").args(["-c", script]);
    let out = run
        .args([artifact("wavemeter-client"), artifact("wavemeter")])
        .succeed();
    let report = out.folder.report("it's here");
    assert_eq!(
        (
            report.kernel("idle").calls,
            report.kernel("idle").counter("SQ_WAVES")
        ),
        (5, 20)
    );
    assert!(report.warnings.is_empty(), "{:?}", report.warnings);
    wavemeter(["env"])
        .args(REPLAYED)
        .finish()
        .assert_code(2)
        .assert_stderr("need 2 runs; add --rotate");
}

#[test]
fn list_shows_formulas_units_and_the_numbers_for_the_extension() {
    let out = wavemeter(["list", "l2*HIT", "--arch", "gfx906"]).succeed();
    out.assert_stdout("Share of L2 requests that hit [%]")
        .assert_stdout("= 100*TCC_HIT_sum/(TCC_HIT_sum+TCC_MISS_sum)")
        .assert_stdout("block 41-56 (TCC), event 20");
    assert!(!out.stdout.contains("SQ_WAVES"));
    let unreadable = wavemeter(["list", "WGPUtilization", "--arch", "gfx1151"]).succeed();
    unreadable.assert_stdout("not available: SQG_BUSY_CYCLES: there is no block SQG");
    let typo = wavemeter(["list", "SQ_WAVSE", "--arch", "gfx90a"]).finish();
    typo.assert_code(1).assert_stderr("Did you mean SQ_WAVES?");

    let present =
        Run::sim("gfx1100,gfx90c", artifact("wavemeter")).args(["list", "SQ_WAVES", "--json"]);
    let items: Value = serde_json::from_str(&present.succeed().stdout).unwrap();
    assert_eq!(items.as_array().unwrap().len(), 1);
    assert_eq!(
        json!([
            items[0]["arch"],
            items[0]["block_indices"],
            items[0]["event"]
        ]),
        json!(["gfx1100", [139], 4])
    );
    let none = wavemeter(["list"])
        .env("ROCR_VISIBLE_DEVICES", "")
        .succeed();
    none.assert_stdout("gfx1201 presets")
        .assert_stdout("page-faults");
}

#[test]
fn rocms_definitions_are_read_and_a_fault_in_them_stops_nothing() {
    let folder = Folder::new();
    std::fs::create_dir_all(folder.join("share/rocprofiler-sdk")).unwrap();
    let list = |name: &str, definitions: &str| {
        folder.write("share/rocprofiler-sdk/counter_defs.yaml", definitions);
        wavemeter(["list", name, "--arch", "gfx1201"])
            .env("ROCM_PATH", folder.path())
            .succeed()
    };
    let newer = "rocprofiler-sdk:\n  counters:\n  - name: TCP_NEW\n    definitions:\n    - {architectures: [gfx12], block: TCP, event: 9}\n";
    list("TCP_NEW", newer).assert_stdout("(TCP), event 9");
    list("SQ_WAVES", "[")
        .assert_stdout("event 4")
        .assert_stderr("definitions are left out");
}

fn doctor(gpus: &str) -> Run {
    Run::sim(gpus, artifact("wavemeter")).arg("doctor")
}

#[test]
fn doctor_names_the_runtimes_and_counts_a_known_kernel_on_each_gpu() {
    for stack in stacks() {
        let out = doctor("gfx90a,gfx1100,gfx90c").stack(stack).succeed();
        for text in [
            "libOpenCL.so.1",
            "libhsa-runtime64.so.1.",
            "libamdhip64.so.",
            "libamdocl64.so",
            "/dev/kfd can be opened",
            "SQ_WAVES is 768, as expected for waves of 64",
            "SQ_WAVES is 1536, as expected for waves of 32",
            "no counters to test on this device (simulated)",
        ] {
            out.assert_stdout(text);
        }
    }
}

#[test]
fn doctor_fails_with_the_fix_for_each_problem() {
    let out = doctor("gfx1100")
        .sim_args(["--power-level", "auto"])
        .finish();
    out.assert_code(1)
        .assert_stdout("echo profile_standard | sudo tee")
        .assert_stdout("SQ_WAVES is 0, but 1536 waves");
    let out = doctor("gfx90a").aqlprofile("none").finish();
    out.assert_code(1)
        .assert_stdout("apt install hsa-amd-aqlprofile")
        .assert_stdout("SQ_WAVES was not collected");
    let out = doctor("gfx1201").stack(Stack::Trixie).finish();
    out.assert_code(1)
        .assert_stdout("OpenCL does not offer gfx1201");
    let broken = Folder::new();
    broken.write("libOpenCL.so.1", "not a library");
    let out = wavemeter(["doctor"])
        .env("LD_LIBRARY_PATH", broken.path())
        .finish();
    out.assert_code(1).assert_stdout("ocl-icd-libopencl1");
    let empty = Folder::new();
    let out = wavemeter(["doctor"])
        .env("OCL_ICD_VENDORS", empty.path())
        .finish();
    out.assert_code(1).assert_stdout("pocl-opencl-icd");
}

#[test]
fn doctor_tests_a_cpu_device() {
    let out = wavemeter(["doctor"])
        .env("ROCR_VISIBLE_DEVICES", "")
        .finish();
    out.assert_stdout("libpocl")
        .assert_stdout("3 launches traced; task-clock is");
}
