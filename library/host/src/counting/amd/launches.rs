//! Which call of the program a dispatch packet comes from.
//!
//! HIP writes the packet inside the call. AMD's OpenCL writes it later, on the command queue's own
//! thread, so the tracer announces each launch and that thread's packets pick them up in order.

use super::{attachment, topology};
use crate::counting::selection::Choice;
use crate::os::{self, guard};
use crate::session::{Launch, LaunchObserver, QueueNames, Session, Watch, correlation};
use rustc_hash::FxHashMap;
use std::collections::VecDeque;
use wavemeter_locks::{Mutex, MutexGuard, rank};
use wavemeter_opencl::sys::CL_COMPLETE;
use wavemeter_opencl::{Device, Event, Queue, Status};

const CL_QUEUE_THREAD_HANDLE_AMD: u32 = 0x403E;

/// The call behind a packet.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    /// The `pthread_t` that wrote the packet, which tells OpenCL command queues apart.
    pub writer: usize,
    pub thread: u32,
    pub correlation: u64,
    pub paused: bool,
    pub choice: Choice,
}

impl Origin {
    pub fn here(session: &Session) -> Self {
        Self {
            // SAFETY: it has no preconditions.
            writer: unsafe { libc::pthread_self() } as usize,
            thread: os::thread_id(),
            correlation: correlation::current(),
            paused: session.paused(),
            choice: Choice::Open,
        }
    }
}

/// The launches whose packets have yet to come, by the thread of each command queue.
#[derive(Default)]
pub struct Launches(Mutex<rank::Announcements, FxHashMap<usize, CommandQueue>>);

struct CommandQueue {
    /// Held from an announcement to the end of the program's call. Two threads could otherwise
    /// announce in one order and enqueue in the other.
    order: &'static Mutex<rank::LaunchOrder, ()>,
    announced: VecDeque<Announced>,
    last_number: u64,
}

struct Announced {
    number: u64,
    grid: [u64; 3],
    origin: Origin,
}

impl Launches {
    fn with<T>(&self, writer: usize, change: impl FnOnce(&mut CommandQueue) -> T) -> T {
        change(self.0.lock().entry(writer).or_insert_with(|| CommandQueue {
            order: Box::leak(Box::default()),
            announced: VecDeque::new(),
            last_number: 0,
        }))
    }

    fn announce(&'static self, writer: usize, grid: [u64; 3], origin: Origin) -> Announcement {
        let order = self.with(writer, |queue| queue.order).lock();
        let number = self.with(writer, |queue| {
            let number = queue.last_number + 1;
            queue.announced.push_back(Announced {
                number,
                grid,
                origin,
            });
            queue.last_number = number;
            number
        });
        Announcement {
            launches: self,
            writer,
            number,
            _order: order,
        }
    }

    /// The launch has ended, and makes no packet if it has made none yet.
    fn withdraw(&self, writer: usize, number: u64) {
        self.with(writer, |queue| {
            let position = queue
                .announced
                .binary_search_by_key(&number, |launch| launch.number);
            position
                .map(|position| queue.announced.remove(position))
                .ok()
        });
    }

    /// The launch that a packet of this writer and grid stands for, if it was announced.
    pub fn take(&self, writer: usize, grid: [u64; 3]) -> Option<Origin> {
        let mut queues = self.0.lock();
        let announced = &mut queues.get_mut(&writer)?.announced;
        // Any before it failed as the runtime was about to write their packets.
        let position = announced.iter().position(|launch| launch.grid == grid)?;
        announced
            .drain(..=position)
            .next_back()
            .map(|launch| launch.origin)
    }
}

struct Announcement {
    launches: &'static Launches,
    writer: usize,
    number: u64,
    _order: MutexGuard<'static, rank::LaunchOrder, ()>,
}

impl Watch for Announcement {
    /// A launch whose wait list fails makes no packet. The queue's thread calls back before it goes
    /// on to the next command.
    fn accepted(self: Box<Self>, launch: &Launch<'_>, event: Event<'_>) {
        let Self {
            launches,
            writer,
            number,
            ..
        } = *self;
        if !launch.waits.is_empty() {
            let _ = event.on_reaching(CL_COMPLETE, move |_| {
                guard((), || launches.withdraw(writer, number))
            });
        }
    }

    fn refused(self: Box<Self>, _: &Launch<'_>, _: Status) {
        self.launches.withdraw(self.writer, self.number);
    }
}

/// Follows AMD's OpenCL queues, and tells which GPU a device is.
pub struct Observer;

/// The thread of `queue`, if its launches are counted.
fn counted_writer(
    session: &Session,
    queue: Queue<'_>,
    names: QueueNames,
) -> Option<(&'static Launches, usize)> {
    let attachment = attachment(session)?;
    gpu_of(session, names).filter(|gpu| gpu.counts_each_launch())?;
    // Other vendors refuse the query.
    let writer = queue
        .info(CL_QUEUE_THREAD_HANDLE_AMD)
        .ok()
        .filter(|&writer| writer != 0)?;
    Some((&attachment.amd.launches, writer))
}

pub fn watch(session: &Session, launch: &Launch<'_>, choice: Choice) -> Option<Box<dyn Watch>> {
    launch.kernel?;
    let (launches, writer) = counted_writer(session, launch.queue, launch.names)?;
    let origin = Origin {
        correlation: launch.correlation,
        paused: launch.paused,
        choice,
        ..Origin::here(session)
    };
    let announcement = launches.announce(writer, launch.geometry.grid, origin);
    Some(Box::new(announcement))
}

pub fn groups(session: &Session, launch: &Launch<'_>) -> Option<(Option<u32>, usize)> {
    counted_writer(session, launch.queue, launch.names)?;
    let gpu = gpu_of(session, launch.names)?;
    Some((
        Some(gpu.position),
        session.plan()?.groups(&gpu.hsa.arch)?.len(),
    ))
}

fn gpu_of(session: &Session, names: QueueNames) -> Option<&'static super::Gpu> {
    let mut gpus = attachment(session)?.gpus.iter();
    gpus.find(|gpu| gpu.hsa.node_id as i32 == names.device_number)
}

impl LaunchObserver for Observer {
    /// Its thread may have the id of one that has ended.
    fn queue_created(&self, session: &'static Session, queue: Queue<'_>, names: QueueNames) {
        if let Some((launches, writer)) = counted_writer(session, queue, names) {
            launches.with(writer, |queue| queue.announced.clear());
        }
    }

    fn describe(
        &self,
        session: &'static Session,
        device: Device<'_>,
        record: &mut wavemeter_recording::Device,
    ) {
        if let Some(gpu) =
            attachment(session).and_then(|attachment| topology::find(attachment, device))
        {
            record.node = Some(gpu.hsa.node_id);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn launches_of_equal_grids_keep_their_identity_when_one_fails() {
        let launches: &'static Launches = Box::leak(Box::default());
        let announce = |writer, correlation, items| {
            let origin = Origin {
                correlation,
                ..Origin::default()
            };
            launches.announce(writer, [items, 1, 1], origin).number
        };
        let take = |writer, items| {
            launches
                .take(writer, [items, 1, 1])
                .map(|origin| origin.correlation)
        };
        let [failed, done, ..] =
            [(1, 64), (2, 64), (3, 32), (4, 64)].map(|(id, items)| announce(7, id, items));
        announce(8, 5, 64);
        launches.withdraw(7, failed);
        assert_eq!(take(7, 64), Some(2));
        launches.withdraw(7, done);
        assert_eq!([take(7, 64), take(7, 32)], [Some(4), None]);
        assert_eq!([take(8, 64), take(9, 64)], [Some(5), None]);
    }
}
