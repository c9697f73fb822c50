//! Passes, rotated groups and ranks become one report.

use crate::slices::sliced;
use crate::{Made, assert_has, csv, json, succeed};
use serde_json::{Value, json};
use wavemeter_recording::Rank;

fn counter(name: &str, pass: u32) -> Value {
    json!({"name": name, "arch": "gfx942", "passes": [pass], "clock": name == "GRBM_COUNT"})
}

#[test]
fn passes_merge_by_kernel_and_launch_without_multiplying_calls() {
    let ratio = json!({"name": "Ratio", "arch": "gfx942", "passes": [0, 1], "split": true, "formula": "reduce(A,sum)/reduce(B,sum)"});
    let made = Made::new(2, json!([counter("A", 0), counter("B", 1), ratio]));
    let mut first = made.process(1, 100, None);
    first.launch("k", 64, [10, 20]);
    first.count("k", 0, 1, &[("A", [5, 5])]);
    first.count("k", 1, 2, &[("A", [40, 40])]);
    // Other pids, times and dispatch numbers, and the launches end in the other order.
    let mut second = made.process(2, 200, None);
    second.launch("k", 64, [700, 800]);
    second.count("k", 8, 2, &[("B", [10, 10])]);
    second.count("k", 7, 1, &[("B", [2, 3])]);

    let report = json(made.path());
    let kernel = &report["kernels"][0];
    assert_eq!(
        json!([
            kernel["calls"],
            kernel["total_ns"],
            report["ledger"]["enqueued"]
        ]),
        json!([2, 30, 2])
    );
    assert_eq!(kernel["counters"], json!({"A": 90, "B": 25, "Ratio": 3.0}));
    assert_eq!(report["warnings"], json!([]));
    let table = succeed(&["report", made.path()]).stdout;
    assert_has(&table, "Ratio*");
    assert_has(&table, "* computed from counters of different passes");
    let rows = csv(&made.csv(), "counter_collection");
    let row = rows
        .iter()
        .find(|row| row.contains("\"Ratio\",4.000000"))
        .unwrap();
    // It has the ids of the first pass's second launch, whose number follows the two commands'.
    let ids = "0,4,\"Agent 1\",0,100,";
    assert!(row.starts_with(ids), "{row}");
    assert!(rows[2].starts_with(ids) && rows[2].contains("\"A\",80."));
}

#[test]
fn launches_that_differ_between_passes_are_named() {
    let made = Made::new(2, json!([]));
    for (pass, launches, items) in [(1, 3, 64), (2, 2, 128)] {
        let mut process = made.process(pass, 1, None);
        process.launch("steady", 64, [30]);
        process.launch("fewer", 64, vec![5; launches]);
        process.launch("larger", items, [10]);
    }
    let report = json(made.path());
    assert_has(
        &report["warnings"],
        "fewer (3 launches in pass 1, 2 in pass 2), larger (other sizes",
    );
    let flags = [0, 1, 2].map(|at| &report["kernels"][at]["differs_between_passes"]);
    assert_eq!(flags, [false, true, true]);
}

#[test]
fn rotated_groups_say_how_many_launches_they_cover() {
    let made = Made::new(1, json!([counter("A", 0), counter("B", 0)]));
    let mut process = made.process(1, 1, None);
    process.launch("k", 64, [1; 3]);
    for (launch, name) in [(1, "A"), (2, "B"), (3, "A")] {
        process.count("k", launch - 1, launch, &[(name, [100, 11])]);
    }
    assert_eq!(
        json(made.path())["kernels"][0]["counted_launches"],
        json!({"A": 2, "B": 1})
    );
    assert_has(succeed(&["report", made.path()]).stdout, "222 (2)  111 (1)");
}

#[test]
fn clocks_are_not_summed_and_zeros_are_explained() {
    let rate =
        json!({"name": "Rate", "arch": "gfx942", "passes": [0], "formula": "1/reduce(A,sum)"});
    let made = Made::new(1, json!([counter("GRBM_COUNT", 0), counter("A", 0), rate]));
    let mut process = made.process(1, 1, None);
    process.launch("k", 64, [1; 2]);
    process.count("k", 0, 1, &[("GRBM_COUNT", [900, 900]), ("A", [0, 0])]);
    process.count("k", 1, 2, &[("GRBM_COUNT", [0, 0]), ("A", [0, 0])]);
    let report = json(made.path());
    assert_eq!(
        report["kernels"][0]["counters"],
        json!({"GRBM_COUNT": 900, "A": 0, "Rate": null})
    );
    assert_has(&report["warnings"], "GRBM_COUNT was 0");
    assert_has(succeed(&["report", made.path()]).stdout, "undefined");
}

#[test]
fn ranks_show_their_imbalance_and_share_a_device() {
    let made = Made::plain();
    for (rank, duration) in [(0, 100), (1, 100), (3, 400)] {
        made.process(1, 10 - rank, Some(Rank { rank, size: 4 }))
            .launch("k", 64, [duration; 2]);
    }
    let report = json(made.path());
    assert_eq!(report["kernels"][0]["calls"], 6);
    assert_eq!(
        report["imbalance"],
        json!({"slowest_rank": 3, "percent": 100.0})
    );
    assert_eq!(report["kernels"][0]["imbalance"], report["imbalance"]);
    assert_eq!(report["devices"][0]["busy_ns"], 800);
    assert_eq!(
        report["warnings"],
        json!(["of 4 ranks, these recorded nothing: 2"])
    );
    assert_has(succeed(&["report", made.path()]).stdout, "+100%");
}

#[test]
fn a_launch_that_only_a_later_pass_counted_is_the_first_passs_launch() {
    let made = Made::new(2, json!([counter("A", 0), counter("B", 1)]));
    for (pass, name, launch) in [(1, "A", 1), (2, "B", 3)] {
        let mut process = made.process(pass, 0, None);
        process.launch("k", 64, [1_000_000; 3]);
        process.count("k", launch - 1, launch, &[(name, [2, 3])]);
    }
    let rows = csv(&made.csv(), "counter_collection");
    assert!(rows[2].starts_with("0,3,"), "{}", rows[2]);
    assert_has(&rows[2], "\"B\",5.000000,3000000,4000000,");
    let value = |flags| sliced(made.path(), flags)["kernels"][0]["counters"]["B"].clone();
    assert_eq!(
        json!(["--from 3ms", "--to 3ms"].map(value)),
        json!([5, null])
    );
}
