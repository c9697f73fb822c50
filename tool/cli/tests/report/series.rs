//! Counters over time, in every format.

use crate::{Made, assert_has, csv, json, succeed};
use serde_json::json;
use std::process::Command;
use wavemeter_recording::{HostTime, Interval, Layout, LayoutCounter};

/// A sample for each millisecond. The nth has n waves.
fn sampled(samples: u64) -> Made {
    let outputs = json!([
        {"name": "SQ_WAVES", "arch": "gfx942", "unit": "waves", "passes": [0]},
        {"name": "Twice", "arch": "gfx942", "formula": "2*reduce(SQ_WAVES,sum)", "passes": [0]},
        {"name": "Rate", "arch": "gfx942", "unit": "GB/s", "formula": "2e6*reduce(SQ_WAVES,sum)/duration_ns", "passes": [0]},
    ]);
    let made = Made::new(1, outputs);
    let mut process = made.process(1, 0, None);
    process.launch("k", 64, [1000]);
    let layout = process.recorder.layout(&Layout {
        device: process.device,
        group: 0,
        counters: vec![LayoutCounter {
            name: "SQ_WAVES".into(),
            first_instance: 0,
            instances: 1,
            samples_per_instance: 2,
        }],
    });
    let mut interval = Interval {
        layout,
        ..Interval::default()
    };
    for n in 1..=samples {
        [interval.start, interval.end] = [n, n + 1].map(|ms| HostTime(ms * 1_000_000));
        interval.samples = vec![n - 1, 1].into();
        process.recorder.interval(&interval);
    }
    made
}

#[test]
fn each_format_has_the_series() {
    let made = sampled(3);
    let report = json(made.path());
    let [waves, twice, rate] = [0, 1, 2].map(|at| &report["series"][at]);
    assert_eq!(
        json!([waves["value"], waves["peak"], twice["value"], rate["value"]]),
        json!([6.0, 3.0, 12.0, 4.0])
    );
    let second = json!({"start_ns": 2_000_000, "end_ns": 3_000_000, "value": 2.0});
    assert_eq!(waves["points"][1], second);
    assert!(!report["warnings"].to_string().contains("counted"));

    let table = succeed(&["report", made.path()]).stdout;
    let words = table.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(&words, "SQ_WAVES 3 6 3 -+#");
    assert_has(words, "Rate 3 4.00 GB/s 6.00 GB/s");
    assert_eq!(
        csv(&made.csv(), "counter_samples")[4],
        "\"Agent 1\",0,\"SQ_WAVES\",2.000000,2000000,3000000,"
    );
    let page = succeed(&["report", made.path(), "-f", "html", "-o", "-"]).stdout;
    assert_has(
        page,
        "\"data\":[1000000,1000000,1,1,1,1,1000000,1000000,1,1,2,2,",
    );

    succeed(&["report", made.path(), "-f", "rocpd"]);
    let query = "SELECT timestamp, value FROM samples JOIN rocpd_pmc_event USING (event_id) \
                 WHERE name = 'Twice'";
    let mut sqlite = Command::new("sqlite3");
    let rows = sqlite
        .arg(made.run.path().join("results.db"))
        .arg(query)
        .output();
    assert_eq!(
        rows.unwrap().stdout,
        b"2000000|2.0\n3000000|4.0\n4000000|6.0\n"
    );
}

#[test]
fn a_long_series_gets_coarser_and_keeps_its_sum() {
    let report = json(sampled(5000).path());
    let waves = &report["series"][0];
    assert_eq!(waves["samples_per_point"], 8);
    assert_eq!(waves["points"].as_array().unwrap().len(), 625);
    assert_eq!(
        json!([waves["points"][0]["value"], waves["value"]]),
        json!([36.0, 12_502_500.0])
    );
    let mean = report["series"][2]["value"].as_f64().unwrap();
    assert!((mean - 5001.0).abs() < 1e-6, "{mean}");
}
