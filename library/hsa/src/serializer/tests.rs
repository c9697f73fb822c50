use super::*;
use Treatment::{Exclusive, Free};
use loom::sync::{Arc, Condvar, Mutex};

const A: QueueId = QueueId(1);
const B: QueueId = QueueId(2);
const C: QueueId = QueueId(3);

type Named = Serializer<&'static str>;

/// Submits an exclusive dispatch and reports that it is next in its queue.
fn arrive(serializer: &mut Named, queue: QueueId, name: &'static str, measured: bool) {
    assert_eq!(serializer.submit(queue, name, measured), Exclusive);
    assert_eq!(serializer.progress(queue), None);
}

fn finished(dispatch: &'static str, ran_alone: bool) -> Option<Finished<&'static str>> {
    Some(Finished {
        dispatch,
        ran_alone,
    })
}

#[test]
fn queues_take_turns_in_the_order_they_arrive() {
    let mut serializer = Named::default();
    assert_eq!(
        serializer.submit(C, "blocked in its own queue", true),
        Exclusive
    );
    arrive(&mut serializer, B, "b", true);
    arrive(&mut serializer, A, "a", true);
    assert_eq!(serializer.grant(), Some((B, &"b")));
    assert_eq!(serializer.grant(), None);
    assert_eq!(serializer.progress(B), finished("b", true));
    assert_eq!(serializer.grant(), Some((A, &"a")));
}

#[test]
fn turning_on_waits_for_unmeasured_work_each_time() {
    let mut serializer = Named::default();
    for _ in 0..2 {
        assert_eq!(serializer.submit(A, "free", false), Free);
        arrive(&mut serializer, B, "measured", true);
        assert_eq!(serializer.grant(), None);
        assert_eq!(serializer.progress(A), None);
        assert_eq!(serializer.grant(), Some((B, &"measured")));
        assert_eq!(serializer.progress(B), finished("measured", true));
        assert!(serializer.is_idle());
    }
}

#[test]
fn turning_off_holds_other_work_until_measuring_is_done() {
    let mut serializer = Named::default();
    arrive(&mut serializer, A, "measured", true);
    assert_eq!(serializer.grant(), Some((A, &"measured")));
    arrive(&mut serializer, B, "held", false);
    assert_eq!(serializer.grant(), None);
    assert_eq!(serializer.progress(A), finished("measured", true));
    assert_eq!(serializer.grant(), Some((B, &"held")));
    assert_eq!(serializer.submit(A, "free", false), Free);
}

#[test]
fn a_destroyed_queue_passes_on_its_grant_and_leaves_the_barrier() {
    let mut serializer = Named::default();
    assert_eq!(serializer.submit(C, "free", false), Free);
    arrive(&mut serializer, A, "a", true);
    arrive(&mut serializer, B, "b", true);
    assert_eq!(serializer.remove_queue(C).collect::<Vec<_>>(), ["free"]);
    assert_eq!(serializer.grant(), Some((A, &"a")));
    assert_eq!(serializer.remove_queue(A).collect::<Vec<_>>(), ["a"]);
    assert_eq!(serializer.grant(), Some((B, &"b")));
}

#[test]
fn a_broken_stall_names_both_sides_and_trusts_neither() {
    for first_is_measured in [true, false] {
        let mut serializer = Named::default();
        if first_is_measured {
            arrive(&mut serializer, A, "consumer", true);
            assert!(serializer.grant().is_some());
        } else {
            assert_eq!(serializer.submit(A, "consumer", false), Free);
        }
        arrive(&mut serializer, B, "producer", true);
        let stall = Stall {
            waiting: &"producer",
            running: vec![&"consumer"],
        };
        assert_eq!(serializer.break_stall(), Some(stall));
        assert_eq!(serializer.grant(), Some((B, &"producer")));
        assert_eq!(serializer.progress(B), finished("producer", false));
        let consumer = finished("consumer", false).filter(|_| first_is_measured);
        assert_eq!(serializer.progress(A), consumer);

        arrive(&mut serializer, A, "later", true);
        assert!(serializer.grant().is_some());
        assert_eq!(serializer.progress(A), finished("later", true));
    }
}

/// A GPU whose queues are threads. Each step is taken under the lock, as the real caller does.
#[derive(Default)]
struct Model {
    serializer: Serializer<()>,
    granted: Vec<QueueId>,
    /// For each running dispatch, whether it is measured.
    running: Vec<(QueueId, bool)>,
}

#[derive(Default)]
struct Device {
    model: Mutex<Model>,
    changed: Condvar,
}

impl Device {
    fn step<R>(&self, step: impl FnOnce(&mut Model) -> R) -> R {
        let mut model = self.model.lock().unwrap();
        let result = step(&mut model);
        let granted = model.serializer.grant().map(|(queue, _)| queue);
        model.granted.extend(granted);
        self.changed.notify_all();
        result
    }

    fn start(&self, queue: QueueId, measured: bool) {
        let exclusive =
            self.step(|model| model.serializer.submit(queue, (), measured)) == Exclusive;
        if exclusive {
            self.step(|model| model.serializer.progress(queue));
        }
        let mut model = self.model.lock().unwrap();
        while exclusive && !model.granted.contains(&queue) {
            model = self.changed.wait(model).unwrap();
        }
        model.granted.retain(|&granted| granted != queue);
        model.running.push((queue, measured));
        let any_measured = model.running.iter().any(|&(_, measured)| measured);
        assert!(
            !any_measured || model.running.len() == 1,
            "{:?}",
            model.running
        );
    }

    fn run(&self, queue: QueueId, measured: bool) {
        self.start(queue, measured);
        let finished = self.step(|model| {
            model.running.retain(|&(running, _)| running != queue);
            model.serializer.progress(queue)
        });
        assert!(!measured || finished.unwrap().ran_alone);
    }

    fn die_running(&self, queue: QueueId, measured: bool) {
        self.start(queue, measured);
        self.step(|model| {
            model.running.retain(|&(running, _)| running != queue);
            assert_eq!(model.serializer.remove_queue(queue).count(), 1);
        });
    }
}

/// loom fails a schedule in which a thread waits for ever, so this also shows that none hangs.
fn check_schedules(preemptions: Option<usize>, queues: &'static [fn(&Device)]) {
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound = preemptions;
    checker.check(move || {
        let device = Arc::new(Device::default());
        let spawn = |&queue: &fn(&Device)| {
            let device = device.clone();
            loom::thread::spawn(move || queue(&device))
        };
        let threads: Vec<_> = queues[1..].iter().map(spawn).collect();
        queues[0](&device);
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
        assert!(device.step(|model| model.serializer.is_idle()));
    });
}

#[test]
fn in_every_schedule_measured_work_runs_alone_while_measuring_turns_on_and_off() {
    check_schedules(
        None,
        &[
            |device| {
                [true, false]
                    .into_iter()
                    .for_each(|measured| device.run(A, measured))
            },
            |device| {
                [false, true]
                    .into_iter()
                    .for_each(|measured| device.run(B, measured))
            },
        ],
    );
}

#[test]
fn no_schedule_strands_a_queue_when_others_die_holding_the_gpu_or_the_barrier() {
    check_schedules(
        Some(2),
        &[
            |device| device.run(A, true),
            |device| device.die_running(B, true),
            |device| device.die_running(C, false),
        ],
    );
}
