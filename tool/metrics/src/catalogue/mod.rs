//! What each name means on one architecture.

mod accumulate;
mod builtin;
mod expand;
mod nvidia;
mod presets;

pub(crate) use accumulate::{is_adder, pair_name};
pub use builtin::ARCHITECTURES;
pub use expand::{CONSTANTS, DURATION, Resolved};
pub use presets::{PRESETS, Preset};

use crate::formula::{Formula, Reduction};
use crate::input::ExtraCounter;
use std::collections::BTreeMap;
use std::ops::Range;
use wavemeter_perfcounters::blocks::{Block, Family};
use wavemeter_perfcounters::cpu::PerfEvent;
use wavemeter_perfcounters::nvidia::Chip;
use wavemeter_recording::plan::CPU_ARCH;

/// Something that hardware or the kernel counts directly.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Basic {
    Gpu {
        block: Block,
        event: u32,
        instances: Range<u32>,
    },
    Cpu(&'static PerfEvent),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Definition {
    Basic(Basic),
    Metric(Formula),
    /// The name is defined, but cannot be collected here. Holds the reason.
    Unusable(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub definition: Definition,
    pub unit: String,
    pub description: String,
}

/// Why a name cannot be collected on an architecture.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("there is no such counter")]
    Unknown,
    #[error("its formula names {0}, which is not defined")]
    MissingInput(String),
    #[error("its formula refers to itself: {}", .0.join(" -> "))]
    Cycle(Vec<String>),
    #[error(
        "it needs accumulate({0}), and only SQ counters of gfx908 and later can be accumulated"
    )]
    Accumulates(String),
    #[error("{0}")]
    Invalid(String),
}

/// Whether definitions from a file replace ours or only fill gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precedence {
    Replace,
    FillGaps,
}

/// The counters and metrics of one architecture.
#[derive(Clone, Debug)]
pub struct Catalogue {
    arch: String,
    /// `Some` for AMD's GPUs, as `chip` is for NVIDIA's.
    family: Option<Family>,
    chip: Option<Chip>,
    entries: BTreeMap<String, Entry>,
    /// Names that AMD has dropped, which old files still have.
    older: BTreeMap<String, Entry>,
}

impl Catalogue {
    /// Our catalogue for `arch`, such as `gfx90a` or `cpu`, if counters can be collected there.
    pub fn new(arch: &str) -> Option<Self> {
        let family = match arch {
            CPU_ARCH => None,
            _ => Some(Family::of(arch)?),
        };
        let mut catalogue = Self {
            arch: arch.into(),
            family,
            chip: None,
            entries: BTreeMap::new(),
            older: BTreeMap::new(),
        };
        builtin::fill(&mut catalogue)?;
        Some(catalogue)
    }

    pub fn arch(&self) -> &str {
        &self.arch
    }

    /// `Some` for an AMD GPU.
    pub fn family(&self) -> Option<Family> {
        self.family
    }

    pub fn is_gpu(&self) -> bool {
        self.arch != CPU_ARCH
    }

    /// In alphabetical order, without older names and those that [`Self::lookup`] makes up.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &Entry)> {
        self.entries
            .iter()
            .map(|(name, entry)| (name.as_str(), entry))
    }

    /// Adds what a counter definition file says about this architecture.
    pub fn extend(&mut self, counters: &[ExtraCounter], precedence: Precedence) {
        for counter in counters {
            let Some(definition) = counter.definition_for(self) else {
                continue;
            };
            match (self.entries.get_mut(&counter.name), precedence) {
                (Some(ours), Precedence::FillGaps) if ours.description.is_empty() => {
                    ours.description = counter.description.clone();
                }
                (Some(_), Precedence::FillGaps) => {}
                _ => {
                    let (unit, description) = (counter.unit.clone(), counter.description.clone());
                    let entry = Entry {
                        definition,
                        unit,
                        description,
                    };
                    self.entries.insert(counter.name.clone(), entry);
                }
            }
        }
    }

    /// Takes over ROCm's current definitions, which win where they differ from ours. Our units and
    /// descriptions stay.
    pub fn adopt(&mut self, counters: &[ExtraCounter]) {
        // Where the file knows this very GPU, what it gives only the generation is not for it.
        let exact = counters.iter().any(|counter| counter.names(&self.arch));
        for counter in counters {
            let applies = !exact || counter.names(&self.arch);
            let Some(definition) = counter.definition_for(self).filter(|_| applies) else {
                continue;
            };
            if let Some(ours) = self.entries.get_mut(&counter.name) {
                ours.definition = definition;
            }
            self.extend(std::slice::from_ref(counter), Precedence::FillGaps);
        }
    }

    /// Marks a counter that this machine lacks, and so every metric that needs it.
    pub fn withdraw(&mut self, name: &str, reason: String) {
        if let Some(entry) = self.entries.get_mut(name) {
            entry.definition = Definition::Unusable(reason);
        }
    }

    /// Also understands `TCC_HIT[3]`, `TCC:3:17`, `TCC:17`, `TCC_HIT_sum` (or `_max`, `_min`, `_avr`)
    /// and `SQ_ACCUM_PREV_HIRES(SQ_LEVEL_WAVES)`.
    pub fn lookup(&self, name: &str) -> Result<Entry, Refusal> {
        if let Some(entry) = self.entries.get(name).or_else(|| self.older.get(name)) {
            return Ok(entry.clone());
        }
        if let Some(entry) = self.ask_cupti(name) {
            return Ok(entry);
        }
        if let Some(pair) = self.pair(name) {
            return pair;
        }
        if let Some((base, instance)) = name.strip_suffix(']').and_then(|n| n.split_once('[')) {
            let mut entry = self.entries.get(base).ok_or(Refusal::Unknown)?.clone();
            let Definition::Basic(Basic::Gpu { block, event, .. }) = entry.definition else {
                return Err(Refusal::Invalid(
                    "only basic GPU counters have instances".into(),
                ));
            };
            entry.definition = self.gpu_event(block.name(), Some(number(instance)?), event);
            return Ok(entry);
        }
        if let Some((place, event)) = name.rsplit_once(':').filter(|_| self.family.is_some()) {
            // rocprof writes an instance as `TCC[3]:17`.
            let instance = place.trim_end_matches(']').split_once([':', '[']);
            let (block, instance) = match instance {
                Some((block, instance)) => (block, Some(number(instance)?)),
                None => (place, None),
            };
            let of_instance = instance.map_or(String::new(), |n| format!(" of instance {n}"));
            return Ok(Entry {
                definition: self.gpu_event(block, instance, number(event)?),
                unit: String::new(),
                description: format!("Event {event}{of_instance} of block {block}"),
            });
        }
        let reduction = self.reduction(name).filter(|_| self.chip.is_none());
        reduction.ok_or(Refusal::Unknown)
    }

    fn reduction(&self, name: &str) -> Option<Entry> {
        let (base, suffix) = name.rsplit_once('_')?;
        let (reduction, word) = match suffix {
            "sum" => (Reduction::Sum, "sum"),
            "max" => (Reduction::Max, "largest"),
            "min" => (Reduction::Min, "smallest"),
            "avr" => (Reduction::Average, "mean"),
            _ => return None,
        };
        let entry = self.entries.get(base)?;
        (!matches!(entry.definition, Definition::Metric(_))).then(|| Entry {
            definition: Definition::Metric(Formula::Name(base.into()).reduced(reduction, &[])),
            unit: entry.unit.clone(),
            description: format!("The {word} of the samples of {base}"),
        })
    }

    /// An event on one instance of a block, or on all of them, checked against the hardware.
    pub(crate) fn gpu_event(&self, block: &str, instance: Option<u32>, event: u32) -> Definition {
        let found = Block::from_name(block).and_then(|b| Some((b, self.family?.limits(b)?)));
        let Some((block, limits)) = found else {
            return Definition::Unusable(format!("there is no block {block} that we can read"));
        };
        let instances = match instance {
            None => 0..limits.instances,
            Some(instance) if instance < limits.instances => instance..instance + 1,
            Some(_) => {
                let last = limits.instances - 1;
                return Definition::Unusable(format!("the instances of {block} end at {last}"));
            }
        };
        if event >= limits.event_ids {
            let last = limits.event_ids - 1;
            return Definition::Unusable(format!("the events of {block} end at {last}"));
        }
        Definition::Basic(Basic::Gpu {
            block,
            event,
            instances,
        })
    }
}

fn number(text: &str) -> Result<u32, Refusal> {
    let parsed = match text.strip_prefix("0x") {
        Some(hex) => u32::from_str_radix(hex, 16),
        None => text.parse(),
    };
    parsed.map_err(|_| Refusal::Invalid(format!("`{text}` is not an instance or event number")))
}
