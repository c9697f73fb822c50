//! `cargo xtask`: set-up, build, test, benchmark and packaging commands.
//!
//! Each task installs what it lacks. Cargo is always asked for the whole workspace, since a
//! smaller selection enables other features and so compiles the dependencies a second time.

mod bench;
mod cmake;
mod demo;
mod dist;
mod lint;
mod setup;
mod shell;
mod test;

use shell::{Execute, cargo, step};
use std::process::{self, ExitCode};
use test::STACKS;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "\
usage: cargo xtask TASK

  demo                         profile clpeak on PoCL, then on AMD's runtime over a simulated GPU
  test [--stack NAME]          run every test, on the ROCm stacks trixie, forky and rocm7
  lint                         run the formatters' checks and the linters
  setup                        install and build what the tests need, for plain `cargo test`
  build                        build everything into target/release
  dist [--from PROFILE]        pack the wheel, .deb and tarball; --from takes target/PROFILE as it is
  hardware [FILTER]            check counts, verdicts and costs on the first GPU, AMD's or NVIDIA's
  intel                        run the tests on Intel's OpenCL runtime for CPUs; needs micromamba
  pocl7                        the same on PoCL 7
  bench                        measure the overhead";

fn main() -> ExitCode {
    let args = Vec::from_iter(std::env::args().skip(1));
    let result = match Vec::from_iter(args.iter().map(String::as_str))[..] {
        ["demo"] => demo::run(),
        ["test"] => test(&STACKS),
        ["test", "--stack", stack] if STACKS.contains(&stack) => test(&[stack]),
        ["lint"] => lint::run(),
        ["setup"] => test::prepare(&STACKS).map(drop),
        ["bench", ref rest @ ..] => bench::run(rest),
        ["hardware", ref filters @ ..] => hardware(filters),
        ["intel"] => on_runtime("intel", "intel-opencl-rt"),
        ["pocl7"] => on_runtime("pocl7", "pocl-cpu=7"),
        ["build"] => build(),
        ["dist"] => build().and_then(|()| dist::pack("release", &dist::build_portable()?)),
        ["dist", "--from", profile] => dist::pack(profile, &shell::target(profile)),
        [] | ["help" | "--help" | "-h"] => {
            println!("{USAGE}");
            Ok(())
        }
        _ => Err(format!("cannot understand `{}`\n\n{USAGE}", args.join(" ")).into()),
    };
    if let Err(error) = &result {
        eprintln!("xtask: {error}");
    }
    ExitCode::from(u8::from(result.is_err()))
}

/// A failure adds no message, so that the totals are the last line.
fn test(stacks: &[&str]) -> Result {
    if !test::run(stacks)? {
        process::exit(1);
    }
    Ok(())
}

fn hardware(filters: &[&str]) -> Result {
    setup::packages("demo")?;
    build()?;
    step("Checking the GPU");
    let checks = "test --locked --workspace --release --test hardware";
    cargo(&format!(
        "{checks} -- --ignored --nocapture --test-threads 1"
    ))
    .args(filters)
    .run()
}

/// Runs the tests that have `name` in theirs, on a runtime that Debian does not have.
fn on_runtime(name: &str, package: &str) -> Result {
    setup::packages("demo")?;
    setup::conda(package, name)?;
    cargo("build --locked --workspace").run()?;
    cargo("test --locked --workspace --test e2e -- --ignored")
        .arg(name)
        .run()
}

fn build() -> Result {
    setup::packages("build")?;
    step("Building in release mode");
    cargo("build --locked --workspace --release").run()
}
