//! Packing for NVIDIA GPUs. Only CUPTI knows what fits together, so it is asked about each union.

use super::Group;
use std::cmp::Reverse;
use wavemeter_perfcounters::nvidia::{Chip, Series};

pub(super) fn fits<'a>(chip: &Chip, names: impl IntoIterator<Item = &'a String>) -> bool {
    let series = Vec::from_iter(names.into_iter().map(|name| Series::parse(name)));
    chip.passes(&series) == Ok(1)
}

/// The group of each bundle, from 0: the largest bundles first, each in the first with room.
pub(super) fn pack(chip: &Chip, bundles: &[Group]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..bundles.len());
    order.sort_by_key(|&index| Reverse(bundles[index].len()));
    let (mut groups, mut placed) = (Vec::<Group>::new(), vec![0; bundles.len()]);
    for index in order {
        let bundle = &bundles[index];
        let holds = |group: &Group| bundle.keys().all(|name| group.contains_key(name));
        let has_room = |group: &Group| fits(chip, group.keys().chain(bundle.keys()));
        let home = groups
            .iter()
            .position(holds)
            .or_else(|| groups.iter().position(has_room));
        placed[index] = home.unwrap_or_else(|| {
            groups.push(Group::new());
            groups.len() - 1
        });
        groups[placed[index]].extend(bundle.clone());
    }
    placed
}
