//! Matches the records of a graph launch to the graph's nodes.
//!
//! They are kept until the launch is over, since branches are reported in any order, and since
//! some releases give the right times to the wrong kernels. Until then the recording has one
//! command, `hipGraphLaunch`, in their place.

use super::Graphs;
use super::plan::{Likeness, Plan, Planned, Schedule};
use crate::trace::hip::ids::Name;
use crate::trace::hip::ledger::Finished;
use crate::trace::hip::pending::Key;
use crate::trace::hip::streams::{HardwareQueue, Stream};
use crate::trace::hip::{HipTracer, runtime};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use wavemeter_activity::{Kind, Op, Record};
use wavemeter_recording::{Command, Edge, HostTime, Shape, Slot};

pub type InFlight = FxHashMap<Key, GraphLaunch>;

pub struct GraphLaunch {
    /// `None` for a graph that we did not see being made, and for a launch on several devices.
    plan: Option<Arc<Plan>>,
    stream: Arc<Stream>,
    /// What all its commands share. `returned` is 0 until then.
    origin: Command,
    edges: Vec<Edge>,
    placeholder: Slot,
    reports: Vec<Report>,
    /// How many there were at the last look.
    seen: Option<usize>,
}

#[derive(Clone, Copy)]
struct Report {
    kind: Kind,
    name: Option<&'static Name>,
    bytes: Option<u64>,
    /// `None` if it may be another kernel's.
    times: Option<[u64; 2]>,
    queue: HardwareQueue,
}

impl Report {
    fn likeness(&self) -> Likeness {
        match self.name {
            Some(name) => Likeness::of(name),
            None if self.kind == Kind::FILL_BUFFER => Likeness::Fill,
            None => Likeness::Copy,
        }
    }
}

impl Graphs {
    pub fn begin_launch(
        &self,
        key: Key,
        (plan, stream): (Option<Arc<Plan>>, Arc<Stream>),
        (origin, edges): (Command, Vec<Edge>),
        placeholder: Slot,
    ) {
        let launch = GraphLaunch {
            plan,
            stream,
            origin,
            edges,
            placeholder,
            reports: Vec::new(),
            seen: None,
        };
        self.in_flight.lock().insert(key, launch);
    }

    /// Nothing is expected of a launch that failed, although a part of it may run.
    pub fn end_call(&self, key: Key, returned: HostTime, failed: bool) {
        if let Some(launch) = self.in_flight.lock().get_mut(&key) {
            launch.origin.returned = returned;
            launch.plan.take_if(|_| failed);
        }
    }

    pub fn are_in_flight(&self) -> bool {
        !self.in_flight.lock().is_empty()
    }
}

impl GraphLaunch {
    fn has_all(&self) -> bool {
        let schedule = self.plan.as_deref().map(Plan::schedule);
        schedule.is_some_and(|it| self.reports.len() >= it.commands.max(1))
    }

    fn has_run(&self) -> bool {
        self.origin.returned.0 != 0 && self.stream.batch.has_reported(self.origin.correlation)
    }

    /// Branches run on streams of HIP's own, whose batches the launch need not end.
    fn may_have_branches(&self) -> bool {
        self.plan.as_ref().is_none_or(|it| !it.schedule().is_chain)
    }

    /// `is_delivered` says that no record is on its way.
    fn is_over(&mut self, is_delivered: bool) -> bool {
        let count = self.reports.len();
        let is_quiet = self.seen.replace(count) == Some(count) || is_delivered;
        self.origin.returned.0 != 0
            && is_quiet
            && (self.has_all() || self.has_run() && !self.may_have_branches())
    }
}

impl HipTracer {
    pub fn add_graph_record(&self, key: Key, record: &Record<'_>) {
        let name = record.kernel_name().map(|text| self.ledger.ids.name(text));
        // Barriers between its branches have no name, whichever operation they are reported as.
        if name.is_some() || record.operation() == Some(Op::Copy) {
            let report = Report {
                kind: record.kind,
                name,
                bytes: record.bytes().filter(|bytes| *bytes != 0),
                times: Some([record.begin_ns, record.end_ns]),
                queue: (record.device_id, record.queue_id),
            };
            let mut in_flight = self.graphs.in_flight.lock();
            in_flight
                .entry(key)
                .and_modify(|it| it.reports.push(report));
        }
    }

    /// Records the launches that are over. `is_delivered` says that no record is on its way.
    pub fn settle_graphs(&self, is_delivered: bool) {
        self.settle_where(|launch| launch.is_over(is_delivered));
    }

    /// Ends the batches of the branches that have run and were not reported.
    pub fn collect_branches(&self) {
        let (now, mut devices) = (HostTime::now(), Vec::new());
        for launch in self.graphs.in_flight.lock().values() {
            let is_due = launch.has_run() && launch.may_have_branches() && !launch.has_all();
            let ordinal = launch.stream.device.ordinal;
            devices.extend((is_due && !devices.contains(&ordinal)).then_some(ordinal));
        }
        for ordinal in devices {
            if self.end_all_batches_if_idle(ordinal) {
                self.settle_where(|launch| {
                    let returned = launch.origin.returned;
                    launch.stream.device.ordinal == ordinal && returned.0 != 0 && returned < now
                });
            }
        }
    }

    /// The GPU is idle, and has reported all that was launched before `time`.
    pub fn settle_all_graphs(&self, time: HostTime) {
        self.settle_where(|launch| launch.origin.returned.0 != 0 && launch.origin.enqueued < time);
    }

    fn settle_where(&self, mut is_over: impl FnMut(&mut GraphLaunch) -> bool) {
        let mut in_flight = self.graphs.in_flight.lock();
        let mut over = Vec::from_iter(in_flight.extract_if(|_, launch| is_over(launch)));
        drop(in_flight);
        over.sort_by_key(|(_, launch)| launch.origin.correlation);
        over.into_iter().for_each(|(_, launch)| self.settle(launch));
    }

    fn settle(&self, mut launch: GraphLaunch) {
        let unknown = Schedule::default();
        let schedule = launch.plan.as_deref().map_or(&unknown, Plan::schedule);
        let mut counts = FxHashMap::<Likeness, [usize; 2]>::default();
        for report in &launch.reports {
            counts.entry(report.likeness()).or_default()[0] += 1;
        }
        // A copy or a fill can be empty, or take several kernels, so only kernels are missed.
        let kernels = schedule
            .groups
            .iter()
            .filter(|(_, it)| it.common.kernel.is_some());
        let missing = Vec::from_iter(kernels.flat_map(|(likeness, group)| {
            let reported = counts.get(likeness).map_or(0, |[count, _]| *count);
            let planned = group.commands.iter().skip(reported);
            planned.map(move |it| if reported == 0 { it } else { &group.common })
        }));
        self.correct_times(&mut launch.reports, schedule, !missing.is_empty());
        let is_timed = launch.reports.iter().all(|report| report.times.is_some());
        if is_timed {
            launch.reports.sort_by_key(|report| report.times);
        }

        let mut queues = Vec::new();
        let mut write = |planned: Planned, times, queue: Option<HardwareQueue>| {
            let ids = &self.ledger.ids;
            let origin = launch.origin.shape;
            let shape = Shape {
                queue: queue.map_or(origin.queue, |queue| ids.queue(queue)),
                site: [planned.shape.site, origin.site][usize::from(planned.shape.site.0 == 0)],
                period: origin.period,
                ..planned.shape
            };
            let is_first = !queues.contains(&shape.queue);
            queues.extend(is_first.then_some(shape.queue));
            let finished = Finished {
                command: Command {
                    shape,
                    bytes: planned.bytes,
                    ..launch.origin
                },
                name: planned.kernel.map(|kernel| kernel.name),
                times,
                queue: queue.unwrap_or_default(),
            };
            (self.ledger).add_finished(&finished, if is_first { &launch.edges } else { &[] });
        };
        for report in &launch.reports {
            let likeness = report.likeness();
            let [reported, used] = counts.entry(likeness).or_default();
            let planned = match schedule.groups.get(&likeness) {
                Some(it) if it.is_ordered && it.commands.len() == *reported => {
                    Some(it.commands[*used])
                }
                Some(it) if it.commands.len() == *reported => Some(it.common),
                // Which copies are whole is not known, nor then their sizes.
                group => group.map(|it| Planned {
                    bytes: None,
                    ..it.common
                }),
            };
            *used += 1;
            let planned = self.complete_plan(planned, report);
            if let (Some(kernel), Some([start, end])) = (planned.kernel, report.times) {
                kernel.learn(end.saturating_sub(start));
            }
            write(planned, report.times, Some(report.queue));
        }
        let queue = launch.reports.first().map(|report| report.queue);
        missing.into_iter().for_each(|it| write(*it, None, queue));

        if let Some(queue) = queue.filter(|_| schedule.is_chain) {
            self.ledger.learn_queue(&launch.stream, queue);
        }
        launch.stream.batch.report(launch.origin.correlation);
        self.ledger.cancel(launch.placeholder);
    }

    /// Adds what the record knows and the plan does not.
    fn complete_plan(&self, planned: Option<Planned>, report: &Report) -> Planned {
        let mut planned = planned.unwrap_or_else(|| {
            let name = report
                .name
                .filter(|_| matches!(report.likeness(), Likeness::Kernel(_)));
            let kernel = name.map(|name| self.ledger.ids.only_kernel(name));
            let shape = Shape {
                kind: match report.likeness() {
                    Likeness::Kernel(_) => Kind::KERNEL,
                    Likeness::Copy => Kind::COPY_BUFFER,
                    Likeness::Fill => Kind::FILL_BUFFER,
                },
                name: name.map(|name| name.id).unwrap_or_default(),
                program: kernel.map_or(0, |kernel| kernel.program),
                ..Shape::default()
            };
            Planned {
                shape,
                bytes: None,
                kernel,
            }
        });
        if report.name.is_none() && planned.bytes.is_none() {
            planned.bytes = report.bytes;
            if planned.shape.kind == Kind::COPY_BUFFER {
                planned.shape.kind = report.kind;
            }
        }
        planned
    }

    /// HIP 7 keeps a launch's names and times in two lists, and pairs them by position.
    fn correct_times(&self, reports: &mut [Report], schedule: &Schedule, lacks_kernels: bool) {
        let Some(layout) = runtime().and_then(|runtime| runtime.layout()) else {
            return;
        };
        let mut paired = Vec::from_iter(reports.iter_mut().filter(|it| it.kind == Kind::TASK));
        if lacks_kernels {
            self.session.warn(
                "HIP did not report all the kernels of a graph. They are counted, but their times \
                 are unknown. HIP 7.2 does this to a graph with kernels on both sides of a host \
                 function: launch those outside the graph to have them timed.",
            );
        } else if !layout.shuffles_graph_times || paired.len() < 2 {
            return;
        } else if schedule.is_chain && schedule.is_whole {
            // The names are in the order of the nodes, and those ran one after the other.
            let mut runs = Vec::from_iter(paired.iter().map(|it| (it.times, it.queue)));
            runs.sort();
            (paired.iter_mut().zip(runs)).for_each(|(it, run)| (it.times, it.queue) = run);
            return;
        } else {
            self.session.warn(
                "HIP 7.3 to 7.15 can give the kernels of a graph with branches each other's times, \
                 so those are unknown. ROCm 10.1 fixes this.",
            );
        }
        if layout.demangles_graphs {
            paired.iter_mut().for_each(|report| report.times = None);
        }
    }
}
