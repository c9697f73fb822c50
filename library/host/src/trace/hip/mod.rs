//! HIP tracing, through the tracer callback of the runtime that the process has loaded.
//!
//! - HIP initialises HSA inside its first call and looks for a tracer only afterwards, so attaching
//!   from the HSA tool's entry point misses nothing, not even that call.
//! - HIP reports a command only when it has finished, and often much later. But each command's
//!   constructor asks whether its operation is traced, on the calling thread and inside the API
//!   call. That question opens the command's entry in the ledger (`commands`), and the record that
//!   carries the call's id closes it (`ledger`, `graphs`). `reports` has the records come in time.
//! - Each call is timed between two hooks that we give the runtime as it begins (`call`).
//! - The runtime has room for one callback. We hold it and pass everything on to a tool that wants
//!   it too (`other_tool`).

mod allocations;
mod api;
mod arguments;
mod call;
mod collector;
mod commands;
mod compiler;
mod devices;
mod effects;
mod graphs;
mod ids;
mod ledger;
mod memory;
mod other_tool;
mod pending;
mod programs;
mod reports;
mod round_trips;
mod runtime;
mod short;
mod status;
mod streams;
mod waits;

use crate::os::{Loaded, guard, unloads};
use crate::session::{self, CostMeter, Part, Session};
use ledger::Ledger;
use other_tool::OTHER_TOOL;
use pending::Key;
use runtime::Runtime;
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wavemeter_activity::{DOMAIN_HIP_API, DOMAIN_HIP_OPS, RawRecord, Record};
use wavemeter_recording::{DeviceId, Fact};

const LIBRARY: &str = "libamdhip64";
const ACCEPT: c_int = 0;
const DECLINE: c_int = -1;
/// In place of a record's address, HIP 7.2 passes this to promise that a record will come.
const PROMISE: usize = 1;

/// `Some(None)` when a runtime was found but cannot be traced. A forked child keeps it, as it keeps
/// the runtime.
static RUNTIME: OnceLock<Option<Runtime>> = OnceLock::new();

pub struct HipTracer {
    session: &'static Session,
    ledger: Ledger,
    memory: memory::Memory,
    programs: programs::Programs,
    sources: compiler::Sources,
    devices: devices::Devices,
    streams: streams::Streams,
    graphs: graphs::Graphs,
    round_trips: round_trips::RoundTrips,
    gate: reports::Gate,
    collector: collector::Collector,
    meter: &'static CostMeter,
    /// How many libraries had been closed when code was last loaded.
    unloads: AtomicU64,
}

impl Part for HipTracer {
    fn new(session: &'static Session) -> Self {
        Self {
            session,
            ledger: Ledger::new(session),
            memory: Default::default(),
            programs: Default::default(),
            sources: Default::default(),
            devices: devices::Devices::new(session.recorder()),
            streams: Default::default(),
            graphs: Default::default(),
            round_trips: Default::default(),
            gate: Default::default(),
            collector: Default::default(),
            meter: session.cost_meter(DeviceId::default()),
            unloads: AtomicU64::new(0),
        }
    }

    fn exit(&'static self) {
        if OTHER_TOOL.reclaim() {
            self.session.warn(
                "another tool replaced wavemeter's HIP callback, so HIP commands from then on are \
                 missing. Run without that tool, or load it with --plugin.",
            );
        }
        if self.ledger.has_unannounced() || self.devices.known().any(|it| it.is_used.load(Relaxed))
        {
            self.collect_at_exit();
        }
    }
}

impl HipTracer {
    #[inline]
    fn current() -> &'static Self {
        session::current().part()
    }

    /// Whether anybody wants to hear of calls or commands.
    #[inline]
    fn is_on(&self) -> bool {
        self.ledger.ids.recorder.is_some() || self.session.plugins.subscribers.follow_the_program()
    }
}

/// Starts tracing the HIP runtime, if one is loaded. It may be called any number of times.
pub fn attach() {
    if RUNTIME.get().is_some() {
        return;
    }
    let loaded = Loaded::named(LIBRARY);
    let [library, others @ ..] = loaded.as_slice() else {
        return;
    };
    let session = HipTracer::current().session.start();
    RUNTIME.get_or_init(|| {
        let runtime = Runtime::open(library, session.recorder().is_some());
        match &runtime {
            Ok(runtime) => {
                OTHER_TOOL.take_slot(library, runtime.register);
                session.note(Fact::HipAttached);
            }
            Err(missing) => {
                session.warn(format!(
                    "HIP is not traced: {} lacks {missing:?}. Use HIP 5.3 or later.",
                    library.path.display()
                ));
                session.note(Fact::HipRefused);
            }
        }
        for other in others {
            session.warn(format!(
                "two HIP runtimes are loaded; {} is traced and {} is not. Load only one.",
                library.path.display(),
                other.path.display()
            ));
        }
        runtime.ok()
    });
}

/// The new code's stubs may lie where those of a closed library did. HIP tells of no closing, and
/// may unload the old code only later, but it has to load the new before its first launch.
pub fn code_loaded() {
    if let Some(hip) = session::current().existing::<HipTracer>() {
        let unloads = unloads::count();
        if hip.unloads.swap(unloads, Relaxed) != unloads {
            hip.ledger.ids.forget_handles();
            call::forget_site();
        }
    }
}

/// For a program that loads this library by hand, after HIP has started.
#[unsafe(no_mangle)]
extern "C" fn wavemeter_attach() {
    guard((), || {
        attach();
        HipTracer::current().memory.expect_unseen();
    });
}

#[inline]
fn runtime() -> Option<&'static Runtime> {
    RUNTIME.get()?.as_ref()
}

/// Called some ten times for each launch, so it does nothing but jump.
unsafe extern "C" fn tracer(domain: u32, op: u32, data: *mut c_void) -> c_int {
    // SAFETY: the runtime passes what each domain calls for, valid for the duration of the call.
    unsafe {
        match (domain, data.addr()) {
            (DOMAIN_HIP_OPS, 0) => call::answer(domain, op),
            (DOMAIN_HIP_OPS, _) => on_record(domain, op, data),
            (DOMAIN_HIP_API, 1..) if call::is_followed(op) => on_call(domain, op, data),
            _ => OTHER_TOOL.call(domain, op, data),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn on_call(domain: u32, op: u32, data: *mut c_void) -> c_int {
    // SAFETY: the runtime's trace data.
    unsafe {
        match guard(None, || call::begin_short(op, data)) {
            Some(()) => ACCEPT,
            None => on_full_call(domain, op, data),
        }
    }
}

#[inline(never)]
unsafe extern "C" fn on_full_call(domain: u32, op: u32, data: *mut c_void) -> c_int {
    // SAFETY: the runtime's trace data.
    guard(DECLINE, || unsafe {
        match HipTracer::current() {
            hip if hip.is_on() => call::begin(hip, op, data),
            _ => OTHER_TOOL.call(domain, op, data),
        }
    })
}

#[inline(never)]
unsafe extern "C" fn on_record(_: u32, op: u32, data: *mut c_void) -> c_int {
    // SAFETY: a promise or a record.
    guard((), || unsafe {
        match data.addr() {
            PROMISE => OTHER_TOOL.promise(op, data),
            _ => deliver(HipTracer::current(), &*data.cast()),
        }
    });
    ACCEPT
}

/// # Safety
/// `raw` is a record as the runtime delivers it.
#[inline(always)]
unsafe fn deliver(hip: &HipTracer, raw: &RawRecord) {
    // Without a known layout we give out no keys, and the id is the other tool's or 0.
    let keyed = runtime().is_some_and(|runtime| runtime.layout().is_some());
    let key = Key(if keyed { raw.correlation_id } else { 0 });
    OTHER_TOOL.deliver(raw, || match keyed {
        true => key.other_tools_id(),
        false => raw.correlation_id,
    });
    if hip.is_on() {
        // SAFETY: the caller's promise. To the runtime our flags are padding.
        let record = unsafe { Record::from_raw(RawRecord { flags: 0, ..*raw }) };
        hip.ledger.records.fetch_add(1, Relaxed);
        match key {
            _ if key.paused() => {}
            _ if key.is_of_graph() => hip.add_graph_record(key, &record),
            _ => hip.ledger.complete(key, &record),
        }
    }
}
