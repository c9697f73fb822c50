//! The end-to-end tests, one module a topic. They share one binary to save link time.

mod benchmarks;
mod commands;
mod counters;
mod cpu;
mod docs;
mod exports;
mod harness;
mod hip;
mod install;
mod ocltst;
mod opencl;
mod opencl_lifecycle;
mod plugins;
mod release;
mod roctx;
mod serializer;
mod simulator;
mod stress;
mod windows;
