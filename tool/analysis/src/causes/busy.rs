//! The time in which at least one device was busy.

use crate::Span;
use crate::sorter::Sorter;
use std::io;
use std::mem::take;

/// The length of the union of spans that come in order of their starts.
#[derive(Clone, Copy, Default)]
pub struct Union {
    pub ns: u64,
    pub until: u64,
}

impl Union {
    /// Returns the part of `span` that is new.
    #[inline]
    pub fn add(&mut self, span: Span) -> Span {
        let [start, end] = [span.start, span.end].map(|it| it.max(self.until));
        (self.ns, self.until) = (self.ns + (end - start), end);
        Span { start, end }
    }
}

/// Machines come one after another. Those that were aligned count as one, and as nothing says
/// whether the others were busy at the same time, the result is the most of any.
#[derive(Default)]
pub struct AnyBusy {
    /// Known after [`Self::finish`].
    pub ns: u64,
    /// Of the present machine, unless it shares its clock.
    own: Union,
    shares_clock: bool,
    /// Of those that do: the latest interval, and the earlier ones' ends by their starts.
    latest: Span,
    earlier: Sorter<u64>,
}

impl AnyBusy {
    pub fn next_machine(&mut self, shares_clock: bool) {
        self.ns = self.ns.max(take(&mut self.own).ns);
        self.shares_clock = shares_clock;
    }

    #[inline]
    pub fn add(&mut self, span: Span) {
        if !self.shares_clock {
            self.own.add(span);
        } else if (self.latest.start..=self.latest.end).contains(&span.start) {
            self.latest = self.latest.reaching(span.end);
        } else {
            self.earlier.add(self.latest.start, self.latest.end);
            self.latest = span;
        }
    }

    pub fn absorb(&mut self, mut other: Self) -> io::Result<()> {
        self.ns = self.ns.max(other.ns).max(other.own.ns);
        other.drain(|span| self.earlier.add(span.start, span.end))
    }

    pub fn finish(&mut self) -> io::Result<()> {
        let mut shared = Union::default();
        self.drain(|span| _ = shared.add(span))?;
        self.ns = self.ns.max(self.own.ns).max(shared.ns);
        Ok(())
    }

    /// Gives the intervals on the shared clock, in order and apart from each other.
    fn drain(&mut self, mut tell: impl FnMut(Span)) -> io::Result<()> {
        self.earlier.add(self.latest.start, self.latest.end);
        let (mut all, mut joined) = (take(&mut self.earlier).finish()?, Span::default());
        while let Some((start, end)) = all.take()? {
            if start > joined.end {
                tell(std::mem::replace(&mut joined, Span::at(start)));
            }
            joined = joined.reaching(end);
        }
        tell(joined);
        Ok(())
    }
}
