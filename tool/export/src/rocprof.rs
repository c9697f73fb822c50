//! rocprofv3's words and numbers for things, which its CSV files and its database share.

use std::borrow::Cow;
use wavemeter_activity::Direction;
use wavemeter_analysis::{
    Call, Class, Command, Context, CounterRow, Event, Source, Span, Status, Subject, text,
};
use wavemeter_metrics::{Output, Resources, Value};
use wavemeter_recording::{Api, Function, QueueId, Traits};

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
            _ => Cow::Borrowed(&kernel.name),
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

/// Scripts subtract the two times, and must get the duration that the statistics have.
#[inline]
pub fn span(command: &Command) -> Option<Span> {
    let Status::Timed { span, duration } = command.status else {
        return None;
    };
    let end = span.start.saturating_add(duration);
    Some(Span { end, ..span })
}

/// What a launch needs, with the local memory that it asked for beyond the kernel's own.
pub fn resources(launch: &Command) -> Option<Resources> {
    let mut code = launch.code?;
    code.lds_bytes = code
        .lds_bytes
        .saturating_add(launch.raw.shape.dynamic_lds_bytes);
    Some(code)
}

pub fn domain(function: &Function) -> &'static str {
    match function.api {
        Api::Hip if function.name.starts_with("__hip") => "HIP_COMPILER_API",
        Api::Hip => "HIP_RUNTIME_API",
        _ => "OPENCL_API",
    }
}

/// A copy command, or a call that uploaded without one.
pub struct Transfer<'a> {
    pub direction: &'static str,
    /// The agents that it went from and to.
    pub agents: [Option<usize>; 2],
    /// Of the command or function.
    pub name: &'a str,
    pub queue: QueueId,
    pub thread: u32,
    pub correlation: u64,
    pub span: Span,
    pub bytes: Option<u64>,
}

pub fn route(
    direction: Option<Direction>,
    device: Option<usize>,
) -> (&'static str, [Option<usize>; 2]) {
    let (host, device) = (Some(HOST_AGENT), agent(device));
    match direction {
        Some(Direction::HostToDevice) => ("MEMORY_COPY_HOST_TO_DEVICE", [host, device]),
        Some(Direction::DeviceToHost) => ("MEMORY_COPY_DEVICE_TO_HOST", [device, host]),
        _ => ("MEMORY_COPY_DEVICE_TO_DEVICE", [device, device]),
    }
}

impl<'a> Transfer<'a> {
    #[inline]
    pub fn of(context: Context<'a>, event: Event) -> Option<Self> {
        match event {
            Event::Command(copy) if context.index.subjects[copy.subject].class == Class::Copy => {
                let raw = &copy.raw;
                let (direction, own) = route(raw.shape.kind.direction(), copy.device);
                let peers = (raw.shape.ends).map(|end| context.source.devices.get(&end).copied());
                let agents = match peers {
                    [Some(_), Some(_)] => peers.map(agent),
                    _ => own,
                };
                Some(Self {
                    direction,
                    agents,
                    name: context.name(copy.subject),
                    queue: raw.shape.queue,
                    thread: raw.thread,
                    correlation: raw.correlation,
                    span: span(copy)?,
                    bytes: raw.bytes,
                })
            }
            Event::Call(call) if call.has(Traits::UPLOADS) && call.raw.detail.status == 0 => {
                let (direction, agents) = route(Some(Direction::HostToDevice), call.device);
                Some(Self {
                    direction,
                    agents,
                    name: &context.index.functions[call.function].name,
                    queue: call.raw.detail.queue,
                    thread: call.raw.thread,
                    correlation: call.raw.correlation,
                    span: call.span,
                    bytes: Some(call.raw.detail.bytes),
                })
            }
            _ => None,
        }
    }
}

/// What a call did to memory.
pub struct Allocation {
    pub frees: bool,
    /// A free has none.
    pub agent: Option<usize>,
}

impl Allocation {
    pub fn of(call: &Call) -> Option<Self> {
        let frees = call.has(Traits::FREES);
        let agent = match call.has(Traits::ON_HOST) {
            _ if frees => None,
            true => Some(HOST_AGENT),
            false => agent(call.device),
        };
        let happened = call.raw.detail.status == 0 && (frees || call.has(Traits::ALLOCATES));
        happened.then_some(Self { frees, agent })
    }
}

pub fn real(value: Value) -> Option<f64> {
    match value {
        Value::Count(count) => Some(count as f64),
        Value::Real(real) => Some(real),
        Value::Undefined => None,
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
