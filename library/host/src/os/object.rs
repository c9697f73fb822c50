//! The dynamic sections of loaded objects: what each defines, needs and refers to.
//!
//! Reading them ourselves runs no constructor, sets no `dlerror`, and lets us ask what the dynamic
//! linker would find without us, which it has no way to tell.

use libc::{Elf64_Phdr, Elf64_Sym, PF_W, PT_DYNAMIC, PT_GNU_RELRO, PT_LOAD};
use std::ffi::{CStr, c_int, c_void};
use std::ops::Range;

const DT_NEEDED: usize = 1;
const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_SONAME: usize = 14;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_RELACOUNT: usize = 0x6fff_fff9;
const STB_WEAK: u8 = 2;
const STT_FUNC: u8 = 2;

/// The executable or a shared library, which stays loaded for `'a`.
#[derive(Clone, Copy)]
pub struct Object<'a> {
    /// Empty for the executable.
    pub path: &'a CStr,
    /// What is added to an address in the file.
    pub bias: usize,
    /// Its number among the objects with thread-local storage, or 0.
    pub tls_module: usize,
    segments: &'a [Elf64_Phdr],
}

/// A word of an object's data that the dynamic linker fills with a symbol's address.
pub struct Reference<'a> {
    pub name: &'a CStr,
    pub place: usize,
    pub is_weak: bool,
    /// It is only called through, and may be filled at the first call.
    pub is_call: bool,
}

/// Calls `visit` for each object in load order, until it gives something. Meanwhile none is loaded
/// or unloaded, and so `visit` must not call the dynamic linker.
pub fn find_object<R>(mut visit: impl FnMut(Object<'_>) -> Option<R>) -> Option<R> {
    type Visit<'a> = &'a mut dyn FnMut(Object<'_>) -> bool;
    unsafe extern "C" fn each(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the dynamic linker describes one object, and `visit` is the closure below.
        unsafe {
            let info = &*info;
            let object = Object {
                path: CStr::from_ptr(info.dlpi_name),
                bias: info.dlpi_addr as usize,
                tls_module: info.dlpi_tls_modid,
                segments: std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            };
            super::guard(true, || (*visit.cast::<Visit<'_>>())(object)).into()
        }
    }
    let mut found = None;
    let mut visit: Visit<'_> = &mut |object| {
        found = visit(object);
        found.is_some()
    };
    // SAFETY: `each` takes its data for that closure.
    unsafe { super::walks::walk(each, (&raw mut visit).cast()) };
    found
}

/// Like [`find_object`], with all of them at once.
pub fn with_objects<R>(mut body: impl FnMut(&[Object<'_>]) -> Option<R>) -> Option<R> {
    find_object(|_| {
        let mut all = Vec::new();
        find_object(|object| {
            // SAFETY: the outer visit keeps every object loaded until `body` has returned.
            all.push(unsafe { std::mem::transmute::<Object<'_>, Object<'_>>(object) });
            None::<()>
        });
        Some(body(&all))
    })?
}

impl<'a> Object<'a> {
    /// No two that are loaded have the same, and it is never 0.
    pub fn id(&self) -> usize {
        self.segments.as_ptr().addr()
    }

    pub fn file_name(&self) -> &'a [u8] {
        file_name(self.path)
    }

    pub fn contains(&self, address: usize) -> bool {
        self.segments(PT_LOAD)
            .any(|(_, range)| range.contains(&address))
    }

    pub fn is_ours(&self) -> bool {
        self.contains((file_name as *const ()).addr())
    }

    /// The segments of one type, with their addresses.
    pub fn segments(&self, kind: u32) -> impl Iterator<Item = (&'a Elf64_Phdr, Range<usize>)> {
        let (bias, segments) = (self.bias, self.segments.iter());
        segments.filter(move |it| it.p_type == kind).map(move |it| {
            let start = bias.wrapping_add(it.p_vaddr as usize);
            (it, start..start + it.p_memsz as usize)
        })
    }

    /// The address of its own function `name`.
    pub fn function(&self, name: &CStr) -> Option<usize> {
        let symbols = self.symbols()?;
        let mut candidates = self.candidates(name).map(|index| symbols.get(index));
        let (symbol, _) = candidates.find(|(symbol, own)| {
            symbol.st_shndx != 0 && symbol.st_info & 0xf == STT_FUNC && *own == name
        })?;
        Some(self.bias.wrapping_add(symbol.st_value as usize))
    }

    /// Whether `other` is among the libraries that it names.
    pub fn needs(&self, other: &Object<'_>) -> bool {
        let other_names = || {
            other
                .strings(DT_SONAME)
                .map(file_name)
                .chain([other.file_name()])
        };
        let mut needed = self.strings(DT_NEEDED).map(file_name);
        needed.any(|name| other_names().any(|other| other == name))
    }

    /// Those whose name passes `wanted`, which is given its first byte.
    pub fn references(&self, wanted: impl Fn(u8) -> bool) -> impl Iterator<Item = Reference<'a>> {
        let table = |start, size| {
            let (start, size) = (self.table::<[usize; 3]>(start)?, self.values(size).next()?);
            // SAFETY: the dynamic linker has read the same relocations.
            Some(unsafe { std::slice::from_raw_parts(start, size / size_of::<[usize; 3]>()) })
        };
        // Those without a symbol come first, and are most.
        let plain = self.values(DT_RELACOUNT).next().unwrap_or(0);
        let data = table(DT_RELA, DT_RELASZ).and_then(|all| all.get(plain..));
        let data = data.into_iter().flatten().map(|it| (it, false));
        let calls = table(DT_JMPREL, DT_PLTRELSZ).into_iter().flatten();
        let (symbols, bias) = (self.symbols(), self.bias);
        let all = data.chain(calls.map(|it| (it, true)));
        all.filter_map(move |(&[offset, info, addend], is_call)| {
            let (symbols, index) = (symbols?, info >> 32);
            (addend == 0 && wanted(symbols.initial(index))).then(|| {
                let (symbol, name) = symbols.get(index);
                Reference {
                    name,
                    place: bias.wrapping_add(offset),
                    is_weak: symbol.st_info >> 4 == STB_WEAK,
                    is_call,
                }
            })
        })
    }

    /// Stores `value` at `place`, if that is in its data, even where that is now read-only.
    ///
    /// # Safety
    /// `place` is that of a [`Reference`], which `value` suits, and the object has not begun to run.
    pub unsafe fn rebind(&self, place: usize, value: usize) {
        let mut data = self
            .segments(PT_LOAD)
            .filter(|(it, _)| it.p_flags & PF_W != 0);
        // SAFETY: the caller's promise. The protection is put back as it was.
        unsafe {
            let size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let page = place / size * size;
            let mut sealed = self.segments(PT_GNU_RELRO);
            let is_sealed =
                sealed.any(|(_, it)| (it.start / size..it.end / size).contains(&(page / size)));
            let allow = |access| !is_sealed || libc::mprotect(page as _, size, access) == 0;
            if data.any(|(_, range)| range.contains(&place))
                && place.is_multiple_of(size_of::<usize>())
                && allow(libc::PROT_READ | libc::PROT_WRITE)
            {
                (place as *mut usize).write(value);
                allow(libc::PROT_READ);
            }
        }
    }

    fn values(&self, tag: usize) -> impl Iterator<Item = usize> + use<'a> {
        let dynamic = self.segments(PT_DYNAMIC).next().map(|(_, range)| {
            let count = range.len() / size_of::<[usize; 2]>();
            // SAFETY: the segment is loaded, and is pairs of tag and value.
            unsafe { std::slice::from_raw_parts(range.start as *const [usize; 2], count) }
        });
        let entries = dynamic
            .into_iter()
            .flatten()
            .take_while(|[tag, _]| *tag != 0);
        entries.filter(move |it| it[0] == tag).map(|it| it[1])
    }

    fn table<T>(&self, tag: usize) -> Option<*const T> {
        // glibc adds the bias in place, where the section can be written.
        let value = self.values(tag).next()?;
        let mut addresses = [value, value.wrapping_add(self.bias)].into_iter();
        addresses.find(|it| self.contains(*it)).map(|it| it as _)
    }

    fn strings(&self, tag: usize) -> impl Iterator<Item = &'a CStr> {
        let symbols = self.symbols();
        self.values(tag)
            .filter_map(move |at| Some(symbols?.string(at)))
    }

    fn symbols(&self) -> Option<Symbols> {
        Some(Symbols(self.table(DT_SYMTAB)?, self.table(DT_STRTAB)?))
    }

    /// The symbols among which `name` is, if it is defined.
    fn candidates(&self, name: &CStr) -> Range<usize> {
        // SAFETY: both tables are read as the dynamic linker reads them.
        unsafe {
            let Some(table) = self.table::<u32>(DT_GNU_HASH) else {
                let count = self.table::<u32>(DT_HASH).map(|table| *table.add(1));
                return 0..count.unwrap_or(0) as usize;
            };
            let [buckets, first, filter] = (*table.cast::<[u32; 3]>()).map(|it| it as usize);
            let mix = |hash: u32, byte: &u8| hash.wrapping_mul(33).wrapping_add((*byte).into());
            let hash = name.to_bytes().iter().fold(5381, mix) as usize;
            let starts = table.add(4 + 2 * filter);
            let start = hash
                .checked_rem(buckets)
                .map_or(0, |at| *starts.add(at) as usize);
            let is_last = |index: &usize| *starts.add(buckets + index - first) & 1 == 1;
            let last = (start != 0).then(|| (start..).find(is_last)).flatten();
            last.map_or(0..0, |last| start..last + 1)
        }
    }
}

/// An object's symbols and strings. Every index comes from that object's own tables.
#[derive(Clone, Copy)]
struct Symbols(*const Elf64_Sym, *const u8);

impl Symbols {
    fn get<'a>(self, index: usize) -> (&'a Elf64_Sym, &'a CStr) {
        // SAFETY: see the type.
        let symbol = unsafe { &*self.0.add(index) };
        (symbol, self.string(symbol.st_name as usize))
    }

    fn initial(self, index: usize) -> u8 {
        // SAFETY: see the type.
        unsafe { *self.1.add((*self.0.add(index)).st_name as usize) }
    }

    fn string<'a>(self, at: usize) -> &'a CStr {
        // SAFETY: see the type.
        unsafe { CStr::from_ptr(self.1.add(at).cast()) }
    }
}

fn file_name(path: &CStr) -> &[u8] {
    let mut parts = path.to_bytes().rsplit(|byte| *byte == b'/');
    parts.next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_define_need_and_refer_to_what_the_dynamic_linker_says() {
        // SAFETY: the result is only an address.
        let getppid = unsafe { libc::dlsym(libc::RTLD_NEXT, c"getppid".as_ptr()) }.addr();
        let checked = with_objects(|all| {
            let libc = all.iter().find(|it| it.contains(getppid))?;
            assert_eq!(libc.function(c"getppid"), Some(getppid));
            assert_eq!(libc.function(c"getppid2"), None);
            assert_eq!(
                all[0].function(c"dl_iterate_phdr"),
                None,
                "it only refers to it"
            );
            assert!(all[0].is_ours() && all[0].needs(libc) && !libc.needs(&all[0]));
            let mut references = all[0].references(|initial| initial == b'd');
            references
                .find(|it| it.name == c"dl_iterate_phdr" && !it.is_weak)
                .map(drop)
        });
        assert!(checked.is_some());
    }
}
