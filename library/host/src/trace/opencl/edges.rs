//! Which command or user event each of the program's events stands for.

use rustc_hash::FxHashMap;
use wavemeter_locks::{Mutex, rank};
use wavemeter_opencl::Event;
use wavemeter_recording::{Edge, QueueId};

const SHARD_BITS: u32 = 4;
/// A shard with more events than this forgets its older half.
const MAX_EVENTS: usize = 1 << 14;
/// Of a longer list, only the latest command of each in-order queue is kept.
const SHORT_LIST: usize = 4;

/// An entry stays until its address means another event, since a wait may name a command that
/// finished long ago. Runtimes use their addresses again, which keeps the table small.
#[derive(Default)]
pub struct EventIds([Shard; 1 << SHARD_BITS]);

#[derive(Default)]
#[repr(align(64))]
struct Shard(Mutex<rank::EventIds, FxHashMap<usize, Origin>>);

#[derive(Clone, Copy)]
pub struct Origin {
    pub id: u64,
    /// Its queue, if that is in order.
    pub ordered_on: Option<QueueId>,
}

impl EventIds {
    #[inline]
    fn shard(&self, event: Event<'_>) -> &Mutex<rank::EventIds, FxHashMap<usize, Origin>> {
        &self.0[super::spread(event.id(), SHARD_BITS)].0
    }

    /// The program has a new event. `None` if its command has no record.
    #[inline]
    pub fn created(&self, event: Event<'_>, origin: Option<Origin>) {
        let mut events = self.shard(event).lock();
        let Some(origin) = origin else {
            if !events.is_empty() {
                events.remove(&event.id());
            }
            return;
        };
        if events.len() >= MAX_EVENTS {
            let mut ids = Vec::from_iter(events.values().map(|origin| origin.id));
            let middle = *ids.select_nth_unstable(MAX_EVENTS / 2).1;
            events.retain(|_, origin| origin.id > middle);
        }
        events.insert(event.id(), origin);
    }

    #[inline]
    pub fn origin(&self, event: Event<'_>) -> Option<Origin> {
        self.shard(event).lock().get(&event.id()).copied()
    }

    /// Adds what a wait for `events` waits for.
    pub fn edges(&self, events: &[Event<'_>], edges: &mut impl Extend<Edge>) {
        let origins = events.iter().filter_map(|event| self.origin(*event));
        if events.len() <= SHORT_LIST {
            return edges.extend(origins.map(|origin| Edge::Command(origin.id)));
        }
        let mut latest = FxHashMap::<QueueId, u64>::default();
        for Origin { id, ordered_on } in origins {
            match ordered_on.map(|queue| latest.entry(queue).or_default()) {
                Some(latest) => *latest = id.max(*latest),
                None => edges.extend([Edge::Command(id)]),
            }
        }
        edges.extend(latest.into_values().map(Edge::Command));
    }
}

/// A list of edges that allocates only when it is long.
pub enum Edges {
    Short([Edge; SHORT_LIST + 1], usize),
    Long(Vec<Edge>),
}

impl Default for Edges {
    #[inline]
    fn default() -> Self {
        Self::Short([Edge::Command(0); _], 0)
    }
}

impl Edges {
    #[inline]
    pub fn as_slice(&self) -> &[Edge] {
        match self {
            Self::Short(edges, count) => &edges[..*count],
            Self::Long(edges) => edges,
        }
    }
}

impl Extend<Edge> for Edges {
    #[inline]
    fn extend<I: IntoIterator<Item = Edge>>(&mut self, more: I) {
        for edge in more {
            match self {
                Self::Short(edges, count) if *count < edges.len() => {
                    edges[*count] = edge;
                    *count += 1;
                }
                Self::Short(edges, _) => *self = Self::Long([&edges[..], &[edge]].concat()),
                Self::Long(edges) => edges.push(edge),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_keeps_the_latest_of_each_ordered_queue_and_a_reused_address_is_forgotten() {
        // SAFETY: the handles are only keys here.
        let events = Vec::from_iter((1..=20).map(|id| unsafe { Event::from_id(8 * id) }));
        let table = EventIds::default();
        for (id, event) in (1..).zip(&events) {
            let ordered_on = (id > 7).then_some(QueueId(1));
            table.created(*event, Some(Origin { id, ordered_on }));
        }
        table.created(events[0], None);
        let ids = |events: &[Event<'_>]| {
            let mut edges = Edges::default();
            table.edges(events, &mut edges);
            edges.as_slice().to_vec()
        };
        assert_eq!(ids(&events), [2, 3, 4, 5, 6, 7, 20].map(Edge::Command));
        assert_eq!(ids(&events[8..10]), [9, 10].map(Edge::Command));
    }
}
