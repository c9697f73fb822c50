//! The HTML report, used in two browsers and held to the JSON report of the same run.

use std::time::Duration;
use wavemeter_tests::{Folder, Run, artifact, c_program, python, repository, wavemeter};

/// Writes `NAME.html` and `NAME.json`.
fn export(folder: &Folder, name: &str, command: &[&str]) {
    for file in [format!("{name}.html"), format!("{name}.json")] {
        let export = wavemeter(command).args(["-o", &file]);
        export.in_folder(folder).succeed();
    }
}

fn pages() -> Folder {
    let folder = Folder::new();
    for (source, name) in [
        ("page.c", "full"),
        ("page.c", "sampled"),
        ("page.c", "crashed"),
        ("formats.c", "formats"),
    ] {
        let run = Run::pocl(c_program(source)).arg(name).traced().finish();
        if name != "crashed" {
            run.assert_code(0);
        }
        let recording = run.folder.join("out");
        std::fs::rename(recording, folder.join(name)).unwrap();
    }
    let large = Run::new(artifact("examples/synthesize")).args(["large", "120000", "--live"]);
    large.in_folder(&folder).succeed();
    let job = Run::new(artifact("examples/synthesize_job")).args(["job", "200", "80", "137"]);
    job.in_folder(&folder).succeed();

    for name in ["full", "sampled", "crashed", "formats", "large", "job"] {
        export(&folder, name, &["report", name]);
    }
    for (name, path) in [
        ("paused", "tests/release/recordings/paused"),
        ("overwritten", "tests/release/recordings/overwritten"),
        ("roofline", "tests/recordings/h200/known"),
    ] {
        export(
            &folder,
            name,
            &["report", repository(path).to_str().unwrap()],
        );
    }
    export(&folder, "slice", &["report", "sampled", "--from", "1ns"]);
    export(&folder, "diff", &["diff", "formats", "full"]);
    folder
}

#[test]
fn the_page_works_in_chromium_and_firefox() {
    let folder = pages();
    let axe = repository("tool/export/page/node_modules/axe-core/axe.min.js");
    assert!(axe.exists(), "axe-core is missing; run `cargo xtask setup`");
    for browser in ["chromium", "firefox"] {
        let script = Run::new(python()).arg("-B");
        let script = script.arg(repository("tests/programs/use_page.py"));
        let script = script.arg(browser).arg(&axe).in_folder(&folder);
        script.time_limit(Duration::from_secs(480)).succeed();
    }
}
