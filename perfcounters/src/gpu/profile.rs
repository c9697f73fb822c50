//! A set of events with its buffers and packets.

use super::aqlprofile::Buffers;
use super::registers::{self, GpuCounter, Registers};
use super::{GpuCounters, misreported};
use crate::blocks::is_clock;
use crate::{CounterSet, Error, Extent, Result};
use wavemeter_hsa::{Packet, Stream};

/// The [`CounterSet`] of an AMD GPU. It is built whole or not at all, and never changed: its
/// events are fixed before its buffers are sized, and its packets can run any number of times.
///
/// Keep it until the GPU is done with its packets, and run one profile at a time on a GPU.
pub struct PerfCounterProfile {
    layout: Vec<Extent>,
    buffers: Box<dyn Buffers>,
    start: Vec<Packet>,
    /// Only the read packet copies the registers to memory, so it goes before the stop packet.
    read_and_stop: Vec<Packet>,
    read_slots: usize,
    /// Where each of our samples is among those that aqlprofile reports.
    positions: Vec<usize>,
    /// Which word of the output each of our samples is, if each is a plain copy of one. They are
    /// then read directly, since asking aqlprofile allocates.
    words: Option<Vec<usize>>,
    /// Those of our samples that were read where the chip has no processor.
    absent: Vec<usize>,
}

impl PerfCounterProfile {
    /// Counters that overlap share their registers.
    pub fn new(gpu: &GpuCounters, counters: &[GpuCounter]) -> Result<Self> {
        if counters.is_empty() || counters.iter().any(|counter| counter.instances.is_empty()) {
            return Err(Error::NoCounters);
        }
        let values = counters.iter().flat_map(GpuCounter::values);
        let registers = Registers::for_values(gpu.family, values);
        gpu.check_events(registers.events())?;
        let (requests, values): (Vec<_>, Vec<_>) = registers
            .requests(gpu.library.is_second_interface())
            .into_iter()
            .unzip();
        // SAFETY: the events were checked above.
        let mut built = unsafe { gpu.library.build(&requests, &gpu.memory)? };
        let read = built.read.map(|read| gpu.slots(read)).transpose()?;
        let read = read.unwrap_or_default();
        let (start, stop) = (gpu.slots(built.start)?, gpu.slots(built.stop)?);

        let (reported, words) = survey(&*built.buffers)?;
        let owners = registers::owners(&requests, &reported).ok_or_else(misreported)?;
        let mut samples_of = vec![Vec::new(); requests.len()];
        (0..)
            .zip(owners)
            .for_each(|(position, owner)| samples_of[owner].push(position));
        let samples_of = |wanted| {
            let request = values.iter().position(|value| *value == wanted);
            request.map_or(&[][..], |request| &samples_of[request])
        };
        let (mut layout, mut positions) = (Vec::new(), Vec::<usize>::new());
        let mut real = Vec::new();
        for counter in counters {
            let instances: Vec<_> = counter.values().map(samples_of).collect();
            let each = instances[0].len();
            if each == 0 || instances.iter().any(|samples| samples.len() != each) {
                return Err(misreported());
            }
            positions.extend(instances.concat());
            real.extend(instances.iter().flat_map(|_| gpu.real_samples(each)));
            layout.push(Extent {
                first_instance: counter.instances.start,
                instances: instances.len() as u32,
                samples_per_instance: each as u32,
                bits: gpu.family.sample_bits(counter.block),
                is_clock: is_clock(counter.block),
            });
        }
        let words: Option<_> = positions.iter().map(|&position| words[position]).collect();
        if words.is_some() {
            built.buffers.leave_library();
        }
        Ok(Self {
            layout,
            buffers: built.buffers,
            start,
            read_slots: read.len(),
            read_and_stop: [read, stop].concat(),
            words,
            positions,
            absent: (0..real.len()).filter(|&sample| !real[sample]).collect(),
        })
    }

    fn stream<'a>(&'a self, packets: &'a [Packet]) -> Result<Stream<'a>> {
        // SAFETY: our packets point only into our buffers.
        Ok(unsafe { Stream::new(packets) })
    }
}

impl CounterSet for PerfCounterProfile {
    type Commands<'a> = Stream<'a>;

    fn layout(&self) -> &[Extent] {
        &self.layout
    }

    fn start(&self) -> Result<Stream<'_>> {
        self.stream(&self.start)
    }

    fn read(&self) -> Result<Stream<'_>> {
        match self.read_slots {
            0 => Err(Error::Unavailable(
                "this aqlprofile reads counters only as it stops them; set AQLPROFILE_READ_API=1"
                    .into(),
            )),
            slots => self.stream(&self.read_and_stop[..slots]),
        }
    }

    fn stop(&self) -> Result<Stream<'_>> {
        self.stream(&self.read_and_stop)
    }

    fn samples_into(&self, samples: &mut Vec<u64>) -> Result<()> {
        samples.clear();
        if let Some(words) = &self.words {
            let output = self.buffers.output().0.address().cast::<u64>();
            // SAFETY: `survey` found each word to be within the allocation.
            samples.extend(
                words
                    .iter()
                    .map(|&word| unsafe { output.add(word).read_volatile() }),
            );
        } else {
            let mut reported = Vec::new();
            self.buffers.visit(&mut |_, value| reported.push(value))?;
            for &position in &self.positions {
                samples.push(*reported.get(position).ok_or_else(misreported)?);
            }
        }
        self.absent.iter().for_each(|&sample| samples[sample] = 0);
        Ok(())
    }
}

/// Has aqlprofile read a buffer of numbered words. That shows the event of each sample that it
/// reports, and the word that the sample is a copy of, if any.
fn survey(buffers: &dyn Buffers) -> Result<(Vec<super::RawEvent>, Vec<Option<usize>>)> {
    const TAG: u64 = 0x7761 << 32;
    let (output, length) = buffers.output();
    let fill = |value: fn(usize) -> u64| {
        for word in 0..length {
            // SAFETY: the word is within the allocation, which is page-aligned and not in use yet.
            unsafe { output.address().cast::<u64>().add(word).write(value(word)) };
        }
    };
    fill(|word| TAG + word as u64);
    let (mut events, mut words) = (Vec::new(), Vec::new());
    buffers.visit(&mut |event, value| {
        events.push(event);
        words.push(Some(value.wrapping_sub(TAG) as usize).filter(|&word| word < length));
    })?;
    // From gfx11 on, the GPU writes only the low half of each SQ sample.
    fill(|_| 0);
    match events.len() <= length {
        true => Ok((events, words)),
        false => Err(misreported()),
    }
}
