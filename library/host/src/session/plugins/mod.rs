//! Plugins: where activity, calls and counter values are published, and who gets them.

mod calls;
mod loader;
mod log;
mod table;

use super::Session;
use std::ffi::CString;
use std::ops::ControlFlow::Continue;
use std::sync::OnceLock;
use wavemeter_activity::{Fanout, Hub, Op};
use wavemeter_locks::{Mutex, rank};
use wavemeter_plugin::abi::{PluginTable, RawCall, RawCounter, RawDispatch};

type Subscriber<T> = Box<dyn Fn(&T) + Send + Sync>;

pub struct Plugins {
    pub subscribers: &'static Subscribers,
    /// Those that this process has started and not yet finished.
    running: OnceLock<Mutex<rank::Plugins, Vec<PluginTable>>>,
}

/// Who listens. It has no lock, so a forked child can keep it.
pub struct Subscribers {
    /// Every traced runtime reports its finished commands here.
    pub activity: Hub,
    counters: Fanout<Subscriber<RawDispatch>, 1>,
    calls: Fanout<Subscriber<RawCall>, 1>,
    /// Whether this process or a parent has begun to load the plugins.
    claimed: std::sync::atomic::AtomicBool,
}

impl Subscribers {
    /// Whether any of them wants calls or commands.
    #[inline]
    pub fn follow_the_program(&self) -> bool {
        self.want_calls() || Op::ALL.iter().any(|&op| self.activity.has_subscriber(op))
    }
}

impl Plugins {
    pub(super) fn new() -> Self {
        Self {
            subscribers: Box::leak(Box::new(Subscribers {
                activity: Hub::new(),
                counters: Fanout::new(),
                calls: Fanout::new(),
                claimed: false.into(),
            })),
            running: OnceLock::new(),
        }
    }

    /// The child keeps the subscriptions, but starts and finishes nothing that its parent started.
    pub(super) fn forked(&self) -> Self {
        self.subscribers.activity.forget_other_threads();
        self.subscribers.counters.forget_other_threads();
        self.subscribers.calls.forget_other_threads();
        Self {
            subscribers: self.subscribers,
            running: OnceLock::new(),
        }
    }
}

impl Session {
    #[inline]
    pub fn activity(&self) -> &'static Hub {
        &self.plugins.subscribers.activity
    }
}

/// A subscriber that is part of this library, chosen by name in place of a plugin's path.
pub struct BuiltIn {
    pub name: &'static str,
    pub start: fn(&Hub) -> Result<(), wavemeter_activity::Full>,
}

inventory::collect!(BuiltIn);

/// A launch whose counters were read.
pub struct CountedDispatch<'a> {
    pub kernel_name: &'a [u8],
    pub device_id: i32,
    pub queue_id: u64,
    pub correlation_id: u64,
    pub dispatch_index: u64,
    pub begin_ns: u64,
    pub end_ns: u64,
    /// In work-items.
    pub grid: [u32; 3],
    pub workgroup: [u32; 3],
}

/// Gives plugins each counter's name and samples. Call it with no lock held.
pub fn publish_counters<'a>(
    dispatch: &CountedDispatch<'_>,
    counters: impl IntoIterator<Item = (&'a str, &'a [u64])>,
) {
    let subscribers = &super::current().plugins.subscribers.counters;
    if !subscribers.has_listener(0) {
        return;
    }
    let c_string = |bytes: &[u8]| CString::new(bytes).unwrap_or_default();
    let named: Vec<_> = counters
        .into_iter()
        .map(|(name, samples)| (c_string(name.as_bytes()), samples))
        .collect();
    let counters: Vec<_> = named
        .iter()
        .map(|(name, samples)| RawCounter {
            name: name.as_ptr(),
            value: samples.iter().copied().fold(0, u64::saturating_add),
            samples: samples.as_ptr(),
            sample_count: samples.len() as u64,
        })
        .collect();
    let kernel_name = c_string(dispatch.kernel_name);
    let raw = RawDispatch {
        size: size_of::<RawDispatch>() as u32,
        device_id: dispatch.device_id,
        kernel_name: kernel_name.as_ptr(),
        correlation_id: dispatch.correlation_id,
        dispatch_index: dispatch.dispatch_index,
        queue_id: dispatch.queue_id,
        begin_ns: dispatch.begin_ns,
        end_ns: dispatch.end_ns,
        grid: dispatch.grid,
        workgroup: dispatch.workgroup,
        counters: counters.as_ptr(),
        counter_count: counters.len() as u64,
    };
    let _ = subscribers.visit(0, |subscriber| {
        subscriber(&raw);
        Continue(())
    });
}
