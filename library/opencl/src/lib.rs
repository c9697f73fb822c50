//! A safe layer over the OpenCL runtime that a profiled program has loaded.
//!
//! - **It links no loader.** Every call goes through [`next`], a table that whoever attaches to the
//!   program supplies. A function that is missing from it fails with `CL_INVALID_OPERATION`.
//! - **One table** lists the API: [`with_functions!`]. From it come the methods of [`Dispatch`] and
//!   the types in [`calls`], which hold one call's arguments for code that intercepts it.
//! - **Handles have types.** A [`Queue`] or an [`Event`] is borrowed, and is null or alive. An
//!   [`Owned`] one holds a reference and releases it when dropped. That may run the program's
//!   callbacks, so drop it under no lock.
//! - **The runtime validates.** Queries and operations are safe methods that return its [`Status`].
//!   Only those that wavemeter needs are here; the others are `unsafe` methods of [`Dispatch`].

pub mod calls;
mod dispatch;
mod handle;
mod operations;
mod queries;
mod status;
mod table;

pub use dispatch::{Choice, Dispatch, Function, next};
pub use handle::{Counted, Handle, Owned, kind};
pub use opencl_sys as sys;
pub use operations::{list, wait_list};
pub use queries::{Plain, answer};
pub use status::{Result, Status};
pub use types::*;

/// The types that [`with_functions!`] names.
pub mod types {
    pub use crate::handle::{
        Context, Device, Event, Kernel, Memory, Platform, Program, Queue, Sampler, Text,
    };
    pub use crate::status::Status;
    pub use std::ffi::c_void;

    /// A pointer to data or to a function, whose type does not concern us.
    pub type Opaque = *const c_void;
}
