//! Raw bindings to ROCr and aqlprofile.
//!
//! `bindings.rs` is bindgen's output for the few functions that wavemeter calls, with its layout
//! assertions. It is committed, so building needs neither ROCm nor libclang; `tests/drift.rs`
//! keeps it honest. Nothing is linked: [`Hsa`] looks the functions up with libloading. C enums
//! stay integers, since we meet runtimes newer than our headers. What those headers lack is
//! declared by hand, in `newer.rs` and [`aqlprofile_v2`].

#[allow(
    non_camel_case_types,
    non_snake_case,
    clippy::missing_safety_doc,
    clippy::too_many_arguments,
    clippy::undocumented_unsafe_blocks
)]
mod bindings;

pub mod aqlprofile_v2;
mod newer;

pub use bindings::*;
pub use newer::*;

/// ROCr 6.3 added this allocation flag; older releases ignore or reject it.
pub const HSA_AMD_MEMORY_POOL_EXECUTABLE_FLAG: u32 = 4;

/// The part of aqlprofile's function table that every ROCr fills in. Some leave stack garbage in
/// the entries after it.
pub const AQLPROFILE_TABLE_BYTES: usize = std::mem::offset_of!(
    hsa_ven_amd_aqlprofile_1_00_pfn_t,
    hsa_ven_amd_aqlprofile_iterate_event_ids
);

// The sizes that every supported release shares, whichever headers the bindings came from.
const _: () = {
    assert!(AQLPROFILE_TABLE_BYTES == 80);
    assert!(size_of::<hsa_ven_amd_aqlprofile_event_t>() == 12);
    assert!(size_of::<hsa_ven_amd_aqlprofile_profile_t>() == 80);
    assert!(size_of::<hsa_ven_amd_aqlprofile_info_data_t>() == 32);
    assert!(size_of::<hsa_ext_amd_aql_pm4_packet_t>() == 64);
    assert!(size_of::<hsa_kernel_dispatch_packet_t>() == 64);
    assert!(size_of::<hsa_barrier_and_packet_t>() == 64);
};
