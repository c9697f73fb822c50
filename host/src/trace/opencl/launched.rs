//! The kernels that one queue has launched, and which of their launches are timed.

use super::Tracer;
use super::device::KnownDevice;
use crate::session::budget::{self, Length, Sampler};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::ffi::CStr;
use std::hash::BuildHasher;
use std::sync::Arc;
use wavemeter_opencl::{Kernel, Queue};
use wavemeter_recording::{Detail, Geometry, HostTime, NameId, Recorder, Shape, UntimedTally};

/// A queue that has seen more handles than this forgets them. Most are of released kernels.
const MAX_HANDLES: usize = 4096;
/// Untimed launches of a kernel's further shapes get a record each, since tallies are never freed.
const MAX_TALLIES: usize = 256;

/// Looked up by handle, and by name and program when that fails: pyopencl and others make a new
/// kernel object for each launch, which must not cost an allocation.
#[derive(Default)]
pub struct Launched {
    all: Vec<KnownKernel>,
    by_name: FxHashMap<Arc<CStr>, FxHashMap<u64, usize>>,
    by_handle: FxHashMap<usize, Handle>,
    buffer: Vec<u8>,
}

#[derive(Clone, Copy)]
struct Handle {
    version: u64,
    index: usize,
    dynamic_lds_bytes: u32,
}

/// One name of one program.
pub struct KnownKernel {
    pub name: NameId,
    pub text: Arc<CStr>,
    pub program: u64,
    /// No queue has launched it on this device yet.
    pub is_new: bool,
    /// Under `--sample`, the launches to let pass before the next one is timed.
    skip: u32,
    /// Under `--overhead`, by size class.
    samplers: Vec<(u32, Sampler)>,
    /// The latest comes first.
    tallies: Vec<(Geometry, Detail, UntimedTally)>,
}

/// What is to become of a launch.
#[derive(Clone, Copy)]
pub struct Turn {
    pub timed: bool,
    /// As in [`Detail::period`].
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

impl KnownKernel {
    #[inline]
    pub fn take_turn(
        &mut self,
        tracer: &Tracer,
        device: &KnownDevice,
        geometry: &Geometry,
        now: HostTime,
    ) -> Turn {
        let settings = tracer.session.settings;
        if settings.overhead.is_some()
            && let Some(sampler) = self.sampler(tracer, device, budget::size_class(geometry))
        {
            let ((timed, period), length) = (sampler.decide(now), Some(sampler.length));
            return Turn {
                timed,
                period,
                length,
            };
        }
        // Turns are per kernel, so that none of a repeating sequence is always passed over.
        let timed = self.skip == 0;
        self.skip = if timed { settings.sample } else { self.skip } - 1;
        Turn {
            timed,
            ..Turn::TIMED
        }
    }

    #[inline]
    fn sampler(
        &mut self,
        tracer: &Tracer,
        device: &KnownDevice,
        class: u32,
    ) -> Option<&mut Sampler> {
        let at = self.samplers.iter().position(|(other, _)| *other == class);
        let at = at.or_else(|| {
            let key = FxBuildHasher.hash_one((&self.text, self.program, device.number));
            let sampler = tracer.session.sampler(key, class, device.timing_cost_ns)?;
            self.samplers.push((class, sampler));
            Some(self.samplers.len() - 1)
        })?;
        Some(&mut self.samplers[at].1)
    }

    /// Where to count an untimed launch. It may be written only under the queue's intake.
    #[inline]
    pub fn tally(
        &mut self,
        recorder: &Recorder,
        shape: &Shape,
        detail: &Detail,
    ) -> Option<UntimedTally> {
        let is_it =
            |(geometry, other, _): &(_, _, _)| *geometry == shape.geometry && other == detail;
        match self.tallies.iter().position(is_it) {
            Some(0) => {}
            Some(at) => self.tallies[..=at].rotate_right(1),
            None if self.tallies.len() == MAX_TALLIES => return None,
            None => {
                let tally = recorder.untimed_tally(shape, detail)?;
                self.tallies.insert(0, (shape.geometry, *detail, tally));
            }
        }
        Some(self.tallies[0].2)
    }
}

impl Launched {
    /// With the size of its local arguments.
    #[inline]
    pub fn find(
        &mut self,
        tracer: &Tracer,
        kernel: Kernel<'_>,
        place: (Queue<'_>, &KnownDevice),
    ) -> Option<(&mut KnownKernel, u32)> {
        let version = tracer.kernels.version(kernel);
        let handle = match self.by_handle.get(&kernel.id()) {
            Some(handle) if handle.version == version => *handle,
            _ => self.learn(tracer, kernel, version, place)?,
        };
        Some((self.all.get_mut(handle.index)?, handle.dynamic_lds_bytes))
    }

    #[cold]
    fn learn(
        &mut self,
        tracer: &Tracer,
        kernel: Kernel<'_>,
        version: u64,
        (queue, device): (Queue<'_>, &KnownDevice),
    ) -> Option<Handle> {
        let text = kernel.name(&mut self.buffer).ok()?;
        let program = tracer
            .programs
            .identity(kernel.program().unwrap_or_default());
        let known = self
            .by_name
            .get(text)
            .and_then(|programs| programs.get(&program));
        let index = known.copied().unwrap_or_else(|| {
            let recorder = tracer.session.recorder();
            let name = recorder.map(|recorder| recorder.name(text.to_bytes()));
            let (name, text) = (name.unwrap_or_default(), Arc::<CStr>::from(text));
            let programs = self.by_name.entry(Arc::clone(&text)).or_default();
            programs.insert(program, self.all.len());
            let device = (queue.device().unwrap_or_default(), device);
            self.all.push(KnownKernel {
                name,
                text,
                program,
                is_new: tracer.describe_kernel(kernel, (name, program), device),
                skip: 0,
                samplers: Vec::new(),
                tallies: Vec::new(),
            });
            self.all.len() - 1
        });
        if self.by_handle.len() == MAX_HANDLES {
            self.by_handle.clear();
        }
        let handle = Handle {
            version,
            index,
            dynamic_lds_bytes: tracer.kernels.local_argument_bytes(kernel),
        };
        self.by_handle.insert(kernel.id(), handle);
        Some(handle)
    }
}
