//! The end-to-end tests, one module a topic. They share one binary to save link time.

mod annotations;
mod benchmarks;
mod commands;
mod counters;
mod cpu;
mod docs;
mod exports;
mod guest;
mod harness;
mod hip;
mod hip_endings;
mod hip_releases;
mod install;
mod jobs;
mod long_runs;
mod lookups;
mod ocltst;
mod omissions;
mod opencl;
mod opencl_lifecycle;
mod plugins;
mod release;
mod serializer;
mod simulator;
mod stress;
mod windows;
