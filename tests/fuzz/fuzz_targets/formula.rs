//! Any text is an error or a formula that prints to itself and evaluates without a panic.
#![no_main]

use wavemeter_metrics::formula::Formula;
use wavemeter_metrics::{Column, Evaluator, Output, Selection, Value};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(formula) = text.parse::<Formula>() else {
        return;
    };
    let printed = formula.to_string();
    if printed.len() <= wavemeter_metrics::formula::MAX_LENGTH {
        assert_eq!(printed.parse(), Ok(formula));
    }

    let output = Output {
        formula: Some(printed),
        passes: vec![0],
        ..Output::default()
    };
    let mut evaluator = Evaluator::new(&Selection {
        outputs: vec![output],
        ..Selection::default()
    });
    let device = [("num_xcc", 2), ("array_count", 4)].map(|(name, value)| (name.to_owned(), value));
    let columns =
        [("a", 1, 4), ("b", 3, 2), ("c", 2, 1)].map(|(name, instances, samples_per_instance)| {
            Column {
                name: name.into(),
                instances,
                samples_per_instance,
            }
        });
    let layout = evaluator.layout((0, 0), "", &device, columns);
    for (_, value) in evaluator.evaluate(
        layout,
        &(),
        &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 0, u64::MAX],
        None,
    ) {
        assert!(!matches!(value, Value::Real(number) if !number.is_finite()));
    }
});
