//! What wavemeter itself costs is taken out of the run's time and out of every gain.

use crate::assert_has;
use crate::executor::{codes, report, times};
use crate::script::at;
use serde_json::json;
use wavemeter_recording::{HostTime, TimingCost, TracingTime};

#[test]
fn our_own_code_is_taken_out_of_the_run_as_far_as_the_run_waited_for_it() {
    for (period, kernel_us) in [(1, 2), (8, 2), (1, 50), (8, 50)] {
        let [free, costly] = [0, 6].map(|own_cost| {
            report(|it| {
                (it.own_cost, it.period) = (own_cost, period);
                times(20_000, |_| _ = it.launch("k", kernel_us));
            })
        });
        let [truth, said] = [&free["time"]["wall_ns"], &costly["time"]["untraced_ns"]];
        let ratio = said.as_f64().unwrap() / truth.as_f64().unwrap();
        assert!(
            (0.98..1.02).contains(&ratio),
            "{period} {kernel_us} {ratio}"
        );
    }
}

#[test]
fn nothing_hides_behind_a_cpu_device_and_its_skipped_commands_pay_for_profiling() {
    for period in [1, 16] {
        let [free, costly] = [0, 2].map(|cost| {
            report(|it| {
                it.use_four_cores();
                let timing = TimingCost {
                    call_ns: 0,
                    device_ns: 1000 * cost,
                    counted_ns: 1000 * cost,
                };
                (it.script.writer.recorder).timing_cost(it.script.writer.device, timing);
                (it.own_cost, it.profiling_cost) = (cost, cost);
                (it.shares_cores, it.period) = (true, period);
                times(20, |_| {
                    times(1000, |_| _ = it.launch("k", 8));
                    it.finish();
                });
            })
        });
        let [truth, said] = [&free["time"]["wall_ns"], &costly["time"]["untraced_ns"]];
        let ratio = said.as_f64().unwrap() / truth.as_f64().unwrap();
        assert!((0.98..1.02).contains(&ratio), "{period} {ratio}");
    }
}

#[test]
fn reading_times_after_a_wait_is_no_work_of_the_programs_to_overlap() {
    let [own, ours] = [0, 300_000].map(|outside_ns| {
        report(|it| {
            times(100, |_| {
                it.line(1).launch("k", 300);
                it.line(2).call("clFinish", 500, |_| {});
                it.compute(300);
                it.script.writer.recorder.tracing_time(&TracingTime {
                    thread: it.script.thread,
                    start: HostTime(at(it.now)),
                    outside_ns,
                    ..TracingTime::default()
                });
            })
        })
    });
    assert!(codes(&own).contains(&"no-overlap"), "{own:#}");
    assert!(!codes(&ours).contains(&"no-overlap"), "{ours:#}");
}

#[test]
fn threads_that_queue_for_the_driver_wait_through_each_others_timing() {
    // Four threads take the lock in turn, and hold it for 4 µs, or for 12 with timing.
    let storm = |cost: u64| {
        report(|it| {
            it.queue = it.add_queue(2);
            let timing = TimingCost {
                call_ns: 1000 * cost,
                ..TimingCost::default()
            };
            (it.script.writer.recorder).timing_cost(it.script.writer.device, timing);
            let hold = 4 + cost;
            it.timing_cost = cost;
            times(100, |_| _ = it.launch("k", 1));
            let start = it.now;
            for thread in 0..4 {
                (it.script.thread, it.now) = (thread as u32 + 1, start);
                it.queue = it.add_queue(2);
                times(1000, |turn| {
                    let ahead = if turn == 0 { thread } else { 3 };
                    it.timing_cost = cost + ahead * hold;
                    it.launch("k", 1);
                });
            }
        })
    };
    let [free, costly] = [0, 8].map(|cost| storm(cost)["time"].clone());
    let ratio = costly["untraced_ns"].as_f64().unwrap() / free["wall_ns"].as_f64().unwrap();
    assert!((0.95..1.05).contains(&ratio), "{costly} for {free}");
}

#[test]
fn calls_that_overlap_beside_a_cpu_device_do_not_make_our_time_the_drivers() {
    let [free, costly] = [0, 2].map(|own_cost| {
        let found = report(|it| {
            it.own_cost = own_cost;
            for thread in 1..=4 {
                (it.script.thread, it.now) = (thread, 0);
                it.use_four_cores();
                times(2000, |_| _ = it.launch("k", 1));
            }
        });
        found["time"]["untraced_ns"].as_f64().unwrap()
    });
    assert!((0.98..1.02).contains(&(costly / free)), "{costly} {free}");
}

#[test]
fn the_cost_of_timing_has_its_own_row_and_is_in_no_gain() {
    let storm = |cost: u64| {
        report(|it| {
            let call_ns = 1000 * cost;
            let recorder = &it.script.writer.recorder;
            recorder.timing_cost(
                it.script.writer.device,
                TimingCost {
                    call_ns,
                    ..TimingCost::default()
                },
            );
            it.timing_cost = cost;
            times(1000, |_| _ = it.launch("k", 2));
        })
    };
    let [free, costly] = [0, 8].map(storm);
    let time = &costly["time"];
    assert_eq!(
        [&time["untraced_ns"], &time["tracing_ns"]],
        [&free["time"]["wall_ns"], &json!(8_000_000)]
    );
    let row = time["idle_ns"]["tracing"].as_u64().unwrap();
    assert!(row.abs_diff(8_000_000) < 10, "{time}");
    assert_eq!(
        costly["findings"][0]["gain_ns"],
        free["findings"][0]["gain_ns"]
    );
    assert_has(
        &costly["warnings"],
        "% longer; gains are those of the program without wavemeter",
    );
}
