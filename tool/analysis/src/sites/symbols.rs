//! The functions and lines of one module, from its symbol table and its DWARF.

use addr2line::Loader;
use memmap2::Mmap;
use object::read::elf::{ElfFile64, SectionHeader, Sym};
use object::{Endianness, Object, elf};
use std::cell::OnceCell;
use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use wavemeter_recording::Module;

type Elf<'a> = ElfFile64<'a, Endianness>;

#[derive(Default)]
pub struct Frame {
    /// Mangled.
    pub symbol: Option<String>,
    /// File and line.
    pub place: Option<(String, u32)>,
}

/// Each part is read when it is first needed, since a large library's take seconds.
pub struct Symbols {
    path: PathBuf,
    /// The file that has the most symbols: that one, or what was split off from it.
    debug_path: PathBuf,
    pub has_lines: bool,
    dwarf: OnceCell<Option<Loader>>,
    exports: OnceCell<Functions>,
    all: OnceCell<Functions>,
}

/// One symbol table. A stripped file's has gaps, which belong to no function that we know.
#[derive(Default)]
struct Functions {
    /// The start, the end and the name's position, in order of address.
    entries: Vec<(u64, u64, u32)>,
    names: Vec<u8>,
}

impl Functions {
    fn read(path: &Path, exports_only: bool) -> Option<Self> {
        let file = read(path)?;
        let elf = Elf::parse(&file[..]).ok()?;
        let order = elf.endian();
        let table = match exports_only {
            true => elf.elf_dynamic_symbol_table(),
            false => elf.elf_symbol_table(),
        };
        let names = elf
            .elf_section_table()
            .section(table.string_section())
            .ok()?;
        let functions = table
            .iter()
            .filter(|it| it.st_type() == elf::STT_FUNC && it.st_size(order) > 0);
        let mut entries = Vec::from_iter(functions.map(|it| {
            let start = it.st_value(order);
            (
                start,
                start.saturating_add(it.st_size(order)),
                it.st_name(order),
            )
        }));
        entries.sort_unstable_by_key(|it| it.0);
        let names = names.data(order, &file[..]).ok()?.into();
        Some(Self { entries, names })
    }

    fn name(&self, position: u32) -> Option<&str> {
        let name = CStr::from_bytes_until_nul(self.names.get(position as usize..)?);
        // A versioned symbol has its version after an at sign.
        name.ok()?.to_str().ok()?.split('@').next()
    }

    /// Of several names, the shortest is the one that programs use: `read`, and not `__libc_read`.
    fn at(&self, address: u64) -> Option<&str> {
        let before = &self.entries[..self.entries.partition_point(|it| it.0 <= address)];
        let start = before.last()?.0;
        let aliases = before.iter().rev().take_while(|it| it.0 == start);
        let names = aliases
            .filter(|it| address < it.1)
            .filter_map(|it| self.name(it.2));
        names.min_by_key(|name| (name.len(), *name))
    }
}

impl Symbols {
    /// `None` unless `path` still holds the code that ran: another build's lines would be wrong.
    pub fn open(module: &Module, path: &Path) -> Option<Self> {
        let file = read(path)?;
        let elf = Elf::parse(&file[..]).ok()?;
        let is_same_build = |elf: &Elf| elf.build_id().ok().flatten() == Some(&module.build_id);
        if !(is_same_build(&elf)
            || module.build_id.is_empty() && module.is_file(&path.metadata().ok()?))
        {
            return None;
        }
        let separate = debug_files(&elf, module, path).find_map(|path| {
            let file = read(&path)?;
            let elf = Elf::parse(&file[..]).ok().filter(is_same_build)?;
            Some((elf.has_debug_symbols(), path))
        });
        let (has_lines, debug_path) = separate.unwrap_or((elf.has_debug_symbols(), path.into()));
        Some(Self {
            path: path.into(),
            debug_path,
            has_lines,
            dwarf: OnceCell::new(),
            exports: OnceCell::new(),
            all: OnceCell::new(),
        })
    }

    /// The frames at `address`, from the innermost inlined one. There is at least one.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        let load = || self.has_lines.then(|| Loader::new(&self.debug_path).ok())?;
        let dwarf = self.dwarf.get_or_init(load).as_ref();
        let mut found = dwarf.and_then(|dwarf| dwarf.find_frames(address).ok());
        let mut frames = Vec::new();
        while let Some(frame) = found.as_mut().and_then(|found| found.next().ok()?) {
            frames.push(Frame {
                symbol: frame
                    .function
                    .and_then(|name| Some(name.raw_name().ok()?.into())),
                place: frame
                    .location
                    .and_then(|at| Some((at.file?.into(), at.line?))),
            });
        }
        let mut outermost = frames.pop().unwrap_or_default();
        outermost.symbol = outermost
            .symbol
            .or_else(|| Some(self.function(address)?.into()));
        frames.push(outermost);
        frames
    }

    pub fn export(&self, address: u64) -> Option<&str> {
        let read = || Functions::read(&self.path, true).unwrap_or_default();
        self.exports.get_or_init(read).at(address)
    }

    pub fn function(&self, address: u64) -> Option<&str> {
        self.export(address).or_else(|| self.all().at(address))
    }

    fn all(&self) -> &Functions {
        let read = || Functions::read(&self.debug_path, false).unwrap_or_default();
        self.all.get_or_init(read)
    }

    /// The source file that defines `main`.
    pub fn main_source(&self) -> Option<String> {
        let all = self.has_lines.then(|| self.all())?;
        let is_main = |position: u32| {
            all.names
                .get(position as usize..)
                .is_some_and(|it| it.starts_with(b"main\0"))
        };
        let (address, ..) = all.entries.iter().find(|it| is_main(it.2))?;
        Some(self.frames(*address).pop()?.place?.0)
    }
}

/// A recording may name any path, and opening a pipe would wait for ever.
fn read(path: &Path) -> Option<Mmap> {
    let file = path.is_file().then(|| File::open(path).ok())??;
    // SAFETY: linkers and installers replace a module's file, and do not write into it.
    unsafe { Mmap::map(&file) }.ok()
}

/// Where a debugger would look for debugging information that was split off.
fn debug_files(elf: &Elf, module: &Module, path: &Path) -> impl Iterator<Item = PathBuf> {
    let id = String::from_iter(module.build_id.iter().map(|byte| format!("{byte:02x}")));
    let by_id = id.split_at_checked(2);
    let by_id = by_id.map(|(head, rest)| format!("/usr/lib/debug/.build-id/{head}/{rest}.debug"));
    let link = elf.gnu_debuglink().ok().flatten();
    let beside = link.map(|(name, _)| path.with_file_name(OsStr::from_bytes(name)));
    beside.into_iter().chain(by_id.map(PathBuf::from))
}
