//! The host's samples over time, from which the page draws a flame graph of any interval.

use super::cut::{Cut, Numbering};
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::json;
use std::cmp::Reverse;
use wavemeter_analysis::course::{StackTime, StackTimes};
use wavemeter_analysis::host::HostFrame;
use wavemeter_analysis::{Context, HostSample, Report};

/// The stacks that come after so many nodes keep only the outer frames that they share with others.
const NODES: usize = 10_000;
const NAME_BYTES: usize = 500_000;

#[derive(Default)]
pub struct Flame(StackTimes);

/// `Flame` in `page/script/types.d.ts`.
#[derive(Serialize)]
pub struct FlameData {
    names: Cut,
    nodes: Vec<u64>,
    states: Vec<String>,
    all: Vec<u64>,
    idle: Vec<u64>,
    resolution: u64,
}

/// Python's tracebacks leave these frames out too. There are five for each nested import.
fn is_import_machinery(frame: &HostFrame) -> bool {
    (frame.file.as_ref()).is_some_and(|file| file.starts_with("<frozen importlib"))
}

impl Flame {
    pub fn add(&mut self, context: Context, sample: &HostSample) {
        let stack = &context.index.stacks[sample.stack];
        let is_main = sample.thread == context.source.file.process.pid;
        if stack.kernel.is_none() && (is_main || stack.is_programs(sample.state)) {
            self.0.add(StackTime {
                stack: (sample.stack, sample.state),
                span: sample.span(),
                ns: sample.ns,
            });
        }
    }

    pub fn finish(self, report: &Report, origin: u64) -> Option<FlameData> {
        // As in JSON's `idle_ns`, the time within a call is not the program's own.
        let mut idle = report.course.held_back.clone();
        (idle.all).retain(|it| !report.index.stacks[it.stack.0].is_in_call);
        let (all, idle) = (&self.0, &idle);
        let mut weights = FxHashMap::<usize, u64>::default();
        for time in all.all.iter().chain(&idle.all) {
            let weight = weights.entry(time.stack.0).or_default();
            *weight = weight.saturating_add(time.ns);
        }
        let mut stacks = Vec::from_iter(weights);
        stacks.sort_by_key(|(stack, ns)| (Reverse(*ns), *stack));

        // The root is node 0, and each other is a parent and a name.
        let (mut names, mut nodes) = (Numbering::default(), Vec::new());
        let mut children = FxHashMap::default();
        let mut leaf = |stack: usize| {
            let mut node = 0;
            let frames = report.index.stacks[stack].frames.iter().rev();
            for frame in frames.filter(|it| !is_import_machinery(it)) {
                let key = (node, frame);
                if nodes.len() == 2 * NODES && !children.contains_key(&key) {
                    break;
                }
                node = *children.entry(key).or_insert_with(|| {
                    nodes.extend([node as u64, names.of(frame)]);
                    nodes.len() / 2
                });
            }
            (stack, node)
        };
        let leaves = FxHashMap::from_iter(stacks.iter().map(|(stack, _)| leaf(*stack)));

        let (mut states, mut resolution) =
            (Numbering::default(), all.merged_ns.max(idle.merged_ns));
        let [all, idle] = [all, idle].map(|times| {
            let mut by_node = StackTimes::default();
            for time in &times.all {
                let stack = (leaves[&time.stack.0], time.stack.1);
                by_node.add(StackTime { stack, ..*time });
            }
            by_node.thin_out();
            resolution = resolution.max(by_node.merged_ns);
            Vec::from_iter(
                by_node
                    .all
                    .iter()
                    .flat_map(|StackTime { stack, span, ns }| {
                        let [start, end] =
                            [span.start, span.end].map(|it| it.saturating_sub(origin) / 1000);
                        [
                            stack.0 as u64,
                            states.of(stack.1),
                            start,
                            end - start,
                            ns / 1000,
                        ]
                    }),
            )
        });
        (!all.is_empty()).then(|| FlameData {
            names: Cut::first(names.all.iter().map(|it| json!(it.to_string())), NAME_BYTES),
            nodes,
            states: states.all.iter().map(|it| it.name()).collect(),
            all,
            idle,
            resolution,
        })
    }
}
