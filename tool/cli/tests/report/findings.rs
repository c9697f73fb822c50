//! The rules on recordings without edges, the faults, and the rules about a kernel's shape.
//! `gains` has those that the dependency model prices.

use crate::script::{MS, Script};
use crate::{Made, assert_has, geometry, json};
use wavemeter_recording::{Device, Geometry, Kernel, KernelProperties, Traits};

/// The findings of a process that does what `write` says, with their gains in microseconds.
#[track_caller]
fn assert_finds(expected: &[(&str, u64)], write: impl FnOnce(&mut Script)) -> String {
    let made = Made::plain();
    let mut script = made.script(0, None);
    script.call("clCreateContext", [0, 0]);
    write(&mut script);
    let mut found = made.findings();
    // Most of these processes do little but run one kernel.
    found.retain(|(code, _)| code != "hot-kernel");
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
    assert_has(text, "3 builds repeated an earlier one");
    assert_finds(
        &[("slow-build", 300 * MS), ("repeated-build", 100 * MS)],
        builds([1, 2, 3, 1], 100),
    );
    assert_finds(&[], builds([1, 2, 3, 4], 10));
    let from_binaries = assert_finds(&[("slow-build", 400 * MS)], |one| {
        one.short_calls("clCreateProgramWithBinary", 4, 0);
        builds([1, 2, 3, 4], 100)(one);
    });
    assert_has(from_binaries, "already loads binaries");
    // The device works through them, so they cost nothing.
    assert_finds(&[], |one| {
        one.kernel("k", [0, 0, 400 * MS]);
        builds([1; 4], 100)(one);
        one.call("clFinish", [400 * MS, 400 * MS]);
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
    assert_finds(&[("allocation-churn", 310)], churn(11));
    assert_finds(&[], churn(5));
    // The device works through these calls, whatever idle time the run has elsewhere.
    assert_finds(&[], |one| {
        one.kernel("k", [0, 0, 600]);
        churn(11)(one);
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
fn gaps() {
    let gaps = |count: u64, ms: u64| {
        move |one: &mut Script| {
            for start in (0..count).map(|n| n * (ms + 2) * MS) {
                one.kernel("before", [start, start, start + MS]);
                let after = start + (ms + 1) * MS;
                one.kernel("after", [after, after, after + MS]);
                one.call("clFinish", [after, after + MS]);
            }
        }
    };
    assert_has(
        assert_finds(&[("idle-gap", 300 * MS)], gaps(1, 300)),
        "between before and after",
    );
    assert_finds(&[("idle-gap", 200 * MS)], gaps(10, 20));
    // A busy machine does this to any program.
    assert_finds(&[], gaps(2, 40));
    assert_finds(&[], |one| {
        one.kernel("k", [300 * MS, 300 * MS, 301 * MS]);
    });
}

#[test]
fn the_remedy_for_long_copies_fits_their_cause() {
    let copies = |kernel_ms: u64, traits| {
        move |one: &mut Script| {
            for start in (0..20).map(|n| n * 5 * MS) {
                one.copy(1 << 26, [start, start, start + 5 * MS]);
                one.call_with("clEnqueueWriteBuffer", [start, start + 5 * MS], |it| {
                    it.traits = traits
                });
            }
            one.kernel("k", [100 * MS, 100 * MS, (100 + kernel_ms) * MS]);
            one.call("clFinish", [100 * MS, (100 + kernel_ms) * MS]);
        }
    };
    let (pinned, pageable) = (Traits::BLOCKING, Traits::BLOCKING | Traits::PAGEABLE);
    let bound = [("transfer-bound", 95 * MS)];
    assert_has(
        assert_finds(&bound, copies(20, pageable)),
        "pageable memory",
    );
    assert_has(assert_finds(&bound, copies(20, pinned)), "little overlap");
    assert_finds(&bound, copies(120, pageable));
    assert_finds(&[], copies(220, pageable));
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
    let text = assert_finds(&[("failed-call", 0)], fail(Traits::default()));
    assert_has(
        text,
        "clBuildProgram failed with CL_BUILD_PROGRAM_FAILURE: 3:1: unknown type",
    );
    assert_finds(&[], fail(Traits::PROBE));
}

fn fail(one: &Script, name: &str, error: &str, line: u32, time: u64) {
    let (error, site) = (one.writer.recorder.name(error.as_bytes()), one.site(line));
    one.call_with(name, [time, time + 1], |it| {
        (it.status, it.error, it.site) = (-1, error, site)
    });
}

#[test]
fn a_retry_that_succeeds_is_no_failure() {
    for (line, expected) in [(1, &[][..]), (2, &[("failed-call", 0)])] {
        assert_finds(expected, |one| {
            (0..3).for_each(|time| fail(one, "clCreateBuffer", "CL_INVALID_BUFFER_SIZE", 1, time));
            let site = one.site(line);
            one.call_with("clCreateBuffer", [3, 4], |it| it.site = site);
        });
    }
}

#[test]
fn the_failure_that_caused_the_others_comes_first_and_stands_for_them() {
    let text = assert_finds(&[("failed-call", 0), ("slow-build", 300 * MS)], |one| {
        one.call("clBuildProgram", [0, 300 * MS]);
        fail(one, "clCreateKernel", "CL_INVALID_KERNEL_NAME", 1, 300 * MS);
        fail(one, "clSetKernelArg", "CL_INVALID_KERNEL", 2, 301 * MS);
        fail(
            one,
            "clEnqueueNDRangeKernel",
            "CL_INVALID_KERNEL",
            3,
            302 * MS,
        );
    });
    assert_has(
        text,
        "CL_INVALID_KERNEL_NAME. As a result, 2 later calls failed too.",
    );
}

#[test]
fn a_leak_names_the_function_of_its_own_site() {
    let text = assert_finds(&[("leak", 0)], |one| {
        let site = one.site(1);
        for n in 0..200 {
            one.allocate(1000 + n, 64, [0; 2]);
            one.free(1000 + n, [0; 2]);
        }
        for n in 0..100 {
            one.call_with("clSVMAlloc", [200 + n; 2], |it| {
                (it.traits, it.subject, it.bytes, it.site) = (Traits::ALLOCATES, n, 64, site);
            });
        }
    });
    assert_has(text, r#""subject":"clSVMAlloc""#);
}

#[test]
fn a_recording_without_edges_says_which_rules_could_not_run() {
    let made = Made::plain();
    let one = made.script(0, None);
    one.kernel("k", [0, 10, 20]);
    one.call("clFinish", [5, 30]);
    let report = json(made.path());
    let skipped = report["rules_skipped"].as_array().unwrap().iter();
    let skipped = skipped.filter(|it| {
        it["cause"]
            .as_str()
            .unwrap()
            .contains("what each call waited for")
    });
    let codes = Vec::from_iter(skipped.map(|it| &it["code"]));
    assert_eq!(
        codes,
        [
            "object-churn",
            "repeated-upload",
            "no-overlap",
            "wait-per-launch"
        ]
    );
    assert_eq!(report["kernels"][0]["critical_ns"], 10_000);
    assert_has(
        crate::succeed(&["report", made.path()]).stdout,
        "not checked: object-churn,",
    );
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
        one.call("clFinish", [0, MS * u64::from(queues > 0)]);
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
    // The runtime chooses the size of a group, and it must divide the grid's.
    let prime = |grid| Geometry {
        grid: [grid, 1, 1],
        workgroup: [0; 3],
    };
    let text = assert_finds(&[("group-size", 984)], launch(prime(4_000_037), 0, 0, 1));
    assert_has(
        text,
        "global size of 4000037, which only groups of 1 work-item divide",
    );
    assert_finds(&[], launch(prime(4_000_000), 0, 0, 1));
    // Two waves at a time in a compute unit, of the 16 that would keep it busy.
    let text = assert_finds(&[("low-occupancy", 875)], launch(full, 32768, 0, 1));
    assert_has(text, "32.0 KiB of local memory for each group, so only 6%");
    assert_finds(&[("spills", 1000)], launch(full, 0, 400, 1));
    // Of two kernels with one name, the one that ran may be the one without scratch memory.
    assert_finds(&[], |one| {
        launch(full, 0, 0, 1)(one);
        launch(full, 0, 400, 0)(one);
    });
}

#[test]
fn local_memory_that_limits_an_nvidia_gpu() {
    let launch = |capability: u64, own: u64, arguments: u32| {
        move |one: &mut Script| {
            let properties = [("compute_units", 100), ("compute_capability", capability)];
            one.move_to(&Device {
                properties: properties.map(|(name, value)| (name.into(), value)).into(),
                ..Device::default()
            });
            one.writer.recorder.kernel_properties(&KernelProperties {
                name: one.writer.recorder.name(b"k"),
                device: one.writer.device,
                program: 0,
                properties: [("CL_KERNEL_LOCAL_MEM_SIZE".into(), own)].into(),
            });
            (one.geometry, one.detail.dynamic_lds_bytes) = (geometry(100 * 2048), arguments);
            one.kernel("k", [0, 0, 3 * MS]);
            one.call("clFinish", [0, 3 * MS]);
        }
    };
    // A unit runs its 32 groups in six rounds of six, where four rounds of eight would fill it.
    for (own, arguments) in [(32768, 0), (16384, 16384)] {
        let text = assert_finds(&[("low-occupancy", 1000)], launch(90, own, arguments));
        assert_has(text, "32.0 KiB of local memory for each group, so only 19%");
    }
    assert_finds(&[], launch(90, 16384, 0));
    assert_finds(&[("low-occupancy", 1500)], launch(86, 24576, 0));
    assert_finds(&[], launch(999, 32768, 0));
}
