//! The catalogues that `run`, `env` and `list` work from: ours, ROCm's and the user's.

use crate::gpus::Gpu;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use wavemeter_metrics::Catalogue;
use wavemeter_metrics::catalogue::{ARCHITECTURES, Precedence};
use wavemeter_metrics::input::{self, ExtraCounter};
use wavemeter_recording::plan::CPU_ARCH;

#[derive(clap::Args, Debug)]
#[group(id = "catalogues")]
pub struct Args {
    /// Use these architectures, such as gfx90a or cpu, instead of those of this machine
    #[arg(long, value_name = "GFX", value_delimiter = ',')]
    pub arch: Vec<String>,

    /// Read more counters and metrics, in the format of ROCm's counter_defs.yaml
    #[arg(short = 'E', long, value_name = "FILE")]
    extra_counters: Vec<PathBuf>,
}

impl Args {
    /// Our catalogue for each architecture asked for, or else for each of `gpus` that can count
    /// and for the CPU.
    pub fn choose(&self, gpus: &[Gpu]) -> Result<Vec<Catalogue>> {
        let named = |arch: &String| {
            let name = arch.to_lowercase();
            Catalogue::new(name.split(':').next().unwrap_or_default()).with_context(|| {
                let known = ARCHITECTURES.join(", ");
                format!("there are no counters for `{arch}`; try {known} or a close relative")
            })
        };
        let mut catalogues = self.arch.iter().map(named).collect::<Result<Vec<_>>>()?;
        if catalogues.is_empty() {
            let present = gpus.iter().map(|gpu| gpu.arch.as_str()).chain([CPU_ARCH]);
            catalogues.extend(present.filter_map(Catalogue::new));
        }
        Ok(catalogues)
    }

    /// Adds the definitions from files, and drops repeated architectures.
    pub fn extended(&self, mut catalogues: Vec<Catalogue>) -> Result<Vec<Catalogue>> {
        let mut seen = std::collections::HashSet::new();
        catalogues.retain(|catalogue| seen.insert(catalogue.arch().to_owned()));
        let mut files = vec![(installed(), Precedence::FillGaps)];
        for path in &self.extra_counters {
            files.push((definitions(path)?, Precedence::Replace));
        }
        for catalogue in &mut catalogues {
            for (counters, precedence) in &files {
                catalogue.extend(counters, *precedence);
            }
        }
        Ok(catalogues)
    }
}

/// Where ROCm is, if it is installed.
pub fn rocm_folder() -> PathBuf {
    let path = std::env::var_os("ROCM_PATH").filter(|path| !path.is_empty());
    path.map_or_else(|| "/opt/rocm".into(), PathBuf::from)
}

/// ROCm's own definitions. The user did not ask for them, so a fault in them stops nothing.
fn installed() -> Vec<ExtraCounter> {
    let prefixes = [rocm_folder(), "/usr".into()];
    let mut places = prefixes
        .iter()
        .map(|p| p.join("share/rocprofiler-sdk/counter_defs.yaml"));
    let Some(path) = places.find(|path| path.is_file()) else {
        return Vec::new();
    };
    definitions(&path).unwrap_or_else(|error| {
        crate::say(format_args!(
            "ROCm's counter definitions are left out: {error}"
        ));
        Vec::new()
    })
}

fn definitions(path: &Path) -> Result<Vec<ExtraCounter>> {
    Ok(input::parse_definitions(
        &path.to_string_lossy(),
        &input::read(path)?,
    )?)
}
