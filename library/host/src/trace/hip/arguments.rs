//! How a call's arguments lie in its trace data: `hip_api_data_t` of `hip_prof_str.h`.
//!
//! They are in order, but each pointer to a known type is followed by room for one such value.

#[cfg(doc)]
use super::api::Role;
use super::api::{Allocation, CopyForm, Launch};
use std::ffi::{c_char, c_int, c_void};
use wavemeter_activity::{Kind, byte_count};
use wavemeter_recording::{DeviceId, Geometry};

/// What a copy's arguments say about it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CopyRequest {
    /// `None` for `hipMemcpyDefault`.
    pub direction: Option<Kind>,
    pub bytes: Option<u64>,
    /// The source and the destination, if they are two devices.
    pub ends: [DeviceId; 2],
}

/// One end of a copy.
#[derive(Clone, Copy)]
pub enum End {
    Address(usize),
    /// A symbol or an array, or memory of the device with that ordinal.
    Device(Option<c_int>),
}

/// The arguments of the call in progress, or a structure that one of them points to.
#[derive(Clone, Copy)]
pub struct Arguments(*const c_void);

impl Arguments {
    /// # Safety
    /// `trace_data` has been filled in. Each method is used only for the role that it names and,
    /// where it says "accepted", only once the runtime has made a command or reported success.
    pub unsafe fn new(trace_data: *const c_void) -> Self {
        Arguments(trace_data.wrapping_byte_add(16))
    }

    /// # Safety
    /// As for [`Self::new`], of a structure that the runtime has filled in.
    pub unsafe fn of_structure(start: *const c_void) -> Self {
        Arguments(start)
    }

    /// The arguments from that offset on, where a graph's function has those of a stream's.
    pub fn skip(self, offset: usize) -> Self {
        Arguments(self.0.wrapping_byte_add(offset))
    }

    /// A handle or an address.
    pub fn word(self, offset: usize) -> usize {
        self.at(offset)
    }

    /// An ordinal, a type or a set of flags.
    pub fn integer(self, offset: usize) -> c_int {
        self.at(offset)
    }

    fn at<T>(self, offset: usize) -> T {
        // SAFETY: the contract of `new`.
        unsafe { self.0.byte_add(offset).cast::<T>().read() }
    }

    pub fn follow(self, offset: usize) -> Self {
        Arguments(self.at(offset))
    }

    /// For [`Role::Launch`].
    #[inline]
    pub fn function(self, form: Launch) -> *const c_void {
        match form {
            Launch::ConfiguredStub | Launch::ConfiguredModule => self.at(64),
            _ => self.at(0),
        }
    }

    /// For an accepted [`Role::Launch`]: its sizes, and the bytes of shared memory that it adds.
    #[inline(always)]
    pub fn sizes(self, form: Launch) -> (Geometry, u32) {
        let ([grid, workgroup], shared): ([[u32; 3]; 2], _) = match form {
            Launch::BareStub => return Default::default(),
            Launch::Stub | Launch::StubWithEvents => (self.at(8), self.at(48)),
            Launch::Module | Launch::ModuleInItems => (self.at(8), self.at(32)),
            Launch::ConfiguredStub | Launch::ConfiguredModule => self.follow(0).configuration(),
        };
        let grid = std::array::from_fn(|axis| match form {
            Launch::ModuleInItems => u64::from(grid[axis]),
            _ => u64::from(grid[axis]) * u64::from(workgroup[axis]),
        });
        (Geometry { grid, workgroup }, shared)
    }

    /// For an accepted [`Role::Launch`].
    #[inline]
    pub fn stream(self, form: Launch) -> usize {
        match form {
            Launch::BareStub => 0,
            Launch::Stub | Launch::StubWithEvents => self.at(56),
            Launch::Module | Launch::ModuleInItems => self.at(40),
            Launch::ConfiguredStub | Launch::ConfiguredModule => self.follow(0).at(32),
        }
    }

    /// For [`Role::Launch`]: the events with which the program times the kernel, or zeros.
    #[inline(always)]
    pub fn events(self, form: Launch) -> [usize; 2] {
        match form {
            Launch::StubWithEvents => self.at(64),
            Launch::ModuleInItems => self.at(80),
            _ => [0; 2],
        }
    }

    fn configuration(self) -> ([[u32; 3]; 2], u32) {
        (self.at(0), self.at(24))
    }

    /// Of a `hipKernelNodeParams`: the function, its sizes, and the bytes of shared memory.
    pub fn kernel_node(self) -> (*const c_void, Geometry, u32) {
        let (workgroup, blocks): ([u32; 3], [u32; 3]) = (self.at(0), self.at(32));
        let grid = std::array::from_fn(|axis| u64::from(blocks[axis]) * u64::from(workgroup[axis]));
        (self.at(24), Geometry { grid, workgroup }, self.at(56))
    }

    /// Of a `hipMemsetParams`.
    pub fn fill_bytes(self) -> u64 {
        byte_count([self.at(40), self.at(16), 1], self.at::<u32>(8).into())
    }

    /// Of a `hipMemAllocNodeParams`: the address, the size and the device's ordinal.
    pub fn graph_allocation(self) -> (usize, u64, c_int) {
        (self.at(112), self.at(104), self.at(12))
    }

    /// For an accepted [`Role::Copy`]: the request of its command number `index`, with the
    /// destination and the source.
    pub fn copy(self, form: CopyForm, index: usize) -> (CopyRequest, [End; 2]) {
        let [to_device, to_host, within] = form.kinds();
        let named = |kind: c_int| match kind {
            1 => Some(to_device),
            2 => Some(to_host),
            3 | 1024 => Some(within),
            _ => None,
        };
        let address = |offset| End::Address(self.at(offset));
        let (direction, bytes, ends) = match form {
            CopyForm::Plain => (named(self.at(24)), self.at(16), [0, 8].map(address)),
            CopyForm::Directed(kind) => (Some(kind), self.at(16), [0, 8].map(address)),
            CopyForm::Rect => {
                let bytes = byte_count([self.at(32), 1, 1], self.at(40));
                (named(self.at(48)), bytes, [0, 16].map(address))
            }
            CopyForm::ToSymbol => (
                named(self.at(32)),
                self.at(16),
                [End::Device(None), address(8)],
            ),
            CopyForm::FromSymbol => (
                named(self.at(32)),
                self.at(16),
                [address(0), End::Device(None)],
            ),
            CopyForm::Peer => {
                let ends = [8, 24].map(|offset| End::Device(Some(self.at(offset))));
                (Some(within), self.at(32), ends)
            }
            CopyForm::Box => {
                let it = self.follow(0);
                let ends = [64, 0].map(|side| match it.word(side) {
                    0 => End::Address(it.at(side + 32)),
                    _ => End::Device(None),
                });
                // With an array, the width is in its elements, whose size we are not told.
                let is_in_bytes = [it.word(0), it.word(64)] == [0; 2];
                let bytes = byte_count(it.at(128), 1) * u64::from(is_in_bytes);
                (named(it.at(152)), bytes, ends)
            }
            CopyForm::Batch if index < self.word(48) => {
                let entry = |list| self.follow(list).word(8 * index);
                (
                    None,
                    entry(32) as u64,
                    [0, 16].map(|list| End::Address(entry(list))),
                )
            }
            CopyForm::Batch => (None, 0, [End::Device(None); 2]),
        };
        let request = CopyRequest {
            direction,
            bytes: Some(bytes).filter(|bytes| *bytes != 0),
            ..CopyRequest::default()
        };
        (request, ends)
    }

    /// For an accepted [`Role::Allocate`]: the address or handle, and the size.
    pub fn allocation(self, form: Allocation) -> (usize, u64) {
        let of_channels = || {
            self.follow(16)
                .at::<[u32; 4]>(0)
                .map(u64::from)
                .iter()
                .sum::<u64>()
                / 8
        };
        let extent = |from: Self, dimensions: usize| -> [u64; 3] {
            std::array::from_fn(|axis| {
                if axis < dimensions {
                    from.at(8 * axis)
                } else {
                    1
                }
            })
        };
        // The format and the number of channels follow the extent.
        let described = |dimensions: usize| {
            let [format, channels]: [u32; 2] = self.follow(16).at(8 * dimensions);
            let bytes = match format {
                0x01 | 0x08 => 1,
                0x02 | 0x09 | 0x10 => 2,
                _ => 4,
            };
            (
                extent(self.follow(16), dimensions),
                bytes * u64::from(channels),
            )
        };
        let in_levels = |(extent, element): ([u64; 3], u64), levels: u32| {
            let level = |level: u32| byte_count(extent.map(|side| (side >> level).max(1)), element);
            (0..levels.clamp(1, u64::BITS)).map(level).sum()
        };
        let bytes = match form {
            Allocation::Registered => return (self.at(0), self.at(8)),
            Allocation::Bytes | Allocation::Physical => self.at(16),
            Allocation::Pitched2D => byte_count([self.follow(16).at(0), self.at(40), 1], 1),
            Allocation::Pitched3D => {
                byte_count([self.follow(0).at(8), self.at(48), self.at(56)], 1)
            }
            Allocation::Array(dimensions) => {
                in_levels((extent(self.skip(48), dimensions), of_channels()), 1)
            }
            Allocation::Mipmapped => in_levels((self.at(48), of_channels()), self.at(72)),
            Allocation::DescribedArray(dimensions) => in_levels(described(dimensions), 1),
            Allocation::DescribedMipmapped => in_levels(described(3), self.at(64)),
        };
        (self.created(), bytes)
    }

    /// For an accepted call whose first argument is where it puts a handle.
    pub fn created(self) -> usize {
        // A few calls report an error without storing it, and may seem to have accepted null.
        let place = Some(self.follow(0)).filter(|place| !place.0.is_null());
        place.map_or(0, |place| place.at(0))
    }

    /// What the call is about: the address that is freed, the event, the graph.
    pub fn first(self) -> usize {
        self.at(0)
    }

    /// What a handle is made from: the image of [`Role::LoadImage`], the module of
    /// [`Role::FindFunction`], or the stub or kernel of [`Role::AliasFunction`].
    pub fn source(self) -> *const c_void {
        self.at(16)
    }

    /// For [`Role::LoadFile`].
    pub fn path(self) -> *mut c_char {
        self.at(16)
    }

    /// For [`Role::FindFunction`].
    pub fn function_name(self) -> *mut c_char {
        self.at(24)
    }
}

impl CopyForm {
    /// The kinds of a copy to the device, to the host, and within the device.
    pub fn kinds(self) -> [Kind; 3] {
        match self {
            CopyForm::Rect | CopyForm::Box => [
                Kind::WRITE_BUFFER_RECT,
                Kind::READ_BUFFER_RECT,
                Kind::COPY_BUFFER_RECT,
            ],
            _ => [Kind::WRITE_BUFFER, Kind::READ_BUFFER, Kind::COPY_BUFFER],
        }
    }
}
