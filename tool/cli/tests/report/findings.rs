//! Each rule's gain, and the near misses that must raise nothing.

use crate::script::{MS, Script};
use crate::{Made, assert_has, geometry, json};
use wavemeter_recording::{Device, Geometry, Kernel, Traits};

/// The findings of a process that does what `write` says, with their gains in microseconds.
#[track_caller]
fn assert_finds(expected: &[(&str, u64)], write: impl FnOnce(&mut Script)) -> String {
    let made = Made::plain();
    let mut script = made.script(0, None);
    script.call("clCreateContext", [0, 0]);
    write(&mut script);
    let found = made.findings();
    let findings = json(made.path())["findings"].to_string();
    assert_eq!(
        Vec::from_iter(found.iter().map(|(code, gain)| (&**code, *gain))),
        expected,
        "{findings}"
    );
    findings
}

#[test]
fn builds() {
    let builds = |programs: [u64; 4], ms: u64| {
        move |one: &mut Script| {
            for (n, program) in (0..).zip(programs) {
                one.call_with("clBuildProgram", [n * ms * MS, (n + 1) * ms * MS], |it| {
                    it.subject = program
                });
            }
        }
    };
    let text = assert_finds(&[("repeated-build", 300 * MS)], builds([1; 4], 100));
    assert_has(text, "built 4 times");
    assert_finds(
        &[("slow-build", 300 * MS), ("repeated-build", 100 * MS)],
        builds([1, 2, 3, 1], 100),
    );
    assert_finds(&[], builds([1, 2, 3, 4], 10));
    let from_binaries = assert_finds(&[("slow-build", 400 * MS)], |one| {
        one.short_calls("clCreateProgramWithBinary", 4, 0);
        builds([1, 2, 3, 4], 100)(one);
    });
    assert_has(from_binaries, "brings binaries already");
    // The device works through them, so they cost nothing.
    assert_finds(&[], |one| {
        builds([1; 4], 100)(one);
        one.kernel("k", [0, 0, 400 * MS]);
    });
}

#[test]
fn allocations() {
    let churn = |times: u64| {
        move |one: &mut Script| {
            for n in 0..times {
                one.allocate(1, 1024, [n * 30, n * 30 + 20]);
                one.free(1, [n * 30 + 20, n * 30 + 30]);
            }
        }
    };
    assert_finds(&[("allocation-churn", 300)], churn(11));
    assert_finds(&[], churn(5));
    // The device works through these calls, whatever idle time the run has elsewhere.
    assert_finds(&[], |one| {
        churn(11)(one);
        one.kernel("k", [0, 0, 330]);
        one.call("clFinish", [600, 600]);
    });
    let allocate_at = |time: fn(u64) -> u64| {
        move |one: &mut Script| {
            for n in 0..100 {
                one.allocate(n, 1024, [time(n); 2]);
                one.kernel("k", [1 + n * 100, 1 + n * 100, 101 + n * 100]);
            }
        }
    };
    assert_has(
        assert_finds(&[("leak", 0)], allocate_at(|n| n * 100)),
        "never freed 100 of 100",
    );
    // A model that is loaded at the start, and a pool that fills up early.
    assert_finds(&[], allocate_at(|_| 0));
    assert_finds(&[], allocate_at(|n| n * 30));
    // One that is loaded in one go, after launches that warm up.
    assert_finds(&[], allocate_at(|n| 6000 + n));
}

#[test]
fn waits_and_launches() {
    let rounds = |kernel_us: u64| {
        move |one: &mut Script| {
            one.short_calls("clEnqueueNDRangeKernel", 200, 5);
            for start in (0..200).map(|n| n * (kernel_us + 20)) {
                one.kernel("k", [start, start + 10, start + 10 + kernel_us]);
                one.call("clFinish", [start + 5, start + 20 + kernel_us]);
            }
        }
    };
    assert_has(
        assert_finds(&[("wait-per-launch", 4000 + 400 / 3)], rounds(2)),
        "200 times, clFinish",
    );
    assert_finds(&[], rounds(200));
    // Waits of a second each are no round trips.
    assert_finds(&[], |one| {
        for start in (0..20).map(|n| n * 1000 * MS) {
            one.kernel("k", [start, start + 10, start + 12]);
            one.call("clFinish", [start, start + 1000 * MS]);
        }
    });
    // The time between these rounds goes to uploads, which no change to the waits would save.
    assert_finds(&[("transfer-bound", 200 * MS)], |one| {
        for start in (0..20).map(|n| n * (10 * MS + 20)) {
            one.kernel("k", [start, start + 10, start + 12]);
            one.call("clFinish", [start, start + 20]);
            let upload = [start + 20, start + 20 + 10 * MS];
            one.call_with("clCreateBuffer", upload, |it| it.traits = Traits::UPLOADS);
        }
    });
    let storm = |kernel_us: u64| {
        move |one: &mut Script| {
            one.short_calls("clEnqueueNDRangeKernel", 200, 10);
            (0..200).for_each(|n| one.kernel("k", [n * 10, n * 10, n * 10 + kernel_us]));
        }
    };
    assert_finds(&[("launch-bound", 1992)], storm(2));
    // Setting arguments is no call that launches, and a sleep elsewhere is not theirs to gain.
    let found = assert_finds(&[("launch-bound", 2000)], |one| {
        storm(2)(one);
        one.short_calls("clSetKernelArg", 2000, 0);
        one.call("clGetEventInfo", [30 * MS, 30 * MS]);
    });
    assert_has(found, "a call to launch one takes 10.0 µs");
    // Nor is the program's own work between bursts of launches.
    assert_finds(&[("launch-bound", 20_442)], |one| {
        one.short_calls("clEnqueueNDRangeKernel", 2000, 10);
        for start in (0..2000).map(|n| n * 10 + n / 200 * 4 * MS) {
            one.kernel("k", [start, start, start + 2]);
        }
    });
    // The calls are slow because the queue is full.
    assert_finds(&[], storm(9));
}

#[test]
fn gaps() {
    let gaps = |count: u64, ms: u64| {
        move |one: &mut Script| {
            for start in (0..count).map(|n| n * (ms + 2) * MS) {
                one.kernel("before", [start, start, start + MS]);
                let after = start + (ms + 1) * MS;
                one.kernel("after", [after, after, after + MS]);
            }
        }
    };
    assert_has(
        assert_finds(&[("idle-gap", 300 * MS)], gaps(1, 300)),
        "between before and after",
    );
    assert_finds(&[("idle-gap", 200 * MS)], gaps(10, 20));
    // A busy machine does this to any program.
    assert_finds(&[], gaps(3, 40));
    assert_finds(&[], |one| {
        one.kernel("k", [300 * MS, 300 * MS, 301 * MS]);
    });
}

#[test]
fn copies() {
    let copies = |count: u64, bytes, us: u64, kernel_ms: u64, traits| {
        move |one: &mut Script| {
            for start in (0..count).map(|n| n * us) {
                one.copy(bytes, [start, start, start + us]);
                one.call_with("clEnqueueWriteBuffer", [start, start + us], |it| {
                    it.traits = traits
                });
            }
            one.kernel("k", [count * us, count * us, count * us + kernel_ms * MS]);
        }
    };
    let (pinned, pageable) = (Traits::BLOCKING, Traits::BLOCKING | Traits::PAGEABLE);
    assert_finds(
        &[("tiny-transfers", 20 * MS)],
        copies(1000, 64, 20, 1, pinned),
    );
    // Reading four bytes back is slow only because it waits.
    assert_finds(&[], |one| {
        one.copy(4, [0, 100 * MS, 100 * MS]);
        one.call_with("clEnqueueWriteBuffer", [0, 100 * MS], |it| {
            (it.traits, it.bytes) = (pinned, 4)
        });
    });
    let bound = [("transfer-bound", 50 * MS)];
    assert_has(
        assert_finds(&bound, copies(10, 1 << 26, 5 * MS, 20, pageable)),
        "pageable memory",
    );
    assert_has(
        assert_finds(&bound, copies(10, 1 << 26, 5 * MS, 20, pinned)),
        "little overlap",
    );
    assert_finds(&[], copies(10, 1 << 26, 5 * MS, 60, pageable));
}

#[test]
fn failures() {
    let fail = |traits| {
        move |one: &mut Script| {
            let [error, note] = ["CL_BUILD_PROGRAM_FAILURE", "3:1: unknown type"]
                .map(|it| one.writer.recorder.name(it.as_bytes()));
            one.call_with("clBuildProgram", [0, 1], |it| {
                (it.status, it.error, it.note, it.traits) = (-11, error, note, traits);
            });
            one.kernel("k", [1, 1, 1000]);
        }
    };
    let text = assert_finds(&[("failed-call", 1)], fail(Traits::default()));
    assert_has(
        text,
        "clBuildProgram failed with CL_BUILD_PROGRAM_FAILURE: 3:1: unknown type",
    );
    assert_finds(&[], fail(Traits::PROBE));
}

/// Launches of a millisecond side by side, on a GPU of 100 compute units.
fn launch(geometry: Geometry, lds: u32, scratch: u32, queues: u32) -> impl FnOnce(&mut Script) {
    move |one| {
        let properties = [
            ("simd_count", 400),
            ("simd_per_cu", 4),
            ("max_waves_per_simd", 8),
            ("lds_size_in_kb", 64),
        ];
        one.move_to(&Device {
            arch: "gfx90a".into(),
            node: Some(2),
            properties: properties.map(|(name, value)| (name.into(), value)).into(),
            ..Device::default()
        });
        one.writer.recorder.kernel(&Kernel {
            name: one.writer.recorder.name(b"k"),
            device: one.writer.device,
            private_segment_size: scratch,
            ..Kernel::default()
        });
        (one.geometry, one.detail.dynamic_lds_bytes) = (geometry, lds);
        (0..queues).for_each(|_| one.kernel("k", [0, 0, MS]));
    }
}

#[test]
fn launches_that_cannot_fill_the_device() {
    let full = geometry(1 << 20);
    assert_finds(&[], launch(full, 1024, 0, 1));
    assert_finds(&[("small-grid", 990)], launch(geometry(16 * 64), 0, 0, 1));
    assert_finds(&[], launch(geometry(16 * 64), 0, 0, 8));
    let workgroup = [16, 1, 1];
    assert_finds(
        &[("group-size", 750)],
        launch(Geometry { workgroup, ..full }, 0, 0, 1),
    );
    let text = assert_finds(&[("low-occupancy", 937)], launch(full, 32768, 0, 1));
    assert_has(text, "32.0 KiB of LDS for each group, so only 6%");
    assert_finds(&[("spills", 1000)], launch(full, 0, 400, 1));
    // Of two kernels with one name, the one that ran may be the one without scratch memory.
    assert_finds(&[], |one| {
        launch(full, 0, 0, 1)(one);
        launch(full, 0, 400, 0)(one);
    });
}
