//! Everything that events refer to by number.

use super::chunks::Record;
use super::descriptors::Descriptors;
use super::shapes::Shapes;
use super::{Timeline, Unreadable};
use crate::format::{self, discarded, tag, tally};
use crate::{
    CallTotals, Clock, ClockPair, Device, DeviceId, Discarded, Function, FunctionId, HostTime,
    Kernel, KernelProperties, Labelled, Layout, LayoutId, Module, ModuleId, NameId, OpenCall,
    Process, Queue, QueueId, Shape, Site, SiteId, TimingCost,
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

type Properties = Arc<Vec<(String, u64)>>;

/// The definitions of one file. Any of them may be missing from a file that is incomplete.
#[derive(Debug, Default)]
pub struct Definitions {
    pub(super) version: u32,
    pub process: Process,
    pub devices: BTreeMap<DeviceId, Device>,
    pub queues: BTreeMap<QueueId, Queue>,
    pub layouts: BTreeMap<LayoutId, Layout>,
    /// Of two kernels with one name on one device, the one loaded last.
    pub kernels: FxHashMap<(NameId, DeviceId), Kernel>,
    /// The keys of `kernels` under which different descriptors were loaded.
    pub ambiguous_kernels: BTreeSet<(NameId, DeviceId)>,
    descriptors: Descriptors,
    pub warnings: Vec<String>,
    pub functions: BTreeMap<FunctionId, Function>,
    pub modules: BTreeMap<ModuleId, Module>,
    pub sites: FxHashMap<SiteId, Site>,
    /// By name, device and program.
    pub kernel_properties: FxHashMap<(NameId, DeviceId, u64), Properties>,
    /// Most kernels have the same as some other.
    distinct_properties: FxHashSet<Properties>,
    /// The paths of the runtimes that the process loaded.
    pub runtime_files: BTreeSet<String>,
    pub calls: BTreeMap<FunctionId, CallTotals>,
    pub open_calls: Vec<OpenCall>,
    /// Commands without a record, by shape and bytes.
    untimed: BTreeMap<(u32, Option<u64>), u64>,
    discarded: BTreeMap<u32, Discarded>,
    /// The sum of the threads' counts of their enqueues.
    pub(super) enqueued: Option<u64>,
    timing_costs: FxHashMap<DeviceId, TimingCost>,
    names: FxHashMap<NameId, Box<[u8]>>,
    labels: FxHashMap<Labelled, NameId>,
    pairs: FxHashMap<Clock, Vec<ClockPair>>,
    pub(super) shapes: Shapes,
}

impl Definitions {
    pub fn name(&self, id: NameId) -> Option<&[u8]> {
        self.names.get(&id).map(|name| &**name)
    }

    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        self.names.values().map(|name| &**name)
    }

    /// The name that the program gave to `subject`.
    pub fn label(&self, subject: Labelled) -> Option<&[u8]> {
        self.name(*self.labels.get(&subject)?)
    }

    /// `None` if the process did not measure it.
    pub fn timing_cost(&self, device: DeviceId) -> Option<TimingCost> {
        let of = |device| self.timing_costs.get(&device).copied();
        of(device).or_else(|| of(DeviceId::default()))
    }

    /// The commands that were counted and have no record: their shape, the bytes of each, and their
    /// number. A shape that was lost is the default.
    pub fn untimed(&self) -> impl Iterator<Item = (Shape, Option<u64>, u64)> {
        let counted = self.untimed.iter().filter(|(_, commands)| **commands > 0);
        counted.map(|(&(shape, bytes), &commands)| {
            (self.shapes.get(shape).unwrap_or_default(), bytes, commands)
        })
    }

    /// `None` if several with that name were loaded, and their order does not tell which is whose.
    pub fn descriptor(&self, name: NameId, device: DeviceId, program: u64) -> Option<&Kernel> {
        match self.ambiguous_kernels.contains(&(name, device)) {
            true => self.descriptors.by_program.get(&(name, device, program)),
            false => self.kernels.get(&(name, device)),
        }
    }

    /// The commands whose records were written over. A shape that was lost is the default.
    pub fn discarded(&self) -> impl Iterator<Item = (Shape, &Discarded)> {
        self.discarded
            .iter()
            .map(|(shape, totals)| (self.shapes.get(*shape).unwrap_or_default(), totals))
    }

    pub fn first_pair(&self, clock: Clock) -> Option<&ClockPair> {
        self.pairs.get(&clock)?.first()
    }

    pub fn last_pair(&self, clock: Clock) -> Option<&ClockPair> {
        self.pairs.get(&clock)?.last()
    }

    /// The conversion from `clock` to the host's time.
    pub fn timeline(&self, clock: Clock) -> Timeline {
        Timeline::new(self.pairs.get(&clock).map_or(&[], Vec::as_slice))
    }

    pub(super) fn add(&mut self, record: &Record<'_>) -> Result<(), Unreadable> {
        match record.head.tag {
            tag::PROCESS => {
                self.process = record.value()?;
                // Release 0.1 stored them as they were.
                crate::secrets::mask_command(&mut self.process.command);
            }
            tag::NAME => self.names.extend([record.value()?]),
            tag::QUEUE => self.queues.extend([record.value::<(QueueId, Queue)>()?]),
            tag::TIMING_COST => {
                (self.timing_costs).extend([record.value::<(DeviceId, TimingCost)>()?])
            }
            tag::LAYOUT => self.layouts.extend([record.value::<(LayoutId, Layout)>()?]),
            tag::SHAPE => self.shapes.add(record.value()?),
            tag::LABEL => self.labels.extend([record.value::<(Labelled, NameId)>()?]),
            tag::WARNING => self.warnings.push(record.value()?),
            tag::FUNCTION => self
                .functions
                .extend([record.value::<(FunctionId, Function)>()?]),
            tag::MODULE => self.modules.extend([record.value::<(ModuleId, Module)>()?]),
            tag::SITE => self.sites.extend([record.value::<(SiteId, Site)>()?]),
            tag::RUNTIME_FILE => self.runtime_files.extend([record.value::<String>()?]),
            tag::CALL_TALLY | tag::THREAD_TALLY | tag::UNTIMED_TALLY => self.add_tally(record)?,
            tag::DISCARDED => self
                .discarded
                .extend([(record.head.value, totals(record)?)]),
            tag::KERNEL_PROPERTIES => {
                let kernel: KernelProperties = record.value()?;
                let key = (kernel.name, kernel.device, kernel.program);
                if let Some(latest) = self.kernels.get(&(kernel.name, kernel.device)) {
                    self.descriptors.first_launch(kernel.program, latest);
                }
                let new = Arc::new(kernel.properties);
                let shared = self.distinct_properties.get(&new).cloned().unwrap_or(new);
                self.distinct_properties.insert(shared.clone());
                self.kernel_properties.insert(key, shared);
            }
            tag::DEVICE => {
                let (id, device) = record.value()?;
                fill_gaps(self.devices.entry(id).or_default(), device);
            }
            tag::KERNEL => {
                let kernel: Kernel = record.value()?;
                let key = (kernel.name, kernel.device);
                let differs = self.kernels.get(&key).is_some_and(|known| *known != kernel);
                self.ambiguous_kernels.extend(differs.then_some(key));
                self.descriptors.loaded(key, differs);
                self.kernels.insert(key, kernel);
            }
            tag::CLOCK_PAIR => {
                let pair: ClockPair = record.value()?;
                self.pairs.entry(pair.clock).or_default().push(pair);
            }
            _ => return Err(Unreadable::Unknown),
        }
        Ok(())
    }

    fn add_tally(&mut self, record: &Record<'_>) -> Result<(), Unreadable> {
        let word = |index: usize| record.word(1 + index);
        let add = |sum: &mut u64, index| word(index).map(|more| *sum = sum.saturating_add(more));
        // One thread may take back what another has counted, so these wrap.
        let net = |sum: &mut u64, index| word(index).map(|more| *sum = sum.wrapping_add(more));
        match record.head.tag {
            tag::CALL_TALLY => {
                let totals = self.calls.entry(FunctionId(record.head.value)).or_default();
                add(&mut totals.calls, tally::RECORDED)?;
                add(&mut totals.calls, tally::UNRECORDED)?;
                add(&mut totals.total_ns, tally::RECORDED_NS)?;
                add(&mut totals.total_ns, tally::UNRECORDED_NS)?;
                add(&mut totals.unrecorded, tally::UNRECORDED)?;
                add(&mut totals.unrecorded_ns, tally::UNRECORDED_NS)?;
                add(&mut totals.errors, tally::ERRORS)
            }
            tag::THREAD_TALLY => {
                let (function, site) = format::split(word(tally::CALL)?);
                if function != 0 {
                    self.open_calls.push(OpenCall {
                        thread: word(tally::THREAD)? as u32,
                        function: FunctionId(function),
                        start: HostTime(word(tally::START)?),
                        site: SiteId(site),
                    });
                }
                net(self.enqueued.get_or_insert(0), tally::ENQUEUED)
            }
            _ => {
                let key = (record.head.value, word(tally::BYTES)?.checked_sub(1));
                let launches = self.untimed.entry(key).or_default();
                net(launches, tally::LAUNCHES)?;
                net(launches, tally::MORE_LAUNCHES)
            }
        }
    }
}

fn totals(record: &Record<'_>) -> Result<Discarded, Unreadable> {
    let word = |index: usize| record.word(1 + index);
    Ok(Discarded {
        timed: word(discarded::TIMED)?,
        untimed: word(discarded::UNTIMED)?,
        failed: word(discarded::FAILED)?,
        lost: word(discarded::LOST)?,
        total_ns: word(discarded::TOTAL_NS)?,
        min_ns: word(discarded::MIN_NS)?,
        max_ns: word(discarded::MAX_NS)?,
        sum_of_squares: f64::from_bits(word(discarded::SQUARES)?),
        bytes: word(discarded::BYTES)?,
        of_unknown_size: word(discarded::UNSIZED)?,
    })
}

fn fill_gaps(known: &mut Device, more: Device) {
    let texts = [
        (&mut known.name, more.name),
        (&mut known.arch, more.arch),
        (&mut known.vendor, more.vendor),
    ];
    for (known, more) in texts {
        if known.is_empty() {
            *known = more;
        }
    }
    known.node = known.node.or(more.node);
    for (key, value) in more.properties {
        if known.property(&key).is_none() {
            known.properties.push((key, value));
        }
    }
}
