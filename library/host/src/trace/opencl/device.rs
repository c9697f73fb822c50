//! Devices, and how their clocks relate to the host's.

use super::Tracer;
use crate::session::{self, Session};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wavemeter_locks::{Mutex, rank};
use wavemeter_opencl::Device;
use wavemeter_opencl::sys::*;
use wavemeter_recording::plan::CPU_ARCH;
use wavemeter_recording::{self as recording, Clock, DeviceId, DeviceTime, HostTime};

/// This many first commands are all tried as clock pairs, since a cold runtime gives poor ones.
const FIRST_PAIRS: u32 = 16;
const PAIR_INTERVAL_NS: u64 = 500_000_000;
/// Two clocks drift apart by at most one part in this many.
const DRIFT: u64 = 2000;

/// What timing a launch adds to it, as `cargo xtask bench storm` measures. Other GPUs are taken
/// to be as costly as NVIDIA's.
const CPU_TIMING_COST_NS: u64 = 1_000;
const GPU_TIMING_COST_NS: u64 = 9_000;
const NVIDIA: u32 = 0x10DE;

/// By handle, which is 0 once it means another device.
pub type Devices = Mutex<rank::OpenClDevices, Vec<(usize, &'static KnownDevice)>>;

pub struct KnownDevice {
    session: &'static Session,
    pub id: DeviceId,
    /// For activity records: the driver's node id of an AMD GPU, else the order of first use.
    pub number: i32,
    pub is_cpu: bool,
    is_part: bool,
    pub timing_cost_ns: u64,
    /// The device's clock minus the host's, wrapping.
    offset: AtomicU64,
    next_pair: AtomicU64,
    pairing: Mutex<rank::ClockPairing, Pairing>,
}

#[derive(Default)]
struct Pairing {
    tried: u32,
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
                id: id.unwrap_or_default(),
                number,
                is_part,
                ..KnownDevice::new(self.session, device.is_cpu())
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
        Box::leak(Box::new(Self::new(Session::with_variables(&[]), false)))
    }

    fn new(session: &'static Session, is_cpu: bool) -> Self {
        Self {
            session,
            id: DeviceId::default(),
            number: 0,
            is_cpu,
            is_part: false,
            timing_cost_ns: if is_cpu {
                CPU_TIMING_COST_NS
            } else {
                GPU_TIMING_COST_NS
            },
            offset: AtomicU64::new(0),
            next_pair: AtomicU64::new(0),
            pairing: Mutex::default(),
        }
    }

    pub fn to_host(&self, time: DeviceTime) -> HostTime {
        HostTime(time.0.wrapping_sub(self.offset.load(Relaxed)))
    }

    /// Now and then, pairs the clocks by a command that was `enqueued` by ours and `queued` by the
    /// device's. Few runtimes have `clGetDeviceAndHostTimer`, and all have this.
    #[inline]
    pub fn pair_clocks(&self, enqueued: HostTime, queued: impl FnOnce() -> Option<DeviceTime>) {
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
        pairing.tried = pairing.tried.saturating_add(1);
        if pairing.tried >= FIRST_PAIRS {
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
    let cost = device.is_cpu().then_some(CPU_TIMING_COST_NS);
    [
        ("compute_units", narrow(CL_DEVICE_MAX_COMPUTE_UNITS)),
        ("wave_front_size", wave),
        ("max_work_group_size", wide(CL_DEVICE_MAX_WORK_GROUP_SIZE)),
        ("local_memory_bytes", wide(CL_DEVICE_LOCAL_MEM_SIZE)),
        ("global_memory_bytes", wide(CL_DEVICE_GLOBAL_MEM_SIZE)),
        (
            "timing_cost_ns",
            cost.or(is_nvidias.then_some(GPU_TIMING_COST_NS)),
        ),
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
    }
}
