//! The functions and lines of one module, from its DWARF or its symbol table.

use addr2line::Loader;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSymbol, ReadCache, SymbolKind};
use std::ffi::OsStr;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use wavemeter_recording::Module;

type Elf<'a> = ElfFile64<'a, Endianness, &'a ReadCache<File>>;

#[derive(Default)]
pub struct Frame {
    /// Mangled.
    pub symbol: Option<String>,
    /// File and line.
    pub place: Option<(String, u32)>,
}

pub struct Symbols {
    dwarf: Option<Loader>,
    /// In order of address. A stripped file has gaps, which belong to no function that we know.
    functions: Vec<(Range<u64>, String)>,
}

impl Symbols {
    /// `None` unless `path` still holds the code that ran: another build's lines would be wrong.
    pub fn open(module: &Module, path: &Path) -> Option<Self> {
        let file = read(path)?;
        let elf = Elf::parse(&file).ok()?;
        let is_same_build = |elf: &Elf| elf.build_id().ok().flatten() == Some(&module.build_id);
        if !(is_same_build(&elf)
            || module.build_id.is_empty() && module.is_file(&path.metadata().ok()?))
        {
            return None;
        }
        let separate = debug_files(&elf, module, path).find_map(|path| {
            let file = read(&path)?;
            let elf = Elf::parse(&file).ok().filter(is_same_build)?;
            Some(Self::of(&elf, &path))
        });
        separate.or_else(|| Some(Self::of(&elf, path)))
    }

    fn of(elf: &Elf, path: &Path) -> Self {
        let symbols = elf.symbols().chain(elf.dynamic_symbols());
        let functions = symbols.filter(|it| it.kind() == SymbolKind::Text && it.size() > 0);
        let mut functions = Vec::from_iter(functions.filter_map(|it| {
            Some((
                it.address()..it.address().saturating_add(it.size()),
                it.name().ok()?.into(),
            ))
        }));
        functions.sort_by_key(|(addresses, _)| addresses.start);
        let dwarf = elf
            .has_debug_symbols()
            .then(|| Loader::new(path).ok())
            .flatten();
        Self { dwarf, functions }
    }

    /// The frames at `address`, from the innermost inlined one. There is at least one.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        let mut frames = Vec::new();
        let mut found = self
            .dwarf
            .as_ref()
            .and_then(|dwarf| dwarf.find_frames(address).ok());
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
        outermost.symbol = outermost.symbol.or_else(|| self.function(address));
        frames.push(outermost);
        frames
    }

    fn function(&self, address: u64) -> Option<String> {
        let after = self
            .functions
            .partition_point(|(addresses, _)| addresses.start <= address);
        let (addresses, name) = self.functions[..after].last()?;
        addresses.contains(&address).then(|| name.clone())
    }
}

/// A recording may name any path, and opening a pipe would wait for ever.
fn read(path: &Path) -> Option<ReadCache<File>> {
    path.is_file()
        .then(|| File::open(path).ok())?
        .map(ReadCache::new)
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
