//! One test binary. It compiles the crate's `slot.rs` a second time, against loom.

mod fanout;
mod model;
mod records;
#[path = "../../src/slot.rs"]
#[expect(dead_code, reason = "a fork cannot be modelled")]
mod slot;

mod sync {
    pub use loom::cell::UnsafeCell;
    pub use loom::sync::atomic::AtomicU64;
    pub use loom::thread::yield_now as pause;
}
