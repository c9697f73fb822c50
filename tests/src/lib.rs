//! The harness of the end-to-end tests, which drive the built artifacts on real runtimes.
//!
//! ```no_run
//! use wavemeter_tests::{Run, c_program};
//!
//! let report = Run::sim("gfx90a", c_program("launch_storm.c"))
//!     .args(["10", "1"])
//!     .env("STORM_NOVERIFY", "1")
//!     .profile(["--pmc", "SQ_WAVES"])
//!     .succeed()
//!     .report();
//! assert_eq!(report.kernel("tick").calls, 11);
//! ```
//!
//! - Tests see what a user sees: exit status, output and reports. They link no product code.
//! - Every run has a folder of its own, a time limit, and a process group that ends with it.
//! - The harness panics instead of returning errors. A missing prerequisite fails the test and
//!   names the remedy; nothing is skipped.

mod compile;
mod folder;
mod hip;
mod paths;
mod process;
mod report;
mod run;
mod stress;

pub use compile::{Compile, c_program};
pub use folder::Folder;
pub use hip::{hip_scenario, rocm_libraries, sysroot};
pub use paths::{artifact, library, piglit, python, repository, scratch, tool};
pub use process::{Outcome, Running, wait_until};
pub use report::{Copies, Kernel, Ledger, Report};
pub use run::{Program, Run, Stack, client, stacks, wavemeter};
pub use rustix::process::Signal;
pub use stress::{stress_seed, stress_size};
