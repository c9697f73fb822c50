//! Our rates against those that clpeak works out by itself, with no profiler attached.

use crate::{Checks, with_drivers};
use wavemeter_tests::{Run, tool};

const TESTS: &str =
    "--global-bandwidth --compute-sp --compute-dp --compute-integer --use-event-timer";
const WIDTHS: [&str; 5] = ["1", "2", "4", "8", "16"];

/// The five figures after the first heading that has `title`.
fn figures(printed: &str, title: &str) -> Vec<f64> {
    let lines = printed
        .lines()
        .skip_while(|line| !line.contains(title))
        .skip(1);
    let figure = |line: &str| line.split_once(':')?.1.trim().parse().ok();
    lines.map_while(figure).collect()
}

#[test]
#[ignore = "needs a GPU"]
fn its_rates_and_verdicts() {
    let alone = with_drivers(Run::new(tool("clpeak")).args(TESTS.split(' ')));
    // It would also run on a CPU platform.
    let listing = with_drivers(Run::new(tool("clpeak")).args(["-d", "999", "--kernel-latency"]));
    let listing = listing.finish().stdout;
    let mut platforms = listing.lines().filter(|line| line.starts_with("Platform:"));
    let platform = platforms.position(|line| line.contains("NVIDIA") || line.contains("AMD"));
    let alone = alone.args(["-d", "0", "-p", &platform.unwrap_or(0).to_string()]);

    let counted = alone
        .clone()
        .profile(["--pmc", "speed-of-light", "ReadBandwidth"]);
    let (theirs, outcome) = (alone.succeed().stdout, counted.succeed());
    let (report, mut checks) = (outcome.report(), Checks::default());
    let bandwidths = figures(&theirs, "Global memory bandwidth");
    assert_eq!(bandwidths.len(), WIDTHS.len(), "{theirs}");
    for (width, theirs) in WIDTHS.iter().zip(bandwidths) {
        // It counts only reads, and gives the better of two kernels.
        let kernels = ["local", "global"]
            .map(|way| report.kernel(&format!("global_bandwidth_v{width}_{way}_offset")));
        let ours = kernels.map(|kernel| kernel.metric("ReadBandwidth"));
        checks.near(
            &format!("GB/s read, width {width}"),
            ours[0].max(ours[1]),
            theirs,
            5.0,
        );
        kernels
            .iter()
            .for_each(|kernel| checks.verdict(kernel, "memory"));
    }
    for (kind, title) in [
        ("sp", "Single-precision"),
        ("dp", "Double-precision"),
        ("integer", "Integer compute"),
    ] {
        let rates = figures(&theirs, title);
        assert_eq!(rates.len(), WIDTHS.len(), "{theirs}");
        for (width, theirs) in WIDTHS.iter().zip(rates) {
            let kernel = report.kernel(&format!("compute_{kind}_v{width}"));
            let ours = kernel.json["bound"]["arithmetic"]["per_second"]
                .as_f64()
                .unwrap_or(0.0);
            if kind != "integer" {
                checks.near(
                    &format!("GFLOP/s of {}", kernel.name),
                    ours / 1e9,
                    theirs,
                    5.0,
                );
            }
            checks.verdict(kernel, "compute");
        }
    }
    checks.finish();
}
