//! `cargo xtask`: set-up, build, test, benchmark and packaging commands.
//!
//! Each task installs what it lacks. Cargo is always asked for the whole workspace, since a
//! smaller selection enables other features and so compiles the dependencies a second time.

mod bench;
mod cmake;
mod dist;
mod lint;
mod setup;
mod shell;

use shell::{Execute, cargo, command, step, target};
use std::process::ExitCode;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const USAGE: &str = "\
usage: cargo xtask TASK

  demo                         count waves in clpeak, on AMD's runtime over a simulated GPU
  test [--stack trixie|forky]  run every test; both of Debian's ROCm stacks by default
  lint                         run the formatters' checks and the linters
  setup                        install and build what the tests need, for plain `cargo test`
  build                        build everything into target/release
  dist [--from PROFILE]        pack a relocatable tarball; --from takes target/PROFILE as it is
  bench                        measure the overhead";

const STACKS: [&str; 2] = ["trixie", "forky"];

fn main() -> ExitCode {
    let args = Vec::from_iter(std::env::args().skip(1));
    let result = match Vec::from_iter(args.iter().map(String::as_str))[..] {
        ["demo"] => demo(),
        ["test"] => test(&STACKS),
        ["test", "--stack", stack] if STACKS.contains(&stack) => test(&[stack]),
        ["lint"] => lint::run(),
        ["setup"] => prepare_tests(&STACKS),
        ["bench", ref rest @ ..] => bench::run(rest),
        ["build"] => build(),
        ["dist"] => build().and_then(|()| dist::pack("release")),
        ["dist", "--from", profile] => dist::pack(profile),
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

fn build() -> Result {
    setup::packages("build")?;
    step("Building in release mode");
    cargo("build --locked --workspace --release").run()
}

fn demo() -> Result {
    setup::packages("demo")?;
    step("Building");
    cargo("build --locked --workspace").run()?;
    let job = "run --pmc SQ_WAVES -- clpeak --kernel-latency";
    step(&format!("wavemeter-sim -- wavemeter {job}"));
    command(target("debug/wavemeter-sim"))
        .arg("--")
        .arg(target("debug/wavemeter"))
        .args(job.split(' '))
        .run()
}

fn prepare_tests(stacks: &[&str]) -> Result {
    setup::packages("test")?;
    setup::python()?;
    step("Building the product and its tests");
    cargo("build --locked --workspace --all-targets").run()?;
    step("Preparing AMD's runtimes");
    setup::sysroots(stacks)
}

fn test(stacks: &[&str]) -> Result {
    prepare_tests(stacks)?;
    let chosen = (stacks.len() == 1).then_some(("WAVEMETER_TEST_STACK", stacks[0]));
    step("Running the Rust and end-to-end tests");
    let mut cargo_test = cargo("test --locked --workspace --no-fail-fast");
    let rust = cargo_test.envs(chosen).run();
    step("Running the C++ tests");
    cmake::ctest()?.envs(chosen).run()?;
    rust?;
    step("All tests passed");
    Ok(())
}
