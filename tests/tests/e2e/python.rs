//! The Python module, from the checkout. `install` has the one in the wheel.

use wavemeter_tests::{Folder, Run, artifact, python, repository};

fn with_module(run: Run, folder: &Folder) -> Run {
    let built = artifact("wavemeter").with_file_name("");
    let path = format!("{}:{}", built.display(), std::env::var("PATH").unwrap());
    run.env("PATH", path)
        .env("PYTHONPATH", repository("python"))
        .env("PYTHONDONTWRITEBYTECODE", "1")
        .env("PYOPENCL_NO_CACHE", "1")
        .in_folder(folder)
}

#[test]
fn ranges_and_pauses_are_recorded_and_read_back() {
    let folder = Folder::new();
    let script = || with_module(Run::pocl(python()), &folder);
    let program = script().arg(repository("tests/programs/python_module.py"));
    program.clone().succeed().assert_stdout("done");
    program.profile(["-d", "out"]).succeed();

    let read = r#"
import sys, wavemeter
sys.modules["pandas"] = None
run = wavemeter.open("out")
print(sorted((it["name"], it["commands"]) for it in run.report["ranges"]))
print(run.sql("SELECT count(*) AS n FROM kernels WHERE name = ?", ["idle"]))
print(wavemeter.open("out", "--range", "failing").report["kernels"][0]["calls"], "ledger" in str(run))
try:
    wavemeter.open("absent")
except wavemeter.Error as error:
    print("cannot open" in str(error))"#;
    assert_eq!(
        script().args(["-c", read]).succeed().stdout,
        "[('décoré', 4), ('failing', 8), ('first', 1)]\n[{'n': 29}]\n8 True\nTrue\n"
    );
}

#[test]
fn the_example_notebook_runs_and_shows_the_page() {
    let folder = Folder::new();
    let files = ["tests/programs/run_notebook.py", "examples/notebook.ipynb"].map(repository);
    let run = with_module(Run::pocl(python()).args(files), &folder);
    let shown = run.env("IPYTHONDIR", folder.join("ipython")).succeed();
    shown.assert_stdout("'step': 60");
    shown.assert_stdout("name launches mean_ns 0 smooth 20");
    shown.assert_stdout("CopyHostToDevice");
}
