//! CUPTI's PC sampling. The layouts are those of NVIDIA's `cupti_pcsampling.h`.

use super::Launcher;
use super::driver::Handle;
use crate::speedup::median;
use crate::worker::{Hit, Sampled};
use anyhow::{Result, ensure};
use std::collections::HashMap;
use std::ffi::c_char;
use std::ptr::{null, null_mut};
use wavemeter_perfcounters::cupti_calls;
use wavemeter_perfcounters::nvidia::cupti::{self, Call, Text};

/// Launches are repeated until the GPU has run for this long, or there are so many.
const WANTED_NS: u64 = 20_000_000;
const MOST_LAUNCHES: u64 = 200;
/// For each multiprocessor. The period is chosen to give about so many.
const WANTED_SAMPLES: u64 = 8192;
const STALL_PREFIX: &str = "smsp__pcsamp_warps_issue_stalled_";
const STALL_NAME_SIZE: usize = 128;

cupti_calls! {
    Enable = "cuptiPCSamplingEnable" { context: Handle }
    StallCount = "cuptiPCSamplingGetNumStallReasons" { context: Handle, count: *mut usize }
    StallNames = "cuptiPCSamplingGetStallReasons" {
        context: Handle, count: usize, indices: *mut u32, names: *mut *mut c_char
    }
    Configure = "cuptiPCSamplingSetConfigurationAttribute" {
        context: Handle, count: usize, attributes: *mut Attribute
    }
    Start = "cuptiPCSamplingStart" { context: Handle }
    Stop = "cuptiPCSamplingStop" { context: Handle }
    Fetch = "cuptiPCSamplingGetData" { context: Handle, data: *mut Data }
}

#[repr(C)]
pub struct Attribute {
    kind: u32,
    status: u32,
    value: [u64; 3],
}

#[repr(C)]
#[derive(Default)]
pub struct Data {
    size: usize,
    room: usize,
    samples: u64,
    dropped: u64,
    count: usize,
    remaining: usize,
    range: u64,
    instructions: *mut Instruction,
    other_kernels: u64,
    overflowed: u8,
}

#[repr(C)]
#[derive(Default)]
struct Instruction {
    size: usize,
    cubin_crc: u64,
    offset: u64,
    function_index: u32,
    padding: u32,
    function: Text,
    stall_count: usize,
    /// Each is a reason's index and its samples.
    stalls: *mut [u32; 2],
    correlation: u32,
}

#[repr(C)]
struct Correlation {
    size: usize,
    cubin: *const u8,
    function: Text,
    cubin_size: usize,
    line: u32,
    offset: u64,
    file: Text,
    directory: Text,
}

const _: () = assert!(
    size_of::<Attribute>() == 32
        && size_of::<Data>() == 80
        && size_of::<Instruction>() == 64
        && size_of::<Correlation>() == 64
);

impl Launcher<'_> {
    pub fn sample(self) -> Result<Sampled> {
        let (kernel, context) = (self.load()?, self.context);
        let times = (0..5).map(|_| self.restore().and_then(|()| self.launch(kernel)));
        let time_ns = median(times.collect::<Result<Vec<_>>>()?)
            .unwrap_or(0)
            .max(1);
        let launches = (WANTED_NS / time_ns).clamp(1, MOST_LAUNCHES);
        // The period is a power of two of cycles, and a cycle takes about a nanosecond.
        let period = (launches * time_ns / WANTED_SAMPLES)
            .max(1)
            .ilog2()
            .clamp(7, 31);

        // SAFETY: the structures are as in the header. The buffers are leaked, since CUPTI's
        // threads may use them until the process ends.
        unsafe {
            Enable { context }.call()?;
            let reasons = self.stall_reasons()?;
            let indices = Vec::from_iter(reasons.keys().copied()).leak();
            // An instruction has 16 bytes, so this is room for all of them.
            let instructions = (0..self.cubin.len() / 16 + 1024).map(|_| Instruction {
                size: size_of::<Instruction>(),
                stalls: vec![[0; 2]; reasons.len()].leak().as_mut_ptr(),
                ..Default::default()
            });
            let instructions = Vec::from_iter(instructions).leak();
            let data = Box::into_raw(Box::new(Data {
                size: size_of::<Data>(),
                room: instructions.len(),
                instructions: instructions.as_mut_ptr(),
                ..Default::default()
            }));
            let attribute = |kind, first, second| Attribute {
                kind,
                status: 0,
                value: [first, second, 0],
            };
            let mut attributes = [
                attribute(1, period.into(), 0), // SAMPLING_PERIOD
                attribute(2, indices.len() as u64, indices.as_ptr() as u64), // STALL_REASON
                attribute(5, 1, 0),             // COLLECTION_MODE: continuous
                attribute(6, 1, 0),             // ENABLE_START_STOP_CONTROL
                attribute(8, data as u64, 0),   // SAMPLING_DATA_BUFFER
            ];
            let (count, attributes) = (attributes.len(), attributes.as_mut_ptr());
            Configure {
                context,
                count,
                attributes,
            }
            .call()?;
            // CUPTI knows only the modules that are loaded after it was enabled.
            let kernel = self.load()?;
            Start { context }.call()?;
            for _ in 0..launches {
                self.restore()?;
                self.launch(kernel)?;
            }
            Stop { context }.call()?;

            let mut hits = Vec::new();
            loop {
                ensure!(
                    (*data).overflowed == 0,
                    "the GPU's buffer for samples overflowed"
                );
                for instruction in std::slice::from_raw_parts((*data).instructions, (*data).count) {
                    hits.extend(self.hits(instruction, &reasons));
                }
                if (*data).remaining == 0 {
                    return Ok(Sampled { hits, time_ns });
                }
                Fetch { context, data }.call()?;
            }
        }
    }

    /// The name of each reason, by its index.
    fn stall_reasons(&self) -> Result<HashMap<u32, String>> {
        let (context, mut count) = (self.context, 0);
        // SAFETY: each list has `count` entries, and each name the room that the header asks for.
        unsafe {
            StallCount {
                context,
                count: &raw mut count,
            }
            .call()?;
            let (mut indices, mut names) = (vec![0; count], vec![[0; STALL_NAME_SIZE]; count]);
            let mut pointers = Vec::from_iter(names.iter_mut().map(|name| name.as_mut_ptr()));
            StallNames {
                context,
                count,
                indices: indices.as_mut_ptr(),
                names: pointers.as_mut_ptr(),
            }
            .call()?;
            Ok(indices
                .into_iter()
                .zip(cupti::strings(pointers.as_ptr().cast(), count))
                .collect())
        }
    }

    /// # Safety
    /// CUPTI has filled `instruction`.
    unsafe fn hits(&self, instruction: &Instruction, reasons: &HashMap<u32, String>) -> Vec<Hit> {
        let mut correlation = Correlation {
            size: size_of::<Correlation>(),
            cubin: self.cubin.as_ptr(),
            function: instruction.function,
            cubin_size: self.cubin.len(),
            line: 0,
            offset: instruction.offset,
            file: null(),
            directory: null_mut(),
        };
        // SAFETY: the caller's promise, and the structure is as in the header.
        let (function, place, stalls) = unsafe {
            let found = cupti::call(
                "cuptiGetSassToSourceCorrelation",
                (&raw mut correlation).cast(),
            );
            (
                cupti::string(instruction.function),
                found
                    .ok()
                    .map(|()| (cupti::string(correlation.file), correlation.line)),
                std::slice::from_raw_parts(instruction.stalls, instruction.stall_count),
            )
        };
        let hit = |&[reason, samples]: &[u32; 2]| {
            let stall = reasons.get(&reason)?.strip_prefix(STALL_PREFIX)?;
            // The `_not_issued` reasons count the same samples again. Warps that are ready but not
            // selected wait for other warps' work, and pile up on lines that cost nothing.
            (!stall.ends_with("_not_issued") && stall != "not_selected").then(|| Hit {
                function: function.clone(),
                place: place.clone(),
                stall: stall.into(),
                samples: samples.into(),
            })
        };
        stalls.iter().filter_map(hit).collect()
    }
}
