//! One process's code and memory, which turn a thread's registers into its frames.

use crate::blocked::Task;
use crate::budget::Budget;
use crate::code::{Code, Files};
use crate::memory::Remote;
use crate::python::{Python, Unknown};
use crate::unwind::{Registers, Stack};
use crate::{Frame, MS, Note, Writer};
use wavemeter_recording::cpython::Memory;

const MAX_NATIVE_FRAMES: usize = 128;
/// The list of mappings is read again after three times as long as the process has run, up to this. That
/// finds a library which has taken the addresses of another.
const LONGEST_RELOAD_NS: u64 = 2000 * MS;
/// A return address outside all known code may be garbage, so it causes a reload only this often.
const DOUBTFUL_RELOAD_NS: u64 = 50 * MS;

pub const UNREADABLE: &str = "host samples lack blocked threads' stacks and Python's frames, as \
    the program's memory may not be read. Set kernel.yama.ptrace_scope to 1 or lower, or give the \
    container --cap-add SYS_PTRACE";
const UNKNOWN_PYTHON: &str = "call sites and host samples have no Python lines: only CPython 3.10 \
    to 3.15 can be read, and not its free-threaded builds";

/// What all processes share.
pub struct Shared {
    pub files: Files,
    pub writer: Writer,
    pub budget: Budget,
    pub interval: u64,
    /// The interval was asked for whatever it costs, so no thread is spared.
    pub is_fixed: bool,
    /// How many more threads may have a ring.
    pub spare_rings: usize,
    pub is_perf_refused: bool,
}

pub struct Process {
    pid: u32,
    code: Code,
    pub memory: Remote,
    python: Option<Python>,
    found: u64,
    loaded: u64,
}

impl Process {
    pub fn new(pid: u32, now: u64) -> Self {
        Self {
            pid,
            code: Code::default(),
            memory: Remote::default(),
            python: None,
            found: now,
            loaded: 0,
        }
    }

    pub fn has_python(&self) -> bool {
        self.python.is_some()
    }

    pub fn note(&self, text: &str, shared: &mut Shared) {
        let (pid, text) = (Some(self.pid), text.into());
        shared.writer.note(Note { pid, text });
    }

    fn load(&mut self, task: &Task, now: u64, shared: &mut Shared) {
        self.loaded = now;
        // The main thread may have ended, and its files are then empty.
        self.code = Code::read(task.thread).unwrap_or_default();
        if self.memory.open(task.thread).is_err() && task.letter().is_some() {
            self.note(UNREADABLE, shared);
        }
        // An `exec` takes the interpreter away, or moves it.
        let (code, files) = (&mut self.code, &mut shared.files);
        self.python.take_if(|python| {
            let file = code
                .at(python.evaluator.start)
                .map(|it| it.file(task.thread, files).0);
            file.is_none_or(|file| file.module != python.module)
        });
        if self.python.is_none() {
            match Python::find(task.thread, code, files, &mut self.memory) {
                Some(Ok(python)) => self.python = Some(python),
                Some(Err(Unknown)) => self.note(UNKNOWN_PYTHON, shared),
                None => {}
            }
        }
    }

    /// A thread's frames, innermost first. Python's take the place of the interpreter's own.
    pub fn frames(
        &mut self,
        task: &Task,
        native: Option<(Registers, &[u8])>,
        now: u64,
        shared: &mut Shared,
    ) -> Vec<Frame> {
        // Unknown code may be that of a new interpreter.
        if native.is_some_and(|(at, _)| self.code.at(at.instruction).is_none()) && self.loaded < now
        {
            self.load(task, now, shared);
        }
        let script = self.script(task, now, shared);
        let has_script = !script.is_empty();
        let native = native.map(|(at, copy)| self.unwind(task, at, copy, has_script, now, shared));
        native.into_iter().flatten().chain(script).collect()
    }

    /// Only Python's frames.
    fn script(&mut self, task: &Task, now: u64, shared: &mut Shared) -> Vec<Frame> {
        self.memory.forget();
        let age = self.loaded.saturating_sub(self.found);
        if now - self.loaded > (3 * age).clamp(10 * MS, LONGEST_RELOAD_NS) {
            self.load(task, now, shared);
        }
        if let Some(python) = &self.python
            && self.memory.word(python.runtime).is_none()
        {
            self.load(task, now, shared);
        }
        let python = self.python.as_mut();
        let script = python.map(|it| it.frames(task.thread, now, &mut self.memory));
        script.unwrap_or_default()
    }

    /// The address of the C library's `sched_yield`.
    pub fn yield_function(&mut self, task: &Task, shared: &mut Shared) -> Option<u64> {
        let library = self.code.0.iter_mut().find(|mapping| {
            let name = mapping.path().file_name().unwrap_or_default();
            matches!(
                name.as_encoded_bytes(),
                [b'l', b'i', b'b', b'c', b'.' | b'-', ..]
            )
        });
        let (file, bias) = library?.file(task.thread, &mut shared.files);
        Some(file.export(b"sched_yield")?.start.wrapping_add(bias))
    }

    fn unwind(
        &mut self,
        task: &Task,
        mut at: Registers,
        copy: &[u8],
        has_script: bool,
        now: u64,
        shared: &mut Shared,
    ) -> Vec<Frame> {
        let (mut frames, copied_from) = (Vec::new(), at.stack);
        while frames.len() < MAX_NATIVE_FRAMES {
            let python = self.python.as_ref().filter(|_| has_script);
            if python.is_some_and(|it| it.evaluator.contains(&at.instruction)) {
                return frames;
            }
            if self.code.at(at.instruction).is_none() && now - self.loaded > DOUBTFUL_RELOAD_NS {
                self.load(task, now, shared);
            }
            let Some(mapping) = self.code.at(at.instruction) else {
                break;
            };
            let (file, bias) = mapping.file(task.thread, &mut shared.files);
            let address = at.instruction.wrapping_sub(bias);
            let module = file.module.clone();
            frames.push(Frame::Native { module, address });
            let mut stack = Stack {
                copy,
                copied_from,
                memory: &mut self.memory,
            };
            match stack.step(at, file.rule(address), &mut self.code) {
                Some(caller) => at = caller,
                None => break,
            }
        }
        // The thread was in a part of the evaluator that the compiler has moved elsewhere.
        if let Some(python) = self.python.as_ref().filter(|_| has_script) {
            let is_pythons = |frame: &Frame| matches!(frame, Frame::Native { module, .. } if *module == python.module);
            frames.truncate(frames.iter().position(is_pythons).unwrap_or(frames.len()));
        }
        frames
    }
}
