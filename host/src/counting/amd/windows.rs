//! The hardware side of Begin and End on an unmodified runtime.
//!
//! Each is enqueued as a launch of an empty kernel whose grid size is a token. The runtime orders it
//! like any command; when its packet comes by, the counter packets take its place.

use super::Gpu;
use crate::counting::cl_amd::Ticket;
use crate::session::warn;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use wavemeter_hsa::{Packet, Packets};
use wavemeter_perfcounters::gpu::GpuBackend;
use wavemeter_perfcounters::{Device, Place, Result};

/// A token is a grid size, so it stays well below the limits on those.
const TOKENS: u32 = 1 << 24;

pub struct Windows {
    pub device: Arc<Device>,
    /// The last token, and the commands whose packets have yet to come by.
    tickets: Mutex<(u32, FxHashMap<u32, Ticket>)>,
}

impl Gpu {
    pub fn windows(&self) -> Result<&Windows> {
        if let Some(windows) = self.windows.get() {
            return Ok(windows);
        }
        let device = Device::new(GpuBackend::new(self.open_counters()?)?);
        Ok(self.windows.get_or_init(|| Windows {
            device,
            tickets: Mutex::default(),
        }))
    }
}

impl Windows {
    /// The grid size to launch the marker kernel with.
    pub fn deposit(&self, ticket: Ticket) -> u32 {
        let (token, tickets) = &mut *self.tickets.lock();
        *token = *token % TOKENS + 1;
        tickets.insert(*token, ticket);
        *token
    }

    pub fn withdraw(&self, token: u32) -> Option<Ticket> {
        self.tickets.lock().1.remove(&token)
    }

    pub(super) fn replace_marker(
        &self,
        marker: &Packet,
        token: u32,
        place: Place,
        out: &mut Packets,
    ) {
        if let Some(Err(error)) = self.withdraw(token).map(|ticket| ticket.submit(place, out)) {
            warn(format!("a counter window has no values: {error}"));
        }
        out.push(Packet::barrier().completing(marker.completion_signal()));
    }

    pub(super) fn pass_dispatch(&self, packet: &Packet, place: Place, out: &mut Packets) {
        self.device
            .before_dispatch(place, out)
            .inspect(|warning| warn(warning));
        out.push(*packet);
    }
}
