//! Which commands are timed, for both tracers and for `--overhead` and `--sample` alike.
//!
//! All are, for as long as the process's budget pays for it. After that a thread's commands fall
//! into blocks, and one burst at a random place in each block is timed. So every command has the
//! same chance, one in the block's *period*, and no rhythm of the program is locked onto. A burst is
//! complete, which lets the report see what waited for what.
//!
//! Commands of a kind that is new or known to be long are timed wherever they fall.

use super::Session;
use super::cost::CostMeter;
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, AtomicU64, Ordering::Relaxed};
use wavemeter_locks::{Mutex, rank};
use wavemeter_recording::{DeviceId, HostTime, Kind, NameId, Shape};

/// A process's first so many commands are timed, whatever they cost.
const ALWAYS_TIMED: u64 = 2000;
const BURST: u32 = 64;
const MAX_PERIOD: u32 = 1 << 16;
/// The parts of the budget that timing may spend: while the run is still timed whole; afterwards on
/// random bursts; and afterwards in all, when long calls and silences have left something over.
/// The rest pays for counting, and for what the measured cost leaves out.
const WHOLE_SHARE: f64 = 0.9;
const BURST_SHARE: f64 = 0.2;
const LATER_SHARE: f64 = 0.15;
/// A kind of command is always timed if that costs less than this part of the budget of its length.
const LONG_SHARE: f64 = 0.5;
/// This many first commands of a kind are timed, to learn its length.
const FIRST_TIMES: u32 = 8;
/// If so many have been timed and too few have finished, they are taken for short ones.
const MAX_UNFINISHED: u32 = 4096;
/// A kind's length is the mean of about this many of its latest times.
const MEMORY: u32 = 64;

/// What the user asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sampling {
    Off,
    /// One command in this many is timed.
    Period(u32),
    /// Timing may cost this fraction of the run.
    Budget(f64),
}

/// What is to become of a command.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Turn {
    pub timed: bool,
    /// As in [`Shape::period`].
    pub period: u32,
}

impl Turn {
    pub(super) const CERTAIN: Self = Self {
        timed: true,
        period: 0,
    };
}

/// What the threads of a process share.
pub(super) struct Budget {
    /// The nanoseconds that timing may still cost.
    credit: AtomicI64,
    /// The host's time, or that at which the devices should finish if that is later. The credit has
    /// been earned up to it.
    earned_until: AtomicU64,
    /// Those that are only counted are added when their block ends.
    commands: AtomicU64,
    has_skipped: AtomicBool,
    lengths: Mutex<rank::KernelLengths, FxHashMap<LengthKey, &'static Length>>,
}

/// The last field is the size, to within a factor of two.
type LengthKey = (Kind, NameId, u64, DeviceId, u32);

/// How long one kind of command runs. Threads may lose each other's updates.
#[derive(Default)]
pub struct Length {
    mean_ns: AtomicU64,
    finished: AtomicU32,
    started: AtomicU32,
}

impl Length {
    /// Give it the time of each command that was timed.
    pub fn add(&self, ns: u64) {
        let count = MEMORY.min(self.finished.load(Relaxed) + 1);
        let (mean, weight) = (self.mean_ns.load(Relaxed), u64::from(count));
        (self.mean_ns).store(mean - mean / weight + ns / weight, Relaxed);
        self.finished.store(count, Relaxed);
    }

    /// Whether commands are being timed only because too few have been seen to finish.
    pub fn is_unknown(&self) -> bool {
        self.finished.load(Relaxed) < FIRST_TIMES && self.started.load(Relaxed) < MAX_UNFINISHED
    }

    pub(super) fn mean_ns(&self) -> u64 {
        self.mean_ns.load(Relaxed)
    }

    /// Whether its next command is timed wherever it falls.
    pub(super) fn insists(&self, sampling: Sampling, meter: &CostMeter) -> bool {
        match sampling {
            Sampling::Off => true,
            Sampling::Period(_) => self.started.load(Relaxed) == 0,
            Sampling::Budget(budget) => {
                let allowed = self.mean_ns() as f64 * budget * LONG_SHARE;
                self.is_unknown() || allowed > meter.charge_ns(false) as f64
            }
        }
    }

    pub(super) fn start(&self) {
        let started = self.started.load(Relaxed);
        if started < MAX_UNFINISHED {
            self.started.store(started + 1, Relaxed);
        }
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self {
            credit: AtomicI64::new(0),
            earned_until: AtomicU64::new(HostTime::now().0),
            commands: AtomicU64::new(0),
            has_skipped: AtomicBool::new(false),
            lengths: Mutex::default(),
        }
    }
}

impl Budget {
    /// This takes a process-wide lock, so keep the result.
    pub fn length(&self, shape: &Shape, device: DeviceId, bytes: Option<u64>) -> &'static Length {
        let items = shape.geometry.grid.into_iter().fold(1, u64::saturating_mul);
        let size = bytes.unwrap_or(items).leading_zeros();
        let key = (shape.kind, shape.name, shape.program, device, size);
        let mut lengths = self.lengths.lock();
        (lengths.entry(key)).or_insert_with(|| Box::leak(Box::default()))
    }

    /// Earns for the time up to `now` and for `work_ns` more on a device. Returns whether the
    /// devices are busy, by what they were given earlier.
    fn earn(&self, budget: f64, now: HostTime, work_ns: u64, lead_ns: u64) -> bool {
        let before = self.earned_until.load(Relaxed);
        let until = before.max(now.0).saturating_add(work_ns);
        let gained = until.saturating_sub(self.earned_until.fetch_max(until, Relaxed));
        let share = match self.has_skipped.load(Relaxed) {
            false => WHOLE_SHARE,
            true => LATER_SHARE,
        };
        (self.credit).fetch_add((gained as f64 * budget * share) as i64, Relaxed);
        before > now.0 + lead_ns
    }

    /// Pays for timing `work`, and says whether more can be timed.
    fn pay(&self, budget: f64, now: HostTime, work: &Work<'_>) -> bool {
        let (commands, idle_ns) = (u64::from(work.commands), work.meter.charge_ns(false));
        let is_busy = self.earn(budget, now, work.expected_ns, idle_ns);
        let cost = (commands * work.meter.charge_ns(is_busy)) as i64;
        let credit = self.credit.fetch_sub(cost, Relaxed) - cost;
        // An old debt must not keep a slower phase of the program from being timed whole.
        let deepest = -((idle_ns * u64::from(BURST)) as i64);
        if credit < deepest && self.has_skipped.load(Relaxed) {
            self.credit.store(deepest, Relaxed);
        }
        self.commands.fetch_add(commands, Relaxed) + commands < ALWAYS_TIMED || credit >= 0
    }

    fn can_afford_bursts(&self, budget: f64, now: HostTime, meter: &CostMeter) -> bool {
        self.earn(budget, now, 0, 0);
        self.credit.load(Relaxed) > (2 * u64::from(BURST) * meter.charge_ns(false)) as i64
    }
}

/// The commands of one call.
pub(super) struct Work<'a> {
    pub commands: u32,
    /// How long they should run together; 0 if unknown.
    pub expected_ns: u64,
    pub meter: &'a CostMeter,
    /// They are timed wherever they fall.
    pub insists: bool,
}

/// One thread's place in its block.
pub(super) struct Bursts {
    /// How many commands are counted from here on. The quick path of a command takes them from it.
    pub skip: u32,
    pub period: u32,
    /// How many are then timed, and how many counted after those.
    burst: u32,
    rest: u32,
    /// The budget pays for all commands, and the block waits.
    is_whole: bool,
    /// The block's length, and the time and the process's count of commands at its start.
    block: (u32, HostTime, u64),
    /// All of this thread's blocks so far.
    commands: u64,
    random: fastrand::Rng,
}

impl Default for Bursts {
    fn default() -> Self {
        let now = HostTime::now();
        Self {
            skip: 0,
            period: 0,
            burst: 0,
            rest: 0,
            is_whole: true,
            block: (0, now, 0),
            commands: 0,
            random: fastrand::Rng::with_seed(now.0),
        }
    }
}

impl Bursts {
    pub fn take(&mut self, session: &Session, now: HostTime, work: &Work<'_>) -> Turn {
        let (shared, sampling) = (&*session.budget, session.settings.sampling);
        if let Sampling::Budget(budget) = sampling {
            // This depends only on the past, so the commands that remain keep their equal chance.
            self.is_whole = self.is_whole || shared.can_afford_bursts(budget, now, work.meter);
            if self.is_whole || work.insists {
                self.is_whole &= shared.pay(budget, now, work);
                return Turn::CERTAIN;
            }
        } else if work.insists {
            return Turn::CERTAIN;
        }
        if (self.skip, self.burst) == (0, 0) {
            self.begin_block(session, now, work);
        }
        let (timed, period) = (self.skip == 0, self.period);
        if timed {
            self.burst = self.burst.saturating_sub(work.commands);
            if self.burst == 0 {
                self.skip = std::mem::take(&mut self.rest);
            }
            if let Sampling::Budget(budget) = sampling {
                shared.pay(budget, now, work);
            }
        } else {
            self.skip = self.skip.saturating_sub(work.commands);
        }
        Turn { timed, period }
    }

    #[cold]
    fn begin_block(&mut self, session: &Session, now: HostTime, work: &Work<'_>) {
        let (period, burst) = match session.settings.sampling {
            Sampling::Budget(budget) => (self.affordable_period(session, budget, now, work), BURST),
            // A short run still gets several bursts.
            Sampling::Period(period) => {
                let burst = (self.commands / (16 * u64::from(period))).clamp(1, BURST.into());
                (period, (burst as u32).min(u32::MAX / period))
            }
            Sampling::Off => (1, BURST),
        };
        // Calls that make many commands, such as a graph's launch, are timed or counted as a whole.
        let burst = (burst.next_multiple_of(work.commands.max(1))).min(u32::MAX / period);
        let before = self.random.u32(..period);
        (self.period, self.burst) = (period, burst);
        (self.skip, self.rest) = (before * burst, (period - 1 - before) * burst);
        self.block.0 = (period - 1) * burst;
        self.commands += u64::from(period * burst);
    }

    fn affordable_period(
        &mut self,
        session: &Session,
        budget: f64,
        now: HostTime,
        work: &Work<'_>,
    ) -> u32 {
        let shared = &session.budget;
        if !shared.has_skipped.swap(true, Relaxed) {
            shared.credit.store(0, Relaxed);
        }
        let (counted, began, before) = self.block;
        let commands = shared.commands.fetch_add(counted.into(), Relaxed) + u64::from(counted);
        (self.block.1, self.block.2) = (now, commands);
        // Threads share a driver, so it is the pace of the whole process that counts.
        let pace_ns = now.0.saturating_sub(began.0) / commands.saturating_sub(before).max(1);
        let allowed = pace_ns.max(1) as f64 * budget * BURST_SHARE;
        let wanted = (work.meter.charge_ns(false) as f64 / allowed) as u32;
        // Each period makes new shapes and tallies, so it changes only when it is well off.
        match wanted.clamp(1, MAX_PERIOD - 1) + 1 {
            wanted if (self.period / 3..=self.period).contains(&wanted) => self.period,
            wanted => wanted.next_power_of_two(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use wavemeter_recording::variables::{OVERHEAD, SAMPLE};

    const CALL_NS: u64 = 7_000;

    /// Runs a program whose commands each take the host and the device so long. Returns which were
    /// timed, and how much longer that made the run.
    fn run(variable: (&str, &str), steps: impl Iterator<Item = (u64, u64)>) -> (Vec<bool>, f64) {
        let session = Session::with_variables(&[variable]);
        let meter = session.cost_meter(Default::default());
        meter.probed(1, CALL_NS, None, 0);
        let (mut bursts, start) = (Bursts::default(), HostTime::now().0);
        let (mut traced, mut untraced) = ([0; 2], [0; 2]);
        let timed = Vec::from_iter(steps.map(|(host_ns, expected_ns)| {
            let work = Work {
                commands: 1,
                expected_ns,
                meter,
                insists: false,
            };
            let Turn { timed, .. } = bursts.take(session, HostTime(start + traced[0]), &work);
            let added = u64::from(timed) * CALL_NS;
            for ([host, device], added) in [(&mut traced, added), (&mut untraced, 0)] {
                *host += host_ns + added;
                *device = (*device).max(*host) + expected_ns;
            }
            timed
        }));
        (timed, traced[1] as f64 / untraced[1] as f64 - 1.0)
    }

    fn steady(count: usize, step: (u64, u64)) -> impl Iterator<Item = (u64, u64)> + Clone {
        std::iter::repeat_n(step, count)
    }

    #[test]
    fn a_run_that_is_short_or_slow_or_hides_the_cost_is_timed_whole() {
        let steps = [
            (2_000, (3_000, 0)),
            (9_000, (200_000, 0)),
            (9_000, (3_000, 50_000)),
        ];
        for (count, step) in steps {
            let (timed, _) = run((OVERHEAD, "5"), steady(count, step));
            assert!(timed.iter().all(|timed| *timed), "{step:?}");
        }
    }

    #[test]
    fn quick_launches_are_timed_in_whole_bursts_within_the_budget() {
        for (percent, most) in [("5", 0.025), ("1", 0.01)] {
            let (timed, overhead) = run((OVERHEAD, percent), steady(1_000_000, (3_000, 0)));
            assert!(overhead < most, "{overhead}");
            let runs = Vec::from_iter(timed.chunk_by(|a, b| a == b).filter(|run| run[0]));
            let whole = runs.iter().filter(|run| run.len() >= BURST as usize);
            assert!(whole.count() + 1 >= runs.len().max(5));
        }
    }

    #[test]
    fn a_slow_phase_after_quick_launches_is_timed_whole_again() {
        let steps = steady(50_000, (3_000, 0)).chain(steady(100, (50_000_000, 0)));
        let (timed, _) = run((OVERHEAD, "5"), steps);
        assert!(timed[50_005..].iter().all(|timed| *timed));
    }

    #[test]
    fn one_in_n_is_timed_and_no_rhythm_is_locked_onto() {
        for (period, rhythm) in [(2, 2), (4, 4), (8, 512), (64, 2)] {
            let (timed, _) = run((SAMPLE, &period.to_string()), steady(400_000, (3_000, 0)));
            let share = |phase: usize| {
                let its = timed.iter().skip(phase).step_by(rhythm);
                its.filter(|timed| **timed).count() as f64 * (period * rhythm) as f64 / 400_000.0
            };
            let shares = [0, 1, rhythm - 1].map(share);
            assert!(
                shares.iter().all(|it| (0.5..1.5).contains(it)),
                "{shares:?}"
            );
            let count = timed.iter().filter(|timed| **timed).count();
            assert!(count.abs_diff(400_000 / period) <= BURST as usize);
        }
    }
}
