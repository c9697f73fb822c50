//! Adds the samples up by stack, and puts the result into the report.

use super::functions::{self, HostFunction, KernelFunction};
use super::ranks::RankFunctions;
use super::{Blame, HeldBack, HostFrame, Stack, State};
use crate::model::Time;
use crate::studies::Study;
use crate::{Context, Event, Report, Run, Span};
use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

/// JSON has so many stacks that held a device back, and as many others.
const LISTED_STACKS: usize = 200;

/// Some tens of samples.
const ENOUGH_NS: f64 = 100e6;

#[derive(Debug, Default, Serialize)]
pub struct Host {
    /// The longest `idle_ns` first, and then the longest `busy_ns`.
    #[serde(rename = "host_stacks", serialize_with = "largest")]
    pub stacks: Vec<HostStack>,
    /// The largest first.
    #[serde(rename = "host_functions")]
    pub functions: Vec<HostFunction>,
    /// Where the kernels of a CPU device spend their time, by the kernel's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub kernel_functions: BTreeMap<String, Vec<KernelFunction>>,
    /// How long the threads that held a device back, and a CPU device's, waited for a core. It is
    /// the mean over the CPU device's threads.
    pub descheduled_ns: u64,
    #[serde(skip)]
    pub(crate) ranks: RankFunctions,
    /// The dependency model leaves this for [`HostSamples`].
    #[serde(skip)]
    pub(crate) held_back: HeldBack,
}

#[derive(Clone, Debug, Serialize)]
pub struct HostStack {
    pub frames: Arc<[Arc<HostFrame>]>,
    pub state: State,
    /// The time for which it held an idle device back.
    pub idle_ns: u64,
    /// The rest of its time.
    pub busy_ns: u64,
}

/// The stacks that are left out count as one without frames, for each state.
fn largest<S: Serializer>(stacks: &[HostStack], serializer: S) -> Result<S::Ok, S::Error> {
    let idle = stacks
        .partition_point(|it| it.idle_ns > 0)
        .min(LISTED_STACKS);
    let (first, mut rest) = (&stacks[..idle], stacks[idle..].to_vec());
    rest.sort_by_key(|it| Reverse(it.busy_ns));
    let mut others = BTreeMap::<State, HostStack>::new();
    for stack in rest.split_off(rest.len().min(LISTED_STACKS)) {
        let add = |sum: &mut HostStack| {
            sum.idle_ns = sum.idle_ns.saturating_add(stack.idle_ns);
            sum.busy_ns = sum.busy_ns.saturating_add(stack.busy_ns);
        };
        let frames = Arc::default();
        others
            .entry(stack.state)
            .and_modify(add)
            .or_insert(HostStack { frames, ..stack });
    }
    serializer.collect_seq(first.iter().chain(&rest).chain(others.values()))
}

pub struct HostSamples {
    window: Span,
    ranks: RankFunctions,
    /// With whether a main thread was seen there.
    totals: FxHashMap<(usize, State), (u64, bool)>,
}

impl HostSamples {
    pub fn new(run: &Run) -> Self {
        Self {
            window: run.window(),
            ranks: RankFunctions::default(),
            totals: FxHashMap::default(),
        }
    }
}

impl Study for HostSamples {
    fn event(&mut self, context: Context, event: Event) {
        if let Event::HostSample(sample) = event {
            let span = sample.span();
            let part = span
                .end
                .min(self.window.end)
                .saturating_sub(span.start.max(self.window.start));
            let (total, is_main) = self.totals.entry((sample.stack, sample.state)).or_default();
            *total = total.saturating_add(sample.share(part));
            *is_main |= sample.thread == context.source.file.process.pid;
            let stack = &context.index.stacks[sample.stack];
            if context.source.file.rank().is_some()
                && sample.thread == context.source.file.process.pid
                && !(stack.is_in_call || stack.is_mpi())
                && let Some(own) = stack.own_frame()
            {
                self.ranks.add(&stack.frames[own], sample.share(part));
            }
        }
        if let (Event::End, Some(rank)) = (event, context.source.file.rank()) {
            self.ranks.end_process(rank);
        }
    }

    fn finish(self: Box<Self>, report: &mut Report) {
        let (all, host) = (&report.index.stacks, &mut report.host);
        let mut totals = Vec::from_iter(self.totals);
        totals.sort_unstable();
        let held_back = std::mem::take(&mut host.held_back).0;
        let (mut kernels, mut blamed) = (BTreeMap::<&str, Vec<_>>::new(), Vec::new());
        // Without a core, and with one.
        let mut kernel_ns = [0.0; 2];
        for ((position, state), (ns, is_main)) in totals {
            let stack = &all[position];
            if let Some(kernel) = &stack.kernel {
                if state == State::Running {
                    kernels.entry(kernel).or_default().push((stack, ns));
                }
                kernel_ns[usize::from(state == State::Running)] += ns as f64;
                continue;
            }
            let mut idle_ns = 0u64;
            for blame in [Blame::OwnCode, Blame::StartingUp] {
                // Time within a call has a row of its own.
                let held = held_back.get(&(position, state, blame));
                if let Some(&ns @ 1..) = held.filter(|_| !stack.is_in_call) {
                    idle_ns = idle_ns.saturating_add(ns);
                    blamed.push((stack, state, blame, ns));
                }
            }
            if ns > 0 && (is_main || stack.is_programs(state) || idle_ns > 0) {
                host.stacks.push(HostStack {
                    frames: stack.frames.clone(),
                    state,
                    idle_ns,
                    busy_ns: ns.saturating_sub(idle_ns),
                });
            }
        }
        (host.stacks).sort_by_key(|it| Reverse((it.idle_ns, it.busy_ns)));
        host.ranks = self.ranks;
        let mut descheduled_ns = 0.0;
        if let Some(time) = &report.time {
            fit(&mut blamed, time);
            let waited = blamed.iter().filter(|it| it.1 == State::Descheduled);
            descheduled_ns = waited.map(|it| it.3 as f64).sum::<f64>()
                + time.device_busy_ns as f64 * kernel_ns[0]
                    / (kernel_ns[0] + kernel_ns[1]).max(1.0);
        }
        host.descheduled_ns = descheduled_ns as u64;
        host.functions = functions::of_host(&blamed);
        let kernels = kernels.into_iter();
        (host.kernel_functions)
            .extend(kernels.map(|(name, it)| (name.into(), functions::of_kernel(&it))));
    }
}

/// A row's time is measured, and its functions' only sampled, so they may not add up to more. Where
/// only some launches were timed, the samples between those stand for the whole row.
fn fit(blamed: &mut [(&Stack, State, Blame, u64)], time: &Time) {
    let idle = time.idle_ns.unwrap_or_default();
    let own_code = idle.program.saturating_sub(time.paused_ns);
    for (blame, row_ns) in [
        (Blame::OwnCode, own_code),
        (Blame::StartingUp, idle.startup),
    ] {
        let its = Vec::from_iter(
            blamed
                .iter_mut()
                .filter(|it| it.2 == blame)
                .map(|it| &mut it.3),
        );
        let sampled_ns: f64 = its.iter().map(|ns| **ns as f64).sum();
        let is_partial = time.estimated && blame == Blame::OwnCode && sampled_ns > ENOUGH_NS;
        if is_partial || sampled_ns > row_ns as f64 {
            its.into_iter()
                .for_each(|ns| *ns = (*ns as f64 * row_ns as f64 / sampled_ns) as u64);
        }
    }
}

impl Report {
    /// The functions that held an idle device back under one row of the summary, largest first.
    pub fn host_functions(&self, blame: Blame) -> Vec<&HostFunction> {
        self.host
            .functions
            .iter()
            .filter(|it| it.blame == blame)
            .collect()
    }

    /// Where a kernel of a CPU device spends its time, largest first.
    pub fn kernel_functions(&self, kernel: &str) -> &[KernelFunction] {
        self.host.kernel_functions.get(kernel).map_or(&[], |it| it)
    }
}
