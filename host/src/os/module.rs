//! The executable or shared library in which an address lies, and symbols that any may define.

use std::ffi::{CStr, OsStr, c_int, c_void};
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
        let mut search: Search = (address, None);
        // SAFETY: `visit` takes its data for a search.
        unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
        let mut mapped = search.1?;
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
}

/// A symbol of the global scope. Its absence leaves the program no error to find in `dlerror`.
///
/// # Safety
/// `T` is the symbol's type as a function pointer, or `usize` for its address.
pub unsafe fn global_symbol<T: Copy>(name: &CStr) -> Option<T> {
    const { assert!(size_of::<T>() == size_of::<usize>()) };
    // SAFETY: the caller vouches for `T`.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        libc::dlerror();
        (!address.is_null()).then(|| std::mem::transmute_copy(&address.expose_provenance()))
    }
}

type Search = (usize, Option<Mapped>);

unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
    // SAFETY: the loader describes one object; `search` is that of `Mapped::containing`.
    let (bias, name, segments, (address, found)) = unsafe {
        let info = &*info;
        (
            info.dlpi_addr as usize,
            CStr::from_ptr(info.dlpi_name),
            std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            &mut *search.cast::<Search>(),
        )
    };
    let of_type = |wanted| {
        let segments = segments
            .iter()
            .filter(move |segment| segment.p_type == wanted);
        segments.map(move |segment| {
            let start = bias.wrapping_add(segment.p_vaddr as usize);
            start..start + segment.p_memsz as usize
        })
    };
    let holding = |address| of_type(libc::PT_LOAD).find(|segment| segment.contains(&address));
    let Some(segment) = holding(*address) else {
        return 0;
    };
    let mut notes = of_type(libc::PT_NOTE).filter(|notes| holding(notes.start).is_some());
    // SAFETY: the notes lie in a loaded segment, which stays while the loader calls us.
    let bytes = |notes: Range<usize>| unsafe {
        std::slice::from_raw_parts(std::ptr::with_exposed_provenance(notes.start), notes.len())
    };
    let mut module = Module::default();
    module.path = name.to_bytes().into();
    module.build_id = notes
        .find_map(|notes| build_id(bytes(notes)))
        .unwrap_or_default()
        .into();
    *found = Some(Mapped {
        segment,
        bias,
        module,
    });
    1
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
