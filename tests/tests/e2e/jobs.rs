//! Parallel jobs whose ranks die, never start, or share a folder with another job.

use rustix::thread::{CpuSet, sched_getcpu, sched_setaffinity};
use wavemeter_tests::{
    Compile, Folder, Outcome, Report, Run, artifact, c_program, tool, wait_until,
};

/// Three ranks of `source` under `mpi`, which is `openmpi` or `mpich`. Each is started by `wrapper`.
fn launcher(mpi: &str, wrapper: &[&str], source: &str) -> Run {
    let program = Compile::new(source).compiler(&format!("mpicc.{mpi}"));
    let is_root = rustix::process::geteuid().is_root();
    let only_this_machine = match mpi {
        "openmpi" => {
            "--host localhost:3 --mca plm isolated --mca oob_tcp_if_include lo --mca btl self,vader --bind-to none"
        }
        _ => "-launcher fork -hosts localhost",
    };
    Run::pocl(tool(&format!("mpirun.{mpi}")))
        .args(only_this_machine.split(' '))
        .args((is_root && mpi == "openmpi").then_some("--allow-run-as-root"))
        .env("UCX_TLS", "self,sm")
        .args(["-n", "3"])
        .args(wrapper)
        .arg(artifact("wavemeter"))
        .args("run -d out -f json -o job --".split(' '))
        .arg(program.args(["-lOpenCL"]).program())
}

fn mpirun(mpi: &str, ending: &str) -> Outcome {
    launcher(mpi, &[], "mpi_ranks.c").arg(ending).finish()
}

/// The truth is what the ranks measured in the same run, so a busy machine changes both sides.
fn assert_rank_1_is_late(out: &Outcome) {
    let parse = |line: &str| line.parse::<serde_json::Value>().unwrap();
    let ranks = Vec::from_iter(out.stdout.lines().map(parse));
    let sum = |key| ranks.iter().filter_map(|it| it[key].as_f64()).sum::<f64>();
    let report = out.report().json;
    let findings = report["findings"].as_array().unwrap();
    let late = findings.iter().find(|it| it["code"] == "imbalance");
    let late = late.unwrap_or_else(|| panic!("{out}"));
    assert_eq!(late["subject"], "rank 1");
    assert_eq!(late["site"]["function"], "write_log");
    let communication = &report["time"]["communication"]["total_ns"];
    for (said, truth) in [
        (&late["gain_ns"], sum("log_ns")),
        (
            &report["ranks"][1]["work_ns"],
            ranks.iter().find(|it| it["rank"] == 1).unwrap()["loop_ns"]
                .as_f64()
                .unwrap(),
        ),
        (communication, sum("mpi_ns") / 3.0),
    ] {
        assert!((said.as_f64().unwrap() / truth - 1.0).abs() < 0.25, "{out}");
    }
}

#[test]
fn the_rank_that_the_others_wait_for_in_mpi_is_named_with_its_function_and_gain() {
    let job = launcher("openmpi", &[], "mpi_straggler.c");
    assert_rank_1_is_late(&job.args(["9", "1", "300"]).succeed());
}

#[test]
fn a_machine_whose_clock_is_ahead_neither_lengthens_the_job_nor_hides_its_late_rank() {
    let elsewhere = r#"[ $OMPI_COMM_WORLD_RANK = 2 ] || exec "$@"
        exec unshare --map-current-user --keep-caps --uts \
            sh -c 'hostname other && LD_PRELOAD=$AHEAD exec "$@"' sh "$@""#;
    let ahead = Compile::new("wall_clock_ahead.c").args(["-Wl,-z,norelro,-z,noseparate-code"]);
    let out = launcher("openmpi", &["sh", "-c", elsewhere, "sh"], "mpi_straggler.c")
        .args(["9", "1", "300"])
        .env("AHEAD", ahead.library())
        .env("OMPI_MCA_btl_vader_single_copy_mechanism", "none")
        .succeed();
    out.assert_stderr("2 machines, not aligned");
    assert_rank_1_is_late(&out);
    assert_same_on_one_core(&out.folder);
    let report = out.report();
    report.assert_warns("s ahead)");
    // The second is the longest that one launcher measured.
    let [job, rank] = ["time", "run"].map(|it| report.json[it]["wall_ns"].as_u64().unwrap());
    assert!((rank..rank + 1_500_000_000).contains(&job), "{out}");
}

/// With one core, nothing is read or walked on another thread.
fn assert_same_on_one_core(folder: &Folder) {
    let on_all = folder.report("out").json;
    let on_one = || {
        let mut core = CpuSet::new();
        core.set(sched_getcpu());
        sched_setaffinity(None, &core).unwrap();
        folder.report("out").json
    };
    let on_one = std::thread::scope(|scope| scope.spawn(on_one).join().unwrap());
    assert!(on_one == on_all, "{on_one:#}\n{on_all:#}");
}

/// There are more machines than are walked apart, and more steps than are sorted in memory.
#[test]
fn the_report_of_a_large_job_does_not_depend_on_the_number_of_cores() {
    let job = Run::new(artifact("examples/synthesize_job")).args(["out", "80", "600", "77"]);
    let out = job.succeed();
    assert_eq!(
        out.folder.report("out").json["findings"][0]["subject"],
        "rank 77"
    );
    assert_same_on_one_core(&out.folder);
}

/// The export may come from the deputy, after the launcher has returned.
fn exported_calls(out: &Outcome) -> u64 {
    wait_until("the export", || {
        out.folder.join("out/job_results.json").exists()
    });
    Report::parse(&out.folder.read("out/job_results.json"))
        .kernel("tick")
        .calls
}

#[test]
fn a_rank_that_dies_costs_neither_the_summary_nor_the_exports() {
    for (mpi, ending) in [("openmpi", "dies"), ("mpich", "dies"), ("mpich", "lives")] {
        let out = mpirun(mpi, ending);
        assert_eq!(out.stderr.matches("ledger:").count(), 1, "{out}");
        assert_eq!(
            out.stderr.contains("rank 1 was killed by signal 9"),
            ending == "dies",
            "{out}"
        );
        assert_eq!(exported_calls(&out), 30);
    }
}

#[test]
fn a_job_that_is_killed_whole_is_still_summed_up() {
    for mpi in ["openmpi", "mpich"] {
        let out = mpirun(mpi, "aborts");
        assert_eq!(exported_calls(&out), 30);
        let summary = || std::fs::read_to_string(out.folder.join("out/run-0001/summary.txt"));
        wait_until("the summary", || {
            out.stderr.contains("ledger:") || summary().is_ok_and(|text| text.contains("ledger:"))
        });
    }
}

/// Starts these ranks of three at once, with nothing but their numbers to go by.
fn nameless_job(folder: &Folder, launches: u32, ranks: &str) -> Run {
    let script =
        r#"for r in $RANKS; do PMI_RANK=$r PMI_SIZE=3 "$0" run -d out -- "$1" $2 1 & done; wait"#;
    let job = Run::pocl("sh")
        .args(["-c", script])
        .env("RANKS", ranks)
        .in_folder(folder);
    job.arg(artifact("wavemeter"))
        .arg(c_program("launch_storm.c"))
        .arg(launches.to_string())
}

#[test]
fn a_rank_that_never_starts_leaves_no_place_for_the_next_job() {
    let folder = Folder::new();
    for (launches, ranks, calls) in [(1, "0 1", 4), (1, "0 1 2", 6), (50, "0 1 2", 153)] {
        let out = nameless_job(&folder, launches, ranks).succeed();
        assert_eq!(out.stderr.matches("ledger:").count(), 1, "{out}");
        assert_eq!(
            out.stderr.contains("recorded nothing: 2"),
            ranks == "0 1",
            "{out}"
        );
        assert_eq!(folder.report("out").kernel("tick").calls, calls);
    }
}

#[test]
fn two_jobs_at_once_stay_apart() {
    let folder = Folder::new();
    let jobs = [(9, "0 1 2"), (99, "2 1 0")]
        .map(|(launches, ranks)| nameless_job(&folder, launches, ranks).spawn());
    jobs.into_iter()
        .for_each(|job| _ = job.finish().assert_code(0));
    let mut calls =
        ["out/run-0001", "out/run-0002"].map(|run| folder.report(run).kernel("tick").calls);
    calls.sort();
    assert_eq!(calls, [30, 300]);
}

/// A script in which `rank N PROGRAM...` is a rank of `$SIZE` as `srun torchrun` starts it.
fn torchrun(size: usize, flags: &str, script: &str) -> Run {
    let rank =
        r#"rank() { r=$1; shift; RANK=$r LOCAL_RANK=$r $UNDER "$W" run -d out $FLAGS -- "$@"; }"#;
    let job = Run::pocl("sh").args(["-c", &format!("{rank}\n{script}")]);
    let slurm = [
        ("SLURM_STEP_ID", "0"),
        ("SLURM_PROCID", "0"),
        ("SLURM_NTASKS", "1"),
    ];
    (slurm
        .into_iter()
        .fold(job, |job, (name, value)| job.env(name, value)))
    .env("TORCHELASTIC_RUN_ID", "none")
    .env("WORLD_SIZE", size.to_string())
    .env("FLAGS", flags)
    .env("W", artifact("wavemeter"))
    .env("APP", c_program("launch_storm.c"))
}

fn files(out: &Outcome, pattern: &str) -> Vec<String> {
    let find = Run::new("find").args(["out", "-type", "f", "-name", pattern]);
    let found = find.in_folder(&out.folder).succeed().stdout;
    found.lines().map(String::from).collect()
}

#[test]
fn torchruns_ranks_share_a_run_and_export_their_own_parts() {
    let script = r#"for r in 0 1 2; do rank $r "$APP" 1$r 1 & done; wait"#;
    let out = torchrun(3, "-f json -o r%rank%", script).succeed();
    assert_eq!(out.stderr.matches("ledger:").count(), 1, "{out}");
    for rank in 0..3 {
        let own = Report::parse(&out.folder.read(format!("out/r{rank}_results.json")));
        assert_eq!(own.kernel("tick").calls, 11 + rank);
    }
    assert_eq!(out.report().kernel("tick").calls, 36);
}

#[test]
fn a_rank_that_starts_late_replaces_the_exports_of_the_others() {
    let out = torchrun(2, "-f json", r#"rank 0 "$APP" 1 1; rank 1 "$APP" 10 1"#).succeed();
    let exports = files(&out, "*_results.json");
    assert_eq!(exports.len(), 1, "{exports:?}");
    let report = Report::parse(&out.folder.read(&exports[0]));
    assert_eq!(report.kernel("tick").calls, 13);
}

#[test]
fn a_rank_whose_program_cannot_start_is_not_called_running() {
    let out = torchrun(2, "", r#"rank 0 "$APP" 1 1 & rank 1 ./missing; wait"#).succeed();
    let report = out.report();
    report.assert_warns("rank 1 cannot start ./missing");
    assert!(
        !report.warnings.concat().contains("still running"),
        "{:?}",
        report.warnings
    );
}

#[test]
fn a_jobs_calls_on_its_directory_and_its_files_grow_no_faster_than_its_ranks() {
    // Each rank ends once all have started.
    let script = r#"mkfifo go; for r in $(seq 0 $((WORLD_SIZE - 1))); do
            UNDER="strace -o calls-$r -e trace=%file" rank $r sh -c "exec 3<>go; : >up-$r; read _ <&3" &
            until test -e up-$r; do sleep 0.01; done
        done; seq $WORLD_SIZE >go; wait; cat calls-* | grep -c /out/run-"#;
    tool("strace");
    let [few, many] = [4, 16].map(|size| {
        let out = torchrun(size, "", script).succeed();
        let calls: usize = out.stdout.trim().parse().unwrap();
        // Beside its samples, a rank leaves only what its processes record.
        (
            calls / size,
            files(&out, "*").len() - files(&out, "*.wms").len(),
        )
    });
    assert!(many.0 <= few.0 + 5 && many.1 == few.1, "{few:?} {many:?}");
}
