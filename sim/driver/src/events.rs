//! KFD's events, which threads sleep on and the GPU fires.

use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use wavemeter_sim_model::run::Count;

use crate::Errno;

/// The size of the driver's signal page, in slots.
const LIMIT: usize = 4096;

struct Event {
    auto_reset: bool,
    is_set: bool,
    /// Starts at 1, and grows each time the event fires.
    age: u64,
    sleepers: Vec<Arc<Condvar>>,
}

/// `kfd_event_data`.
#[repr(C)]
pub struct Waited {
    /// The age that the caller last saw, or 0 if it does not keep track.
    last_age: u64,
    exception: [u64; 4],
    id: u32,
}

/// An event's id is its index plus 1.
#[derive(Default)]
pub struct Events(Mutex<Vec<Option<Event>>>);

fn find(table: &mut [Option<Event>], id: u32) -> Result<&mut Event, Errno> {
    let entry = table.get_mut((id as usize).wrapping_sub(1));
    entry.and_then(Option::as_mut).ok_or(libc::EINVAL)
}

impl Events {
    fn table(&self) -> MutexGuard<'_, Vec<Option<Event>>> {
        self.0.lock().expect("a panic ends the process")
    }

    pub fn create(&self, auto_reset: bool) -> Result<u32, Errno> {
        let mut table = self.table();
        let index = table
            .iter()
            .position(Option::is_none)
            .unwrap_or(table.len());
        if index + 1 == LIMIT {
            return Err(libc::ENOSPC);
        }
        if index == table.len() {
            table.push(None);
        }
        table[index] = Some(Event {
            auto_reset,
            is_set: false,
            age: 1,
            sleepers: Vec::new(),
        });
        Count::LiveKfdEvents.add(1);
        Ok(index as u32 + 1)
    }

    pub fn destroy(&self, id: u32) -> Result<(), Errno> {
        let mut table = self.table();
        for sleeper in &find(&mut table, id)?.sleepers {
            sleeper.notify_one();
        }
        table[id as usize - 1] = None;
        Count::LiveKfdEvents.add(-1);
        Ok(())
    }

    pub fn set(&self, id: u32) -> Result<(), Errno> {
        let mut table = self.table();
        let event = find(&mut table, id)?;
        event.is_set = !event.auto_reset || event.sleepers.is_empty();
        event.age += 1;
        for sleeper in &event.sleepers {
            sleeper.notify_one();
        }
        Ok(())
    }

    pub fn reset(&self, id: u32) -> Result<(), Errno> {
        find(&mut self.table(), id)?.is_set = false;
        Ok(())
    }

    /// Sleeps until any or all of the events have fired. False means that time ran out.
    pub fn wait(&self, list: &mut [Waited], all: bool, limit: Duration) -> Result<bool, Errno> {
        let deadline = Instant::now() + limit;
        let mut table = self.table();
        // An event has fired once its age differs from the one noted here.
        let mut ages = Vec::with_capacity(list.len());
        for waited in list.iter() {
            let event = find(&mut table, waited.id)?;
            let missed = waited.last_age != 0 && waited.last_age != event.age;
            ages.push(if event.is_set || missed { 0 } else { event.age });
            event.is_set &= !event.auto_reset;
        }
        let me = Arc::new(Condvar::new());
        for waited in list.iter() {
            find(&mut table, waited.id)?.sleepers.push(me.clone());
        }

        let needed = if all { list.len() } else { 1 };
        let outcome = loop {
            let fired = list.iter().zip(&ages).try_fold(0, |fired, (waited, &age)| {
                Ok::<_, Errno>(fired + usize::from(find(&mut table, waited.id)?.age != age))
            });
            let left = deadline.saturating_duration_since(Instant::now());
            match fired {
                Err(_) => break Err(libc::EIO),
                Ok(fired) if fired >= needed => break Ok(true),
                Ok(_) if left.is_zero() => break Ok(false),
                Ok(_) => {
                    table = me
                        .wait_timeout(table, left)
                        .expect("a panic ends the process")
                        .0
                }
            }
        };

        for waited in list {
            if let Ok(event) = find(&mut table, waited.id) {
                event.sleepers.retain(|sleeper| !Arc::ptr_eq(sleeper, &me));
                if outcome == Ok(true) && waited.last_age != 0 {
                    waited.last_age = event.age;
                }
            }
        }
        outcome
    }
}
