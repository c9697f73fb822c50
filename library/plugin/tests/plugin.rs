//! The Rust side of the ABI against the header, and panics against the boundary.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use wavemeter_activity::{Detail, RawRecord, TracerCallback};
use wavemeter_plugin::abi::{
    ABI_VERSION, ActivityCallback, CallsCallback, CountersCallback, HostTable, PluginTable,
    RawCall, RawCounter, RawDispatch,
};
use wavemeter_plugin::{CallClass, Error, Host, Kind, Op, Plugin, table};

macro_rules! layouts {
    ($($rust:ident = $c:ident { $($field:ident)* })*) => {
        [$(
            (concat!("sizeof(", stringify!($c), ")"), size_of::<$rust>()),
            $((
                concat!("offsetof(", stringify!($c), ", ", stringify!($field), ")"),
                offset_of!($rust, $field),
            ),)*
        )*]
    };
}

#[test]
fn the_header_has_the_same_layouts_in_c_and_cpp() {
    let layouts = layouts! {
        RawRecord = wavemeter_record {
            domain kind op flags correlation_id begin_ns end_ns device_id queue_id
        }
        RawCounter = wavemeter_counter { name value samples sample_count }
        RawDispatch = wavemeter_dispatch {
            size device_id kernel_name correlation_id dispatch_index queue_id begin_ns end_ns grid
            workgroup counters counter_count
        }
        RawCall = wavemeter_call {
            size call_class function correlation_id begin_ns end_ns thread_id status bytes memory
        }
        PluginTable = wavemeter_plugin { size abi_version start finish }
        HostTable = wavemeter_host {
            size abi_version subscribe_activity subscribe_tracer subscribe_counters unsubscribe
            kind_name warn subscribe_calls
        }
    };
    let others = [
        ("WAVEMETER_CALL_STARTUP", CallClass::Startup as usize),
        ("WAVEMETER_CALL_WAIT", CallClass::Wait as usize),
        (
            "offsetof(wavemeter_record, bytes)",
            offset_of!(RawRecord, payload),
        ),
        ("WAVEMETER_PLUGIN_ABI", ABI_VERSION as usize),
    ];
    let mut source = "#include <assert.h>\n#include <stddef.h>\n".to_owned();
    for (expression, value) in layouts.into_iter().chain(others) {
        source += &format!("static_assert({expression} == {value}, \"\");\n");
    }
    let header = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../include/wavemeter/plugin.h"
    );
    for language in ["c", "c++"] {
        let mut compiler = Command::new("cc")
            .args(["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only"])
            .args(["-include", header, "-x", language, "-"])
            .stdin(Stdio::piped())
            .spawn()
            .expect("a C compiler is installed");
        compiler
            .stdin
            .take()
            .unwrap()
            .write_all(source.as_bytes())
            .unwrap();
        assert!(compiler.wait().unwrap().success(), "as {language}");
    }
}

static WARNINGS: AtomicU32 = AtomicU32::new(0);

/// A host that delivers two records as soon as anyone subscribes.
static HOST: HostTable = {
    unsafe extern "C" fn activity(
        _: u32,
        call: Option<ActivityCallback>,
        user: *mut c_void,
    ) -> u64 {
        let marker = wavemeter_activity::Command {
            kind: Kind::MARKER,
            failed: false,
            correlation_id: 0,
            begin_ns: 1,
            end_ns: 2,
            device_id: 0,
            queue_id: 0,
            detail: Detail::None,
        };
        for _ in 0..2 {
            // SAFETY: the plugin's own callback and pointer.
            unsafe { call.unwrap()(user, &*marker.record().unwrap()) };
        }
        1
    }
    extern "C" fn tracer(_: Option<TracerCallback>) -> u64 {
        0
    }
    extern "C" fn counters(_: Option<CountersCallback>, _: *mut c_void) -> u64 {
        0
    }
    extern "C" fn calls(_: u32, _: Option<CallsCallback>, _: *mut c_void) -> u64 {
        0
    }
    extern "C" fn unsubscribe(_: u64) -> c_int {
        0
    }
    extern "C" fn kind_name(_: u32) -> *const c_char {
        c"".as_ptr()
    }
    extern "C" fn warn(_: *const c_char) {
        WARNINGS.fetch_add(1, SeqCst);
    }
    HostTable {
        size: size_of::<HostTable>() as u32,
        abi_version: ABI_VERSION,
        subscribe_activity: activity,
        subscribe_tracer: tracer,
        subscribe_counters: counters,
        unsubscribe,
        kind_name,
        warn,
        subscribe_calls: calls,
    }
};

fn refusal<P: Plugin>() -> String {
    // SAFETY: `start` takes a host's table and, for these plugins, returns a C string.
    unsafe { CStr::from_ptr(table::<P>().start.unwrap()(&HOST)) }
        .to_string_lossy()
        .into()
}

#[test]
fn panics_and_errors_stay_inside_the_plugin() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    struct Clumsy;
    impl Plugin for Clumsy {
        fn start(host: Host) -> Result<Self, Error> {
            let _activity = host.on_activity(&Op::ALL, |_| {
                panic!("call {}", CALLS.fetch_add(1, SeqCst));
            })?;
            let _counters = host.on_counters(|_| {})?;
            Ok(Clumsy)
        }
    }
    assert!(refusal::<Clumsy>().contains("32 subscribers"));
    assert_eq!((CALLS.load(SeqCst), WARNINGS.load(SeqCst)), (1, 1));

    struct Panics;
    impl Plugin for Panics {
        fn start(_: Host) -> Result<Self, Error> {
            panic!("at the start");
        }
    }
    assert_eq!(refusal::<Panics>(), "it panicked");
}
