//! Exact floating-point operations, from CUPTI's range profiler. The layouts are those of NVIDIA's
//! `cupti_range_profiler.h`.

use super::Launcher;
use super::driver::Handle;
use anyhow::Result;
use wavemeter_perfcounters::cupti_calls;
use wavemeter_perfcounters::nvidia::cupti::{self, Call, Names, Text};

/// Each instruction that is counted, with its operations. Half precision is left out, as one
/// instruction may work on one number or on two.
const INSTRUCTIONS: [(&str, f64); 6] = [
    ("fadd", 1.0),
    ("fmul", 1.0),
    ("ffma", 2.0),
    ("dadd", 1.0),
    ("dmul", 1.0),
    ("dfma", 2.0),
];
const RANGE_PROFILER: u32 = 0;
const AUTO_RANGE: u32 = 1;
const KERNEL_REPLAY: u32 = 2;

cupti_calls! {
    Enable = "cuptiRangeProfilerEnable" { context: Handle, profiler: Handle }
    ImageSize = "cuptiRangeProfilerGetCounterDataSize" {
        profiler: Handle, names: *const Text, count: usize, ranges: usize, nodes: u32, size: usize
    }
    ClearImage = "cuptiRangeProfilerCounterDataImageInitialize" {
        profiler: Handle, size: usize, image: *mut u8
    }
    SetConfig = "cuptiRangeProfilerSetConfig" {
        profiler: Handle, config_size: usize, config: *const u8, size: usize, image: *mut u8,
        range: u32, replay: u32, ranges: usize, levels: u16, first_level: u16, pass: usize,
        level: u16
    }
    Start = "cuptiRangeProfilerStart" { profiler: Handle }
    Stop = "cuptiRangeProfilerStop" { profiler: Handle, pass: usize, level: usize, is_done: u8 }
    Decode = "cuptiRangeProfilerDecodeData" { profiler: Handle, dropped: usize }
}

impl Launcher<'_> {
    /// The additions and multiplications of one launch, in single and double precision.
    pub fn count_flops(self) -> Result<u64> {
        let metrics = INSTRUCTIONS
            .map(|(it, _)| format!("smsp__sass_thread_inst_executed_op_{it}_pred_on.sum"));
        let (metrics, arch) = (
            Names::new(metrics.iter().map(String::as_str)),
            self.gpu.arch()?,
        );
        let (names, count) = (metrics.pointers.as_ptr(), INSTRUCTIONS.len());
        let (chip, mut values) = (
            Names::new([&*arch.to_uppercase()]),
            [0.0; INSTRUCTIONS.len()],
        );
        // SAFETY: each buffer has the size given with it. Those that CUPTI keeps are leaked.
        unsafe {
            let (kind, chip) = (RANGE_PROFILER, chip.pointers[0]);
            let object = cupti::OpenChip {
                kind,
                chip,
                ..Default::default()
            }
            .call()?
            .object;
            cupti::AddMetrics {
                object,
                names,
                count,
            }
            .call()?;
            let config_size = cupti::ConfigSize { object, size: 0 }.call()?.size;
            let config = vec![0; config_size].leak().as_mut_ptr();
            cupti::GetConfig {
                object,
                size: config_size,
                config,
            }
            .call()?;

            let profiler = Enable {
                context: self.context,
                ..Default::default()
            }
            .call()?
            .profiler;
            let size = ImageSize {
                profiler,
                names,
                count,
                ranges: 1,
                nodes: 1,
                size: 0,
            }
            .call()?
            .size;
            let image = vec![0; size].leak().as_mut_ptr();
            ClearImage {
                profiler,
                size,
                image,
            }
            .call()?;
            SetConfig {
                profiler,
                config_size,
                config,
                size,
                image,
                range: AUTO_RANGE,
                replay: KERNEL_REPLAY,
                ranges: 1,
                levels: 1,
                first_level: 1,
                pass: 0,
                level: 1,
            }
            .call()?;
            let kernel = self.load()?;
            self.restore()?;
            Start { profiler }.call()?;
            self.launch(kernel)?;
            Stop {
                profiler,
                ..Default::default()
            }
            .call()?;
            Decode {
                profiler,
                dropped: 0,
            }
            .call()?;
            let values = values.as_mut_ptr();
            cupti::Evaluate {
                object,
                image,
                size,
                index: 0,
                names,
                count,
                values,
            }
            .call()?;
        }
        let flops: f64 = values
            .iter()
            .zip(INSTRUCTIONS)
            .map(|(value, (_, each))| value * each)
            .sum();
        anyhow::ensure!(flops.is_finite(), "CUPTI gave no count");
        Ok(flops as u64)
    }
}
