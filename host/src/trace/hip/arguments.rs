//! How a call's arguments lie in its trace data: `hip_api_data_t` of `hip_prof_str.h`.
//!
//! They are in order, but each pointer to a known type is followed by room for one such value.

#[cfg(doc)]
use super::api::Role;
use super::api::{CopyForm, Launch};
use std::ffi::{c_int, c_void};
use wavemeter_activity::Kind;
use wavemeter_recording::Geometry;

/// What a copy's arguments say about it.
#[derive(Clone, Copy)]
pub struct CopyRequest {
    /// `None` for `hipMemcpyDefault`.
    pub direction: Option<Kind>,
    pub bytes: u64,
}

/// The arguments of the call in progress.
#[derive(Clone, Copy)]
pub struct Arguments(*const c_void);

impl Arguments {
    /// # Safety
    /// `trace_data` has been filled in, and each method is used only for the role that it names.
    pub unsafe fn new(trace_data: *const c_void) -> Self {
        Arguments(trace_data.wrapping_byte_add(16))
    }

    fn read<T>(self) -> T {
        self.at(0)
    }

    fn at<T>(self, offset: usize) -> T {
        // SAFETY: the contract of `new`.
        unsafe { self.0.byte_add(offset).cast::<T>().read() }
    }

    /// For [`Role::Launch`].
    #[inline]
    pub fn function(self, form: Launch) -> *const c_void {
        match form {
            Launch::ConfiguredStub | Launch::ConfiguredModule => self.at(64),
            _ => self.read(),
        }
    }

    /// For [`Role::Launch`], once the runtime has accepted the arguments.
    #[inline]
    pub fn geometry(self, form: Launch) -> Geometry {
        let [grid, workgroup]: [[u32; 3]; 2] = match form {
            Launch::BareStub => return Geometry::default(),
            Launch::ConfiguredStub | Launch::ConfiguredModule => Arguments(self.read()).read(),
            _ => self.at(8),
        };
        let grid = std::array::from_fn(|axis| match form {
            Launch::ModuleInItems => u64::from(grid[axis]),
            _ => u64::from(grid[axis]) * u64::from(workgroup[axis]),
        });
        Geometry { grid, workgroup }
    }

    /// For [`Role::Copy`].
    pub fn copy(self, form: CopyForm) -> CopyRequest {
        #[repr(C)]
        struct Words<const N: usize>([u64; N], c_int);
        let direction = |kind, [to_device, to_host, within]: [Kind; 3]| match kind {
            1 => Some(to_device),
            2 => Some(to_host),
            3 | 1024 => Some(within),
            _ => None,
        };
        let (direction, bytes) = match form {
            CopyForm::Plain => {
                let Words([_, _, bytes], kind) = self.read();
                let kinds = [Kind::WRITE_BUFFER, Kind::READ_BUFFER, Kind::COPY_BUFFER];
                (direction(kind, kinds), bytes)
            }
            CopyForm::Directed(kind) => (Some(kind), self.read::<[u64; 3]>()[2]),
            CopyForm::Rect => {
                let Words([_, _, _, _, width, height], kind) = self.read();
                let kinds = [
                    Kind::WRITE_BUFFER_RECT,
                    Kind::READ_BUFFER_RECT,
                    Kind::COPY_BUFFER_RECT,
                ];
                (direction(kind, kinds), width.saturating_mul(height))
            }
        };
        CopyRequest { direction, bytes }
    }

    /// For [`Role::CreateStream`], after it has succeeded.
    pub fn created_stream(self) -> Option<usize> {
        // SAFETY: null, or where the program asked for the handle.
        unsafe { self.read::<*const usize>().as_ref().copied() }
    }

    /// For [`Role::DestroyStream`].
    pub fn stream(self) -> usize {
        self.read()
    }

    /// For [`Role::SetDevice`].
    pub fn device(self) -> c_int {
        self.read()
    }
}
