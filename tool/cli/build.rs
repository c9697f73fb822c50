//! `cargo install` copies executables only, so outside a checkout this builds `libwavemeter.so`
//! for the command to carry within it. Cargo has no stable way to depend on a shared library.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-env-changed=WAVEMETER_EMBED_LIBRARY");
    let out = PathBuf::from(variable("OUT_DIR"));
    let library = match env::var("WAVEMETER_EMBED_LIBRARY").as_deref() {
        Ok("0") => Vec::new(),
        _ => build_library(&out.join("target")),
    };
    fs::write(out.join("libwavemeter.so"), library).expect("OUT_DIR is writable");
}

fn build_library(folder: &Path) -> Vec<u8> {
    let (target, profile) = (variable("TARGET"), variable("PROFILE"));
    let status = Command::new(variable("CARGO"))
        .args(["build", "--locked", "--package", "wavemeter-host"])
        .args(["--target", &target])
        .args((profile == "release").then_some("--release"))
        // The cargo that runs this script holds the lock on its own folders.
        .env("CARGO_TARGET_DIR", folder)
        .env("CARGO_BUILD_BUILD_DIR", folder)
        .status()
        .expect("cargo can be started");
    assert!(status.success(), "libwavemeter.so did not build");

    let library = folder.join(target).join(profile).join("libwavemeter.so");
    // Cargo lists the library's sources in make's syntax: `TARGET: A B\ C`.
    let rule = fs::read_to_string(library.with_extension("d")).expect("cargo lists the sources");
    for source in rule.trim().replace("\\ ", "\0").split(' ').skip(1) {
        println!("cargo::rerun-if-changed={}", source.replace('\0', " "));
    }
    println!("cargo::rerun-if-changed=../../Cargo.lock");
    fs::read(library).expect("cargo built the library")
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|error| panic!("{name}: {error}"))
}
