//! A set of events with its buffers and packets.

use super::{Allocation, GpuCounters, raw_event};
use crate::blocks::{Event, is_clock};
use crate::{Error, Result};
use std::sync::Arc;
use wavemeter_hsa::sys::{hsa_ven_amd_aqlprofile_event_t, hsa_ven_amd_aqlprofile_profile_t};
use wavemeter_hsa::{Packet, Purpose};

/// Built whole or not at all, and never changed: its events are fixed before its buffers are
/// sized, and its packets can be submitted any number of times.
///
/// Keep it until the GPU is done with its packets, and run one profile at a time on a GPU.
pub struct PerfCounterProfile {
    counters: Arc<GpuCounters>,
    /// Sorted and distinct.
    events: Vec<Event>,
    /// It points into the three fields after it.
    raw: hsa_ven_amd_aqlprofile_profile_t,
    _raw_events: Box<[hsa_ven_amd_aqlprofile_event_t]>,
    _commands: Box<dyn Allocation>,
    output: Box<dyn Allocation>,
    start: Vec<Packet>,
    stop: Vec<Packet>,
    /// Event `i` has `samples[bounds[i]..bounds[i + 1]]`.
    samples: Vec<u64>,
    bounds: Vec<usize>,
    /// Where each sample goes, in the order that aqlprofile reports them.
    destinations: Vec<usize>,
    /// Which word of the output each of those samples is, if each is a plain copy of one. They
    /// are then read directly, since asking aqlprofile allocates.
    sources: Option<Vec<usize>>,
}

// SAFETY: the raw pointers lead only to memory that the profile owns.
unsafe impl Send for PerfCounterProfile {}

impl PerfCounterProfile {
    /// An event may be given more than once; it takes one register.
    pub fn new(
        counters: &Arc<GpuCounters>,
        events: impl IntoIterator<Item = Event>,
    ) -> Result<Self> {
        let events = counters.family.programmed_events(events);
        if events.is_empty() {
            return Err(Error::NoCounters);
        }
        counters.check_events(&events)?;

        let raw_events: Box<[_]> = events.iter().map(raw_event).collect();
        let mut raw = hsa_ven_amd_aqlprofile_profile_t {
            agent: counters.gpu.agent,
            events: raw_events.as_ptr(),
            event_count: raw_events.len() as u32,
            ..Default::default()
        };
        // SAFETY: the events were checked above.
        unsafe { counters.library.measure(&mut raw)? };
        let allocate = |bytes: u32, purpose| counters.memory.allocate(bytes as usize, purpose);
        let commands = allocate(raw.command_buffer.size, Purpose::Commands)?;
        let output = allocate(raw.output_buffer.size, Purpose::Output)?;
        (raw.command_buffer.ptr, raw.output_buffer.ptr) = (commands.address(), output.address());
        // SAFETY: the buffers have the measured sizes.
        let (start, read, stop) = unsafe { counters.library.build(&mut raw)? };

        // Only the read packet copies the registers to memory, so it goes before the stop packet.
        let ending = read
            .into_iter()
            .chain([stop])
            .map(|packet| counters.slots(packet));
        let mut profile = Self {
            start: counters.slots(start)?,
            stop: ending.collect::<Result<Vec<_>>>()?.concat(),
            counters: counters.clone(),
            events,
            raw,
            _raw_events: raw_events,
            _commands: commands,
            output,
            samples: Vec::new(),
            bounds: Vec::new(),
            destinations: Vec::new(),
            sources: None,
        };
        profile.learn_layout()?;
        // On gfx11 the GPU writes only the low half of each SQ sample.
        profile.fill_output(|_| 0);
        Ok(profile)
    }

    fn output_words(&self) -> usize {
        self.raw.output_buffer.size as usize / size_of::<u64>()
    }

    fn fill_output(&mut self, value: impl Fn(usize) -> u64) {
        for word in 0..self.output_words() {
            // SAFETY: the word is within the allocation, which is page-aligned.
            unsafe {
                self.output
                    .address()
                    .cast::<u64>()
                    .add(word)
                    .write(value(word))
            };
        }
    }

    /// Has aqlprofile read a buffer of numbered words, to see which belongs to which event.
    fn learn_layout(&mut self) -> Result<()> {
        const TAG: u64 = 0x7761 << 32;
        self.fill_output(|word| TAG + word as u64);
        let (mut owners, mut sources) = (Vec::new(), Vec::new());
        let key = |event: &Event| (event.block as u32, event.instance, event.id);
        // SAFETY: the profile is built, and owns its events and buffers.
        unsafe {
            self.counters.library.samples(&self.raw, |event, value| {
                sources.push(value.wrapping_sub(TAG) as usize);
                let reported = (event.block_name, event.block_index, event.counter_id);
                owners.push(self.events.binary_search_by_key(&reported, key).ok());
            })?
        };
        let owners: Vec<usize> = owners
            .into_iter()
            .collect::<Option<_>>()
            .ok_or_else(misreported)?;

        let mut counts = vec![0; self.events.len()];
        owners.iter().for_each(|&owner| counts[owner] += 1);
        if counts.contains(&0) || owners.len() > self.output_words() {
            return Err(misreported());
        }
        self.bounds = vec![0];
        for count in counts {
            self.bounds.push(self.bounds[self.bounds.len() - 1] + count);
        }
        let mut next = self.bounds.clone();
        for owner in owners {
            self.destinations.push(next[owner]);
            next[owner] += 1;
        }
        self.samples = vec![0; self.destinations.len()];
        let plain_copies = sources.iter().all(|&word| word < self.output_words());
        self.sources = plain_copies.then_some(sources);
        Ok(())
    }

    /// Resets the counters and starts them. The next dispatch must have its barrier bit set.
    pub fn start_packets(&self) -> &[Packet] {
        &self.start
    }

    /// Copies the counters out and stops them. They carry no signal: follow them with a barrier.
    pub fn stop_packets(&self) -> &[Packet] {
        &self.stop
    }

    /// Takes the samples from the output buffer, after the stop packets have completed.
    pub fn decode(&mut self) -> Result<()> {
        if let Some(sources) = &self.sources {
            let output = self.output.address().cast::<u64>();
            for (&word, &destination) in sources.iter().zip(&self.destinations) {
                // SAFETY: `learn_layout` found the word to be within the allocation.
                self.samples[destination] = unsafe { output.add(word).read_volatile() };
            }
            return Ok(());
        }
        let mut reported = 0;
        // SAFETY: the profile is built, and owns its events and buffers.
        unsafe {
            self.counters.library.samples(&self.raw, |_, value| {
                if let Some(&destination) = self.destinations.get(reported) {
                    self.samples[destination] = value;
                }
                reported += 1;
            })?
        };
        if reported == self.samples.len() {
            Ok(())
        } else {
            Err(misreported())
        }
    }

    /// The decoded samples of an event, by XCC, shader engine, shader array and workgroup
    /// processor. Empty if the event is not in the profile.
    pub fn samples(&self, event: Event) -> &[u64] {
        match self.events.binary_search(&event) {
            Ok(position) => &self.samples[self.bounds[position]..self.bounds[position + 1]],
            Err(_) => &[],
        }
    }

    /// The sum of an event's samples; for a clock, which runs on all XCCs at once, the largest.
    pub fn total(&self, event: Event) -> u64 {
        let combine = if is_clock(event.block) {
            u64::max
        } else {
            u64::saturating_add
        };
        self.samples(event).iter().copied().fold(0, combine)
    }
}

fn misreported() -> Error {
    Error::Unavailable("aqlprofile's samples do not match the events that it was given".into())
}
