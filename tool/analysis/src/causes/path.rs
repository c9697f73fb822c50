//! The critical path. Which commands lie on it is known only at the run's end, so the walk notes
//! for each command the one that it had to wait for, and the path is then read backwards.

use crate::Span;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// Entries beyond so many go to a temporary file.
const BLOCK: usize = 1 << 15;

/// A command's number in the order of the walk, from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Link(u64);

impl Link {
    pub const NONE: Self = Self(0);
}

/// Start, end, then the distance to the command before it above its variant.
type Entry = [[u8; 8]; 3];

#[derive(Default)]
pub struct Path {
    block: Vec<Entry>,
    written: u64,
    file: Option<File>,
}

impl Path {
    #[inline]
    pub fn add(&mut self, before: Link, variant: u32, span: Span) -> io::Result<Link> {
        if self.block.len() == BLOCK {
            self.spill()?;
        }
        let number = self.written + self.block.len() as u64 + 1;
        // A distance of 0 ends the path.
        let distance = u32::try_from(number - before.0).unwrap_or(0);
        let last = u64::from(distance) << 32 | u64::from(variant);
        self.block
            .push([span.start, span.end, last].map(u64::to_le_bytes));
        Ok(Link(number))
    }

    #[cold]
    fn spill(&mut self) -> io::Result<()> {
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        let bytes = self.block.as_flattened().as_flattened();
        let offset = self.written * size_of::<Entry>() as u64;
        self.file.insert(file).write_all_at(bytes, offset)?;
        self.written += BLOCK as u64;
        self.block.clear();
        Ok(())
    }

    /// Shows `visit` the variant and span of each command on the path to `last`, the latest first.
    pub fn follow(mut self, last: Link, mut visit: impl FnMut(usize, Span)) -> io::Result<()> {
        let (mut number, mut first) = (last.0, self.written);
        while let Some(at) = number.checked_sub(1) {
            if let Some(file) = self.file.as_ref().filter(|_| at < first) {
                first = at - at % BLOCK as u64;
                self.block.resize(BLOCK, Entry::default());
                let bytes = self.block.as_flattened_mut().as_flattened_mut();
                file.read_exact_at(bytes, first * size_of::<Entry>() as u64)?;
            }
            let [start, end, last] = self.block[(at - first) as usize].map(u64::from_le_bytes);
            visit(last as u32 as usize, Span { start, end });
            number = if last >> 32 == 0 {
                0
            } else {
                number - (last >> 32)
            };
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_is_followed_through_the_file() {
        let (mut path, mut last) = (Path::default(), Link::NONE);
        for start in 0..3 * BLOCK as u64 + 5 {
            let link = path.add(last, 7, Span { start, end: start }).unwrap();
            if start % 1000 == 0 {
                last = link;
            }
        }
        let mut seen = Vec::new();
        let visit = |variant, span: Span| seen.push((variant, span.start));
        path.follow(last, visit).unwrap();
        assert_eq!(seen, Vec::from_iter((0..99).rev().map(|n| (7, n * 1000))));
    }
}
