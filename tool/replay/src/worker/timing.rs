//! Times a launch at the pace that it had in the program.

use super::Bench;
use anyhow::{Context, Result};
use rustix::time::{ClockId, clock_gettime};
use std::cell::RefCell;
use std::hint::black_box;
use std::time::{Duration, Instant};
use wavemeter_capture::Pace;
use wavemeter_opencl::sys::CL_COMPLETE;
use wavemeter_opencl::{Kernel, Owned, Status, kind, next};

/// A slow start is lost in the time of a longer launch. A CPU device's threads may wake up on one
/// core, and the scheduler takes tens of milliseconds to part them.
const SHORT: Duration = Duration::from_millis(200);
/// Asking for a launch's status takes the runtime's locks, so it is not done all the time.
const BETWEEN_POLLS: Duration = Duration::from_micros(50);
const OVER_A_CORE_S_CACHE: usize = 8 << 20;
const PAGE: usize = 4096;

type Event = Owned<kind::Event>;

impl Bench {
    /// Waits for the queue, and gives the nanoseconds that `event` ran for.
    pub(super) fn finish(&self, event: &Event) -> Result<u64> {
        let (event, finished) = (event.get(), self.queue.get().finish());
        let status = finished.and_then(|()| Status(event.status()?).check());
        status.context("the device stopped it, as it does at a bad address")?;
        Ok(event.end_ns()?.saturating_sub(event.start_ns()?))
    }

    /// How long the device is left idle before each launch.
    pub(super) fn pause(&self) -> Duration {
        let idle_ns = self.stored.capture.pace.map_or(0, |it| it.idle_ns);
        Duration::from_nanos(idle_ns.min(Pace::LONGEST_IDLE_NS))
    }

    /// `usual` is about how long the launch takes.
    pub(super) fn time(
        &self,
        restore: impl Fn() -> Result<()>,
        (kernel, group): (Kernel<'_>, Option<&[usize]>),
        usual: Duration,
    ) -> Result<u64> {
        let enqueue = || self.enqueue(kernel, group);
        restore()?;
        let Some(pace) = self.stored.capture.pace else {
            return self.finish(&enqueue()?);
        };
        let mut ahead = None;
        if usual < SHORT && (pace.idle_ns == 0 || pace.has_new_images) {
            ahead = Some(match pace.has_new_images {
                true => self.with_spare_images(kernel, enqueue)?,
                false => enqueue()?,
            });
            restore()?;
        }
        if pace.idle_ns > 0 {
            ahead = None;
            self.queue.get().finish()?;
            do_other_work(self.pause());
            self.upload(pace.uploaded_bytes)?;
        }
        let event = enqueue()?;
        if let Some(ahead) = ahead.filter(|_| pace.busy_ns > 0) {
            // SAFETY: the list has one event. If that fails, so does the launch behind it.
            unsafe { next().clWaitForEvents(1, &ahead.get()) };
        }
        let began = computed_ns();
        while computed_ns() - began < pace.busy_ns && event.get().status()? > CL_COMPLETE {
            spin(BETWEEN_POLLS.min(Duration::from_nanos(pace.busy_ns)));
        }
        self.finish(&event)
    }

    /// Writes as many of the launch's inputs again as fit into `bytes`.
    fn upload(&self, mut bytes: u64) -> Result<()> {
        let memory = self.stored.capture.memory.iter().enumerate();
        for (at, input) in memory.filter(|(_, it)| it.after.is_none()) {
            if let Some(left) = bytes.checked_sub(input.size as u64) {
                self.write(at, &self.inputs[at])?;
                bytes = left;
            }
        }
        Ok(())
    }
}

/// A program's work between launches pushes the driver out of the core's caches, and so does this.
fn do_other_work(time: Duration) {
    thread_local!(static MEMORY: RefCell<Vec<u8>> = RefCell::new(vec![1; OVER_A_CORE_S_CACHE]));
    MEMORY.with_borrow_mut(|memory| {
        let began = Instant::now();
        let pages = (0..memory.len()).step_by(PAGE).cycle();
        for page in pages.take_while(|_| began.elapsed() < time) {
            black_box(&mut memory[page..][..PAGE]).copy_within(..PAGE / 2, PAGE / 2);
        }
    });
}

fn spin(time: Duration) {
    let began = Instant::now();
    while began.elapsed() < time {}
}

/// This thread's CPU time.
fn computed_ns() -> u64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
