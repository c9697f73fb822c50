//! The HIP call that a thread is in: its id, its time, and the commands that it creates.

use super::api::{Api, Role};
use super::arguments::Arguments;
use super::other_tool::OTHER_TOOL;
use super::pending::Key;
use super::runtime::{Layout, Runtime};
use super::short::ShortLaunch;
use super::streams::{PER_THREAD, Stream};
use super::waits::Front;
use super::{ACCEPT, DECLINE, HipTracer, runtime};
use crate::os::{self, guard};
use crate::session::commands::Counted;
use crate::session::{self, InCall, correlation};
use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_int, c_void};
use std::mem::ManuallyDrop;
use std::sync::{Arc, OnceLock};
use wavemeter_activity::correlation::Outer;
use wavemeter_activity::{DOMAIN_HIP_API, DOMAIN_HIP_OPS, Kind, Op};
use wavemeter_recording::SiteId;

pub type Hook = Option<unsafe extern "C" fn(api: u32, trace_data: *mut c_void)>;

pub struct HipCall {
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
    /// While this is set, only `api` and `arguments` are of this call.
    pub short: Option<ShortLaunch>,
    pub made: Made,
    /// How long the commands that it has timed may take.
    pub timed_ns: Option<u64>,
    /// The call's command if it was only counted, until the call has succeeded.
    pub counted: Option<Counted>,
    /// That of a launch, if it was taken as the call began, where the stack is shallow.
    pub site: SiteId,
    /// The ordinal of the thread's device.
    pub device: c_int,
    /// The stream that the thread last gave a command to, with its handle in that call.
    pub stream: Option<(usize, Arc<Stream>)>,
    /// Whether the call has closed the tracer's gate.
    pub holds_gate: bool,
    /// The direction and size of a copy that may be half of a round trip.
    pub host_copy: Option<(Kind, usize)>,
    /// What the call waits for.
    pub front: Front,
    outer: Option<Outer>,
}

/// What a call has enqueued so far.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Made {
    Nothing,
    CountedLaunch,
    /// Of a kernel or a graph.
    TimedLaunch,
    CountedGraph,
    Copies(u32),
    /// That of `hipStreamWaitEvent`.
    Marker,
}

impl HipCall {
    #[cold]
    fn first(hip: &'static HipTracer, layout: &'static Layout, arguments: Arguments) -> Self {
        _ = THREAD_END.try_with(|_| {});
        Self {
            hip,
            layout,
            api: layout.api(0),
            key: Key::default(),
            arguments,
            timed: None,
            other_tool: None,
            short: None,
            made: Made::Nothing,
            timed_ns: None,
            counted: None,
            site: SiteId::default(),
            device: current_device(),
            stream: None,
            holds_gate: false,
            host_copy: None,
            front: Front::default(),
            outer: None,
        }
    }

    #[inline(always)]
    pub fn begin_full(
        &mut self,
        timed: Option<InCall>,
        correlation: u64,
        other_tool: Option<(u64, [Hook; 2])>,
    ) {
        (self.timed, self.other_tool) = (timed, other_tool);
        (self.made, self.site) = (Made::Nothing, SiteId::default());
        self.outer = Some(correlation::enter(correlation));
        if let Some(timed) = &mut self.timed {
            timed.correlation = correlation;
        }
        let key = Key::new(
            correlation,
            other_tool.map(|(id, _)| id),
            self.timed.is_none(),
        );
        self.key = match self.api.role {
            Role::Launch(_) | Role::Copy(_) | Role::Fill(_) => key.announced(),
            Role::LaunchGraph | Role::LaunchOnDevices => key.of_graph(),
            _ => key,
        };
    }
}

pub fn current_device() -> c_int {
    hidden(|| runtime().map_or(0, Runtime::device))
}

struct Thread {
    /// In a HIP call of the program's, or in one of ours.
    busy: Cell<bool>,
    /// For each operation, whether the next question about it comes from a new command.
    expected: [Cell<bool>; 3],
    /// It stays after its end, and passes what concerns the thread on to the next.
    call: RefCell<ManuallyDrop<Option<HipCall>>>,
    /// The runtime's next call is [`copies_texts`] asking.
    is_probing: Cell<bool>,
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
            let call = with_thread(|it| it.call.try_borrow_mut().ok()?.take());
            let hip = session::current().existing::<HipTracer>();
            if let Some((hip, call)) = hip.zip(call).filter(|_| !is_in_call()) {
                let is_own = |it: &Stream| (it.handle, it.thread) == (PER_THREAD, os::thread_id());
                let own = hip.streams.matching(is_own);
                hip.before_streams_end(&own, call.device);
                own.iter().for_each(|stream| hip.streams.remove(stream));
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
            call: RefCell::new(ManuallyDrop::new(None)),
            is_probing: Cell::new(false),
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

/// Runs HIP calls of our own, which neither a tool nor the program sees.
pub fn hidden<R>(calls: impl FnOnce() -> R) -> R {
    with_thread(|thread| {
        let expected = thread.expected.each_ref().map(Cell::take);
        let was_busy = thread.busy.replace(true);
        let result = match runtime().and_then(Runtime::layout) {
            Some(layout) => layout.preserve_status(calls),
            None => calls(),
        };
        thread.busy.set(was_busy);
        thread.expect(expected);
        result
    })
}

pub fn is_in_call() -> bool {
    with_thread(|thread| thread.busy.get())
}

/// Whether the runtime gives an enter hook its own copy of each string, which nobody then frees. A
/// build may have been patched not to, so this passes one and looks at what arrives.
pub fn copies_texts(layout: &Layout) -> bool {
    static COPIES: OnceLock<bool> = OnceLock::new();
    static TEXT: &CStr = c"wavemeter";
    unsafe extern "C" fn look(_: u32, trace_data: *mut c_void) {
        // SAFETY: the arguments of `hipModuleGetFunction`. A string that is not ours is from `strdup`.
        unsafe {
            let text = Arguments::new(trace_data).function_name();
            if *COPIES.get_or_init(|| text.cast_const() != TEXT.as_ptr())
                && text.cast_const() != TEXT.as_ptr()
            {
                libc::free(text.cast());
            }
        }
    }
    if let Some(runtime) = runtime().filter(|_| layout.may_leak_texts && COPIES.get().is_none()) {
        PROBE_HOOK.get_or_init(|| Some(look));
        with_thread(|thread| thread.is_probing.set(true));
        // SAFETY: it refuses a null result.
        hidden(|| unsafe { (runtime.get_function)(std::ptr::null_mut(), 0, TEXT.as_ptr()) });
        with_thread(|thread| thread.is_probing.set(false));
    }
    COPIES.get() == Some(&true)
}

static PROBE_HOOK: OnceLock<Hook> = OnceLock::new();

/// # Safety
/// `trace_data` is the runtime's, for a call that is beginning inside another.
#[cold]
unsafe fn begin_nested(thread: &Thread, trace_data: *mut c_void) -> c_int {
    let layout = runtime().and_then(Runtime::layout);
    let Some((layout, look)) = layout
        .zip(PROBE_HOOK.get())
        .filter(|_| thread.is_probing.take())
    else {
        return DECLINE;
    };
    // SAFETY: both lie within the trace data of this release.
    unsafe {
        trace_data.cast::<u64>().write(0);
        let hooks = trace_data.byte_add(layout.hooks_offset);
        hooks.cast::<[Hook; 2]>().write([*look, None]);
    }
    ACCEPT
}

/// The site that this thread's call took as it began may be one of a library that is gone.
pub fn forget_site() {
    with_thread(|thread| {
        if let Ok(mut place) = thread.call.try_borrow_mut()
            && let Some(call) = place.as_mut()
        {
            call.site = SiteId::default();
        }
    });
}

/// With another tool every call is followed, so that those nested in a call are kept from it.
#[inline]
pub fn is_followed(api: u32) -> bool {
    !runtime::is_generated(api) || OTHER_TOOL.is_present()
}

/// Accepts the call if it can take the short way.
///
/// # Safety
/// As for [`begin`].
#[inline(always)]
pub unsafe fn begin_short(api: u32, trace_data: *mut c_void) -> Option<()> {
    with_thread(|thread| {
        if thread.busy.get() || OTHER_TOOL.is_present() {
            return None;
        }
        let mut place = thread.call.try_borrow_mut().ok()?;
        let call = place.as_mut()?;
        let layout = call.layout;
        // SAFETY: the enter hook has them filled in. The id and the hooks lie within the trace data.
        unsafe {
            let correlation = call.begin_short(layout.api(api), Arguments::new(trace_data))?;
            let key = Key::new(correlation, None, false).announced();
            trace_data.cast::<u64>().write(key.0);
            let hooks = trace_data.byte_add(layout.hooks_offset).cast::<[Hook; 2]>();
            hooks.write([Some(do_nothing), Some(on_short_exit)]);
        }
        thread.busy.set(true);
        thread.expect([true; 3]);
        Some(())
    })
}

/// # Safety
/// `trace_data` is the runtime's, for a call of `api` that is beginning.
#[inline(always)]
pub unsafe fn begin(hip: &'static HipTracer, api: u32, trace_data: *mut c_void) -> c_int {
    with_thread(|thread| {
        // Leaving an accepted call zeroes the runtime's current id. A declined one leaves it alone,
        // so declining nested calls is what keeps the outer call's id.
        if thread.busy.replace(true) {
            // SAFETY: the caller's promise.
            return unsafe { begin_nested(thread, trace_data) };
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
        let mut place = thread.call.borrow_mut();
        // SAFETY: the enter hook below has them filled in for the roles that read them.
        let arguments = unsafe { Arguments::new(trace_data) };
        // The fields are set one by one, which spares copying the whole.
        let call = place.get_or_insert_with(|| HipCall::first(hip, layout, arguments));
        (call.hip, call.api, call.arguments) = (hip, api, arguments);
        let timed = match api.role {
            Role::Generated => None,
            _ => session.enter(&api.function),
        };
        if timed.is_some() {
            thread.expect(api.creates);
        }
        call.begin_full(timed, correlation, other_tool);
        if let (Role::Launch(_) | Role::Copy(_), Some(timed)) = (api.role, &call.timed)
            && !timed.caller.is_skipping()
        {
            call.site = timed.caller.site();
        }
        (call.timed.iter()).for_each(|timed| timed.caller.stop_inside_call());
        let enter: Hook = match other_tool {
            None if !api.prepares && api.reads_arguments => Some(do_nothing),
            None if !api.prepares => None,
            _ => Some(on_enter),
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

unsafe extern "C" fn on_enter(api: u32, trace_data: *mut c_void) {
    let prepare = |thread: &Thread| {
        let mut place = thread.call.borrow_mut();
        let call = place.as_mut()?;
        call.prepare();
        call.other_tool
    };
    if let Some((id, [enter, _])) = guard(None, || with_thread(prepare)) {
        // SAFETY: the runtime has taken our key; from here on the data is as the tool left it.
        unsafe {
            trace_data.cast::<u64>().write(id);
            enter.inspect(|enter| enter(api, trace_data));
        }
    }
}

unsafe extern "C" fn on_short_exit(api: u32, trace_data: *mut c_void) {
    let leave = |thread: &Thread| {
        thread.call.borrow_mut().as_mut()?.leave_short()?;
        thread.expect([false; 3]);
        thread.busy.set(false);
        Some(())
    };
    if with_thread(|thread| guard(None, || leave(thread))).is_none() {
        // SAFETY: the runtime's own arguments.
        unsafe { on_exit(api, trace_data) };
    }
}

#[inline(never)]
unsafe extern "C" fn on_exit(api: u32, trace_data: *mut c_void) {
    let finish = |thread: &Thread| {
        thread.expect([false; 3]);
        let mut place = thread.call.borrow_mut();
        let call = place.as_mut()?;
        if call.short.is_some() {
            call.lengthen(true);
        }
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
/// runtime delivers copies only while dispatches are enabled, but for a command that is not timed.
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
        if guard(None, || thread.call.borrow_mut().as_mut()?.count_short()).is_some() {
            return DECLINE;
        }
    }
    announce_in_full(thread, op)
}

#[inline(never)]
#[allow(improper_ctypes_definitions, reason = "as for `announce`")]
extern "C" fn announce_in_full(thread: &Thread, op: Op) -> c_int {
    let is_timed = guard(None, || {
        let mut place = thread.call.borrow_mut();
        let call = place.as_mut()?;
        if call.short.is_some() {
            call.lengthen(false);
        }
        let caller = call.timed.as_ref().map(|timed| timed.caller);
        caller.inspect(|caller| caller.start_stopwatch());
        let is_timed = call.announce(op);
        caller.inspect(|caller| caller.stop_inside_call());
        is_timed
    });
    match is_timed == Some(false) && !OTHER_TOOL.wants(op as u32) {
        true => DECLINE,
        false => ACCEPT,
    }
}
