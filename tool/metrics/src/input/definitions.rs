//! Counter definitions in the YAML of ROCm's `config.yaml` and `counter_defs.yaml`: the list of
//! ROCm 7 and later, and the map by name of earlier releases.

use super::document::{self, Content, Field, Node};
use super::xml::{self, Item};
use super::{Source, xml_metrics};
use crate::catalogue::{Basic, CONSTANTS, Catalogue, Definition};
use crate::error::Error;
use crate::formula::Formula;
use std::path::Path;

/// The label of a variant for every GPU that no other variant names.
pub(super) const EVERYWHERE: &str = "*";
/// Files that one of rocprof's may include, in all.
const MAX_INCLUDES: usize = 8;

/// A counter or metric from a file.
#[derive(Clone, Debug, Default)]
pub struct ExtraCounter {
    pub name: String,
    pub(crate) unit: String,
    pub(crate) description: String,
    pub(super) variants: Vec<Variant>,
}

#[derive(Clone, Debug)]
pub(super) struct Variant {
    pub architectures: Vec<String>,
    pub meaning: Meaning,
}

#[derive(Clone, Debug)]
pub(super) enum Meaning {
    Event {
        block: String,
        event: u32,
    },
    Formula(Formula),
    /// A formula in rocprof's language, whose meaning depends on the architecture.
    Rocprof(String),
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
        let everywhere = catalogue.family().map(|_| EVERYWHERE);
        let mut labels = [arch, generation].into_iter().chain(everywhere);
        let variant = labels.find_map(|label| self.labelled(label))?;
        let instances = |name: &str| match catalogue.lookup(name).ok()?.definition {
            Definition::Basic(Basic::Gpu { instances, .. }) => Some(instances.end),
            _ => None,
        };
        Some(match &variant.meaning {
            Meaning::Event { block, event } => catalogue.gpu_event(block, None, *event),
            Meaning::Formula(formula) => Definition::Metric(formula.clone()),
            Meaning::Rocprof(text) => match xml_metrics::formula(text, instances) {
                Ok(formula) => Definition::Metric(formula),
                Err(error) => Definition::Unusable(error.to_string()),
            },
        })
    }

    /// Whether a variant names this very architecture.
    pub(crate) fn names(&self, arch: &str) -> bool {
        self.labelled(arch).is_some()
    }

    fn labelled(&self, label: &str) -> Option<&Variant> {
        let has_it = |variant: &&Variant| variant.architectures.iter().any(|a| a == label);
        self.variants.iter().find(has_it)
    }

    pub(super) fn check_name(name: &str) -> Result<(), String> {
        // Omniperf numbers the L2 channels of all dies as `TCC_MISS[21]`.
        let numbered = name.strip_suffix(']').and_then(|name| name.split_once('['));
        let numbered = numbered.filter(|(_, number)| number.parse::<u32>().is_ok());
        let word = numbered.map_or(name, |(word, _)| word);
        let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-' || c == '.';
        if word.is_empty() || !word.chars().all(is_name) {
            Err("a counter needs a `name` of letters, digits, `_`, `-` and `.`".into())
        } else if CONSTANTS.contains(&name) {
            Err(format!("`{name}` is a constant and cannot be redefined"))
        } else {
            Ok(())
        }
    }
}

/// Reads a file of definitions, with the files that it includes if it is one of rocprof's.
pub fn read_definitions(path: &Path) -> Result<Vec<ExtraCounter>, Error> {
    let source = decode(path)?;
    if !source.is_xml() {
        return yaml(&source);
    }
    let mut items = xml::parse(&source)?;
    for included in 0.. {
        let include = items.iter().enumerate().find_map(|(at, item)| match item {
            Item::Include(name, location) => Some((at, name, location.clone())),
            _ => None,
        });
        let Some((at, name, location)) = include else {
            break;
        };
        if included == MAX_INCLUDES {
            let message = format!("more than {MAX_INCLUDES} files are included");
            return Err(Error::at(location, message));
        }
        let path = Path::new(&*location.file).with_file_name(name);
        // These two are rocprof's own, and our catalogue has what they define.
        let is_stock = path.ends_with("gfx_metrics.xml") || path.ends_with("metrics.xml");
        let inner = match is_stock && !path.exists() {
            true => Vec::new(),
            false => xml::parse(&decode(&path).map_err(|error| Error::at(location, error))?)?,
        };
        items.splice(at..=at, inner);
    }
    xml_metrics::definitions(&items)
}

fn decode(path: &Path) -> Result<Source, Error> {
    Source::decode(&path.to_string_lossy(), &super::read(path)?)
}

/// Reads definitions in YAML or in rocprof's XML. A file that has none is no error.
pub fn parse_definitions(file: &str, bytes: &[u8]) -> Result<Vec<ExtraCounter>, Error> {
    let source = Source::decode(file, bytes)?;
    match source.is_xml() {
        true => xml_metrics::definitions(&xml::parse(&source)?),
        false => yaml(&source),
    }
}

fn yaml(source: &Source) -> Result<Vec<ExtraCounter>, Error> {
    let mut counters = Vec::new();
    if source.first_line().is_none() {
        return Ok(counters);
    }
    let root = document::parse(source)?;
    if root.is_empty() {
        return Ok(counters);
    }
    for field in root.fields()? {
        if !is_rocm_root(field) {
            counters.push(counter(&field.key, &field.value, Strictness::Strict)?);
            continue;
        } else if field.value.is_empty() {
            continue;
        }
        for (key, field) in field.value.settings()? {
            match key.as_str() {
                "counters_schema_version" => check_schema(&field.value)?,
                "counters" => {
                    for node in field.value.items() {
                        counters.push(counter("", node, Strictness::Strict)?);
                    }
                }
                "fw_restriction_schema_version" | "firmware_restrictions" => {}
                _ => return Err(field.unknown(["counters", "counters-schema-version"])),
            }
        }
    }
    Ok(counters)
}

pub(super) fn is_rocm_root(field: &Field) -> bool {
    let key = field.key.replace('_', "-");
    key.eq_ignore_ascii_case("rocprofiler-sdk")
}

pub(super) fn check_schema(version: &Node) -> Result<(), Error> {
    match version.text()? {
        "1" => Ok(()),
        _ => Err(version.error("only schema version 1 is known")),
    }
}

/// A user's unknown key is likely a slip, and one in ROCm's own file is likely new.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Strictness {
    Strict,
    SkipUnknownKeys,
}

pub(super) fn counter(
    name: &str,
    node: &Node,
    strictness: Strictness,
) -> Result<ExtraCounter, Error> {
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
                    counter.variants.push(variant("", node, strictness)?);
                }
            }
            ("architectures", Content::Map(fields)) => {
                for Field { key, value, .. } in fields {
                    counter.variants.push(variant(key, value, strictness)?);
                }
            }
            _ if strictness == Strictness::SkipUnknownKeys => {}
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
    ExtraCounter::check_name(name).map_err(|problem| node.error(problem))?;
    if counter.variants.is_empty() {
        return Err(node.error(format_args!("{name} has no `definitions`")));
    }
    Ok(counter)
}

fn variant(labels: &str, node: &Node, strictness: Strictness) -> Result<Variant, Error> {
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
            _ if strictness == Strictness::SkipUnknownKeys => {}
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
pub(super) fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    words
        .filter(|word| !word.is_empty())
        .collect::<Vec<_>>()
        .join(" ")
}
