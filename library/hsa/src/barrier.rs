//! The queue barrier: a gate that opens once the work that was in flight on every queue is done.

/// Names a queue for as long as the process lives; never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueueId(pub u64);

/// Armed when it is made and never again; being open is having nothing left to wait for.
///
/// Dispatches are numbered from 1 on each queue and finish in that order, so the barrier keeps one
/// number a queue rather than counts that a late or a repeated report could upset. It has no
/// signal of its own: what it holds back waits at its own queue's gate.
#[derive(Debug, Default)]
pub struct Barrier {
    awaited: Vec<(QueueId, u64)>,
}

impl Barrier {
    /// Waits for the given dispatch of each queue.
    pub fn new(awaited: impl IntoIterator<Item = (QueueId, u64)>) -> Self {
        Self {
            awaited: awaited.into_iter().collect(),
        }
    }

    pub fn is_open(&self) -> bool {
        self.awaited.is_empty()
    }

    /// `queue` has finished all its dispatches up to `number`.
    pub fn finished(&mut self, queue: QueueId, number: u64) {
        self.awaited
            .retain(|&(id, last)| id != queue || last > number);
    }

    /// Nothing more will finish on `queue`.
    pub fn remove_queue(&mut self, queue: QueueId) {
        self.finished(queue, u64::MAX);
    }

    /// The dispatches that keep it shut.
    pub fn awaited(&self) -> impl Iterator<Item = (QueueId, u64)> + '_ {
        self.awaited.iter().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const A: QueueId = QueueId(1);
    const B: QueueId = QueueId(2);

    #[test]
    fn with_nothing_in_flight_it_is_open_at_once() {
        assert!(Barrier::new([]).is_open());
    }

    #[test]
    fn it_opens_with_the_last_awaited_dispatch_and_no_sooner() {
        let mut barrier = Barrier::new([(A, 2), (B, 1)]);
        for (queue, number) in [(A, 1), (A, 1), (QueueId(3), 9), (B, 5)] {
            barrier.finished(queue, number);
            assert!(!barrier.is_open());
        }
        barrier.finished(A, 2);
        assert!(barrier.is_open());
    }

    #[test]
    fn a_destroyed_queue_is_not_awaited() {
        let mut barrier = Barrier::new([(A, 7)]);
        barrier.remove_queue(A);
        assert!(barrier.is_open());
    }
}
