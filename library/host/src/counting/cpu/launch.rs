//! Counting each launch. The program's kernel is enqueued between two commands of ours:
//!
//! 1. one that says that the queue has come this far;
//! 2. the kernel, held by a user event until its turn comes;
//! 3. one that reads the counters and passes the turn on.
//!
//! A kernel asks for its turn when the first has run and its wait list has completed. So turns go
//! in the order in which kernels become ready, and one that waits for the program holds up no other
//! queue. The first command has no wait list: it stays in the queue if the launch is refused.
//!
//! Copies run on the same threads, so they take turns too, unless their call blocks. On PoCL such a
//! call waits for the whole queue, and until it returns nothing tells us that the copy has ended.

use super::group::Group;
use super::turns::Entering;
use super::{Cpus, command};
use crate::counting::log::{CountedLaunch, NOT_ALONE};
use crate::counting::selection::{Choice, Selection, Tally};
use crate::counting::watchdog::Named;
use crate::os::{self, guard};
use crate::session::{Launch, Watch};
use std::sync::atomic::{AtomicUsize, Ordering::AcqRel};
use std::sync::{Arc, OnceLock};
use wavemeter_locks::{Mutex, rank};
use wavemeter_opencl::sys::{CL_COMPLETE, CL_RUNNING};
use wavemeter_opencl::{Event, Owned, Status, kind};
use wavemeter_perfcounters::{CounterSet, Error, Result};
use wavemeter_recording::BootTime;

/// A kernel or a copy that waits for its turn, or has it.
pub struct HeldCommand {
    cpus: &'static Cpus,
    /// `None` for a copy.
    tally: Option<&'static Tally>,
    gate: Owned<kind::Event>,
    /// What must yet happen before it asks for its turn: the first command, each event of its wait
    /// list, and the end of the program's call.
    awaited: AtomicUsize,
    /// Empty for a launch that is not counted. It takes turns all the same, to stay out of others.
    counted: OnceLock<Counted>,
}

struct Counted {
    group: &'static Group,
    launch: CountedLaunch,
    started: Mutex<rank::CpuLaunch, Result<BootTime>>,
}

/// A launch's counts, and when they began.
pub type Counts = Result<(BootTime, Vec<u64>)>;

impl Named for Arc<HeldCommand> {
    fn name(&self) -> Option<&[u8]> {
        Some(&self.tally?.name)
    }
}

impl HeldCommand {
    fn one_less(self: &Arc<Self>) {
        if self.awaited.fetch_sub(1, AcqRel) == 1 {
            self.cpus.turns.ask(self.clone());
        }
    }

    fn open_gate(&self) {
        let _ = self.gate.get().set_status(CL_COMPLETE);
    }

    /// Starts the counters and lets the kernel go.
    pub fn admit(&self) {
        self.counted.get().inspect(|counted| counted.start());
        self.open_gate();
    }

    /// After the kernel. `None` if it is not counted.
    pub fn read(&self) -> Option<Counts> {
        self.counted.get().map(|Counted { group, started, .. }| {
            let (started, mut samples) = (started.lock().clone()?, Vec::new());
            group.set.stop()?;
            group.set.samples_into(&mut samples)?;
            Ok((started, samples))
        })
    }

    pub fn record(&self, counts: Counts, ran_alone: bool) {
        let (end, Some(Counted { group, launch, .. })) = (BootTime::now(), self.counted.get())
        else {
            return;
        };
        match counts {
            _ if !ran_alone => group.log.record(launch, end..end, Err(NOT_ALONE)),
            Err(error) => group.log.record(launch, end..end, Err(&error.to_string())),
            Ok((start, samples)) => {
                group.log.record(launch, start..end, Ok(&samples));
                group.log.publish(launch, start..end, &samples);
            }
        }
    }

    /// A kernel whose wait list fails never runs, so it takes no turn.
    fn follow(self: &Arc<Self>, event: Event<'_>) {
        let (held, own) = (self.clone(), event.retain());
        let ended = move |_| {
            guard((), || match own.get().status() {
                Ok(CL_COMPLETE) => held.one_less(),
                _ => held.open_gate(),
            })
        };
        if event.on_reaching(CL_COMPLETE, ended).is_err() {
            self.one_less();
        }
    }
}

impl Counted {
    fn start(&self) {
        *self.started.lock() = self.group.set.start().map(|()| BootTime::now());
    }
}

/// Enqueues the first command. `None` if an argument is bad, which the runtime is left to say.
pub fn bracket(
    cpus: &'static Cpus,
    groups: &'static [Group],
    asked: &Launch<'_>,
    choice: Choice,
) -> Option<Box<dyn Watch>> {
    let selection = cpus.session.part::<Selection>();
    let tally = match asked.kernel {
        Some(kernel) => Some(selection.tally(kernel.name(&mut Vec::new()).ok()?.to_bytes())),
        None => None,
    };
    let held = Arc::new(HeldCommand {
        cpus,
        tally,
        gate: asked.queue.context().ok()?.create_user_event().ok()?,
        awaited: AtomicUsize::new(asked.waits.len() + 2),
        counted: OnceLock::new(),
    });
    let (arriving, entering) = (held.clone(), cpus.turns.enter(asked.queue));
    let arrival = command::enqueue(asked.queue, &[], move || arriving.one_less()).ok()?;
    let programs = asked.waits.iter().map(|event| event.retain());
    let waits = programs.chain([arrival, held.gate.clone()]).collect();
    Some(Box::new(Bracket {
        _entering: entering,
        held,
        groups,
        choice,
        waits,
    }))
}

/// A launch whose first command has been enqueued.
struct Bracket {
    _entering: Entering,
    held: Arc<HeldCommand>,
    groups: &'static [Group],
    choice: Choice,
    /// The program's, that command, and the gate.
    waits: Vec<Owned<kind::Event>>,
}

impl Bracket {
    fn pick(&self, asked: &Launch<'_>) -> Option<Counted> {
        let tally = self.held.tally.filter(|_| !asked.paused)?;
        let pick = tally.choose(self.choice, None, self.groups.len())?;
        Some(Counted {
            group: &self.groups[pick.group],
            launch: CountedLaunch {
                name: tally.name.clone(),
                pick,
                device_number: asked.names.device_number,
                queue: asked.names.index,
                thread: os::thread_id(),
                correlation: asked.correlation,
                geometry: asked.geometry,
                ..CountedLaunch::default()
            },
            started: Mutex::new(Err(Error::NeverRan("Begin"))),
        })
    }
}

impl Watch for Bracket {
    fn waits(&self) -> Option<&[Event<'_>]> {
        Some(Owned::as_handles(&self.waits))
    }

    fn accepted(self: Box<Self>, asked: &Launch<'_>, kernel: Event<'_>) {
        let held = &self.held;
        if let Some(counted) = self.pick(asked) {
            held.counted.get_or_init(|| counted);
            let running = held.clone();
            let _ = kernel.on_reaching(CL_RUNNING, move |_| guard((), || on_running(&running)));
        }
        let leaving = held.clone();
        match command::enqueue(asked.queue, &[kernel], move || {
            leaving.cpus.turns.pass(&leaving)
        }) {
            Ok(_) => {
                asked.waits.iter().for_each(|&event| held.follow(event));
                held.one_less();
            }
            Err(status) => {
                held.cpus
                    .session
                    .warn(format!("a launch is not counted: {status}"));
                held.open_gate();
            }
        }
        let _ = asked.queue.flush();
    }

    fn refused(self: Box<Self>, _: &Launch<'_>, _: Status) {
        self.held.open_gate();
    }
}

/// PoCL compiles a kernel on a worker at its first launch, and only then calls it running, so
/// counting from here leaves the compiler out. A callback on any other thread may come late.
fn on_running(held: &HeldCommand) {
    let on_worker = |counted: &&Counted| counted.group.threads.contains(&os::thread_id());
    held.counted
        .get()
        .filter(on_worker)
        .inspect(|counted| counted.start());
}
