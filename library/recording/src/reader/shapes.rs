//! A file's shapes. There is one for each kernel on each queue, so they may be very many; but most
//! have their sizes and details in common with others.

use crate::{Kind, NameId, QueueId, Shape};
use rustc_hash::FxHashMap;

/// How many sizes and details are remembered for later shapes to share.
const REMEMBERED: usize = 3000;

#[derive(Debug, Default)]
pub struct Shapes {
    /// The last field is a position in `common`.
    by_id: FxHashMap<u32, (Kind, NameId, QueueId, u32)>,
    /// Without those three fields.
    common: Vec<Shape>,
    recent: FxHashMap<Shape, u32>,
}

impl Shapes {
    pub fn add(&mut self, (id, shape): (u32, Shape)) {
        if self.recent.len() == REMEMBERED {
            self.recent.clear();
        }
        let (kind, name, queue) = Default::default();
        let known = self.recent.entry(Shape {
            kind,
            name,
            queue,
            ..shape
        });
        let common = *known.or_insert_with_key(|common| {
            self.common.push(*common);
            self.common.len() as u32 - 1
        });
        (self.by_id).insert(id, (shape.kind, shape.name, shape.queue, common));
    }

    #[inline]
    pub fn get(&self, id: u32) -> Option<Shape> {
        let &(kind, name, queue, common) = self.by_id.get(&id)?;
        Some(Shape {
            kind,
            name,
            queue,
            ..self.common[common as usize]
        })
    }
}

#[test]
fn shapes_come_back_whole_and_share_what_they_have_in_common() {
    let made = |id: u32| {
        let mut shape = Shape::default();
        (shape.name, shape.queue) = (NameId(id), QueueId(id % 4));
        shape.geometry.grid[0] = (id / 4).into();
        shape
    };
    let (mut shapes, count) = (Shapes::default(), 12 * REMEMBERED as u32);
    (0..count).for_each(|id| shapes.add((id, made(id))));
    assert!((0..count).all(|id| shapes.get(id) == Some(made(id))));
    assert_eq!(shapes.get(count), None);
    assert!(shapes.common.len() < 4 * REMEMBERED);
}
