//! Checks against a real GPU, NVIDIA's or AMD's: the first that OpenCL offers. `cargo xtask hardware`
//! runs them one at a time. Each prints what it measured before it judges.

mod clpeak;
mod cost;
mod counts;
mod replay;
mod verdicts;

use std::sync::LazyLock;
use wavemeter_tests::{Run, c_program, repository};

const GIB: f64 = (1u64 << 30) as f64;

struct Gpu {
    is_nvidia: bool,
    wave_size: f64,
}

static GPU: LazyLock<Gpu> = LazyLock::new(|| {
    let [vendor, wave_size] = printed(known("describe"));
    let is_nvidia = vendor == f64::from(0x10DE);
    assert!(
        is_nvidia || vendor == f64::from(0x1002),
        "the first GPU is neither NVIDIA's nor AMD's"
    );
    Gpu {
        is_nvidia,
        wave_size,
    }
});

impl Gpu {
    fn waves(&self) -> &'static str {
        if self.is_nvidia {
            "sm__warps_launched.sum"
        } else {
            "SQ_WAVES"
        }
    }
}

/// A scenario of `known_kernels.c`.
fn known(scenario: &str) -> Run {
    let kernels = repository("tests/programs/hardware/kernels.h");
    with_drivers(
        Run::new(c_program("hardware/known_kernels.c"))
            .arg(kernels)
            .arg(scenario),
    )
}

/// The harness hides the library path, where containers keep the driver.
fn with_drivers(run: Run) -> Run {
    run.env(
        "LD_LIBRARY_PATH",
        std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default(),
    )
}

fn printed<const N: usize>(run: Run) -> [f64; N] {
    let stdout = run.succeed().stdout;
    let numbers = stdout.split_whitespace().map(|word| word.parse().unwrap());
    Vec::from_iter(numbers).try_into().unwrap()
}

/// Collects comparisons, so that one miss does not hide the other figures.
#[derive(Default)]
#[must_use]
struct Checks(Vec<String>);

impl Checks {
    fn that(&mut self, holds: bool, line: String) {
        println!("{} {line}", if holds { "ok  " } else { "MISS" });
        self.0.extend((!holds).then_some(line));
    }

    fn near(&mut self, what: &str, measured: f64, expected: f64, percent: f64) {
        let off = 100.0 * (measured / expected - 1.0);
        let line = format!("{what}: {measured:.0} for {expected:.0} ({off:+.2}%)");
        self.that(off.abs() <= percent, line);
    }

    fn verdict(&mut self, kernel: &wavemeter_tests::Kernel, expected: &str) {
        let bound = &kernel.json["bound"];
        let share = |side: &str| 100.0 * bound[side].as_f64().unwrap_or(f64::NAN);
        let (memory, compute) = (share("memory_share"), share("compute_share"));
        let line = format!(
            "{}: {} (memory {memory:.0}%, compute {compute:.0}%)",
            kernel.name, bound["verdict"]
        );
        // A share well over the peak would mean that a clock or a formula is wrong.
        self.that(
            bound["verdict"] == expected && memory.max(compute) < 103.0,
            line,
        );
    }

    #[track_caller]
    fn finish(self) {
        assert!(self.0.is_empty(), "{:#?}", self.0);
    }
}
