//! What ROCm 10 added to ROCr. The layouts are those of AMD's `hsa_ext_amd.h` of August 2026.

use crate::{hsa_queue_t, hsa_signal_t, hsa_status_t};
use std::ffi::c_void;
use std::mem::offset_of;

/// Where the AMD table has `hsa_amd_queue_create`, if it is that long.
pub const TABLE_AMD_QUEUE_CREATE: usize = 704;

/// One queue that `hsa_amd_queue_create` is to make.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct QueueDescriptor {
    pub version: u16,
    pub flags: u16,
    pub engine: u8,
    pub ring_bytes: u32,
    pub priority: u32,
    pub on_error: Option<unsafe extern "C" fn(hsa_status_t, *mut hsa_queue_t, *mut c_void)>,
    pub data: *mut c_void,
    /// The result, or null.
    pub queue: *mut hsa_queue_t,
    // The rest has this meaning for the compute engine only.
    pub cu_mask: *const u32,
    pub kind: u32,
    pub private_segment_size: u32,
    pub cu_mask_bits: u32,
    reserved: [u32; 9],
}

impl QueueDescriptor {
    /// The only version whose layout, and so whose size in an array, is known.
    pub const VERSION: u16 = 1;
    pub const COMPUTE_ENGINE: u8 = 0;
}

/// A kernel launch as a vendor packet, with its grid given in clusters of work-groups.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct ExtendedDispatch {
    pub header: u16,
    pub format: u8,
    pub setup: u8,
    pub workgroup: [u16; 3],
    reserved: u16,
    pub clusters_x: u32,
    pub clusters_y: u16,
    pub clusters_z: u16,
    pub cluster_size: [u8; 3],
    pub hint: u8,
    pub private_segment_size: u32,
    pub group_segment_size: u32,
    pub kernel_object: u64,
    pub kernarg_address: u64,
    /// The kernel starts only once this is zero.
    pub dependency: hsa_signal_t,
    pub completion_signal: hsa_signal_t,
}

impl ExtendedDispatch {
    pub const FORMAT: u8 = 3;
}

const _: () = {
    assert!(size_of::<QueueDescriptor>() == 96);
    assert!(offset_of!(QueueDescriptor, ring_bytes) == 8);
    assert!(offset_of!(QueueDescriptor, queue) == 32);
    assert!(offset_of!(QueueDescriptor, cu_mask_bits) == 56);
    assert!(size_of::<ExtendedDispatch>() == 64);
    assert!(offset_of!(ExtendedDispatch, clusters_x) == 12);
    assert!(offset_of!(ExtendedDispatch, cluster_size) == 20);
    assert!(offset_of!(ExtendedDispatch, dependency) == 48);
};
