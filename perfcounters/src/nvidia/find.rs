//! Where CUPTI may be: in the process already, in a CUDA toolkit, or in a pip wheel.

use std::env::{split_paths, var_os};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Names `libcupti.so` or its folder. If it is set, no other place is tried.
pub const CUPTI_VARIABLE: &str = "WAVEMETER_CUPTI";

/// The oldest and the newest major version that is tried.
const MAJORS: std::ops::RangeInclusive<u32> = 12..=15;

/// The library's names, best first. A CUPTI that is newer than the driver cannot reach the GPU.
pub(super) fn sonames(driver_major: Option<u32>) -> Vec<String> {
    let usable = |major: &u32| driver_major.is_none_or(|driver| *major <= driver);
    let majors = MAJORS.rev().filter(usable);
    majors.map(|major| format!("libcupti.so.{major}")).collect()
}

pub(super) fn chosen() -> Option<PathBuf> {
    variable(CUPTI_VARIABLE).map(PathBuf::from)
}

/// The files to try, in order. A bare name is left to the dynamic linker.
pub(super) fn candidates(sonames: &[String]) -> Vec<PathBuf> {
    let folders = match chosen() {
        Some(file) if !file.is_dir() => return vec![file],
        Some(folder) => vec![folder],
        None => folders(variable),
    };
    let in_each = |name| folders.iter().map(move |folder| folder.join(name));
    let possible = |path: &PathBuf| path.parent() == Some(Path::new("")) || path.is_file();
    sonames.iter().flat_map(in_each).filter(possible).collect()
}

fn variable(name: &str) -> Option<OsString> {
    var_os(name).filter(|value| !value.is_empty())
}

fn folders(variable: impl Fn(&str) -> Option<OsString>) -> Vec<PathBuf> {
    let paths = |name| Vec::from_iter(variable(name).iter().flat_map(split_paths));
    let toolkits = [paths("CUDA_HOME"), paths("CUDA_PATH")].concat();
    let toolkits = toolkits.into_iter().chain(["/usr/local/cuda".into()]);
    let toolkits = toolkits.flat_map(|root| [root.join("lib64"), root.join("extras/CUPTI/lib64")]);

    let on_path = paths("PATH")
        .into_iter()
        .filter(|bin| bin.join("python3").exists());
    let prefixes = [paths("VIRTUAL_ENV"), paths("CONDA_PREFIX")].concat();
    let prefixes = (prefixes.into_iter())
        .chain(on_path.filter_map(|bin| Some(bin.parent()?.to_owned())))
        .chain(paths("HOME").into_iter().map(|home| home.join(".local")))
        .chain(["/usr/local".into()]);
    let sites = paths("PYTHONPATH")
        .into_iter()
        .chain(prefixes.flat_map(site_folders));
    // The wheels of CUDA 12 have nvidia/cuda_cupti/lib, and later ones nvidia/cu13/lib.
    let wheels = sites.flat_map(|site| children(&site.join("nvidia"), "cu"));
    let wheels = wheels.map(|package| package.join("lib"));
    [PathBuf::new()]
        .into_iter()
        .chain(toolkits)
        .chain(wheels)
        .collect()
}

fn site_folders(prefix: PathBuf) -> impl Iterator<Item = PathBuf> {
    let pythons = children(&prefix.join("lib"), "python3").into_iter();
    pythons.flat_map(|python| [python.join("site-packages"), python.join("dist-packages")])
}

fn children(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let wanted = entries.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths = Vec::from_iter(wanted.map(|entry| entry.path()));
    paths.sort();
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wheels_of_both_layouts_are_found_through_the_python_on_the_path() {
        let root = tempfile::tempdir().unwrap();
        let site = root.path().join("lib/python3.12/site-packages/nvidia");
        let wheels = [site.join("cu13/lib"), site.join("cuda_cupti/lib")];
        let bin = root.path().join("bin");
        for folder in wheels.iter().chain([&bin]) {
            std::fs::create_dir_all(folder).unwrap();
        }
        let found = || folders(|name| (name == "PATH").then(|| bin.clone().into()));
        assert!(!found().contains(&wheels[0]));
        std::fs::write(bin.join("python3"), "").unwrap();
        assert!(wheels.iter().all(|wheel| found().contains(wheel)));
    }

    #[test]
    fn no_cupti_newer_than_the_driver_is_tried() {
        assert_eq!(sonames(Some(12)), ["libcupti.so.12"]);
        assert_eq!(sonames(Some(13)), ["libcupti.so.13", "libcupti.so.12"]);
    }
}
