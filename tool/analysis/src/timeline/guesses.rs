//! A short call that enqueued a command has no record, so its length is a guess. Guesses that run
//! into the same thread's next call cover less time than the calls took.

use super::{Cause, Parts};
use crate::Span;

#[derive(Clone, Copy, Default)]
struct Thread {
    recorded_until: u64,
    /// The end and the cause of its latest guess.
    guess: Option<(u64, Cause)>,
}

#[derive(Default)]
pub struct Guesses {
    threads: Vec<Thread>,
    /// The time that guesses alone cover, summed over threads.
    pub covered: Parts,
}

impl Guesses {
    #[inline]
    fn thread(&mut self, thread: u32) -> &mut Thread {
        let at = thread as usize;
        if at >= self.threads.len() {
            self.threads.resize(at + 1, Thread::default());
        }
        &mut self.threads[at]
    }

    /// How many threads enqueued commands in short calls.
    pub fn threads(&self) -> usize {
        self.threads.iter().filter(|it| it.guess.is_some()).count()
    }

    #[inline]
    pub fn guess(&mut self, thread: u32, span: Span, cause: Cause) {
        let its = self.thread(thread);
        let guessed_until = its.guess.map_or(0, |(end, _)| end);
        let from = span.start.max(its.recorded_until).max(guessed_until);
        if span.end > from {
            its.guess = Some((span.end, cause));
            self.covered.add(cause, span.end - from);
        }
    }

    #[inline]
    pub fn recorded(&mut self, thread: u32, span: Span) {
        let its = self.thread(thread);
        let from = span.start.max(its.recorded_until);
        its.recorded_until = its.recorded_until.max(span.end);
        if let Some((end, cause)) = its.guess {
            (self.covered).take(cause, end.min(span.end).saturating_sub(from));
        }
    }
}
