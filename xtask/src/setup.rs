//! Installs what is missing, and costs next to nothing when nothing is.

use crate::Result;
use crate::shell::{Execute, cargo, command, root, step, target};
use std::fs;
use std::path::PathBuf;
use std::process::Command;

const PACKAGES: &str = include_str!("../packages.txt");

/// The packages of `section` in `packages.txt`, and of the sections above it.
fn packages_up_to(section: &str) -> Vec<&'static str> {
    let header = format!("[{section}]");
    let mut reached = false;
    let lines = PACKAGES.lines().take_while(|line| {
        let is_past = reached && line.starts_with('[');
        reached |= *line == header;
        !is_past
    });
    let names = lines.filter_map(|line| line.split_whitespace().next());
    names.filter(|name| !name.starts_with(['#', '['])).collect()
}

/// Installs the Debian packages that the task `section` needs.
pub fn packages(section: &str) -> Result {
    install(packages_up_to(section))
}

fn install(mut missing: Vec<&str>) -> Result {
    let format = "${Package} ${db:Status-Status}\n";
    let Ok(known) = command("dpkg-query").args(["-W", "-f", format]).read() else {
        let names = missing.join(" ");
        eprintln!("xtask: this is not Debian; assuming that it has the likes of: {names}");
        return Ok(());
    };
    let installed = Vec::from_iter(known.lines().filter_map(|l| l.strip_suffix(" installed")));
    missing.retain(|name| !installed.contains(name));
    if missing.is_empty() {
        return Ok(());
    }

    let names = missing.join(" ");
    step(&format!("Installing {names}"));
    update_lists()?;
    let install = ["install", "--no-install-recommends"];
    let result = apt_as_root()?.args(install).args(missing).run();
    Ok(result.map_err(|error| format!("{error}\nAs root, run: apt-get install {names}"))?)
}

fn apt_as_root() -> Result<Command> {
    let is_root = command("id").arg("-u").read()?.trim() == "0";
    let mut apt = command(if is_root { "env" } else { "sudo" });
    apt.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "--yes"]);
    apt.args(["-o", "Acquire::Retries=3", "-o", "DPkg::Lock::Timeout=300"]);
    Ok(apt)
}

/// One unreachable third-party source fails the update, and need not stop what follows.
fn update_lists() -> Result {
    if let Err(error) = apt_as_root()?.arg("update").run() {
        eprintln!("xtask: {error}");
    }
    Ok(())
}

/// Takes piglit's OpenCL API tests out of Debian's package, which would install 2 GB.
pub fn piglit() -> Result {
    let files = "--strip-components=5 '*/bin/cl-api-*' '*/lib/libpiglitutil*'";
    unpack("piglit", files, "piglit")
}

/// Takes rusticl out of Debian's package, which would add two OpenCL platforms to the machine.
pub fn rusticl() -> Result {
    let files = "--strip-components=4 '*/libRusticlOpenCL.so*'";
    unpack("mesa-opencl-icd", files, "rusticl")
}

/// Extracts `files`, as tar names them, from a Debian package into `target/FOLDER`.
fn unpack(package: &str, files: &str, folder: &str) -> Result {
    let (done, work) = (target(folder), target(&format!("{folder}.partial")));
    if done.exists() {
        return Ok(());
    }
    step(&format!("Fetching {folder}"));
    fs::create_dir_all(&work)?;
    let shell = |script: &str| command("sh").args(["-ec", script]).current_dir(&work).run();
    let download = format!("apt-get download {package}");
    if shell(&download).is_err() {
        update_lists()?;
        shell(&download)?;
    }
    shell(&format!(
        "dpkg-deb --fsys-tarfile *.deb | tar -x --wildcards {files}; rm *.deb"
    ))?;
    Ok(fs::rename(&work, done)?)
}

pub fn has_micromamba() -> bool {
    command("micromamba").arg("--version").read().is_ok()
}

/// Installs a package of conda-forge into `target/DIRECTORY`, and gives that.
pub fn conda(package: &str, directory: &str) -> Result<PathBuf> {
    let (prefix, done) = (target(directory), target(directory).join("installed.txt"));
    if fs::read(&done).ok().as_deref() != Some(package.as_bytes()) {
        step(&format!("Fetching {package}"));
        let mut create = command("micromamba");
        create.args([
            "create",
            "--quiet",
            "--yes",
            "--channel",
            "conda-forge",
            "--prefix",
        ]);
        let created = create.arg(&prefix).arg(package).run();
        created.map_err(|error| format!("{error}\nThis task needs micromamba on the PATH."))?;
        fs::write(done, package)?;
    }
    Ok(prefix)
}

/// The user's cargo-deny, or else one in `target/deny`. Compiling it is the last resort.
pub fn cargo_deny() -> Result<PathBuf> {
    const VERSION: &str = "0.19.0";
    let ours = target("deny/bin/cargo-deny");
    if command("cargo-deny").arg("--version").read().is_ok() {
        return Ok("cargo-deny".into());
    } else if has_micromamba() {
        conda(&format!("cargo-deny={VERSION}"), "deny")?;
    } else if !ours.exists() {
        step("Compiling cargo-deny");
        let install = format!("install --locked --debug cargo-deny@{VERSION} --root");
        cargo(&install).arg(target("deny")).run()?;
    }
    Ok(ours)
}

/// Brings the virtual environment up to `tests/requirements.txt`, and returns its interpreter.
pub fn python() -> Result<PathBuf> {
    let python = environment("python", "tests/requirements.txt")?;
    // An environment holds one version of a package, so the oldest and the newest CUPTI lie apart.
    for wheel in [
        "nvidia-cuda-cupti-cu12==12.9.79",
        "nvidia-cuda-cupti==13.5.76",
    ] {
        let folder = target(&format!(
            "cupti/{}",
            wheel.rsplit('=').next().unwrap_or(wheel)
        ));
        if !folder.exists() {
            let mut pip = command(&python);
            pip.args(["-m", "pip", "install", "--disable-pip-version-check"]);
            pip.args(["--no-compile", wheel, "--target"])
                .arg(folder)
                .run()?;
        }
    }
    Ok(python)
}

/// The interpreter of a Python environment in `target/DIRECTORY`, which has the `requirements`.
pub fn environment(directory: &str, requirements: &str) -> Result<PathBuf> {
    let (venv, requirements) = (target(directory), root().join(requirements));
    let (python, installed) = (venv.join("bin/python"), venv.join("installed.txt"));
    if !python.exists() || fs::read(&installed).ok() != Some(fs::read(&requirements)?) {
        step("Installing Python packages");
        command("python3").args(["-m", "venv"]).arg(venv).run()?;
        command(&python)
            .args(["-m", "pip", "install", "--disable-pip-version-check"])
            .args(["--no-compile", "--requirement"])
            .arg(&requirements)
            .run()?;
        fs::copy(requirements, installed)?;
    }
    Ok(python)
}

/// A command of npm for the HTML report's script, once its linters and axe-core are installed.
pub fn npm(arguments: &str) -> Result<std::process::Command> {
    let page = root().join("tool/export/page");
    let npm = |arguments: &str| {
        let mut npm = command("npm");
        npm.args(arguments.split(' ')).current_dir(&page);
        npm
    };
    // Debian's package would conflict with a Node.js from elsewhere, so it is not in the list.
    if npm("--version").read().is_err() {
        install(vec!["npm"])?;
    }
    let (lock, installed) = (
        page.join("package-lock.json"),
        page.join("node_modules/installed.json"),
    );
    if fs::read(&installed).ok() != Some(fs::read(&lock)?) {
        npm("ci --no-audit --no-fund").run()?;
        fs::copy(lock, installed)?;
    }
    Ok(npm(arguments))
}

/// Has the simulator fetch Debian's ROCm packages now, where the user sees the progress, and gives
/// the stacks that the archive still has.
pub fn sysroots<'a>(stacks: &[&'a str]) -> Result<Vec<&'a str>> {
    const MISSING: i32 = 69;
    let mut found = Vec::new();
    for &stack in stacks {
        let mut simulator = command(target("debug/wavemeter-sim"));
        let status = simulator.args(["--stack", stack, "--", "true"]).status()?;
        match status.code() {
            Some(0) => found.push(stack),
            Some(MISSING) => {}
            _ => return Err(format!("the stack {stack} does not run ({status})").into()),
        }
    }
    if found.is_empty() {
        return Err(format!("Debian's archive has none of: {}", stacks.join(", ")).into());
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::packages_up_to;

    #[test]
    fn a_section_includes_those_above_it_and_no_other() {
        let demo = packages_up_to("demo");
        assert!(demo.contains(&"build-essential") && demo.contains(&"clpeak"));
        assert!(!demo.contains(&"openmpi-bin"));
        assert!(packages_up_to("test").starts_with(&demo));
    }
}
