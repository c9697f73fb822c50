//! The marks and ranges that a program gives through roctx, NVTX or Kokkos's tools interface.

mod kokkos;
mod nvtx;
mod roctx;

use crate::os::{guard, thread_id};
use crate::session::{self, Part, Session};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use wavemeter_activity::correlation::Ids;
use wavemeter_locks::{Mutex, rank};
use wavemeter_recording::{HostTime, Labelled, OpenRange, Recorder};

/// Where a range comes from. Each source nests and numbers its ranges without regard to the others.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source {
    Roctx,
    /// With the address of its domain.
    Nvtx(usize),
    Kokkos,
}

pub struct Annotations {
    session: &'static Session,
    ids: Ids,
    /// The ranges that any thread may stop.
    started: Mutex<rank::Annotations, FxHashMap<(Source, u64), OpenRange>>,
    kept: Mutex<rank::Annotations, FxHashSet<&'static CStr>>,
    /// The names of Kokkos's sections, by id.
    sections: Mutex<rank::Annotations, FxHashMap<u32, &'static CStr>>,
}

thread_local! {
    static PUSHED: RefCell<FxHashMap<Source, Vec<OpenRange>>> = RefCell::default();
}

impl Part for Annotations {
    fn new(session: &'static Session) -> Self {
        Self {
            session,
            ids: Ids::new(),
            started: Mutex::default(),
            kept: Mutex::default(),
            sections: Mutex::default(),
        }
    }
}

/// Does our share of an entry point's work. `None` if that panicked.
fn annotate<R>(work: impl FnOnce(&'static Annotations) -> R) -> Option<R> {
    guard(None, || Some(work(session::current().part())))
}

/// # Safety
/// `text` is null or a C string that lives for `'a`.
unsafe fn bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: the caller's promise.
    (!text.is_null())
        .then(|| unsafe { CStr::from_ptr(text) })
        .map_or(&[], CStr::to_bytes)
}

impl Annotations {
    /// `None` while paused or not recording.
    fn recorder(&self) -> Option<&Recorder> {
        self.session.recorder().filter(|_| !self.session.paused())
    }

    fn mark(&self, text: &[u8]) {
        if let Some(recorder) = self.recorder() {
            recorder.mark(text, thread_id(), HostTime::now());
        }
    }

    /// A range that begins while paused is not recorded, but still has to be matched by its end.
    fn open(&self, text: &[u8]) -> OpenRange {
        let range = |recorder: &Recorder| recorder.range(text, thread_id(), HostTime::now());
        self.recorder().map(range).unwrap_or_default()
    }

    /// Returns the range's depth, from 0. `None` on a thread that is ending.
    fn push(&self, source: Source, text: &[u8]) -> Option<usize> {
        let push = |pushed: &RefCell<FxHashMap<_, Vec<_>>>| {
            let range = self.open(text);
            let mut pushed = pushed.borrow_mut();
            let stack = pushed.entry(source).or_default();
            stack.push(range);
            stack.len() - 1
        };
        PUSHED.try_with(push).ok()
    }

    /// Returns the depth of the range that ends. `None` if this thread has none.
    fn pop(&self, source: Source) -> Option<usize> {
        let pop = |pushed: &RefCell<FxHashMap<_, Vec<OpenRange>>>| {
            let mut pushed = pushed.borrow_mut();
            let stack = pushed.get_mut(&source)?;
            stack.pop()?.close(HostTime::now());
            Some(stack.len())
        };
        PUSHED.try_with(pop).ok()?
    }

    /// Starting a range again under the same id ends the earlier one.
    fn start(&self, source: Source, id: u64, text: &[u8]) {
        let range = self.open(text);
        let earlier = self.started.lock().insert((source, id), range);
        earlier.unwrap_or_default().close(HostTime::now());
    }

    fn stop(&self, source: Source, id: u64) {
        let range = self.started.lock().remove(&(source, id));
        range.unwrap_or_default().close(HostTime::now());
    }

    fn name_thread(&self, thread: u32, name: &[u8]) {
        if let Some(recorder) = self.session.recorder() {
            recorder.label(Labelled::Thread(thread), name);
        }
    }

    /// A lasting copy of `text`, the same one for equal texts, so that its address can be a handle.
    fn keep(&self, text: &[u8]) -> &'static CStr {
        let text = CString::new(text).unwrap_or_default();
        let mut kept = self.kept.lock();
        kept.get(&*text).copied().unwrap_or_else(|| {
            let text = &*Box::leak(text.into_boxed_c_str());
            kept.insert(text);
            text
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn annotations() -> &'static Annotations {
        Session::with_variables(&[]).part()
    }

    #[test]
    fn each_source_nests_its_own_ranges() {
        let annotations = annotations();
        assert_eq!(annotations.push(Source::Roctx, b"outer"), Some(0));
        assert_eq!(annotations.push(Source::Nvtx(8), b"other"), Some(0));
        assert_eq!(annotations.push(Source::Roctx, b"inner"), Some(1));
        assert_eq!(annotations.pop(Source::Nvtx(0)), None);
        assert_eq!(annotations.pop(Source::Nvtx(8)), Some(0));
        assert_eq!(annotations.pop(Source::Roctx), Some(1));
        assert_eq!(annotations.pop(Source::Roctx), Some(0));
        assert_eq!(annotations.pop(Source::Roctx), None);
    }

    #[test]
    fn equal_ids_of_two_sources_are_two_ranges() {
        let annotations = annotations();
        annotations.start(Source::Roctx, 1, b"one");
        annotations.start(Source::Kokkos, 1, b"another");
        annotations.stop(Source::Roctx, 1);
        let started = annotations.started.lock();
        assert!(started.keys().eq([&(Source::Kokkos, 1)]));
    }

    #[test]
    fn a_text_is_kept_once() {
        let annotations = annotations();
        let [first, other, again] = [b"a", b"b", b"a"].map(|text| annotations.keep(text).as_ptr());
        assert!(first == again && first != other);
    }
}
