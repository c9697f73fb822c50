//! The program's calls to OpenCL and HIP.

use crate::abi::RawCall;
use crate::{Callback, Error, Host, Subscription};
use std::ffi::{CStr, c_void};

/// What a call's time is spent on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CallClass {
    Other = 0,
    /// Finding platforms and devices, and making contexts, queues and streams.
    Startup = 1,
    /// Compiling or loading code, also in a first launch.
    Build = 2,
    /// Allocating and freeing.
    Allocation = 3,
    Transfer = 4,
    Launch = 5,
    Wait = 6,
}

impl CallClass {
    pub const ALL: &[CallClass] = {
        use CallClass::*;
        &[Other, Startup, Build, Allocation, Transfer, Launch, Wait]
    };
}

/// A call that has returned.
pub struct Call<'a>(&'a RawCall);

impl<'a> Call<'a> {
    pub fn function(&self) -> &'a CStr {
        // SAFETY: wavemeter passes a C string that lives as long as the call's data.
        unsafe { CStr::from_ptr(self.0.function) }
    }

    pub fn class(&self) -> CallClass {
        let known = CallClass::ALL.get(self.0.call_class as usize);
        known.copied().unwrap_or(CallClass::Other)
    }
}

impl std::ops::Deref for Call<'_> {
    type Target = RawCall;

    fn deref(&self) -> &RawCall {
        self.0
    }
}

impl Host {
    /// Calls `receive` as each call of `classes` returns, on the thread that made it.
    pub fn on_calls<F>(self, classes: &[CallClass], receive: F) -> Result<Subscription, Error>
    where
        F: Fn(&Call<'_>) + Send + Sync + 'static,
    {
        unsafe extern "C" fn shell<F: Fn(&Call<'_>)>(user: *mut c_void, raw: *const RawCall) {
            // SAFETY: `user` is the callback made by `subscribe`; the data is valid for the call.
            let (callback, call) = unsafe { (&*user.cast::<Callback<F>>(), Call(&*raw)) };
            callback.run(|receive| receive(&call));
        }
        let mask = classes
            .iter()
            .fold(0, |mask, &class| mask | 1 << class as u32);
        // SAFETY: `shell` matches `user`, which outlives the subscription.
        self.subscribe(receive, |user| unsafe {
            (self.0.subscribe_calls)(mask, Some(shell::<F>), user)
        })
    }
}
