//! Write a wavemeter plugin in safe Rust.
//!
//! Implement [`Plugin`], name the type in [`export!`] and build a `cdylib`. The crate is a thin
//! layer over the C ABI in [`abi`], so a plugin need not share a compiler version with the host.
//! A panic never reaches the profiled program: it silences the callback, with one warning.

pub mod abi;
mod calls;

pub use calls::{Call, CallClass};
pub use wavemeter_activity::{Kind, Op, Record};

use abi::{HostTable, RawCounter, RawDispatch};
use std::ffi::{CStr, CString, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use wavemeter_activity::{Full, RawRecord};

pub type Error = Box<dyn std::error::Error>;

pub trait Plugin: Sized + Send + 'static {
    /// Called once, when the process first uses a GPU. It must not call OpenCL, HIP or HSA.
    fn start(host: Host) -> Result<Self, Error>;

    /// Called at a normal exit of the process that ran `start`, after the last records.
    fn finish(self) {}
}

/// Exports a [`Plugin`] from a `cdylib`.
#[macro_export]
macro_rules! export {
    ($plugin:ty) => {
        #[unsafe(no_mangle)]
        extern "C" fn wavemeter_plugin_entry() -> *const $crate::abi::PluginTable {
            static TABLE: $crate::abi::PluginTable = $crate::table::<$plugin>();
            &TABLE
        }
    };
}

/// The way to subscribe. It may be kept and used from any thread.
#[derive(Clone, Copy)]
pub struct Host(&'static HostTable);

/// Dropping it unsubscribes, and waits for calls in flight unless done from inside a callback.
#[must_use = "dropping a subscription ends it"]
pub struct Subscription {
    host: Host,
    id: u64,
    callback: Option<Arc<dyn Send + Sync>>,
}

/// The counter values of one kernel launch.
pub struct Dispatch<'a>(&'a RawDispatch);

/// One counter of a [`Dispatch`].
pub struct Counter<'a> {
    pub name: &'a CStr,
    /// The sum of `samples`.
    pub value: u64,
    /// One per hardware instance.
    pub samples: &'a [u64],
}

struct Callback<F> {
    host: Host,
    panicked: AtomicBool,
    call: F,
}

impl<F> Callback<F> {
    fn run(&self, call: impl FnOnce(&F)) {
        if !self.panicked.load(Relaxed)
            && catch_unwind(AssertUnwindSafe(|| call(&self.call))).is_err()
        {
            self.panicked.store(true, Relaxed);
            self.host
                .warn("a plugin's callback panicked and will not be called again");
        }
    }
}

impl Host {
    /// Calls `receive` for each finished command of `ops`, on any thread and on several at once.
    pub fn on_activity<F>(self, ops: &[Op], receive: F) -> Result<Subscription, Error>
    where
        F: Fn(&Record<'_>) + Send + Sync + 'static,
    {
        unsafe extern "C" fn shell<F: Fn(&Record<'_>)>(user: *mut c_void, raw: *const RawRecord) {
            // SAFETY: `user` is the callback made by `subscribe`; the host's record is valid for the call.
            let (callback, record) =
                unsafe { (&*user.cast::<Callback<F>>(), Record::from_raw(*raw)) };
            callback.run(|receive| receive(&record));
        }
        let mask = ops.iter().fold(0, |mask, &op| mask | 1 << op as u32);
        // SAFETY: `shell` matches `user`, which outlives the subscription.
        self.subscribe(receive, |user| unsafe {
            (self.0.subscribe_activity)(mask, Some(shell::<F>), user)
        })
    }

    /// Calls `receive` for each launch that `--pmc` counted.
    pub fn on_counters<F>(self, receive: F) -> Result<Subscription, Error>
    where
        F: Fn(&Dispatch<'_>) + Send + Sync + 'static,
    {
        unsafe extern "C" fn shell<F: Fn(&Dispatch<'_>)>(
            user: *mut c_void,
            raw: *const RawDispatch,
        ) {
            // SAFETY: `user` is the callback made by `subscribe`; the host's data is valid for the call.
            let (callback, dispatch) = unsafe { (&*user.cast::<Callback<F>>(), Dispatch(&*raw)) };
            callback.run(|receive| receive(&dispatch));
        }
        // SAFETY: `shell` matches `user`, which outlives the subscription.
        self.subscribe(receive, |user| unsafe {
            (self.0.subscribe_counters)(Some(shell::<F>), user)
        })
    }

    /// Says `text` once, on stderr and in the report.
    pub fn warn(self, text: &str) {
        // SAFETY: a valid C string, used only during the call.
        unsafe { (self.0.warn)(c_string(text).as_ptr()) };
    }

    fn subscribe<F: Send + Sync + 'static>(
        self,
        call: F,
        register: impl FnOnce(*mut c_void) -> u64,
    ) -> Result<Subscription, Error> {
        let callback = Arc::new(Callback {
            host: self,
            panicked: AtomicBool::new(false),
            call,
        });
        match register(Arc::as_ptr(&callback).cast_mut().cast()) {
            0 => Err(Full.into()),
            id => Ok(Subscription {
                host: self,
                id,
                callback: Some(callback),
            }),
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        if (self.host.0.unsubscribe)(self.id) != abi::UNSUBSCRIBED {
            // A call may still be using it.
            std::mem::forget(self.callback.take());
        }
    }
}

impl<'a> Dispatch<'a> {
    /// Mangled, for C++ kernels.
    pub fn kernel_name(&self) -> &'a CStr {
        // SAFETY: the host passes a C string that lives as long as the dispatch.
        unsafe { CStr::from_ptr(self.0.kernel_name) }
    }

    pub fn counters(&self) -> impl Iterator<Item = Counter<'a>> {
        // SAFETY: the host passes non-null arrays and strings that live as long as the dispatch.
        unsafe {
            let all = std::slice::from_raw_parts(self.0.counters, self.0.counter_count as usize);
            all.iter().map(|raw: &RawCounter| Counter {
                name: CStr::from_ptr(raw.name),
                value: raw.value,
                samples: std::slice::from_raw_parts(raw.samples, raw.sample_count as usize),
            })
        }
    }
}

impl std::ops::Deref for Dispatch<'_> {
    type Target = RawDispatch;

    fn deref(&self) -> &RawDispatch {
        self.0
    }
}

/// Each plugin library has its own copy of this crate, and so of this.
static FINISH: Mutex<Option<Box<dyn FnOnce() + Send>>> = Mutex::new(None);

#[doc(hidden)]
pub const fn table<P: Plugin>() -> abi::PluginTable {
    abi::PluginTable {
        size: size_of::<abi::PluginTable>() as u32,
        abi_version: abi::ABI_VERSION,
        start: Some(start::<P>),
        finish: Some(finish),
    }
}

unsafe extern "C" fn start<P: Plugin>(host: *const HostTable) -> *const c_char {
    // SAFETY: the host's table is never freed, and begins with its size.
    let size = unsafe { host.cast::<u32>().read() } as usize;
    if size < size_of::<HostTable>() {
        return c"it needs a newer wavemeter".as_ptr();
    }
    // SAFETY: as above, and it is long enough.
    let host = Host(unsafe { &*host });
    match catch_unwind(|| P::start(host).map_err(|error| error.to_string())) {
        Ok(Ok(plugin)) => {
            *FINISH.lock().unwrap_or_else(PoisonError::into_inner) =
                Some(Box::new(|| plugin.finish()));
            std::ptr::null()
        }
        Ok(Err(reason)) => c_string(&reason).into_raw(),
        Err(_) => c"it panicked".as_ptr(),
    }
}

extern "C" fn finish() {
    let finish = FINISH.lock().unwrap_or_else(PoisonError::into_inner).take();
    // The panic hook has already printed the message.
    let _ = finish.map(|finish| catch_unwind(AssertUnwindSafe(finish)));
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}
