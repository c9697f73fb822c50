//! The input files and command lines that people have for rocprof, rocprofv3 and Omniperf.

use serde_json::Value;
use wavemeter_sim_model::{Gpu, Launch, expected_sum};
use wavemeter_tests::{Folder, Outcome, Run, client, repository, stacks, wavemeter};

/// Words that name a file of `tests/inputs` become its path.
fn flags(line: &str) -> Vec<String> {
    let word = |word: &str| match repository("tests/inputs").join(word) {
        path if path.is_file() => path.to_string_lossy().into(),
        _ => word.into(),
    };
    line.split_whitespace().map(word).collect()
}

fn planned(line: &str) -> Outcome {
    let run = wavemeter(["run"]).args(flags(line)).args(["--", "true"]);
    run.env("ROCM_PATH", "none").finish()
}

/// Launches `alpha` ten times, with three waves each.
fn counted(gpu: &str, line: &str) -> Run {
    let launches = ["alpha:3"; 10].join(",");
    let run = Run::sim(gpu, client("counters::launches")).args(["0", &launches]);
    run.profile(flags(line))
}

#[test]
fn files_for_other_tools_and_newer_gpus_are_accepted() {
    for line in [
        "--arch gfx90a -i level-metrics.txt",
        "--arch gfx950 -i gfx950-fetch.txt",
        "--arch gfx1151 -i gfx115x.txt",
        "--arch gfx908 -i gfx908-names.txt",
        "--arch gfx90a -i job-keys.yaml",
        "--arch gfx90a -i harmless-lines.txt",
        "--arch gfx90a -i xml-input.xml",
        "--arch gfx942 -E extra-counters.yaml --pmc TCC_MISS[21]",
        "--arch gfx942 -E /dev/null --pmc SQ_WAVES",
    ] {
        planned(line).assert_code(0);
    }
    planned("--arch gfx942 -i missing-names.txt")
        .assert_code(2)
        .assert_stderr("missing-names.txt:2: TCC_EA_WRREQ_sum does not exist on gfx942")
        .assert_stderr("missing-names.txt:3: unknown counter `SQ_NO_SUCH_EVENT`");
    planned("--arch gfx1250 --pmc SQ_WAVES")
        .assert_code(2)
        .assert_stderr("there are no counters for `gfx1250`");
}

#[test]
fn an_installed_config_wins_and_its_predecessor_only_adds() {
    let formula = |file: &str| {
        let rocm = Folder::new();
        let folder = "core-10.0/share/rocprofiler-sdk";
        std::fs::create_dir_all(rocm.join(folder)).unwrap();
        let definition = "{architectures: [gfx950], expression: SQ_WAVES}";
        let counter = format!("{{name: FETCH_SIZE, definitions: [{definition}]}}");
        let text = format!("rocprofiler-sdk: {{counters: [{counter}]}}");
        rocm.write(format!("{folder}/{file}"), text);
        let list = wavemeter(["list", "--json", "--arch", "gfx950", "FETCH_SIZE"]);
        let list = list.env("ROCM_PATH", rocm.path()).succeed();
        let items: Vec<Value> = serde_json::from_str(&list.stdout).unwrap();
        let mut items = items.into_iter();
        items.find(|item| item["name"] == "FETCH_SIZE").unwrap()["formula"].clone()
    };
    assert_eq!(formula("config.yaml"), "SQ_WAVES");
    assert_eq!(
        formula("counter_defs.yaml"),
        "(TCC_EA0_RDREQ_128B_sum*128+TCC_EA0_RDREQ_64B_sum*64+TCC_EA0_RDREQ_32B_sum*32)/1024"
    );
}

#[test]
fn an_adder_adds_up_the_level_that_it_was_typed_after() {
    let launch = Launch {
        grid: [192, 1, 1],
        workgroup: [64, 1, 1],
        wave_size: 64,
    };
    let gpu = Gpu::named("gfx90a").unwrap();
    let sum = |level| 10 * expected_sum(gpu, level, 185, &launch).iter().sum::<u64>();
    let folder = Folder::new();
    let lines = "pmc: SQ_LEVEL_WAVES SQ_ACCUM_PREV_HIRES SQ_LEVEL_WAVES_ACCUM\n\
                 pmc: SQ_INST_LEVEL_LDS SQ_ACCUM_PREV_HIRES MeanOccupancyPerCU";
    let pairs = format!("-i {}", folder.write("pairs.txt", lines).display());
    // The oldest stack has aqlprofile's first interface, and the newest its second.
    for stack in [stacks()[0], stacks()[stacks().len() - 1]] {
        let report = |line| counted("gfx90a", line).stack(stack).succeed().report();
        let one = report("-i accum-order.txt");
        assert_eq!(one.kernel("alpha").counter("SQ_ACCUM_PREV_HIRES"), sum(5));
        let two = report(&pairs);
        let value = |level| {
            two.kernel("alpha")
                .counter(&format!("SQ_ACCUM_PREV_HIRES({level})"))
        };
        assert_eq!(value("SQ_LEVEL_WAVES"), sum(5));
        assert_eq!(value("SQ_INST_LEVEL_LDS"), sum(69));
        assert_eq!(two.kernel("alpha").counter("SQ_LEVEL_WAVES_ACCUM"), sum(5));
        assert!(two.kernel("alpha").metric("MeanOccupancyPerCU") > 0.0);
    }
}

#[test]
fn jobs_that_count_different_launches_are_no_mismatch() {
    let report = counted("gfx90a", "-i false-mismatch.yaml")
        .succeed()
        .report();
    assert_eq!(report.warnings, [""; 0]);
    assert_eq!(report.kernel("alpha").counter("SQ_WAVES"), 6);
}

#[test]
fn a_filter_that_matches_nothing_is_named_with_the_kernels_that_ran() {
    let report = counted("gfx90a", "-i empty-cause.txt").succeed().report();
    report.assert_warns("`no_such_kernel` matched nothing; the kernels that ran are alpha");
}

#[test]
fn a_command_line_of_rocprofv3_runs_with_one_notice() {
    let line = std::fs::read_to_string(repository("tests/inputs/flags.args")).unwrap();
    let out = counted("gfx90a", &format!("{line} -o c")).succeed();
    assert_eq!(
        out.stderr
            .matches("--sys-trace is taken as --api-trace")
            .count(),
        1
    );
    assert_eq!(
        out.folder.read("out/c_kernel_trace.csv").lines().count(),
        11
    );
}

#[test]
fn rocprofv3s_layout_has_a_folder_for_each_line_and_only_the_files_asked_for() {
    let line = "-i file-layout.txt -f csv -o c --layout rocprofv3 --kernel-trace";
    let out = counted("gfx90a", line).succeed();
    for (folder, ours, theirs) in [
        ("pmc_1", "SQ_WAVES", "GRBM_COUNT"),
        ("pmc_2", "GRBM_COUNT", "SQ_WAVES"),
    ] {
        let rows = out
            .folder
            .read(format!("out/{folder}/c_counter_collection.csv"));
        assert_eq!(
            (rows.matches(ours).count(), rows.matches(theirs).count()),
            (10, 0)
        );
        let has = |kind| {
            out.folder
                .join(format!("out/{folder}/c_{kind}.csv"))
                .exists()
        };
        assert!(has("kernel_trace") && !has("kernel_stats"));
    }
}

#[test]
fn a_jobs_folder_has_only_the_launches_that_it_chose() {
    let folder = Folder::new();
    let jobs = folder.write(
        "jobs.yaml",
        "jobs:
          - {pmc: [SQ_WAVES], kernel_iteration_range: 1-3}
          - {pmc: [SQ_WAVES], kernel_iteration_range: 3-8, kernel_include_regex: alp}
          - {pmc: [SQ_WAVES], kernel_exclude_regex: alpha}",
    );
    let line = format!("-i {} -o c --layout rocprofv3", jobs.display());
    let out = counted("gfx90a", &line).succeed();
    let file = |job| format!("out/pass_{job}/c_counter_collection.csv");
    let rows = |job| out.folder.read(file(job)).matches("SQ_WAVES").count();
    assert_eq!([1, 2].map(rows), [3, 6]);
    assert!(!out.folder.join(file(3)).exists());
}

#[test]
fn the_csv_sums_grbm_over_the_dies() {
    let out = counted("gfx942", "-i grbm-csv.txt -f csv -o c").succeed();
    let one_die = out.report().kernel("alpha").counter("GRBM_GUI_ACTIVE") / 10;
    let rows = out.folder.read("out/c_counter_collection.csv");
    let value = format!("\"GRBM_GUI_ACTIVE\",{}.000000", 8 * one_die);
    assert_eq!(rows.matches(&value).count(), 10, "{rows}");
}

#[test]
fn a_jobs_keys_act_as_flags_and_rocprofs_metrics_are_read() {
    let folder = Folder::new();
    folder.write(
        "m.xml",
        "<gfx90a><metric name=Twice expr=2*SQ_WAVES/></gfx90a>",
    );
    let jobs = "jobs: [{pmc: [Twice], preload: [libm.so.6], output_directory: here}]";
    folder.write("jobs.yaml", jobs);
    let line = "run --arch gfx90a -m m.xml -i jobs.yaml printenv LD_PRELOAD";
    let out = wavemeter(line.split(' ')).in_folder(&folder).succeed();
    assert!(out.stdout.starts_with("libm.so.6:"), "{}", out.stdout);
    assert!(folder.join("here").is_dir());
}

#[test]
fn over_time_a_preset_yields_to_a_typed_name() {
    let sampled = |names| planned(&format!("--arch gfx90a --pmc-interval 1ms --pmc {names}"));
    sampled("L2CacheHit memory-bandwidth")
        .assert_code(0)
        .assert_stderr("wavemeter: WRITE_SIZE, WriteBandwidth cannot be sampled");
    sampled("L2CacheHit FETCH_SIZE WRITE_SIZE occupancy")
        .assert_code(2)
        .assert_stderr("sample them in another run");
    assert!(!sampled("speed-of-light").stderr.contains("combines"));
}

#[test]
fn rocprofs_output_file_is_written_where_and_as_rocprof_writes_it() {
    let out = counted("gfx90a", "--timestamp on --pmc Wavefronts -o waves.csv").succeed();
    let results = out.folder.read("waves.csv");
    let rows = Vec::from_iter(results.lines().map(|row| Vec::from_iter(row.split(','))));
    let column = |name| rows[0].iter().position(|it| *it == name).unwrap();
    assert_eq!(rows.len(), 11, "{results}");
    for (index, row) in rows[1..].iter().enumerate() {
        let number = |name| row[column(name)].parse::<f64>().unwrap();
        assert_eq!([number("Index"), number("Wavefronts")], [index as f64, 3.0]);
        assert!(number("DispatchNs") < number("BeginNs") && number("DurationNs") > 0.0);
    }
    assert!(
        out.folder
            .read("waves.stats.csv")
            .contains("\n\"alpha\",10,")
    );
}
