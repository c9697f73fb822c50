//! Compiles the C++ half of the bridge, which cxx generates, into the static library. CMake
//! compiles `cpp/src` against the header that cxx leaves in `target/cxxbridge`.

fn main() {
    cxx_build::bridge("src/bridge.rs")
        .includes(["../cpp/include", "../cpp/src"])
        .std("c++17")
        .compile("wavemeter-cxx");
    println!("cargo::rerun-if-changed=../cpp/include");
    println!("cargo::rerun-if-changed=../cpp/src/memory.hpp");
}
