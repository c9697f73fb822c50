//! The catalogues that `run`, `env` and `list` work from: ours, ROCm's and the user's.

use crate::gpus::Gpu;
use crate::rocm;
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use wavemeter_metrics::Catalogue;
use wavemeter_metrics::catalogue::{ARCHITECTURES, Precedence};
use wavemeter_metrics::input::{self, Installed};
use wavemeter_perfcounters::nvidia::Chip;
use wavemeter_recording::plan::CPU_ARCH;

#[derive(clap::Args, Debug)]
#[group(id = "catalogues")]
pub struct Args {
    /// Use these architectures, such as gfx90a, gh100 or cpu, instead of those of this machine
    #[arg(long, value_name = "GFX", value_delimiter = ',')]
    pub arch: Vec<String>,

    /// Read more counters and metrics, in the format of ROCm's config.yaml
    #[arg(short = 'E', long, value_name = "FILE")]
    extra_counters: Vec<PathBuf>,

    /// Read more counters and metrics, in the format of rocprof's metrics.xml
    #[arg(short = 'm', long, value_name = "FILE")]
    metrics: Vec<PathBuf>,
}

impl Args {
    /// Our catalogue for each architecture asked for, or else for each of `gpus` that can count
    /// and for the CPU.
    pub fn choose(&self, gpus: &[Gpu]) -> Result<Vec<Catalogue>> {
        let named = |arch: &String| {
            let name = arch.to_lowercase();
            if Chip::is_name(&name) {
                return crate::nvidia::named(&name)
                    .with_context(|| format!("cannot count on {arch}"));
            }
            Catalogue::new(name.split(':').next().unwrap_or_default()).with_context(|| {
                let known = ARCHITECTURES.join(", ");
                format!("there are no counters for `{arch}`. There are for {known}, and for the other GPUs of their series")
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
        for catalogue in &mut catalogues {
            match installed() {
                Some((path, file)) if path.ends_with(CURRENT) => catalogue.adopt(&file.counters),
                Some((_, file)) => catalogue.extend(&file.counters, Precedence::FillGaps),
                None => {}
            }
        }
        for path in self.metrics.iter().chain(&self.extra_counters) {
            let counters = input::read_definitions(path)?;
            for catalogue in &mut catalogues {
                catalogue.extend(&counters, Precedence::Replace);
            }
        }
        Ok(catalogues)
    }
}

/// ROCm's definitions since it began to correct those that we started from. They win over ours.
const CURRENT: &str = "config.yaml";
/// Their earlier name. These have faults that ours do not, so they only fill gaps.
const EARLIER: &str = "counter_defs.yaml";

/// ROCm's own definitions. The user did not ask for them, so a fault in them stops nothing.
pub fn installed() -> Option<&'static (PathBuf, Installed)> {
    static FOUND: OnceLock<Option<(PathBuf, Installed)>> = OnceLock::new();
    let find = || {
        let folders = definition_folders().into_iter();
        let mut places = folders.flat_map(|f| [f.join(CURRENT), f.join(EARLIER)]);
        let path = places.find(|path| path.is_file())?;
        let parsed = read_installed(&path).inspect_err(|error| {
            crate::say(format_args!(
                "ROCm's counter definitions are left out: {error}"
            ));
        });
        Some((path, parsed.ok()?))
    };
    FOUND.get_or_init(find).as_ref()
}

fn read_installed(path: &Path) -> Result<Installed> {
    Ok(Installed::parse(
        &path.to_string_lossy(),
        &input::read(path)?,
    )?)
}

/// The folder that rocprofv3's variable names, and then that of each installation.
fn definition_folders() -> Vec<PathBuf> {
    let folders = rocm::prefixes()
        .into_iter()
        .map(|prefix| prefix.join("share/rocprofiler-sdk"));
    let named = rocm::variable("ROCPROFILER_METRICS_PATH");
    named.into_iter().chain(folders).collect()
}
