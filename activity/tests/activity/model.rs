//! Every interleaving of calls with closing and refilling a slot. Loom's `UnsafeCell` fails the
//! model if the value is ever moved while a call reads it.

use crate::slot::Slot;
use crate::sync::{AtomicU64, UnsafeCell};
use loom::thread;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// The subscriber. Its reference count tells whether the slot has dropped it.
type Value = Arc<AtomicBool>;

fn filled() -> (Arc<Slot<Value>>, u32, Value) {
    let slot = Arc::new(Slot {
        state: AtomicU64::new(0),
        value: UnsafeCell::new(None),
    });
    let gone = Value::default();
    let generation = slot.fill(gone.clone()).unwrap();
    (slot, generation, gone)
}

fn caller(slot: &Arc<Slot<Value>>) -> thread::JoinHandle<()> {
    let slot = slot.clone();
    thread::spawn(move || {
        slot.call(|gone| {
            thread::yield_now();
            assert!(!gone.load(SeqCst), "called after unsubscribing returned");
        });
    })
}

#[test]
fn no_call_is_in_flight_once_draining_returns() {
    loom::model(|| {
        let (slot, generation, gone) = filled();
        let caller = caller(&slot);
        slot.close(generation).unwrap().drain();
        gone.store(true, SeqCst);
        assert_eq!(Arc::strong_count(&gone), 1);
        slot.fill(Value::default()).unwrap();
        assert!(slot.close(generation).is_none(), "a stale handle worked");
        caller.join().unwrap();
    });
}

#[test]
fn an_orphan_is_dropped_by_whoever_is_last() {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(|| {
        let (slot, generation, gone) = filled();
        let callers = [caller(&slot), caller(&slot)];
        slot.close(generation).unwrap().orphan();
        let refilled = slot.fill(Value::default()).is_ok();
        for caller in callers {
            caller.join().unwrap();
        }
        assert_eq!(Arc::strong_count(&gone), 1);
        assert!(refilled || slot.fill(Value::default()).is_ok());
    });
}

#[test]
fn only_one_of_two_racing_unsubscribers_wins() {
    loom::model(|| {
        let (slot, generation, _) = filled();
        let close = move || {
            slot.close(generation)
                .map(|closed| closed.drain())
                .is_some()
        };
        let other = thread::spawn(close.clone());
        assert_ne!(close(), other.join().unwrap());
    });
}
