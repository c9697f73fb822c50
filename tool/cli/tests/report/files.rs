//! The files of an export are whole or absent, and mean what rocprofv3's mean.

use crate::{Made, assert_has, csv, succeed};
use serde_json::json;
use std::fs;
use std::process::Command;

#[test]
fn a_failed_export_leaves_nothing_and_spares_the_last_one() {
    let made = Made::plain();
    made.process(1, 1, None).launch("k", 64, [1000; 20_000]);
    let out = made.folder.path().join("out");
    fs::create_dir(&out).unwrap();
    for (format, file) in [
        ("csv", "1_kernel_stats.csv"),
        ("pftrace", "results.pftrace"),
    ] {
        fs::write(out.join(file), "earlier").unwrap();
        let script = r#"ulimit -f 16; exec "$0" report "$1" -f "$2" -o "$1/out""#;
        let words = [
            "-c",
            script,
            env!("CARGO_BIN_EXE_wavemeter"),
            made.path(),
            format,
        ];
        let output = Command::new("sh").args(words).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{format}: {output:?}");
        assert_has(String::from_utf8_lossy(&output.stderr), "cannot write");
        assert_eq!(fs::read_to_string(out.join(file)).unwrap(), "earlier");
        fs::remove_file(out.join(file)).unwrap();
        assert_eq!(fs::read_dir(&out).unwrap().count(), 0, "{format}");
    }
}

#[test]
fn links_and_devices_are_written_through() {
    let made = Made::plain();
    let [link, target] = ["link", "target"].map(|name| made.folder.path().join(name));
    fs::write(&target, "").unwrap();
    std::os::unix::fs::symlink(&target, &link).unwrap();
    let json_to = |path| succeed(&["report", made.path(), "-f", "json", "-o", path]).stdout;
    json_to(link.to_str().unwrap());
    assert!(link.is_symlink());
    assert_eq!(json_to("/dev/stdout"), fs::read_to_string(target).unwrap());
}

#[test]
fn a_clock_counter_is_summed_over_the_xccs() {
    let clock = json!([{"name": "GRBM_COUNT", "arch": "gfx942", "passes": [0], "clock": true}]);
    let made = Made::new(1, clock);
    let process = made.process(1, 1, None);
    process.count(
        "k",
        0,
        1,
        &[("SQ_WAVES", [1, 2]), ("GRBM_COUNT", [700, 701])],
    );
    let rows = csv(&made.csv(), "counter_collection").join("\n");
    assert_has(rows, "\"GRBM_COUNT\",1401.000000");
    assert_eq!(
        crate::json(made.path())["kernels"][0]["counters"]["GRBM_COUNT"],
        701
    );
}

#[test]
fn kernels_can_be_named_as_rocprofv3_names_them() {
    let made = Made::plain();
    let mut process = made.process(1, 1, None);
    process.launch("_ZN2ns4initEPf", 64, [10]);
    process.launch("_ZN2ns4initEPd", 64, [30]);
    for (flag, first_row) in [
        ("-T", "\"init\",2,40,"),
        ("-M", "\"_ZN2ns4initEPd.kd\",1,30,"),
    ] {
        succeed(&["report", made.path(), "-f", "csv", flag]);
        assert_has(&csv(made.run.path(), "kernel_stats")[1], first_row);
    }
}

#[test]
fn the_page_stays_small_and_says_what_it_lacks() {
    let made = Made::plain();
    let mut process = made.process(1, 1, None);
    for number in 0..500 {
        process.launch(&format!("{number}{}", "<".repeat(2500)), 64, [1000]);
    }
    let page = succeed(&["report", made.path(), "-f", "html", "-o", "-"]).stdout;
    assert!(page.len() < 4_000_000, "{}", page.len());
    let (_, data) = page.split_once("id=\"report\">").unwrap();
    let data: serde_json::Value = serde_json::from_str(data.split('<').next().unwrap()).unwrap();
    let kept = data["kernels"]["items"].as_array().unwrap().len();
    assert!((50..500).contains(&kept), "{kept}");
    assert_eq!(
        json!([data["kernels"]["of"], data["totals"]["launches"]]),
        json!([500, 500])
    );
}

#[test]
fn csv_has_the_findings() {
    let made = Made::plain();
    let one = made.script(0, None);
    one.call("clBuildProgram", [0, 300_000]);
    let (folder, finding) = (made.csv(), &crate::json(made.path())["findings"][0]);
    let [message, remedy] = ["message", "remedy"].map(|key| &finding[key]);
    let row = format!("\"slow-build\",\"clBuildProgram\",300000000,\"\",{message},{remedy}");
    assert_eq!(csv(&folder, "findings")[1..], [row]);
}

#[test]
fn a_files_name_gives_the_format_unless_one_is_named() {
    let made = Made::plain();
    made.process(1, 1, None).launch("k", 64, [10]);
    for (name, flags, start) in [
        ("r.HTML", &[][..], "<!"),
        ("r.json", &[], "{"),
        ("r.db", &[], "SQLite"),
        ("r.csv", &[], "Index,KernelName,"),
        ("r.html", &["-f", "json"], "{"),
    ] {
        let path = made.folder.path().join(name);
        succeed(
            &[
                &["report", made.path(), "-o", path.to_str().unwrap()],
                flags,
            ]
            .concat(),
        );
        assert!(
            fs::read(path).unwrap().starts_with(start.as_bytes()),
            "{name}"
        );
    }
}

#[test]
fn rocprofs_file_has_a_row_for_a_launch_and_a_column_for_a_counter_of_any_pass() {
    let output = |name, pass| json!({"name": name, "arch": "gfx942", "passes": [pass]});
    let made = Made::new(2, json!([output("B", 1), output("A", 0)]));
    for (pass, counter) in [(1, "A"), (2, "B")] {
        let mut process = made.process(pass, 7, None);
        process.launch(" \n=k", 64, [10, 30]);
        for launch in 1..=2 {
            process.count(
                " \n=k",
                launch - 1,
                launch,
                &[(counter, [100 * pass as u64, launch])],
            );
        }
    }
    let path = made.folder.path().join("x.csv");
    succeed(&["report", made.path(), "-o", path.to_str().unwrap()]);
    // A spreadsheet that trims the name must not find a formula.
    let read = |path| fs::read_to_string(path).unwrap().replace("\"' \n=k\"", "k");
    let results = read(&path);
    let rows = Vec::from_iter(results.lines().map(|row| Vec::from_iter(row.split(','))));
    let cells = Vec::from_iter(
        rows.iter()
            .map(|row| [1, 5, 7, 17, 18].map(|at| row[at]).join(" ")),
    );
    assert_eq!(
        cells,
        ["KernelName pid grd B A", "k 7 64 201 101", "k 7 64 202 102"]
    );
    assert!(rows.iter().all(|row| row.len() == rows[0].len()));
    let stats = read(&path.with_extension("stats.csv"));
    assert_eq!(stats.lines().nth(1), Some("k,2,40,20,100.000000"));
}
