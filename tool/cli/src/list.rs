//! `wavemeter list`: the counters, metrics and presets of an architecture.

use crate::{catalogues, gpus};
use anyhow::Result;
use serde::Serialize;
use std::io::{self, Write};
use std::process::ExitCode;
use wavemeter_metrics::catalogue::{ARCHITECTURES, Basic, Definition, Entry, PRESETS, Preset};
use wavemeter_metrics::{Catalogue, did_you_mean};
use wavemeter_perfcounters::blocks::index_of_block;
use wavemeter_perfcounters::nvidia;

/// Up to this many of NVIDIA's names are checked for the passes they take, which is slow.
const MOST_CHECKED: usize = 100;

#[derive(clap::Args, Debug)]
#[group(id = "list")]
pub struct Args {
    /// Show what has this in its name or description, in any letter case; * matches anything
    pattern: Option<String>,

    #[command(flatten)]
    catalogues: catalogues::Args,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// One name on one architecture.
#[derive(Clone, Debug, Default, Serialize)]
struct Item {
    arch: String,
    name: String,
    unit: String,
    description: String,
    #[serde(flatten)]
    meaning: Meaning,
    /// Why `run` would refuse it.
    unavailable: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Meaning {
    Preset {
        members: Vec<&'static str>,
    },
    Metric {
        formula: String,
    },
    /// `block_indices` (one for each instance) and `event` are what clCreatePerfCounterAMD takes.
    Counter {
        block: String,
        block_indices: Vec<u64>,
        event: u64,
    },
    #[default]
    Unusable,
}

pub fn execute(mut args: Args) -> Result<ExitCode> {
    // A generation stands for its most common member.
    for (generation, member) in [
        ("gfx10", "gfx1030"),
        ("gfx11", "gfx1100"),
        ("gfx12", "gfx1201"),
    ] {
        let named = args
            .catalogues
            .arch
            .iter_mut()
            .filter(|arch| *arch == generation);
        named.for_each(|arch| *arch = member.into());
    }
    let mut catalogues = args.catalogues.choose(&gpus::visible())?;
    if args.catalogues.arch.is_empty() {
        catalogues.splice(0..0, crate::nvidia::catalogues());
    }
    if args.catalogues.arch.is_empty() && !catalogues.iter().any(Catalogue::is_gpu) {
        crate::say(
            "no AMD GPU that can count is visible: showing all architectures (--arch picks one)",
        );
        let all = ARCHITECTURES.iter().filter_map(|arch| Catalogue::new(arch));
        catalogues = all.collect();
    }
    let catalogues = args.catalogues.extended(catalogues)?;
    let pattern = args.pattern.as_deref().unwrap_or_default();
    let items: Vec<_> = catalogues.iter().flat_map(|c| search(c, pattern)).collect();
    let mut out = io::BufWriter::new(io::stdout().lock());
    if args.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&items)?)?;
    } else {
        for section in items.chunk_by(|a, b| a.arch == b.arch) {
            print(section, &mut out)?;
        }
    }
    out.flush()?;
    if items.is_empty() {
        let names = catalogues
            .iter()
            .flat_map(|c| c.entries().map(|(name, _)| name));
        crate::say(format_args!(
            "nothing matches `{pattern}`.{}",
            did_you_mean(pattern, names)
        ));
        return Ok(ExitCode::FAILURE);
    }
    Ok(ExitCode::SUCCESS)
}

/// Presets, then metrics, then counters.
fn search(catalogue: &Catalogue, pattern: &str) -> Vec<Item> {
    let presets = PRESETS.iter().filter_map(|preset| {
        let members = preset.members(catalogue);
        (!members.is_empty()).then(|| Item {
            arch: catalogue.arch().into(),
            name: preset.name.into(),
            description: preset.question.into(),
            meaning: Meaning::Preset { members },
            ..Item::default()
        })
    });
    let entries = catalogue
        .entries()
        .map(|(name, entry)| item(catalogue, name, entry));
    let wanted = |item: &Item| matches(pattern, &item.name) || matches(pattern, &item.description);
    let mut items: Vec<_> = presets.chain(entries).filter(wanted).collect();
    if items.iter().all(|item| item.name != pattern) {
        // Such as TCC_HIT_sum or TCC_HIT[3].
        items.extend(
            catalogue
                .lookup(pattern)
                .map(|entry| item(catalogue, pattern, &entry)),
        );
    }
    if catalogue.chip().is_some() && items.len() <= MOST_CHECKED {
        for item in items
            .iter_mut()
            .filter(|item| Preset::named(&item.name).is_none())
        {
            let refusal = catalogue.resolve_for_collecting(&item.name).err();
            item.unavailable = refusal.map(|refusal| refusal.to_string());
        }
    }
    items.sort_by_key(|item| item.meaning.section());
    items
}

fn matches(pattern: &str, text: &str) -> bool {
    let (pattern, text) = (pattern.to_lowercase(), text.to_lowercase());
    let after = |rest: usize, piece: &str| Some(rest + text[rest..].find(piece)? + piece.len());
    pattern.split('*').try_fold(0, after).is_some()
}

fn item(catalogue: &Catalogue, name: &str, entry: &Entry) -> Item {
    let meaning = match (&entry.definition, catalogue.family()) {
        (Definition::Metric(formula), _) => Meaning::Metric {
            formula: formula.to_string(),
        },
        (
            Definition::Basic(Basic::Gpu {
                block,
                event,
                instances,
            }),
            Some(family),
        ) => Meaning::Counter {
            block: block.to_string(),
            block_indices: instances
                .clone()
                .map(|i| index_of_block(family, *block, i))
                .collect(),
            event: u64::from(*event),
        },
        (Definition::Basic(_), _) if catalogue.chip().is_some() => Meaning::Counter {
            block: "CUPTI".into(),
            block_indices: vec![nvidia::BLOCK],
            event: nvidia::event_index(nvidia::Series::parse(name).metric()),
        },
        (Definition::Basic(Basic::Cpu(event)), _) => Meaning::Counter {
            block: "perf".into(),
            block_indices: vec![event.block_index()],
            event: event.config,
        },
        _ => Meaning::Unusable,
    };
    Item {
        arch: catalogue.arch().into(),
        name: name.into(),
        unit: entry.unit.clone(),
        description: entry.description.clone(),
        meaning,
        unavailable: catalogue
            .resolve(name)
            .err()
            .map(|refusal| refusal.to_string()),
    }
}

impl Meaning {
    fn section(&self) -> (u8, &'static str) {
        match self {
            Self::Preset { .. } => (0, "presets"),
            Self::Metric { .. } => (1, "metrics"),
            Self::Counter { .. } => (
                2,
                "counters, with block and event for clCreatePerfCounterAMD",
            ),
            Self::Unusable => (3, "names that cannot be collected"),
        }
    }

    fn text(&self) -> Option<String> {
        Some(match self {
            Self::Preset { members } => members.join(" "),
            Self::Metric { formula } => format!("= {formula}"),
            Self::Counter {
                block,
                block_indices,
                event,
            } => {
                let runs = block_indices
                    .chunk_by(|a, b| a + 1 == *b)
                    .map(|run| match run {
                        [first, .., last] => format!("{first}-{last}"),
                        _ => run[0].to_string(),
                    });
                format!(
                    "block {} ({block}), event {event}",
                    runs.collect::<Vec<_>>().join(" and ")
                )
            }
            Self::Unusable => return None,
        })
    }
}

/// The items of one architecture.
fn print(items: &[Item], out: &mut impl Write) -> io::Result<()> {
    for section in items.chunk_by(|a, b| a.meaning.section() == b.meaning.section()) {
        writeln!(
            out,
            "{} {}",
            section[0].arch,
            section[0].meaning.section().1
        )?;
        let width = section
            .iter()
            .map(|item| item.name.len())
            .max()
            .unwrap_or(0);
        for item in section {
            let about = match (item.description.as_str(), item.unit.as_str()) {
                ("", "") => None,
                (description, "") => Some(description.into()),
                (description, unit) => Some(format!("{description} [{unit}]")),
            };
            let refusal = item
                .unavailable
                .as_ref()
                .map(|reason| format!("not available: {reason}"));
            let mut name = item.name.as_str();
            for line in [about, item.meaning.text(), refusal].into_iter().flatten() {
                writeln!(out, "  {:width$}  {line}", std::mem::take(&mut name))?;
            }
        }
        writeln!(out)?;
    }
    Ok(())
}
