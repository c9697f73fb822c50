//! Calls, memory and findings in each format, read by the programs that the format is for.

use serde_json::{Value, json};
use std::sync::LazyLock;
use wavemeter_tests::{
    Folder, Run, c_program, client, hip_scenario, python, repository, stacks, tool, wavemeter,
};

const MEBIBYTE: u64 = 1 << 20;

/// `formats.c` on PoCL, with all its calls, exported as `out/x_*`.
fn exported() -> Folder {
    static RUN: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let flags = "--api-trace -o x -f csv pftrace rocpd".split(' ');
        let folder = Run::pocl(c_program("formats.c"))
            .profile(flags)
            .succeed()
            .folder;
        Run::new("tar")
            .args(["-cf", "all", "out"])
            .in_folder(&folder)
            .succeed();
        std::fs::read(folder.join("all")).unwrap()
    });
    let folder = Folder::new();
    folder.write("all", &*RUN);
    Run::new("tar")
        .args(["-xf", "all"])
        .in_folder(&folder)
        .succeed();
    folder
}

fn export(folder: &Folder, recording: &str, format: &str, file: &str) {
    let command = wavemeter(["report", recording, "-f", format, "-o", file]);
    command.in_folder(folder).succeed();
}

fn released(name: &str) -> String {
    let path = repository("tests/release/recordings").join(name);
    path.to_str().unwrap().into()
}

fn script(name: &str, folder: &Folder) -> Run {
    let script = Run::new(python()).args(["-B".into(), repository("tests/programs").join(name)]);
    script.in_folder(folder)
}

/// `source` is a database, or `FILE.csv` for a table `csv`.
fn sql(folder: &Folder, source: &str, query: &str) -> String {
    let import = format!(".import --csv {source} csv");
    let words = match source.ends_with(".csv") {
        true => vec![":memory:", &import, query],
        false => vec![source, query],
    };
    let run = Run::new(tool("sqlite3")).args(words).in_folder(folder);
    run.succeed().stdout.trim_end().into()
}

#[test]
fn csv_has_calls_allocations_and_hidden_uploads() {
    let folder = exported();
    let ask = |kind, query| sql(&folder, &format!("out/x_{kind}.csv"), query);
    let calls = |query| ask("opencl_api_trace", query);
    assert_eq!(
        calls(
            "SELECT Domain, Function, Error, Site LIKE 'main (formats.c:%' FROM csv WHERE Status != '0'"
        ),
        "OPENCL_API|clBuildProgram|CL_INVALID_PROGRAM|1"
    );
    assert_eq!(
        calls("SELECT Correlation_Id FROM csv WHERE Function = 'clEnqueueNDRangeKernel'"),
        ask("kernel_trace", "SELECT Correlation_Id FROM csv")
    );
    let launch = "SELECT count(*) FROM csv WHERE Function LIKE '%NDRange%' AND Site = ''";
    assert_eq!(
        calls(launch),
        "0",
        "each launch has the site of its command"
    );
    assert_eq!(
        ask(
            "opencl_api_stats",
            "SELECT Calls FROM csv WHERE Name = 'clFinish'"
        ),
        "6"
    );
    let last = "SELECT Operation, Agent_Id, length(Address) FROM csv \
                WHERE Address = (SELECT Address FROM csv WHERE Allocation_Size = '1048576')";
    assert_eq!(
        ask("memory_allocation_trace", last),
        "MEMORY_ALLOCATION_ALLOCATE|Agent 1|18\nMEMORY_ALLOCATION_FREE||18"
    );
    assert_eq!(
        ask("memory_copy_trace", "SELECT Command, Bytes FROM csv"),
        "clCreateBuffer|4\nclCreateBuffer|1048576\nCopyDeviceToHost|4096"
    );
}

#[test]
fn hip_calls_get_rocprofv3s_files() {
    let run = hip_scenario("gfx90a", stacks()[0], "copies", 1);
    let run = run.env("ROCPROF_OUTPUT_FILE_NAME", "x");
    let folder = run.profile(["--hip-trace"]).succeed().folder;
    let mallocs = "SELECT Domain, count(*) FROM csv WHERE Function = 'hipMalloc'";
    assert_eq!(
        sql(&folder, "out/x_hip_api_trace.csv", mallocs),
        "HIP_RUNTIME_API|2"
    );
    let sizes = "SELECT Agent_Id, Allocation_Size FROM csv";
    assert_eq!(
        sql(&folder, "out/x_memory_allocation_trace.csv", sizes),
        "Agent 1|8388608\nAgent 1|8388608\nAgent 0|1000"
    );
}

#[test]
fn rocprofv3s_layout_has_its_folders_and_no_empty_file() {
    let folder = Folder::new();
    folder.write("two.txt", "pmc: SQ_WAVES\npmc: GRBM_COUNT\n");
    let flags = "--layout rocprofv3 -i two.txt --kernel-trace --marker-trace -f csv -o c";
    let run = Run::sim("gfx942", client("basic::launch")).arg("2");
    run.profile(flags.split(' ')).in_folder(&folder).succeed();
    let list = Run::new("sh").args(["-c", "cd out; echo */*.csv"]);
    let kinds = ["agent_info", "counter_collection", "kernel_trace"];
    let files = [1, 2].map(|job| kinds.map(|kind| format!("pmc_{job}/c_{kind}.csv")));
    assert_eq!(
        list.in_folder(&folder).succeed().stdout.trim(),
        files.as_flattened().join(" ")
    );

    let values = "SELECT Counter_Name, CAST(sum(Counter_Value) AS INT) FROM csv GROUP BY 1";
    let [waves, cycles] = files.map(|files| sql(&folder, &format!("out/{}", files[1]), values));
    assert_eq!(waves, "SQ_WAVES|8");
    let cycles: u64 = cycles.strip_prefix("GRBM_COUNT|").unwrap().parse().unwrap();
    assert_eq!(
        cycles / folder.report("out").kernel("idle").counter("GRBM_COUNT"),
        8
    );
    let text = folder.read("out/pmc_1/c_counter_collection.csv");
    assert!(text.lines().next().unwrap().ends_with("\"End_Timestamp\""));
}

#[test]
fn ids_tell_launches_and_programs_apart() {
    let folder = Folder::new();
    export(&folder, &released("ranks"), "csv", ".");
    let launches = "SELECT Dispatch_Id, Process_Id, Correlation_Id FROM csv";
    let traced = sql(&folder, "795_kernel_trace.csv", launches);
    assert_eq!(traced, sql(&folder, "795_counter_collection.csv", launches));
    let distinct = "SELECT count(*), count(DISTINCT Dispatch_Id) FROM csv";
    assert_eq!(sql(&folder, "795_kernel_trace.csv", distinct), "5|5");
}

#[test]
fn rocpd_has_what_the_report_has() {
    let folder = exported();
    let (report, ask) = (folder.report("out"), |query| {
        sql(&folder, "out/x_results.db", query)
    });
    assert_eq!(
        ask("PRAGMA foreign_key_check; PRAGMA integrity_check"),
        "ok"
    );
    let tick = format!("6|{}", report.kernel("tick").total_ns);
    assert_eq!(
        ask("SELECT count(*), sum(duration) FROM kernels WHERE name = 'tick'"),
        tick
    );
    let by_call = "SELECT regions.name, count(*) FROM kernels JOIN regions USING (stack_id)";
    assert_eq!(ask(by_call), "clEnqueueNDRangeKernel|7");
    assert_eq!(
        ask("SELECT sum(size) FROM memory_copies"),
        (MEBIBYTE + 4100).to_string()
    );
    let memory = "SELECT group_concat(type) FROM memory_allocations";
    assert_eq!(ask(memory), "ALLOC,ALLOC,FREE");
    assert_eq!(
        ask("SELECT count(*) FROM regions WHERE name LIKE '%DROP TABLE x; --'"),
        "1"
    );
    let findings = "SELECT value ->> 'code' FROM rocpd_metadata WHERE tag = 'wavemeter_finding'";
    assert!(ask(findings).contains("failed-call"));
    for view in ask("SELECT name FROM sqlite_master WHERE type = 'view'").lines() {
        sql(
            &folder,
            "out/x_results.db",
            &format!("SELECT * FROM {view}"),
        );
    }

    export(&folder, &released("passes"), "rocpd", "passes.db");
    let counters = "SELECT counter_name, count(*), sum(value) FROM counters_collection \
                    WHERE kernel_name = 'scale' AND counter_name IN ('SQ_WAVES', 'SQ_BUSY_CYCLES') \
                    GROUP BY 1; SELECT count(*) FROM kernels";
    let both_passes = "SQ_BUSY_CYCLES|3|21192.0\nSQ_WAVES|3|48.0\n4";
    assert_eq!(sql(&folder, "passes.db", counters), both_passes);
}

#[test]
fn perfettos_engine_imports_everything() {
    let folder = exported();
    let fixture = repository("library/recording/tests/fixtures/version-1");
    export(&folder, fixture.to_str().unwrap(), "pftrace", "awkward");
    export(&folder, &released("ranks"), "pftrace", "ranks");
    let errors = "SELECT name, value FROM stats WHERE value > 0 \
                  AND (severity != 'info' OR name GLOB '*misplaced*' OR name GLOB 'flow*')";
    let arrows = "SELECT a.name, b.name, count(*) FROM flow JOIN slice a ON a.id = slice_out \
                  JOIN slice b ON b.id = slice_in GROUP BY 1, 2 ORDER BY 2";
    let nested = "SELECT DISTINCT parent.name, parent.depth FROM slice it \
                  JOIN slice parent ON parent.id = it.parent_id \
                  WHERE it.name = 'clFinish' AND it.category IS NOT 'host sample'";
    let memory = "SELECT CAST(value AS INT) FROM counter JOIN counter_track t ON t.id = track_id \
                  WHERE name = 'Memory in use' ORDER BY ts";
    let findings = "SELECT extract_arg(arg_set_id, 'debug.site') GLOB 'main (formats.c:*' \
                    FROM slice WHERE name = 'failed-call: clBuildProgram'";
    let sites = "SELECT DISTINCT extract_arg(arg_set_id, 'debug.site') GLOB '*opencl_common.h:*', \
                 extract_arg(arg_set_id, 'debug.grid') FROM slice WHERE name = 'tick'";
    let (ours, launch) = ("out/x_results.pftrace", "clEnqueueNDRangeKernel");
    let checks = [
        (ours, errors, json!([])),
        (
            ours,
            arrows,
            json!([
                ["clEnqueueReadBuffer", "CopyDeviceToHost", 1],
                [launch, "tick", 6],
                [launch, "tock", 1]
            ]),
        ),
        (ours, nested, json!([["step", 1]])),
        (ours, memory, json!([[4], [MEBIBYTE + 4], [4]])),
        (ours, findings, json!([[1]])),
        (ours, sites, json!([[1, "1"]])),
        ("awkward", errors, json!([])),
        (
            "awkward",
            "SELECT count(*) FROM slice WHERE dur < 0",
            json!([[0]]),
        ),
        ("ranks", errors, json!([])),
        ("ranks", "SELECT count(*) FROM counter", json!([[5]])),
    ];
    let words = checks.iter().flat_map(|(trace, query, _)| [trace, query]);
    let printed = script("query_perfetto.py", &folder).args(words).succeed();
    let answers: Vec<Value> = serde_json::from_str(&printed.stdout).unwrap();
    assert_eq!(answers, checks.map(|(.., expected)| expected));
}

#[test]
fn an_export_that_fails_costs_neither_the_summary_nor_the_others() {
    let folder = Folder::new();
    folder.write("out/x_results.pftrace/in-the-way", "");
    let run = Run::pocl(c_program("formats.c")).in_folder(&folder);
    let out = run.profile(["-o", "x", "-f", "pftrace", "json"]).succeed();
    out.assert_stderr("ledger: 8 enqueued");
    out.assert_stderr("cannot write out/x_results.pftrace");
    assert!(folder.read("out/x_results.json").contains("tock"));
}

/// The measurement that the manual gives, at a token size.
#[test]
fn the_rates_of_diff_can_be_measured() {
    let (bash, folder) = (Run::pocl("bash"), crate::docs::workplace());
    let smaller = [("seq 40", "seq 2"), ("500 1 3 5", "2 1")];
    let printed =
        crate::docs::run_block("the_rates_of_diff_can_be_measured", bash, &folder, &smaller);
    printed.assert_stdout("% false alarms");
}
