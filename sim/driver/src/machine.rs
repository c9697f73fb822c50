//! The GPUs of this process, and the one thread that runs all their queues.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, Once, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};
use std::{panic, ptr, slice};

use wavemeter_sim_model::Slot;
use wavemeter_sim_model::run::{self, Count, fault};

use crate::Errno;
use crate::aql::AqlQueue;
use crate::events::Events;
use crate::memory::Memory;
use crate::registers::Registers;
use crate::sdma::SdmaQueue;

pub const NANOSECONDS_PER_TICK: u64 = 10;
const DOORBELLS: usize = 1024;
/// What a doorbell holds until it is first rung.
const SILENT: u64 = u64::MAX;
/// Doorbells are plain memory, so they must be polled: without pause just after work was done,
/// then with naps that grow with the time spent idle.
const EAGER: Duration = Duration::from_micros(40);
const LONGEST_NAP: Duration = Duration::from_millis(2);

pub fn nanoseconds() -> u64 {
    let mut now = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `now` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// The GPU's clock.
pub fn ticks() -> u64 {
    nanoseconds() / NANOSECONDS_PER_TICK
}

/// All that the kernel would keep for this process.
pub struct Driver {
    pub events: Events,
    machine: Mutex<Machine>,
    /// Held while waiting for the machine, so that a busy GPU thread cannot starve ioctls.
    turnstile: Mutex<()>,
    gpu_thread: OnceLock<Thread>,
}

static DRIVER: AtomicPtr<Driver> = AtomicPtr::new(ptr::null_mut());

impl Driver {
    pub fn get() -> &'static Self {
        if DRIVER.load(Ordering::Acquire).is_null() {
            static HOOKS: Once = Once::new();
            HOOKS.call_once(|| {
                panic::set_hook(Box::new(|panic| fault(format_args!("the driver {panic}"))));
                // SAFETY: the handler only stores to an atomic.
                unsafe { libc::pthread_atfork(None, None, Some(forget_parent)) };
            });
            let new = Box::into_raw(Box::new(Self {
                events: Events::default(),
                machine: Mutex::new(Machine::new()),
                turnstile: Mutex::new(()),
                gpu_thread: OnceLock::new(),
            }));
            // Whoever loses this race leaves an unused driver behind.
            let _ =
                DRIVER.compare_exchange(ptr::null_mut(), new, Ordering::AcqRel, Ordering::Acquire);
        }
        // SAFETY: it is set now, and drivers are never freed.
        unsafe { &*DRIVER.load(Ordering::Acquire) }
    }

    pub fn machine(&self) -> MutexGuard<'_, Machine> {
        let _turn = self.turnstile.lock();
        self.machine.lock().expect("a panic ends the process")
    }

    /// Cuts the GPU thread's nap short, starting the thread if need be.
    pub fn wake_gpu(&'static self) {
        let thread = self.gpu_thread.get_or_init(|| {
            let builder = thread::Builder::new().name("simulated-gpu".into());
            let thread = without_signals(|| builder.spawn(|| self.run_gpu()));
            thread.expect("no thread for the GPU").thread().clone()
        });
        thread.unpark();
    }

    fn run_gpu(&self) {
        // SAFETY: only makes this thread's naps end on time.
        unsafe { libc::prctl(libc::PR_SET_TIMERSLACK, 1000u64) };
        let mut last_work = Instant::now();
        loop {
            let worked = self.machine().step(&self.events);
            if worked {
                last_work = Instant::now();
            } else if last_work.elapsed() < EAGER {
                thread::yield_now();
            } else {
                thread::park_timeout((last_work.elapsed() / 4).min(LONGEST_NAP));
            }
        }
    }
}

/// A forked child has no GPU thread, and may have inherited a held lock: it starts afresh.
extern "C" fn forget_parent() {
    DRIVER.store(ptr::null_mut(), Ordering::Release);
}

/// Threads started in `action` never receive the program's signals.
fn without_signals<T>(action: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: each set is written before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        let result = action();
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
        result
    }
}

/// The file to map in place of the device, if `offset` asks for a GPU's doorbells.
pub fn doorbell_fd(offset: u64) -> Option<c_int> {
    let machine = Driver::get().machine();
    let slot = (0..machine.gpu_count()).find(|&slot| offset == doorbell_offset(Slot(slot)))?;
    Some(machine.devices[slot].doorbell_fd)
}

fn doorbell_offset(slot: Slot) -> u64 {
    3 << 62 | u64::from(slot.gpu_id()) << 46
}

pub enum Ring {
    Aql(AqlQueue),
    Sdma(SdmaQueue),
}

struct Device {
    registers: Registers,
    /// We poll a mapping of our own, since the process may unmap its one with queues still alive.
    doorbells: &'static [AtomicU64],
    doorbell_fd: c_int,
}

impl Device {
    fn new(registers: Registers) -> Self {
        let size = DOORBELLS * size_of::<u64>();
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: maps a new file of that size, for good, and checks the result before use.
        unsafe {
            let fd = libc::memfd_create(c"doorbells".as_ptr(), libc::MFD_CLOEXEC);
            let sized = libc::ftruncate(fd, size as i64) == 0;
            let page = libc::mmap(ptr::null_mut(), size, protection, libc::MAP_SHARED, fd, 0);
            assert!(sized && page != libc::MAP_FAILED, "no memory for doorbells");
            Self {
                registers,
                doorbells: slice::from_raw_parts(page.cast(), DOORBELLS),
                doorbell_fd: fd,
            }
        }
    }
}

pub struct Machine {
    pub memory: Memory,
    devices: Vec<Device>,
    /// By id. Ids are even, since for gfx8 the process finds a doorbell at four times the id.
    queues: BTreeMap<u32, (Slot, Ring)>,
}

impl Machine {
    fn new() -> Self {
        let gpus = run::gpus().into_iter().enumerate();
        let devices = gpus.map(|(slot, gpu)| Device::new(Registers::new(gpu, Slot(slot))));
        Self {
            memory: Memory::default(),
            devices: devices.collect(),
            queues: BTreeMap::new(),
        }
    }

    pub fn gpu_count(&self) -> usize {
        self.devices.len()
    }

    pub fn registers(&mut self, slot: Slot) -> &mut Registers {
        &mut self.devices[slot.0].registers
    }

    pub fn slot_of(&self, gpu_id: u32) -> Result<Slot, Errno> {
        let mut slots = (0..self.gpu_count()).map(Slot);
        slots
            .find(|slot| slot.gpu_id() == gpu_id)
            .ok_or(libc::EINVAL)
    }

    /// Gives the queue's id and its doorbell's offset in the device.
    pub fn add_queue(&mut self, slot: Slot, ring: Ring) -> Result<(u32, u64), Errno> {
        let id = (0..2 * DOORBELLS as u32)
            .step_by(2)
            .find(|id| !self.queues.contains_key(id));
        let id = id.ok_or(libc::ENOMEM)?;
        self.devices[slot.0].doorbells[id as usize / 2].store(SILENT, Ordering::Release);
        self.queues.insert(id, (slot, ring));
        Count::LiveKfdQueues.add(1);
        let within_page = if run::gpus()[slot.0].takes_raw_pm4() {
            0
        } else {
            4 * id
        };
        Ok((id, doorbell_offset(slot) + u64::from(within_page)))
    }

    /// Work that is still in the queue is dropped, as on hardware.
    pub fn remove_queue(&mut self, id: u32) -> Result<(), Errno> {
        self.queues.remove(&id).ok_or(libc::EINVAL)?;
        Count::LiveKfdQueues.add(-1);
        Ok(())
    }

    /// Gives each queue one turn, and says whether any of them moved.
    fn step(&mut self, events: &Events) -> bool {
        let mut worked = false;
        for (&id, (slot, ring)) in &mut self.queues {
            let device = &mut self.devices[slot.0];
            let doorbell = device.doorbells[id as usize / 2].load(Ordering::Acquire);
            if doorbell == SILENT {
                continue;
            }
            let memory = self.memory.view(*slot);
            worked |= match ring {
                Ring::Aql(queue) => queue.step(doorbell, memory, events, &mut device.registers),
                Ring::Sdma(queue) => queue.step(doorbell, memory, events),
            };
        }
        worked
    }
}
