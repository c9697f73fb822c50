//! Any file is refused, or imported as rocprofv3's and reported, without a panic.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("trace");
    std::fs::write(&path, bytes).unwrap();
    if let Ok(Some(import)) = wavemeter_import::convert(&path, 2) {
        for imported in &import.runs {
            let run = wavemeter_analysis::Run::open(&imported.recording).unwrap();
            run.report().unwrap();
        }
    }
});
