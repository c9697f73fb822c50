//! Measures what timing a command costs the program. The sampler charges all of it. The report is
//! told the runtime's part, and has ours from the [`super::stopwatch`].

use super::Session;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wavemeter_locks::{Mutex, rank};
use wavemeter_recording::{DeviceId, TimingCost};

/// A call or a collection that takes longer for each command has waited, or lost its core.
const LONGEST_NS: u64 = 100_000;
/// Our own part of a call takes longer only when it meets a new kernel or call site.
const LONGEST_OWN_NS: u64 = 10_000;
/// Two means are compared once each has this many samples.
const ENOUGH: f64 = 8.0;

pub(super) type CostMeters = Mutex<rank::CostMeters, Vec<&'static CostMeter>>;

/// One for each device. Threads may skip a sample rather than wait for each other.
pub struct CostMeter {
    session: &'static Session,
    pub(super) device: DeviceId,
    samples: Mutex<rank::CostSamples, Samples>,
    /// What the sampler charges: the part that hides behind a busy device, and the rest.
    hideable_ns: AtomicU64,
    exposed_ns: AtomicU64,
}

/// How a call that was measured dealt with its command.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Treatment {
    Timed,
    /// Timed in a random burst, and so comparable with those that were counted.
    Drawn,
    Counted,
}

#[derive(Default)]
struct Samples {
    timed: Mean,
    drawn: Mean,
    counted: Mean,
    own: Mean,
    collected: Mean,
    /// For commands of our own: the fields of [`TimingCost`].
    probed: [Mean; 3],
    added: u64,
}

#[derive(Clone, Copy, Default)]
struct Mean {
    count: f64,
    sum: f64,
    squares: f64,
}

impl Mean {
    fn add(&mut self, count: u64, each: u64) {
        let (count, each) = (count as f64, each as f64);
        self.count += count;
        self.sum += count * each;
        self.squares += count * each * each;
    }

    // The program may have asked for a signal at a division by zero.
    fn get(&self) -> f64 {
        self.sum / self.count.max(1.0)
    }

    fn variance(&self) -> f64 {
        let count = self.count.max(1.0);
        (self.squares / count - self.get().powi(2)).max(0.0) / count
    }
}

impl Samples {
    /// What the runtime adds to a call. `None` until there is something to compare.
    fn call_ns(&self) -> Option<f64> {
        if self.probed[0].count > 0.0 {
            return Some(self.probed[0].get());
        }
        let (drawn, counted) = (self.drawn, self.counted);
        (drawn.count >= ENOUGH && counted.count >= ENOUGH).then(|| {
            let noise = (drawn.variance() + counted.variance()).sqrt();
            (drawn.get() - counted.get() - noise).max(0.0)
        })
    }

    fn cost(&self) -> TimingCost {
        TimingCost {
            call_ns: self.call_ns().unwrap_or(0.0) as u64,
            device_ns: self.probed[1].get() as u64,
            counted_ns: self.probed[2].get() as u64,
        }
    }
}

impl Session {
    /// Keep the result. The default device stands for all of a tracer that cannot tell them apart.
    pub fn cost_meter(&'static self, device: DeviceId) -> &'static CostMeter {
        let meter = Box::leak(Box::new(CostMeter {
            session: self,
            device,
            samples: Mutex::default(),
            hideable_ns: AtomicU64::new(0),
            exposed_ns: AtomicU64::new(0),
        }));
        self.cost_meters.lock().push(meter);
        meter
    }

    pub(super) fn record_costs(&self) {
        let meters = self.cost_meters.try_lock().map(|meters| meters.clone());
        for meter in meters.into_iter().flatten() {
            let samples = meter.samples.try_lock().filter(|samples| samples.added > 0);
            samples.inspect(|samples| meter.record(samples));
        }
    }
}

impl CostMeter {
    /// One of the program's threads took `ns` to read the times of so many `commands`.
    pub fn collected(&self, commands: u64, ns: u64) {
        self.update(|samples| {
            if let Some(each) = ns.checked_div(commands).filter(|it| *it < LONGEST_NS) {
                samples.collected.add(commands, each);
            }
        });
    }

    /// The tracer has measured the fields of [`TimingCost`] on so many `rounds` of its own commands.
    pub fn probed(&self, rounds: u64, call_ns: u64, device_ns: Option<u64>, counted_ns: u64) {
        let mut samples = self.samples.lock();
        let measured = [Some(call_ns), device_ns, Some(counted_ns)];
        for (mean, ns) in samples.probed.iter_mut().zip(measured) {
            ns.inspect(|ns| mean.add(rounds, *ns));
        }
        self.publish(&samples);
        self.record(&samples);
    }

    /// A call took `ns`, of which our code took `own_ns`.
    pub(super) fn call(&self, treatment: Treatment, ns: u64, own_ns: u64) {
        let ns = ns.saturating_sub(own_ns);
        self.update(|samples| {
            if ns >= LONGEST_NS {
                return;
            }
            if treatment == Treatment::Counted {
                return samples.counted.add(1, ns);
            }
            samples.timed.add(1, ns);
            samples.own.add(1, own_ns.min(LONGEST_OWN_NS));
            if treatment == Treatment::Drawn {
                samples.drawn.add(1, ns);
            }
        });
    }

    /// What the next command will cost, if its device is busy or not.
    #[inline]
    pub(super) fn charge_ns(&self, is_busy: bool) -> u64 {
        let hideable = self.hideable_ns.load(Relaxed);
        self.exposed_ns.load(Relaxed) + if is_busy { 0 } else { hideable }
    }

    fn update(&self, add: impl FnOnce(&mut Samples)) {
        let Some(mut samples) = self.samples.try_lock() else {
            return;
        };
        add(&mut samples);
        samples.added += 1;
        if samples.added < 16 || samples.added.is_multiple_of(16) {
            self.publish(&samples);
        }
        // A process may be killed at any time, and definitions are never overwritten.
        if samples.added >= 16 && samples.added.is_power_of_two() {
            self.record(&samples);
        }
    }

    fn publish(&self, samples: &Samples) {
        let cost = samples.cost();
        // Until it is known, the cost may be anything up to the whole call.
        let call_ns = samples.call_ns().unwrap_or(samples.timed.get()) + samples.own.get();
        self.hideable_ns.store(call_ns as u64, Relaxed);
        (self.exposed_ns).store(cost.device_ns + samples.collected.get() as u64, Relaxed);
    }

    fn record(&self, samples: &Samples) {
        if let Some(recorder) = self.session.recorder() {
            recorder.timing_cost(self.device, samples.cost());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::testing::Recorded;

    #[test]
    fn the_cost_is_the_difference_between_timed_and_counted_calls_until_a_probe_knows_better() {
        let recorded = Recorded::new(&[]);
        let meter = recorded.session.cost_meter(DeviceId(1));
        let cost = || {
            recorded.session.record_costs();
            let cost = recorded.reader().definitions.timing_cost(DeviceId(1));
            cost.map(|cost| [cost.call_ns, cost.device_ns])
        };
        assert_eq!(cost(), None);
        for _ in 0..16 {
            meter.call(Treatment::Drawn, 10_400, 400);
            meter.call(Treatment::Drawn, 50 * LONGEST_NS, 400);
            meter.collected(100, 50_000);
        }
        assert_eq!(cost(), Some([0, 0]));
        assert_eq!(meter.charge_ns(false), 10_900);
        (0..16).for_each(|_| meter.call(Treatment::Counted, 3_200, 200));
        assert_eq!(cost(), Some([7_000, 0]));
        meter.probed(3, 6_000, Some(3_000), 0);
        assert_eq!(cost(), Some([6_000, 3_000]));
        assert_eq!([true, false].map(|it| meter.charge_ns(it)), [3_500, 9_900]);
    }
}
