//! Which launches of one kernel are timed, and where the others are counted, for both tracers.

use super::Session;
use super::budget::{self, Length, Sampler};
use rustc_hash::FxBuildHasher;
use std::hash::{BuildHasher, Hash};
use wavemeter_recording::{Geometry, HostTime, Recorder, Shape, UntimedTally};

/// Untimed launches of a kernel's further shapes get a record each, since tallies are never freed.
const MAX_TALLIES: usize = 256;

/// Each thread or queue keeps its own for each kernel.
#[derive(Default)]
pub struct Turns {
    /// Under `--sample`, the launches to let pass before the next one is timed.
    skip: u32,
    /// Under `--overhead`, by size class.
    samplers: Vec<(u32, Sampler)>,
    /// The latest comes first.
    tallies: Vec<(Shape, UntimedTally)>,
}

/// What is to become of a launch.
#[derive(Clone, Copy)]
pub struct Turn {
    pub timed: bool,
    /// As in [`Shape::period`].
    pub period: u32,
    /// Wants the launch's time.
    pub length: Option<&'static Length>,
}

impl Turn {
    pub const TIMED: Self = Self {
        timed: true,
        period: 0,
        length: None,
    };
}

impl Turns {
    /// As [`Sampler::run_ahead`], after a turn that was not timed. 0 without `--overhead`.
    pub fn run_ahead(&mut self, geometry: &Geometry, most: u32) -> u32 {
        let class = budget::size_class(geometry);
        let sampler = self.samplers.iter_mut().find(|(other, _)| *other == class);
        sampler.map_or(0, |(_, sampler)| sampler.run_ahead(most))
    }

    /// `kernel` tells it from all others of the process, and `cost_ns` is what timing a launch costs.
    #[inline]
    pub fn take(
        &mut self,
        session: &'static Session,
        kernel: impl Hash,
        cost_ns: u64,
        geometry: &Geometry,
        now: HostTime,
    ) -> Turn {
        let settings = session.settings;
        if settings.overhead.is_some() {
            let class = budget::size_class(geometry);
            let at = self.samplers.iter().position(|(other, _)| *other == class);
            let at = at.or_else(|| {
                let sampler = session.sampler(FxBuildHasher.hash_one(kernel), class, cost_ns)?;
                self.samplers.push((class, sampler));
                Some(self.samplers.len() - 1)
            });
            if let Some((_, sampler)) = at.map(|at| &mut self.samplers[at]) {
                let ((timed, period), length) = (sampler.decide(now), Some(sampler.length));
                return Turn {
                    timed,
                    period,
                    length,
                };
            }
        }
        // Turns are per kernel, so that none of a repeating sequence is always passed over.
        let timed = self.skip == 0;
        self.skip = if timed { settings.sample } else { self.skip } - 1;
        Turn {
            timed,
            ..Turn::TIMED
        }
    }

    /// Where to count an untimed launch.
    #[inline]
    pub fn tally(&mut self, recorder: &Recorder, shape: &Shape) -> Option<UntimedTally> {
        let is_it = |(other, _): &(Shape, _)| other == shape;
        match self.tallies.iter().position(is_it) {
            Some(0) => {}
            Some(at) => self.tallies[..=at].rotate_right(1),
            None if self.tallies.len() == MAX_TALLIES => return None,
            None => {
                let tally = recorder.untimed_tally(shape, None)?;
                self.tallies.insert(0, (*shape, tally));
            }
        }
        Some(self.tallies[0].1)
    }
}
