//! The causes of idle time, and an amount for each.

use std::ops::Index;
use wavemeter_recording::Class;

/// What a thread was doing while it held a device back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    Startup,
    Build,
    Allocation,
    Transfer,
    Launch,
    Wait,
    OtherCalls,
    Communication,
    /// It was in no call.
    #[default]
    Program,
}

impl Cause {
    pub const ALL: [Self; 9] = {
        use Cause::*;
        [
            Startup,
            Build,
            Allocation,
            Transfer,
            Launch,
            Wait,
            OtherCalls,
            Communication,
            Program,
        ]
    };

    pub fn of(class: Class) -> Self {
        match class {
            Class::Startup => Self::Startup,
            Class::Build => Self::Build,
            Class::Allocation => Self::Allocation,
            Class::Transfer => Self::Transfer,
            Class::Launch => Self::Launch,
            Class::Wait => Self::Wait,
            _ => Self::OtherCalls,
        }
    }
}

/// An amount for each [`Cause`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Parts([u64; Cause::ALL.len()]);

impl Index<Cause> for Parts {
    type Output = u64;

    fn index(&self, cause: Cause) -> &u64 {
        &self.0[cause as usize]
    }
}

impl Parts {
    #[inline]
    pub fn add(&mut self, cause: Cause, amount: u64) {
        self.0[cause as usize] = self[cause].saturating_add(amount);
    }

    #[inline]
    pub fn add_all(&mut self, other: &Self) {
        (self.0.iter_mut().zip(other.0)).for_each(|(own, more)| *own = own.saturating_add(more));
    }

    /// Takes away up to `amount`, and returns how much that was.
    #[inline]
    pub fn take(&mut self, cause: Cause, amount: u64) -> u64 {
        let taken = amount.min(self[cause]);
        self.0[cause as usize] -= taken;
        taken
    }

    /// The same for several causes, in proportion to what they have.
    pub fn take_from(&mut self, causes: &[Cause], amount: u64) -> u64 {
        let all = causes
            .iter()
            .map(|it| u128::from(self[*it]))
            .sum::<u128>()
            .max(1);
        let share = |has: u64| (u128::from(has) * u128::from(amount).min(all) / all) as u64;
        causes
            .iter()
            .map(|it| self.take(*it, share(self[*it])))
            .sum()
    }

    #[inline]
    pub fn total(&self) -> u64 {
        self.0.into_iter().fold(0, u64::saturating_add)
    }

    pub fn map(self, change: impl Fn(u64) -> u64) -> Self {
        Self(self.0.map(change))
    }

    pub fn scaled(self, factor: f64) -> Self {
        self.map(|it| (it as f64 * factor) as u64)
    }
}
