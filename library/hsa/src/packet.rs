//! AQL packets as plain values.

use crate::sys::{self, hsa_kernel_dispatch_packet_t, hsa_signal_t};
use std::mem::transmute;

const BARRIER_BIT: u32 = 1 << sys::HSA_PACKET_HEADER_BARRIER;
const SYSTEM_FENCES: u32 = sys::HSA_FENCE_SCOPE_SYSTEM
    << sys::HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE
    | sys::HSA_FENCE_SCOPE_SYSTEM << sys::HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE;
const FIRST_DEPENDENCY: usize = 1;
const COMPLETION: usize = 7;

/// One queue slot. Whoever copies it into a ring publishes its first 32 bits last, and whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Packet(pub [u64; 8]);

/// What one packet of the program becomes. gfx8 needs the most room: three slots a stream.
pub type Packets = arrayvec::ArrayVec<Packet, 16>;

/// What a dispatch packet of either kind says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelLaunch {
    pub kernel_object: u64,
    /// In work-items.
    pub grid: [u64; 3],
    pub workgroup: [u32; 3],
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
    /// A barrier that waits for the same signal as the kernel, if it waits for one.
    pub dependency: Option<Packet>,
}

impl Packet {
    /// A barrier-AND that waits for nothing and fences nothing.
    pub fn no_op() -> Self {
        let mut packet = Self::default();
        packet.0[0] = sys::HSA_PACKET_TYPE_BARRIER_AND.into();
        packet
    }

    /// A barrier-AND that waits for all earlier packets of its queue and makes their writes visible.
    pub fn barrier() -> Self {
        let mut packet = Self::default();
        packet.0[0] = (sys::HSA_PACKET_TYPE_BARRIER_AND | BARRIER_BIT | SYSTEM_FENCES).into();
        packet
    }

    /// A barrier that holds its queue until `gate` is zero.
    pub fn wait_for(gate: hsa_signal_t) -> Self {
        let mut packet = Self::barrier();
        packet.0[FIRST_DEPENDENCY] = gate.handle;
        packet
    }

    /// Completes what aqlprofile leaves open in its packets, and keeps the format field intact.
    pub fn from_pm4(mut pm4: sys::hsa_ext_amd_aql_pm4_packet_t) -> Self {
        pm4.header = (sys::HSA_PACKET_TYPE_VENDOR_SPECIFIC | BARRIER_BIT) as u16;
        pm4.completion_signal = hsa_signal_t::default();
        // SAFETY: both are 64 bytes of plain integers without padding.
        unsafe { transmute(pm4) }
    }

    /// The packet starts only when all earlier ones of its queue have completed.
    pub fn in_order(mut self) -> Self {
        self.0[0] |= u64::from(BARRIER_BIT);
        self
    }

    /// The packet decrements `signal` when it completes.
    pub fn completing(mut self, signal: hsa_signal_t) -> Self {
        self.0[COMPLETION] = signal.handle;
        self
    }

    /// Its handle is zero if there is none.
    pub fn completion_signal(&self) -> hsa_signal_t {
        hsa_signal_t {
            handle: self.0[COMPLETION],
        }
    }

    pub(crate) fn is_barrier(&self) -> bool {
        u32::from(self.0[0] as u8) == sys::HSA_PACKET_TYPE_BARRIER_AND
    }

    pub fn as_dispatch(&self) -> Option<hsa_kernel_dispatch_packet_t> {
        let is_dispatch = u32::from(self.0[0] as u8) == sys::HSA_PACKET_TYPE_KERNEL_DISPATCH;
        // SAFETY: any 64 bytes are a valid value of that type.
        is_dispatch.then(|| unsafe { transmute(*self) })
    }

    /// The kernel that the packet launches, as HSA's dispatch packet or as AMD's extended one.
    pub fn as_launch(&self) -> Option<KernelLaunch> {
        // SAFETY: any 64 bytes are a valid value of that type.
        let fields: sys::ExtendedDispatch = unsafe { transmute(*self) };
        // These fields have the same places in both kinds.
        let launch = |grid, dependency| KernelLaunch {
            kernel_object: fields.kernel_object,
            grid,
            workgroup: fields.workgroup.map(u32::from),
            lds_bytes: fields.group_segment_size,
            scratch_bytes: fields.private_segment_size,
            dependency,
        };
        if let Some(plain) = self.as_dispatch() {
            let grid = [plain.grid_size_x, plain.grid_size_y, plain.grid_size_z];
            return Some(launch(grid.map(u64::from), None));
        }
        let is_vendors = u32::from(fields.header as u8) == sys::HSA_PACKET_TYPE_VENDOR_SPECIFIC;
        (is_vendors && fields.format == sys::ExtendedDispatch::FORMAT).then(|| {
            let clusters = [
                fields.clusters_x,
                fields.clusters_y.into(),
                fields.clusters_z.into(),
            ];
            let items = |axis: usize| {
                let groups = u64::from(clusters[axis]) * u64::from(fields.cluster_size[axis]);
                groups * u64::from(fields.workgroup[axis])
            };
            let awaited = Some(fields.dependency).filter(|signal| signal.handle != 0);
            launch([0, 1, 2].map(items), awaited.map(Self::wait_for))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_barrier_has_its_signals_where_the_header_says() {
        let signal = |handle| hsa_signal_t { handle };
        let packet = Packet::wait_for(signal(5)).completing(signal(9));
        // SAFETY: any 64 bytes are a valid value of that type.
        let barrier: sys::hsa_barrier_and_packet_t = unsafe { transmute(packet) };
        assert_eq!(barrier.header, 0x1503);
        assert_eq!(barrier.dep_signal.map(|s| s.handle), [5, 0, 0, 0, 0]);
        assert_eq!(barrier.completion_signal.handle, 9);
        assert!(packet.as_dispatch().is_none());
    }

    #[test]
    fn an_extended_dispatch_is_a_launch_and_other_vendor_packets_are_not() {
        let vendor = |format: u64| {
            let sizes = [format << 16 | 32 << 32 | 2 << 48, 1 | 5 << 32];
            let clusters = 7 | 9 << 16 | 2 << 32 | 3 << 40 | 4 << 48;
            Packet([
                sizes[0],
                sizes[1],
                clusters,
                96 | 4096 << 32,
                0x7000,
                0,
                55,
                66,
            ])
        };
        let expected = KernelLaunch {
            kernel_object: 0x7000,
            grid: [5 * 2 * 32, 7 * 3 * 2, 9 * 4],
            workgroup: [32, 2, 1],
            lds_bytes: 4096,
            scratch_bytes: 96,
            dependency: Some(Packet::wait_for(hsa_signal_t { handle: 55 })),
        };
        assert_eq!(vendor(3).as_launch(), Some(expected));
        assert_eq!([1, 2].map(|format| vendor(format).as_launch()), [None; 2]);
    }

    #[test]
    fn a_pm4_packet_keeps_its_format_and_gains_the_barrier_bit() {
        let mut pm4 = sys::hsa_ext_amd_aql_pm4_packet_t::default();
        (pm4.header, pm4.pm4_command[0], pm4.completion_signal.handle) = (0xffff, 1, 77);
        let packet = Packet::from_pm4(pm4);
        assert_eq!(
            (packet.0[0] as u32, packet.completion_signal().handle),
            (0x1_0100, 0)
        );
    }
}
