//! Hardware counters and activity records for OpenCL and HIP programs.

fn main() {}
