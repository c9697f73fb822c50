//! The commands that a HIP call makes, as its arguments describe them.

use super::api::{CopyForm, Launch, Role};
use super::arguments::{Arguments, CopyRequest};
use super::call::{HipCall, Made};
use super::graphs::Plan;
use super::ids::Kernel;
use super::pending::{Waiting, WaitingCopy};
use super::reports::Asker;
use super::streams::{Sort, Stream};
use super::{HipTracer, round_trips, runtime};
use crate::session;
use crate::session::commands::{Description, Fate, Signature, Timed};
use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use wavemeter_activity::{Direction, Kind, Op};
use wavemeter_recording::{BootTime, CallDetail, Command, Shape, Traits};

/// HIP copies pageable memory up to this size aside and returns. For more, it waits.
const STAGED_BYTES: u64 = 1 << 20;
/// HIP has a kernel copy up to this size, and the copy engine anything larger.
const BY_KERNEL_BYTES: u64 = 16 << 10;
/// What a copy is taken to manage when a batch is sized: PCIe's speed.
const BYTES_PER_NS: u64 = 16;

impl HipTracer {
    /// Unless `is_stub`, the runtime must have accepted `function`.
    pub fn kernel(&self, function: *const c_void, is_stub: bool) -> Option<&'static Kernel> {
        self.ledger.ids.kernel(function.addr(), || {
            // SAFETY: the caller's promise.
            let name = unsafe { runtime()?.kernel_name(function, is_stub) }?;
            Some((name, self.programs.of(function.addr())))
        })
    }

    #[inline(always)]
    pub fn launch_signature(
        &self,
        stream: &Stream,
        arguments: Arguments,
        form: Launch,
    ) -> Signature {
        let (geometry, dynamic_lds_bytes) = arguments.sizes(form);
        Signature {
            handles: [stream.serial, arguments.function(form).addr()],
            version: self.ledger.ids.version.load(Relaxed),
            kind: Kind::KERNEL,
            geometry,
            dynamic_lds_bytes,
            bytes: None,
        }
    }

    /// The copy that `arguments` ask for, and whether its host memory is pageable.
    pub fn copy_request(
        &self,
        arguments: Arguments,
        form: CopyForm,
        index: u32,
    ) -> (CopyRequest, bool) {
        let (mut request, ends) = arguments.copy(form, index as usize);
        let resolved = self.memory.resolve(form, &mut request, ends);
        if let Some(peers) = resolved.peers {
            request.ends = peers.map(|ordinal| self.devices.get(ordinal).id);
        }
        (request, resolved.is_pageable)
    }

    /// The stream's queue completes `shape`, once a record has named it.
    fn describe(
        &self,
        shape: Shape,
        stream: &Stream,
        kernel: Option<&'static Kernel>,
    ) -> Description {
        Description {
            shape: Shape {
                queue: stream.queue_id().unwrap_or_default(),
                ..shape
            },
            meter: self.meter,
            context: kernel.map_or(0, |it| std::ptr::from_ref(it).expose_provenance()),
            is_final: stream.queue_id().is_some(),
        }
    }
}

impl HipCall {
    /// The runtime is making a command of that operation. Returns whether it is to be timed.
    #[inline(always)]
    pub fn announce(&mut self, op: Op) -> Option<bool> {
        match (op, self.api.role) {
            (Op::Dispatch, Role::Launch(form)) => self.announce_launch(form),
            _ => self.announce_other(op),
        }
    }

    /// The handle of the call's stream.
    #[inline(always)]
    pub fn stream_handle(&self) -> usize {
        match self.api.role {
            Role::Launch(form) => self.arguments.stream(form),
            _ => self.api.stream.map_or(0, |at| self.arguments.word(at)),
        }
    }

    /// Makes `self.stream` that of `handle`, which the runtime has accepted.
    #[inline(always)]
    fn choose_stream(&mut self, handle: usize) {
        let is_it =
            |(its, stream): &(usize, Arc<Stream>)| *its == handle && !stream.is_gone.load(Relaxed);
        if !self.stream.as_ref().is_some_and(is_it) {
            self.look_up_stream(handle);
        }
    }

    #[inline(never)]
    fn look_up_stream(&mut self, handle: usize) {
        let stream = self.accepted_stream(handle);
        if !stream.device.is_used.swap(true, Relaxed) {
            session::exit_before_runtimes();
        }
        self.stream = Some((handle, stream));
    }

    /// One that was created before we attached is taken to wait for no other.
    pub fn accepted_stream(&self, handle: usize) -> Arc<Stream> {
        let device = self.hip.devices.get(self.device);
        self.hip.streams.get(handle, device, Sort::NonBlocking)
    }

    #[inline(always)]
    fn announce_launch(&mut self, form: Launch) -> Option<bool> {
        let (hip, arguments) = (self.hip, self.arguments);
        self.choose_stream(arguments.stream(form));
        let ((_, stream), call) = (self.stream.as_ref()?, self.timed.as_mut()?);
        let signature = hip.launch_signature(stream, arguments, form);
        let function = arguments.function(form);
        let name = self.api.name;
        let describe = |detail: &mut CallDetail| {
            let kernel = hip.kernel(function, form.takes_stub());
            if kernel.is_some_and(Kernel::launch) {
                detail.traits |= Traits::FIRST_LAUNCH;
                detail.device = stream.device.id;
            }
            let shape = Shape {
                kind: Kind::KERNEL,
                name: kernel
                    .map_or_else(|| hip.ledger.ids.name(name), |it| it.name)
                    .id,
                geometry: signature.geometry,
                program: kernel.map_or(0, |kernel| kernel.program),
                dynamic_lds_bytes: signature.dynamic_lds_bytes,
                ..Shape::default()
            };
            Some(hip.describe(shape, stream, kernel))
        };
        // With events, HIP times the launch anyway, and its record would lack the call's id.
        if arguments.events(form) != [0; 2] {
            let Description { shape, context, .. } = describe(&mut call.detail)?;
            let timed = Timed::of(shape, None);
            self.time(Op::Dispatch, Timed { context, ..timed }, None);
            return Some(true);
        }
        let fate = call.command(&signature, describe)?;
        self.made = Made::CountedLaunch;
        self.follow(Op::Dispatch, fate, None)
    }

    #[inline(always)]
    fn follow(&mut self, op: Op, fate: Fate, copy: Option<WaitingCopy>) -> Option<bool> {
        match fate {
            Fate::Counted(counted) => {
                self.counted = Some(counted);
                self.pass_untimed().map(|()| false)
            }
            Fate::Timed(timed) => self.time(op, timed, copy).map(|()| true),
        }
    }

    /// The timed commands before this one are not to wait for all those that follow it.
    #[inline(always)]
    fn pass_untimed(&self) -> Option<()> {
        let (_, stream) = self.stream.as_ref()?;
        if stream.batch.is_open() {
            self.hip.end_batch(stream, Asker::Program(self.device));
        }
        stream.advance(self.timed.as_ref()?.correlation);
        Some(())
    }

    /// Writes the command's record, and keeps what is needed to complete it.
    #[inline(never)]
    fn time(&mut self, op: Op, mut timed: Timed, copy: Option<WaitingCopy>) -> Option<()> {
        let (hip, (_, stream), call) = (self.hip, self.stream.as_ref()?, self.timed.as_mut()?);
        // SAFETY: 0, or what `describe` made of a kernel, which is never freed.
        let kernel = unsafe { std::ptr::with_exposed_provenance::<Kernel>(timed.context).as_ref() };
        let ns = kernel.map_or(timed.bytes.unwrap_or(0) / BYTES_PER_NS, Kernel::expected_ns);
        if stream.batch.is_full_with(ns) {
            hip.end_batch(stream, Asker::Program(self.device));
        }
        timed.shape.site = self.site;
        let slot = call.record_command(&timed, &hip.streams.take_edges(stream));
        stream.advance(call.correlation);
        *self.timed_ns.get_or_insert(0) += ns;
        hip.ledger.pending.insert(Waiting {
            key: self.key,
            op,
            is_doubtful: false,
            correlation: call.correlation,
            enqueued: call.start,
            timed,
            kernel,
            copy: copy.map(Box::new),
            stream: stream.clone(),
            slot,
        });
        if op == Op::Dispatch {
            self.made = Made::TimedLaunch;
        }
        Some(())
    }

    /// The call's timed commands are enqueued now. Until then, an idle stream says nothing of them.
    pub fn add_to_batch(&mut self) -> Option<()> {
        let (ns, (_, stream)) = (self.timed_ns.take()?, self.stream.as_ref()?);
        stream.batch.add(self.timed.as_ref()?.correlation, ns);
        if self.key.is_of_graph() {
            // HIP ends the batch after a graph.
            stream.batch.close();
        } else if stream.batch.is_full_with(0) {
            self.hip.end_batch(stream, Asker::Program(self.device));
        }
        self.hip.wake_collector();
        Some(())
    }

    #[inline(never)]
    fn announce_other(&mut self, op: Op) -> Option<bool> {
        // HIP 5.7 ends a stream with a marker of its own. Looking the stream up would leave an entry
        // for the next one that gets its handle. Declining also keeps HIP from timing the marker.
        if op == Op::Barrier && matches!(self.api.role, Role::DestroyStream | Role::Reset) {
            return Some(false);
        }
        self.choose_stream(self.stream_handle());
        match (op, self.api.role) {
            (_, Role::LaunchGraph | Role::LaunchOnDevices) => self.announce_graph(),
            (Op::Copy, _) => self.announce_copy(),
            _ => self.announce_marker(),
        }
    }

    /// HIP adds one where a stream has to wait for another.
    fn announce_marker(&mut self) -> Option<bool> {
        if self.api.role == Role::WaitForEvent {
            self.wait_for_event();
            self.made = Made::Marker;
        }
        let (_, stream) = self.stream.as_ref()?;
        if self.timed.as_ref()?.caller.is_skipping() {
            return Some(false);
        }
        let shape = Shape {
            kind: Kind::MARKER,
            name: self.hip.ledger.ids.name(self.api.name).id,
            queue: stream.queue_id().unwrap_or_default(),
            ..Shape::default()
        };
        self.time(Op::Barrier, Timed::of(shape, None), None)?;
        Some(true)
    }

    fn announce_copy(&mut self) -> Option<bool> {
        let (hip, api, arguments) = (self.hip, self.api, self.arguments);
        let earlier = match self.made {
            Made::Copies(count) => count,
            _ => 0,
        };
        self.made = Made::Copies(earlier + 1);
        let (mut request, is_pageable) = match api.role {
            Role::Copy(form) => hip.copy_request(arguments, form, earlier),
            _ => (CopyRequest::default(), false),
        };
        if let Role::Fill(element) = api.role {
            request.direction = Some(Kind::FILL_BUFFER);
            request.bytes = element.map(|bytes| bytes.saturating_mul(arguments.word(16) as u64));
        }
        let blocks = match request.direction.and_then(Kind::direction) {
            Some(Direction::HostToDevice) if is_pageable => {
                api.blocks() || request.bytes > Some(STAGED_BYTES)
            }
            Some(Direction::DeviceToHost) if is_pageable => true,
            // HIP does not wait for a copy within a device, or for `hipMemcpyPeer`.
            Some(Direction::DeviceToDevice) => {
                let is_peer = request.ends != <[_; 2]>::default();
                api.blocks() && is_peer && api.role != Role::Copy(CopyForm::Peer)
            }
            _ => api.blocks(),
        };

        let ((_, stream), call) = (self.stream.as_ref()?, self.timed.as_mut()?);
        self.host_copy = None;
        if let Role::Copy(CopyForm::Plain | CopyForm::Directed(_)) = api.role
            && let Some(bytes @ round_trips::SMALLEST..) = request.bytes
            && let Some(kind @ (Kind::READ_BUFFER | Kind::WRITE_BUFFER)) = request.direction
            && (blocks || kind == Kind::WRITE_BUFFER)
        {
            let streams = hip.streams.of_device(stream.device.ordinal);
            hip.round_trips.begin_copy(call.correlation, &streams);
            self.host_copy = Some((kind, bytes as usize));
        }
        if matches!(api.role, Role::Copy(_)) {
            call.detail.bytes += request.bytes.unwrap_or(0);
        }
        for (holds, traits) in [(blocks, Traits::BLOCKING), (is_pageable, Traits::PAGEABLE)] {
            if holds {
                call.detail.traits |= traits;
            }
        }
        let copy = WaitingCopy {
            request,
            within: (blocks && self.layout.mixes_copy_times).then(|| (BootTime::now(), None)),
            is_pageable,
        };
        let [from, to] = request.ends.map(|device| device.0 as usize);
        let signature = Signature {
            handles: [stream.serial, from << 32 | to],
            kind: request.direction.unwrap_or(Kind::COPY_BUFFER),
            bytes: request.bytes,
            ..Signature::default()
        };
        let shape = Shape {
            kind: signature.kind,
            ends: request.ends,
            ..Shape::default()
        };
        // Only a record would say what the others are.
        let is_known = request.direction.is_some() && request.bytes.is_some();
        let fate = match is_known && api.role != Role::Copy(CopyForm::Batch) {
            true => call.command(&signature, |_| Some(hip.describe(shape, stream, None)))?,
            false => Fate::Timed(Timed::of(
                hip.describe(shape, stream, None).shape,
                request.bytes,
            )),
        };
        // HIP 7.2 puts a barrier between a kernel and the copy engine, and may then give the copy
        // the barrier's end. After a marker it needs none.
        let is_within_device = matches!(signature.kind, Kind::FILL_BUFFER | Kind::COPY_BUFFER)
            && request.direction.is_some()
            && from == to;
        if self.layout.mixes_copy_times
            && matches!(fate, Fate::Timed(_))
            && !is_within_device
            && request.bytes.is_none_or(|bytes| bytes > BY_KERNEL_BYTES)
        {
            hip.add_marker(stream, self.device);
        }
        self.follow(Op::Copy, fate, Some(copy))
    }

    /// All the commands of the launch are decided at HIP's first question.
    fn announce_graph(&mut self) -> Option<bool> {
        if self.made != Made::Nothing {
            return Some(self.made == Made::TimedLaunch);
        }
        let (hip, (_, stream), call) = (self.hip, self.stream.as_ref()?, self.timed.as_mut()?);
        let executable = (self.api.role == Role::LaunchGraph).then(|| self.arguments.first());
        let plan = executable.and_then(|executable| hip.graphs.plan(executable));
        let schedule = plan.as_deref().map(Plan::schedule);
        let ns = schedule.map_or(0, |schedule| schedule.expected_ns());
        let mut shape = Shape {
            kind: Kind::TASK,
            name: hip.ledger.ids.name(self.api.name).id,
            queue: stream.queue_id().unwrap_or_default(),
            ..Shape::default()
        };

        // Only a graph that is one command can go untimed, by one answer.
        let is_one = |it: &&_| self.layout.batches_graphs && super::graphs::can_be_counted(it);
        if let Some(schedule) = schedule
            .filter(is_one)
            .filter(|_| stream.queue_id().is_some())
        {
            let turn = call.take_turn(schedule.commands as u32, ns, hip.meter);
            shape.period = turn.period;
            if !turn.timed {
                for planned in schedule.all() {
                    let own = Shape {
                        queue: shape.queue,
                        period: shape.period,
                        ..planned.shape
                    };
                    call.count(&own, planned.bytes);
                }
                self.made = Made::CountedGraph;
                return self.pass_untimed().map(|()| false);
            }
        }
        if stream.batch.is_full_with(ns) {
            hip.end_batch(stream, Asker::Program(self.device));
        }
        shape.site = call.caller.site();
        let edges = hip.streams.take_edges(stream);
        let placeholder = call.record_command(&Timed::of(shape, None), &edges);
        let origin = Command {
            shape,
            correlation: call.correlation,
            thread: call.caller.thread(),
            enqueued: call.start,
            ..Command::default()
        };
        (hip.graphs).begin_launch(
            self.key,
            (plan, stream.clone()),
            (origin, edges),
            placeholder,
        );
        stream.advance(call.correlation);
        self.timed_ns = Some(0);
        self.made = Made::TimedLaunch;
        Some(true)
    }
}
