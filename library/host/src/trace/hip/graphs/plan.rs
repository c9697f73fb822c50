//! The nodes of an instantiated graph, and which of them a record can stand for.

use crate::trace::hip::arguments::CopyRequest;
use crate::trace::hip::ids::{Kernel, Name};
use crate::trace::hip::reports::BATCH_NS;
use rustc_hash::FxHashMap;
use std::ffi::c_int;
use std::sync::OnceLock;
use wavemeter_activity::Kind;
use wavemeter_recording::{Geometry, Shape, SiteId};

#[derive(Clone, Copy)]
pub enum Work {
    Kernel {
        /// `None` if HIP would not name it.
        kernel: Option<&'static Kernel>,
        geometry: Geometry,
        dynamic_lds_bytes: u32,
    },
    Copy(CopyRequest),
    Fill(Option<u64>),
    /// The address, the size and the device's ordinal.
    Allocate(usize, u64, c_int),
    Free(usize),
    /// It follows the nodes of a child graph.
    Child,
    Other,
}

#[derive(Clone)]
pub struct Node {
    pub handle: usize,
    /// The positions of the nodes that it depends on, which all come before it.
    pub after: Vec<usize>,
    pub work: Work,
    pub site: SiteId,
    pub is_enabled: bool,
}

/// As much as a record says of its node.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Likeness {
    /// By the address of its [`Name`].
    Kernel(usize),
    Copy,
    Fill,
}

impl Likeness {
    pub fn of(name: &'static Name) -> Self {
        // HIP runs most of a graph's copies and fills as kernels of its own.
        match name.text.to_bytes().strip_prefix(b"__amd_rocclr_") {
            Some(own) if own.starts_with(b"copy") => Self::Copy,
            Some(own) if own.starts_with(b"fill") => Self::Fill,
            _ => Self::Kernel(std::ptr::from_ref(name).addr()),
        }
    }
}

/// A command that a launch of the graph makes. Its shape has no queue.
#[derive(Clone, Copy)]
pub struct Planned {
    pub shape: Shape,
    pub bytes: Option<u64>,
    pub kernel: Option<&'static Kernel>,
}

impl Planned {
    /// Keeps what it has in common with `other`.
    fn meet(mut self, other: &Self) -> Self {
        fn common<T: PartialEq + Default>(own: &mut T, other: T) {
            if *own != other {
                *own = T::default();
            }
        }
        let (shape, others) = (&mut self.shape, other.shape);
        common(&mut shape.geometry, others.geometry);
        common(&mut shape.dynamic_lds_bytes, others.dynamic_lds_bytes);
        common(&mut shape.program, others.program);
        common(&mut shape.site, others.site);
        common(&mut shape.ends, others.ends);
        common(&mut self.bytes, other.bytes);
        if shape.kind != others.kind {
            shape.kind = Kind::COPY_BUFFER;
        }
        self
    }
}

/// The commands that records cannot tell apart.
#[derive(Clone)]
pub struct Group {
    /// In the order in which they run, if `is_ordered`.
    pub commands: Vec<Planned>,
    pub is_ordered: bool,
    pub common: Planned,
}

/// What each launch runs.
#[derive(Clone, Default)]
pub struct Schedule {
    pub groups: FxHashMap<Likeness, Group>,
    pub commands: usize,
    /// Each node depends on the one before it.
    pub is_chain: bool,
    /// Every kernel has a name, and no node is disabled.
    pub is_whole: bool,
    pub changes_memory: bool,
}

#[derive(Clone)]
pub struct Plan {
    pub nodes: Vec<Node>,
    places: FxHashMap<usize, usize>,
    schedule: OnceLock<Schedule>,
}

impl Plan {
    /// After an update, the program still names the nodes by their `earlier` handles.
    pub fn new(mut nodes: Vec<Node>, earlier: Option<&Plan>) -> Self {
        for (node, old) in nodes
            .iter_mut()
            .zip(earlier.iter().flat_map(|it| &it.nodes))
        {
            (node.handle, node.is_enabled) = (old.handle, old.is_enabled);
        }
        Self {
            places: nodes.iter().map(|node| node.handle).zip(0..).collect(),
            nodes,
            schedule: OnceLock::new(),
        }
    }

    pub fn change(&mut self, node: usize, change: impl FnOnce(&mut Node)) {
        if let Some(&place) = self.places.get(&node) {
            change(&mut self.nodes[place]);
            self.schedule.take();
        }
    }

    pub fn schedule(&self) -> &Schedule {
        self.schedule.get_or_init(|| self.make_schedule())
    }

    fn make_schedule(&self) -> Schedule {
        let mut schedule = Schedule {
            is_chain: (1..self.nodes.len()).all(|at| self.nodes[at].after.contains(&(at - 1))),
            is_whole: true,
            ..Schedule::default()
        };
        let mut previous = FxHashMap::default();
        for (place, node) in self.nodes.iter().enumerate() {
            let is_unnamed = matches!(node.work, Work::Kernel { kernel: None, .. });
            schedule.is_whole &= node.is_enabled && !is_unnamed;
            schedule.changes_memory |= matches!(node.work, Work::Allocate(..) | Work::Free(_));
            let Some((likeness, command)) = node.command().filter(|_| node.is_enabled) else {
                continue;
            };
            let group = schedule.groups.entry(likeness).or_insert(Group {
                commands: Vec::new(),
                is_ordered: true,
                common: command,
            });
            if let Some(earlier) = previous.insert(likeness, place) {
                group.is_ordered =
                    schedule.is_chain || group.is_ordered && self.follows(place, earlier);
            }
            group.common = group.common.meet(&command);
            group.commands.push(command);
            schedule.commands += 1;
        }
        schedule
    }

    /// Whether the node at `later` depends on that at `earlier`, directly or not.
    fn follows(&self, later: usize, earlier: usize) -> bool {
        let mut is_needed = vec![false; later - earlier + 1];
        is_needed[later - earlier] = true;
        for place in (earlier + 1..=later).rev() {
            if is_needed[place - earlier] {
                let after = self.nodes[place].after.iter().filter(|at| **at >= earlier);
                after.for_each(|at| is_needed[at - earlier] = true);
            }
        }
        is_needed[0]
    }
}

impl Schedule {
    pub fn all(&self) -> impl Iterator<Item = &Planned> {
        self.groups.values().flat_map(|group| &group.commands)
    }

    /// How long a launch may take.
    pub fn expected_ns(&self) -> u64 {
        let of_group = |group: &Group| {
            let each = group.common.kernel.map_or(0, Kernel::expected_ns);
            each.min(BATCH_NS) * group.commands.len() as u64
        };
        self.groups.values().map(of_group).sum()
    }
}

impl Node {
    fn command(&self) -> Option<(Likeness, Planned)> {
        let mut shape = Shape {
            site: self.site,
            ..Shape::default()
        };
        let (likeness, bytes, kernel) = match self.work {
            Work::Kernel {
                kernel,
                geometry,
                dynamic_lds_bytes,
            } => {
                let kernel = kernel?;
                (shape.kind, shape.name) = (Kind::KERNEL, kernel.name.id);
                (shape.geometry, shape.dynamic_lds_bytes) = (geometry, dynamic_lds_bytes);
                shape.program = kernel.program;
                (Likeness::of(kernel.name), None, Some(kernel))
            }
            Work::Copy(request) => {
                shape.kind = request.direction.unwrap_or(Kind::COPY_BUFFER);
                shape.ends = request.ends;
                (Likeness::Copy, request.bytes, None)
            }
            Work::Fill(bytes) => {
                shape.kind = Kind::FILL_BUFFER;
                (Likeness::Fill, bytes, None)
            }
            _ => return None,
        };
        let command = Planned {
            shape,
            bytes,
            kernel,
        };
        Some((likeness, command))
    }
}

/// The nodes, each with those that it depends on and after them. `edges` are from and to.
pub fn in_order(nodes: &[usize], edges: &[[usize; 2]]) -> Vec<(usize, Vec<usize>)> {
    let mut links = FxHashMap::<usize, (Vec<usize>, Vec<usize>, usize)>::default();
    for &[from, to] in edges {
        links.entry(from).or_default().1.push(to);
        let (before, _, unplaced) = links.entry(to).or_default();
        before.push(from);
        *unplaced += 1;
    }
    let is_root = |node: &&usize| {
        links
            .get(*node)
            .is_none_or(|(before, ..)| before.is_empty())
    };
    let mut order = Vec::from_iter(nodes.iter().filter(is_root).map(|it| (*it, Vec::new())));
    let mut next = 0;
    while let Some(&(node, _)) = order.get(next) {
        let later = links.get_mut(&node).map(|it| std::mem::take(&mut it.1));
        for node in later.unwrap_or_default() {
            let (before, _, unplaced) = links.entry(node).or_default();
            *unplaced -= 1;
            if *unplaced == 0 {
                order.push((node, std::mem::take(before)));
            }
        }
        next += 1;
    }
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each node is a fill of that many bytes, or something else for 0.
    fn fills(bytes: &[u64], edges: &[[usize; 2]]) -> (bool, Group) {
        let order = in_order(&Vec::from_iter((0..bytes.len()).rev()), edges);
        let place = |node: &usize| order.iter().position(|(it, _)| it == node).unwrap();
        let nodes = order.iter().map(|(handle, before)| Node {
            handle: *handle,
            after: before.iter().map(place).collect(),
            work: match bytes[*handle] {
                0 => Work::Other,
                bytes => Work::Fill(Some(bytes)),
            },
            site: SiteId(7),
            is_enabled: true,
        });
        let plan = Plan::new(nodes.collect(), None);
        let schedule = plan.schedule();
        (schedule.is_chain, schedule.groups[&Likeness::Fill].clone())
    }

    #[test]
    fn nodes_before_and_after_a_fork_have_an_order_and_those_on_its_branches_have_none() {
        let diamond = [[0, 1], [0, 2], [1, 3], [2, 3]];
        let (is_chain, group) = fills(&[10, 20, 0, 30], &diamond);
        let bytes = group.commands.iter().map(|command| command.bytes.unwrap());
        assert!(!is_chain && group.is_ordered && bytes.eq([10, 20, 30]));

        let (_, group) = fills(&[0, 20, 21, 0], &diamond);
        assert!(!group.is_ordered);
        assert_eq!(
            (group.common.bytes, group.common.shape.site),
            (None, SiteId(7))
        );

        assert!(fills(&[1, 2, 3], &[[1, 2], [0, 1]]).0);
    }
}
