//! What the counters count.

/// The geometry of one kernel launch, which is all that counter values depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    /// Work-items in each dimension.
    pub grid: [u32; 3],
    pub workgroup: [u32; 3],
    pub wave_size: u32,
}

impl Launch {
    /// Each work-group fills whole waves, and those at the grid's edges may be smaller.
    pub fn waves(&self) -> u64 {
        // Along one axis: how many groups there are of which size.
        let groups = |axis: usize| {
            let (grid, group) = (u64::from(self.grid[axis]), u64::from(self.workgroup[axis]));
            [(grid / group, group), (1, grid % group)]
        };
        let mut waves = 0u64;
        for x in groups(0) {
            for y in groups(1) {
                for z in groups(2) {
                    let each = (x.1 * y.1 * z.1).div_ceil(self.wave_size.into());
                    waves = waves.wrapping_add((x.0 * y.0).wrapping_mul(z.0 * each));
                }
            }
        }
        waves
    }
}
