//! How much of a thread's time outside calls went to MPI, which only its samples show.
//!
//! That time is known exactly, while samples come in lumps, and on a busy machine late or not at
//! all. So they give only the proportion.

use super::step::Facts;

/// The time that some samples stand for, and its part in MPI.
#[derive(Clone, Copy, Default)]
pub struct Sampled {
    all_ns: f64,
    mpi_ns: f64,
}

impl Sampled {
    pub fn add(&mut self, ns: u64, is_mpi: bool) {
        self.all_ns += ns as f64;
        self.mpi_ns += ns as f64 * f64::from(is_mpi);
    }

    /// MPI's part of the thread's next `ns`, which use up as much of these samples. If none is left,
    /// it goes by the `usual` ones.
    #[inline]
    pub fn take(&mut self, ns: u64, usual: &Self) -> u64 {
        if self.all_ns == 0.0 && usual.mpi_ns == 0.0 {
            return 0;
        }
        let known = if self.all_ns > 0.0 { &*self } else { usual };
        let share = known.mpi_ns / known.all_ns;
        self.all_ns = (self.all_ns - ns as f64).max(0.0);
        self.mpi_ns = self.all_ns * share;
        ns.min((ns as f64 * share) as u64)
    }
}

/// A rank that no sample shows at work is taken to be like the others. If all its waiting passed
/// for work, it would seem to be the late one.
pub fn fill_in_unsampled(facts: &mut Facts) {
    let ranks = facts.processes.iter().filter(|it| it.rank.is_some());
    let threads = Vec::from_iter(ranks.map(|it| it.main_thread as usize));
    let mut all = Sampled::default();
    for its in threads.iter().map(|it| facts.threads[*it].sampled) {
        (all.all_ns, all.mpi_ns) = (all.all_ns + its.all_ns, all.mpi_ns + its.mpi_ns);
    }
    for thread in threads {
        if facts.threads[thread].sampled.all_ns == 0.0 {
            facts.threads[thread].sampled = all;
        }
    }
}

#[test]
fn samples_that_stand_for_too_little_still_give_the_proportion() {
    let (mut recent, mut usual) = (Sampled::default(), Sampled::default());
    assert_eq!(recent.take(100, &usual), 0);
    usual.add(50, true);
    usual.add(50, false);
    recent.add(30, true);
    recent.add(10, false);
    assert_eq!(
        [20, 100, 100].map(|ns| recent.take(ns, &usual)),
        [15, 75, 50]
    );
}
