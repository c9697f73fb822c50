//! The files that users already have: rocprof's text and XML input, rocprofv3's YAML and JSON
//! jobs, and both tools' counter definitions.
//!
//! Spelling is forgiven (line ends, tabs, the case of keys); meaning is never guessed. A line or
//! key that we do not understand is an error with its file and line, unless it says nothing.

mod definitions;
mod document;
mod filter;
mod installed;
mod jobs;
pub mod options;
mod text;
mod xml;
mod xml_metrics;

pub use definitions::{ExtraCounter, parse_definitions, read_definitions};
pub use filter::{check_regex, parse_iterations};
pub use installed::Installed;

use crate::error::{Error, Location};
use crate::planner::{Job, Request};
use std::io::Read;
use std::path::Path;

/// Bytes of one file. ROCm's own definitions take an eighth of this.
pub const MAX_FILE_SIZE: usize = 4 << 20;
/// Counter names in one input file.
pub const MAX_NAMES: usize = 4096;
const MAX_DEPTH: usize = 32;
/// Different options and values in one input file.
const MAX_FLAGS: usize = 256;

/// The form of an input file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Text,
    Xml,
    /// YAML or JSON.
    Jobs,
}

/// All that an input file says.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InputFile {
    pub kind: Kind,
    pub jobs: Vec<Job>,
    pub output_directory: Option<String>,
    pub output_file: Option<String>,
    pub output_formats: Vec<String>,
    pub selected_regions: bool,
    /// Settings that were understood and have no effect.
    pub notes: Vec<String>,
    /// The flags of `wavemeter run` that its other settings stand for, with values attached.
    pub flags: Vec<String>,
}

impl InputFile {
    /// Reads any kind of input file. Its content tells which, whatever `file` is called.
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Self, Error> {
        let source = Source::decode(file, bytes)?;
        let Some(first) = source.first_line().map(str::to_lowercase) else {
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
        let parsed = match () {
            () if source.is_xml() => text::parse_xml(&source)?,
            () if is_document => jobs::parse(&source)?,
            () => text::parse(&source)?,
        };
        let sets = parsed.jobs.iter().flat_map(|job| &job.sets);
        match sets.flatten().nth(MAX_NAMES) {
            Some(extra) => Err(Error::at(
                extra.location.clone(),
                format_args!("more than {MAX_NAMES} counters"),
            )),
            None => Ok(parsed),
        }
    }

    /// Takes what an option at `location` comes to.
    fn take(
        &mut self,
        outcome: Option<Result<options::Outcome, Error>>,
        location: &Location,
    ) -> Result<(), Error> {
        let here = |problem| Error::at(location.clone(), problem);
        let outcome = outcome.transpose().map_err(|e| here(e.to_string()))?;
        let outcome = outcome.unwrap_or_default();
        if let Some(command) = outcome.command {
            return Err(here(format!("for this, run `wavemeter {command}`")));
        }
        for flag in outcome.flags {
            if self.flags.len() == MAX_FLAGS {
                return Err(here(format!("more than {MAX_FLAGS} options")));
            } else if !self.flags.contains(&flag) {
                self.flags.push(flag);
            }
        }
        // Each job of a file tends to repeat the options of the first.
        let notes = &mut self.notes;
        let notice = outcome.notice;
        let notice = notice.filter(|new| !notes.iter().any(|old| old.ends_with(new)));
        notes.extend(notice.map(|notice| format!("{location}: {notice}")));
        Ok(())
    }
}

/// The contents of a file for [`InputFile::parse`] or [`parse_definitions`], which enforce the limit.
pub fn read(path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_SIZE as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| Error::new(format_args!("cannot read {}: {error}", path.display())))?;
    Ok(bytes)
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
        // UTF-8, or UTF-16 by its byte order mark. Bytes of another encoding do no harm in
        // comments, and are refused in filters.
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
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
            Some(index) => Err(Error::at(
                source.line(index + 1),
                "this is not a text file, or it is UTF-16 with no byte order mark; save it as UTF-8",
            )),
            None => Ok(source),
        }
    }

    /// The first line that is not empty or a comment.
    fn first_line(&self) -> Option<&str> {
        let mut lines = self.text.lines().map(str::trim);
        lines.find(|line| !line.is_empty() && !line.starts_with('#'))
    }

    fn is_xml(&self) -> bool {
        self.first_line().is_some_and(|line| line.starts_with('<'))
    }

    fn line(&self, line: usize) -> Location {
        Location {
            line,
            ..self.start.clone()
        }
    }
}
