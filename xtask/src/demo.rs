//! Profiles one real program twice: on the CPU, and on AMD's runtime over a simulated GPU.

use crate::shell::{Execute, cargo, command, step, target};
use crate::{Result, setup};

const PROGRAM: &str = "clpeak --kernel-latency";

pub fn run() -> Result {
    setup::packages("demo")?;
    step("Building");
    cargo("build --locked --workspace").run()?;
    let wavemeter = target("debug/wavemeter");

    let job = format!("run -- {PROGRAM}");
    step(&format!(
        "Real values, from PoCL on this CPU: wavemeter {job}"
    ));
    let mut on_cpu = command(&wavemeter);
    on_cpu.env("OCL_ICD_VENDORS", "/etc/OpenCL/vendors/pocl.icd");
    on_cpu.args(job.split(' ')).run()?;

    step("Preparing AMD's runtime");
    let stack = setup::sysroots(&["rocm7"]).or_else(|_| setup::sysroots(&["forky"]))?[0];
    let simulator = format!("--stack {stack} --gpu gfx1200 --");
    let job = format!("run --pmc SQ_WAVES L2CacheHit -- {PROGRAM}");
    step(&format!(
        "Simulated values: wavemeter-sim {simulator} wavemeter {job}"
    ));
    command(target("debug/wavemeter-sim"))
        .args(simulator.split(' '))
        .arg(wavemeter)
        .args(job.split(' '))
        .run()
}
