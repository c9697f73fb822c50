//! What this process was started with, and the program must be started with too.
//!
//! Before `main`, Rust's runtime ignores SIGPIPE and fills closed standard streams with
//! `/dev/null`, so only a constructor can see how they were.

use libc::{SIGPIPE, SIGXFSZ, c_int, sighandler_t};
use std::os::fd::AsRawFd;
use std::sync::OnceLock;

/// We ignore these, so that a closed pipe or a file size limit is an error that can be reported.
const IGNORED: [c_int; 2] = [SIGPIPE, SIGXFSZ];

struct Inherited {
    dispositions: [sighandler_t; 2],
    closed: [bool; 3],
}

static INHERITED: OnceLock<Inherited> = OnceLock::new();

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = look;

extern "C" fn look() {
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

/// Gives up our own hold on standard input and output. When the program closes one of them, the
/// other end of its pipe must see that.
pub fn let_go_of_streams() {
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
}
