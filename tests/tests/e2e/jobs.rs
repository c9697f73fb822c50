//! Parallel jobs whose ranks die, never start, or share a folder with another job.

use wavemeter_tests::{
    Compile, Folder, Outcome, Report, Run, artifact, c_program, tool, wait_until,
};

/// Three ranks under `mpi`, which is `openmpi` or `mpich`.
fn mpirun(mpi: &str, ending: &str) -> Outcome {
    let program = Compile::new("mpi_ranks.c").compiler(&format!("mpicc.{mpi}"));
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
        .arg(artifact("wavemeter"))
        .args("run -d out -f json -o job --".split(' '))
        .arg(program.args(["-lOpenCL"]).program())
        .arg(ending)
        .finish()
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
