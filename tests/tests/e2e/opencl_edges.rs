//! What an OpenCL recording says about what waited for what, and about times that cannot be true.

use std::fs::File;
use wavemeter_recording::reader::{Definitions, Entry, Reader};
use wavemeter_recording::{Call, Command, Edge, Fact, Traits, folder};
use wavemeter_tests::{Ledger, Outcome, Run, artifact, c_program};

struct Records {
    definitions: Definitions,
    commands: Vec<(Command, Vec<Edge>)>,
    calls: Vec<(Call, Vec<Edge>)>,
}

impl Records {
    fn of(outcome: &Outcome) -> Self {
        let run = folder::Run::open(&outcome.folder.join("out")).unwrap();
        let mut reader = Reader::new(File::open(&run.passes[0][0]).unwrap()).unwrap();
        assert!(reader.header.has(Fact::Edges));
        let (mut commands, mut calls) = (Vec::new(), Vec::new());
        let mut visit = |entry: Entry<'_>| {
            match entry {
                Entry::Command(command, _, edges) => commands.push((command, edges.to_vec())),
                Entry::Call(call, edges) => calls.push((call, edges.to_vec())),
                _ => {}
            }
            std::io::Result::Ok(())
        };
        while (reader.events.next_entries(&reader.definitions, &mut visit)).unwrap() {}
        Self {
            definitions: reader.definitions,
            commands,
            calls,
        }
    }

    fn calls_with(&self, traits: Traits) -> Vec<&(Call, Vec<Edge>)> {
        Vec::from_iter((self.calls.iter()).filter(|(call, _)| call.detail.traits.has(traits)))
    }

    fn name(&self, call: &Call) -> &str {
        &self.definitions.functions[&call.function].name
    }
}

fn on_pocl(scenario: &str) -> Records {
    let program = Run::pocl(c_program("opencl_edges.c")).arg(scenario);
    Records::of(&program.traced().succeed())
}

#[test]
fn commands_and_waits_name_what_they_waited_for() {
    let records = on_pocl("waits");
    let (commands, edges): (Vec<_>, Vec<_>) = records.commands.iter().cloned().unzip();
    assert!(commands.iter().all(|it| it.returned > it.enqueued));
    let [first, second, barrier] = [0, 1, 3].map(|at| Edge::Command(commands[at].correlation));
    let [queue, other] = [0, 4].map(|at| Edge::Queue(commands[at].shape.queue));
    let gate = Edge::Command(records.calls_with(Traits::SIGNALS)[0].0.detail.subject);
    let expected = [
        &[gate][..],
        &[first],
        &[queue],
        &[first, second],
        &[barrier],
    ];
    assert_eq!(edges, expected);
    let waits = records.calls.iter().filter(|(_, edges)| !edges.is_empty());
    assert_eq!(
        Vec::from_iter(waits.map(|(call, edges)| (records.name(call), edges[0]))),
        [
            ("clFinish", queue),
            ("clWaitForEvents", second),
            ("clFinish", other)
        ]
    );
    let subjects = |traits| {
        let calls = records.calls_with(traits).into_iter();
        Vec::from_iter(calls.map(|(call, _)| call.detail.subject))
    };
    // A context, a kernel, two queues and another kernel.
    let made = subjects(Traits::CREATES);
    assert_eq!(
        (made.len(), subjects(Traits::DESTROYS)),
        (5, vec![made[4], made[3]])
    );
}

#[test]
fn polling_is_one_wait_and_a_callback_has_its_time() {
    let records = on_pocl("polls");
    let launch = Edge::Command(records.commands[0].0.correlation);
    for traits in [Traits::POLLS, Traits::CALLBACK] {
        let [(call, edges)] = records.calls_with(traits)[..] else {
            panic!("not one call with {traits:?}: {:#?}", records.calls);
        };
        assert!(call.end.0 - call.start.0 >= 30_000_000);
        assert_eq!(edges, &[launch]);
    }
}

#[test]
fn only_uploads_of_what_the_buffer_holds_are_redundant() {
    let records = on_pocl("uploads");
    let counts = |traits| {
        let mut counts = [0; 6];
        for (call, _) in records.calls_with(traits) {
            counts[(call.detail.bytes >> 17) as usize - 1] += 1;
        }
        counts
    };
    // The check of an upload that does not block may be answered only by the next.
    let redundant = counts(Traits::REDUNDANT);
    assert!(
        matches!(redundant, [9, 8 | 9, 0, 0, 10, 0]),
        "{redundant:?}"
    );
    assert_eq!(counts(Traits::ROUND_TRIP), [0, 0, 0, 0, 10, 0]);
    assert_eq!(records.commands.len(), 140);
}

#[test]
fn a_changed_header_makes_another_program() {
    let records = on_pocl("header");
    let programs = Vec::from_iter(records.commands.iter().map(|(it, _)| it.shape.program));
    assert!(programs[0] == programs[2] && programs[0] != programs[1]);
    let builds = (records.calls.iter()).filter(|(it, _)| records.name(it) == "clBuildProgram");
    assert!(builds.skip(1).map(|(it, _)| it.detail.subject).eq(programs));
}

#[test]
fn local_memory_of_a_pointers_size_is_told_from_a_null_buffer() {
    let program = || c_program("opencl_edges.c");
    for run in [Run::pocl(program()), Run::sim("gfx90a", program())] {
        let records = Records::of(&run.arg("eight_bytes").traced().succeed());
        assert_eq!(records.commands[0].0.shape.dynamic_lds_bytes, 8);
    }
}

/// AMD's runtime queues a command by one clock and runs it by another, which went on meanwhile.
#[test]
fn amds_times_are_right_after_the_machine_was_suspended() {
    let simulated = [
        artifact("wavemeter-sim"),
        "--gpu".into(),
        "gfx90a".into(),
        "--".into(),
    ];
    let stack = ["--stack".into(), wavemeter_tests::stacks()[0].to_string()];
    let outcome = Run::new("unshare")
        .args(["--map-root-user", "--time", "--boottime", "3600"])
        .arg(&simulated[0])
        .args(stack)
        .args(&simulated[1..])
        .arg(artifact("wavemeter"))
        .args(["run", "-d", "out", "--"])
        .arg(c_program("launch_storm.c"))
        .args(["50", "1"])
        .env("STORM_NOVERIFY", "1")
        .succeed();
    let report = outcome.report();
    assert_eq!(report.kernel("tick").json["timed_calls"], 51);
    let busy = report.json["time"]["device_busy_ns"].as_u64().unwrap();
    assert!(busy >= report.kernel("tick").total_ns * 9 / 10 && busy > 0);
}

#[test]
fn a_runtime_without_a_clock_gives_no_times_and_says_why() {
    let program = Run::rusticl(c_program("launch_storm.c")).args(["20", "1"]);
    let report = program.traced().succeed().report();
    assert_eq!(report.ledger, Ledger::complete(22));
    let tick = report.kernel("tick");
    assert_eq!(
        (tick.calls, tick.json["timed_calls"].as_u64()),
        (21, Some(0))
    );
    report.assert_warns("its OpenCL runtime has no clock for it");
}
