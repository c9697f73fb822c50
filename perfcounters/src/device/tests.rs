//! The rules, over a back end whose hardware the test drives by hand.

use super::*;
use crate::{Handles, Measurement, Properties};
use parking_lot::Mutex;
use wavemeter_hsa::Packet;

#[derive(Default)]
struct Hardware {
    ticks: u64,
    /// Stops that have been submitted, and how many of them have run.
    stops: usize,
    stops_run: usize,
    prepared: usize,
    freed: usize,
    decoded: usize,
}

#[derive(Clone, Default)]
struct Fake(Arc<Mutex<Hardware>>);

struct FakeMeasurement {
    hardware: Fake,
    events: Vec<u64>,
    span: std::ops::Range<u64>,
    stop: usize,
}

impl Backend for Fake {
    fn select(&self, block: u64, event: u64) -> Result<Selector> {
        Ok(Selector { block, event })
    }

    fn prepare(&self, selectors: &[Selector]) -> Result<Box<dyn Measurement>> {
        if selectors.len() > 2 {
            return Err(Error::NoMemory(1));
        }
        self.0.lock().prepared += 1;
        let events = selectors.iter().map(|selector| selector.event).collect();
        Ok(Box::new(FakeMeasurement {
            hardware: self.clone(),
            events,
            span: 0..0,
            stop: 0,
        }))
    }
}

impl Measurement for FakeMeasurement {
    fn start(&mut self, _: Place, packets: &mut Packets) -> Result<()> {
        self.span.start = self.hardware.0.lock().ticks;
        packets.push(Packet::barrier());
        Ok(())
    }

    fn stop(&mut self, packets: &mut Packets) -> Result<()> {
        let mut hardware = self.hardware.0.lock();
        hardware.stops += 1;
        (self.span.end, self.stop) = (hardware.ticks, hardware.stops);
        packets.push(Packet::barrier());
        Ok(())
    }

    fn is_finished(&self) -> bool {
        self.hardware.0.lock().stops_run >= self.stop
    }

    /// Each tick adds the event's number.
    fn totals(&mut self, totals: &mut [u64]) -> Result<()> {
        self.hardware.0.lock().decoded += 1;
        for (total, event) in totals.iter_mut().zip(&self.events) {
            *total = (self.span.end - self.span.start) * event;
        }
        Ok(())
    }
}

impl Drop for FakeMeasurement {
    fn drop(&mut self) {
        self.hardware.0.lock().freed += 1;
    }
}

struct Bench {
    hardware: Arc<Mutex<Hardware>>,
    device: Arc<Device>,
}

impl Bench {
    fn new() -> Self {
        let fake = Fake::default();
        Self {
            hardware: fake.0.clone(),
            device: Device::new(fake),
        }
    }

    fn counters<const N: usize>(&self, events: [u64; N]) -> [Arc<PerfCounter>; N] {
        let properties = |event| Properties {
            event,
            ..Properties::default()
        };
        events.map(|event| PerfCounter::new(&self.device, properties(event)).unwrap())
    }

    fn begin(&self, queue: usize, counters: &[Arc<PerfCounter>]) -> Result<Start> {
        self.device.begin(queue, counters, Ok)
    }

    fn end(&self, queue: usize, counters: &[Arc<PerfCounter>]) -> Result<Stop> {
        self.device.end(queue, counters, Ok)
    }

    fn start(&self, counters: &[Arc<PerfCounter>], ticks: u64) {
        let start = self.begin(1, counters).unwrap();
        start.submit(Place::default(), &mut Packets::new()).unwrap();
        self.hardware.lock().ticks += ticks;
    }

    fn stop(&self, counters: &[Arc<PerfCounter>]) {
        self.end(1, counters)
            .unwrap()
            .submit(&mut Packets::new())
            .unwrap();
    }

    fn finish(&self) {
        let hardware = &mut *self.hardware.lock();
        hardware.stops_run = hardware.stops;
    }

    fn cycle(&self, counters: &[Arc<PerfCounter>], ticks: u64) {
        self.start(counters, ticks);
        self.stop(counters);
        self.finish();
    }
}

#[test]
fn a_value_exists_only_between_a_completed_end_and_the_next_begin() {
    let bench = Bench::new();
    let counters = bench.counters([3]);
    assert_eq!(counters[0].value(), Err(Error::NotEnded));
    for ticks in [5, 7] {
        bench.start(&counters, ticks);
        assert_eq!(counters[0].value(), Err(Error::NotEnded));
        bench.stop(&counters);
        assert_eq!(counters[0].value(), Err(Error::NotEnded));
        bench.finish();
        assert_eq!(counters[0].value(), Ok(3 * ticks));
    }
}

#[test]
fn one_event_takes_one_register_and_is_decoded_once() {
    let bench = Bench::new();
    let [a, b, c] = bench.counters([3, 3, 2]);
    let counters = [a.clone(), a, b, c];
    bench.cycle(&counters, 10);
    assert_eq!(
        counters.map(|counter| counter.value().unwrap()),
        [30, 30, 30, 20]
    );
    assert_eq!(bench.hardware.lock().decoded, 1);
}

#[test]
fn begin_again_restarts_only_with_the_same_counters() {
    let bench = Bench::new();
    let counters = bench.counters([1, 2]);
    bench.start(&counters, 100);
    assert_eq!(
        bench.begin(1, &counters[..1]).err(),
        Some(Error::OtherCounters)
    );
    assert_eq!(
        bench.end(1, &counters[..1]).err(),
        Some(Error::OtherCounters)
    );
    bench.cycle(&counters, 4);
    assert_eq!(counters[1].value(), Ok(8));
}

#[test]
fn a_refused_or_failed_begin_changes_nothing() {
    let bench = Bench::new();
    let counters = bench.counters([1, 2, 3]);
    bench.cycle(&counters[..1], 6);
    assert_eq!(bench.begin(1, &counters).err(), Some(Error::NoMemory(1)));
    assert_eq!(bench.begin(1, &[]).err(), Some(Error::NoCounters));
    assert_eq!(
        bench.begin(1, &Bench::new().counters([1])).err(),
        Some(Error::WrongDevice)
    );
    let failed: Result<()> = bench
        .device
        .begin(1, &counters[..1], |_| Err(Error::BadHandle));
    assert_eq!(failed, Err(Error::BadHandle));
    assert_eq!(bench.end(1, &counters[..1]).err(), Some(Error::NotBegun));
    assert_eq!(counters[0].value(), Ok(6));
}

#[test]
fn an_end_whose_begin_never_ran_submits_nothing() {
    let bench = Bench::new();
    let counters = bench.counters([1]);
    drop(bench.begin(1, &counters));
    let mut packets = Packets::new();
    bench
        .end(1, &counters)
        .unwrap()
        .submit(&mut packets)
        .unwrap();
    assert!(packets.is_empty());
    assert_eq!(counters[0].value(), Err(Error::NeverRan("Begin")));
}

#[test]
fn a_second_queue_waits_for_an_enqueued_end_and_is_refused_without_one() {
    let bench = Bench::new();
    let [first, second] = bench.counters([1, 2]).map(|counter| [counter]);
    bench.start(&first, 1);
    assert_eq!(bench.begin(2, &second).err(), Some(Error::Busy));
    assert_eq!(bench.end(2, &first).err(), Some(Error::NotBegun));
    bench.stop(&first);
    let start = bench.begin(2, &second).unwrap();
    assert!(start.must_wait());
    bench.finish();
    assert!(!start.must_wait());
}

#[test]
fn a_failed_window_neither_strands_nor_lets_through_those_behind_it() {
    let bench = Bench::new();
    let counters = bench.counters([1]);
    bench.start(&counters, 1);
    bench.stop(&counters);
    drop(bench.begin(2, &counters));
    drop(bench.end(2, &counters));
    let third = bench.begin(3, &counters).unwrap();
    assert!(third.must_wait());
    bench.finish();
    assert!(!third.must_wait());
}

#[test]
fn a_window_that_the_program_can_no_longer_end_is_stopped() {
    let bench = Bench::new();
    let stop = |stop: Stop| stop.submit(&mut Packets::new()).unwrap();
    let counters = bench.counters([1]);
    bench.start(&counters, 1);
    bench
        .device
        .end_abandoned(|_, _| panic!("a counter is alive"));
    bench
        .device
        .end_on_queue(2, |_| panic!("the window is on queue 1"));
    bench.device.end_on_queue(1, stop);
    bench.finish();
    assert_eq!(counters[0].value(), Err(Error::NeverRan("End")));

    bench.start(&counters, 1);
    drop(counters);
    bench.device.end_abandoned(|_, abandoned| stop(abandoned));
    assert_eq!(bench.hardware.lock().stops, 2);
}

#[test]
fn buffers_are_reused_bounded_and_never_freed_in_flight() {
    let bench = Bench::new();
    let counters = bench.counters([1]);
    (0..100).for_each(|ticks| bench.cycle(&counters, ticks));
    assert_eq!(bench.hardware.lock().prepared, 2);

    (2..100).for_each(|event| bench.cycle(&bench.counters([event]), 1));
    let live = |hardware: &Hardware| hardware.prepared - hardware.freed;
    assert!(live(&bench.hardware.lock()) <= SPARE_WINDOWS + 2);

    bench.start(&counters, 1);
    bench.stop(&counters);
    drop((counters, bench.device));
    assert_eq!(live(&bench.hardware.lock()), 1);
}

#[test]
fn a_handle_dies_with_its_last_reference_and_is_never_reused() {
    let (bench, handles) = (Bench::new(), Handles::new());
    let [first, second] = bench.counters([1, 2]);
    let handle = handles.insert(first);
    handles.retain(handle).unwrap();
    assert!(handles.release(handle).unwrap().is_none());
    assert!(handles.release(handle).unwrap().is_some());
    assert_ne!(handles.insert(second), handle);
    assert_eq!(handles.retain(handle), Err(Error::BadHandle));
}
