//! A row of the timeline, and the merging of its items.

use wavemeter_analysis::Span;
use wavemeter_recording::{Edge, Geometry};

/// What a track shows of its process, in the order in which they are shown.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Topic {
    Queue(Option<usize>, u32),
    /// The thread, and whether it is for its calls or else its ranges.
    Thread(u32, bool),
    Memory(Option<usize>),
    Counter(Option<usize>, String),
}

/// Each with its position in the index, and its colour unless its class gives that.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Name {
    None,
    Skipped,
    Subject(usize, Option<&'static str>),
    Function(usize, &'static str),
    Annotation(usize, &'static str),
}

/// What the page shows of a command or a call when it is selected.
#[derive(Default)]
pub struct Record {
    pub site: Option<usize>,
    pub geometry: Geometry,
    pub bytes: Option<u64>,
    pub note: String,
    pub id: u64,
    /// A command's thread and call.
    pub call: Option<(u32, Span)>,
    pub edges: Vec<Edge>,
}

pub struct Item {
    pub span: Span,
    /// These two are of the largest among the merged.
    pub name: Name,
    pub record: Option<Box<Record>>,
    pub count: u64,
    /// The sum of lengths or of values; for memory, the last value.
    pub value: f64,
    pub peak: f64,
}

pub struct Track {
    pub topic: Topic,
    pub title: String,
    pub unit: String,
    pub is_in_order: bool,
    pub items: Vec<Item>,
    /// The earliest of a queue's commands that never ended, and how many there are.
    pub unfinished: Option<(Item, u64)>,
}

impl Item {
    /// The end of what had not ended when its process did.
    pub const OPEN: u64 = u64::MAX;

    pub fn new(span: Span, name: Name, value: f64) -> Self {
        Self {
            span,
            name,
            record: None,
            count: 1,
            value,
            peak: value,
        }
    }

    pub fn slice(span: Span, name: Name) -> Self {
        Self::new(span, name, span.length().min(super::FOREVER) as f64)
    }

    /// Takes `next` in if both are short and start in one cell. Its record is left to the caller.
    #[inline]
    pub fn absorb(&mut self, next: &Self, cell: u64, topic: &Topic) -> bool {
        let is_short = |item: &Self| item.count > 1 || item.span.length() < cell;
        // A cell's length is a power of two.
        if (self.span.start ^ next.span.start) >= cell || !is_short(self) || !is_short(next) {
            return false;
        }
        self.span.start = self.span.start.min(next.span.start);
        self.span.end = self.span.end.max(next.span.end);
        self.count += next.count;
        self.value = match topic {
            Topic::Memory(_) => next.value,
            _ => self.value + next.value,
        };
        if next.peak > self.peak {
            (self.name, self.peak, self.record) = (next.name, next.peak, None);
        }
        true
    }
}

impl Track {
    pub fn merge(&mut self, cell: u64) {
        // Long items would otherwise stand between short ones that belong together.
        let is_long = |item: &Item| item.count == 1 && item.span.length() >= cell;
        (self.items).sort_by_key(|item| (is_long(item), item.span.start));
        self.items.dedup_by(|next, kept| {
            let is_absorbed = kept.absorb(next, cell, &self.topic);
            if is_absorbed && kept.record.is_none() {
                kept.record = next.record.take();
            }
            is_absorbed
        });
        self.items.shrink_to_fit();
    }
}
