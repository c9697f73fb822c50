//! What the library, which saves a launch, and the command, which replays it, must agree on.
//!
//! - [`Capture`] is `capture.json`. It is stored data: keys may be added, and any other change
//!   needs a new [`VERSION`] whose reader still opens the older ones.
//! - [`staging`] is the temporary directory through which the two talk during `wavemeter capture`.
//! - [`npy`] is the header of the files that hold memory, and [`objects`] the OpenCL calls that
//!   both sides make.

pub mod npy;
pub mod objects;
pub mod staging;

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub const VERSION: u32 = 1;

/// One launch of an OpenCL kernel. File names are relative to the capture's directory.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Capture {
    pub version: u32,
    pub kernel: String,
    /// Its position among the launches that `--kernel` matched in its process, from 1.
    pub launch: u64,
    pub device: String,
    /// How long it ran in the program, if the runtime said.
    pub original_ns: Option<u64>,
    /// What went on around it then. `None` if that time is from the run that saved it.
    pub pace: Option<Pace>,
    /// Work-items in each of one to three dimensions.
    pub global: Vec<usize>,
    pub offset: Vec<usize>,
    /// `None` if the program let the runtime choose.
    pub group: Option<Vec<usize>>,
    pub program: Program,
    pub arguments: Vec<Argument>,
    pub memory: Vec<Memory>,
    pub run: Option<RunTotals>,
    /// The CRC-32 of every file that replay relies on.
    pub checksums: BTreeMap<String, u32>,
}

/// A launch's time depends on this. An idle GPU counts some of the driver's work into it, uploaded
/// data is not in the device's caches, and a CPU device has one core less while the host computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pace {
    /// How long the device had run no kernel; 0 if the launch was queued behind other work.
    pub idle_ns: u64,
    /// How long the thread that enqueued it computed while it ran.
    pub busy_ns: u64,
    /// What was written to the device since the previous kernel.
    #[serde(default)]
    pub uploaded_bytes: u64,
    /// The kernel's previous launch had other images.
    #[serde(default)]
    pub has_new_images: bool,
}

impl Pace {
    /// A longer pause slows a launch no further.
    pub const LONGEST_IDLE_NS: u64 = 20_000_000;
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Program {
    /// The first one defines the kernel.
    pub units: Vec<Unit>,
    /// `None` if there is one unit, and it was built in one step.
    pub link_options: Option<String>,
    pub headers: Vec<String>,
}

/// What one `clBuildProgram` or `clCompileProgram` was given.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Unit {
    pub file: String,
    pub language: Language,
    pub options: String,
    /// The ids and values of SPIR-V's specialization constants.
    pub constants: Vec<(u32, Vec<u8>)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Language {
    Source,
    Il,
    Binary,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Argument {
    /// This and the type are empty if the compiler did not tell.
    pub name: String,
    #[serde(rename = "type")]
    pub type_name: String,
    #[serde(flatten)]
    pub value: Value,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Value {
    /// A scalar, a vector, a structure or a null pointer.
    Bytes { bytes: Vec<u8> },
    /// A size without a value: local memory, or the other way to pass a null buffer.
    Local { size: usize },
    /// Part of an entry of [`Capture::memory`]. Arguments that overlap share an entry.
    Memory {
        memory: usize,
        offset: usize,
        size: usize,
    },
    /// With the values of OpenCL's constants.
    Sampler {
        normalized: u32,
        addressing: u32,
        filter: u32,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Memory {
    #[serde(flatten)]
    pub storage: Storage,
    /// In bytes.
    pub size: usize,
    /// Its `cl_mem_flags`.
    pub flags: u64,
    /// NumPy's name for the type of its elements, which is [`npy::BYTES`] if that is unknown.
    pub element: String,
    pub before: String,
    /// `None` if the launch left it as it was.
    pub after: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Storage {
    Buffer,
    Svm,
    Image(Image),
}

/// With the values of OpenCL's constants. Its pixels are stored without padding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    pub image_type: u32,
    pub channel_order: u32,
    pub channel_type: u32,
    /// As `clEnqueueReadImage` takes it for the whole image.
    pub region: [usize; 3],
    pub pixel_size: usize,
}

impl Image {
    /// `None` if it does not fit the address space.
    pub fn size(&self) -> Option<usize> {
        (self.region.into_iter()).try_fold(self.pixel_size, usize::checked_mul)
    }
}

/// What this build of the kernel meant to the whole program.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunTotals {
    pub wall_ns: u64,
    pub launches: u64,
    pub total_ns: u64,
    /// The part of `total_ns` that the run waited for.
    pub critical_ns: u64,
    pub shortest_ns: Option<u64>,
}
