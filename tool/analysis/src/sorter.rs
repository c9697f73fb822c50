//! Puts any number of items in order of time, in bounded memory.
//!
//! Items are sorted in batches. Another thread writes each full one to a temporary file while the
//! next fills. Records come nearly in order, so the merge has only a few batches open at a time.
//! The times may be cut into parts, which can then be merged at the same time.

use crate::aside::Aside;
use crate::parallel;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;

const BATCH: usize = 1 << 14;
/// The merge holds one block of each open batch.
const BLOCK: usize = 256;
/// How many merged items pass from thread to thread at once.
const MERGED: usize = 2048;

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
    file: Option<Arc<File>>,
    length: u64,
    /// The time at which each part but the first begins. No batch reaches across one.
    cuts: Vec<u64>,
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
        Self::cut_at(Vec::new())
    }
}

impl<T: Item> Sorter<T> {
    /// A new part begins at each of `cuts`, which rise.
    pub fn cut_at(cuts: Vec<u64>) -> Self {
        let spilled = Spilled {
            cuts,
            ..Spilled::default()
        };
        Self {
            batch: Vec::new(),
            batch_size: BATCH,
            spilled: Ok(Aside::new((spilled, Vec::new()))),
        }
    }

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

    /// For a sorter with no cuts. Items of equal time keep the order in which they were added.
    pub fn finish(self) -> io::Result<Sorted<T>> {
        self.close()?.part(0)
    }

    pub fn close(mut self) -> io::Result<Closed<T>> {
        let (mut spilled, _) = self.spilled?.take()?;
        match spilled.batches.is_empty() {
            true => self.batch.sort_by_key(|(time, _)| *time),
            false => spilled.add(&mut std::mem::take(&mut self.batch))?,
        }
        let few = self.batch;
        Ok(Closed { spilled, few })
    }
}

pub struct Closed<T> {
    spilled: Spilled,
    /// All the items, if none had to be written.
    few: Items<T>,
}

impl<T: Item> Closed<T> {
    pub fn part(&self, number: usize) -> io::Result<Sorted<T>> {
        let is_its = |time: u64| self.spilled.part_of(time) == number;
        let Some(file) = self.spilled.file.clone() else {
            let items = Vec::from_iter(self.few.iter().copied().filter(|it| is_its(it.0)));
            let (items, more) = (items.into_iter(), Box::new(|| Ok(Vec::new())));
            return Ok(Sorted { items, more });
        };
        let batches = self.spilled.batches.iter().filter(|it| is_its(it.0));
        let mut merge = Merge::of(file, &Vec::from_iter(batches.copied()));
        let items = merge.some()?.into_iter();
        let parts = self.spilled.cuts.len() + 1;
        if parallel::cores() < 2 * parts {
            let more = Box::new(move || merge.some());
            return Ok(Sorted { items, more });
        }
        let (sender, merged) = sync_channel(2);
        std::thread::Builder::new().spawn(move || {
            let is_end = |items: &io::Result<Items<T>>| items.as_ref().is_ok_and(Vec::is_empty);
            let all = std::iter::repeat_with(|| merge.some()).take_while(|it| !is_end(it));
            all.map(|items| sender.send(items)).find(Result::is_err)
        })?;
        let more = Box::new(move || merged.recv().unwrap_or(Ok(Vec::new())));
        Ok(Sorted { items, more })
    }
}

impl Spilled {
    fn part_of(&self, time: u64) -> usize {
        self.cuts.partition_point(|cut| *cut <= time)
    }

    fn add<T: Item>(&mut self, mut batch: &mut [(u64, T)]) -> io::Result<()> {
        batch.sort_by_key(|(time, _)| *time);
        for at in 0..self.cuts.len() {
            let (before, after) =
                batch.split_at_mut(batch.partition_point(|it| it.0 < self.cuts[at]));
            self.write(before)?;
            batch = after;
        }
        self.write(batch)
    }

    fn write<T: Item>(&mut self, batch: &mut [(u64, T)]) -> io::Result<()> {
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
        let file = (self.file.take()).map_or_else(|| tempfile::tempfile().map(Arc::new), Ok)?;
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
    file: Arc<File>,
    /// Each batch's items that are in memory, and its next block.
    batches: Vec<(std::vec::IntoIter<(u64, T)>, Block)>,
    /// The next time and the number of each batch: of those not yet begun the earliest comes last.
    unopened: Vec<Reverse<(u64, usize)>>,
    open: BinaryHeap<Reverse<(u64, usize)>>,
}

impl<T: Item> Merge<T> {
    fn of(file: Arc<File>, batches: &[(u64, Block)]) -> Self {
        let starts = batches.iter().map(|(time, _)| *time).zip(0..);
        let mut unopened = Vec::from_iter(starts.map(Reverse));
        unopened.sort_unstable();
        Self {
            file,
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
    items: std::vec::IntoIter<(u64, T)>,
    more: Box<dyn FnMut() -> io::Result<Items<T>>>,
}

impl<T> Sorted<T> {
    #[inline]
    pub fn take(&mut self) -> io::Result<Option<(u64, T)>> {
        self.take_until(u64::MAX)
    }

    /// The next item, unless its time is after `last`.
    #[inline]
    pub fn take_until(&mut self, last: u64) -> io::Result<Option<(u64, T)>> {
        if self.items.len() == 0 {
            self.items = (self.more)()?.into_iter();
        }
        let is_due = self.items.as_slice().first().is_some_and(|it| it.0 <= last);
        Ok(if is_due { self.items.next() } else { None })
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
                ..Sorter::cut_at(vec![1_500, u64::MAX / 2])
            };
            items.iter().for_each(|(time, n)| sorter.add(*time, *n));
            let (closed, mut all) = (sorter.close().unwrap(), Vec::new());
            for mut sorted in (0..3).map(|part| closed.part(part).unwrap()) {
                all.extend(std::iter::from_fn(|| sorted.take().unwrap()));
            }
            assert_eq!(all, expected);
        }
    }
}
