//! Puts any number of items in order of time, in bounded memory.
//!
//! Items are sorted in batches. Full batches go to one temporary file, and are merged on reading.

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

const BATCH: usize = 1 << 17;
/// The merge holds one block of each batch.
const BLOCK: usize = 512;

pub struct Sorter<T> {
    batch: Vec<(u64, T)>,
    batch_size: usize,
    spilled: io::Result<Spilled>,
}

#[derive(Default)]
struct Spilled {
    file: Option<File>,
    length: u64,
    /// For each batch, where its blocks lie, the last first.
    batches: Vec<Vec<Range<u64>>>,
}

impl<T> Default for Sorter<T> {
    fn default() -> Self {
        Self {
            batch: Vec::new(),
            batch_size: BATCH,
            spilled: Ok(Spilled::default()),
        }
    }
}

impl<T: Copy + Serialize + DeserializeOwned> Sorter<T> {
    #[inline]
    pub fn add(&mut self, time: u64, item: T) {
        self.batch.push((time, item));
        if self.batch.len() >= self.batch_size {
            if let Ok(spilled) = &mut self.spilled
                && let Err(error) = spilled.add(&mut self.batch)
            {
                self.spilled = Err(error);
            }
            self.batch.clear();
        }
    }

    /// Items of equal time keep the order in which they were added.
    pub fn finish(mut self) -> io::Result<Sorted<T>> {
        let Spilled { file, batches, .. } = self.spilled?;
        self.batch.sort_by_key(|(time, _)| *time);
        self.batch.reverse();
        let on_file = batches.into_iter().map(|blocks| (Vec::new(), blocks));
        let mut sorted = Sorted {
            file,
            batches: on_file.chain([(self.batch, Vec::new())]).collect(),
            heads: BinaryHeap::new(),
        };
        for (number, batch) in sorted.batches.iter_mut().enumerate() {
            let first = next_time(batch, sorted.file.as_ref())?;
            sorted
                .heads
                .extend(first.map(|time| Reverse((time, number))));
        }
        Ok(sorted)
    }
}

impl Spilled {
    #[cold]
    fn add<T: Serialize>(&mut self, batch: &mut [(u64, T)]) -> io::Result<()> {
        batch.sort_by_key(|(time, _)| *time);
        let (mut bytes, mut blocks) = (Vec::new(), Vec::new());
        for block in batch.chunks_mut(BLOCK) {
            // The step from one time to the next takes fewer bytes than the time does.
            let mut previous = 0;
            for (time, _) in block.iter_mut() {
                *time -= std::mem::replace(&mut previous, *time);
            }
            let start = self.length + bytes.len() as u64;
            bytes = postcard::to_extend(block, bytes).map_err(io::Error::other)?;
            blocks.push(start..self.length + bytes.len() as u64);
        }
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        self.file.insert(file).write_all_at(&bytes, self.length)?;
        self.length += bytes.len() as u64;
        blocks.reverse();
        self.batches.push(blocks);
        Ok(())
    }
}

/// The items that are in memory and the blocks that are not, both the last first.
type Batch<T> = (Vec<(u64, T)>, Vec<Range<u64>>);

pub struct Sorted<T> {
    file: Option<File>,
    batches: Vec<Batch<T>>,
    heads: BinaryHeap<Reverse<(u64, usize)>>,
}

impl<T: DeserializeOwned> Sorted<T> {
    /// The time of the next item.
    #[inline]
    pub fn peek(&self) -> Option<u64> {
        self.heads.peek().map(|Reverse((time, _))| *time)
    }

    #[inline]
    pub fn take(&mut self) -> io::Result<Option<(u64, T)>> {
        let Some(mut head) = self.heads.peek_mut() else {
            return Ok(None);
        };
        let batch = &mut self.batches[head.0.1];
        let item = batch.0.pop();
        match next_time(batch, self.file.as_ref())? {
            Some(time) => head.0.0 = time,
            None => _ = PeekMut::pop(head),
        }
        Ok(item)
    }
}

#[inline]
fn next_time<T: DeserializeOwned>(
    (items, blocks): &mut Batch<T>,
    file: Option<&File>,
) -> io::Result<Option<u64>> {
    if items.is_empty()
        && let (Some(place), Some(file)) = (blocks.pop(), file)
    {
        let mut bytes = vec![0; (place.end - place.start) as usize];
        file.read_exact_at(&mut bytes, place.start)?;
        *items = postcard::from_bytes(&bytes).map_err(io::Error::other)?;
        let mut previous = 0;
        for (time, _) in items.iter_mut() {
            *time += previous;
            previous = *time;
        }
        items.reverse();
    }
    Ok(items.last().map(|(time, _)| *time))
}

/// The warning for a result that is missing because a [`Sorter`] failed.
pub fn explain(missing: &str, error: &io::Error) -> String {
    format!(
        "{missing} is not shown, because sorting so many records needs a temporary file ({error}); \
         set TMPDIR to a folder with room"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_is_stable_however_the_batches_fall() {
        let items = Vec::from_iter((0..3000u64).map(|n| (n * 7919 % 1000 * (u64::MAX / 1000), n)));
        let mut expected = items.clone();
        expected.sort();
        for batch_size in [1, 7, BLOCK + 1, 3000, BATCH] {
            let mut sorter = Sorter {
                batch_size,
                ..Sorter::default()
            };
            items.iter().for_each(|(time, n)| sorter.add(*time, *n));
            let mut sorted = sorter.finish().unwrap();
            let all = Vec::from_iter(std::iter::from_fn(|| sorted.take().unwrap()));
            assert_eq!(all, expected);
        }
    }
}
