//! The code that is never the user's, wherever it lies: runtimes, and the bindings that pass a call on.

use super::file_name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Executable,
    Library,
    /// An OpenCL or HIP runtime, its loader, or a tool such as ours.
    DeviceRuntime,
    /// The C library, a language's own library, or a binding.
    Support,
    Interpreter,
}

/// How the file names of each begin.
const DEVICE_RUNTIMES: &[&str] = &[
    "libOpenCL",
    "libamdocl",
    "libamdhip64",
    "libhiprtc",
    "libhsa-",
    "libpocl",
    "libnvidia-",
    "libcuda.",
    "libigdrcl",
    "libintelocl",
    "libRusticl",
    "libroctracer",
    "librocprofiler",
    "libwavemeter",
];
const SUPPORT: &[&str] = &[
    "libc.so",
    "libc-2",
    "libm.so",
    "libm-2",
    "libmvec",
    "libpthread",
    "ld-linux",
    "ld-2",
    "libgcc_s",
    "libstdc++",
    "libc++",
    "libgomp",
    "libomp",
    "libiomp",
    "libffi",
    "libasan",
    "libtsan",
    "libkokkos",
    "_ctypes.",
    "_cffi_",
    "_cl.",
    "[",
];

/// C++ namespaces whose functions wrap a call. Being templates, they are compiled into the program.
const NAMESPACES: &[&str] = &[
    "cl",
    "boost",
    "Kokkos",
    "RAJA",
    "thrust",
    "rocprim",
    "hipcub",
    "hip_impl",
    "viennacl",
    "vex",
    "std",
    "__gnu_cxx",
];
/// The same for Rust. A C++ program may well have a namespace of such a name.
const CRATES: &[&str] = &["opencl3", "cl3", "ocl", "ocl_core", "core", "alloc", "std"];
/// Functions that HIP's compiler and headers put between a launch and the runtime.
const STUBS: &[&str] = &["__device_stub__", "hipLaunchKernelGGL", "__hip_module_"];

pub fn role(path: &str) -> Role {
    let name = file_name(path);
    let starts = |prefixes: &[&str]| prefixes.iter().any(|it| name.starts_with(it));
    match () {
        _ if starts(&["python3", "libpython3"]) || name == "python" => Role::Interpreter,
        _ if starts(DEVICE_RUNTIMES) => Role::DeviceRuntime,
        _ if starts(SUPPORT) || name.is_empty() => Role::Support,
        _ if name.contains(".so") => Role::Library,
        _ => Role::Executable,
    }
}

/// Generated code, the interpreter's own, and the binding.
pub fn is_wrapper_script(file: &str) -> bool {
    file.starts_with('<') || file.contains("/pyopencl/")
}

pub fn is_wrapper(symbol: &str) -> bool {
    let known = match without_rust_hash(symbol, "17h", "E") {
        Some(_) => CRATES,
        None => NAMESPACES,
    };
    symbol == "_start"
        || STUBS.iter().any(|stub| symbol.contains(stub))
        || namespace(symbol).is_some_and(|name| known.contains(&name))
}

/// Rust ends a name with 16 hexadecimal digits, between `before` and `after`.
pub fn without_rust_hash<'a>(name: &'a str, before: &str, after: &str) -> Option<&'a str> {
    let name = name.strip_suffix(after)?;
    let (path, hash) = name.split_at_checked(name.len().checked_sub(16)?)?;
    (path.strip_suffix(before)).filter(|_| hash.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// The outermost namespace of a mangled name. A demangled one may begin with its result's type.
fn namespace(symbol: &str) -> Option<&str> {
    let name = symbol.strip_prefix("_Z")?.trim_start_matches('Z');
    if name.trim_start_matches(['N', 'K']).starts_with("St") {
        return Some("std");
    }
    let name = name.strip_prefix('N')?.trim_start_matches(['K', 'R', 'O']);
    let (length, rest) = name.split_at(name.find(|c: char| !c.is_ascii_digit())?);
    rest.get(..length.parse().ok()?)
}

#[cfg(test)]
mod tests {
    use super::is_wrapper as wraps;

    #[test]
    fn a_wrapper_is_known_by_its_namespace_and_not_by_its_parameters() {
        assert!(wraps("_ZNK2cl12CommandQueue6finishEv"));
        assert!(wraps("_ZNSt6thread11_State_implIiE6_M_runEv"));
        assert!(wraps("_Z20__device_stub__saxpyPf"));
        assert!(!wraps("_Z5solveRN2cl12CommandQueueE"));
        assert!(!wraps("_ZN5clove4stepEv") && !wraps("main") && !wraps("_Z2clv"));
    }

    #[test]
    fn core_is_a_wrapper_only_in_rust() {
        assert!(wraps(
            "_ZN4core3ops8function6FnOnce9call_once17h0123456789abcdefE"
        ));
        assert!(!wraps("_ZN4core5solveEPi"));
    }
}
