//! Puts any number of items in order of time, in bounded memory.
//!
//! Items are sorted in batches. Full batches go to one temporary file, and are merged on reading.
//! Another thread sorts and writes each while the next one fills.

use serde::Serialize;
use serde::de::DeserializeOwned;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread::{self, JoinHandle};

const BATCH: usize = 1 << 16;
/// The merge holds one block of each batch.
const BLOCK: usize = 256;
/// How many merged items pass from thread to thread at once.
const AHEAD: usize = 8192;

pub struct Sorter<T> {
    batch: Items<T>,
    batch_size: usize,
    /// The thread that has the latest full batch. It gives back its room.
    spilling: Option<io::Result<Spilling<T>>>,
}

type Items<T> = Vec<(u64, T)>;
type Spilling<T> = JoinHandle<io::Result<(Spilled, Items<T>)>>;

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
            spilling: None,
        }
    }
}

impl<T: Copy + Send + Serialize + DeserializeOwned + 'static> Sorter<T> {
    #[inline]
    pub fn add(&mut self, time: u64, item: T) {
        self.batch.push((time, item));
        if self.batch.len() >= self.batch_size {
            self.spill();
        }
    }

    #[cold]
    fn spill(&mut self) {
        let mut batch = std::mem::take(&mut self.batch);
        let spilling = self.spilled().and_then(|(mut spilled, room)| {
            self.batch = room;
            thread::Builder::new().spawn(move || {
                spilled.add(&mut batch)?;
                batch.clear();
                Ok((spilled, batch))
            })
        });
        self.spilling = Some(spilling);
    }

    fn spilled(&mut self) -> io::Result<(Spilled, Items<T>)> {
        match self.spilling.take() {
            Some(thread) => thread?.join().expect("spilling does not panic"),
            None => Ok(Default::default()),
        }
    }

    /// Items of equal time keep the order in which they were added.
    pub fn finish(mut self) -> io::Result<Sorted<T>> {
        let (Spilled { file, batches, .. }, _) = self.spilled()?;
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
            postcard::serialize_with_flavor(block, Bytewise(&mut bytes))
                .map_err(io::Error::other)?;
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

/// Numbers take a byte or two here, and a call of `memcpy` for each costs more than the rest.
struct Bytewise<'a>(&'a mut Vec<u8>);

impl postcard::ser_flavors::Flavor for Bytewise<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

/// The items that are in memory and the blocks that are not, both the last first.
type Batch<T> = (Items<T>, Vec<Range<u64>>);

pub struct Sorted<T> {
    file: Option<File>,
    batches: Vec<Batch<T>>,
    heads: BinaryHeap<Reverse<(u64, usize)>>,
}

impl<T: DeserializeOwned> Sorted<T> {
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

impl<T: DeserializeOwned + Send + 'static> Sorted<T> {
    /// Leaves the merging, if there is any, to a thread that keeps a few blocks ahead.
    pub fn ahead(mut self) -> io::Result<Ahead<T>> {
        let is_merging = self.file.is_some();
        let mut take = move |most| {
            let mut items = Vec::with_capacity(AHEAD);
            while items.len() < most
                && let Some(item) = self.take()?
            {
                items.push(item);
            }
            Ok(items)
        };
        let (sender, blocks) = sync_channel(2);
        let items = take(if is_merging { AHEAD } else { usize::MAX })?;
        if is_merging {
            thread::Builder::new().spawn(move || {
                let is_end = |block: &io::Result<Items<T>>| block.as_ref().is_ok_and(Vec::is_empty);
                let blocks = std::iter::repeat_with(|| take(AHEAD));
                blocks
                    .take_while(|it| !is_end(it))
                    .try_for_each(|it| sender.send(it))
            })?;
        }
        let items = items.into_iter();
        Ok(Ahead { items, blocks })
    }
}

pub struct Ahead<T> {
    /// Empty only at the end.
    items: std::vec::IntoIter<(u64, T)>,
    blocks: Receiver<io::Result<Items<T>>>,
}

impl<T> Ahead<T> {
    /// The time of the next item.
    #[inline]
    pub fn peek(&self) -> Option<u64> {
        self.items.as_slice().first().map(|(time, _)| *time)
    }

    #[inline]
    pub fn take(&mut self) -> io::Result<Option<(u64, T)>> {
        let item = self.items.next();
        if self.items.len() == 0
            && let Ok(block) = self.blocks.recv()
        {
            self.items = block?.into_iter();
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
        let items =
            Vec::from_iter((0..20_000u64).map(|n| (n * 7919 % 1000 * (u64::MAX / 1000), n)));
        let mut expected = items.clone();
        expected.sort();
        for batch_size in [7, BLOCK + 1, 20_000, BATCH] {
            let mut sorter = Sorter {
                batch_size,
                ..Sorter::default()
            };
            items.iter().for_each(|(time, n)| sorter.add(*time, *n));
            let mut sorted = sorter.finish().unwrap().ahead().unwrap();
            let all = Vec::from_iter(std::iter::from_fn(|| sorted.take().unwrap()));
            assert_eq!(all, expected);
        }
    }
}
