//! Turns errors and panics into values. A panic that reached cxx would abort the runtime's process.

use crate::bridge::ffi::Outcome;
use std::panic::{AssertUnwindSafe, catch_unwind};

const CL_OUT_OF_RESOURCES: i32 = -5;
const CL_INVALID_VALUE: i32 = -30;
const CL_INVALID_DEVICE: i32 = -33;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Counters(#[from] wavemeter_perfcounters::Error),
    #[error(transparent)]
    Subscribers(#[from] wavemeter_activity::Full),
    #[error("the callback is null")]
    NullCallback,
    #[error("{0:#x} is not the handle of one of ROCr's GPU agents")]
    UnknownAgent(u64),
    #[error("internal error, please report it: {0}")]
    Panic(String),
}

impl Failure {
    fn code(&self) -> i32 {
        match self {
            Self::Counters(error) => error.status(),
            Self::NullCallback => CL_INVALID_VALUE,
            Self::UnknownAgent(_) => CL_INVALID_DEVICE,
            Self::Subscribers(_) | Self::Panic(_) => CL_OUT_OF_RESOURCES,
        }
    }
}

/// For a function that reports how it went.
pub fn guard(body: impl FnOnce() -> Result<(), Failure>) -> Outcome {
    let result = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied());
        Err(Failure::Panic(text.unwrap_or("no message").to_owned()))
    });
    result.map_or_else(
        |failure| Outcome {
            code: failure.code(),
            message: failure.to_string(),
        },
        |()| Outcome::default(),
    )
}

/// For a function that cannot fail. The panic hook has printed the cause.
#[inline]
pub fn or_else<T>(fallback: T, body: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or(fallback)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status_with_its_message() {
        let number = 7;
        let outcome = guard(|| panic!("slot {number} is empty"));
        assert_eq!(outcome.code, CL_OUT_OF_RESOURCES);
        assert!(outcome.message.ends_with("slot 7 is empty"));
        assert!(guard(|| panic!("plain")).message.ends_with("plain"));
        assert_eq!(or_else(3, || panic!("lost")), 3);
    }
}
