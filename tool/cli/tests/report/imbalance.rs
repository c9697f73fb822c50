//! Jobs: the rank or GPU that the others wait for, communication, and a fault that all ranks have.

use crate::executor::{Executor, assert_gain, codes, times};
use crate::script::MS;
use crate::{Made, assert_has, json, succeed};
use serde_json::Value;
use wavemeter_recording::Rank;

/// Four ranks, each with a GPU of its own.
fn ranks(program: impl Fn(&mut Executor, u32)) -> Made {
    let made = Made::plain();
    for rank in 0..4 {
        let mut it = Executor::new(made.script(rank, Some(Rank { rank, size: 4 })));
        it.queue = it.add_queue(2 + rank);
        program(&mut it, rank);
    }
    made
}

/// Four ranks that meet after each of ten steps. `step` gives a rank's host time and kernel time.
fn job(has_collective: bool, step: impl Fn(u32) -> (u64, u64)) -> Value {
    let longest = (0..4)
        .map(&step)
        .map(|(host, kernel)| host + kernel)
        .max()
        .unwrap();
    let made = ranks(|it, rank| {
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
    });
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

#[test]
fn a_collective_beside_a_kernel_is_overlapped_and_one_after_it_is_not() {
    let made = ranks(|it, rank| {
        let [computing, communicating] = [it.queue, it.add_queue(2 + rank)];
        it.launch("step", 10 * MS);
        it.queue = communicating;
        it.launch("ncclDevKernel_AllReduce", 4 * MS);
        it.queue = computing;
        it.launch("ncclDevKernel_AllReduce", 2 * MS);
        it.finish();
    });
    let communication = &json(made.path())["time"]["communication"];
    assert_eq!(
        ["collective_ns", "overlapped_ns"].map(|key| &communication[key]),
        [6_000_000, 4_000_000]
    );
}

#[test]
fn a_fault_of_every_rank_is_one_finding_that_gains_what_the_job_saves() {
    let [faulty, fixed] = [10, 1].map(|builds| {
        let made = ranks(|it, _| {
            times(10, |step| {
                if step < builds {
                    it.line(1).build(1, 50 * MS);
                }
                it.line(2).launch("step", MS);
                it.finish();
            })
        });
        json(made.path())
    });
    assert_eq!(codes(&faulty), ["repeated-build"]);
    let wall = |report: &Value| report["time"]["wall_ns"].as_f64().unwrap();
    let gain = faulty["findings"][0]["gain_ns"].as_f64().unwrap();
    let ratio = gain / (wall(&faulty) - wall(&fixed));
    assert!((0.99..1.01).contains(&ratio), "{ratio}");
}

#[test]
fn the_summary_has_the_least_and_the_most_busy_device() {
    let made = ranks(|it, rank| {
        let busy = (u64::from(rank) + 1) * 200 * MS;
        it.launch("step", busy);
        it.finish();
        it.compute(1000 * MS - busy);
        it.call("clReleaseContext", 1, |_| {});
    });
    let summary = succeed(&["report", made.path()]).stdout;
    assert_has(summary, "device busy: mean of 4, from 20% to 80%");
}
