use crate::{catalogue, extended, job, schedule};
use wavemeter_metrics::Value::{Count, Real, Undefined};
use wavemeter_metrics::input::InputFile;
use wavemeter_metrics::{Column, Evaluator, Selection, Value, plan};

/// A small device: 2 XCCs of 2 shader engines, with 10 compute units in all.
fn device() -> Vec<(String, u64)> {
    let properties = [
        ("num_xcc", 2),
        ("array_count", 4),
        ("simd_arrays_per_engine", 1),
        ("simd_count", 40),
        ("simd_per_cu", 4),
    ];
    properties.map(|(name, value)| (name.into(), value)).into()
}

/// A counter's name, number of instances and samples.
type Samples<'a> = (&'a str, u32, &'a [u64]);

const WAVES: Samples = ("SQ_WAVES", 1, &[1, 2, 30, 40]);
const CLOCK: Samples = ("GRBM_COUNT", 1, &[1000, 1010]);
const HITS: Samples = ("TCC_HIT", 3, &[1, 2, 3, 4, 5, 6]);

/// The values that one launch of 500 ns gives.
fn launch(
    evaluator: &mut Evaluator<u32>,
    arch: &str,
    pass: u32,
    key: u32,
    counters: &[Samples],
) -> Vec<(String, Value)> {
    let columns = counters.iter().map(|&(name, instances, samples)| Column {
        name: name.into(),
        instances,
        samples_per_instance: samples.len() as u32 / instances,
    });
    let layout = evaluator.layout((pass, 0), arch, &device(), columns);
    let samples: Vec<u64> = counters
        .iter()
        .flat_map(|counter| counter.2)
        .copied()
        .collect();
    let values = evaluator.evaluate(layout, &key, &samples, Some(500));
    values
        .into_iter()
        .map(|(output, value)| (output.name.clone(), value))
        .collect()
}

fn value_of(formula: &str) -> Value {
    let selection = plan(&[job("X")], &[extended("gfx942", &[("X", formula)])])
        .unwrap()
        .selection;
    launch(
        &mut Evaluator::new(&selection),
        "gfx942",
        0,
        0,
        &[WAVES, CLOCK, HITS],
    )[0]
    .1
}

#[test]
fn formulas_compute_over_every_dimension() {
    for (formula, expected) in [
        ("2+3*4-10/5/2", 13.0),
        ("-SQ_WAVES*2", -146.0),
        ("CU_NUM+SE_NUM+duration_ns", 514.0),
        ("reduce(SQ_WAVES,min)+SQ_WAVES_max+SQ_WAVES_avr", 59.25),
        (
            "reduce(reduce(SQ_WAVES,sum,[DIMENSION_SHADER_ENGINE]),max)",
            70.0,
        ),
        ("reduce(reduce(SQ_WAVES,avr,[DIMENSION_XCC]),max)", 21.0),
        (
            "select(SQ_WAVES,[DIMENSION_XCC=[1],DIMENSION_SHADER_ENGINE=[0]])",
            30.0,
        ),
        ("select(TCC_HIT,[DIMENSION_INSTANCE=[0,2]])", 14.0),
        (
            "select(TCC_HIT,[DIMENSION_INSTANCE=[1:2],DIMENSION_XCC=[1]])",
            10.0,
        ),
        ("reduce(SQ_WAVES*GRBM_COUNT,max)", 40400.0),
        ("accumulate(SQ_WAVES,NONE)", 73.0),
    ] {
        assert_eq!(value_of(formula), Real(expected), "{formula}");
    }
}

#[test]
fn division_by_zero_and_missing_parts_are_undefined() {
    for formula in [
        "SQ_WAVES/0",
        "0/0",
        "1/(1/0)",
        "reduce(1/(SQ_WAVES-1),max)",
        "reduce(1/(SQ_WAVES-40),min)",
        "select(SQ_WAVES,[DIMENSION_XCC=[2]])",
        "TCC_HIT+select(TCC_HIT,[DIMENSION_INSTANCE=[0,1]])",
        "wave_front_size",
    ] {
        assert_eq!(value_of(formula), Undefined, "{formula}");
    }
}

#[test]
fn clocks_are_not_summed_over_xccs_and_counts_stay_exact() {
    let large = ("SQ_WAVES", 1, &[1 << 60, 1, 0, 0][..]);
    for selection in [
        schedule("gfx942", "GRBM_COUNT SQ_WAVES").unwrap().selection,
        Selection::default(),
    ] {
        let values = launch(
            &mut Evaluator::new(&selection),
            "gfx942",
            0,
            0,
            &[CLOCK, large],
        );
        assert_eq!(
            values,
            [
                ("GRBM_COUNT".into(), Count(1010)),
                ("SQ_WAVES".into(), Count((1 << 60) + 1))
            ]
        );
    }
    assert_eq!(value_of("GRBM_COUNT*2"), Real(2020.0));
    assert_eq!(value_of("GRBM_COUNT_sum"), Real(2010.0));
}

#[test]
fn a_split_metric_joins_the_same_launch_of_each_pass() {
    let catalogue = extended("gfx942", &[("X", "GRBM:0:1+GRBM:0:2+GRBM:0:3")]);
    let mut evaluator = Evaluator::new(&plan(&[job("X")], &[catalogue]).unwrap().selection);
    for key in [1, 2] {
        let first = [
            ("GRBM:0:1", 1, &[u64::from(key)][..]),
            ("GRBM:0:2", 1, &[20]),
        ];
        assert_eq!(launch(&mut evaluator, "gfx942", 0, key, &first), []);
    }
    let values = launch(&mut evaluator, "gfx942", 1, 2, &[("GRBM:0:3", 1, &[300])]);
    assert_eq!(values, [("X".into(), Real(322.0))]);
    assert_eq!(
        evaluator.warnings(),
        ["X has no value for 1 launch(es) that some pass did not count."]
    );
}

#[test]
fn a_launch_that_two_jobs_count_is_reported_once() {
    let input = InputFile::parse(
        "in",
        b"jobs: [{pmc: SQ_WAVES}, {pmc: SQ_WAVES, kernel_include_regex: k}]",
    )
    .unwrap();
    let mut evaluator =
        Evaluator::new(&plan(&input.jobs, &[catalogue("gfx942")]).unwrap().selection);
    let mut values = |pass, key| launch(&mut evaluator, "gfx942", pass, key, &[WAVES]).len();
    assert_eq!([values(0, 1), values(1, 1), values(1, 2)], [1, 0, 1]);
}

#[test]
fn an_impossible_zero_is_flagged_with_its_likely_cause() {
    let mut evaluator = Evaluator::new(&schedule("gfx1100", "GRBM_COUNT").unwrap().selection);
    launch(&mut evaluator, "gfx1100", 0, 0, &[CLOCK]);
    assert!(evaluator.warnings().is_empty());
    launch(&mut evaluator, "gfx1100", 0, 1, &[("GRBM_COUNT", 1, &[0])]);
    let warning = &evaluator.warnings()[0];
    assert!(
        warning.starts_with("GRBM_COUNT was 0 in 1 launch(es) on gfx1100"),
        "{warning}"
    );
    assert!(warning.contains("stable power level"), "{warning}");
}

#[test]
fn samples_that_do_not_match_their_layout_are_left_out() {
    let mut evaluator = Evaluator::new(&Selection::default());
    let column = Column {
        name: "SQ_WAVES".into(),
        instances: u32::MAX,
        samples_per_instance: u32::MAX,
    };
    let layout = evaluator.layout((0, 0), "gfx90a", &[], [column.clone(), column]);
    assert!(evaluator.evaluate(layout, &0, &[1, 2], None).is_empty());
    assert!(evaluator.warnings()[0].contains("do not match their layout"));
}

/// Recordings hold this form, so it must keep its meaning.
#[test]
fn a_selection_as_first_released_still_evaluates() {
    let stored = r#"{"rotates": false, "notes": [], "outputs": [
        {"name": "GRBM_COUNT", "arch": "gfx942", "unit": "cycles", "formula": null,
         "clock": true, "passes": [0], "split": false},
        {"name": "Mine", "arch": "gfx942", "unit": "", "clock": false, "passes": [0], "split": false,
         "formula": "reduce(SQ_WAVES,sum)/(simd_count/simd_per_cu)", "added_later": 1}]}"#;
    let selection: Selection = serde_json::from_str(stored).unwrap();
    let values = launch(
        &mut Evaluator::new(&selection),
        "gfx942",
        0,
        0,
        &[CLOCK, WAVES],
    );
    assert_eq!(
        values,
        [
            ("GRBM_COUNT".into(), Count(1010)),
            ("Mine".into(), Real(7.3))
        ]
    );
}
