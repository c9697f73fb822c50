//! The functions we use of the HIP runtime, and what depends on its version.

use super::api::{Api, Role};
use super::arguments::Arguments;
use super::status::{SUCCESS, StatusWord};
use crate::os::Loaded;
use crate::session::Session;
use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use wavemeter_activity::TracerCallback;
use wavemeter_recording::Fact;

/// More than any release has so far. Later ones count as the last, which has no name.
const API_IDS: u16 = 1024;

type StreamCall = unsafe extern "C" fn(usize) -> c_int;
type CaptureInfo = unsafe extern "C" fn(
    usize,
    &mut c_int,
    *mut u64,
    &mut usize,
    &mut *const usize,
    &mut usize,
) -> c_int;
/// It takes a node, and where to put what it has.
pub type NodeQuery = unsafe extern "C" fn(usize, *mut c_void) -> c_int;
type Demangle =
    unsafe extern "C" fn(*const c_char, *mut c_char, *mut usize, *mut c_int) -> *mut c_char;
pub type Register = unsafe extern "C" fn(Option<TracerCallback>);

/// The ids of the two functions of [`Role::Generated`], once they are known. They are asked about
/// with each launch, and so are not looked up through the runtime and its layout.
static GENERATED: [AtomicU32; 2] = [const { AtomicU32::new(u32::MAX) }; 2];

#[inline]
pub fn is_generated(api: u32) -> bool {
    GENERATED.iter().any(|id| id.load(Relaxed) == api)
}

pub struct Runtime {
    /// Whether the process was being recorded when the runtime was found.
    pub is_recorded: bool,
    pub register: Register,
    version: unsafe extern "C" fn(*mut c_int) -> c_int,
    api_name: unsafe extern "C" fn(u32) -> *const c_char,
    error_name: unsafe extern "C" fn(c_int) -> *const c_char,
    name_of_function: unsafe extern "C" fn(*const c_void) -> *const c_char,
    name_of_stub: unsafe extern "C" fn(*const c_void, *const c_void) -> *const c_char,
    device_count: unsafe extern "C" fn(&mut c_int) -> c_int,
    get_device: unsafe extern "C" fn(&mut c_int) -> c_int,
    set_device: unsafe extern "C" fn(c_int) -> c_int,
    pci_bus_id: unsafe extern "C" fn(*mut u8, c_int, c_int) -> c_int,
    device_synchronize: unsafe extern "C" fn() -> c_int,
    exchange_capture_mode: unsafe extern "C" fn(&mut c_int) -> c_int,
    capture_info: CaptureInfo,
    stream_synchronize: StreamCall,
    stream_query: StreamCall,
    event_create: unsafe extern "C" fn(&mut usize, c_int) -> c_int,
    event_record: unsafe extern "C" fn(usize, usize) -> c_int,
    event_destroy: unsafe extern "C" fn(usize) -> c_int,
    pub get_function: unsafe extern "C" fn(*mut c_void, usize, *const c_char) -> c_int,
    pub graphs: Option<GraphApi>,
    demangle: Option<Demangle>,
    layout: OnceLock<Option<Layout>>,
}

/// The functions that say what a graph holds.
pub struct GraphApi {
    nodes: unsafe extern "C" fn(usize, *mut usize, &mut usize) -> c_int,
    edges: unsafe extern "C" fn(usize, *mut usize, *mut usize, &mut usize) -> c_int,
    kind: NodeQuery,
    pub kernel: NodeQuery,
    pub fill: NodeQuery,
    pub allocation: NodeQuery,
    pub free: NodeQuery,
    pub child: NodeQuery,
}

/// A capture in progress.
pub struct Capture {
    pub graph: usize,
    /// The node that the stream's next would follow, if there is just one.
    pub latest: Option<usize>,
}

/// How a release describes its API calls to a tracer.
pub struct Layout {
    /// Where the enter and exit hooks lie in the trace data.
    pub hooks_offset: usize,
    /// Whether AMD's builds copy the strings among the arguments, and never free them.
    pub may_leak_texts: bool,
    /// Whether `hipStreamLegacy` names the null stream without waiting for the blocking ones.
    pub has_legacy_stream: bool,
    /// Whether a graph without branches is one command.
    pub batches_graphs: bool,
    /// Whether a graph's records may have its kernels' times in another order than their names.
    pub shuffles_graph_times: bool,
    /// Whether a copy of several steps may be given the start of one and the end of another.
    pub mixes_copy_times: bool,
    /// Whether the records of a graph may name its kernels as [`Runtime::demangled`] does.
    pub demangles_graphs: bool,
    /// Whether even a command that we do not time may have its stream read after the program's wait.
    pub reads_streams_late: bool,
    apis: Box<[Api; API_IDS as usize]>,
    status: Option<StatusWord>,
}

impl Runtime {
    /// Fails with the name of a function that is missing.
    pub fn open(library: &Loaded, is_recorded: bool) -> Result<Runtime, &'static CStr> {
        macro_rules! function {
            ($name:literal) => {
                // SAFETY: each field has the type that HIP's headers give the function.
                unsafe { library.function($name) }.ok_or($name)?
            };
        }
        let graphs = || {
            Ok::<_, &CStr>(GraphApi {
                nodes: function!(c"hipGraphGetNodes"),
                edges: function!(c"hipGraphGetEdges"),
                kind: function!(c"hipGraphNodeGetType"),
                kernel: function!(c"hipGraphKernelNodeGetParams"),
                fill: function!(c"hipGraphMemsetNodeGetParams"),
                allocation: function!(c"hipGraphMemAllocNodeGetParams"),
                free: function!(c"hipGraphMemFreeNodeGetParams"),
                child: function!(c"hipGraphChildGraphNodeGetGraph"),
            })
        };
        Ok(Runtime {
            is_recorded,
            register: function!(c"hipRegisterTracerCallback"),
            version: function!(c"hipRuntimeGetVersion"),
            api_name: function!(c"hipApiName"),
            error_name: function!(c"hipGetErrorName"),
            name_of_function: function!(c"hipKernelNameRef"),
            name_of_stub: function!(c"hipKernelNameRefByPtr"),
            device_count: function!(c"hipGetDeviceCount"),
            get_device: function!(c"hipGetDevice"),
            set_device: function!(c"hipSetDevice"),
            pci_bus_id: function!(c"hipDeviceGetPCIBusId"),
            capture_info: function!(c"hipStreamGetCaptureInfo_v2"),
            get_function: function!(c"hipModuleGetFunction"),
            event_create: function!(c"hipEventCreateWithFlags"),
            event_record: function!(c"hipEventRecord"),
            event_destroy: function!(c"hipEventDestroy"),
            graphs: graphs().ok(),
            device_synchronize: function!(c"hipDeviceSynchronize"),
            exchange_capture_mode: function!(c"hipThreadExchangeStreamCaptureMode"),
            stream_synchronize: function!(c"hipStreamSynchronize"),
            stream_query: function!(c"hipStreamQuery"),
            // SAFETY: the type in the C++ ABI.
            demangle: unsafe { library.function(c"__cxa_demangle") },
            layout: OnceLock::new(),
        })
    }

    /// `None` for a release that we do not know, or before the first API call.
    #[inline]
    pub fn layout(&self) -> Option<&Layout> {
        self.layout.get()?.as_ref()
    }

    /// Calls HIP, so it must wait until HIP has initialised, and its own calls must be declined.
    #[inline]
    pub fn learn_layout(&self, session: &Session) -> Option<&Layout> {
        self.layout
            .get_or_init(|| self.ask_layout(session))
            .as_ref()
    }

    #[cold]
    fn ask_layout(&self, session: &Session) -> Option<Layout> {
        let version = Cell::new(0);
        // SAFETY: it writes one integer, or refuses null.
        let ask =
            |valid| unsafe { (self.version)(if valid { version.as_ptr() } else { null_mut() }) };
        let status = StatusWord::find(self.stream_query as *const c_void, ask);
        if version.get() == 0 {
            ask(true);
        }
        let (major, minor) = (version.get() / 10_000_000, version.get() / 100_000 % 100);
        let apis = Vec::from_iter((0..API_IDS).map(|id| {
            // SAFETY: it returns a literal for any id, and the library is pinned.
            Api::new(
                id,
                unsafe { CStr::from_ptr((self.api_name)(id.into())) },
                major,
            )
        }));
        let Some(api_data) = api_data_size(major, minor, apis.iter().map(|api| api.name)) else {
            session.warn(format!(
                "HIP {major}.{minor} is not a release that this wavemeter knows, so its calls are \
                 not timed and its commands are recorded only as they finish, without correlation \
                 ids or launch sizes. Look for a newer wavemeter."
            ));
            return None;
        };
        let generated = (0..)
            .zip(&apis)
            .filter(|(_, api)| api.role == Role::Generated);
        (GENERATED.iter().zip(generated)).for_each(|(place, (id, _))| place.store(id, Relaxed));
        session.note(Fact::Edges);
        Some(Layout {
            hooks_offset: api_data + 16,
            may_leak_texts: (major, minor) <= (7, 2),
            has_legacy_stream: (major, minor) >= (6, 4),
            batches_graphs: (major, minor) >= (6, 4),
            shuffles_graph_times: major == 7 && (3..=15).contains(&minor),
            mixes_copy_times: major == 7 && minor <= 2,
            demangles_graphs: major >= 7,
            reads_streams_late: major >= 7,
            apis: apis.try_into().ok()?,
            status,
        })
    }

    /// `symbol` as the runtime's own C++ library spells it.
    pub fn demangled(&self, symbol: &CStr) -> Option<CString> {
        // A plain name such as `f` would be read as a type.
        let demangle = self
            .demangle
            .filter(|_| symbol.to_bytes().starts_with(b"_Z"))?;
        // SAFETY: it returns null, or a C string that is ours to free.
        unsafe {
            let text = demangle(symbol.as_ptr(), null_mut(), null_mut(), &mut 0);
            let copy = (!text.is_null()).then(|| CStr::from_ptr(text).to_owned());
            libc::free(text.cast());
            copy
        }
    }

    pub fn error_name(&self, status: c_int) -> &'static CStr {
        // SAFETY: it returns a literal for any code, and leaves the thread's last error alone.
        unsafe { CStr::from_ptr((self.error_name)(status)) }
    }

    /// # Safety
    /// Unless `is_stub`, the runtime has accepted `function`. It lives for `'a`.
    pub unsafe fn kernel_name<'a>(
        &self,
        function: *const c_void,
        is_stub: bool,
    ) -> Option<&'a CStr> {
        // SAFETY: a stub is looked up, a function is valid, and the name lives as long as they do.
        unsafe {
            let name = match is_stub {
                true => (self.name_of_stub)(function, std::ptr::null()),
                false => (self.name_of_function)(function),
            };
            (!name.is_null()).then(|| CStr::from_ptr(name))
        }
    }
}

/// Calls of our own, for a thread that is hidden. A stream's handle must be alive.
impl Runtime {
    pub fn query(&self, stream: usize) -> c_int {
        // SAFETY: it takes a handle.
        unsafe { (self.stream_query)(stream) }
    }

    pub fn synchronize(&self, stream: usize) -> c_int {
        // SAFETY: it takes a handle.
        unsafe { (self.stream_synchronize)(stream) }
    }

    /// Records an event that nobody waits for. The stream is of the thread's device.
    pub fn record_event(&self, stream: usize) {
        const DISABLE_TIMING: c_int = 2;
        let mut event = 0;
        // SAFETY: the event is ours, and HIP keeps its marker for as long as that runs.
        unsafe {
            if (self.event_create)(&mut event, DISABLE_TIMING) == SUCCESS {
                (self.event_record)(event, stream);
                (self.event_destroy)(event);
            }
        }
    }

    pub fn synchronize_device(&self) -> c_int {
        // SAFETY: it takes nothing.
        unsafe { (self.device_synchronize)() }
    }

    pub fn set_device(&self, ordinal: c_int) {
        // SAFETY: HIP checks the ordinal.
        unsafe { (self.set_device)(ordinal) };
    }

    pub fn device(&self) -> c_int {
        let mut ordinal = 0;
        // SAFETY: it writes one integer.
        unsafe { (self.get_device)(&mut ordinal) };
        ordinal
    }

    pub fn device_count(&self) -> c_int {
        let mut count = 0;
        // SAFETY: it writes one integer.
        unsafe { (self.device_count)(&mut count) };
        count
    }

    /// Returns the thread's mode so far.
    pub fn exchange_capture_mode(&self, mut mode: c_int) -> c_int {
        // SAFETY: it reads and writes one integer.
        unsafe { (self.exchange_capture_mode)(&mut mode) };
        mode
    }

    pub fn pci_address(&self, ordinal: c_int) -> Option<String> {
        let mut text = [0; 32];
        // SAFETY: it writes at most that many bytes.
        unsafe { (self.pci_bus_id)(text.as_mut_ptr(), text.len() as c_int, ordinal) };
        Some(
            CStr::from_bytes_until_nul(&text)
                .ok()?
                .to_str()
                .ok()?
                .into(),
        )
    }

    /// Also for a capture that has gone wrong, whose graph is 0.
    pub fn capture(&self, stream: usize) -> Option<Capture> {
        let (mut status, mut graph, mut nodes, mut count) = (0, 0, std::ptr::null(), 0);
        // SAFETY: the list is the stream's own, and stays until its next captured call.
        unsafe {
            (self.capture_info)(
                stream,
                &mut status,
                null_mut(),
                &mut graph,
                &mut nodes,
                &mut count,
            );
            let latest = (count == 1).then(|| nodes.read());
            (status != 0).then_some(Capture { graph, latest })
        }
    }
}

/// For a thread that is hidden, about a graph that the runtime has just accepted.
impl GraphApi {
    pub fn nodes(&self, graph: usize) -> Option<Vec<usize>> {
        let mut count = 0;
        // SAFETY: it writes at most `count` handles.
        unsafe {
            (self.nodes)(graph, null_mut(), &mut count);
            let mut nodes = vec![0; count];
            (count == 0 || (self.nodes)(graph, nodes.as_mut_ptr(), &mut count) == SUCCESS)
                .then_some(nodes)
        }
    }

    /// From and to.
    pub fn edges(&self, graph: usize) -> Option<Vec<[usize; 2]>> {
        let mut count = 0;
        // SAFETY: it writes at most `count` handles to each list.
        unsafe {
            (self.edges)(graph, null_mut(), null_mut(), &mut count);
            let (mut from, mut to) = (vec![0; count], vec![0; count]);
            (count == 0
                || (self.edges)(graph, from.as_mut_ptr(), to.as_mut_ptr(), &mut count) == SUCCESS)
                .then(|| from.into_iter().zip(to).map(Into::into).collect())
        }
    }

    pub fn node_type(&self, node: usize) -> Option<c_int> {
        self.parameters(self.kind, node, |answer| answer.integer(0))
    }

    /// `query` is the one for the node's type.
    pub fn parameters<T>(
        &self,
        query: NodeQuery,
        node: usize,
        read: impl FnOnce(Arguments) -> T,
    ) -> Option<T> {
        let mut room = [0u64; 64];
        // SAFETY: the largest of these structures has 120 bytes.
        unsafe {
            (query(node, room.as_mut_ptr().cast()) == SUCCESS)
                .then(|| read(Arguments::of_structure(room.as_ptr().cast())))
        }
    }
}

/// The size of `hip_api_data_t`, where it is known. A wrong guess would overwrite the caller's stack.
///
/// Its largest member holds the device's properties. From 6.0 on, AMD leaves that structure as it is
/// and gives each new one a function of its own, named after its release.
fn api_data_size<'a>(
    major: c_int,
    minor: c_int,
    functions: impl IntoIterator<Item = &'a CStr>,
) -> Option<usize> {
    let is_newer = |name: &CStr| {
        let revision = name.to_bytes().strip_prefix(b"hipGetDevicePropertiesR");
        revision.is_some_and(|revision| revision > b"0600".as_slice())
    };
    let is_frozen = !functions.into_iter().any(is_newer);
    match (major, minor) {
        (5, 7) => Some(840),
        (6 | 7, _) if is_frozen => Some(1520),
        _ => None,
    }
}

impl Layout {
    #[inline]
    pub fn api(&self, id: u32) -> &Api {
        &self.apis[id.min(u32::from(API_IDS) - 1) as usize]
    }

    /// Keeps `calls` from changing what `hipGetLastError` tells this thread.
    pub fn preserve_status<R>(&self, calls: impl FnOnce() -> R) -> R {
        match &self.status {
            Some(status) => status.preserve(calls),
            None => calls(),
        }
    }

    /// What the call that this thread is leaving returns.
    #[inline]
    pub fn status(&self) -> c_int {
        self.status.as_ref().map_or(SUCCESS, StatusWord::read)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_hip_7_has_a_known_layout_until_its_device_properties_change() {
        let frozen = [
            c"hipGetDevicePropertiesR0000",
            c"hipGetDevicePropertiesR0600",
        ];
        assert_eq!(api_data_size(7, 15, frozen), Some(1520));
        assert_eq!(api_data_size(7, 16, [c"hipGetDevicePropertiesR1001"]), None);
        assert_eq!(api_data_size(8, 0, frozen), None);
        assert_eq!(api_data_size(5, 6, []), None);
    }
}
