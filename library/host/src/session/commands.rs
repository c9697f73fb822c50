//! The one way to record a command, for both tracers.
//!
//! A tracer gives the [`Signature`] of what a call enqueues. The thread's cache knows most of them,
//! and the tracer is asked to describe the others. The command is then either counted, which takes
//! no lock, or timed: the tracer asks its runtime for times, and has the record written.

use super::bursts::{Bursts, Length, Sampling, Turn, Work};
use super::cost::{CostMeter, Treatment};
use super::{Caller, InCall};
use rustc_hash::FxHashMap;
use wavemeter_recording::{
    CallDetail, Command, Edge, Geometry, Kind, Shape, SiteId, Slot, UntimedTally,
};

const CACHE_BITS: u32 = 7;
/// Tallies are never freed. A thread's further kinds of untimed command get a record each.
const MAX_TALLIES: u64 = 4096;
/// Under `--max-size`, a thread has one for so many bytes of it.
const BYTES_PER_TALLY: u64 = 32 * 1024;
/// Of the timed commands and of the counted ones, one in this many has its cost measured.
const MEASURE_TIMED: u32 = 7;
const MEASURE_COUNTED: u32 = 512;

/// What a tracer knows of a command without looking anything up. Equal ones have one description.
#[derive(Clone, Copy, Default)]
pub struct Signature {
    /// Such as the queue and the kernel.
    pub handles: [usize; 2],
    /// It changes when one of the handles may have come to mean something else.
    pub version: u64,
    pub kind: Kind,
    pub geometry: Geometry,
    pub dynamic_lds_bytes: u32,
    pub bytes: Option<u64>,
}

#[derive(Clone, Copy)]
pub struct Description {
    pub shape: Shape,
    pub meter: &'static CostMeter,
    /// The tracer's own, which it gets back.
    pub context: usize,
    /// Whether it holds for later commands too. Otherwise it is not kept, and the command is timed.
    pub is_final: bool,
}

pub enum Fate {
    Counted(Counted),
    Timed(Timed),
}

/// A command that is in the ledger, and needs nothing more.
#[derive(Clone, Copy)]
pub struct Counted {
    /// `None` if it has a record instead.
    tally: Option<UntimedTally>,
    pub context: usize,
}

/// A command for [`InCall::record_command`].
#[derive(Clone, Copy)]
pub struct Timed {
    pub shape: Shape,
    pub bytes: Option<u64>,
    pub context: usize,
    /// In a sampled run, it wants the command's time.
    pub length: Option<&'static Length>,
}

impl Timed {
    /// For a command that is timed whatever the sampler would say.
    pub fn of(shape: Shape, bytes: Option<u64>) -> Self {
        Self {
            shape,
            bytes,
            context: 0,
            length: None,
        }
    }
}

/// A signature as words, which compare without a branch for each.
#[derive(Clone, Copy)]
struct Key([u64; 9]);

impl Key {
    #[inline(always)]
    fn of(signature: &Signature) -> Self {
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        let ([x, y, z], [wide, high, deep]) =
            (signature.geometry.grid, signature.geometry.workgroup);
        let [first, second] = signature.handles.map(|handle| handle as u64);
        Self([
            first,
            second,
            x,
            y,
            signature.bytes.unwrap_or(u64::MAX),
            signature.version ^ u64::from(signature.kind.0) << 48,
            z,
            pair(wide, high),
            pair(deep, signature.dynamic_lds_bytes),
        ])
    }

    #[inline(always)]
    fn is(&self, other: &Self) -> bool {
        // An iterator's `fold` is not inlined here, and costs three times as much.
        let mut differ = 0;
        for at in 0..self.0.len() {
            differ |= self.0[at] ^ other.0[at];
        }
        differ == 0
    }

    #[inline(always)]
    fn place(&self) -> usize {
        let [first, second, x, y, bytes, kind, ..] = self.0;
        let mixed = first ^ second << 1 ^ x ^ y << 24 ^ bytes << 12 ^ kind >> 48;
        (mixed.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (u64::BITS - CACHE_BITS)) as usize
    }
}

/// The fields that a counted command needs come first.
#[repr(C, align(64))]
struct Known {
    key: Key,
    /// Where to count it under that period. `None` if its length has to be looked at first.
    counted: Option<(u32, Counted)>,
    description: Description,
    length: Option<&'static Length>,
}

/// What a thread keeps about its commands.
#[derive(Default)]
pub(super) struct Commands {
    cache: Vec<Option<Box<Known>>>,
    bursts: Bursts,
    lengths: FxHashMap<(Shape, Option<u64>), &'static Length>,
    tallies: FxHashMap<(Shape, Option<u64>), UntimedTally>,
    timed: u32,
}

impl InCall {
    /// Decides about a command of this call, and counts it if it is not to be timed. `None` if
    /// `describe` has no answer.
    #[inline(always)]
    pub fn command(
        &mut self,
        signature: &Signature,
        describe: impl FnOnce(&mut CallDetail) -> Option<Description>,
    ) -> Option<Fate> {
        let caller = self.caller;
        if caller.intervals.reaches(self.start)
            && !caller.session.launches_are_observed()
            && let Some(counted) = caller.count_like_before(signature)
        {
            self.counted += 1;
            return Some(Fate::Counted(counted));
        }
        self.examine(Key::of(signature), signature.bytes, describe)
    }

    #[inline(never)]
    fn examine(
        &mut self,
        key: Key,
        bytes: Option<u64>,
        describe: impl FnOnce(&mut CallDetail) -> Option<Description>,
    ) -> Option<Fate> {
        let (caller, session) = (self.caller, self.caller.session);
        // A signal handler may have interrupted this very function.
        let Ok(mut commands) = caller.commands.try_borrow_mut() else {
            return describe(&mut self.detail).map(|it| it.certain(bytes));
        };
        let commands = &mut *commands;
        if commands.cache.is_empty() {
            commands.cache.resize_with(1 << CACHE_BITS, || None);
        }
        let known = match &mut commands.cache[key.place()] {
            Some(known) if known.key.is(&key) => known,
            place => {
                let description = describe(&mut self.detail)?;
                if !description.is_final {
                    return Some(description.certain(bytes));
                }
                let length = session.is_sampled().then(|| {
                    if commands.lengths.len() as u64 == MAX_TALLIES {
                        commands.lengths.clear();
                    }
                    let known = commands.lengths.entry((description.shape, bytes));
                    let (shape, device) = (&description.shape, description.meter.device);
                    *known.or_insert_with(|| session.budget.length(shape, device, bytes))
                });
                let new = Known {
                    key,
                    counted: None,
                    description,
                    length,
                };
                match place {
                    Some(known) => {
                        **known = new;
                        known
                    }
                    None => place.insert(Box::new(new)),
                }
            }
        };
        let Description { meter, context, .. } = known.description;
        let turn = known.length.map_or(Turn::CERTAIN, |length| {
            let work = Work {
                commands: 1,
                expected_ns: length.mean_ns(),
                meter,
                insists: length.insists(session.settings.sampling, meter)
                    || session.launches_are_observed(),
            };
            commands.bursts.take(session, self.start, &work)
        });
        let shape = Shape {
            period: turn.period,
            ..known.description.shape
        };
        if turn.timed {
            known.counted = None;
            known.length.inspect(|length| length.start());
            commands.timed = commands.timed.wrapping_add(1);
            if commands.timed.is_multiple_of(MEASURE_TIMED) {
                let drawn = (turn.period > 0).then_some(Treatment::Drawn);
                self.measured = Some((meter, drawn.unwrap_or(Treatment::Timed)));
            }
            let length = known.length;
            return Some(Fate::Timed(Timed {
                shape,
                bytes,
                context,
                length,
            }));
        }
        if known.counted.is_some() {
            self.measured = Some((meter, Treatment::Counted));
        }
        let tally = self.count_in(&mut commands.tallies, &shape, bytes);
        let counted = Counted { tally, context };
        known.counted = tally.map(|_| (turn.period, counted));
        Some(Fate::Counted(counted))
    }

    /// Decides for all the commands of a call at once, such as the nodes of a graph. If they are not
    /// timed, [`Self::count`] each.
    pub fn take_turn(&mut self, commands: u32, expected_ns: u64, meter: &CostMeter) -> Turn {
        let session = self.caller.session;
        let thread = self.caller.commands.try_borrow_mut().ok();
        let thread = thread.filter(|_| session.is_sampled());
        let work = Work {
            commands,
            expected_ns,
            meter,
            insists: session.launches_are_observed(),
        };
        thread.map_or(Turn::CERTAIN, |mut thread| {
            thread.bursts.take(session, self.start, &work)
        })
    }

    /// Counts a command that is not timed. Its shape has the period of its turn.
    pub fn count(&mut self, shape: &Shape, bytes: Option<u64>) {
        if let Ok(mut commands) = self.caller.commands.try_borrow_mut() {
            self.count_in(&mut commands.tallies, shape, bytes);
        }
    }

    fn count_in(
        &mut self,
        tallies: &mut FxHashMap<(Shape, Option<u64>), UntimedTally>,
        shape: &Shape,
        bytes: Option<u64>,
    ) -> Option<UntimedTally> {
        let (caller, settings) = (self.caller, self.caller.session.settings);
        let recorder = caller.session.recorder()?;
        caller.intervals.reach(
            recorder,
            caller.thread(),
            self.start,
            caller.session.wants_every_call(),
        );
        self.counted += 1;
        let tally = tallies.get(&(*shape, bytes)).copied().or_else(|| {
            let most = (settings.max_bytes).map_or(MAX_TALLIES, |most| most / BYTES_PER_TALLY);
            // A call's record is tied to that of its command.
            let has_room = (tallies.len() as u64) < most.min(MAX_TALLIES) && !settings.api_trace;
            let tally = has_room.then(|| recorder.untimed_tally(shape, bytes))??;
            Some(*tallies.entry((*shape, bytes)).or_insert(tally))
        });
        match tally {
            Some(tally) => tally.add(1),
            None => {
                self.take_id();
                let slot = recorder.enqueue(&self.as_command(*shape, bytes), &[]);
                caller.untallied.replace(slot).untimed();
                self.has_untallied = true;
            }
        }
        caller.count_enqueued(1);
        tally
    }

    /// Writes the record of a command, before the runtime gets it. [`Self::leave`] adds the call's
    /// end, even if the command has finished by then.
    #[inline]
    pub fn record_command(&mut self, timed: &Timed, edges: &[Edge]) -> Slot {
        let caller = self.caller;
        self.take_id();
        caller.intervals.close();
        let Some(recorder) = caller.session.recorder() else {
            return Slot::default();
        };
        let mut command = self.as_command(timed.shape, timed.bytes);
        if command.shape.site == SiteId::default() {
            command.shape.site = caller.site();
        }
        let slot = recorder.enqueue(&command, edges);
        caller.count_enqueued(1);
        if let Ok(mut ends) = caller.call_ends.try_borrow_mut() {
            ends.push(slot.call_end());
            self.timed += 1;
        }
        slot
    }

    fn as_command(&self, shape: Shape, bytes: Option<u64>) -> Command {
        Command {
            shape,
            correlation: self.correlation,
            thread: self.caller.thread(),
            enqueued: self.start,
            bytes,
            ..Command::default()
        }
    }

    /// Takes back a command that the runtime has refused after all.
    pub fn uncount(&mut self, counted: Counted) {
        match counted.tally {
            Some(tally) => tally.add(-1),
            None => self.caller.untallied.take().cancel(),
        }
        self.caller.count_enqueued(-1);
        self.counted -= 1;
    }
}

impl Description {
    fn certain(self, bytes: Option<u64>) -> Fate {
        let context = self.context;
        Fate::Timed(Timed {
            context,
            ..Timed::of(self.shape, bytes)
        })
    }
}

impl super::Session {
    /// Whether any command may go untimed. Counts need a recording to go into.
    #[inline]
    pub fn is_sampled(&self) -> bool {
        self.settings.sampling != Sampling::Off && self.settings.output.is_some()
    }
}

impl Caller {
    /// For a command in the open interval.
    #[inline(always)]
    pub(super) fn count_like_before(&self, signature: &Signature) -> Option<Counted> {
        let (key, mut commands) = (Key::of(signature), self.commands.try_borrow_mut().ok()?);
        let Commands { cache, bursts, .. } = &mut *commands;
        let known = cache.get(key.place())?.as_deref()?;
        let (period, counted) = known.counted.as_ref()?;
        if !known.key.is(&key)
            || *period != bursts.period
            || bursts.skip.is_multiple_of(MEASURE_COUNTED)
        {
            return None;
        }
        counted.tally.as_ref()?.add(1);
        bursts.skip -= 1;
        self.count_enqueued(1);
        Some(*counted)
    }

    /// Whether this thread's latest command was only counted.
    #[inline]
    pub fn is_skipping(&self) -> bool {
        self.intervals.is_open()
    }
}
