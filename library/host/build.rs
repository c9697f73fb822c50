fn main() {
    // ROCr closes its tools at `hsa_shut_down`, while our exit hooks and callbacks live on.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // One copy per process, however each loader spells the path.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libwavemeter.so");
    println!("cargo::rerun-if-changed=build.rs");
}
