//! The end-to-end tests, one module a topic. They share one binary to save link time.

mod cpu;
mod commands;
mod counters;
mod docs;
mod exports;
mod harness;
mod install;
mod hip;
mod opencl;
mod opencl_lifecycle;
mod serializer;
mod windows;
mod plugins;
mod roctx;
mod simulator;
mod stress;
