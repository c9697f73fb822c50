//! The few messages of Perfetto's trace format that we write, with the field numbers of its schema.

use prost::Message;

/// A trace is any number of these, one after another.
#[derive(Message)]
pub struct Trace {
    #[prost(message, optional, tag = "1")]
    pub packet: Option<Packet>,
}

#[derive(Message)]
pub struct Packet {
    #[prost(uint64, optional, tag = "8")]
    pub timestamp: Option<u64>,
    #[prost(uint32, tag = "10")]
    pub sequence: u32,
    #[prost(message, optional, tag = "11")]
    pub event: Option<TrackEvent>,
    #[prost(message, optional, tag = "12")]
    pub interned: Option<InternedData>,
    #[prost(uint32, tag = "13")]
    pub sequence_flags: u32,
    #[prost(message, optional, boxed, tag = "60")]
    pub track: Option<Box<TrackDescriptor>>,
}

pub const STATE_CLEARED: u32 = 1;
pub const NEEDS_STATE: u32 = 2;

#[derive(Message)]
pub struct TrackDescriptor {
    #[prost(uint64, tag = "1")]
    pub uuid: u64,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, optional, tag = "3")]
    pub process: Option<ProcessDescriptor>,
    #[prost(message, optional, tag = "4")]
    pub thread: Option<ThreadDescriptor>,
    #[prost(uint64, tag = "5")]
    pub parent: u64,
    #[prost(message, optional, tag = "8")]
    pub counter: Option<CounterDescriptor>,
    #[prost(int32, tag = "11")]
    pub child_ordering: i32,
    #[prost(int32, tag = "12")]
    pub rank_among_siblings: i32,
}

pub const ORDER_BY_RANK: i32 = 3;

#[derive(Message)]
pub struct ProcessDescriptor {
    #[prost(int32, required, tag = "1")]
    pub pid: i32,
    #[prost(string, repeated, tag = "2")]
    pub command: Vec<String>,
    #[prost(string, tag = "6")]
    pub name: String,
}

#[derive(Message)]
pub struct ThreadDescriptor {
    #[prost(int32, required, tag = "1")]
    pub pid: i32,
    #[prost(int32, required, tag = "2")]
    pub tid: i32,
    #[prost(string, tag = "5")]
    pub name: String,
}

#[derive(Message)]
pub struct CounterDescriptor {
    #[prost(string, tag = "6")]
    pub unit: String,
}

#[derive(Message)]
pub struct TrackEvent {
    #[prost(message, repeated, tag = "4")]
    pub arguments: Vec<Argument>,
    #[prost(int32, tag = "9")]
    pub kind: i32,
    #[prost(uint64, tag = "10")]
    pub name_id: u64,
    #[prost(uint64, tag = "11")]
    pub track: u64,
    #[prost(string, tag = "23")]
    pub name: String,
    #[prost(int64, optional, tag = "30")]
    pub count: Option<i64>,
    #[prost(double, optional, tag = "44")]
    pub real: Option<f64>,
    #[prost(fixed64, optional, tag = "47")]
    pub flow: Option<u64>,
    #[prost(fixed64, optional, tag = "48")]
    pub terminating_flow: Option<u64>,
}

pub const SLICE_BEGIN: i32 = 1;
pub const SLICE_END: i32 = 2;
pub const INSTANT: i32 = 3;
pub const COUNTER: i32 = 4;

/// `DebugAnnotation` in the schema.
#[derive(Message)]
pub struct Argument {
    #[prost(uint64, optional, tag = "3")]
    pub number: Option<u64>,
    #[prost(string, tag = "6")]
    pub text: String,
    #[prost(string, tag = "10")]
    pub name: String,
}

#[derive(Message)]
pub struct InternedData {
    #[prost(message, optional, tag = "2")]
    pub event_name: Option<EventName>,
}

#[derive(Message)]
pub struct EventName {
    #[prost(uint64, tag = "1")]
    pub id: u64,
    #[prost(string, tag = "2")]
    pub name: String,
}
