//! The counter registers of one GPU. All queues share them, as on hardware.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use wavemeter_sim_model::blocks::{Block, SQ, SQCS, Scope};
use wavemeter_sim_model::pm4::{
    ALL_ARRAYS, ALL_ENGINES, ALL_INSTANCES, CONTROL_CLEAR, CONTROL_ENABLE, CP_PERFMON_CNTL,
    DIE_SHIFT, EVERYWHERE, GRBM_GFX_INDEX, PERFMON_COUNT, PERFMON_RESET, PERFMON_SAMPLE,
    RLC_PERFMON_CLK_CNTL, SQ_PERFCOUNTER_CTRL, SQ_PERFCOUNTER_CTRL2, SQ_PERFCOUNTER_MASK,
};
use wavemeter_sim_model::run::{Count, fault};
use wavemeter_sim_model::{Gpu, Launch, Slot, accumulation, sample};

use crate::files;

#[derive(Clone, Copy)]
enum Role {
    Select,
    Low,
    High,
    Control,
}

/// What a register's address stands for.
#[derive(Clone, Copy)]
struct Meaning {
    role: Role,
    /// An index into the GPU's blocks.
    block: usize,
    counter: usize,
    /// Unless GRBM_GFX_INDEX decides.
    instance: Option<u32>,
}

/// A counter that has been given an event, with its copies in one XCC.
struct Counter {
    event: u32,
    live: Vec<u64>,
    /// What the result registers show: the live values as of the last sample.
    sampled: Vec<u64>,
}

#[derive(Default)]
struct Instance {
    counters: BTreeMap<usize, Counter>,
    control: u32,
}

#[derive(Default)]
struct Xcc {
    index: u32,
    is_counting: bool,
    instances: BTreeMap<(usize, u32), Instance>,
}

pub struct Registers {
    gpu: &'static Gpu,
    slot: Slot,
    blocks: Vec<Block>,
    meanings: HashMap<u32, Meaning>,
    xccs: Vec<Xcc>,
    /// Whether the power level let the GPU count when counting last began.
    is_powered: bool,
    /// The driver keeps the counters' clock on for this process, whatever the power level.
    holds_clock: bool,
}

impl Registers {
    pub fn new(gpu: &'static Gpu, slot: Slot) -> Self {
        let mut blocks = gpu.blocks();
        blocks.retain(|block| block.id != SQCS);
        let xcc = |_| Xcc {
            index: EVERYWHERE,
            ..Xcc::default()
        };
        Self {
            gpu,
            slot,
            meanings: meanings(&blocks),
            blocks,
            xccs: (0..gpu.xccs).map(xcc).collect(),
            is_powered: true,
            holds_clock: false,
        }
    }

    pub fn xccs(&self) -> usize {
        self.xccs.len()
    }

    /// Says whether the clock was held before.
    pub fn hold_clock(&mut self, holds: bool) -> bool {
        std::mem::replace(&mut self.holds_clock, holds)
    }

    /// Adds a finished kernel. SQ sees only the waves of queues that have asked for it.
    pub fn count(&mut self, launch: &Launch, counts_waves: bool) {
        for (number, xcc) in self.xccs.iter_mut().enumerate().filter(|_| self.is_powered) {
            for (&(block, instance), state) in &mut xcc.instances {
                let block = &self.blocks[block];
                let counts = match block.control {
                    Some(_) => state.control & CONTROL_ENABLE != 0,
                    None => xcc.is_counting && (counts_waves || block.id != SQ),
                };
                if !counts {
                    continue;
                }
                let (waves, samples) = (launch.waves(), block.samples(self.gpu));
                let first = number as u32 * block.samples_per_xcc(self.gpu);
                let mut previous = None;
                for (&register, counter) in &mut state.counters {
                    let (event, factor) = match accumulation(self.gpu, block, counter.event) {
                        None => (counter.event, 1),
                        Some(factor) => match previous {
                            Some((before, event)) if before + 1 == register => (event, factor),
                            _ => (0, 0),
                        },
                    };
                    previous = Some((register, counter.event));
                    for (index, value) in (first..).zip(&mut counter.live) {
                        let more = sample(block, instance, event, waves, index, samples);
                        *value = value.wrapping_add(more.wrapping_mul(factor));
                    }
                }
            }
        }
    }

    pub fn write(&mut self, xcc: usize, address: u64, value: u32) {
        match u32::try_from(address) {
            Ok(GRBM_GFX_INDEX) => self.xccs[xcc].index = value,
            Ok(CP_PERFMON_CNTL) => self.write_perfmon(xcc, value),
            Ok(
                SQ_PERFCOUNTER_CTRL | SQ_PERFCOUNTER_CTRL2 | SQ_PERFCOUNTER_MASK
                | RLC_PERFMON_CLK_CNTL,
            ) => {}
            _ => self.write_block(xcc, address, value),
        }
    }

    fn write_perfmon(&mut self, number: usize, value: u32) {
        if value == PERFMON_COUNT && number == 0 {
            Count::Windows.add(1);
            self.is_powered = self.holds_clock
                || !self.gpu.needs_stable_power()
                || files::has_stable_power(self.slot);
        }
        let xcc = &mut self.xccs[number];
        // A sample keeps the counters running, but is no start.
        xcc.is_counting =
            value & 0xf == PERFMON_COUNT && (xcc.is_counting || value == PERFMON_COUNT);
        let instances = xcc.instances.iter_mut();
        let instances = instances.filter(|((block, _), _)| self.blocks[*block].control.is_none());
        for counter in instances.flat_map(|(_, state)| state.counters.values_mut()) {
            if value == PERFMON_RESET {
                counter.live.fill(0);
            }
            if value == PERFMON_RESET || value & PERFMON_SAMPLE != 0 {
                counter.sampled.copy_from_slice(&counter.live);
            }
        }
    }

    fn write_block(&mut self, xcc: usize, address: u64, value: u32) {
        let (meaning, instances) = self.decode(xcc, address);
        let block = &self.blocks[meaning.block];
        for instance in instances {
            let state = self.xccs[xcc]
                .instances
                .entry((meaning.block, instance))
                .or_default();
            match meaning.role {
                Role::Select => {
                    let zeros = || vec![0; block.samples_per_xcc(self.gpu) as usize];
                    let new = || Counter {
                        event: 0,
                        live: zeros(),
                        sampled: zeros(),
                    };
                    state
                        .counters
                        .entry(meaning.counter)
                        .or_insert_with(new)
                        .event = value;
                }
                Role::Control => {
                    state.control = value;
                    if value & CONTROL_CLEAR != 0 {
                        state
                            .counters
                            .values_mut()
                            .for_each(|counter| counter.live.fill(0));
                    }
                }
                // aqlprofile clears SX's results by hand, just before it resets all counters.
                Role::Low | Role::High => {}
            }
        }
    }

    pub fn read(&self, number: usize, address: u64) -> u32 {
        let (meaning, instances) = self.decode(number, address);
        let (block, xcc) = (&self.blocks[meaning.block], &self.xccs[number]);
        let state = xcc.instances.get(&(meaning.block, instances.start));
        let state = state.filter(|_| xcc.is_counting || block.scope == Scope::Die);
        let values = state.and_then(|state| match block.control {
            Some(_) => Some(&state.counters.get(&(state.control as usize & 0xf))?.live),
            None => Some(&state.counters.get(&meaning.counter)?.sampled),
        });
        let Some(values) = values else {
            fault(format_args!(
                "GPU {}: read with no start, of {}",
                self.slot.0, block.name
            ));
        };
        let value = values[self.steered_copy(block, xcc.index)];
        match meaning.role {
            Role::Low => value as u32,
            Role::High => (value >> 32) as u32,
            _ => fault(format_args!("register {address:#x} holds no result")),
        }
    }

    /// The register's meaning, and the instances that an access to it reaches.
    fn decode(&self, xcc: usize, address: u64) -> (Meaning, Range<u32>) {
        let Some(&meaning) = self
            .meanings
            .get(&(address as u32 & ((1 << DIE_SHIFT) - 1)))
        else {
            fault(format_args!(
                "{} has no counter register {address:#x}",
                self.gpu.name
            ));
        };
        let (block, index) = (&self.blocks[meaning.block], self.xccs[xcc].index);
        let instance = match (meaning.instance, block.scope) {
            (Some(instance), _) => instance,
            (_, Scope::Die) => (address >> DIE_SHIFT & 3) as u32,
            _ if index & ALL_INSTANCES != 0 => return (meaning, 0..block.instances),
            (_, Scope::WorkgroupProcessor) => index & 3,
            _ => index & 0xff,
        };
        if instance >= block.instances {
            fault(format_args!("{} has no instance {instance}", block.name));
        }
        (meaning, instance..instance + 1)
    }

    /// Which of a counter's copies a read reaches. Along a broadcast axis, that is the first.
    fn steered_copy(&self, block: &Block, index: u32) -> usize {
        let [engines, arrays, places] = block.places(self.gpu);
        let [engine, array, place] = [
            (engines, ALL_ENGINES, index >> 16 & 0xff),
            (arrays, ALL_ARRAYS, index >> 8 & 0xff),
            (places, ALL_INSTANCES, index >> 2 & 0x3f),
        ]
        .map(|(extent, broadcast, position)| {
            if extent == 1 || index & broadcast != 0 {
                return 0;
            }
            if position >= extent {
                fault(format_args!(
                    "GRBM_GFX_INDEX {index:#x} is outside {}",
                    block.name
                ));
            }
            position
        });
        block.copy_at(self.gpu, engine * arrays + array, place) as usize
    }
}

fn meanings(blocks: &[Block]) -> HashMap<u32, Meaning> {
    let mut meanings = HashMap::new();
    for (number, block) in blocks.iter().enumerate() {
        let has_own_registers = block.instance_stride != 0;
        for instance in 0..if has_own_registers {
            block.instances
        } else {
            1
        } {
            for counter in 0..block.selects.len() {
                let low = block.result(instance, counter);
                let registers = [
                    (Role::Select, Some(block.select(instance, counter))),
                    (Role::Low, Some(low)),
                    (
                        Role::High,
                        block.high.map(|step| low.wrapping_add_signed(step)),
                    ),
                    (Role::Control, block.control),
                ];
                let instance = has_own_registers.then_some(instance);
                meanings.extend(registers.into_iter().filter_map(|(role, address)| {
                    Some((
                        address?,
                        Meaning {
                            role,
                            block: number,
                            counter,
                            instance,
                        },
                    ))
                }));
            }
        }
    }
    meanings
}
