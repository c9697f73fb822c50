//! The library that attaches to unmodified OpenCL, HIP and HSA runtimes.
