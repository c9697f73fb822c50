//! Any `capture.json` is refused, or describes a launch that stays within its memory.
#![no_main]

use wavemeter_capture::Value;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(capture) = wavemeter_replay::parse(bytes) else {
        return;
    };
    for argument in &capture.arguments {
        if let Value::Memory {
            memory,
            offset,
            size,
        } = argument.value
        {
            assert!(offset + size <= capture.memory[memory].size);
        }
    }
    assert!(!capture.program.units[0].file.contains('/'));
});
