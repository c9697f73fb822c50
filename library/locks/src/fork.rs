//! Knowing that this process is the child of a `fork`.

use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

static GENERATION: AtomicU32 = AtomicU32::new(0);

/// Counts forks from now on. Call it before making state that a child could inherit.
pub fn watch() {
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Relaxed);
    }
    static WATCH: Once = Once::new();
    // SAFETY: the handler only touches an atomic, which is allowed in the child of a fork.
    WATCH.call_once(|| unsafe {
        libc::pthread_atfork(None, None, Some(in_child));
    });
}

/// How many forks lie between this process and the one that first called [`watch`].
#[inline]
pub fn generation() -> u32 {
    GENERATION.load(Relaxed)
}
