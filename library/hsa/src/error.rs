//! What can go wrong between us and ROCr.

use crate::sys;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("{call} failed with HSA status {status:#x}{}", status_meaning(*.status))]
    Call { call: &'static str, status: u32 },
    #[error("AMD's HSA runtime is not usable in this process: {0}")]
    Load(String),
    #[error("the HSA runtime has shut down")]
    Closed,
    #[error(
        "this HSA runtime's {table} table has version {major} and {bytes} bytes, which wavemeter \
         does not know; use ROCm 5.2 to 10.0, or a newer wavemeter"
    )]
    UnknownTable {
        table: &'static str,
        major: u32,
        bytes: u32,
    },
    #[error("the HSA runtime offers no {0} memory pool that the GPU can use")]
    NoPool(&'static str),
}

fn status_meaning(status: u32) -> &'static str {
    match status {
        sys::HSA_STATUS_ERROR_OUT_OF_RESOURCES => " (out of memory or other resources)",
        sys::HSA_STATUS_ERROR_NOT_INITIALIZED => " (HSA is not initialised)",
        _ => "",
    }
}

pub(crate) fn check(call: &'static str, status: sys::hsa_status_t) -> Result<()> {
    match status {
        sys::HSA_STATUS_SUCCESS => Ok(()),
        status => Err(Error::Call { call, status }),
    }
}

/// Calls an HSA function of a [`crate::Runtime`], and names it if it fails.
macro_rules! call {
    ($runtime:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $runtime.api().and_then(|api| {
            $crate::error::check(stringify!($function), api.$function($($argument),*))
        })
    };
}
pub(crate) use call;
