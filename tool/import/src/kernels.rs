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
