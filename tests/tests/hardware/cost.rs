//! What counting costs. These are benchmarks with targets, so the machine should be idle.

use crate::{Checks, GPU, known, printed};
use std::time::Instant;

const ROUNDS: usize = 9;

#[test]
#[ignore = "needs a GPU"]
fn a_thousand_counted_launches() {
    let run = || known("thousand").arg("10");
    let [traced] = printed(run().traced());
    let started = Instant::now();
    let outcome = run().profile(["--pmc", GPU.waves()]).succeed();
    let whole = started.elapsed().as_secs_f64();
    let counted: f64 = outcome.stdout.trim().parse().unwrap();
    let mut checks = Checks::default();
    let added_ms = counted - traced;
    let line = format!(
        "{counted:.2} s, or {added_ms:.2} ms more for each; the whole command took {whole:.2} s"
    );
    checks.that(counted < 5.0, line);
    let waves = outcome.report().kernel("few").counter(GPU.waves());
    checks.near("waves", waves as f64, 1001.0 * 1024.0 / GPU.wave_size, 0.0);
    checks.finish();
}

#[test]
#[ignore = "needs a GPU"]
fn sampling_every_millisecond() {
    // Counting times every launch, so the baseline does too.
    let traced = || known("timed").profile(["--overhead", "100"]);
    let sampled =
        || traced().profile(["--pmc-interval", "1ms", "--pmc", GPU.waves(), "FETCH_SIZE"]);
    let round = |_| (printed::<2>(traced()), printed::<2>(sampled()));
    let rounds = Vec::from_iter((0..ROUNDS).map(round));
    let mut checks = Checks::default();
    for (index, work) in ["a storm of short launches", "long kernels"]
        .iter()
        .enumerate()
    {
        let mut ratios = Vec::from_iter(
            rounds
                .iter()
                .map(|(without, with)| with[index] / without[index]),
        );
        ratios.sort_by(f64::total_cmp);
        let [low, median, high] = [1, 2, 3].map(|quarter| ratios[quarter * (ROUNDS - 1) / 4]);
        checks.that(
            median <= 1.02,
            format!("{work}: {median:.3}x ({low:.3}-{high:.3}) of tracing alone"),
        );
    }
    checks.finish();
}
