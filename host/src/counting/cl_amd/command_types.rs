//! The command type of Begin's and End's events, which the runtime takes for those of kernels.

use crate::session::PerProcess;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use wavemeter_opencl::{Event, Owned, kind};

/// What they are on AMD's own runtime.
const PERF_COUNTER_COMMAND: u32 = 1;

/// Each is retained, so that its address cannot come to mean another event.
static EVENTS: PerProcess<Mutex<FxHashMap<usize, Owned<kind::Event>>>> = PerProcess::new();

pub fn forget() {
    EVENTS.forget();
}

/// Marks an event of Begin or End that is going to the program.
pub fn mark(event: Event<'_>) {
    let mut events = EVENTS.get_or_init(Mutex::default).lock();
    // Before the table grows, let go of the events that only we still hold.
    let unused = match events.len() == events.capacity() {
        true => Vec::from_iter(events.extract_if(|_, event| event.get().references() == Ok(1))),
        false => Vec::new(),
    };
    events.insert(event.id(), event.retain());
    // A release may run callbacks of the program's, which may ask for a command type.
    drop(events);
    drop(unused);
}

pub fn get(event: Event<'_>) -> Option<u32> {
    let is_marked = EVENTS.get()?.lock().contains_key(&event.id());
    is_marked.then_some(PERF_COUNTER_COMMAND)
}
