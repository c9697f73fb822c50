//! From the raw samples of one launch to named values.

use crate::catalogue::{CONSTANTS, Catalogue, DURATION, Resolved};
use crate::formula::{Array, Formula, Shape};
use crate::selection::{Output, Selection};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::hash::Hash;
use std::ops::Range;
use wavemeter_perfcounters::blocks::Family;

/// Counters that advance during any launch on a GPU that is really counting.
const NEVER_ZERO: [&str; 3] = ["GRBM_COUNT", "GRBM_GUI_ACTIVE", "SQ_WAVES"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Count(u64),
    Real(f64),
    /// A division by zero, or a formula that does not apply to the device.
    Undefined,
}

/// One counter of a layout record.
#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    pub instances: u32,
    pub samples_per_instance: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LayoutId(usize);

/// Where one counter lies among a launch's samples.
struct Slot {
    range: Range<usize>,
    shape: Shape,
}

struct Layout {
    arch: String,
    properties: HashMap<String, u64>,
    slots: BTreeMap<String, Slot>,
    samples: usize,
    /// Indices of the tasks that this layout feeds.
    tasks: Vec<usize>,
    used: bool,
}

struct Task {
    output: Output,
    formula: Option<Formula>,
    inputs: BTreeSet<String>,
    /// Jobs whose filters overlap may count one launch twice. Such tasks share this number.
    rivals: Option<usize>,
}

/// Evaluates the launches of all passes of one run, and yields each output once for each launch.
///
/// `K` identifies a launch and is the same in every pass. Nothing is kept for a launch unless a
/// metric is split over passes, or several jobs ask for the same name.
pub struct Evaluator<K> {
    tasks: Vec<Task>,
    /// With no selection, every counter found is an output.
    takes_all: bool,
    rotates: bool,
    layouts: Vec<Layout>,
    waiting: HashMap<(K, usize), HashMap<String, Array>>,
    yielded: HashSet<(K, usize)>,
    /// Launches by architecture and counter.
    zeros: BTreeMap<(String, &'static str), u64>,
    malformed: u64,
}

impl Task {
    fn new(output: Output, rivals: Option<usize>) -> Self {
        let formula = output
            .formula
            .as_ref()
            .and_then(|text| text.parse::<Formula>().ok());
        let names = match &formula {
            Some(formula) => formula.names(),
            None if output.is_metric() => Vec::new(),
            None => vec![output.name.as_str()],
        };
        let counters = names.into_iter().filter(|name| !CONSTANTS.contains(name));
        let inputs = counters.map(String::from).collect();
        Self {
            output,
            formula,
            inputs,
            rivals,
        }
    }
}

impl<K: Hash + Eq + Clone> Evaluator<K> {
    pub fn new(selection: &Selection) -> Self {
        let task = |output: &Output| {
            let same = |other: &Output| other.name == output.name && other.arch == output.arch;
            let first = selection.outputs().position(same);
            let repeated = selection.outputs().filter(|other| same(other)).count() > 1;
            Task::new(output.clone(), first.filter(|_| repeated))
        };
        Self {
            tasks: selection.outputs().map(task).collect(),
            takes_all: selection.outputs.is_empty(),
            rotates: selection.rotates,
            layouts: Vec::new(),
            waiting: HashMap::new(),
            yielded: HashSet::new(),
            zeros: BTreeMap::new(),
            malformed: 0,
        }
    }

    /// Prepares for launches of a pass and a group, both from 0, whose samples are laid out as `columns`.
    pub fn layout(
        &mut self,
        (pass, group): (u32, u32),
        arch: &str,
        properties: &[(String, u64)],
        columns: impl IntoIterator<Item = Column>,
    ) -> LayoutId {
        let mut layout = Layout {
            arch: arch.into(),
            properties: properties.iter().cloned().collect(),
            slots: BTreeMap::new(),
            samples: 0,
            tasks: Vec::new(),
            used: false,
        };
        columns.into_iter().for_each(|column| layout.push(column));
        if self.takes_all {
            self.take_all(&layout);
        }
        let fed = |task: &Task| {
            let Output {
                passes,
                groups,
                split,
                ..
            } = &task.output;
            let complete = task
                .inputs
                .iter()
                .all(|name| layout.slots.contains_key(name));
            task.output.arch == arch
                && (self.takes_all || passes.contains(&pass))
                && (groups.is_empty() || groups.contains(&group))
                && (complete || *split)
        };
        layout.tasks = (0..self.tasks.len())
            .filter(|&i| fed(&self.tasks[i]))
            .collect();
        self.layouts.push(layout);
        LayoutId(self.layouts.len() - 1)
    }

    fn take_all(&mut self, layout: &Layout) {
        let catalogue = Catalogue::new(&layout.arch);
        for name in layout.slots.keys() {
            let resolved = catalogue.as_ref().and_then(|c| c.resolve(name).ok());
            let output = Output {
                name: name.clone(),
                arch: layout.arch.clone(),
                clock: resolved.as_ref().is_some_and(Resolved::is_clock),
                ..Output::default()
            };
            if self.tasks.iter().all(|task| task.output != output) {
                self.tasks.push(Task::new(output, None));
            }
        }
    }

    /// As [`Self::evaluate`], for a stretch of time. The device may have been idle, so zeros are true.
    pub fn evaluate_stretch(
        &mut self,
        layout: LayoutId,
        key: &K,
        samples: &[u64],
        duration_ns: u64,
    ) -> Vec<(&Output, Value)> {
        self.outputs_of(layout, key, samples, Some(duration_ns), &[])
    }

    /// The outputs that this launch completes, in the order asked for.
    pub fn evaluate(
        &mut self,
        layout: LayoutId,
        launch: &K,
        samples: &[u64],
        duration_ns: Option<u64>,
    ) -> Vec<(&Output, Value)> {
        self.outputs_of(layout, launch, samples, duration_ns, &NEVER_ZERO)
    }

    fn outputs_of(
        &mut self,
        layout: LayoutId,
        launch: &K,
        samples: &[u64],
        duration_ns: Option<u64>,
        never_zero: &[&'static str],
    ) -> Vec<(&Output, Value)> {
        let layout = &mut self.layouts[layout.0];
        if samples.len() != layout.samples {
            self.malformed += 1;
            return Vec::new();
        }
        layout.used = true;
        let layout = &*layout;
        for &name in never_zero {
            let is_zero = |slot: &Slot| samples[slot.range.clone()].iter().all(|&s| s == 0);
            if layout.slots.get(name).is_some_and(is_zero) {
                *self.zeros.entry((layout.arch.clone(), name)).or_default() += 1;
            }
        }
        let measured = |name: &str| match layout.slots.get(name) {
            Some(slot) => Some(Array::new(slot.shape, &samples[slot.range.clone()])),
            None if name == DURATION => Some(Array::scalar(duration_ns? as f64)),
            None => Some(Array::scalar(*layout.properties.get(name)? as f64)),
        };
        let mut values = Vec::with_capacity(layout.tasks.len());
        for &index in &layout.tasks {
            let task = &self.tasks[index];
            let value = match &task.formula {
                None if task.output.is_metric() => Value::Undefined,
                None => layout
                    .slots
                    .get(&task.output.name)
                    .map_or(Value::Undefined, |slot| {
                        Value::Count(slot.total(samples, task.output.clock))
                    }),
                Some(formula) if !task.output.split => real(formula.evaluate(&measured)),
                Some(formula) => {
                    let key = (launch.clone(), index);
                    let mut gathered = self.waiting.remove(&key).unwrap_or_default();
                    gathered.extend(
                        task.inputs
                            .iter()
                            .filter_map(|n| Some((n.clone(), measured(n)?))),
                    );
                    if gathered.len() < task.inputs.len() {
                        self.waiting.insert(key, gathered);
                        continue;
                    }
                    real(formula.evaluate(&|n| gathered.get(n).cloned().or_else(|| measured(n))))
                }
            };
            if task
                .rivals
                .is_none_or(|rivals| self.yielded.insert((launch.clone(), rivals)))
            {
                values.push((&task.output, value));
            }
        }
        values
    }

    /// What was wrong with the launches seen so far.
    pub fn warnings(&self) -> Vec<String> {
        let zeros = self.zeros.iter().map(|((arch, name), launches)| {
            let cause = match Family::of(arch).is_some_and(Family::needs_stable_power) {
                true => "This GPU counts only at a stable power level",
                false => "Another profiler may hold the counters",
            };
            format!(
                "{name} was 0 in {launches} launch(es) on {arch}, which is impossible: do not \
                 trust their counters. {cause}; `wavemeter doctor` shows what to do."
            )
        });
        let mut unmatched = BTreeMap::<&str, u64>::new();
        for (_, task) in self.waiting.keys() {
            *unmatched.entry(&self.tasks[*task].output.name).or_default() += 1;
        }
        let unmatched = unmatched.into_iter().map(|(name, launches)| {
            format!("{name} has no value for {launches} launch(es) that some pass did not count.")
        });
        let malformed = (self.malformed > 0).then(|| {
            format!(
                "The samples of {} launch(es) do not match their layout and were left out.",
                self.malformed
            )
        });
        zeros
            .chain(unmatched)
            .chain(self.left_out())
            .chain(malformed)
            .collect()
    }

    /// The names that no launch gave a value, although their architecture did count others.
    fn left_out(&self) -> Option<String> {
        let used = || self.layouts.iter().filter(|layout| layout.used);
        let expected = self.tasks.iter().map(|task| &task.output);
        let expected = expected.filter(|output| used().any(|layout| layout.arch == output.arch));
        let mut names: BTreeSet<&str> = expected.map(|output| output.name.as_str()).collect();
        for &task in used().flat_map(|layout| &layout.tasks) {
            names.remove(self.tasks[task].output.name.as_str());
        }
        let cause = match self.rotates {
            true => "no kernel was launched often enough to collect every group of counters",
            false => "their pass did not run, or no launch passed its filter",
        };
        let names: Vec<_> = names.into_iter().collect();
        (!names.is_empty()).then(|| format!("No value for {}: {cause}.", names.join(", ")))
    }
}

fn real(result: Option<Array>) -> Value {
    result
        .and_then(|array| array.total())
        .map_or(Value::Undefined, Value::Real)
}

impl Layout {
    fn push(&mut self, column: Column) {
        let (instances, each) = (
            column.instances as usize,
            column.samples_per_instance as usize,
        );
        let range = self.samples..self.samples.saturating_add(instances * each);
        self.samples = range.end;
        if !range.is_empty() {
            let shape = self.shape(instances, each);
            self.slots.insert(column.name, Slot { range, shape });
        }
    }

    /// Samples come by XCC, engine, array and WGP, as far down as the block is replicated.
    /// Their number tells how far that is.
    fn shape(&self, instances: usize, mut samples: usize) -> Shape {
        let property = |name| self.properties.get(name).map_or(1, |&n| n.max(1) as usize);
        let (xccs, arrays) = (property("num_xcc"), property("simd_arrays_per_engine"));
        let engines = property("array_count") / arrays / xccs;
        let mut shape = [instances, 1, 1, 1, 1];
        for (axis, extent) in [(1, xccs), (2, engines), (3, arrays)] {
            if samples.is_multiple_of(extent) {
                (shape[axis], samples) = (extent, samples / extent);
            }
        }
        shape[4] = samples;
        shape
    }
}

impl Slot {
    /// In integers, so that counts stay exact.
    fn total(&self, samples: &[u64], is_clock: bool) -> u64 {
        let sum = |values: &mut dyn Iterator<Item = u64>| values.fold(0, u64::saturating_add);
        let samples = &samples[self.range.clone()];
        let instances = samples.chunks(samples.len() / self.shape[0]);
        sum(&mut instances.map(|instance| {
            let xccs = instance.chunks(instance.len() / self.shape[1]);
            let mut xccs = xccs.map(|xcc| sum(&mut xcc.iter().copied()));
            if is_clock {
                xccs.max().unwrap_or(0)
            } else {
                sum(&mut xccs)
            }
        }))
    }
}
