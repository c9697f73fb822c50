//! Bin packing: the fewest groups such that each bundle of counters lies within one.
//!
//! Bundles that share a counter share its register, which makes the problem NP-hard. The search
//! tries the likeliest placement first, stops at the lower bound, and gives up on proving
//! optimality after a fixed number of steps, so the result is deterministic.

use crate::catalogue::Basic;
use std::cmp::Reverse;
use wavemeter_perfcounters::blocks::{Block, Event, Family};
use wavemeter_recording::plan::Accumulation;

const SEARCH_STEPS: usize = 20_000;
/// Beyond this many bundles the first packing stands, which also bounds the search's recursion.
const SEARCH_BUNDLES: usize = 128;
/// Hardware events that any x86-64 core counts without multiplexing.
const CPU_REGISTERS: usize = 4;

/// Registers that events compete for.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Bank {
    Block(Block),
    CpuCore,
    /// The one way in which this SQ event can be accumulated at a time: aqlprofile would put two
    /// adders of one level side by side, and the second would add up the first.
    Level(u32),
}

/// One event, on the instances in a bit mask.
#[derive(Clone, Copy, Debug)]
struct Claim {
    bank: Bank,
    registers: usize,
    event: (u32, u64),
    instances: u64,
}

impl Claim {
    /// `None` for a counter that takes no register.
    fn of(family: Option<Family>, counter: &Basic) -> Option<Self> {
        match *counter {
            Basic::Gpu {
                block,
                event: id,
                ref instances,
            } => {
                let wanted = instances.clone().map(|instance| Event {
                    block,
                    instance,
                    id,
                });
                // A helper event of another block is added only where that block is idle.
                let mut programmed = family?.programmed_events(wanted);
                programmed.retain(|event| event.block == block);
                Some(Self {
                    bank: Bank::Block(block.register_owner()),
                    registers: family?.limits(block)?.registers as usize,
                    event: (block as u32, u64::from(id)),
                    instances: programmed.iter().map(|event| 1 << event.instance).sum(),
                })
            }
            Basic::Cpu(event) => event.is_hardware().then_some(Self {
                bank: Bank::CpuCore,
                registers: CPU_REGISTERS,
                event: (event.kind, event.config),
                instances: 1,
            }),
        }
    }

    /// This claim and, if it is an adder's, those that go with it.
    fn with_level(self) -> Vec<Self> {
        let (block, id) = self.event;
        let is_sq = self.bank == Bank::Block(Block::Sq);
        let Some(sum) = Accumulation::unpack(id as u32).filter(|_| is_sq) else {
            return vec![self];
        };
        // Only an adder of high resolution shares its level's register with the plain counter.
        let level = match sum.high_resolution {
            true => u64::from(sum.event),
            false => id | 1 << 32,
        };
        let level = Self {
            event: (block, level),
            ..self
        };
        let way = Self {
            bank: Bank::Level(sum.event),
            registers: 1,
            event: (block, id | 2 << 32),
            ..self
        };
        vec![level, self, way]
    }
}

/// The registers that a set of counters takes. No event is claimed twice.
#[derive(Clone, Debug, Default)]
pub(super) struct Demand(Vec<Claim>);

impl Demand {
    pub fn of<'a>(family: Option<Family>, counters: impl IntoIterator<Item = &'a Basic>) -> Self {
        let claim = |counter| Claim::of(family, counter);
        let mut demand = Self::default();
        let claims = counters.into_iter().filter_map(claim);
        demand.merge(&Self(claims.flat_map(Claim::with_level).collect()));
        demand
    }

    fn merge(&mut self, other: &Self) {
        for claim in &other.0 {
            match self.0.iter_mut().find(|held| held.event == claim.event) {
                Some(held) => held.instances |= claim.instances,
                None => self.0.push(*claim),
            }
        }
    }

    /// The events on the fullest instance of the claim's bank.
    fn load(&self, claim: &Claim) -> usize {
        let mut events = [0; 64];
        for held in self.0.iter().filter(|held| held.bank == claim.bank) {
            let mut instances = held.instances;
            while instances != 0 {
                events[instances.trailing_zeros() as usize] += 1;
                instances &= instances - 1;
            }
        }
        events.into_iter().max().unwrap_or(0)
    }

    /// No packing has fewer groups than this.
    pub fn least_groups(&self) -> usize {
        let groups = self
            .0
            .iter()
            .map(|claim| self.load(claim).div_ceil(claim.registers));
        groups.max().unwrap_or(1)
    }

    /// The events that `other` would add, if there is room for them.
    fn cost_of(&self, other: &Self) -> Option<usize> {
        let mut both = self.clone();
        both.merge(other);
        let fits = other
            .0
            .iter()
            .all(|claim| both.load(claim) <= claim.registers);
        fits.then_some(both.0.len() - self.0.len())
    }

    /// Bundles that are harder to place are greater: by their fullest bank, then by their spread.
    fn size(&self) -> (usize, u32) {
        let share = self
            .0
            .iter()
            .map(|claim| 64 * self.load(claim) / claim.registers);
        let spread = self.0.iter().map(|claim| claim.instances.count_ones());
        (share.max().unwrap_or(0), spread.sum())
    }
}

/// The group of each bundle, from 0. Every bundle must fit into one group by itself.
pub(super) fn pack(bundles: &[Demand]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..bundles.len()).collect();
    order.sort_by_cached_key(|&index| Reverse(bundles[index].size()));
    let mut all = Demand::default();
    bundles.iter().for_each(|bundle| all.merge(bundle));

    let mut search = Search {
        bundles,
        groups: Vec::new(),
        placed: vec![0; bundles.len()],
        steps: 0,
    };
    for &index in &order {
        let group = search.candidates(index).first().copied();
        search.place(index, group.unwrap_or(search.groups.len()));
    }
    let mut best = search.placed.clone();
    while bundles.len() <= SEARCH_BUNDLES && search.groups.len() > all.least_groups() {
        let limit = search.groups.len() - 1;
        search.groups.clear();
        if !search.fits(&order, limit) {
            break;
        }
        best.clone_from(&search.placed);
    }
    best
}

struct Search<'a> {
    bundles: &'a [Demand],
    groups: Vec<Demand>,
    placed: Vec<usize>,
    steps: usize,
}

impl Search<'_> {
    /// The groups with room for a bundle, cheapest first.
    fn candidates(&self, bundle: usize) -> Vec<usize> {
        let cost =
            |(index, group): (usize, &Demand)| Some((group.cost_of(&self.bundles[bundle])?, index));
        let mut costs: Vec<_> = self.groups.iter().enumerate().filter_map(cost).collect();
        costs.sort_unstable();
        costs.into_iter().map(|(_, index)| index).collect()
    }

    fn place(&mut self, bundle: usize, group: usize) {
        if group == self.groups.len() {
            self.groups.push(Demand::default());
        }
        self.groups[group].merge(&self.bundles[bundle]);
        self.placed[bundle] = group;
    }

    fn fits(&mut self, remaining: &[usize], limit: usize) -> bool {
        let Some((&bundle, remaining)) = remaining.split_first() else {
            return true;
        };
        let open = self.groups.len();
        for group in self
            .candidates(bundle)
            .into_iter()
            .chain((open < limit).then_some(open))
        {
            self.steps += 1;
            if self.steps > SEARCH_STEPS {
                break;
            }
            let before = self.groups.get(group).cloned();
            self.place(bundle, group);
            if self.fits(remaining, limit) {
                return true;
            }
            match before {
                Some(before) => self.groups[group] = before,
                None => self.groups.truncate(open),
            }
        }
        false
    }
}
