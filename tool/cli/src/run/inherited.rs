//! What this process was started with, and the program must be started with too.
//!
//! Before `main`, Rust's runtime ignores SIGPIPE and fills closed standard streams with
//! `/dev/null`, so only a constructor can see how they were.

use libc::{SIGPIPE, SIGXFSZ, c_int, sighandler_t};
use std::ffi::{CStr, c_char};
use std::os::fd::AsRawFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// We ignore these, so that a closed pipe or a file size limit is an error that can be reported.
const IGNORED: [c_int; 2] = [SIGPIPE, SIGXFSZ];

struct Inherited {
    dispositions: [sighandler_t; 2],
    closed: [bool; 3],
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();
/// The arguments in the memory that `ps` and `pkill -f` read.
static ARGUMENTS: AtomicPtr<*mut c_char> = AtomicPtr::new(std::ptr::null_mut());

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn(c_int, *mut *mut c_char) = look;

extern "C" fn look(_: c_int, arguments: *mut *mut c_char) {
    ARGUMENTS.store(arguments, Relaxed);
    // SAFETY: neither call takes a pointer.
    INHERITED.get_or_init(|| unsafe {
        Inherited {
            dispositions: IGNORED.map(|signal| libc::signal(signal, libc::SIG_IGN)),
            closed: [0, 1, 2].map(|stream| libc::fcntl(stream, libc::F_GETFD) < 0),
        }
    });
}

/// For the child, between `fork` and `exec`.
pub fn restore() {
    let Some(inherited) = INHERITED.get() else {
        return;
    };
    // SAFETY: both are safe to call there, and the child is done with these descriptors.
    unsafe {
        for (signal, disposition) in IGNORED.into_iter().zip(inherited.dispositions) {
            libc::signal(signal, disposition);
        }
        for (stream, _) in (0..).zip(inherited.closed).filter(|(_, closed)| *closed) {
            libc::close(stream);
        }
    }
}

/// Gives up our own hold on the program's descriptors, but for standard error. When the program
/// closes one of them, the other end of its pipe must see that.
pub fn let_go_of_descriptors() {
    if let Ok(null) = std::fs::File::options()
        .read(true)
        .write(true)
        .open("/dev/null")
    {
        for stream in [libc::STDIN_FILENO, libc::STDOUT_FILENO] {
            // SAFETY: both stay open, so nothing that refers to them dangles.
            unsafe { libc::dup2(null.as_raw_fd(), stream) };
        }
    }
    // MPICH's launcher kills all ranks as soon as this one closes, and there is a summary to print.
    let mpi = std::env::var("PMI_FD")
        .ok()
        .and_then(|number| number.parse().ok());
    // SAFETY: it takes no pointer.
    let is_inherited = |descriptor| unsafe { libc::fcntl(descriptor, libc::F_GETFD) } == 0;
    close_all(|it| it > libc::STDERR_FILENO && Some(it) != mpi && is_inherited(it));
}

/// Closes the descriptors that `choose` picks, which nothing may use afterwards.
pub fn close_all(choose: impl Fn(c_int) -> bool) {
    let entries = std::fs::read_dir("/proc/self/fd")
        .into_iter()
        .flatten()
        .flatten();
    let open = Vec::from_iter(entries.filter_map(|it| it.file_name().to_str()?.parse().ok()));
    for descriptor in open.into_iter().filter(|it| choose(*it)) {
        // SAFETY: the caller is done with it.
        unsafe { libc::close(descriptor) };
    }
}

/// Shows this process as `title` and the last `kept` of its arguments. Those before are lost.
pub fn retitle(title: &CStr, kept: usize) {
    let own = std::env::args_os().len().saturating_sub(kept);
    let mut letters = title.to_bytes().iter().copied();
    // SAFETY: the C library gave the constructor that many strings, which are writable. This
    // process has one thread.
    unsafe {
        libc::prctl(libc::PR_SET_NAME, title.as_ptr());
        for &word in std::slice::from_raw_parts(ARGUMENTS.load(Relaxed), own) {
            let word = std::slice::from_raw_parts_mut(word.cast::<u8>(), libc::strlen(word));
            word.fill_with(|| letters.next().unwrap_or(b' '));
            letters = [].iter().copied();
        }
    }
}
