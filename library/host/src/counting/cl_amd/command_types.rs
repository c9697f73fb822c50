//! The command type of Begin's and End's events, which the runtime takes for those of kernels.

use rustc_hash::FxHashMap;
use wavemeter_locks::{Mutex, rank};
use wavemeter_opencl::{Event, Owned, kind};

/// What they are on AMD's own runtime.
const PERF_COUNTER_COMMAND: u32 = 1;

/// Each is retained, so that its address cannot come to mean another event.
#[derive(Default)]
pub struct CommandTypes(Mutex<rank::CommandTypes, FxHashMap<usize, Owned<kind::Event>>>);

impl CommandTypes {
    /// Marks an event of Begin or End that is going to the program.
    pub fn mark(&self, event: Event<'_>) {
        let mut events = self.0.lock();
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

    pub fn get(&self, event: Event<'_>) -> Option<u32> {
        let is_marked = self.0.lock().contains_key(&event.id());
        is_marked.then_some(PERF_COUNTER_COMMAND)
    }
}
