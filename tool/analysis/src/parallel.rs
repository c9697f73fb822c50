//! Works on the many files of a job with all cores.

use std::num::NonZero;
use std::panic::resume_unwind;
use std::thread;

/// Fewer items than this are not worth a thread.
const LEAST_SHARE: usize = 8;

/// The results are in the order of `items`.
pub fn map<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let each = |share: &[T]| Vec::from_iter(share.iter().map(&work));
    let mut shares = items.chunks(items.len().div_ceil(cores).max(LEAST_SHARE));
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
