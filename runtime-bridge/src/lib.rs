//! The cxx bridge through which a C++ runtime embeds `perfcounters` and `activity`.
//!
//! - It holds no rule of its own: it converts values and calls the code that the attached library
//!   calls. Its only user is `cpp/src`, whose headers are the public, stable API.
//! - cxx aborts on a panic and throws on `Err`. So every function catches panics and returns a
//!   status code with a message, and the C++ side may be built without exceptions.
//! - Nothing on the path of a Begin, an End or a record allocates. Plain structs that both sides
//!   read are declared in the public headers, and each side asserts their layout.
//! - It is a static library, because a Rust `cdylib` would hide cxx's C++ symbols.

mod activity;
mod bridge;
mod counters;
mod device;
mod guard;
mod memory;
mod ticket;
