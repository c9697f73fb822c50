//! The end-to-end tests, one module a topic. They share one binary to save link time.

mod docs;
mod harness;
mod hip;
mod opencl;
mod opencl_lifecycle;
mod plugins;
mod roctx;
mod simulator;
