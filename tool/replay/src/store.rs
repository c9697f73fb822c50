//! A capture on disk.
//!
//! ```text
//! capture.json         the launch
//! kernel.cl, *.h       copies of the sources, for the user to edit
//! original/            the sources, IL or binary as they were captured
//! NAME.npy             memory before the launch, and NAME.after.npy if the launch changed it
//! ```

use anyhow::{Context, Result, anyhow, bail, ensure};
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use wavemeter_capture::{Capture, Language, Program, Storage, VERSION, Value, npy};

pub const MANIFEST: &str = "capture.json";
pub const ORIGINAL: &str = "original";
/// Far more than a launch's description needs, so that a wrong file is refused quickly.
const LARGEST_MANIFEST: u64 = 16 << 20;

pub struct Stored {
    /// Absolute.
    pub directory: PathBuf,
    pub capture: Capture,
}

/// Reads `capture.json`, and checks everything that replay would otherwise have to trust.
pub fn parse(json: &[u8]) -> Result<Capture> {
    #[derive(serde::Deserialize)]
    struct Head {
        version: u32,
    }
    let json = without_bom(json);
    let damaged = |cause: anyhow::Error| anyhow!("{MANIFEST} is damaged ({cause}); capture again");
    let Head { version } = serde_json::from_slice(json).map_err(|it| damaged(it.into()))?;
    ensure!(
        version <= VERSION,
        "it has version {version} of the capture format, and this wavemeter reads up to \
         {VERSION}; use a newer wavemeter"
    );
    let capture = serde_json::from_slice(json).map_err(|it| damaged(it.into()))?;
    validate(&capture).map_err(damaged)?;
    Ok(capture)
}

pub fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

fn validate(capture: &Capture) -> Result<()> {
    let dimensions = capture.global.len();
    let is_size = |sizes: &Vec<usize>| {
        let items = sizes.iter().copied().try_fold(1, usize::checked_mul);
        sizes.len() == dimensions && items.is_some_and(|items| items > 0)
    };
    ensure!(
        (1..=3).contains(&dimensions)
            && capture.offset.len() == dimensions
            && is_size(&capture.global)
            && capture.group.iter().all(is_size),
        "its sizes do not describe a launch"
    );
    let program = &capture.program;
    ensure!(
        program.units.len() == 1 || program.units.len() > 1 && program.link_options.is_some(),
        "its program cannot be built"
    );
    let memory_files = capture
        .memory
        .iter()
        .flat_map(|it| it.after.iter().chain([&it.before]));
    for name in program_files(program).chain(memory_files) {
        ensure!(is_plain_name(name), "{name:?} is not a file of the capture");
    }
    for memory in &capture.memory {
        let element = npy::element_size(&memory.element);
        let fits_image = match memory.storage {
            Storage::Image(image) => image.size() == Some(memory.size),
            _ => true,
        };
        ensure!(
            (1..1 << 48).contains(&memory.size)
                && element.is_some_and(|size| memory.size % size == 0)
                && fits_image,
            "the size or type of {} is impossible",
            memory.before
        );
    }
    for (position, argument) in capture.arguments.iter().enumerate() {
        if let Value::Memory {
            memory,
            offset,
            size,
        } = argument.value
        {
            let bounds = capture.memory.get(memory).zip(offset.checked_add(size));
            let is_inside = bounds.is_some_and(|(memory, end)| end <= memory.size);
            ensure!(is_inside, "argument {position} lies outside its memory");
        }
    }
    Ok(())
}

/// Whether it names a file in a directory, and needs no quoting anywhere.
fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && name == plain_name(name)
}

pub fn plain_name(name: &str) -> String {
    let plain = |(at, c): (usize, char)| match c {
        '.' | '-' if at > 0 => c,
        _ if c.is_ascii_alphanumeric() => c,
        _ => '_',
    };
    name.chars().enumerate().take(120).map(plain).collect()
}

fn program_files(program: &Program) -> impl Iterator<Item = &String> {
    (program.units.iter().map(|unit| &unit.file)).chain(&program.headers)
}

/// The files of `program` that are text.
pub fn sources(program: &Program) -> impl Iterator<Item = &String> {
    let units = program
        .units
        .iter()
        .filter(|unit| unit.language == Language::Source);
    units.map(|unit| &unit.file).chain(&program.headers)
}

impl Stored {
    /// Opens a capture, and checks that none of its files has changed.
    pub fn open(directory: &Path) -> Result<Self> {
        let verified = Self::open_unverified(directory).and_then(|stored| {
            let stored_sums = &stored.capture.checksums;
            for (file, sum) in stored.checksums()? {
                ensure!(
                    stored_sums.get(&file) == Some(&sum),
                    "{file} is damaged or was edited; copy it or capture again. Only the sources \
                     beside {MANIFEST} may be edited"
                );
            }
            Ok(stored)
        });
        verified.with_context(|| format!("cannot replay {}", directory.display()))
    }

    pub(crate) fn open_unverified(directory: &Path) -> Result<Self> {
        let path = directory.join(MANIFEST);
        if !path.is_file() {
            bail!(
                "it is not a directory with a {MANIFEST}; make a capture with `wavemeter capture \
                 -- PROGRAM`"
            );
        }
        let mut json = Vec::new();
        File::open(path)?
            .take(LARGEST_MANIFEST)
            .read_to_end(&mut json)?;
        Ok(Self {
            capture: parse(&json)?,
            directory: std::path::absolute(directory)?,
        })
    }

    pub(crate) fn write_manifest(&self) -> Result<()> {
        let json = serde_json::to_string_pretty(&self.capture)? + "\n";
        Ok(fs::write(self.directory.join(MANIFEST), json)?)
    }

    /// Of the files that replay relies on, as they are now.
    pub(crate) fn checksums(&self) -> Result<Vec<(String, u32)>> {
        let originals = program_files(&self.capture.program).map(|it| format!("{ORIGINAL}/{it}"));
        let memory = self.capture.memory.iter();
        let memory = memory.flat_map(|it| it.after.iter().chain([&it.before]).cloned());
        let checksum = |name: String| {
            let mut file = BufReader::with_capacity(1 << 20, self.open_file(&name)?);
            let mut hasher = crc32fast::Hasher::new();
            while let bytes @ [_, ..] = file.fill_buf()? {
                let length = bytes.len();
                hasher.update(bytes);
                file.consume(length);
            }
            Ok((name, hasher.finalize()))
        };
        originals.chain(memory).map(checksum).collect()
    }

    fn open_file(&self, name: &str) -> Result<File> {
        let path = self.directory.join(name);
        // Opening a pipe would wait for ever.
        ensure!(
            path.is_file(),
            "{name} is missing; copy the whole capture, or capture again"
        );
        File::open(path).with_context(|| format!("cannot read {name}"))
    }

    /// The `size` bytes of a memory file.
    pub(crate) fn read_memory(&self, name: &str, size: usize) -> Result<Vec<u8>> {
        let mut file = self.open_file(name)?;
        ensure!(
            file.metadata()?.len() == (npy::HEADER_SIZE + size) as u64,
            "{name} does not have the size that {MANIFEST} gives; capture again"
        );
        file.seek(SeekFrom::Start(npy::HEADER_SIZE as u64))?;
        let mut bytes = vec![0; size];
        file.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    pub(crate) fn originals(&self) -> PathBuf {
        self.directory.join(ORIGINAL)
    }

    /// The sources that the user has changed.
    pub(crate) fn edited(&self) -> Vec<&str> {
        let is_edited = |name: &&String| {
            let copy = self.directory.join(name);
            copy.is_file() && fs::read(copy).ok() != fs::read(self.originals().join(name)).ok()
        };
        let edited = sources(&self.capture.program).filter(is_edited);
        edited.map(String::as_str).collect()
    }

    /// What messages call an entry of the capture's memory.
    pub(crate) fn memory_name(&self, memory: usize) -> &str {
        self.capture.memory[memory].before.trim_end_matches(".npy")
    }

    /// The file to edit, if the kernel has source.
    pub fn editable(&self) -> Option<&str> {
        let unit = &self.capture.program.units[0];
        (unit.language == Language::Source).then_some(&unit.file)
    }
}
