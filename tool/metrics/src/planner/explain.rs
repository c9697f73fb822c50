//! Says in one message why names cannot be collected, and what may have been meant.

use super::Request;
use super::names::meanings;
use crate::catalogue::{ARCHITECTURES, Catalogue, PRESETS, Preset, Refusal};
use crate::error::{Error, did_you_mean};

/// Advice takes a search of every catalogue, and a file for another GPU has hundreds of bad names.
const EXPLAINED: usize = 10;

type Refusals<'a> = Vec<(&'a Catalogue, Refusal)>;

/// The names that no device can collect, each once.
#[derive(Default)]
pub(super) struct Failures<'a>(Vec<(Request, Refusals<'a>)>);

impl<'a> Failures<'a> {
    pub fn add(&mut self, request: &Request, refusals: Refusals<'a>) {
        if self.0.iter().all(|(known, _)| known.name != request.name) {
            self.0.push((request.clone(), refusals));
        }
    }

    pub fn into_result(self) -> Result<(), Error> {
        if self.0.is_empty() {
            return Ok(());
        }
        let everywhere = ARCHITECTURES.iter().flat_map(|arch| Catalogue::new(arch));
        let everywhere: Vec<_> = everywhere.collect();
        let (explained, rest) = self.0.split_at(self.0.len().min(EXPLAINED));
        let explained = explained.iter().map(|(request, refusals)| {
            let message = explain(&request.name, refusals, &everywhere);
            Error::at(request.location.clone(), message)
        });
        let rest: Vec<_> = rest.iter().map(|(r, _)| r.name.as_str()).collect();
        let rest = (!rest.is_empty()).then(|| Error::new(format!("and {}", rest.join(", "))));
        let heading = format!("{} names cannot be collected:", self.0.len());
        Err(Error::list(heading, explained.chain(rest).collect()))
    }
}

fn explain(name: &str, refusals: &Refusals, everywhere: &[Catalogue]) -> String {
    if let Some((catalogue, refusal)) = refusals.iter().find(|(_, r)| *r != Refusal::Unknown) {
        return format!("cannot collect {name} on {}: {refusal}", catalogue.arch());
    }
    let catalogues = || refusals.iter().map(|(catalogue, _)| *catalogue);
    let gpus: Vec<_> = catalogues()
        .filter(|c| c.is_gpu())
        .map(Catalogue::arch)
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
    let on_both = Catalogue::may_be_nvidia(name) || Preset::named(name).is_some();
    let gpu = if on_both {
        "an AMD GPU or an NVIDIA GPU"
    } else {
        "an AMD GPU"
    };
    let lacks_nvidia = Catalogue::may_be_nvidia(name) && catalogues().all(|c| c.chip().is_none());
    match (elsewhere.is_empty(), gpus.is_empty()) {
        (true, _) if lacks_nvidia => format!(
            "{name} needs an NVIDIA GPU, and none was found. `wavemeter doctor` shows what there is."
        ),
        (true, _) => format!("unknown counter `{name}`.{advice} `wavemeter list` shows all names."),
        (false, true) => format!(
            "{name} needs {gpu}, and none that can count was found. \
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
