//! Runs every test, and ends with one line of totals.

use crate::shell::{Execute, cargo, step};
use crate::{Result, cmake, setup};
use std::fmt;

pub const STACKS: [&str; 3] = ["trixie", "forky", "rocm7"];
/// What the simulator says to a test that asks for a stack which Debian no longer has.
const MISSING: &str = "no Debian suite has the stack";

/// Gives those of `stacks` that are to be had.
pub fn prepare<'a>(stacks: &[&'a str]) -> Result<Vec<&'a str>> {
    setup::packages("test")?;
    setup::python()?;
    setup::npm("ls axe-core")?.read()?;
    setup::piglit()?;
    setup::rusticl()?;
    step("Building the product and its tests");
    cargo("build --locked --workspace --all-targets").run()?;
    step("Preparing AMD's runtimes");
    setup::sysroots(stacks)
}

/// True if no test failed.
pub fn run(stacks: &[&str]) -> Result<bool> {
    let found = prepare(stacks)?;
    let chosen = ("WAVEMETER_TEST_STACK", found.join(" "));
    let mut totals = Totals::default();

    step("Running the Rust and end-to-end tests");
    let mut cargo_test = cargo("test --locked --workspace --no-fail-fast");
    let (succeeded, output) = cargo_test.env(chosen.0, &chosen.1).watch()?;
    totals.add_cargo(succeeded, &output);

    step("Running the C++ tests");
    match cmake::ctest() {
        Ok(mut ctest) => {
            let (succeeded, output) = ctest.env(chosen.0, &chosen.1).watch()?;
            totals.add_ctest(succeeded, &output);
        }
        Err(error) => {
            eprintln!("xtask: {error}");
            totals.failed += 1;
        }
    }

    step("Done");
    for stack in stacks.iter().filter(|stack| !found.contains(stack)) {
        println!(
            "skipped: the stack {stack}, which no Debian suite has, and the tests that need it"
        );
        totals.skipped += 1;
    }
    println!("{totals}");
    Ok(totals.failed == 0)
}

#[derive(Default)]
struct Totals {
    passed: usize,
    failed: usize,
    skipped: usize,
}

impl Totals {
    /// Rust's test runner cannot skip a test that has begun, so one that lacks its stack fails there.
    fn add_cargo(&mut self, succeeded: bool, output: &str) {
        let results = Vec::from_iter(output.lines().filter(|l| l.starts_with("test result: ")));
        let sum = |what: &str| -> usize {
            let parts = results.iter().flat_map(|line| line.split(['.', ';']));
            let numbers = parts.filter_map(|part| part.strip_suffix(what));
            numbers.flat_map(|n| n.trim().parse::<usize>()).sum()
        };
        let failures = output.split("\n---- ").skip(1);
        let excused = failures.filter(|text| text.contains(MISSING)).count();
        let failed = sum(" failed");
        // A test program that crashes gives no result, and one that does not compile never starts.
        let is_start =
            |l: &&str| l.starts_with("running ") && l.trim_end_matches('s').ends_with(" test");
        let crashed = output
            .lines()
            .filter(is_start)
            .count()
            .saturating_sub(results.len());
        let unexplained = !succeeded && failed + crashed == 0;
        self.passed += sum(" passed");
        self.failed += failed.saturating_sub(excused) + crashed + usize::from(unexplained);
        self.skipped += sum(" ignored") + excused;
    }

    fn add_ctest(&mut self, succeeded: bool, output: &str) {
        let is_result =
            |line: &&str| line.contains(" Test ") && line.contains(" #") && line.ends_with(" sec");
        let (passed, failed): (Vec<_>, Vec<_>) =
            (output.lines().filter(is_result)).partition(|line| line.contains(" Passed "));
        self.passed += passed.len();
        self.failed += failed.len().max(usize::from(!succeeded));
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} passed, {} failed", self.passed, self.failed)?;
        match self.skipped {
            0 => Ok(()),
            skipped => write!(f, ", {skipped} skipped"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{MISSING, Totals};

    const GOOD: &str = "running 3 tests\ntest result: ok. 3 passed; 0 failed; 0 ignored; in 0.1s\n";

    fn of_cargo(succeeded: bool, output: &str) -> String {
        let mut totals = Totals::default();
        totals.add_cargo(succeeded, output);
        totals.to_string()
    }

    #[test]
    fn only_a_missing_stack_excuses_a_failure() {
        let mixed = format!(
            "{GOOD}running 6 tests\n\n---- a stdout ----\n{MISSING} rocm7\n\n---- b stdout ----\n\
             wrong\ntest result: FAILED. 4 passed; 2 failed; 0 ignored; in 0.1s\n"
        );
        assert_eq!(of_cargo(true, GOOD), "3 passed, 0 failed");
        assert_eq!(of_cargo(false, &mixed), "7 passed, 1 failed, 1 skipped");
    }

    #[test]
    fn a_crash_or_a_broken_build_is_a_failure() {
        let crashed = format!("running 1 test\n{GOOD}");
        assert_eq!(of_cargo(false, &crashed), "3 passed, 1 failed");
        assert_eq!(of_cargo(false, ""), "0 passed, 1 failed");
    }

    #[test]
    fn ctest_counts_one_for_each_line_of_results() {
        let mut totals = Totals::default();
        let output = "    Start 1: a\n1/2 Test #1: a ....   Passed    0.1 sec\n\
                      2/2 Test #2: b ....***Failed    0.2 sec\nTotal Test time (real) =   0.3 sec\n";
        totals.add_ctest(false, output);
        assert_eq!(totals.to_string(), "1 passed, 1 failed");
    }
}
