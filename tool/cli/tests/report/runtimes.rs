//! Gains on runtimes and in libraries that do more than their calls say, as NVIDIA's OpenCL, PoCL and
//! CLBlast were seen to.

use crate::executor::{Executor, assert_gain, codes, report};
use crate::script::{MS, Script, at};
use crate::{Made, assert_has, json};
use wavemeter_recording::{CallDetail, HostTime, Kind, Process, Traits, host_name};
use wavemeter_sampler::{Frame, Sample, State, Writer, path_in};

const BYTES: u64 = 16 << 20;

fn allocate(it: &mut Executor, id: u64) {
    allocate_after_faults(it, id, 0);
}

fn allocate_after_faults(it: &mut Executor, id: u64, system_us: u64) {
    it.line(1).call("clCreateBuffer", 1, |it| {
        (it.traits, it.subject, it.bytes) = (Traits::ALLOCATES, id, BYTES);
        it.others_system_ns = 1000 * system_us;
    });
}

fn free(it: &mut Executor, id: u64, us: u64) {
    it.line(2).call("clReleaseMemObject", us, |it| {
        (it.traits, it.subject, it.bytes) = (Traits::FREES, id, BYTES)
    });
}

#[test]
fn kernels_of_one_group_fit_beside_each_other_on_a_cpu() {
    let [small, large] = [1, 4].map(|groups| {
        let found = report(|it| {
            it.script.geometry = wavemeter_recording::Geometry {
                grid: [64 * groups, 1, 1],
                workgroup: [64, 1, 1],
            };
            let queues = [(); 2].map(|()| {
                it.use_four_cores();
                it.queue
            });
            for turn in 0..100 {
                it.queue = queues[turn % 2];
                it.line(1).launch("k", MS);
                it.line(2).finish();
            }
        });
        codes(&found).contains(&"wait-per-launch")
    });
    assert_eq!([small, large], [true, false]);
}

#[test]
fn a_free_that_waits_for_a_kernel_makes_it_critical() {
    let found = report(|it| {
        allocate(it, 1);
        it.launch("k", 100 * MS);
        free(it, 1, it.backlog() + 60);
    });
    assert_eq!(codes(&found), ["hot-kernel"]);
    assert_eq!(found["kernels"][0]["critical_ns"], 100_000_000);
}

#[test]
fn so_does_one_that_waits_for_a_short_kernel() {
    let found = report(|it| {
        for id in 1..=100 {
            allocate(it, id);
            it.launch("k", 60);
            free(it, id, it.backlog() + 10);
        }
    });
    assert_eq!(found["kernels"][0]["critical_ns"], 6_000_000);
}

#[test]
fn a_kernel_is_critical_if_only_blocking_reads_wait_for_it() {
    let found = report(|it| {
        for _ in 0..100 {
            it.launch("k", 200);
            it.copy(Kind::READ_BUFFER, 4, 2, Traits::default());
        }
    });
    assert_eq!(found["kernels"][0]["critical_ns"], 20_000_000);
}

#[test]
fn a_launch_that_allocates_and_so_puts_the_devices_clock_behind() {
    for kernels in [1, 2] {
        assert_gain("allocation-churn", |it, fixed| {
            for id in 1..=500 {
                if !fixed || id == 1 {
                    allocate(it, id);
                    (it.timing_cost, it.clock_error) = (60, if fixed { 0 } else { 60 });
                }
                for kernel in 0..kernels {
                    it.line(3 + kernel).launch("k", 80);
                    it.timing_cost = 0;
                }
                it.line(5).finish();
                if !fixed {
                    free(it, id, 90);
                }
            }
        });
    }
}

#[test]
fn a_kernel_that_faults_pages_in_on_all_cores_gains_the_system_time_of_one() {
    // The length of a free says nothing of the faults: the runtime may unmap on a thread of its own.
    for (faults, freeing) in [(20 * MS, 5 * MS), (80 * MS, 5 * MS), (40 * MS, 1)] {
        assert_gain("allocation-churn", |it, fixed| {
            it.use_four_cores();
            for id in 1..=20 {
                let is_new = !fixed || id == 1;
                if is_new {
                    allocate_after_faults(it, id, 4 * faults);
                }
                it.line(3).launch("k", 17 * MS + faults * u64::from(is_new));
                it.finish();
                if !fixed {
                    free(it, id, freeing);
                }
            }
        });
    }
}

#[test]
fn groups_of_one_waste_a_cpus_lanes_unless_each_work_item_has_a_loop() {
    for (items, code) in [(1 << 22, "group-size"), (32, "hot-kernel")] {
        let found = report(|it| {
            it.use_four_cores();
            it.script.geometry.grid = [items, 1, 1];
            it.script.geometry.workgroup = [1; 3];
            it.launch("k", 100 * MS);
        });
        assert_eq!(codes(&found), [code]);
    }
}

#[test]
fn a_copy_into_new_pages_still_has_to_copy() {
    assert_gain("allocation-churn", |it, fixed| {
        it.use_four_cores();
        for id in 1..=40 {
            let is_new = !fixed || id == 1;
            if is_new {
                allocate_after_faults(it, id, 6 * MS);
            }
            let us = if is_new { 8 * MS } else { 2 * MS };
            it.line(3)
                .copy(Kind::WRITE_BUFFER, BYTES, us, Traits::default());
            it.line(4).launch("k", 10);
            it.line(5)
                .copy(Kind::READ_BUFFER, BYTES, 2 * MS, Traits::default());
            if !fixed {
                free(it, id, MS);
            }
        }
    });
}

/// A library routine that looks its kernel up, makes it, launches it and releases it.
fn routine(it: &mut Executor, makes_kernel: bool, making_us: u64) {
    it.compute(10);
    if makes_kernel {
        it.line(1).call("clCreateKernel", making_us, |it| {
            (it.traits, it.subject) = (Traits::CREATES, 7)
        });
    }
    it.line(2).launch("k", 2);
    if makes_kernel {
        it.line(3).call("clReleaseKernel", 1, |it| {
            (it.traits, it.subject) = (Traits::DESTROYS, 7)
        });
    }
}

#[test]
fn a_kernel_object_goes_with_its_launch_and_the_code_around_it_stays() {
    assert_gain("launch-bound", |it, fixed| {
        (0..if fixed { 1 } else { 1000 }).for_each(|_| routine(it, true, 3))
    });
    assert_gain("object-churn", |it, fixed| {
        (0..1000).for_each(|n| routine(it, !fixed || n == 0, 30))
    });
}

#[test]
fn a_queue_that_a_library_makes_for_a_tiny_copy_goes_with_the_copy() {
    assert_gain("tiny-transfers", |it, fixed| {
        for _ in 0..if fixed { 1 } else { 1000 } {
            let queue = |traits| move |it: &mut CallDetail| (it.traits, it.subject) = (traits, 7);
            it.line(1)
                .call("clCreateCommandQueue", 5, queue(Traits::CREATES));
            it.copy(Kind::READ_BUFFER, 4, 1, Traits::default());
            it.call("clReleaseCommandQueue", 5, queue(Traits::DESTROYS));
        }
    });
}

#[test]
fn a_context_that_takes_seconds() {
    let finding = assert_gain("slow-build", |it, fixed| {
        let us = if fixed { 120 * MS } else { 1700 * MS };
        it.call("clCreateContext", us, |it| {
            (it.traits, it.subject) = (Traits::CREATES, 1)
        });
        it.launch("k", MS);
    });
    assert_has(&finding["remedy"], "kernel cache");
    assert_eq!(finding["is_upper_bound"], true);
}

#[test]
fn a_host_that_computes_beside_a_cpu_device_takes_one_of_its_cores() {
    let finding = |state: Option<State>| {
        let made = Made::on(host_name(), 1, serde_json::json!([]));
        let process = Process {
            pid: 1,
            host: host_name(),
            started: HostTime(at(0)),
            ..Process::default()
        };
        let writer = crate::Writer::of(&made.run.pass(1).unwrap(), &process);
        let mut it = Executor::new(Script::new(writer));
        it.use_four_cores();
        let mut samples = Writer::create(&path_in(made.run.path(), None), None).unwrap();
        for _ in 0..20 {
            it.launch("k", 10 * MS);
            it.finish();
            let sample = state.map(|state| Sample {
                pid: 1,
                thread: 1,
                time: at(it.now + 5 * MS),
                ns: 10_000_000,
                state,
                is_steady: false,
                stack: Default::default(),
            });
            let (file, function, line) = ("app.py".into(), "main".into(), 3);
            let frames = [Frame::Script {
                file,
                function,
                line,
            }];
            sample.inspect(|it| samples.add(*it, &frames));
            it.compute(10 * MS);
        }
        it.launch("k", 10);
        it.finish();
        samples.flush().unwrap();
        let found = json(made.path())["findings"][0].take();
        assert_eq!(found["code"], "no-overlap");
        let ms = found["gain_ns"].as_f64().unwrap() / 1e6;
        (ms.round(), found["is_upper_bound"] == true)
    };
    assert_eq!(finding(None), (200.0, true));
    assert_eq!(finding(Some(State::Sleep)), (200.0, false));
    assert_eq!(finding(Some(State::Running)), (150.0, false));
}

#[test]
fn the_time_to_hand_over_to_a_copy_engine_is_no_gap_between_kernels() {
    assert_gain("wait-per-launch", |it, fixed| {
        it.copy_gap = 5;
        for step in 1..=2000 {
            it.launch("k", 20);
            if !fixed || step == 2000 {
                it.copy(Kind::READ_BUFFER, 4, 1, Traits::default());
            }
        }
    });
}

#[test]
fn a_gain_among_untimed_launches_leaves_the_device_its_time() {
    let made = Made::plain();
    let mut it = Executor::new(made.script(0, None));
    it.period = u64::MAX;
    for _ in 0..5000 {
        it.launch("k", 12);
        it.finish();
    }
    // No wait has a record after the first launches.
    drop(it);
    let found = json(made.path());
    assert_eq!(codes(&found)[0], "wait-per-launch");
    let [wall, gain] = [&found["time"]["wall_ns"], &found["findings"][0]["gain_ns"]];
    let left_ms = (wall.as_f64().unwrap() - gain.as_f64().unwrap()) / 1e6;
    assert!((58.0..68.0).contains(&left_ms), "{left_ms}");
}

#[test]
fn launch_calls_that_no_longer_wait_take_a_core_from_a_cpu_device() {
    let [gpu, cpu] = [false, true].map(|is_cpu| {
        let found = report(|it| {
            if is_cpu {
                it.use_four_cores();
            }
            for _ in 0..1000 {
                it.launch("k", 12);
                it.finish();
            }
        });
        assert_eq!(codes(&found)[0], "wait-per-launch");
        found["findings"][0]["gain_ns"].as_u64().unwrap() / 1000
    });
    // Each call has one of the four cores for 4 µs.
    assert!((990..=1010).contains(&(gpu - cpu)), "{gpu} {cpu}");
}
