//! The profile serializer: counter registers belong to the whole GPU, so a measured kernel runs
//! alone on it, whichever queue it comes from.
//!
//! Measuring turns on with the first dispatch that asks for it and off with the first that does
//! not, each time through a [`Barrier`]:
//! - on: measured dispatches wait until the free-running ones in flight have finished;
//! - off: other dispatches keep taking turns until the measured ones in flight have finished.
//!
//! The caller keeps the serializer under one lock, reports what the queues do, and acts on what it
//! is told after unlocking.

#[cfg(test)]
mod tests;

use crate::{Barrier, QueueId};
use std::collections::{BTreeMap, VecDeque};

/// How a dispatch must be sent, and how often its queue then reports [`Serializer::progress`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Treatment {
    /// It runs as the program sent it. One report, when it has finished.
    Free,
    /// It waits for a grant. One report when it is next in its queue, one when it has finished.
    Exclusive,
}

/// An exclusive dispatch that has finished, with the caller's `T`.
#[derive(Debug, PartialEq, Eq)]
pub struct Finished<T> {
    pub dispatch: T,
    /// False if [`Serializer::break_stall`] let other work run beside it.
    pub ran_alone: bool,
}

/// A dispatch that waited too long, and what it waited for.
#[derive(Debug, PartialEq, Eq)]
pub struct Stall<'a, T> {
    pub waiting: &'a T,
    pub running: Vec<&'a T>,
}

struct Entry<T> {
    dispatch: T,
    treatment: Treatment,
    measured: bool,
}

struct Lane<T> {
    in_flight: VecDeque<Entry<T>>,
    finished: u64,
    /// Whether the first dispatch in flight has asked for its grant.
    arrived: bool,
    last_free: u64,
    last_measured: u64,
}

struct Holder {
    queue: QueueId,
    alone: bool,
}

pub struct Serializer<T> {
    lanes: BTreeMap<QueueId, Lane<T>>,
    measuring: bool,
    free_work: Barrier,
    measured_work: Barrier,
    /// What a broken stall left running.
    overdue: Barrier,
    waiting: VecDeque<QueueId>,
    holder: Option<Holder>,
}

impl<T> Default for Serializer<T> {
    fn default() -> Self {
        Self {
            lanes: BTreeMap::new(),
            measuring: false,
            free_work: Barrier::default(),
            measured_work: Barrier::default(),
            overdue: Barrier::default(),
            waiting: VecDeque::new(),
            holder: None,
        }
    }
}

impl<T> Serializer<T> {
    /// Takes in the next dispatch of `queue`.
    pub fn submit(&mut self, queue: QueueId, dispatch: T, measured: bool) -> Treatment {
        if measured != self.measuring {
            self.measuring = measured;
            if measured {
                self.free_work = self.barrier(|lane| lane.last_free);
            } else {
                self.measured_work = self.barrier(|lane| lane.last_measured);
            }
        }
        let free = !measured && self.measured_work.is_open();
        let treatment = if free {
            Treatment::Free
        } else {
            Treatment::Exclusive
        };
        let lane = self.lanes.entry(queue).or_insert_with(|| Lane {
            in_flight: VecDeque::new(),
            finished: 0,
            arrived: false,
            last_free: 0,
            last_measured: 0,
        });
        lane.in_flight.push_back(Entry {
            dispatch,
            treatment,
            measured,
        });
        let number = lane.finished + lane.in_flight.len() as u64;
        if free {
            lane.last_free = number;
        } else if measured {
            lane.last_measured = number;
        }
        treatment
    }

    /// A barrier on the dispatch that `last` picks in each lane, if that is still in flight.
    fn barrier(&self, last: impl Fn(&Lane<T>) -> u64) -> Barrier {
        let in_flight = self
            .lanes
            .iter()
            .filter(|(_, lane)| last(lane) > lane.finished);
        Barrier::new(in_flight.map(|(&queue, lane)| (queue, last(lane))))
    }

    /// Takes one report from `queue`; see [`Treatment`].
    pub fn progress(&mut self, queue: QueueId) -> Option<Finished<T>> {
        let lane = self.lanes.get_mut(&queue)?;
        let exclusive = lane.in_flight.front()?.treatment == Treatment::Exclusive;
        if exclusive && !lane.arrived {
            lane.arrived = true;
            self.waiting.push_back(queue);
            return None;
        }
        let dispatch = lane.in_flight.pop_front()?.dispatch;
        lane.arrived = false;
        lane.finished += 1;
        for barrier in [
            &mut self.free_work,
            &mut self.measured_work,
            &mut self.overdue,
        ] {
            barrier.finished(queue, lane.finished);
        }
        let holder = self.holder.take_if(|holder| holder.queue == queue);
        exclusive.then(|| Finished {
            dispatch,
            ran_alone: holder.is_some_and(|h| h.alone),
        })
    }

    /// The dispatch that may have the GPU now, if any. Queues get it in the order they asked.
    pub fn grant(&mut self) -> Option<(QueueId, &T)> {
        if self.holder.is_some() {
            return None;
        }
        let position = self.waiting.iter().position(|&queue| {
            self.free_work.is_open() || self.head(queue).is_some_and(|entry| !entry.measured)
        })?;
        let queue = self.waiting.remove(position)?;
        self.holder = Some(Holder {
            queue,
            alone: self.overdue.is_open(),
        });
        Some((queue, &self.head(queue)?.dispatch))
    }

    fn head(&self, queue: QueueId) -> Option<&Entry<T>> {
        self.lanes.get(&queue)?.in_flight.front()
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn in_flight(&self, queue: QueueId) -> usize {
        self.lanes
            .get(&queue)
            .map_or(0, |lane| lane.in_flight.len())
    }

    pub fn is_idle(&self) -> bool {
        self.lanes.values().all(|lane| lane.in_flight.is_empty())
    }

    /// Stops waiting for whatever keeps [`Self::grant`] from answering, as it may in turn be
    /// waiting for a dispatch that we hold back. Until it finishes, nothing counts as alone.
    pub fn break_stall(&mut self) -> Option<Stall<'_, T>> {
        let waiting = *self.waiting.front()?;
        let stuck: Vec<_> = match self.holder.take() {
            Some(Holder { queue, .. }) => vec![(queue, self.lanes.get(&queue)?.finished + 1)],
            None => {
                // Turning on once more must not wait for the same work again.
                self.lanes.values_mut().for_each(|lane| lane.last_free = 0);
                std::mem::take(&mut self.free_work).awaited().collect()
            }
        };
        self.overdue = Barrier::new(self.overdue.awaited().chain(stuck.iter().copied()));
        let running = stuck.iter().filter_map(|&(queue, _)| self.head(queue));
        Some(Stall {
            waiting: &self.head(waiting)?.dispatch,
            running: running.map(|entry| &entry.dispatch).collect(),
        })
    }

    /// Forgets a queue that no longer runs, freeing its grant, and gives back what never finished.
    pub fn remove_queue(&mut self, queue: QueueId) -> impl Iterator<Item = T> + use<T> {
        for barrier in [
            &mut self.free_work,
            &mut self.measured_work,
            &mut self.overdue,
        ] {
            barrier.remove_queue(queue);
        }
        self.waiting.retain(|&waiting| waiting != queue);
        self.holder.take_if(|holder| holder.queue == queue);
        let lane = self.lanes.remove(&queue);
        lane.into_iter()
            .flat_map(|lane| lane.in_flight)
            .map(|entry| entry.dispatch)
    }
}
