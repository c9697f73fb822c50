//! The functions that plugins call: `wavemeter_host` of `plugin.h`.

use super::Subscribers;
use crate::os::guard;
use crate::session;
use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int, c_void};
use wavemeter_activity::{Full, Kind, Op, Record, Subscription, TracerCallback, Unsubscribed};
use wavemeter_plugin::abi::{self, ActivityCallback, CallsCallback, CountersCallback, HostTable};

pub static HOST: HostTable = HostTable {
    size: size_of::<HostTable>() as u32,
    abi_version: abi::ABI_VERSION,
    subscribe_activity,
    subscribe_tracer,
    subscribe_counters,
    unsubscribe,
    kind_name,
    warn: warn_for_plugin,
    subscribe_calls,
};

/// These mark the ids of subscriptions to counters and to calls, in bits that no subscription uses.
const COUNTERS_BIT: u64 = 1 << 31;
const CALLS_BIT: u64 = 1 << 30;

thread_local! {
    static MADE: RefCell<Option<Vec<u64>>> = const { RefCell::new(None) };
}

fn subscribers() -> &'static Subscribers {
    session::current().plugins.subscribers
}

/// Runs a plugin's `start`, and ends the subscriptions that it made if it fails.
pub fn all_or_nothing<E>(start: impl FnOnce() -> Result<(), E>) -> Result<(), E> {
    MADE.set(Some(Vec::new()));
    let result = start();
    let made = MADE.take().unwrap_or_default();
    result.inspect_err(|_| {
        for id in made {
            unsubscribe(id);
        }
    })
}

/// A plugin's `user` pointer.
struct User(*mut c_void);

// SAFETY: `plugin.h` tells plugins that callbacks run on any thread.
unsafe impl Send for User {}
// SAFETY: and on several at once.
unsafe impl Sync for User {}

impl User {
    fn get(&self) -> *mut c_void {
        self.0
    }
}

fn subscription_id(
    mark: u64,
    subscribe: impl FnOnce() -> Option<Result<Subscription, Full>>,
) -> u64 {
    guard(0, || match subscribe() {
        Some(Ok(Subscription(id))) => {
            let _ = MADE.try_with(|made| made.borrow_mut().as_mut().map(|ids| ids.push(id | mark)));
            id | mark
        }
        Some(Err(full)) => {
            session::current().warn(format!("a plugin could not subscribe: {full}."));
            0
        }
        None => 0,
    })
}

unsafe extern "C" fn subscribe_activity(
    mask: u32,
    callback: Option<ActivityCallback>,
    user: *mut c_void,
) -> u64 {
    subscription_id(0, || {
        let (callback, user) = (callback?, User(user));
        let mut ops = Op::ALL.to_vec();
        ops.retain(|&op| mask & 1 << op as u32 != 0);
        // SAFETY: the plugin keeps both valid until it has unsubscribed.
        let receive = move |record: &Record<'_>| unsafe { callback(user.get(), &**record) };
        Some(subscribers().activity.subscribe(&ops, receive))
    })
}

unsafe extern "C" fn subscribe_tracer(callback: Option<TracerCallback>) -> u64 {
    subscription_id(0, || {
        // SAFETY: the plugin keeps it valid until it has unsubscribed.
        Some(unsafe { subscribers().activity.subscribe_callback(callback?) })
    })
}

unsafe extern "C" fn subscribe_counters(
    callback: Option<CountersCallback>,
    user: *mut c_void,
) -> u64 {
    subscription_id(COUNTERS_BIT, || {
        let (callback, user) = (callback?, User(user));
        // SAFETY: the plugin keeps both valid until it has unsubscribed.
        let receive = move |dispatch: &abi::RawDispatch| unsafe { callback(user.get(), dispatch) };
        Some(subscribers().counters.subscribe([true], Box::new(receive)))
    })
}

unsafe extern "C" fn subscribe_calls(
    classes: u32,
    callback: Option<CallsCallback>,
    user: *mut c_void,
) -> u64 {
    subscription_id(CALLS_BIT, || {
        let (callback, user) = (callback?, User(user));
        let receive = move |call: &abi::RawCall| {
            if classes & 1 << call.call_class != 0 {
                // SAFETY: the plugin keeps both valid until it has unsubscribed.
                unsafe { callback(user.get(), call) };
            }
        };
        Some(subscribers().calls.subscribe([true], Box::new(receive)))
    })
}

extern "C" fn unsubscribe(id: u64) -> c_int {
    guard(abi::UNKNOWN_SUBSCRIPTION, || {
        let mark = id & (COUNTERS_BIT | CALLS_BIT);
        let subscription = Subscription(id & !mark);
        let outcome = match mark {
            0 => subscribers().activity.unsubscribe(subscription),
            COUNTERS_BIT => subscribers().counters.unsubscribe(subscription),
            CALLS_BIT => subscribers().calls.unsubscribe(subscription),
            _ => Unsubscribed::Unknown,
        };
        match outcome {
            Unsubscribed::Done => abi::UNSUBSCRIBED,
            Unsubscribed::Deferred => abi::UNSUBSCRIBE_DEFERRED,
            Unsubscribed::Unknown => abi::UNKNOWN_SUBSCRIPTION,
        }
    })
}

extern "C" fn kind_name(kind: u32) -> *const c_char {
    Kind(kind).c_name().as_ptr()
}

unsafe extern "C" fn warn_for_plugin(text: *const c_char) {
    if !text.is_null() {
        // SAFETY: the plugin passes a C string.
        let text = unsafe { CStr::from_ptr(text) };
        guard((), || session::current().warn(text.to_string_lossy()));
    }
}
