//! How a call's arguments lie in its trace data: `hip_api_data_t` of `hip_prof_str.h`.
//!
//! They are in order, but each pointer to a known type is followed by room for one such value.

#[cfg(doc)]
use super::api::Role;
use super::api::{Allocation, CopyForm, Launch};
use std::ffi::{c_char, c_int, c_void};
use wavemeter_activity::{Kind, byte_count};
use wavemeter_recording::Geometry;

/// What a copy's arguments say about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CopyRequest {
    /// `None` for `hipMemcpyDefault`.
    pub direction: Option<Kind>,
    pub bytes: u64,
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

    fn at<T>(self, offset: usize) -> T {
        // SAFETY: the contract of `new`.
        unsafe { self.0.byte_add(offset).cast::<T>().read() }
    }

    fn follow(self, offset: usize) -> Self {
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

    /// For [`Role::Launch`]: whether the program has asked for the kernel's times itself.
    pub fn has_events(self, form: Launch) -> bool {
        match form {
            Launch::StubWithEvents => self.at::<[usize; 2]>(64) != [0; 2],
            Launch::ModuleInItems => self.at::<[usize; 2]>(80) != [0; 2],
            _ => false,
        }
    }

    fn configuration(self) -> ([[u32; 3]; 2], u32) {
        (self.at(0), self.at(24))
    }

    /// For an accepted [`Role::AddKernelNode`].
    pub fn node_function(self) -> *const c_void {
        self.follow(48).at(24)
    }

    /// For [`Role::Copy`]: the request, and the addresses of the destination and the source.
    pub fn copy(self, form: CopyForm) -> (CopyRequest, [usize; 2]) {
        let named = |offset| {
            let [to_device, to_host, within] = form.kinds();
            match self.at::<c_int>(offset) {
                1 => Some(to_device),
                2 => Some(to_host),
                3 | 1024 => Some(within),
                _ => None,
            }
        };
        let (direction, bytes, source) = match form {
            CopyForm::Plain => (named(24), self.at(16), self.at(8)),
            CopyForm::Directed(kind) => (Some(kind), self.at(16), self.at(8)),
            CopyForm::Rect => (
                named(48),
                byte_count([self.at(32), 1, 1], self.at(40)),
                self.at(16),
            ),
        };
        (CopyRequest { direction, bytes }, [self.at(0), source])
    }

    /// For an accepted [`Role::Allocate`]: the address or handle, and the size.
    pub fn allocation(self, form: Allocation) -> (usize, u64) {
        let bytes = match form {
            Allocation::Registered => return (self.at(0), self.at(8)),
            Allocation::Bytes => self.at(16),
            Allocation::Pitched2D => byte_count([self.follow(16).at(0), self.at(40), 1], 1),
            Allocation::Pitched3D => {
                byte_count([self.follow(0).at(8), self.at(48), self.at(56)], 1)
            }
            Allocation::Array(dimensions) => {
                let channel_bits: [u32; 4] = self.follow(16).at(0);
                let extent = std::array::from_fn(|axis| match axis < dimensions {
                    true => self.at(48 + 8 * axis),
                    false => 1,
                });
                byte_count(extent, channel_bits.map(u64::from).iter().sum::<u64>() / 8)
            }
        };
        (self.created(), bytes)
    }

    /// For an accepted call whose first argument is where it puts a handle.
    pub fn created(self) -> usize {
        // A few calls report an error without storing it, and may seem to have accepted null.
        let place = Some(self.follow(0)).filter(|place| !place.0.is_null());
        place.map_or(0, |place| place.at(0))
    }

    /// For [`Role::DestroyStream`] and [`Role::Free`].
    pub fn destroyed(self) -> usize {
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

    /// For [`Role::SetDevice`].
    pub fn device(self) -> c_int {
        self.at(0)
    }
}

impl CopyForm {
    /// The kinds of a copy to the device, to the host, and within the device.
    pub fn kinds(self) -> [Kind; 3] {
        match self {
            CopyForm::Rect => [
                Kind::WRITE_BUFFER_RECT,
                Kind::READ_BUFFER_RECT,
                Kind::COPY_BUFFER_RECT,
            ],
            _ => [Kind::WRITE_BUFFER, Kind::READ_BUFFER, Kind::COPY_BUFFER],
        }
    }
}
