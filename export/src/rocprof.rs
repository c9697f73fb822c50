//! rocprofv3's words and numbers for things, which its CSV files and its database share.

use std::borrow::Cow;
use wavemeter_activity::{Direction, Kind};
use wavemeter_analysis::{Command, CounterRow, Source, Subject, text};
use wavemeter_metrics::{Output, Value};

/// How kernels are named.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Names {
    #[default]
    Demangled,
    /// Without namespaces, template arguments and parameters.
    Truncated,
    Mangled,
}

impl Names {
    pub(crate) fn of(self, kernel: &Subject) -> Cow<'_, str> {
        match self {
            Self::Mangled if !kernel.symbol.is_empty() => {
                let ending = if kernel.symbol.ends_with(".kd") {
                    ""
                } else {
                    ".kd"
                };
                format!("{}{ending}", kernel.symbol).into()
            }
            Self::Truncated => truncated(&kernel.name).into(),
            _ => kernel.name.as_str().into(),
        }
    }
}

fn truncated(name: &str) -> &str {
    let name = text::without_signature(name);
    let mut open = 0;
    let last = name.char_indices().rfind(|(_, c)| {
        open += i32::from(*c == '>') - i32::from(*c == '<');
        open == 0 && *c != '<'
    });
    let bare = &name[..last.map_or(name.len(), |(at, c)| at + c.len_utf8())];
    let own = bare.rsplit([' ', ':']).next();
    own.filter(|own| !own.is_empty()).unwrap_or(name)
}

/// The host's memory is agent 0, as the first CPU is for rocprofv3. Devices follow.
pub const HOST_AGENT: usize = 0;

pub fn agent(device: Option<usize>) -> Option<usize> {
    device.map(|device| device + 1)
}

/// A copy's direction by name, and the agents that it went from and to.
pub fn route(copy: &Command) -> (&'static str, [Option<usize>; 2]) {
    let (host, device) = (Some(HOST_AGENT), agent(copy.device));
    match Kind(copy.raw.shape.kind.0).direction() {
        Some(Direction::HostToDevice) => ("MEMORY_COPY_HOST_TO_DEVICE", [host, device]),
        Some(Direction::DeviceToHost) => ("MEMORY_COPY_DEVICE_TO_HOST", [device, host]),
        _ => ("MEMORY_COPY_DEVICE_TO_DEVICE", [device, device]),
    }
}

/// A clock counter as the sum over the XCCs, where our own reports give one XCC's count. Scripts
/// that were written for rocprofv3 divide by the number of XCCs themselves.
pub fn summed(source: &Source, row: &CounterRow, output: &Output, value: Value) -> Value {
    let layout = source.definitions.layouts.get(&row.dispatch.layout);
    let Some(layout) = layout.filter(|_| output.clock && !output.is_metric()) else {
        return value;
    };
    let mut samples = row.dispatch.samples.iter().copied();
    for counter in &layout.counters {
        let count = counter.instances as usize * counter.samples_per_instance as usize;
        let sum = samples.by_ref().take(count).fold(0, u64::saturating_add);
        if counter.name == output.name {
            return Value::Count(sum);
        }
    }
    value
}

#[test]
fn a_truncated_name_is_the_functions_own() {
    for (name, short) in [
        ("void a::b<c::d<int>, 3>(float*, e::f)", "b"),
        ("(anonymous namespace)::fill(int*)", "fill"),
        ("plain", "plain"),
        ("<>", "<>"),
    ] {
        assert_eq!(truncated(name), short);
    }
}
