//! Where a recording does not know all that a device did.

use crate::Span;
use serde::{Deserialize, Serialize};

/// How much a recording knows of a device in some interval.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Coverage {
    #[default]
    Complete,
    /// Its commands were counted and not timed, to keep the overhead down.
    Sampled,
    Paused,
    /// `--max-size` has dropped its records.
    Overwritten,
    /// Its commands could not be recorded.
    Lost,
    /// A command had not ended when its process did, or when the recording was read.
    Unfinished,
    /// The program waited for commands whose times are not known.
    Untimed,
}

impl Coverage {
    pub const ALL: [Self; 7] = {
        use Coverage::*;
        [
            Complete,
            Sampled,
            Paused,
            Overwritten,
            Lost,
            Unfinished,
            Untimed,
        ]
    };

    /// Whether the [`TimePart`](super::TimePart) with this key is not known to be idle.
    pub fn is_unknown(key: &str) -> bool {
        Self::ALL
            .into_iter()
            .filter_map(Self::unknown_as)
            .any(|(its, _)| its == key)
    }

    /// The key and the label of its row in the breakdown. Sampled time is estimated instead, and
    /// overwritten time lies before the interval that is broken down.
    pub(super) fn unknown_as(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Complete | Self::Sampled | Self::Overwritten => None,
            Self::Paused => Some(("paused", "recording was paused")),
            Self::Lost => Some(("lost", "commands were lost")),
            Self::Unfinished => Some(("unfinished", "a command did not finish")),
            Self::Untimed => Some(("untimed", "commands have no times")),
        }
    }
}

/// An interval in which a device's commands are not all known.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Incomplete {
    pub coverage: Coverage,
    /// A position in the report's `devices`.
    pub device: usize,
    /// After the start of the run.
    pub from_ns: u64,
    pub to_ns: u64,
    #[serde(skip)]
    pub span: Span,
}
