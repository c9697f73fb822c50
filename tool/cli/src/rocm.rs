//! Where ROCm may be installed: in its own folder, or as wheels in a Python environment.

use std::env;
use std::path::{Path, PathBuf};

/// The folders that may have ROCm's `lib` and `share`, the likeliest first.
pub fn prefixes() -> Vec<PathBuf> {
    let root = variable("ROCM_PATH").unwrap_or_else(|| "/opt/rocm".into());
    let cores = versions(&root, "core-");
    let wheels = site_packages().flat_map(|site| ["_rocm_sdk_core", "torch"].map(|w| site.join(w)));
    let all = [root].into_iter().chain(cores).chain(wheels);
    all.chain(["/usr".into()]).collect()
}

pub fn variable(name: &str) -> Option<PathBuf> {
    let path = env::var_os(name).filter(|path| !path.is_empty());
    path.map(PathBuf::from)
}

/// Those of the environment that `python3` would run in, and the user's.
fn site_packages() -> impl Iterator<Item = PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let bin = env::split_paths(&path).find(|folder| folder.join("python3").exists());
    let environments = [
        variable("VIRTUAL_ENV"),
        variable("CONDA_PREFIX"),
        bin.and_then(|bin| Some(bin.parent()?.to_owned())),
        env::home_dir().map(|home| home.join(".local")),
        Some("/usr/local".into()),
    ];
    let environments = environments.into_iter().flatten();
    let pythons = environments.flat_map(|prefix| versions(&prefix.join("lib"), "python"));
    pythons.flat_map(|python| ["site-packages", "dist-packages"].map(|name| python.join(name)))
}

/// The entries of `folder` that are `stem` and a version, newest first.
fn versions(folder: &Path, stem: &str) -> Vec<PathBuf> {
    let version = |path: &PathBuf| -> Option<Vec<u32>> {
        let version = path.file_name()?.to_str()?.strip_prefix(stem)?;
        version.split('.').map(|part| part.parse().ok()).collect()
    };
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.retain(|path| version(path).is_some());
    paths.sort_by_key(|path| std::cmp::Reverse(version(path)));
    paths
}
