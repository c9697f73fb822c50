//! Turns names into runs of the program, before the program starts.

mod explain;
mod names;
mod nvidia;
mod pack;

use crate::catalogue::{Basic, Catalogue, Resolved};
use crate::error::{Error, Location};
use crate::selection::{Output, Selection};
use explain::Failures;
use names::TypedPairs;
use pack::Demand;
use std::collections::{BTreeMap, BTreeSet};
use wavemeter_recording::plan::{Counter, Filter, Plan, Source, Target};

/// Jobs that cannot share a run of the program.
const MAX_FILTERS: usize = 64;

/// A counter, metric or preset as the user wrote it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub name: String,
    /// `None` on the command line.
    pub location: Option<Location>,
}

/// Counters that share a filter.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Job {
    /// The names of a set are collected together if they fit.
    pub sets: Vec<Vec<Request>>,
    pub filter: Filter,
    pub mode: Mode,
}

/// What to do when the counters do not fit at once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// Run the program once for each group.
    #[default]
    Replay,
    /// Run it once, and change groups after `every` launches of a kernel.
    Rotate { every: u32 },
    /// The same, but no two sets share a group.
    RotateSets { every: u32 },
    /// Run it once, and each kernel once for each group. With `keeps_sets`, no two sets share one.
    Kernel { keeps_sets: bool },
}

/// One plan for each run of the program, and how to read what they record.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schedule {
    pub passes: Vec<Plan>,
    pub selection: Selection,
}

/// Counters that are collected at once, by name.
type Group = BTreeMap<String, Basic>;

/// Plans `jobs` for the devices that `catalogues` describe. A name that none of them can collect
/// is an error; one that only some can is a note.
pub fn plan(jobs: &[Job], catalogues: &[Catalogue]) -> Result<Schedule, Error> {
    let mut schedule = Schedule::default();
    let (mut jobs, mut pairs) = (jobs.to_vec(), TypedPairs::default());
    jobs.iter_mut().for_each(|job| pairs.bind(job, catalogues));
    let jobs = regroup(&jobs)?;
    let (notes, mut failures) = (&mut schedule.selection.notes, Failures::default());
    let resolve = |job| names::resolve(job, catalogues, notes, &mut failures);
    let resolved: Vec<_> = jobs.iter().map(resolve).collect();
    failures.into_result()?;
    for (job, mut sets) in jobs.iter().zip(resolved) {
        let all = sets.iter_mut().flatten().flatten();
        all.for_each(|wanted| pairs.restore(wanted));
        let first_pass = schedule.passes.len();
        for (catalogue, sets) in catalogues.iter().zip(sets) {
            schedule.add(job, first_pass, catalogue, &sets)?;
        }
    }
    let notes = schedule.selection.split_notes();
    schedule.selection.notes.extend(notes);
    Ok(schedule)
}

/// Merges jobs that can share passes, and gives `NAME:device=N` a job for that GPU.
fn regroup(jobs: &[Job]) -> Result<Vec<Job>, Error> {
    let mut merged: Vec<Job> = Vec::new();
    for job in jobs {
        for set in &job.sets {
            let mut by_device = BTreeMap::<Option<u32>, Vec<Request>>::new();
            for request in set {
                let (request, device) = names::split_device(request)?;
                by_device.entry(device).or_default().push(request);
            }
            for (device, set) in by_device {
                let mut filter = job.filter.clone();
                filter.gpus = device.map_or(filter.gpus, |device| vec![device]);
                let (mode, is_full) = (job.mode, merged.len() == MAX_FILTERS);
                match merged
                    .iter_mut()
                    .find(|m| m.filter == filter && m.mode == mode)
                {
                    Some(same) => same.sets.push(set),
                    None if is_full => {
                        return Err(Error::at(
                            set[0].location.clone(),
                            format_args!(
                                "more than {MAX_FILTERS} jobs have different filters, and each \
                                 takes a run of the program; join their filters"
                            ),
                        ));
                    }
                    None => merged.push(Job {
                        sets: vec![set],
                        filter,
                        mode,
                    }),
                }
            }
        }
    }
    Ok(merged)
}

impl Schedule {
    /// Adds one architecture's share of a job to the passes from `first_pass` on.
    fn add(
        &mut self,
        job: &Job,
        first_pass: usize,
        catalogue: &Catalogue,
        sets: &[Vec<Resolved>],
    ) -> Result<(), Error> {
        let arch = catalogue.arch();
        let groups = match job.mode {
            Mode::RotateSets { .. } | Mode::Kernel { keeps_sets: true } => {
                Vec::from_iter(sets.chunks(1).flat_map(|set| group(catalogue, set)))
            }
            _ => group(catalogue, sets),
        };
        let rotate_every = match job.mode {
            Mode::Rotate { every } | Mode::RotateSets { every } => Some(every),
            Mode::Replay | Mode::Kernel { .. } => None,
        };
        let replays_kernels = matches!(job.mode, Mode::Kernel { .. });
        self.selection.rotates |= rotate_every.is_some() && groups.len() > 1;
        self.selection.replays_kernels |= replays_kernels;
        let pass_of = |group| first_pass + if job.mode == Mode::Replay { group } else { 0 };

        let first_output = self.selection.outputs.len();
        for wanted in sets.iter().flatten() {
            let name = &wanted.name;
            if self.selection.outputs[first_output..]
                .iter()
                .any(|o| o.name == *name)
            {
                continue;
            }
            let homes = homes(&groups, wanted);
            let split = homes.len() > 1;
            if split && rotate_every.is_some() {
                return Err(Error::new(format!(
                    "the inputs of {name} do not fit {arch} at once, so rotating groups cannot \
                     collect it; let the program be replayed instead"
                )));
            }
            self.selection.outputs.push(Output {
                name: name.clone(),
                arch: arch.into(),
                unit: wanted.unit.clone(),
                formula: wanted.formula.as_ref().map(ToString::to_string),
                clock: wanted.is_clock(),
                passes: Vec::from_iter(BTreeSet::from_iter(
                    homes.iter().map(|&it| pass_of(it) as u32),
                )),
                groups: Vec::from_iter(
                    homes
                        .iter()
                        .filter(|_| replays_kernels)
                        .map(|&it| it as u32),
                ),
                split,
            });
        }

        for (index, group) in groups.iter().enumerate() {
            if self.passes.len() == pass_of(index) {
                let (filter, rotate_every) = (job.filter.clone(), rotate_every.unwrap_or(1));
                self.passes.push(Plan {
                    targets: Vec::new(),
                    filter,
                    rotate_every,
                });
            }
            let targets = &mut self.passes[pass_of(index)].targets;
            let counters = group.iter().map(counter).collect();
            match targets.iter_mut().find(|target| target.arch == arch) {
                Some(target) => target.groups.push(counters),
                None => targets.push(Target {
                    arch: arch.into(),
                    groups: vec![counters],
                }),
            }
        }
        Ok(())
    }
}

impl Selection {
    /// Those of the notes that name the metrics which take their inputs from several runs.
    pub fn split_notes(&self) -> Vec<String> {
        let architectures = BTreeSet::from_iter(self.outputs().map(|output| &output.arch));
        let note = |arch: &String| split_note(arch, &self.outputs);
        architectures.into_iter().filter_map(note).collect()
    }
}

fn split_note(arch: &str, outputs: &[Output]) -> Option<String> {
    let split = || outputs.iter().filter(|it| it.split && it.arch == arch);
    let names: Vec<_> = split().map(|output| output.name.as_str()).collect();
    let runs = split()
        .map(|output| output.passes.len().max(output.groups.len()))
        .max()?;
    let value = match names.len() {
        1 => "its value combines",
        _ => "each value combines up to",
    };
    let names = names.join(", ");
    Some(format!(
        "The inputs of {names} do not fit {arch} at once; {value} {runs} runs."
    ))
}

/// The fewest groups that keep each set together, or failing that each metric's inputs.
fn group(catalogue: &Catalogue, sets: &[Vec<Resolved>]) -> Vec<Group> {
    let demand = |bundle: &Group| Demand::of(catalogue.family(), bundle.values());
    let fits = |bundle: &Group| match catalogue.chip() {
        Some(chip) => nvidia::fits(chip, bundle.keys()),
        None => demand(bundle).least_groups() == 1,
    };
    let mut bundles: Vec<Group> = Vec::new();
    for set in sets.iter().filter(|set| !set.is_empty()) {
        let whole = set
            .iter()
            .flat_map(|wanted| wanted.inputs.clone())
            .collect();
        if fits(&whole) {
            bundles.push(whole);
            continue;
        }
        for Resolved { inputs, .. } in set {
            match fits(inputs) {
                true => bundles.push(inputs.clone()),
                false => bundles.extend(inputs.clone().into_iter().map(|input| [input].into())),
            }
        }
    }
    let mut groups = BTreeMap::<usize, Group>::new();
    let placed = match catalogue.chip() {
        Some(chip) => nvidia::pack(chip, &bundles),
        None => pack::pack(&bundles.iter().map(demand).collect::<Vec<_>>()),
    };
    for (bundle, group) in bundles.into_iter().zip(placed) {
        groups.entry(group).or_default().extend(bundle);
    }
    // Metrics of constants alone still need a record for each launch.
    for group in groups.values_mut().filter(|group| group.is_empty()) {
        group.extend(
            catalogue
                .resolve("GRBM_COUNT")
                .into_iter()
                .flat_map(|clock| clock.inputs),
        );
    }
    groups.into_values().collect()
}

/// One group that has all inputs, or else the groups that have them between them.
fn homes(groups: &[Group], wanted: &Resolved) -> Vec<usize> {
    let inputs = || wanted.inputs.keys();
    if let Some(home) = groups
        .iter()
        .position(|g| inputs().all(|name| g.contains_key(name)))
    {
        return vec![home];
    }
    let home_of = |name| groups.iter().position(|group| group.contains_key(name));
    let mut homes: Vec<usize> = inputs().filter_map(home_of).collect();
    homes.sort_unstable();
    homes.dedup();
    homes
}

fn counter((name, basic): (&String, &Basic)) -> Counter {
    let source = match basic.clone() {
        Basic::Gpu {
            block,
            event,
            instances,
        } => Source::Gpu {
            block: block as u32,
            event,
            instances,
        },
        Basic::Cpu(event) => Source::Perf {
            kind: event.kind,
            config: event.config,
        },
    };
    Counter {
        name: name.clone(),
        source,
    }
}
