//! What sampling needs from an executable or shared library: its identity, its rules for
//! unwinding, and where a Python interpreter keeps its state.
//!
//! The file is read and never mapped, so that one which is overwritten cannot kill the launcher.

use gimli::{BaseAddresses, CfaRule, EhFrame, EhFrameOffset, LittleEndian, RegisterRule};
use gimli::{UnwindContext, UnwindSection, X86_64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, Sym};
use object::{LittleEndian as Le, ReadCache, elf};
use rustc_hash::FxHashMap;
use std::cell::{OnceCell, RefCell};
use std::collections::hash_map::Entry;
use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use wavemeter_recording::Module;

/// How their names begin.
const WANTED_EXPORTS: [&str; 3] = ["Py", "_Py", "sched_yield"];
const MAX_RULES: usize = 16 << 10;
const BLOCK: u64 = 2048;
const MAX_BLOCKS: usize = 256;
/// No function's rules are longer.
const MAX_READ: u64 = 1 << 20;
/// How `.eh_frame_hdr` begins when its table has pairs of 32-bit offsets, as every linker's has.
const TABLE_HEAD: [u8; 4] = [1, 0x1b, 3, 0x3b];

/// Where a function's caller has its stack pointer, just above the return address.
#[derive(Clone, Copy)]
pub enum Caller {
    FromStackPointer(i64),
    FromFramePointer(i64),
    /// In the word at this distance from the frame pointer, as when gcc realigns the stack.
    Stored(i64),
    Unknown,
    /// The thread began here.
    None,
}

#[derive(Clone, Copy)]
pub struct Rule {
    pub caller: Caller,
    /// Where the caller's frame pointer was saved, from the caller's stack pointer.
    pub frame_pointer: Option<i64>,
    /// How far the address lies from the start of its function.
    pub into_function: u64,
}

pub struct Elf {
    pub module: Arc<Module>,
    /// Valid in our own view of the file system.
    path: PathBuf,
    /// The addresses that come from the file, and where in it they begin.
    segments: Vec<(Range<u64>, u64)>,
    table_at: Range<u64>,
    /// What has been read of the file, by its offset in blocks.
    blocks: RefCell<FxHashMap<u64, Vec<u8>>>,
    rules: RefCell<FxHashMap<u64, Option<Rule>>>,
    exports: OnceCell<FxHashMap<Vec<u8>, Range<u64>>>,
}

impl Elf {
    /// `path` is the process's name for the file, and `reach` ours. One that cannot be read, such
    /// as the kernel's `[vdso]`, still has a name.
    pub fn open(path: &Path, reach: PathBuf) -> Self {
        let mut module = Module {
            path: path.as_os_str().as_bytes().into(),
            ..Module::default()
        };
        let (mut segments, mut table_at) = (Vec::new(), 0..0);
        let about = reach.metadata().ok().filter(|about| about.is_file());
        let file = about.as_ref().and_then(|_| File::open(&reach).ok());
        if let Some((about, file)) = about.zip(file.map(ReadCache::new))
            && let Ok(elf) = elf::FileHeader64::<Le>::parse(&file)
        {
            module.set_file(&about);
            for header in elf.program_headers(Le, &file).unwrap_or_default() {
                let notes = header.notes(Le, &file).into_iter().flatten().flatten();
                for note in notes.map_while(Result::ok) {
                    if note.name() == elf::ELF_NOTE_GNU && note.n_type(Le) == elf::NT_GNU_BUILD_ID {
                        module.build_id = note.desc().into();
                    }
                }
                let start = header.p_vaddr(Le);
                let addresses = start..start.saturating_add(header.p_filesz(Le));
                match header.p_type(Le) {
                    elf::PT_LOAD => segments.push((addresses, header.p_offset(Le))),
                    elf::PT_GNU_EH_FRAME => table_at = addresses,
                    _ => {}
                }
            }
        }
        Self {
            module: module.into(),
            path: reach,
            segments,
            table_at,
            blocks: RefCell::default(),
            rules: RefCell::default(),
            exports: OnceCell::new(),
        }
    }

    /// The address of what a mapping of `offsets` begins with.
    pub fn address_of(&self, offsets: Range<u64>) -> u64 {
        // A mapping begins on a page, so it may take in the ends of the segments on either side.
        let overlap = |(addresses, start): &&(Range<u64>, u64)| {
            let end = start.saturating_add(addresses.end - addresses.start);
            end.min(offsets.end)
                .saturating_sub(offsets.start.max(*start))
        };
        let segment = self.segments.iter().max_by_key(overlap);
        let shift = segment.map_or(0, |(addresses, start)| addresses.start.wrapping_sub(*start));
        offsets.start.wrapping_add(shift)
    }

    /// `file` is opened if it is needed.
    fn read(&self, file: &mut Option<File>, address: u64, length: u64) -> Option<Vec<u8>> {
        let (addresses, offset) = self.segments.iter().find(|it| it.0.contains(&address))?;
        (length <= MAX_READ.min(addresses.end - address)).then_some(())?;
        let start = offset.checked_add(address - addresses.start)?;
        let (mut blocks, mut bytes) = (self.blocks.borrow_mut(), Vec::new());
        if blocks.len() >= MAX_BLOCKS {
            blocks.clear();
        }
        while let left @ 1.. = length as usize - bytes.len() {
            let at = start.checked_add(bytes.len() as u64)?;
            let block = match blocks.entry(at / BLOCK) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => {
                    *file = file.take().or_else(|| File::open(&self.path).ok());
                    let mut block = vec![0; BLOCK as usize];
                    let count = file.as_ref()?.read_at(&mut block, at / BLOCK * BLOCK);
                    block.truncate(count.ok()?);
                    place.insert(block)
                }
            };
            let rest = block
                .get((at % BLOCK) as usize..)
                .filter(|it| !it.is_empty())?;
            bytes.extend_from_slice(&rest[..left.min(rest.len())]);
        }
        Some(bytes)
    }

    /// The last function that begins at `address` or before it, and its entry in `.eh_frame`.
    fn function_at(&self, file: &mut Option<File>, address: u64) -> Option<[u64; 2]> {
        const HEAD: u64 = 12;
        let Range { start: base, end } = self.table_at;
        let (mut low, mut high, mut found) = (0, (end - base).checked_sub(HEAD)? / 8, None);
        (self.read(file, base, 4)? == TABLE_HEAD).then_some(())?;
        let absolute = |offset| base.wrapping_add_signed(i32::from_le_bytes(offset).into());
        while low < high {
            let middle = low.midpoint(high);
            let pair = self.read(file, base + HEAD + 8 * middle, 8)?;
            match pair.as_chunks().0.first_chunk()?.map(absolute) {
                pair @ [function, _] if function <= address => {
                    (low, found) = (middle + 1, Some(pair))
                }
                _ => high = middle,
            }
        }
        found
    }

    pub fn rule(&self, address: u64) -> Option<Rule> {
        let mut rules = self.rules.borrow_mut();
        if rules.len() == MAX_RULES {
            rules.clear();
        }
        *rules
            .entry(address)
            .or_insert_with(|| self.read_rule(address))
    }

    /// Reads only the function's own entry of `.eh_frame`, which may have 50 MB in all.
    fn read_rule(&self, address: u64) -> Option<Rule> {
        let file = &mut None;
        let [function, entry_at] = self.function_at(file, address)?;
        let number = |bytes: &[u8]| Some(u64::from(u32::from_le_bytes(*bytes.first_chunk()?)));
        let mut whole = |at| {
            let length = number(&self.read(file, at, 4)?)?;
            self.read(file, at, 4 + length)
        };
        let mut entry = whole(entry_at)?;
        // Its second field leads back to a common entry. The two make a section of their own.
        let mut section = whole((entry_at + 4).checked_sub(number(entry.get(4..)?)?)?)?;
        let offset = section.len();
        entry[4..8].copy_from_slice(&(offset as u32 + 4).to_le_bytes());
        section.extend(entry);
        let bases = BaseAddresses::default().set_eh_frame(entry_at.wrapping_sub(offset as u64));
        let frames = EhFrame::new(&section, LittleEndian);
        let entry = frames.fde_from_offset(&bases, EhFrameOffset(offset), EhFrame::cie_from_offset);
        let mut context = UnwindContext::new();
        let row = (entry.ok()?).unwind_info_for_address(&frames, &bases, &mut context, address);
        let row = row.ok()?;
        let caller = match *row.cfa() {
            _ if row.register(X86_64::RA) == Some(RegisterRule::Undefined) => Caller::None,
            CfaRule::RegisterAndOffset { register, offset } => match register {
                X86_64::RSP => Caller::FromStackPointer(offset),
                X86_64::RBP => Caller::FromFramePointer(offset),
                _ => Caller::Unknown,
            },
            CfaRule::Expression(it) => match section.get(it.offset..it.offset + it.length)? {
                // DW_OP_breg6 with a negative offset of one byte, and DW_OP_deref.
                [0x76, offset @ 0x40..0x80, 0x06] => Caller::Stored(i64::from(*offset) - 0x80),
                _ => Caller::Unknown,
            },
        };
        Some(Rule {
            caller,
            frame_pointer: match row.register(X86_64::RBP) {
                Some(RegisterRule::Offset(offset)) => Some(offset),
                _ => None,
            },
            into_function: address - function,
        })
    }

    /// The addresses of an export of Python's, or of `sched_yield`.
    pub fn export(&self, name: &[u8]) -> Option<Range<u64>> {
        let exports = self
            .exports
            .get_or_init(|| self.read_exports().unwrap_or_default());
        exports.get(name).cloned()
    }

    fn read_exports(&self) -> Option<FxHashMap<Vec<u8>, Range<u64>>> {
        (!self.segments.is_empty()).then_some(())?;
        let file = ReadCache::new(File::open(&self.path).ok()?);
        let sections = elf::FileHeader64::<Le>::parse(&file)
            .ok()?
            .sections(Le, &file)
            .ok()?;
        let symbols = sections.symbols(Le, &file, elf::SHT_DYNSYM).ok()?;
        let names = sections.section(symbols.string_section());
        let names = names.ok()?.data(Le, &file).ok()?;
        let defined = symbols.iter().filter(|symbol| !symbol.is_undefined(Le));
        let exports = defined.filter_map(|symbol| {
            let name = names.get(symbol.st_name(Le) as usize..)?;
            let mut wanted = WANTED_EXPORTS.iter();
            wanted.find(|it| name.starts_with(it.as_bytes()))?;
            let name = std::ffi::CStr::from_bytes_until_nul(name).ok()?.to_bytes();
            let start = symbol.st_value(Le);
            Some((name.into(), start..start.saturating_add(symbol.st_size(Le))))
        });
        Some(exports.collect())
    }
}
