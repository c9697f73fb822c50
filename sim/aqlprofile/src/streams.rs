//! The start, read and stop streams, word for word as AMD's library builds them. That includes
//! its needless repeats, so that sizes match and the two can be compared directly.

use std::collections::BTreeSet;

use wavemeter_sim_model::blocks::{ATC, Block, GRBM, RPB, SPI, SQ, SQCS, SX, Scope};
use wavemeter_sim_model::pm4::*;
use wavemeter_sim_model::{Family, Gpu};

/// SPI events from here on get room in the output, but no register and no value.
const FIRST_SPECIAL_SPI_EVENT: u32 = 0x100_0000;

/// An event, and the register that it was given.
pub struct Counter<'a> {
    pub block: &'a Block,
    pub instance: u32,
    pub event: u32,
    pub register: usize,
}

impl Counter<'_> {
    pub fn is_real(&self) -> bool {
        self.block.id != SPI || self.event < FIRST_SPECIAL_SPI_EVENT
    }

    pub fn is_sq(&self) -> bool {
        matches!(self.block.id, SQ | SQCS)
    }

    fn is_on_die(&self) -> bool {
        self.block.scope == Scope::Die
    }

    /// The value of GRBM_GFX_INDEX that reaches all copies of this instance.
    fn instance_index(&self) -> u32 {
        if self.block.instances > 1 && self.block.scope != Scope::WorkgroupProcessor {
            ALL_ENGINES | ALL_ARRAYS | self.instance
        } else {
            EVERYWHERE
        }
    }

    /// The value of GRBM_GFX_INDEX that reaches one copy.
    fn copy_index(&self, engine: u32, array: u32, processor: u32) -> u32 {
        let engine = engine << 16;
        match (self.block.scope, self.block.instances) {
            (Scope::Die | Scope::Xcc, _) => self.instance_index(),
            (Scope::Engine | Scope::Array, 1) => ALL_INSTANCES | ALL_ARRAYS | engine,
            (Scope::Engine, _) => ALL_ARRAYS | engine | self.instance,
            _ => engine | array << 8 | processor << 2 | self.instance,
        }
    }
}

pub struct Stream<'a> {
    gpu: &'a Gpu,
    counters: &'a [Counter<'a>],
    pub words: Vec<u32>,
    /// The bytes of output that the stream has filled or reserved so far.
    pub output_size: u64,
    /// Where in the output there are high words that the GPU does not write.
    pub unwritten: Vec<u64>,
}

impl<'a> Stream<'a> {
    pub fn new(gpu: &'a Gpu, counters: &'a [Counter<'a>]) -> Self {
        Self {
            gpu,
            counters,
            words: Vec::new(),
            output_size: 0,
            unwritten: Vec::new(),
        }
    }

    pub fn start(&mut self) {
        let family = self.gpu.family;
        let follows_stages = self
            .counters
            .iter()
            .any(|counter| counter.block.follows_stages);
        self.wait_until_idle();
        self.set(GRBM_GFX_INDEX, EVERYWHERE);
        if family == Family::Gfx9 {
            self.set(RLC_PERFMON_CLK_CNTL, 1);
        }
        self.perfmon(PERFMON_RESET);
        if follows_stages {
            self.set(
                SQ_PERFCOUNTER_CTRL,
                self.by_family([0xffff_007f, 0x7f, 0x55, 0x55]),
            );
        }
        if family >= Family::Gfx11 && (follows_stages || self.counters.iter().any(Counter::is_sq)) {
            self.set(SQ_PERFCOUNTER_CTRL2, 0x1_ffff);
        }
        for counter in self.counters.iter().filter(|counter| counter.is_real()) {
            self.select(counter);
        }
        self.start_dies(RPB);
        self.start_dies(ATC);
        self.set(GRBM_GFX_INDEX, EVERYWHERE);
        self.count_this_queue(true);
        self.perfmon(PERFMON_RESET);
        self.perfmon(PERFMON_COUNT);
        self.wait_until_idle();
    }

    fn select(&mut self, counter: &Counter) {
        let Counter {
            block,
            instance,
            event,
            register,
        } = *counter;
        let (select, value) = (
            block.select(instance, register),
            event & block.event_mask | block.select_flags,
        );
        self.set(GRBM_GFX_INDEX, counter.instance_index());
        if counter.is_on_die() {
            return self.on_xcc(0, |stream| {
                stream.poke(stream.address(counter, select), value)
            });
        }
        if let Some(control) = block.control {
            self.poke(control.into(), CONTROL_CLEAR);
        }
        if block.id == SX {
            let first = block.result(instance, 0);
            (first..first + 2 * block.selects.len() as u32).for_each(|result| self.set(result, 0));
        }
        self.set(select, value);
        if let Some(control) = block.control {
            self.poke(control.into(), register as u32);
            self.poke(control.into(), CONTROL_ENABLE);
        }
        if counter.is_sq() {
            if self.gpu.family == Family::Gfx9 {
                self.set(SQ_PERFCOUNTER_MASK, u32::MAX);
            }
            self.set(
                SQ_PERFCOUNTER_CTRL,
                self.by_family([0xffff_0057, 0x57, 0x55, 0x55]),
            );
        }
    }

    fn start_dies(&mut self, block: u32) {
        let counters = self
            .counters
            .iter()
            .filter(|counter| counter.block.id == block);
        let controls: BTreeSet<_> = counters
            .filter_map(|counter| self.control(counter))
            .collect();
        if !controls.is_empty() {
            self.on_xcc(0, |stream| {
                for control in controls {
                    stream.poke(control, CONTROL_CLEAR);
                    stream.poke(control, CONTROL_ENABLE);
                }
            });
        }
    }

    pub fn read(&mut self, output: u64) {
        self.perfmon(PERFMON_COUNT | PERFMON_SAMPLE);
        for counter in self.counters.iter().filter(|counter| counter.is_on_die()) {
            self.on_xcc(0, |stream| stream.read_sample(counter, output));
        }
        for xcc in 0..self.gpu.xccs {
            self.on_xcc(xcc, |stream| stream.read_xcc(output));
        }
        self.flush_cache(output, self.output_size);
    }

    fn read_xcc(&mut self, output: u64) {
        self.set(GRBM_GFX_INDEX, EVERYWHERE);
        if self.gpu.family == Family::Gfx10
            && let Some(clock) = self
                .counters
                .iter()
                .find(|counter| counter.block.id == GRBM)
        {
            // A throwaway read, which the first sample then overwrites.
            self.read_sample(clock, output);
            self.output_size = 0;
        }
        self.wait_until_idle();
        for counter in self.counters.iter().filter(|counter| !counter.is_on_die()) {
            let [engines, arrays, processors] = counter.block.shape(self.gpu);
            if !counter.is_real() {
                self.output_size += 8 * u64::from(engines);
                continue;
            }
            self.set(GRBM_GFX_INDEX, EVERYWHERE);
            for engine in 0..engines {
                for array in 0..arrays {
                    for processor in 0..processors {
                        self.set(GRBM_GFX_INDEX, counter.copy_index(engine, array, processor));
                        self.read_sample(counter, output);
                    }
                }
            }
        }
        self.set(GRBM_GFX_INDEX, EVERYWHERE);
    }

    fn read_sample(&mut self, counter: &Counter, output: u64) {
        if let Some(control) = self.control(counter) {
            self.poke(control, counter.register as u32);
        }
        let low = counter.block.result(counter.instance, counter.register);
        let target = output + self.output_size;
        self.copy_out(self.address(counter, low), target);
        match counter.block.high {
            Some(step) => self.copy_out(
                self.address(counter, low.wrapping_add_signed(step)),
                target + 4,
            ),
            None => self.unwritten.push(self.output_size + 4),
        }
        self.output_size += 8;
    }

    pub fn stop(&mut self) {
        self.set(GRBM_GFX_INDEX, EVERYWHERE);
        let twice = self.counters.iter().chain(self.counters);
        for counter in twice.filter(|counter| counter.is_on_die()) {
            if let Some(control) = self.control(counter) {
                self.on_xcc(0, |stream| stream.poke(control, 0));
            }
        }
        self.perfmon(PERFMON_STOP | self.by_family([0, 0, 0, PERFMON_SAMPLE]));
        if self.gpu.family == Family::Gfx9 {
            self.set(RLC_PERFMON_CLK_CNTL, 0);
        }
        self.wait_until_idle();
    }

    pub fn count_this_queue(&mut self, enable: bool) {
        self.command(
            SET_SH_REG,
            &[COMPUTE_PERFCOUNT_ENABLE - SH_BASE, enable.into()],
        );
    }

    pub fn wait_until_idle(&mut self) {
        self.command(EVENT_WRITE, &[COMPUTE_IDLE]);
    }

    fn by_family(&self, values: [u32; 4]) -> u32 {
        values[self.gpu.family as usize]
    }

    fn address(&self, counter: &Counter, register: u32) -> u64 {
        let is_remote = counter.is_on_die() && self.gpu.xccs > 1;
        let die = if is_remote {
            4 | u64::from(counter.instance)
        } else {
            0
        };
        die << DIE_SHIFT | u64::from(register)
    }

    fn control(&self, counter: &Counter) -> Option<u64> {
        Some(self.address(counter, counter.block.control?))
    }

    /// The bits of COPY_DATA's control word that say what kind of register this is.
    fn space(&self, register: u64) -> u32 {
        let is_privileged = (0x2000..=0x2c00).contains(&register) && self.gpu.xccs == 1;
        if is_privileged { 4 } else { 0 }
    }

    fn perfmon(&mut self, value: u32) {
        if self
            .counters
            .iter()
            .any(|counter| counter.block.starts_perfmon)
        {
            self.set(CP_PERFMON_CNTL, value);
        }
    }

    fn set(&mut self, register: u32, value: u32) {
        match register.checked_sub(UCONFIG_BASE) {
            Some(offset) => self.command(SET_UCONFIG_REG, &[offset, value]),
            None => self.poke(register.into(), value),
        }
    }

    /// Writes a register that SET_UCONFIG_REG may not reach.
    fn poke(&mut self, register: u64, value: u32) {
        let [low, high] = halves(register);
        self.command(
            COPY_DATA,
            &[
                self.space(register) << 8 | FROM_IMMEDIATE,
                value,
                0,
                low,
                high,
            ],
        );
    }

    fn copy_out(&mut self, register: u64, target: u64) {
        let control =
            self.by_family([0x0200_2500, 0x200, 0x200, 0x0600_6200]) | self.space(register);
        let ([from_low, from_high], [to_low, to_high]) = (halves(register), halves(target));
        self.command(COPY_DATA, &[control, from_low, from_high, to_low, to_high]);
    }

    fn flush_cache(&mut self, address: u64, size: u64) {
        let lines = (address % 256 + size) / 256 + size.div_ceil(256) - size / 256;
        let [low, high] = halves(address >> 8);
        let range = [lines as u32, 0, low, high & 0xff, 0x10];
        let operands = match self.gpu.family {
            Family::Gfx9 => [&[0x28c4_0000], &range[..]].concat(),
            _ => [&[0], &range[..], &[0x1_8000]].concat(),
        };
        self.command(ACQUIRE_MEM, &operands);
    }

    /// On a GPU with several XCCs, confines what `build` adds to one of them.
    fn on_xcc(&mut self, xcc: u32, build: impl FnOnce(&mut Self)) {
        if self.gpu.xccs == 1 {
            return build(self);
        }
        self.command(PRED_EXEC, &[0]);
        let start = self.words.len();
        build(self);
        self.words[start - 1] = 1 << (24 + xcc) | (self.words.len() - start) as u32 & 0x3fff;
    }

    fn command(&mut self, opcode: u32, operands: &[u32]) {
        self.words.push(header(opcode, operands.len() + 1));
        self.words.extend(operands);
    }
}

pub fn halves(value: u64) -> [u32; 2] {
    [value as u32, (value >> 32) as u32]
}
