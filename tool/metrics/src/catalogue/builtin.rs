//! Reads our own tables in `data/`, whose formats are described at their tops.

use super::{Basic, CONSTANTS, Catalogue, Definition, Entry};
use crate::formula::Formula;
use wavemeter_perfcounters::blocks::Family;
use wavemeter_perfcounters::cpu;

const EVENTS: &str = include_str!("../../data/events.txt");
const DESCRIPTIONS: &str = include_str!("../../data/descriptions.txt");
const METRICS: &str = include_str!("../../data/metrics.txt");
const OLDER_METRICS: &str = include_str!("../../data/older-metrics.txt");

/// One architecture for each distinct set of counters. Its close relatives share that set.
pub const ARCHITECTURES: &[&str] = &[
    "gfx900", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1030", "gfx1100", "gfx1151",
    "gfx1201", "cpu",
];

fn rows(table: &str) -> impl Iterator<Item = &str> {
    table
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
}

fn heading(row: &str) -> [&str; 3] {
    let mut fields = row.split('|').map(str::trim);
    std::array::from_fn(|_| fields.next().expect("a heading has three fields"))
}

pub(super) fn headings(table: &str) -> impl Iterator<Item = [&str; 3]> {
    rows(table).filter(|row| !row.starts_with(' ')).map(heading)
}

/// Our labels are prefixes of architecture names.
fn covers(label: &str, arch: &str) -> bool {
    arch.starts_with(label)
        || (label, arch) == ("gfx900", "gfx902")
        || (label == "gfx115" && arch.starts_with("gfx117"))
}

fn insert(catalogue: &mut Catalogue, [name, unit, description]: [&str; 3], definition: Definition) {
    let entry = Entry {
        definition,
        unit: unit.into(),
        description: description.into(),
    };
    catalogue.entries.insert(name.into(), entry);
}

/// `None` for a GPU that we have no facts for. A neighbour's event ids would count other things.
pub(super) fn fill(catalogue: &mut Catalogue) -> Option<()> {
    if catalogue.family == Some(Family::Gfx8) {
        // AMD no longer publishes its names, but raw events need none.
    } else if catalogue.family.is_some() {
        add_gpu_events(catalogue)?;
    } else {
        for event in cpu::EVENTS {
            let heading = [event.name, event.unit, event.description];
            insert(catalogue, heading, Definition::Basic(Basic::Cpu(event)));
        }
    }
    add_metrics(catalogue, METRICS);
    add_metrics(catalogue, OLDER_METRICS);
    for [name, _, _] in headings(OLDER_METRICS) {
        catalogue.older.extend(catalogue.entries.remove_entry(name));
    }
    Some(())
}

fn add_gpu_events(catalogue: &mut Catalogue) -> Option<()> {
    let mut table = rows(EVENTS).map(|row| row.split_whitespace().collect::<Vec<_>>());
    let labels = table.next().expect("the table has a header");
    let column = (labels.iter()).position(|label| covers(label, &catalogue.arch))?;
    for row in table {
        if let Ok(event) = row[column].parse() {
            let definition = catalogue.gpu_event(row[1], None, event);
            insert(catalogue, [row[0], "", ""], definition);
        }
    }
    for [name, unit, description] in rows(DESCRIPTIONS).map(heading) {
        if let Some(entry) = catalogue.entries.get_mut(name) {
            (entry.unit, entry.description) = (unit.into(), description.into());
        }
    }
    Some(())
}

pub(super) fn add_metrics(catalogue: &mut Catalogue, table: &str) {
    let mut wanted = None;
    for row in rows(table) {
        if !row.starts_with(' ') {
            wanted = Some(heading(row));
            continue;
        }
        let (labels, formula) = row.split_once(':').unwrap_or(("", row));
        let mut labels = labels
            .split(' ')
            .filter(|label| !label.is_empty())
            .peekable();
        let applies = labels.peek().is_none() || labels.any(|l| covers(l, &catalogue.arch));
        let formula: Formula = formula.parse().expect("our formulas parse");
        let defined = |name: &&str| CONSTANTS.contains(name) || catalogue.lookup(name).is_ok();
        if applies
            && formula.names().iter().all(defined)
            && let Some(heading) = wanted.take()
        {
            insert(catalogue, heading, Definition::Metric(formula));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_described_name_exists_somewhere() {
        let catalogues: Vec<_> = ARCHITECTURES
            .iter()
            .flat_map(|a| Catalogue::new(a))
            .collect();
        let tables = [DESCRIPTIONS, METRICS, OLDER_METRICS];
        for [name, _, _] in tables.into_iter().flat_map(headings) {
            assert!(catalogues.iter().any(|c| c.lookup(name).is_ok()), "{name}");
        }
    }
}
