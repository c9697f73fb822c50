//! Writes a metric out in terms of basic counters and constants alone.

use super::accumulate::{is_adder, lone_adder, pair_name};
use super::{Basic, Catalogue, Definition, Refusal};
use crate::formula::{Dimension, Formula, MAX_LENGTH, MAX_NESTING, Reduction, Resolution};
use std::collections::BTreeMap;
use wavemeter_perfcounters::blocks;

/// The time that the launch took.
pub const DURATION: &str = "duration_ns";

/// Names that formulas may use besides counters: properties of the device as the driver's
/// topology gives them, and [`DURATION`].
pub const CONSTANTS: &[&str] = &[
    "array_count",
    "cu_per_simd_array",
    "lds_size_in_kb",
    "max_engine_clk_fcompute",
    "max_waves_per_simd",
    "memory_bytes_per_second",
    "num_xcc",
    "simd_arrays_per_engine",
    "simd_count",
    "simd_per_cu",
    "wave_front_size",
    DURATION,
];

/// A name with everything that is needed to collect it.
#[derive(Clone, Debug)]
pub struct Resolved {
    pub name: String,
    pub unit: String,
    /// `None` for a basic counter, which is its own only input.
    pub formula: Option<Formula>,
    pub inputs: BTreeMap<String, Basic>,
}

impl Basic {
    /// Whether the samples of several XCCs tell of the same cycles, and so must not be added.
    pub fn is_clock(&self) -> bool {
        matches!(self, Self::Gpu { block, .. } if blocks::is_clock(*block))
    }
}

impl Catalogue {
    pub fn resolve(&self, name: &str) -> Result<Resolved, Refusal> {
        let entry = self.lookup(name)?;
        let mut expansion = Expansion {
            catalogue: self,
            path: Vec::new(),
            inputs: BTreeMap::new(),
            nodes: 0,
            level: None,
        };
        let mut formula = Formula::Name(name.into());
        expansion.expand(&mut formula, 0)?;
        let mut inputs = expansion.inputs;
        let formula = match entry.definition {
            // The hardware makes this sum, so it adds up over launches as any counter does.
            Definition::Metric(Formula::Accumulate(_, Resolution::High | Resolution::Low)) => {
                inputs = inputs.into_values().map(|sum| (name.into(), sum)).collect();
                None
            }
            Definition::Metric(_) => Some(finish(formula, &inputs)?),
            _ => None,
        };
        Ok(Resolved {
            name: name.into(),
            unit: entry.unit,
            formula,
            inputs,
        })
    }
}

/// Whatever a formula leaves unreduced is summed, except that clocks are not summed over XCCs.
fn finish(mut formula: Formula, inputs: &BTreeMap<String, Basic>) -> Result<Formula, Refusal> {
    let per_xcc = names_per_xcc(&formula);
    let mut counters = per_xcc
        .iter()
        .filter_map(|name| inputs.get(*name))
        .peekable();
    if counters.peek().is_some() && counters.all(Basic::is_clock) {
        formula = formula.reduced(Reduction::Max, &[Dimension::Xcc]);
    }
    // A recording stores the text, so it must be within the parser's limits.
    formula.to_string().parse().map_err(|_| too_large())
}

/// The names whose samples still vary by XCC in the formula's result.
fn names_per_xcc(formula: &Formula) -> Vec<&str> {
    match formula {
        Formula::Name(name) => vec![name],
        Formula::Reduce(_, _, over) if over.is_empty() || over.contains(&Dimension::Xcc) => vec![],
        _ => formula
            .operands()
            .into_iter()
            .flat_map(names_per_xcc)
            .collect(),
    }
}

fn too_large() -> Refusal {
    Refusal::Invalid(format!(
        "written out, its formula exceeds {MAX_LENGTH} bytes or {MAX_NESTING} levels"
    ))
}

struct Expansion<'a> {
    catalogue: &'a Catalogue,
    /// The metrics being expanded, outermost first.
    path: Vec<String>,
    inputs: BTreeMap<String, Basic>,
    nodes: usize,
    /// The last SQ counter so far, which an adder that follows it adds up.
    level: Option<String>,
}

impl Expansion<'_> {
    fn expand(&mut self, formula: &mut Formula, depth: usize) -> Result<(), Refusal> {
        // Metrics that each name the next one twice double at every step.
        self.nodes += 1;
        if self.nodes > MAX_LENGTH || depth > 2 * MAX_NESTING {
            return Err(too_large());
        }
        match formula {
            Formula::Name(name) if CONSTANTS.contains(&name.as_str()) => Ok(()),
            Formula::Name(name) => {
                if is_adder(name) {
                    let level = self.level.as_ref().ok_or_else(|| lone_adder(name))?;
                    *name = pair_name(name, level);
                }
                if let Some(expanded) = self.expand_name(name, depth)? {
                    *formula = expanded;
                }
                Ok(())
            }
            Formula::Accumulate(level, resolution @ (Resolution::High | Resolution::Low)) => {
                let Formula::Name(level) = &**level else {
                    return Err(Refusal::Accumulates(level.to_string()));
                };
                *formula = Formula::Name(pair_name(self.catalogue.adder(*resolution), level));
                self.expand(formula, depth + 1)
            }
            _ => (formula.operands_mut().into_iter()).try_for_each(|x| self.expand(x, depth + 1)),
        }
    }

    /// `None` for a basic counter, which stays as it is.
    fn expand_name(&mut self, name: &str, depth: usize) -> Result<Option<Formula>, Refusal> {
        let entry = self
            .catalogue
            .lookup(name)
            .map_err(|refusal| match refusal {
                Refusal::Unknown => Refusal::MissingInput(name.into()),
                other => other,
            })?;
        match entry.definition {
            Definition::Basic(basic) => {
                self.inputs.insert(name.into(), basic);
                if self.catalogue.level(name).is_some() {
                    self.level = Some(name.into());
                }
                Ok(None)
            }
            Definition::Unusable(reason) if self.path.is_empty() => Err(Refusal::Invalid(reason)),
            Definition::Unusable(reason) => Err(Refusal::Invalid(format!("{name}: {reason}"))),
            Definition::Metric(mut formula) => {
                let is_cycle = self.path.iter().any(|outer| outer == name);
                self.path.push(name.into());
                if is_cycle {
                    return Err(Refusal::Cycle(self.path.clone()));
                }
                self.expand(&mut formula, depth + 1)?;
                self.path.pop();
                Ok(Some(formula))
            }
        }
    }
}

impl Resolved {
    /// Whether this is a basic counter that must not be summed over XCCs.
    pub fn is_clock(&self) -> bool {
        self.formula.is_none() && self.inputs.values().all(Basic::is_clock)
    }
}
