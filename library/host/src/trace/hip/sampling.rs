//! `--overhead`: a launch that is not timed is only counted, and the runtime is told not to trace it.

use super::ids::Kernel;
use super::ledger::entry;
use super::pending::Origin;
use crate::session::budget::Length;
use crate::session::runs::Likeness;
use crate::session::turns::Turns;
use crate::session::{InCall, Session};
use rustc_hash::FxHashMap;
use std::ffi::c_int;
use std::sync::OnceLock;
use wavemeter_locks::{Mutex, rank};
use wavemeter_recording::{Kind, QueueId, Recorder, Shape};

/// What timing a launch is taken to cost: its instructions, and a signal for the GPU to write.
const TIMING_NS: u64 = 3_000;
/// Threads spread over this many tables.
const TABLES: usize = 16;

/// By kernel and device.
#[derive(Default)]
#[repr(align(128))]
struct Table(FxHashMap<(usize, c_int), (Turns, &'static OnceLock<QueueId>)>);

pub struct Sampling {
    session: &'static Session,
    recorder: &'static Recorder,
    tables: [Mutex<rank::HipTurns, Table>; TABLES],
}

/// What a timed launch has to tell when its record comes.
#[derive(Clone, Copy)]
pub struct Sample {
    length: Option<&'static Length>,
    /// Only records name a queue, and with it a device. Untimed launches take this one's.
    queue: &'static OnceLock<QueueId>,
}

impl Sample {
    pub fn learn(self, ns: u64, queue: QueueId) {
        self.length.inspect(|length| length.add(ns));
        self.queue.get_or_init(|| queue);
    }
}

impl Sampling {
    /// Counter values need the records of their launches, so with counters all are timed.
    pub fn new(session: &'static Session) -> Option<Self> {
        session
            .settings
            .overhead
            .filter(|_| session.plan().is_none())?;
        Some(Self {
            session,
            recorder: session.recorder()?,
            tables: Default::default(),
        })
    }

    /// `None` if the launch has been counted, and is not to be timed.
    #[inline(never)]
    pub fn take_turn(
        &self,
        kernel: &'static Kernel,
        device: c_int,
        origin: &mut Origin,
        (call, likeness): (&InCall, &Likeness),
    ) -> Option<Sample> {
        let key = (std::ptr::from_ref(kernel).addr(), device);
        let mut table = self.tables[origin.thread as usize % TABLES].lock();
        let new = || (Turns::default(), &*Box::leak(Box::default()));
        let (turns, queue) = table.0.entry(key).or_insert_with(new);
        let turn = turns.take(
            self.session,
            key,
            TIMING_NS,
            &origin.geometry,
            origin.enqueued,
        );
        origin.detail.period = turn.period;
        let Some(&known) = queue.get().filter(|_| !turn.timed) else {
            // Until a record has come, the launch's chance of being timed is certainty.
            if queue.get().is_none() {
                origin.detail.period = 1;
            }
            return Some(Sample {
                length: turn.length,
                queue,
            });
        };
        let shape = Shape {
            kind: Kind::KERNEL,
            name: kernel.name.id,
            queue: known,
            geometry: origin.geometry,
            ..origin.detail
        };
        // The record of a call is tied to that of its command.
        let tally = (!self.session.settings.api_trace).then(|| turns.tally(self.recorder, &shape));
        match tally.flatten() {
            Some(tally) => {
                tally.add(1);
                call.plan_run(likeness, tally, |most| {
                    turns.run_ahead(&origin.geometry, most)
                });
            }
            None => self
                .recorder
                .enqueue(&entry(shape, origin, None), &[])
                .untimed(),
        }
        None
    }
}
