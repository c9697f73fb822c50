//! A route is one set of our entry points, and the functions that they stand in front of: a
//! loader's, or the table below our layer. A process may have several loaders, which need not list
//! the same platforms, so each call must reach the one that it was meant for.

use super::entries::entry;
use crate::os::{Loaded, Object, guard, next_definition};
use crate::trace::opencl::{Hook, intercept, loader_started};
use std::cell::Cell;
use std::ffi::CStr;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicU8, AtomicUsize};
use wavemeter_opencl::calls::{self, Call, Outcome};
use wavemeter_opencl::{Dispatch, Function, Opaque};
use wavemeter_recording::HostTime;

pub const ROUTES: usize = 6;
/// The route of our exported symbols, to the loader of the global scope.
pub const EXPORTS: usize = 0;
const LAYERS: Range<usize> = 1..3;
/// To loaders that were opened with `RTLD_LOCAL`, or are part of a library that was.
const PRIVATE: Range<usize> = 3..ROUTES;
/// How the file names of loaders begin, even those that a Python wheel has renamed.
const LOADERS: &str = "libOpenCL";
/// An extension function that only we know. A loader that finds it has us in its chain.
pub const PROBE: &CStr = c"clLayerProbeWAVEMETER";

const LOOK_UP: Function = calls::clGetExtensionFunctionAddress::FUNCTION;
const PLATFORMS: Function = calls::clGetPlatformIDs::FUNCTION;

const UNDECIDED: u8 = 0;
const TRACES: u8 = 1;
/// The call will come back to us on another route.
const PASSES_ON: u8 = 2;

pub struct Route {
    pub real: Dispatch,
    /// What a loader gets of us as a layer.
    pub entries: Dispatch,
    /// Stands for what the route leads to; 0 while it is free.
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
    /// Set while this thread probes a loader, with whether the call has come back to us.
    static PROBING: Cell<Option<bool>> = const { Cell::new(None) };
}

/// # Safety
/// `call` has the program's own arguments.
#[inline(always)]
pub unsafe fn enter<C: Hook>(route: usize, call: C) -> Outcome<C::Output> {
    let route = &ALL[route];
    let may_be_probe =
        const { C::FUNCTION.slot == LOOK_UP.slot || C::FUNCTION.slot == PLATFORMS.slot };
    let is_probe = may_be_probe && PROBING.get().is_some();
    if is_probe && C::FUNCTION.slot == PLATFORMS.slot {
        PROBING.set(Some(true));
    }
    // SAFETY: the caller's promise.
    unsafe {
        match (!C::FUNCTION.is_core() || route.traces()) && !is_probe {
            true => {
                // An extension's route may be one that leads to no loader.
                let is_whole = C::FUNCTION.is_core() || route.role.load(Acquire) == TRACES;
                let _chosen = is_whole.then(|| route.real.choose());
                intercept(call, &route.real)
            }
            false => call.make(&route.real),
        }
    }
}

fn claim(mut routes: Range<usize>, owner: usize) -> Option<usize> {
    routes.find(|route| {
        let earlier = ALL[*route]
            .owner
            .compare_exchange(0, owner, AcqRel, Acquire);
        earlier.err().is_none_or(|earlier| earlier == owner)
    })
}

/// The route for a layer above `table`. When all are taken it shares the last, which serves for
/// every call that has an object: objects carry their own dispatch.
pub fn for_layer(table: usize) -> usize {
    let route = claim(LAYERS, table).unwrap_or(LAYERS.end - 1);
    ALL[route].role.store(TRACES, Release);
    route
}

/// Our `function` in front of the loader of the global scope.
pub fn export(function: Function) -> usize {
    entry(EXPORTS, function).addr()
}

/// Our `function` in front of that of the private `loader`, if a route is free.
pub fn private_entry(loader: &Object<'_>, function: Function) -> Option<usize> {
    let index = claim(PRIVATE, loader.id())?;
    let (route, address) = (&ALL[index], |it: Function| {
        loader.function(it.c_name).unwrap_or(0)
    });
    // Until it is first called the loader is not pinned, and another may have taken its place.
    if route.role.load(Acquire) == UNDECIDED && route.real.get(function).addr() != address(function)
    {
        for function in Function::core() {
            // SAFETY: it is the loader's definition of that name.
            unsafe { route.real.set(function, address(function) as Opaque) };
        }
    }
    Some(entry(index, function).addr())
}

/// Whether a program that looks OpenCL up in `object` is to be traced. Loaders look into drivers,
/// and what they get must stay the driver's own.
pub fn is_loader(object: &Object<'_>) -> bool {
    let has = |name| object.function(name).is_some();
    let is_named = object.file_name().starts_with(LOADERS.as_bytes());
    let is_whole = has(c"clGetPlatformIDs") && has(c"clEnqueueNDRangeKernel");
    !object.is_ours() && (is_named || is_whole && !has(c"clIcdGetPlatformIDsKHR"))
}

impl Route {
    #[inline]
    pub fn traces(&'static self) -> bool {
        match self.role.load(Acquire) {
            TRACES => true,
            PASSES_ON => false,
            _ => guard(false, || self.decide()),
        }
    }

    /// Keeps the loader loaded: our thread may call it after the program has closed it.
    pub fn pin(&self) -> bool {
        let mut functions = Function::core().map(|function| self.real.get(function).addr());
        let first = functions.find(|address| *address != 0);
        first.and_then(Loaded::containing).inspect(Loaded::pin);
        first.is_some()
    }

    /// No lock: the probe starts the loader, whose drivers and layers may call our exports.
    #[cold]
    fn decide(&'static self) -> bool {
        let start = HostTime::now();
        for function in Function::core().filter(|_| std::ptr::eq(self, &ALL[EXPORTS])) {
            // SAFETY: it is the definition of that name, in a library that is pinned.
            unsafe {
                let address = next_definition::<usize>(function.c_name, &[LOADERS]);
                self.real.fill(function, address.unwrap_or(0) as Opaque);
            }
        }
        if !self.pin() {
            return false;
        }
        let traces = !self.comes_back();
        if traces {
            crate::capture::interpose(&self.real);
            self.real.add();
        }
        (self.role).store(if traces { TRACES } else { PASSES_ON }, Release);
        loader_started(start);
        traces
    }

    /// Whether calls reach us again underneath: as a layer, or in front of a loader that this one
    /// only wraps. A wrapper may have no more functions than its program needs.
    fn comes_back(&self) -> bool {
        let outer = PROBING.replace(Some(false));
        // SAFETY: the name is a C string, and the other call only asks for a count.
        let is_known = unsafe {
            if self.real.get(LOOK_UP).is_null() {
                self.real.clGetPlatformIDs(0, null_mut(), &mut 0);
                PROBING.get() == Some(true)
            } else {
                !self
                    .real
                    .clGetExtensionFunctionAddress(PROBE.into())
                    .is_null()
            }
        };
        PROBING.set(outer);
        is_known
    }
}
