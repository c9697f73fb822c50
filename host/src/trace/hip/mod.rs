//! HIP tracing, through the tracer callback of the runtime that the process has loaded.
//!
//! - HIP initialises HSA inside its first call and looks for a tracer only afterwards, so attaching
//!   from the HSA tool's entry point misses nothing, not even that call.
//! - HIP reports a command only when it has finished, and often much later. But each command's
//!   constructor asks whether its operation is traced, on the calling thread and inside the API
//!   call. That question opens the command's entry in the ledger (`call`), and the record that
//!   carries the call's id closes it (`ledger`).
//! - The runtime has room for one callback. We hold it and pass everything on to a tool that wants
//!   it too (`guest`).

mod api;
mod call;
mod drain;
mod guest;
mod ids;
mod ledger;
mod pending;
mod runtime;

use crate::os::{Loaded, guard};
use crate::session::plugins::activity;
use crate::session::{self, Hooks, warn};
use api::Role;
use runtime::Runtime;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use wavemeter_activity::{DOMAIN_HIP_API, DOMAIN_HIP_OPS, Op};
use wavemeter_recording::Fact;

const LIBRARY: &str = "libamdhip64";
const ACCEPT: c_int = 0;
const DECLINE: c_int = -1;
/// In place of a record's address, HIP 7.2 passes this to promise that a record will come.
const PROMISE: usize = 1;

/// `Some(None)` when a runtime was found but cannot be traced.
static RUNTIME: OnceLock<Option<Runtime>> = OnceLock::new();
static RECORDING: AtomicBool = AtomicBool::new(false);

inventory::submit!(Hooks {
    exit: drain::at_exit,
    fork_child: ledger::forget,
    ..Hooks::NONE
});

/// Starts tracing the HIP runtime, if one is loaded. It may be called any number of times.
pub fn attach() {
    if RUNTIME.get().is_some() {
        return;
    }
    let loaded = Loaded::named(LIBRARY);
    let [library, others @ ..] = loaded.as_slice() else {
        return;
    };
    session::start();
    RECORDING.store(session::recorder().is_some(), Relaxed);
    RUNTIME.get_or_init(|| {
        let runtime = Runtime::open(library);
        let fact = match &runtime {
            Ok(runtime) => {
                guest::take_slot(library, runtime.register);
                Fact::HipAttached
            }
            Err(missing) => {
                warn(format!(
                    "HIP is not traced: {} lacks {missing:?}. Use HIP 5.3 or later.",
                    library.path.display()
                ));
                Fact::HipRefused
            }
        };
        session::recorder().inspect(|recorder| recorder.note(fact));
        for other in others {
            warn(format!(
                "two HIP runtimes are loaded; {} is traced and {} is not. Load only one.",
                library.path.display(),
                other.path.display()
            ));
        }
        runtime.ok()
    });
}

/// For a program that loads this library by hand, after HIP has started.
#[unsafe(no_mangle)]
extern "C" fn wavemeter_attach() {
    guard((), attach);
}

#[inline]
fn runtime() -> Option<&'static Runtime> {
    RUNTIME.get()?.as_ref()
}

#[inline]
fn tracing() -> bool {
    RECORDING.load(Relaxed) || Op::ALL.iter().any(|&op| activity().has_subscriber(op))
}

/// Called some ten times for each launch, so the common answers come first and cost no call.
unsafe extern "C" fn tracer(domain: u32, op: u32, data: *mut c_void) -> c_int {
    // SAFETY: the runtime passes what each domain calls for, valid for the duration of the call.
    guard(DECLINE, || unsafe {
        match (domain, data.is_null()) {
            (DOMAIN_HIP_API, false) if !is_trivial(op) && tracing() => call::begin(op, data),
            // Yes to every operation: the runtime delivers copies only while dispatches are enabled.
            (DOMAIN_HIP_OPS, true) if tracing() => {
                call::asked_about(op);
                ACCEPT
            }
            (DOMAIN_HIP_OPS, false) if data.addr() == PROMISE => {
                guest::promise(op, data);
                ACCEPT
            }
            (DOMAIN_HIP_OPS, false) => {
                ledger::deliver(&*data.cast());
                ACCEPT
            }
            _ => guest::call(domain, op, data),
        }
    })
}

/// With a guest, even these go through `call`, which keeps nested calls from it.
#[inline]
fn is_trivial(api: u32) -> bool {
    let layout = runtime().and_then(Runtime::layout);
    layout.is_some_and(|layout| layout.api(api).role == Role::Trivial) && !guest::is_present()
}
