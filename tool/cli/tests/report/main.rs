//! `report` and `diff` on recordings written here, so that every number is known beforehand.

mod diff;
mod executor;
mod files;
mod findings;
mod formats;
mod gains;
mod imbalance;
mod imports;
mod machines;
mod merging;
mod page;
mod partial;
mod plausibility;
mod problems;
mod runtimes;
mod sampled_time;
mod sampling;
mod script;
mod series;
mod slices;
mod time;
mod timing_cost;
mod variants;

use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command as Program;
use wavemeter_recording::folder::NewRun;
use wavemeter_recording::*;

/// It has every type of record; `library/recording/tests/recording/sample.rs` lists them.
const FIXTURE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../library/recording/tests/fixtures/version-1"
);

struct Printed {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

fn wavemeter(arguments: &[&str], environment: &[(&str, &str)]) -> Printed {
    let mut program = Program::new(env!("CARGO_BIN_EXE_wavemeter"));
    let output = program
        .args(arguments)
        .env_clear()
        .envs(environment.iter().copied())
        .output()
        .unwrap();
    Printed {
        code: output.status.code(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

#[track_caller]
fn succeed(arguments: &[&str]) -> Printed {
    let printed = wavemeter(arguments, &[]);
    assert_eq!(printed.code, Some(0), "{}", printed.stderr);
    printed
}

#[track_caller]
fn json(recording: &str) -> Value {
    serde_json::from_str(&succeed(&["report", recording, "--format", "json"]).stdout).unwrap()
}

#[track_caller]
fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

/// The lines of the one CSV file of `kind` in `folder`.
fn csv(folder: &Path, kind: &str) -> Vec<String> {
    let files = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut files = files.filter(|path| path.to_str().unwrap().ends_with(&format!("_{kind}.csv")));
    let text = std::fs::read_to_string(files.next().expect(kind)).unwrap();
    text.lines().map(String::from).collect()
}

/// A run in a folder of its own.
struct Made {
    folder: tempfile::TempDir,
    run: NewRun,
}

impl Made {
    /// `outputs` are what the manifest says was asked for.
    fn new(passes: usize, outputs: Value) -> Self {
        Self::on(String::new(), passes, outputs)
    }

    fn on(host: String, passes: usize, outputs: Value) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let run = NewRun::create(folder.path(), None).unwrap();
        let pass = Pass {
            exit: Some(Exit::Code(0)),
            wall_ns: 1,
        };
        let manifest = Manifest {
            counters: serde_json::json!({ "outputs": outputs }),
            passes: vec![pass; passes],
            host,
            ..Manifest::default()
        };
        run.write_manifest(&manifest).unwrap();
        Self { folder, run }
    }

    fn plain() -> Self {
        Self::new(1, serde_json::json!([]))
    }

    fn path(&self) -> &str {
        self.folder.path().to_str().unwrap()
    }

    /// Writes the CSV files, and returns their folder.
    fn csv(&self) -> PathBuf {
        let folder = self.folder.path().join("csv");
        succeed(&[
            "report",
            self.path(),
            "--format",
            "csv",
            "-o",
            folder.to_str().unwrap(),
        ]);
        folder
    }

    fn process(&self, pass: usize, pid: u32, rank: Option<Rank>) -> Writer {
        let process = Process {
            pid,
            rank,
            started: HostTime(pid.into()),
            ..Process::default()
        };
        Writer::of(&self.run.pass(pass).unwrap(), &process)
    }
}

struct Writer {
    recorder: Recorder,
    device: DeviceId,
    queue: QueueId,
    now: u64,
}

fn geometry(items: u64) -> Geometry {
    Geometry {
        grid: [items, 1, 1],
        workgroup: [64, 1, 1],
    }
}

impl Writer {
    fn of(folder: &Path, process: &Process) -> Self {
        let recorder = Recorder::create_for(folder, process).unwrap();
        let device = recorder.device(&Device {
            name: "GPU".into(),
            arch: "gfx942".into(),
            node: Some(1),
            properties: vec![("num_xcc".into(), 2)],
            ..Device::default()
        });
        let queue = recorder.queue(&Queue {
            device,
            ..Queue::default()
        });
        Self {
            recorder,
            device,
            queue,
            now: 1_000_000,
        }
    }

    /// Launches `kernel` once for each duration, back to back.
    fn launch(&mut self, kernel: &str, items: u64, durations: impl IntoIterator<Item = u64>) {
        let shape = Shape {
            kind: Kind::KERNEL,
            name: self.recorder.name(kernel.as_bytes()),
            queue: self.queue,
            geometry: geometry(items),
            ..Shape::default()
        };
        for duration in durations {
            let start = DeviceTime(self.now);
            self.now += duration;
            self.recorder.completed(
                &Command {
                    shape,
                    ..Command::default()
                },
                &[],
                start,
                DeviceTime(self.now),
            );
        }
    }

    /// Each counter has a pair of samples: one for each XCC.
    fn layout(&self, counters: &[&str]) -> LayoutId {
        let column = |name: &&str| LayoutCounter {
            name: name.to_string(),
            first_instance: 0,
            instances: 1,
            samples_per_instance: 2,
        };
        self.recorder.layout(&Layout {
            device: self.device,
            group: 0,
            counters: counters.iter().map(column).collect(),
        })
    }

    /// The samples of one launch.
    fn count(&self, kernel: &str, index: u64, launch: u64, counters: &[(&str, [u64; 2])]) {
        let layout = self.layout(&Vec::from_iter(counters.iter().map(|(name, _)| *name)));
        self.recorder.dispatch(&Dispatch {
            name: self.recorder.name(kernel.as_bytes()),
            device: self.device,
            index,
            launch,
            geometry: geometry(64),
            layout,
            samples: counters.iter().flat_map(|(_, samples)| *samples).collect(),
            ..Dispatch::default()
        });
    }
}
