//! Works on the many files and machines of a job with all cores.

use std::num::NonZero;
use std::panic::resume_unwind;
use std::sync::LazyLock;
use std::sync::mpsc::sync_channel;
use std::thread;

/// Fewer items than this are not worth a thread.
const LEAST_SHARE: usize = 8;

pub fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));
    *CORES
}

/// The results are in the order of `items`.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let each = |share: &[T]| Vec::from_iter(share.iter().map(&work));
    let mut shares = items.chunks(items.len().div_ceil(cores()).max(LEAST_SHARE));
    let own = shares.next().unwrap_or_default();
    thread::scope(|scope| {
        let start = |share| {
            (
                share,
                thread::Builder::new().spawn_scoped(scope, move || each(share)),
            )
        };
        let others = Vec::from_iter(shares.map(start));
        let mut results = each(own);
        for (share, thread) in others {
            results.extend(match thread {
                Ok(thread) => thread.join().unwrap_or_else(|panic| resume_unwind(panic)),
                // Login nodes limit a user's threads.
                Err(_) => each(share),
            });
        }
        results
    })
}

/// Gives `take` each item with its result, in order, until it fails. Up to `threads` work ahead of
/// it, each by one item, so few results exist at a time.
pub fn in_order<'a, T: Sync, R: Send, E>(
    items: &'a [T],
    threads: usize,
    work: impl Fn(&'a T) -> R + Sync,
    mut take: impl FnMut(&'a T, R) -> Result<(), E>,
) -> Result<(), E> {
    let (threads, work) = (threads.min(cores()).min(items.len()), &work);
    thread::scope(|scope| {
        let start = |first: usize| {
            let (sender, results) = sync_channel(0);
            let mut its = items[first..].iter().step_by(threads).map(work);
            let send = move || its.all(|result| sender.send(result).is_ok());
            // The items of a thread that cannot start are worked on below.
            let _ = thread::Builder::new().spawn_scoped(scope, send);
            results
        };
        let others = Vec::from_iter((0..threads).filter(|_| threads > 1).map(start));
        items.iter().enumerate().try_for_each(|(at, item)| {
            let result = others.get(at % threads).and_then(|it| it.recv().ok());
            take(item, result.unwrap_or_else(|| work(item)))
        })
    })
}

#[test]
fn results_come_in_order_until_one_is_refused() {
    let (items, mut taken) = (Vec::from_iter(0..100), Vec::new());
    let take = |item: &u32, result| {
        taken.push(result);
        if *item == 49 { Err(*item) } else { Ok(()) }
    };
    assert_eq!(in_order(&items, 3, |it| 2 * it, take), Err(49));
    assert_eq!(taken, Vec::from_iter((0..100).step_by(2)));
}
