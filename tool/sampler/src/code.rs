//! Which file each address of a process's code comes from.

use crate::elf::Elf;
use rustc_hash::FxHashMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

const MAX_FILES: usize = 4096;

/// The files that any process has had, by their device, inode and path. Each is read only once.
#[derive(Default)]
pub struct Files(FxHashMap<Vec<u8>, Rc<Elf>>);

pub struct Mapping {
    addresses: Range<u64>,
    offset: u64,
    /// The rest of its line in `maps`.
    identity: Vec<u8>,
    /// Once it has been needed: the file, and what to add to an address in it.
    file: Option<(Rc<Elf>, u64)>,
}

impl Mapping {
    /// Empty for code that was generated at run time.
    pub fn path(&self) -> &Path {
        let path = self.identity.splitn(3, |byte| *byte == b' ').nth(2);
        Path::new(OsStr::from_bytes(
            path.unwrap_or_default().trim_ascii_start(),
        ))
    }

    pub fn file(&mut self, pid: u32, files: &mut Files) -> (Rc<Elf>, u64) {
        if let Some(known) = &self.file {
            return known.clone();
        }
        if files.0.len() == MAX_FILES {
            files.0.clear();
        }
        let file = files.0.entry(self.identity.clone()).or_insert_with(|| {
            let path = self.path();
            // A process in a container has its own root.
            let reach = match path.strip_prefix("/") {
                Ok(_) if path.exists() => path.into(),
                Ok(inner) => Path::new(&format!("/proc/{pid}/root")).join(inner),
                Err(_) => PathBuf::new(),
            };
            Rc::new(Elf::open(path, reach))
        });
        let Range { start, end } = self.addresses;
        let offsets = self.offset..self.offset.saturating_add(end - start);
        let bias = start.wrapping_sub(file.address_of(offsets));
        self.file.insert((file.clone(), bias)).clone()
    }
}

/// The executable mappings of a process, in order of address.
#[derive(Default)]
pub struct Code(pub Vec<Mapping>);

impl Code {
    pub fn read(pid: u32) -> std::io::Result<Self> {
        let text = std::fs::read(format!("/proc/{pid}/maps"))?;
        let text = String::from_utf8_lossy(&text);
        let executable = text.lines().filter_map(|line| {
            let (addresses, rest) = line.split_once(' ')?;
            (rest.as_bytes().get(2) == Some(&b'x')).then_some(())?;
            let (start, end) = addresses.split_once('-')?;
            let (offset, identity) = rest.get(5..)?.split_once(' ')?;
            let [start, end, offset] =
                [start, end, offset].map(|it| u64::from_str_radix(it, 16).ok());
            Some(Mapping {
                addresses: start?..end?.max(start?),
                offset: offset?,
                identity: identity.into(),
                file: None,
            })
        });
        Ok(Self(executable.collect()))
    }

    pub fn at(&mut self, address: u64) -> Option<&mut Mapping> {
        let after = self.0.partition_point(|it| it.addresses.start <= address);
        (self.0[..after].last_mut()).filter(|it| it.addresses.contains(&address))
    }
}
