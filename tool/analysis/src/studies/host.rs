//! Adds the samples up by stack, and puts the result into the report.

use super::Study;
use crate::host::functions;
use crate::host::ranks::RankFunctions;
use crate::host::{Blame, HostStack, Stack, State};
use crate::report::Time;
use crate::{Context, Event, Report, Run, Span};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Some tens of samples.
const ENOUGH_NS: f64 = 100e6;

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
