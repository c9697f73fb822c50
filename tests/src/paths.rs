//! Where the sources, the built artifacts and the prerequisites are.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

/// A path inside the checkout.
pub fn repository(path: impl AsRef<Path>) -> PathBuf {
    let tests = Path::new(env!("CARGO_MANIFEST_DIR"));
    tests.with_file_name(path.as_ref())
}

/// `target/debug`. The test binary itself lies elsewhere when cargo has a separate build folder.
pub(crate) fn profile_folder() -> PathBuf {
    let client = env::var_os("CARGO_BIN_EXE_wavemeter-client");
    let mut folder = PathBuf::from(client.expect("the tests are started by `cargo test`"));
    folder.pop();
    folder
}

/// A file that cargo built, such as `wavemeter` or `wavemeter-sim`.
pub fn artifact(name: &str) -> PathBuf {
    let remedy = "cargo build --workspace --all-targets";
    required(profile_folder().join(name), remedy)
}

/// The built `libwavemeter.so`.
pub fn library() -> PathBuf {
    artifact("libwavemeter.so")
}

/// The interpreter that has the packages of `tests/requirements.txt`.
pub fn python() -> PathBuf {
    let python = profile_folder().with_file_name("python/bin/python");
    required(python, "cargo xtask setup")
}

/// The folder `bin` or `lib` of piglit's OpenCL API tests.
pub fn piglit(part: &str) -> PathBuf {
    let piglit = profile_folder().with_file_name("piglit");
    required(piglit.join(part), "cargo xtask setup")
}

/// An installed program, such as `clpeak` or `mpirun`.
pub fn tool(name: &str) -> PathBuf {
    env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .map(|folder| folder.join(name))
        .find(|path| path.is_file())
        .unwrap_or_else(|| panic!("{name} is not installed; run `cargo xtask setup`"))
}

/// A folder under `target/tmp` that outlives the test run, for things that are slow to make.
pub fn scratch(name: &str) -> PathBuf {
    let folder = profile_folder().with_file_name("tmp").join(name);
    fs::create_dir_all(&folder).expect("the target folder is writable");
    folder
}

/// A value for `OCL_ICD_VENDORS` that hides every platform but PoCL, under any loader.
pub(crate) fn pocl_vendors() -> &'static Path {
    static VENDORS: LazyLock<PathBuf> = LazyLock::new(|| {
        let icd = required("/etc/OpenCL/vendors/pocl.icd".into(), "cargo xtask setup");
        let folder = scratch("pocl-vendors");
        let link = folder.join("pocl.icd");
        // An earlier or a parallel test run may have made the link.
        let made = std::os::unix::fs::symlink(icd, &link);
        assert!(link.exists(), "cannot link {}: {made:?}", link.display());
        folder
    });
    &VENDORS
}

/// A value for `OCL_ICD_VENDORS` whose only platform is `library`, a path under `target`.
pub(crate) fn vendors_of(library: &str, remedy: &str) -> PathBuf {
    let library = required(profile_folder().with_file_name(library), remedy);
    let name = library.file_name().expect("a library is a file");
    let folder = scratch(&format!("vendors/{}", name.display()));
    // A parallel test may be reading the file, so replace it in one step.
    let partial = tempfile::NamedTempFile::new_in(&folder).expect("the folder is writable");
    fs::write(&partial, format!("{}\n", library.display())).expect("the file is writable");
    partial
        .persist(folder.join("only.icd"))
        .expect("the folder is writable");
    folder
}

fn required(path: PathBuf, remedy: &str) -> PathBuf {
    let name = path.display();
    assert!(path.exists(), "{name} is missing; run `{remedy}`");
    path
}
