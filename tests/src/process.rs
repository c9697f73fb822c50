//! A started program, and what it leaves behind.

use crate::run::RECORDING;
use crate::{Folder, Report, Signal};
use parking_lot::Mutex;
use rustix::process::{self, Pid, WaitId, WaitIdOptions};
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, io};

/// Long enough for a loaded machine; only a hang should reach it.
pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(180);

/// Polls until `condition` holds, and fails the test if it never does.
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    let held = poll(Instant::now() + TIME_LIMIT, condition);
    assert!(held, "gave up waiting until {what}");
}

fn poll(deadline: Instant, mut condition: impl FnMut() -> bool) -> bool {
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(3));
    }
    true
}

/// Collects one output stream, so that the program never blocks on it.
struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn new(mut stream: impl Read + Send + 'static) -> Self {
        let bytes = Arc::<Mutex<Vec<u8>>>::default();
        let sink = Arc::clone(&bytes);
        let reader = thread::spawn(move || {
            let mut buffer = [0; 16 << 10];
            while let Ok(count @ 1..) = stream.read(&mut buffer) {
                sink.lock().extend_from_slice(&buffer[..count]);
            }
        });
        Self { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock()).into_owned()
    }
}

/// A program that leads a process group of its own. Dropping this ends the group.
pub struct Running {
    child: Child,
    command: String,
    deadline: Instant,
    folder: Folder,
    stdout: Capture,
    stderr: Capture,
}

impl Running {
    pub(crate) fn start(mut command: Command, folder: Folder, limit: Duration) -> Self {
        command.current_dir(folder.path()).process_group(0);
        command.stdin(Stdio::piped());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        // Ctrl-C on the tests does not reach the new group, so tie the program to this thread.
        let tie = || process::set_parent_process_death_signal(Some(Signal::KILL));
        // SAFETY: the closure makes two system calls and touches no memory or lock.
        unsafe {
            command.pre_exec(move || {
                // A shell ignores it for its background jobs, and the program would inherit that.
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                tie().map_err(io::Error::from)
            })
        };
        let mut child = command
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        Self {
            stdout: Capture::new(child.stdout.take().expect("piped above")),
            stderr: Capture::new(child.stderr.take().expect("piped above")),
            child,
            command: format!("{command:?}"),
            deadline: Instant::now() + limit,
            folder,
        }
    }

    /// The outermost process: `wavemeter-sim` or `wavemeter` where they wrap the program.
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    /// What the program has written to stdout so far.
    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    /// Blocks until `text` has appeared on stdout or stderr.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> &Self {
        let seen = || self.stdout.text().contains(text) || self.stderr.text().contains(text);
        poll(self.deadline, || seen() || self.is_over());
        assert!(seen(), "{text:?} never appeared: {self}");
        self
    }

    /// Writes to the program's stdin, which stays open until [`Running::finish`].
    pub fn send(&self, text: &str) {
        let mut stdin = self.child.stdin.as_ref().expect("open until the end");
        let sent = stdin.write_all(text.as_bytes());
        sent.unwrap_or_else(|error| panic!("cannot write to stdin ({error}): {self}"));
    }

    /// Signals the outermost process alone.
    pub fn signal(&self, signal: Signal) {
        process::kill_process(self.pid(), signal).expect("the child is not yet reaped");
    }

    /// Signals every process of the run, as a terminal or a job scheduler does.
    pub fn signal_group(&self, signal: Signal) {
        process::kill_process_group(self.pid(), signal).expect("the leader is not yet reaped");
    }

    /// Waits for the program, and for every descendant that still holds its output open.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        drop(self.child.stdin.take());
        let in_time = poll(self.deadline, || self.is_over());
        assert!(in_time, "ran past its time limit: {self}");
        Outcome {
            status: self.end().expect("the child can be waited for"),
            stdout: self.stdout.text(),
            stderr: self.stderr.text(),
            folder: self.folder.clone(),
            command: self.command.clone(),
        }
    }

    fn is_over(&self) -> bool {
        self.stdout.reader.is_finished()
            && self.stderr.reader.is_finished()
            && matches!(self.peek(), Ok(Some(_)))
    }

    /// Leaves the leader unreaped, so that the group's id cannot pass to a stranger.
    fn peek(&self) -> rustix::io::Result<Option<process::WaitIdStatus>> {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        process::waitid(WaitId::Pid(self.pid()), options)
    }

    fn end(&mut self) -> io::Result<ExitStatus> {
        if self.peek().is_ok() {
            process::kill_process_group(self.pid(), Signal::KILL)?;
        }
        self.child.wait()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.end();
    }
}

impl fmt::Display for Running {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        transcript(f, &self.command, &self.stdout.text(), &self.stderr.text())
    }
}

/// A finished run. It displays as the command with all its output, for failure messages.
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    pub folder: Folder,
    command: String,
}

impl Outcome {
    /// The JSON report of what [`crate::Run::profile`] recorded; its ledger balances.
    #[track_caller]
    pub fn report(&self) -> Report {
        self.folder.report(RECORDING)
    }

    #[track_caller]
    pub fn assert_code(&self, code: i32) -> &Self {
        assert!(self.status.code() == Some(code), "wanted {code}, {self}");
        self
    }

    #[track_caller]
    pub fn assert_stdout(&self, text: &str) -> &Self {
        assert!(self.stdout.contains(text), "stdout lacks {text:?}; {self}");
        self
    }

    #[track_caller]
    pub fn assert_stderr(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "stderr lacks {text:?}; {self}");
        self
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "ended with {}: ", self.status)?;
        transcript(f, &self.command, &self.stdout, &self.stderr)
    }
}

fn transcript(f: &mut fmt::Formatter, command: &str, stdout: &str, stderr: &str) -> fmt::Result {
    write!(f, "{command}\n--- stdout\n{stdout}\n--- stderr\n{stderr}")
}
