//! Finds waiting that the untimed commands cannot explain if they were like the timed ones. One of
//! them may then have been a rare long one, which the sample missed.
//!
//! The bursts are the control. They show how often a wait is long with no command to blame, as when
//! a thread loses its core, and which functions the program calls to wait for each kernel.

use crate::stats::Moments;
use crate::{Call, Command, Event, Span, Status};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use wavemeter_recording::{Class, Edge, FunctionId, QueueId, Traits};

/// A wait is too long if it lasts this many times as long as its commands should, and this much more.
const MARGIN: f64 = 1.5;
const NOISE_NS: f64 = 1e6;
/// An enqueue call waits if its queue is full. A shorter one may just have lost its core.
const FULL_QUEUE_NS: u64 = 20_000_000;
/// Even at 100 MB/s, so many bytes take less than the noise.
const SMALL_BYTES: u64 = 64 << 10;
/// After so many waits for a variant, it is known which functions wait for it.
const ENOUGH_WAITS: u32 = 16;
/// Of the variants before one wait, so many are noted.
const MAX_PENDING: usize = 64;

#[derive(Default)]
pub struct Waiting {
    process: Process,
    /// By variant: of the waits that were too long, and that it may have caused.
    excess_ns: FxHashMap<usize, u64>,
    /// Of all waits: the untimed commands before them, and the time that those had to run in.
    awaited: u64,
    room_ns: u64,
}

/// Lengths of waits are compared by their *octave*: the logarithm of the time beyond what was due.
#[derive(Default)]
struct Process {
    threads: FxHashMap<u32, Thread>,
    launched: FxHashSet<usize>,
    timed: u64,
    untimed: u64,
    /// By octave: the waits that were too long though all their commands were timed, and the others.
    stalls: BTreeMap<u32, u64>,
    suspects: BTreeMap<u32, u64>,
    /// The suspects' excess, by the function that waited and by octave. `None` is a command's wait.
    excess_ns: BTreeMap<(Option<FunctionId>, u32), u64>,
    /// By variant: how often its timed commands were waited for, and the functions that waited
    /// until then.
    awaited_in: FxHashMap<usize, (u32, Vec<FunctionId>)>,
    /// The variants with untimed commands that could be long.
    candidates: FxHashSet<usize>,
}

#[derive(Default)]
struct Thread {
    /// The commands that were counted since the thread was last seen to wait, and when they began.
    untimed: (u64, u64),
    /// The same for those of them that follow its latest short wait, as far as can be told.
    unawaited: (u64, u64),
    /// The timed commands that it has not waited for: the latest of each variant and queue.
    pending: Vec<Unawaited>,
    /// How long the timed commands since its last wait should have taken.
    pending_ns: f64,
    /// One of them may have waited for a compiler, or for its edges.
    may_be_held: bool,
    /// The end of its latest timed command.
    busy_until: u64,
    /// Of the commands in random bursts, or of all until there are such.
    durations: Moments,
    has_drawn: bool,
    /// From the end of a command to the start of one that was queued behind it.
    gaps: Moments,
}

struct Unawaited {
    variant: usize,
    queue: QueueId,
    correlation: u64,
}

impl Unawaited {
    fn ends_by(&self, wait: &Call) -> bool {
        let is_covered = |edge: &Edge| match *edge {
            Edge::Queue(queue) => queue == self.queue,
            Edge::Command(id) | Edge::Implicit(id) => id >= self.correlation,
        };
        wait.edges.iter().any(is_covered)
            || wait.has(Traits::BLOCKING) && wait.raw.detail.queue == self.queue
    }
}

/// What one wait says of the untimed commands before it.
struct Waited {
    commands: u64,
    room_ns: u64,
    /// If it was too long: its octave, and the most that they can have taken beyond their estimate.
    excess: Option<(u32, u64)>,
    end: u64,
}

impl Waiting {
    /// How much longer the untimed commands of `variant` may have run than is estimated. One wait may
    /// be too long just because known long ones fell before it, so all together are held against the
    /// estimate, by which the run's untimed `commands` took at least `least_ns`.
    pub fn unexplained_ns(&self, variant: usize, commands: u64, least_ns: f64) -> u64 {
        let awaited = (self.awaited as f64 / commands.max(1) as f64).min(1.0);
        let most = self.room_ns.saturating_sub((least_ns * awaited) as u64);
        self.excess_ns.get(&variant).map_or(0, |ns| most.min(*ns))
    }

    /// Takes the events of a sampled process. Waiting counts only in `window`.
    pub fn event(&mut self, event: Event, window: Span) {
        let process = &mut self.process;
        let (function, waited) = match event {
            Event::Skipped(skipped) => {
                process.untimed = process.untimed.saturating_add(skipped.commands);
                let thread = process.threads.entry(skipped.thread).or_default();
                return thread.skip(skipped.span, skipped.commands, skipped.waits);
            }
            Event::Untimed(command, _) => return process.add_candidate(command),
            Event::Command(command) => (None, process.command(command)),
            Event::Call(call) => (Some(call.raw.function), process.call(call)),
            Event::End => return std::mem::take(process).blame(&mut self.excess_ns),
            _ => return,
        };
        let Some(waited) = waited else { return };
        if let Some((octave, _)) = waited.excess {
            *process.suspects.entry(octave).or_default() += 1;
        }
        if (window.start..window.end).contains(&waited.end) {
            if let Some((octave, ns)) = waited.excess {
                let total = process.excess_ns.entry((function, octave)).or_default();
                *total = total.saturating_add(ns);
            }
            self.room_ns = self.room_ns.saturating_add(waited.room_ns);
            self.awaited = self.awaited.saturating_add(waited.commands);
        }
    }
}

impl Process {
    fn add_candidate(&mut self, command: &Command) {
        if command.raw.bytes.is_none_or(|bytes| bytes > SMALL_BYTES) {
            self.candidates.insert(command.variant);
        }
    }

    fn command(&mut self, command: &Command) -> Option<Waited> {
        if command.status == Status::Untimed {
            self.add_candidate(command);
        }
        let (Status::Timed { span, duration }, Some(enqueued)) = (command.status, command.enqueued)
        else {
            return None;
        };
        self.timed += 1;
        let thread = self.threads.entry(command.raw.thread).or_default();
        let is_plain = !self.launched.insert(command.variant) && command.edges.is_empty();
        let start = enqueued.max(thread.busy_until);
        if is_plain && thread.untimed.0 == 0 && enqueued < thread.busy_until {
            thread.gaps.add(span.start.saturating_sub(start) as f64);
        }
        let held = Span {
            start,
            end: span.start,
        };
        let waited = is_plain.then(|| thread.waited(held)).flatten();
        let is_drawn = command.raw.shape.period > 0;
        if is_drawn && !std::mem::replace(&mut thread.has_drawn, true) {
            thread.durations = Moments::default();
        }
        if is_drawn == thread.has_drawn {
            thread.durations.add(duration as f64);
        }
        thread.busy_until = thread.busy_until.max(span.end);
        // The next wait includes any for the untimed commands that held this one up.
        thread.may_be_held |= !is_plain || waited.is_some();
        thread.pending_ns += duration as f64 + thread.gaps.mean;
        let (variant, queue) = (command.variant, command.raw.shape.queue);
        (thread.pending).retain(|it| (it.variant, it.queue) != (variant, queue));
        if thread.pending.len() < MAX_PENDING {
            thread.pending.push(Unawaited {
                variant,
                queue,
                correlation: command.raw.correlation,
            });
        }
        waited
    }

    fn call(&mut self, call: &Call) -> Option<Waited> {
        let thread = self.threads.get_mut(&call.raw.thread)?;
        thread.may_be_held |= call.has(Traits::FIRST_LAUNCH);
        let enqueues = matches!(call.class, Class::Launch | Class::Transfer);
        let enqueues = enqueues && !call.has(Traits::FIRST_LAUNCH);
        if call.class != Class::Wait && !(enqueues && call.has(Traits::BLOCKING)) {
            let is_full = enqueues && call.span.length() >= FULL_QUEUE_NS;
            return is_full.then(|| thread.waited(call.span)).flatten();
        }
        let is_control = thread.untimed.0 == 0 && !thread.may_be_held && thread.pending_ns > 0.0;
        let due_ns = std::mem::take(&mut thread.pending_ns);
        if let Some(octave) = octave(call.span.length() as f64, due_ns).filter(|_| is_control) {
            *self.stalls.entry(octave).or_default() += 1;
        }
        thread.may_be_held = false;
        thread.pending.retain(|command| {
            let (waits, functions) = self.awaited_in.entry(command.variant).or_default();
            if !functions.contains(&call.raw.function) {
                functions.push(call.raw.function);
            }
            let has_ended = command.ends_by(call);
            *waits = waits.saturating_add(has_ended.into());
            !has_ended
        });
        thread.waited(call.span)
    }

    /// The share of an octave's suspects beyond those to expect from the stalls of about that length.
    fn unexplained_share(&self, octave: u32) -> f64 {
        let near = |waits: &BTreeMap<u32, u64>| {
            let counts = waits.range(octave - 1..=octave + 1).map(|(_, count)| count);
            counts.sum::<u64>() as f64
        };
        let stalls = near(&self.stalls);
        // A single one shows no rate.
        if stalls < 2.0 {
            return 1.0;
        }
        let expected = (stalls + 2.0 * stalls.sqrt()) * self.untimed as f64 / self.timed as f64;
        (1.0 - expected / near(&self.suspects)).max(0.0)
    }

    /// Adds the unexplained waiting to each variant that may have caused it.
    fn blame(self, variants: &mut FxHashMap<usize, u64>) {
        let mut left = BTreeMap::<_, f64>::new();
        for (&(function, octave), &ns) in &self.excess_ns {
            *left.entry(function).or_default() += ns as f64 * self.unexplained_share(octave);
        }
        for variant in &self.candidates {
            let known = self.awaited_in.get(variant);
            let known = known.filter(|(waits, _)| *waits >= ENOUGH_WAITS);
            let own = left.iter().filter(|(function, _)| {
                (known.zip(**function)).is_none_or(|((_, its), function)| its.contains(&function))
            });
            let total = variants.entry(*variant).or_default();
            *total = total.saturating_add(own.map(|(_, ns)| ns).sum::<f64>() as u64);
        }
    }
}

/// `None` if the wait is not too long.
fn octave(waited_ns: f64, due_ns: f64) -> Option<u32> {
    (waited_ns > MARGIN * due_ns + NOISE_NS).then(|| (waited_ns - due_ns).log2() as u32)
}

impl Thread {
    fn skip(&mut self, span: Span, commands: u64, waits: u64) {
        for (count, since) in [&mut self.untimed, &mut self.unawaited] {
            if *count == 0 {
                *since = span.start;
            }
            *count = count.saturating_add(commands);
        }
        // Short waits are taken to be evenly spread.
        if let Some(between) = span.length().checked_div(waits) {
            self.unawaited = (commands.div_ceil(waits), span.end.saturating_sub(between));
        }
        self.pending.clear();
    }

    /// The thread, or a command of its, waited over `span`.
    fn waited(&mut self, span: Span) -> Option<Waited> {
        let (unawaited, unawaited_since) = std::mem::take(&mut self.unawaited);
        let (commands, since) = Some(std::mem::take(&mut self.untimed)).filter(|it| it.0 > 0)?;
        let from = |start: u64| span.end.saturating_sub(start.max(self.busy_until)) as f64;
        let (waited, room) = (from(span.start), from(since));
        let due = unawaited as f64 * (self.durations.mean + self.gaps.mean);
        // A long command may have begun before the wait did.
        let most = (room - commands as f64 * self.durations.mean).min(2.0 * waited);
        Some(Waited {
            commands,
            room_ns: room as u64,
            excess: octave(waited, due).map(|it| (it, most.min(from(unawaited_since)) as u64)),
            end: span.end,
        })
    }
}
