//! Loads the runtimes, in a child process, and says which files and versions they are.

use super::{Finding, Verdict, call_self};
use anyhow::Result;
use clap::ValueEnum;
use libloading::Library;
use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, Device};
use opencl3::error_codes::{ClError, DLOPEN_RUNTIME_LOAD_FAILED};
use opencl3::platform::{Platform, get_platforms};
use opencl3::types::cl_device_id;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use wavemeter_hsa::Runtime;
use wavemeter_perfcounters::Error::NoAqlprofile;
use wavemeter_perfcounters::gpu::find_aqlprofile;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Subject {
    Opencl,
    Rocm,
    Nvidia,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Survey {
    pub findings: Vec<Finding>,
    pub devices: Vec<DeviceInfo>,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum, Serialize, Deserialize)]
pub enum Api {
    #[default]
    Opencl,
    Hip,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub api: Api,
    /// HIP's number for it, or its position in [`devices`].
    pub index: usize,
    pub name: String,
    pub amd_arch: Option<String>,
    pub is_cpu: bool,
    pub is_nvidia: bool,
}

/// Asks a child process.
pub fn take(subject: Subject) -> Survey {
    let name = format!("{subject:?}").to_lowercase();
    let output = call_self(|child| child.args(["doctor", "--survey", &name]));
    // A runtime may print lines of its own.
    let parse = |output: String| {
        let survey = output
            .lines()
            .find_map(|line| serde_json::from_str(line).ok());
        survey.ok_or_else(|| anyhow::anyhow!("it printed: {output}"))
    };
    output.and_then(parse).unwrap_or_else(|error| Survey {
        findings: vec![Verdict::Fail.of(&name, format!("loading the runtime failed: {error:#}"))],
        devices: Vec::new(),
    })
}

/// What that child process does.
pub fn print(subject: Subject) -> Result<()> {
    let survey = match subject {
        Subject::Opencl => opencl(),
        Subject::Nvidia => Survey {
            findings: super::nvidia::findings(),
            ..Survey::default()
        },
        Subject::Rocm => rocm(),
    };
    println!("\n{}", serde_json::to_string(&survey)?);
    Ok(())
}

/// Every OpenCL device, with its platform. A platform without devices answers with an error.
pub fn devices() -> Result<Vec<(Platform, Device)>, ClError> {
    let of = |platform: Platform| {
        let ids = platform.get_devices(CL_DEVICE_TYPE_ALL).unwrap_or_default();
        ids.into_iter().map(move |id| (platform, Device::new(id)))
    };
    Ok(get_platforms()?.into_iter().flat_map(of).collect())
}

fn opencl() -> Survey {
    let mut survey = Survey::default();
    let devices = devices();
    if matches!(devices, Err(ClError(DLOPEN_RUNTIME_LOAD_FAILED))) {
        let missing = Verdict::Fail.of(
            "OpenCL loader",
            "libOpenCL.so.1 is missing or does not load",
        );
        survey
            .findings
            .push(missing.fix("sudo apt install ocl-icd-libopencl1"));
        return survey;
    }
    survey
        .findings
        .push(Verdict::Ok.of("OpenCL loader", mapped_file("libOpenCL")));
    for (platform, device) in devices.unwrap_or_default() {
        let name = device.name().unwrap_or_default();
        let amd_arch = name
            .split(':')
            .next()
            .filter(|arch| arch.starts_with("gfx"))
            .map(String::from);
        let name = match device.board_name_amd() {
            Ok(board) if amd_arch.is_some() && !board.is_empty() => format!("{board} ({name})"),
            _ => name,
        };
        let (version, driver) = (
            platform.version().unwrap_or_default(),
            device.driver_version().unwrap_or_default(),
        );
        let version = version.split_whitespace().collect::<Vec<_>>().join(" ");
        let text = format!(
            "{name}, driver {driver}\n{version}\n{}",
            runtime_file(device.id())
        );
        survey.findings.push(Verdict::Ok.of("OpenCL device", text));
        let is_cpu = device
            .dev_type()
            .is_ok_and(|kind| kind & CL_DEVICE_TYPE_CPU != 0);
        survey.devices.push(DeviceInfo {
            api: Api::Opencl,
            index: survey.devices.len(),
            name,
            amd_arch,
            is_cpu,
            is_nvidia: device.vendor_id().is_ok_and(|vendor| vendor == 0x10DE),
        });
    }
    if survey.devices.is_empty() {
        let missing = Verdict::Fail.of(
            "OpenCL device",
            "none: no runtime in /etc/OpenCL/vendors offers one",
        );
        survey
            .findings
            .push(missing.fix("sudo apt install rocm-opencl-icd (for CPUs: pocl-opencl-icd)"));
    } else if survey.devices.iter().all(|device| device.is_cpu) {
        let text = "none, only CPUs: a program that asks for a GPU gets CL_DEVICE_NOT_FOUND";
        let fix = "install the GPU's OpenCL runtime, or have the program use the CPU \
                   (OpenCV: OPENCV_OPENCL_DEVICE=:CPU:)";
        survey
            .findings
            .push(Verdict::Note.of("OpenCL GPU", text).fix(fix));
    }
    survey
}

fn rocm() -> Survey {
    // HIP comes first, as it brings the ROCr that goes with it.
    let hip = super::hip::library();
    let mut survey = Survey {
        findings: rocr(),
        devices: Vec::new(),
    };
    let file = mapped_file("libamdhip64");
    survey.findings.push(match hip.map(super::hip::devices) {
        Some(Ok(devices)) => {
            survey.devices = devices;
            Verdict::Ok.of("HIP", file)
        }
        Some(Err(error)) => Verdict::Note.of("HIP", format!("{file} offers no device: {error}")),
        None => Verdict::Note.of(
            "HIP",
            "libamdhip64 is missing or does not load; a program may bring its own",
        ),
    });
    survey
}

fn rocr() -> Vec<Finding> {
    let Some(library) = load("libhsa-runtime64.so", &[".1", ""]) else {
        let missing = Verdict::Fail.of("ROCr", "libhsa-runtime64.so.1 is missing or does not load");
        return vec![
            missing.fix("sudo apt install libhsa-runtime64-1 (in AMD's repository: hsa-rocr)"),
        ];
    };
    let file = mapped_file("libhsa-runtime64");
    // SAFETY: this is the signature of `hsa_init`.
    let status = unsafe {
        library
            .get::<unsafe extern "C" fn() -> u32>(b"hsa_init")
            .map(|init| init())
    };
    let runtime = match (status, Runtime::loaded()) {
        (Ok(0), Ok(runtime)) => runtime,
        (status, _) => {
            let text = format!(
                "{file} does not start (hsa_init: {:#x?}); see the permissions above",
                status.ok()
            );
            return vec![Verdict::Fail.of("ROCr", text)];
        }
    };
    // As the library does: ROCr's own, or else the file that ROCr missed for its version suffix.
    let own = runtime.aqlprofile().ok().map(|_| mapped_file("aqlprofile"));
    let found = || {
        Some(
            find_aqlprofile(runtime.path().as_deref())?
                .display()
                .to_string(),
        )
    };
    let by_name = || load("libhsa-amd-aqlprofile64.so", &[".1"]).map(|_| mapped_file("aqlprofile"));
    let aqlprofile = match own.or_else(found).or_else(by_name) {
        Some(file) => Verdict::Ok.of("aqlprofile", file),
        None => Verdict::Fail
            .of(
                "aqlprofile",
                NoAqlprofile {
                    searched: "the library path and ROCm's directories".into(),
                },
            )
            .fix("sudo apt install hsa-amd-aqlprofile (from AMD's ROCm repository)"),
    };
    vec![Verdict::Ok.of("ROCr", file), aqlprofile]
}

/// The library `stem` with the first of `suffixes` that the loader finds, or else that ROCm's
/// folders have. It stays loaded.
pub fn load(stem: &str, suffixes: &[&str]) -> Option<&'static Library> {
    let folders = crate::rocm::prefixes()
        .into_iter()
        .map(|prefix| prefix.join("lib"));
    let files = |folder: PathBuf| {
        suffixes
            .iter()
            .map(move |it| folder.join(format!("{stem}{it}")))
    };
    let places = [PathBuf::new()].into_iter().chain(folders).flat_map(files);
    // SAFETY: these are the runtimes that the user's programs load, and this process is disposable.
    let library = places
        .into_iter()
        .find_map(|path| unsafe { Library::new(path) }.ok())?;
    Some(Box::leak(Box::new(library)))
}

/// The files mapped into this process. Their real names end in their versions.
fn mappings() -> Vec<(std::ops::Range<usize>, String)> {
    let mapping = |line: &str| {
        let (start, end) = line.split(' ').next()?.split_once('-')?;
        let address = |hex| usize::from_str_radix(hex, 16).ok();
        Some((
            address(start)?..address(end)?,
            line[line.find('/')?..].to_owned(),
        ))
    };
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    maps.lines().filter_map(mapping).collect()
}

pub fn mapped_file(name: &str) -> String {
    let is_it = |path: &String| {
        path.rsplit('/')
            .next()
            .is_some_and(|file| file.contains(name))
    };
    let found = mappings().into_iter().map(|(_, path)| path).find(is_it);
    found.unwrap_or_else(|| format!("{name}, from an unknown file"))
}

/// The library that implements a device.
fn runtime_file(device: cl_device_id) -> String {
    // SAFETY: by cl_khr_icd, a device begins with a pointer to its runtime's table of functions,
    // whose second entry is clGetPlatformInfo.
    let function = unsafe { *(*device.cast::<*const usize>()).add(1) };
    let found = mappings()
        .into_iter()
        .find(|(range, _)| range.contains(&function));
    found.map_or_else(|| "from an unknown file".into(), |(_, path)| path)
}
