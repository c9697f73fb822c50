//! Different things do not share a row, and each figure says what it covers.

use crate::script::MS;
use crate::{Made, assert_has, geometry, json, succeed};
use serde_json::json;
use wavemeter_recording::plan::{Counter, Filter, Plan, Source, Target};
use wavemeter_recording::{BootTime, Device, Dispatch, Kernel, KernelProperties, Kind};

fn row<'a>(table: &'a str, label: &str) -> Vec<&'a str> {
    let line = table.lines().find_map(|line| line.strip_prefix(label));
    line.expect(table).split_whitespace().collect()
}

#[test]
fn one_name_has_a_row_for_each_device_and_program() {
    let made = Made::plain();
    let mut one = made.script(0, None);
    for (program, ms) in [(0xaaaaaa << 40, 4), (0xbbbbbb << 40, 20)] {
        one.detail.program = program;
        one.kernel("k", [0, 0, ms * MS]);
    }
    one.copy(1000, [0, 0, 1]);
    one.move_to(&Device {
        name: "CPU".into(),
        ..Device::default()
    });
    one.kernel("k", [0, 0, 990 * MS]);
    one.copy(1000, [0, 0, 2]);
    let table = succeed(&["report", made.path()]).stdout;
    assert_eq!(row(&table, "k [CPU, program bbbbbb]")[..2], ["1", "990"]);
    assert_eq!(row(&table, "k [GPU, program bbbbbb]")[..2], ["1", "20.0"]);
    assert_eq!(row(&table, "k [GPU, program aaaaaa]")[..2], ["1", "4.00"]);
    assert_eq!(row(&table, "CopyHostToDevice [CPU]")[..2], ["1", "2.00"]);
    let kernels = &json(made.path())["kernels"];
    assert_eq!(json!([kernels[0]["calls"], kernels[1]]), json!([3, null]));
    let last = ["device", "program", "total_ns"].map(|key| &kernels[0]["variants"][2][key]);
    assert_eq!(json!(last), json!([0, "aaaaaa0000000000", 4_000_000]));
}

#[test]
fn a_counter_row_goes_to_the_variant_of_its_command() {
    let made = Made::new(1, json!([{"name": "A", "arch": "gfx942", "passes": [0]}]));
    let mut one = made.script(0, None);
    let layout = one.writer.layout(&["A"]);
    // The rows come first and in the other order, with no correlation. Their times tell,
    // though the name is spelled in another way.
    let now = BootTime::now()
        .0
        .saturating_sub(wavemeter_recording::HostTime::now().0);
    for (launch, value) in [(2, 7), (1, 100)] {
        let start = crate::script::at(launch * 100 * MS) + now;
        one.writer.recorder.dispatch(&Dispatch {
            name: one.writer.recorder.name(b"k<(unsigned int)1>"),
            device: one.writer.device,
            launch,
            start: BootTime(start),
            end: BootTime(start + 90_000_000),
            layout,
            samples: vec![value, 0].into(),
            ..Dispatch::default()
        });
    }
    for program in [1, 2] {
        one.detail.program = program;
        one.kernel("k<1u>", [0, program * 100 * MS, (program * 100 + 90) * MS]);
    }
    one.command(Kind::MARKER, "", None, [0, 0, 290 * MS]);
    let report = json(made.path());
    let values = [0, 1].map(|at| &report["kernels"][0]["variants"][at]["counters"]["A"]);
    assert_eq!(values, [100, 7]);
    // The marker only waited for kernels that counting held back.
    let marker = ["calls", "timed_calls"].map(|key| &report["other_commands"][0][key]);
    assert_eq!(marker, [1, 0]);
}

#[test]
fn a_value_that_covers_more_launches_than_calls_is_marked() {
    let made = Made::new(
        1,
        json!([{"name": "A", "arch": "gfx942", "passes": [0], "unit": "bytes"}]),
    );
    let mut process = made.process(1, 1, None);
    process.launch("k", 64, [1]);
    (1..=2).for_each(|launch| process.count("k", launch, launch, &[("A", [1 << 20, 0])]));
    assert_has(succeed(&["report", made.path()]).stdout, "2.00 MiB (2)");
}

#[test]
fn sampled_totals_follow_each_size_and_carry_their_error() {
    let made = Made::plain();
    let mut one = made.script(0, None);
    one.kernel("k", [0, 0, 1000]);
    one.geometry = geometry(64);
    one.kernel("k", [0, 0, 9]);
    one.kernel("k", [0, 0, 11]);
    let shape = one.shape(Kind::KERNEL, "k");
    one.writer
        .recorder
        .untimed_tally(&shape, None)
        .unwrap()
        .add(98);
    let report = json(made.path());
    let keys = [
        "calls",
        "total_ns",
        "estimated_total_ns",
        "estimated_error_ns",
    ];
    // 98 more of 10 µs; and twice the root of 98 * 100 * 2 / 2 µs².
    assert_eq!(
        keys.map(|key| &report["kernels"][0][key]),
        [101, 1_020_000, 2_000_000, 197_989]
    );
    assert_eq!(report["ledger"]["recorded"], 101);
    assert_has(succeed(&["report", made.path()]).stdout, "~2.00 ms +-10%");
}

#[test]
fn launches_that_were_sampled_at_different_rates_are_estimated_apart() {
    let made = Made::plain();
    let mut one = made.script(0, None);
    for (period, us, untimed) in [(1, 1000, 0), (50, 10, 49)] {
        one.detail.period = period;
        one.kernel("k", [0, 0, us]);
        let shape = one.shape(Kind::KERNEL, "k");
        one.writer
            .recorder
            .untimed_tally(&shape, None)
            .unwrap()
            .add(untimed);
    }
    assert_eq!(
        json(made.path())["kernels"][0]["estimated_total_ns"],
        1_500_000
    );
}

#[test]
fn passes_that_count_other_launches_do_not_differ() {
    let made = Made::new(2, json!([]));
    for pass in [1, 2] {
        let mut process = made.process(pass, 1, None);
        process.launch("k", 64, [1; 2]);
        process.count("k", 0, pass as u64, &[("A", [1, 1])]);
    }
    assert_eq!(json(made.path())["warnings"], json!([]));
}

#[test]
fn a_pass_without_values_names_its_one_cause() {
    let filter = |edit: fn(&mut Filter)| {
        let mut filter = Filter::default();
        edit(&mut filter);
        filter
    };
    let causes = [
        (
            "gfx90a",
            filter(|_| {}),
            "are for gfx90a, and the kernels ran on GPU",
        ),
        (
            "gfx942",
            filter(|it| it.include = Some("x".into())),
            "`x` matched nothing; the kernels that ran are k",
        ),
        (
            "gfx942",
            filter(|it| it.exclude = Some("k".into())),
            "`k` excludes every kernel",
        ),
        (
            "gfx942",
            filter(|it| it.iterations.push(4..9)),
            "begins at 4, and no kernel ran more than 3 times",
        ),
        (
            "gfx942",
            filter(|it| it.dispatches.push(3..9)),
            "begins at 3, and the program made only 3",
        ),
        (
            "gfx942",
            filter(|it| it.gpus.push(5)),
            "the GPU filter (5) matched no GPU",
        ),
        (
            "gfx942",
            filter(|_| {}),
            "kernels ran but no queue was seen",
        ),
    ];
    for (arch, filter, cause) in causes {
        let made = Made::new(1, json!([{"name": "A", "arch": arch, "passes": [0]}]));
        made.process(1, 1, None).launch("k", 64, [1; 3]);
        let (name, source) = ("A".into(), Source::Perf { kind: 0, config: 0 });
        let (arch, groups) = (arch.into(), vec![vec![Counter { name, source }]]);
        let plan = Plan {
            targets: vec![Target { arch, groups }],
            filter,
            rotate_every: 0,
        };
        std::fs::write(made.run.pass(1).unwrap().join("plan-0"), plan.to_bytes()).unwrap();
        let warnings = &json(made.path())["warnings"];
        assert_has(&warnings[0], cause);
        assert!(warnings[1].is_null(), "{warnings}");
    }
}

#[test]
fn kernels_of_one_name_have_their_own_resources_if_the_order_of_loading_tells() {
    // Each letter loads a descriptor with that much scratch memory; each digit launches a program.
    for (steps, expected) in [("a1b2", json!([97, 98])), ("ab12", json!([null, null]))] {
        let made = Made::plain();
        let mut one = made.script(0, None);
        one.move_to(&Device {
            arch: "gfx90a".into(),
            ..Device::default()
        });
        let (name, device) = (one.writer.recorder.name(b"k"), one.writer.device);
        for step in steps.bytes() {
            if step.is_ascii_digit() {
                let mut first = KernelProperties::default();
                (first.name, first.device, first.program) = (name, device, step.into());
                one.writer.recorder.kernel_properties(&first);
                one.detail.program = step.into();
                one.kernel("k", [0, 0, 1]);
            } else {
                one.writer.recorder.kernel(&Kernel {
                    name,
                    device,
                    private_segment_size: step.into(),
                    ..Kernel::default()
                });
            }
        }
        let sizes = &json(made.path())["kernels"][0]["configurations"];
        let scratch = [0, 1].map(|at| &sizes[at]["resources"]["scratch_bytes"]);
        assert_eq!(json!(scratch), expected, "{steps}");
    }
}
