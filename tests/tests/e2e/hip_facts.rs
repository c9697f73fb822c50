//! HIP programs of which we know what the recording has to say: what is on disk when, what a graph
//! was captured with, what waited for what, and where memory is.

use crate::hip::assert_complete;
use std::fs::File;
use wavemeter_recording::reader::{Definitions, Entry, Outcome as Fate, Reader};
use wavemeter_recording::{Call, Command, Edge, Kind, Traits, folder};
use wavemeter_tests::{Compile, Outcome, Run, Signal, Stack, python, stacks, wait_until};

const MIB: u64 = 1 << 20;

fn facts(gpus: &str, stack: Stack, scenarios: &[&str]) -> Run {
    let program = Compile::new("hip/facts.hip").for_hip(stack).args(["-g"]);
    Run::sim(gpus, program.program())
        .stack(stack)
        .args(scenarios)
}

/// Commands other than markers, in the order in which they ran, each with its start and end.
struct Records {
    definitions: Definitions,
    commands: Vec<(Command, Vec<Edge>, [u64; 2])>,
    calls: Vec<(Call, Vec<Edge>)>,
}

impl Records {
    fn of(outcome: &Outcome) -> Self {
        let run = folder::Run::open(&outcome.folder.join("out")).unwrap();
        let mut reader = Reader::new(File::open(&run.passes[0][0]).unwrap()).unwrap();
        let (mut commands, mut calls) = (Vec::new(), Vec::new());
        let mut visit = |entry: Entry<'_>| {
            match entry {
                Entry::Command(command, Fate::Ran { start, end }, edges) => {
                    commands.push((command, edges.to_vec(), [start.0, end.0]));
                }
                Entry::Call(call, edges) => calls.push((call, edges.to_vec())),
                _ => {}
            }
            std::io::Result::Ok(())
        };
        while (reader.events.next_entries(&reader.definitions, &mut visit)).unwrap() {}
        commands.sort_by_key(|(command, _, times)| (command.correlation, *times));
        Self {
            definitions: reader.definitions,
            commands,
            calls,
        }
    }

    fn work(&self) -> impl Iterator<Item = &Command> {
        let commands = self.commands.iter().map(|(command, ..)| command);
        commands.filter(|command| command.shape.kind != Kind::MARKER)
    }

    fn calls_with(&self, traits: Traits) -> impl Iterator<Item = &Call> {
        let calls = self.calls.iter().map(|(call, _)| call);
        calls.filter(move |call| call.detail.traits.has(traits))
    }
}

#[test]
fn workers_that_end_without_exit_handlers_lose_nothing() {
    for stack in stacks() {
        let report = facts("gfx90a", stack, &["workers"])
            .traced()
            .succeed()
            .report();
        assert_complete(&report, 3 * 100 + 100);
    }
}

#[test]
fn finished_work_is_on_disk_while_the_program_idles_and_after_ctrl_c() {
    for stack in stacks() {
        let running = facts("gfx90a", stack, &["idles"]).traced().spawn();
        running.wait_for("launched");
        wait_until("all but the kernel that hangs is recorded", || {
            running.folder().report("out").ledger.unfinished == 1
        });
        running.signal_group(Signal::INT);
        let report = running.finish().report();
        assert_eq!(report.kernel("tick").json["timed_calls"], 40, "{stack}");
        assert!(report.json["unfinished"].to_string().contains("sim_wait"));
    }
}

#[test]
fn a_capture_neither_loses_the_launches_before_it_nor_is_spoilt_by_collecting_them() {
    for stack in stacks() {
        let report = facts("gfx90a", stack, &["captures"])
            .traced()
            .succeed()
            .report();
        assert_complete(&report, 10);
    }
}

#[test]
fn a_graphs_commands_have_the_sizes_and_lines_that_they_were_captured_with() {
    let source = include_str!("../../programs/hip/facts.hip");
    let line = |mark| {
        source
            .lines()
            .position(|line| line.ends_with(mark))
            .unwrap()
            + 1
    };
    for stack in stacks() {
        let outcome = facts("gfx90a", stack, &["graphs", "branches"])
            .traced()
            .succeed();
        let records = Records::of(&outcome);
        let seen = records
            .work()
            .map(|it| (it.shape.kind, it.bytes.unwrap_or(it.shape.geometry.grid[0])));
        let row = |blocks: u64| {
            [
                (Kind::WRITE_BUFFER, 100),
                (Kind::KERNEL, blocks * 256),
                (Kind::COPY_BUFFER, 200),
                (Kind::KERNEL, 2 * 64),
                (Kind::FILL_BUFFER, 512),
                (Kind::READ_BUFFER, 300),
            ]
        };
        // The two on the branches have one name, so which had which size is not known.
        let fork = [5 * 64, 0, 0, 6 * 64].map(|grid| (Kind::KERNEL, grid));
        assert_eq!(
            Vec::from_iter(seen),
            [&row(10)[..], &row(20), &fork].concat(),
            "{stack}"
        );

        let report = outcome.report();
        assert_complete(&report, 16);
        assert_eq!(report.warnings, [""; 0], "{stack}");
        let sites = report.kernel("tick").json["sites"].to_string();
        for mark in ["// FIRST", "// SECOND"] {
            assert!(
                sites.contains(&format!("\"line\":{}", line(mark))),
                "{sites}"
            );
        }
    }
}

#[test]
fn a_sampled_run_counts_the_kernels_of_the_graphs_that_it_does_not_time() {
    let run = facts("gfx90a", Stack::Rocm7, &["replays"]);
    let report = run.profile(["--sample", "8"]).succeed().report();
    assert_complete(&report, 200 * 20);
    let timed = report.kernel("tick").json["timed_calls"].as_u64().unwrap();
    assert!(
        timed.is_multiple_of(20) && (20..3000).contains(&timed),
        "{timed}"
    );
}

#[test]
fn copies_that_are_only_counted_have_their_bytes() {
    let run = facts("gfx90a", Stack::Rocm7, &["workers"]);
    let report = run.profile(["--sample", "8"]).succeed().report();
    let reads = report.copy("CopyDeviceToHost");
    assert_eq!([reads.calls, reads.bytes], [100, 400]);
    assert!(report.json["copies"][0]["timed_calls"].as_u64() < Some(100));
}

#[test]
fn commands_and_waits_name_what_they_waited_for() {
    use Edge::{Command as For, Implicit};
    for stack in stacks() {
        let outcome = facts("gfx90a", stack, &["waits", "round_trips"])
            .traced()
            .succeed();
        let records = Records::of(&outcome);
        assert!(records.work().all(|it| it.returned > it.enqueued));
        let ids = Vec::from_iter(records.work().map(|it| it.correlation));
        let [blocking, null, free, ..] = ids[..] else {
            panic!("{ids:?}")
        };
        // HIP may put a marker before a command, which then has the edges.
        let before = records
            .commands
            .iter()
            .filter(|(it, ..)| it.correlation <= free);
        // A wait that finds its stream busy adds a marker, which then stands for the work before it.
        let work = |id: u64| *ids.iter().rfind(|it| **it <= id).unwrap();
        let to_work = |edge: &Edge| match *edge {
            For(id) => For(work(id)),
            Implicit(id) => Implicit(work(id)),
            other => other,
        };
        let edges = before.flat_map(|(_, edges, _)| edges).map(to_work);
        assert_eq!(
            Vec::from_iter(edges),
            [Implicit(blocking), For(null)],
            "{stack}"
        );

        let name = |call: &Call| &*records.definitions.functions[&call.function].name;
        let waits = records.calls.iter().filter(|(_, edges)| !edges.is_empty());
        let waits = Vec::from_iter(
            waits.map(|(call, edges)| (name(call), Vec::from_iter(edges.iter().map(to_work)))),
        );
        assert_eq!(
            Vec::from_iter(waits.iter().map(|(name, edges)| (*name, &edges[..]))),
            [
                ("hipStreamSynchronize", &[For(null)][..]),
                ("hipEventSynchronize", &[For(null)]),
                ("hipStreamQuery", &[For(free)]),
                (
                    "hipFree",
                    &[Implicit(free), Implicit(null), Implicit(blocking)]
                ),
                ("hipStreamDestroy", &[Implicit(free)]),
            ],
            "{stack}"
        );
        let poll = records.calls_with(Traits::POLLS).next().unwrap();
        assert!(poll.end.0 - poll.start.0 >= 30_000_000);
        let subjects =
            |traits| Vec::from_iter(records.calls_with(traits).map(|it| it.detail.subject));
        assert_eq!(subjects(Traits::DESTROYS), subjects(Traits::CREATES)[1..]);
        let round_trips = records.calls_with(Traits::ROUND_TRIP);
        assert_eq!(
            Vec::from_iter(round_trips.map(|it| it.correlation)),
            [ids[4]]
        );
    }
}

#[test]
fn memory_and_peer_copies_have_their_gpus_and_a_reset_frees_only_its_own() {
    for stack in stacks() {
        // The program's first GPU is the driver's second.
        let run = facts("gfx90a,gfx90a", stack, &["two_gpus"]).env("HIP_VISIBLE_DEVICES", "1,0");
        let outcome = run.profile(["-o", "x", "-f", "csv"]).succeed();
        let records = Records::of(&outcome);
        let node = |call: &Call| {
            records.definitions.devices[&call.detail.device]
                .node
                .unwrap()
        };
        let sizes = |traits| {
            Vec::from_iter(
                records
                    .calls_with(traits)
                    .map(|it| (node(it), it.detail.bytes / MIB)),
            )
        };
        assert_eq!(
            sizes(Traits::ALLOCATES),
            [(1, 8), (2, 23), (2, 23)],
            "{stack}"
        );
        assert_eq!(sizes(Traits::FREES), [(2, 23), (2, 23)]);
        let report = outcome.report();
        let devices = report.json["devices"].as_array().unwrap();
        let peak = |node: u32| &devices.iter().find(|it| it["node"] == node).unwrap()["peak_bytes"];
        assert_eq!(
            [peak(1), peak(2), &report.json["memory"]["peak_bytes"]],
            [8 * MIB, 23 * MIB, 23 * MIB]
        );
        assert_eq!(report.json["memory"]["live_at_exit_bytes"], 8 * MIB);

        let copies = outcome
            .folder
            .read("out/x_memory_copy_trace.csv")
            .replace('"', "");
        let ends = copies.lines().skip(1).map(|row| {
            let fields = Vec::from_iter(row.split(','));
            (
                fields[8].parse::<u64>().unwrap() / MIB,
                fields[3] == "Agent 2",
                fields[4] == "Agent 2",
            )
        });
        let mut ends = Vec::from_iter(ends);
        ends.sort();
        assert_eq!(
            ends,
            [
                (2, true, false),
                (2, true, false),
                (3, false, true),
                (3, false, true)
            ],
            "{copies}"
        );
    }
}

#[test]
fn arrays_virtual_memory_and_a_graphs_memory_count_while_they_last() {
    let outcome = facts("gfx90a", Stack::Rocm7, &["other_memory"])
        .traced()
        .succeed();
    let memory = &outcome.report().json["memory"];
    assert_eq!(memory["peak_bytes"], 19 * MIB);
    assert_eq!(memory["live_at_exit_bytes"], 0);
}

#[test]
fn hip_7_2s_pageable_copies_lie_within_their_calls() {
    let outcome = facts("gfx90a", Stack::Rocm7, &["pageable_copies"])
        .traced()
        .succeed();
    assert_complete(&outcome.report(), 3 * 3);
    let records = Records::of(&outcome);
    let mut previous_end = 0;
    for (copy, _, [start, end]) in records
        .commands
        .iter()
        .filter(|(it, ..)| it.bytes.is_some())
    {
        assert!(previous_end <= *start && end - start <= copy.returned.0 - copy.enqueued.0);
        // No memory is faster than this, so the time is that of all the steps.
        assert!((end - start) * 100 > copy.bytes.unwrap());
        previous_end = *end;
    }
}

#[test]
fn the_simulator_has_pools_virtual_memory_ipc_and_the_memory_that_was_asked_for() {
    for stack in stacks() {
        facts("gfx90a", stack, &["shares"])
            .sim_args(["--memory", "6"])
            .succeed();
    }
}

#[test]
fn rocm_smi_finds_the_simulated_gpus() {
    let script = "from ctypes import *
smi, count = CDLL('librocm_smi64.so.7'), c_uint32()
assert smi.rsmi_init(c_uint64(0)) == smi.rsmi_num_monitor_devices(byref(count)) == 0
assert count.value == 2";
    let run = Run::sim("gfx90a,gfx90a", python()).stack(Stack::Rocm7);
    run.args(["-c", script]).succeed();
}

#[test]
fn hip_7_2s_copies_between_a_kernel_and_a_wait_have_times() {
    let run = facts("gfx90a", Stack::Rocm7, &["pinned_copies"]);
    assert_complete(&run.traced().succeed().report(), 5 * 2);
}
