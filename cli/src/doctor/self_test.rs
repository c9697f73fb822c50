//! Profiles a kernel whose wave count is known, through the same commands that a user types.

use super::survey::{self, DeviceInfo};
use super::{Finding, Verdict, call_self};
use crate::gpus::Gpu;
use anyhow::{Context as _, Result, anyhow, ensure};
use opencl3::command_queue::CommandQueue;
use opencl3::context::Context;
use opencl3::kernel::{ExecuteKernel, Kernel};
use opencl3::program::Program;
use serde_json::Value;
use wavemeter_metrics::Catalogue;
use wavemeter_perfcounters::cpu;

const KERNEL: &str = "wavemeter_self_test";
const LAUNCHES: u64 = 3;
const WORK_ITEMS: usize = 16384;
const WORK_GROUP: usize = 64;
const WAVE_SIZE_LABEL: &str = "wave size ";
const CPU_COUNTER: &str = "task-clock";

/// The profiled program. It prints the wave size that the compiler chose, so the expected count
/// owes nothing to our own code.
pub fn workload(index: usize) -> Result<()> {
    let (_, device) = *survey::devices()?
        .get(index)
        .context("the device has gone")?;
    let context = Context::from_device(&device)?;
    let queue = CommandQueue::create_default(&context, 0)?;
    let source = format!("kernel void {KERNEL}() {{}}");
    let program = Program::create_and_build_from_source(&context, &source, "");
    let program = program.map_err(|log| anyhow!("the test kernel does not build: {log}"))?;
    let kernel = Kernel::create(&program, KERNEL)?;
    for _ in 0..LAUNCHES {
        let mut launch = ExecuteKernel::new(&kernel);
        launch
            .set_global_work_size(WORK_ITEMS)
            .set_local_work_size(WORK_GROUP);
        // SAFETY: the kernel takes no arguments and touches no memory.
        unsafe { launch.enqueue_nd_range(&queue) }?;
    }
    queue.finish()?;
    println!(
        "{WAVE_SIZE_LABEL}{}",
        kernel.get_work_group_size_multiple(device.id())?
    );
    Ok(())
}

fn counts_waves(arch: &str) -> bool {
    Catalogue::new(arch).is_some_and(|catalogue| catalogue.lookup("SQ_WAVES").is_ok())
}

/// The GPUs that could count, but that OpenCL does not offer to the test.
pub fn out_of_reach(gpus: &[Gpu], devices: &[DeviceInfo]) -> Vec<Finding> {
    let offered = |gpu: &Gpu| {
        devices
            .iter()
            .any(|device| device.amd_arch.as_ref() == Some(&gpu.arch))
    };
    let wanted = |gpu: &Gpu| gpu.hidden_by.is_none() && counts_waves(&gpu.arch);
    let finding = |gpu: &Gpu| {
        let text = format!(
            "OpenCL does not offer {}: AMD's runtime is missing or older than this GPU",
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

pub fn run(index: usize, device: &DeviceInfo) -> Finding {
    match check(index, device) {
        Ok(result) => Verdict::Ok.of("self-test", format!("{}: {result}", device.name)),
        Err(error) => Verdict::Fail.of("self-test", format!("{}: {error:#}", device.name)),
    }
}

fn check(index: usize, device: &DeviceInfo) -> Result<String> {
    let has_waves = device.amd_arch.as_deref().is_some_and(counts_waves);
    let has_perf = device.is_cpu
        && cpu::EVENTS
            .iter()
            .any(|e| e.name == CPU_COUNTER && e.probe().is_ok());
    let counters: &[&str] = match (has_waves, has_perf) {
        (true, _) => &["--pmc", "SQ_WAVES", "GRBM_COUNT"],
        (_, true) => &["--pmc", CPU_COUNTER],
        _ => &[],
    };
    let (folder, this) = (tempfile::tempdir()?, std::env::current_exe()?);
    let output = call_self(|run| {
        run.args(["run", "-d"]).arg(folder.path()).args(counters);
        run.arg("--")
            .arg(this)
            .args(["doctor", "--workload", &index.to_string()])
    })?;
    let report = call_self(|report| {
        report
            .arg("report")
            .arg(folder.path())
            .args(["--format", "json"])
    })?;
    let report: Value = serde_json::from_str(&report)?;
    let list = |key: &str| report[key].as_array().into_iter().flatten();
    let warnings: String = list("warnings")
        .filter_map(Value::as_str)
        .map(|w| format!("\n{w}"))
        .collect();
    let kernel = list("kernels")
        .find(|kernel| kernel["name"] == KERNEL)
        .unwrap_or(&Value::Null);
    let counter = |name: &str| {
        let value = kernel["counters"][name].as_u64();
        value.with_context(|| format!("{name} was not collected{warnings}"))
    };

    let calls = kernel["calls"].as_u64().unwrap_or(0);
    ensure!(
        calls == LAUNCHES,
        "{calls} of {LAUNCHES} launches were traced{warnings}"
    );
    let mut result = format!("{calls} launches traced");
    if has_waves {
        let wave_size = output
            .lines()
            .find_map(|line| line.strip_prefix(WAVE_SIZE_LABEL)?.parse().ok());
        let wave_size: std::num::NonZeroU64 = wave_size.context("the runtime gave no wave size")?;
        let expected = LAUNCHES * WORK_ITEMS as u64 / wave_size;
        let (waves, cycles) = (counter("SQ_WAVES")?, counter("GRBM_COUNT")?);
        ensure!(
            waves == expected,
            "SQ_WAVES is {waves}, but {expected} waves of {wave_size} ran{warnings}"
        );
        ensure!(cycles > 0, "GRBM_COUNT is 0{warnings}");
        result += &format!(
            "\nSQ_WAVES is {waves}, as expected for waves of {wave_size}; GRBM_COUNT is {cycles}"
        );
    } else if has_perf {
        result += &format!("; {CPU_COUNTER} is {} ns", counter(CPU_COUNTER)?);
    } else {
        result += "; no counters to test on this device";
    }
    if report["simulated"] == true {
        result += " (simulated)";
    }
    Ok(result)
}
