//! The environment that makes a program load `libwavemeter.so`, and tells the library what to do.

use anyhow::{Context, Result, ensure};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};
use wavemeter_recording::folder::{NewRun, OUTPUT_VARIABLE};
use wavemeter_recording::plan::{PLAN_VARIABLE, Plan};
use wavemeter_recording::variables;

#[derive(clap::Args, Debug)]
#[group(id = "attach")]
pub struct Args {
    /// Load a plugin into the program
    #[arg(long, value_name = "LIB")]
    plugin: Vec<PathBuf>,

    /// Record only between roctxProfilerResume and roctxProfilerPause
    #[arg(long)]
    pub selected_regions: bool,

    /// Time one launch in N of each OpenCL kernel, and count them all
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    sample: Option<u32>,
}

/// Variables to set, or with `None` to remove.
pub type Variables = Vec<(&'static str, Option<OsString>)>;

impl Args {
    /// What every pass has in common. Entries that the user's lists already have are kept.
    pub fn variables(&self) -> Result<Variables> {
        let library = crate::library::find()?;
        let mut variables = vec![
            extended("LD_PRELOAD", ":", [&library]),
            extended("OPENCL_LAYERS", ":", [&library]),
            extended("HSA_TOOLS_LIB", " ", [&library]),
            // Without this, a ROCr that is linked with rocprofiler-register skips HSA_TOOLS_LIB.
            ("HSA_TOOLS_ROCPROFILER_V1_TOOLS", Some("1".into())),
            // A program built with AddressSanitizer would refuse to start behind a preload.
            extended("ASAN_OPTIONS", ":", ["verify_asan_link_order=0"]),
        ];
        if !self.plugin.is_empty() {
            let plugins = self.plugin.iter().map(|path| plugin_path(path));
            variables.push(extended(
                variables::PLUGINS,
                ":",
                plugins.collect::<Result<Vec<_>>>()?,
            ));
        }
        if self.selected_regions {
            variables.push((variables::PAUSED, Some("1".into())));
        }
        if let Some(period) = self.sample {
            variables.push((variables::SAMPLE, Some(period.to_string().into())));
        }
        Ok(variables)
    }
}

/// Makes the folder of pass `number`, from 1, and points the library at it and at its plan.
pub fn prepare_pass(run: &NewRun, number: usize, plan: Option<&Plan>) -> Result<Variables> {
    let cannot_write = || format!("cannot write to {}", run.path().display());
    let folder = run.pass(number).with_context(cannot_write)?;
    // The ranks of a job share the folder, and their machines may differ.
    let rank = wavemeter_recording::Rank::from_env().map_or(0, |rank| rank.rank);
    let file = folder.join(format!("plan-{rank}"));
    if let Some(plan) = plan {
        fs::write(&file, plan.to_bytes()).with_context(cannot_write)?;
    }
    Ok(vec![
        (OUTPUT_VARIABLE, Some(folder.into())),
        (PLAN_VARIABLE, plan.map(|_| file.into())),
    ])
}

/// The program may change its directory. A bare name that is no file here is left to the loader.
fn plugin_path(path: &Path) -> Result<PathBuf> {
    let is_bare = path.components().count() == 1 && !path.exists();
    let path = if is_bare {
        path.into()
    } else {
        std::path::absolute(path)?
    };
    ensure!(
        !path.as_os_str().as_bytes().contains(&b':'),
        "the plugin's path {} has a colon, which separates plugins; link to it from another folder",
        path.display()
    );
    Ok(path)
}

/// The list in variable `name`, with those of `entries` appended that it lacks.
fn extended(
    name: &'static str,
    separator: &str,
    entries: impl IntoIterator<Item = impl AsRef<OsStr>>,
) -> (&'static str, Option<OsString>) {
    let mut list = env::var_os(name).unwrap_or_default();
    for entry in entries {
        // ROCr's list may quote its entries.
        let mut present = list
            .as_bytes()
            .split(|byte| separator.as_bytes().contains(byte) || *byte == b'"');
        if !present.any(|present| present == entry.as_ref().as_bytes()) {
            list.extend([
                if list.is_empty() { "" } else { separator }.as_ref(),
                entry.as_ref(),
            ]);
        }
    }
    (name, Some(list))
}
