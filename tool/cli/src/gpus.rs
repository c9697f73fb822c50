//! The AMD GPUs of this machine, read from the kernel driver's topology without starting a runtime.

use std::env;
use std::path::PathBuf;
use wavemeter_hsa::topology::{self, Node};
use wavemeter_perfcounters::gpu::firmware_refusal;
use wavemeter_perfcounters::{Clocks, blocks::Family};

#[derive(Clone, Debug, Default)]
pub struct Gpu {
    pub node: u32,
    /// As the runtime will name it, such as `gfx90a`.
    pub arch: String,
    /// The variable that keeps programs from seeing this GPU.
    pub hidden_by: Option<&'static str>,
    topology: Node,
    render_minor: u64,
    unique_id: u64,
}

/// In the driver's order. Empty on a machine without the driver.
pub fn all() -> Vec<Gpu> {
    let mut gpus: Vec<_> = topology::nodes().iter().filter_map(Gpu::of).collect();
    apply_environment(&mut gpus, |name| env::var(name).ok());
    gpus
}

/// The GPUs that a program started from here can use.
pub fn visible() -> Vec<Gpu> {
    let mut gpus = all();
    gpus.retain(|gpu| gpu.hidden_by.is_none());
    gpus
}

impl Gpu {
    fn of(node: &Node) -> Option<Self> {
        let number = |key| node.get(key);
        let version = number("gfx_target_version").unwrap_or(0);
        node.is_gpu().then(|| Self {
            node: node.id,
            topology: node.clone(),
            arch: arch_name([version / 10000, version / 100 % 100, version % 100]),
            hidden_by: None,
            render_minor: number("drm_render_minor").unwrap_or(0),
            unique_id: number("unique_id").unwrap_or(0),
        })
    }

    pub fn render_node(&self) -> PathBuf {
        format!("/dev/dri/renderD{}", self.render_minor).into()
    }

    /// Why its counters must be left alone.
    pub fn firmware_refusal(&self) -> Option<String> {
        let version = self.topology.get("fw_version")?;
        firmware_refusal(&self.arch, version).or_else(|| self.installed_refusal())
    }

    /// A limit in ROCm's installed definitions that the library does not know by itself.
    pub fn installed_refusal(&self) -> Option<String> {
        let property = |name: &str| self.topology.get(name);
        let known = property("fw_version").and_then(|it| firmware_refusal(&self.arch, it));
        let (_, installed) = crate::catalogues::installed().filter(|_| known.is_none())?;
        installed.firmware_refusal(&self.arch, property)
    }

    /// Why counters will read zero, with the command that fixes it.
    pub fn power_warning(&self) -> Option<String> {
        let folder = format!("/sys/class/drm/renderD{}/device", self.render_minor);
        Clocks::in_folder(folder.into()).power_warning(Family::of(&self.arch)?)
    }
}

fn arch_name([major, minor, stepping]: [u64; 3]) -> String {
    format!("gfx{major}{minor:x}{stepping:x}")
}

fn apply_environment(gpus: &mut [Gpu], variable: impl Fn(&str) -> Option<String>) {
    let version = variable("HSA_OVERRIDE_GFX_VERSION").and_then(|text| {
        let parts: Option<Vec<u64>> = text.split('.').map(|part| part.parse().ok()).collect();
        parts?.try_into().ok()
    });
    if let Some(version) = version {
        gpus.iter_mut()
            .for_each(|gpu| gpu.arch = arch_name(version));
    }

    let everything: Vec<usize> = (0..gpus.len()).collect();
    let rocr = choose(gpus, &everything, variable("ROCR_VISIBLE_DEVICES"));
    // HIP and OpenCL each narrow ROCr's list, by their own variable. We cannot know which of
    // the two a program uses, so a GPU that either would show stays in the plan.
    let narrow = |names: &[&str]| {
        let list = names
            .iter()
            .find_map(|name| variable(name).filter(|list| !list.is_empty()));
        choose(gpus, &rocr, list)
    };
    let hip = narrow(&["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"]);
    let opencl = narrow(&["GPU_DEVICE_ORDINAL"]);
    for (index, gpu) in gpus.iter_mut().enumerate() {
        if !rocr.contains(&index) {
            gpu.hidden_by = Some("ROCR_VISIBLE_DEVICES");
        } else if !hip.contains(&index) && !opencl.contains(&index) {
            gpu.hidden_by = Some("HIP_VISIBLE_DEVICES and GPU_DEVICE_ORDINAL");
        }
    }
}

/// The members of `among` that a list of positions and UUIDs names. A bad entry ends the list.
fn choose(gpus: &[Gpu], among: &[usize], list: Option<String>) -> Vec<usize> {
    let Some(list) = list else {
        return among.to_vec();
    };
    let entry = |entry: &str| match entry.strip_prefix("gpu-") {
        Some(prefix) => {
            let has_it =
                |&index: &usize| format!("{:016x}", gpus[index].unique_id).starts_with(prefix);
            among.iter().copied().find(has_it)
        }
        None => among.get(entry.parse::<usize>().ok()?).copied(),
    };
    list.to_lowercase()
        .split(',')
        .map(str::trim)
        .map_while(entry)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The architectures that stay visible on a machine with three GPUs.
    fn seen(environment: &[(&str, &str)]) -> String {
        let gpu = |(version, id): (u32, u64)| {
            Gpu::of(&Node::parse(
                1,
                &format!("simd_count 4\ngfx_target_version {version}\nunique_id {id}\n"),
            ))
        };
        let machine = [(90010, 0xaa << 56), (110000, 0xbb << 56), (90012, 0)];
        let mut gpus: Vec<_> = machine.into_iter().filter_map(gpu).collect();
        let variable = |name: &str| Some(environment.iter().find(|pair| pair.0 == name)?.1.into());
        apply_environment(&mut gpus, variable);
        let visible = gpus.iter().filter(|gpu| gpu.hidden_by.is_none());
        visible
            .map(|gpu| gpu.arch.as_str())
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[test]
    fn rocr_lists_take_positions_and_uuids_up_to_the_first_bad_entry() {
        assert_eq!(seen(&[]), "gfx90a gfx1100 gfx90c");
        assert_eq!(
            seen(&[("ROCR_VISIBLE_DEVICES", "2, 0,7,1")]),
            "gfx90a gfx90c"
        );
        assert_eq!(seen(&[("ROCR_VISIBLE_DEVICES", "GPU-BB")]), "gfx1100");
        assert_eq!(seen(&[("ROCR_VISIBLE_DEVICES", "")]), "");
    }

    #[test]
    fn a_gpu_stays_while_either_hip_or_opencl_shows_it() {
        let (rocr, hip) = (
            ("ROCR_VISIBLE_DEVICES", "1,0"),
            ("HIP_VISIBLE_DEVICES", "0"),
        );
        assert_eq!(seen(&[rocr, hip]), "gfx90a gfx1100");
        assert_eq!(seen(&[rocr, hip, ("GPU_DEVICE_ORDINAL", "0")]), "gfx1100");
    }

    #[test]
    fn an_overridden_version_renames_the_gpus() {
        assert_eq!(
            seen(&[("HSA_OVERRIDE_GFX_VERSION", "10.3.0")]),
            "gfx1030 gfx1030 gfx1030"
        );
    }
}
