//! Whether this machine's NVIDIA GPUs can count. It runs in a child process, as it loads CUPTI.

use super::survey::mapped_file;
use super::{Finding, Verdict};
use wavemeter_perfcounters::nvidia::{Gpu, Obstacle};

const SUBJECT: &str = "NVIDIA GPU";

pub fn findings() -> Vec<Finding> {
    let finding = |gpu: &Gpu| match gpu.chip() {
        Ok(chip) => {
            let text = format!(
                "{} ({}) can count\n{}",
                gpu.name,
                chip.arch(),
                mapped_file("libcupti")
            );
            Verdict::Ok.of(SUBJECT, text)
        }
        // Tracing needs none of this, so only a CUPTI that is there and fails is a fault.
        Err(obstacle) => {
            let is_fault = matches!(obstacle, Obstacle::Call { .. });
            let verdict = if is_fault {
                Verdict::Fail
            } else {
                Verdict::Note
            };
            let text = format!("{} cannot count: {obstacle}", gpu.name);
            match text.split_once("; ") {
                Some((cause, remedy)) => verdict.of(SUBJECT, cause).fix(remedy),
                None => verdict.of(SUBJECT, text),
            }
        }
    };
    match &Gpu::all()[..] {
        [] => vec![Verdict::Note.of(
            SUBJECT,
            "cannot count: libcuda.so.1 does not load, or offers no GPU",
        )],
        gpus => gpus.iter().map(finding).collect(),
    }
}
