//! Set-up, build, test, benchmark and packaging commands.

fn main() {}
