//! Begin and End windows on a GPU, and keeping other queues' kernels out of them.
//!
//! A window outlives its packets: [`crate::Device`] keeps it until its signal says that the GPU has
//! passed the last of them. So does the switch, which every window shares.

use super::{GpuCounters, PerfCounterProfile, QueueSwitch};
use crate::blocks::{Block, Event, block_at_index};
use crate::set::Totals;
use crate::{Backend, CounterSet, Error, Measurement, Place, Result, Selector};
use std::sync::Arc;
use wavemeter_hsa::{Packet, Packets, Signal, Stream};
use wavemeter_locks::{Mutex, rank};

const NOT_SEPARATED: &str = "another queue launched a kernel during a counter window, and the \
    hardware cannot keep it out of these counters; finish other queues before Begin";

/// The aqlprofile back end of a [`crate::Device`].
pub struct GpuBackend(Arc<Shared>);

struct Shared {
    counters: Arc<GpuCounters>,
    /// `None` if aqlprofile cannot build it.
    switch: Option<QueueSwitch>,
    state: Mutex<rank::QueueSwitches, State>,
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
    pending: Arc<Signal>,
}

impl GpuBackend {
    pub fn new(counters: Arc<GpuCounters>) -> Result<Self> {
        Ok(Self(Arc::new(Shared {
            switch: QueueSwitch::allocate(&counters)?.ok(),
            counters,
            state: Mutex::default(),
        })))
    }
}

/// Appends `stream` and a barrier, as raw gfx8 slots have no barrier bit, nor does every dispatch.
fn append(stream: Stream, packets: &mut Packets) {
    // SAFETY: see the top of this file.
    packets.extend(unsafe { stream.unbound() }.iter().copied());
    packets.push(Packet::barrier());
}

impl Shared {
    fn switch(&self, state: &mut State, hardware_queue: usize, on: bool, packets: &mut Packets) {
        if let Some(switch) = &self.switch
            && state.switched_on.contains(&hardware_queue) != on
        {
            append(switch.turn(on), packets);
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
        let profile =
            PerfCounterProfile::new(counters, &Vec::from_iter(events.iter().map(|&e| e.into())))?;
        Ok(Box::new(GpuMeasurement {
            shader_only: events.iter().all(|e| e.block.register_owner() == Block::Sq),
            pending: Arc::new(Signal::for_gpu(&counters.gpu, 0)?),
            shared: self.0.clone(),
            place: Place::default(),
            profile: Totals::new(profile),
        }))
    }

    fn moved(&self, to: Place) {
        if let Some(window) = &mut self.0.state.lock().window
            && window.place.command_queue == to.command_queue
            && !window.stopping
        {
            window.place = to;
        }
    }

    fn before_dispatch(&self, place: Place, packets: &mut Packets) -> Option<&'static str> {
        let state = &mut *self.0.state.lock();
        let (mut counted, mut leaks_in) = (false, false);
        if let Some(window) = &state.window {
            let same_ring = place.hardware_queue == window.place.hardware_queue;
            let overlaps = !window.stopping || !same_ring && window.pending.load() > Some(0);
            counted = overlaps && place == window.place;
            leaks_in = overlaps && !counted && !(window.shader_only && self.0.switch.is_some());
        }
        self.0.switch(state, place.hardware_queue, counted, packets);
        (leaks_in && !std::mem::replace(&mut state.warned, true)).then_some(NOT_SEPARATED)
    }
}

struct GpuMeasurement {
    shared: Arc<Shared>,
    profile: Totals<PerfCounterProfile>,
    shader_only: bool,
    place: Place,
    /// How many of its starts and stops the GPU has yet to pass.
    pending: Arc<Signal>,
}

impl GpuMeasurement {
    /// Has the barrier that `packets` end with say that the GPU has passed them.
    fn track(&self, packets: &mut Packets) {
        if let Some(barrier) = packets.last_mut() {
            self.pending.add(1);
            *barrier = barrier.completing(self.pending.handle());
        }
    }
}

impl Measurement for GpuMeasurement {
    fn start(&mut self, place: Place, packets: &mut Packets) -> Result<()> {
        self.place = place;
        packets.push(Packet::barrier());
        append(self.profile.set.start()?, packets);
        self.track(packets);
        let mut state = self.shared.state.lock();
        state.note_switch(place.hardware_queue, true);
        state.window = Some(Running {
            place,
            shader_only: self.shader_only,
            stopping: false,
            pending: self.pending.clone(),
        });
        Ok(())
    }

    fn stop(&mut self, packets: &mut Packets) -> Result<()> {
        packets.push(Packet::barrier());
        append(self.profile.set.stop()?, packets);
        let state = &mut *self.shared.state.lock();
        let place = state.window.as_ref().map_or(self.place, |open| open.place);
        self.shared
            .switch(state, place.hardware_queue, false, packets);
        self.track(packets);
        state
            .window
            .iter_mut()
            .for_each(|window| window.stopping = true);
        Ok(())
    }

    fn is_finished(&self) -> bool {
        // Without a runtime nothing runs any more, and decoding says why there is no value.
        self.pending.load().is_none_or(|value| value == 0)
    }

    /// The registers count on until the next start, but only a read writes to memory.
    fn abandon(&mut self) -> bool {
        let mut state = self.shared.state.lock();
        state
            .window
            .take_if(|window| Arc::ptr_eq(&window.pending, &self.pending));
        self.is_finished()
    }

    fn totals(&mut self, totals: &mut [u64]) -> Result<()> {
        // ROCr has freed the output when it shut down.
        self.pending.load().ok_or(wavemeter_hsa::Error::Closed)?;
        self.profile.write_to(totals)
    }
}
