//! Appends samples to their file, and thins the file when it is full.

use super::{Frame, MAGIC, MAX_BYTES, MAX_DEPTH, Note, Record, Sample, Samples};
use super::{StackId, StoredFrame, VERSION};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use wavemeter_recording::Module;

const MIN_BYTES: u64 = 32 << 10;
/// The last of a disk is left to the program and its recording.
const DISK_RESERVE: u64 = 64 << 20;
const DISK_IS_FULL: &str =
    "host samples end early, as the disk was nearly full; choose another with -d";
const MAX_NOTES: usize = 64;

pub struct Writer {
    file: File,
    written: u64,
    max_bytes: u64,
    encoder: Encoder,
    notes: Vec<Note>,
    /// Since the file was thinned, no sample stands for less than this.
    least_ns: u64,
    random: fastrand::Rng,
}

impl Writer {
    pub fn create(path: &Path, max_bytes: Option<u64>) -> io::Result<Self> {
        let mut options = File::options();
        options.read(true).write(true).create(true).truncate(true);
        Ok(Self {
            file: options.mode(0o600).open(path)?,
            written: 0,
            max_bytes: max_bytes.unwrap_or(MAX_BYTES).clamp(MIN_BYTES, MAX_BYTES),
            encoder: Encoder::new(&[]),
            notes: Vec::new(),
            least_ns: 0,
            random: fastrand::Rng::with_seed(1),
        })
    }

    /// `frames` begin with the innermost, and take the place of the sample's `stack`.
    pub fn add(&mut self, sample: Sample, frames: &[Frame]) {
        if let Some(sample) = thinned(sample, self.least_ns, &mut self.random) {
            self.encoder.sample(sample, frames.iter());
        }
    }

    pub fn note(&mut self, note: Note) {
        if self.notes.len() < MAX_NOTES && !self.notes.contains(&note) {
            self.encoder.record(&Record::Note(Cow::Borrowed(&note)));
            self.notes.push(note);
        }
    }

    /// Sampling more often than this gains nothing.
    pub fn least_ns(&self) -> u64 {
        self.least_ns
    }

    /// Writes what has been added. After an error, the file still has what came before.
    pub fn flush(&mut self) -> io::Result<()> {
        let disk = rustix::fs::fstatvfs(&self.file)?;
        if disk.f_blocks > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < DISK_RESERVE {
            if self.written > 0 {
                let (pid, text, mut bytes) = (None, DISK_IS_FULL.into(), Vec::new());
                append(&mut bytes, &Record::Note(Cow::Owned(Note { pid, text })));
                self.file.write_all_at(&bytes, self.written)?;
            }
            return Err(io::ErrorKind::StorageFull.into());
        }
        if self.written + self.encoder.bytes.len() as u64 > self.max_bytes {
            self.thin()?;
        }
        self.file.write_all_at(&self.encoder.bytes, self.written)?;
        self.written += self.encoder.bytes.len() as u64;
        self.encoder.bytes.clear();
        Ok(())
    }

    /// Starts the file anew with a random part of its samples, and only the stacks that those need.
    fn thin(&mut self) -> io::Result<()> {
        let mut bytes = vec![0; self.written as usize];
        self.file.read_exact_at(&mut bytes, 0)?;
        bytes.append(&mut self.encoder.bytes);
        let mut all = Samples::parse(&bytes).map_err(io::Error::other)?;
        let mut weights = Vec::from_iter(all.samples.iter().map(|it| it.ns));
        weights.sort_unstable();
        self.least_ns = weights.get(weights.len() / 2).copied().unwrap_or(0).max(1);
        loop {
            self.least_ns = self.least_ns.saturating_mul(2);
            let samples = std::mem::take(&mut all.samples).into_iter();
            all.samples
                .extend(samples.filter_map(|it| thinned(it, self.least_ns, &mut self.random)));
            self.encoder = Encoder::new(&self.notes);
            for sample in &all.samples {
                self.encoder.sample(*sample, all.frames(sample.stack));
            }
            let fits = self.encoder.bytes.len() as u64 <= self.max_bytes / 3 * 2;
            if fits || self.least_ns == u64::MAX {
                break;
            }
        }
        self.written = 0;
        self.file.set_len(0)
    }
}

/// Keeps a light sample with a chance in proportion to its weight, which leaves every sum's
/// expected value as it was.
fn thinned(sample: Sample, least_ns: u64, random: &mut fastrand::Rng) -> Option<Sample> {
    if sample.ns >= least_ns {
        return Some(sample);
    }
    (random.u64(..least_ns) < sample.ns).then_some(Sample {
        ns: least_ns,
        is_steady: false,
        ..sample
    })
}

/// Turns samples into records, and defines what they refer to.
#[derive(Default)]
struct Encoder {
    bytes: Vec<u8>,
    modules: Numbered<Module>,
    names: Numbered<str>,
    stacks: FxHashMap<(StackId, StoredFrame), StackId>,
    threads: FxHashMap<(u32, u32), u32>,
    time: u64,
}

/// Numbers shared values by their address, as hashing a path for each frame would be slow. Each is
/// held, so that no other gets its address.
struct Numbered<T: ?Sized>(FxHashMap<usize, (u32, Arc<T>)>);

impl<T: ?Sized> Default for Numbered<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T: ?Sized> Numbered<T> {
    fn number(&mut self, value: &Arc<T>, define: impl FnOnce()) -> u32 {
        let next = self.0.len() as u32;
        let known = self.0.entry(Arc::as_ptr(value).addr()).or_insert_with(|| {
            define();
            (next, value.clone())
        });
        known.0
    }
}

fn append(bytes: &mut Vec<u8>, record: &Record) {
    let record = postcard::to_stdvec(record).and_then(|it| postcard::to_stdvec(&it));
    bytes.extend(record.expect("every record has an encoding"));
}

impl Encoder {
    fn new(notes: &[Note]) -> Self {
        let mut encoder = Self {
            bytes: [&MAGIC[..], &VERSION.to_le_bytes()].concat(),
            ..Self::default()
        };
        encoder.record(&Record::Machine(&wavemeter_recording::host_name()));
        for note in notes {
            encoder.record(&Record::Note(Cow::Borrowed(note)));
        }
        encoder
    }

    fn record(&mut self, record: &Record) {
        append(&mut self.bytes, record);
    }

    fn sample<'a>(&mut self, sample: Sample, frames: impl Iterator<Item = &'a Frame>) {
        let frames = Vec::from_iter(frames.take(MAX_DEPTH));
        let outermost_first = frames.into_iter().rev();
        let stack = outermost_first.fold(StackId(0), |caller, frame| self.stack(caller, frame));
        let (pid, thread, next) = (sample.pid, sample.thread, self.threads.len() as u32);
        let thread = *self.threads.entry((pid, thread)).or_insert_with(|| {
            append(&mut self.bytes, &Record::Thread { pid, thread });
            next
        });
        let before = std::mem::replace(&mut self.time, sample.time);
        self.record(&Record::Sample {
            thread,
            step: sample.time.wrapping_sub(before) as i64,
            ns: sample.ns,
            state: sample.state,
            is_steady: sample.is_steady,
            stack,
        });
    }

    fn stack(&mut self, caller: StackId, frame: &Frame) -> StackId {
        let bytes = &mut self.bytes;
        let frame = match frame {
            Frame::Native { module, address } => StoredFrame::Native {
                module: (self.modules).number(module, || {
                    append(bytes, &Record::Module(Cow::Borrowed(module)));
                }),
                address: *address,
            },
            Frame::Script {
                file,
                function,
                line,
            } => {
                let [file, function] = [file, function]
                    .map(|name| (self.names).number(name, || append(bytes, &Record::Name(name))));
                StoredFrame::Script {
                    file,
                    function,
                    line: *line,
                }
            }
        };
        let next = StackId(self.stacks.len() as u32 + 1);
        *self.stacks.entry((caller, frame)).or_insert_with(|| {
            append(bytes, &Record::Stack(caller, frame));
            next
        })
    }
}
