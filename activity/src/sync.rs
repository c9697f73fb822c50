//! What `slot` is built from. The model check compiles that file against loom's versions.

pub use std::sync::atomic::AtomicU64;

pub struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub const fn new(value: T) -> Self {
        UnsafeCell(std::cell::UnsafeCell::new(value))
    }

    pub fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    pub fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}

/// Sleeps rather than spins, since the call being waited for may need this core.
pub fn pause() {
    std::thread::sleep(std::time::Duration::from_micros(20));
}
