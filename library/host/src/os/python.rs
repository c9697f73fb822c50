//! The frames of a CPython interpreter that has called us.
//!
//! They are only read: nothing is allocated in the interpreter and its lock is never taken, so no
//! Python code can run and no thread can be kept waiting. A thread's own frames stand still while
//! it is in a call. The offsets are facts from CPython's headers.

use std::ffi::{CStr, c_char, c_int, c_ulong};

const MAX_FRAMES: usize = 16;

/// Where the fields that we read lie in one minor version.
struct Offsets {
    /// The chain of pointers from a thread's state to its innermost frame.
    innermost: &'static [usize],
    code: usize,
    outer: usize,
    /// The characters of a text that is ASCII, and of one that is not.
    characters: [usize; 2],
}

/// For Python 3.11 to 3.14.
const VERSIONS: [Offsets; 4] = [
    Offsets {
        innermost: &[56, 8],
        code: 32,
        outer: 48,
        characters: [48, 72],
    },
    Offsets {
        innermost: &[56, 0],
        code: 0,
        outer: 8,
        characters: [40, 56],
    },
    Offsets {
        innermost: &[72],
        code: 0,
        outer: 8,
        characters: [40, 56],
    },
    Offsets {
        innermost: &[72],
        code: 0,
        outer: 8,
        characters: [40, 56],
    },
];
const OBJECT_TYPE: usize = 8;
const TYPE_SIZE: usize = 32;
const TYPE_MEMBERS: usize = 240;
const FRAME_INSTRUCTION: usize = 56;
const TEXT_LENGTH: usize = 16;
const TEXT_STATE: usize = 32;

#[repr(C)]
struct Member {
    name: *const c_char,
    kind: c_int,
    offset: usize,
    rest: [usize; 2],
}

pub struct Interpreter {
    offsets: &'static Offsets,
    code_type: usize,
    /// Offsets within a code object.
    file: usize,
    function: usize,
    instructions: usize,
    is_running: unsafe extern "C" fn() -> c_int,
    holds_lock: unsafe extern "C" fn() -> c_int,
    thread_state: unsafe extern "C" fn() -> usize,
    line: unsafe extern "C" fn(code: usize, offset: c_int) -> c_int,
}

/// Valid until the calling thread returns to Python.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    interpreter: &'a Interpreter,
    code: usize,
    instruction: usize,
}

/// # Safety
/// `address` holds a `T`.
unsafe fn read<T: Copy>(address: usize) -> T {
    // SAFETY: the caller's promise.
    unsafe { std::ptr::with_exposed_provenance::<T>(address).read() }
}

impl Interpreter {
    /// `None` if the process has no Python, or one whose layout we do not know.
    pub fn find() -> Option<Self> {
        // SAFETY: each symbol has the type that CPython documents, and its version is checked
        // before any of its private layout is relied on.
        unsafe {
            let version: c_ulong = read(super::global_symbol(c"Py_Version")?);
            let is_release = version >> 24 == 3 && version >> 4 & 0xF == 0xF;
            let minor = (version >> 16 & 0xFF) as usize;
            let offsets = VERSIONS
                .get(minor.checked_sub(11)?)
                .filter(|_| is_release)?;
            let code_type: usize = super::global_symbol(c"PyCode_Type")?;
            // Objects have a longer head in builds without the lock, and in some for debugging.
            if read::<usize>(code_type + OBJECT_TYPE)
                != super::global_symbol::<usize>(c"PyType_Type")?
            {
                return None;
            }
            let members: *const Member = read(code_type + TYPE_MEMBERS);
            let member = |name| {
                let all = (0..).map(|index| &*members.add(index));
                let mut all = all.take_while(|member| !member.name.is_null());
                Some(
                    all.find(|member| CStr::from_ptr(member.name) == name)?
                        .offset,
                )
            };
            Some(Self {
                offsets,
                code_type,
                file: member(c"co_filename")?,
                function: member(c"co_name")?,
                instructions: read(code_type + TYPE_SIZE),
                is_running: super::global_symbol(c"Py_IsInitialized")?,
                holds_lock: super::global_symbol(c"PyGILState_Check")?,
                thread_state: super::global_symbol(c"PyGILState_GetThisThreadState")?,
                line: super::global_symbol(c"PyCode_Addr2Line")?,
            })
        }
    }

    /// The calling thread's frames, innermost first.
    ///
    /// At exit the main thread frees the others' frames, so another thread's are read only while
    /// it holds the interpreter's lock.
    pub fn frames(&self, on_main_thread: bool) -> impl Iterator<Item = Frame<'_>> {
        let offsets = self.offsets;
        // SAFETY: as the module says; each pointer is null or the interpreter's.
        let follow =
            |from: usize, offset: usize| Some(unsafe { read(from + offset) }).filter(|to| *to != 0);
        // SAFETY: these may be called at any time and without the lock.
        let state = unsafe {
            let is_safe = (self.is_running)() != 0 && (on_main_thread || (self.holds_lock)() != 0);
            is_safe
                .then(|| (self.thread_state)())
                .filter(|state| *state != 0)
        };
        let innermost =
            state.and_then(|state| offsets.innermost.iter().copied().try_fold(state, follow));
        let frames = std::iter::successors(innermost, move |frame| follow(*frame, offsets.outer));
        let frames = frames.filter_map(move |frame| {
            // From 3.14 on, the low bits are flags. Frames that enter from C have no code.
            let code = follow(frame, offsets.code)
                .map(|code| code & !3)
                .filter(|code| *code != 0)?;
            (follow(code, OBJECT_TYPE)? == self.code_type).then_some(Frame {
                interpreter: self,
                code,
                instruction: follow(frame, FRAME_INSTRUCTION)?,
            })
        });
        frames.take(MAX_FRAMES)
    }
}

impl Frame<'_> {
    /// Equal for two frames at one place. The address alone could be that of freed code.
    pub fn identity(&self) -> impl std::hash::Hash {
        (
            self.instruction,
            self.text(self.interpreter.file),
            self.text(self.interpreter.function),
        )
    }

    pub fn file(&self) -> String {
        decode(self.text(self.interpreter.file))
    }

    pub fn function(&self) -> String {
        decode(self.text(self.interpreter.function))
    }

    /// 0 if the instruction has none.
    pub fn line(&self) -> u32 {
        let offset = self
            .instruction
            .wrapping_sub(self.code + self.interpreter.instructions);
        // SAFETY: it only reads the code's table of lines.
        unsafe { (self.interpreter.line)(self.code, offset as c_int) }.max(0) as u32
    }

    /// The characters of the code's text at `member`, and how many bytes each has.
    fn text(&self, member: usize) -> (&[u8], usize) {
        // SAFETY: a code object's names are texts that live as long as it does.
        unsafe {
            let text: usize = read(self.code + member);
            let state = usize::from(read::<u8>(text + TEXT_STATE));
            let (width, is_compact, is_ascii) = (state >> 2 & 7, state >> 5 & 1, state >> 6 & 1);
            let start = text + self.interpreter.offsets.characters[1 - is_ascii];
            let bytes = read::<usize>(text + TEXT_LENGTH) * width * is_compact;
            let start = std::ptr::with_exposed_provenance(start);
            (std::slice::from_raw_parts(start, bytes), width.max(1))
        }
    }
}

fn decode((bytes, width): (&[u8], usize)) -> String {
    let point = |unit: &[u8]| {
        unit.iter()
            .rfold(0, |high, low| high << 8 | u32::from(*low))
    };
    let character = |unit| char::from_u32(point(unit)).unwrap_or(char::REPLACEMENT_CHARACTER);
    bytes.chunks(width).map(character).collect()
}
