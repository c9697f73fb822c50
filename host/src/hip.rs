//! HIP tracing.

pub fn attach() {}

pub fn flush() {}
