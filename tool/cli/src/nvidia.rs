//! The NVIDIA GPUs of this machine, and what they can count.

use wavemeter_metrics::catalogue::Preset;
use wavemeter_metrics::{Catalogue, Job, Request};
use wavemeter_perfcounters::nvidia::{Chip, Gpu, Obstacle};

/// Starting the driver starts threads, and none of them may take a signal that is for the program.
pub fn gpus() -> Vec<Gpu> {
    // SAFETY: the sets are plain data, and the mask is put back.
    unsafe {
        let (mut all, mut own) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut own);
        let gpus = Gpu::all();
        gpus.iter().for_each(|gpu| _ = gpu.arch());
        libc::pthread_sigmask(libc::SIG_SETMASK, &own, std::ptr::null_mut());
        gpus
    }
}

/// The catalogue for `--arch`.
pub fn named(arch: &str) -> Result<Catalogue, Obstacle> {
    Chip::named(arch).and_then(Catalogue::nvidia)
}

/// For `list`, which needs no right to count.
pub fn catalogues() -> Vec<Catalogue> {
    let of = |gpu: &Gpu| {
        let catalogue = gpu.arch().and_then(|arch| named(&arch));
        catalogue
            .inspect_err(|obstacle| crate::say(refusal(gpu, obstacle)))
            .ok()
    };
    gpus().iter().filter_map(of).collect()
}

/// Adds a catalogue for each kind of GPU that can count now. If none can, the names that only they
/// would have known are taken out of `jobs`, so that the program is still traced, and the result
/// says why.
pub fn join(catalogues: &mut Vec<Catalogue>, jobs: &mut [Job]) -> Option<String> {
    let is_ours = |request: &Request| {
        let name = request.name.split(':').next().unwrap_or_default();
        Catalogue::may_be_nvidia(name) || Preset::named(name).is_some()
    };
    let mut refused = None;
    for gpu in gpus() {
        if !gpu
            .arch()
            .is_ok_and(|arch| catalogues.iter().any(|known| known.arch() == arch))
        {
            match gpu.chip().and_then(Catalogue::nvidia) {
                Ok(catalogue) => catalogues.push(catalogue),
                Err(obstacle) => _ = refused.get_or_insert(refusal(&gpu, &obstacle)),
            }
        }
    }
    let wanted = jobs
        .iter()
        .flat_map(|job| job.sets.iter().flatten())
        .any(is_ours);
    let refused =
        refused.filter(|_| wanted && catalogues.iter().all(|known| known.chip().is_none()))?;
    let is_known = |name: &str| {
        let knows = |catalogue| {
            Preset::named(name).is_some_and(|preset| !preset.members(catalogue).is_empty())
        };
        catalogues
            .iter()
            .any(|catalogue| knows(catalogue) || catalogue.resolve(name).is_ok())
    };
    for set in jobs.iter_mut().flat_map(|job| &mut job.sets) {
        set.retain(|request| !is_ours(request) || is_known(&request.name));
    }
    Some(format!("{refused}. Its kernels are only timed."))
}

fn refusal(gpu: &Gpu, obstacle: &Obstacle) -> String {
    format!("cannot count on {}: {obstacle}", gpu.name)
}
