//! An interval of time, in nanoseconds.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    pub start: u64,
    pub end: u64,
}

impl Span {
    pub fn length(self) -> u64 {
        self.end.saturating_sub(self.start)
    }

    pub fn at(time: u64) -> Self {
        Self::lasting(time, 0)
    }

    pub fn lasting(start: u64, ns: u64) -> Self {
        let end = start.saturating_add(ns);
        Self { start, end }
    }

    /// The same span, made longer if it ends before `time`.
    pub fn reaching(self, time: u64) -> Self {
        let end = self.end.max(time);
        Self { end, ..self }
    }

    /// Its part in `bounds`. If there is none, the nearer end of `bounds`.
    pub fn within(self, bounds: Self) -> Self {
        let [start, end] = [self.start, self.end].map(|it| it.min(bounds.end).max(bounds.start));
        Self { start, end }
    }
}
