//! A sampled run divides its time, and prices its fixes, as one that is timed whole does.

use crate::executor::{Executor, codes, report, times};
use crate::script::MS;
use wavemeter_recording::{Kind, Traits};

/// The thread drives two devices, and now and then wakes up late from a wait.
#[test]
fn what_a_sampled_run_did_not_time_is_neither_starting_up_nor_more_own_code_than_there_was() {
    let [whole, sampled] = [1, 5].map(|period| {
        let found = report(|it| {
            let queues = [2, 3].map(|node| it.add_queue(node));
            it.period = period;
            times(4000, |n| {
                it.queue = queues[n as usize % 2];
                it.launch("k", 10);
                it.finish();
                it.compute(100);
                if n % 8 == 0 {
                    it.call("clFinish", 4 * MS, |_| {});
                }
            })
        });
        found["time"]["idle_ns"].clone()
    });
    for cause in ["startup", "program", "wait"] {
        let [truth, estimate] = [&whole, &sampled].map(|it| it[cause].as_u64().unwrap());
        // The run takes 2.5 s.
        assert!(truth.abs_diff(estimate) < 100_000_000, "{whole} {sampled}");
    }
}

#[test]
fn a_sampled_run_has_the_gains_and_the_breakdown_of_one_that_is_timed_whole() {
    let program = |it: &mut Executor| {
        times(20, |_| {
            it.line(1).build(1, 2 * MS);
            times(1000, |_| {
                it.line(2).copy(Kind::WRITE_BUFFER, 4, 1, Traits::default())
            });
            times(500, |_| {
                it.line(3).launch("k", 10);
                it.line(4).finish();
            });
        })
    };
    let [whole, sampled] = [1, 5].map(|period| {
        report(|it| {
            it.period = period;
            program(it)
        })
    });
    assert_eq!(
        codes(&whole),
        ["tiny-transfers", "wait-per-launch", "repeated-build"]
    );
    assert_eq!(codes(&sampled), codes(&whole));
    assert_eq!(sampled["incomplete"][0]["coverage"], "sampled");
    let figures = [
        "/findings/0/gain_ns",
        "/findings/1/gain_ns",
        "/time/device_busy_ns",
        "/time/idle_ns/transfer",
    ];
    for figure in figures {
        let [truth, estimate] =
            [&whole, &sampled].map(|it| it.pointer(figure).unwrap().as_f64().unwrap());
        assert!(
            (estimate / truth - 1.0).abs() < 0.2,
            "{figure} is {estimate}, not {truth}"
        );
    }
}

/// The host is done with a batch long before the device is.
#[test]
fn a_wait_for_skipped_launches_is_the_devices_time_and_no_fault_of_the_wait() {
    for (batch, us, expected) in [
        (300, 8, &[][..]),
        (1000, 5, &[]),
        (5000, 20, &["hot-kernel"]),
    ] {
        let [whole, sampled] = [1, 16].map(|period| {
            report(|it| {
                it.period = period;
                times(20_000 / batch, |_| {
                    times(batch, |_| _ = it.line(1).launch("k", us));
                    it.line(2).finish();
                })
            })
        });
        assert_eq!([codes(&whole), codes(&sampled)], [expected; 2], "{batch}");
        let [truth, gain] = [&whole, &sampled].map(|it| it["findings"][0]["gain_ns"].as_f64());
        assert!((gain.unwrap_or(1.0) / truth.unwrap_or(1.0) - 1.0).abs() < 0.02);
    }
}

#[test]
fn a_finding_counts_the_launches_that_were_skipped_between_two_waits() {
    let found = report(|it| {
        it.period = 8;
        times(300, |_| {
            times(100, |_| _ = it.line(1).launch("k", 4));
            it.line(2).call("clFinish", MS, |_| {});
        })
    });
    let waits = found["findings"].as_array().unwrap().iter();
    let waits = Vec::from_iter(waits.filter(|it| it["code"] == "wait-per-launch"));
    assert_eq!(
        waits[0]["message"],
        "clFinish waited after every 100 launches such as k, for 400 µs of work."
    );
}
