//! Follows kernel arguments and program sources, and saves one launch for `wavemeter replay`.
//!
//! OpenCL cannot be asked what a kernel's arguments are, so we keep a copy of each as it is set. A
//! normal run pays nothing for that: only if it is wanted does [`interpose`] put our functions
//! into a route's table, between the tracer and the runtime.

pub mod arguments;
pub mod backup;
mod launch;
mod programs;
pub mod regions;
mod shims;
mod writer;

use crate::os::guard;
use crate::session::{self, Part, Session};
use std::path::PathBuf;
use wavemeter_capture::staging;
use wavemeter_opencl::Dispatch;

/// What this process knows of the program's objects.
pub struct Shadow {
    /// Where `wavemeter capture` wants its files; `None` under any other command.
    staging: Option<PathBuf>,
    arguments: arguments::Arguments,
    programs: programs::Programs,
    wanted: Option<launch::Wanted>,
    writer: writer::Writer,
}

impl Part for Shadow {
    fn new(_: &'static Session) -> Self {
        let staging = staging_directory();
        Self {
            wanted: staging.as_deref().and_then(launch::Wanted::read),
            staging,
            arguments: Default::default(),
            programs: Default::default(),
            writer: Default::default(),
        }
    }

    fn exit(&'static self) {
        self.writer.finish();
    }
}

impl Shadow {
    pub fn current() -> &'static Self {
        session::current().part()
    }
}

fn staging_directory() -> Option<PathBuf> {
    std::env::var_os(staging::VARIABLE).map(PathBuf::from)
}

/// Call this once `real` holds a runtime's functions, and before the program calls any of them.
pub fn interpose(real: &'static Dispatch) {
    guard((), || {
        let Some(staging) = staging_directory() else {
            if session::current().settings.replays_kernels {
                arguments::interpose(real);
            }
            return;
        };
        programs::interpose(real);
        if staging.join(staging::REQUEST).exists() {
            arguments::interpose(real);
            launch::interpose(real);
        }
    });
}
