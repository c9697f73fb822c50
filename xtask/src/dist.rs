//! The relocatable tarball.

use crate::shell::{Execute, command, root, step, target};
use crate::{Result, cmake};
use std::fs;
use std::path::Path;

/// Where each shell looks under a prefix.
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/wavemeter"),
    ("fish", "share/fish/vendor_completions.d/wavemeter.fish"),
    ("zsh", "share/zsh/site-functions/_wavemeter"),
];

/// Packs what cargo has built in `target/PROFILE`, and prints the tarball's path.
pub fn pack(profile: &str) -> Result {
    let (version, arch) = (env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
    let mut name = format!("wavemeter-{version}-{arch}-linux");
    if profile != "release" {
        name += &format!("-{profile}");
    }
    step(&format!("Packing {name}"));
    let work = target(&format!("tmp/dist-{profile}"));
    let prefix = work.join(&name);
    if prefix.exists() {
        fs::remove_dir_all(&prefix)?;
    }
    cmake::install(profile, &work.join("cmake"), &prefix)?;
    add_command(&target(profile), &prefix)?;
    add_manual(&prefix.join("share/doc/wavemeter"))?;

    fs::create_dir_all(target("dist"))?;
    let tarball = target(&format!("dist/{name}.tar.gz"));
    command("tar")
        .args([
            "--create",
            "--gzip",
            "--sort=name",
            "--owner=0",
            "--group=0",
        ])
        .args(["--mode=u=rwX,go=rX", "--file"])
        .args([tarball.as_os_str(), name.as_ref()])
        .current_dir(work)
        .run()?;
    println!("{}", tarball.display());
    Ok(())
}

fn add_command(built: &Path, prefix: &Path) -> Result {
    for (folder, file) in [
        ("bin", "wavemeter"),
        ("lib", "libwavemeter.so"),
        ("bin", "wavemeter-sim"),
        ("lib", "libwavemeter_sim_aqlprofile.so"),
        ("lib", "libwavemeter_sim_driver.so"),
    ] {
        fs::create_dir_all(prefix.join(folder))?;
        fs::copy(built.join(file), prefix.join(folder).join(file))?;
    }
    let wavemeter = || command(prefix.join("bin/wavemeter"));
    for (shell, path) in COMPLETIONS {
        let path = prefix.join(path);
        fs::create_dir_all(path.with_file_name(""))?;
        fs::write(path, wavemeter().args(["completions", shell]).read()?)?;
    }
    let pages = prefix.join("share/man/man1");
    wavemeter().arg("man").arg(pages).run()
}

fn add_manual(folder: &Path) -> Result {
    fs::create_dir_all(folder)?;
    let files = ["LICENSE", "README.md", "docs", "examples"].map(|name| root().join(name));
    command("cp").arg("-R").args(files).arg(folder).run()
}
