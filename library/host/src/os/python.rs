//! The frames of a CPython interpreter that has called us.
//!
//! A thread's own frames stand still while it is in a call, with one exception: at exit the main
//! thread frees those of the others. So a thread that has released the interpreter's lock reads
//! through the kernel, where freed memory gives an error and not a fault.

use std::ffi::c_int;
use std::hash::{Hash, Hasher};
use wavemeter_recording::cpython::{Interpreter, Memory, RawFrame};

const PAGE: u64 = 4096;

/// One thread's view of the interpreter.
pub struct Python {
    interpreter: Interpreter,
    is_main_thread: bool,
    is_running: unsafe extern "C" fn() -> c_int,
    own_state: unsafe extern "C" fn() -> u64,
    /// Equal to `own_state` while this thread holds the interpreter's lock.
    active_state: unsafe extern "C" fn() -> u64,
    frames: Vec<RawFrame>,
    checked: Checked,
}

impl Python {
    /// `None` if the process has no Python, or one whose layout we do not know.
    pub fn find() -> Option<Self> {
        // SAFETY: each symbol has the type that CPython documents.
        unsafe {
            let interpreter = Interpreter::find(&mut Direct, |name| super::global_symbol(name))?;
            let active_state = match interpreter.minor {
                ..13 => c"_PyThreadState_UncheckedGet",
                _ => c"PyThreadState_GetUnchecked",
            };
            Some(Self {
                interpreter,
                is_main_thread: super::thread_id() == std::process::id(),
                is_running: super::global_symbol(c"Py_IsInitialized")?,
                own_state: super::global_symbol(c"PyGILState_GetThisThreadState")?,
                active_state: super::global_symbol(active_state)?,
                frames: Vec::new(),
                checked: Checked::default(),
            })
        }
    }

    /// Finds the calling thread's frames, and hashes the place that they stand for.
    pub fn look(&mut self, hasher: &mut impl Hasher) {
        self.frames.clear();
        // SAFETY: these may be called at any time and without the lock.
        let (state, is_safe) = unsafe {
            if (self.is_running)() == 0 {
                return;
            }
            let state = (self.own_state)();
            (state, self.is_main_thread || state == (self.active_state)())
        };
        if state == 0 {
            return;
        }
        if is_safe {
            (self.interpreter).frames(&mut Direct, state, &mut self.frames);
            // The address of a code object may have been that of another, so its contents count.
            for frame in &self.frames {
                hasher.write_u32(frame.instruction);
                self.interpreter.hash_code(&mut Direct, frame.code, hasher);
            }
        } else {
            // Reading the contents would take several system calls a frame.
            self.checked.bytes.clear();
            (self.interpreter).frames(&mut self.checked, state, &mut self.frames);
            self.frames.hash(hasher);
        }
        self.checked.is_needed = !is_safe;
    }

    /// The file, function and line of the frames from the last [`Self::look`], innermost first.
    pub fn places(&mut self) -> impl Iterator<Item = (String, String, u32)> {
        let (interpreter, checked) = (&self.interpreter, &mut self.checked);
        self.frames.iter().filter_map(move |frame| {
            let code = match checked.is_needed {
                true => interpreter.code(checked, frame.code),
                false => interpreter.code(&mut Direct, frame.code),
            }?;
            let line = interpreter.line(&code, frame.instruction);
            Some((code.file, code.function, line))
        })
    }
}

/// For objects that the interpreter keeps alive while we read them.
struct Direct;

impl Memory for Direct {
    #[inline(always)]
    fn bytes(&mut self, address: u64, length: usize) -> Option<&[u8]> {
        let start = std::ptr::with_exposed_provenance(address as usize);
        // SAFETY: as the module says; the interpreter's version is checked before its layout is used.
        Some(unsafe { std::slice::from_raw_parts(start, length) })
    }
}

/// Has the kernel copy whole pages, since a thread's frames mostly lie side by side.
#[derive(Default)]
struct Checked {
    is_needed: bool,
    start: u64,
    bytes: Vec<u8>,
}

impl Memory for Checked {
    fn bytes(&mut self, address: u64, length: usize) -> Option<&[u8]> {
        let end = address.checked_add(length as u64)?;
        if address < self.start || end - self.start > self.bytes.len() as u64 {
            self.start = address / PAGE * PAGE;
            let iov_len = (end.checked_next_multiple_of(PAGE)? - self.start) as usize;
            self.bytes.resize(iov_len, 0);
            let source = std::ptr::without_provenance_mut(self.start as usize);
            let [to, from] = [self.bytes.as_mut_ptr().cast(), source]
                .map(|iov_base| libc::iovec { iov_base, iov_len });
            // SAFETY: it writes only to our buffer, which has that length.
            let read = unsafe {
                let errno = *libc::__errno_location();
                let read = libc::process_vm_readv(super::thread_id() as _, &to, 1, &from, 1, 0);
                *libc::__errno_location() = errno;
                read
            };
            self.bytes.truncate(read.max(0) as usize);
        }
        (self.bytes).get((address - self.start) as usize..(end - self.start) as usize)
    }
}
