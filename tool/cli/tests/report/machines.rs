//! Jobs on several machines and devices: their clocks, and `--rank`, `--pid` and `--device`.

use crate::slices::sliced;
use crate::{Made, Writer, assert_has, csv, json, succeed, wavemeter};
use serde_json::{Value, json};
use wavemeter_analysis::Run;
use wavemeter_recording::folder::NewRun;
use wavemeter_recording::*;

const MS: u64 = 1_000_000;

/// Two ranks on two machines that run for 100 ms. The second machine's clock is `ahead`, and its
/// rank was in truth started `late`. Each runs `kernel` ten times, and both end each one together.
fn job(kernel: &str, ahead: u64, late: u64) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let (start, wall_clock) = (HostTime::now().0, unix_ns());
    for (number, ahead, late) in [(0, 0, 0), (1, ahead, late)] {
        let (rank, host) = (
            Rank {
                rank: number,
                size: 2,
            },
            format!("node{number}"),
        );
        let job = Job {
            key: "job".into(),
            rank,
        };
        let run = NewRun::create(folder.path(), Some(&job)).unwrap();
        let pass = Pass {
            exit: Some(Exit::Code(0)),
            wall_ns: 100 * MS - late,
        };
        let manifest = Manifest {
            host: host.clone(),
            rank: Some(rank),
            started_unix_ns: wall_clock + ahead + late,
            passes: vec![pass],
            ..Manifest::default()
        };
        run.write_manifest(&manifest).unwrap();
        let started = HostTime(start + ahead + late);
        let process = Process {
            host,
            rank: Some(rank),
            started,
            ..Process::default()
        };
        let mut writer = Writer::of(&run.pass(1).unwrap(), &process);
        writer.now = started.0 + MS;
        writer.launch(kernel, 64, [40 * MS - late]);
        writer.launch(kernel, 64, (1..10).map(|step| step * MS));
    }
    folder
}

/// When each rank's last kernel ends, from the run's start.
fn ends(run: &Run) -> [u64; 2] {
    let mut ends = [0; 2];
    let read = run.read(|context, event| {
        if let wavemeter_analysis::Event::Command(command) = event
            && let wavemeter_analysis::Status::Timed { span, .. } = command.status
        {
            ends[context.source.file.rank().unwrap() as usize] = span.end - run.start();
        }
        Ok::<_, wavemeter_analysis::Error>(())
    });
    read.map(|_| ends).unwrap()
}

#[test]
fn machines_are_aligned_by_their_collectives() {
    // The smaller difference is one that the job's start and end could not show.
    for ahead in [3000 * MS, 20 * MS] {
        let folder = job("_Z21ncclDevKernel_Genericv", ahead, 30 * MS);
        let run = Run::open(folder.path()).unwrap();
        let [first, second] = ends(&run);
        assert!(run.warnings.is_empty());
        assert_eq!(first, second);
        // The first machine is busy for 85 ms, and the second for the last 55 of those.
        let time = &json(folder.path().to_str().unwrap())["time"];
        let busy = json!([time["any_device_busy_ns"], time["device_busy_ns"]]);
        assert_eq!(busy, json!([85 * MS, 70 * MS]));
        assert!((run.end().unwrap() - run.start()).abs_diff(100 * MS) < 10 * MS);
    }
}

#[test]
fn without_collectives_a_wrong_clock_is_named_and_invents_no_gap() {
    let folder = job("k", 3000 * MS, 0);
    let report = json(folder.path().to_str().unwrap());
    assert_has(&report["warnings"], "node1 3.00 s ahead");
    assert!(report["time"]["wall_ns"].as_u64().unwrap() < 110 * MS);
    assert!(!report["findings"].to_string().contains("idle-gap"));

    let late = job("k", 0, 30 * MS);
    let run = Run::open(late.path()).unwrap();
    assert!(run.warnings.is_empty());
}

/// Rank N has pid `first_pid` + N, and launches N + 1 kernels of `ns`. Rank 1 also uses a second GPU.
fn two_ranks(first_pid: u32, ns: u64) -> Made {
    let made = Made::plain();
    for rank in 0..2 {
        let mut process = made.process(1, first_pid + rank, Some(Rank { rank, size: 2 }));
        process.launch("both", 64, vec![ns; rank as usize + 1]);
        if rank == 1 {
            let device = process.recorder.device(&Device {
                node: Some(2),
                ..Device::default()
            });
            process.queue = process.recorder.queue(&Queue {
                device,
                ..Queue::default()
            });
            process.launch("second", 64, [7]);
        }
    }
    made
}

fn calls(report: &Value) -> Value {
    let kernels = report["kernels"].as_array().unwrap().iter();
    kernels
        .map(|it| (it["name"].as_str().unwrap(), it["calls"].clone()))
        .collect()
}

#[test]
fn a_rank_a_process_or_a_device_is_sliced_out() {
    let made = two_ranks(10, 100);
    for (flags, expected) in [
        ("--rank 0", json!({"both": 1})),
        ("--pid 11", json!({"both": 2, "second": 1})),
        ("--device 0", json!({"both": 3})),
        ("--rank 1 --device 1", json!({"second": 1})),
    ] {
        let report = sliced(made.path(), flags);
        assert_eq!(calls(&report), expected, "{flags}");
        assert_eq!(
            json!([report["run"]["slice"], report["warnings"]]),
            json!([flags, []])
        );
    }
    let folder = made.folder.path().join("csv");
    succeed(&[
        "report",
        made.path(),
        "-f",
        "csv",
        "-o",
        folder.to_str().unwrap(),
        "--device",
        "1",
    ]);
    assert_eq!(csv(&folder, "kernel_trace").len(), 2);
    let refused = wavemeter(&["report", made.path(), "--rank", "5"], &[]);
    assert_has(refused.stderr, "has rank 5; there are 0, 1");
}

#[test]
fn diff_compares_a_rank_or_a_process_with_its_counterpart() {
    let (old, new) = (two_ranks(10, 100), two_ranks(20, 300));
    for flag in [
        ["--rank", "0"],
        ["--pid", "10"],
        ["--pid", "20"],
        ["--device", "0"],
    ] {
        let diff = succeed(&["diff", old.path(), new.path(), flag[0], flag[1]]).stdout;
        assert_has(&diff, "+200");
        assert!(!diff.contains("second"), "{diff}");
    }
}
