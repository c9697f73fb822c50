//! Perfetto traces, the files that `run` writes, and parallel jobs.

use serde::Deserialize;
use wavemeter_tests::{
    Folder, Ledger, Run, artifact, c_program, client, python, repository, tool, wavemeter,
};

/// What `read_pftrace.py` found.
#[derive(Deserialize)]
struct Trace {
    slices: Vec<Slice>,
    counters: Vec<(String, f64)>,
    pids: Vec<u32>,
}

#[derive(Debug, Deserialize)]
struct Slice {
    track: String,
    name: String,
    start: u64,
    end: u64,
    from_track: Option<String>,
    from_time: Option<u64>,
}

impl Trace {
    fn read(folder: &Folder, file: &str) -> Self {
        let script = repository("tests/programs/read_pftrace.py");
        let read = Run::new(python()).arg(script).arg(file).in_folder(folder);
        serde_json::from_str(&read.succeed().stdout).unwrap()
    }

    fn of(folder: &Folder, recording: &str) -> Self {
        let export = wavemeter(["report", recording, "--format", "pftrace", "-o", "trace"]);
        export.in_folder(folder).succeed();
        Self::read(folder, "trace")
    }

    fn named(&self, name: &str) -> Vec<&Slice> {
        Vec::from_iter(self.slices.iter().filter(|slice| slice.name == name))
    }

    fn spans(&self, name: &str) -> Vec<(u64, u64)> {
        Vec::from_iter(
            self.named(name)
                .iter()
                .map(|slice| (slice.start, slice.end)),
        )
    }
}

#[test]
fn overlapping_commands_and_ranges_keep_their_own_times() {
    let fixture = repository("library/recording/tests/fixtures/version-1");
    let trace = Trace::of(&Folder::new(), fixture.to_str().unwrap());
    let (step, awkward) = (
        "void waves::step<float>(float*, int)",
        "=1+2,\"x\"\n\x1b[31m\\xff\u{9b}",
    );
    assert_eq!(trace.spans(step), [(30_000, 34_000), (32_000, 38_000)]);
    assert_eq!(trace.spans(awkward), [(6_000, 9_000), (35_000, 36_000)]);
    assert_eq!(trace.spans("outer"), [(5_000, 40_000)]);
    assert_eq!(trace.spans("straddles"), [(7_000, 45_000)]);
    assert_eq!(trace.spans("halfway"), [(25_000, 25_000)]);
    assert!(trace.spans("never closed")[0].1 >= 54_000);
    assert_eq!(trace.named(&format!("{step} (unfinished)")).len(), 1);

    let device = "waves/Device 0: Simulated gfx90a";
    let second = trace.named(step)[1];
    assert_eq!(second.track, format!("{device}/Queue 1 (solver)"));
    assert_eq!(
        (second.from_track.as_deref(), second.from_time),
        (Some("waves/thread"), Some(10_300))
    );
    let counters = [("SQ_WAVES", 32.0), ("L2CacheHit", 75.0), ("SQ_WAVES", 32.0)];
    assert_eq!(
        trace.counters,
        counters.map(|(name, value)| (format!("{device}/{name}"), value))
    );
}

#[test]
fn a_real_trace_has_every_launch_on_the_time_base_of_its_thread() {
    let storm = Run::pocl(c_program("launch_storm.c")).args(["50", "2"]);
    let out = storm
        .profile(["--output-format", "pftrace", "-o", "%tag%"])
        .succeed();
    let name = c_program("launch_storm.c").file_name().unwrap().to_owned();
    let trace = Trace::read(
        &out.folder,
        &format!("out/{}_results.pftrace", name.display()),
    );
    let ticks = trace.named("tick");
    assert_eq!(ticks.len(), 102);
    let queues = std::collections::BTreeSet::from_iter(ticks.iter().map(|tick| &tick.track));
    assert_eq!(queues.len(), 2);
    let wall = out.report().json["run"]["wall_ns"].as_u64().unwrap();
    let longest_wait = ticks
        .iter()
        .map(|tick| tick.start - tick.from_time.unwrap())
        .max();
    assert!((1..wall).contains(&longest_wait.unwrap()), "{ticks:?}");
}

#[test]
fn run_writes_rocprofv3s_files_with_counters_from_the_gpu() {
    let flags = [
        "--pmc",
        "SQ_WAVES",
        "--output-format",
        "CSV,json",
        "pftrace",
        "-o",
        "{rank}/x",
    ];
    let out = Run::sim("gfx90a", client("basic::launch"))
        .arg("3")
        .profile(flags)
        .succeed();
    out.assert_stderr("SIMULATED");
    let rows = |kind: &str, part| {
        out.folder
            .read(format!("out/0/x_{kind}.csv"))
            .matches(part)
            .count()
    };
    assert_eq!(rows("kernel_trace", "\"idle\""), 3);
    assert_eq!(rows("counter_collection", "\"SQ_WAVES\",4.000000,"), 3);
    assert_eq!(rows("kernel_stats", "\"idle\",3,"), 1);
    assert_eq!(rows("agent_info", "\"gfx90a\""), 1);
    let json = wavemeter_tests::Report::parse(&out.folder.read("out/0/x_results.json"));
    assert_eq!(json.kernel("idle").counter("SQ_WAVES"), 12);
    let trace = Trace::read(&out.folder, "out/0/x_results.pftrace");
    assert_eq!(
        Vec::from_iter(trace.counters.iter().map(|(_, value)| *value)),
        [4.0; 3]
    );
}

#[test]
fn a_bad_placeholder_is_refused_before_the_program_starts() {
    let out = wavemeter(["run", "-o", "%hostnme%", "--", "echo", "started"]).finish();
    out.assert_code(2)
        .assert_stderr("unknown placeholder `hostnme`");
    assert_eq!(out.stdout, "");
}

/// Rank r launches 100 * (r + 1) times, and once more to warm up.
fn unequal_ranks(rank_variable: &str) -> [String; 3] {
    let storm = c_program("launch_storm.c");
    let script = format!(
        "exec '{}' $((100 * (${rank_variable} + 1))) 1",
        storm.display()
    );
    ["sh".into(), "-c".into(), script]
}

#[test]
fn mpirun_gives_one_run_one_summary_and_one_trace() {
    let only_this_machine = "--host localhost:4 --mca plm isolated --mca oob_tcp_if_include lo \
                             --mca btl self,vader --bind-to none";
    let out = Run::pocl(tool("mpirun"))
        .args(only_this_machine.split(' '))
        .args(
            rustix::process::geteuid()
                .is_root()
                .then_some("--allow-run-as-root"),
        )
        .args(["-n", "4"])
        .arg(artifact("wavemeter"))
        .args(["run", "-d", "out", "--"])
        .args(unequal_ranks("OMPI_COMM_WORLD_RANK"))
        .succeed();
    assert_eq!(out.stderr.matches("ledger:").count(), 1, "{out}");
    out.assert_stderr("4 ranks").assert_stderr("Of slowest");
    let entries = |folder| std::fs::read_dir(out.folder.join(folder)).unwrap().count();
    assert_eq!((entries("out"), entries("out/run-0001/pass-1")), (1, 4));

    let report = out.report();
    assert_eq!(report.ledger, Ledger::complete(1008));
    let calls = [0, 1, 2, 3].map(|rank| &report.json["ranks"][rank]["kernel_calls"]);
    assert_eq!(calls, [101, 201, 301, 401]);
    let trace = Trace::of(&out.folder, "out");
    assert_eq!(trace.pids.len(), 4);
    let ticks = trace.named("tick");
    assert_eq!(
        ticks
            .iter()
            .filter(|tick| tick.track.contains("rank 2 "))
            .count(),
        301
    );
}

#[test]
fn slurm_tasks_share_a_run_for_each_step_and_may_export_their_own_part() {
    let folder = Folder::new();
    for (step, task) in [("0", "1"), ("1", "0"), ("0", "0")] {
        let out = wavemeter([
            "run",
            "-d",
            "job%j",
            "-f",
            "json",
            "-o",
            "%q{SLURM_STEP_ID}.%r",
            "--",
        ])
        .args(unequal_ranks("SLURM_PROCID"))
        .env("SLURM_JOB_ID", "77")
        .env("SLURM_STEP_ID", step)
        .env("SLURM_PROCID", task)
        .env("SLURM_NTASKS", "2")
        .in_folder(&folder)
        .succeed();
        // A task that is alone cannot know that the other will still come, and sums up too.
        let completes_the_step = (step, task) == ("0", "0");
        out.assert_stderr("ledger:");
        assert_eq!(
            out.stderr.contains("recorded nothing"),
            !completes_the_step,
            "{out}"
        );
    }
    assert_eq!(folder.report("job77/run-0001").kernel("tick").calls, 302);
    folder
        .report("job77")
        .assert_warns("of 2 ranks, these recorded nothing: 1");
    let own = wavemeter_tests::Report::parse(&folder.read("job77/0.0_results.json"));
    assert_eq!((own.kernel("tick").calls, own.warnings.len()), (101, 0));
}
