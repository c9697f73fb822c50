//! Resolves a job's names on every architecture.

use super::explain::Failures;
use super::{Job, Request};
use crate::catalogue::{Catalogue, Preset, Refusal, Resolved, is_adder, pair_name};
use crate::error::Error;
use crate::selection::Selection;
use std::collections::BTreeSet;

/// For each catalogue, the job's sets without the names that it cannot collect.
pub(super) fn resolve<'a>(
    job: &Job,
    catalogues: &'a [Catalogue],
    notes: &mut Vec<String>,
    failures: &mut Failures<'a>,
) -> Vec<Vec<Vec<Resolved>>> {
    let mut resolved = vec![vec![Vec::new(); job.sets.len()]; catalogues.len()];
    for (index, set) in job.sets.iter().enumerate() {
        for request in set {
            let name = &request.name;
            let (mut refusals, mut on_a_gpu) = (Vec::new(), false);
            for (catalogue, sets) in catalogues.iter().zip(&mut resolved) {
                match meanings(name, catalogue) {
                    Ok(meanings) => {
                        sets[index].extend(meanings);
                        on_a_gpu |= catalogue.is_gpu();
                    }
                    Err(refusal) => refusals.push((catalogue, refusal)),
                }
            }
            if refusals.len() == catalogues.len() {
                failures.add(request, refusals);
                continue;
            }
            for (catalogue, refusal) in refusals {
                let note = format!(
                    "{name} is not collected on {}: {refusal}.",
                    catalogue.arch()
                );
                if on_a_gpu && catalogue.is_gpu() && !notes.contains(&note) {
                    notes.push(note);
                }
            }
        }
    }
    resolved
}

pub(super) fn meanings(name: &str, catalogue: &Catalogue) -> Result<Vec<Resolved>, Refusal> {
    let members = Preset::named(name).map(|preset| preset.members(catalogue));
    let members = members.filter(|members| !members.is_empty());
    let names = members.unwrap_or_else(|| vec![name]);
    names
        .into_iter()
        .map(|name| catalogue.resolve_for_collecting(name))
        .collect()
}

/// The pairs of an adder and its level that were typed as two names.
#[derive(Default)]
pub(super) struct TypedPairs(BTreeSet<(String, String)>);

impl TypedPairs {
    /// Renames each adder in `job` after the last SQ counter before it: on its line of a file,
    /// or on the command line, where each name is a set of its own.
    pub fn bind(&mut self, job: &mut Job, catalogues: &[Catalogue]) {
        let mut level: Option<Request> = None;
        for set in &mut job.sets {
            level.take_if(|level| level.location.is_some());
            for request in set {
                let name = &request.name;
                let (name, device) = name.split_at(name.find(DEVICE).unwrap_or(name.len()));
                if let Some(level) = level.as_ref().filter(|_| is_adder(name)) {
                    let pair = pair_name(name, &level.name);
                    self.0.insert((name.into(), pair.clone()));
                    request.name = pair + device;
                    continue;
                }
                let name = name.strip_suffix("_sum").unwrap_or(name);
                if catalogues.iter().any(|c| c.level(name).is_some()) {
                    let (name, location) = (name.into(), request.location.clone());
                    level = Some(Request { name, location });
                }
            }
        }
    }

    /// Gives an adder that follows only one level its typed name back, which scripts look for.
    pub fn restore(&self, wanted: &mut Resolved) {
        let typed = self.0.iter().find(|(_, pair)| *pair == wanted.name);
        if let Some((adder, pair)) = typed
            && self.0.iter().filter(|other| other.0 == *adder).count() == 1
            && let Some(counter) = wanted.inputs.remove(pair)
        {
            wanted.name.clone_from(adder);
            wanted.inputs.insert(adder.clone(), counter);
        }
    }
}

impl Selection {
    /// The names of the outputs that answer `set`, one of the sets that were planned.
    pub fn answers(&self, set: &[Request]) -> Vec<String> {
        let typed = set
            .iter()
            .filter_map(|request| request.name.split(DEVICE).next());
        let typed = Vec::from_iter(typed.map(String::from));
        let outputs = BTreeSet::from_iter(self.outputs().map(|output| &output.name));
        let mut answers = Vec::new();
        for (position, name) in typed.iter().enumerate() {
            if let Some(preset) = Preset::named(name) {
                answers.extend(outputs.iter().filter(|output| preset.has(output)));
                continue;
            }
            let levels = typed[..position].iter().rev().filter(|_| is_adder(name));
            let pairs = levels.map(|level| pair_name(name, level.trim_end_matches("_sum")));
            answers.extend(
                [name.clone()]
                    .into_iter()
                    .chain(pairs)
                    .find_map(|it| outputs.get(&it)),
            );
        }
        answers
            .into_iter()
            .map(|name: &&String| (*name).clone())
            .collect()
    }
}

const DEVICE: &str = ":device=";

/// Splits off rocprofv3's `:device=N`.
pub(super) fn split_device(request: &Request) -> Result<(Request, Option<u32>), Error> {
    let location = request.location.clone();
    let Some((name, device)) = request.name.rsplit_once(DEVICE) else {
        return Ok((request.clone(), None));
    };
    match device.parse() {
        Ok(device) => Ok((
            Request {
                name: name.into(),
                location,
            },
            Some(device),
        )),
        Err(_) => Err(Error::at(
            location,
            format!("`{device}` after {name} is not a GPU number"),
        )),
    }
}
