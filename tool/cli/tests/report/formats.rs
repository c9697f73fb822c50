//! The version 1 fixture in each format.

use crate::{FIXTURE, Made, assert_has, csv, json, succeed, wavemeter};
use serde_json::json;
use unicode_width::UnicodeWidthStr;

#[test]
fn json_has_every_figure() {
    let report = json(FIXTURE);
    assert_eq!(report["simulated"], true);
    let ledger = json!({"enqueued": 14, "recorded": 9, "failed": 1, "unfinished": 1, "dropped": 3});
    assert_eq!(report["ledger"], ledger);
    let name = "void waves::step<float>(float*, int)";
    assert_eq!(report["unfinished"], json!([{"name": name, "count": 1}]));
    assert_eq!(
        report["failed"],
        json!([{"name": name, "count": 1, "error": -5}])
    );

    // The third launch ended before it began, and the second divided by zero.
    let step = &report["kernels"][0];
    assert_eq!(report["impossible_timestamps"], 1);
    let figures = [
        "name",
        "calls",
        "timed_calls",
        "total_ns",
        "min_ns",
        "max_ns",
    ];
    assert_eq!(
        json!(figures.map(|key| &step[key])),
        json!([name, 3, 2, 10_000, 4_000, 6_000])
    );
    assert_eq!(
        step["counters"],
        json!({"SQ_WAVES": 64, "L2CacheHit": 75.0})
    );
    assert_has(
        &report["warnings"],
        "no counter values for 1 launch (void waves",
    );
    let setup = &step["configurations"][0];
    assert_eq!(
        json!([setup["grid"], setup["resources"]["lds_bytes"]]),
        json!([[1024, 2, 1], 1000])
    );
    assert_eq!(
        json!([
            setup["occupancy"]["allowed_waves_per_simd"],
            setup["occupancy"]["allowed_by"]
        ]),
        json!([4.0, "VGPRs"])
    );
    // Its 32 waves cannot fill 416 SIMDs.
    assert_eq!(setup["occupancy"]["waves_per_simd"], 32.0 / 416.0);
    assert_eq!(setup["occupancy"]["limited_by"], "grid");

    let sampled = &report["kernels"][1];
    assert_eq!(sampled["name"], "=1+2,\"x\"\n\x1b[31m\\xff\u{9b}");
    let figures = ["calls", "total_ns", "estimated_total_ns"];
    assert_eq!(
        json!(figures.map(|key| &sampled[key])),
        json!([2, 1_000, 2_000])
    );

    let copies = report["copies"].as_array().unwrap().iter();
    let copies = Vec::from_iter(
        copies.map(|copy| ["kind", "bytes", "bytes_per_second"].map(|key| &copy[key])),
    );
    let expected = json!([
        ["CopyDeviceToHost", null, null],
        ["CopyHostToDevice", 4096, 4.096e9],
        ["CopyDeviceToDevice", 0, 0.0]
    ]);
    assert_eq!(json!(copies), expected);
    // Three kernels overlap within 8 µs, and the copies add 3.1.
    assert_eq!(report["devices"][0]["busy_ns"], 11_100);
}

#[test]
fn csv_has_the_columns_of_rocprofv3_and_then_ours() {
    let folder = tempfile::tempdir().unwrap();
    let folder = &folder.path().join("new/folder");
    let printed = succeed(&[
        "report",
        FIXTURE,
        "--format",
        "csv",
        "-o",
        folder.to_str().unwrap(),
    ]);
    assert_has(printed.stderr, "14 enqueued = 9 recorded");
    let name = "\"void waves::step<float>(float*, int)\"";
    let expected = [
        (
            "kernel_trace",
            "Kind,Agent_Id,Queue_Id,Stream_Id,Thread_Id,Dispatch_Id,Kernel_Id,Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp,LDS_Block_Size,Scratch_Size,VGPR_Count,Accum_VGPR_Count,SGPR_Count,Workgroup_Size_X,Workgroup_Size_Y,Workgroup_Size_Z,Grid_Size_X,Grid_Size_Y,Grid_Size_Z,",
            format!("\"KERNEL_DISPATCH\",\"Agent 1\",1,1,4243,1,2,{name},2,30000,34000,1024,16,128,0,32,64,1,1,1024,2,1,4242,"),
        ),
        (
            "memory_copy_trace",
            "Kind,Direction,Stream_Id,Source_Agent_Id,Destination_Agent_Id,Correlation_Id,Start_Timestamp,End_Timestamp,Bytes",
            "\"MEMORY_COPY\",\"MEMORY_COPY_HOST_TO_DEVICE\",1,\"Agent 0\",\"Agent 1\",1,20000,21000,4096,".into(),
        ),
        (
            "counter_collection",
            "Correlation_Id,Dispatch_Id,Agent_Id,Queue_Id,Process_Id,Thread_Id,Grid_Size,Kernel_Id,Kernel_Name,Workgroup_Size,LDS_Block_Size,Scratch_Size,VGPR_Count,Accum_VGPR_Count,SGPR_Count,Counter_Name,Counter_Value,Start_Timestamp,End_Timestamp,",
            format!("2,1,\"Agent 1\",3,4242,4243,2048,2,{name},64,1024,16,128,0,32,\"SQ_WAVES\",32.000000,"),
        ),
        (
            "marker_api_trace",
            "Domain,Function,Process_Id,Thread_Id,Correlation_Id,Start_Timestamp,End_Timestamp,",
            "\"MARKER_CORE_API\",\"never closed\",4242,4243,0,4000,,".into(),
        ),
        (
            "kernel_stats",
            "Name,Calls,TotalDurationNs,AverageNs,Percentage,MinNs,MaxNs,StdDev,Estimated_Calls",
            format!("{name},2,10000,5000.000000,83.333333,4000,6000,1414.213562,0"),
        ),
        ("memory_copy_stats", "Name,", "\"MEMORY_COPY_DEVICE_TO_HOST\",1,2000,2000.000000,64.516129,2000,2000,0.00000000e+00".into()),
        ("marker_api_stats", "Name,", "\"straddles\",1,38000,".into()),
        ("domain_stats", "Name,", "\"MARKER_API\",3,76000,".into()),
        ("agent_info", "Node_Id,Logical_Node_Id,Agent_Type,Cpu_Cores_Count,Simd_Count,", "0,0,\"CPU\",".into()),
    ];
    for (kind, header, first_row) in expected {
        let lines = csv(folder, kind);
        assert!(
            lines[0].replace('"', "").starts_with(header),
            "{}",
            lines[0]
        );
        assert!(lines[1].starts_with(&first_row), "{}", lines[1]);
    }
    assert_has(
        &csv(folder, "agent_info")[2],
        "2,1,\"GPU\",,416,,,8,64,,,64,,104,",
    );
    assert_has(&csv(folder, "counter_collection")[4], "\"L2CacheHit\",nan,");
    let awkward = "\"'=1+2,\"\"x\"\"\n\\x1b[31m\\xff\\u{9b}\",";
    for kind in ["kernel_trace", "kernel_stats", "marker_api_trace"] {
        assert_has(csv(folder, kind).join("\n"), awkward);
    }
}

#[test]
fn no_name_can_steer_the_terminal() {
    for arguments in [
        &["report", FIXTURE][..],
        &["report", FIXTURE, "-f", "json"],
        &["diff", FIXTURE, FIXTURE],
    ] {
        let stdout = succeed(arguments).stdout;
        assert_has(&stdout, "=1+2,");
        assert!(
            !stdout.contains(|c: char| c.is_control() && c != '\n'),
            "{stdout:?}"
        );
    }
}

#[test]
fn the_table_fits_any_width() {
    for (width, locale) in [
        (40, "C"),
        (60, "C.UTF-8"),
        (80, "C"),
        (80, "C.UTF-8"),
        (132, "C.UTF-8"),
    ] {
        let environment = [("COLUMNS", &*width.to_string()), ("LANG", locale)];
        let table = wavemeter(&["report", FIXTURE], &environment).stdout;
        assert!(
            table.lines().all(|line| line.width() <= width),
            "{width}:\n{table}"
        );
        assert_eq!(table.is_ascii(), locale == "C", "{table}");
        for part in ["SIMULATED", "step<", "SQ_WAVES", "64 (2)", "enqueued"] {
            assert_has(&table, part);
        }
        assert!(
            width < 80 || table.contains("p99") && table.contains("Bandwidth"),
            "{table}"
        );
    }
}

#[test]
fn colour_needs_a_terminal_or_a_request_and_yields_to_no_color() {
    let coloured = |environment| {
        wavemeter(&["report", FIXTURE], environment)
            .stdout
            .contains('\x1b')
    };
    assert!(!coloured(&[]));
    assert!(coloured(&[("CLICOLOR_FORCE", "1")]));
    assert!(!coloured(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]));
}

#[test]
fn parameters_show_only_for_overloads() {
    let made = Made::plain();
    let mut process = made.process(1, 1, None);
    for symbol in ["_Z3addPi", "_Z3addPf", "_Z4onlyPi"] {
        process.launch(symbol, 64, [1]);
    }
    let table = succeed(&["report", made.path()]).stdout;
    for title in ["\nadd(int*) ", "\nadd(float*) ", "\nonly "] {
        assert_has(&table, title);
    }
}

#[test]
fn the_table_shows_the_top_kernels_and_keeps_look_alikes_apart() {
    let made = Made::plain();
    let mut process = made.process(1, 1, None);
    let padding = "x".repeat(200);
    for number in 1..=25 {
        process.launch(&format!("{padding}{number}{padding}"), 64, [number]);
    }
    let table = succeed(&["report", made.path()]).stdout;
    assert_has(&table, "and 5 more");
    assert!(
        table.contains("x25x") && table.contains("x6x") && !table.contains("x5x"),
        "{table}"
    );
    assert_has(
        succeed(&["report", made.path(), "--top", "0"]).stdout,
        "x1x",
    );
}

/// AMD's converter throws on an agent that lacks a key, and its summaries tell ranks apart by guid.
#[test]
fn rocpd_has_what_amds_tools_read() {
    let made = Made::plain();
    for rank in 0..3 {
        let rank = wavemeter_recording::Rank { rank, size: 3 };
        made.process(1, rank.rank + 1, Some(rank))
            .launch("k", 64, [10, 20]);
    }
    succeed(&["report", made.path(), "-f", "rocpd"]);
    let queries = "PRAGMA foreign_key_check;
        SELECT count(DISTINCT guid), count(*), sum(duration) FROM kernels;
        SELECT count(*) FROM rocpd_kernel_dispatch it
            JOIN rocpd_info_kernel_symbol symbol ON symbol.id = kernel_id AND symbol.guid = it.guid
            JOIN rocpd_info_agent agent ON agent.id = agent_id AND agent.guid = it.guid
            JOIN rocpd_string text ON text.id = region_name_id AND text.guid = it.guid;
        SELECT DISTINCT extdata ->> 'name', extdata ->> 'type', extdata ->> 'gpu_index',
            extdata ->> 'num_xcc', extdata ->> 'size', extdata ->> '$.capability.VALimit',
            extdata ->> 'io_links' FROM rocpd_info_agent";
    let mut sqlite = std::process::Command::new("sqlite3");
    let rows = sqlite.arg(made.run.path().join("results.db")).arg(queries);
    let rows = String::from_utf8(rows.output().unwrap().stdout).unwrap();
    assert_eq!(rows, "3|6|90\n6\ngfx942|2|0|2|0|0|[]\n");
}
