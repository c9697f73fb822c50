//! The rank or GPU that the others wait for.

use crate::executor::{Executor, assert_gain, codes, times};
use crate::script::MS;
use crate::{Made, assert_has, json};
use serde_json::Value;
use wavemeter_recording::Rank;

/// Four ranks that meet after each of ten steps. `step` gives a rank's host time and kernel time.
fn job(has_collective: bool, step: impl Fn(u32) -> (u64, u64)) -> Value {
    let made = Made::plain();
    let longest = (0..4)
        .map(&step)
        .map(|(host, kernel)| host + kernel)
        .max()
        .unwrap();
    for rank in 0..4 {
        let mut it = Executor::new(made.script(rank, Some(Rank { rank, size: 4 })));
        it.queue = it.add_queue(2 + rank);
        it.launch("init", 1);
        let (host, kernel) = step(rank);
        times(10, |_| {
            it.compute(host);
            it.line(1).launch("step", kernel);
            if has_collective {
                it.line(2)
                    .launch("ncclDevKernel_AllReduce", MS + longest - host - kernel);
            }
            it.finish();
            // It waits for the others in a way that leaves no trace.
            it.compute((longest - host - kernel) * u64::from(!has_collective));
        });
        it.launch("last", 1);
    }
    json(made.path())
}

#[test]
fn the_rank_that_everybody_waits_for_is_named_and_the_collective_is_not() {
    for has_collective in [false, true] {
        let slow = job(has_collective, |rank| {
            (0, if rank == 2 { 40 * MS } else { 10 * MS })
        });
        let finding = &slow["findings"][0];
        assert_eq!(
            [&finding["code"], &finding["subject"]],
            ["imbalance", "rank 2"]
        );
        assert_eq!(
            finding["gain_ns"].as_u64().unwrap().div_ceil(10_000_000),
            30
        );
        assert_has(&finding["message"], "its launches of step take longer");
        assert_eq!(finding["is_upper_bound"], !has_collective);
        assert!(!slow["findings"].to_string().contains("nccl"), "{slow:#}");
        assert!(!codes(&job(has_collective, |_| (0, 10 * MS))).contains(&"imbalance"));
    }
    let slow = job(true, |rank| (if rank == 1 { 30 * MS } else { 0 }, 10 * MS));
    assert_has(&slow["findings"][0]["message"], "Rank 1 works for");
    assert_has(
        &slow["findings"][0]["message"],
        "300 ms more in the program's own code",
    );
    let communication = &slow["time"]["communication"];
    assert_eq!(
        [&communication["total_ns"], &communication["waiting_ns"]],
        [235_000_000, 225_000_000]
    );
}

#[test]
fn the_gpu_that_a_process_waits_for_is_named() {
    let finding = assert_gain("imbalance", |it, fixed| {
        let queues = [2, 3, 4].map(|node| it.add_queue(node));
        times(30, |n| {
            it.queue = queues[n as usize % 3];
            it.launch(
                "k",
                if n % 3 == 1 && !fixed {
                    40 * MS
                } else {
                    10 * MS
                },
            );
        })
    });
    assert_has(
        &finding["message"],
        "for 400 ms, most of all k, and the median device for 100 ms",
    );
}
