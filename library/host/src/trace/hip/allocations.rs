//! The calls that allocate and free.

use super::api::{Allocation, Place};
use super::call::{self, HipCall};
use super::graphs::Work;
use super::memory::Block;
use super::runtime;
use wavemeter_recording::{Call, CallDetail, Edge, Function, HostTime, SiteId, Traits};

/// An allocation or a free, at that address.
type Change = (Traits, usize, Block, SiteId);

impl HipCall {
    pub fn allocated(&mut self, form: Allocation, place: Place) {
        let (address @ 1.., bytes) = self.arguments.allocation(form) else {
            return;
        };
        let device = match form {
            Allocation::Physical => self.arguments.follow(24).integer(12),
            _ if self.api.stream.is_none() => self.device,
            _ => self.accepted_stream(self.stream_handle()).device.ordinal,
        };
        let block = new_block(bytes, place, device);
        self.hip.memory.add(address, block);
        self.note_change(Traits::ALLOCATES, address, block);
    }

    pub fn freed(&mut self, place: Place) {
        let address = self.arguments.first();
        let start = self
            .timed
            .as_ref()
            .map_or_else(HostTime::now, |it| it.start);
        let unknown = (new_block(0, place, self.device), true);
        let (block, is_gone) = self.hip.memory.remove(address, start).unwrap_or(unknown);
        if is_gone {
            self.note_change(Traits::FREES, address, block);
        }
        if self.api.drains_device() {
            self.waited(self.front_of_device(block.device, Edge::Implicit), false);
        }
    }

    pub fn unmapped(&self) {
        let (address, bytes) = (self.arguments.first(), self.arguments.word(8));
        self.record_frees(self.hip.memory.unmap(address, bytes));
    }

    /// HIP frees what belongs to that device alone. Pinned and managed memory belongs to them all.
    pub fn reset(&self) {
        let is_alone = call::hidden(|| runtime().is_some_and(|it| it.device_count() == 1));
        self.record_frees(self.hip.memory.remove_where(|block| match block.place {
            Place::Device | Place::Opaque => block.device == self.device,
            Place::Host | Place::Managed => is_alone,
            Place::Mapped => false,
        }));
    }

    /// A graph allocates and frees each time it is launched.
    pub fn launched_graph(&self) {
        let plan = self.hip.graphs.plan(self.arguments.first());
        let Some(plan) = plan.filter(|plan| plan.schedule().changes_memory) else {
            return;
        };
        let memory = &self.hip.memory;
        self.record_changes(plan.nodes.iter().filter_map(|node| match node.work {
            Work::Allocate(address, bytes, device) => {
                let block = new_block(bytes, Place::Device, device);
                memory.add(address, block);
                Some((Traits::ALLOCATES, address, block, node.site))
            }
            Work::Free(address) => {
                let (block, _) = memory.remove(address, HostTime::now())?;
                Some((Traits::FREES, address, block, node.site))
            }
            _ => None,
        }));
    }

    fn note_change(&mut self, traits: Traits, address: usize, block: Block) {
        if let Some(detail) = self.timed.as_ref().map(|call| call.detail) {
            let detail = self.describe_change(detail, (traits, address, block, detail.site));
            self.note(|own| *own = detail);
        }
    }

    fn describe_change(&self, detail: CallDetail, change: Change) -> CallDetail {
        let (traits, address, block, site) = change;
        let (on_host, device) = match block.place {
            Place::Host => (Traits::ON_HOST, Default::default()),
            _ => (Traits::default(), self.hip.devices.get(block.device).id),
        };
        CallDetail {
            traits: detail.traits | traits | on_host,
            subject: address as u64,
            bytes: block.bytes,
            device,
            site,
            ..detail
        }
    }

    fn record_frees(&self, blocks: Vec<(usize, Block)>) {
        let site = self.timed.as_ref().filter(|_| !blocks.is_empty());
        let site = site.map(|call| call.caller.site()).unwrap_or_default();
        let free = |(address, block)| (Traits::FREES, address, block, site);
        self.record_changes(blocks.into_iter().map(free));
    }

    /// A call's record has room for one change. So each of these gets an empty call of its own,
    /// nested in this one.
    fn record_changes(&self, changes: impl Iterator<Item = Change>) {
        let (own, mut time) = (&self.api.function, HostTime(0));
        for change in changes {
            let (Some(call), Some(recorder)) = (&self.timed, self.hip.ledger.ids.recorder) else {
                continue;
            };
            let nested = CallDetail {
                traits: Traits::NESTED,
                ..CallDetail::default()
            };
            time = HostTime::now().max(HostTime(time.0 + 1));
            let call = Call {
                function: recorder.function(&Function::new(own.name, own.api, own.class)),
                thread: call.caller.thread(),
                correlation: self.hip.session.ids.next(),
                start: time,
                end: time,
                detail: self.describe_change(nested, change),
            };
            recorder.call(&call, &[]);
        }
    }
}

fn new_block(bytes: u64, place: Place, device: i32) -> Block {
    Block {
        bytes,
        place,
        device,
        since: HostTime::now(),
    }
}
