//! An intercepted queue: every dispatch packet is sent on to whoever uses the counters.

use super::collector::Collector;
use super::gpu::Use;
use super::kernels::Owner;
use super::lane::Lane;
use super::launches::Origin;
use super::room::Room;
use super::{Attachment, Gpu};
use crate::os::guard;
use std::any::Any;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use wavemeter_hsa::sys::hsa_queue_t;
use wavemeter_hsa::{Batch, Packet, QueueId, Result, Rewriter};
use wavemeter_locks::{Mutex, rank};
use wavemeter_perfcounters::Place;

pub struct HardwareQueue {
    attachment: &'static Attachment,
    gpu: &'static Gpu,
    id: QueueId,
    room: Room,
    counting: Option<(Arc<Collector>, Arc<Lane>)>,
    claims: Mutex<rank::Claims, Claims>,
}

/// Who reserved which slots. ROCr may show us a packet on any thread that rings the doorbell, so
/// the thread that we are called on says nothing.
#[derive(Default)]
struct Claims(VecDeque<(Range<u64>, Origin)>);

impl Claims {
    /// Slots are asked for in order, but may have been claimed out of order.
    fn of(&mut self, index: u64) -> Option<Origin> {
        while self
            .0
            .pop_front_if(|(slots, _)| slots.end <= index)
            .is_some()
        {}
        let claim = self.0.iter().find(|(slots, _)| slots.contains(&index));
        claim.map(|(_, origin)| *origin)
    }
}

impl HardwareQueue {
    pub fn new(
        attachment: &'static Attachment,
        gpu: &'static Gpu,
        slots: u32,
    ) -> Result<Arc<Self>> {
        let id = QueueId(attachment.amd.queues_made.fetch_add(1, Relaxed) + 1);
        let room = Room::new(&gpu.hsa, slots, gpu.session.settings.patience)?;
        let counting = match gpu.planned_use(attachment) {
            Use::EachLaunch(collector) => Some((collector.clone(), collector.add_lane(id)?)),
            Use::OverTime(_) | Use::Nothing => None,
        };
        Ok(Arc::new(Self {
            attachment,
            gpu,
            id,
            room,
            counting,
            claims: Mutex::default(),
        }))
    }

    /// The calling thread has reserved these slots. This returns when it may write them.
    ///
    /// # Safety
    /// `handle` is this queue's, and alive.
    #[inline]
    pub unsafe fn reserved(&self, handle: *const hsa_queue_t, slots: Range<u64>) {
        if self.is_watched() {
            let origin = Origin::here(self.gpu.session);
            self.claims.lock().0.push_back((slots.clone(), origin));
            self.room.wait_to_rewrite(&slots, || self.reports());
        } else {
            self.room.wait(&slots);
        }
        // SAFETY: the caller's promise.
        let pass_on = || unsafe { self.gpu.hsa.runtime.pass_on(handle) }.ok();
        self.room.wait_near_the_end(&slots, pass_on);
    }

    fn reports(&self) -> i64 {
        let counting = self.counting.as_ref();
        counting.map_or(0, |(_, lane)| lane.reports_so_far())
    }

    /// The program has destroyed the queue.
    pub fn retire(&self) {
        if let Some((collector, lane)) = &self.counting {
            collector.remove_lane(lane);
        }
    }

    fn is_watched(&self) -> bool {
        self.counting.is_some() || self.gpu.windows.get().is_some()
    }

    fn rewrite_launch<'a>(&'a self, packet: &Packet, index: u64, out: &mut Batch<'a>) {
        let origin = self.claims.lock().of(index);
        let Some(launch) = packet.as_launch() else {
            return;
        };
        let origin = origin.unwrap_or_else(|| Origin::here(self.gpu.session));
        let kernel = self.attachment.kernels.find(launch.kernel_object);
        let owner = kernel.as_ref().map(|kernel| kernel.owner);
        if let Some((collector, lane)) = &self.counting {
            let launches = &self.attachment.amd.launches;
            let announced =
                (owner == Some(Owner::Program)).then(|| launches.take(origin.writer, launch.grid));
            collector.submit(
                lane,
                packet,
                &launch,
                kernel,
                announced.flatten().unwrap_or(origin),
                out,
            );
        } else if let Some(windows) = self.gpu.windows.get() {
            let place = Place {
                hardware_queue: self.id.0 as usize,
                command_queue: origin.writer,
            };
            match owner {
                Some(Owner::Wavemeter) => {
                    windows.replace_marker(packet, launch.grid[0] as u32, place, out)
                }
                _ => windows.pass_dispatch(packet, place, out),
            }
        }
    }
}

impl Rewriter for HardwareQueue {
    fn rewrite<'a>(&'a self, packet: &Packet, index: u64, out: &mut Batch<'a>) {
        if self.is_watched() {
            self.rewrite_launch(packet, index, out);
        }
        if out.packets() == 0 {
            out.pass(*packet);
        }
        self.room.mark(index, out);
    }

    fn next_piece(&self, packets: Range<u64>) -> u64 {
        match self.is_watched() {
            true => self.room.next_piece(packets, || self.reports()),
            false => packets.end - packets.start,
        }
    }

    /// The collector may now wait for reports that will never come, so counting ends.
    fn panicked(&self, panic: Box<dyn Any + Send>) {
        self.room.give_up();
        if let Some((collector, _)) = &self.counting {
            collector.ask_to_stop();
        }
        guard((), || std::panic::resume_unwind(panic));
    }
}

impl Drop for HardwareQueue {
    fn drop(&mut self) {
        self.retire();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_belongs_to_whoever_claimed_it_in_whatever_order() {
        let claim = |(slots, thread)| {
            (
                slots,
                Origin {
                    thread,
                    ..Origin::default()
                },
            )
        };
        let mut claims = Claims([(2..4, 7), (1..2, 8), (5..6, 9)].map(claim).into());
        let threads =
            [0, 1, 2, 3, 4, 5, 6].map(|index| claims.of(index).map_or(0, |origin| origin.thread));
        assert_eq!(threads, [0, 8, 7, 7, 0, 9, 0]);
        assert!(claims.0.is_empty());
    }
}
