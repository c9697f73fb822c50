//! The thread that waits for a captured launch's memory, and writes it to the staging directory.

use super::Shadow;
use super::regions::Refusal;
use crate::os::{self, ThreadClock, guard};
use memmap2::MmapMut;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use std::{fs, iter};
use wavemeter_capture::staging::{ANSWER, Answer, LAUNCH, Staged};
use wavemeter_capture::{Value, npy};
use wavemeter_locks::{Mutex, rank};
use wavemeter_opencl::sys::CL_COMPLETE;
use wavemeter_opencl::{Owned, Status, kind};

/// How long a program that exits without waiting for the launch is held back for it.
const PATIENCE_AT_EXIT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Writer {
    thread: Mutex<rank::Shadows, Option<JoinHandle<()>>>,
    exit_began: OnceLock<Instant>,
}

impl Writer {
    pub fn finish(&self) {
        self.exit_began.get_or_init(Instant::now);
        let thread = self.thread.lock().take();
        thread.map(JoinHandle::join);
    }

    fn must_give_up(&self) -> bool {
        let is_late = |began: &Instant| began.elapsed() > PATIENCE_AT_EXIT;
        self.exit_began.get().is_some_and(is_late) || os::outlived_the_program()
    }
}

/// Host memory for each region, and the events of the commands around it. Dropping it leaks both:
/// reads may still be writing to the memory, and PoCL 3 aborts when an event that nobody holds fails.
pub struct Snapshot(ManuallyDrop<(Vec<MmapMut>, Vec<Owned<kind::Event>>)>);

impl Snapshot {
    pub fn new(sizes: &[usize]) -> Result<Self, Refusal> {
        let parts = sizes.iter().map(|size| MmapMut::map_anon(*size));
        let parts = parts.collect::<io::Result<_>>();
        let parts = parts.map_err(|_| "the host has no memory left for a copy of its arguments")?;
        Ok(Self(ManuallyDrop::new((parts, Vec::new()))))
    }

    pub fn part(&mut self, region: usize) -> &mut [u8] {
        &mut self.0.0[region]
    }

    pub fn hold(&mut self, event: &Owned<kind::Event>) {
        self.0.1.push(event.clone());
    }
}

/// A launch that has been enqueued with all its reads.
pub struct InFlight {
    pub staged: Staged,
    pub before: Snapshot,
    pub after: Snapshot,
    /// The process's SVM allocations, in order of address.
    pub svm: Vec<Range<usize>>,
    pub kernel: Owned<kind::Event>,
    pub outputs_read: Owned<kind::Event>,
    /// The clock of the thread that enqueued it, and what that showed then.
    pub enqueuer: Option<(ThreadClock, u64)>,
}

impl Shadow {
    /// Completes the user event `written` in the end, whatever becomes of the launch.
    pub(super) fn write_later(
        &'static self,
        launch: InFlight,
        written: Owned<kind::Event>,
    ) -> Result<(), Refusal> {
        let runtime = wavemeter_opencl::next();
        let thread = os::spawn("wavemeter-save", move || {
            let _chosen = runtime.choose();
            guard((), || {
                let name = launch.staged.capture.kernel.clone();
                if let Some(directory) = self.claim() {
                    let saved = launch.save(&directory, &self.writer);
                    answer(&directory, &name, saved);
                }
            });
            _ = written.get().set_status(CL_COMPLETE);
        });
        let thread = thread.map_err(|error| Refusal(format!("cannot start a thread: {error}")))?;
        *self.writer.thread.lock() = Some(thread);
        Ok(())
    }

    pub(super) fn refuse(&self, kernel: &str, cause: Refusal) {
        if let Some(directory) = self.claim() {
            answer(&directory, kernel, Err(cause));
        }
    }

    /// Of all the program's processes, only the first to ask gets the directory.
    fn claim(&self) -> Option<PathBuf> {
        let directory = self.staging.as_ref()?.join(LAUNCH);
        fs::create_dir(&directory).ok().map(|()| directory)
    }
}

fn answer(directory: &Path, kernel: &str, saved: Result<Staged, Refusal>) {
    let answer: Answer = saved.map_err(|Refusal(cause)| format!("{kernel}: {cause}"));
    if answer.is_err() {
        // On a full disk, this makes room for the answer.
        let files = directory.read_dir().into_iter().flatten().flatten();
        files.for_each(|file| _ = fs::remove_file(file.path()));
    }
    // The command reports a missing or partial answer.
    _ = fs::write(
        directory.join(ANSWER),
        serde_json::to_vec(&answer).unwrap_or_default(),
    );
}

impl InFlight {
    fn save(mut self, directory: &Path, writer: &Writer) -> Result<Staged, Refusal> {
        // Runtimes do not call back for a command that fails, and a wait could not be ended at exit.
        loop {
            match self.outputs_read.get().status()? {
                CL_COMPLETE => break,
                error @ ..0 => Err(Refusal(format!("the launch failed with {}", Status(error))))?,
                _ if writer.must_give_up() => Err("the program ended before the launch did")?,
                _ => std::thread::sleep(Duration::from_millis(1)),
            }
        }
        let computed = self
            .enqueuer
            .and_then(|(clock, then)| clock.ns()?.checked_sub(then));
        self.staged.computed_ns = computed.unwrap_or(0);
        let began = Instant::now();
        let [before, after] = [self.before, self.after].map(|it| ManuallyDrop::into_inner(it.0).0);
        let capture = &mut self.staged.capture;
        let values = capture.arguments.iter().filter_map(|it| match &it.value {
            Value::Bytes { bytes } => Some(&bytes[..]),
            _ => None,
        });
        let memory = before.iter().chain(&after).map(|part| &part[..]);
        if values.chain(memory).any(|it| points_into(it, &self.svm)) {
            return Err(
                "its data holds SVM pointers, which mean nothing in another process".into(),
            );
        }
        let write = |name: &str, bytes: &[u8]| {
            let mut file = fs::File::create(directory.join(name))?;
            file.write_all(&npy::header(npy::BYTES, bytes.len()))?;
            file.write_all(bytes)
        };
        for (memory, (before, after)) in iter::zip(&mut capture.memory, iter::zip(before, after)) {
            memory.after.take_if(|_| *before == *after);
            let written = write(&memory.before, &before);
            let written = written.and(memory.after.as_ref().map_or(Ok(()), |it| write(it, &after)));
            written.map_err(|error| Refusal(format!("cannot write its memory: {error}")))?;
        }
        let kernel = self.kernel.get();
        let times = kernel.start_ns().ok().zip(kernel.end_ns().ok());
        capture.original_ns = times.and_then(|(start, end)| end.checked_sub(start));
        self.staged.delay_ns = began.elapsed().as_nanos() as u64;
        Ok(self.staged)
    }
}

/// Whether an aligned word of `bytes` is an address in one of the sorted `allocations`.
fn points_into(bytes: &[u8], allocations: &[Range<usize>]) -> bool {
    let is_inside = |address: usize| {
        let at = allocations.partition_point(|allocation| allocation.end <= address);
        allocations.get(at).is_some_and(|it| it.contains(&address))
    };
    let mut words = bytes.as_chunks().0.iter();
    !allocations.is_empty() && words.any(|word| is_inside(usize::from_ne_bytes(*word)))
}
