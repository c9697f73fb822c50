//! Tells cheaply whether a block of host memory has changed, by a sample of it.

use rustc_hash::FxHasher;
use std::hash::Hasher;

const PIECES: usize = 64;
const PIECE_BYTES: usize = 16;

/// A hash of pieces from all over `bytes`, the first and the last among them. Equal blocks have
/// equal ones, and a block that differs only here and there may too.
pub fn of(bytes: &[u8]) -> u64 {
    let mut hasher = FxHasher::with_seed(bytes.len());
    let last = bytes.len().saturating_sub(PIECE_BYTES);
    for piece in 0..PIECES {
        let rest = &bytes[last * piece / (PIECES - 1)..];
        hasher.write(&rest[..rest.len().min(PIECE_BYTES)]);
    }
    hasher.finish()
}

#[test]
fn a_change_at_either_end_or_over_a_part_of_the_block_shows() {
    let block = vec![7; 1 << 20];
    for changed in [0..1, (1 << 20) - 1..1 << 20, 300_000..320_000] {
        let mut other = block.clone();
        assert_eq!(of(&other), of(&block));
        other[changed].fill(8);
        assert_ne!(of(&other), of(&block));
    }
    assert_ne!(of(&[]), of(&[0]));
}
