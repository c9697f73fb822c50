//! The thread that lets one GPU's commands go. Its counters see the whole device, so a counted
//! kernel runs with no other kernel or copy beside it.
//!
//! It polls events: a callback would come on a thread of the runtime's, at a time of its choosing.

use super::launches::Launches;
use super::turns::{Gate, GpuTurns, Message};
use crate::counting::cl_amd::Ticket;
use crate::counting::log::{CountedLaunch, NOT_ALONE};
use crate::counting::watchdog::GRACE;
use crate::os;
use crate::session::Session;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};
use wavemeter_opencl::{Owned, kind};
use wavemeter_perfcounters::nvidia::NvidiaBackend;
use wavemeter_recording::variables::WATCHDOG_MS;

const FASTEST_POLL: Duration = Duration::from_micros(20);
const SLOWEST_POLL: Duration = Duration::from_millis(1);
/// With no command held: while the hardware samples, and while it does not.
const SAMPLING_POLL: Duration = Duration::from_millis(5);
const IDLE_POLL: Duration = Duration::from_millis(250);
/// With nothing running for this long, the held commands wait for the program.
const STALL: Duration = Duration::from_millis(2);

/// What a command's turn is for.
pub enum Work {
    /// It may run beside others of its kind.
    Shared,
    Counted(Box<CountedLaunch>),
    /// The Begin or End of a window.
    Boundary(Ticket),
}

/// What the GPU's one sampler is used for.
pub enum Hardware {
    Launches(Box<Launches>),
    Windows(NvidiaBackend),
}

struct GatedCommand {
    awaited: Vec<Owned<kind::Event>>,
    /// Whether none of those that have ended has failed.
    is_sound: bool,
    ready_since: Option<Instant>,
    /// `None` once it has been let go.
    gate: Option<Gate>,
    /// `None` until its call returns, unless that may block.
    work: Option<Work>,
    event: Option<Owned<kind::Event>>,
}

fn has_ended(event: &Owned<kind::Event>) -> bool {
    !event.get().status().is_ok_and(|status| status > 0)
}

impl GatedCommand {
    /// How long it has been ready to start, if it is and has not been let go.
    fn waited(&mut self) -> Option<Duration> {
        self.gate.as_ref()?;
        while let Some(event) = self.awaited.pop_if(|event| has_ended(event)) {
            self.is_sound &= event.get().status() == Ok(0);
        }
        let is_ready = self.awaited.is_empty();
        is_ready.then(|| self.ready_since.get_or_insert_with(Instant::now).elapsed())
    }

    fn is_running(&self) -> bool {
        self.gate.is_none()
    }
}

struct Worker {
    session: &'static Session,
    turns: &'static GpuTurns,
    hardware: Hardware,
    /// In the order of their calls.
    commands: BTreeMap<u64, GatedCommand>,
    /// When a command was last let go, or seen to end.
    progressed: Instant,
    closed_since: Option<Instant>,
}

/// Starts the worker for the turns that it returns.
pub fn start(session: &'static Session, hardware: Hardware) -> Result<&'static GpuTurns, String> {
    struct Ending(&'static GpuTurns);
    impl Drop for Ending {
        fn drop(&mut self) {
            self.0.end();
        }
    }
    let turns = &*Box::leak(Box::default());
    let body = move || {
        let _ending = Ending(turns);
        Worker {
            session,
            turns,
            hardware,
            commands: BTreeMap::new(),
            progressed: Instant::now(),
            closed_since: None,
        }
        .run();
    };
    os::spawn("wavemeter-nv", body)
        .map(|_| turns)
        .map_err(|error| {
            format!(
                "no thread could be started ({error}); raise the limit on processes (ulimit -u)"
            )
        })
}

/// The longer nothing has happened, the less a late look matters.
fn poll_time(since: Instant) -> Duration {
    (since.elapsed() / 16).clamp(FASTEST_POLL, SLOWEST_POLL)
}

impl Worker {
    fn run(mut self) {
        let (mut last_change, mut sampled) = (Instant::now(), Instant::now());
        let mut is_sampling = false;
        loop {
            let changed = self.step();
            if changed {
                (last_change, self.progressed, is_sampling) =
                    (Instant::now(), Instant::now(), true);
            }
            if is_sampling && sampled.elapsed() >= SAMPLING_POLL {
                is_sampling = match &mut self.hardware {
                    Hardware::Launches(launches) => launches.rest(),
                    Hardware::Windows(windows) => windows.keep_up(),
                };
                sampled = Instant::now();
            }
            let stalled = self.progressed.elapsed() > STALL
                && !self.commands.values().any(GatedCommand::is_running);
            let limit = match (changed, self.commands.is_empty(), is_sampling) {
                (true, ..) => Duration::ZERO,
                (_, false, _) => poll_time(last_change),
                (_, _, true) => SAMPLING_POLL,
                _ => IDLE_POLL,
            };
            let is_closed = self.turns.is_closed();
            let limit = if is_closed {
                limit.min(SLOWEST_POLL)
            } else {
                limit
            };
            if self.take_in(stalled, limit) {
                last_change = Instant::now();
            } else if is_closed && stalled && !changed
                || !changed && limit >= SLOWEST_POLL && os::outlived_the_program()
            {
                break;
            }
            if self.is_out_of_time() {
                break;
            }
        }
        if let Hardware::Windows(windows) = &self.hardware {
            windows.release();
        }
    }

    fn is_out_of_time(&mut self) -> bool {
        self.turns.is_closed()
            && self.closed_since.get_or_insert_with(Instant::now).elapsed() > GRACE
    }

    /// Whether there was news.
    fn take_in(&mut self, stalled: bool, limit: Duration) -> bool {
        let held = self
            .commands
            .values()
            .filter(|command| !command.is_running())
            .count();
        let messages = self.turns.receive(held, stalled, limit);
        let any = !messages.is_empty();
        for message in messages {
            match message {
                Message::Held {
                    id,
                    awaited,
                    gate,
                    may_block,
                } => {
                    let command = GatedCommand {
                        awaited,
                        is_sound: true,
                        ready_since: None,
                        gate: Some(gate),
                        work: may_block.then_some(Work::Shared),
                        event: None,
                    };
                    self.commands.insert(id, command);
                }
                Message::Made {
                    id, event: None, ..
                } => drop(self.commands.remove(&id)),
                Message::Made { id, event, work } => {
                    if let Some(command) = self.commands.get_mut(&id) {
                        (command.event, command.work) = (event, Some(work));
                    }
                }
            }
        }
        any
    }

    /// Lets go what may go, in order. Returns whether anything happened.
    fn step(&mut self) -> bool {
        let (before, patience) = (self.commands.len(), self.session.settings.patience);
        let is_over = |command: &GatedCommand| {
            command.is_running() && command.event.as_ref().is_some_and(has_ended)
        };
        self.commands.retain(|_, command| !is_over(command));
        let mut changed = self.commands.len() < before;
        let mut is_busy = self.commands.values().any(GatedCommand::is_running);
        for (&id, command) in &mut self.commands {
            let Some(waited) = command.waited() else {
                continue;
            };
            let is_overdue = waited.min(self.progressed.elapsed()) > patience;
            match command.work.take() {
                None if !is_overdue => continue,
                Some(Work::Counted(launch)) if command.is_sound && !is_overdue && is_busy => {
                    // Nothing overtakes it, or it might never find the GPU idle.
                    command.work = Some(Work::Counted(launch));
                    break;
                }
                Some(Work::Counted(launch)) if command.is_sound && !is_busy => {
                    self.count(id, &launch);
                    return true;
                }
                Some(Work::Counted(launch)) if command.is_sound => {
                    self.hardware.give_up(self.session, &launch);
                }
                // A failure stays with the window, and is reported when its value is asked for.
                Some(Work::Boundary(ticket)) if command.is_sound => {
                    _ = ticket.run();
                }
                _ => {}
            }
            if let Hardware::Launches(launches) = &mut self.hardware {
                launches.disturb();
            }
            command.gate = None;
            (changed, is_busy) = (true, true);
        }
        changed
    }

    fn count(&mut self, id: u64, launch: &CountedLaunch) {
        let Some(mut command) = self.commands.remove(&id) else {
            return;
        };
        let (Some(event), Some(launches)) = (&command.event, self.hardware.launches()) else {
            return;
        };
        if !launches.begin(launch) {
            return self.turns.close();
        }
        command.gate = None;
        let (started, patience) = (Instant::now(), self.session.settings.patience);
        while !has_ended(event) {
            self.take_in(false, poll_time(started));
            let is_overdue =
                |other: &mut GatedCommand| other.waited().is_some_and(|waited| waited > patience);
            if started.elapsed() > patience && self.commands.values_mut().any(is_overdue) {
                self.hardware.give_up(self.session, launch);
                self.commands.insert(id, command);
                return;
            } else if self.is_out_of_time() {
                return;
            }
            self.hardware.launches().map(Launches::keep_up);
        }
        if let Some(launches) = self.hardware.launches() {
            launches.end(launch);
        }
    }
}

impl Hardware {
    fn launches(&mut self) -> Option<&mut Launches> {
        match self {
            Self::Launches(launches) => Some(launches),
            Self::Windows(_) => None,
        }
    }

    /// Two kernels that wait for each other would hang if they took turns.
    fn give_up(&mut self, session: &Session, launch: &CountedLaunch) {
        session.warn(format!(
            "{} and another command have waited {} ms for their turns, perhaps for each other, so \
             they now run side by side and it is not counted. If a kernel is merely slow, raise \
             {WATCHDOG_MS}.",
            String::from_utf8_lossy(&launch.name),
            session.settings.patience.as_millis(),
        ));
        if let Some(launches) = self.launches() {
            launches.refuse(launch, NOT_ALONE);
        }
    }
}
