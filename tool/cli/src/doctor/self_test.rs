//! Profiles the workload, whose waves and bytes are known, through the commands that a user types.

use super::survey::DeviceInfo;
use super::workload::{BYTES, COPY, EMPTY, LAUNCHES, WAVE_SIZE_LABEL, WORK_ITEMS};
use super::{Finding, Verdict, call_self};
use crate::gpus::Gpu;
use anyhow::{Context, Result, ensure};
use serde_json::Value;
use std::fs::File;
use std::path::Path;
use wavemeter_analysis::Run;
use wavemeter_metrics::Catalogue;
use wavemeter_perfcounters::cpu;
use wavemeter_recording::Fact;
use wavemeter_recording::reader::Reader;

const WARPS: &str = "sm__warps_launched.sum";
const CPU_COUNTER: &str = "task-clock";
const MIB: f64 = (1 << 20) as f64;
/// L2 may still hold a part of the upload, and other programs read memory too.
const READ_TOLERANCE: f64 = 0.25;

fn counts_waves(arch: &str) -> bool {
    Catalogue::new(arch).is_some_and(|catalogue| catalogue.lookup("SQ_WAVES").is_ok())
}

/// The GPUs that could count, but that no runtime offers to the test.
pub fn out_of_reach(gpus: &[Gpu], devices: &[DeviceInfo]) -> Vec<Finding> {
    let offered = |gpu: &Gpu| {
        devices
            .iter()
            .any(|device| device.amd_arch.as_ref() == Some(&gpu.arch))
    };
    let wanted = |gpu: &Gpu| gpu.hidden_by.is_none() && counts_waves(&gpu.arch);
    let finding = |gpu: &Gpu| {
        let text = format!(
            "OpenCL does not offer {}, nor does HIP: AMD's runtime is missing or older than this GPU",
            gpu.arch
        );
        Verdict::Fail
            .of("self-test", text)
            .fix("sudo apt install rocm-opencl-icd (in AMD's repository: rocm-opencl)")
    };
    gpus.iter()
        .filter(|gpu| wanted(gpu) && !offered(gpu))
        .map(finding)
        .collect()
}

/// What the test can count on a device.
#[derive(Clone, Copy, PartialEq)]
enum Counters {
    Amd,
    Nvidia,
    Cpu,
    None,
}

impl Counters {
    fn of(device: &DeviceInfo, gpus: &[Gpu]) -> Self {
        let arch = device.amd_arch.as_deref().unwrap_or_default();
        let is_refused = |gpu: &Gpu| gpu.arch == arch && gpu.firmware_refusal().is_some();
        let has_perf = |event: &cpu::PerfEvent| event.name == CPU_COUNTER && event.probe().is_ok();
        match () {
            () if device.is_nvidia => Self::Nvidia,
            () if counts_waves(arch) && !gpus.iter().any(is_refused) => Self::Amd,
            () if device.is_cpu && cpu::EVENTS.iter().any(has_perf) => Self::Cpu,
            () => Self::None,
        }
    }

    fn flags(self) -> &'static [&'static str] {
        match self {
            Self::Amd => &["--pmc", "SQ_WAVES", "GRBM_COUNT", "FETCH_SIZE"],
            Self::Nvidia => &["--pmc", WARPS],
            Self::Cpu => &["--pmc", CPU_COUNTER],
            Self::None => &[],
        }
    }
}

pub fn run(device: &DeviceInfo, gpus: &[Gpu]) -> Vec<Finding> {
    let counters = Counters::of(device, gpus);
    let check = || {
        let trial = Trial::run(device, counters)?;
        let mut text = format!("{}: {}", device.name, trial.launches(counters)?);
        if trial.is_simulated() {
            text += " (simulated)";
        }
        Ok(vec![
            Verdict::Ok.of("self-test", text),
            trial.copy(counters)?,
        ])
    };
    check().unwrap_or_else(|error: anyhow::Error| {
        vec![Verdict::Fail.of("self-test", format!("{}: {error:#}", device.name))]
    })
}

/// One profile of the workload.
struct Trial {
    /// What the workload printed.
    output: String,
    report: Value,
    /// The report's, each after a line break.
    warnings: String,
    /// The command or the library declined to count, and a warning says why.
    was_refused: bool,
}

fn was_refused(folder: &Path) -> Result<bool> {
    let run = Run::open(folder)?;
    let mut refused = run.selection.outputs.is_empty();
    for file in &run.files {
        let reader = Reader::new(File::open(&file.path)?)?;
        refused |= reader.header.has(Fact::CountersRefused);
    }
    Ok(refused)
}

impl Trial {
    fn run(device: &DeviceInfo, counters: Counters) -> Result<Self> {
        let (folder, this) = (tempfile::tempdir()?, std::env::current_exe()?);
        let (index, api) = (device.index.to_string(), format!("{:?}", device.api));
        let output = call_self(|run| {
            run.args(["run", "-d"])
                .arg(folder.path())
                .args(counters.flags());
            run.arg("--").arg(this);
            run.args(["doctor", "--workload", &index, "--api", &api.to_lowercase()])
        })?;
        let report = call_self(|report| {
            report
                .arg("report")
                .arg(folder.path())
                .args(["--format", "json"])
        })?;
        let report: Value = serde_json::from_str(&report)?;
        let warnings = items(&report["warnings"]).filter_map(Value::as_str);
        Ok(Self {
            output,
            was_refused: was_refused(folder.path())?,
            warnings: warnings.map(|warning| format!("\n{warning}")).collect(),
            report,
        })
    }

    fn is_simulated(&self) -> bool {
        self.report["simulated"] == true
    }

    fn kernel(&self, name: &str) -> &Value {
        let found = items(&self.report["kernels"]).find(|kernel| kernel["name"] == name);
        found.unwrap_or(&Value::Null)
    }

    fn value(&self, kernel: &str, name: &str) -> Result<f64> {
        let value = self.kernel(kernel)["counters"][name].as_f64();
        value.with_context(|| format!("{name} was not collected{}", self.warnings))
    }

    fn launches(&self, counters: Counters) -> Result<String> {
        let (counter, warnings) = (|name| self.value(EMPTY, name), &self.warnings);
        let calls = self.kernel(EMPTY)["calls"].as_u64().unwrap_or(0);
        ensure!(
            calls == LAUNCHES,
            "{calls} of {LAUNCHES} launches were traced{warnings}"
        );
        let work_items = LAUNCHES as f64 * WORK_ITEMS as f64;
        let counted = match counters {
            Counters::Amd => {
                let size = |line: &str| line.strip_prefix(WAVE_SIZE_LABEL)?.parse::<f64>().ok();
                let size = self.output.lines().find_map(size);
                let size = size.context("the runtime gave no wave size")?;
                let (waves, expected) = (counter("SQ_WAVES")?, work_items / size);
                ensure!(
                    waves == expected,
                    "SQ_WAVES is {waves}, but {expected} waves of {size} ran{warnings}"
                );
                let cycles = counter("GRBM_COUNT")?;
                ensure!(cycles > 0.0, "GRBM_COUNT is 0{warnings}");
                format!(
                    "\nSQ_WAVES is {waves}, as expected for waves of {size}; GRBM_COUNT is {cycles}"
                )
            }
            Counters::Nvidia if self.was_refused => "; no counters, for the reason above".into(),
            Counters::Cpu if self.was_refused => format!("; no counters{warnings}"),
            Counters::Nvidia => {
                let (warps, expected) = (counter(WARPS)?, work_items / 32.0);
                ensure!(
                    warps == expected,
                    "{WARPS} is {warps}, but {expected} warps ran{warnings}"
                );
                format!("\n{WARPS} is {warps}, as expected")
            }
            Counters::Cpu => format!("; {CPU_COUNTER} is {} ns", counter(CPU_COUNTER)?),
            Counters::None => "; no counters to test on this device".into(),
        };
        Ok(format!("{calls} launches traced{counted}"))
    }

    fn copy(&self, counters: Counters) -> Result<Finding> {
        let copies = items(&self.report["copies"]).filter_map(|kind| kind["bytes"].as_u64());
        let (uploaded, known) = (copies.sum::<u64>(), BYTES as f64 / MIB);
        ensure!(
            uploaded == BYTES as u64,
            "{uploaded} of {BYTES} uploaded bytes were traced{}",
            self.warnings
        );
        let mut text = format!("an upload of {known} MiB was traced");
        if counters != Counters::Amd {
            return Ok(Verdict::Ok.of("known copy", text));
        }
        let read = self.value(COPY, "FETCH_SIZE")? * 1024.0 / MIB;
        text += &format!("\nFETCH_SIZE is {read:.1} MiB for a kernel that reads those {known} MiB");
        let (verdict, comment) = match (read / known - 1.0).abs() <= READ_TOLERANCE {
            _ if self.is_simulated() => (Verdict::Note, " (simulated: no kernel is executed)"),
            true => (Verdict::Ok, ""),
            false => (
                Verdict::Fail,
                "\nif the GPU was idle, do not trust its memory counters",
            ),
        };
        Ok(verdict.of("known copy", text + comment))
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[test]
fn a_copy_that_reads_half_its_bytes_fails() {
    let verdict = |uploaded: usize, kib: f64| {
        let trial = Trial {
            output: String::new(),
            warnings: String::new(),
            was_refused: false,
            report: serde_json::json!({
                "copies": [{"bytes": uploaded}],
                "kernels": [{"name": COPY, "counters": {"FETCH_SIZE": kib}}],
            }),
        };
        trial
            .copy(Counters::Amd)
            .ok()
            .map(|finding| finding.verdict)
    };
    assert_eq!(verdict(BYTES, 65700.0), Some(Verdict::Ok));
    assert_eq!(verdict(BYTES, 32768.0), Some(Verdict::Fail));
    assert_eq!(verdict(0, 65536.0), None);
}
