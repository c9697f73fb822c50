//! The Python frames of another process's threads.

use crate::code::{Code, Files};
use crate::memory::Remote;
use crate::{Frame, MS};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ffi::CStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use wavemeter_recording::Module;
use wavemeter_recording::cpython::{CodeObject, Interpreter, Memory, RawFrame};

/// Where glibc keeps the kernel's id of a thread, from its `pthread_t`.
const THREAD_ID: u64 = 0x2d0;
const NEXT_THREAD: u64 = 8;
const MAX_THREADS: usize = 1024;
const MAX_CODE_OBJECTS: usize = 8192;
/// A thread that has no frames is looked for in the interpreter's list at most this often.
const RELIST_NS: u64 = 20 * MS;
/// A thread may leave a frame while it is read. So often, its frames are then read again.
const RETRIES: usize = 3;

pub struct Python {
    interpreter: Interpreter,
    /// The executable or library that the interpreter is in.
    pub module: Arc<Module>,
    /// The function that runs Python frames, as addresses in the process.
    pub evaluator: Range<u64>,
    pub runtime: u64,
    /// The state of each thread, with its `pthread_t`.
    threads: FxHashMap<u32, (u64, u64)>,
    listed: u64,
    /// The frames that each thread last had, from the outermost.
    latest: FxHashMap<u32, Vec<(RawFrame, Option<Frame>)>>,
    codes: FxHashMap<u64, Known>,
    names: FxHashSet<Arc<str>>,
    raw: Vec<RawFrame>,
}

struct Known {
    header: [u64; 4],
    code: CodeObject,
    names: [Arc<str>; 2],
    /// The frame that it last gave. Outer frames stay at one instruction for long.
    latest: (u32, u32),
}

/// There is an interpreter, but of a release or a build whose layout we do not know.
pub struct Unknown;

impl Python {
    /// Looks in the executable, and in a library that an executable may embed.
    pub fn find(
        pid: u32,
        code: &mut Code,
        files: &mut Files,
        memory: &mut Remote,
    ) -> Option<Result<Self, Unknown>> {
        let executable = std::fs::read_link(format!("/proc/{pid}/exe")).ok()?;
        let mut candidates = code.0.iter_mut().filter(|mapping| {
            let name = mapping.path().file_name().unwrap_or_default();
            name.as_bytes().starts_with(b"libpython") || mapping.path() == executable
        });
        let (file, bias, evaluator) = candidates.find_map(|mapping| {
            let (file, bias) = mapping.file(pid, files);
            let evaluator = file.export(b"_PyEval_EvalFrameDefault")?;
            Some((file, bias, evaluator))
        })?;
        let symbol = |name: &CStr| Some(file.export(name.to_bytes())?.start.wrapping_add(bias));
        let Some((interpreter, runtime)) =
            Interpreter::find(memory, symbol).zip(symbol(c"_PyRuntime"))
        else {
            // Until the library is relocated, no object has a type. Its place depends on the build.
            let (code_type, type_type) = (symbol(c"PyCode_Type")?, symbol(c"PyType_Type"));
            let mut types = [8, 24]
                .map(|field| memory.follow(code_type, field))
                .into_iter();
            return types.any(|it| it == type_type).then_some(Err(Unknown));
        };
        Some(Ok(Self {
            interpreter,
            module: file.module.clone(),
            evaluator: evaluator.start.wrapping_add(bias)..evaluator.end.wrapping_add(bias),
            runtime,
            threads: FxHashMap::default(),
            listed: 0,
            latest: FxHashMap::default(),
            codes: FxHashMap::default(),
            names: FxHashSet::default(),
            raw: Vec::new(),
        }))
    }

    /// Where a thread's state has its `pthread_t`.
    fn pthread_field(&self) -> u64 {
        match self.interpreter.minor {
            10 | 15 => 176,
            12 => 136,
            _ => 152,
        }
    }

    fn list_threads(&mut self, memory: &mut Remote) -> Option<()> {
        // From 3.13 on, the runtime's state begins with a table of offsets. It has the main
        // interpreter just after the head of the list of them.
        let (main, threads) = match self.interpreter.minor {
            10 => (40, 8),
            11 => (48, 16),
            12 => (48, 72),
            _ => (
                memory.follow(self.runtime, 40)?.wrapping_add(8),
                memory.follow(self.runtime, 72)?,
            ),
        };
        self.threads.clear();
        let interpreter = memory.follow(self.runtime, main)?;
        let mut state = memory.follow(interpreter, threads)?;
        for _ in 0..MAX_THREADS {
            if let Some(pthread) = memory.follow(state, self.pthread_field())
                && let Some(thread) = memory.half_word(pthread.wrapping_add(THREAD_ID))
            {
                // A new thread's state has its parent's id at first, and comes earlier in the list.
                self.threads.insert(thread, (state, pthread));
            }
            state = memory.follow(state, NEXT_THREAD)?;
        }
        Some(())
    }

    fn read_raw(&mut self, thread: u32, memory: &mut Remote) {
        self.raw.clear();
        if let Some(&(state, pthread)) = self.threads.get(&thread)
            && memory.follow(state, self.pthread_field()) == Some(pthread)
        {
            self.interpreter.frames(memory, state, &mut self.raw);
        }
    }

    /// The frames of a thread, innermost first.
    pub fn frames(&mut self, thread: u32, now: u64, memory: &mut Remote) -> Vec<Frame> {
        self.read_raw(thread, memory);
        if self.raw.is_empty() && now.saturating_sub(self.listed) > RELIST_NS {
            self.listed = now;
            self.list_threads(memory);
            self.latest.retain(|it, _| self.threads.contains_key(it));
            self.read_raw(thread, memory);
        }
        let mut frames = self.latest.remove(&thread).unwrap_or_default();
        for _ in 0..RETRIES {
            // A chain that was torn does not end where the thread began.
            let root = self.raw.last().map(|it| it.code);
            if frames.first().is_none_or(|it| Some(it.0.code) == root) {
                break;
            }
            memory.forget();
            self.read_raw(thread, memory);
        }
        // To name a frame takes a read of its own, and the outer ones seldom change.
        let raw = std::mem::take(&mut self.raw);
        let pairs = frames.iter().zip(raw.iter().rev());
        frames.truncate(pairs.take_while(|(old, new)| old.0 == **new).count());
        let changed = raw.iter().rev().skip(frames.len());
        frames.extend(changed.map(|it| (*it, self.frame(*it, memory))));
        self.raw = raw;
        let named = frames.iter().rev().filter_map(|it| it.1.clone()).collect();
        if !frames.is_empty() {
            self.latest.insert(thread, frames);
        }
        named
    }

    fn frame(&mut self, raw: RawFrame, memory: &mut Remote) -> Option<Frame> {
        let header = self.interpreter.header(memory, raw.code)?;
        if self
            .codes
            .get(&raw.code)
            .is_none_or(|it| it.header != header)
        {
            if self.codes.len().max(self.names.len()) >= MAX_CODE_OBJECTS {
                self.codes.clear();
                self.names.clear();
            }
            let code = self.interpreter.code(memory, raw.code)?;
            let names = [&code.file, &code.function].map(|name| {
                let name = self
                    .names
                    .get(name.as_str())
                    .cloned()
                    .unwrap_or(name.as_str().into());
                self.names.insert(name.clone());
                name
            });
            let known = Known {
                header,
                code,
                names,
                latest: (u32::MAX, 0),
            };
            self.codes.insert(raw.code, known);
        }
        let known = self.codes.get_mut(&raw.code)?;
        if known.latest.0 != raw.instruction {
            let line = self.interpreter.line(&known.code, raw.instruction);
            known.latest = (raw.instruction, line);
        }
        let [file, function] = known.names.clone();
        Some(Frame::Script {
            file,
            function,
            line: known.latest.1,
        })
    }
}
