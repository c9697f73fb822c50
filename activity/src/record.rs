//! The `HIP_OPS` record, laid out as ROCclr's `activity_record_t`.

use crate::{Kind, Op};
use std::ffi::{CStr, c_char};
use std::marker::PhantomData;
use std::mem::offset_of;
use std::ops::Deref;

pub const DOMAIN_HIP_OPS: u32 = 2;
pub const DOMAIN_HIP_API: u32 = 3;
pub const DOMAIN_ROCTX: u32 = 6;

/// The 64 bytes that a callback receives.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct RawRecord {
    pub domain: u32,
    pub kind: Kind,
    pub op: u32,
    /// Padding to ROCclr, so meaningful only in records that we made.
    pub flags: u32,
    pub correlation_id: u64,
    pub begin_ns: u64,
    pub end_ns: u64,
    /// The driver's node id on AMD GPUs.
    pub device_id: i32,
    pub reserved: u32,
    pub queue_id: u64,
    /// A copy's byte count, or the address of a kernel's name.
    pub payload: usize,
}

const _: () = {
    assert!(size_of::<RawRecord>() == 64 && align_of::<RawRecord>() == 8);
    assert!(offset_of!(RawRecord, kind) == 4 && offset_of!(RawRecord, op) == 8);
    assert!(offset_of!(RawRecord, flags) == 12 && offset_of!(RawRecord, correlation_id) == 16);
    assert!(offset_of!(RawRecord, begin_ns) == 24 && offset_of!(RawRecord, end_ns) == 32);
    assert!(offset_of!(RawRecord, device_id) == 40 && offset_of!(RawRecord, queue_id) == 48);
    assert!(offset_of!(RawRecord, payload) == 56);
};

impl RawRecord {
    /// The byte count is 0 because nobody knows it.
    pub const BYTES_UNKNOWN: u32 = 1;
}

/// A [`RawRecord`] whose kernel name, if it has one, is readable for `'a`.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Record<'a> {
    raw: RawRecord,
    name: PhantomData<&'a CStr>,
}

impl<'a> Record<'a> {
    /// # Safety
    /// If `raw` is a dispatch, its payload is null or a C string that lives for `'a`.
    pub unsafe fn from_raw(raw: RawRecord) -> Self {
        Record {
            raw,
            name: PhantomData,
        }
    }

    pub fn operation(&self) -> Option<Op> {
        Op::from_raw(self.raw.op)
    }

    /// The name as the runtime knows it, so mangled for C++ kernels.
    pub fn kernel_name(&self) -> Option<&'a CStr> {
        let name = std::ptr::with_exposed_provenance::<c_char>(self.raw.payload);
        let present = self.operation() == Some(Op::Dispatch) && !name.is_null();
        // SAFETY: the contract of `from_raw`.
        present.then(|| unsafe { CStr::from_ptr(name) })
    }

    /// `None` unless this is a copy or fill of known size.
    pub fn bytes(&self) -> Option<u64> {
        let known = self.raw.flags & RawRecord::BYTES_UNKNOWN == 0;
        (self.operation() == Some(Op::Copy) && known).then_some(self.raw.payload as u64)
    }
}

impl Deref for Record<'_> {
    type Target = RawRecord;

    fn deref(&self) -> &RawRecord {
        &self.raw
    }
}
