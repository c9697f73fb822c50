//! Living in someone else's process: starting late, failing softly, `fork` and exit.
//!
//! The library is preloaded into every child of the profiled command, shells included, so it has
//! no constructor. Nothing happens until an entry point calls [`start`].

mod loaded;
mod pause;
mod per_process;

pub use loaded::{Loaded, next_definition};
pub use pause::{paused, set_paused, was_paused_at};
pub use per_process::PerProcess;
pub use wavemeter_recording::say;

use parking_lot::Mutex;
use std::cell::Cell;
use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::JoinHandle;
use wavemeter_recording::folder::OUTPUT_VARIABLE;
use wavemeter_recording::plan::{PLAN_VARIABLE, Plan};
use wavemeter_recording::{Fact, Recorder};

/// What a part of the library does at the turning points of the process. Register with
/// `inventory::submit!(Hooks { exit: ..., ..Hooks::NONE })`. Their order is unspecified.
pub struct Hooks {
    /// At a normal exit, while the runtimes still work, and before plugins finish.
    pub exit: fn(),
    /// After every `exit` hook, for what those may depend on.
    pub exit_last: fn(),
    /// In the child of a `fork`. Take no lock: abandon state instead, see [`PerProcess`].
    pub fork_child: fn(),
    pub pause_changed: fn(paused: bool),
}

impl Hooks {
    pub const NONE: Hooks = Hooks {
        exit: || {},
        exit_last: || {},
        fork_child: || {},
        pause_changed: |_| {},
    };
}

inventory::collect!(Hooks);

static INSTALLED: AtomicBool = AtomicBool::new(false);
static EXITED: AtomicBool = AtomicBool::new(false);
static STARTED: PerProcess<()> = PerProcess::new();
static RECORDER: PerProcess<Option<Recorder>> = PerProcess::new();
static PLAN: PerProcess<Option<Plan>> = PerProcess::new();
static WARNED: PerProcess<Mutex<BTreeSet<String>>> = PerProcess::new();

thread_local! {
    static THREAD_ID: Cell<u32> = const { Cell::new(0) };
}

/// The kernel's id of the calling thread, without a system call.
#[inline]
pub fn thread_id() -> u32 {
    THREAD_ID.with(|id| {
        if id.get() == 0 {
            // SAFETY: it has no preconditions.
            id.set(unsafe { libc::gettid() } as u32);
        }
        id.get()
    })
}

/// The one panic shell: every `extern "C"` function runs its body in it.
#[inline]
pub fn guard<R>(fallback: R, body: impl FnOnce() -> R) -> R {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        report_panic(&*panic);
        fallback
    })
}

#[cold]
fn report_panic(panic: &(dyn std::any::Any + Send)) {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or(panic.downcast_ref::<&str>().copied());
    let text = text.unwrap_or("no message");
    let _ = catch_unwind(|| {
        warn(format!(
            "internal error ({text}); results may be incomplete. Please report this as a bug."
        ));
    });
}

/// Starts a thread with every signal blocked, so that the program's signals stay its own.
pub fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> std::io::Result<JoinHandle<()>> {
    // SAFETY: the sets are plain data, and the caller's mask is put back.
    unsafe {
        let (mut all, mut own) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut own);
        let thread = std::thread::Builder::new().name(name.into());
        let spawned = thread.spawn(|| guard((), body));
        libc::pthread_sigmask(libc::SIG_SETMASK, &own, std::ptr::null_mut());
        spawned
    }
}

/// Wakes the library and loads the plugins. Call it when the program first uses a GPU API.
#[inline]
pub fn start() {
    install();
    crate::plugins::load();
}

#[inline]
fn install() {
    STARTED.get_or_init(|| {
        if INSTALLED.swap(true, Relaxed) {
            return;
        }
        pause::read_environment();
        // This hook belongs to our copy of std, not the program's. `guard` does the talking.
        if std::env::var_os("RUST_BACKTRACE").is_none() && !cfg!(test) {
            std::panic::set_hook(Box::new(|_| {}));
        }
        // SAFETY: the handler stays loaded, as the library cannot be unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(on_fork_child)) };
        exit_before_runtimes();
    });
}

/// Puts our exit hooks ahead of every static destructor that exists by now.
///
/// Exit handlers run newest first, and a runtime registers its destructors as it initialises. So
/// call this once more when it has, say at the first queue. The hooks still run only once.
pub fn exit_before_runtimes() {
    // SAFETY: the handler stays loaded, as the library cannot be unloaded.
    unsafe { libc::atexit(on_exit) };
}

extern "C" fn on_exit() {
    if !EXITED.swap(true, Relaxed) {
        each_hook(|hooks| (hooks.exit)());
        each_hook(|hooks| (hooks.exit_last)());
        guard((), crate::plugins::finish);
        if let Some(Some(recorder)) = RECORDER.get() {
            guard((), || recorder.finish());
        }
    }
}

extern "C" fn on_fork_child() {
    THREAD_ID.set(0);
    STARTED.forget();
    RECORDER.forget();
    pause::fork_child();
    WARNED.forget();
    if PLAN.get().is_none() {
        PLAN.forget();
    }
    each_hook(|hooks| (hooks.fork_child)());
}

fn each_hook(call: impl Fn(&Hooks)) {
    for hooks in inventory::iter::<Hooks> {
        guard((), || call(hooks));
    }
}

/// This process's recording, created on first use. `None` when nothing is being recorded.
#[inline]
pub fn recorder() -> Option<&'static Recorder> {
    RECORDER.get_or_init(create_recorder).as_ref()
}

#[cold]
fn create_recorder() -> Option<Recorder> {
    install();
    let folder = std::env::var_os(OUTPUT_VARIABLE).filter(|folder| !folder.is_empty())?;
    let recorder = Recorder::create(folder.as_ref())
        .inspect_err(|error| {
            say(&format!(
                "this process is not recorded: cannot create a file in {} ({error}). \
                 Choose a writable folder with free space.",
                folder.display()
            ));
        })
        .ok()?;
    if paused() {
        recorder.pause(true, 0);
    }
    Some(recorder)
}

/// The counters to collect on each dispatch, if any were asked for.
pub fn plan() -> Option<&'static Plan> {
    let read = || {
        let path = std::env::var_os(PLAN_VARIABLE).filter(|path| !path.is_empty())?;
        let plan = std::fs::read(&path)
            .map_err(|error| error.to_string())
            .and_then(|bytes| Plan::from_bytes(&bytes).map_err(|error| error.to_string()));
        plan.inspect_err(|error| {
            warn(format!(
                "no counters are collected: cannot read the plan {} ({error}). \
                 Unset {PLAN_VARIABLE}, or start the program with `wavemeter run --pmc`.",
                path.display()
            ));
        })
        .ok()
    };
    PLAN.get_or_init(read).as_ref()
}

/// Says `text` once per process, on stderr and in the recording. Give the cause and the remedy.
pub fn warn(text: impl AsRef<str>) {
    if record_warning(text.as_ref()) {
        say(text.as_ref());
    }
}

/// Like [`warn`], for a device that will have no counter values. Reports then seek no other cause.
pub fn warn_cannot_count(text: String) {
    recorder().inspect(|recorder| recorder.note(Fact::CountersRefused));
    warn(text);
}

/// Like [`warn`], for the failure of a call that the program made: each one gets its line.
pub fn warn_each_time(text: &str) {
    record_warning(text);
    say(text);
}

/// Whether the text is new.
fn record_warning(text: &str) -> bool {
    install();
    let is_new = WARNED
        .get_or_init(Mutex::default)
        .lock()
        .insert(text.to_owned());
    if let Some(recorder) = recorder().filter(|_| is_new) {
        recorder.warning(text);
    }
    is_new
}
