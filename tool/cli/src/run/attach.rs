//! The environment that makes a program load `libwavemeter.so`, and tells the library what to do.

use anyhow::{Context, Result};
use rustc_hash::FxBuildHasher;
use std::ffi::{OsStr, OsString};
use std::hash::BuildHasher;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, io};
use wavemeter_recording::folder::{NewRun, OUTPUT_VARIABLE};
use wavemeter_recording::plan::{PLAN_VARIABLE, Plan};
use wavemeter_recording::say;
use wavemeter_recording::{Rank, switch, variables};

/// Variables to set, or with `None` to remove.
pub type Variables = Vec<(&'static str, Option<OsString>)>;

/// What makes the runtimes load the library. Entries that the user's lists already have are kept.
pub fn library_variables() -> Result<Variables> {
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
    variables.extend(range_sources(&library));
    Ok(variables)
}

/// Kokkos and NVTX each open one tool, so one that the user has named stays, and gets the ranges.
fn range_sources(library: &Path) -> Variables {
    // Kokkos refuses to start if its older variable names another tool than its newer one.
    let sources = [
        (
            "Kokkos",
            &["KOKKOS_TOOLS_LIBS", "KOKKOS_PROFILE_LIBRARY"][..],
        ),
        ("NVTX", &["NVTX_INJECTION64_PATH"]),
    ];
    let names_another_tool = |name: &&&str| {
        let tool = env::var_os(name).filter(|tool| !tool.is_empty());
        tool.is_some_and(|tool| Path::new(&tool).file_name() != library.file_name())
    };
    let mut variables = Variables::new();
    for (source, names) in sources {
        match names.iter().find(names_another_tool) {
            Some(name) => say(&format!(
                "{source}'s ranges go to the tool in {name}. Unset it to have them recorded."
            )),
            None => variables.push((names[0], Some(library.into()))),
        }
    }
    variables
}

/// Makes the folder of pass `number`, from 1, and points the library at it and at its plan.
pub fn prepare_pass(run: &NewRun, number: usize, plan: Option<&Plan>) -> Result<Variables> {
    let cannot_write = || format!("cannot write to {}", run.path().display());
    let folder = run.pass(number).with_context(cannot_write)?;
    let switch = switch_of(run);
    switch::create(&switch).with_context(cannot_write)?;
    let file = plan.map(|plan| store(plan, &folder)).transpose();
    let file = file.with_context(cannot_write)?;
    // With this set, ROCm 10 rings the hardware's doorbell itself, past any interceptor.
    let doorbell = plan.map(|_| ("DEBUG_CLR_DIRECT_DOORBELL", None));
    let own = [
        (OUTPUT_VARIABLE, Some(folder.into())),
        (PLAN_VARIABLE, file.map(Into::into)),
        (variables::SWITCH, Some(switch.into())),
    ];
    Ok(own.into_iter().chain(doorbell).collect())
}

/// The ranks of a job share a plan's file, unless their machines differ.
fn store(plan: &Plan, directory: &Path) -> io::Result<PathBuf> {
    let bytes = plan.to_bytes();
    let path = directory.join(format!("plan-{:016x}", FxBuildHasher.hash_one(&bytes)));
    super::write_once(&path, &bytes).map(|()| path)
}

pub fn switch_of(run: &NewRun) -> PathBuf {
    run.path().join(format!("{}{}", switch::PREFIX, rank()))
}

fn rank() -> u32 {
    Rank::from_env().map_or(0, |rank| rank.rank)
}

/// The list in variable `name`, with those of `entries` appended that it lacks.
pub fn extended(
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
