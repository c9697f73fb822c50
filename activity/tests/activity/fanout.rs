//! Subscribers coming and going.

use crate::records::command;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Barrier};
use wavemeter_activity::{
    CAPACITY, Detail, Full, Hub, Kind, Op, Record, Subscription, Unsubscribed,
};

fn ignore(_: &Record<'_>) {}

#[test]
fn a_full_hub_refuses_and_a_stale_handle_removes_nobody() {
    let hub = Hub::new();
    let subscribe = || hub.subscribe(&Op::ALL, ignore);
    let all: Vec<_> = (0..CAPACITY).map(|_| subscribe().unwrap()).collect();
    assert_eq!(subscribe(), Err(Full));
    assert_eq!(hub.unsubscribe(all[3]), Unsubscribed::Done);
    let successor = subscribe().unwrap();
    for stale in [all[3], Subscription(0), Subscription(u64::MAX)] {
        assert_eq!(hub.unsubscribe(stale), Unsubscribed::Unknown);
    }
    assert_eq!(hub.unsubscribe(successor), Unsubscribed::Done);
}

#[test]
fn the_first_three_words_say_which_operations_have_a_subscriber() {
    let hub = Hub::new();
    // SAFETY: the documented layout, which C++ relies on. No other thread is writing.
    let wanted = || unsafe { (&raw const hub).cast::<[u32; 3]>().read() }.map(|word| word != 0);
    let subscription = hub.subscribe(&[Op::Dispatch, Op::Barrier], ignore).unwrap();
    assert_eq!(wanted(), [true, false, true]);
    hub.unsubscribe(subscription);
    assert_eq!(wanted(), [false; 3]);
}

#[test]
fn a_subscriber_may_unsubscribe_itself_and_is_dropped_when_its_call_ends() {
    static HUB: Hub = Hub::new();
    let id = Arc::new(AtomicU64::new(0));
    let own = id.clone();
    let leave = move |_: &Record<'_>| {
        let outcome = HUB.unsubscribe(Subscription(own.load(SeqCst)));
        assert_eq!(
            (outcome, Arc::strong_count(&own)),
            (Unsubscribed::Deferred, 2)
        );
    };
    id.store(HUB.subscribe(&Op::ALL, leave).unwrap().0, SeqCst);
    HUB.report(&command(Kind::MARKER, Detail::None));
    assert_eq!(Arc::strong_count(&id), 1);
    assert!(!HUB.has_subscriber(Op::Barrier));
}

/// The thread that never returns stands for one that a `fork` left behind.
#[test]
fn a_forked_child_does_not_wait_for_its_parents_calls() {
    static HUB: Hub = Hub::new();
    static ENTERED: Barrier = Barrier::new(2);
    let never_return = |_: &Record<'_>| {
        ENTERED.wait();
        loop {
            std::thread::park();
        }
    };
    let subscription = HUB.subscribe(&Op::ALL, never_return).unwrap();
    std::thread::spawn(|| HUB.report(&command(Kind::MARKER, Detail::None)));
    ENTERED.wait();
    HUB.forget_other_threads();
    assert_eq!(HUB.unsubscribe(subscription), Unsubscribed::Done);
}
