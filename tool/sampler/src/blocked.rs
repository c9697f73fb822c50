//! What `/proc` says of one thread: its accounts with the scheduler, and what it is blocked on.

use crate::State;
use crate::memory::Remote;
use crate::unwind::Registers;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use wavemeter_recording::cpython::Memory;

pub struct Task {
    pub pid: u32,
    pub thread: u32,
    /// Those of the files that are read at each look, since opening costs more than reading.
    kept: Vec<(&'static str, File)>,
}

/// Totals since the thread began. They are up to date whenever it is blocked.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Accounts {
    pub running_ns: u64,
    pub descheduled_ns: u64,
    /// How often it was given a core.
    pub turns: u64,
}

impl Accounts {
    pub fn since(self, earlier: Self) -> Self {
        Self {
            running_ns: self.running_ns.saturating_sub(earlier.running_ns),
            descheduled_ns: self.descheduled_ns.saturating_sub(earlier.descheduled_ns),
            turns: self.turns.saturating_sub(earlier.turns),
        }
    }
}

#[derive(PartialEq, Eq)]
pub enum Doing {
    /// It has a core, or is waiting for one.
    Running,
    /// The call's number and its arguments, or nothing for a page fault. Then the stack pointer and
    /// the instruction pointer. All of it is missing if we may not know.
    Blocked(Vec<u64>),
    Ended,
}

impl Task {
    pub fn new(pid: u32, thread: u32, keeps_files: bool) -> Self {
        let kept = Vec::new();
        let mut task = Self { pid, thread, kept };
        for name in ["schedstat", "syscall"].into_iter().filter(|_| keeps_files) {
            task.kept.extend(task.open(name).map(|file| (name, file)));
        }
        task
    }

    fn open(&self, name: &str) -> io::Result<File> {
        File::open(format!("/proc/{}/task/{}/{name}", self.pid, self.thread))
    }

    fn read(&self, name: &str) -> io::Result<String> {
        let mut bytes = [0; 512];
        let length = match self.kept.iter().find(|(its, _)| *its == name) {
            Some((_, file)) => file.read_at(&mut bytes, 0),
            None => self.open(name)?.read_at(&mut bytes, 0),
        };
        Ok(String::from_utf8_lossy(&bytes[..length?]).into())
    }

    /// `None` if the kernel keeps none.
    pub fn accounts(&self) -> Option<Accounts> {
        let text = self.read("schedstat").ok()?;
        let mut numbers = text.split_ascii_whitespace().map(|it| it.parse().ok());
        let accounts = Accounts {
            running_ns: numbers.next()??,
            descheduled_ns: numbers.next()??,
            turns: numbers.next()??,
        };
        (accounts.turns > 0).then_some(accounts)
    }

    /// The bytes that it has passed to calls that read or write.
    pub fn bytes_moved(&self) -> Option<u64> {
        let text = self.read("io").ok()?;
        let totals = text.lines().take(2);
        totals
            .map(|line| line.rsplit(' ').next()?.parse::<u64>().ok())
            .sum()
    }

    /// An error comes with what is known without the permission that it lacked.
    pub fn doing(&self) -> (Doing, Option<io::Error>) {
        match self.read("syscall") {
            Ok(text) if text.starts_with("running") => (Doing::Running, None),
            Ok(text) => {
                let numbers = text.split_ascii_whitespace().filter_map(|word| {
                    let hex = word
                        .strip_prefix("0x")
                        .map(|it| u64::from_str_radix(it, 16));
                    hex.unwrap_or_else(|| word.parse()).ok()
                });
                match Vec::from_iter(numbers) {
                    numbers if numbers.ends_with(&[0, 0]) => (Doing::Ended, None),
                    numbers => (Doing::Blocked(numbers), None),
                }
            }
            Err(error) => match self.letter() {
                None => (Doing::Ended, None),
                Some('R') => (Doing::Running, Some(error)),
                Some(_) => (Doing::Blocked(Vec::new()), Some(error)),
            },
        }
    }

    /// Its state as `ps` shows it. `None` once it has begun to exit, which also makes its files
    /// look forbidden.
    pub fn letter(&self) -> Option<char> {
        let stat = self.read("stat").ok()?;
        let mut fields = stat.rsplit_once(") ")?.1.split(' ');
        let letter = fields.next()?.chars().next()?;
        let has_memory = fields.nth(19)? != "0";
        (has_memory && !matches!(letter, 'Z' | 'X')).then_some(letter)
    }

    /// Sorts the call of [`Doing::Blocked`].
    pub fn state(&self, call: &[u64], memory: &mut Remote) -> State {
        use libc::*;
        let (number, first) = match *call {
            // Outside any call, it waits for a page or has been stopped.
            [_, _] if self.letter() == Some('D') => return State::File,
            [number, first, _, ..] => (number as c_long, first),
            _ => return State::Other,
        };
        #[allow(non_upper_case_globals)]
        match number {
            SYS_nanosleep | SYS_clock_nanosleep | SYS_pause => State::Sleep,
            SYS_select | SYS_pselect6 if first as c_int == 0 => State::Sleep,
            SYS_poll | SYS_ppoll if call[2] == 0 => State::Sleep,
            SYS_poll | SYS_ppoll => memory
                .half_word(first)
                .map_or(State::Other, |it| self.kind(it)),
            SYS_read | SYS_readv | SYS_pread64 | SYS_preadv | SYS_preadv2 | SYS_write
            | SYS_writev | SYS_pwrite64 | SYS_pwritev | SYS_pwritev2 | SYS_sendfile
            | SYS_splice | SYS_copy_file_range => self.kind(first as u32),
            SYS_open | SYS_openat | SYS_openat2 | SYS_close | SYS_stat | SYS_fstat | SYS_lstat
            | SYS_newfstatat | SYS_statx | SYS_access | SYS_getdents64 | SYS_fsync
            | SYS_fdatasync | SYS_msync | SYS_rename | SYS_unlink | SYS_mkdir | SYS_ftruncate
            | SYS_fallocate | SYS_io_getevents => State::File,
            SYS_accept | SYS_accept4 | SYS_connect | SYS_recvfrom | SYS_recvmsg | SYS_recvmmsg
            | SYS_sendto | SYS_sendmsg | SYS_sendmmsg => State::Socket,
            SYS_futex | SYS_futex_waitv | SYS_flock | SYS_fcntl | SYS_semop | SYS_semtimedop => {
                State::Lock
            }
            SYS_wait4 | SYS_waitid | SYS_vfork | SYS_clone | SYS_clone3 => State::Child,
            _ => State::Other,
        }
    }

    fn kind(&self, descriptor: u32) -> State {
        let target = std::fs::read_link(format!("/proc/{}/fd/{descriptor}", self.thread));
        match target.unwrap_or_default().as_os_str().as_encoded_bytes() {
            name if name.starts_with(b"pipe:") => State::Pipe,
            name if name.starts_with(b"socket:") => State::Socket,
            name if name.starts_with(b"/dev/") && !name.starts_with(b"/dev/shm/") => State::Other,
            [b'/', ..] => State::File,
            _ => State::Other,
        }
    }
}

/// Those of [`Doing::Blocked`].
pub fn registers(call: &[u64]) -> Option<Registers> {
    let [stack, instruction] = *call.last_chunk()?;
    Some(Registers {
        // It is past the system call, which may be the last instruction of its function.
        instruction: instruction.saturating_sub((call.len() > 2).into()),
        stack,
        frame: None,
    })
}
