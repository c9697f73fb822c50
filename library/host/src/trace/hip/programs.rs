//! What tells kernels of one name apart: a hash of the code that each comes from.
//!
//! For a module that is its code object. A kernel that was compiled into the program goes by the
//! place of its stub, since two source files may each have a `static` kernel of one name.

use crate::os::Mapped;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::ffi::{CStr, OsStr};
use std::hash::BuildHasher;
use std::os::unix::ffi::OsStrExt;
use wavemeter_locks::{Mutex, rank};

/// By the handles of modules and of their functions. A handle that is used again is set again.
#[derive(Default)]
pub struct Programs(Mutex<rank::HipPrograms, FxHashMap<usize, u64>>);

impl Programs {
    pub fn set(&self, handle: usize, program: u64) {
        self.0.lock().insert(handle, program);
    }

    pub fn has(&self, handle: usize) -> bool {
        self.0.lock().contains_key(&handle)
    }

    /// `handle` is a module, a function or a stub. 0 if it is unknown.
    pub fn of(&self, handle: usize) -> u64 {
        let known = self.0.lock().get(&handle).copied();
        known.or_else(|| of_stub(handle)).unwrap_or(0)
    }
}

fn of_stub(address: usize) -> Option<u64> {
    let mapped = Mapped::containing(address)?;
    let file = match &mapped.module.build_id[..] {
        [] => &mapped.module.path[..],
        build_id => build_id,
    };
    Some(FxBuildHasher.hash_one((file, address - mapped.bias)))
}

pub fn of_file(path: &CStr) -> u64 {
    let _uncancelled = wavemeter_locks::Uncancelled::begin();
    let bytes = std::fs::read(OsStr::from_bytes(path.to_bytes()));
    bytes.map_or(0, |bytes| FxBuildHasher.hash_one(&bytes[..]))
}

/// HIP takes an image without its length, so that has to come from its header.
///
/// # Safety
/// The runtime has just loaded `image`.
pub unsafe fn of_image(image: *const u8) -> u64 {
    const BUNDLE: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
    /// The header of a compressed bundle has a hash of the contents.
    const COMPRESSED_HEADER: usize = 32;
    // SAFETY: each format is longer than these names, and is read only as far as it says it goes.
    unsafe {
        let bytes = |length| std::slice::from_raw_parts(image, length);
        let word = |at| image.add(at).cast::<usize>().read_unaligned();
        let half = |at| usize::from(image.add(at).cast::<u16>().read_unaligned());
        let length = match bytes(4) {
            // The table of sections comes last.
            b"\x7fELF" => word(40) + half(58) * half(60),
            b"CCOB" => COMPRESSED_HEADER,
            b"__CL" if bytes(BUNDLE.len()) == BUNDLE => {
                // A count, and then each entry's offset, size, length of name, and name.
                let (mut at, mut end) = (BUNDLE.len() + 8, 0);
                for _ in 0..word(BUNDLE.len()) {
                    end = end.max(word(at) + word(at + 8));
                    at += 24 + word(at + 16);
                }
                end
            }
            _ => return 0,
        };
        FxBuildHasher.hash_one(bytes(length))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of_bundle(code: &[u8; 4], after: u8) -> u64 {
        let header = [1, 59, 4, 3].map(u64::to_le_bytes).concat();
        let bundle = [
            b"__CLANG_OFFLOAD_BUNDLE__",
            &header[..],
            b"hip",
            code,
            &[after],
        ]
        .concat();
        // SAFETY: a whole bundle.
        unsafe { of_image(bundle.as_ptr()) }
    }

    #[test]
    fn a_bundle_is_hashed_to_its_last_byte_and_no_further() {
        assert_eq!(of_bundle(b"abcd", 0), of_bundle(b"abcd", 1));
        assert_ne!(of_bundle(b"abcd", 0), of_bundle(b"abce", 0));
    }

    #[test]
    fn stubs_differ_and_an_unknown_handle_has_no_program() {
        let (programs, handle) = (Programs::default(), Box::new(0));
        let stubs = [of_stub as *const (), of_file as *const ()];
        assert_ne!(programs.of(stubs[0].addr()), programs.of(stubs[1].addr()));
        assert_eq!(programs.of((&raw const *handle).addr()), 0);
    }
}
