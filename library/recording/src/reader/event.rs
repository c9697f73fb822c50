//! The records that a process writes all the time.

use super::chunks::Record;
use super::{Definitions, Skipped, payload};
use crate::format::{self, annotation, call, command, state, tag};
use crate::{Call, Command, Detail, DeviceTime, Dispatch, FunctionId, HostTime, Interval, Pause};

/// A record of any type.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Entry<'a> {
    Command(Command, Detail, Outcome),
    Dispatch(Dispatch<'a>),
    Annotation(Annotation<'a>),
    Pause(Pause),
    /// It is written when it returns, and so after the commands that it made.
    Call(Call),
    Interval(Interval<'a>),
}

impl<'a> Entry<'a> {
    pub(super) fn into_event(self) -> Option<Event<'a>> {
        match self {
            Self::Command(command, _, outcome) => Some(Event::Command(command, outcome)),
            Self::Dispatch(dispatch) => Some(Event::Dispatch(dispatch)),
            Self::Annotation(annotation) => Some(Event::Annotation(annotation)),
            Self::Pause(pause) => Some(Event::Pause(pause)),
            Self::Call(_) | Self::Interval(_) => None,
        }
    }
}

/// A record of one of four types. Unlike [`Entry`], this list never grows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event<'a> {
    Command(Command, Outcome),
    Dispatch(Dispatch<'a>),
    Annotation(Annotation<'a>),
    Pause(Pause),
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
pub(super) fn decode_other<'a>(record: &Record<'a>) -> Result<Option<Entry<'a>>, Skipped> {
    Ok(Some(match record.head.tag {
        tag::DISPATCH => Entry::Dispatch(record.value()?),
        tag::COMMAND if record.head.state != state::CANCELLED => return Err(Skipped::Corrupt),
        tag::COMMAND | tag::SPAN => return Ok(None),
        tag::CALL => Entry::Call(decode_call(record)?),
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
        _ => return Err(Skipped::Unknown),
    }))
}

#[inline]
pub(super) fn is_command(record: &Record<'_>) -> bool {
    let (head, is_whole) = (record.head, record.optional(command::END).is_some());
    head.tag == tag::COMMAND && head.state != state::CANCELLED && is_whole
}

/// For a record that [`is_command`]. Unlike a `Result`, what this gives is built in place.
#[inline(always)]
pub(super) fn decode_command<'a>(record: &Record<'a>, definitions: &Definitions) -> Entry<'a> {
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
    let (mut shape, detail) = known.unwrap_or_default();
    if usize::from(record.head.words) >= command::MAX_WORDS {
        let words = std::array::from_fn(|index| word(command::GEOMETRY + index));
        shape.geometry = format::unpack_geometry(words);
    }
    let (thread, correlation) = format::unpack_origin(word(command::ORIGIN));
    let command = Command {
        shape,
        correlation,
        thread,
        enqueued: HostTime(word(command::ENQUEUED)),
        bytes: record
            .optional(command::BYTES)
            .filter(|bytes| *bytes != command::UNKNOWN_BYTES),
    };
    Entry::Command(command, detail, outcome)
}

#[inline]
fn decode_call(record: &Record<'_>) -> Result<Call, Skipped> {
    let (thread, correlation) = format::unpack_origin(record.word(call::ORIGIN)?);
    Ok(Call {
        function: FunctionId(record.head.value),
        thread,
        correlation,
        start: HostTime(record.word(call::START)?),
        end: HostTime(record.word(call::END)?),
        detail: match record.rest(call::DETAIL) {
            [] => Default::default(),
            detail => payload::decode(detail)?,
        },
    })
}
