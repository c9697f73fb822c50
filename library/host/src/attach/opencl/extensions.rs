//! Functions that programs look up by name, and would otherwise call behind the loader's back.

use super::entries::entry;
use super::route::{self, PROBE, ROUTES};
use crate::os::guard;
use crate::session::{self, Session};
use crate::trace::opencl::commands_are_wanted;
use std::ffi::CStr;
use wavemeter_opencl::{Function, Opaque, Text};

/// What the program gets when it asks on `route` for `name`, and the runtime's answer is `real`.
pub fn front(route: usize, name: Text<'_>, real: Opaque) -> Opaque {
    guard(real, || {
        let ours = name.get().and_then(|name| ours(route, name, real));
        ours.unwrap_or(real)
    })
}

fn ours(route: usize, name: &CStr, real: Opaque) -> Option<Opaque> {
    if name == PROBE {
        return Some(std::ptr::dangling());
    }
    // Otherwise the look-up has already been through the route that traces.
    if !route::ALL[route].traces() {
        return None;
    }
    let mut observers = Session::OBSERVERS.iter();
    let served = observers.find_map(|observer| observer.extension_function(name));
    if served.is_some() || real.is_null() {
        return served;
    }
    let ours = match Function::named(name) {
        // Loaders answer with their own exports.
        Some(function) if function.is_core() => {
            return (route::ALL[route].real.get(function) == real).then(|| entry(route, function));
        }
        // Each vendor's function needs an entry point of its own.
        // SAFETY: the runtime gave it for this name, and loaders do not unload their drivers.
        Some(function) => unsafe {
            let mut routes = [route].into_iter().chain(0..ROUTES);
            let free = routes.find(|route| route::ALL[*route].real.fill(function, real));
            free.map(|route| entry(route, function))
        },
        None => None,
    };
    let (session, name) = (session::current(), name.to_string_lossy());
    if ours.is_none() && name.starts_with("clEnqueue") && commands_are_wanted(session) {
        session.warn(format!(
            "the program looked up {name}, which is not traced. \
             Commands enqueued through it are missing from the report."
        ));
    }
    ours
}
