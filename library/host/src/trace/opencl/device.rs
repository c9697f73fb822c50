//! Devices, and how their clocks relate to the host's.

use super::Tracer;
use crate::session::times::{Window, suspended_ns};
use crate::session::{self, CostMeter, Session};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use wavemeter_locks::{Mutex, rank};
use wavemeter_opencl::Device;
use wavemeter_opencl::sys::*;
use wavemeter_recording::plan::CPU_ARCH;
use wavemeter_recording::{self as recording, Clock, DeviceId, DeviceTime, HostTime};

/// So many commands in a row are tried as clock pairs, since a slow call gives a poor one.
const PAIRS_IN_A_ROW: u64 = 16;
const PAIR_INTERVAL_NS: u64 = 500_000_000;
/// Two clocks drift apart by at most one part in this many.
const DRIFT: u64 = 2000;

/// No clock reads so little. A runtime that has none numbers a command's stages instead.
const EARLIEST_READING: u64 = 16;
const NVIDIA: u32 = 0x10DE;

/// Whose runtime drives a device.
#[derive(Clone, Copy, PartialEq)]
pub enum Vendor {
    Amd,
    Nvidia,
    Other,
}

impl Vendor {
    /// Whether a queue's profiling can be turned off for the commands that are not timed.
    pub fn can_stop_profiling(self) -> bool {
        self != Self::Other
    }
}

/// By handle, which is 0 once it means another device.
pub type Devices = Mutex<rank::OpenClDevices, Vec<(usize, &'static KnownDevice)>>;

pub struct KnownDevice {
    session: &'static Session,
    pub id: DeviceId,
    /// For activity records: the driver's node id of an AMD GPU, else the order of first use.
    pub number: i32,
    pub is_cpu: bool,
    is_part: bool,
    pub vendor: Vendor,
    handle: usize,
    name: String,
    pub meter: &'static CostMeter,
    /// For the probe: the commands that have been read, whether the program asked for the event of
    /// the latest that was timed, and how often it has run.
    pub collected: AtomicU64,
    pub gives_events: AtomicBool,
    pub probes: AtomicU32,
    /// What had to be taken off the times of the latest command, wrapping.
    correction: AtomicU64,
    /// The device's clock minus the host's, wrapping.
    offset: AtomicU64,
    next_pair: AtomicU64,
    pairing: Mutex<rank::ClockPairing, Pairing>,
}

#[derive(Default)]
struct Pairing {
    tried: u64,
    last: HostTime,
}

impl Tracer {
    pub(super) fn device(&self, device: Device<'_>) -> &'static KnownDevice {
        let find = |devices: &[(usize, &'static KnownDevice)]| {
            let found = devices.iter().find(|(handle, _)| *handle == device.id());
            found.map(|(_, known)| *known)
        };
        if let Some(known) = find(&self.devices.lock()) {
            return known;
        }
        let mut description = describe(self.session, device);
        let is_part = device.parent().is_ok_and(|parent| !parent.is_null());
        // Its runtime has initialised by now, and registered its destructors.
        session::exit_before_runtimes();
        let recorder = self.session.recorder();
        let mut devices = self.devices.lock();
        find(&devices).unwrap_or_else(|| {
            if is_part {
                // A runtime gives all parts of a device its name.
                let parts = devices.iter().filter(|(_, known)| known.is_part).count();
                description.name += &format!(" (sub-device {parts})");
            }
            let id = recorder.map(|recorder| recorder.device(&description));
            let number = description.node.unwrap_or(devices.len() as u32) as i32;
            let known = KnownDevice {
                number,
                is_part,
                is_cpu: device.is_cpu(),
                vendor: match device.platform().and_then(|it| it.name()).as_deref() {
                    Ok("AMD Accelerated Parallel Processing") => Vendor::Amd,
                    Ok("NVIDIA CUDA") => Vendor::Nvidia,
                    _ => Vendor::Other,
                },
                handle: device.id(),
                name: description.name,
                ..KnownDevice::new(self.session, id.unwrap_or_default())
            };
            let known = &*Box::leak(Box::new(known));
            devices.push((device.id(), known));
            known
        })
    }

    pub(super) fn forget_devices(&self, reused: &[Device<'_>]) {
        for (handle, _) in self.devices.lock().iter_mut() {
            if reused.iter().any(|device| device.id() == *handle) {
                *handle = 0;
            }
        }
    }
}

impl KnownDevice {
    #[cfg(test)]
    pub fn for_test() -> &'static Self {
        Box::leak(Box::new(Self::new(
            Session::with_variables(&[]),
            DeviceId(1),
        )))
    }

    fn new(session: &'static Session, id: DeviceId) -> Self {
        Self {
            session,
            id,
            number: 0,
            is_cpu: false,
            is_part: false,
            vendor: Vendor::Other,
            handle: 0,
            name: String::new(),
            meter: session.cost_meter(id),
            collected: AtomicU64::new(0),
            gives_events: AtomicBool::new(false),
            probes: AtomicU32::new(0),
            correction: AtomicU64::new(0),
            offset: AtomicU64::new(0),
            next_pair: AtomicU64::new(0),
            pairing: Mutex::default(),
        }
    }

    pub fn to_host(&self, time: DeviceTime) -> HostTime {
        HostTime(time.0.wrapping_sub(self.offset.load(Relaxed)))
    }

    /// For as long as one of its queues or events lives.
    pub fn handle(&self) -> Device<'_> {
        // SAFETY: callers have a queue or an event of this device.
        unsafe { Device::from_id(self.handle) }
    }

    /// A command's times, on the clock that the device is paired by. `None` if no reading of them
    /// lies in the window, whose end `seen` this may move on.
    #[inline]
    pub fn check(
        &self,
        times: [u64; 2],
        enqueued: HostTime,
        seen: &mut HostTime,
        queued: impl Fn() -> Option<DeviceTime>,
    ) -> Option<[DeviceTime; 2]> {
        if times[1] < EARLIEST_READING {
            return self.unknown("its OpenCL runtime has no clock for it");
        }
        self.pair_clocks(enqueued, || {
            queued()
                .filter(|it| it.0 != 0)
                .or(Some(DeviceTime(times[0])))
        });
        let window = Window {
            enqueued,
            seen: *seen,
        };
        let usual = self.corrected(times, self.correction.load(Relaxed), window);
        usual.or_else(|| {
            *seen = HostTime::now();
            self.correct(
                times,
                Window {
                    enqueued,
                    seen: *seen,
                },
                queued(),
            )
        })
    }

    #[inline]
    fn corrected(&self, times: [u64; 2], by: u64, window: Window) -> Option<[DeviceTime; 2]> {
        let times = times.map(|time| DeviceTime(time.wrapping_sub(by)));
        window
            .holds(times.map(|time| self.to_host(time)))
            .then_some(times)
    }

    /// AMD's runtime queues a command by the host's clock, and runs it by one that goes on while the
    /// machine is suspended. Any runtime's clock may also have been set since it was paired.
    #[cold]
    fn correct(
        &self,
        times: [u64; 2],
        window: Window,
        queued: Option<DeviceTime>,
    ) -> Option<[DeviceTime; 2]> {
        let step = queued.map(|queued| self.to_host(queued).0.wrapping_sub(window.enqueued.0));
        let candidates = [self.correction.load(Relaxed), 0, suspended_ns()];
        let found = candidates.into_iter().chain(step).find_map(|by| {
            let corrected = self.corrected(times, by, window);
            corrected.inspect(|_| self.correction.store(by, Relaxed))
        });
        found.or_else(|| {
            self.unknown(
                "by its runtime's times, some ran before their call or after they had ended",
            )
        })
    }

    #[cold]
    fn unknown<T>(&self, cause: &str) -> Option<T> {
        self.session.warn_times_unknown(&self.name, cause);
        None
    }

    /// Now and then, pairs the clocks by a command that was `enqueued` by ours and `queued` by the
    /// device's. Few runtimes have `clGetDeviceAndHostTimer`, and all have this.
    #[inline]
    fn pair_clocks(&self, enqueued: HostTime, queued: impl FnOnce() -> Option<DeviceTime>) {
        if enqueued.0 >= self.next_pair.load(Relaxed)
            && let Some(queued) = queued().filter(|queued| queued.0 != 0)
        {
            self.offer_pair(enqueued, queued);
        }
    }

    /// The device's reading is always the later one, so the smallest offset is the truest. A larger
    /// one is believed only as far as drift explains it.
    #[cold]
    fn offer_pair(&self, enqueued: HostTime, queued: DeviceTime) {
        let Some(mut pairing) = self.pairing.try_lock() else {
            return;
        };
        let offset = queued.0.wrapping_sub(enqueued.0);
        let growth = offset.wrapping_sub(self.offset.load(Relaxed)) as i64;
        let drift = enqueued.0.saturating_sub(pairing.last.0) / DRIFT;
        if pairing.tried == 0 || growth < drift as i64 {
            pairing.last = enqueued;
            self.offset.store(offset, Relaxed);
            if let Some(recorder) = self.session.recorder() {
                recorder.clock_pair(Clock::Device(self.id), queued, enqueued);
            }
        }
        pairing.tried += 1;
        if pairing.tried.is_multiple_of(PAIRS_IN_A_ROW) {
            self.next_pair.store(enqueued.0 + PAIR_INTERVAL_NS, Relaxed);
        }
    }
}

fn describe(session: &'static Session, device: Device<'_>) -> recording::Device {
    // AMD's runtime gives the architecture as the name, and the product as the board's name.
    let board = device.text(CL_DEVICE_BOARD_NAME_AMD).ok();
    let board = board.filter(|name| !name.is_empty());
    let mut record = recording::Device {
        name: board.or_else(|| device.name().ok()).unwrap_or_default(),
        arch: if device.is_cpu() { CPU_ARCH } else { "" }.into(),
        node: None,
        properties: Vec::new(),
        vendor: device.vendor().unwrap_or_default(),
    };
    for observer in Session::observers() {
        observer.describe(session, device, &mut record);
    }
    // The kernel driver's own description of an AMD GPU has these, and more.
    if record.node.is_none() {
        for (name, value) in properties(device) {
            if let Some(value) = value.filter(|value| *value > 0 && record.property(name).is_none())
            {
                record.properties.push((name.into(), value));
            }
        }
    }
    record
}

fn properties(device: Device<'_>) -> [(&'static str, Option<u64>); 6] {
    let narrow = |name| device.info::<u32>(name).ok().map(u64::from);
    let wide = |name| device.info::<u64>(name).ok();
    let is_nvidias = device.vendor_id() == Ok(NVIDIA);
    let wave = match is_nvidias {
        true => narrow(CL_DEVICE_WARP_SIZE_NV),
        false => narrow(CL_DEVICE_WAVEFRONT_WIDTH_AMD),
    };
    let wave = wave.or_else(|| wide(CL_DEVICE_PREFERRED_WORK_GROUP_SIZE_MULTIPLE));
    let capability = || {
        let major = is_nvidias.then(|| narrow(CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV))??;
        Some(10 * major + narrow(CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV)?)
    };
    [
        ("compute_capability", capability()),
        ("compute_units", narrow(CL_DEVICE_MAX_COMPUTE_UNITS)),
        ("wave_front_size", wave),
        ("max_work_group_size", wide(CL_DEVICE_MAX_WORK_GROUP_SIZE)),
        ("local_memory_bytes", wide(CL_DEVICE_LOCAL_MEM_SIZE)),
        ("global_memory_bytes", wide(CL_DEVICE_GLOBAL_MEM_SIZE)),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clocks_pair_by_the_promptest_command_and_follow_drift() {
        const EPOCH: u64 = 1_800_000_000_000_000_000;
        const SECOND: u64 = 1_000_000_000;
        let device = KnownDevice::for_test();
        let error_after = |host: u64, late: u64| {
            device.pair_clocks(HostTime(host), || Some(DeviceTime(EPOCH + host + late)));
            host - device.to_host(DeviceTime(EPOCH + host)).0
        };
        assert_eq!(error_after(SECOND, 5_000_000), 5_000_000);
        assert_eq!(error_after(SECOND + 10_000, 700), 700);
        // A thread that was descheduled on its way into the runtime, then a clock that runs fast.
        assert_eq!(error_after(2 * SECOND, 9_000_000), 700);
        assert_eq!(error_after(3 * SECOND, 100_700), 100_700);
        // Long after the start, one slow call among prompt ones does not set the clock.
        for n in 4..PAIRS_IN_A_ROW {
            assert_eq!(error_after(3 * SECOND + n, 100_700), 100_700);
        }
        assert_eq!(error_after(3 * SECOND + 1000, 0), 100_700);
        assert_eq!(error_after(4 * SECOND, 170_000), 170_000);
        assert_eq!(error_after(4 * SECOND + 200_000, 100_700), 100_700);
    }

    #[test]
    fn times_are_corrected_after_a_step_of_the_clock_and_unknown_if_they_cannot_be() {
        const STEP: u64 = 3_600_000_000_000;
        let (device, host) = (KnownDevice::for_test(), HostTime::now().0 - 1_000_000);
        let check = |queued: u64, times: [u64; 2]| {
            let queued = || Some(DeviceTime(queued));
            let times = device.check(times, HostTime(host), &mut HostTime::now(), queued);
            times.map(|times| times.map(|time| device.to_host(time).0 - host))
        };
        assert_eq!(check(1000, [1010, 1050]), Some([10, 50]));
        assert_eq!(check(STEP, [STEP + 20, STEP + 60]), Some([20, 60]));
        assert_eq!(check(STEP, [STEP + 20, 2 * STEP]), None);
        assert_eq!(check(0, [2, 3]), None);
    }
}
