//! Jobs on several machines and devices: their clocks, and `--rank`, `--pid` and `--device`.

use crate::slices::sliced;
use crate::{Made, Writer, assert_has, csv, json, succeed, wavemeter};
use serde_json::{Value, json};
use wavemeter_analysis::Run;
use wavemeter_recording::folder::NewRun;
use wavemeter_recording::*;

const MS: u64 = 1_000_000;

/// A job with one rank on each machine.
struct Cluster {
    folder: tempfile::TempDir,
    size: u32,
    /// By the two clocks, a while ago.
    start: [u64; 2],
}

impl Cluster {
    fn new(size: u32) -> Self {
        // The thread may lose its core between the readings, but hardly each time.
        let read = |_| [HostTime::now().0, unix_ns(), HostTime::now().0];
        let [start, wall_clock, _] = (0..9).map(read).min_by_key(|it| it[2] - it[0]).unwrap();
        Self {
            folder: tempfile::tempdir().unwrap(),
            size,
            start: [start, wall_clock],
        }
    }

    /// By its machine's clocks, the rank starts `after` the job. It runs for `wall_ns`.
    fn rank(&self, rank: u32, after: u64, wall_ns: u64) -> Writer {
        let (size, host) = (self.size, format!("node{rank}"));
        let (key, rank) = ("job".into(), Rank { rank, size });
        let run = NewRun::create(self.folder.path(), Some(&Job { key, rank })).unwrap();
        let exit = Some(Exit::Code(0));
        let manifest = Manifest {
            host: host.clone(),
            rank: Some(rank),
            started_unix_ns: self.start[1] + after,
            passes: vec![Pass { exit, wall_ns }],
            ..Manifest::default()
        };
        run.write_manifest(&manifest).unwrap();
        let process = Process {
            host,
            rank: Some(rank),
            started: HostTime(self.start[0] + after),
            ..Process::default()
        };
        let mut writer = Writer::of(&run.pass(1).unwrap(), &process);
        writer.now = process.started.0 + MS;
        writer
    }
}

/// Two ranks that run for 100 ms. The second machine's clock is `ahead`, and its rank was in truth
/// started `late`. Each runs `kernel` ten times, and both end each one together.
fn job(kernel: &str, ahead: u64, late: u64) -> tempfile::TempDir {
    let cluster = Cluster::new(2);
    for (number, ahead, late) in [(0, 0, 0), (1, ahead, late)] {
        let mut writer = cluster.rank(number, ahead + late, 100 * MS - late);
        writer.launch(kernel, 64, [40 * MS - late]);
        writer.launch(kernel, 64, (1..10).map(|step| step * MS));
    }
    cluster.folder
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

/// There are more machines than are walked apart, and more steps than are sorted in memory.
#[test]
fn no_figure_of_machines_that_are_not_aligned_depends_on_their_clocks() {
    let clocks: [fn(u64) -> u64; 3] = [|_| 0, |n| n % 3 * 3000 * MS, |n| n * 70 * MS];
    for ahead in clocks {
        let cluster = Cluster::new(11);
        for n in 0..11 {
            // Rank N runs for 1 + N/10 s. It is busy for 20(N + 1) ms, after 100N ms.
            let mut writer = cluster.rank(n as u32, ahead(n), (1000 + 100 * n) * MS);
            let function = Function::new("clFinish", Api::OpenCl, Class::Wait);
            writer.recorder.function(&function);
            writer.now += 100 * n * MS;
            writer.launch(&format!("k{n}"), 64, [10_000 * (n + 1); 2000]);
        }
        let report = json(cluster.folder.path().to_str().unwrap());
        let ms = |ns: &Value| (ns.as_u64().unwrap() + MS / 2) / MS;
        let (time, idle) = (&report["time"], &report["time"]["idle_ns"]);
        let sums = ["wall_ns", "any_device_busy_ns", "device_busy_ns"].map(|it| ms(&time[it]));
        assert_eq!(sums, [2000, 220, 120]);
        // The mean machine is left out of a quarter of the run, wherever that lies.
        assert_eq!(ms(&idle["wait"]), 500);
        assert_eq!(ms(&idle["startup"]) + ms(&idle["program"]), 1380);
        let kernels = report["kernels"].as_array().unwrap();
        let critical = Vec::from_iter(kernels.iter().map(|it| ms(&it["critical_ns"])));
        assert_eq!(critical, [220, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]);
        assert_eq!(
            report["run"]["unaligned_machines"]
                .as_array()
                .unwrap()
                .len(),
            11
        );
    }
}

/// Of rank 0's hundred collectives of 1 ms, in which it waits for rank 1, one in ten is timed.
#[test]
fn collectives_that_were_only_counted_are_communication_too() {
    let made = Made::plain();
    for (rank, [kernel, collective]) in [[MS, MS], [2 * MS, 1]].into_iter().enumerate() {
        let (rank, size) = (rank as u32, 2);
        let mut writer = made.process(1, 10 + rank, Some(Rank { rank, size }));
        for step in 0..100 {
            writer.launch("step", 64, [kernel]);
            let shape = Shape {
                kind: Kind::KERNEL,
                name: writer.recorder.name(b"ncclDevKernel_Generic"),
                queue: writer.queue,
                period: 10,
                ..Shape::default()
            };
            let (recorder, start) = (&writer.recorder, DeviceTime(writer.now));
            writer.now += collective;
            let command = Command {
                shape,
                ..Command::default()
            };
            match step % 10 {
                9 => recorder.completed(&command, &[], start, DeviceTime(writer.now)),
                _ => recorder.untimed_tally(&shape, None).unwrap().add(1),
            }
        }
    }
    let report = json(made.path());
    assert_eq!(report["ranks"][0]["kernel_ns"], 100 * MS);
    let finding = &report["findings"][0];
    assert_eq!(finding["subject"], "rank 1");
    let waiting = &report["time"]["communication"]["waiting_ns"];
    let ms = [&finding["gain_ns"], waiting].map(|it| it.as_u64().unwrap().div_ceil(MS));
    assert_eq!(ms, [100, 50]);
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
