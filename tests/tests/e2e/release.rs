//! Programs, scripts and recordings from earlier releases keep working. `tests/release` has the facts.

use serde_json::Value;
use std::fs;
use std::path::PathBuf;
use wavemeter_tests::{Folder, Run, artifact, repository, stacks, sysroot, wavemeter};

/// Keys that keep their type but not their value: prose, and results that 0.1.0 had wrong.
const FREE_KEYS: [&str; 7] = [
    "warnings",
    "description",
    // It ignored a grid too small to fill the device.
    "percent",
    "waves_per_simd",
    "limited_by",
    // It judged a single launch.
    "verdict",
    "noise_percent",
];
/// Their numbers only tell things apart.
const FREE_COLUMNS: [&str; 2] = ["\"Kernel_Id\"", "\"Dispatch_Id\""];

fn released(path: &str) -> PathBuf {
    repository("tests/release").join(path)
}

fn text(path: &str) -> String {
    fs::read_to_string(released(path)).unwrap()
}

/// Fails unless `now` has every key and value of `then`. It may have more keys.
fn assert_keeps(place: &str, then: &Value, now: &Value) {
    match then {
        Value::Object(keys) => {
            for (key, then) in keys {
                let now = now.get(key);
                let now = now.unwrap_or_else(|| panic!("{place}.{key} is gone"));
                if !FREE_KEYS.contains(&key.as_str()) {
                    assert_keeps(&format!("{place}.{key}"), then, now);
                } else if !then.is_null() && !now.is_null() {
                    let kind = std::mem::discriminant::<Value>;
                    assert_eq!(kind(then), kind(now), "{place}.{key} changed its type");
                }
            }
        }
        Value::Array(items) => {
            let length = now.as_array().map(Vec::len);
            assert_eq!(Some(items.len()), length, "{place}: {now:#}");
            for (at, then) in items.iter().enumerate() {
                assert_keeps(&format!("{place}[{at}]"), then, &now[at]);
            }
        }
        Value::Number(number) if number.is_f64() => {
            let (then, now) = (number.as_f64().unwrap(), now.as_f64().unwrap_or(f64::NAN));
            let close = (then - now).abs() <= 1e-9 * then.abs();
            assert!(close, "{place} was {then} and is {now}");
        }
        _ => assert_eq!(then, now, "{place}"),
    }
}

/// A folder in which the recordings have the names that they were reported under.
fn beside_recordings() -> Folder {
    let folder = Folder::new();
    let copy = Run::new("cp").arg("-r").arg(released("recordings/."));
    copy.arg(folder.path()).succeed();
    folder
}

#[test]
fn json_keeps_its_keys_and_values() {
    let folder = beside_recordings();
    let first = ["passes", "hip-graphs", "hip-killed", "sampled", "ranks"];
    let second = ["calls", "overhead", "overwritten", "paused", "hip-calls"];
    let reports = [&first[..], &second, &["bursts"]]
        .concat()
        .into_iter()
        .map(|name| (format!("{name}/report"), format!("report {name} -f json")));
    let others = [
        ("diff", "diff passes passes --format json"),
        ("list-metric", "list --arch gfx90a --json L2CacheHit"),
        ("list-counter", "list --arch gfx90a --json SQ_WAVES_EQ_64"),
    ];
    let others = others.map(|(file, command)| (file.to_owned(), command.to_owned()));
    for (file, command) in reports.chain(others) {
        let then = text(&format!("reported/{file}.json"));
        let now = wavemeter(command.split(' ')).in_folder(&folder).succeed();
        let [then, now] = [&then, &now.stdout].map(|text| serde_json::from_str(text).unwrap());
        assert_keeps(&file, &then, &now);
    }
}

/// The header and the sorted rows, in the first `width` columns. No released cell holds a comma.
fn cells(csv: &str, width: usize) -> Vec<Vec<&str>> {
    let lines = csv.lines().map(|line| line.split(',').take(width));
    let mut rows: Vec<Vec<&str>> = lines.map(Iterator::collect).collect();
    let (header, body) = rows.split_first_mut().unwrap();
    for row in body.iter_mut() {
        for (cell, name) in row.iter_mut().zip(&*header) {
            // A CPU's register counts were empty, and AMD's converter needs them to be 0.
            if FREE_COLUMNS.contains(name) || name.ends_with("GPR_Count\"") && *cell == "0" {
                *cell = "";
            }
        }
    }
    body.sort();
    rows
}

#[test]
fn csv_keeps_its_files_columns_and_values() {
    let folder = beside_recordings();
    let mut compared = 0;
    for name in ["passes", "hip-graphs", "ranks"] {
        let export = wavemeter(["report", name, "-f", "csv", "-o", "csv"]);
        export.in_folder(&folder).succeed();
        for entry in fs::read_dir(released("reported").join(name)).unwrap() {
            let file = entry.unwrap().file_name().into_string().unwrap();
            if file.ends_with(".csv") {
                let then = text(&format!("reported/{name}/{file}"));
                let now = folder.read(format!("csv/{file}"));
                let width = then.lines().next().unwrap().split(',').count();
                assert_eq!(cells(&then, width), cells(&now, width), "{name}/{file}");
                compared += 1;
            }
        }
    }
    assert_eq!(compared, 27);
}

#[test]
fn commands_keep_their_flags() {
    let built = artifact("wavemeter").with_file_name("");
    let path = format!("{}:{}", built.display(), std::env::var("PATH").unwrap());
    Run::pocl(released("commands.sh"))
        .env("PATH", path)
        .env("RECORDINGS", released("recordings"))
        .succeed();
}

#[test]
fn headers_keep_their_declarations() {
    Run::new("c++")
        .args(["-std=c++17", "-fsyntax-only", "-Wall", "-Wextra", "-Werror"])
        .args(["-I".into(), repository("include")])
        .args(["-I".into(), repository("cpp/include")])
        .args(["-isystem".into(), sysroot(stacks()[0]).join("usr/include")])
        .arg(released("headers.cpp"))
        .succeed();
}
