//! What a session keeps for each thread of the program that calls a GPU API.
//!
//! When the thread ends, its state goes to the next new one, so that memory and the recording stay
//! flat in a program that starts threads without end.

use super::Session;
use super::calls::{ApiFunction, Polls, Position};
use super::commands::Commands;
use super::intervals::Intervals;
use super::sites::KnownSites;
use super::stopwatch::Stopwatch;
use crate::os::clock::QuickClock;
use crate::os::{self, guard};
use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::sync::OnceLock;
use wavemeter_locks::{Mutex, fork, rank};
use wavemeter_recording::{
    CallEnd, CallTally, Edge, Function, FunctionId, Recorder, SiteId, Slot, ThreadTally, Traits,
};

pub struct Caller {
    pub session: &'static Session,
    generation: u32,
    thread: Cell<u32>,
    position: Cell<Position>,
    /// `None` when only plugins listen.
    recording: Option<(&'static Recorder, ThreadTally)>,
    /// By [`ApiFunction::place`].
    functions: RefCell<Vec<Option<(FunctionId, CallTally)>>>,
    sites: RefCell<KnownSites>,
    pub(super) commands: RefCell<Commands>,
    pub(super) intervals: Intervals,
    pub(super) clock: QuickClock,
    pub(super) stopwatch: Stopwatch,
    /// The calls that are clocked in part, since the last that was.
    pub(super) unclocked: Cell<u32>,
    /// The short calls since the last whose cost was measured.
    pub(super) unmeasured: Cell<u32>,
    /// Of the calls that the thread is in, the innermost last: their commands, and their edges.
    pub(super) call_ends: RefCell<Vec<CallEnd>>,
    pub(super) edges: RefCell<Vec<Edge>>,
    /// The record of a command that is only counted and has no tally, until its call returns.
    pub(super) untallied: Cell<Slot>,
    pub(super) polls: Polls,
    /// The function of its latest call that failed, until that function succeeds.
    pub(super) failing: Cell<Option<FunctionId>>,
}

/// The state of threads that have ended.
#[derive(Default)]
pub(super) struct Spare(Mutex<rank::SpareCallers, Vec<Unowned>>);

struct Unowned(&'static Caller);

// SAFETY: the thread that used it has ended, and only one other takes it.
unsafe impl Send for Unowned {}

thread_local! {
    // Without a destructor, so it still works in exit handlers and in others' destructors.
    static CALLER: Cell<Option<&'static Caller>> = const { Cell::new(None) };
}

impl Session {
    /// The calling thread's state. `None` if there is neither a recording nor a plugin.
    #[inline]
    pub fn caller(&'static self) -> Option<&'static Caller> {
        (self.known_caller()).or_else(|| self.is_observed().then(|| self.adopt_thread()))
    }

    #[inline(always)]
    pub(super) fn known_caller(&'static self) -> Option<&'static Caller> {
        (CALLER.get()).filter(|caller| std::ptr::eq(caller.session, self))
    }

    #[inline]
    fn is_observed(&self) -> bool {
        self.recorder().is_some() || !self.settings.plugins.is_empty()
    }

    #[cold]
    fn adopt_thread(&'static self) -> &'static Caller {
        let spare = self.spare.0.lock().pop();
        let caller = spare.map_or_else(|| Caller::new(self), |spare| spare.0);
        caller.thread.set(os::thread_id());
        if let Some((_, tally)) = caller.recording {
            tally.set_thread(os::thread_id());
        }
        CALLER.set(Some(caller));
        at_thread_end();
        caller
    }
}

/// Unlike a thread-local's destructor, a key's does not run when the main thread calls `exit`.
fn at_thread_end() {
    extern "C" fn give_back(_: *mut c_void) {
        let caller = CALLER
            .take()
            .filter(|caller| caller.generation == fork::generation());
        guard((), || caller.into_iter().for_each(Caller::retire));
    }
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    // SAFETY: the destructor stays loaded, and does not use the key's value.
    unsafe {
        let create = || {
            let mut key = 0;
            (libc::pthread_key_create(&mut key, Some(give_back)) == 0).then_some(key)
        };
        if let Some(key) = KEY.get_or_init(create) {
            libc::pthread_setspecific(*key, std::ptr::dangling());
        }
    }
}

impl Caller {
    fn new(session: &'static Session) -> &'static Self {
        Box::leak(Box::new(Self {
            session,
            generation: fork::generation(),
            thread: Cell::default(),
            position: Cell::default(),
            recording: session
                .recorder()
                .map(|recorder| (recorder, recorder.thread_tally())),
            functions: RefCell::default(),
            sites: RefCell::default(),
            commands: RefCell::default(),
            intervals: Intervals::default(),
            clock: QuickClock::default(),
            stopwatch: Stopwatch::default(),
            unclocked: Cell::default(),
            unmeasured: Cell::default(),
            call_ends: RefCell::default(),
            edges: RefCell::default(),
            untallied: Cell::default(),
            polls: Polls::default(),
            failing: Cell::default(),
        }))
    }

    fn retire(&'static self) {
        self.move_to(Position::default());
        self.sites.take();
        self.intervals.close();
        self.end_batch();
        self.polls.forget();
        self.session.spare.0.lock().push(Unowned(self));
    }

    /// The kernel's id of the thread.
    #[inline]
    pub fn thread(&self) -> u32 {
        self.thread.get()
    }

    /// The other side of the ledger: count a command just after writing its record, and take it
    /// back, with -1, if it is cancelled.
    #[inline]
    pub fn count_enqueued(&self, commands: i64) {
        if let Some((_, tally)) = self.recording {
            tally.count_enqueued(commands);
        }
    }

    /// Where in the program this thread is.
    #[inline]
    pub fn site(&self) -> SiteId {
        // A signal handler may have interrupted this very function.
        match (self.recording, self.sites.try_borrow_mut()) {
            (Some((recorder, _)), Ok(mut known)) => known.here(recorder),
            _ => SiteId::default(),
        }
    }

    /// Adds to what is said of the call that this thread is in, if any.
    pub fn add_traits(&self, traits: Traits) {
        let position = self.position.get();
        self.position.set(Position {
            traits: position.traits | traits,
            ..position
        });
    }

    #[inline(always)]
    pub(super) fn is_in_call(&self) -> bool {
        self.position.get().is_in_call
    }

    /// Returns the position before.
    #[inline(always)]
    pub(super) fn move_to(&self, position: Position) -> Position {
        let before = self.position.get();
        self.stand_at(position);
        before
    }

    #[inline(always)]
    pub(super) fn stand_at(&self, position: Position) {
        if let Some((_, tally)) = self.recording {
            tally.set_call(position.function, position.start, position.site);
        }
        self.position.set(position);
    }

    #[inline(always)]
    pub(super) fn tally_of(&self, function: &ApiFunction) -> Option<(FunctionId, CallTally)> {
        (self.known_tally(function)).or_else(|| self.add_function(function))
    }

    #[inline(always)]
    pub(super) fn known_tally(&self, function: &ApiFunction) -> Option<(FunctionId, CallTally)> {
        *self.functions.try_borrow().ok()?.get(function.place())?
    }

    #[cold]
    fn add_function(&self, function: &ApiFunction) -> Option<(FunctionId, CallTally)> {
        let ((recorder, _), at) = (self.recording?, function.place());
        let id = recorder.function(&Function::new(function.name, function.api, function.class));
        let tally = (id, recorder.call_tally(id));
        let mut functions = self.functions.borrow_mut();
        if functions.len() <= at {
            functions.resize(at + 1, None);
        }
        Some(*functions[at].insert(tally))
    }
}
