//! Launches that are like an earlier one, as nearly all are. What they share is looked up once, and
//! each then costs little more than its times.

use super::ids::Kernel;
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wavemeter_activity::RawRecord;
use wavemeter_recording::{Geometry, Kind, QueueId, Shape, SiteId};

/// They are never freed, and a program may give each launch another size.
const MAX_MADE: usize = 16_384;
const QUEUES: usize = 8;

/// What makes two launches alike.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Request {
    /// The stub or `hipFunction_t`.
    pub handle: usize,
    pub geometry: Geometry,
    pub dynamic_lds_bytes: u32,
    pub site: SiteId,
}

pub struct Repeat {
    pub request: Request,
    pub kernel: &'static Kernel,
    /// Its shape until its record names the queue.
    pub enqueued: Shape,
    /// Its shape on each queue that it has run on: the queue's tag and its id, or 0.
    finished: [AtomicU64; QUEUES],
}

#[derive(Default)]
pub struct Repeats {
    latest: Option<&'static Repeat>,
    all: FxHashMap<Request, &'static Repeat>,
    made: usize,
}

impl Request {
    pub fn detail(&self, program: u64) -> Shape {
        Shape {
            program,
            site: self.site,
            dynamic_lds_bytes: self.dynamic_lds_bytes,
            ..Shape::default()
        }
    }
}

impl Repeats {
    #[inline(always)]
    pub fn find(&mut self, request: &Request) -> Option<&'static Repeat> {
        match self.latest {
            Some(latest) if latest.request == *request => Some(latest),
            _ => self.look_up(request),
        }
    }

    #[inline(never)]
    fn look_up(&mut self, request: &Request) -> Option<&'static Repeat> {
        self.latest = self.all.get(request).copied();
        self.latest
    }

    pub fn add(&mut self, request: Request, kernel: &'static Kernel) {
        if self.made < MAX_MADE {
            let enqueued = Shape {
                kind: Kind::KERNEL,
                name: kernel.name.id,
                geometry: request.geometry,
                ..request.detail(kernel.program)
            };
            let finished = Default::default();
            let repeat = Box::leak(Box::new(Repeat {
                request,
                kernel,
                enqueued,
                finished,
            }));
            self.all.insert(request, repeat);
            self.made += 1;
        }
    }

    pub fn forget(&mut self) {
        self.latest = None;
        self.all.clear();
    }
}

impl Repeat {
    /// The place for the record's queue, and a tag for that queue that is not 0.
    #[inline]
    fn place(&self, record: &RawRecord) -> Option<(&AtomicU64, u64)> {
        let (node, index) = (u8::try_from(record.device_id).ok()?, record.queue_id);
        let tag = (index < 1 << 23).then(|| 1 << 31 | u64::from(node) << 23 | index)?;
        Some((
            &self.finished[(index + u64::from(node)) as usize % QUEUES],
            tag,
        ))
    }

    #[inline]
    pub fn finished(&self, record: &RawRecord) -> Option<Shape> {
        let (place, tag) = self.place(record)?;
        let known = place.load(Relaxed);
        (known >> 32 == tag).then_some(Shape {
            queue: QueueId(known as u32),
            ..self.enqueued
        })
    }

    /// For a record that bore the kernel's name. A queue keeps the place that it has taken.
    pub fn learn(&self, record: &RawRecord, queue: QueueId) {
        if let Some((place, tag)) = self
            .place(record)
            .filter(|(place, _)| place.load(Relaxed) == 0)
        {
            place.store(tag << 32 | u64::from(queue.0), Relaxed);
        }
    }
}
