//! One process's file while it is read: its numbers become the run's, and its clocks one clock.

use super::join::WaitingRow;
use super::renaming::Renaming;
use crate::Variant;
use crate::{
    Annotation, Call, Command, Extent, Index, Pause, RunFile, Skipped, Span, Status, text,
};
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use wavemeter_metrics::Descriptor;
use wavemeter_recording::reader::{self, Definitions, Header, Outcome, Timeline};
use wavemeter_recording::{Class as CallClass, Edge, FunctionId, QueueId, Shape, SiteId, Traits};
use wavemeter_recording::{
    Clock, ClockPair, DeviceId, DeviceTime, Dispatch, Fact, HostTime, Kind, NameId, TimingCost,
};

/// No command runs for a month. A longer one has a wrapped or uninitialised timestamp.
const LONGEST_COMMAND_NS: u64 = 30 * 24 * 3600 * 1_000_000_000;

/// These are quick, unless the runtime has put off work on a program until then. PoCL compiles every
/// kernel when it is asked for the binary.
const MAY_COMPILE: [&str; 4] = [
    "clGetProgramInfo",
    "clCreateKernel",
    "clCreateKernelsInProgram",
    "clReleaseProgram",
];
const COMPILING_NS: u64 = 1_000_000;
/// Kernels times queues: beyond this many, their variants are looked up anew.
const REMEMBERED: usize = 14_000;

/// What is known of a file before its events are read. Threads share it.
pub(crate) struct OpenFile<'a> {
    file: &'a RunFile,
    header: Header,
    pub definitions: Definitions,
    devices: FxHashMap<DeviceId, usize>,
    functions: FxHashMap<FunctionId, usize>,
    queues: FxHashMap<QueueId, (DeviceId, Clock)>,
    /// Those of the open calls.
    sites: FxHashMap<SiteId, Option<usize>>,
}

impl<'a> OpenFile<'a> {
    pub fn new(
        file: &'a RunFile,
        header: Header,
        definitions: Definitions,
        index: &mut Index,
    ) -> Self {
        let (queues, functions) = (definitions.queues.iter(), definitions.functions.iter());
        let sites = definitions.open_calls.iter().map(|call| call.site);
        let sites = sites.filter(|id| is_shown(*id, file));
        Self {
            file,
            header,
            devices: index.add_devices(&definitions),
            functions: (functions.map(|(id, it)| (*id, index.function(it)))).collect(),
            queues: (queues.map(|(id, it)| (*id, (it.device, it.clock)))).collect(),
            sites: (sites.map(|id| (id, index.add_site(&definitions, id)))).collect(),
            definitions,
        }
    }
}

/// Only the first pass's sites are shown, and resolving one may read a large library.
#[inline]
fn is_shown(site: SiteId, file: &RunFile) -> bool {
    site != SiteId::default() && file.pass == 0
}

/// The process whose events are being read.
pub struct Source<'a> {
    pub file: &'a RunFile,
    pub header: Header,
    pub definitions: &'a Definitions,
    pub devices: &'a FxHashMap<DeviceId, usize>,
    /// What to add to this machine's time to get the run's.
    shift: i64,
    subjects: FxHashMap<(Kind, NameId), u32>,
    variants: FxHashMap<(Kind, NameId, QueueId, u64), u32>,
    queues: &'a FxHashMap<QueueId, (DeviceId, Clock)>,
    functions: &'a FxHashMap<FunctionId, usize>,
    sites: FxHashMap<SiteId, Option<usize>>,
    /// The correlation and the site of the latest command, for the call whose record follows it.
    latest_command: (u64, SiteId),
    /// With `--kernel-rename`.
    pub(crate) renaming: Option<Renaming>,
    timelines: FxHashMap<Clock, Timeline>,
}

impl<'a> Source<'a> {
    pub(crate) fn new(open: &'a OpenFile) -> Self {
        Self {
            file: open.file,
            header: open.header,
            definitions: &open.definitions,
            devices: &open.devices,
            shift: open.file.shift,
            subjects: FxHashMap::default(),
            variants: FxHashMap::default(),
            queues: &open.queues,
            functions: &open.functions,
            sites: open.sites.clone(),
            latest_command: Default::default(),
            renaming: None,
            timelines: FxHashMap::default(),
        }
    }

    /// A text that a record of this process refers to.
    pub fn text(&self, id: NameId) -> Option<String> {
        let bytes = self.definitions.name(id).filter(|bytes| !bytes.is_empty());
        // Release 0.1 stored build options as they were.
        bytes.map(|bytes| wavemeter_recording::secrets::mask(&text::decode(bytes)).into())
    }

    /// Whether its commands and calls say what they waited for. Older files and imports do not.
    pub fn has_edges(&self) -> bool {
        self.header.has(Fact::Edges)
    }

    /// What timing one command cost on `device`, a position in [`Index::devices`]. It is zero where
    /// the process did not measure it.
    pub fn timing_cost(&self, device: usize) -> TimingCost {
        let id = self
            .devices
            .iter()
            .find(|(_, position)| **position == device);
        let id = id.map(|(id, _)| *id).unwrap_or_default();
        self.definitions.timing_cost(id).unwrap_or_default()
    }

    pub(crate) fn function(&self, id: FunctionId) -> Option<usize> {
        self.functions.get(&id).copied()
    }

    /// The site of an open call.
    pub(crate) fn known_site(&self, id: SiteId) -> Option<usize> {
        *self.sites.get(&id)?
    }

    #[inline]
    fn site(&mut self, id: SiteId, index: &mut Index) -> Option<usize> {
        if !is_shown(id, self.file) {
            return None;
        }
        let site = self.sites.entry(id);
        *site.or_insert_with(|| index.add_site(self.definitions, id))
    }

    /// The reverse of [`Self::time`].
    pub(crate) fn own_time(&self, time: u64) -> HostTime {
        HostTime(time.saturating_sub_signed(self.shift))
    }

    /// A time of this process, on the run's clock.
    pub fn time(&self, host: HostTime) -> u64 {
        host.0.saturating_add_signed(self.shift)
    }

    #[inline(always)]
    pub(crate) fn command<'e>(
        &mut self,
        raw: wavemeter_recording::Command,
        outcome: Outcome,
        edges: &'e [Edge],
        index: &mut Index,
    ) -> Command<'e> {
        let (device, clock) = self
            .queues
            .get(&raw.shape.queue)
            .copied()
            .unwrap_or_default();
        let enqueued = Some(raw.enqueued).filter(|time| time.0 != 0);
        let mut variant = self.variant(&raw.shape, device, raw.shape.program, index);
        if self.renaming.is_some() && raw.shape.kind.is_kernel() {
            variant = self
                .renamed(variant, &raw, device, index)
                .unwrap_or(variant);
        }
        self.latest_command = (raw.correlation, raw.shape.site);
        let known = &index.variants[variant];
        Command {
            subject: known.subject,
            variant,
            device: known.device,
            code: known.code.as_deref().copied(),
            status: match outcome {
                Outcome::Ran { start, end } => match self.span(clock, start, end, enqueued) {
                    Some(span) => Status::Timed {
                        span,
                        duration: end.0 - start.0,
                    },
                    None => Status::Impossible,
                },
                Outcome::Untimed => Status::Untimed,
                Outcome::Failed(code) => Status::Failed(code),
                Outcome::Unfinished => Status::Unfinished,
                Outcome::Lost => Status::Lost,
            },
            enqueued: enqueued.map(|time| self.time(time)),
            returned: (raw.returned.0 != 0).then(|| self.time(raw.returned)),
            site: self.site(raw.shape.site, index),
            id: 0,
            edges,
            raw,
        }
    }

    #[inline]
    fn variant(
        &mut self,
        shape: &Shape,
        device: DeviceId,
        program: u64,
        index: &mut Index,
    ) -> usize {
        let key = (shape.kind, shape.name, shape.queue, program);
        if let Some(variant) = self.variants.get(&key) {
            return *variant as usize;
        }
        let name = || self.definitions.name(shape.name);
        let subject = self.subjects.entry((shape.kind, shape.name));
        let subject = *subject.or_insert_with(|| index.subject(shape.kind, name()) as u32) as usize;
        let variant = index.variant(
            (subject, self.devices.get(&device).copied(), program),
            |new| self.describe(new, shape.name, device),
        );
        if self.variants.len() == REMEMBERED {
            self.variants.clear();
        }
        self.variants.insert(key, variant as u32);
        variant
    }

    /// The kernel under the name of the range that it was launched in. Different kernels of one
    /// range stay different variants.
    fn renamed(
        &mut self,
        variant: usize,
        raw: &wavemeter_recording::Command,
        device: DeviceId,
        index: &mut Index,
    ) -> Option<usize> {
        let enqueued = self.time(raw.enqueued);
        let name = self.renaming.as_mut()?.name(raw.thread, enqueued)?;
        let subject = index.subject(Kind::KERNEL, Some(name.as_bytes()));
        let Variant {
            device: position,
            program,
            ..
        } = index.variants[variant];
        let key = (subject, position, program);
        let renamed = index.variant(key, |new| self.describe(new, raw.shape.name, device));
        if index.variants[renamed].code != index.variants[variant].code {
            index.variants[renamed].code = None;
        }
        Some(renamed)
    }

    fn describe(&self, variant: &mut Variant, name: NameId, device: DeviceId) {
        variant.code = self.code(name, device, variant.program).map(Box::new);
        let properties = self
            .definitions
            .kernel_properties
            .get(&(name, device, variant.program));
        let bytes = |name: &str| {
            let (_, bytes) = properties?.iter().find(|(key, _)| key == name)?;
            u32::try_from(*bytes).ok()
        };
        variant.spilled_bytes = bytes("CL_KERNEL_PRIVATE_MEM_SIZE");
        variant.local_bytes = bytes("CL_KERNEL_LOCAL_MEM_SIZE");
    }

    /// The variant of a counter row whose command is not known.
    pub(crate) fn guess_variant(&self, row: &WaitingRow, index: &mut Index) -> usize {
        let key = (
            row.subject,
            row.device,
            index.only_program(row.subject, row.device),
        );
        index.variant(key, |new| {
            self.describe(new, row.dispatch.name, row.dispatch.device)
        })
    }

    /// `None` if its function's definition was lost.
    pub(crate) fn call<'e>(
        &mut self,
        raw: wavemeter_recording::Call,
        edges: &'e [Edge],
        index: &mut Index,
    ) -> Option<Call<'e>> {
        let (function, detail) = (self.function(raw.function)?, raw.detail);
        let queue = || self.queues.get(&detail.queue).map(|(device, _)| device);
        let device = self
            .devices
            .get(&detail.device)
            .or_else(|| self.devices.get(queue()?));
        // HIP's calls do not name their device.
        let mut known = self.devices.values();
        let device = device.or(known.next().filter(|_| known.next().is_none()));
        let may_compile = MAY_COMPILE.contains(&index.functions[function].name.as_str());
        let start = self.time(raw.start);
        Some(Call {
            raw,
            edges,
            function,
            class: match detail.traits {
                traits if traits.has(Traits::STARTS_UP) => CallClass::Startup,
                traits if traits.has(Traits::BUILDS) => CallClass::Build,
                traits if traits.has(Traits::POLLS) => CallClass::Wait,
                traits if traits.has(Traits::UPLOADS) => CallClass::Transfer,
                _ if may_compile && raw.end.0.saturating_sub(raw.start.0) >= COMPILING_NS => {
                    CallClass::Build
                }
                _ => index.functions[function].class,
            },
            span: Span {
                start,
                end: self
                    .time(raw.end)
                    .clamp(start, start.saturating_add(LONGEST_COMMAND_NS)),
            },
            device: device.copied(),
            site: match self.latest_command {
                (made @ 1.., site) if made == raw.correlation && detail.site.0 == 0 => {
                    self.site(site, index)
                }
                _ => self.site(detail.site, index),
            },
        })
    }

    pub(crate) fn row(&mut self, dispatch: Dispatch, index: &mut Index) -> WaitingRow {
        let [start, end] = [dispatch.start, dispatch.end].map(|time| DeviceTime(time.0));
        WaitingRow {
            subject: index.subject(Kind::KERNEL, self.definitions.name(dispatch.name)),
            device: self.devices.get(&dispatch.device).copied(),
            span: self.span(Clock::Boottime, start, end, None),
            dispatch: Dispatch {
                samples: Cow::Owned(dispatch.samples.into_owned()),
                ..dispatch
            },
        }
    }

    pub(crate) fn annotation<'t>(
        &mut self,
        raw: reader::Annotation<'t>,
        index: &mut Index,
    ) -> Annotation<'t> {
        let start = self.time(raw.start);
        let text =
            str::from_utf8(raw.text).map_or_else(|_| text::decode(raw.text).into(), Cow::from);
        let annotation = Annotation {
            name: index.annotation(&text),
            text,
            thread: raw.thread,
            start,
            extent: match raw.extent {
                reader::Extent::Mark => Extent::Mark,
                reader::Extent::Until(end) => Extent::Until(self.time(end).max(start)),
                reader::Extent::Open => Extent::Open,
            },
        };
        if let Some(renaming) = &mut self.renaming {
            renaming.add(&annotation);
        }
        annotation
    }

    pub(crate) fn skipped(&self, raw: wavemeter_recording::Skipped) -> Skipped {
        let start = self.time(raw.start);
        let end = (self.time(raw.end)).clamp(start, start.saturating_add(LONGEST_COMMAND_NS));
        let call_ns = raw.call_ns.min(end - start);
        Skipped {
            thread: raw.thread,
            span: Span { start, end },
            commands: raw.commands.min(crate::events::MOST),
            call_ns,
            waits: raw.waits.min(crate::events::MOST),
            wait_ns: raw.wait_ns.min(call_ns),
            tracing_ns: raw.tracing_ns.min(end - start),
        }
    }

    pub(crate) fn pause(&self, raw: wavemeter_recording::Pause) -> Pause {
        Pause {
            paused: raw.paused,
            thread: raw.thread,
            time: self.time(raw.time),
        }
    }

    /// `None` if the times are impossible. A device clock with no pair is anchored so that its
    /// first command starts when it was `enqueued`.
    #[inline]
    pub(crate) fn span(
        &mut self,
        clock: Clock,
        start: DeviceTime,
        end: DeviceTime,
        enqueued: Option<HostTime>,
    ) -> Option<Span> {
        if start.0 == 0 || end.0.checked_sub(start.0)? > LONGEST_COMMAND_NS {
            return None;
        }
        let timeline = self.timelines.entry(clock).or_insert_with(|| {
            let anchor = enqueued.filter(|_| matches!(clock, Clock::Device(_)));
            match (self.definitions.first_pair(clock), anchor) {
                (None, Some(host)) => Timeline::new(&[ClockPair {
                    clock,
                    reading: start,
                    host,
                }]),
                _ => self.definitions.timeline(clock),
            }
        });
        let [start, end] = [start, end].map(|time| timeline.to_host(time));
        Some(Span {
            start: self.time(start),
            end: self.time(end),
        })
    }

    /// What the kernel's descriptor says that it needs.
    pub(crate) fn code(
        &self,
        name: NameId,
        device: DeviceId,
        program: u64,
    ) -> Option<wavemeter_metrics::Resources> {
        let kernel = self.definitions.descriptor(name, device, program)?;
        let descriptor = Descriptor {
            rsrc1: kernel.compute_pgm_rsrc1,
            rsrc2: kernel.compute_pgm_rsrc2,
            rsrc3: kernel.compute_pgm_rsrc3,
            code_properties: kernel.kernel_code_properties,
            group_segment_bytes: kernel.group_segment_size,
            private_segment_bytes: kernel.private_segment_size,
        };
        let arch = &self.definitions.devices.get(&device)?.arch;
        wavemeter_metrics::Resources::decode(arch, &descriptor)
    }
}
