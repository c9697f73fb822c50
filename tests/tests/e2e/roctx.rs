//! roctx annotations. Their effect on commands is tested with each API.

use std::collections::BTreeMap;
use wavemeter_tests::{Compile, Report, Run, stacks};

fn counts<'a>(report: &'a Report, list: &str, count: &str) -> BTreeMap<&'a str, u64> {
    let rows = report.json[list].as_array().unwrap().iter();
    rows.map(|row| (row["name"].as_str().unwrap(), row[count].as_u64().unwrap()))
        .collect()
}

fn assert_annotations(report: &Report) {
    let ranges = [("across threads", 1), ("inner", 3), ("outer", 1)];
    assert_eq!(counts(report, "ranges", "calls"), ranges.into());
    let marks = [("", 1), ("in the child", 1), ("step", 3)];
    assert_eq!(counts(report, "marks", "count"), marks.into());
    assert!(counts(report, "ranges", "total_ns")["outer"] >= 20_000_000);
    assert_eq!(report.json["processes"].as_array().unwrap().len(), 2);
}

#[test]
fn annotations_are_recorded_and_still_reach_the_programs_own_library() {
    let program = Compile::new("roctx.c")
        .with_rocm(stacks()[0])
        .args(["-lroctx64"]);
    let outcome = Run::sim("gfx90a", program.program()).traced().succeed();
    assert_annotations(&outcome.report());
    outcome.assert_stdout("overheard=19\n");
}

#[test]
fn annotations_need_no_roctx_library() {
    let program = Compile::new("roctx.c").args(["-DUNLINKED"]).program();
    assert_annotations(&Run::new(program).traced().succeed().report());
}
