//! What is recorded, and who else gets to see it.

use crate::run::attach::{Variables, extended};
use anyhow::{Result, ensure};
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use wavemeter_recording::variables;

#[derive(clap::Args, Debug)]
#[group(id = "tracing")]
pub struct Args {
    /// Record every OpenCL and HIP call, including the short ones that are otherwise only added up
    #[arg(long)]
    pub api_trace: bool,

    /// Give each kernel the name of the innermost range that it was launched in
    #[arg(long)]
    pub kernel_rename: bool,

    /// Load a plugin into the program
    #[arg(long, value_name = "LIB")]
    plugin: Vec<PathBuf>,

    /// Preload a library into the program ahead of all others, such as a sanitizer's
    #[arg(long, value_name = "LIB")]
    pub preload: Vec<OsString>,
}

impl Args {
    /// Notes in the run's folder what only the reports need to know.
    pub fn note(&self, run: &Path) -> std::io::Result<()> {
        match self.kernel_rename {
            true => std::fs::write(run.join(wavemeter_analysis::Run::KERNEL_RENAME), ""),
            false => Ok(()),
        }
    }

    pub fn variables(&self) -> Result<Variables> {
        let mut set = Variables::new();
        if !self.plugin.is_empty() {
            let plugins = self.plugin.iter().map(|path| plugin_path(path));
            let plugins = plugins.collect::<Result<Vec<_>>>()?;
            set.push(extended(variables::PLUGINS, ":", plugins));
        }
        if self.api_trace {
            set.push((variables::API_TRACE, Some("1".into())));
        }
        Ok(set)
    }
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
        "the plugin's path {} has a colon, which separates plugins; link to it from \
         another directory",
        path.display()
    );
    Ok(path)
}
