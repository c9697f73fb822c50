//! What a process tells the `wavemeter run` that started it, apart from its recording.
//!
//! A process that cannot write a file, such as another user's, can still send a datagram to an
//! abstract socket. And the launcher's stderr is known to be one, unlike the program's.

use std::ffi::OsStr;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

const LONGEST: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// A warning that is in the recording too.
    Warning(String),
    /// Why the run lacks something. No recording can say it.
    Missing(String),
}

impl Notice {
    /// Sends it to `launcher`, the value of [`crate::variables::LAUNCHER`]. It never waits.
    pub fn send(&self, launcher: &OsStr) -> io::Result<()> {
        let (tag, text) = match self {
            Self::Warning(text) => ('W', text),
            Self::Missing(text) => ('M', text),
        };
        let _uncancelled = wavemeter_locks::Uncancelled::begin();
        let socket = UnixDatagram::unbound()?;
        socket.set_nonblocking(true)?;
        let address = SocketAddr::from_abstract_name(launcher.as_bytes())?;
        socket
            .send_to_addr(format!("{tag}{text}").as_bytes(), &address)
            .map(drop)
    }
}

/// The launcher's end.
pub struct Inbox {
    socket: UnixDatagram,
    name: String,
}

impl Inbox {
    pub fn new() -> io::Result<Self> {
        let name = format!("wavemeter-{}-{:x}", std::process::id(), crate::unix_ns());
        let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, name })
    }

    /// The value for [`crate::variables::LAUNCHER`].
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The next notice that has arrived.
    pub fn take(&self) -> Option<Notice> {
        let mut room = [0; LONGEST];
        let length = self.socket.recv(&mut room).ok()?;
        let (tag, text) = room[..length].split_first()?;
        let text = String::from_utf8_lossy(text).into();
        Some(match tag {
            b'W' => Notice::Warning(text),
            _ => Notice::Missing(text),
        })
    }
}
