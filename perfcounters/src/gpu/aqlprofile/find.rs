//! Where aqlprofile is installed. ROCr asks the dynamic loader for the name without `.1`, which
//! pip's wheels and Debian's runtime package do not have.

use std::path::{Path, PathBuf};
use std::{env, fs};

pub(super) const SONAME: &str = "libhsa-amd-aqlprofile64.so.1";
const NAME: &str = "libhsa-amd-aqlprofile64.so";

/// The aqlprofile that goes with the ROCr in the file `rocr`, or else any that is installed.
pub fn find_aqlprofile(rocr: Option<&Path>) -> Option<PathBuf> {
    let path = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let mut folders = rocr.map(near).unwrap_or_default();
    folders.extend(env::split_paths(&path).filter(|folder| !folder.as_os_str().is_empty()));
    folders.extend(env::var_os("ROCM_PATH").map(|root| Path::new(&root).join("lib")));
    folders.extend(installed(Path::new("/")));
    first_in(&folders)
}

fn first_in(folders: &[PathBuf]) -> Option<PathBuf> {
    let files = |folder: &PathBuf| [SONAME, NAME].map(|name| folder.join(name));
    folders.iter().flat_map(files).find(|file| file.is_file())
}

/// ROCr's own folder and, if that is in a wheel, those of AMD's other wheels beside it.
fn near(rocr: &Path) -> Vec<PathBuf> {
    let own = rocr.parent().map(Path::to_owned);
    let packages = rocr.ancestors().nth(3);
    let wheels = packages.map(|packages| libraries_under(packages, "_rocm_sdk_"));
    own.into_iter().chain(wheels.unwrap_or_default()).collect()
}

fn installed(root: &Path) -> Vec<PathBuf> {
    let mut folders = vec![root.join("opt/rocm/lib")];
    folders.extend(libraries_under(&root.join("opt/rocm"), "core-"));
    folders.extend(libraries_under(&root.join("opt"), "rocm-"));
    folders
        .extend(["usr/lib/x86_64-linux-gnu", "usr/lib64", "usr/lib"].map(|path| root.join(path)));
    folders
}

/// `parent/PREFIX*/lib`, the highest version first.
fn libraries_under(parent: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(parent).into_iter().flatten().flatten();
    let versioned = entries.filter_map(|entry| {
        let name = entry.file_name();
        let parts = name.to_str()?.strip_prefix(prefix)?.split('.');
        let version: Vec<u32> = parts.map_while(|part| part.parse().ok()).collect();
        Some((std::cmp::Reverse(version), entry.path().join("lib")))
    });
    let mut versioned: Vec<_> = versioned.collect();
    versioned.sort();
    versioned.into_iter().map(|(_, folder)| folder).collect()
}

/// For the message that says that there is none.
pub(super) fn searched(rocr: Option<&Path>) -> String {
    let path = env::var("LD_LIBRARY_PATH")
        .ok()
        .filter(|path| !path.is_empty());
    let beside = rocr
        .and_then(Path::parent)
        .map(|folder| format!("{}, ", folder.display()));
    format!(
        "{}LD_LIBRARY_PATH ({}), /opt/rocm or the system's library directories",
        beside.unwrap_or_default(),
        path.as_deref().unwrap_or("unset")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn install(root: &Path, folder: &str) -> PathBuf {
        fs::create_dir_all(root.join(folder)).unwrap();
        let file = root.join(folder).join(SONAME);
        fs::write(&file, "").unwrap();
        file
    }

    #[test]
    fn the_newest_core_folder_is_chosen_by_number() {
        let root = tempfile::tempdir().unwrap();
        let found = || first_in(&installed(root.path()));
        assert_eq!(found(), None);
        for folder in ["opt/rocm-7.2.4", "opt/rocm/core-7.14", "opt/rocm/core-10.0"] {
            let file = install(root.path(), &format!("{folder}/lib"));
            assert_eq!(found(), Some(file));
        }
    }

    #[test]
    fn a_wheels_rocr_gets_its_own_library_or_that_of_a_wheel_beside_it() {
        let packages = tempfile::tempdir().unwrap();
        let rocr = packages
            .path()
            .join("_rocm_sdk_core/lib/libhsa-runtime64.so.1");
        for wheel in ["_rocm_sdk_profiler/lib", "_rocm_sdk_core/lib"] {
            let file = install(packages.path(), wheel);
            assert_eq!(first_in(&near(&rocr)), Some(file));
        }
    }
}
