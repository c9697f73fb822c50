//! A fixed set of subscribers that may come and go while others are being called.

use crate::slot::Slot;
use crate::sync::{AtomicU64, UnsafeCell};
use std::cell::Cell;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// How many subscribers one [`Fanout`] holds at a time.
pub const CAPACITY: usize = u32::BITS as usize;

/// Subscribers of type `T`, each listening to some of `TOPICS` topics.
///
/// The object begins with one `u32` per topic, which is non-zero while the topic has a subscriber.
/// That is part of the ABI: C++ tests it with one inline relaxed load.
#[repr(C)]
pub struct Fanout<T, const TOPICS: usize> {
    /// Bit `i` stands for slot `i`. Only a hint: the slot's own word decides who may be called.
    listeners: [AtomicU32; TOPICS],
    slots: [Slot<(T, [bool; TOPICS])>; CAPACITY],
}

/// Names one subscription. The number is never 0, and any number is safe to unsubscribe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Subscription(pub u64);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("there are already {CAPACITY} subscribers; unsubscribe one first")]
pub struct Full;

/// The outcome of [`Fanout::unsubscribe`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unsubscribed {
    /// No call is in flight, none will begin, and the subscriber has been dropped.
    Done,
    /// Asked from inside a subscriber, where waiting could deadlock. No call will begin, and the
    /// last one in flight drops the subscriber.
    Deferred,
    /// Never subscribed, or already unsubscribed.
    Unknown,
}

thread_local! {
    static INSIDE_CALL: Cell<bool> = const { Cell::new(false) };
}

struct InsideCall {
    before: bool,
}

impl Drop for InsideCall {
    fn drop(&mut self) {
        INSIDE_CALL.set(self.before);
    }
}

impl<T, const TOPICS: usize> Fanout<T, TOPICS> {
    pub const fn new() -> Self {
        Fanout {
            listeners: [const { AtomicU32::new(0) }; TOPICS],
            slots: [const {
                Slot {
                    state: AtomicU64::new(0),
                    value: UnsafeCell::new(None),
                }
            }; CAPACITY],
        }
    }

    #[inline]
    pub fn has_listener(&self, topic: usize) -> bool {
        self.listeners[topic].load(Relaxed) != 0
    }

    pub fn subscribe(&self, topics: [bool; TOPICS], subscriber: T) -> Result<Subscription, Full> {
        let mut entry = (subscriber, topics);
        for (index, slot) in self.slots.iter().enumerate() {
            match slot.fill(entry) {
                Ok(generation) => {
                    for (listeners, wanted) in self.listeners.iter().zip(topics) {
                        listeners.fetch_or(u32::from(wanted) << index, Relaxed);
                    }
                    return Ok(Subscription(
                        u64::from(generation) << 32 | (index as u64 + 1),
                    ));
                }
                Err(refused) => entry = refused,
            }
        }
        Err(Full)
    }

    pub fn unsubscribe(&self, subscription: Subscription) -> Unsubscribed {
        let index = (subscription.0 as u32).wrapping_sub(1) as usize;
        let generation = (subscription.0 >> 32) as u32;
        let Some(closed) = self.slots.get(index).and_then(|s| s.close(generation)) else {
            return Unsubscribed::Unknown;
        };
        for listeners in &self.listeners {
            listeners.fetch_and(!(1 << index), Relaxed);
        }
        if INSIDE_CALL.get() {
            closed.orphan();
            Unsubscribed::Deferred
        } else {
            closed.drain();
            Unsubscribed::Done
        }
    }

    /// Calls `visit` with each subscriber of `topic`, until it breaks.
    #[inline]
    pub fn visit(
        &self,
        topic: usize,
        mut visit: impl FnMut(&T) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let mut remaining = self.listeners[topic].load(Relaxed);
        if remaining == 0 {
            return ControlFlow::Continue(());
        }
        let _inside = InsideCall {
            before: INSIDE_CALL.replace(true),
        };
        while remaining != 0 {
            let slot = &self.slots[remaining.trailing_zeros() as usize];
            remaining &= remaining - 1;
            // The slot may have a new tenant, with other topics, since we read the bits.
            let flow = slot.call(|(subscriber, topics)| topics[topic].then(|| visit(subscriber)));
            flow.flatten().unwrap_or(ControlFlow::Continue(()))?;
        }
        ControlFlow::Continue(())
    }

    /// Call in the child of a `fork`, or unsubscribing would wait for the parent's threads.
    pub fn forget_other_threads(&self) {
        // A fork from inside a subscriber leaves a call of our own to be counted down.
        if !INSIDE_CALL.get() {
            self.slots.iter().for_each(Slot::forget_calls);
        }
    }
}

impl<T, const TOPICS: usize> Default for Fanout<T, TOPICS> {
    fn default() -> Self {
        Self::new()
    }
}
