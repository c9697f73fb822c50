//! The HIP call that a thread is in: its id, and the commands that it creates.

use super::api::Role;
use super::arguments::Arguments;
use super::ledger::Announced;
use super::other_tool::OTHER_TOOL;
use super::pending::{Key, Origin};
use super::runtime::{Api, Runtime};
use super::status::SUCCESS;
use super::{ACCEPT, DECLINE, HipTracer, runtime};
use crate::os::guard;
use crate::session::correlation;
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use wavemeter_activity::correlation::Outer;
use wavemeter_activity::{DOMAIN_HIP_API, Kind, Op};

type Hook = Option<unsafe extern "C" fn(api: u32, trace_data: *mut c_void)>;

#[derive(Clone, Copy)]
struct Call {
    api: &'static Api,
    key: Key,
    correlation: u64,
    trace_data: *mut c_void,
}

struct Thread {
    /// In a HIP call of the program's, or in one of ours.
    busy: Cell<bool>,
    call: Cell<Option<Call>>,
    /// The id and hooks of the other tool, if it accepted the call too.
    other_tool: Cell<Option<(u64, [Hook; 2])>>,
    outer: Cell<Option<Outer>>,
    /// For each operation, whether the next question about it comes from a new command.
    expected: Cell<[bool; 3]>,
    device: Cell<c_int>,
}

thread_local! {
    static THREAD: Thread = const {
        Thread {
            busy: Cell::new(false),
            call: Cell::new(None),
            other_tool: Cell::new(None),
            outer: Cell::new(None),
            expected: Cell::new([false; 3]),
            device: Cell::new(0),
        }
    };
}

/// Keeps all further HIP calls of this thread out of every tool's results.
pub fn hide_this_thread() {
    THREAD.with(|thread| thread.busy.set(true));
}

/// With another tool, even trivial calls are followed, so that those nested in a call are kept from it.
#[inline]
pub fn is_followed(api: u32) -> bool {
    let layout = runtime().and_then(Runtime::layout);
    layout.is_none_or(|layout| layout.api(api).role != Role::Trivial) || OTHER_TOOL.is_present()
}

/// # Safety
/// `trace_data` is the runtime's, for a call of `api` that is beginning.
#[inline(never)]
pub unsafe fn begin(hip: &HipTracer, api: u32, trace_data: *mut c_void) -> c_int {
    THREAD.with(|thread| {
        // Leaving an accepted call zeroes the runtime's current id. A declined one leaves it alone,
        // so declining nested calls is what keeps the outer call's id.
        if thread.busy.replace(true) {
            return DECLINE;
        }
        let layout = runtime().and_then(|runtime| runtime.learn_layout(hip.session));
        // SAFETY: passed on as received.
        let answer = unsafe { OTHER_TOOL.call(DOMAIN_HIP_API, api, trace_data) };
        let Some(layout) = layout else {
            thread.busy.set(false);
            hip.ledger.expect_unannounced();
            return answer;
        };
        let id = trace_data.cast::<u64>();
        let hooks = trace_data
            .wrapping_byte_add(layout.hooks_offset)
            .cast::<[Hook; 2]>();
        // SAFETY: a tool that accepts has written both.
        let other_tool = (answer == ACCEPT).then(|| unsafe { (id.read(), hooks.read()) });
        let correlation = hip.session.ids.next();
        let call = Call {
            api: layout.api(api),
            key: Key::new(
                correlation,
                other_tool.map(|(id, _)| id),
                hip.session.paused(),
            ),
            correlation,
            trace_data,
        };
        let enter: Hook = match other_tool.is_some() || call.api.role.reads_arguments() {
            true => Some(on_enter),
            false => None,
        };
        // SAFETY: both lie within the trace data of this release.
        unsafe {
            id.write(call.key.0);
            hooks.write([enter, Some(on_exit)]);
        }
        thread.call.set(Some(call));
        thread.other_tool.set(other_tool);
        if !call.key.paused() {
            thread.expected.set(call.api.role.creates());
        }
        thread.outer.set(Some(correlation::enter(correlation)));
        ACCEPT
    })
}

unsafe extern "C" fn on_enter(api: u32, trace_data: *mut c_void) {
    if let Some((id, [enter, _])) = THREAD.with(|thread| thread.other_tool.get()) {
        // SAFETY: the runtime has taken our key; from here on the data is as the tool left it.
        unsafe {
            trace_data.cast::<u64>().write(id);
            enter.inspect(|enter| enter(api, trace_data));
        }
    }
}

unsafe extern "C" fn on_exit(api: u32, trace_data: *mut c_void) {
    let finish = |thread: &Thread| {
        let call = thread.call.take()?;
        thread.busy.set(false);
        thread.expected.set([false; 3]);
        correlation::leave(thread.outer.take()?);
        // SAFETY: below, it is read only for roles that have an enter hook.
        let arguments = unsafe { Arguments::new(trace_data) };
        let ledger = &HipTracer::current().ledger;
        match call.api.role {
            _ if runtime()?.layout()?.status() != SUCCESS => ledger.pending.doubt(call.key),
            Role::SetDevice => thread.device.set(arguments.device()),
            Role::CreateStream => {
                let stream = arguments.created_stream();
                ledger.streams.lock().extend(stream);
            }
            Role::DestroyStream => {
                ledger.streams.lock().remove(&arguments.stream());
            }
            Role::UnloadModule => ledger.ids.forget_functions(),
            _ => {}
        }
        thread.other_tool.get()?.1[1]
    };
    if let Some(exit) = guard(None, || THREAD.with(finish)) {
        // SAFETY: the other tool's hook, called as the runtime would.
        unsafe { exit(api, trace_data) };
    }
}

/// The runtime asked whether `op` is traced.
#[inline]
pub fn asked_about(hip: &HipTracer, op: u32) {
    THREAD.with(|thread| {
        if thread.expected.get().get(op as usize) == Some(&true) {
            announce(hip, thread, op);
        }
    });
}

#[inline(never)]
fn announce(hip: &HipTracer, thread: &Thread, op: u32) -> Option<()> {
    let (op, call, runtime) = (Op::from_raw(op)?, thread.call.get()?, runtime()?);
    if op == Op::Dispatch {
        // Later questions about dispatches cannot be told from those of completions.
        thread.expected.set([false, true, true]);
    }
    // SAFETY: below, it is read only for roles that have an enter hook.
    let arguments = unsafe { Arguments::new(call.trace_data) };
    let (ledger, recorder) = (&hip.ledger, hip.session.recorder());
    let mut origin = Origin::now(call.correlation);
    let mut name = None;
    let kind = match (op, call.api.role) {
        (Op::Dispatch, Role::Launch(form)) => {
            origin.geometry = arguments.geometry(form);
            let function = arguments.function(form);
            // SAFETY: the runtime is making a command for that function.
            let ask = || unsafe { runtime.kernel_name(form, function) }.unwrap_or(call.api.name);
            name = recorder.map(|recorder| ledger.ids.function(recorder, function.addr(), ask));
            Kind::KERNEL
        }
        (Op::Dispatch, _) => Kind::TASK,
        (Op::Copy, Role::Copy(form)) => {
            let request = origin.copy.insert(arguments.copy(form));
            request.direction.unwrap_or(Kind::COPY_BUFFER)
        }
        (Op::Copy, Role::Fill) => Kind::FILL_BUFFER,
        (Op::Copy, _) => Kind::COPY_BUFFER,
        (Op::Barrier, _) => Kind::MARKER,
    };
    ledger.announce(Announced {
        key: call.key,
        op,
        kind,
        name: name.or_else(|| Some(ledger.ids.name(recorder?, call.api.name))),
        device: thread.device.get(),
        origin,
    });
    Some(())
}
