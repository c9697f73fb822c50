//! The tarball, the wheel and the Debian package.

use crate::shell::{Execute, cargo, command, root, step, target};
use crate::{Result, cmake, setup};
use std::fs;
use std::path::{Path, PathBuf};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const TRIPLE: &str = "x86_64-unknown-linux-gnu";

/// Where each shell looks under a prefix.
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/wavemeter"),
    ("fish", "share/fish/vendor_completions.d/wavemeter.fish"),
    ("zsh", "share/zsh/site-functions/_wavemeter"),
];
const COMMAND: [(&str, &str); 2] = [("bin", "wavemeter"), ("lib", "libwavemeter.so")];
const SIMULATOR: [(&str, &str); 3] = [
    ("bin", "wavemeter-sim"),
    ("lib", "libwavemeter_sim_aqlprofile.so"),
    ("lib", "libwavemeter_sim_driver.so"),
];

/// Builds the command and its library against glibc 2.28, which RHEL 8 has, and gives their directory.
///
/// Zig could link for an old glibc too, but brings its own unwinder. The library must share
/// libgcc's with the program, whose exceptions pass through it.
pub fn build_portable() -> Result<PathBuf> {
    if !setup::has_micromamba() {
        eprintln!("xtask: without micromamba, the packages need a glibc as new as this machine's");
        return Ok(target("release"));
    }
    let sysroot = setup::conda("sysroot_linux-64=2.28", "glibc-2.28")?;
    let sysroot = sysroot.join("x86_64-conda-linux-gnu/sysroot");
    let sysroot = sysroot.display();
    let linker = [
        format!("--sysroot={sysroot}"),
        // Debian's gcc would find its own C library first.
        format!("-B{sysroot}/usr/lib64"),
        format!("-L{sysroot}/usr/lib64"),
        // A function that this glibc lacks must fail now, and not in the user's program.
        "-Wl,-z,defs".into(),
        // This machine's libgcc_s needs a newer one, but the user's will be loaded in its place.
        "-Wl,--allow-shlib-undefined".into(),
    ];
    step("Building for glibc 2.28");
    cargo("build --locked --release --package wavemeter --package wavemeter-host --target")
        .arg(TRIPLE)
        .env(
            "CARGO_ENCODED_RUSTFLAGS",
            linker.map(|it| format!("-Clink-arg={it}")).join("\x1f"),
        )
        .env(format!("CFLAGS_{TRIPLE}"), format!("--sysroot={sysroot}"))
        .run()?;
    Ok(target(&format!("{TRIPLE}/release")))
}

/// Packs the command in `built`, and all else in `target/PROFILE`. Prints each package's path.
pub fn pack(profile: &str, built: &Path) -> Result {
    step("Packing");
    let suffix = match profile {
        "release" => String::new(),
        _ => format!("-{profile}"),
    };
    let (work, out) = (
        target(&format!("tmp/dist-{profile}")),
        target(&format!("dist{suffix}")),
    );
    fs::create_dir_all(&out)?;

    let mut wheel = command("python3");
    let wheel = wheel
        .arg("python/build_wheel.py")
        .args([built, &out])
        .read()?;
    println!("{}", out.join(wheel.trim()).display());
    let glibc = wheel
        .split("manylinux_2_")
        .nth(1)
        .and_then(|it| it.split('_').next());
    let tree = fresh(work.join("deb"))?;
    debian_tree(
        built,
        &tree,
        glibc.ok_or("the wheel's name has no glibc version")?,
    )?;
    let package = out.join(format!("wavemeter_{VERSION}_amd64.deb"));
    // Debug builds are packed only for the tests, where compressing them would waste seconds.
    let compression = if suffix.is_empty() { "-Zxz" } else { "-Znone" };
    let flags = ["--root-owner-group", compression, "--build"];
    command("dpkg-deb")
        .args(flags)
        .args([&tree, &package])
        .read()?;
    println!("{}", package.display());

    let name = format!(
        "wavemeter-{VERSION}-{}-linux{suffix}",
        std::env::consts::ARCH
    );
    let prefix = fresh(work.join(&name))?;
    cmake::install(profile, &work.join("cmake"), &prefix)?;
    add_files(&target(profile), &SIMULATOR, &prefix)?;
    add_command(built, &prefix)?;
    let tarball = out.join(format!("{name}.tar.gz"));
    command("tar")
        .args(["--create", "--sort=name", "--owner=0", "--group=0"])
        .args(["-I", if suffix.is_empty() { "gzip" } else { "gzip -1" }])
        .args(["--mode=u=rwX,go=rX", "--file"])
        .args([tarball.as_os_str(), name.as_ref()])
        .current_dir(work)
        .run()?;
    println!("{}", tarball.display());
    Ok(())
}

fn fresh(directory: PathBuf) -> Result<PathBuf> {
    if directory.exists() {
        fs::remove_dir_all(&directory)?;
    }
    fs::create_dir_all(&directory)?;
    Ok(directory)
}

/// Copies files and directories of the checkout into `directory`.
fn copy(names: &[&str], directory: &Path) -> Result {
    fs::create_dir_all(directory)?;
    command("cp").arg("-R").args(names).arg(directory).run()
}

fn add_files(built: &Path, files: &[(&str, &str)], prefix: &Path) -> Result {
    for (directory, file) in files {
        fs::create_dir_all(prefix.join(directory))?;
        fs::copy(built.join(file), prefix.join(directory).join(file))?;
    }
    Ok(())
}

/// With its completions, man pages, manual and examples.
fn add_command(built: &Path, prefix: &Path) -> Result {
    add_files(built, &COMMAND, prefix)?;
    let wavemeter = || command(prefix.join("bin/wavemeter"));
    for (shell, path) in COMPLETIONS {
        let path = prefix.join(path);
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(path, wavemeter().args(["completions", shell]).read()?)?;
    }
    wavemeter()
        .arg("man")
        .arg(prefix.join("share/man/man1"))
        .run()?;
    let manual = prefix.join("share/doc/wavemeter");
    copy(
        &["LICENSE", "README.md", "CHANGELOG.md", "docs", "examples"],
        &manual,
    )?;
    add_plugin_crates(&manual.join("examples/plugin-rust"))
}

/// Makes the Rust example a workspace of its own, with the two crates of ours that it needs.
fn add_plugin_crates(example: &Path) -> Result {
    for path in ["activity", "library/plugin"] {
        copy(&[&format!("{path}/src")], &example.join(path))?;
        let manifest = fs::read_to_string(root().join(path).join("Cargo.toml"))?;
        let without_tests = manifest.split("[dev-dependencies]").next();
        fs::write(
            example.join(path).join("Cargo.toml"),
            without_tests.unwrap_or_default(),
        )?;
    }
    let ours = fs::read_to_string(root().join("Cargo.toml"))?;
    let inherited = ours.find("[workspace.package]").zip(ours.find("[profile."));
    let (from, to) = inherited.ok_or("Cargo.toml has changed its sections")?;
    let own = fs::read_to_string(example.join("Cargo.toml"))?;
    let manifest = format!("{own}\n[workspace]\n\n{}", &ours[from..to]);
    Ok(fs::write(example.join("Cargo.toml"), manifest)?)
}

fn debian_tree(built: &Path, tree: &Path, glibc_minor: &str) -> Result {
    let prefix = tree.join("usr");
    add_command(built, &prefix)?;
    copy(&["include/wavemeter"], &prefix.join("include"))?;
    let module = ["python/wavemeter/__init__.py", "python/wavemeter/py.typed"];
    copy(&module, &prefix.join("lib/python3/dist-packages/wavemeter"))?;
    fs::copy(
        root().join("LICENSE"),
        prefix.join("share/doc/wavemeter/copyright"),
    )?;
    fs::rename(
        prefix.join("share/zsh/site-functions"),
        prefix.join("share/zsh/vendor-completions"),
    )?;
    fs::create_dir(tree.join("DEBIAN"))?;
    let control = format!(
        "Package: wavemeter\nVersion: {VERSION}\nArchitecture: amd64\nSection: devel\n\
         Priority: optional\nMaintainer: The wavemeter authors\n\
         Depends: libc6 (>= 2.{glibc_minor}), libgcc-s1 | libgcc1\nSuggests: python3\n\
         Description: profiler for OpenCL and HIP programs\n \
         Records kernels, copies, calls and hardware counters, and says why a program is slow.\n"
    );
    fs::write(tree.join("DEBIAN/control"), control)?;
    command("chmod").args(["-R", "u=rwX,go=rX"]).arg(tree).run()
}
