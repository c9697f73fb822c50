//! Verdicts and findings from runs of `known_kernels.c` that were recorded on a real NVIDIA H200.
//! Only the path of the checkout was changed in them.

use wavemeter_tests::{Folder, repository};

#[test]
fn verdicts_and_findings_from_a_real_h200() {
    let report = |name: &str| {
        let run = repository("tests/recordings/h200").join(name);
        Folder::new().report(run.to_str().unwrap())
    };
    let known = report("known");
    let bound = |kernel: &str| &known.kernel(kernel).json["bound"];
    for (kernel, verdict) in [
        ("copy", "memory"),
        ("fma_loop", "compute"),
        ("few", "latency"),
    ] {
        assert_eq!(bound(kernel)["verdict"], verdict);
    }
    // NVIDIA's data sheet has 4.8 TB/s and 67 TFLOP/s.
    let near = |value: &serde_json::Value, expected: f64| {
        (value.as_f64().unwrap() / expected - 1.0).abs() < 0.02
    };
    assert!(near(&bound("copy")["bandwidth"]["peak_per_second"], 4.8e12));
    assert!(near(&bound("copy")["memory_share"], 0.89));
    assert!(near(
        &bound("fma_loop")["arithmetic"]["peak_per_second"],
        67e12
    ));
    assert!(near(&bound("fma_loop")["compute_share"], 1.0));
    assert_eq!(bound("fma_loop")["arithmetic"]["estimated"], true);

    let wasteful = report("wasteful");
    let findings = wasteful.json["findings"].as_array().unwrap().iter();
    let findings =
        findings.map(|its| [&its["code"], &its["subject"]].map(|text| text.as_str().unwrap()));
    let expected = [
        ["bank-conflicts", "conflicts"],
        ["divergence", "divergent"],
        ["uncoalesced", "strided"],
    ];
    let mut found =
        Vec::from_iter(findings.filter(|[code, _]| expected.iter().any(|its| its[0] == *code)));
    found.sort_unstable();
    assert_eq!(found, expected);
}
