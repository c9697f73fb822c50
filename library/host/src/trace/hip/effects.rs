//! What a HIP call does, as its arguments and its result show: the commands that it makes, and the
//! memory, streams and modules that it gives or takes.

use super::api::{Launch, Place, Role};
use super::call::{Call, Captured};
use super::ids::Kernel;
use super::ledger::Announced;
use super::memory::Block;
use super::pending::Origin;
use super::repeats::Request;
use super::status::{NOT_READY, SUCCESS};
use super::{programs, runtime};
use crate::session::runs::Likeness;
use std::ffi::{CStr, c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use wavemeter_activity::{Kind, Op};
use wavemeter_recording::{CallDetail, HostTime, SiteId, Traits};

impl Call {
    /// The runtime is making a command of that operation. Returns whether it is to be timed.
    #[inline(always)]
    pub fn announce(&mut self, op: Op) -> Option<bool> {
        if let (Op::Dispatch, Role::Launch(form), None) = (op, self.api.role, &self.hip.sampling) {
            let (timed, request) = (self.timed.as_ref()?, self.request(form));
            if self
                .hip
                .ledger
                .repeat(timed, self.key, self.device, &request)
                .is_some()
            {
                self.has_launched = true;
                return Some(true);
            }
        }
        self.announce_other(op)
    }

    #[inline(never)]
    fn announce_other(&mut self, op: Op) -> Option<bool> {
        let likeness = self.likeness(op);
        if likeness.is_some_and(|it| {
            self.timed
                .as_ref()
                .and_then(|call| call.join_run(&it))
                .is_some()
        }) {
            self.has_launched = true;
            return Some(false);
        }
        self.announce_single(op, likeness)
    }

    /// For a launch that `--overhead` may leave untimed. With events it is timed anyway, and its
    /// record would lack the call's id.
    #[inline(always)]
    fn likeness(&self, op: Op) -> Option<Likeness> {
        let (Op::Dispatch, Role::Launch(form), Some(_)) = (op, self.api.role, &self.hip.sampling)
        else {
            return None;
        };
        let version = self.hip.ledger.ids.as_ref()?.version.load(Relaxed);
        let launch = (!self.arguments.has_events(form)).then(|| self.request(form))?;
        let place = (self.stream(form)).map_or(0, |it| it << 8 | self.device as usize);
        let handles = [place, launch.handle];
        Some(Likeness::new(
            handles,
            version,
            launch.geometry,
            launch.dynamic_lds_bytes,
        ))
    }

    /// The launch's stream, if that can make a difference to its device. Before HIP 7, a thread may
    /// launch into a stream of any.
    #[inline(always)]
    fn stream(&self, form: Launch) -> Option<usize> {
        let matters = self.hip.ledger.has_switched.load(Relaxed);
        matters.then(|| self.arguments.stream(form))
    }

    fn device_of_launch(&self, form: Launch) -> c_int {
        let of_stream = |stream| self.hip.ledger.streams.lock().get(&stream).copied();
        self.stream(form).and_then(of_stream).unwrap_or(self.device)
    }

    #[inline(always)]
    fn request(&self, form: Launch) -> Request {
        let (geometry, dynamic_lds_bytes) = self.arguments.sizes(form);
        Request {
            handle: self.arguments.function(form).addr(),
            geometry,
            dynamic_lds_bytes,
            site: self.site,
        }
    }

    #[inline(never)]
    fn announce_single(&mut self, op: Op, likeness: Option<Likeness>) -> Option<bool> {
        let (hip, api, arguments) = (self.hip, self.api, self.arguments);
        let kernel = match (op, api.role) {
            (Op::Dispatch, Role::Launch(form)) => self.kernel(form, arguments.function(form)),
            _ => None,
        };
        if let (Some(kernel), Role::Launch(form), None) = (kernel, api.role, &hip.sampling) {
            hip.ledger
                .ids
                .as_ref()?
                .expect_repeats(self.request(form), kernel);
        }
        let device = match (api.role, likeness) {
            (Role::Launch(form), Some(_)) => self.device_of_launch(form),
            _ => self.device,
        };
        let timed = self.timed.as_mut()?;
        let mut origin = Origin {
            correlation: timed.correlation,
            thread: timed.caller.thread(),
            enqueued: timed.start,
            ..Origin::default()
        };
        let mut sample = None;
        let kind = match (op, api.role) {
            (Op::Dispatch, Role::Launch(form)) => {
                self.has_launched = true;
                (origin.geometry, origin.detail.dynamic_lds_bytes) = arguments.sizes(form);
                if let Some(kernel) = kernel {
                    origin.detail.program = kernel.program;
                    if kernel.launch() {
                        timed.detail.traits |= Traits::FIRST_LAUNCH;
                    }
                    if let (Some(sampling), Some(likeness)) = (&hip.sampling, likeness) {
                        let launch = (&*timed, &likeness);
                        sample = sampling.take_turn(kernel, device, &mut origin, launch);
                        if sample.is_none() {
                            timed.caller.count_enqueued(1);
                            return Some(false);
                        }
                    }
                }
                Kind::KERNEL
            }
            (Op::Dispatch, _) => Kind::TASK,
            (Op::Copy, Role::Copy(form)) => {
                let (mut request, ends) = arguments.copy(form);
                if hip.memory.resolve(form, &mut request, ends) {
                    timed.detail.traits |= Traits::PAGEABLE;
                }
                timed.detail.bytes = request.bytes;
                origin.copy = Some(request);
                request.direction.unwrap_or(Kind::COPY_BUFFER)
            }
            (Op::Copy, Role::Fill) => Kind::FILL_BUFFER,
            (Op::Copy, _) => Kind::COPY_BUFFER,
            (Op::Barrier, _) => Kind::MARKER,
        };
        if op == Op::Copy && api.blocks() {
            timed.detail.traits |= Traits::BLOCKING;
        }
        origin.detail.site = match self.site {
            SiteId(0) => timed.caller.site(),
            known => known,
        };
        let call_name = || Some(hip.ledger.ids.as_ref()?.name(api.name));
        let command = Announced {
            key: self.key,
            op,
            kind,
            name: kernel.map(|kernel| kernel.name).or_else(call_name),
            device,
            origin,
            sample,
        };
        hip.ledger.announce(timed.caller, command);
        Some(true)
    }

    /// The runtime must have accepted `function`. `None` if nothing is recorded.
    #[inline]
    fn kernel(&self, form: Launch, function: *const c_void) -> Option<&'static Kernel> {
        let ask = || {
            // SAFETY: the runtime has accepted it, in this very call.
            let name = runtime().and_then(|runtime| unsafe { runtime.kernel_name(form, function) });
            (
                name.unwrap_or(self.api.name),
                self.hip.programs.of(function.addr()),
            )
        };
        Some(self.hip.ledger.ids.as_ref()?.kernel(function.addr(), ask))
    }

    /// The runtime is about to return.
    #[inline(always)]
    pub fn finish(&mut self) {
        let end = HostTime::now();
        let status = self.layout.status();
        if status != SUCCESS || !self.has_launched {
            self.conclude(status, end);
        }
        if let Some(timed) = &mut self.timed {
            timed.leave_at(end);
        }
    }

    #[inline(never)]
    fn conclude(&mut self, status: c_int, end: HostTime) {
        let mut detail = self.timed.map(|timed| timed.detail).unwrap_or_default();
        match status {
            _ if self.api.role == Role::LastError => return,
            NOT_READY => return,
            SUCCESS => self.succeeded(&mut detail, end),
            _ => self.failed(&mut detail, status),
        }
        if let Some(timed) = &mut self.timed {
            timed.detail = detail;
        }
        self.free_copied_text();
    }

    fn succeeded(&mut self, detail: &mut CallDetail, end: HostTime) {
        let (hip, arguments) = (self.hip, self.arguments);
        let mut of_memory = |traits, address: usize, bytes, place| {
            (detail.subject, detail.bytes) = (address as u64, bytes);
            detail.traits |= traits;
            if place == Place::Host {
                detail.traits |= Traits::ON_HOST;
            }
        };
        match self.api.role {
            // It made no command, so it was captured.
            Role::Launch(form) => {
                self.capture_kernel();
                self.put_in_graph(form, arguments.function(form));
            }
            Role::HostFunction if self.captured == Captured::Kernel => {
                self.captured = Captured::KernelThenHostFunction;
            }
            Role::EndGraph => self.captured = Captured::NoKernel,
            Role::AddKernelNode => {
                self.capture_kernel();
                self.put_in_graph(Launch::Stub, arguments.node_function());
            }
            Role::Allocate(form, place) => {
                if let (address @ 1.., bytes) = arguments.allocation(form) {
                    hip.memory.add(
                        address,
                        Block {
                            bytes,
                            place,
                            since: end,
                        },
                    );
                    of_memory(Traits::ALLOCATES, address, bytes, place);
                }
            }
            Role::Free(place) if arguments.destroyed() != 0 => {
                let (address, start) = (arguments.destroyed(), self.timed.map(|timed| timed.start));
                let block = hip.memory.remove(address, start.unwrap_or(end));
                let (bytes, place) = block.map_or((0, place), |block| (block.bytes, block.place));
                of_memory(Traits::FREES, address, bytes, place);
            }
            Role::MapMemory => hip.memory.expect_unseen(),
            Role::Reset => hip.memory.clear(),
            Role::SetDevice => {
                self.device = arguments.device();
                if self.device != 0 && !hip.ledger.has_switched.load(Relaxed) {
                    hip.ledger.has_switched.store(true, Relaxed);
                }
            }
            Role::CreateStream => {
                (hip.ledger.streams.lock()).insert(arguments.created(), self.device);
                // It may have the address of one that was on another device.
                if let (Some(ids), true) = (&hip.ledger.ids, hip.ledger.has_switched.load(Relaxed))
                {
                    ids.version.fetch_add(1, Relaxed);
                }
            }
            Role::DestroyStream => drop(hip.ledger.streams.lock().remove(&arguments.destroyed())),
            Role::LoadImage | Role::LoadFile => {
                // SAFETY: the runtime has just loaded what the argument is or names.
                detail.subject = unsafe {
                    match self.api.role {
                        Role::LoadFile => programs::of_file(CStr::from_ptr(arguments.path())),
                        _ => programs::of_image(arguments.source().cast()),
                    }
                };
                hip.programs.set(arguments.created(), detail.subject);
            }
            Role::FindFunction | Role::AliasFunction => {
                let program = hip.programs.of(arguments.source().addr());
                hip.programs.set(arguments.created(), program);
            }
            Role::UnloadModule => hip.ledger.ids.iter().for_each(|ids| ids.forget_handles()),
            _ => {}
        }
    }

    fn capture_kernel(&mut self) {
        if self.captured == Captured::KernelThenHostFunction && self.layout.demangles_graphs {
            self.hip.session.warn(
                "a HIP graph has kernels on both sides of a host function, and HIP 7.2 may not \
                 report the earlier ones. Launch them outside the graph to have them recorded.",
            );
        }
        // While paused, a launch that was not captured comes here too.
        if self.timed.is_some() {
            self.captured = Captured::Kernel;
        }
    }

    /// A graph's records have nothing but its kernels' names, which HIP 7 demangles.
    fn put_in_graph(&self, form: Launch, function: *const c_void) {
        if let (Some(kernel), Some(ids), Some(runtime)) =
            (self.kernel(form, function), &self.hip.ledger.ids, runtime())
            && self.layout.demangles_graphs
        {
            ids.add_spelling(kernel.name, |symbol| runtime.demangled(symbol));
        }
    }

    #[cold]
    fn failed(&self, detail: &mut CallDetail, status: c_int) {
        self.hip.ledger.pending.doubt(self.key);
        detail.status = status;
        if let Some((ids, runtime)) = self.hip.ledger.ids.as_ref().zip(runtime()) {
            detail.error = ids.name(runtime.error_name(status)).id;
        }
        if self.api.is_probe(status) {
            detail.traits |= Traits::PROBE;
        }
    }

    /// For an enter hook the runtime duplicates each string, and nobody frees it. Another tool may
    /// still want to read it.
    fn free_copied_text(&self) {
        let text = match self.api.role {
            _ if !self.layout.duplicates_texts || self.other_tool.is_some() => return,
            Role::LoadFile => self.arguments.path(),
            Role::FindFunction => self.arguments.function_name(),
            _ => return,
        };
        // SAFETY: null, or from `strdup`. The runtime itself uses the program's string.
        unsafe { libc::free(text.cast()) };
    }
}
