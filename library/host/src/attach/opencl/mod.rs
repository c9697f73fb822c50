//! OpenCL's two ways in: as a layer of the ICD loader, and by `LD_PRELOAD` in front of it.
//!
//! `wavemeter run` sets up both, because some loaders ignore layers and a loader may be linked
//! statically. Where both work, our exports hand the call to the loader untouched and the layer
//! traces it. That keeps other layers in their order and records each command once.

mod entries;
mod extensions;
mod layer;
mod route;

pub use route::{export, is_loader, private_entry};
