//! What was asked for, stored in the manifest so that it can be evaluated anywhere, in any later
//! release, without the catalogue or the user's files. New fields must have defaults.

use crate::catalogue::{CONSTANTS, DURATION};
use crate::formula::Formula;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    /// Whether groups of counters take turns, so that each covers only some launches.
    pub rotates: bool,
    /// Whether a launch runs once for each group, and so has a row for each.
    pub replays_kernels: bool,
    /// What the user should know about the plan.
    pub notes: Vec<String>,
    pub outputs: Vec<Output>,
}

/// One counter or metric on one architecture.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Output {
    pub name: String,
    pub arch: String,
    pub unit: String,
    /// Over basic counters and constants alone; `None` for a basic counter.
    pub formula: Option<String>,
    /// A basic counter of which the largest XCC stands for all.
    pub clock: bool,
    /// The passes, from 0, that supply its inputs.
    pub passes: Vec<u32>,
    /// Under kernel replay, the groups that supply its inputs. Others may have the same counters.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<u32>,
    /// Its inputs do not fit the hardware at once, so they come from different runs.
    pub split: bool,
}

impl Output {
    /// Over several launches, a metric is averaged and a basic counter is summed.
    pub fn is_metric(&self) -> bool {
        self.formula.is_some()
    }

    /// Whether it grows with the time that it covers, as bytes do and a rate or a share does not.
    pub fn is_amount(&self) -> bool {
        let grows = |name: &str| i32::from(name == DURATION || !CONSTANTS.contains(&name));
        let is_linear = |formula: Formula| formula.degree(&grows) == Some(1);
        (self.formula.as_ref()).is_none_or(|text| text.parse().is_ok_and(is_linear))
    }
}

impl Selection {
    /// In the order asked for. A name recurs for each architecture that has it.
    pub fn outputs(&self) -> impl Iterator<Item = &Output> {
        self.outputs.iter()
    }
}
