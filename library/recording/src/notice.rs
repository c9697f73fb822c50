//! What a process tells the `wavemeter run` that started it, apart from its recording.
//!
//! A process that cannot write a file, such as another user's, can still send a datagram to an
//! abstract socket. And the launcher's stderr is known to be one, unlike the program's. Anyone can
//! see the socket's name, so each datagram begins with a key that only the program's processes know.

use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

const LONGEST: usize = 4096;
/// So that a flood of datagrams without the key cannot keep the launcher from its other work.
const MOST_IGNORED: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq)]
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
        let parts = launcher.to_str().and_then(|it| it.split_once('/'));
        let (name, key) = parts.ok_or(io::ErrorKind::InvalidInput)?;
        let address = SocketAddr::from_abstract_name(name)?;
        socket
            .send_to_addr(format!("{key}{tag}{text}").as_bytes(), &address)
            .map(drop)
    }
}

/// The launcher's end.
pub struct Inbox {
    socket: UnixDatagram,
    key: String,
    name: String,
}

impl Inbox {
    pub fn new() -> io::Result<Self> {
        let mut random = [[0; 8]; 2];
        std::fs::File::open("/dev/urandom")?.read_exact(random.as_flattened_mut())?;
        let [name, key] = random.map(|bytes| format!("{:016x}", u64::from_le_bytes(bytes)));
        let name = format!("wavemeter-{name}");
        let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        socket.set_nonblocking(true)?;
        let name = format!("{name}/{key}");
        Ok(Self { socket, key, name })
    }

    /// The value for [`crate::variables::LAUNCHER`].
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The next notice that has arrived.
    pub fn take(&self) -> Option<Notice> {
        let mut room = [0; LONGEST];
        (0..MOST_IGNORED)
            .map_while(|_| {
                let length = self.socket.recv(&mut room).ok()?;
                Some(self.parse(&room[..length]))
            })
            .flatten()
            .next()
    }

    fn parse(&self, datagram: &[u8]) -> Option<Notice> {
        let (tag, text) = datagram.strip_prefix(self.key.as_bytes())?.split_first()?;
        let text = String::from_utf8_lossy(text).into();
        Some(match tag {
            b'W' => Notice::Warning(text),
            _ => Notice::Missing(text),
        })
    }
}

#[test]
fn a_notice_without_the_key_is_ignored() {
    let inbox = Inbox::new().unwrap();
    let (socket, _) = inbox.name().split_once('/').unwrap();
    let notice = |text: &str| Notice::Missing(text.into());
    let guessed = format!("{socket}/0000000000000000");
    notice("a stranger's").send(guessed.as_ref()).unwrap();
    notice("ours").send(inbox.name().as_ref()).unwrap();
    assert_eq!([inbox.take(), inbox.take()], [Some(notice("ours")), None]);
}
