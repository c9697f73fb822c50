//! NVIDIA's names, which CUPTI knows, as formulas over the sums that a recording holds.

use super::{Basic, Catalogue, Definition, Entry, Refusal, Resolved, builtin};
use std::collections::BTreeMap;
use wavemeter_perfcounters::cpu::PerfEvent;
use wavemeter_perfcounters::nvidia::{Chip, Kind, Metric, Obstacle, Scale, Series, split_name};

const METRICS: &str = include_str!("../../data/nvidia.txt");

/// CUPTI has no numbers for its counters, so all share this event and a plan gives their names.
static BY_NAME: PerfEvent = PerfEvent {
    name: "",
    kind: u32::MAX,
    config: 0,
    unit: "",
    description: "",
};

impl Catalogue {
    /// The catalogue of an NVIDIA chip.
    pub fn nvidia(chip: Chip) -> Result<Self, Obstacle> {
        let listed = |metric: Metric| (metric.name.clone(), entry(metric));
        let mut catalogue = Self {
            arch: chip.arch(),
            family: None,
            entries: BTreeMap::from_iter(chip.metrics()?.into_iter().map(listed)),
            older: BTreeMap::new(),
            chip: Some(chip),
        };
        builtin::add_metrics(&mut catalogue, METRICS);
        Ok(catalogue)
    }

    /// What one of our metrics means on NVIDIA's GPUs. This needs no CUPTI.
    pub fn describe_nvidia(name: &str) -> Option<&'static str> {
        let [.., description] = builtin::headings(METRICS).find(|[its, ..]| *its == name)?;
        Some(description)
    }

    /// `Some` for an NVIDIA GPU.
    pub fn chip(&self) -> Option<&Chip> {
        self.chip.as_ref()
    }

    /// Whether NVIDIA GPUs may have `name`. It needs no CUPTI.
    pub fn may_be_nvidia(name: &str) -> bool {
        let heads = |row: &str| {
            row.strip_prefix(name)
                .is_some_and(|rest| rest.starts_with(" |"))
        };
        name.contains("__") || METRICS.lines().any(heads)
    }

    /// As [`Self::resolve`], and also refuses what CUPTI lists but cannot sample. Finding that out
    /// takes 5 ms for each of NVIDIA's counters.
    pub fn resolve_for_collecting(&self, name: &str) -> Result<Resolved, Refusal> {
        let resolved = self.resolve(name)?;
        if let Some(chip) = &self.chip {
            resolved
                .inputs
                .keys()
                .try_for_each(|input| check(chip, input))?;
        }
        Ok(resolved)
    }

    /// A name with any of CUPTI's suffixes, or a scaled series.
    pub(super) fn ask_cupti(&self, name: &str) -> Option<Entry> {
        let chip = self.chip.as_ref().filter(|_| name.contains("__"))?;
        let series = Series::parse(name);
        if series.scale() == Scale::One {
            return chip.metric(name).map(entry);
        }
        let listed = self.entries.get(series.metric()).cloned();
        let unscaled = listed.or_else(|| chip.metric(series.metric()).map(entry))?;
        Some(Entry {
            definition: basic(),
            ..unscaled
        })
    }
}

fn check(chip: &Chip, input: &str) -> Result<(), Refusal> {
    let series = Series::parse(input);
    let name = series.metric().to_owned();
    match chip.passes(&[series]) {
        Ok(1) => Ok(()),
        Ok(passes) => Err(Refusal::Invalid(format!(
            "{name} takes {passes} passes of the hardware, and a sampled metric must take one; \
             try its `_realtime` or `Triage` form, or the preset speed-of-light"
        ))),
        Err(obstacle) => Err(Refusal::Invalid(obstacle.to_string())),
    }
}

/// The formula of a counter that depends on a multiprocessor's elapsed cycles. On an H200 those
/// lose most of a sample now and then, so the cycles of its cluster, on the same clock, stand in.
fn by_cluster_cycles(base: &str, rollup: &str, rest: &str) -> Option<String> {
    const CYCLES: &str = "\"gpc__cycles_elapsed.avg\"";
    let (unit, counter) = base.rsplit('.').next()?.split_once("__")?;
    if !["sm", "smsp", "l1tex", "tpc"].contains(&unit) || !["sum", "avg"].contains(&rollup) {
        return None;
    }
    let peak = |rollup| format!("(\"{base}.{rollup}.peak_sustained\"*{CYCLES})");
    match rest {
        "" if counter == "cycles_elapsed" => Some(peak(rollup)),
        "peak_sustained_elapsed" => Some(peak(rollup)),
        "pct_of_peak_sustained_elapsed" => Some(format!("100*\"{base}.sum\"/{}", peak("sum"))),
        "per_cycle_elapsed" => Some(format!("\"{base}.{rollup}\"/{CYCLES}")),
        _ => None,
    }
}

fn basic() -> Definition {
    Definition::Basic(Basic::Cpu(&BY_NAME))
}

fn entry(metric: Metric) -> Entry {
    let Metric {
        name,
        kind,
        mut unit,
        description,
        ..
    } = metric;
    let (base, suffix) = split_name(&name);
    let (rollup, rest) = suffix.split_once('.').unwrap_or((suffix, ""));
    let formula = |text: String| match text.parse() {
        Ok(formula) => Definition::Metric(formula),
        Err(error) => Definition::Unusable(error.to_string()),
    };
    let over_time = || {
        formula(format!(
            "\"{}\"/duration_ns",
            Series::new(&name, Scale::Nanoseconds)
        ))
    };
    if suffix.contains("pct") {
        unit = "%".into();
    }
    let is_amount = matches!(
        rest,
        "" | "peak_sustained_active" | "peak_sustained_elapsed"
    );
    let by_cycles = by_cluster_cycles(base, rollup, rest);
    let definition = match (kind, rollup, rest) {
        (Kind::Counter, ..) if by_cycles.is_some() => formula(by_cycles.unwrap_or_default()),
        (Kind::Counter, "" | "sum", _) if is_amount => basic(),
        (Kind::Counter, "avg", _) if is_amount => {
            formula(format!("\"{}\"/1000", Series::new(&name, Scale::Thousand)))
        }
        (_, "", _) => Definition::Unusable(format!(
            "it needs a suffix; `wavemeter list {base}` shows the usual one"
        )),
        (_, "max" | "min", _) => Definition::Unusable(
            "another unit may be the extreme one in each sample, so these do not add up; use .sum \
             or .avg"
                .into(),
        ),
        (Kind::Counter, ..) if rest.ends_with("per_second") => {
            let amount = name.trim_end_matches(".per_second");
            formula(format!("1e9*\"{amount}\"/duration_ns"))
        }
        (Kind::Counter, _, "pct_of_peak_sustained_active") => formula(format!(
            "100*\"{base}.sum\"/\"{base}.sum.peak_sustained_active\""
        )),
        _ if rest.ends_with("_elapsed") || rest == "peak_sustained" => over_time(),
        // CUPTI hides the terms of a ratio, so its samples can only be weighted by their time.
        _ => {
            unit = if unit.is_empty() {
                "estimate".into()
            } else {
                format!("{unit}, estimate")
            };
            over_time()
        }
    };
    let description = description.replacen("# of", "Number of", 1);
    Entry {
        definition,
        unit,
        description,
    }
}
