//! Safe HSA, as far as a profiler needs it.
//!
//! We never start or stop ROCr: a [`Runtime`] is a view of the copy that the program has loaded.
//! Everything that owns an HSA object holds that view, and once it is closed nothing calls HSA
//! again, not even a destructor. A [`Batch`] of packets borrows what it names.
//!
//! [`Barrier`] and [`Serializer`] are plain state machines. They own no signal, take no lock and
//! call nothing, so their interleavings are model-checked without a device.

mod agents;
mod barrier;
mod batch;
mod buffer;
mod error;
mod executable;
mod packet;
mod queue;
mod runtime;
mod serializer;
mod signal;
mod submit;
mod table;
pub mod topology;

pub use agents::{AgentCache, Gpu, PciAddress, Pools};
pub use barrier::{Barrier, QueueId};
pub use batch::{Batch, Stream};
pub use buffer::{Buffer, Purpose};
pub use error::{Error, Result};
pub use executable::{KernelDescriptor, KernelSymbol};
pub use packet::{KernelLaunch, Packet, Packets};
pub use queue::{InterceptedQueue, QueueRequest, Rewriter};
pub use runtime::{Runtime, library_at};
pub use serializer::{Finished, Serializer, Stall, Treatment};
pub use signal::Signal;
pub use submit::PrivateQueue;
pub use table::{
    AgentVisitor, AmdQueueCreate, ApiTable, Entries, GetExtensionTable, QueueErrorCallback,
};
pub use wavemeter_hsa_sys as sys;
