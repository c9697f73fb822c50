//! Begin and End windows on a GPU, and keeping other queues' kernels out of them.
//!
//! The registers are the device's, but each hardware queue has a switch that decides whether the
//! shader (SQ) counters see its waves. Starting turns that switch on; nothing but we turns it off.

use super::{Allocation, GpuCounters, PerfCounterProfile};
use crate::blocks::{Block, Event, block_at_index};
use crate::{Backend, Error, Measurement, Place, Result, Selector};
use parking_lot::Mutex;
use std::sync::Arc;
use wavemeter_hsa::{Packet, Packets, Purpose, Signal};

const NOT_SEPARATED: &str = "another queue launched a kernel during a counter window, and the \
    hardware cannot keep it out of these counters; finish other queues before Begin";

/// The aqlprofile back end of a [`crate::Device`].
pub struct GpuBackend(Arc<Shared>);

struct Shared {
    counters: Arc<GpuCounters>,
    /// `None` if aqlprofile cannot build them.
    switches: Option<Switches>,
    state: Mutex<State>,
}

struct Switches {
    on: Vec<Packet>,
    off: Vec<Packet>,
    _streams: Box<dyn Allocation>,
}

/// As of the packets handed out so far.
#[derive(Default)]
struct State {
    switched_on: Vec<usize>,
    window: Option<Running>,
    warned: bool,
}

struct Running {
    place: Place,
    shader_only: bool,
    stopping: bool,
    done: Arc<Signal>,
}

impl GpuBackend {
    pub fn new(counters: Arc<GpuCounters>) -> Result<Self> {
        const ROOM: u32 = 256;
        let streams = counters
            .memory
            .allocate(2 * ROOM as usize, Purpose::Commands)?;
        let switch = |on: bool| {
            let room = streams
                .address()
                .wrapping_byte_add(usize::from(on) * ROOM as usize);
            // SAFETY: each stream has its own half of the allocation.
            let packet = unsafe {
                counters
                    .library
                    .queue_switch(counters.gpu.agent, on, (room, ROOM))
            };
            counters.slots(packet.ok()?).ok()
        };
        let switches = switch(true).zip(switch(false));
        let switches = switches.map(|(on, off)| Switches {
            on,
            off,
            _streams: streams,
        });
        Ok(Self(Arc::new(Shared {
            counters,
            switches,
            state: Mutex::default(),
        })))
    }
}

impl Shared {
    fn switch(&self, state: &mut State, hardware_queue: usize, on: bool, packets: &mut Packets) {
        let Some(switches) = &self.switches else {
            return;
        };
        if state.switched_on.contains(&hardware_queue) != on {
            packets.extend(
                if on { &switches.on } else { &switches.off }
                    .iter()
                    .copied(),
            );
            // A dispatch without the barrier bit must not overtake the switch.
            packets.push(Packet::barrier());
            state.note_switch(hardware_queue, on);
        }
    }
}

impl State {
    fn note_switch(&mut self, hardware_queue: usize, on: bool) {
        self.switched_on.retain(|&queue| queue != hardware_queue);
        self.switched_on.extend(on.then_some(hardware_queue));
    }
}

fn selector_of(event: Event) -> Selector {
    Selector {
        block: (event.block as u64) << 32 | u64::from(event.instance),
        event: event.id.into(),
    }
}

fn event_of(selector: &Selector) -> Option<Event> {
    let block = Block::from_number((selector.block >> 32) as u32)?;
    Some(Event {
        block,
        instance: selector.block as u32,
        id: selector.event as u32,
    })
}

impl Backend for GpuBackend {
    fn select(&self, index: u64, event: u64) -> Result<Selector> {
        let counters = &self.0.counters;
        let (block, instance) =
            block_at_index(counters.family, index).ok_or_else(|| Error::UnknownBlock {
                device: counters.gpu.arch.clone(),
                index,
            })?;
        let id = u32::try_from(event).map_err(|_| Error::UnknownEvent {
            block: block.to_string(),
            event,
        })?;
        let event = Event {
            block,
            instance,
            id,
        };
        counters.check_event(&event)?;
        Ok(selector_of(event))
    }

    fn prepare(&self, selectors: &[Selector]) -> Result<Box<dyn Measurement>> {
        let counters = &self.0.counters;
        let events: Vec<_> = selectors.iter().filter_map(event_of).collect();
        let profile = PerfCounterProfile::new(counters, events.iter().copied())?;
        Ok(Box::new(GpuMeasurement {
            shader_only: events.iter().all(|e| e.block.register_owner() == Block::Sq),
            done: Arc::new(Signal::for_gpu(&counters.gpu, 0)?),
            shared: self.0.clone(),
            place: Place::default(),
            profile,
            events,
        }))
    }

    fn before_dispatch(&self, place: Place, packets: &mut Packets) -> Option<&'static str> {
        let state = &mut *self.0.state.lock();
        let (mut counted, mut leaks_in) = (false, false);
        if let Some(window) = &state.window {
            let same_ring = place.hardware_queue == window.place.hardware_queue;
            let overlaps = !window.stopping || !same_ring && window.done.load() == Some(1);
            counted = overlaps && place == window.place;
            leaks_in = overlaps && !counted && !(window.shader_only && self.0.switches.is_some());
        }
        self.0.switch(state, place.hardware_queue, counted, packets);
        (leaks_in && !std::mem::replace(&mut state.warned, true)).then_some(NOT_SEPARATED)
    }
}

struct GpuMeasurement {
    shared: Arc<Shared>,
    profile: PerfCounterProfile,
    events: Vec<Event>,
    shader_only: bool,
    place: Place,
    /// 1 from a start until the GPU has passed the stop.
    done: Arc<Signal>,
}

impl Measurement for GpuMeasurement {
    fn start(&mut self, place: Place, packets: &mut Packets) -> Result<()> {
        self.place = place;
        self.done.store(1);
        // Barriers on both sides: raw gfx8 slots have no barrier bit, nor does every dispatch.
        packets.push(Packet::barrier());
        packets.extend(self.profile.start_packets().iter().copied());
        packets.push(Packet::barrier());
        let mut state = self.shared.state.lock();
        state.note_switch(place.hardware_queue, true);
        let (shader_only, done) = (self.shader_only, self.done.clone());
        state.window = Some(Running {
            place,
            shader_only,
            stopping: false,
            done,
        });
        Ok(())
    }

    fn stop(&mut self, packets: &mut Packets) -> Result<()> {
        packets.push(Packet::barrier());
        packets.extend(self.profile.stop_packets().iter().copied());
        let state = &mut *self.shared.state.lock();
        self.shared
            .switch(state, self.place.hardware_queue, false, packets);
        packets.push(Packet::barrier().completing(self.done.handle()));
        state
            .window
            .iter_mut()
            .for_each(|window| window.stopping = true);
        Ok(())
    }

    fn is_finished(&self) -> bool {
        // Without a runtime nothing runs any more, and decoding says why there is no value.
        self.done.load().is_none_or(|value| value == 0)
    }

    fn totals(&mut self, totals: &mut [u64]) -> Result<()> {
        self.profile.decode()?;
        for (total, &event) in totals.iter_mut().zip(&self.events) {
            *total = self.profile.total(event);
        }
        Ok(())
    }
}
