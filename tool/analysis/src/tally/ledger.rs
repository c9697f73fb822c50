//! Holds a process's records against the count that its threads kept apart from them.

use crate::Source;
use crate::events::MOST;
use crate::report::Ledger;
use wavemeter_recording::{Fact, is_being_written};

/// `ledger` has what the records say, with `enqueued` as their sum.
pub fn settle(ledger: &mut Ledger, source: &Source) {
    let Some(counted) = source.header.enqueued.filter(|count| *count <= MOST) else {
        return;
    };
    let records = ledger.enqueued;
    // A record and its count are two writes, and a thread may have been stopped between them. A
    // process that is still running goes on while its count and its records are read.
    let in_calls = source.definitions.open_calls.len() as u64;
    let is_live = || is_being_written(&source.file.path, &source.file.process);
    let has_gone_on = !source.header.has(Fact::Finished) && (records > counted || is_live());
    if records.abs_diff(counted) > in_calls && !has_gone_on {
        ledger.enqueued = counted;
        ledger.missing = counted.saturating_sub(records);
    }
}

impl Ledger {
    /// The commands whose fate is known. It is `enqueued` if the ledger balances.
    pub fn accounted(&self) -> u64 {
        self.recorded + self.failed + self.unfinished + self.dropped
    }
}

impl std::ops::Add for Ledger {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            enqueued: self.enqueued + other.enqueued,
            recorded: self.recorded + other.recorded,
            failed: self.failed + other.failed,
            unfinished: self.unfinished + other.unfinished,
            dropped: self.dropped + other.dropped,
            missing: self.missing + other.missing,
        }
    }
}
