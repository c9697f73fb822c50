//! The steps and groups of commands.

use super::Collector;
use super::turns::Turn;
use crate::causes::group::{Key, LOOP_NS, Role, TINY_COPY};
use crate::causes::step::{Action, Enqueue, Step, Target};
use crate::causes::walk::LATE_NS;
use crate::report::{Cause, Coverage};
use crate::{Call, Class, Command, Context, Source, Span, Status};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;
use wavemeter_activity::{Direction, Kind};
use wavemeter_recording::plan::CPU_ARCH;
use wavemeter_recording::{Edge, Geometry, Traits};

/// Kernels with different sizes at every launch are not compiled for each.
const MAX_FIRST_LAUNCHES: usize = 1 << 18;

/// A command that waits for what the record of its call may add.
pub struct Pending {
    key: Key,
    enqueue: Enqueue,
    call: Span,
    device: Option<usize>,
    bytes: u64,
    others_system_ns: u64,
    is_download: bool,
    /// When it could have started, going by its queue alone.
    ready: u64,
    gap_ns: u64,
}

impl Pending {
    pub fn is_made_by(&self, call: &Call) -> bool {
        match call.raw.correlation {
            0 => call.span.start == self.call.start && Cause::of(call.class) == self.key.cause,
            id => id == self.enqueue.id,
        }
    }
}

impl Collector {
    #[inline]
    pub(super) fn command(&mut self, Context { index, source }: Context, command: &Command) {
        let raw = &command.raw;
        let (coverage, ran) = match command.status {
            Status::Timed { span, duration } => (Coverage::Complete, Some((span.start, duration))),
            Status::Unfinished => (Coverage::Unfinished, None),
            Status::Lost => (Coverage::Lost, None),
            Status::Failed(_) => return,
            _ => (Coverage::Untimed, None),
        };
        let Some(enqueued) = command.enqueued.or(ran.map(|(start, _)| start)) else {
            return;
        };
        self.flush(raw.thread);
        let (role, cause) = match (index.subjects[command.subject].class, raw.shape.kind) {
            (Class::Kernel, _) => (Role::Kernel, Cause::Launch),
            (Class::Other, _) => (Role::Marker, Cause::OtherCalls),
            (_, Kind::FILL_BUFFER | Kind::FILL_IMAGE | Kind::SVM_MEMFILL) => {
                (Role::Fill, Cause::Transfer)
            }
            _ => (Role::Copy, Cause::Transfer),
        };
        let guess = match role {
            Role::Marker => 0,
            _ => self.process.mean_call_ns[usize::from(role != Role::Kernel)],
        };
        let returned = command.returned.unwrap_or(enqueued.saturating_add(guess));
        let call = Span::at(enqueued).reaching(returned).within(self.window);
        let is_on_cpu =
            (command.device).is_some_and(|it| index.devices[it].device.arch == CPU_ARCH);
        let has_new_memory = (self.process.thread(raw.thread, &mut self.facts)).has_new_memory;
        // The device's clock may be behind by as much as a call takes. No command starts before its
        // call, nor a GPU's kernel before its call has allocated its memory.
        let allocates = role == Role::Kernel && has_new_memory && !is_on_cpu && ran.is_some();
        let mut earliest = if allocates { call.end } else { enqueued };
        let queue = self.process.queue(raw.shape.queue, source, &mut self.facts);
        if let Some((start, ns)) = ran {
            // Commands that were in order stay so.
            if start >= queue.stated_end {
                earliest = earliest.max(queue.corrected_end);
            }
            queue.stated_end = start.saturating_add(ns);
            queue.corrected_end = start.max(earliest).saturating_add(ns);
        }
        let (start, ns) = ran.unwrap_or((enqueued, 0));
        let mut ran = Span::lasting(start.max(earliest), ns).within(self.window);
        if role == Role::Marker {
            // Its time on the queue may be spent waiting for what is before it.
            ran.start = ran.end;
        }
        let (queue, before) = (queue.number, std::mem::replace(&mut queue.end, ran.end));
        let implicit = self.edges(source, call.start, raw.thread, command.edges);
        let (is_first, rebuilt_at) = match role {
            Role::Kernel => self.is_first_launch(command),
            _ => (false, None),
        };

        let facts = &mut self.process.facts;
        facts.life = facts.life.reaching(ran.end.max(call.end));
        facts.has_enqueue_times |= command.enqueued.is_some();
        if role != Role::Marker {
            let working = facts.working.get_or_insert(Span::at(call.start));
            (working.start, working.end) =
                (working.start.min(call.start), working.end.max(ran.end));
            facts
                .devices
                .extend(command.device.filter(|it| !facts.devices.contains(it)));
        }
        if coverage == Coverage::Unfinished {
            let since = self.process.unfinished_since.get_or_insert(call.start);
            *since = call.start.min(*since);
        }
        let thread = self.process.thread(raw.thread, &mut self.facts);
        // These lie between it and the command before, and it may have queued behind them.
        let skipped = std::mem::take(&mut thread.skipped_commands);
        if let Some(device) = command.device.filter(|_| coverage == Coverage::Complete)
            && !is_first
            && skipped == 0
            && role != Role::Marker
            && command.edges.is_empty()
        {
            let sample = &mut self.devices[device];
            // In a fast loop the previous command may end after this call although the host is the limit.
            // A blocking copy has long been enqueued when its call ends.
            let blocks = role == Role::Copy && call.end >= ran.end;
            let (queued_ns, gap_ns) = (
                before.saturating_sub(if blocks { call.start } else { call.end }),
                ran.start.saturating_sub(before),
            );
            match queued_ns / 2 > gap_ns {
                true => sample.gaps[usize::from(role == Role::Kernel)].add_for_quantiles(gap_ns),
                false => sample.latency.add_for_quantiles(ran.start - call.start),
            }
        }
        let cores = command.device.and_then(|it| self.devices[it].cores);
        let leaves_room = cores.is_some_and(|cores| {
            let Geometry { grid, workgroup } = raw.shape.geometry;
            // Where the runtime chose the size, there are at most as many groups as items.
            let groups = [0, 1, 2].map(|at| grid[at].div_ceil(workgroup[at].max(1).into()));
            (1..cores.get()).contains(&groups.into_iter().fold(1, u64::saturating_mul))
        });
        let is_alone = self.process.facts.rank.is_none();
        let thread = self.process.thread(raw.thread, &mut self.facts);
        thread.leads_to_commands = true;
        // HIP puts the wait on a marker before the call's own command.
        thread.implicit = thread.implicit.filter(|id| *id == raw.correlation);
        thread.implicit = thread.implicit.or(implicit.then_some(raw.correlation));
        let key = Key {
            role,
            cause,
            site: rebuilt_at.unwrap_or(command.site),
            subject: Some(command.subject),
            device: command.device.filter(|_| is_alone),
            is_tiny: role == Role::Copy && raw.bytes.is_some_and(|bytes| bytes < TINY_COPY),
            is_rebuild: rebuilt_at.is_some(),
            uses_new_memory: has_new_memory && role != Role::Marker,
            has_implicit_wait: thread.implicit.is_some(),
            is_on_cpu,
            ..Key::default()
        };
        thread.has_new_memory &= role != Role::Kernel;
        thread.pending = Some(Pending {
            key,
            enqueue: Enqueue {
                group: 0,
                variant: command.variant as u32,
                queue,
                id: raw.correlation,
                call_ns: 0,
                delay_ns: ran.start.saturating_sub(call.start),
                ns: ran.length(),
                coverage,
                is_first,
                is_barrier: raw.shape.kind == Kind::BARRIER,
                leaves_room,
            },
            call,
            device: command.device,
            bytes: raw.bytes.unwrap_or(0),
            others_system_ns: 0,
            is_download: raw.shape.ends[0] != raw.shape.ends[1]
                || raw.shape.kind.direction() == Some(Direction::DeviceToHost)
                || matches!(
                    raw.shape.kind,
                    Kind::MAP_BUFFER | Kind::MAP_IMAGE | Kind::SVM_MAP
                ),
            gap_ns: (ran.end.saturating_sub(before) / skipped.saturating_add(1))
                .saturating_sub(ran.length())
                .min(LOOP_NS)
                * u64::from(coverage == Coverage::Complete),
            ready: before.clamp(call.start, ran.start.max(call.start)),
        });
    }

    /// Adds the steps for `edges`, and returns whether any is implicit.
    #[inline]
    pub(super) fn edges(
        &mut self,
        source: &Source,
        time: u64,
        thread: u32,
        edges: &[Edge],
    ) -> bool {
        for edge in edges {
            let target = match *edge {
                Edge::Command(id) => Target::Command(id),
                Edge::Implicit(id) => Target::Implicit(id),
                Edge::Queue(id) => {
                    Target::Queue(self.process.queue(id, source, &mut self.facts).number)
                }
            };
            self.process.facts.names_commands |= !matches!(edge, Edge::Queue(_));
            self.add(time, thread, Action::Edge(target));
        }
        edges.iter().any(|edge| matches!(edge, Edge::Implicit(_)))
    }

    /// A runtime may compile a kernel for each build and each group size. If the program gives no
    /// size, the runtime derives it from the grid. For a first launch after a repeated build, this
    /// also gives that build's site.
    #[inline]
    fn is_first_launch(&mut self, command: &Command) -> (bool, Option<Option<usize>>) {
        let (process, shape) = (&mut self.process, &command.raw.shape);
        let size = match shape.geometry.workgroup {
            [0, ..] => shape.geometry.grid,
            group => group.map(u64::from),
        };
        let rebuilt = process.generations.get(&shape.program);
        let key = FxBuildHasher.hash_one((command.variant, size, rebuilt.map(|it| it.0)));
        let launched = &mut process.launched_kernels;
        if launched.contains(&key) || launched.len() == MAX_FIRST_LAUNCHES {
            return (false, None);
        }
        launched.insert(key);
        process.launched_programs.insert(shape.program);
        // The launches before a slice are not seen, so there only a call's record can tell.
        let is_first = self.window.start == self.run_start && !process.is_thinned;
        (is_first, rebuilt.map(|it| it.1))
    }

    /// Adds what the record of a pending command's call says.
    pub(super) fn complete(&mut self, source: &Source, call: &Call, traits: Traits) {
        let (id, span) = (call.raw.thread, call.span.within(self.window));
        let thread = self.process.thread(id, &mut self.facts);
        let Some(pending) = &mut thread.pending else {
            return;
        };
        pending.call = pending.call.reaching(span.end);
        pending.enqueue.is_first |= call.has(Traits::FIRST_LAUNCH);
        (pending.key.function, pending.key.traits) = (Some(call.function), traits);
        pending.key.cause = Cause::of(call.class);
        pending.others_system_ns = call.raw.detail.others_system_ns;
        let start = pending.call.start;
        self.flush_with(id, true);
        if !call.edges.is_empty() {
            // A blocking copy may also wait for others than its own command.
            self.edges(source, start, id, call.edges);
            self.add(start, id, Action::Await);
        }
    }

    #[inline]
    pub(super) fn flush(&mut self, thread: u32) {
        self.flush_with(thread, false);
    }

    #[inline]
    fn flush_with(&mut self, id: u32, has_record: bool) {
        let Some(thread) = self.process.threads.get(id) else {
            return;
        };
        let Some(it) = thread.pending.take() else {
            return;
        };
        let position = self.groups.find(it.key);
        let group = &mut self.groups.all[position as usize];
        let start = it.call.start + it.enqueue.delay_ns;
        let delay_ns = start.saturating_sub(it.ready);
        group.bytes = group.bytes.saturating_add(it.bytes);
        group.others_system_ns = (group.others_system_ns).saturating_add(it.others_system_ns);
        group.device_ns = group.device_ns.saturating_add(it.enqueue.ns);
        group.gap_ns += it.gap_ns;
        group.delay_ns = group.delay_ns.saturating_add(delay_ns);
        if it.enqueue.is_first && delay_ns >= LATE_NS {
            group.compile_ns = group.compile_ns.saturating_add(delay_ns);
        }
        let whole = Span::at(it.ready).reaching((start + it.enqueue.ns).max(it.call.end));
        if whole.length() > group.longest.length() {
            group.longest = whole;
        }
        if let Some(device) = it
            .device
            .filter(|_| !it.key.waits() && !it.enqueue.is_first)
        {
            let sample = &mut self.devices[device];
            sample.call.add_for_quantiles(it.call.length());
            if it.ready == it.call.start {
                sample
                    .call_on_empty_queue
                    .add_for_quantiles(it.call.length());
            }
        }
        let enqueue = Enqueue {
            group: position,
            call_ns: it.call.length(),
            ..it.enqueue
        };
        let (thread, action) = (thread.number, Action::Enqueue(enqueue));
        self.steps.add(it.call.start, Step { thread, action });
        let turn = Turn::Command {
            group: position,
            device: it.device,
            ns: it.enqueue.ns,
            is_download: it.is_download,
            has_record,
        };
        self.turn(id, it.call, turn);
    }
}
