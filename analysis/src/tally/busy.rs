//! How long each device had at least one command running.
//!
//! Commands overlap, and arrive in no order across threads and processes. They are sorted in
//! batches, which go to temporary files and are merged at the end, so memory stays bounded.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

/// 24 MiB of intervals.
const BATCH: usize = 1 << 20;

/// Device, start and end.
type Interval = [u64; 3];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub busy: u64,
    pub first: u64,
    pub last: u64,
}

pub struct Busy {
    batch: Vec<Interval>,
    batch_size: usize,
    spilled: io::Result<Vec<(File, usize)>>,
}

impl Default for Busy {
    fn default() -> Self {
        Self {
            batch: Vec::new(),
            batch_size: BATCH,
            spilled: Ok(Vec::new()),
        }
    }
}

impl Busy {
    #[inline]
    pub fn add(&mut self, device: usize, start: u64, end: u64) {
        self.batch.push([device as u64, start, end]);
        if self.batch.len() >= self.batch_size
            && let Err(error) = self.spill()
        {
            self.spilled = Err(error);
            self.batch.clear();
        }
    }

    fn spill(&mut self) -> io::Result<()> {
        if let Ok(spilled) = &mut self.spilled {
            self.batch.sort();
            let mut writer = BufWriter::new(tempfile::tempfile()?);
            for interval in &self.batch {
                writer.write_all(interval.map(u64::to_ne_bytes).as_flattened())?;
            }
            let mut file = writer.into_inner()?;
            file.rewind()?;
            spilled.push((file, self.batch.len()));
        }
        self.batch.clear();
        Ok(())
    }

    /// The usage of each device that ran anything. It fails only if temporary files do.
    pub fn finish(mut self) -> io::Result<BTreeMap<usize, Usage>> {
        self.batch.sort();
        let mut batches: Vec<Box<dyn Iterator<Item = io::Result<Interval>>>> =
            vec![Box::new(self.batch.into_iter().map(Ok))];
        for (file, count) in self.spilled? {
            let mut reader = BufReader::new(file);
            batches.push(Box::new((0..count).map(move |_| {
                let mut bytes = [[0; 8]; 3];
                reader.read_exact(bytes.as_flattened_mut())?;
                Ok(bytes.map(u64::from_ne_bytes))
            })));
        }
        let mut heads = BinaryHeap::new();
        for (index, batch) in batches.iter_mut().enumerate() {
            heads.extend(
                batch
                    .next()
                    .transpose()?
                    .map(|first| Reverse((first, index))),
            );
        }
        let mut devices = BTreeMap::new();
        while let Some(Reverse(([device, start, end], index))) = heads.pop() {
            let usage = devices.entry(device as usize).or_insert(Usage {
                busy: 0,
                first: start,
                last: start,
            });
            usage.busy += end.saturating_sub(start.max(usage.last));
            usage.last = usage.last.max(end);
            heads.extend(
                batches[index]
                    .next()
                    .transpose()?
                    .map(|next| Reverse((next, index))),
            );
        }
        Ok(devices)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlap_counts_once_however_the_batches_fall() {
        for batch_size in [1, 2, 3, BATCH] {
            let mut busy = Busy {
                batch_size,
                ..Busy::default()
            };
            for (device, start, end) in [
                (0, 50, 60),
                (1, 0, 7),
                (0, 15, 30),
                (0, 10, 20),
                (0, 12, 13),
            ] {
                busy.add(device, start, end);
            }
            let usage = busy.finish().unwrap();
            assert_eq!(
                (usage[&0].busy, usage[&0].first, usage[&0].last),
                (30, 10, 60)
            );
            assert_eq!(usage[&1].busy, 7);
        }
    }
}
