//! The table of the API agrees with Khronos's headers, as a C++ compiler reads them.

use std::fmt::Write;
use std::process::Command;
use wavemeter_opencl::Function;

struct Row {
    name: &'static str,
    slot: usize,
    parameters: &'static [&'static str],
    result: &'static str,
}

macro_rules! rows {
    ($($group:ident {$(
        $slot:literal $name:ident($($arg:ident: $type:ty),* $(; $status:ident)?) -> $result:ty;
    )*})*) => {
        &[$($(Row {
            name: stringify!($name),
            slot: $slot,
            parameters: &[$(stringify!($type),)* $(stringify!($status))?],
            result: stringify!($result),
        },)*)*]
    };
}

const TABLE: &[Row] = wavemeter_opencl::with_functions!(rows);

/// `Agrees<C, Ours>` holds if they are the same but for `const`, or `Ours` leaves a pointer's
/// target open.
const PRELUDE: &str = "
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_0_APIS
#define CL_ENABLE_BETA_EXTENSIONS
#include <CL/cl_icd.h>
#include <cstddef>
#include <type_traits>
struct Opaque;
template <class C, class Ours> struct Agrees : std::is_same<std::remove_const_t<C>, Ours> {};
template <class C> struct Agrees<C, Opaque> : std::is_pointer<C> {};
template <class C, class Ours> struct Agrees<C *, Ours *> : Agrees<C, Ours> {};
template <class R, class... C, class S, class... Ours>
struct Agrees<R(C...), S(Ours...)> : std::conjunction<Agrees<R, S>, Agrees<C, Ours>...> {};
// AMD's header declares it, with the same parameters.
decltype(clEnqueueCopyBuffer) clEnqueueCopyBufferP2PAMD;
";

fn in_c(rust: &str) -> String {
    let rust = rust.replace(' ', "").replace("<'a>", "");
    if let Some(target) = rust.strip_prefix("*const").or(rust.strip_prefix("*mut")) {
        return in_c(target) + " *";
    }
    match rust.as_str() {
        "Platform" | "Device" => return format!("cl_{}_id", rust.to_lowercase()),
        "Queue" => "cl_command_queue",
        "Memory" => "cl_mem",
        "Status" | "i32" => "cl_int",
        "status" => "cl_int *",
        "u32" => "cl_uint",
        "u64" => "cl_ulong",
        "usize" => "size_t",
        "Text" => "char *",
        "()" | "c_void" => "void",
        "Opaque" => "Opaque",
        other => return format!("cl_{}", other.to_lowercase()),
    }
    .into()
}

/// The compiler's output, or its complaints.
fn compile(mode: &str, rows: &[Row]) -> Result<String, String> {
    let mut source = String::from(PRELUDE);
    for Row {
        name,
        slot,
        parameters,
        result,
    } in rows
    {
        let parameters = Vec::from_iter(parameters.iter().map(|rust| in_c(rust))).join(", ");
        let ours = format!("{}({parameters})", in_c(result));
        writeln!(
            source,
            "static_assert(Agrees<decltype({name}), {ours}>::value);"
        )
        .unwrap();
        if *slot < Function::CORE_SLOTS {
            let offset = format!("offsetof(cl_icd_dispatch, {name})");
            writeln!(
                source,
                "static_assert({offset} == {slot} * sizeof(void *));"
            )
            .unwrap();
        }
    }
    let file = tempfile::NamedTempFile::with_suffix(".cpp").unwrap();
    std::fs::write(&file, source).unwrap();
    let mut compiler = Command::new("c++");
    let output = compiler
        .args(["-std=c++17", "-w", mode])
        .arg(file.path())
        .output();
    let output = output.expect("a C++ compiler is installed");
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    match output.status.success() {
        true => Ok(text(&output.stdout)),
        false => Err(text(&output.stderr)),
    }
}

#[test]
fn every_signature_and_slot_is_that_of_the_headers() {
    if let Err(complaints) = compile("-fsyntax-only", TABLE) {
        panic!("{complaints}");
    }
}

#[test]
fn a_wrong_handle_and_a_wrong_slot_would_be_noticed() {
    let wrong = Row {
        name: "clFinish",
        slot: 46,
        parameters: &["Event<'a>"],
        result: "Status",
    };
    let complaints = compile("-fsyntax-only", &[wrong]).unwrap_err();
    assert_eq!(complaints.matches("error").count(), 2, "{complaints}");
}

#[test]
fn the_table_has_all_of_the_dispatch_table_but_direct3d() {
    let headers = compile("-E", &[]).unwrap();
    let (_, rest) = headers.split_once("struct _cl_icd_dispatch {").unwrap();
    let members = rest.split_once('}').unwrap().0.split_whitespace();
    let members = members.filter_map(|word| word.trim_start_matches('*').strip_suffix(';'));
    let members = Vec::from_iter(members.take(Function::CORE_SLOTS));
    assert_eq!(members.last(), Some(&"clSetContextDestructorCallback"));
    let portable = |name: &&str| !name.contains("D3D") && !name.contains("DX9");
    assert_eq!(
        Vec::from_iter(Function::core().map(|function| function.name)),
        Vec::from_iter(members.into_iter().filter(portable))
    );
    assert!(Function::ALL.is_sorted_by(|first, second| first.slot < second.slot));
}
