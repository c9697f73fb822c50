//! The executable or shared library in which an address lies.

use super::{Object, find_object};
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;
use wavemeter_recording::Module;

const NT_GNU_BUILD_ID: u32 = 3;

/// A module as it lies in this process.
pub struct Mapped {
    /// The addresses of the segment that was asked about.
    pub segment: Range<usize>,
    /// What is added to an address in the file.
    pub bias: usize,
    pub module: Module,
}

impl Mapped {
    /// `None` for code that was generated at run time.
    pub fn containing(address: usize) -> Option<Self> {
        let mut mapped = find_object(|object| Self::within(&object, address))?;
        let module = &mut mapped.module;
        let path = match &module.path[..] {
            [] => std::env::current_exe(),
            path => std::path::absolute(OsStr::from_bytes(path)),
        };
        let path: PathBuf = path.ok()?;
        if let Ok(file) = path.metadata() {
            module.set_file(&file);
        }
        module.path = path.into_os_string().into_vec();
        Some(mapped)
    }

    fn within(object: &Object<'_>, address: usize) -> Option<Self> {
        let of_type = |kind| object.segments(kind).map(|(_, range)| range);
        let segment = of_type(libc::PT_LOAD).find(|range| range.contains(&address))?;
        let mut notes = of_type(libc::PT_NOTE).filter(|notes| object.contains(notes.start));
        // SAFETY: the notes lie in a loaded segment of the object.
        let bytes = |notes: Range<usize>| unsafe {
            std::slice::from_raw_parts(std::ptr::with_exposed_provenance(notes.start), notes.len())
        };
        let id = notes.find_map(|notes| build_id(bytes(notes)));
        let module = Module {
            path: object.path.to_bytes().into(),
            build_id: id.unwrap_or_default().into(),
            ..Module::default()
        };
        Some(Self {
            segment,
            bias: object.bias,
            module,
        })
    }
}

/// An ELF note is the lengths of its name and its value, its type, and then those two, padded.
fn build_id(mut notes: &[u8]) -> Option<&[u8]> {
    loop {
        let (head, rest) = notes.split_first_chunk::<12>()?;
        let [name, value, kind] = [0, 1, 2].map(|at| u32::from_le_bytes(head.as_chunks().0[at]));
        let (name, rest) = rest.split_at_checked((name as usize).next_multiple_of(4))?;
        if kind == NT_GNU_BUILD_ID && name == b"GNU\0" {
            return rest.get(..value as usize);
        }
        notes = rest.get((value as usize).next_multiple_of(4)..)?;
    }
}
