//! Secrets stay out of what people share, and runs belong to their owner.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use wavemeter_tests::{Folder, Run, c_program, wavemeter};

const FORMATS: [&str; 7] = [
    "table", "json", "html", "pftrace", "rocpd", "csv", "rocprof",
];

/// Everything in the files under `path`, and their names.
fn contents(path: &Path) -> String {
    let inside = match fs::read_dir(path) {
        Ok(entries) => entries
            .map(|entry| contents(&entry.unwrap().path()))
            .collect(),
        Err(_) => String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned(),
    };
    format!("{}{inside}", path.display())
}

fn export_all(folder: &Folder, recording: &str) {
    for format in FORMATS {
        let name = format!("shared/x.{format}");
        wavemeter(["report", recording, "-f", format, "-o", &name])
            .in_folder(folder)
            .succeed();
    }
}

fn mode(path: impl AsRef<Path>) -> u32 {
    path.as_ref().metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn secrets_are_in_no_recording_and_no_export() {
    let out = Run::pocl("sh")
        .args(["-c", r#""$0" --password="$PW""#])
        .arg(c_program("secret_options.c"))
        .args(["--api-key", "SESAME-1", "https://bob:SESAME-2@db.invalid"])
        .env("PW", "SESAME-3")
        .env("OPTIONS", "-DLICENCE_KEY=SESAME4 -DWIDTH=1234")
        .profile(["-o", "%arg5%_%arg6%"])
        .succeed();
    export_all(&out.folder, "out");
    let all = contents(out.folder.path()) + &out.stderr;
    assert!(!all.contains("SESAME"));
    for kept in [
        "--password=***",
        "https://bob:***@db.invalid",
        "-DLICENCE_KEY=*** -DWIDTH=1234",
    ] {
        assert!(
            contents(&out.folder.join("shared")).contains(kept),
            "{kept}"
        );
    }
    assert_eq!(mode(out.folder.join("out/run-0001")), 0o700);
}

#[test]
fn secrets_that_an_earlier_release_recorded_are_masked_on_reading() {
    let out = Run::pocl(c_program("secret_options.c"))
        .arg("--passXord=SESAME-1")
        .env("OPTIONS", "-DLICENCE_KXY=SESAME2")
        .traced()
        .succeed();
    // Giving the values their secret names now leaves the files as that release wrote them.
    let run = out.folder.join("out/run-0001");
    let recording = fs::read_dir(run.join("pass-1"))
        .unwrap()
        .next()
        .unwrap()
        .unwrap();
    for path in [recording.path(), run.join("manifest.json")] {
        let mut bytes = fs::read(&path).unwrap();
        for (harmless, secret) in [(b"passXord", b"password"), (b"ENCE_KXY", b"ENCE_KEY")] {
            while let Some(at) = bytes.windows(8).position(|it| it == harmless) {
                bytes[at..at + 8].copy_from_slice(secret);
            }
        }
        fs::write(path, bytes).unwrap();
    }
    assert!(
        contents(&run).contains("--password=SESAME-1") && contents(&run).contains("KEY=SESAME2")
    );
    export_all(&out.folder, "out");
    let shared = contents(&out.folder.join("shared"));
    assert!(!shared.contains("SESAME") && shared.contains("-DLICENCE_KEY=***"));
}

#[test]
fn diff_tells_runs_apart_that_differ_only_in_a_secret() {
    let folder = Folder::new();
    for key in ["--key=first", "--key=second", "--key=second"] {
        let run = Run::pocl(c_program("secret_options.c")).arg(key);
        run.traced().in_folder(&folder).succeed();
    }
    let diff = wavemeter(["diff", "out", "out"]).in_folder(&folder);
    diff.succeed().assert_stderr("reading 2 of the 3 runs");
}

#[test]
fn a_file_that_is_replaced_keeps_its_mode() {
    let out = Run::new("true").traced().succeed();
    for (name, kept) in [("private.html", 0o600), ("team.db", 0o660)] {
        let path = out.folder.write(name, "old");
        fs::set_permissions(&path, Permissions::from_mode(kept)).unwrap();
        wavemeter(["report", "out", "-o", name])
            .in_folder(&out.folder)
            .succeed();
        assert_ne!(out.folder.read(name), "old");
        assert_eq!(mode(path), kept);
    }
}
