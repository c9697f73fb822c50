//! Verdicts and findings for kernels that were written to earn them, and Nsight Compute's view.

use crate::{Checks, GPU, known, with_drivers};
use wavemeter_tests::{Folder, Run, repository};

const VERDICTS: [(&str, &str); 3] = [
    ("copy", "memory"),
    ("fma_loop", "compute"),
    ("few", "latency"),
];

#[test]
#[ignore = "needs a GPU"]
fn each_kernel_gets_its_verdict() {
    let outcome = known("back_to_back")
        .profile(["--pmc", "speed-of-light"])
        .succeed();
    println!("{}", outcome.stderr);
    let (report, mut checks) = (outcome.report(), Checks::default());
    for (kernel, verdict) in VERDICTS {
        checks.verdict(report.kernel(kernel), verdict);
    }
    checks.finish();
}

#[test]
#[ignore = "needs a GPU"]
fn each_waste_is_found_in_its_kernel_alone() {
    let flags = ["--pmc", "waste", "--kernel-iteration-range", "1-3"];
    let outcome = known("wasteful").profile(flags).succeed();
    println!("{}", outcome.stderr);
    let report = outcome.report();
    let found = |code: &str| {
        let findings = report.json["findings"].as_array().unwrap().iter();
        Vec::from_iter(
            findings
                .filter(|its| its["code"] == code)
                .map(|its| &its["subject"]),
        )
    };
    assert_eq!(found("uncoalesced"), ["strided"]);
    assert_eq!(found("bank-conflicts"), ["conflicts"]);
    assert_eq!(found("divergence"), ["divergent"]);
}

#[test]
#[ignore = "needs a GPU"]
fn nsight_compute_agrees_on_the_same_kernels_in_cuda() {
    const WARPS: &str = "sm__warps_launched.sum";
    const FMA: &str = "sm__inst_executed_pipe_fma.sum";
    const BYTES: [&str; 2] = ["dram__bytes_read.sum", "dram__bytes_write.sum"];
    const MEMORY: &str = "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed";
    const COMPUTE: &str = "sm__throughput.avg.pct_of_peak_sustained_elapsed";
    if !GPU.is_nvidia {
        return println!("Nsight Compute runs only on NVIDIA's GPUs");
    }
    let folder = Folder::default();
    let source = repository("tests/programs/hardware/known_kernels.cu");
    let nvcc = Run::new("nvcc")
        .args(["-arch=native", "-o", "cuda"])
        .arg(source);
    with_drivers(nvcc).in_folder(&folder).succeed();
    // As under wavemeter, clocks and caches are left alone.
    let ncu = |metrics: &[&str]| {
        let flags = "--csv --print-units base --clock-control none --cache-control none --metrics";
        let run = Run::new("ncu")
            .args(flags.split(' '))
            .args([&metrics.join(","), "./cuda"]);
        with_drivers(run).in_folder(&folder).succeed().stdout
    };
    let table = ncu(&[WARPS, FMA, BYTES[0], BYTES[1]]) + &ncu(&[MEMORY, COMPUTE]);
    let theirs = |kernel: &str, metric: &str| -> f64 {
        let names = [kernel, metric].map(|name| format!("\"{name}\""));
        let row = table
            .lines()
            .find(|row| names.iter().all(|name| row.contains(name)));
        let value = row.and_then(|row| row.rsplit('"').nth(1));
        value
            .unwrap_or_else(|| panic!("{table}"))
            .replace(',', "")
            .parse()
            .unwrap()
    };

    let flags = ["--pmc", "speed-of-light", WARPS, FMA, BYTES[0], BYTES[1]];
    let report = known("back_to_back").profile(flags).succeed().report();
    let mut checks = Checks::default();
    for (name, _) in VERDICTS {
        let kernel = report.kernel(name);
        for &metric in [WARPS]
            .iter()
            .chain(if name == "copy" { &BYTES[..] } else { &[FMA] })
        {
            let ours = (kernel.counter(metric) / kernel.calls) as f64;
            checks.near(
                &format!("{name}, {metric}"),
                ours,
                theirs(name, metric),
                2.0,
            );
        }
        let (memory, compute) = (theirs(name, MEMORY), theirs(name, COMPUTE));
        println!("     Nsight Compute on {name}: memory {memory:.0}%, compute {compute:.0}%");
        let side = if memory > compute {
            "memory"
        } else {
            "compute"
        };
        checks.verdict(
            kernel,
            if memory.max(compute) < 60.0 {
                "latency"
            } else {
                side
            },
        );
    }
    checks.finish();
}
