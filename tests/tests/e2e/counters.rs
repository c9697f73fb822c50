//! Counters by name, on AMD's OpenCL runtime over the simulator: catalogue, passes and filters.

use serde_json::{Value, json};
use wavemeter_sim_model::{Gpu, Launch, expected};
use wavemeter_tests::{
    Folder, Kernel, Ledger, Run, Stack, artifact, client, hip_scenario, stacks, wavemeter,
};

/// Three events of GRBM, which has two registers, and so two passes.
const TWO_PASSES: [&str; 5] = [
    "--pmc",
    "SQ_WAVES",
    "GRBM_COUNT",
    "GRBM_GUI_ACTIVE",
    "GRBM_CP_BUSY",
];

fn launching(gpus: &str, launches: &str) -> Run {
    let run = Run::sim(gpus, client("counters::launches")).args(["0", launches]);
    // The older stack's runtime does not know this GPU.
    if gpus == "gfx1201" {
        run.stack(Stack::Forky)
    } else {
        run
    }
}

/// The simulator's samples of an event, over all instances, for `groups` work-groups of 64.
fn samples(arch: &str, block: &str, event: u64, groups: u32) -> Vec<u64> {
    let gpu = Gpu::named(arch).unwrap();
    let launch = Launch {
        grid: [64 * groups, 1, 1],
        workgroup: [64, 1, 1],
        wave_size: gpu.wave_size(),
    };
    let block = gpu
        .blocks()
        .into_iter()
        .find(|known| known.name == block)
        .unwrap();
    let of_instance = |instance| expected(gpu, block.id, instance, event as u32, &launch);
    (0..block.instances).flat_map(of_instance).collect()
}

fn total(arch: &str, block: &str, event: u64, groups: u32) -> u64 {
    let samples = samples(arch, block, event, groups);
    // Every XCC reads the same clock.
    if block == "GRBM" {
        samples[0]
    } else {
        samples.iter().sum()
    }
}

fn counted_launches(kernel: &Kernel, counter: &str) -> u64 {
    kernel.json["counted_launches"][counter]
        .as_u64()
        .unwrap_or(0)
}

fn every_basic_counter_matches_the_simulators_rule(arch: &str, known: usize) {
    let list = wavemeter(["list", "--json", "--arch", arch])
        .env("ROCM_PATH", "none")
        .succeed();
    let mut counters: Vec<Value> = serde_json::from_str(&list.stdout).unwrap();
    counters.retain(|item| item["kind"] == "counter");
    assert!(counters.len() >= known, "{} counters", counters.len());
    // These have no value of their own: they sum the counter before them.
    counters.retain(|item| !item["name"].as_str().unwrap().starts_with("SQ_ACCUM_PREV"));
    let names = || {
        counters
            .iter()
            .map(|counter| counter["name"].as_str().unwrap())
    };

    // No architecture needs more than 14 groups.
    let run = launching(arch, &["alpha:7"; 14].join(","));
    let report = run
        .profile(["--rotate", "--pmc"])
        .profile(names())
        .succeed()
        .report();
    let kernel = report.kernel("alpha");
    for (name, counter) in names().zip(&counters) {
        let each = total(
            arch,
            counter["block"].as_str().unwrap(),
            counter["event"].as_u64().unwrap(),
            7,
        );
        assert_eq!(
            kernel.counter(name),
            each * counted_launches(kernel, name),
            "{name}"
        );
        assert_ne!(kernel.counter(name), 0, "{name}");
    }
}

macro_rules! for_each_gpu {
    ($($arch:ident: $known:literal),*) => {
        mod every_basic_counter_of {
            $(#[test]
            fn $arch() {
                super::every_basic_counter_matches_the_simulators_rule(stringify!($arch), $known);
            })*
        }
    };
}

for_each_gpu!(gfx906: 33, gfx90a: 261, gfx942: 265, gfx1030: 45, gfx1100: 40, gfx1201: 36);

#[test]
fn passes_merge_and_calls_are_not_multiplied() {
    let run = launching("gfx90a", "alpha:1,beta:10,alpha:2").profile(TWO_PASSES);
    let out = run.profile(["GPU_UTIL", "CP_UTIL"]).succeed();
    out.assert_stderr("pass 1 of 2")
        .assert_stderr("pass 2 of 2");
    let report = out.report();
    assert_eq!(report.ledger, Ledger::complete(3));
    assert!(report.warnings.is_empty(), "{:?}", report.warnings);
    let (alpha, beta) = (report.kernel("alpha"), report.kernel("beta"));
    assert_eq!((alpha.calls, alpha.counter("SQ_WAVES")), (2, 3));
    assert_eq!((beta.calls, beta.counter("SQ_WAVES")), (1, 10));

    // GRBM_GUI_ACTIVE is counted in both passes, for the sake of the two metrics.
    let grbm = |event, groups| total("gfx90a", "GRBM", event, groups);
    for (name, event) in [
        ("GRBM_COUNT", 0),
        ("GRBM_GUI_ACTIVE", 2),
        ("GRBM_CP_BUSY", 3),
    ] {
        assert_eq!(
            alpha.counter(name),
            grbm(event, 1) + grbm(event, 2),
            "{name}"
        );
    }
    let utilisation = |groups| 100.0 * grbm(3, groups) as f64 / grbm(2, groups) as f64;
    assert!((alpha.metric("CP_UTIL") - (utilisation(1) + utilisation(2)) / 2.0).abs() < 1e-9);
}

#[test]
fn launches_that_differ_between_passes_are_reported() {
    let script = r#"test -e again && n=2 || n=1; touch again; exec "$0" counters::launches 0 alpha:$n,beta:1"#;
    let run = Run::sim("gfx90a", "sh")
        .args(["-c", script])
        .arg(artifact("wavemeter-client"));
    let report = run.profile(TWO_PASSES).succeed().report();
    report.assert_warns("launches differ between passes: alpha");
    assert_eq!(report.kernel("beta").json["differs_between_passes"], false);
}

#[test]
fn rotation_takes_turns_in_one_run_and_names_what_it_missed() {
    let folder = Folder::new();
    folder.write(
        "jobs.yaml",
        "jobs:\n- pmc_groups: [[SQ_WAVES], [GRBM_COUNT], [TCC_HIT]]\n  pmc_group_interval: 2\n",
    );
    let run = launching("gfx90a", "alpha:1,beta:3,alpha:2,alpha:4");
    let report = run
        .in_folder(&folder)
        .profile(["-i", "jobs.yaml"])
        .succeed()
        .report();
    assert_eq!(report.json["run"]["passes"], 1);
    let (alpha, beta) = (report.kernel("alpha"), report.kernel("beta"));
    assert_eq!(alpha.counter("SQ_WAVES"), 1 + 2);
    assert_eq!(counted_launches(alpha, "GRBM_COUNT"), 1);
    assert_eq!(beta.counter("SQ_WAVES"), 3);
    assert!(!beta.counters.contains_key("GRBM_COUNT"));
    report.assert_warns("No value for TCC_HIT: no kernel was launched often enough");
}

#[test]
fn a_users_metrics_outlive_their_file() {
    let folder = Folder::new();
    let metrics = [
        ("OneXcc", "select(SQ_WAVES,[DIMENSION_XCC=[1]])"),
        ("PerCu", "SQ_WAVES_sum/CU_NUM"),
        ("Nothing", "SQ_WAVES/(SQ_WAVES-SQ_WAVES)"),
        ("Wide", "GRBM_COUNT+GRBM_GUI_ACTIVE+GRBM_CP_BUSY"),
    ];
    let counter = |(name, formula)| json!({"name": name, "definitions": [{"architectures": "gfx942", "expression": formula}]});
    folder.write(
        "mine.yaml",
        json!({"rocprofiler-sdk": {"counters": metrics.map(counter)}}).to_string(),
    );
    let run = launching("gfx942", "alpha:1000").in_folder(&folder);
    let run = run.profile([
        "-E",
        "mine.yaml",
        "--pmc",
        "TCC_HIT[3]",
        "TCC:3:17",
        "TCC_HIT_max",
    ]);
    let out = run.profile(metrics.map(|(name, _)| name)).succeed();
    out.assert_stderr("undefined");
    std::fs::remove_file(folder.join("mine.yaml")).unwrap();

    let report = out.report();
    let kernel = report.kernel("alpha");
    let (waves, hits) = (
        samples("gfx942", "SQ", 4, 1000),
        samples("gfx942", "TCC", 17, 1000),
    );
    assert_eq!(
        kernel.metric("OneXcc"),
        waves[4..8].iter().sum::<u64>() as f64
    );
    assert_eq!(
        kernel.metric("PerCu"),
        1000.0 / f64::from(Gpu::named("gfx942").unwrap().compute_units)
    );
    assert_eq!(kernel.counters["Nothing"], Value::Null);
    assert_eq!(
        kernel.metric("Wide"),
        [0, 2, 3]
            .map(|e| total("gfx942", "GRBM", e, 1000) as f64)
            .iter()
            .sum::<f64>()
    );
    report.assert_warns("Wide");
    assert_eq!(
        kernel.counter("TCC_HIT[3]"),
        hits[24..32].iter().sum::<u64>()
    );
    assert_eq!(kernel.counter("TCC:3:17"), kernel.counter("TCC_HIT[3]"));
    assert_eq!(
        kernel.metric("TCC_HIT_max"),
        *hits.iter().max().unwrap() as f64
    );
}

/// The waves counted for `alpha` and `beta`. Each launch has its own bit.
fn filtered(flags: &[&str], file: &str) -> [Option<u64>; 2] {
    let folder = Folder::new();
    folder.write("input", file);
    let run = launching("gfx90a", "alpha:1,beta:2,alpha:4,beta:8,alpha:16,alpha:32");
    let report = run.in_folder(&folder).profile(flags).succeed().report();
    assert_eq!(
        report.ledger,
        Ledger::complete(6),
        "filters apply to counters alone"
    );
    ["alpha", "beta"].map(|name| report.kernel(name).counters.get("SQ_WAVES")?.as_u64())
}

#[test]
fn rocprofv3s_filters_choose_kernels_and_their_launches() {
    let flags = "--pmc SQ_WAVES --kernel-include-regex a$ --kernel-exclude-regex ^b --kernel-iteration-range [1,[3-4]]";
    assert_eq!(
        filtered(&flags.split(' ').collect::<Vec<_>>(), ""),
        [Some(1 + 16 + 32), None]
    );
}

#[test]
fn rocprofs_range_counts_the_dispatches_of_all_kernels() {
    let file = "\u{feff}PMC : SQ_WAVES\r\nrange: 1 : 4\r\ngpu: 0\r\nkernel: alp, bet\r\n";
    assert_eq!(filtered(&["-i", "input"], file), [Some(4), Some(2 + 8)]);
}

#[test]
fn jobs_with_overlapping_filters_count_a_launch_once() {
    let file = r#"{"jobs": [{"pmc": ["SQ_WAVES"], "kernel_iteration_range": "1-2"},
        {"pmc": ["SQ_WAVES"], "kernel_include_regex": "alpha", "kernel_iteration_range": "2-3"}]}"#;
    assert_eq!(
        filtered(&["-i", "input"], file),
        [Some(1 + 4 + 16), Some(2 + 8)]
    );
}

#[test]
fn each_kernels_values_come_from_its_own_gpu_beside_an_unsupported_one() {
    let run = Run::sim("gfx90c,gfx90a,gfx1100", client("counters::launches"))
        .args(["1", "alpha:5", "2", "beta:5"]);
    let out = run
        .profile(["--pmc", "SQ_WAVES", "TCC_HIT", "GL2C_HIT"])
        .succeed();
    out.assert_stderr("TCC_HIT is not collected on gfx1100");
    let report = out.report();
    let (tcc, gl2c) = (
        total("gfx90a", "TCC", 17, 5),
        total("gfx1100", "GL2C", 42, 5),
    );
    assert_eq!(
        json!(report.kernel("alpha").counters),
        json!({"SQ_WAVES": 5, "TCC_HIT": tcc})
    );
    assert_eq!(
        json!(report.kernel("beta").counters),
        json!({"SQ_WAVES": 10, "GL2C_HIT": gl2c})
    );
}

#[test]
fn a_hidden_gpu_is_neither_planned_for_nor_counted() {
    let run = launching("gfx90a,gfx1100", "alpha:5").env("ROCR_VISIBLE_DEVICES", "1");
    let report = run
        .clone()
        .profile(["--pmc", "SQ_WAVES:device=0", "L2CacheHit:device=0"])
        .succeed()
        .report();
    assert!(report.warnings.is_empty(), "{:?}", report.warnings);
    let [hits, misses] = [42, 43].map(|event| total("gfx1100", "GL2C", event, 5) as f64);
    assert_eq!(report.kernel("alpha").counter("SQ_WAVES"), 10);
    assert_eq!(
        report.kernel("alpha").metric("L2CacheHit"),
        100.0 * hits / (hits + misses)
    );
    let refused = run.profile(["--pmc", "TCC_HIT"]).finish();
    refused
        .assert_code(2)
        .assert_stderr("TCC_HIT does not exist on gfx1100");
}

#[test]
fn hip_counts_on_the_gpu_that_its_own_variable_leaves() {
    for stack in stacks() {
        let run = hip_scenario("gfx90a,gfx90a,gfx1030", stack, "second_device", 3)
            .env("HIP_VISIBLE_DEVICES", "1,2");
        let report = run
            .profile(["--pmc", "SQ_WAVES", "TCC_HIT", "GL2C_HIT"])
            .succeed()
            .report();
        let hits = 3 * total("gfx1030", "GL2C", 42, 4);
        assert_eq!(
            json!(report.kernel("tick").counters),
            json!({"SQ_WAVES": 24, "GL2C_HIT": hits})
        );
    }
}

#[test]
fn zeros_at_an_unstable_power_level_are_explained_before_and_after() {
    let run = launching("gfx1100", "alpha:1").sim_args(["--power-level", "auto"]);
    let out = run.profile(["--pmc", "GRBM_COUNT"]).succeed();
    let first = out.stderr.lines().next().unwrap();
    assert!(
        first.contains("gfx1100") && first.contains("echo profile_standard | sudo tee /sys/"),
        "{out}"
    );
    out.report().assert_warns("GRBM_COUNT was 0 in 1 launch");
}

#[test]
fn resources_and_occupancy_come_with_every_trace() {
    for (arch, by_lds, by_vgprs) in [("gfx90a", 3.0, 4.0), ("gfx1030", 12.0, 8.0)] {
        let report = Run::sim(arch, client("counters::resources"))
            .traced()
            .succeed()
            .report();
        let [light, shares, hoards] = ["light", "shares", "hoards"]
            .map(|name| &report.kernel(name).json["configurations"][0]);
        let occupancy = |kernel: &Value| {
            json!([
                kernel["occupancy"]["allowed_waves_per_simd"],
                kernel["occupancy"]["allowed_by"]
            ])
        };
        assert_eq!(
            (&light["grid"], &light["workgroup"]),
            (&json!([1024, 1, 1]), &json!([256, 1, 1]))
        );
        let most = light["occupancy"]["max_waves_per_simd"].as_f64();
        assert_eq!(occupancy(light), json!([most, "none"]));
        assert_eq!(light["occupancy"]["limited_by"], "grid");
        assert_eq!(shares["resources"]["lds_bytes"], 20480);
        assert!(shares["resources"]["scratch_bytes"].as_u64().unwrap() >= 400);
        assert_eq!(occupancy(shares), json!([by_lds, "LDS"]));
        assert!(
            (121..=128).contains(&hoards["resources"]["vgprs"].as_u64().unwrap()),
            "{hoards}"
        );
        assert_eq!(occupancy(hoards), json!([by_vgprs, "VGPRs"]));
    }
}
