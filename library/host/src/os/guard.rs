//! Keeps our panics from the program.

use super::sanitizer;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

static REPORT: OnceLock<fn(&str)> = OnceLock::new();

/// Has `report` told of each panic that a [`guard`] stops, in place of std's own message.
pub fn prepare_guards(report: fn(&str)) {
    sanitizer::find();
    // The hook belongs to our copy of std, not the program's.
    if REPORT.set(report).is_ok() && std::env::var_os("RUST_BACKTRACE").is_none() && !cfg!(test) {
        std::panic::set_hook(Box::new(|_| {}));
    }
}

/// The one panic shell: every `extern "C"` function runs our part of its work in it. The
/// program's own call is made outside, so that it is made whatever happens here.
#[inline]
pub fn guard<R>(fallback: R, body: impl FnOnce() -> R) -> R {
    let _ignoring = sanitizer::ignore();
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        report(&*panic);
        fallback
    })
}

#[cold]
fn report(panic: &(dyn std::any::Any + Send)) {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or(panic.downcast_ref::<&str>().copied());
    let text = text.unwrap_or("no message");
    let report = REPORT.get().copied().unwrap_or(super::say);
    let _ = catch_unwind(|| {
        report(&format!(
            "internal error ({text}); results may be incomplete. Please report this as a bug."
        ));
    });
}
