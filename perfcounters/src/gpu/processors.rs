//! The work-group processors of a cut-down RDNA chip.
//!
//! From gfx11 on, SQ is read at each processor's place in its shader array. aqlprofile takes the
//! working processors to fill the first places, so it misses some. It also reads places that are
//! fused off, where a neighbour answers (ROCm/rocm-systems, pull request 5943). So we tell it that
//! every place works, and put 0 for those that the driver says do not, as rocprofv3 does.

use std::fs::File;
use std::os::fd::AsRawFd;
use wavemeter_hsa::topology::Node;

/// The places of a chip that has some without a processor.
pub(super) struct Processors {
    /// By shader engine, array and place.
    pub works: Vec<bool>,
}

impl Processors {
    /// `None` if the chip is whole, or the driver does not say.
    pub fn of(node: &Node) -> Option<Self> {
        Self::from_bitmap(node, bitmap(node.get("drm_render_minor")?)?)
    }

    /// Those that the chip would have with a processor in every place.
    pub fn compute_units(&self) -> u32 {
        2 * self.works.len() as u32
    }

    fn from_bitmap(node: &Node, bitmap: [[u32; 4]; 4]) -> Option<Self> {
        let each = node.get("simd_arrays_per_engine").filter(|&n| n > 0)? as usize;
        // The table has four rows, so later engines lie to the right of the first four.
        let cell = |array: usize| {
            let engine = array / each;
            bitmap[engine % 4]
                .get(engine / 4 * 2 + array % each)
                .copied()
        };
        let arrays = (0..node.get("array_count")? as usize).map(cell);
        let arrays: Vec<u32> = arrays.collect::<Option<_>>()?;
        let places = arrays.iter().max()?.checked_ilog2()? / 2 + 1;
        let of_array = |&units: &u32| (0..places).map(move |place| units >> (2 * place) & 3 != 0);
        let works = Vec::from_iter(arrays.iter().flat_map(of_array));
        let working = works.iter().filter(|&&works| works).count();
        let agrees = node.get("simd_count") == Some(4 * working as u64);
        (agrees && working < works.len()).then_some(Self { works })
    }
}

/// `cu_bitmap` of `drm_amdgpu_info_device`, in Linux's `amdgpu_drm.h`.
fn bitmap(render_minor: u64) -> Option<[[u32; 4]; 4]> {
    const DRM_IOCTL_AMDGPU_INFO: u32 = 0x4020_6445;
    const AMDGPU_INFO_DEV_INFO: u32 = 0x16;
    #[repr(C)]
    #[derive(Default)]
    struct Answer([u32; 14], [[u32; 4]; 4]);
    #[repr(C)]
    struct Request(*mut Answer, u32, u32, [u32; 4]);

    let device = File::open(format!("/dev/dri/renderD{render_minor}")).ok()?;
    let mut answer = Answer::default();
    let bytes = size_of::<Answer>() as u32;
    let request = Request(&raw mut answer, bytes, AMDGPU_INFO_DEV_INFO, [0; 4]);
    // SAFETY: the request has the size in its number, and the driver writes at most `bytes`.
    let status = unsafe { libc::ioctl(device.as_raw_fd(), DRM_IOCTL_AMDGPU_INFO as _, &request) };
    (status == 0).then_some(answer.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The places without a processor, and all places, on a chip of six engines.
    fn absent(compute_units: u32, bitmap: [[u32; 4]; 4]) -> Option<(Vec<usize>, usize)> {
        let simds = 2 * compute_units;
        let text = format!("simd_count {simds}\narray_count 12\nsimd_arrays_per_engine 2");
        let Processors { works } = Processors::from_bitmap(&Node::parse(1, &text), bitmap)?;
        let absent = (0..works.len()).filter(|&place| !works[place]);
        Some((absent.collect(), works.len()))
    }

    #[test]
    fn the_last_engines_lie_beside_the_first_and_a_bitmap_that_disagrees_is_not_used() {
        let mut bitmap = [[0xff; 4], [0xff; 4], [0xff, 0xff, 0, 0], [0xff, 0xff, 0, 0]];
        assert_eq!(absent(96, bitmap), None);
        (bitmap[0][1], bitmap[1][2]) = (0xfc, 0x3f);
        assert_eq!(absent(92, bitmap), Some((vec![4, 43], 48)));
        assert_eq!(absent(96, bitmap), None);
    }
}
