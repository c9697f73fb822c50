//! A file's shapes. There is one for each kernel on each queue, so they may be very many; but most
//! have their sizes and details in common with others.

use crate::{Detail, Geometry, Kind, NameId, QueueId, Shape};
use rustc_hash::FxHashMap;

/// How many sizes and details are remembered for later shapes to share.
const REMEMBERED: usize = 3000;

type Common = (Geometry, Detail);

#[derive(Debug, Default)]
pub struct Shapes {
    /// The last field is a position in `common`.
    by_id: FxHashMap<u32, (Kind, NameId, QueueId, u32)>,
    common: Vec<Common>,
    recent: FxHashMap<Common, u32>,
}

impl Shapes {
    pub fn add(&mut self, (id, (shape, detail)): (u32, (Shape, Detail))) {
        if self.recent.len() == REMEMBERED {
            self.recent.clear();
        }
        let known = self.recent.entry((shape.geometry, detail));
        let common = *known.or_insert_with_key(|common| {
            self.common.push(*common);
            self.common.len() as u32 - 1
        });
        (self.by_id).insert(id, (shape.kind, shape.name, shape.queue, common));
    }

    #[inline]
    pub fn get(&self, id: u32) -> Option<(Shape, Detail)> {
        let &(kind, name, queue, common) = self.by_id.get(&id)?;
        let (geometry, detail) = self.common[common as usize];
        let shape = Shape {
            kind,
            name,
            queue,
            geometry,
        };
        Some((shape, detail))
    }
}

#[test]
fn shapes_come_back_whole_and_share_what_they_have_in_common() {
    let made = |id: u32| {
        let mut shape = Shape::default();
        (shape.name, shape.queue) = (NameId(id), QueueId(id % 4));
        shape.geometry.grid[0] = (id / 4).into();
        (shape, Detail::default())
    };
    let (mut shapes, count) = (Shapes::default(), 12 * REMEMBERED as u32);
    (0..count).for_each(|id| shapes.add((id, made(id))));
    assert!((0..count).all(|id| shapes.get(id) == Some(made(id))));
    assert_eq!(shapes.get(count), None);
    assert!(shapes.common.len() < 4 * REMEMBERED);
}
