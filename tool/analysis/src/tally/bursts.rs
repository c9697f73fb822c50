//! What a sample in bursts says about the commands that were only counted, and what it cannot say.

use crate::stats::Moments;
use crate::{Call, Command, Event, Span, Status};
use rustc_hash::{FxHashMap, FxHashSet};
use wavemeter_recording::{Class, Traits};

/// A wait is unexplained if it lasts this many times as long as its commands should, and this much
/// more.
const MARGIN: f64 = 1.5;
const NOISE_NS: f64 = 1e6;
/// An enqueue call waits if its queue is full. A shorter one may just have lost its core.
const FULL_QUEUE_NS: u64 = 20_000_000;

/// Commands that had the same chance of being timed.
#[derive(Clone, Copy, Default)]
pub struct Stratum {
    pub untimed: u64,
    pub times: Moments,
    /// The burst that is being added up: its number, its commands and their time.
    latest: (u64, f64, f64),
    /// Over the earlier ones: how many, and the sums of n², n·t and t².
    bursts: u64,
    products: [f64; 3],
}

impl Stratum {
    pub fn add(&mut self, ns: u64, burst: u64) {
        if burst != self.latest.0 {
            self.end_burst();
        }
        self.times.add(ns as f64);
        self.latest = (burst, self.latest.1 + 1.0, self.latest.2 + ns as f64);
    }

    fn end_burst(&mut self) {
        let (_, count, ns) = std::mem::take(&mut self.latest);
        self.bursts += u64::from(count > 0.0);
        let products = [count * count, count * ns, ns * ns];
        (self.products.iter_mut().zip(products)).for_each(|(sum, more)| *sum += more);
    }

    /// The variance of the mean, from how the bursts differ: neighbours are alike, so their own
    /// spread understates it. It is widened as Student's t asks. `None` for a single burst.
    pub fn variance_of_mean(mut self) -> Option<f64> {
        self.end_burst();
        let freedom = self.bursts.checked_sub(1).filter(|it| *it > 0)? as f64;
        let ([counts, mixed, times], Moments { count, mean, .. }) = (self.products, self.times);
        let residuals = (times - 2.0 * mean * mixed + mean * mean * counts).max(0.0);
        // Totals of overwritten records add to the count, and have no bursts.
        let variance = residuals * (freedom + 1.0) / freedom / (count as f64).powi(2);
        Some(variance * widening(self.bursts))
    }
}

/// What a variance from so few `samples` is multiplied by, for two standard errors to be a 95% interval.
pub fn widening(samples: u64) -> f64 {
    let freedom = samples.max(2) as f64 - 1.0;
    let student = 2.0 + 2.4 / freedom + 8.3 / freedom.powi(3);
    (student / 2.0).powi(2)
}

/// Numbers the bursts of a process, and finds waiting that its untimed commands cannot explain if
/// they were like the timed ones. One of them was then a rare long one, which the sample missed.
#[derive(Default)]
pub struct Bursts {
    threads: FxHashMap<u32, Thread>,
    launched: FxHashSet<usize>,
    numbered: u64,
    /// Of the waits that were too long.
    excess_ns: u64,
    /// Of all waits: the untimed commands before them, and the time that those had to run in.
    awaited: u64,
    room_ns: u64,
}

/// What one wait says of the untimed commands before it.
struct Waited {
    commands: u64,
    room_ns: u64,
    /// The most that they can have taken beyond their estimate; 0 if the wait was not too long.
    excess_ns: u64,
    end: u64,
}

#[derive(Default)]
struct Thread {
    burst: u64,
    /// The commands that were counted since the thread was last seen to wait, and when they began.
    untimed: u64,
    since: u64,
    /// The end of its latest timed command.
    busy_until: u64,
    /// Of the commands in random bursts, or of all until there are such.
    durations: Moments,
    has_drawn: bool,
    /// From the end of a command to the start of one that was queued behind it.
    gaps: Moments,
}

impl Bursts {
    /// How much longer the untimed commands may have run than is estimated. One wait may be too long
    /// just because known long ones fell before it, so all together are held against the estimate,
    /// by which `commands` took at least `least_ns`.
    pub fn unexplained_ns(&self, commands: u64, least_ns: f64) -> u64 {
        let awaited = (self.awaited as f64 / commands.max(1) as f64).min(1.0);
        (self.excess_ns).min(self.room_ns.saturating_sub((least_ns * awaited) as u64))
    }

    /// Commands with one number were timed in a row.
    pub fn number(&mut self, command: &Command, is_in_bursts: bool) -> u64 {
        let thread = self.threads.get(&command.raw.thread);
        let burst = thread
            .map(|it| it.burst)
            .filter(|it| is_in_bursts && *it != 0);
        burst.unwrap_or_else(|| {
            self.numbered += 1;
            self.numbered
        })
    }

    /// Takes the events of a sampled process. Waiting counts only in `window`.
    pub fn event(&mut self, event: Event, window: Span) {
        let waited = match event {
            Event::Skipped(skipped) => {
                let thread = self.threads.entry(skipped.thread).or_default();
                self.numbered += 1;
                thread.burst = self.numbered;
                if thread.untimed == 0 {
                    thread.since = skipped.span.start;
                }
                thread.untimed = thread.untimed.saturating_add(skipped.commands);
                None
            }
            Event::Command(command) => self.command(command),
            Event::Call(call) if may_wait(call) => {
                let thread = self.threads.get_mut(&call.raw.thread);
                thread.and_then(|thread| thread.waited(call.span))
            }
            Event::End => {
                self.threads.clear();
                self.launched.clear();
                None
            }
            _ => None,
        };
        if let Some(waited) = waited.filter(|it| (window.start..window.end).contains(&it.end)) {
            self.excess_ns = self.excess_ns.saturating_add(waited.excess_ns);
            self.room_ns = self.room_ns.saturating_add(waited.room_ns);
            self.awaited = self.awaited.saturating_add(waited.commands);
        }
    }

    fn command(&mut self, command: &Command) -> Option<Waited> {
        let (Status::Timed { span, duration }, Some(enqueued)) = (command.status, command.enqueued)
        else {
            return None;
        };
        let thread = self.threads.entry(command.raw.thread).or_default();
        // A first launch may wait for a compiler, and any command for its edges.
        let is_plain = !self.launched.insert(command.variant) && command.edges.is_empty();
        let start = enqueued.max(thread.busy_until);
        if is_plain && thread.untimed == 0 && enqueued < thread.busy_until {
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
        waited
    }
}

fn may_wait(call: &Call) -> bool {
    match call.class {
        Class::Wait => true,
        Class::Launch | Class::Transfer if !call.has(Traits::FIRST_LAUNCH) => {
            call.has(Traits::BLOCKING) || call.span.length() >= FULL_QUEUE_NS
        }
        _ => false,
    }
}

impl Thread {
    /// The thread, or a command of its, waited over `span`.
    fn waited(&mut self, span: Span) -> Option<Waited> {
        let untimed = Some(std::mem::take(&mut self.untimed) as f64).filter(|it| *it > 0.0)?;
        let waited = span.end.saturating_sub(span.start.max(self.busy_until)) as f64;
        let expected = untimed * (self.durations.mean + self.gaps.mean);
        let room = span.end.saturating_sub(self.since.max(self.busy_until)) as f64;
        let most = (room - untimed * self.durations.mean).min(2.0 * waited);
        Some(Waited {
            commands: untimed as u64,
            room_ns: room as u64,
            excess_ns: if waited > MARGIN * expected + NOISE_NS {
                most as u64
            } else {
                0
            },
            end: span.end,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bursts_that_differ_give_a_wider_error_than_their_commands_would() {
        let (mut stratum, mut single) = (Stratum::default(), Stratum::default());
        for command in 0..640 {
            stratum.add(1000 + 100 * (command / 64 % 2), 1 + command / 64);
            single.add(command, 1);
        }
        let error = stratum.variance_of_mean().unwrap().sqrt();
        // Ten means of 1050 ± 50 have a standard error of 16.7, and t is 2.26.
        assert!((error - 16.67 * 2.26 / 2.0).abs() < 0.3, "{error}");
        assert_eq!(single.variance_of_mean(), None);
    }
}
