//! What a HIP call does besides making commands, as its arguments and its result show: its waits,
//! and the memory, streams, graphs and modules that it gives or takes.

use super::api::Role;
use super::call::{self, HipCall, Made};
use super::reports::Asker;
use super::status::{NOT_READY, SUCCESS};
use super::streams::{PER_THREAD, Sort};
use super::waits::Front;
use super::{programs, runtime};
use std::ffi::{CStr, c_int};
use std::sync::atomic::Ordering::Relaxed;
use wavemeter_activity::Kind;
use wavemeter_recording::{BootTime, CallDetail, Edge, HostTime, Traits};

/// `hipStreamNonBlocking`.
const NON_BLOCKING: c_int = 1;

impl HipCall {
    /// The arguments are there, and the runtime has yet to look at them.
    pub fn prepare(&mut self) {
        let hip = self.hip;
        let stream = || hip.streams.find(self.stream_handle(), self.device);
        match self.api.role {
            Role::Wait(awaited) | Role::Poll(awaited) => self.front = self.front(awaited),
            Role::BeginCapture | Role::WaitForEvent => {
                let begins = self.api.role == Role::BeginCapture;
                // Nobody can ask about the stream until its capture ends, which may be never.
                if let Some(stream) = stream().filter(|it| begins && it.batch.is_owed()) {
                    hip.end_batch_if_idle(&stream, Asker::Program(self.device));
                }
                if begins || hip.gate.has_captured.load(Relaxed) {
                    self.close_gate();
                    hip.gate.has_captured.store(true, Relaxed);
                    let known = hip.streams.find(self.stream_handle(), self.device);
                    if begins && known.is_none_or(|stream| stream.handle <= PER_THREAD) {
                        hip.gate.may_capture_unseen.store(true, Relaxed);
                    }
                }
            }
            // HIP refuses the reserved handles.
            Role::DestroyStream if self.stream_handle() > PER_THREAD => {
                let ending = Vec::from_iter(stream());
                hip.before_streams_end(&ending, self.device);
                // The gate is closed only while the stream leaves, since its end may take long.
                hip.gate.close();
                ending.iter().for_each(|stream| hip.streams.remove(stream));
                hip.gate.open();
                self.front = Front::of_streams(ending, Edge::Implicit);
            }
            Role::Reset => {
                let ending = hip.streams.matching(|it| it.device.ordinal == self.device);
                hip.before_streams_end(&ending, self.device);
                self.close_gate();
                let created = ending.iter().filter(|stream| stream.sort != Sort::Null);
                created.for_each(|stream| hip.streams.remove(stream));
                self.front = Front::of_streams(ending, Edge::Implicit);
            }
            // A graph with branches has streams of its own.
            Role::DestroyExecutable if hip.graphs.are_in_flight() || hip.session.has_paused() => {
                hip.await_late_reads();
            }
            _ => {}
        }
    }

    fn close_gate(&mut self) {
        self.hip.gate.close();
        self.holds_gate = true;
    }

    /// The runtime is about to return.
    #[inline(always)]
    pub fn finish(&mut self) {
        (self.timed.iter()).for_each(|timed| timed.caller.start_stopwatch());
        let status = self.layout.status();
        match self.made {
            Made::CountedLaunch if status == SUCCESS && self.timed_ns.is_none() => {
                self.counted = None;
            }
            Made::TimedLaunch if status == SUCCESS && !self.key.is_of_graph() => self.launched(),
            _ => self.conclude(status),
        }
        if let Some(timed) = &mut self.timed {
            timed.leave();
        }
    }

    #[inline(never)]
    fn launched(&mut self) {
        self.add_to_batch();
        if let (Role::Launch(form), Some((_, stream))) = (self.api.role, &self.stream)
            && let stop @ 1.. = self.arguments.events(form)[1]
        {
            self.hip.streams.record_event(stop, stream.clone());
        }
    }

    #[inline(never)]
    fn conclude(&mut self, status: c_int) {
        self.add_to_batch();
        let refused = self.counted.take().filter(|_| status != SUCCESS);
        if let Some((call, counted)) = self.timed.as_mut().zip(refused) {
            call.uncount(counted);
        }
        if std::mem::take(&mut self.holds_gate) {
            self.hip.gate.open();
        }
        if self.key.is_of_graph() {
            (self.hip.graphs).end_call(self.key, HostTime::now(), status != SUCCESS);
        }
        let front = std::mem::take(&mut self.front);
        match (status, self.api.role, &mut self.timed) {
            (_, Role::LastError, _) => {}
            (NOT_READY, Role::Poll(_), Some(call)) => {
                _ = call.polled(self.arguments.first(), false)
            }
            (NOT_READY, ..) => {}
            (SUCCESS, Role::Wait(_) | Role::DestroyStream | Role::Reset, _) => {
                self.waited(front, false);
                self.succeeded();
            }
            (SUCCESS, Role::Poll(_), _) => self.waited(front, true),
            (SUCCESS, ..) => self.succeeded(),
            _ => self.failed(status),
        }
        self.free_copied_text();
    }

    /// Adds to the call's record.
    pub fn note(&mut self, add: impl FnOnce(&mut CallDetail)) {
        if let Some(call) = &mut self.timed {
            add(&mut call.detail);
        }
    }

    fn succeeded(&mut self) {
        let (hip, arguments) = (self.hip, self.arguments);
        if self.made == Made::Nothing && self.note_capture() {
            return;
        }
        match self.api.role {
            _ if matches!(self.made, Made::Copies(_)) => self.copied(),
            Role::LaunchGraph => self.launched_graph(),
            Role::Allocate(form, place) => self.allocated(form, place),
            Role::Free(place) if arguments.first() != 0 => self.freed(place),
            Role::ImportMemory => hip.memory.expect_unseen(),
            Role::MapMemory => {
                (hip.memory).map(
                    arguments.first(),
                    arguments.word(8) as u64,
                    arguments.word(24),
                );
            }
            Role::UnmapMemory => self.unmapped(),
            Role::Reset => self.reset(),
            Role::SetDevice => self.set_device(arguments.integer(0)),
            Role::SetContext => self.set_device(call::current_device()),
            Role::RecordEvent => {
                let stream = self.accepted_stream(self.stream_handle());
                hip.streams.record_event(arguments.first(), stream);
            }
            Role::WaitForEvent if self.made == Made::Nothing => self.wait_for_event(),
            Role::DestroyEvent => hip.streams.forget_event(arguments.first()),
            Role::CreateStream(has_flags) => {
                let (handle, device) = (arguments.created(), hip.devices.get(self.device));
                let sort = match has_flags && arguments.integer(16) & NON_BLOCKING != 0 {
                    true => Sort::NonBlocking,
                    false => Sort::Blocking,
                };
                if handle != 0 {
                    hip.streams.get(handle, device, sort);
                }
                self.note(|it| (it.subject, it.device) = (handle as u64, device.id));
                self.note(|it| it.traits |= Traits::CREATES);
            }
            Role::DestroyStream => self.note(|it| {
                it.subject = arguments.first() as u64;
                it.traits |= Traits::DESTROYS;
            }),
            Role::LoadImage | Role::LoadFile => {
                // SAFETY: the runtime has just loaded what the argument is or names.
                let program = unsafe {
                    match self.api.role {
                        Role::LoadFile => programs::of_file(CStr::from_ptr(arguments.path())),
                        _ => programs::of_image(arguments.source().cast()),
                    }
                };
                hip.programs.set(arguments.created(), program);
                let device = hip.devices.get(self.device).id;
                self.note(|it| (it.subject, it.device) = (program, device));
            }
            Role::FindFunction | Role::AliasFunction => {
                let program = hip.programs.of(arguments.source().addr());
                hip.programs.set(arguments.created(), program);
            }
            Role::UnloadModule => hip.ledger.ids.forget_handles(),
            _ => self.change_graph(),
        }
    }

    fn set_device(&mut self, ordinal: c_int) {
        if std::mem::replace(&mut self.device, ordinal) != ordinal {
            self.stream = None;
        }
    }

    /// For [`Role::WaitForEvent`]. The stream's next command gets the edges: HIP's marker, or a later
    /// one if the event has happened already.
    pub fn wait_for_event(&self) {
        if let Some(mark) = self.hip.streams.event(self.arguments.word(8)) {
            (self.accepted_stream(self.stream_handle())).wait_for(&mark.edges);
        }
    }

    fn look_for_round_trip(&mut self, kind: Kind, size: usize) {
        let (hip, [to, from]) = (self.hip, [0, 8].map(|at| self.arguments.word(at)));
        let (device, host) = if kind == Kind::READ_BUFFER {
            (from, to)
        } else {
            (to, from)
        };
        // The program may have named the wrong direction, which HIP forgives.
        if !hip.memory.is_host(host) {
            return;
        }
        // SAFETY: host memory of that size, which the runtime has just accepted.
        let bytes =
            unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(host), size) };
        if kind == Kind::READ_BUFFER {
            hip.round_trips.downloaded(device, bytes);
        } else if hip.round_trips.is_round_trip(device, bytes) {
            self.note(|detail| detail.traits |= Traits::REDUNDANT | Traits::ROUND_TRIP);
        }
    }

    fn copied(&mut self) {
        if let Some((kind, size)) = self.host_copy.take() {
            self.look_for_round_trip(kind, size);
        }
        let (Some(call), Some((_, stream))) = (&self.timed, &self.stream) else {
            return;
        };
        if !call.detail.traits.has(Traits::BLOCKING) {
            return;
        }
        if self.layout.mixes_copy_times && stream.batch.is_owed() {
            let now = Some(BootTime::now());
            self.hip.ledger.pending.update(self.key, |command| {
                let within = command.copy.as_mut().and_then(|copy| copy.within.as_mut());
                within.into_iter().for_each(|(_, end)| *end = now);
            });
        }
        if stream.latest() == call.correlation {
            (self.hip).collect_after_wait(std::slice::from_ref(stream), false, self.device);
        }
    }

    #[cold]
    fn failed(&mut self, status: c_int) {
        let ledger = &self.hip.ledger;
        ledger.pending.update(self.key, |it| it.is_doubtful = true);
        let name = runtime().map(|runtime| ledger.ids.name(runtime.error_name(status)).id);
        let is_probe = self.api.is_probe(status);
        self.note(|detail| {
            (detail.status, detail.error) = (status, name.unwrap_or_default());
            if is_probe {
                detail.traits |= Traits::PROBE;
            }
        });
    }

    /// Another tool may still want to read it.
    fn free_copied_text(&self) {
        let text = match self.api.role {
            Role::LoadFile => self.arguments.path(),
            Role::FindFunction => self.arguments.function_name(),
            _ => return,
        };
        if self.other_tool.is_none() && call::copies_texts(self.layout) {
            // SAFETY: null, or from `strdup`. The runtime itself uses the program's string.
            unsafe { libc::free(text.cast()) };
        }
    }
}
