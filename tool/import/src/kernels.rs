//! rocprofv3 gives a kernel's registers as counts, and a recording has its descriptor's words.

use wavemeter_metrics::{Descriptor, Resources};

/// HIP's defaults on RDNA. The files do not say whether a kernel was built otherwise.
const WAVE32: u16 = 1 << 10;
const WGP_MODE: u32 = 1 << 29;

/// The descriptor that gives these VGPRs, accumulation VGPRs and SGPRs on `arch`, if any does.
pub fn descriptor(arch: &str, [vgprs, accum, sgprs]: [u32; 3]) -> Option<Descriptor> {
    let sgpr_field = ((sgprs / 16).saturating_sub(1) * 2).min(15);
    let candidates = (0..64).map(|vgpr_field| Descriptor {
        rsrc1: vgpr_field | sgpr_field << 6 | WGP_MODE,
        rsrc3: (vgprs / 4).saturating_sub(1),
        code_properties: WAVE32,
        ..Descriptor::default()
    });
    candidates.into_iter().find(|descriptor| {
        Resources::decode(arch, descriptor)
            .is_some_and(|it| (it.vgprs, it.accum_vgprs) == (vgprs, accum))
    })
}

/// How one process's counts are to be read on `arch`, given `all` of them.
///
/// Some releases of rocprofv3 do not know that gfx950 allocates in blocks of 8. They give half of a
/// kernel's registers, and never an accumulation register.
pub fn correction(arch: &str, all: &[[u32; 3]]) -> fn([u32; 3]) -> Option<[u32; 3]> {
    if !arch.starts_with("gfx95") || all.iter().any(|[_, accum, _]| *accum > 0) {
        return Some;
    }
    match all.iter().any(|[vgprs, ..]| vgprs % 8 != 0) {
        true => |[half, _, sgprs]| {
            let total = half.checked_mul(2)?;
            Some([total.min(256), total.saturating_sub(256), sgprs])
        },
        false => |_| None,
    }
}

#[test]
fn halved_counts_are_doubled_and_doubtful_ones_dropped() {
    let read = |arch, other| correction(arch, &[[136, 0, 96], other])([136, 0, 96]);
    assert_eq!(read("gfx950", [44, 0, 32]), Some([256, 16, 96]));
    assert_eq!(read("gfx950", [44, 4, 32]), Some([136, 0, 96]));
    assert_eq!(read("gfx950", [48, 0, 32]), None);
    assert_eq!(read("gfx942", [48, 0, 32]), Some([136, 0, 96]));
}
