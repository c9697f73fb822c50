//! Keeps the page's lists and texts to a size, and writes its figures with their marks.

use crate::json::write_json;
use serde::Serialize;
use serde_json::ser::CompactFormatter;
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};
use wavemeter_analysis::{Quantity, text};

const LONGEST_TEXT: usize = 2_000;
const LONGEST_INNER_LIST: usize = 100;

/// The rows of a list that the page has room for, with how many there were.
#[derive(Serialize)]
pub struct Cut {
    pub items: Vec<Box<RawValue>>,
    of: usize,
    /// If rows are left out of a table: how many of the top rows by each column are there, and the
    /// share of the first column's sum that the others have.
    #[serde(skip_serializing_if = "Option::is_none")]
    rest: Option<(usize, f64)>,
}

/// What a column of a table sorts by.
pub type Key<'a, T> = &'a dyn Fn(&T) -> u64;

/// With no `<`, no text can end the element that it is in.
pub fn embed(out: impl Write, data: &impl Serialize) -> io::Result<()> {
    write_json(out, data, CompactFormatter, |c| c == '<')
}

fn if_it_fits(item: Json, room: &mut usize) -> Option<Box<RawValue>> {
    let mut written = Vec::new();
    embed(&mut written, &bounded(item)).ok()?;
    *room = room.checked_sub(written.len() + 1)?;
    serde_json::from_slice(&written).ok()
}

impl Cut {
    /// Keeps the first items that fit `room` bytes.
    pub fn first(items: impl ExactSizeIterator<Item = Json>, mut room: usize) -> Self {
        let (of, rest) = (items.len(), None);
        let items = items.map_while(|it| if_it_fits(it, &mut room)).collect();
        Self { items, of, rest }
    }

    /// Keeps the top rows by each of `keys`, in their own order. `row` is given their position.
    pub fn top<T>(
        items: &[T],
        mut room: usize,
        keys: &[Key<T>],
        row: impl Fn(usize, &T) -> Json,
    ) -> Self {
        let ranking = |key: &Key<T>| {
            let mut positions = Vec::from_iter(0..items.len());
            positions.sort_by_cached_key(|at| Reverse(key(&items[*at])));
            positions
        };
        let rankings = Vec::from_iter(keys.iter().map(ranking));
        let mut kept = BTreeMap::new();
        let mut takes = |at: usize| {
            kept.contains_key(&at)
                || if_it_fits(row(at, &items[at]), &mut room)
                    .is_some_and(|row| kept.insert(at, row).is_none())
        };
        let depth = (0..items.len()).find(|depth| !rankings.iter().all(|it| takes(it[*depth])));
        let weight = |at: usize| keys[0](&items[at]) as f64;
        let rest = depth.map(|depth| {
            let all: f64 = (0..items.len()).map(weight).sum();
            let shown: f64 = kept.keys().copied().map(weight).sum();
            (depth, (all - shown) / all.max(1.0))
        });
        Self {
            items: kept.into_values().collect(),
            of: items.len(),
            rest,
        }
    }
}

/// `Figure` in `page/script/types.d.ts`.
pub fn figure(quantity: Quantity) -> Json {
    match quantity {
        Quantity::Exact(value) => value.into(),
        marked => json!(marked),
    }
}

/// The sum is known no better than any of its parts.
pub fn sum(parts: impl Iterator<Item = Quantity>) -> Quantity {
    parts.fold(Quantity::Exact(0), |sum, part| {
        let [a, b] = [sum, part].map(|it| it.value().unwrap_or(0));
        match (sum, part) {
            (Quantity::Exact(_), Quantity::Exact(_)) => Quantity::Exact(a.saturating_add(b)),
            (Quantity::Estimated { .. }, _) | (_, Quantity::Estimated { .. }) => {
                Quantity::estimate(a.saturating_add(b))
            }
            _ => Quantity::AtLeast(a.saturating_add(b)),
        }
    })
}

/// With its texts made safe to show, and no text or list of any great length.
pub fn bounded(value: Json) -> Json {
    match value {
        Json::String(text) => short(&text, LONGEST_TEXT).into(),
        Json::Array(items) => (items.into_iter().take(LONGEST_INNER_LIST).map(bounded)).collect(),
        Json::Object(fields) => (fields.into_iter().map(|(key, it)| (key, bounded(it)))).collect(),
        other => other,
    }
}

pub fn short(text: &str, length: usize) -> String {
    let head = &text[..text.floor_char_boundary(length)];
    text::escape(head, &[]) + if head.len() < text.len() { "…" } else { "" }
}

/// Numbers distinct values in the order in which they are first seen.
pub struct Numbering<T> {
    pub all: Vec<T>,
    positions: rustc_hash::FxHashMap<T, u64>,
}

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        let (all, positions) = Default::default();
        Self { all, positions }
    }
}

impl<T: Clone + Eq + std::hash::Hash> Numbering<T> {
    pub fn of(&mut self, value: T) -> u64 {
        *self.positions.entry(value).or_insert_with_key(|value| {
            self.all.push(value.clone());
            self.all.len() as u64 - 1
        })
    }
}
