//! Each rule that the dependency model prices: its gain is what the fix saves, and programs that only
//! look alike do not raise it.

use crate::executor::{Executor, assert_gain, codes, report};
use crate::script::MS;
use crate::{Made, assert_has, json};
use serde_json::{Value, json};
use wavemeter_recording::{Edge, Kind, Rank, TimingCost, Traits};

const MIB: u64 = 1 << 20;

fn times(count: u64, mut body: impl FnMut(u64)) {
    (0..count).for_each(&mut body);
}

fn lines(finding: &Value) -> Vec<u64> {
    let sites = finding["sites"].as_array().unwrap().iter();
    sites.map(|it| it["line"].as_u64().unwrap()).collect()
}

#[test]
fn a_wait_after_every_few_launches() {
    for every in [1, 4, 5] {
        let finding = assert_gain("wait-per-launch", |it, fixed| {
            times(1000, |n| {
                it.line(1).launch("k", 12);
                if !fixed && n % every == 0 {
                    it.line(2).finish();
                }
            })
        });
        assert_eq!(lines(&finding), [2]);
    }
}

#[test]
fn waits_that_hold_nothing_back_are_not_blamed() {
    let pipeline = report(|it| {
        times(2000, |_| {
            let id = it.launch("k", 30);
            if id > 256 {
                it.wait("clWaitForEvents", Edge::Command(id - 256));
            }
        })
    });
    assert_eq!(codes(&pipeline), ["hot-kernel"]);
    let on_an_empty_queue = report(|it| {
        let empty = it.add_queue(2);
        times(2000, |_| {
            it.queue = 0;
            it.launch("k", 30);
            it.queue = empty;
            it.finish();
        })
    });
    assert_eq!(codes(&on_an_empty_queue), ["hot-kernel"]);
}

#[test]
fn host_and_device_that_take_turns() {
    let finding = assert_gain("no-overlap", |it, fixed| {
        times(20, |_| {
            it.line(1).launch("k", 10 * MS);
            if !fixed {
                it.line(2).finish();
            }
            it.compute(10 * MS);
        })
    });
    assert_eq!(lines(&finding), [2]);
}

#[test]
fn builds_between_the_turns_are_named_with_the_own_code() {
    let finding = assert_gain("no-overlap", |it, fixed| {
        times(20, |n| {
            it.launch("k", 10 * MS);
            if !fixed {
                it.finish();
            }
            it.compute(MS);
            it.build(n + 1, 9 * MS);
        });
        it.launch("last", 1);
    });
    let both = "1.00 ms of the program's own code and 9.00 ms of its calls";
    assert_has(&finding["message"], both);
}

#[test]
fn devices_that_take_turns() {
    let finding = assert_gain("no-overlap", |it, fixed| {
        let queues = [it.add_queue(2), it.add_queue(3)];
        times(40, |n| {
            it.queue = queues[n as usize % 2];
            it.launch("k", 10 * MS);
            if !fixed {
                it.finish();
            }
        })
    });
    assert_has(&finding["message"], "The devices take turns");
}

#[test]
fn a_graphs_kernels_count_where_it_was_launched_and_not_where_they_were_recorded() {
    let findings = [false, true].map(|is_late| {
        let found = report(|it| {
            it.call("hipGraphLaunch", 1, |_| {});
            it.withheld = is_late.then(Vec::new);
            times(20, |_| {
                it.line(1).launch("k", 10 * MS);
                it.line(2).finish();
                it.compute(10 * MS);
            });
            for (command, [start, end]) in it.withheld.take().into_iter().flatten() {
                (it.script.writer.recorder).completed(&command, &[], start, end);
            }
        });
        found["findings"].clone()
    });
    assert_has(&findings[0][0]["message"], "Host and device take turns");
    assert_eq!(findings[0], findings[1]);
}

#[test]
fn an_implicit_wait_on_the_null_stream() {
    let finding = assert_gain("no-overlap", |it, fixed| {
        let [work, null] = [it.add_queue(2), it.add_queue(2)];
        times(20, |_| {
            it.queue = work;
            let id = it.line(1).launch("k", 10 * MS);
            it.queue = null;
            it.edges.extend((!fixed).then_some(Edge::Implicit(id)));
            it.line(2).launch("setup", 2);
            it.finish();
            it.compute(10 * MS);
        })
    });
    assert_has(&finding["message"], "setup on the null stream");
    assert_eq!(lines(&finding), [2]);
}

#[test]
fn a_single_wait_for_results_is_where_it_has_to_be() {
    let found = report(|it| {
        it.launch("k", 80 * MS);
        it.copy(Kind::READ_BUFFER, MIB, 100, Traits::default());
        it.compute(80 * MS);
        it.launch("k", 80 * MS);
    });
    assert_eq!(codes(&found), ["hot-kernel"]);
}

#[test]
fn launches_that_are_too_short() {
    assert_gain("launch-bound", |it, fixed| match fixed {
        true => _ = it.launch("k", 20),
        false => times(1000, |_| _ = it.launch("k", 2)),
    });
}

#[test]
fn the_programs_own_code_in_one_gap_or_in_many() {
    for (gaps, us) in [(1, 300 * MS), (1000, 300)] {
        assert_gain("idle-gap", |it, fixed| {
            times(gaps + 1, |n| {
                it.compute(if fixed || n == 0 { 0 } else { us });
                it.launch("k", 20);
            })
        });
    }
    // It is hidden behind a kernel, or it is only what every program does before and after.
    let hidden = report(|it| {
        it.compute(300 * MS);
        it.launch("k", 400 * MS);
        it.compute(300 * MS);
        it.launch("k", MS);
    });
    assert_eq!(codes(&hidden), [""; 0]);
}

#[test]
fn a_thread_that_builds_unused_programs_is_not_blamed_for_another_ones_sleep() {
    let program = |it: &mut Executor, fixed| {
        it.build(7, 0);
        (it.script.thread, it.script.detail.program) = (2, 7);
        times(if fixed { 0 } else { 24 }, |n| it.build(100 + n, 100 * MS));
        (it.script.thread, it.now) = (1, 0);
        times(7, |n| {
            it.compute(if fixed || n == 0 { 0 } else { 400 * MS });
            it.launch("k", MS);
        })
    };
    assert_gain("idle-gap", program);
    let idle = &report(|it| program(it, false))["time"]["idle_ns"];
    assert_eq!(idle["build"], 0, "{idle}");
}

#[test]
fn a_build_holds_back_the_threads_that_are_started_after_it_or_wait_for_it() {
    assert_gain("slow-build", |it, fixed| {
        it.script.detail.program = 7;
        it.build(7, if fixed { 0 } else { 500 * MS });
        it.script.thread = 2;
        it.launch("k", 100 * MS);
        it.finish();
        it.script.thread = 1;
    });
    assert_gain("slow-build", |it, fixed| {
        (it.script.thread, it.script.detail.program, it.now) = (2, 7, 10);
        it.build(7, if fixed { 0 } else { 500 * MS });
        it.script.thread = 1;
        it.compute(50);
        it.launch("k", 100 * MS);
    });
}

#[test]
fn a_thread_that_compiles_what_another_then_loads_holds_it_back() {
    assert_gain("slow-build", |it, fixed| {
        (it.script.thread, it.script.detail.program, it.now) = (2, 7, 10);
        it.call(
            "hiprtcCompileProgram",
            if fixed { 0 } else { 500 * MS },
            |it| it.subject = 3,
        );
        it.script.thread = 1;
        it.compute(50);
        it.build(7, MS);
        it.launch("k", 100 * MS);
    });
}

#[test]
fn each_site_of_a_finding_has_its_own_gain() {
    let finding = assert_gain("repeated-build", |it, fixed| {
        times(if fixed { 1 } else { 5 }, |_| {
            it.line(1).build(1, 10 * MS);
            it.line(2).build(2, 30 * MS);
        })
    });
    let sites = finding["sites"].as_array().unwrap().iter();
    let sites = Vec::from_iter(sites.map(|it| [&it["line"], &it["gain_ns"]]));
    assert_eq!(json!(sites), json!([[2, 120_000_000], [1, 40_000_000]]));
}

#[test]
fn a_build_that_the_device_works_through_costs_only_what_sticks_out() {
    assert_gain("repeated-build", |it, fixed| {
        it.build(1, 10 * MS);
        times(10, |_| {
            it.launch("k", 10 * MS);
            it.build(1, if fixed { 0 } else { 30 * MS });
        })
    });
}

#[test]
fn buffers_and_queues_that_are_made_in_a_loop() {
    let kinds = [
        (
            "allocation-churn",
            "clCreateBuffer",
            Traits::ALLOCATES,
            "clReleaseMemObject",
            Traits::FREES,
        ),
        (
            "object-churn",
            "clCreateCommandQueue",
            Traits::CREATES,
            "clReleaseCommandQueue",
            Traits::DESTROYS,
        ),
    ];
    for (code, make, makes, end, ends) in kinds {
        let finding = assert_gain(code, |it, fixed| {
            times(50, |n| {
                if !fixed || n == 0 {
                    it.line(1)
                        .call(make, 700, |it| (it.traits, it.subject) = (makes, 1 + n));
                }
                it.line(2).launch("k", 500);
                it.finish();
                if !fixed {
                    it.line(3)
                        .call(end, 300, |it| (it.traits, it.subject) = (ends, 1 + n));
                }
            })
        });
        assert_eq!(
            (lines(&finding), &finding["subject"]),
            (vec![1], &json!(make))
        );
    }
}

#[test]
fn copies_that_are_tiny_repeated_or_longer_than_the_kernels() {
    assert_gain("tiny-transfers", |it, fixed| {
        let (copies, bytes) = if fixed { (1, 64_000) } else { (1000, 64) };
        times(copies, |_| {
            it.copy(Kind::WRITE_BUFFER, bytes, 2, Traits::default())
        });
        it.launch("k", MS);
    });
    for (code, traits) in [
        ("repeated-upload", Traits::REDUNDANT),
        ("transfer-bound", Traits::PAGEABLE),
    ] {
        assert_gain(code, |it, fixed| {
            times(40, |n| {
                if !fixed || n == 0 {
                    let traits = if n == 0 && traits == Traits::REDUNDANT {
                        Traits::default()
                    } else {
                        traits
                    };
                    it.copy(Kind::WRITE_BUFFER, 64 * MIB, 5 * MS, traits);
                }
                it.launch("k", MS);
            })
        });
    }
}

#[test]
fn a_kernel_that_nobody_waits_for_is_not_critical() {
    let made = Made::plain();
    let mut it = Executor::new(made.script(0, None));
    let [side, main] = [it.add_queue(2), it.add_queue(3)];
    it.queue = side;
    it.launch("ignored", 90 * MS);
    it.queue = main;
    times(10, |_| _ = it.launch("needed", 8 * MS));
    it.finish();
    it.call("clGetEventInfo", 20 * MS, |_| {});
    let report = json(made.path());
    let kernels = report["kernels"].as_array().unwrap().iter();
    let critical = Vec::from_iter(kernels.map(|it| [&it["name"], &it["critical_ns"]]));
    assert_eq!(
        json!(critical),
        json!([["ignored", 0], ["needed", 80_000_000]])
    );
    assert_eq!(
        (codes(&report), &report["findings"][0]["subject"]),
        (vec!["hot-kernel"], &json!("needed"))
    );
}

#[test]
fn a_wait_list_puts_another_devices_kernel_on_the_path() {
    let report = report(|it| {
        let [first, second] = [it.add_queue(2), it.add_queue(3)];
        it.queue = first;
        let id = it.launch("before", 30 * MS);
        (it.queue, it.edges) = (second, vec![Edge::Command(id)]);
        it.launch("after", 20 * MS);
    });
    let critical = [0, 1].map(|at| &report["kernels"][at]["critical_ns"]);
    assert_eq!(critical, [30_000_000, 20_000_000]);
    // Each device idles while the other works: the second for its wait list, the first in clFinish.
    let time = &report["time"];
    assert_eq!(
        [&time["device_busy_ns"], &time["any_device_busy_ns"]],
        [25_000_000, 50_000_000]
    );
    assert_eq!(time["idle_ns"]["wait"].as_u64().unwrap() / 1_000_000, 25);
}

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
fn threads_that_queue_for_the_driver_wait_through_each_others_timing() {
    // Four threads take the lock in turn, and hold it for 4 µs, or for 12 with timing.
    let storm = |cost: u64| {
        report(|it| {
            it.queue = it.add_queue(2);
            let timing = TimingCost {
                call_ns: 1000 * cost,
                device_ns: 0,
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
