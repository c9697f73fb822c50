//! A profile's buffers: how the streams are laid out in one, and the samples in the other.

use std::ffi::c_void;
use std::{ptr, slice};

use wavemeter_sim_model::Family;
use wavemeter_sim_model::blocks::{Block, GRBM, SQ, Scope};
use wavemeter_sim_model::pm4::{INDIRECT_BUFFER, STREAM_VALID, header};
use wavemeter_sim_model::run::fault;

use crate::agents::{self, Target};
use crate::streams::{Counter, Stream, halves};
use crate::{Error, has_read_packet};

/// The command buffer's parts start on such boundaries. The first part holds the others' sizes.
const ALIGNMENT: usize = 256;
/// `HSA_STATUS_INFO_BREAK`.
pub const BREAK: u32 = 1;

#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
pub struct Event {
    block: u32,
    instance: u32,
    id: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Sample {
    pub id: u32,
    padding: u32,
    pub event: Event,
    pub value: u64,
}

#[repr(C)]
pub struct Buffer {
    pub address: *mut u8,
    pub size: u32,
}

/// Those who make one from a caller's pointer vouch for the pointers and sizes in it.
#[repr(C)]
pub struct Profile {
    agent: u64,
    kind: u32,
    events: *const Event,
    event_count: u32,
    parameters: *const c_void,
    parameter_count: u32,
    output: Buffer,
    pub commands: Buffer,
}

pub type Packet = [u32; 16];

#[derive(Clone, Copy)]
pub enum Part {
    Read,
    Start,
    Stop,
}

impl Target {
    pub fn block(&self, event: &Event) -> Result<&Block, Error> {
        let block = self.blocks.iter().find(|block| block.id == event.block);
        let block = block.ok_or("Bad block")?;
        Ok((event.instance < block.instances)
            .then_some(block)
            .ok_or("Bad block index")?)
    }

    /// The counters that aqlprofile believes the block to have.
    pub fn registers(&self, block: &Block) -> usize {
        if block.id == SQ && self.gpu.family == Family::Gfx12 {
            16
        } else {
            block.selects.len()
        }
    }

    /// Gives each event the next free register of its instance.
    fn assign(&self, events: &[Event]) -> Result<Vec<Counter<'_>>, Error> {
        let needs_clock = self.gpu.family == Family::Gfx10
            && !events.is_empty()
            && events.iter().all(|event| event.block != GRBM);
        let clock = needs_clock.then_some(Event {
            block: GRBM,
            instance: 0,
            id: 0,
        });
        let mut counters: Vec<Counter> = Vec::new();
        for event in events.iter().chain(&clock) {
            let block = self.block(event)?;
            let is_rival = |other: &&Counter| {
                other.is_real()
                    && other.instance == event.instance
                    && other.block.selects == block.selects
            };
            let register = counters.iter().filter(is_rival).count();
            let counter = Counter {
                block,
                instance: event.instance,
                event: event.id,
                register,
            };
            if counter.is_real() && register >= self.registers(block) {
                return Err("Event is out of block counter registers number limit".into());
            }
            if counter.is_real() && register >= block.selects.len() {
                fault(format_args!(
                    "aqlprofile aborts: it has no register {register} of {}",
                    block.name
                ));
            }
            counters.push(counter);
        }
        Ok(counters)
    }

    /// Aims a packet at a stream. The header's low half and the signal are the caller's to set.
    pub fn aim(&self, packet: Option<&mut Packet>, address: *const u8, bytes: usize) {
        let Some(packet) = packet else {
            fault("aqlprofile crashes: the packet is null")
        };
        let cache_policy = if self.gpu.family == Family::Gfx12 {
            3
        } else {
            1
        };
        let [low, high] = halves(address as u64);
        let length = cache_policy << 28 | STREAM_VALID | (bytes / 4) as u32;
        packet[0] = packet[0] & 0xffff | 1 << 16;
        packet[1..6].copy_from_slice(&[header(INDIRECT_BUFFER, 4), low, high, length, 10]);
        packet[6..14].fill(0);
    }
}

impl Buffer {
    /// Writes nothing where there is no buffer yet, as in the call that asks for sizes.
    pub fn write(&self, offset: usize, words: &[u32]) {
        let end = offset + size_of_val(words);
        if self.address.is_null() || words.is_empty() {
            return;
        }
        if end > self.size as usize {
            fault(format_args!(
                "aqlprofile overruns a buffer: {end} bytes into {}",
                self.size
            ));
        }
        // SAFETY: the range lies in the caller's buffer.
        unsafe {
            ptr::copy(
                words.as_ptr().cast(),
                self.address.add(offset),
                size_of_val(words),
            )
        };
    }

    fn read<T: Copy>(&self, offset: usize) -> T {
        let end = offset + size_of::<T>();
        if self.address.is_null() || end > self.size as usize {
            fault(format_args!(
                "aqlprofile reads outside a buffer: {end} bytes of {}",
                self.size
            ));
        }
        // SAFETY: the range lies in the caller's buffer, and we read only integers.
        unsafe { self.address.add(offset).cast::<T>().read_unaligned() }
    }

    /// Raises the size to what is needed. For a buffer that exists, that is an error.
    fn require(&mut self, size: usize) -> Result<(), Error> {
        let is_short = (self.size as usize) < size;
        self.size = self.size.max(size as u32);
        if is_short && !self.address.is_null() {
            Err(Error::InvalidArgument)
        } else {
            Ok(())
        }
    }
}

/// Where a part begins, given the sizes of the read, start and stop streams.
fn offset(sizes: [u32; 3], parts_before: usize) -> usize {
    let before = sizes[..parts_before]
        .iter()
        .map(|&size| (size as usize).next_multiple_of(ALIGNMENT));
    ALIGNMENT + before.sum::<usize>()
}

impl Profile {
    pub fn target(&self) -> Result<&'static Target, Error> {
        if self.parameter_count != 0 {
            fault("a profile's parameters change aqlprofile for good; the stand-in takes none");
        }
        Ok(agents::target(self.agent)?)
    }

    pub fn events(&self) -> &[Event] {
        if self.event_count == 0 {
            return &[];
        }
        // SAFETY: the profile's maker vouches for the list.
        unsafe { slice::from_raw_parts(self.events, self.event_count as usize) }
    }

    /// Writes all three streams. The order of writes and checks is AMD's, so it overruns alike.
    pub fn build(&mut self, packet: Option<&mut Packet>) -> Result<(), Error> {
        let target = self.target()?;
        let counters = target.assign(self.events())?;
        if self.kind != 0 {
            return Err(Error::InvalidArgument);
        }
        let [mut read, mut start, mut stop] = [(); 3].map(|()| Stream::new(target.gpu, &counters));
        read.read(self.output.address as u64);
        start.start();
        if !has_read_packet() {
            stop.words = std::mem::take(&mut read.words);
        }
        stop.stop();
        if target.gpu.family == Family::Gfx12 {
            read.unwritten
                .iter()
                .for_each(|&offset| self.output.write(offset as usize, &[0]));
        }

        let mut sizes = [&read, &start, &stop].map(|stream| 4 * stream.words.len() as u32);
        if self.commands.address.is_null() {
            // AMD's sizing call counts the read stream twice.
            sizes[Part::Start as usize] += sizes[Part::Read as usize];
        }
        self.commands.write(offset(sizes, 0), &read.words);
        self.output.require(read.output_size as usize)?;
        self.commands
            .write(0, &[24, sizes[0], 0, 0, sizes[1], sizes[2]]);
        self.commands
            .require((offset(sizes, 3) + 0x1800) & !0xfff)?;
        self.commands.write(offset(sizes, 1), &start.words);
        self.commands.write(offset(sizes, 2), &stop.words);
        if self.commands.address.is_null() {
            Ok(())
        } else {
            self.aim(Part::Start, packet)
        }
    }

    pub fn aim(&self, part: Part, packet: Option<&mut Packet>) -> Result<(), Error> {
        let target = self.target()?;
        let is_built = !self.commands.address.is_null();
        let [_, read, _, _, start, stop] = if is_built {
            self.commands.read(0)
        } else {
            [0u32; 6]
        };
        let sizes = [read, start, stop];
        let address = self
            .commands
            .address
            .wrapping_add(offset(sizes, part as usize));
        target.aim(packet, address, sizes[part as usize] as usize);
        Ok(())
    }

    /// Hands out the samples, and gives the last status that `visit` returned.
    ///
    /// As in AMD's library, any other status than success ends only that event's samples, and
    /// leaves the later ones misaligned.
    pub fn samples(&self, mut visit: impl FnMut(Sample) -> u32) -> Result<u32, Error> {
        let target = self.target()?;
        let (mut offset, mut status) = (0, 0);
        let mut next = |offset: &mut usize, event: Event, id| {
            let result = visit(Sample {
                id,
                padding: 0,
                event,
                value: self.output.read(*offset),
            });
            status = if result == BREAK { 0 } else { result };
            *offset += if result == 0 { 8 } else { 0 };
            result == 0
        };
        for event in self.events() {
            if offset >= self.output.size as usize {
                return Err(Error::Silent);
            }
            if target.block(event)?.scope == Scope::Die
                && !next(&mut offset, *event, event.instance)
            {
                break;
            }
        }
        for event in (0..target.gpu.xccs).flat_map(|_| self.events()) {
            let block = target.block(event)?;
            if block.scope != Scope::Die {
                (0..block.samples_per_xcc(target.gpu)).all(|id| next(&mut offset, *event, id));
            }
        }
        Ok(status)
    }
}
