//! A perf event's descriptor, in a table of descriptors that belongs to the program.
//!
//! The program may close any descriptor and get its number again for a file of its own. So before
//! each use we ask for the event's id, which the kernel never gives out twice, and which only a perf
//! descriptor can answer with.

use perf_event_open_sys::{bindings, ioctls, perf_event_open};
use std::io;
use std::os::fd::RawFd;

/// Programs count on getting the lowest numbers, above all those of closed standard streams.
const LOWEST_NUMBERS: [RawFd; 2] = [512, 3];

pub(super) struct Descriptor {
    number: RawFd,
    id: u64,
}

/// An event's totals on one thread.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Readings {
    pub count: u64,
    /// For how long the thread has run, and for how much of that the event had a register.
    pub enabled_ns: u64,
    pub running_ns: u64,
}

fn id_of(number: RawFd) -> Option<u64> {
    let mut id = 0;
    // SAFETY: the request writes one u64, and is refused by every other kind of file.
    (unsafe { ioctls::ID(number, &mut id) } == 0).then_some(id)
}

impl Descriptor {
    /// `thread` is the kernel's id; 0 is the caller.
    pub fn open(kind: u32, config: u64, in_kernel_too: bool, thread: u32) -> io::Result<Self> {
        let times =
            bindings::PERF_FORMAT_TOTAL_TIME_ENABLED | bindings::PERF_FORMAT_TOTAL_TIME_RUNNING;
        let mut attributes = bindings::perf_event_attr::default();
        attributes.size = size_of_val(&attributes) as u32;
        attributes.type_ = kind;
        attributes.config = config;
        attributes.read_format = times.into();
        attributes.set_exclude_kernel((!in_kernel_too).into());
        attributes.set_exclude_hv(1);
        let (any_cpu, no_group, flags) = (-1, -1, bindings::PERF_FLAG_FD_CLOEXEC.into());
        // SAFETY: the attributes state their own size, and the descriptor that is closed is new.
        let number = unsafe {
            let low = perf_event_open(&mut attributes, thread as i32, any_cpu, no_group, flags);
            if low < 0 {
                return Err(io::Error::last_os_error());
            }
            let mut copies = LOWEST_NUMBERS
                .iter()
                .map(|&from| libc::fcntl(low, libc::F_DUPFD_CLOEXEC, from));
            let high = copies
                .find(|&number| number >= 0)
                .ok_or_else(io::Error::last_os_error);
            // Another thread may have taken the number with `dup2`.
            if id_of(low).is_some() {
                libc::close(low);
            }
            high?
        };
        let id = id_of(number).ok_or_else(io::Error::last_os_error)?;
        Ok(Self { number, id })
    }

    fn is_ours(&self) -> bool {
        id_of(self.number) == Some(self.id)
    }

    /// `None` if the program has closed the descriptor.
    pub fn read(&self) -> Option<Readings> {
        let mut words = [0u64; 3];
        let bytes = size_of_val(&words);
        // SAFETY: the buffer has that many bytes.
        let read = self
            .is_ours()
            .then(|| unsafe { libc::read(self.number, words.as_mut_ptr().cast(), bytes) });
        let [count, enabled_ns, running_ns] = words;
        (read == Some(bytes as isize)).then_some(Readings {
            count,
            enabled_ns,
            running_ns,
        })
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        if self.is_ours() {
            // SAFETY: the descriptor is still ours.
            unsafe { libc::close(self.number) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::Write;
    use std::os::fd::AsRawFd;

    #[test]
    fn a_number_that_the_program_has_taken_over_is_neither_read_nor_closed() {
        let (reader, mut writer) = io::pipe().unwrap();
        writer.write_all(&[7; 24]).unwrap();
        let descriptor = Descriptor {
            number: reader.as_raw_fd(),
            id: 1,
        };
        assert!(descriptor.read().is_none());
        drop((descriptor, writer));
        assert_eq!(io::read_to_string(reader).unwrap().len(), 24);
    }
}
