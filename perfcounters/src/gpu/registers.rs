//! From the counters that are asked for to the events that aqlprofile is given, and back.

use super::aqlprofile::RawEvent;
use crate::blocks::{Block, Event, Family};
use std::collections::BTreeSet;
use std::ops::Range;
use wavemeter_hsa::sys::aqlprofile_v2::{ACCUMULATE_HIGH_RESOLUTION, ACCUMULATE_LOW_RESOLUTION};

/// One event on a run of a block's instances.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GpuCounter {
    pub block: Block,
    pub instances: Range<u32>,
    pub event: u32,
    pub adder: Option<Adder>,
}

/// The SQ event that adds up, over time, the level that the register before it counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Adder {
    /// `SQ_ACCUM_PREV_HIRES`, by its id.
    EveryCycle(u32),
    /// `SQ_ACCUM_PREV`, by its id.
    EveryFourthCycle(u32),
}

impl GpuCounter {
    pub fn new(block: Block, instances: Range<u32>, event: u32, adder: Option<Adder>) -> Self {
        Self {
            block,
            instances,
            event,
            adder,
        }
    }

    pub(super) fn values(&self) -> impl Iterator<Item = Value> {
        let (block, id) = (self.block, self.event);
        let value = move |instance| {
            (
                Event {
                    block,
                    instance,
                    id,
                },
                self.adder,
            )
        };
        self.instances.clone().map(value)
    }
}

impl From<Event> for GpuCounter {
    fn from(event: Event) -> Self {
        let instances = event.instance..event.instance.saturating_add(1);
        Self::new(event.block, instances, event.id, None)
    }
}

/// What one register holds in the end: an event's count, or its sum over time.
pub(super) type Value = (Event, Option<Adder>);

/// The registers that a profile takes, in the order in which they are programmed.
pub(super) struct Registers(Vec<Value>);

impl Registers {
    /// Each adder comes directly after its level, which is counted for it if nobody has asked.
    pub fn for_values(family: Family, wanted: impl Iterator<Item = Value>) -> Self {
        let (plain, sums): (Vec<_>, Vec<_>) = wanted.partition(|(_, adder)| adder.is_none());
        let plain = family.programmed_events(plain.into_iter().map(|(event, _)| event));
        let sorted: BTreeSet<_> = plain
            .into_iter()
            .map(|event| (event, None))
            .chain(sums)
            .collect();
        let mut registers = Vec::new();
        for (event, adder) in sorted {
            if adder.is_some() && registers.last() != Some(&(event, None)) {
                registers.push((event, None));
            }
            registers.push((event, adder));
        }
        Self(registers)
    }

    /// The event that each register is set to.
    pub fn events(&self) -> impl Iterator<Item = Event> {
        self.0.iter().map(|&(event, adder)| match adder {
            Some(Adder::EveryCycle(id) | Adder::EveryFourthCycle(id)) => Event { id, ..event },
            None => event,
        })
    }

    /// What to give aqlprofile, with the value of each. A library that `accumulates` is left to
    /// choose the adders. It would put two adders of one level side by side, though, so those are
    /// spelt out for it too.
    pub fn requests(&self, accumulates: bool) -> Vec<(RawEvent, Value)> {
        let repeats_a_level = BTreeSet::from_iter(&self.0).len() < self.0.len();
        let by_flag = accumulates && !repeats_a_level;
        let request = |(set_to, &value): (Event, &Value)| {
            let (event, flags) = match value {
                (level, Some(Adder::EveryCycle(_))) if by_flag => {
                    (level, ACCUMULATE_HIGH_RESOLUTION)
                }
                (level, Some(_)) if by_flag => (level, ACCUMULATE_LOW_RESOLUTION),
                _ => (set_to, 0),
            };
            (
                RawEvent {
                    flags,
                    ..raw_event(event)
                },
                value,
            )
        };
        self.events().zip(&self.0).map(request).collect()
    }
}

pub(super) const fn raw_event(event: Event) -> RawEvent {
    RawEvent {
        block: event.block as u32,
        instance: event.instance,
        id: event.id,
        flags: 0,
    }
}

/// Which request each of the `reported` samples answers. Samples come in runs, one for each request
/// and XCC. Equal requests, such as two adders, are told apart by their order.
pub(super) fn owners(requests: &[RawEvent], reported: &[RawEvent]) -> Option<Vec<usize>> {
    let (mut owners, mut next) = (Vec::new(), 0);
    for run in reported.chunk_by(RawEvent::eq) {
        let mut in_turn = (next..requests.len()).chain(0..next);
        let owner = in_turn.find(|&position| requests[position] == run[0])?;
        owners.extend(run.iter().map(|_| owner));
        next = owner + 1;
    }
    Some(owners)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HIGH: Option<Adder> = Some(Adder::EveryCycle(185));
    const LOW: Option<Adder> = Some(Adder::EveryFourthCycle(1));

    /// The ids and flags that aqlprofile gets for these SQ events.
    fn requests(accumulates: bool, wanted: &[(u32, Option<Adder>)]) -> Vec<(u32, u32)> {
        let counter = |&(event, adder)| GpuCounter::new(Block::Sq, 0..1, event, adder);
        let counters: Vec<_> = wanted.iter().map(counter).collect();
        let registers =
            Registers::for_values(Family::Cdna, counters.iter().flat_map(GpuCounter::values));
        let requests = registers.requests(accumulates).into_iter();
        requests.map(|(event, _)| (event.id, event.flags)).collect()
    }

    #[test]
    fn each_adder_follows_its_own_level_whatever_lies_between_their_numbers() {
        let wanted = [(90, None), (5, HIGH), (5, None), (70, HIGH), (4, None)];
        let spelt_out = [4, 5, 185, 70, 185, 90].map(|id| (id, 0));
        assert_eq!(requests(false, &wanted), spelt_out);
        let by_flag = [(4, 0), (5, 0), (5, 2), (70, 0), (70, 2), (90, 0)];
        assert_eq!(requests(true, &wanted), by_flag);
    }

    #[test]
    fn both_resolutions_of_one_level_are_spelt_out_for_every_library() {
        let expected = [5, 185, 5, 1].map(|id| (id, 0));
        assert_eq!(requests(true, &[(5, LOW), (5, HIGH)]), expected);
    }

    #[test]
    fn equal_requests_get_their_own_samples_on_every_xcc() {
        let events = |ids: &[u32]| {
            let (block, instance) = (Block::Sq, 0);
            Vec::from_iter(ids.iter().map(|&id| {
                raw_event(Event {
                    block,
                    instance,
                    id,
                })
            }))
        };
        let requests = events(&[5, 185, 70, 185]);
        let one_xcc = [5, 5, 185, 185, 70, 70, 185, 185];
        let expected = [0, 0, 1, 1, 2, 2, 3, 3].repeat(2);
        assert_eq!(
            owners(&requests, &events(&one_xcc.repeat(2))),
            Some(expected)
        );
        assert_eq!(owners(&requests, &events(&[6])), None);
    }
}
