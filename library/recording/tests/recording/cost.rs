//! What a record costs in bytes, allocations and mapped memory.

use crate::{launch, read, recorder, storm};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use wavemeter_recording::reader::Outcome;
use wavemeter_recording::{DeviceTime, Dispatch, Recorder};

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn mappings(recorder: &Recorder) -> usize {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
    maps.matches(recorder.path().to_str().unwrap()).count()
}

#[test]
fn a_launch_takes_at_most_56_bytes_in_all() {
    for (threads, launches) in [(1, 2_000), (1, 100_000), (4, 2_000), (80, 2_000)] {
        let (_folder, recorder) = recorder();
        std::thread::scope(|scope| {
            for _ in 0..threads {
                scope.spawn(|| storm(&recorder, launches));
            }
        });
        let bytes = recorder.path().metadata().unwrap().len();
        assert!(
            bytes <= 56 * threads * launches,
            "{bytes} for {threads} x {launches}"
        );
        let commands = read(recorder.path()).commands;
        assert_eq!(commands.len() as u64, threads * launches);
        assert!(commands.iter().all(|(command, outcome)| {
            let (start, end) = (
                DeviceTime(command.correlation),
                DeviceTime(command.correlation + 1),
            );
            *outcome == Outcome::Ran { start, end }
        }));
    }
}

#[test]
fn only_a_new_chunk_allocates() {
    let (_folder, recorder) = recorder();
    let dispatch = Dispatch {
        samples: vec![1 << 40; 16].into(),
        ..Dispatch::default()
    };
    let mut allocating = 0;
    for _ in 0..20_000 {
        let before = (ALLOCATIONS.get(), recorder.path().metadata().unwrap().len());
        storm(&recorder, 1);
        recorder.dispatch(&dispatch);
        let after = (ALLOCATIONS.get(), recorder.path().metadata().unwrap().len());
        allocating += u64::from(after.0 != before.0 && after.1 == before.1);
    }
    assert_eq!(allocating, 0);
}

#[test]
fn chunks_are_unmapped_while_an_old_command_stays_blocked() {
    let (_folder, recorder) = recorder();
    let blocked = recorder.enqueue(&launch(0), &[]);
    storm(&recorder, 100_000);
    // The header, the definitions, the blocked command's chunk and the current one.
    assert!(mappings(&recorder) <= 4, "{}", mappings(&recorder));
    blocked.fail(-7);
    assert_eq!(read(recorder.path()).commands[0].1, Outcome::Failed(-7));
}

#[test]
fn launches_of_ever_new_sizes_keep_them() {
    let (_folder, recorder) = recorder();
    let sized = |size| {
        let mut command = launch(size);
        command.shape.geometry.grid = [size, 2, 3];
        command.shape.geometry.workgroup = [4, 5, size as u32];
        command
    };
    (1..=20_000).for_each(|size| recorder.enqueue(&sized(size), &[]).untimed());
    let found = read(recorder.path())
        .commands
        .into_iter()
        .map(|(command, _)| command);
    assert!(found.eq((1..=20_000).map(sized)));
}
