//! The work-group sizes that a replay tries by itself.

/// The most promising first, since a search may run out of time.
const LINES: [[usize; 3]; 6] = [
    [256, 1, 1],
    [64, 1, 1],
    [128, 1, 1],
    [1024, 1, 1],
    [32, 1, 1],
    [512, 1, 1],
];
const PLANES: [[usize; 3]; 10] = [
    [16, 16, 1],
    [256, 1, 1],
    [1, 256, 1],
    [32, 8, 1],
    [8, 32, 1],
    [8, 8, 1],
    [64, 4, 1],
    [4, 64, 1],
    [32, 4, 1],
    [32, 32, 1],
];
const BOXES: [[usize; 3]; 3] = [[8, 8, 4], [32, 2, 2], [2, 4, 32]];

/// Sizes that divide `global`, are at most `largest` in each dimension, and have at most `items`.
pub fn candidates(global: &[usize], largest: &[usize], items: usize) -> Vec<Vec<usize>> {
    let used = Vec::from_iter((0..global.len()).filter(|at| global[*at] > 1));
    let shapes = match used.len() {
        0 => Vec::new(),
        1 => LINES.to_vec(),
        2 => PLANES.to_vec(),
        _ => [&PLANES[..6], &BOXES].concat(),
    };
    let mut groups = Vec::new();
    for shape in shapes {
        let mut group = vec![1; global.len()];
        for (&at, wanted) in used.iter().zip(shape) {
            let mut sizes = (1..=wanted.min(largest[at])).rev();
            group[at] = sizes
                .find(|size| global[at].is_multiple_of(*size))
                .unwrap_or(1);
        }
        if group.iter().product::<usize>() <= items && !groups.contains(&group) {
            groups.push(group);
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_divide_the_grid_and_keep_to_the_limits() {
        assert_eq!(
            candidates(&[1000], &[1024], 256),
            [[250], [50], [125], [25]]
        );
        assert_eq!(candidates(&[1, 64], &[64, 64], 64), [[1, 64], [1, 32]]);
        assert_eq!(candidates(&[1], &[64], 64).len(), 0);
        let capped = candidates(&[512, 512], &[16, 4], 1024);
        assert_eq!(capped, [[16, 4], [16, 1], [1, 4], [8, 4], [4, 4]]);
    }
}
