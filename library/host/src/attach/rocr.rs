//! ROCr loads us as a tool, and lets us replace entries of its function table. Each hook does what
//! the program asked for, whatever becomes of our part.

use crate::counting::amd::{self, AmdGpus, Attachment};
use crate::os::{Loaded, guard};
use crate::session::{self, current};
use std::ffi::{c_char, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};
use wavemeter_hsa::sys::{
    HSA_EXTENSION_AMD_AQLPROFILE, HSA_STATUS_ERROR, HSA_STATUS_SUCCESS, QueueDescriptor,
    hsa_agent_t, hsa_executable_t, hsa_queue_t, hsa_status_t,
};
use wavemeter_hsa::{
    AgentCache, AgentVisitor, ApiTable, Entries, QueueErrorCallback, QueueRequest, Runtime,
};
use wavemeter_recording::Traits;

/// The libraries around ROCr whose versions a report should show.
const RUNTIMES: [&str; 3] = ["libamdocl", "libamdhip64", "librocprofiler-sdk.so"];

/// Null, or a leaked box. A forked child keeps it, since it keeps the hooks.
static TABLE: AtomicPtr<ApiTable> = AtomicPtr::new(std::ptr::null_mut());

fn table() -> &'static ApiTable {
    // SAFETY: only hooks ask, and the table is stored before they are installed.
    unsafe { &*TABLE.load(Ordering::Acquire) }
}

/// Our part of a hook.
#[inline]
fn attached<T>(body: impl FnOnce(&'static Attachment) -> T) -> Option<T> {
    guard(None, || amd::attachment(current()).map(body))
}

/// Has ROCr 6 take us as a tool when we are merely preloaded.
#[unsafe(no_mangle)]
static HSA_AMD_TOOL_PRIORITY: u32 = 50;

/// Tells an embedded engine to leave the counter registers alone.
#[unsafe(no_mangle)]
extern "C" fn wavemeter_owns_counters() -> i32 {
    guard(0, || current().plan().is_some().into())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn OnLoad(root: *mut c_void, _: u64, _: u64, _: *const c_void) -> bool {
    let _uncancelled = wavemeter_locks::Uncancelled::begin();
    guard((), || {
        let session = current().start();
        // SAFETY: ROCr passes its table.
        if let Err(error) = unsafe { attach(root) } {
            session.warn(format!(
                "GPU counters and kernel resources are off: {error}"
            ));
        }
        crate::trace::hip::attach();
        session::exit_before_runtimes();
    });
    true
}

#[unsafe(no_mangle)]
extern "C" fn OnUnload() {
    guard(None, || current().existing().map(AmdGpus::detach));
}

/// # Safety
/// Called during `OnLoad`, with its table.
unsafe fn attach(root: *mut c_void) -> wavemeter_hsa::Result<()> {
    let (session, runtime) = (current(), Runtime::containing(root)?);
    let others = RUNTIMES
        .into_iter()
        .flat_map(Loaded::named)
        .map(|library| library.path);
    runtime
        .path()
        .into_iter()
        .chain(others)
        .for_each(|path| session.note_runtime_file(&path));

    // SAFETY: the caller's promise.
    TABLE.store(
        Box::leak(Box::new(unsafe { ApiTable::new(root)? })),
        Ordering::Release,
    );
    session
        .part::<AmdGpus>()
        .attach(table(), AgentCache::new(runtime)?);
    let mut hooks = Entries {
        init,
        iterate_agents,
        queue_create,
        queue_destroy,
        executable_freeze,
        executable_destroy,
        ..table().original
    };
    // This one runs for every packet, so plain HIP tracing goes without it.
    if amd::intercepts_queues(session) {
        hooks.queue_add_write_index = queue_add_write_index;
    }
    // SAFETY: each hook forwards to the function that it replaces.
    unsafe {
        table().install(hooks);
        table().install_more(shut_down, get_extension_table, amd_queue_create);
    }
    Ok(())
}

/// If HSA is already up, this is our only notice of a HIP runtime that was opened later.
unsafe extern "C" fn init() -> hsa_status_t {
    // SAFETY: it takes nothing.
    let status = unsafe { (table().original.init)() };
    if status == HSA_STATUS_SUCCESS {
        attached(Attachment::user_came);
    }
    guard((), crate::trace::hip::attach);
    status
}

unsafe extern "C" fn shut_down() -> hsa_status_t {
    attached(Attachment::user_leaving);
    // SAFETY: it takes nothing.
    unsafe { (table().original_shut_down)() }
}

unsafe extern "C" fn iterate_agents(
    visit: Option<AgentVisitor>,
    data: *mut c_void,
) -> hsa_status_t {
    unsafe extern "C" fn unless_hidden(agent: hsa_agent_t, caller: *mut c_void) -> hsa_status_t {
        if amd::hidden_agents()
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
        match visit.filter(|_| !amd::hidden_agents().is_empty()) {
            Some(visit) => iterate(
                Some(unless_hidden),
                std::ptr::from_mut(&mut (visit, data)).cast(),
            ),
            None => iterate(visit, data),
        }
    }
}

/// An aqlprofile that we have opened ourselves asks ROCr for its own functions, and never calls
/// them. Where ROCr cannot find the library, an empty table keeps it from aborting.
unsafe extern "C" fn get_extension_table(
    extension: u16,
    major: u16,
    bytes: usize,
    functions: *mut c_void,
) -> hsa_status_t {
    // SAFETY: the caller's own arguments; the table has that many bytes.
    unsafe {
        let status = (table().original_get_extension_table)(extension, major, bytes, functions);
        let is_aqlprofile = u32::from(extension) == HSA_EXTENSION_AMD_AQLPROFILE;
        if status == HSA_STATUS_SUCCESS || !is_aqlprofile || !amd::is_opening_aqlprofile() {
            return status;
        }
        functions.write_bytes(0, bytes);
    }
    HSA_STATUS_SUCCESS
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
    let create = table().original.queue_create;
    // SAFETY: the program's own arguments; after a success there is a new queue.
    unsafe {
        if !queue.is_null()
            && let Some(Some(ours)) = attached(|amd| amd.make_queue(request))
        {
            queue.write(ours);
            return HSA_STATUS_SUCCESS;
        }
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
            attached(|amd| *queue = amd.queue_made(*queue, request, None));
        }
        status
    }
}

/// ROCr checks the descriptors and makes the queues. Some may be made although the call fails.
unsafe extern "C" fn amd_queue_create(
    agent: hsa_agent_t,
    descriptors: *mut QueueDescriptor,
    count: u32,
) -> hsa_status_t {
    let Some(create) = table().original_amd_queue_create else {
        return HSA_STATUS_ERROR;
    };
    // SAFETY: the program's own arguments. A descriptor is read only while all so far have had the
    // version whose size we know.
    unsafe {
        let known = |index: &usize| (*descriptors.add(*index)).version == QueueDescriptor::VERSION;
        let count_known = || (0..count as usize).take_while(known).count();
        let known = if descriptors.is_null() {
            0
        } else {
            count_known()
        };
        // What a refused call leaves there must not be taken for a queue.
        (0..known).for_each(|index| (*descriptors.add(index)).queue = std::ptr::null_mut());
        let status = create(agent, descriptors, count);
        attached(|amd| {
            for descriptor in (0..known).map(|index| &mut *descriptors.add(index)) {
                if let Some(request) =
                    QueueRequest::of(agent, descriptor).filter(|_| !descriptor.queue.is_null())
                {
                    descriptor.queue = amd.queue_made(descriptor.queue, request, Some(descriptor));
                }
            }
            if status == HSA_STATUS_SUCCESS && known < count as usize {
                amd.queues_unknown(agent, (*descriptors.add(known)).version);
            }
        });
        status
    }
}

unsafe extern "C" fn queue_destroy(queue: *mut hsa_queue_t) -> hsa_status_t {
    let leaving = attached(|amd| amd.queue_leaving(queue));
    // SAFETY: the program's own argument.
    let status = unsafe { (table().original.queue_destroy)(queue) };
    guard((), || drop(leaving));
    status
}

unsafe extern "C" fn queue_add_write_index(queue: *const hsa_queue_t, count: u64) -> u64 {
    // SAFETY: the program's own arguments.
    let first = unsafe { (table().original.queue_add_write_index)(queue, count) };
    // SAFETY: the program is using the queue.
    attached(|amd| unsafe { amd.slots_reserved(queue, first, count) });
    first
}

unsafe extern "C" fn executable_freeze(
    executable: hsa_executable_t,
    options: *const c_char,
) -> hsa_status_t {
    // SAFETY: the program's own arguments; after a success the executable is frozen.
    unsafe {
        let status = (table().original.executable_freeze)(executable, options);
        if status == HSA_STATUS_SUCCESS {
            // HIP loads code inside the first call that needs it, and so its own copy kernels too.
            let traits = match attached(|amd| amd.code_loaded(executable)) {
                Some(true) => Traits::STARTS_UP,
                _ => Traits::BUILDS,
            };
            guard(None, || {
                current().caller().map(|caller| caller.add_traits(traits))
            });
            guard((), crate::trace::hip::code_loaded);
        }
        status
    }
}

unsafe extern "C" fn executable_destroy(executable: hsa_executable_t) -> hsa_status_t {
    attached(|amd| amd.code_unloaded(executable));
    // SAFETY: the program's own argument.
    unsafe { (table().original.executable_destroy)(executable) }
}
