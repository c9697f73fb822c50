//! One of the plan's counter groups on an AMD GPU.

use super::Gpu;
use crate::counting::log::GroupLog;
use wavemeter_perfcounters::blocks::Block;
use wavemeter_perfcounters::gpu::{Adder, GpuCounter, GpuCounters, PerfCounterProfile};
use wavemeter_perfcounters::{CounterSet, Error, Result};
use wavemeter_recording::plan::{Accumulation, Counter, Source};

/// One buffer serves every launch: kernels take turns, and each is decoded before the next starts.
pub struct Group {
    pub set: PerfCounterProfile,
    pub log: GroupLog,
}

impl Group {
    pub fn new(
        gpu: &Gpu,
        hardware: &GpuCounters,
        position: u32,
        planned: &[Counter],
    ) -> Result<Self> {
        let counter = |counter| on_chip(counter, |block| hardware.instances(block));
        let set = PerfCounterProfile::new(
            hardware,
            &planned.iter().map(counter).collect::<Result<Vec<_>>>()?,
        )?;
        let log = GroupLog::new(gpu.session, gpu.id, position, planned, set.layout());
        Ok(Self { set, log })
    }
}

/// The plan knows only the GPU's family. Where it names several instances it means all, and
/// `instances_of` says how many this chip has.
fn on_chip(counter: &Counter, instances_of: impl Fn(Block) -> Result<u32>) -> Result<GpuCounter> {
    let foreign = || Error::Unavailable(format!("{} is not a counter of this GPU", counter.name));
    let Source::Gpu {
        block,
        event,
        ref instances,
    } = counter.source
    else {
        return Err(foreign());
    };
    let block = Block::from_number(block).ok_or_else(foreign)?;
    let instances = match instances.len() {
        0 | 1 => instances.clone(),
        _ => instances.start..instances_of(block)?,
    };
    let (event, adder) = match Accumulation::unpack(event) {
        None => (event, None),
        Some(sum) if sum.high_resolution => (sum.event, Some(Adder::EveryCycle(sum.adder))),
        Some(sum) => (sum.event, Some(Adder::EveryFourthCycle(sum.adder))),
    };
    match instances.is_empty() {
        true => Err(foreign()),
        false => Ok(GpuCounter::new(block, instances, event, adder)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_instances_are_those_of_the_chip_and_a_named_one_stays_as_it_is() {
        let instances = |instances, of_chip| {
            let source = Source::Gpu {
                block: Block::Gl2c as u32,
                event: 41,
                instances,
            };
            let counter = Counter {
                name: "GL2C_HIT".into(),
                source,
            };
            on_chip(&counter, |_| Ok(of_chip))
                .ok()
                .map(|counter| counter.instances)
        };
        assert_eq!(instances(0..32, 4), Some(0..4));
        assert_eq!(instances(0..32, 48), Some(0..48));
        assert_eq!(instances(20..21, 4), Some(20..21));
        assert_eq!(instances(0..32, 0), None);
    }
}
