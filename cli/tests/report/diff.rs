//! `wavemeter diff` tells a change from noise.

use crate::{Made, assert_has, succeed, wavemeter};
use serde_json::{Value, json};

/// 200 launches of `k` of about `typical` nanoseconds, give or take 10%.
fn noisy(typical: u64, seed: u64) -> Vec<u64> {
    let mut random = fastrand::Rng::with_seed(seed);
    Vec::from_iter((0..200).map(|_| random.u64(typical * 9 / 10..=typical * 11 / 10)))
}

fn run_of(durations: &[u64]) -> Made {
    let made = Made::plain();
    made.process(1, 1, None)
        .launch("k", 64, durations.iter().copied());
    made
}

/// The verdict, and whether `--fail-over` failed.
fn judge(old: &[u64], new: &[u64], limit: &str) -> (String, bool) {
    let (old, new) = (run_of(old), run_of(new));
    let printed = wavemeter(
        &[
            "diff",
            old.path(),
            new.path(),
            "--format",
            "json",
            "--fail-over",
            limit,
        ],
        &[],
    );
    let diff: Value = serde_json::from_str(&printed.stdout).unwrap();
    assert!(matches!(printed.code, Some(0 | 1)));
    (
        diff["kernels"][0]["verdict"].as_str().unwrap().into(),
        printed.code == Some(1),
    )
}

#[test]
fn only_a_slowdown_beyond_both_noise_and_limit_fails() {
    let old = noisy(10_000, 1);
    let with_outlier = [noisy(10_000, 2), vec![50_000_000]].concat();
    let some_slow = [&noisy(10_000, 2)[..150], &noisy(100_000, 3)[..50]].concat();
    let cases = [
        (noisy(10_000, 2), "0", "within_noise", false),
        (noisy(10_400, 2), "1", "within_noise", false),
        (with_outlier, "5", "within_noise", false),
        (noisy(13_000, 2), "20", "slower", true),
        (noisy(13_000, 2), "40%", "slower", false),
        (noisy(5_000, 2), "0", "faster", false),
        (some_slow, "100", "slower", true),
    ];
    for (new, limit, verdict, fails) in cases {
        assert_eq!(judge(&old, &new, limit), (verdict.into(), fails), "{new:?}");
    }
}

#[test]
fn a_few_launches_are_judged_by_their_range() {
    assert_eq!(
        judge(&[100, 150, 200], &[120, 190, 210], "5"),
        ("within_noise".into(), false)
    );
    assert_eq!(
        judge(&[100, 150, 200], &[300, 310, 900], "5"),
        ("slower".into(), true)
    );
    assert_eq!(judge(&[100], &[200], "50"), ("slower".into(), true));
}

#[test]
fn counters_and_kernels_that_come_and_go_are_shown() {
    let [old, new] = [("gone", 10), ("fresh", 15)].map(|(kernel, waves)| {
        let made = Made::new(
            1,
            json!([{"name": "SQ_WAVES", "arch": "gfx942", "passes": [0]}]),
        );
        let mut process = made.process(1, 1, None);
        process.launch(kernel, 64, [5]);
        process.launch("k", 64, [100; 2]);
        (1..=2).for_each(|launch| process.count("k", launch, launch, &[("SQ_WAVES", [waves; 2])]));
        made
    });
    let table = succeed(&["diff", old.path(), new.path()]).stdout;
    let words = table.split_whitespace().collect::<Vec<_>>().join(" ");
    for row in [
        "fresh 0 -> 1 - - - - added",
        "gone 1 -> 0 - - - - removed",
        "k SQ_WAVES 20.00 30.00 +50.0%",
    ] {
        assert_has(&words, row);
    }
}

#[test]
fn a_gate_with_nothing_to_compare_does_not_pass() {
    let (old, new) = (run_of(&[100]), Made::plain());
    let printed = wavemeter(&["diff", old.path(), new.path(), "--fail-over", "5"], &[]);
    assert_eq!(printed.code, Some(2));
    assert_has(printed.stderr, "no timed kernel in common");
}
