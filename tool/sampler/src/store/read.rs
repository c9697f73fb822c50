//! Reads a file of samples. No length or number in it is trusted.

use super::{
    Frame, MAGIC, MAX_BYTES, MAX_DEPTH, Note, Record, Sample, StackId, StoredFrame, VERSION,
};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use wavemeter_recording::Module;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a file of host samples")]
    Foreign,
    #[error("it has version {0} of the format; read it with a later release of wavemeter")]
    Later(u32),
}

/// All that a file holds.
#[derive(Debug, Default)]
pub struct Samples {
    pub machine: String,
    /// In the order in which they were stored, which is nearly that of their times.
    pub samples: Vec<Sample>,
    pub notes: Vec<Note>,
    /// A record made no sense. It and the rest are left out.
    pub is_damaged: bool,
    stacks: Vec<Stack>,
}

#[derive(Debug)]
struct Stack {
    frame: Frame,
    caller: StackId,
    depth: usize,
}

/// What records refer to by number.
#[derive(Default)]
struct Tables {
    modules: Vec<Arc<Module>>,
    names: Vec<Arc<str>>,
    threads: Vec<(u32, u32)>,
    time: u64,
}

impl Samples {
    pub fn read(path: &Path) -> Result<Self, ReadError> {
        // Opening a pipe would wait for ever.
        if !path.metadata()?.is_file() {
            return Err(ReadError::Foreign);
        }
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
        Self::parse(&bytes)
    }

    pub fn parse(bytes: &[u8]) -> Result<Self, ReadError> {
        let mut all = Self::default();
        if bytes.is_empty() {
            return Ok(all);
        }
        let head = bytes
            .strip_prefix(MAGIC)
            .and_then(<[u8]>::split_first_chunk);
        let (version, mut rest) = head.ok_or(ReadError::Foreign)?;
        let version = u32::from_le_bytes(*version);
        if version > VERSION {
            return Err(ReadError::Later(version));
        }
        let mut tables = Tables::default();
        while let Ok((record, after)) = postcard::take_from_bytes::<&[u8]>(rest) {
            if all.add(record, &mut tables).is_none() {
                all.is_damaged = true;
                break;
            }
            rest = after;
        }
        Ok(all)
    }

    fn add(&mut self, record: &[u8], tables: &mut Tables) -> Option<()> {
        match postcard::from_bytes(record).ok()? {
            Record::Machine(name) => self.machine = name.into(),
            Record::Note(note) => self.notes.push(note.into_owned()),
            Record::Module(module) => tables.modules.push(module.into_owned().into()),
            Record::Name(name) => tables.names.push(name.into()),
            Record::Thread { pid, thread } => tables.threads.push((pid, thread)),
            Record::Stack(caller, frame) => {
                let name = |id: u32| tables.names.get(id as usize).cloned();
                let frame = match frame {
                    StoredFrame::Native { module, address } => Frame::Native {
                        module: tables.modules.get(module as usize)?.clone(),
                        address,
                    },
                    StoredFrame::Script {
                        file,
                        function,
                        line,
                    } => Frame::Script {
                        file: name(file)?,
                        function: name(function)?,
                        line,
                    },
                };
                let depth = self.depth(caller).filter(|it| *it < MAX_DEPTH)? + 1;
                self.stacks.push(Stack {
                    frame,
                    caller,
                    depth,
                });
            }
            Record::Sample {
                thread,
                step,
                ns,
                state,
                is_steady,
                stack,
            } => {
                let (pid, thread) = *tables.threads.get(thread as usize)?;
                self.depth(stack)?;
                tables.time = tables.time.wrapping_add_signed(step);
                self.samples.push(Sample {
                    pid,
                    thread,
                    time: tables.time,
                    ns,
                    state,
                    is_steady,
                    stack,
                });
            }
            Record::Later => {}
        }
        Some(())
    }

    fn stack(&self, id: StackId) -> Option<&Stack> {
        self.stacks.get(id.0.checked_sub(1)? as usize)
    }

    /// `None` for a stack that has not been defined.
    fn depth(&self, id: StackId) -> Option<usize> {
        match id {
            StackId(0) => Some(0),
            id => Some(self.stack(id)?.depth),
        }
    }

    /// The frames of a stack, innermost first.
    pub fn frames(&self, id: StackId) -> impl Iterator<Item = &Frame> {
        std::iter::successors(self.stack(id), |it| self.stack(it.caller)).map(|it| &it.frame)
    }
}
