//! Commands in the order of their arrival, any of which can be found and taken in constant time.

use rustc_hash::FxHashMap;
use std::collections::VecDeque;

pub trait Keyed {
    /// No two in one list have the same.
    fn key(&self) -> usize;
}

/// Taking from the middle leaves a hole, so that positions stay. The index is built only when it
/// is asked for: an in-order queue seldom needs it.
pub struct Unfinished<T> {
    places: VecDeque<Option<T>>,
    holes: usize,
    /// How many places have left at the front. Positions count from the first ever.
    gone: usize,
    positions: FxHashMap<usize, usize>,
    /// The position up to which `positions` is complete.
    indexed: usize,
}

impl<T> Default for Unfinished<T> {
    fn default() -> Self {
        Self {
            places: VecDeque::new(),
            holes: 0,
            gone: 0,
            positions: FxHashMap::default(),
            indexed: 0,
        }
    }
}

impl<T: Keyed> Unfinished<T> {
    pub fn len(&self) -> usize {
        self.places.len() - self.holes
    }

    /// Empties `arrived`, which has no holes, onto the end.
    pub fn append(&mut self, arrived: &mut VecDeque<Option<T>>) {
        if self.places.is_empty() {
            std::mem::swap(&mut self.places, arrived);
        } else {
            self.places.append(arrived);
        }
    }

    #[inline(always)]
    pub fn take_oldest_if(&mut self, ready: impl FnOnce(&mut T) -> bool) -> Option<T> {
        while self.holes > 0 && self.places.pop_front_if(|place| place.is_none()).is_some() {
            self.holes -= 1;
            self.gone += 1;
        }
        self.places
            .front_mut()?
            .as_mut()
            .is_some_and(ready)
            .then_some(())?;
        let oldest = self.places.pop_front()??;
        if self.gone < self.indexed {
            self.positions.remove(&oldest.key());
        }
        self.gone += 1;
        Some(oldest)
    }

    pub fn contains(&mut self, key: usize) -> bool {
        self.position(key).is_some()
    }

    pub fn take_if(&mut self, key: usize, ready: impl FnOnce(&mut T) -> bool) -> Option<T> {
        let at = self.position(key)? - self.gone;
        let taken = self.places[at].take_if(ready)?;
        self.positions.remove(&key);
        self.holes += 1;
        if self.holes > self.len() {
            self.close_holes();
        }
        Some(taken)
    }

    pub fn take_all_if(&mut self, mut ready: impl FnMut(&mut T) -> bool, taken: &mut Vec<T>) {
        let before = taken.len();
        let places = self.places.iter_mut();
        taken.extend(places.filter_map(|place| place.take_if(&mut ready)));
        if taken.len() > before {
            self.close_holes();
        }
    }

    pub fn shrink_to_fit(&mut self) {
        self.places.shrink_to_fit();
        self.positions.shrink_to_fit();
    }

    fn position(&mut self, key: usize) -> Option<usize> {
        let first = self.indexed.max(self.gone);
        let new = self.places.range(first - self.gone..).zip(first..);
        (self.positions).extend(new.filter_map(|(place, at)| Some((place.as_ref()?.key(), at))));
        self.indexed = self.gone + self.places.len();
        self.positions.get(&key).copied()
    }

    fn close_holes(&mut self) {
        self.places.retain(Option::is_some);
        self.positions.clear();
        (self.holes, self.indexed) = (0, self.gone);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Keyed for usize {
        fn key(&self) -> usize {
            *self
        }
    }

    #[test]
    fn it_agrees_with_a_plain_list_and_its_holes_stay_bounded() {
        let (mut list, mut plain) = (Unfinished::<usize>::default(), Vec::new());
        let (mut random, mut next) = (1_usize, 0);
        for _ in 0..20_000 {
            random = random
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1);
            let key = next - (random >> 20) % 40.min(next + 1);
            match random >> 60 {
                0..5 => {
                    list.append(&mut [Some(next)].into());
                    plain.push(next);
                    next += 1;
                }
                5..8 => {
                    let oldest = (!plain.is_empty()).then(|| plain.remove(0));
                    assert_eq!(list.take_oldest_if(|_| true), oldest);
                }
                8..14 => {
                    let expected = plain.extract_if(.., |other| *other == key).next();
                    assert_eq!(list.take_if(key, |_| true), expected);
                    assert!(expected.is_none() || list.holes <= plain.len());
                }
                14 => assert_eq!(list.contains(key), plain.contains(&key)),
                _ => {
                    let (mut taken, ready) =
                        (Vec::new(), |other: &mut usize| *other % 9 == key % 9);
                    list.take_all_if(ready, &mut taken);
                    assert_eq!(taken, Vec::from_iter(plain.extract_if(.., ready)));
                }
            }
            assert_eq!(list.len(), plain.len());
        }
    }
}
