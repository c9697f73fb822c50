//! Resolves a job's names on every architecture, and explains those that fail.

use super::{Job, Request};
use crate::catalogue::{ARCHITECTURES, Catalogue, PRESETS, Preset, Refusal, Resolved};
use crate::error::{Error, did_you_mean};

/// For each catalogue, the job's sets without the names that it cannot collect.
pub(super) fn resolve(
    job: &Job,
    catalogues: &[Catalogue],
    notes: &mut Vec<String>,
) -> Result<Vec<Vec<Vec<Resolved>>>, Error> {
    let mut resolved = vec![vec![Vec::new(); job.sets.len()]; catalogues.len()];
    for (index, set) in job.sets.iter().enumerate() {
        for request in set {
            let name = &request.name;
            let (mut refusals, mut on_a_gpu) = (Vec::new(), false);
            for (catalogue, sets) in catalogues.iter().zip(&mut resolved) {
                match meanings(name, catalogue) {
                    Ok(meanings) => {
                        sets[index].extend(meanings);
                        on_a_gpu |= catalogue.family().is_some();
                    }
                    Err(refusal) => refusals.push((catalogue, refusal)),
                }
            }
            if refusals.len() == catalogues.len() {
                return Err(Error::at(
                    request.location.clone(),
                    explain(name, &refusals),
                ));
            }
            for (catalogue, refusal) in refusals {
                let note = format!(
                    "{name} is not collected on {}: {refusal}.",
                    catalogue.arch()
                );
                if on_a_gpu && catalogue.family().is_some() && !notes.contains(&note) {
                    notes.push(note);
                }
            }
        }
    }
    Ok(resolved)
}

fn meanings(name: &str, catalogue: &Catalogue) -> Result<Vec<Resolved>, Refusal> {
    let members = Preset::named(name).map(|preset| preset.members(catalogue));
    let members = members.filter(|members| !members.is_empty());
    let names = members.unwrap_or_else(|| vec![name]);
    names
        .into_iter()
        .map(|name| catalogue.resolve(name))
        .collect()
}

fn explain(name: &str, refusals: &[(&Catalogue, Refusal)]) -> String {
    if let Some((catalogue, refusal)) = refusals.iter().find(|(_, r)| *r != Refusal::Unknown) {
        return format!("cannot collect {name} on {}: {refusal}", catalogue.arch());
    }
    let catalogues = || refusals.iter().map(|(catalogue, _)| *catalogue);
    let gpus: Vec<_> = catalogues()
        .filter(|c| c.family().is_some())
        .map(Catalogue::arch)
        .collect();
    let everywhere: Vec<_> = ARCHITECTURES
        .iter()
        .flat_map(|arch| Catalogue::new(arch))
        .collect();
    let elsewhere = everywhere
        .iter()
        .filter(|catalogue| meanings(name, catalogue).is_ok());
    let elsewhere = elsewhere
        .map(Catalogue::arch)
        .collect::<Vec<_>>()
        .join(", ");

    // With no GPU at hand, a misspelt GPU counter is still worth correcting.
    let known = catalogues().chain(everywhere.iter().filter(|_| gpus.is_empty()));
    let known = known.flat_map(|catalogue| catalogue.entries().map(|(name, _)| name));
    let advice = suggest(name, known.chain(PRESETS.iter().map(|preset| preset.name)));
    match (elsewhere.is_empty(), gpus.is_empty()) {
        (true, _) => format!("unknown counter `{name}`.{advice} `wavemeter list` shows all names."),
        (false, true) => format!(
            "{name} needs an AMD GPU, and none that can count was found. \
             `wavemeter doctor` says why; `wavemeter list --arch cpu` shows what CPU devices count."
        ),
        (false, false) => format!(
            "{name} does not exist on {}, only on {elsewhere}.{advice}",
            gpus.join(" or ")
        ),
    }
}

/// Corrects the counter within `TCC_HTI[3]` or `TCC_HTI_sum`, and keeps the rest.
fn suggest<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let lower = name.to_ascii_lowercase();
    let reduction = ["_sum", "_max", "_min", "_avr"]
        .into_iter()
        .find(|s| lower.ends_with(s));
    let suffix = name
        .find('[')
        .filter(|_| name.ends_with(']'))
        .map(|at| &name[at..])
        .or(reduction)
        .unwrap_or("");
    let candidates = known.map(|known| format!("{}{suffix}", known.trim_end_matches(suffix)));
    did_you_mean(name, candidates)
}

/// Splits off rocprofv3's `:device=N`.
pub(super) fn split_device(request: &Request) -> Result<(Request, Option<u32>), Error> {
    let location = request.location.clone();
    let Some((name, device)) = request.name.rsplit_once(":device=") else {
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
