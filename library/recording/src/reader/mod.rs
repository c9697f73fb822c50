//! Reads one process's file, a chunk at a time.
//!
//! A file may be cut anywhere, damaged, or still being written. The reader gives the records that
//! are whole and says in [`Damage`] what else it met; it trusts no length or id.

mod chunks;
mod definitions;
mod descriptors;
mod event;
mod payload;
mod shapes;
mod timeline;

pub use definitions::Definitions;
pub use event::{Annotation, Entry, Extent, Outcome};
pub use timeline::Timeline;

use crate::format::{self, WORD, chunk, header};
use crate::{Edge, Fact, HostTime};
use chunks::Chunks;
use std::io::{self, Read, Seek};

/// Why a file cannot be read at all.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it ends before its header does; the disk was full, or it was cut short")]
    NoHeader,
    #[error("it is not a wavemeter recording")]
    NotARecording,
    #[error(
        "it has format version {0}, and this release reads up to version {supported}; upgrade wavemeter",
        supported = format::VERSION
    )]
    Version(u32),
}

/// The counts that a process keeps at the start of its file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Header {
    facts: u64,
    pub dropped_commands: u64,
    pub dropped_dispatches: u64,
    /// Names, annotations and other records that the ledger does not count.
    pub dropped_other: u64,
    /// The `errno` of the first failure to grow the file.
    pub error: Option<i32>,
    /// How many commands the program enqueued, as its threads counted them apart from the records.
    /// `None` if they did not. A thread that was in a call at the end may be one behind its
    /// records, and a file that is both unfinished and cut may be further behind.
    pub enqueued: Option<u64>,
    /// If old records were written over: all that ended after this time is still there.
    /// [`Definitions::discarded`] has the totals of the commands that are not.
    pub kept_from: Option<HostTime>,
    /// The length in bytes that the file was to stay within.
    pub size_limit: Option<u64>,
}

impl Header {
    pub fn has(&self, fact: Fact) -> bool {
        self.facts >> fact as u32 & 1 == 1
    }
}

/// What could not be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Damage {
    /// How much shorter the file is than its writer made it.
    pub missing_bytes: u64,
    /// Chunks and records that make no sense.
    pub corrupt: u64,
    /// Chunks and records of types that a later release defined.
    pub unknown: u64,
}

/// An opened file: all its definitions, and its events on request.
pub struct Reader<R> {
    pub header: Header,
    pub definitions: Definitions,
    pub events: Events<R>,
}

impl<R: Read + Seek> Reader<R> {
    pub fn new(mut source: R) -> Result<Self, ReadError> {
        let length = source.seek(io::SeekFrom::End(0))?;
        source.rewind()?;
        let mut bytes = Vec::new();
        (&mut source)
            .take((header::WORDS * WORD) as u64)
            .read_to_end(&mut bytes)?;
        let magic = &bytes[..bytes.len().min(WORD)];
        if magic.iter().all(|byte| *byte == 0) {
            return Err(ReadError::NoHeader);
        }
        if !format::MAGIC.to_le_bytes().starts_with(magic) {
            return Err(ReadError::NotARecording);
        }
        if bytes.len() < header::WORDS * WORD {
            return Err(ReadError::NoHeader);
        }
        let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
        let (version, header_words) = format::split(word(header::VERSION));
        if !(1..=format::VERSION).contains(&version) {
            return Err(ReadError::Version(version));
        }
        let mut header = Header {
            facts: word(header::FACTS),
            dropped_commands: word(header::DROPPED_COMMANDS),
            dropped_dispatches: word(header::DROPPED_DISPATCHES),
            dropped_other: word(header::DROPPED_OTHER),
            error: Some(word(header::ERROR) as i32).filter(|code| *code != 0),
            enqueued: word(header::ENQUEUED).checked_sub(1),
            kept_from: Some(HostTime(word(header::KEPT_FROM))).filter(|time| time.0 != 0),
            size_limit: Some(word(header::SIZE_LIMIT)).filter(|bytes| *bytes != 0),
        };
        let mut damage = Damage {
            missing_bytes: word(header::LENGTH).saturating_sub(length),
            ..Damage::default()
        };
        let first = u64::from(header_words) * WORD as u64;
        let mut chunks = Chunks::new(source, first..length.min(word(header::LENGTH)));
        let mut definitions = Definitions::default();
        definitions.version = version;
        // Lanes grow independently, so a definition may lie after the event that uses it.
        while chunks.advance(chunk::DEFINITIONS, &mut damage)? {
            while let Some(record) = chunks.next_record(&mut damage) {
                definitions
                    .add(&record)
                    .unwrap_or_else(|why| why.count(&mut damage));
            }
        }
        chunks.rewind();
        if header.kept_from.is_some() {
            chunks.sort_by_age()?;
        }
        // The threads' own counts are the newer, but damage may have taken some of them.
        header.enqueued = match (damage.missing_bytes, damage.corrupt) {
            (0, 0) if header.dropped_other == 0 => definitions.enqueued,
            _ => header.enqueued.max(definitions.enqueued),
        };
        Ok(Self {
            header,
            definitions,
            events: Events {
                chunks,
                damage,
                edges: Vec::new(),
            },
        })
    }
}

/// The events of a file. Those of one thread come in the order in which they began.
pub struct Events<R> {
    chunks: Chunks<R>,
    damage: Damage,
    /// Those of the latest record.
    edges: Vec<Edge>,
}

impl<R: Read + Seek> Events<R> {
    /// Passes over the chunks in which everything had ended before `time`, without reading them.
    /// Earlier records may still be given, from the other chunks.
    pub fn skip_before(&mut self, time: HostTime) {
        self.chunks.closed_from = time.0;
    }

    /// Calls `visit` with each record of the next chunk. Returns false when there is none left.
    pub fn next_entries<E: From<io::Error>>(
        &mut self,
        definitions: &Definitions,
        mut visit: impl FnMut(Entry<'_>) -> Result<(), E>,
    ) -> Result<bool, E> {
        // The walk for definitions has counted the damage between chunks already.
        if !self.chunks.advance(chunk::EVENTS, &mut Damage::default())? {
            return Ok(false);
        }
        while let Some(record) = self.chunks.next_record(&mut self.damage) {
            if event::is_command(&record) {
                visit(event::decode_command(&record, definitions, &mut self.edges))?;
                continue;
            }
            match event::decode_other(&record, &mut self.edges) {
                Ok(Some(entry)) => visit(entry)?,
                Ok(None) => {}
                Err(why) => why.count(&mut self.damage),
            }
        }
        Ok(true)
    }

    /// How many bytes of the file lie behind us.
    pub fn position(&self) -> u64 {
        self.chunks.position()
    }

    /// Complete once every chunk has been visited.
    pub fn damage(&self) -> Damage {
        self.damage
    }
}

/// Why a record was passed over.
enum Unreadable {
    Corrupt,
    Unknown,
}

impl Unreadable {
    fn count(self, damage: &mut Damage) {
        match self {
            Self::Corrupt => damage.corrupt += 1,
            Self::Unknown => damage.unknown += 1,
        }
    }
}
