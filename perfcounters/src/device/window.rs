//! One span from Begin to End, and the two commands that bound it.

use crate::{Error, Measurement, Place, Result, Selector};
use std::sync::Arc;
use std::time::Duration;
use wavemeter_hsa::Packets;
use wavemeter_locks::{Mutex, rank};

/// A window owns its buffers, and is used again when no counter and no command refers to it.
pub(crate) struct Window {
    pub(super) selectors: Box<[Selector]>,
    state: Mutex<rank::Window, State>,
}

struct State {
    measurement: Box<dyn Measurement>,
    queue: usize,
    started: bool,
    ending: Ending,
    /// Settled by the first failure, or by decoding.
    outcome: Option<Result<()>>,
    totals: Box<[u64]>,
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Pending,
    Submitted,
    Skipped,
}

impl State {
    fn is_over(&self) -> bool {
        match self.ending {
            Ending::Pending => false,
            Ending::Submitted => self.measurement.is_finished(),
            Ending::Skipped => true,
        }
    }

    /// The End's command failed, or was never enqueued.
    fn skip_stop(&mut self, error: Error) {
        self.ending = Ending::Skipped;
        self.fail(error);
        if self.started {
            self.measurement.abandon();
        }
    }

    fn fail(&mut self, error: Error) {
        self.outcome.get_or_insert(Err(error));
    }
}

impl Window {
    pub(super) fn new(selectors: &[Selector], measurement: Box<dyn Measurement>) -> Self {
        let state = State {
            measurement,
            queue: 0,
            started: false,
            ending: Ending::Skipped,
            outcome: None,
            totals: vec![0; selectors.len()].into(),
        };
        Self {
            selectors: selectors.into(),
            state: Mutex::new(state),
        }
    }

    pub(super) fn reopen(&self, queue: usize) {
        let mut state = self.state.lock();
        state.queue = queue;
        (state.started, state.ending, state.outcome) = (false, Ending::Pending, None);
    }

    pub(super) fn queue(&self) -> usize {
        self.state.lock().queue
    }

    fn is_over(&self) -> bool {
        self.state.lock().is_over()
    }

    /// Whether the hardware cannot touch the buffers any more.
    pub(super) fn is_idle(&self) -> bool {
        let mut state = self.state.lock();
        match (state.started, state.ending) {
            (false, _) => true,
            (true, Ending::Skipped) => state.measurement.abandon(),
            (true, _) => state.is_over(),
        }
    }

    pub(crate) fn value(&self, selector: Selector) -> Result<u64> {
        let state = &mut *self.state.lock();
        if state.outcome.is_none() && state.is_over() {
            state.outcome = Some(state.measurement.totals(&mut state.totals));
        }
        state.outcome.clone().unwrap_or(Err(Error::NotEnded))?;
        let position = self.selectors.binary_search(&selector);
        Ok(state.totals[position.expect("a counter is among its own window's events")])
    }
}

/// An enqueued Begin. Dropping it unsubmitted says that the command failed or was never enqueued.
pub struct Start {
    window: Option<Arc<Window>>,
    /// The unfinished windows of other queues; empty, and so not allocated, as a rule.
    after: Vec<Arc<Window>>,
}

impl Start {
    pub(super) fn new(window: Arc<Window>, others: &[Arc<Window>]) -> Self {
        let queue = window.queue();
        let ahead = others
            .iter()
            .filter(|other| other.queue() != queue && !other.is_over());
        Self {
            window: Some(window),
            after: ahead.cloned().collect(),
        }
    }

    /// Whether a window of another queue has yet to finish. A barrier packet cannot wait for that,
    /// since both queues may share one ring and this Begin may reach it first.
    pub fn must_wait(&self) -> bool {
        self.after.iter().any(|window| !window.is_over())
    }

    /// Blocks while [`Self::must_wait`]. Hold no lock that the other queue needs.
    pub fn wait_turn(&self) {
        while self.must_wait() {
            std::thread::sleep(Duration::from_micros(100));
        }
    }

    /// Starts counting, on a device whose sets act at once.
    pub fn run(self) -> Result<()> {
        self.submit(Place::default(), &mut Packets::new())
    }

    /// Appends the packets that start counting, which the caller must then submit.
    pub fn submit(mut self, place: Place, packets: &mut Packets) -> Result<()> {
        let Some(window) = self.window.take() else {
            return Ok(());
        };
        let mut state = window.state.lock();
        if state.ending != Ending::Pending {
            return Ok(());
        }
        let result = state.measurement.start(place, packets);
        state.started |= result.is_ok();
        state.outcome = result.clone().err().map(Err);
        result
    }
}

impl Drop for Start {
    fn drop(&mut self) {
        if let Some(window) = &self.window {
            window.state.lock().fail(Error::NeverRan("Begin"));
        }
    }
}

/// An enqueued End. Dropping it unsubmitted says that the command failed or was never enqueued.
pub struct Stop {
    window: Option<Arc<Window>>,
}

impl Stop {
    pub(super) fn new(window: Arc<Window>) -> Self {
        Self {
            window: Some(window),
        }
    }

    /// The window is to be stopped, but no End of the program stands behind it.
    pub(super) fn without_value(window: Arc<Window>) -> Self {
        window.state.lock().fail(Error::NeverRan("End"));
        Self::new(window)
    }

    /// Collects the values, on a device whose sets act at once.
    pub fn run(self) -> Result<()> {
        self.submit(&mut Packets::new())
    }

    /// Appends the packets that collect the values and stop counting, which the caller must then
    /// submit. There are none if counting never started.
    pub fn submit(mut self, packets: &mut Packets) -> Result<()> {
        let Some(window) = self.window.take() else {
            return Ok(());
        };
        let mut state = window.state.lock();
        if !state.started {
            state.skip_stop(Error::NeverRan("Begin"));
            return Ok(());
        }
        let stopped = state.measurement.stop(packets);
        match &stopped {
            Ok(()) => state.ending = Ending::Submitted,
            Err(error) => state.skip_stop(error.clone()),
        }
        stopped
    }
}

impl Drop for Stop {
    fn drop(&mut self) {
        if let Some(window) = &self.window {
            window.state.lock().skip_stop(Error::NeverRan("End"));
        }
    }
}
