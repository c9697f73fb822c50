//! The hardware side of Begin and End on an unmodified runtime.
//!
//! Each is enqueued as a launch of an empty kernel whose grid size is a token. The runtime orders it
//! like any command; when its packet comes by, the counter packets take its place.

use super::{Attachment, Gpu};
use crate::counting::cl_amd::Ticket;
use crate::session::Session;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use wavemeter_hsa::{Batch, Packet};
use wavemeter_locks::{Mutex, rank};
use wavemeter_perfcounters::gpu::GpuBackend;
use wavemeter_perfcounters::{Device, Place, Result};

/// A token is a grid size, so it stays well below the limits on those.
const TOKENS: u32 = 1 << 24;

pub struct Windows {
    session: &'static Session,
    pub device: Arc<Device>,
    /// The last token, and the commands whose packets have yet to come by.
    tickets: Mutex<rank::Tickets, (u32, FxHashMap<u32, Ticket>)>,
}

impl Gpu {
    pub fn windows(&self, attachment: &'static Attachment) -> Result<&Windows> {
        if let Some(windows) = self.windows.get() {
            return Ok(windows);
        }
        let device = Device::new(GpuBackend::new(attachment.open_counters(self)?)?);
        Ok(self.windows.get_or_init(|| Windows {
            session: self.session,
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

    pub fn replace_marker(&self, marker: &Packet, token: u32, place: Place, out: &mut Batch<'_>) {
        // SAFETY: the device keeps each window until the GPU is done with it, and is never dropped.
        let packets = unsafe { out.unbound() };
        if let Some(Err(error)) = self
            .withdraw(token)
            .map(|ticket| ticket.submit(place, packets))
        {
            self.session
                .warn(format!("a counter window has no values: {error}"));
        }
        out.pass(Packet::barrier().completing(marker.completion_signal()));
    }

    pub fn pass_dispatch(&self, packet: &Packet, place: Place, out: &mut Batch<'_>) {
        // SAFETY: the device owns the switch that these packets name, and is never dropped.
        let warning = self.device.before_dispatch(place, unsafe { out.unbound() });
        warning.inspect(|warning| self.session.warn(warning));
        out.pass(*packet);
    }
}
