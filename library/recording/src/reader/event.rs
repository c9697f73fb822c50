//! The records that a process writes all the time.

use super::chunks::Record;
use super::{Definitions, Unreadable, payload};
use crate::format::{self, annotation, call, command, skipped, state, tag};
use crate::{Call, Command, DeviceTime, Dispatch, Edge, FunctionId, HostTime, Interval, Pause};

/// A record of any type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Entry<'a> {
    Command(Command, Outcome, &'a [Edge]),
    Dispatch(Dispatch<'a>),
    Annotation(Annotation<'a>),
    Pause(Pause),
    /// It is written when it returns, and so after the commands that it made.
    Call(Call, &'a [Edge]),
    /// It is written when it begins.
    Skipped(crate::Skipped),
    /// It is written after its calls.
    Tracing(crate::TracingTime),
    Interval(Interval<'a>),
}

/// What became of a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The times are the runtime's, and may be impossible.
    Ran { start: DeviceTime, end: DeviceTime },
    /// It was counted but not timed.
    Untimed,
    /// It ended with this error code.
    Failed(i32),
    /// It was in flight when the process ended.
    Unfinished,
    /// It was enqueued, and then its end or its definition was lost.
    Lost,
}

/// A roctx mark or range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Annotation<'a> {
    pub text: &'a [u8],
    pub thread: u32,
    pub start: HostTime,
    pub extent: Extent,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Mark,
    Until(HostTime),
    /// A range that was never closed.
    Open,
}

/// `None` stands for a command that was cancelled, or a record that only serves the reader.
#[inline]
pub(super) fn decode_other<'a>(
    record: &Record<'a>,
    edges: &'a mut Vec<Edge>,
) -> Result<Option<Entry<'a>>, Unreadable> {
    Ok(Some(match record.head.tag {
        tag::DISPATCH => Entry::Dispatch(record.value()?),
        tag::COMMAND if record.head.state != state::CANCELLED => return Err(Unreadable::Corrupt),
        tag::COMMAND | tag::SPAN => return Ok(None),
        tag::CALL => Entry::Call(decode_call(record, edges)?, edges),
        tag::SKIPPED => Entry::Skipped(crate::Skipped {
            thread: record.word(skipped::THREAD)? as u32,
            start: HostTime(record.word(skipped::START)?),
            end: HostTime(record.word(skipped::END)?),
            commands: record.word(skipped::COMMANDS)?,
            call_ns: record.word(skipped::CALL_NS)?,
            waits: record.word(skipped::WAITS)?,
            wait_ns: record.word(skipped::WAIT_NS)?,
            tracing_ns: record.optional(skipped::TRACING_NS).unwrap_or(0),
        }),
        tag::TRACING_TIME => Entry::Tracing(record.value()?),
        tag::INTERVAL => Entry::Interval(record.value()?),
        tag::PAUSE => Entry::Pause(record.value()?),
        tag::MARK | tag::RANGE => Entry::Annotation(Annotation {
            text: record.bytes(annotation::TEXT)?,
            thread: record.word(annotation::THREAD)? as u32,
            start: HostTime(record.word(annotation::START)?),
            extent: match (record.head.tag, record.head.state) {
                (tag::MARK, _) => Extent::Mark,
                (_, state::DONE) => Extent::Until(HostTime(record.word(annotation::END)?)),
                _ => Extent::Open,
            },
        }),
        _ => return Err(Unreadable::Unknown),
    }))
}

#[inline]
pub(super) fn is_command(record: &Record<'_>) -> bool {
    let (head, is_whole) = (record.head, record.optional(command::END).is_some());
    head.tag == tag::COMMAND && head.state != state::CANCELLED && is_whole
}

/// For a record that [`is_command`]. Unlike a `Result`, what this gives is built in place.
#[inline(always)]
pub(super) fn decode_command<'a>(
    record: &Record<'a>,
    definitions: &Definitions,
    edges: &'a mut Vec<Edge>,
) -> Entry<'a> {
    let word = |index| record.optional(index).unwrap_or_default();
    let (start, end) = (word(command::START), word(command::END));
    let known = definitions.shapes.get(record.head.value);
    let outcome = match record.head.state {
        _ if known.is_none() => Outcome::Lost,
        state::OPEN => Outcome::Unfinished,
        state::DONE => Outcome::Ran {
            start: DeviceTime(start),
            end: DeviceTime(end),
        },
        state::FAILED => Outcome::Failed(start as i32),
        state::UNTIMED => Outcome::Untimed,
        _ => Outcome::Lost,
    };
    let (thread, correlation) = format::unpack_origin(word(command::ORIGIN));
    let enqueued = HostTime(word(command::ENQUEUED));
    let words = usize::from(record.head.words);
    edges.clear();
    let (call, bytes_at) = if definitions.version == 1 {
        // The record's length told which words it had.
        let has = |least, flag| if words >= least { flag } else { 0 };
        let bytes = has(command::CALL + 1, command::HAS_BYTES);
        (
            bytes | has(command::MAX_WORDS - 1, command::HAS_GEOMETRY),
            command::CALL,
        )
    } else {
        let call = word(command::CALL);
        edges.extend(format::near_edge(correlation, call));
        edges.extend(
            (format::first_edge(call)..words)
                .map(word)
                .filter_map(format::unpack_edge),
        );
        (call, command::BYTES)
    };
    let is_sized = call & command::HAS_BYTES != 0;
    let mut shape = known.unwrap_or_default();
    if call & command::HAS_GEOMETRY != 0 {
        let first = bytes_at + usize::from(is_sized);
        shape.geometry = format::unpack_geometry(std::array::from_fn(|index| word(first + index)));
    }
    let command = Command {
        shape,
        correlation,
        thread,
        enqueued,
        returned: format::unpack_call(enqueued, call),
        bytes: (record.optional(bytes_at))
            .filter(|bytes| is_sized && *bytes != command::UNKNOWN_BYTES),
    };
    Entry::Command(command, outcome, edges)
}

#[inline]
fn decode_call(record: &Record<'_>, edges: &mut Vec<Edge>) -> Result<Call, Unreadable> {
    let (thread, correlation) = format::unpack_origin(record.word(call::ORIGIN)?);
    let mut next = call::REST;
    edges.clear();
    if record.head.state == state::WAITED {
        for _ in 0..record.word(call::REST)? {
            next += 1;
            edges.extend(format::unpack_edge(record.word(next)?));
        }
        next += 1;
    }
    Ok(Call {
        function: FunctionId(record.head.value),
        thread,
        correlation,
        start: HostTime(record.word(call::START)?),
        end: HostTime(record.word(call::END)?),
        detail: match record.rest(next) {
            [] => Default::default(),
            detail => payload::decode(detail)?,
        },
    })
}
