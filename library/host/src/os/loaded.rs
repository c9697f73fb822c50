//! Finds libraries that the program has loaded, including those opened with `RTLD_LOCAL`.

use super::{Object, find_object, with_objects};
use libloading::os::unix::{Library, RTLD_LAZY};
use std::ffi::{CStr, OsStr, c_void};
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
    fn of(object: &Object<'_>) -> Self {
        let loaded = object.segments(libc::PT_LOAD);
        let zeroed = loaded.filter(|(segment, _)| segment.p_memsz > segment.p_filesz);
        let bss = zeroed.last().map(|(segment, range)| {
            let first = range.start + segment.p_filesz as usize;
            first.next_multiple_of(size_of::<usize>())..range.end
        });
        Self {
            path: OsStr::from_bytes(object.path.to_bytes()).into(),
            bss: bss.unwrap_or_default(),
        }
    }

    /// Those whose file name begins with `prefix`, in load order. Nothing new is loaded.
    pub fn named(prefix: &str) -> Vec<Loaded> {
        let is_named = |object: &&Object<'_>| object.file_name().starts_with(prefix.as_bytes());
        with_objects(|all| Some(all.iter().filter(is_named).map(Self::of).collect()))
            .unwrap_or_default()
    }

    pub fn containing(address: usize) -> Option<Loaded> {
        find_object(|object| object.contains(address).then(|| Self::of(&object)))
    }

    /// Keeps it loaded, whatever the program closes.
    pub fn pin(&self) {
        drop(self.open());
    }

    fn open(&self) -> Option<Library> {
        let flags = RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
        // SAFETY: already loaded, so no constructor runs.
        unsafe { Library::open(Some(&self.path), flags) }.ok()
    }

    /// The object's own definition of `name`, even where we interpose it. The object is pinned, so
    /// the result stays valid.
    ///
    /// # Safety
    /// `F` is the symbol's type, a function pointer.
    pub unsafe fn function<F: Copy>(&self, name: &CStr) -> Option<F> {
        // SAFETY: the caller vouches for `F`.
        unsafe { self.open()?.get::<F>(name).ok().map(|symbol| *symbol) }
    }
}

/// What `RTLD_DEFAULT` or `RTLD_NEXT` finds for us. It leaves the program no error in `dlerror`.
pub fn global_definition(from: *mut c_void, name: &CStr) -> Option<usize> {
    assert!(from == libc::RTLD_DEFAULT || from == libc::RTLD_NEXT);
    // SAFETY: both are valid handles, and the name is a C string.
    let address = unsafe {
        let address = libc::dlsym(from, name.as_ptr());
        libc::dlerror();
        address.expose_provenance()
    };
    (address != 0).then_some(address)
}

/// A symbol of the global scope.
///
/// # Safety
/// `T` is the symbol's type as a function pointer, or `usize` for its address.
pub unsafe fn global_symbol<T: Copy>(name: &CStr) -> Option<T> {
    const { assert!(size_of::<T>() == size_of::<usize>()) };
    let address = global_definition(libc::RTLD_DEFAULT, name)?;
    // SAFETY: the caller vouches for `T`.
    Some(unsafe { std::mem::transmute_copy(&address) })
}

/// The function that our definition of `name` hides: the next in the global scope, or else that of
/// a library which was opened privately. Those named in `libraries`, as in [`Loaded::named`], come
/// before others, which may have a static copy.
///
/// # Safety
/// `F` is the symbol's type as a function pointer, or `usize` for its address.
pub unsafe fn next_definition<F: Copy>(name: &CStr, libraries: &[&str]) -> Option<F> {
    const { assert!(size_of::<F>() == size_of::<usize>()) };
    let private = |all: &[Object<'_>]| {
        // One that comes before us and has the name is a wrapper, which would call us again.
        let later = all.iter().skip_while(|object| !object.is_ours()).skip(1);
        let rank = |object: &Object<'_>| {
            let is_it = |prefix: &&str| object.file_name().starts_with(prefix.as_bytes());
            libraries.iter().position(is_it).unwrap_or(usize::MAX)
        };
        let definitions = later.filter_map(|object| Some((rank(object), object.function(name)?)));
        definitions
            .min_by_key(|(rank, _)| *rank)
            .map(|(_, address)| address)
    };
    let address = global_definition(libc::RTLD_NEXT, name).or_else(|| {
        let address = with_objects(private)?;
        Loaded::containing(address)?.pin();
        Some(address)
    })?;
    // SAFETY: the caller vouches for `F`.
    Some(unsafe { std::mem::transmute_copy(&address) })
}
