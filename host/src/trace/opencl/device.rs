//! Devices, and how their clocks relate to the host's.

use super::api::{self, *};
use crate::session::{self, PerProcess};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use wavemeter_recording::plan::CPU_ARCH;
use wavemeter_recording::{self as recording, Clock, DeviceId, DeviceTime, HostTime};

/// This many first commands are all tried as clock pairs, since a cold runtime gives poor ones.
const FIRST_PAIRS: u32 = 16;
const PAIR_INTERVAL_NS: u64 = 500_000_000;
/// Two clocks drift apart by at most one part in this many.
const DRIFT: u64 = 2000;

static DEVICES: PerProcess<Mutex<Vec<&'static Device>>> = PerProcess::new();

pub fn forget() {
    DEVICES.forget();
}

pub struct Device {
    handle: usize,
    pub id: DeviceId,
    /// For activity records: the driver's node id of an AMD GPU, else the order of first use.
    pub number: i32,
    /// The device's clock minus the host's, wrapping.
    offset: AtomicU64,
    next_pair: AtomicU64,
    pairing: Mutex<Pairing>,
}

#[derive(Default)]
struct Pairing {
    tried: u32,
    last: HostTime,
}

impl Device {
    /// # Safety
    /// `handle` is a live device.
    pub unsafe fn get(handle: Handle) -> &'static Device {
        let mut devices = DEVICES.get_or_init(Mutex::default).lock();
        if let Some(device) = devices
            .iter()
            .find(|device| device.handle == handle as usize)
        {
            return device;
        }
        // SAFETY: the caller's promise.
        let description = unsafe { describe(handle) };
        let id = session::recorder().map(|recorder| recorder.device(&description));
        let device = Box::leak(Box::new(Device {
            handle: handle as usize,
            id: id.unwrap_or_default(),
            number: description.node.unwrap_or(devices.len() as u32) as i32,
            offset: AtomicU64::new(0),
            next_pair: AtomicU64::new(0),
            pairing: Mutex::default(),
        }));
        devices.push(device);
        // Its runtime has initialised by now, and registered its destructors.
        session::exit_before_runtimes();
        device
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
            if let Some(recorder) = session::recorder() {
                recorder.clock_pair(Clock::Device(self.id), queued, enqueued);
            }
        }
        pairing.tried = pairing.tried.saturating_add(1);
        if pairing.tried >= FIRST_PAIRS {
            self.next_pair.store(enqueued.0 + PAIR_INTERVAL_NS, Relaxed);
        }
    }
}

unsafe fn describe(device: Handle) -> recording::Device {
    let text = |name| {
        let mut buffer = Vec::new();
        // SAFETY: the device is alive.
        let text = unsafe { api::text(Functions::clGetDeviceInfo, device, name, &mut buffer) };
        text.unwrap_or_default().to_string_lossy().into_owned()
    };
    // SAFETY: the device is alive, and its type is a bit field.
    let kind = unsafe { api::info::<u64>(Functions::clGetDeviceInfo, device, CL_DEVICE_TYPE) };
    let is_cpu = kind.is_ok_and(|kind| kind & CL_DEVICE_TYPE_CPU != 0);
    // AMD's runtime gives the architecture as the name, and the product as the board's name.
    let board = Some(text(CL_DEVICE_BOARD_NAME_AMD)).filter(|name| !name.is_empty());
    recording::Device {
        name: board.unwrap_or_else(|| text(CL_DEVICE_NAME)),
        arch: if is_cpu {
            CPU_ARCH.into()
        } else {
            String::new()
        },
        // SAFETY: the device is alive.
        node: unsafe { crate::counting::amd::gpu_of_opencl_device(device) }
            .map(|gpu| gpu.hsa.node_id),
        properties: Vec::new(),
        vendor: text(CL_DEVICE_VENDOR),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clocks_pair_by_the_promptest_command_and_follow_drift() {
        const EPOCH: u64 = 1_800_000_000_000_000_000;
        const SECOND: u64 = 1_000_000_000;
        let device = Device {
            handle: 0,
            id: DeviceId(1),
            number: 0,
            offset: AtomicU64::new(0),
            next_pair: AtomicU64::new(0),
            pairing: Mutex::default(),
        };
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
