//! A route is one set of our entry points, and the functions that they stand in front of: a
//! loader's exports, or the table below our layer. A process may have several loaders, which need
//! not list the same platforms, so each call must reach the one that it was meant for.

use super::entries::entry;
use crate::os::{guard, next_definition};
use crate::trace::opencl::{Hook, intercept};
use std::cell::Cell;
use std::ffi::CStr;
use std::ptr::null;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicU8, AtomicUsize};
use wavemeter_opencl::calls::Outcome;
use wavemeter_opencl::{Dispatch, Function, Opaque, next};

pub const ROUTES: usize = 4;
/// The route of our exported symbols.
pub const EXPORTS: usize = 0;
/// How the file names of loaders begin, even those that a Python wheel has renamed.
pub const LOADERS: &str = "libOpenCL";
/// An extension function that only we know. A loader that finds it has us in its chain.
pub const PROBE: &CStr = c"clLayerProbeWAVEMETER";

const UNDECIDED: u8 = 0;
const TRACES: u8 = 1;
/// The call will come back to us on another route.
const PASSES_ON: u8 = 2;

pub struct Route {
    pub real: Dispatch,
    /// What a loader gets of us as a layer.
    pub entries: Dispatch,
    /// The address of what the route is for, or 0.
    owner: AtomicUsize,
    role: AtomicU8,
}

/// Like the program's own bindings, these hold in a forked child too.
pub static ALL: [Route; ROUTES] = [const {
    Route {
        real: Dispatch::new(),
        entries: Dispatch::new(),
        owner: AtomicUsize::new(0),
        role: AtomicU8::new(UNDECIDED),
    }
}; ROUTES];

thread_local! {
    /// This thread is in [`export`], and needs the true answer from `dlsym`.
    static SEARCHING: Cell<bool> = const { Cell::new(false) };
    /// This thread is asking for [`PROBE`], which is no call of the program's.
    static PROBING: Cell<bool> = const { Cell::new(false) };
}

/// # Safety
/// `call` has the program's own arguments.
#[inline]
pub unsafe fn enter<C: Hook>(route: usize, call: C) -> Outcome<C::Output> {
    let route = &ALL[route];
    let is_probe = C::FUNCTION.name == "clGetExtensionFunctionAddress" && PROBING.get();
    // SAFETY: the caller's promise.
    unsafe {
        match !is_probe && (!C::FUNCTION.is_core() || route.traces()) {
            true => intercept(call, &route.real),
            false => call.make(&route.real),
        }
    }
}

/// The route for a layer above `table`. When all are taken, it shares the last.
pub fn for_layer(table: usize) -> usize {
    let claim = |route: &usize| {
        let owner = ALL[*route]
            .owner
            .compare_exchange(0, table, AcqRel, Acquire);
        owner.err().is_none_or(|owner| owner == table)
    };
    let route = (EXPORTS + 1..ROUTES).find(claim).unwrap_or(ROUTES - 1);
    ALL[route].role.store(TRACES, Release);
    route
}

impl Route {
    #[inline]
    pub fn traces(&self) -> bool {
        match self.role.load(Acquire) {
            TRACES => true,
            PASSES_ON => false,
            _ => guard(false, || self.decide()),
        }
    }

    /// No lock: the probe starts the loader, whose drivers and layers may call our exports.
    #[cold]
    fn decide(&self) -> bool {
        let mut found = false;
        for function in Function::core() {
            let address = export(function);
            found |= !address.is_null();
            // SAFETY: it is the definition of that name, in a library that is pinned.
            unsafe { self.real.fill(function, address) };
        }
        if !found {
            return false;
        }
        let outer = PROBING.replace(true);
        // SAFETY: the name is a C string.
        let traces = unsafe { self.real.clGetExtensionFunctionAddress(PROBE.into()) }.is_null();
        PROBING.set(outer);
        for function in Function::core().filter(|_| traces) {
            // SAFETY: as above.
            unsafe { next().fill(function, self.real.get(function)) };
        }
        (self.role).store(if traces { TRACES } else { PASSES_ON }, Release);
        traces
    }
}

/// The loader's own `function`, or null.
fn export(function: Function) -> Opaque {
    let outer = SEARCHING.replace(true);
    // SAFETY: the result is only an address.
    let found = unsafe { next_definition::<extern "C" fn()>(function.c_name, &[LOADERS]) };
    SEARCHING.set(outer);
    found.map_or(null(), |found| found as Opaque)
}

/// The loader's function `name`, and ours that stands in front of it.
pub fn front(name: &CStr) -> Option<(Opaque, Opaque)> {
    let function =
        Function::named(name).filter(|function| function.is_core() && !SEARCHING.get())?;
    Some((export(function), entry(EXPORTS, function)))
}
