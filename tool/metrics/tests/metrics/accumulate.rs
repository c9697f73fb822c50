use crate::{assert_error, catalogue, extended, job, schedule};
use wavemeter_metrics::input::InputFile;
use wavemeter_metrics::{Column, Evaluator, Schedule, Value, plan};
use wavemeter_recording::plan::{Accumulation, Source};

/// The name, level and adder of each accumulation in each pass.
fn sums(schedule: &Schedule) -> Vec<Vec<(&str, u32, u32)>> {
    let passes = schedule.passes.iter().map(|pass| {
        let sums = pass.targets[0].groups[0].iter().filter_map(|counter| {
            let Source::Gpu { event, .. } = counter.source else {
                return None;
            };
            let sum = Accumulation::unpack(event)?;
            Some((counter.name.as_str(), sum.event, sum.adder))
        });
        sums.collect()
    });
    passes.collect()
}

fn from_file(text: &str) -> Result<Schedule, wavemeter_metrics::Error> {
    let input = InputFile::parse("in", text.as_bytes())?;
    plan(&input.jobs, &[catalogue("gfx90a")])
}

#[test]
fn an_adder_follows_the_sq_counter_that_it_was_typed_after() {
    let names = "SQ_WAIT_ANY SQ_LEVEL_WAVES GRBM_COUNT SQ_ACCUM_PREV_HIRES";
    for schedule in [
        schedule("gfx90a", names),
        from_file(&format!("pmc: {names}")),
    ] {
        assert_eq!(
            sums(&schedule.unwrap()),
            [[("SQ_ACCUM_PREV_HIRES", 5, 185)]]
        );
    }
    assert_error(
        from_file("pmc: SQ_LEVEL_WAVES\npmc: SQ_ACCUM_PREV_HIRES"),
        "in:2: cannot collect SQ_ACCUM_PREV_HIRES on gfx90a: SQ_ACCUM_PREV_HIRES adds up the SQ",
    );
}

#[test]
fn each_pair_of_a_file_has_its_own_value() {
    let text =
        "pmc: SQ_LEVEL_WAVES SQ_ACCUM_PREV_HIRES\npmc: SQ_INST_LEVEL_LDS SQ_ACCUM_PREV_HIRES";
    let schedule = from_file(text).unwrap();
    let pairs = [
        ("SQ_ACCUM_PREV_HIRES(SQ_INST_LEVEL_LDS)", 69, 185),
        ("SQ_ACCUM_PREV_HIRES(SQ_LEVEL_WAVES)", 5, 185),
    ];
    assert_eq!(sums(&schedule), [pairs]);
    for (name, ..) in pairs {
        assert!(schedule.selection.outputs().any(|o| o.name == name));
    }
    let second_line = &InputFile::parse("in", text.as_bytes()).unwrap().jobs[0].sets[1];
    let answers = schedule.selection.answers(second_line);
    assert_eq!(answers, ["SQ_INST_LEVEL_LDS", pairs[0].0]);
}

#[test]
fn a_pair_takes_two_registers_and_one_level_has_one_adder_at_a_time() {
    let passes = |names: &str| schedule("gfx90a", names).unwrap().passes.len();
    let pair = "SQ_ACCUM_PREV_HIRES(SQ_LEVEL_WAVES)";
    let six: String = (20..26).map(|event| format!("SQ:0:{event} ")).collect();
    assert_eq!(passes(&format!("{six} {pair} SQ_LEVEL_WAVES")), 1);
    assert_eq!(passes(&format!("{six} {pair} SQ_WAVES")), 2);
    assert_eq!(passes(&format!("{six} {pair} SQ_LEVEL_WAVES_ACCUM")), 1);
    assert_eq!(passes("MeanOccupancyPerCU MeanOccupancyPerActiveCU"), 2);
}

#[test]
fn accumulate_takes_the_adder_of_its_architecture() {
    for (arch, level, adder) in [
        ("gfx908", 44, 158),
        ("gfx90a", 69, 185),
        ("gfx942", 74, 184),
        ("gfx950", 90, 200),
        ("gfx1100", 88, 1),
    ] {
        let schedule = schedule(arch, "LdsLatency").unwrap();
        let (_, planned_level, planned_adder) = sums(&schedule)[0][0];
        assert_eq!((planned_level, planned_adder), (level, adder), "{arch}");
    }
    let formulas = [
        ("A", "accumulate(TCC_HIT,HIGH_RES)"),
        ("B", "SQ_LEVEL_WAVES*0+SQ_ACCUM_PREV"),
    ];
    let catalogues = [extended("gfx90a", &formulas)];
    assert_error(plan(&[job("A")], &catalogues), "only SQ counters");
    let schedule = plan(&[job("B")], &catalogues).unwrap();
    assert_eq!(sums(&schedule), [[("SQ_ACCUM_PREV(SQ_LEVEL_WAVES)", 5, 1)]]);
}

#[test]
fn a_latency_is_the_sum_of_the_level_over_the_instructions() {
    let schedule = schedule("gfx90a", "LdsLatency").unwrap();
    let columns = schedule.passes[0].targets[0].groups[0]
        .iter()
        .map(|counter| Column {
            name: counter.name.clone(),
            instances: 1,
            samples_per_instance: 2,
        });
    let mut evaluator = Evaluator::new(&schedule.selection);
    let layout = evaluator.layout((0, 0), "gfx90a", &[], columns);
    let values = evaluator.evaluate(layout, &0, &[1000, 2000, 10, 20], None);
    assert_eq!(values[0].1, Value::Real(100.0));
}

/// Omniperf writes such a definition. As a metric it would be averaged beside its summed level.
#[test]
fn a_definition_that_only_accumulates_is_a_counter() {
    let formula = "accumulate(SQ_LEVEL_WAVES, HIGH_RES)";
    let catalogue = extended("gfx90a", &[("Resident", formula)]);
    let schedule = plan(&[job("Resident")], &[catalogue]).unwrap();
    assert!(!schedule.selection.outputs[0].is_metric());
    assert_eq!(sums(&schedule), [[("Resident", 5, 185)]]);
}
