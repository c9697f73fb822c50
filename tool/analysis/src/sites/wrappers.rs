//! Which frames are the program's, and which only pass its call on.

use super::file_name;
use super::symbols::Frame;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    User,
    /// A program or library from a package.
    Installed,
    /// A runtime, a loader or a language's binding.
    Runtime,
    Interpreter,
}

/// How the file names of runtimes, loaders and bindings begin.
const RUNTIMES: &[&str] = &[
    "libOpenCL",
    "libamdocl",
    "libamdhip64",
    "libhiprtc",
    "libhsa-",
    "libpocl",
    "libnvidia-",
    "libcuda.",
    "libigdrcl",
    "libRusticl",
    "libroctracer",
    "librocprofiler",
    "libkokkos",
    "libc.so",
    "libpthread",
    "ld-linux",
    "libstdc++",
    "libc++",
    "libgomp",
    "libomp",
    "libffi",
    "libasan",
    "libtsan",
    "_ctypes.",
    "_cffi_",
    "_cl.",
];
const INSTALLED: &[&str] = &[
    "/usr/bin/",
    "/usr/lib",
    "/bin/",
    "/lib/",
    "/lib64/",
    "/opt/rocm",
];
const PYTHON_PACKAGES: &[&str] = &["/site-packages/", "/dist-packages/", "/lib/python3"];

/// Namespaces whose functions wrap a call. Being templates, they are compiled into the program.
const NAMESPACES: &[&str] = &[
    "cl", "boost", "Kokkos", "RAJA", "thrust", "rocprim", "hipcub", "hip_impl", "viennacl", "vex",
    "opencl3", "cl3", "ocl", "ocl_core", "core", "std",
];
/// Functions that HIP's compiler and headers put between a launch and the runtime.
const STUBS: &[&str] = &["__device_stub__", "hipLaunchKernelGGL", "__hip_module_"];
/// Parts of the paths of sources that are not the user's.
const HEADERS: &[&str] = &[
    "/usr/include/",
    "/include/c++/",
    "/opt/rocm",
    "/include/hip/",
    "/CL/",
    "/.cargo/registry/",
    "/rustc/",
];

pub fn owner_of_module(path: &str) -> Owner {
    let name = file_name(path);
    let starts = |text: &str, prefixes: &[&str]| prefixes.iter().any(|it| text.starts_with(it));
    match () {
        _ if starts(name, &["python3", "libpython3"]) || name == "python" => Owner::Interpreter,
        _ if starts(name, RUNTIMES) => Owner::Runtime,
        _ if starts(path, INSTALLED) || contains(path, PYTHON_PACKAGES) => Owner::Installed,
        _ => Owner::User,
    }
}

/// `outermost` is the file of the stack's outermost frame.
pub fn owner_of_script(file: &str, outermost: &str) -> Owner {
    match file {
        // What `python -c` runs has the same name as what a library hands to `exec`.
        "<string>" | "<stdin>" if file == outermost => Owner::User,
        // Generated code, and the interpreter's own.
        _ if file.starts_with('<') || file.contains("/pyopencl/") => Owner::Runtime,
        _ if contains(file, PYTHON_PACKAGES) => Owner::Installed,
        _ => Owner::User,
    }
}

pub fn is_wrapper(frame: &Frame) -> bool {
    let symbol = frame.symbol.as_deref().unwrap_or_default();
    let file = frame.place.as_ref().map_or("", |(file, _)| file);
    contains(file, HEADERS)
        || contains(symbol, STUBS)
        || namespace(symbol).is_some_and(|name| NAMESPACES.contains(&name))
}

fn contains(text: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| text.contains(part))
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
    use super::*;

    #[test]
    fn code_from_a_string_is_the_users_only_where_the_script_began_in_one() {
        assert_eq!(owner_of_script("<string>", "<string>"), Owner::User);
        assert_eq!(owner_of_script("<string>", "train.py"), Owner::Runtime);
    }

    #[test]
    fn a_wrapper_is_known_by_its_namespace_and_not_by_its_parameters() {
        let wraps = |symbol: &str| {
            is_wrapper(&Frame {
                symbol: Some(symbol.into()),
                place: None,
            })
        };
        assert!(wraps("_ZNK2cl12CommandQueue6finishEv"));
        assert!(wraps("_ZNSt6thread11_State_implIiE6_M_runEv"));
        assert!(wraps("_Z20__device_stub__saxpyPf"));
        assert!(!wraps("_Z5solveRN2cl12CommandQueueE"));
        assert!(!wraps("_ZN5clove4stepEv") && !wraps("main") && !wraps("_Z2clv"));
    }
}
