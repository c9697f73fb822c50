//! Finds uploads that send back unchanged what a blocking copy has just read.
//!
//! Any kernel may write any memory, so a download counts only until its device gets a command other
//! than such a copy. A sample of the bytes makes an upload suspect, and a hash of all of them decides.
//! For a large block that is taken ever more rarely, and the uploads in between take the last answer.

use super::streams::Stream;
use crate::session::fingerprint;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;
use std::sync::Arc;
use wavemeter_locks::{Mutex, rank};

/// A smaller copy costs what its call does, whatever it carries.
pub const SMALLEST: u64 = 4096;
const ALWAYS_HASHED: usize = 16 << 10;
const MAX_PLACES: usize = 256;

#[derive(Default)]
pub struct RoundTrips(Mutex<rank::HipRoundTrips, Table>);

#[derive(Default)]
struct Table {
    /// By the address on the device and the size.
    places: FxHashMap<(usize, usize), ReadRegion>,
    /// The id of the latest copy that came here, and the number of times that other work followed one.
    latest: u64,
    epoch: u64,
}

#[derive(Default)]
struct ReadRegion {
    /// When it was read, with the sample's hash and perhaps that of all.
    read: Option<(u64, u64, Option<u64>)>,
    suspects: u32,
    was_unchanged: bool,
}

impl RoundTrips {
    /// Call it before each copy that [`Self::downloaded`] or [`Self::is_round_trip`] will hear of.
    pub fn begin_copy(&self, id: u64, streams: &[Arc<Stream>]) {
        let table = &mut *self.0.lock();
        let is_other =
            |stream: &Arc<Stream>| stream.latest() > table.latest && stream.latest() != id;
        table.epoch += u64::from(streams.iter().any(is_other));
        table.latest = id;
    }

    pub fn downloaded(&self, device: usize, bytes: &[u8]) {
        let key = (device, bytes.len());
        let suspects = self.0.lock().places.get(&key).map_or(0, |it| it.suspects);
        let whole = bytes.len() <= ALWAYS_HASHED || suspects.is_power_of_two();
        let (sample, whole) = (
            fingerprint::of(bytes),
            whole.then(|| FxBuildHasher.hash_one(bytes)),
        );
        let table = &mut *self.0.lock();
        if table.places.len() == MAX_PLACES {
            table.places.clear();
        }
        table.places.entry(key).or_default().read = Some((table.epoch, sample, whole));
    }

    pub fn is_round_trip(&self, device: usize, bytes: &[u8]) -> bool {
        let key = (device, bytes.len());
        let read = {
            let table = &mut *self.0.lock();
            let read = table.places.get_mut(&key).and_then(|it| it.read.take());
            // This upload changes every other place that it overlaps.
            for ((start, size), place) in &mut table.places {
                place
                    .read
                    .take_if(|_| *start < device + bytes.len() && device < start + size);
            }
            read.filter(|(epoch, ..)| *epoch == table.epoch)
        };
        let Some((_, _, whole)) = read.filter(|(_, sample, _)| *sample == fingerprint::of(bytes))
        else {
            return false;
        };
        let answer = whole.map(|whole| whole == FxBuildHasher.hash_one(bytes));
        let table = &mut *self.0.lock();
        let place = table.places.entry(key).or_default();
        place.suspects = place.suspects.saturating_add(1);
        place.was_unchanged = answer.unwrap_or(place.was_unchanged);
        place.was_unchanged
    }
}

#[test]
fn a_change_that_the_sample_misses_is_no_round_trip() {
    for (changes, expected) in [(false, 5), (true, 0)] {
        let (trips, mut bytes) = (RoundTrips::default(), vec![7u8; 1 << 20]);
        let rounds = (0..6).filter(|_| {
            trips.downloaded(0x1000, &bytes);
            bytes[100] += u8::from(changes);
            trips.is_round_trip(0x1000, &bytes)
        });
        assert_eq!(rounds.count(), expected);
    }
}
