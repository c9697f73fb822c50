//! Counting each dispatch of one GPU: the thread that drives its serializer.
//!
//! It has a thread of its own, because ROCr's event thread also runs the program's callbacks, which
//! may block on the very kernels that we hold back.

use super::Gpu;
use super::group::Group;
use super::kernels::{Kernel, Owner};
use super::lane::Lane;
use super::launches::Origin;
use crate::counting::log::{CountedLaunch, NOT_ALONE};
use crate::counting::selection::Choice;
use crate::counting::watchdog::{GRACE, Named, Watchdog};
use crate::os::{self, guard};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use wavemeter_hsa::sys::hsa_signal_t;
use wavemeter_hsa::{
    Batch, Finished, KernelLaunch, Packet, QueueId, Serializer, Signal, Treatment,
};
use wavemeter_locks::{Mutex, rank};
use wavemeter_perfcounters::{CounterSet, Error, Result};
use wavemeter_recording::{BootTime, Geometry};

const POLLING: Duration = Duration::from_micros(200);

struct Dispatch {
    kernel: Option<Arc<Kernel>>,
    signal: hsa_signal_t,
    counted: Option<CountedLaunch>,
}

impl Named for Dispatch {
    fn name(&self) -> Option<&[u8]> {
        Some(&self.kernel.as_ref()?.name)
    }
}

#[derive(Default)]
struct State {
    serializer: Serializer<Dispatch>,
    lanes: Vec<Arc<Lane>>,
    closed: bool,
    thread: Option<JoinHandle<()>>,
}

pub struct Collector {
    gpu: &'static Gpu,
    groups: Vec<Group>,
    state: Mutex<rank::Turns, State>,
    /// Falls whenever the thread should look at its lanes and its deadline again.
    wake: Arc<Signal>,
    deadline: OnceLock<Instant>,
}

impl Collector {
    pub fn start(gpu: &'static Gpu, groups: Vec<Group>) -> Result<Arc<Self>> {
        let collector = Arc::new(Self {
            gpu,
            groups,
            state: Mutex::default(),
            wake: Arc::new(Signal::new(&gpu.hsa.runtime, i64::MAX)?),
            deadline: OnceLock::new(),
        });
        let own = collector.clone();
        let thread = os::spawn("wavemeter-pmc", move || {
            guard((), || own.serve());
            own.close();
        });
        let thread = thread
            .map_err(|error| Error::Unavailable(format!("cannot start a thread: {error}")))?;
        collector.state.lock().thread = Some(thread);
        Ok(collector)
    }

    pub fn add_lane(&self, id: QueueId) -> wavemeter_hsa::Result<Arc<Lane>> {
        let lane = Arc::new(Lane::new(id, &self.gpu.hsa, self.wake.clone())?);
        self.state.lock().lanes.push(lane.clone());
        Ok(lane)
    }

    /// The lane's queue has been destroyed.
    pub fn remove_lane(&self, lane: &Lane) {
        let mut state = self.state.lock();
        state.lanes.retain(|other| other.id != lane.id);
        let unfinished = state.serializer.remove_queue(lane.id);
        drop(state);
        lane.abandon();
        self.wake.add(-1);
        self.give_up(unfinished, "its queue was destroyed before it finished");
    }

    /// Puts into `out` what a dispatch packet becomes.
    pub fn submit<'a>(
        &'a self,
        lane: &'a Lane,
        packet: &Packet,
        launch: &KernelLaunch,
        kernel: Option<Arc<Kernel>>,
        origin: Origin,
        out: &mut Batch<'a>,
    ) {
        let programs = kernel
            .as_deref()
            .filter(|kernel| kernel.owner == Owner::Program && !origin.paused);
        let counted = programs.and_then(|kernel| self.pick(lane.id, launch, kernel, origin));
        let set = counted
            .as_ref()
            .map(|launch| &self.groups[launch.pick.group].set);
        let counting = set.and_then(|set| Some([set.start().ok()?, set.stop().ok()?]));
        let dispatch = Dispatch {
            kernel,
            signal: lane.signal_of(packet),
            counted: counted.filter(|_| counting.is_some()),
        };

        let mut state = self.state.lock();
        if state.closed {
            return;
        }
        match state
            .serializer
            .submit(lane.id, dispatch, counting.is_some())
        {
            Treatment::Free => lane.send_free(packet, out),
            Treatment::Exclusive => lane.send_exclusive(packet, counting, out),
        }
    }

    fn pick(
        &self,
        queue: QueueId,
        launch: &KernelLaunch,
        kernel: &Kernel,
        origin: Origin,
    ) -> Option<CountedLaunch> {
        let (tally, session) = (kernel.tally(self.gpu.session), self.gpu.session);
        let is_unseen = matches!(origin.choice, Choice::Open) && self.groups.len() > 1;
        if is_unseen && session.settings.replays_kernels {
            // Pointers hide in HIP's arguments and memory, so what a kernel writes is unknown.
            session.warn_cannot_count(
                "HIP's kernels are not counted: --replay-mode kernel is for OpenCL. To count in \
                 one run, use --rotate instead.",
            );
            return None;
        }
        Some(CountedLaunch {
            pick: tally.choose(origin.choice, Some(self.gpu.position), self.groups.len())?,
            name: tally.name.clone(),
            device_number: self.gpu.hsa.node_id as i32,
            queue: queue.0,
            thread: origin.thread,
            correlation: origin.correlation,
            geometry: Geometry {
                grid: launch.grid,
                workgroup: launch.workgroup,
            },
            lds_bytes: launch.lds_bytes,
            scratch_bytes: launch.scratch_bytes,
        })
    }

    /// Every gate opens once the kernels in flight have finished, or have had their time.
    pub fn ask_to_stop(&self) {
        self.deadline.get_or_init(|| Instant::now() + GRACE);
        self.wake.add(-1);
    }

    /// Returns when the thread has ended and every gate is open.
    pub fn stop(&self) {
        self.ask_to_stop();
        let thread = self.state.lock().thread.take();
        // A plugin may call `exit` on that very thread.
        if let Some(thread) =
            thread.filter(|thread| thread.thread().id() != std::thread::current().id())
        {
            let _ = thread.join();
        }
    }

    fn serve(&self) {
        let mut watchdog = Watchdog::new(self.gpu.session.settings.patience);
        let (mut lanes, mut samples) = (Vec::new(), Vec::new());
        while let Some(seen) = self.wake.load() {
            lanes.clone_from(&self.state.lock().lanes);
            for lane in &lanes {
                for _ in 0..lane.take_reports() {
                    let finished = self.state.lock().serializer.progress(lane.id);
                    finished
                        .into_iter()
                        .for_each(|finished| self.finish(lane, finished, &mut samples));
                }
            }

            let now = Instant::now();
            let mut state = self.state.lock();
            if state.grant() {
                watchdog.turn_given();
            }
            if let Some(warning) = watchdog.check(&mut state.serializer, now) {
                drop(state);
                self.gpu.session.warn(warning);
                continue;
            }
            if self
                .deadline
                .get()
                .is_some_and(|&deadline| now > deadline || state.serializer.is_idle())
            {
                return;
            }
            drop(state);

            self.sleep(seen, watchdog.period());
        }
    }

    /// The next report is often moments away. ROCr would spin for it without yielding, and starve
    /// the threads that produce it on a machine with few cores.
    fn sleep(&self, seen: i64, limit: Duration) {
        let since = Instant::now();
        while self.wake.load() == Some(seen) {
            if since.elapsed() > POLLING {
                return self.wake.wait_for_change(seen, limit);
            }
            std::thread::yield_now();
        }
    }

    fn finish(&self, lane: &Lane, finished: Finished<Dispatch>, samples: &mut Vec<u64>) {
        let Some(launch) = &finished.dispatch.counted else {
            return lane.finish(|_| ());
        };
        let Group { set, log } = &self.groups[launch.pick.group];
        let measured = lane.finish(|time| {
            let time = time.unwrap_or_default();
            let time = BootTime(time.start)..BootTime(time.end);
            let cause = match finished.ran_alone {
                true => set
                    .samples_into(samples)
                    .err()
                    .map(|error| error.to_string()),
                false => Some(NOT_ALONE.into()),
            };
            log.record(
                launch,
                time.clone(),
                cause.as_deref().map_or(Ok(samples), Err),
            );
            cause.is_none().then_some(time)
        });
        if let Some(time) = measured {
            log.publish(launch, time, samples);
        }
    }

    fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        let State {
            lanes, serializer, ..
        } = &mut *state;
        lanes.iter().for_each(|lane| lane.open_for_good());
        let unfinished: Vec<_> = lanes
            .iter()
            .flat_map(|lane| serializer.remove_queue(lane.id))
            .collect();
        drop(state);
        self.give_up(unfinished, "counting stopped before it finished");
    }

    fn give_up(&self, dispatches: impl IntoIterator<Item = Dispatch>, cause: &str) {
        for launch in dispatches
            .into_iter()
            .filter_map(|dispatch| dispatch.counted)
        {
            self.groups[launch.pick.group]
                .log
                .record(&launch, Default::default(), Err(cause));
        }
    }
}

impl State {
    /// Gives the GPU to the next dispatch, if it is free. Under the lock, so that the queue cannot
    /// be removed, and its signal destroyed, in between.
    fn grant(&mut self) -> bool {
        let Some((id, dispatch)) = self.serializer.grant() else {
            return false;
        };
        for lane in self.lanes.iter().filter(|lane| lane.id == id) {
            // SAFETY: `submit` took the signal from this lane, for this dispatch.
            unsafe { lane.grant(dispatch.signal) };
        }
        true
    }
}
