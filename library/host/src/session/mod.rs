//! All the state of one profiled process: settings, recording, ids, pause, warnings, plugins, and
//! the state of each tracer and counting back end as a [`Part`].
//!
//! Entry points get the session from [`current`]; a part keeps the one that it was made with, so a
//! unit test can build its own. Sessions are never dropped: runtimes call us until the very end.

mod bursts;
mod caller;
mod calls;
pub mod commands;
pub mod correlation;
mod cost;
pub mod fingerprint;
mod intervals;
mod lifecycle;
mod observer;
mod part;
mod pause;
pub mod plugins;
mod settings;
pub mod short;
mod sites;
mod stopwatch;
#[cfg(test)]
pub mod testing;
pub mod times;
mod warnings;

pub use bursts::{Length, Sampling};
pub use caller::Caller;
pub use calls::{ApiFunction, InCall};
pub use cost::CostMeter;
pub use lifecycle::{current, existing, exit_before_runtimes};
pub use observer::{Launch, LaunchObserver, QueueNames, Watch};
pub(crate) use part::parts;
pub use part::{Part, Placed};
pub use settings::Settings;

use crate::os::guard;
use crossbeam_utils::CachePadded;
use std::collections::BTreeSet;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wavemeter_activity::correlation::Ids;
use wavemeter_locks::{Mutex, Uncancelled, rank};
use wavemeter_recording::plan::Plan;
use wavemeter_recording::{Fact, Recorder};

pub struct Session {
    pub settings: &'static Settings,
    /// Correlation ids: one sequence for OpenCL and HIP calls alike. Every launch writes it, and
    /// would take its neighbours out of the other threads' caches.
    pub ids: CachePadded<Ids>,
    pub plugins: plugins::Plugins,
    recorder: OnceLock<Option<Recorder>>,
    budget: CachePadded<bursts::Budget>,
    cost_meters: cost::CostMeters,
    pause: pause::Pause,
    warned: Mutex<rank::Warnings, BTreeSet<String>>,
    parts: part::Parts,
    spare: caller::Spare,
    started: AtomicBool,
    exited: AtomicBool,
    observed: AtomicBool,
}

impl Session {
    pub fn new(settings: Settings) -> &'static Self {
        let paused = settings.starts_paused;
        let settings = Box::leak(Box::new(settings));
        Self::with(settings, plugins::Plugins::new(), paused)
    }

    fn with(settings: &'static Settings, plugins: plugins::Plugins, paused: bool) -> &'static Self {
        Box::leak(Box::new(Self {
            settings,
            ids: Ids::new().into(),
            plugins,
            recorder: OnceLock::new(),
            budget: Default::default(),
            cost_meters: Mutex::default(),
            pause: pause::Pause::new(paused),
            warned: Mutex::default(),
            parts: part::Parts::default(),
            spare: caller::Spare::default(),
            started: AtomicBool::new(false),
            exited: AtomicBool::new(false),
            // Counters over time belong to no launch, and must cost launches nothing.
            observed: (settings.plan.is_some() && settings.interval.is_none()).into(),
        }))
    }

    /// The session of a forked child. It takes no lock, and shares nothing that has one.
    fn forked(&self) -> &'static Self {
        let child = Self::with(self.settings, self.plugins.forked(), self.paused());
        child.ids.continue_from(&self.ids);
        child.pause.continue_from(&self.pause);
        child.started.store(self.started.load(Relaxed), Relaxed);
        child
    }

    /// Loads the plugins. Call it when the program first uses a GPU API.
    #[inline]
    pub fn start(&self) -> &Self {
        if !self.started.load(Relaxed) && !self.started.swap(true, Relaxed) {
            self.settings
                .complaints
                .iter()
                .for_each(|text| self.warn(text));
        }
        self.follow_switch();
        self.load_plugins();
        self
    }

    fn exit(&'static self) {
        if self.exited.swap(true, Relaxed) {
            return;
        }
        let _uncancelled = Uncancelled::begin();
        let caller = self.known_caller();
        caller.inspect(|caller| caller.start_stopwatch());
        self.parts.iter().for_each(|part| guard((), || part.exit()));
        guard((), || self.plugins.finish());
        guard((), || caller.into_iter().for_each(Caller::book_exit));
        guard((), || self.record_costs());
        if let Some(Some(recorder)) = self.recorder.get() {
            guard((), || self.follow_switch());
            guard((), || recorder.finish());
        }
    }

    /// This process's recording, created on first use. `None` when nothing is being recorded.
    #[inline]
    pub fn recorder(&self) -> Option<&Recorder> {
        self.recorder
            .get_or_init(|| self.create_recorder())
            .as_ref()
    }

    #[cold]
    fn create_recorder(&self) -> Option<Recorder> {
        let folder = self.settings.output.as_ref()?;
        let _uncancelled = Uncancelled::begin();
        let recorder = Recorder::create(folder)
            .inspect_err(|error| self.say_not_recorded(folder, error))
            .ok()?;
        recorder.note(Fact::Edges);
        if let Some(bytes) = self.settings.max_bytes {
            recorder.limit_size(bytes);
        }
        if self.settings.launcher.is_some() {
            recorder.keep_quiet();
        }
        if self.paused() {
            recorder.pause(true, 0);
        }
        Some(recorder)
    }

    pub fn note(&self, fact: Fact) {
        if let Some(recorder) = self.recorder() {
            recorder.note(fact);
        }
    }

    /// Records that a runtime was loaded from `path`. The name behind any links shows its version.
    pub fn note_runtime_file(&self, path: &std::path::Path) {
        if let Some(recorder) = self.recorder() {
            recorder.runtime_file(&path.canonicalize().unwrap_or(path.into()));
        }
    }

    /// The counters to collect on each dispatch, if any were asked for.
    #[inline]
    pub fn plan(&self) -> Option<&'static Plan> {
        self.settings.plan.as_ref()
    }
}
