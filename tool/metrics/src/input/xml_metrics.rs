//! rocprof's `metrics.xml`: a section of `<metric>` tags for each architecture, and formulas in
//! which a counter stands for its total.

use super::definitions::{EVERYWHERE, ExtraCounter, Meaning, Variant, one_line};
use super::xml::{Item, Tag};
use crate::error::Error;
use crate::formula::{Formula, SyntaxError};
use regex_lite::{Captures, Regex};
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// AMD's file has about forty.
const MAX_SECTIONS: usize = 256;

#[derive(Default)]
struct Section<'a> {
    bases: Vec<String>,
    metrics: Vec<&'a Tag>,
}

pub(super) fn definitions(items: &[Item]) -> Result<Vec<ExtraCounter>, Error> {
    let sections = sections(items)?;
    let mut counters = BTreeMap::<&str, ExtraCounter>::new();
    for name in sections.keys() {
        let label = match name.strip_suffix("_expr") {
            Some(arch) if sections.contains_key(arch) => continue,
            Some(arch) => arch,
            None if name == "global" => EVERYWHERE,
            None => name,
        };
        for tag in lineage(name, &sections).flat_map(|section| section.metrics.iter().rev()) {
            let name = tag.get("name").unwrap_or_default().trim();
            ExtraCounter::check_name(name).map_err(|problem| tag.error(problem))?;
            let counter = counters.entry(name).or_default();
            if counter.variants.is_empty() {
                counter.name = name.into();
                counter.description = one_line(tag.get("descr").unwrap_or_default());
            }
            // The nearest definition comes first, and hides those of the bases.
            if (counter.variants.last()).is_none_or(|last| last.architectures != [label]) {
                counter.variants.push(Variant {
                    architectures: vec![label.into()],
                    meaning: meaning(tag)?,
                });
            }
        }
    }
    Ok(counters.into_values().collect())
}

fn sections(items: &[Item]) -> Result<BTreeMap<String, Section<'_>>, Error> {
    let mut sections = BTreeMap::<String, Section>::new();
    let mut current = "global";
    for item in items {
        match item {
            Item::Open(tag) if tag.name == "metric" => {
                let section = sections.entry(current.into()).or_default();
                section.metrics.push(tag);
            }
            Item::Open(tag) if sections.len() == MAX_SECTIONS => {
                return Err(tag.error(format_args!("more than {MAX_SECTIONS} sections")));
            }
            Item::Open(tag) => {
                current = &tag.name;
                let section = sections.entry(current.into()).or_default();
                section.bases.extend(tag.get("base").map(str::to_lowercase));
            }
            Item::Close(name) if name == current => current = "global",
            Item::Close(_) | Item::Include(..) => {}
        }
    }
    Ok(sections)
}

/// A section, its formulas in `NAME_expr`, and all that they build on, nearest first.
fn lineage<'a>(
    name: &str,
    sections: &'a BTreeMap<String, Section<'a>>,
) -> impl Iterator<Item = &'a Section<'a>> {
    let mut names = vec![name.to_owned(), format!("{name}_expr")];
    let mut next = 0;
    while let Some(name) = names.get(next) {
        for base in sections.get(name).into_iter().flat_map(|s| &s.bases) {
            if sections.contains_key(base) && !names.contains(base) {
                names.push(base.clone());
            }
        }
        next += 1;
    }
    names.into_iter().filter_map(|name| sections.get(&name))
}

fn meaning(tag: &Tag) -> Result<Meaning, Error> {
    match (tag.get("expr"), tag.get("block"), tag.get("event")) {
        (Some(text), None, None) => {
            formula(text, |_| None).map_err(|error| tag.error(format!("`{text}`: {error}")))?;
            Ok(Meaning::Rocprof(text.into()))
        }
        (None, Some(block), Some(event)) => Ok(Meaning::Event {
            block: one_line(block),
            event: (event.trim().parse())
                .map_err(|_| tag.error("`event` must be a whole number"))?,
        }),
        _ => Err(tag.error("a metric has either an `expr`, or a `block` and an `event`")),
    }
}

/// A formula of rocprof's in our language. `instances` tells how many a counter has.
pub(super) fn formula(
    text: &str,
    instances: impl Fn(&str) -> Option<u32>,
) -> Result<Formula, SyntaxError> {
    static TERM: LazyLock<Regex> = LazyLock::new(|| {
        let over_instances = r"\b(sum|avr|max|min)\(\s*(\w+)\s*,\s*([1-9]\d{0,3})\s*\)";
        Regex::new(&format!(r"{over_instances}|\b[A-Za-z_]\w*(?:\[\d+\])?")).expect("it is valid")
    });
    const WITHIN_INSTANCE: &str =
        "DIMENSION_XCC,DIMENSION_SHADER_ENGINE,DIMENSION_SHADER_ARRAY,DIMENSION_WGP";
    // The first rocprofv3 had this format with today's formulas.
    if text.contains("reduce(") {
        return text.parse();
    }
    // A formula that does not divide by the dies means the cycles of one.
    let clocks_add_up = text.contains("XCC_NUM");
    let term = |term: &Captures| {
        let Some(reduction) = term.get(1).map(|word| word.as_str()) else {
            let is_clock = term[0].starts_with("GRBM_") && !clocks_add_up;
            let reduction = if is_clock { "max" } else { "sum" };
            return format!("reduce({},{reduction})", &term[0]);
        };
        let (name, first) = (
            &term[2],
            term[3].parse::<u32>().expect("it has four digits"),
        );
        let chosen = match instances(name).is_some_and(|all| first < all) {
            true => format!("select({name},[DIMENSION_INSTANCE=[0:{}]])", first - 1),
            false => name.into(),
        };
        format!("reduce(reduce({chosen},sum,[{WITHIN_INSTANCE}]),{reduction})")
    };
    TERM.replace_all(text, term).parse()
}
