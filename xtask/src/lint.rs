//! The linters. The builds of C and C++ treat warnings as errors, so only what no test builds is here.

use crate::bench::gains;
use crate::shell::{Execute, cargo, command, step, target};
use crate::{Result, setup};

pub fn run() -> Result {
    setup::packages("test")?;
    let python = setup::python()?;
    if cargo("fmt --version").read().is_err() || cargo("clippy --version").read().is_err() {
        let components = ["component", "add", "rustfmt", "clippy"];
        command("rustup").args(components).run()?;
    }

    step("Checking the format");
    cargo("fmt --all --check").run()?;
    cargo("fmt --check --manifest-path tests/fuzz/Cargo.toml").run()?;

    step("Linting Python");
    let listing = ["ls-files", "--cached", "--others", "--exclude-standard"];
    let files = command("git").args(listing).arg("*.py").read()?;
    let (tests, others): (Vec<_>, Vec<_>) = files.lines().partition(|f| f.starts_with("tests/"));
    let all = [tests, others.clone()].concat();
    for (tool, files) in [
        ("ruff check --no-cache --extend-select ANN", &all),
        ("ruff format --no-cache --check", &all),
        ("mypy --strict --cache-dir /dev/null", &others),
    ] {
        if !files.is_empty() {
            let mut linter = command(&python);
            linter.arg("-m").args(tool.split(' ')).args(files).run()?;
        }
    }

    step("Linting the benchmarks' C and C++");
    for (source, compiler, _) in gains::PROGRAMS {
        gains::compiler(source, compiler)
            .arg("-fsyntax-only")
            .run()?;
    }

    step("Linting the HTML report's script");
    setup::npm("run --silent lint")?.run()?;

    step("Checking the dependencies");
    let checks = ["--locked", "check", "bans", "licenses", "sources"];
    command(setup::cargo_deny()?).args(checks).run()?;

    step("Linting Rust");
    cargo("clippy --locked --workspace --all-targets -- --deny warnings").run()?;
    // Libraries only: the command has the same name as the injected library.
    cargo("doc --locked --workspace --lib --no-deps")
        .env("RUSTDOCFLAGS", "--deny warnings")
        .run()?;
    cargo(
        "clippy --locked --manifest-path tests/fuzz/Cargo.toml --no-default-features -- --deny warnings",
    )
    .env("CARGO_TARGET_DIR", target("fuzz"))
    .run()
}
