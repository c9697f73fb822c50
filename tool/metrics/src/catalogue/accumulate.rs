//! Sums of a level over time. The hardware has them as an event that adds up whatever the
//! register before its own counts, so the two are one counter here: `SQ_ACCUM_PREV_HIRES(LEVEL)`.

use super::{Basic, Catalogue, Definition, Entry, Refusal};
use crate::formula::Resolution;
use wavemeter_perfcounters::blocks::{Block, Family};
use wavemeter_recording::plan::Accumulation;

const LOW: &str = "SQ_ACCUM_PREV";
const HIGH: &str = "SQ_ACCUM_PREV_HIRES";

/// Whether `name` is an event that means nothing without the counter before it.
pub(crate) fn is_adder(name: &str) -> bool {
    name == LOW || name == HIGH
}

/// The name under which `adder` adds up `level`.
pub(crate) fn pair_name(adder: &str, level: &str) -> String {
    format!("{adder}({level})")
}

pub(super) fn lone_adder(adder: &str) -> Refusal {
    Refusal::Invalid(format!(
        "{adder} adds up the SQ counter before it, as in `SQ_LEVEL_WAVES {adder}`"
    ))
}

impl Catalogue {
    /// The event id of an SQ counter that an adder can follow.
    pub(crate) fn level(&self, name: &str) -> Option<u32> {
        match self.lookup(name).ok()?.definition {
            Definition::Basic(Basic::Gpu {
                block: Block::Sq,
                event,
                ..
            }) if !is_adder(name) && Accumulation::unpack(event).is_none() => Some(event),
            _ => None,
        }
    }

    /// The adder behind `accumulate()`. RDNA has only one, and it adds in every cycle.
    pub(super) fn adder(&self, resolution: Resolution) -> &'static str {
        match (resolution, self.family) {
            (Resolution::High, Some(Family::Gfx9 | Family::Cdna | Family::Cdna3)) => HIGH,
            _ => LOW,
        }
    }

    /// `None` unless [`pair_name`] gave `name`, or it is Omniperf's `LEVEL_ACCUM`.
    pub(super) fn pair(&self, name: &str) -> Option<Result<Entry, Refusal>> {
        let (adder, level) = match name.strip_suffix("_ACCUM") {
            Some(level) if self.entries.contains_key(level) => {
                (self.adder(Resolution::High), level)
            }
            _ => name.strip_suffix(')')?.split_once('(')?,
        };
        // A pair within a pair would let a long name recurse.
        (is_adder(adder) && !level.contains('(')).then(|| {
            let refusal = || Refusal::Accumulates(level.into());
            let mut entry = self.entries.get(adder).ok_or_else(refusal)?.clone();
            let Definition::Basic(Basic::Gpu { event, .. }) = &mut entry.definition else {
                return Err(refusal());
            };
            let accumulation = Accumulation {
                event: self.level(level).ok_or_else(refusal)?,
                adder: *event,
                high_resolution: adder == HIGH,
            };
            *event = accumulation.pack();
            entry.description = format!("The sum of {level} over time");
            Ok(entry)
        })
    }
}
