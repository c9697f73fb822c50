//! rocprofv3's files, written here from random traces whose totals are known.

use crate::{assert_has, json, succeed, wavemeter};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

const KERNELS: [&str; 3] = ["plain", "void a::b<int, 2>(float*, long)", "größe"];
const PID: u64 = 4321;

struct Launch {
    id: u64,
    kernel: usize,
    call: u64,
    start: u64,
    ns: u64,
    instructions: u64,
}

/// Each launch has a call and two counters. One upload follows them, and one range spans all.
struct Trace {
    launches: Vec<Launch>,
    start: u64,
    end: u64,
}

/// A file's kind, and its rows by column.
type Sheet = (&'static str, Vec<Value>);

impl Trace {
    fn new(seed: u64, start: u64, slowness: u64) -> Self {
        let (mut random, mut end) = (fastrand::Rng::with_seed(seed), start);
        let mut launches = Vec::from_iter((1..=random.u64(20..60)).map(|id| {
            let (call, ns) = (end + 10, slowness * random.u64(9000..10_000));
            end = call + 5000 + ns;
            Launch {
                id,
                kernel: id as usize % KERNELS.len(),
                call,
                start: end - ns,
                ns,
                instructions: random.u64(1..1 << 40),
            }
        }));
        // rocprofv3 writes them as they complete.
        random.shuffle(&mut launches);
        Self {
            launches,
            start,
            end,
        }
    }

    fn sheets(&self) -> Vec<Sheet> {
        let launch = |it: &Launch, more: Value| {
            let mut row = json!({
                "Agent_Id": "Agent 2", "Queue_Id": 1, "Thread_Id": PID, "Dispatch_Id": it.id,
                "Kernel_Name": KERNELS[it.kernel], "Correlation_Id": it.id, "LDS_Block_Size": 1024,
                "Start_Timestamp": it.start, "End_Timestamp": it.start + it.ns,
                "VGPR_Count": 100, "Accum_VGPR_Count": 28, "SGPR_Count": 48,
            });
            row.as_object_mut()
                .unwrap()
                .extend(more.as_object().unwrap().clone());
            row
        };
        let region = |domain, name, id: u64, start: u64, end: u64| {
            json!({"Domain": domain, "Function": name, "Process_Id": PID, "Thread_Id": PID,
                "Correlation_Id": id, "Start_Timestamp": start, "End_Timestamp": end})
        };
        let sizes = json!({"Grid_Size_X": 65536, "Grid_Size_Y": 16, "Grid_Size_Z": 1,
            "Workgroup_Size_X": 256, "Workgroup_Size_Y": 1, "Workgroup_Size_Z": 1});
        let counters = self.launches.iter().flat_map(|it| {
            let values = [
                ("SQ_INSTS_VALU", json!(it.instructions)),
                ("L2CacheHit", json!(32.625)),
            ];
            values.map(|(name, value)| {
                launch(it, json!({"Counter_Name": name, "Counter_Value": value}))
            })
        });
        let call = |it: &Launch| {
            region(
                "HIP_RUNTIME_API",
                "hipLaunchKernel",
                it.id,
                it.call,
                it.call + 900,
            )
        };
        let agent = json!({"Node_Id": 2, "Logical_Node_Id": 2, "Agent_Type": "GPU", "Name": "gfx942",
            "Product_Name": "A GPU", "Simd_Count": 1216, "Simd_Per_Cu": 4, "Max_Waves_Per_Simd": 8,
            "Lds_Size_In_Kb": 64});
        let copy = json!({"Direction": "MEMORY_COPY_HOST_TO_DEVICE", "Source_Agent_Id": "Agent 0",
            "Destination_Agent_Id": "Agent 2", "Start_Timestamp": self.end, "End_Timestamp": self.end + 777});
        vec![
            ("agent_info", vec![agent]),
            (
                "kernel_trace",
                self.launches
                    .iter()
                    .map(|it| launch(it, sizes.clone()))
                    .collect(),
            ),
            ("counter_collection", counters.collect()),
            ("hip_api_trace", self.launches.iter().map(call).collect()),
            ("memory_copy_trace", vec![copy]),
            (
                "marker_api_trace",
                vec![region("MARKER_CORE_API", "a, b", 999, self.start, self.end)],
            ),
        ]
    }

    /// The columns' order, the separator, the quoting, the encoding and the packing follow `seed`.
    fn write_csv(&self, directory: &Path, prefix: &str, seed: u64) {
        let mut random = fastrand::Rng::with_seed(seed);
        fs::create_dir_all(directory).unwrap();
        for (kind, rows) in self.sheets() {
            let mut columns = Vec::from_iter(rows[0].as_object().unwrap().keys());
            random.shuffle(&mut columns);
            let (separator, quotes_all) = (random.choice([",", ";", "\t"]).unwrap(), random.bool());
            let cell = |value: &Value| match value {
                Value::String(text) => format!("\"{text}\""),
                number if quotes_all => format!("\"{number}\""),
                number if separator == ";" => number.to_string().replace('.', ","),
                number => number.to_string(),
            };
            let line = |row: &Value| {
                Vec::from_iter(columns.iter().map(|it| cell(&row[it]))).join(separator)
            };
            let header = Vec::from_iter(columns.iter().map(|it| it.as_str())).join(separator);
            let title = random.bool().then(|| "A title".to_owned());
            let lines = Vec::from_iter(
                title
                    .into_iter()
                    .chain([header])
                    .chain(rows.iter().map(line)),
            );
            let text = lines.join(random.choice(["\n", "\r\n", "\n\n"]).unwrap());
            let bytes = match random.u8(..3) {
                0 => text.into_bytes(),
                1 => format!("\u{feff}{text}").into_bytes(),
                _ => format!("\u{feff}{text}")
                    .encode_utf16()
                    .flat_map(u16::to_le_bytes)
                    .collect(),
            };
            let path = directory.join(format!("{prefix}_{kind}.csv"));
            fs::write(&path, bytes).unwrap();
            if random.bool() {
                gzip(&path);
            }
        }
    }

    /// Its keys come out sorted, so records precede the names that they refer to.
    fn json(&self) -> String {
        let id = |handle: u64| json!({ "handle": handle });
        let record = |kind: u32, correlation: u64, start: u64, end: u64| {
            json!({"kind": kind, "operation": 1, "thread_id": PID, "start_timestamp": start,
                "correlation_id": {"internal": correlation, "external": 0}, "end_timestamp": end,
                "src_agent_id": id(70), "dst_agent_id": id(72)})
        };
        let launch = |it: &Launch| {
            let mut record = record(0, it.id, it.start, it.start + it.ns);
            record["dispatch_info"] = json!({"agent_id": id(72), "queue_id": id(1), "dispatch_id": it.id,
                "kernel_id": it.kernel, "group_segment_size": 1024,
                "workgroup_size": {"x": 256, "y": 1, "z": 1}, "grid_size": {"x": 65536, "y": 16, "z": 1}});
            record
        };
        let counted = |it: &Launch| {
            let values = [(5, (it.instructions - 1) as f64), (5, 1.0), (6, 32.625)];
            let values =
                values.map(|(counter, value)| json!({"counter_id": id(counter), "value": value}));
            json!({"thread_id": PID, "dispatch_data": launch(it), "records": values})
        };
        let symbols = KERNELS.iter().enumerate().map(|(id, name)| {
            json!({"kernel_id": id, "kernel_name": format!("{name}.kd"), "arch_vgpr_count": 100,
                "accum_vgpr_count": 28, "sgpr_count": 48})
        });
        let each = |form: &dyn Fn(&Launch) -> Value| Vec::from_iter(self.launches.iter().map(form));
        let operations = [
            "",
            "hipLaunchKernel",
            "MEMORY_COPY_HOST_TO_DEVICE",
            "roctxThreadRangeA",
        ];
        let process = json!({
            "metadata": {"pid": PID, "command": ["app", "--api-key=hunter2hunter2"]},
            "agents": [{"id": id(72), "node_id": 2, "name": "gfx942", "product_name": "A GPU",
                "simd_count": 1216, "simd_per_cu": 4, "max_waves_per_simd": 8, "lds_size_in_kb": 64}],
            "counters": [{"id": id(5), "name": "SQ_INSTS_VALU"}, {"id": id(6), "name": "L2CacheHit"}],
            "strings": {"buffer_records": operations.map(|it| json!({"operations": ["NONE", it]})),
                "marker_api": [{"key": 999, "value": "a, b"}]},
            "kernel_symbols": Vec::from_iter(symbols),
            "callback_records": {"counter_collection": each(&counted)},
            "buffer_records": {"kernel_dispatch": each(&launch),
                "hip_api": each(&|it| record(1, it.id, it.call, it.call + 900)),
                "memory_copy": [record(2, 0, self.end, self.end + 777)],
                "marker_api": [record(3, 999, self.start, self.end)]},
        });
        json!({"rocprofiler-sdk-tool": [process]}).to_string()
    }

    #[track_caller]
    fn assert_is_in(&self, report: &Value) {
        let mut expected = BTreeMap::<&str, [u64; 3]>::new();
        for it in &self.launches {
            let [calls, ns, instructions] = expected.entry(KERNELS[it.kernel]).or_default();
            (*calls, *ns, *instructions) =
                (*calls + 1, *ns + it.ns, *instructions + it.instructions);
        }
        let kernels = report["kernels"].as_array().unwrap();
        let found = kernels.iter().map(|it| {
            assert_eq!(it["counters"]["L2CacheHit"], 32.625);
            let shape = &it["configurations"][0];
            assert_eq!(shape["grid"], json!([65536, 16, 1]));
            assert_eq!(shape["resources"]["accum_vgprs"], 28);
            // 128 of a SIMD's 512 registers.
            assert_eq!(shape["occupancy"]["waves_per_simd"], 4.0);
            let figures = [
                &it["calls"],
                &it["total_ns"],
                &it["counters"]["SQ_INSTS_VALU"],
            ];
            (
                it["name"].as_str().unwrap(),
                figures.map(|it| it.as_u64().unwrap()),
            )
        });
        assert_eq!(BTreeMap::from_iter(found), expected);
        assert_eq!(report["copies"][0]["kind"], "CopyHostToDevice");
        assert_eq!(report["copies"][0]["total_ns"], 777);
        assert_eq!(report["calls"][0]["total_ns"], 900 * self.launches.len());
        assert_eq!(report["ranges"][0]["name"], "a, b");
        assert_eq!(report["ranges"][0]["commands"], self.launches.len());
        assert_eq!(report["devices"][0]["name"], "A GPU");
        assert_eq!(report["ledger"]["enqueued"], self.launches.len() + 1);
        assert_eq!(report["memory"], Value::Null);
        assert_eq!(report["warnings"], json!([]));
    }
}

fn gzip(path: &Path) {
    assert!(Command::new("gzip").arg(path).status().unwrap().success());
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

#[test]
fn every_format_gives_the_totals_of_its_trace() {
    for seed in 0..6 {
        let (directory, trace) = (tempfile::tempdir().unwrap(), Trace::new(seed, 1 << 50, 1));
        let place = |name| directory.path().join(name);
        trace.write_csv(&place("csv"), "x", seed);
        trace.assert_is_in(&json(text(&place("csv"))));

        fs::write(place("x.json"), trace.json()).unwrap();
        gzip(&place("x.json"));
        let report = json(text(&place("x.json.gz")));
        trace.assert_is_in(&report);
        assert_eq!(
            report["processes"][0]["command"],
            json!(["app", "--api-key=***"])
        );
        assert!(!report.to_string().contains("hunter2"));

        succeed(&[
            "report",
            text(&place("csv")),
            "-f",
            "rocpd",
            "-o",
            text(&place("x.db")),
        ]);
        trace.assert_is_in(&json(text(&place("x.db"))));
    }
}

#[test]
fn a_database_of_a_later_schema_is_read_by_its_names() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("later.db");
    let tables = r#"
        CREATE VIEW rocpd_info_agent AS SELECT 'g' guid, 1 nid, 'GPU' type, 3 absolute_index,
            'gfx1100' name, 'A GPU' product_name, '{"wave_front_size": 32}' extdata;
        CREATE VIEW kernels AS SELECT 'g' guid, 1 nid, 7 pid, 'k' name, 3 agent_absolute_index,
            1 dispatch_id, 100 start, 350 "end", 24 vgpr_count, 64 grid_x, 32 workgroup_x;
        CREATE VIEW kernel_pmc_events AS SELECT *, 'SQ_WAVES' pmc_name, column1 pmc_value
            FROM kernels, (VALUES (2.0), (3.0));"#;
    assert!(
        Command::new("sqlite3")
            .arg(&path)
            .arg(tables)
            .status()
            .unwrap()
            .success()
    );
    gzip(&path);
    let kernel = &json(text(directory.path()))["kernels"][0];
    let found = [&kernel["total_ns"], &kernel["counters"]["SQ_WAVES"]];
    assert_eq!(found, [250, 5]);
    assert_eq!(kernel["configurations"][0]["resources"]["vgprs"], 24);
}

#[test]
fn processes_that_overlap_are_one_run_and_others_are_repeats() {
    let directory = tempfile::tempdir().unwrap();
    let [old, new] = [("old", 1), ("new", 2)].map(|(side, slowness)| {
        let path = directory.path().join(side);
        for (pid, start) in [(11, 1), (12, 1), (21, 2), (22, 2), (31, 3), (32, 3)] {
            let trace = Trace::new(pid % 10, (start << 40) + pid, slowness);
            trace.write_csv(&path.join("host"), &pid.to_string(), pid);
        }
        path
    });
    let printed = succeed(&["report", text(&new), "-f", "json"]);
    assert_has(printed.stderr, "the newest of 3 runs");
    let report: Value = serde_json::from_str(&printed.stdout).unwrap();
    assert_eq!(report["processes"].as_array().unwrap().len(), 2);

    let gate = wavemeter(
        &[
            "diff",
            text(&old),
            text(&new),
            "-f",
            "json",
            "--fail-over",
            "50",
        ],
        &[],
    );
    let diff: Value = serde_json::from_str(&gate.stdout).unwrap();
    assert_eq!((gate.code, &diff["new_runs"]), (Some(1), &json!(3)));
}

#[test]
fn each_pass_adds_its_counters_and_no_launches() {
    let directory = tempfile::tempdir().unwrap();
    // As ROCm 6.2 wrote them, without times.
    for (pass, counter) in [(1, "SQ_WAVES,8"), (2, "FETCH_SIZE,0.5")] {
        let place = directory.path().join(format!("pmc_{pass}"));
        fs::create_dir(&place).unwrap();
        let header = "Dispatch_Id,Agent_Id,Kernel_Name,Counter_Name,Counter_Value";
        let rows = format!("{header}\n1,1,k,{counter}\n2,1,k,{counter}\n");
        fs::write(place.join("9_counter_collection.csv"), rows).unwrap();
    }
    let kernel = &json(text(directory.path()))["kernels"][0];
    assert_eq!(
        (&kernel["calls"], &kernel["timed_calls"]),
        (&json!(2), &json!(0))
    );
    assert_eq!(
        kernel["counters"],
        json!({"SQ_WAVES": 16, "FETCH_SIZE": 0.5})
    );
}

#[test]
fn a_bad_file_is_refused_with_its_cause_and_no_source_is_overwritten() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("0_kernel_trace.csv");
    let header = "Kernel_Name,Start_Timestamp,End_Timestamp";
    for (contents, cause) in [
        (
            format!("{header}\nk,3.42E+14,3.43E+14\n"),
            "row 2, Start_Timestamp is \"3.42E+14\"",
        ),
        (format!("{header}\nk,1\nk,1,2\n"), "row 2 has 2 columns"),
        (format!("{header}\n"), "holds no launch"),
        (format!("{header}\nk,1,2\n,1,2\n"), "which is not a name"),
        (
            format!("{header},Counter_Value\nk,1,2,3\n"),
            "lacks rocprofv3's header",
        ),
        ("Kernel_Name\nk\n".into(), "lacks rocprofv3's header"),
        ("{\"rocprofiler-sdk-tool\": [{".into(), "cut off"),
    ] {
        fs::write(&path, contents).unwrap();
        let printed = wavemeter(&["report", text(&path)], &[]);
        assert_eq!(printed.code, Some(2));
        assert_has(printed.stderr, cause);
    }
    let contents = format!("{header}\nk,10,30\nk,40");
    fs::write(&path, &contents).unwrap();
    assert_has(&json(text(&path))["warnings"], "is cut off in row 3");
    succeed(&["report", text(&path), "-f", "csv"]);
    let over = wavemeter(
        &[
            "report",
            text(&path),
            "-f",
            "csv",
            "-o",
            text(directory.path()),
        ],
        &[],
    );
    assert_has(over.stderr, "could overwrite");
    assert_eq!(fs::read_to_string(&path).unwrap(), contents);
    assert_eq!(json(text(directory.path()))["kernels"][0]["total_ns"], 20);
}

#[test]
fn damage_gives_a_report_or_a_refusal() {
    let (directory, trace) = (tempfile::tempdir().unwrap(), Trace::new(1, 1000, 1));
    let path = directory.path().join("damaged");
    let csv = "Agent_Id,Kernel_Name,Grid_Size,Start_Timestamp,End_Timestamp,Counter_Name,Counter_Value\n\
               1,k,64,100,200,GRBM_COUNT,7\n1,k,64,300,18446744073709551615,Ratio,-1e300\n";
    let mut random = fastrand::Rng::with_seed(1);
    for whole in [csv.to_owned(), trace.json()].iter().cycle().take(24) {
        let mut bytes = whole.clone().into_bytes();
        for _ in 0..3 {
            let at = random.usize(..bytes.len());
            let digit = bytes[at..].iter().position(u8::is_ascii_digit).unwrap_or(0);
            bytes[at + digit] = *random.choice(b"0099999-,\"").unwrap();
        }
        fs::write(&path, bytes).unwrap();
        let printed = wavemeter(&["report", text(&path)], &[]);
        assert!(matches!(printed.code, Some(0 | 2)), "{}", printed.stderr);
    }
}

#[test]
fn a_launch_call_without_its_kernel_is_dropped_unless_a_graph_captured_it() {
    let directory = tempfile::tempdir().unwrap();
    let calls = "Domain,Function,Correlation_Id,Start_Timestamp,End_Timestamp
HIP_RUNTIME_API,hipStreamBeginCapture,1,10,11
HIP_RUNTIME_API,hipLaunchKernel,2,20,21
HIP_RUNTIME_API,hipStreamEndCapture,3,30,31
HIP_RUNTIME_API,hipGraphLaunch,4,40,41
HIP_RUNTIME_API,hipLaunchKernel,5,50,51";
    let kernels = "Kernel_Name,Correlation_Id,Start_Timestamp,End_Timestamp\nk,4,45,48";
    fs::write(directory.path().join("x_hip_api_trace.csv"), calls).unwrap();
    fs::write(directory.path().join("x_kernel_trace.csv"), kernels).unwrap();
    let report = json(text(directory.path()));
    let ledger = ["enqueued", "recorded", "dropped"].map(|key| &report["ledger"][key]);
    assert_eq!(ledger, [2, 1, 1]);
    assert_has(&report["warnings"], "1 of the launch calls have no kernel");
}
