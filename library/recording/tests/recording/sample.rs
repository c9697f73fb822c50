//! A recording with every type of record. `fixtures/version-1` holds it as the first release wrote
//! it: that file never changes, and must read the same in every later release.

use crate::{Contents, read};
use std::path::{Path, PathBuf};
use wavemeter_recording::folder::Run;
use wavemeter_recording::reader::{Annotation, Damage, Entry, Extent, Outcome};
use wavemeter_recording::*;

const THREAD: u32 = 4243;
const KERNEL: &[u8] = b"_ZN5waves4stepIfEEvPT_i";
/// Quotes, a comma, a newline, a formula, a terminal escape and bytes that are not UTF-8.
const AWKWARD: &[u8] = b"=1+2,\"x\"\n\x1b[31m\xff\xc2\x9b";
/// The device's clock runs this far ahead of the host's.
const AHEAD: u64 = 5_000_000_000;
const GEOMETRY: Geometry = Geometry {
    grid: [1024, 2, 1],
    workgroup: [64, 1, 1],
};

pub fn fixture() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/version-1")
}

pub fn fixture_bytes() -> Vec<u8> {
    std::fs::read(&Run::open(&fixture()).unwrap().passes[0][0]).unwrap()
}

fn process() -> Process {
    Process {
        pid: 4242,
        parent: 1,
        ancestors: Vec::new(),
        host: "node1".into(),
        rank: None,
        command: vec!["./waves".into(), "--steps=3".into()],
        started: HostTime(1_000),
    }
}

fn gpu() -> Device {
    let properties = [
        ("simd_count", 416),
        ("simd_per_cu", 4),
        ("wave_front_size", 64),
        ("max_waves_per_simd", 8),
        ("lds_size_in_kb", 64),
    ];
    Device {
        name: "Simulated gfx90a".into(),
        arch: "gfx90a".into(),
        node: Some(2),
        properties: properties.map(|(key, value)| (key.into(), value)).into(),
        vendor: "AMD".into(),
    }
}

fn queue() -> Queue {
    Queue {
        api: Api::OpenCl,
        device: DeviceId(1),
        index: Some(7),
        out_of_order: true,
        clock: Clock::Device(DeviceId(1)),
    }
}

fn kernel() -> Kernel {
    Kernel {
        name: NameId(1),
        device: DeviceId(1),
        compute_pgm_rsrc1: 0x8F,
        compute_pgm_rsrc2: 0,
        compute_pgm_rsrc3: 31,
        kernel_code_properties: 0,
        group_segment_size: 1000,
        private_segment_size: 16,
    }
}

fn layout() -> Layout {
    let counter = |name: &str, instances| LayoutCounter {
        name: name.into(),
        first_instance: 0,
        instances,
        samples_per_instance: 1,
    };
    Layout {
        device: DeviceId(1),
        group: 0,
        counters: vec![
            counter("SQ_WAVES", 1),
            counter("TCC_HIT", 2),
            counter("TCC_MISS", 2),
        ],
    }
}

fn commands() -> Vec<(Command, Outcome)> {
    let ran = |start, end| Outcome::Ran {
        start: DeviceTime(AHEAD + start),
        end: DeviceTime(AHEAD + end),
    };
    let rows = [
        (Kind::WRITE_BUFFER, 0, Some(4096), ran(20_000, 21_000)),
        // These two overlap, and the third lies within the second.
        (Kind::KERNEL, 1, None, ran(30_000, 34_000)),
        (Kind::KERNEL, 1, None, ran(32_000, 38_000)),
        (Kind::KERNEL, 2, None, ran(35_000, 36_000)),
        (Kind::KERNEL, 1, None, ran(41_000, 40_000)),
        (Kind::KERNEL, 2, None, Outcome::Untimed),
        (Kind::READ_BUFFER, 0, None, ran(50_000, 52_000)),
        (Kind::COPY_BUFFER, 0, Some(0), ran(53_000, 53_100)),
        (Kind::MARKER, 0, None, ran(54_000, 54_000)),
        (Kind::KERNEL, 1, None, Outcome::Failed(-5)),
        (Kind::KERNEL, 1, None, Outcome::Lost),
        (Kind::KERNEL, 1, None, Outcome::Unfinished),
    ];
    let commands = (1..)
        .zip(rows)
        .map(|(correlation, (kind, name, bytes, outcome))| {
            let shape = Shape {
                kind,
                name: NameId(name),
                queue: QueueId(1),
                geometry: if kind.is_kernel() {
                    GEOMETRY
                } else {
                    Geometry::default()
                },
                ..Shape::default()
            };
            let command = Command {
                shape,
                correlation,
                thread: THREAD,
                enqueued: HostTime(10_000 + 100 * correlation),
                returned: HostTime(0),
                bytes,
            };
            (command, outcome)
        });
    commands.collect()
}

fn events() -> Vec<Entry<'static>> {
    let dispatch = |launch: u64, samples: &'static [u64]| {
        Entry::Dispatch(Dispatch {
            name: NameId(1),
            device: DeviceId(1),
            queue: 3,
            thread: THREAD,
            index: launch - 1,
            launch,
            correlation: launch + 1,
            geometry: GEOMETRY,
            lds_bytes: 1000,
            scratch_bytes: 16,
            start: BootTime(28_000 + 2_000 * launch),
            end: BootTime(29_000 + 2_000 * launch),
            layout: LayoutId(1),
            samples: samples.into(),
            cause: samples.is_empty().then_some(NameId(3)),
        })
    };
    let annotation = |text, start, extent| {
        Entry::Annotation(Annotation {
            text,
            thread: THREAD,
            start: HostTime(start),
            extent,
        })
    };
    vec![
        dispatch(1, &[32, 10, 20, 4, 6]),
        dispatch(2, &[32, 0, 0, 0, 0]),
        dispatch(3, &[]),
        annotation(b"never closed", 4_000, Extent::Open),
        annotation(b"outer", 5_000, Extent::Until(HostTime(40_000))),
        annotation(AWKWARD, 6_000, Extent::Until(HostTime(9_000))),
        annotation(b"straddles", 7_000, Extent::Until(HostTime(45_000))),
        annotation(b"halfway", 25_000, Extent::Mark),
    ]
}

fn write(folder: &Path) -> PathBuf {
    let recorder = Recorder::create_for(folder, &process()).unwrap();
    for name in [KERNEL, AWKWARD, b"the watchdog let it go"] {
        recorder.name(name);
    }
    let bare = Device {
        node: Some(2),
        ..Device::default()
    };
    assert_eq!(recorder.device(&bare), recorder.device(&gpu()));
    recorder.label(Labelled::Queue(recorder.queue(&queue())), b"solver");
    recorder.kernel(&kernel());
    recorder.layout(&layout());
    recorder.clock_pair(queue().clock, DeviceTime(AHEAD + 2_000), HostTime(2_000));
    recorder.warning("a warning from the process");
    for (command, outcome) in commands() {
        recorder.enqueue(&command, &[]).cancel();
        let slot = recorder.enqueue(&command, &[]);
        match outcome {
            Outcome::Ran { start, end } => slot.complete(start, end),
            Outcome::Untimed => slot.untimed(),
            Outcome::Failed(code) => slot.fail(code),
            Outcome::Lost => slot.lose(),
            Outcome::Unfinished => drop(slot),
        }
    }
    for event in events() {
        match event {
            Entry::Dispatch(dispatch) => recorder.dispatch(&dispatch),
            Entry::Annotation(note) => match note.extent {
                Extent::Mark => recorder.mark(note.text, note.thread, note.start),
                Extent::Until(end) => recorder
                    .range(note.text, note.thread, note.start)
                    .close(end),
                Extent::Open => drop(recorder.range(note.text, note.thread, note.start)),
            },
            _ => unreachable!("the sample has none here"),
        }
    }
    recorder.pause(true, THREAD);
    recorder.dropped(2);
    recorder.note(Fact::OpenClAttached);
    recorder.finish();
    recorder.path().into()
}

fn assert_is_the_sample(mut contents: Contents) {
    let Contents {
        header,
        definitions,
        ..
    } = &contents;
    assert_eq!(contents.damage, Damage::default());
    assert_eq!(header.dropped_commands, 2);
    assert!(
        header.has(Fact::OpenClAttached) && header.has(Fact::Paused) && header.has(Fact::Finished)
    );
    assert!(!header.has(Fact::HipAttached) && header.error.is_none());
    assert_eq!(definitions.process, process());
    assert_eq!(definitions.name(NameId(2)), Some(AWKWARD));
    assert_eq!(definitions.devices, [(DeviceId(1), gpu())].into());
    assert_eq!(definitions.queues, [(QueueId(1), queue())].into());
    assert_eq!(definitions.layouts, [(LayoutId(1), layout())].into());
    assert_eq!(definitions.kernels[&(NameId(1), DeviceId(1))], kernel());
    assert_eq!(
        definitions.label(Labelled::Queue(QueueId(1))),
        Some(&b"solver"[..])
    );
    assert_eq!(definitions.warnings, ["a warning from the process"]);
    assert_eq!(
        definitions
            .timeline(queue().clock)
            .to_host(DeviceTime(AHEAD + 9)),
        HostTime(9)
    );
    assert_eq!(contents.commands, commands());
    let pause = contents.others.pop().unwrap();
    assert!(pause.contains("paused: true, thread: 4243"), "{pause}");
    assert_eq!(
        contents.others,
        Vec::from_iter(events().iter().map(|event| format!("{event:?}")))
    );
}

#[test]
fn every_record_reads_back() {
    let folder = tempfile::tempdir().unwrap();
    let path = write(folder.path());
    assert_is_the_sample(read(&path));
}

#[test]
fn a_version_1_recording_still_opens() {
    let run = Run::open(&fixture()).unwrap();
    assert_eq!(run.manifests[0].command, process().command);
    assert_eq!(run.manifests[0].passes[0].exit, Some(Exit::Code(0)));
    assert_is_the_sample(read(&run.passes[0][0]));
}

#[test]
fn a_command_may_turn_out_to_be_another_when_it_completes() {
    let (_folder, recorder) = crate::recorder();
    let mut expected = commands();
    expected.retain(|(_, outcome)| matches!(outcome, Outcome::Ran { .. }));
    for (command, outcome) in &expected {
        let Outcome::Ran { start, end } = *outcome else {
            unreachable!("only those were kept");
        };
        // A kernel's slot has no room for a size, so the copies have to move.
        let slot = recorder.enqueue(
            &Command {
                shape: crate::launch(0).shape,
                bytes: None,
                ..*command
            },
            &[],
        );
        let complete = || recorder.complete(slot, &command.shape, command.bytes, [start, end]);
        std::thread::scope(|scope| scope.spawn(complete).join().unwrap());
    }
    let mut found = read(recorder.path()).commands;
    found.sort_by_key(|(command, _)| command.correlation);
    assert_eq!(found, expected);
}

/// The scenario `waits` of `tests/programs/opencl_edges.c`, on PoCL.
#[test]
fn a_version_2_recording_still_opens() {
    let run = Run::open(&fixture().with_file_name("version-2")).unwrap();
    let contents = read(&run.passes[0][0]);
    assert_eq!(contents.damage, Damage::default());
    assert!(contents.header.has(Fact::Edges) && contents.header.enqueued == Some(5));
    let has_times = |(command, outcome): &(Command, Outcome)| {
        command.returned > command.enqueued && matches!(outcome, Outcome::Ran { .. })
    };
    assert_eq!(
        contents.commands.iter().filter(|it| has_times(it)).count(),
        5
    );
    let tock = Edge::Command(contents.commands[1].0.correlation);
    let waits = [tock, Edge::Queue(QueueId(1))].map(|edge| format!("[{edge:?}])"));
    assert!(
        waits
            .iter()
            .all(|wait| contents.others.iter().any(|it| it.ends_with(wait)))
    );
}
