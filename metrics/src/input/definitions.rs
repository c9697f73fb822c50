//! Counter definitions in the YAML of ROCm's `counter_defs.yaml`: the list of ROCm 7, and the
//! map by name of earlier releases.

use super::Source;
use super::document::{self, Content, Field, Node};
use crate::catalogue::{CONSTANTS, Catalogue, Definition};
use crate::error::Error;
use crate::formula::Formula;

/// A counter or metric from a file.
#[derive(Clone, Debug, Default)]
pub struct ExtraCounter {
    pub name: String,
    pub(crate) unit: String,
    pub(crate) description: String,
    variants: Vec<Variant>,
}

#[derive(Clone, Debug)]
struct Variant {
    architectures: Vec<String>,
    meaning: Meaning,
}

#[derive(Clone, Debug)]
enum Meaning {
    Event { block: String, event: u32 },
    Formula(Formula),
}

impl ExtraCounter {
    /// A variant that names the architecture wins over one that names its generation.
    pub(crate) fn definition_for(&self, catalogue: &Catalogue) -> Option<Definition> {
        let arch = catalogue.arch();
        let generation = match arch {
            // Event ids differ between the later members of gfx9.
            "gfx900" | "gfx902" => "gfx9",
            _ if arch.len() == "gfx1030".len() => &arch[.."gfx10".len()],
            _ => arch,
        };
        let labelled = |label| {
            self.variants
                .iter()
                .find(|v| v.architectures.iter().any(|a| a == label))
        };
        Some(
            match &labelled(arch).or_else(|| labelled(generation))?.meaning {
                Meaning::Event { block, event } => catalogue.gpu_event(block, None, *event),
                Meaning::Formula(formula) => Definition::Metric(formula.clone()),
            },
        )
    }
}

pub fn parse_definitions(file: &str, bytes: &[u8]) -> Result<Vec<ExtraCounter>, Error> {
    let root = document::parse(&Source::decode(file, bytes)?)?;
    let mut counters = Vec::new();
    for field in root.fields()? {
        if !field
            .key
            .replace('_', "-")
            .eq_ignore_ascii_case("rocprofiler-sdk")
        {
            counters.push(counter(&field.key, &field.value)?);
            continue;
        }
        for (key, field) in field.value.settings()? {
            match key.as_str() {
                "counters_schema_version" if field.value.text()? == "1" => {}
                "counters_schema_version" => {
                    return Err(field.value.error("only schema version 1 is known"));
                }
                "counters" => {
                    for node in field.value.items() {
                        counters.push(counter("", node)?);
                    }
                }
                _ => return Err(field.unknown(["counters", "counters-schema-version"])),
            }
        }
    }
    Ok(counters)
}

fn counter(name: &str, node: &Node) -> Result<ExtraCounter, Error> {
    let mut counter = ExtraCounter {
        name: name.into(),
        ..ExtraCounter::default()
    };
    for (key, field) in node.settings()? {
        let value = &field.value;
        match (key.as_str(), &value.content) {
            ("name", _) => counter.name = value.text()?.trim().into(),
            ("unit", _) => counter.unit = one_line(value.text()?),
            ("description", _) => counter.description = one_line(value.text()?),
            ("properties", _) => {}
            ("definitions", _) => {
                for node in value.items() {
                    counter.variants.push(variant("", node)?);
                }
            }
            ("architectures", Content::Map(fields)) => {
                for Field { key, value, .. } in fields {
                    counter.variants.push(variant(key, value)?);
                }
            }
            _ => {
                return Err(field.unknown([
                    "name",
                    "description",
                    "unit",
                    "properties",
                    "definitions",
                ]));
            }
        }
    }
    let name = counter.name.as_str();
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-' || c == '.';
    if name.is_empty() || !name.chars().all(is_name) {
        return Err(node.error("a counter needs a `name` of letters, digits, `_`, `-` and `.`"));
    } else if CONSTANTS.contains(&name) {
        return Err(node.error(format_args!(
            "`{name}` is a constant and cannot be redefined"
        )));
    } else if counter.variants.is_empty() {
        return Err(node.error(format_args!("{name} has no `definitions`")));
    }
    Ok(counter)
}

fn variant(labels: &str, node: &Node) -> Result<Variant, Error> {
    let mut labels = labels.to_owned();
    let (mut block, mut event, mut formula) = (None, None, None);
    for (key, field) in node.settings()? {
        let value = &field.value;
        match key.as_str() {
            "architectures" => {
                for leaf in value.leaves() {
                    labels.extend([" ", leaf.text()?]);
                }
            }
            "expression" => formula = Some(value.text()?.parse().map_err(|e| value.error(e))?),
            "block" => block = Some(one_line(value.text()?)),
            "event" => {
                let number = value.text()?.trim().parse();
                event = Some(number.map_err(|_| value.error("`event` must be a whole number"))?);
            }
            _ => return Err(field.unknown(["architectures", "expression", "block", "event"])),
        }
    }
    let architectures: Vec<_> = super::words(&labels.replace('/', " "))
        .map(str::to_lowercase)
        .collect();
    let meaning = match (formula, block, event) {
        _ if architectures.is_empty() => {
            return Err(node.error("a definition needs `architectures`"));
        }
        (Some(formula), None, None) => Meaning::Formula(formula),
        (None, Some(block), Some(event)) => Meaning::Event { block, event },
        _ => {
            return Err(
                node.error("a definition has either an `expression`, or a `block` and an `event`")
            );
        }
    };
    Ok(Variant {
        architectures,
        meaning,
    })
}

/// Text that is safe to print in a table.
fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}
