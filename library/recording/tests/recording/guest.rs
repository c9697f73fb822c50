//! What the program around the writer may do to it.

use crate::{launch, read, recorder, storm};
use rustix::process::{Pid, Resource, Rlimit, WaitOptions, getrlimit, setrlimit, waitpid};
use wavemeter_recording::reader::Outcome;
use wavemeter_recording::{DeviceTime, Fact, Recorder};

/// Runs `work` in a forked child that leaves by `_exit`, and returns the signal that killed it.
fn in_child(work: impl FnOnce()) -> Option<i32> {
    // SAFETY: the child uses only the writer, files and glibc's fork-safe allocator, and never
    // returns into the test runner.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let panicked = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err();
        // SAFETY: always allowed.
        unsafe { libc::_exit(panicked.into()) };
    }
    let (_, status) = waitpid(Pid::from_raw(child), WaitOptions::empty())
        .unwrap()
        .unwrap();
    assert_eq!(status.exit_status().unwrap_or(0), 0, "the child panicked");
    status.terminating_signal()
}

fn limit_files(current: Option<u64>) {
    let maximum = getrlimit(Resource::Fsize).maximum;
    setrlimit(Resource::Fsize, Rlimit { current, maximum }).unwrap();
}

/// The file of a child that does `work`, and the signal that killed it.
fn recorded_by_child(work: impl FnOnce(&Recorder)) -> (crate::Contents, Option<i32>) {
    // Having recorded once, this process has no set-up under way that the child could inherit.
    let (folder, _own) = recorder();
    let folder = folder.path().join("child");
    let signal = in_child(|| work(&Recorder::create(&folder).unwrap()));
    let file = std::fs::read_dir(folder).unwrap().next().unwrap().unwrap();
    (read(&file.path()), signal)
}

#[test]
fn a_killed_process_leaves_what_ran_and_what_was_in_flight() {
    let (contents, signal) = recorded_by_child(|recorder| {
        storm(recorder, 1_000);
        let _in_flight = recorder.enqueue(&launch(5_000), &[]);
        // SAFETY: always allowed.
        unsafe { libc::raise(libc::SIGKILL) };
    });
    assert_eq!(signal, Some(libc::SIGKILL));
    assert_eq!(contents.commands.len(), 1_001);
    assert_eq!(
        contents.commands[1_000],
        (launch(5_000), Outcome::Unfinished)
    );
    assert!(!contents.header.has(Fact::Finished));
}

#[test]
fn a_file_size_limit_drops_and_counts_without_a_signal() {
    for limit in [512, 20_000] {
        let (contents, signal) = recorded_by_child(|recorder| {
            limit_files(Some(limit));
            storm(recorder, 5_000);
        });
        assert_eq!(signal, None);
        assert_eq!(contents.header.error, Some(libc::EFBIG));
        assert!(contents.header.dropped_commands > 0);
        assert_eq!(
            contents.commands.len() as u64 + contents.header.dropped_commands,
            5_000
        );
    }
}

#[test]
fn the_warning_raises_no_signal_when_stderr_is_over_the_limit_too() {
    let log = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&log, [b'.'; 1_000]).unwrap();
    let (_, signal) = recorded_by_child(|recorder| {
        let log = std::fs::File::options().append(true).open(&log).unwrap();
        // SAFETY: it replaces only the child's stderr.
        unsafe { libc::dup2(std::os::fd::AsRawFd::as_raw_fd(&log), libc::STDERR_FILENO) };
        limit_files(Some(512));
        storm(recorder, 10);
    });
    assert_eq!(signal, None);
}

#[test]
fn recording_goes_on_when_there_is_room_again() {
    let (contents, _) = recorded_by_child(|recorder| {
        for current in [Some(10_000), None] {
            limit_files(current);
            storm(recorder, 5_000);
        }
    });
    assert_eq!(contents.commands.last().unwrap().0.correlation, 5_000);
    assert_eq!(
        contents.commands.len() as u64 + contents.header.dropped_commands,
        10_000
    );
}

#[test]
fn a_program_may_close_every_descriptor_and_reuse_the_numbers() {
    let theirs = tempfile::NamedTempFile::new().unwrap();
    let (contents, _) = recorded_by_child(|recorder| {
        storm(recorder, 10);
        for descriptor in 3..256 {
            // SAFETY: the child never uses or drops anything that owned these.
            unsafe { libc::close(descriptor) };
        }
        let open = || {
            std::fs::File::options()
                .read(true)
                .write(true)
                .open(theirs.path())
                .unwrap()
        };
        let _reused = Vec::from_iter((3..256).map(|_| open()));
        storm(recorder, 5_000);
    });
    assert_eq!(contents.commands.len(), 5_010);
    assert_eq!(theirs.path().metadata().unwrap().len(), 0);
}

#[test]
fn a_file_that_took_our_name_is_left_alone() {
    let (folder, recorder) = recorder();
    let moved = folder.path().join("moved");
    std::fs::rename(recorder.path(), &moved).unwrap();
    std::fs::write(recorder.path(), "theirs").unwrap();
    storm(&recorder, 100);
    assert_eq!(std::fs::read(recorder.path()).unwrap(), b"theirs");
    assert_eq!(read(&moved).commands.len(), 100);
}

#[test]
fn a_forked_child_cannot_write_its_parents_file() {
    let (_folder, recorder) = recorder();
    let slot = recorder.enqueue(&launch(1), &[]);
    let before = std::fs::read(recorder.path()).unwrap();
    in_child(|| {
        slot.complete(DeviceTime(1), DeviceTime(2));
        storm(&recorder, 1_000);
        recorder.name(b"child");
        recorder.dropped(1);
        recorder.finish();
    });
    assert_eq!(std::fs::read(recorder.path()).unwrap(), before);
}

#[test]
fn a_second_recorder_with_the_same_pid_gets_its_own_file() {
    let (folder, first) = recorder();
    storm(&first, 3);
    let second = Recorder::create(folder.path()).unwrap();
    storm(&second, 5);
    assert_eq!(
        [first, second].map(|its| read(its.path()).commands.len()),
        [3, 5]
    );
}

#[test]
fn definitions_for_which_there_was_no_room_are_written_when_it_returns() {
    let name = [b'k'; 5_000];
    let (contents, _) = recorded_by_child(|recorder| {
        limit_files(Some(512));
        let mut command = launch(1);
        command.shape.name = recorder.name(&name);
        limit_files(None);
        recorder.completed(&command, &[], DeviceTime(1), DeviceTime(2));
    });
    let found = contents.definitions.name(contents.commands[0].0.shape.name);
    assert_eq!(found, Some(&name[..]));
    assert_eq!(contents.header.dropped_other, 0);
}
