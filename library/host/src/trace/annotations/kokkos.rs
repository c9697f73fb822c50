//! Kokkos's tools interface: it opens the library in `KOKKOS_TOOLS_LIBS` and looks these up.
//!
//! The signatures are those of `Kokkos_Profiling_C_Interface.h`. Each is optional.

use super::Source::Kokkos;
use super::{annotate, bytes};
use std::ffi::{c_char, c_void};

/// Unless a tool says otherwise, Kokkos waits for the device around each kernel that it reports.
#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_request_tool_settings(_: u32, requires_global_fencing: *mut bool) {
    // SAFETY: that flag begins Kokkos's settings.
    if let Some(flag) = unsafe { requires_global_fencing.as_mut() } {
        *flag = false;
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_push_profile_region(name: *const c_char) {
    // SAFETY: Kokkos passes a C string.
    annotate(|annotations| annotations.push(Kokkos, unsafe { bytes(name) }));
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_pop_profile_region() {
    annotate(|annotations| annotations.pop(Kokkos));
}

/// A kernel's label becomes a range around its launch. The launching thread also ends it.
macro_rules! kernels {
    ($($begin:ident $end:ident)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $begin(label: *const c_char, _device: u32, _id: *mut u64) {
            // SAFETY: Kokkos passes a C string.
            annotate(|annotations| annotations.push(Kokkos, unsafe { bytes(label) }));
        }

        #[unsafe(no_mangle)]
        extern "C" fn $end(_id: u64) {
            annotate(|annotations| annotations.pop(Kokkos));
        }
    )*};
}

kernels! {
    kokkosp_begin_parallel_for kokkosp_end_parallel_for
    kokkosp_begin_parallel_reduce kokkosp_end_parallel_reduce
    kokkosp_begin_parallel_scan kokkosp_end_parallel_scan
}

/// The name of a memory space, passed by value.
#[repr(C)]
struct Space([c_char; 64]);

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_begin_deep_copy(
    _: Space,
    to: *const c_char,
    _: *const c_void,
    _: Space,
    from: *const c_char,
    _: *const c_void,
    _bytes: u64,
) {
    annotate(|annotations| {
        // SAFETY: Kokkos passes the labels of both views.
        let label = unsafe { [b"deep_copy ", bytes(from), b" to ", bytes(to)] };
        annotations.push(Kokkos, &label.concat())
    });
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_end_deep_copy() {
    annotate(|annotations| annotations.pop(Kokkos));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_profile_event(name: *const c_char) {
    // SAFETY: Kokkos passes a C string.
    annotate(|annotations| annotations.mark(unsafe { bytes(name) }));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn kokkosp_create_profile_section(name: *const c_char, id: *mut u32) {
    annotate(|annotations| {
        let section = annotations.ids.next() as u32;
        // SAFETY: Kokkos passes a C string, and where it wants the id.
        let name = unsafe {
            id.write(section);
            annotations.keep(bytes(name))
        };
        annotations.sections.lock().insert(section, name);
    });
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_start_profile_section(id: u32) {
    annotate(|annotations| {
        let name = annotations.sections.lock().get(&id).copied();
        name.inspect(|name| annotations.start(Kokkos, id.into(), name.to_bytes()))
    });
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_stop_profile_section(id: u32) {
    annotate(|annotations| annotations.stop(Kokkos, id.into()));
}

#[unsafe(no_mangle)]
extern "C" fn kokkosp_destroy_profile_section(id: u32) {
    annotate(|annotations| {
        annotations.stop(Kokkos, id.into());
        annotations.sections.lock().remove(&id)
    });
}
