//! Walks a job's machines apart, on several cores, and joins what was found.
//!
//! A machine that could not be aligned is walked within its own period. Where the wall clocks have
//! put that period in the run then changes no sum and no gain.

use super::Walk;
use crate::causes::node::Node;
use crate::causes::order::{Machine, OrderedSteps};
use crate::parallel;
use std::collections::BTreeSet;
use std::io;
use std::mem::{replace, swap, take};
use std::ops::Range;

impl Walk<'_> {
    /// Takes all the steps. `new` makes a walk that has taken none.
    pub fn through(steps: &OrderedSteps, new: impl Fn() -> Self + Sync) -> io::Result<Self> {
        let walk_part = |(number, machines): &(usize, Range<usize>)| {
            new().through_part(steps, *number, machines.clone())
        };
        let mut whole = None::<Self>;
        parallel::in_order(
            &steps.parts,
            usize::MAX,
            walk_part,
            |(_, machines), part| {
                match &mut whole {
                    Some(whole) => whole.absorb(part?, &steps.machines[machines.clone()])?,
                    None => whole = Some(part?),
                }
                Ok::<_, io::Error>(())
            },
        )?;
        let mut whole = whole.expect("there is a machine");
        whole.devices.any_busy.finish()?;
        Ok(whole)
    }

    fn through_part(
        mut self,
        all: &OrderedSteps,
        number: usize,
        machines: Range<usize>,
    ) -> io::Result<Self> {
        let (run, mut steps) = (self.window, all.part(number)?);
        let mut end = Node::never(self.what_ifs);
        let aligned = all.machines.iter().filter(|it| it.clock == 0).count();
        for (number, machine) in machines.clone().zip(&all.machines[machines]) {
            let (period, devices) = (machine.period.within(run), self.devices_of(machine));
            (self.window, self.ended) = (period, None);
            (self.devices.any_busy).next_machine(machine.clock == 0 && aligned > 1);
            for device in &devices {
                self.devices.wait_until(*device, period.start);
            }
            while let Some((time, step)) = steps.take(number)? {
                self.step(time.clamp(period.start, period.end), step)?;
            }
            self.devices.advance(u64::MAX);
            for device in devices {
                self.devices.close(device, period.end);
                self.devices.wait_until(device, run.end);
            }
            let mut its_end = replace(&mut self.end, Node::never(self.what_ifs));
            its_end.time = its_end.time.saturating_sub(period.start - run.start);
            end.join(&its_end);
        }
        (self.window, self.end) = (run, end);
        Ok(self)
    }

    fn devices_of(&self, machine: &Machine) -> BTreeSet<usize> {
        let processes = machine.processes.iter();
        let devices = processes.flat_map(|it| &self.facts.processes[*it].devices);
        devices.copied().collect()
    }

    /// Adds what `part` found on its `machines`.
    fn absorb(&mut self, part: Self, machines: &[Machine]) -> io::Result<()> {
        let Self {
            end,
            mut devices,
            mut path,
            ranges,
            held,
            mut spent,
            // The rest is needed only during a walk.
            facts: _,
            groups: _,
            window: _,
            what_ifs: _,
            changes: _,
            threads: _,
            queues: _,
            processes: _,
            recent: _,
            scratch: _,
            ended: _,
        } = part;
        if end.time > self.end.time {
            swap(&mut self.path, &mut path);
        }
        self.end.join(&end);
        self.ranges.absorb(&ranges);
        (self.held.iter_mut().zip(&held)).for_each(|(own, more)| own.absorb(more));
        for machine in machines {
            for device in self.devices_of(machine) {
                self.devices.take_over(&mut devices, device);
            }
            for process in &machine.processes {
                self.spent[*process] = take(&mut spent[*process]);
            }
        }
        self.devices.absorb(devices)
    }
}
