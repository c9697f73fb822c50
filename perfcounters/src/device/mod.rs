//! The rules of Begin and End on one device, for every back end and both ways in.
//!
//! They are applied when a command is enqueued, so errors come from the call itself. What the
//! command needs later travels with it, as a [`Start`] or a [`Stop`].

#[cfg(test)]
mod tests;
mod window;

pub(crate) use window::Window;
pub use window::{Start, Stop};

use crate::{Backend, Error, PerfCounter, Place, Result, Selector};
use std::sync::{Arc, LazyLock, Weak};
use wavemeter_hsa::Packets;
use wavemeter_locks::{Mutex, rank};

/// Idle windows beyond this many give their buffers back.
const SPARE_WINDOWS: usize = 8;

/// The counters of one device. It has one set of registers, so one window is open at a time.
pub struct Device {
    pub(crate) backend: Box<dyn Backend>,
    state: Mutex<rank::DeviceWindows, State>,
}

#[derive(Default)]
struct State {
    /// Every window that still owns buffers, least recently used first.
    windows: Vec<Arc<Window>>,
    newest: Option<Arc<Window>>,
    /// The counters of the newest window, sorted by address; empty once its End is enqueued.
    open: Vec<Weak<PerfCounter>>,
    /// Room that is kept so that steady state allocates nothing.
    given: Vec<Weak<PerfCounter>>,
    selectors: Vec<Selector>,
}

impl Device {
    pub fn new(backend: impl Backend + 'static) -> Arc<Self> {
        Arc::new(Self {
            backend: Box::new(backend),
            state: Mutex::default(),
        })
    }

    /// Opens a window on `queue`, or restarts the open one. `enqueue` runs under the device's lock
    /// and should do no more than its name says; if it fails, no window is opened.
    pub fn begin<T, E: From<Error>>(
        &self,
        queue: usize,
        counters: &[Arc<PerfCounter>],
        enqueue: impl FnOnce(Start) -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        let state = &mut *self.state.lock();
        self.take_in(state, counters)?;
        if *OWNED_BY_TOOL {
            return Err(Error::OwnedByTool.into());
        }
        match state.open_window() {
            Some((owner, _)) if owner != queue => return Err(Error::Busy.into()),
            Some(_) if !state.given_are_open() => return Err(Error::OtherCounters.into()),
            Some((_, window)) => return enqueue(Start::new(window, &state.windows)),
            None => {}
        }

        let window = self.spare_window(state, counters)?;
        window.reopen(queue);
        let enqueued = enqueue(Start::new(window.clone(), &state.windows))
            .inspect_err(|_| drop(Stop::new(window.clone())))?;
        for counter in counters {
            *counter.window.lock() = Some(window.clone());
        }
        state.newest = Some(window);
        std::mem::swap(&mut state.open, &mut state.given);
        Ok(enqueued)
    }

    /// Closes the window that is open on `queue`. If `enqueue` fails, the window has no value.
    pub fn end<T, E: From<Error>>(
        &self,
        queue: usize,
        counters: &[Arc<PerfCounter>],
        enqueue: impl FnOnce(Stop) -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        let state = &mut *self.state.lock();
        self.take_in(state, counters)?;
        let open = state.open_window().filter(|(owner, _)| *owner == queue);
        let (_, window) = open.ok_or(Error::NotBegun)?;
        if !state.given_are_open() {
            return Err(Error::OtherCounters.into());
        }
        state.open.clear();
        enqueue(Stop::new(window))
    }

    /// Closes the open window if all its counters are gone, as the program can no longer do so.
    /// `enqueue` is told on which queue.
    pub fn end_abandoned(&self, enqueue: impl FnOnce(usize, Stop)) {
        self.end_if(
            |state, _| state.open.iter().all(|c| c.strong_count() == 0),
            enqueue,
        );
    }

    /// Closes the open window if it is on `queue`, which is about to be destroyed.
    pub fn end_on_queue(&self, queue: usize, enqueue: impl FnOnce(Stop)) {
        self.end_if(|_, owner| owner == queue, |_, stop| enqueue(stop));
    }

    fn end_if(&self, due: impl FnOnce(&State, usize) -> bool, enqueue: impl FnOnce(usize, Stop)) {
        let state = &mut *self.state.lock();
        if let Some((owner, window)) = state.open_window().filter(|(owner, _)| due(state, *owner)) {
            state.open.clear();
            enqueue(owner, Stop::without_value(window));
        }
    }

    /// Says where a command queue is now, for a runtime that moves idle ones between hardware
    /// queues. Its open window follows it.
    pub fn moved(&self, to: Place) {
        self.backend.moved(to);
    }

    /// Call before each kernel dispatch, and submit what it appends right before that dispatch:
    /// this keeps other queues' kernels out of a window. Where the hardware cannot, it returns a
    /// warning, once.
    pub fn before_dispatch(&self, place: Place, packets: &mut Packets) -> Option<&'static str> {
        self.backend.before_dispatch(place, packets)
    }

    /// Checks the list of a Begin or End, and leaves it in `state.given` as a set.
    fn take_in(&self, state: &mut State, counters: &[Arc<PerfCounter>]) -> Result<()> {
        if counters.is_empty() {
            return Err(Error::NoCounters);
        }
        if !counters
            .iter()
            .all(|counter| std::ptr::eq(&*counter.device, self))
        {
            return Err(Error::WrongDevice);
        }
        state.given.clear();
        state.given.extend(counters.iter().map(Arc::downgrade));
        state.given.sort_unstable_by_key(Weak::as_ptr);
        state.given.dedup_by(|a, b| a.ptr_eq(b));
        Ok(())
    }

    fn spare_window(
        &self,
        state: &mut State,
        counters: &[Arc<PerfCounter>],
    ) -> Result<Arc<Window>> {
        let State {
            windows, selectors, ..
        } = state;
        selectors.clear();
        selectors.extend(counters.iter().map(|counter| counter.selector));
        selectors.sort_unstable();
        selectors.dedup();

        let is_spare = |window: &Arc<Window>| Arc::strong_count(window) == 1 && window.is_idle();
        let window = match windows
            .iter()
            .position(|w| *w.selectors == **selectors && is_spare(w))
        {
            Some(position) => windows.remove(position),
            None => {
                let mut surplus = windows.iter().filter(|w| is_spare(w)).count();
                windows.retain(|window| {
                    let evict = surplus >= SPARE_WINDOWS && is_spare(window);
                    surplus -= usize::from(evict);
                    !evict
                });
                Arc::new(Window::new(selectors, self.backend.prepare(selectors)?))
            }
        };
        windows.push(window.clone());
        Ok(window)
    }
}

impl State {
    fn open_window(&self) -> Option<(usize, Arc<Window>)> {
        let window = self.newest.clone().filter(|_| !self.open.is_empty())?;
        Some((window.queue(), window))
    }

    /// Whether the given counters are exactly those of the open window that still exist.
    fn given_are_open(&self) -> bool {
        let alive = self
            .open
            .iter()
            .filter(|counter| counter.strong_count() > 0);
        alive
            .map(Weak::as_ptr)
            .eq(self.given.iter().map(Weak::as_ptr))
    }
}

impl Drop for State {
    fn drop(&mut self) {
        // Better a leak than a GPU that writes to freed memory.
        self.windows
            .drain(..)
            .filter(|window| !window.is_idle())
            .for_each(std::mem::forget);
    }
}

/// Whether libwavemeter.so is attached and counts each dispatch. An embedded engine is another
/// copy of this code, so the two meet through the dynamic linker.
static OWNED_BY_TOOL: LazyLock<bool> = LazyLock::new(|| {
    // SAFETY: the name is a C string, and the symbol is libwavemeter.so's `int (void)`.
    unsafe {
        let symbol = libc::dlsym(libc::RTLD_DEFAULT, c"wavemeter_owns_counters".as_ptr());
        let owns: Option<extern "C" fn() -> i32> = std::mem::transmute(symbol);
        owns.is_some_and(|owns| owns() != 0)
    }
});
