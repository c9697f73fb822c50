//! Counting each dispatch of one GPU: the thread that drives its serializer.
//!
//! It has a thread of its own, because ROCr's event thread also runs the program's callbacks, which
//! may block on the very kernels that we hold back.

use super::Gpu;
use super::groups::{Group, Launch};
use super::kernels::{Kernel, Owner};
use super::lane::Lane;
use super::launches::Origin;
use crate::counting::watchdog;
use crate::os::{self, guard};
use crate::session::warn;
use parking_lot::Mutex;
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use wavemeter_hsa::sys::{hsa_kernel_dispatch_packet_t, hsa_signal_t};
use wavemeter_hsa::{Finished, Packet, Packets, QueueId, Serializer, Signal, Treatment};
use wavemeter_perfcounters::{Error, Result};
use wavemeter_recording::Geometry;
use wavemeter_recording::plan::Plan;

const LONGEST_SLEEP: Duration = Duration::from_millis(100);
const POLLING: Duration = Duration::from_micros(200);
/// How long kernels in flight may delay an exit.
const GRACE: Duration = Duration::from_secs(1);
/// How long a packet may be held back for room. The kernels ahead may be waiting for the program.
const THROTTLE: Duration = Duration::from_millis(10);

struct Dispatch {
    kernel: Option<Arc<Kernel>>,
    signal: hsa_signal_t,
    counted: Option<Launch>,
}

#[derive(Default)]
struct State {
    serializer: Serializer<Dispatch>,
    lanes: Vec<Arc<Lane>>,
    closed: bool,
}

pub struct Collector {
    gpu: &'static Gpu,
    plan: &'static Plan,
    groups: Vec<Group>,
    state: Mutex<State>,
    /// Falls whenever the thread should look at its lanes and its deadline again.
    wake: Arc<Signal>,
    deadline: OnceLock<Instant>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Collector {
    /// `None` if the plan has nothing for this GPU.
    pub fn start(gpu: &'static Gpu, plan: &'static Plan) -> Result<Option<Arc<Self>>> {
        let planned = plan.groups(&gpu.hsa.arch);
        if planned.is_some_and(<[_]>::is_empty) {
            return Ok(None);
        }
        let hardware = gpu.open_counters()?;
        let planned = planned.ok_or_else(|| {
            Error::Unavailable("none of the counters asked for is defined for it".into())
        })?;
        let groups = (0..)
            .zip(planned)
            .map(|(position, group)| Group::new(gpu, &hardware, position, group));
        let collector = Arc::new(Self {
            gpu,
            plan,
            groups: groups.collect::<Result<_>>()?,
            state: Mutex::default(),
            wake: Arc::new(Signal::new(&gpu.hsa.runtime, i64::MAX)?),
            deadline: OnceLock::new(),
            thread: Mutex::default(),
        });
        let own = collector.clone();
        let thread = os::spawn("wavemeter-pmc", move || {
            guard((), || own.serve());
            own.close();
        });
        let thread = thread
            .map_err(|error| Error::Unavailable(format!("cannot start a thread: {error}")))?;
        *collector.thread.lock() = Some(thread);
        Ok(Some(collector))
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

    /// Slows the program down while its dispatches, once rewritten, would fill the ring. ROCr puts
    /// aside what does not fit, but then 6.4 spins for good, and 7.2 may crash on a long backlog.
    pub fn wait_for_room(&self, lane: &Lane, ring_slots: u32) {
        let most = ring_slots as usize / Packets::new().capacity();
        let since = Instant::now();
        while self.state.lock().serializer.in_flight(lane.id) >= most && since.elapsed() < THROTTLE
        {
            std::thread::sleep(POLLING / 4);
        }
    }

    /// Puts into `out` what a dispatch packet becomes.
    pub fn submit(
        &self,
        lane: &Lane,
        packet: &Packet,
        fields: &hsa_kernel_dispatch_packet_t,
        kernel: Option<Arc<Kernel>>,
        origin: Origin,
        out: &mut Packets,
    ) {
        let own = kernel
            .as_ref()
            .filter(|kernel| kernel.owner == Owner::Program);
        let counted = own.and_then(|kernel| self.select(lane.id, fields, kernel, origin));
        let group = counted
            .as_ref()
            .map(|launch| &self.groups[launch.pick.group]);
        let dispatch = Dispatch {
            kernel,
            signal: lane.signal_of(packet),
            counted,
        };

        let mut state = self.state.lock();
        if state.closed {
            return;
        }
        match (
            state.serializer.submit(lane.id, dispatch, group.is_some()),
            group,
        ) {
            (Treatment::Free, _) => lane.send_free(packet, out),
            (Treatment::Exclusive, None) => lane.send_exclusive(&[], packet, &[], out),
            (Treatment::Exclusive, Some(group)) => {
                lane.send_exclusive(&group.start, packet, &group.stop, out)
            }
        }
    }

    fn select(
        &self,
        queue: QueueId,
        fields: &hsa_kernel_dispatch_packet_t,
        kernel: &Arc<Kernel>,
        origin: Origin,
    ) -> Option<Launch> {
        let geometry = Geometry {
            grid: [fields.grid_size_x, fields.grid_size_y, fields.grid_size_z].map(u64::from),
            workgroup: [
                fields.workgroup_size_x,
                fields.workgroup_size_y,
                fields.workgroup_size_z,
            ]
            .map(u32::from),
        };
        let origin = Some(origin.announced(geometry.grid)).filter(|origin| !origin.paused)?;
        Some(Launch {
            pick: kernel
                .tally(self.plan)
                .next(Some(self.gpu.position), self.groups.len())?,
            kernel: kernel.clone(),
            origin,
            queue,
            geometry,
            lds_bytes: fields.group_segment_size,
            scratch_bytes: fields.private_segment_size,
        })
    }

    /// Returns when the thread has ended and every gate is open.
    pub fn stop(&self) {
        self.deadline.get_or_init(|| Instant::now() + GRACE);
        self.wake.add(-1);
        let thread = self.thread.lock().take();
        // A plugin may call `exit` on that very thread.
        if let Some(thread) =
            thread.filter(|thread| thread.thread().id() != std::thread::current().id())
        {
            let _ = thread.join();
        }
    }

    fn serve(&self) {
        let patience = watchdog::patience();
        let (mut lanes, mut samples) = (Vec::new(), Vec::new());
        let mut last_unblocked = Instant::now();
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
            if state.grant() || !state.serializer.has_waiting() {
                last_unblocked = now;
            } else if now - last_unblocked > patience {
                let message = state
                    .serializer
                    .break_stall()
                    .map(|stall| watchdog::describe(&stall, patience, name));
                drop(state);
                message.inspect(|message| warn(message));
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

            self.sleep(seen, LONGEST_SLEEP.min(patience / 4));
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
        let group = &self.groups[launch.pick.group];
        let measured = lane.finish(|time| {
            let time = time.unwrap_or_default();
            let outcome = match finished.ran_alone {
                true => group.read(samples),
                false => Err("another kernel ran beside it".into()),
            };
            group.record(
                launch,
                time.clone(),
                outcome
                    .as_ref()
                    .map(|()| &samples[..])
                    .map_err(String::as_str),
            );
            outcome.ok().map(|()| time)
        });
        measured
            .into_iter()
            .for_each(|time| group.publish(launch, time, samples));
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
            self.groups[launch.pick.group].record(&launch, 0..0, Err(cause));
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

fn name(dispatch: &Dispatch) -> String {
    match &dispatch.kernel {
        Some(kernel) => crate::counting::selection::demangle(&kernel.name),
        None => "an unnamed kernel".into(),
    }
}
