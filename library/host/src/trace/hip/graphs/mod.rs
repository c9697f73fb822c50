//! What a graph's kernels and copies were captured with.
//!
//! Their records have nothing but names and times. So when a graph is instantiated we ask HIP for
//! its nodes, and add the call sites and the copies that we saw being captured. `launches` matches
//! each launch's records to that plan.

mod calls;
mod launches;
mod plan;

pub use plan::{Plan, Schedule, Work};

use super::arguments::{Arguments, CopyRequest};
use super::{HipTracer, call, runtime};
use plan::Node;
use rustc_hash::FxHashMap;
use std::ffi::c_int;
use std::sync::Arc;
use wavemeter_locks::{Mutex, rank};
use wavemeter_recording::SiteId;

/// `hipGraphNodeType`.
const KERNEL: c_int = 0;
const COPY: c_int = 1;
const FILL: c_int = 2;
const CHILD: c_int = 4;
const ALLOCATE: c_int = 10;
const FREE: c_int = 11;
const SYMBOL_COPIES: [c_int; 2] = [12, 13];

/// What HIP cannot tell of a node. It gives no parameters for most copies.
#[derive(Clone, Copy)]
pub struct Captured {
    pub graph: usize,
    pub site: SiteId,
    pub copy: Option<CopyRequest>,
}

#[derive(Default)]
struct Known {
    nodes: FxHashMap<usize, Captured>,
    /// By `hipGraphExec_t`.
    plans: FxHashMap<usize, Arc<Plan>>,
}

#[derive(Default)]
pub struct Graphs {
    known: Mutex<rank::HipGraphs, Known>,
    in_flight: Mutex<rank::HipGraphLaunches, launches::InFlight>,
}

impl Graphs {
    /// A captured call that adds no node sees the one before it again, which keeps its own site.
    pub fn add_node(&self, node: usize, captured: Captured, is_new: bool) {
        let nodes = &mut self.known.lock().nodes;
        if is_new || nodes.get(&node).is_none_or(|it| it.graph != captured.graph) {
            nodes.insert(node, captured);
        }
    }

    pub fn set_copy(&self, node: usize, copy: Option<CopyRequest>) {
        if let Some(captured) = self.known.lock().nodes.get_mut(&node) {
            captured.copy = copy;
        }
    }

    pub fn forget_graph(&self, graph: usize) {
        (self.known.lock().nodes).retain(|_, captured| captured.graph != graph);
    }

    pub fn plan(&self, executable: usize) -> Option<Arc<Plan>> {
        self.known.lock().plans.get(&executable).cloned()
    }

    pub fn forget_plan(&self, executable: usize) {
        self.known.lock().plans.remove(&executable);
    }

    /// Launches that are in flight keep the plan as it was.
    pub fn change_node(&self, executable: usize, node: usize, change: impl FnOnce(&mut Node)) {
        if let Some(plan) = self.known.lock().plans.get_mut(&executable) {
            Arc::make_mut(plan).change(node, change);
        }
    }
}

impl HipTracer {
    /// `executable` has just been made from `graph` or, with `is_update`, given its parameters.
    pub fn plan_graph(&self, executable: usize, graph: usize, is_update: bool) {
        let mut nodes = Vec::new();
        let read = call::hidden(|| self.read_graph(graph, &[], SiteId::default(), &mut nodes));
        let plans = &mut self.graphs.known.lock().plans;
        let earlier = plans.remove(&executable).filter(|_| is_update);
        if read.is_some() {
            plans.insert(executable, Arc::new(Plan::new(nodes, earlier.as_deref())));
        }
    }

    /// Appends the graph's nodes, each after those that it depends on. A child graph's come in its
    /// place, and `outer` is what they all depend on.
    fn read_graph(
        &self,
        graph: usize,
        outer: &[usize],
        outer_site: SiteId,
        nodes: &mut Vec<Node>,
    ) -> Option<()> {
        let api = runtime()?.graphs.as_ref()?;
        let mut places = FxHashMap::<usize, usize>::default();
        for (handle, dependencies) in plan::in_order(&api.nodes(graph)?, &api.edges(graph)?) {
            let captured = self.graphs.known.lock().nodes.get(&handle).copied();
            let captured = captured.filter(|captured| captured.graph == graph);
            let site = captured.map_or(outer_site, |captured| captured.site);
            let mut after = Vec::from_iter(dependencies.iter().map(|node| places[node]));
            if after.is_empty() {
                after.extend(outer);
            }
            let work = match api.node_type(handle)? {
                KERNEL => api.parameters(api.kernel, handle, |it| self.kernel_work(it))?,
                FILL => api.parameters(api.fill, handle, |it| Work::Fill(Some(it.fill_bytes())))?,
                ALLOCATE => api.parameters(api.allocation, handle, |it| {
                    let (address, bytes, device) = it.graph_allocation();
                    Work::Allocate(address, bytes, device)
                })?,
                FREE => api.parameters(api.free, handle, |it| Work::Free(it.first()))?,
                CHILD => {
                    let (child, first) = (
                        api.parameters(api.child, handle, Arguments::first)?,
                        nodes.len(),
                    );
                    self.read_graph(child, &after, site, nodes)?;
                    after.extend(first..nodes.len());
                    Work::Child
                }
                kind if kind == COPY || SYMBOL_COPIES.contains(&kind) => {
                    Work::Copy(captured.and_then(|it| it.copy).unwrap_or_default())
                }
                _ => Work::Other,
            };
            places.insert(handle, nodes.len());
            nodes.push(Node {
                handle,
                after,
                work,
                site,
                is_enabled: true,
            });
        }
        Some(())
    }

    /// From a `hipKernelNodeParams` that the runtime has accepted.
    pub fn kernel_work(&self, parameters: Arguments) -> Work {
        let (function, geometry, dynamic_lds_bytes) = parameters.kernel_node();
        // It is a stub, unless it is a function that we saw the program get.
        let kernel = self.kernel(function, !self.programs.has(function.addr()));
        if let (Some(kernel), Some(runtime)) = (kernel, runtime())
            && runtime.layout().is_some_and(|it| it.demangles_graphs)
        {
            (self.ledger.ids).add_spelling(kernel.name, |symbol| runtime.demangled(symbol));
        }
        Work::Kernel {
            kernel,
            geometry,
            dynamic_lds_bytes,
        }
    }
}

/// Whether the plan alone says what a launch runs, and on which queue.
pub fn can_be_counted(schedule: &Schedule) -> bool {
    let is_known = |group: &plan::Group| match group.common.kernel {
        Some(kernel) => kernel.has_run(),
        None => group.commands.iter().all(|it| it.bytes.is_some()),
    };
    schedule.is_chain && schedule.is_whole && schedule.groups.values().all(is_known)
}
