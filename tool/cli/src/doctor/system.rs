//! The checks that need no runtime: our library, the driver, permissions and power levels.

use super::{Finding, Verdict};
use crate::gpus::Gpu;
use std::fs::OpenOptions;
use std::io::ErrorKind;
use std::path::Path;
use wavemeter_metrics::Catalogue;
use wavemeter_perfcounters::blocks::Family;
use wavemeter_perfcounters::cpu;

/// Variables that change what a runtime loads or sees.
const INFLUENTIAL: &[&str] = &[
    "ROCM_PATH",
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "HSA_OVERRIDE_GFX_VERSION",
    "HSA_TOOLS_LIB",
    "AQLPROFILE_READ_API",
    "OCL_ICD_VENDORS",
    "OPENCL_LAYERS",
    "LD_PRELOAD",
];

pub fn findings(gpus: &[Gpu]) -> Vec<Finding> {
    let mut findings = vec![product(), platform()];
    let set = INFLUENTIAL
        .iter()
        .filter_map(|name| Some(format!("{name}={}", std::env::var_os(name)?.display())));
    let set: Vec<_> = set.collect();
    if !set.is_empty() {
        findings.push(Verdict::Note.of("environment", set.join("\n")));
    }
    if gpus.is_empty() {
        findings.push(Verdict::Note.of(
            "AMD GPU",
            "none: the amdgpu driver lists no compute device\nif you have one: sudo modprobe amdgpu",
        ));
    } else {
        findings.push(access(Path::new("/dev/kfd")));
    }
    for gpu in gpus {
        let about = format!("{} on driver node {}", gpu.arch, gpu.node);
        if let Some(variable) = gpu.hidden_by {
            findings.push(Verdict::Note.of("AMD GPU", format!("{about}, hidden by {variable}")));
            continue;
        }
        let family = Family::of(&gpu.arch);
        findings.push(match Catalogue::new(&gpu.arch) {
            Some(_) => Verdict::Ok.of("AMD GPU", about),
            None => Verdict::Note.of(
                "AMD GPU",
                format!("{about} is traced, but wavemeter has no counters for it"),
            ),
        });
        findings.push(access(&gpu.render_node()));
        if let Some(refusal) = gpu.firmware_refusal() {
            findings.push(
                Verdict::Fail.of("firmware", format!("{} cannot count: {refusal}", gpu.arch)),
            );
        }
        if family.is_some_and(Family::needs_stable_power) {
            findings.push(match gpu.power_warning() {
                Some(warning) => {
                    Verdict::Fail.of("power level", format!("{}: {warning}", gpu.arch))
                }
                None => Verdict::Ok.of(
                    "power level",
                    format!("{}: no unstable level is set", gpu.arch),
                ),
            });
        }
    }
    if let Some((path, _)) = crate::catalogues::installed() {
        findings.push(Verdict::Ok.of("definitions", path.display()));
    }
    findings.extend(perf());
    findings
}

fn product() -> Finding {
    let version = env!("CARGO_PKG_VERSION");
    match crate::library::find() {
        Ok(path) => Verdict::Ok.of("wavemeter", format!("{version}, {}", path.display())),
        Err(error) => Verdict::Fail.of("wavemeter", format!("{version}: {error:#}")),
    }
}

fn platform() -> Finding {
    let release = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    let name = release
        .lines()
        .find_map(|line| line.strip_prefix("PRETTY_NAME="));
    let name = name.unwrap_or("unknown distribution").trim_matches('"');
    let kernel = rustix::system::uname();
    Verdict::Ok.of(
        "system",
        format!("{name}, Linux {}", kernel.release().to_string_lossy()),
    )
}

fn access(device: &Path) -> Finding {
    let name = device.display();
    let Err(error) = OpenOptions::new().read(true).write(true).open(device) else {
        return Verdict::Ok.of("permissions", format!("{name} can be opened"));
    };
    Verdict::Fail
        .of("permissions", format!("{name}: {error}"))
        .fix(match error.kind() {
            ErrorKind::PermissionDenied => {
                format!("sudo usermod -aG \"$(stat -c %G {name})\" \"$USER\", then log in again")
            }
            _ => "start the container with --device /dev/kfd --device /dev/dri".into(),
        })
}

/// The events of CPU devices, grouped by what stands in their way.
fn perf() -> Vec<Finding> {
    let probe = |event: &cpu::PerfEvent| {
        let cause = event
            .probe()
            .err()
            .map(|error| error.to_string().replace(event.name, "them"));
        (event.name, cause)
    };
    let probes: Vec<_> = cpu::EVENTS.iter().map(probe).collect();
    let finding = |alike: &[(&str, Option<String>)]| {
        let names = alike
            .iter()
            .map(|probe| probe.0)
            .collect::<Vec<_>>()
            .join(", ");
        match &alike[0].1 {
            None => Verdict::Ok.of("perf events", names),
            Some(cause) => Verdict::Note.of("perf events", format!("{names}\n{cause}")),
        }
    };
    probes.chunk_by(|a, b| a.1 == b.1).map(finding).collect()
}
