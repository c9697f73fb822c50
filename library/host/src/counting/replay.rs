//! Kernel replay: every group of counters from one execution of an OpenCL program.
//!
//! Inside the program's call, we wait until all its earlier commands have ended, and keep its other
//! threads from enqueuing. Then we save what the kernel can write, and for each group but the last
//! launch it and put that memory back. The program's own launch follows, with the last group.
//! Restoring would undo any other command's writes to the same buffers, hence the wait.
//!
//! A launch that cannot be replayed runs once, and is counted with one group as under `--rotate`.

use super::selection::{Choice, Pick, Selection};
use crate::capture::backup::Backup;
use crate::capture::regions::Refusal;
use crate::session::{Launch, Part, Session, Watch};
use std::time::{Duration, Instant};
use wavemeter_activity::Kind;
use wavemeter_capture::info;
use wavemeter_capture::objects::enqueued;
use wavemeter_locks::{Condvar, Mutex, rank};
use wavemeter_opencl::sys::{CL_COMMAND_USER, CL_COMPLETE, CL_EVENT_COMMAND_TYPE};
use wavemeter_opencl::{Event, Kernel, Owned, Status, kind, next, wait_list};

type Events = Vec<Owned<kind::Event>>;

pub struct Replay {
    session: &'static Session,
    state: Mutex<rank::Replay, State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// The thread that is replaying, or waits until it can.
    taken_by: Option<u32>,
    /// The calls that we have let in, and that have not returned.
    calls: usize,
    /// The program's commands that may not have ended, and the user events that they wait for.
    commands: Events,
    user_events: Events,
    /// The group that was counted last. Changing it takes NVIDIA's sampler 0.2 s.
    group: usize,
}

impl Part for Replay {
    fn new(session: &'static Session) -> Self {
        let (state, changed) = Default::default();
        Self {
            session,
            state,
            changed,
        }
    }
}

fn is_pending(event: &Owned<kind::Event>) -> bool {
    event.get().status().is_ok_and(|status| status > 0)
}

/// The right to enqueue, which a thread holds until its call returns.
struct Admission {
    replay: &'static Replay,
    is_exclusive: bool,
}

impl Drop for Admission {
    fn drop(&mut self) {
        let mut state = self.replay.state.lock();
        state.calls -= 1;
        state.taken_by.take_if(|_| self.is_exclusive);
        self.replay.changed.notify_all();
    }
}

impl Replay {
    /// A command of the program is about to be enqueued.
    pub fn before(&'static self, asked: &Launch<'_>) -> Box<dyn Watch> {
        let (mut choice, groups) = self.choose(asked).unwrap_or((Choice::Open, 1));
        let picked = match choice {
            Choice::Made(pick) => pick.zip(asked.kernel),
            Choice::Open => None,
        };
        let admission = self.admit(asked, picked.is_some());
        let mut waits = Events::new();
        if let Some((pick, kernel)) = picked.filter(|_| admission.is_exclusive) {
            let mut own = pick;
            if let Err(Refusal(cause)) = self.repeat(asked, kernel, groups, &mut own, &mut waits) {
                let mut buffer = Vec::new();
                self.session.warn(format!(
                    "some launches of {} are not replayed, and lack some counters: {cause}",
                    kernel
                        .name(&mut buffer)
                        .unwrap_or_default()
                        .to_string_lossy()
                ));
            }
            choice = Choice::Made(Some(own));
        }
        let own = Watched::own(&waits, asked);
        let inner = super::watch(self.session, &own, choice);
        Box::new(Watched {
            inner,
            waits,
            admission,
        })
    }

    /// `None` unless the command is a kernel on a device that has several groups.
    fn choose(&self, asked: &Launch<'_>) -> Option<(Choice, usize)> {
        let kernel = asked.kernel.filter(|_| !asked.paused)?;
        let (gpu, groups) = super::groups(self.session, asked).filter(|(_, count)| *count > 1)?;
        let mut buffer = Vec::new();
        let name = kernel.name(&mut buffer).ok()?.to_bytes();
        let tally = self.session.part::<Selection>().tally(name);
        Some((
            Choice::Made(tally.choose(Choice::Open, gpu, groups)),
            groups,
        ))
    }

    fn admit(&'static self, asked: &Launch<'_>, is_exclusive: bool) -> Admission {
        let is_users = |event: &&Event<'_>| {
            info!(u32, clGetEventInfo(**event, CL_EVENT_COMMAND_TYPE)) == Ok(CL_COMMAND_USER)
        };
        let user_events = Vec::from_iter(asked.waits.iter().filter(is_users).map(|it| it.retain()));
        let mut state = self.state.lock();
        // Each wait of the thread that replays has a limit, so this one needs none. That thread may
        // itself come here again, in a callback of the program's.
        let thread = crate::os::thread_id();
        let is_taken = |state: &mut State| state.taken_by.is_some_and(|other| other != thread);
        self.changed.wait_while(&mut state, Duration::MAX, is_taken);
        let is_exclusive = is_exclusive && state.taken_by.is_none();
        state.taken_by = state.taken_by.or(is_exclusive.then_some(thread));
        state.calls += 1;
        state.user_events.extend(user_events);
        Admission {
            replay: self,
            is_exclusive,
        }
    }

    /// Forgets the events that have ended, and says whether any is left. Releasing one may run the
    /// program's callbacks, so no lock is held meanwhile.
    fn sweep(&self, list: fn(&mut State) -> &mut Events) -> bool {
        let mut events = std::mem::take(list(&mut self.state.lock()));
        events.retain(is_pending);
        let mut state = self.state.lock();
        list(&mut state).append(&mut events);
        !list(&mut state).is_empty()
    }

    /// Polls until `left` is 0. False if it has not changed for as long as the watchdog's limit.
    fn wait(&self, mut left: impl FnMut() -> usize) -> bool {
        let (mut seen, mut since) = (usize::MAX, Instant::now());
        loop {
            match left() {
                0 => return true,
                count if count != seen => (seen, since) = (count, Instant::now()),
                _ if since.elapsed() > self.session.settings.patience => return false,
                _ => {}
            }
            let nap = since.elapsed() / 16;
            wavemeter_locks::sleep(nap.clamp(Duration::from_micros(20), Duration::from_millis(1)));
        }
    }

    /// Waits until the device has nothing of the program's to do.
    fn drain(&self, asked: &Launch<'_>) -> Result<(), Refusal> {
        if self.sweep(|state| &mut state.user_events) {
            return Err("it or an earlier command waits for a user event".into());
        }
        let is_idle = self.wait(|| {
            let others = self.state.lock().calls - 1;
            self.sweep(|state| &mut state.commands);
            others + self.state.lock().commands.len()
        });
        let is_ready = |event: &Event<'_>| event.status() == Ok(CL_COMPLETE);
        match is_idle {
            false => Err(Refusal(format!("an earlier command {OVERDUE}"))),
            true if asked.waits.iter().all(is_ready) => Ok(()),
            true => Err("its wait list has not completed".into()),
        }
    }

    /// Launches `kernel` for all groups but one, and leaves in `own` a group that is yet to be
    /// counted. The program's launch must wait for `waits`, also after a refusal.
    fn repeat(
        &self,
        asked: &Launch<'_>,
        kernel: Kernel<'_>,
        groups: usize,
        own: &mut Pick,
        waits: &mut Events,
    ) -> Result<(), Refusal> {
        let backup = Backup::new(asked.queue, kernel)?;
        self.drain(asked)?;
        own.group = self.state.lock().group % groups;
        let mut run = || {
            self.copy(asked, waits, "saving its arguments", |after, events| {
                backup.save(asked.queue, after, events)
            })?;
            for _ in 1..groups {
                // If the runtime refuses this launch, it will refuse the program's too, and say why.
                let Ok(launched) = self.launch(asked, kernel, *own) else {
                    break;
                };
                waits.push(launched);
                own.group = (own.group + 1) % groups;
                self.copy(
                    asked,
                    waits,
                    "running it and undoing that",
                    |after, events| {
                        backup.restore(asked.queue, after, events).inspect_err(|_| {
                            let text =
                                "the program's results may be wrong: a replay was not undone";
                            self.session.warn(text);
                        })
                    },
                )?;
            }
            Ok(())
        };
        let done = run();
        self.state.lock().group = own.group;
        if !waits.is_empty() {
            std::mem::forget(backup);
        }
        done
    }

    /// Has `enqueue` make copies that follow `waits` and stay out of counted kernels, as the
    /// program's do. `waits` is empty once they have ended.
    fn copy(
        &self,
        asked: &Launch<'_>,
        waits: &mut Events,
        step: &str,
        enqueue: impl FnOnce(&[Event<'_>], &mut Events) -> Result<(), Status>,
    ) -> Result<(), Refusal> {
        let earlier = waits.clone();
        let ours = Launch {
            kind: Kind::COPY_BUFFER,
            kernel: None,
            waits: Owned::as_handles(&earlier),
            ..*asked
        };
        let watch = super::watch(self.session, &ours, Choice::Open);
        let after = watch.as_ref().and_then(|it| it.waits());
        let enqueued = enqueue(after.unwrap_or(ours.waits), waits);
        match (watch, waits[earlier.len()..].last()) {
            (Some(watch), Some(last)) => watch.accepted(&ours, last.get()),
            (Some(watch), None) => watch.refused(&ours, Status::CL_INVALID_VALUE),
            (None, _) => {}
        }
        _ = asked.queue.flush();
        if !self.wait(|| waits.iter().filter(|event| is_pending(event)).count()) {
            return Err(Refusal(format!("{step} {OVERDUE}")));
        }
        let statuses = std::mem::take(waits).into_iter();
        let failed = statuses
            .filter_map(|it| it.get().status().ok())
            .find(|it| *it < 0);
        match failed.map(Status).or(enqueued.err()) {
            Some(status) => Err(Refusal(format!("{step} failed with {status}"))),
            None => Ok(()),
        }
    }

    /// The program's launch once more, counted with the group of `pick`.
    fn launch(
        &self,
        asked: &Launch<'_>,
        kernel: Kernel<'_>,
        pick: Pick,
    ) -> Result<Owned<kind::Event>, Status> {
        let ours = Launch {
            waits: &[],
            ..*asked
        };
        let watch = super::watch(self.session, &ours, Choice::Made(Some(pick)));
        let (count, list) = wait_list(watch.as_ref().and_then(|it| it.waits()).unwrap_or_default());
        let global = asked.geometry.grid.map(|size| size as usize);
        let local = asked.geometry.workgroup.map(|size| size as usize);
        let local = Some(&local).filter(|sizes| **sizes != [0; 3]);
        let local = local.map_or(std::ptr::null(), |sizes| sizes.as_ptr());
        let (dimensions, offset) = (asked.dimensions, asked.offset);
        // SAFETY: the sizes have three elements, and the offset is the program's own.
        let launched = unsafe {
            enqueued(|event| {
                let (queue, global) = (asked.queue, global.as_ptr());
                next().clEnqueueNDRangeKernel(
                    queue, kernel, dimensions, offset, global, local, count, list, event,
                )
            })
        };
        match (watch, &launched) {
            (Some(watch), Ok(event)) => watch.accepted(&ours, event.get()),
            (Some(watch), Err(status)) => watch.refused(&ours, *status),
            (None, _) => {}
        }
        launched
    }
}

const OVERDUE: &str = "took longer than WAVEMETER_WATCHDOG_MS allows";

/// A command of the program, with the interest that its device's counters have in it.
struct Watched {
    inner: Option<Box<dyn Watch>>,
    /// In place of the program's wait list, unless it is empty.
    waits: Events,
    admission: Admission,
}

impl Watched {
    fn own<'a>(waits: &'a Events, asked: &Launch<'a>) -> Launch<'a> {
        let waits = Some(Owned::as_handles(waits)).filter(|it| !it.is_empty());
        Launch {
            waits: waits.unwrap_or(asked.waits),
            ..*asked
        }
    }
}

impl Watch for Watched {
    fn waits(&self) -> Option<&[Event<'_>]> {
        let own = Some(Owned::as_handles(&self.waits)).filter(|it| !it.is_empty());
        self.inner.as_ref().and_then(|inner| inner.waits()).or(own)
    }

    fn accepted(self: Box<Self>, asked: &Launch<'_>, event: Event<'_>) {
        if let Some(inner) = self.inner {
            inner.accepted(&Self::own(&self.waits, asked), event);
        }
        _ = asked.queue.flush();
        let (replay, event) = (self.admission.replay, event.retain());
        let mut state = replay.state.lock();
        state.commands.push(event);
        // Without this, a program whose launches are filtered out would keep every event.
        let is_long = state.commands.len().is_multiple_of(1024);
        drop(state);
        if is_long {
            replay.sweep(|state| &mut state.commands);
            replay.sweep(|state| &mut state.user_events);
        }
    }

    fn refused(self: Box<Self>, asked: &Launch<'_>, status: Status) {
        if let Some(inner) = self.inner {
            inner.refused(&Self::own(&self.waits, asked), status);
        }
    }
}
