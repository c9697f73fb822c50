//! Has the kernel copy a running thread's registers and the top of its stack, at intervals of its
//! CPU time.
//!
//! Each thread has an event of its own. One that children inherit would be needed for every core,
//! and copying all of those would slow the program's creation of threads.

use crate::unwind::Registers;
use crate::waits::Switches;
use memmap2::{MmapOptions, MmapRaw};
use perf_event_open_sys::{bindings as perf, ioctls, perf_event_open};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

const PAGE: usize = 4096;
/// Rings count as locked memory, of which a user has 8 MiB by default.
const RING: usize = 64 << 10;
const COPIED: u32 = 12 << 10;
/// The frame pointer, the stack pointer and the instruction pointer.
const REGISTERS: u64 = 0b111 << 6;

/// When the kernel takes samples.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Quiet,
    /// Like `Quiet`, and each sample wakes the sampler, at the price of further interrupts.
    Waking,
    /// Once, and that wakes the sampler.
    Single,
    /// Once, when the thread reaches this address, and that wakes the sampler. It takes one of the
    /// processor's breakpoints, and no signal.
    At(u64),
}

impl Mode {
    /// For each sample. One to wake the sampler or to stop the timer is half as long as the timer's.
    pub fn interrupts(self) -> f64 {
        if self == Self::Quiet { 1.0 } else { 1.5 }
    }

    pub fn is_once(self) -> bool {
        matches!(self, Self::Single | Self::At(_))
    }
}

pub struct Ring {
    event: OwnedFd,
    map: MmapRaw,
    pub period: u64,
    pub mode: Mode,
    /// As far as [`Self::take`] has seen. A ring for one sample has none.
    pub switches: Switches,
    pub sees_kernel: bool,
}

pub struct Snapshot {
    pub time: u64,
    pub registers: Registers,
    record: Vec<u8>,
    copied: usize,
}

/// A record's header, time, ABI, three registers and the size of its stack.
const HEAD_WORDS: usize = 7;

impl Snapshot {
    fn parse(record: Vec<u8>) -> Option<Self> {
        let words = record.as_chunks().0;
        let head: &[_; HEAD_WORDS] = words.first_chunk()?;
        let [header, time, abi, frame, stack, instruction, _] = head.map(u64::from_le_bytes);
        let is_sample = header as u32 == perf::PERF_RECORD_SAMPLE;
        (is_sample && abi == u64::from(perf::PERF_SAMPLE_REGS_ABI_64)).then_some(())?;
        Some(Self {
            time,
            registers: Registers {
                instruction,
                stack,
                frame: Some(frame),
            },
            copied: u64::from_le_bytes(*words.last()?) as usize,
            record,
        })
    }

    /// What lay on the stack, from its pointer up.
    pub fn stack(&self) -> &[u8] {
        (self.record[8 * HEAD_WORDS..].get(..self.copied)).unwrap_or_default()
    }
}

impl Ring {
    /// `least_period` applies to an ordinary user, who gets no sample while the thread is in the
    /// kernel. Even a timer for one sample goes on interrupting it there.
    pub fn open(thread: u32, period: u64, least_period: u64, mode: Mode) -> io::Result<Self> {
        if *IS_DEADLY {
            return Err(io::Error::from_raw_os_error(libc::EPERM));
        }
        let with = |period, in_kernel| {
            open(thread, period, mode, in_kernel).map(|it| (it, period, in_kernel))
        };
        let (event, period, sees_kernel) =
            with(period, true).or_else(|_| with(period.max(least_period), false))?;
        let size = if mode.is_once() { RING / 2 } else { RING };
        let map = MmapOptions::new().len(PAGE + size).map_raw(&event);
        let map = map.map_err(|_| io::ErrorKind::OutOfMemory)?;
        let ring = Self {
            event,
            map,
            period,
            mode,
            switches: Switches::default(),
            sees_kernel,
        };
        ring.start().map(|()| ring)
    }

    fn start(&self) -> io::Result<()> {
        // SAFETY: neither request takes a pointer.
        let status = unsafe {
            match self.mode.is_once() {
                true => ioctls::REFRESH(self.descriptor(), 1),
                false => ioctls::ENABLE(self.descriptor(), 0),
            }
        };
        match status {
            ..0 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    /// How often a timer for one sample has interrupted the thread in vain.
    pub fn misses(&self) -> u64 {
        let mut ns = [0; 8];
        if !self.sees_kernel {
            _ = rustix::io::read(&self.event, &mut ns);
        }
        (u64::from_ne_bytes(ns) / self.period).saturating_sub(1)
    }

    pub fn descriptor(&self) -> RawFd {
        self.event.as_raw_fd()
    }

    pub fn set_period(&mut self, period: u64) {
        // SAFETY: this request takes the address of the period.
        if unsafe { ioctls::PERIOD(self.descriptor(), (&raw const period).addr() as _) } == 0 {
            self.period = period;
        }
    }

    /// The samples that have come since the last call.
    pub fn take(&mut self) -> Vec<Snapshot> {
        let control = self.map.as_mut_ptr().cast::<perf::perf_event_mmap_page>();
        // SAFETY: the first page has this layout. The kernel writes nothing between the tail and
        // the head, and each read is kept within the ring.
        unsafe {
            let head = AtomicU64::from_ptr(&raw mut (*control).data_head).load(Ordering::Acquire);
            let tail = AtomicU64::from_ptr(&raw mut (*control).data_tail);
            let (ring, size) = (self.map.as_ptr().add(PAGE), self.map.len() - PAGE);
            let copy = |from: u64, length: usize| {
                let start = from as usize % size;
                let first = length.min(size - start);
                let part = |start, length| std::slice::from_raw_parts(ring.add(start), length);
                [part(start, first), part(0, length - first)].concat()
            };
            let (mut at, mut snapshots) = (tail.load(Ordering::Relaxed), Vec::new());
            while at < head {
                let header = copy(at, 8);
                let length = u16::from_le_bytes([header[6], header[7]]).max(8);
                let flags = u32::from(u16::from_le_bytes([header[4], header[5]]));
                let record = copy(at, length.into());
                match (u32::from(header[0]), record.last_chunk()) {
                    (perf::PERF_RECORD_SWITCH, Some(time)) => {
                        let time = u64::from_le_bytes(*time);
                        let is_ready = flags & perf::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT != 0;
                        match flags & perf::PERF_RECORD_MISC_SWITCH_OUT {
                            0 => self.switches.arrive(time),
                            _ => self.switches.leave(time, is_ready),
                        }
                    }
                    (perf::PERF_RECORD_LOST, _) => self.switches.lose(),
                    _ => snapshots.extend(Snapshot::parse(record)),
                }
                at += u64::from(length);
            }
            tail.store(head, Ordering::Release);
            snapshots
        }
    }
}

/// How long a sample interrupts a thread on this machine. The caller is sampled a few times, and
/// finds the gaps in its own time. 0 if perf_event is refused.
pub fn interrupt_ns() -> u64 {
    const PERIOD: u64 = 100_000;
    const SAMPLES: usize = 5;
    let Ok(_ring) = Ring::open(0, PERIOD, PERIOD, Mode::Quiet) else {
        return 0;
    };
    let (mut longest, mut spent, mut before) = ([0; SAMPLES], 0, crate::now());
    while spent < SAMPLES as u64 * PERIOD + PERIOD / 2 {
        let now = crate::now();
        let gap = (now - std::mem::replace(&mut before, now)).min(PERIOD);
        spent += gap;
        if gap > longest[0] {
            longest[0] = gap;
            longest.sort_unstable();
        }
    }
    // Others' work may have made some of the gaps, and one sample may be missing.
    longest[1]
}

fn open(thread: u32, period: u64, mode: Mode, in_kernel_too: bool) -> io::Result<OwnedFd> {
    let mut event = perf::perf_event_attr::default();
    event.size = size_of_val(&event) as u32;
    event.type_ = perf::PERF_TYPE_SOFTWARE;
    event.config = perf::PERF_COUNT_SW_CPU_CLOCK.into();
    if let Mode::At(address) = mode {
        (event.type_, event.config) = (perf::PERF_TYPE_BREAKPOINT, 0);
        event.bp_type = perf::HW_BREAKPOINT_X;
        event.bp_addr = address;
        event.bp_len = size_of::<libc::c_long>() as u64;
    }
    event.sample_period = period;
    event.sample_type =
        (perf::PERF_SAMPLE_TIME | perf::PERF_SAMPLE_REGS_USER | perf::PERF_SAMPLE_STACK_USER)
            .into();
    event.sample_regs_user = REGISTERS;
    event.sample_stack_user = COPIED;
    // The same field counts bytes if there is a watermark.
    let wakes = mode != Mode::Quiet;
    event.wakeup_events = if wakes { 1 } else { RING as u32 };
    event.set_watermark((!wakes).into());
    event.set_context_switch((!mode.is_once()).into());
    event.set_sample_id_all(1);
    event.clockid = libc::CLOCK_MONOTONIC;
    event.set_use_clockid(1);
    event.set_disabled(1);
    event.set_exclude_kernel((!in_kernel_too).into());
    event.set_exclude_hv(1);
    let (any_core, no_group, flags) = (-1, -1, perf::PERF_FLAG_FD_CLOEXEC.into());
    // SAFETY: the attributes state their own size, and the descriptor is new.
    unsafe {
        match perf_event_open(&mut event, thread as i32, any_core, no_group, flags) {
            ..0 => Err(io::Error::last_os_error()),
            number => Ok(OwnedFd::from_raw_fd(number)),
        }
    }
}

/// Whether a seccomp filter answers `perf_event_open` by killing the caller, as systemd's do. A
/// child finds out.
static IS_DEADLY: LazyLock<bool> = LazyLock::new(|| {
    // SAFETY: the child makes only system calls. It signals nobody when it ends, so that only this
    // wait can see it.
    unsafe {
        if libc::prctl(libc::PR_GET_SECCOMP) == 0 {
            return false;
        }
        let child = libc::syscall(libc::SYS_clone, 0, 0, 0, 0, 0) as libc::pid_t;
        if child == 0 {
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
            libc::syscall(libc::SYS_perf_event_open, 0, 0, -1, -1, 0);
            libc::syscall(libc::SYS_exit, 0);
        }
        let mut status = -1;
        child < 0 || libc::waitpid(child, &mut status, libc::__WALL) != child || status != 0
    }
});
