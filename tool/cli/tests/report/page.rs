//! What the HTML page carries. The end-to-end tests use it in browsers.

use crate::script::{MS, at};
use crate::{Made, succeed, wavemeter};
use serde_json::{Value, json};
use wavemeter_recording::{HostTime, Rank};

fn data_of(page: &str) -> Value {
    let (_, data) = page.split_once("id=\"report\">").unwrap();
    serde_json::from_str(data.split('<').next().unwrap()).unwrap()
}

pub fn page(made: &Made, flags: &[&str]) -> Value {
    let command = ["report", made.path(), "-f", "html", "-o", "-"];
    data_of(&succeed(&[&command, flags].concat()).stdout)
}

/// The six numbers of each item on the first track of a kind.
fn items(page: &Value, kind: &str) -> Vec<Vec<u64>> {
    let mut tracks = page["timeline"]["tracks"].as_array().unwrap().iter();
    let data = &tracks.find(|it| it["kind"] == kind).unwrap()["data"];
    let data: Vec<u64> = serde_json::from_value(data.clone()).unwrap();
    data.chunks(6).map(Vec::from).collect()
}

#[test]
fn a_slice_draws_the_kernel_and_the_memory_that_reach_into_it() {
    let made = Made::plain();
    let one = made.script(0, None);
    one.allocate(1, 100, [0, 1]);
    one.allocate(2, 4000, [1, 2]);
    one.kernel("over", [10, 20, MS]);
    one.kernel("cut", [11, MS, 9 * MS]);
    one.call("clFinish", [12, 9 * MS]);
    let page = page(&made, &["--from", "4ms", "--to", "5ms"]);
    assert_eq!(page["timeline"]["span"], json!([4_000_000, 5_000_000]));
    let [kernel] = &items(&page, "queue")[..] else {
        panic!("{page}");
    };
    assert_eq!(kernel[..2], [1_000_000, 8_000_000]);
    assert_eq!(items(&page, "level"), [[2000, 0, 2, 1, 4100, 4100]]);
    // Adjoining slices still add up.
    assert_eq!(page["kernels"]["of"], 0);
}

#[test]
fn a_table_that_is_cut_keeps_the_top_rows_by_each_column() {
    let made = Made::plain();
    let mut process = made.process(1, 1, None);
    for number in 0..1500 {
        process.launch(&format!("{number}{}", "k".repeat(1900)), 64, [500; 2]);
    }
    process.launch("most_launches", 64, [1; 10]);
    process.launch("longest_launch", 64, [900]);
    let kernels = &page(&made, &[])["kernels"];
    let kept = kernels["items"].as_array().unwrap();
    let last = Vec::from_iter(kept.iter().rev().take(2).map(|it| &it["name"]));
    assert_eq!(json!(last), json!(["most_launches", "longest_launch"]));
    let missing = (1502 - kept.len()) as f64;
    assert!(missing > 0.0 && kernels["of"] == 1502);
    let share = kernels["rest"][1].as_f64().unwrap();
    assert!((share - missing * 1000.0 / 1_500_910.0).abs() < 1e-9);
}

#[test]
fn the_heat_map_tells_a_pause_from_idle_time() {
    let made = Made::plain();
    for rank in 0..2 {
        let mut one = made.script(rank, Some(Rank { rank, size: 2 }));
        one.move_to(&wavemeter_recording::Device {
            node: Some(5 + rank),
            ..Default::default()
        });
        one.kernel("k", [0, 0, 80 * MS]);
        if rank == 1 {
            (one.writer.recorder).pause_at(true, 0, HostTime(at(80 * MS)));
            (one.writer.recorder).pause_at(false, 0, HostTime(at(160 * MS)));
        }
        one.call("clFinish", [240 * MS, 240 * MS]);
    }
    let heat = &page(&made, &[])["heat"]["rows"];
    let thirds =
        |rank: usize| String::from_iter(heat[rank].as_str().unwrap().chars().skip(40).step_by(80));
    assert_eq!([thirds(0), thirds(1)], ["900", "9?0"]);
}

#[test]
fn a_comparison_is_written_whatever_its_verdict() {
    let [old, new] = [100_000, 200_000].map(|ns| {
        let made = Made::plain();
        made.process(1, 1, None).launch("k", 64, [ns; 50]);
        made
    });
    let path = new.folder.path().join("change.html");
    let flags = ["--fail-over", "10", "-o", path.to_str().unwrap()];
    let outcome = wavemeter(
        &[&["diff", old.path(), new.path()], &flags[..]].concat(),
        &[],
    );
    assert_eq!(outcome.code, Some(1));
    let page = data_of(&std::fs::read_to_string(path).unwrap());
    assert_eq!(page["kernels"]["items"][0]["verdict"], "slower");
    assert_eq!(page["timeline"]["devices"].as_array().unwrap().len(), 2);
}
