//! The ways in: how a program's calls come to us.

#[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
mod binding;
#[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
mod dlsym;
mod opencl;
mod rocr;
#[cfg(all(target_arch = "x86_64", target_env = "gnu"))]
mod scope;
