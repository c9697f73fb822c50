//! The on-disk format, its writer and its reader.

pub mod plan;
