//! Any bytes are refused, or read as samples whose stacks end, without a panic.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(all) = wavemeter_sampler::Samples::parse(bytes) {
        assert!(all.samples.len() * 8 <= bytes.len());
        for sample in &all.samples {
            assert!(all.frames(sample.stack).count() <= 256);
        }
    }
});
