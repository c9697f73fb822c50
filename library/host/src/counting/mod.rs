//! Hardware counters: for each launch or over time under a plan, and for the windows of the
//! `cl_amd` functions.
//!
//! Each kind of device has a folder, and they do not know each other. They share `cl_amd` and the
//! files here: which launches are counted, how values are recorded, kernel replay, the watchdog
//! and the sampler.

pub mod amd;
pub mod cl_amd;
pub mod cpu;
mod log;
pub mod nvidia;
mod replay;
mod sampler;
mod selection;
mod watchdog;

pub use replay::Replay;
pub use selection::Selection;

use crate::session::{Launch, LaunchObserver, Session, Watch};
use selection::Choice;

/// Hands each OpenCL command to the back end of its device.
pub struct Observer;

impl LaunchObserver for Observer {
    fn before(&self, session: &'static Session, launch: &Launch<'_>) -> Option<Box<dyn Watch>> {
        match session.settings.replays_kernels {
            true => Some(session.part::<Replay>().before(launch)),
            false => watch(session, launch, Choice::Open),
        }
    }
}

fn watch(session: &'static Session, launch: &Launch<'_>, choice: Choice) -> Option<Box<dyn Watch>> {
    (amd::watch(session, launch, choice))
        .or_else(|| cpu::watch(session, launch, choice))
        .or_else(|| nvidia::watch(session, launch, choice))
}

/// If the launches of that device are counted: its position among the GPUs, and its groups.
fn groups(session: &'static Session, launch: &Launch<'_>) -> Option<(Option<u32>, usize)> {
    (amd::groups(session, launch))
        .or_else(|| cpu::groups(session, launch))
        .or_else(|| nvidia::groups(session, launch))
}
