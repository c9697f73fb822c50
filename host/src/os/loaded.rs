//! Finds libraries that the program has loaded, including those opened with `RTLD_LOCAL`.

use libloading::os::unix::{Library, RTLD_LAZY};
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// A shared object of this process.
pub struct Loaded {
    pub path: PathBuf,
    /// The addresses of its zero-initialised data, from a word boundary.
    pub bss: Range<usize>,
}

impl Loaded {
    /// Those whose file name begins with `prefix`, in load order. Nothing new is loaded.
    pub fn named(prefix: &str) -> Vec<Loaded> {
        let mut all = Vec::<Loaded>::new();
        // SAFETY: `collect` takes its data for this vector.
        unsafe { libc::dl_iterate_phdr(Some(collect), (&raw mut all).cast()) };
        all.retain(|object| {
            let name = object.path.file_name().unwrap_or_default();
            name.as_bytes().starts_with(prefix.as_bytes())
        });
        all
    }

    /// The object's own definition of `name`, even where we interpose it. The object is pinned, so
    /// the result stays valid.
    ///
    /// # Safety
    /// `F` is the symbol's type, a function pointer.
    pub unsafe fn function<F: Copy>(&self, name: &CStr) -> Option<F> {
        let flags = RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
        // SAFETY: already loaded, so no constructor runs; the caller vouches for `F`.
        unsafe {
            let library = Library::open(Some(&self.path), flags).ok()?;
            library.get::<F>(name).ok().map(|symbol| *symbol)
        }
    }
}

/// The function that our definition of `name` hides: the next in the global scope, or else that of
/// a library, named as in [`Loaded::named`], which was opened privately.
///
/// # Safety
/// `F` is the symbol's type, a function pointer.
pub unsafe fn next_definition<F: Copy>(name: &CStr, libraries: &[&str]) -> Option<F> {
    const { assert!(size_of::<F>() == size_of::<*mut c_void>()) };
    // SAFETY: the caller vouches for `F`.
    unsafe {
        let next = libc::dlsym(libc::RTLD_NEXT, name.as_ptr());
        if !next.is_null() {
            return Some(std::mem::transmute_copy(&next));
        }
        let mut candidates = libraries.iter().flat_map(|prefix| Loaded::named(prefix));
        candidates.find_map(|library| library.function(name))
    }
}

unsafe extern "C" fn collect(info: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
    // SAFETY: the loader describes one object; `all` is the vector in `Loaded::named`.
    let (base, name, segments, all) = unsafe {
        let info = &*info;
        (
            info.dlpi_addr as usize,
            CStr::from_ptr(info.dlpi_name),
            std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            &mut *all.cast::<Vec<Loaded>>(),
        )
    };
    let bss = segments
        .iter()
        .rfind(|segment| segment.p_type == libc::PT_LOAD && segment.p_memsz > segment.p_filesz)
        .map(|segment| {
            let start = base + segment.p_vaddr as usize;
            let first = start + segment.p_filesz as usize;
            first.next_multiple_of(size_of::<usize>())..start + segment.p_memsz as usize
        });
    all.push(Loaded {
        path: OsStr::from_bytes(name.to_bytes()).into(),
        bss: bss.unwrap_or_default(),
    });
    0
}
