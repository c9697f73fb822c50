//! The size and the seed of the stress tests.

use std::env;

/// `short` in an ordinary test run, and `long` under `WAVEMETER_STRESS=long`.
pub fn stress_size(short: u64, long: u64) -> u64 {
    match env::var("WAVEMETER_STRESS").as_deref() {
        Ok("long") => long,
        Ok(other) => panic!("WAVEMETER_STRESS is {other:?}; set it to `long` or unset it"),
        Err(_) => short,
    }
}

/// `WAVEMETER_STRESS_SEED`, or 1.
pub fn stress_seed() -> u64 {
    let seed = env::var("WAVEMETER_STRESS_SEED").map_or(Ok(1), |seed| seed.parse());
    seed.expect("WAVEMETER_STRESS_SEED is a number")
}
