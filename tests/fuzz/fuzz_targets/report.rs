//! Any recording is refused, or sliced, reported and exported, without a panic.
#![no_main]

use std::path::Path;
use wavemeter_analysis::{Moment, Run, Slice};
use wavemeter_export::{Csv, Exporter, Html, Json, Names, Output, Pftrace, Rocpd, write_all};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("process.wmr");
    std::fs::write(&path, bytes).unwrap();
    let Ok(mut run) = Run::open(&path) else {
        return;
    };
    // A file ends in room that was never used, so its last byte is free to choose.
    let choice = bytes[bytes.len() - 1];
    let mut slice = Slice::default();
    match choice & 3 {
        1 => slice.from = Some(Moment::BeforeEnd(1_000_000)),
        2 => slice.to = Some(Moment::AfterStart(100_000_000)),
        3 => slice.skip_launches = 1,
        _ => {}
    }
    run.kernel_rename = choice & 4 != 0;
    if run.narrow(slice).is_err() {
        return;
    }
    let nowhere = || Output::create(Path::new("/dev/null")).unwrap();
    let exporter: Box<dyn Exporter> = match choice >> 3 & 7 {
        1 => Box::new(Pftrace::new(nowhere())),
        2 => Box::new(Html::new(nowhere())),
        3 => Box::new(Csv::new(&folder.path().join("csv"), Names::default())),
        4 => Box::new(Rocpd::create(&folder.path().join("db"), Names::default(), None).unwrap()),
        _ => Box::new(Json(nowhere())),
    };
    let (_, errors) = write_all(&run, vec![exporter]).unwrap();
    assert!(errors.is_empty(), "{errors:?}");
});
