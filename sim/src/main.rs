//! A simulated AMD kernel driver and GPU under the real runtimes.

fn main() {}
