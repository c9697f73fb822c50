//! Any command line is masked without a panic, and a named secret never gets through.
#![no_main]

use wavemeter_recording::secrets::{mask, mask_command};

libfuzzer_sys::fuzz_target!(|text: &str| {
    assert!(mask(text).len() <= text.len());
    let mut words = Vec::from_iter(text.split('\0').map(String::from));
    words.push("--secret=SESAME".into());
    assert_ne!(mask_command(&mut words), 0);
    assert!(words.last().is_some_and(|word| !word.contains("SESAME")));
});
