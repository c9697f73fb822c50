//! Each rule that the dependency model prices: its gain is what the fix saves, and programs that only
//! look alike do not raise it.

use crate::executor::{Executor, assert_gain, codes, report, times};
use crate::script::{MS, Script, at};
use crate::{Made, Writer, assert_has, json};
use serde_json::{Value, json};
use wavemeter_recording::{Edge, HostTime, Kind, Process, Traits};

const MIB: u64 = 1 << 20;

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
fn a_parent_that_is_silent_while_its_children_run_has_waited_for_them() {
    let run = |is_parent: bool| {
        let made = Made::plain();
        let start = |pid: u32, parent: u32, now: u64| {
            let process = Process {
                pid,
                // A shell stands between them.
                parent: 100 + pid,
                ancestors: vec![parent],
                started: HostTime(at(now)),
                ..Process::default()
            };
            let mut script = Script::new(Writer::of(&made.run.pass(1).unwrap(), &process));
            script.thread = pid;
            script
        };
        let work = |it: &mut Executor, name: &str, ms: u64| {
            it.launch(name, ms * MS);
            it.finish();
        };
        let mut driver = Executor::new(start(1, 0, 0));
        driver.build(1, 300 * MS);
        for pid in [2, 3] {
            let now = driver.now + MS;
            let mut child = Executor::starting(start(pid, u32::from(is_parent), now), now);
            work(&mut child, "child", 200);
            driver.now = child.now + MS;
        }
        work(&mut driver, "last", 1);
        let found = json(made.path());
        ["slow-build", "hot-kernel"].map(|code| {
            let mut findings = found["findings"].as_array().unwrap().iter();
            let finding = findings.find(|it| it["code"] == code);
            finding.map_or(0, |it| it["gain_ns"].as_u64().unwrap() / 1_000_000)
        })
    };
    assert_eq!(run(true), [300, 400]);
    // Nothing says that it waited for others' children.
    assert_eq!(run(false)[1], 0);
}
