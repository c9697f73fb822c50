//! Slices on one Perfetto track must nest. Those that only overlap are spread over lanes: sibling
//! tracks of one name, which the viewer draws as one.

use std::collections::BTreeSet;
use wavemeter_analysis::Span;

/// Gives each span a lane in which it overlaps nothing.
#[derive(Default)]
pub struct Lanes {
    /// When the first lane, which is preferred, becomes free.
    first: u64,
    /// The same for the others, each with its number.
    others: BTreeSet<(u64, usize)>,
}

impl Lanes {
    pub fn place(&mut self, span: Span) -> usize {
        if self.first <= span.start {
            self.first = span.end;
            return 0;
        }
        let free = self
            .others
            .range(..=(span.start, usize::MAX))
            .next_back()
            .copied();
        let lane = free.map_or(self.others.len() + 1, |free| {
            self.others.remove(&free);
            free.1
        });
        self.others.insert((span.end, lane));
        lane
    }
}

/// The ranges of one thread that enclose its latest.
#[derive(Default)]
pub struct Stack {
    ends: Vec<u64>,
    latest_start: u64,
}

impl Stack {
    /// Takes `span` if it nests with all that were taken before.
    pub fn admit(&mut self, span: Span) -> bool {
        if span.start < self.latest_start {
            return false;
        }
        self.latest_start = span.start;
        while self.ends.pop_if(|end| *end <= span.start).is_some() {}
        let nests = self.ends.last().is_none_or(|end| span.end <= *end);
        self.ends.extend(nests.then_some(span.end));
        nests
    }
}
