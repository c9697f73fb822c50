//! The HIP call that a thread is in: its id, its time, and the commands that it creates.

use super::api::{Api, Role};
use super::arguments::Arguments;
use super::other_tool::OTHER_TOOL;
use super::pending::Key;
use super::runtime::Layout;
use super::{ACCEPT, DECLINE, HipTracer, drain, runtime};
use crate::os::guard;
use crate::session::{self, InCall, correlation};
use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use wavemeter_activity::correlation::Outer;
use wavemeter_activity::{DOMAIN_HIP_API, DOMAIN_HIP_OPS, Op};
use wavemeter_recording::SiteId;

type Hook = Option<unsafe extern "C" fn(api: u32, trace_data: *mut c_void)>;

pub struct Call {
    pub hip: &'static HipTracer,
    pub layout: &'static Layout,
    pub api: &'static Api,
    pub key: Key,
    /// Filled in only if the function's role reads them.
    pub arguments: Arguments,
    /// `None` while paused.
    pub timed: Option<InCall>,
    /// The id and hooks of the other tool, if it accepted the call too.
    pub other_tool: Option<(u64, [Hook; 2])>,
    pub has_launched: bool,
    /// That of a launch, if it was taken as the call began, where the stack is shallow.
    pub site: SiteId,
    /// The ordinal of the thread's device.
    pub device: c_int,
    pub captured: Captured,
    outer: Option<Outer>,
}

/// What the graph that a thread is capturing or building has so far.
#[derive(Clone, Copy, PartialEq)]
pub enum Captured {
    NoKernel,
    Kernel,
    KernelThenHostFunction,
}

impl Call {
    #[cold]
    fn first(hip: &'static HipTracer, layout: &'static Layout, arguments: Arguments) -> Self {
        if layout.reads_streams_late {
            _ = THREAD_END.try_with(|_| {});
        }
        Self {
            hip,
            layout,
            api: layout.api(0),
            key: Key::default(),
            arguments,
            timed: None,
            other_tool: None,
            has_launched: false,
            site: SiteId::default(),
            device: 0,
            captured: Captured::NoKernel,
            outer: None,
        }
    }
}

struct Thread {
    /// In a HIP call of the program's, or in one of ours.
    busy: Cell<bool>,
    /// For each operation, whether the next question about it comes from a new command.
    expected: [Cell<bool>; 3],
    /// It stays after its end, and passes what concerns the thread on to the next.
    call: RefCell<Option<Call>>,
}

impl Thread {
    #[inline(always)]
    fn expect(&self, operations: [bool; 3]) {
        for (expected, value) in self.expected.iter().zip(operations) {
            expected.set(value);
        }
    }
}

/// HIP destroys a thread's own stream, `hipStreamPerThread`, with its thread-locals. Those exist
/// before it tells of a call, so one that is made during a call is destroyed earlier.
struct ThreadEnd;

impl Drop for ThreadEnd {
    fn drop(&mut self) {
        guard((), || {
            let is_hidden = with_thread(|thread| thread.busy.get());
            if let Some(hip) = session::current()
                .existing::<HipTracer>()
                .filter(|_| !is_hidden)
            {
                drain::before_streams_end(&hip.ledger);
            }
        });
    }
}

thread_local! {
    static THREAD_END: ThreadEnd = const { ThreadEnd };
    static THREAD: Thread = const {
        Thread {
            busy: Cell::new(false),
            expected: [const { Cell::new(false) }; 3],
            call: RefCell::new(None),
        }
    };
}

/// Unlike `with`, this lets the code that follows be inlined.
#[inline(always)]
fn with_thread<R>(work: impl FnOnce(&Thread) -> R) -> R {
    // SAFETY: it has no destructor, so it lasts as long as the thread that is running.
    work(unsafe { &*THREAD.with(std::ptr::from_ref) })
}

/// Keeps all further HIP calls of this thread out of every tool's results.
pub fn hide_this_thread() {
    with_thread(|thread| thread.busy.set(true));
}

/// The site that this thread's call took as it began may be one of a library that is gone.
pub fn forget_site() {
    with_thread(|thread| {
        if let Ok(Some(call)) = thread.call.try_borrow_mut().as_deref_mut() {
            call.site = SiteId::default();
        }
    });
}

/// With another tool every call is followed, so that those nested in a call are kept from it.
#[inline]
pub fn is_followed(api: u32) -> bool {
    !runtime::is_generated(api) || OTHER_TOOL.is_present()
}

/// # Safety
/// `trace_data` is the runtime's, for a call of `api` that is beginning.
#[inline(always)]
pub unsafe fn begin(hip: &'static HipTracer, api: u32, trace_data: *mut c_void) -> c_int {
    with_thread(|thread| {
        // Leaving an accepted call zeroes the runtime's current id. A declined one leaves it alone,
        // so declining nested calls is what keeps the outer call's id.
        if thread.busy.replace(true) {
            return DECLINE;
        }
        let session = hip.session;
        let layout = runtime().and_then(|runtime| runtime.learn_layout(session));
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
        let (api, correlation) = (layout.api(api), session.ids.next());
        if api.ends_streams {
            drain::before_streams_end(&hip.ledger);
        }
        let mut place = thread.call.borrow_mut();
        // SAFETY: the enter hook below has them filled in for the roles that read them.
        let arguments = unsafe { Arguments::new(trace_data) };
        // The fields are set one by one, which spares copying the whole.
        let call = place.get_or_insert_with(|| Call::first(hip, layout, arguments));
        (call.hip, call.api, call.arguments) = (hip, api, arguments);
        (call.other_tool, call.has_launched) = (other_tool, false);
        call.outer = Some(correlation::enter(correlation));
        call.timed = match api.role {
            Role::Generated => None,
            _ => session.enter(&api.function),
        };
        call.site = SiteId::default();
        if let Some(timed) = &mut call.timed {
            timed.correlation = correlation;
            thread.expect(api.creates);
        }
        call.key = Key::new(
            correlation,
            other_tool.map(|(id, _)| id),
            call.timed.is_none(),
        );
        if matches!(api.role, Role::Launch(_)) {
            call.key = call.key.of_launch();
            if let (Some(timed), None) = (&call.timed, &hip.sampling) {
                call.site = timed.caller.site();
            }
        }
        let enter: Hook = match other_tool {
            Some(_) => Some(enter_other_tool),
            None if api.reads_arguments => Some(do_nothing),
            None => None,
        };
        // SAFETY: both lie within the trace data of this release.
        unsafe {
            id.write(call.key.0);
            hooks.write([enter, Some(on_exit)]);
        }
        ACCEPT
    })
}

extern "C" fn do_nothing(_: u32, _: *mut c_void) {}

unsafe extern "C" fn enter_other_tool(api: u32, trace_data: *mut c_void) {
    let other_tool = || with_thread(|thread| thread.call.borrow().as_ref()?.other_tool);
    if let Some((id, [enter, _])) = guard(None, other_tool) {
        // SAFETY: the runtime has taken our key; from here on the data is as the tool left it.
        unsafe {
            trace_data.cast::<u64>().write(id);
            enter.inspect(|enter| enter(api, trace_data));
        }
    }
}

unsafe extern "C" fn on_exit(api: u32, trace_data: *mut c_void) {
    let finish = |thread: &Thread| {
        thread.expect([false; 3]);
        let mut place = thread.call.borrow_mut();
        let call = place.as_mut()?;
        correlation::leave(call.outer.take()?);
        call.finish();
        call.other_tool?.1[1]
    };
    let exit = with_thread(|thread| {
        let exit = guard(None, || finish(thread));
        thread.busy.set(false);
        exit
    });
    if let Some(exit) = exit {
        // SAFETY: the other tool's hook, called as the runtime would.
        unsafe { exit(api, trace_data) };
    }
}

/// Answers the runtime's question whether `op` is traced. It is yes to every operation, since the
/// runtime delivers copies only while dispatches are enabled, but for a launch that is not timed.
#[inline(never)]
pub extern "C" fn answer(_: u32, op: u32) -> c_int {
    with_thread(
        |thread| match thread.expected.get(op as usize).map(Cell::get) {
            Some(true) => announce(thread, Op::ALL[op as usize]),
            _ if runtime().is_some_and(|runtime| runtime.is_recorded) => ACCEPT,
            _ => answer_without_recording(op),
        },
    )
}

#[inline(never)]
extern "C" fn answer_without_recording(op: u32) -> c_int {
    guard(DECLINE, || match HipTracer::current().is_on() {
        true => ACCEPT,
        // SAFETY: the runtime's question, passed on.
        false => unsafe { OTHER_TOOL.call(DOMAIN_HIP_OPS, op, std::ptr::null_mut()) },
    })
}

#[inline(never)]
#[allow(
    improper_ctypes_definitions,
    reason = "it cannot unwind, and so is reached by a jump"
)]
extern "C" fn announce(thread: &Thread, op: Op) -> c_int {
    if op == Op::Dispatch {
        // Later questions about dispatches cannot be told from those of completions.
        thread.expected[0].set(false);
    }
    let is_timed = guard(None, || thread.call.borrow_mut().as_mut()?.announce(op));
    match is_timed == Some(false) && !OTHER_TOOL.wants(op as u32) {
        true => DECLINE,
        false => ACCEPT,
    }
}
