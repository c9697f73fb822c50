//! ROCclr's `activity_prof`: what a finished command looks like to a tool, and how it gets there.
//!
//! - [`Record`] is the 64-byte `HIP_OPS` record, so callbacks written for HIP work unchanged.
//! - The runtime's single callback slot becomes a [`Hub`] of up to [`CAPACITY`] subscribers.
//!   Publishing takes no lock and allocates nothing; unsubscribing waits for calls in flight.
//! - Whoever owns the commands flattens each into a [`Command`]. Which records it yields is decided
//!   here, once, for the embedded and the attached engine alike.
//! - There is no global hub and no link-time registration, because this crate is also linked
//!   statically into runtimes. A [`Hub`] is `const`-constructible: put it in a `static`.

mod command;
pub mod correlation;
mod fanout;
mod hub;
mod kind;
mod record;
mod slot;
mod sync;

pub use command::{Command, Detail, TaskKernel, byte_count};
pub use fanout::{CAPACITY, Fanout, Full, Subscription, Unsubscribed};
pub use hub::{Hub, Subscriber, TracerCallback};
pub use kind::{Direction, Kind, Op};
pub use record::{DOMAIN_HIP_API, DOMAIN_HIP_OPS, DOMAIN_ROCTX, RawRecord, Record};
