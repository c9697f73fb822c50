//! A finished command as plain data, and the record that it becomes.

use crate::{DOMAIN_HIP_OPS, Kind, Op, RawRecord, Record};
use std::ffi::CStr;

/// A command that has reached its final status.
#[derive(Clone, Copy, Debug)]
pub struct Command<'a> {
    pub kind: Kind,
    /// A failed command yields no record: callbacks could not tell its times from real ones.
    pub failed: bool,
    pub correlation_id: u64,
    pub begin_ns: u64,
    pub end_ns: u64,
    pub device_id: i32,
    pub queue_id: u64,
    pub detail: Detail<'a>,
}

/// What is known about a command beyond its kind.
#[derive(Clone, Copy, Debug)]
pub enum Detail<'a> {
    /// For a copy, this means that its size is unknown, which is not the same as zero.
    None,
    Kernel(&'a CStr),
    Bytes(u64),
}

/// One kernel of a task batch. Name and times travel together, so they cannot be paired wrongly.
#[derive(Clone, Copy, Debug)]
pub struct TaskKernel<'a> {
    pub name: &'a CStr,
    pub begin_ns: u64,
    pub end_ns: u64,
}

/// The size of a region of `element`-byte elements, saturating. A height or depth of 0 means that
/// the region lacks that dimension.
pub fn byte_count([width, height, depth]: [u64; 3], element: u64) -> u64 {
    [height.max(1), depth.max(1), element]
        .into_iter()
        .fold(width, u64::saturating_mul)
}

impl<'a> Command<'a> {
    /// `None` if the command failed or its kind is not activity.
    pub fn record(&self) -> Option<Record<'a>> {
        let op = self.kind.op().filter(|_| !self.failed)?;
        let (payload, flags) = match (op, self.detail) {
            // Callbacks written for HIP print the name without checking it for null.
            (Op::Dispatch, detail) => {
                let name = match detail {
                    Detail::Kernel(name) => name,
                    _ => c"",
                };
                (name.as_ptr().expose_provenance(), 0)
            }
            (Op::Copy, Detail::Bytes(bytes)) => (bytes as usize, 0),
            (Op::Copy, _) => (0, RawRecord::BYTES_UNKNOWN),
            (Op::Barrier, _) => (0, 0),
        };
        let raw = RawRecord {
            domain: DOMAIN_HIP_OPS,
            kind: self.kind,
            op: op as u32,
            flags,
            correlation_id: self.correlation_id,
            begin_ns: self.begin_ns,
            end_ns: self.end_ns,
            device_id: self.device_id,
            reserved: 0,
            queue_id: self.queue_id,
            payload,
        };
        // SAFETY: a dispatch's payload was taken from a `&'a CStr` above.
        Some(unsafe { Record::from_raw(raw) })
    }
}
