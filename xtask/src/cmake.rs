//! The CMake project, over artifacts that cargo has already built.

use crate::Result;
use crate::shell::{Execute, command, target};
use std::path::Path;
use std::process::Command;

/// Configures and builds in `folder`, with the artifacts in `target/PROFILE`.
pub fn build(profile: &str, folder: &Path, options: &[&str]) -> Result {
    let kind = if profile == "debug" {
        "Debug"
    } else {
        "Release"
    };
    command("cmake")
        .args(["-S", ".", "-G", "Ninja", "--log-level=WARNING", "-B"])
        .arg(folder)
        .arg(format!("-DCMAKE_BUILD_TYPE={kind}"))
        .arg(format!(
            "-DWAVEMETER_ARTIFACTS={}",
            target(profile).display()
        ))
        .args(options)
        .run()?;
    command("cmake").arg("--build").arg(folder).run()
}

/// The command that builds and runs the C++ tests.
pub fn ctest() -> Result<Command> {
    let folder = target("cmake");
    build("debug", &folder, &[])?;
    let jobs = std::thread::available_parallelism()?.to_string();
    let mut ctest = command("ctest");
    ctest.args(["--output-on-failure", "--no-tests=error", "-j", &jobs]);
    ctest.current_dir(folder);
    Ok(ctest)
}

/// Installs the headers, the static libraries and the CMake and pkg-config files.
pub fn install(profile: &str, folder: &Path, prefix: &Path) -> Result {
    let options = ["-DBUILD_TESTING=OFF", "-DCMAKE_INSTALL_LIBDIR=lib"];
    build(profile, folder, &options)?;
    let mut install = command("cmake");
    install.arg("--install").arg(folder);
    install.arg("--prefix").arg(prefix).read().map(drop)
}
