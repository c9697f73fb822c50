//! A map for keys that come in runs, as a file's threads and queues do.

use rustc_hash::FxHashMap;
use std::hash::Hash;

#[derive(Default)]
pub struct Table<K, V> {
    /// In the order in which they were added.
    pub all: Vec<(K, V)>,
    positions: FxHashMap<K, usize>,
    latest: usize,
}

impl<K: Copy + Eq + Hash, V> Table<K, V> {
    #[inline(always)]
    pub fn get(&mut self, key: K) -> Option<&mut V> {
        if self.all.get(self.latest)?.0 != key {
            self.latest = *self.positions.get(&key)?;
        }
        Some(&mut self.all[self.latest].1)
    }

    #[inline(always)]
    pub fn get_or(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        if self.all.get(self.latest).is_none_or(|it| it.0 != key) {
            self.turn_to(key, make);
        }
        &mut self.all[self.latest].1
    }

    #[inline(never)]
    fn turn_to(&mut self, key: K, make: impl FnOnce() -> V) {
        self.latest = *self.positions.entry(key).or_insert_with(|| {
            self.all.push((key, make()));
            self.all.len() - 1
        });
    }
}
