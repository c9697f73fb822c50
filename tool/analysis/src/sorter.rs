//! Puts any number of items in order of time, in bounded memory.
//!
//! Items are sorted in batches. Another thread writes each full one to a temporary file while the
//! next fills. Records come nearly in order, so the merge has only a few batches open at a time.

use crate::aside::Aside;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::mpsc::{Receiver, sync_channel};

const BATCH: usize = 1 << 14;
/// The merge holds one block of each open batch.
const BLOCK: usize = 256;
/// How many merged items pass from thread to thread at once.
const MERGED: usize = 4096;

pub trait Item: Copy + Send + Serialize + DeserializeOwned + 'static {}
impl<T: Copy + Send + Serialize + DeserializeOwned + 'static> Item for T {}

type Items<T> = Vec<(u64, T)>;

pub struct Sorter<T> {
    batch: Items<T>,
    batch_size: usize,
    /// With the room that the latest full batch had.
    spilled: io::Result<Aside<(Spilled, Items<T>)>>,
}

/// On file each block is followed by the length of the next, or by 0 at the end of its batch.
#[derive(Default)]
struct Spilled {
    file: Option<File>,
    length: u64,
    /// Each batch's earliest time and first block.
    batches: Vec<(u64, Block)>,
}

#[derive(Clone, Copy, Default)]
struct Block {
    offset: u64,
    length: u32,
}

impl<T: Item> Default for Sorter<T> {
    fn default() -> Self {
        Self {
            batch: Vec::new(),
            batch_size: BATCH,
            spilled: Ok(Aside::default()),
        }
    }
}

impl<T: Item> Sorter<T> {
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
        let Ok(aside) = &mut self.spilled else { return };
        let started = aside.take().and_then(|(mut spilled, room)| {
            self.batch = room;
            aside.start(move || {
                spilled.add(&mut batch)?;
                batch.clear();
                Ok((spilled, batch))
            })
        });
        if let Err(error) = started {
            self.spilled = Err(error);
        }
    }

    /// Items of equal time keep the order in which they were added.
    pub fn finish(mut self) -> io::Result<Sorted<T>> {
        let (mut spilled, _) = self.spilled?.take()?;
        let (sender, merged) = sync_channel(2);
        if spilled.batches.is_empty() {
            self.batch.sort_by_key(|(time, _)| *time);
        } else {
            spilled.add(&mut self.batch)?;
            let mut merge = Merge::of(spilled);
            self.batch = merge.some()?;
            std::thread::Builder::new().spawn(move || {
                let is_end = |items: &io::Result<Items<T>>| items.as_ref().is_ok_and(Vec::is_empty);
                let all = std::iter::repeat_with(|| merge.some()).take_while(|it| !is_end(it));
                all.map(|items| sender.send(items)).find(Result::is_err)
            })?;
        }
        let items = self.batch.into_iter();
        Ok(Sorted { items, merged })
    }
}

impl Spilled {
    fn add<T: Item>(&mut self, batch: &mut [(u64, T)]) -> io::Result<()> {
        batch.sort_by_key(|(time, _)| *time);
        let Some(&(earliest, _)) = batch.first() else {
            return Ok(());
        };
        let mut bytes = Vec::with_capacity(16 * batch.len());
        for block in batch.chunks_mut(BLOCK) {
            // The step from one time to the next takes fewer bytes than the time does.
            let mut previous = 0;
            for (time, _) in block.iter_mut() {
                *time -= std::mem::replace(&mut previous, *time);
            }
            let start = bytes.len();
            bytes.extend([0; 4]);
            postcard::serialize_with_flavor(block, Bytewise(&mut bytes))
                .map_err(io::Error::other)?;
            let length = (bytes.len() - start - 4) as u32;
            bytes[start..start + 4].copy_from_slice(&length.to_le_bytes());
        }
        bytes.extend([0; 4]);
        let (length, bytes) = bytes.split_first_chunk().expect("there is a block");
        let (offset, length) = (self.length, u32::from_le_bytes(*length));
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        self.file.insert(file).write_all_at(bytes, offset)?;
        self.length += bytes.len() as u64;
        self.batches.push((earliest, Block { offset, length }));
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

struct Merge<T> {
    file: File,
    /// Each batch's items that are in memory, and its next block.
    batches: Vec<(std::vec::IntoIter<(u64, T)>, Block)>,
    /// The next time and the number of each batch: of those not yet begun the earliest comes last.
    unopened: Vec<Reverse<(u64, usize)>>,
    open: BinaryHeap<Reverse<(u64, usize)>>,
}

impl<T: Item> Merge<T> {
    fn of(Spilled { file, batches, .. }: Spilled) -> Self {
        let starts = batches.iter().map(|(time, _)| *time).zip(0..);
        let mut unopened = Vec::from_iter(starts.map(Reverse));
        unopened.sort_unstable();
        Self {
            file: file.expect("a batch has been written"),
            batches: Vec::from_iter(batches.iter().map(|it| (Default::default(), it.1))),
            unopened,
            open: BinaryHeap::new(),
        }
    }

    /// The next few items. There are none at the end.
    fn some(&mut self) -> io::Result<Items<T>> {
        let mut merged = Vec::with_capacity(MERGED);
        while merged.len() < MERGED {
            if let Some(next) = self.unopened.pop_if(|it| Some(&*it) > self.open.peek()) {
                let (items, block) = &mut self.batches[next.0.1];
                *items = block.read(&self.file)?.into_iter();
                self.open.push(next);
            }
            let Some(mut head) = self.open.peek_mut() else {
                break;
            };
            let (items, block) = &mut self.batches[head.0.1];
            merged.extend(items.next());
            if items.len() == 0 {
                *items = block.read(&self.file)?.into_iter();
            }
            match items.as_slice().first() {
                Some((time, _)) => head.0.0 = *time,
                None => _ = PeekMut::pop(head),
            }
        }
        Ok(merged)
    }
}

impl Block {
    /// Gives its items, and becomes the next block.
    fn read<T: Item>(&mut self, file: &File) -> io::Result<Items<T>> {
        if self.length == 0 {
            return Ok(Vec::new());
        }
        let mut bytes = vec![0; self.length as usize + 4];
        file.read_exact_at(&mut bytes, self.offset)?;
        self.offset += bytes.len() as u64;
        self.length = u32::from_le_bytes(*bytes.last_chunk().expect("it has four more"));
        let mut items: Items<T> = postcard::from_bytes(&bytes).map_err(io::Error::other)?;
        let mut previous = 0;
        for (time, _) in &mut items {
            *time += previous;
            previous = *time;
        }
        Ok(items)
    }
}

pub struct Sorted<T> {
    /// Empty only at the end.
    items: std::vec::IntoIter<(u64, T)>,
    merged: Receiver<io::Result<Items<T>>>,
}

impl<T> Sorted<T> {
    #[inline]
    pub fn take(&mut self) -> io::Result<Option<(u64, T)>> {
        let item = self.items.next();
        if self.items.len() == 0
            && let Ok(more) = self.merged.recv()
        {
            self.items = more?.into_iter();
        }
        Ok(item)
    }
}

/// The warning for a result that is missing because a [`Sorter`] failed.
pub fn explain(missing: &str, error: &io::Error) -> String {
    format!(
        "{missing} is not shown, because sorting so many records needs a temporary file ({error}); \
         set TMPDIR to a directory with room"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_is_stable_however_the_batches_fall() {
        let scattered = |n| n * 7919 % 1000 * (u64::MAX / 1000);
        let nearly_sorted = |n| n / 3 + n % 5 * 40;
        let orders: [fn(u64) -> u64; 2] = [scattered, nearly_sorted];
        let sizes = [7, BLOCK, BLOCK + 1, 10_000, BATCH];
        for (time, batch_size) in orders
            .into_iter()
            .flat_map(|it| sizes.map(|size| (it, size)))
        {
            let items = Vec::from_iter((0..10_000).map(|n| (time(n), n)));
            let mut expected = items.clone();
            expected.sort();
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
