//! Our entries in ROCr's function table. Each does what the program asked for, whatever becomes
//! of our part.

use super::{ATTACHMENT, counters_may_be_wanted};
use crate::os::guard;
use crate::session::{self, PerProcess};
use std::cell::Cell;
use std::ffi::{c_char, c_void};
use wavemeter_hsa::sys::{
    HSA_STATUS_SUCCESS, hsa_agent_t, hsa_executable_t, hsa_queue_t, hsa_status_t,
};
use wavemeter_hsa::{AgentVisitor, ApiTable, Entries, QueueErrorCallback, QueueRequest};

/// A forked child keeps it, since it keeps the hooks.
static TABLE: PerProcess<ApiTable> = PerProcess::new();

/// # Safety
/// Called during `OnLoad`.
pub unsafe fn install(table: ApiTable) {
    TABLE.forget();
    let table = TABLE.get_or_init(|| table);
    let mut hooks = Entries {
        init,
        iterate_agents,
        queue_create,
        queue_destroy,
        executable_freeze,
        executable_destroy,
        ..table.original
    };
    // This one runs for every packet, so plain HIP tracing goes without it.
    if counters_may_be_wanted() {
        hooks.queue_add_write_index = queue_add_write_index;
    }
    // SAFETY: each hook forwards to the function that it replaces.
    unsafe { table.install(hooks) };
}

fn table() -> &'static ApiTable {
    TABLE
        .get()
        .expect("the table is stored before the hooks are installed")
}

/// If HSA is already up, this is our only notice of a HIP runtime that was opened later.
unsafe extern "C" fn init() -> hsa_status_t {
    // SAFETY: it takes nothing.
    let status = unsafe { (table().original.init)() };
    guard((), crate::trace::hip::attach);
    status
}

thread_local! {
    static HIDDEN_AGENTS: Cell<&'static [(hsa_agent_t, String)]> = const { Cell::new(&[]) };
}

/// Runs `body` in a world without `agents`. aqlprofile aborts when it meets an NPU.
pub fn hiding<T>(agents: &'static [(hsa_agent_t, String)], body: impl FnOnce() -> T) -> T {
    HIDDEN_AGENTS.set(agents);
    let result = body();
    HIDDEN_AGENTS.set(&[]);
    result
}

unsafe extern "C" fn iterate_agents(
    visit: Option<AgentVisitor>,
    data: *mut c_void,
) -> hsa_status_t {
    unsafe extern "C" fn unless_hidden(agent: hsa_agent_t, caller: *mut c_void) -> hsa_status_t {
        if HIDDEN_AGENTS
            .get()
            .iter()
            .any(|(hidden, _)| hidden.handle == agent.handle)
        {
            return HSA_STATUS_SUCCESS;
        }
        // SAFETY: `caller` is the pair below.
        unsafe {
            let (visit, data) = *caller.cast::<(AgentVisitor, *mut c_void)>();
            visit(agent, data)
        }
    }
    let iterate = table().original.iterate_agents;
    // SAFETY: the caller's own arguments, or a visitor that forwards to them.
    unsafe {
        match visit.filter(|_| !HIDDEN_AGENTS.get().is_empty()) {
            Some(visit) => iterate(
                Some(unless_hidden),
                std::ptr::from_mut(&mut (visit, data)).cast(),
            ),
            None => iterate(visit, data),
        }
    }
}

unsafe extern "C" fn queue_create(
    agent: hsa_agent_t,
    size: u32,
    kind: u32,
    on_error: QueueErrorCallback,
    data: *mut c_void,
    private_segment_size: u32,
    group_segment_size: u32,
    queue: *mut *mut hsa_queue_t,
) -> hsa_status_t {
    let request = QueueRequest {
        agent,
        size,
        kind,
        on_error,
        data,
        private_segment_size,
        group_segment_size,
    };
    let wanted = || {
        let attachment = ATTACHMENT
            .get()
            .filter(|_| !queue.is_null() && counters_may_be_wanted())?;
        // Under a plan the `cl_amd` functions are refused, so only a collector needs the queue.
        (session::plan().is_none() || attachment.gpu(agent)?.collector().is_some())
            .then_some(attachment)
    };
    // SAFETY: the program's own arguments.
    unsafe {
        if let Some(intercepted) = guard(None, || wanted()?.intercept(table(), request)) {
            queue.write(intercepted);
            return HSA_STATUS_SUCCESS;
        }
        let create = table().original.queue_create;
        let status = create(
            agent,
            size,
            kind,
            on_error,
            data,
            private_segment_size,
            group_segment_size,
            queue,
        );
        if status == HSA_STATUS_SUCCESS {
            guard(None, || {
                wanted()?.gpu(agent).map(|gpu| gpu.missed_queue(kind))
            });
        }
        status
    }
}

unsafe extern "C" fn queue_destroy(queue: *mut hsa_queue_t) -> hsa_status_t {
    // Unlisted first, as its address may be reused at once; dropped last, as its packets name our
    // signals.
    let ours = guard(None, || ATTACHMENT.get()?.queues.remove(queue));
    // SAFETY: the program's own argument.
    let status = unsafe { (table().original.queue_destroy)(queue) };
    guard((), || drop(ours));
    status
}

unsafe extern "C" fn queue_add_write_index(queue: *const hsa_queue_t, count: u64) -> u64 {
    let ours = guard(None, || {
        let ours = ATTACHMENT.get()?.queues.watched(queue)?;
        // SAFETY: the program's queue is alive. ROCr may have made it larger than was asked.
        ours.wait_for_room(unsafe { (*queue).size });
        Some(ours)
    });
    // SAFETY: the program's own arguments.
    let first = unsafe { (table().original.queue_add_write_index)(queue, count) };
    guard(None, || ours.map(|ours| ours.claim(first..first + count)));
    first
}

unsafe extern "C" fn executable_freeze(
    executable: hsa_executable_t,
    options: *const c_char,
) -> hsa_status_t {
    // SAFETY: the program's own arguments; after a success the executable is frozen.
    unsafe {
        let status = (table().original.executable_freeze)(executable, options);
        if let (HSA_STATUS_SUCCESS, Some(attachment)) = (status, ATTACHMENT.get()) {
            guard((), || attachment.kernels.load(executable, &attachment.gpus));
        }
        status
    }
}

unsafe extern "C" fn executable_destroy(executable: hsa_executable_t) -> hsa_status_t {
    guard(None, || {
        ATTACHMENT
            .get()
            .map(|attachment| attachment.kernels.unload(executable))
    });
    // SAFETY: the program's own argument.
    unsafe { (table().original.executable_destroy)(executable) }
}
