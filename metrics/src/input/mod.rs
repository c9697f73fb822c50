//! The files that users already have: rocprof's and rocprofv3's text input, YAML and JSON jobs,
//! and counter definitions.
//!
//! Spelling is forgiven (encodings, line ends, tabs, the case of keys); meaning is never guessed.
//! A line or key that we do not understand is an error with its file and line.

mod definitions;
mod document;
mod filter;
mod jobs;
mod text;

pub use definitions::{ExtraCounter, parse_definitions};
pub use filter::{check_regex, parse_iterations};

use crate::error::{Error, Location};
use crate::planner::{Job, Request};
use std::io::Read;
use std::path::Path;

/// Bytes of one file. ROCm's own definitions take a fifteenth of this.
pub const MAX_FILE_SIZE: usize = 4 << 20;
/// Counter names in one input file.
pub const MAX_NAMES: usize = 4096;

/// What an input file asks for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Input {
    pub jobs: Vec<Job>,
    pub output_directory: Option<String>,
    pub output_file: Option<String>,
    pub output_formats: Vec<String>,
    pub selected_regions: bool,
    /// Settings that were understood and have no effect.
    pub notes: Vec<String>,
}

/// The contents of a file for [`parse_input`] or [`parse_definitions`], which enforce the limit.
pub fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_SIZE as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::new(format_args!("cannot read {}: {error}", path.display())))?;
    Ok(bytes)
}

/// Reads any kind of input file. Its content tells which, whatever `file` is called.
pub fn parse_input(file: &str, bytes: &[u8]) -> Result<Input, Error> {
    let source = Source::decode(file, bytes)?;
    let first = source
        .text
        .lines()
        .map(str::trim)
        .find(|l| !l.is_empty() && !l.starts_with('#'));
    let Some(first) = first.map(str::to_lowercase) else {
        return Err(Error::new(format_args!(
            "{file} asks for nothing; expected a line such as `pmc: SQ_WAVES`"
        )));
    };
    let extension = Path::new(file).extension().map(|e| e.to_ascii_lowercase());
    let is_document = ["{", "[", "---", "%yaml", "jobs", "\"jobs"]
        .iter()
        .any(|s| first.starts_with(s))
        || (extension.is_some_and(|e| e == "json" || e == "yaml" || e == "yml")
            && !first.starts_with("pmc"));
    let input = if is_document {
        jobs::parse(&source)?
    } else {
        text::parse(&source)?
    };
    match input
        .jobs
        .iter()
        .flat_map(|job| &job.sets)
        .flatten()
        .nth(MAX_NAMES)
    {
        Some(extra) => Err(Error::at(
            extra.location.clone(),
            format_args!("more than {MAX_NAMES} counters"),
        )),
        None => Ok(input),
    }
}

/// The counter names in `text`, which spaces, commas or semicolons separate.
pub fn requests(text: &str, location: Option<&Location>) -> Vec<Request> {
    let request = |name: &str| Request {
        name: name.into(),
        location: location.cloned(),
    };
    words(text).map(request).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || c == ',' || c == ';');
    words
        .map(|word| word.trim_matches(['"', '\'']))
        .filter(|word| !word.is_empty())
}

/// A file as text with `\n` line ends.
struct Source {
    start: Location,
    text: String,
}

impl Source {
    fn decode(file: &str, bytes: &[u8]) -> Result<Self, Error> {
        if bytes.len() > MAX_FILE_SIZE {
            let limit = MAX_FILE_SIZE >> 20;
            return Err(Error::new(format_args!(
                "{file} is larger than {limit} MiB"
            )));
        }
        let utf16 = |unit: fn([u8; 2]) -> u16| {
            let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
            String::from_utf16_lossy(&units)
        };
        // Without a byte order mark, the first character gives UTF-16 away: it is ASCII.
        let text = match bytes {
            [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(u16::from_le_bytes),
            [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(u16::from_be_bytes),
            // Bytes of another encoding do no harm in comments, and are refused in filters.
            _ => String::from_utf8_lossy(bytes).into_owned(),
        };
        let text = text
            .trim_end_matches('\x1a')
            .replace("\r\n", "\n")
            .replace('\r', "\n");
        let text = text.replace('\u{feff}', "").replace('\u{a0}', " ");
        let source = Self {
            start: Location {
                file: file.into(),
                line: 1,
            },
            text,
        };
        match source.text.lines().position(|line| line.contains('\0')) {
            Some(index) => Err(Error::at(source.line(index + 1), "this is not a text file")),
            None => Ok(source),
        }
    }

    fn line(&self, line: usize) -> Location {
        Location {
            line,
            ..self.start.clone()
        }
    }
}
