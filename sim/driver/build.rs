//! Compiles the hooks that Rust cannot express.

fn main() {
    println!("cargo::rerun-if-changed=src/variadic.c");
    cc::Build::new()
        .file("src/variadic.c")
        .warnings_into_errors(true)
        .compile("variadic");
}
