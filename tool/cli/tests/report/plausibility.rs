//! Values that cannot be right are named, and those that can are left alone.

use crate::{Made, Writer, assert_has, geometry, json};
use wavemeter_recording::*;

/// The warnings for one launch of `waves` waves that gave `samples` of `counter`, at 2 GHz.
fn warnings(arch: &str, waves: u64, ms: u64, counter: &str, samples: [u64; 2]) -> String {
    let made = Made::plain();
    let Writer { recorder, .. } = made.process(1, 100, None);
    let properties = [
        ("wave_front_size", 64),
        ("max_waves_per_simd", 16),
        ("max_engine_clk_fcompute", 2000),
    ];
    let device = recorder.device(&Device {
        arch: arch.into(),
        properties: properties.map(|(name, value)| (name.into(), value)).into(),
        ..Device::default()
    });
    let counters = vec![LayoutCounter {
        name: counter.into(),
        first_instance: 0,
        instances: 1,
        samples_per_instance: 2,
    }];
    recorder.dispatch(&Dispatch {
        name: recorder.name(b"k"),
        device,
        geometry: geometry(64 * waves),
        start: BootTime(1_000_000),
        end: BootTime((1 + ms) * 1_000_000),
        layout: recorder.layout(&Layout {
            device,
            group: 0,
            counters,
        }),
        samples: samples[..].into(),
        ..Dispatch::default()
    });
    json(made.path())["warnings"].to_string()
}

#[test]
fn waves_must_be_those_of_the_grid() {
    let waves = |samples| warnings("gfx90a", 100, 1, "SQ_WAVES", samples);
    assert_eq!(waves([40, 60]), "[]");
    assert_has(
        waves([40, 40]),
        "SQ_WAVES is 80% of the waves in the grid (80 of 100)",
    );
    assert_has(waves([90, 60]), "another process used the GPU");
}

#[test]
fn a_sample_of_32_bits_that_is_full_or_could_have_been_is_flagged() {
    let full = [u64::from(u32::MAX), 5];
    assert_has(
        warnings("gfx1100", 100, 1, "SQ_INSTS_VALU", full),
        "SQ_INSTS_VALU did overflow",
    );
    assert_eq!(warnings("gfx90a", 100, 40, "SQ_WAVE_CYCLES", full), "[]");
    // 64 waves fill a sample in 34 ms.
    let cycles = |waves, ms| warnings("gfx1100", waves, ms, "SQ_WAVE_CYCLES", [5, 5]);
    assert_has(
        cycles(100, 35),
        "SQ_WAVE_CYCLES can overflow the 32 bits that gfx1100 has",
    );
    assert_eq!([cycles(100, 33), cycles(2, 35)], ["[]", "[]"]);
    assert_eq!(warnings("gfx1100", 100, 35, "SQ_INSTS_VALU", [5, 5]), "[]");
}
