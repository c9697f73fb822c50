//! The colour and the details of each command and call.

use super::track::Record;
use wavemeter_analysis::{Call, Command, Context, Skipped, Span, Status, text};
use wavemeter_recording::{Class, Edge, Traits};

const EDGES: usize = 16;
const REMARKS: [(Traits, &str); 8] = [
    (Traits::BLOCKING, "blocking"),
    (Traits::PAGEABLE, "the host memory is not pinned"),
    (Traits::FIRST_LAUNCH, "the kernel's first launch"),
    (Traits::REDUNDANT, "the device already held these bytes"),
    (Traits::ROUND_TRIP, "they had been read from it"),
    (Traits::POLLS, "polling, from the first try"),
    (Traits::SIGNALS, "sets a user event"),
    (Traits::CALLBACK, "an event's callback"),
];

pub fn colour(call: &Call) -> &'static str {
    match call.class {
        _ if call.raw.detail.status != 0 => "failed",
        Class::Startup => "startup",
        Class::Build => "build",
        Class::Allocation => "allocation",
        Class::Transfer => "transfer",
        Class::Launch => "launch",
        Class::Wait => "wait",
        _ => "other_calls",
    }
}

impl Record {
    pub fn of_command(command: &Command) -> Self {
        let call = |start| Span::at(start).reaching(command.returned.unwrap_or(0));
        Self {
            site: command.site,
            geometry: command.raw.shape.geometry,
            bytes: command.raw.bytes,
            note: match command.status {
                Status::Failed(code) => format!("failed with error {code}"),
                _ => String::new(),
            },
            id: command.raw.correlation,
            call: command.enqueued.map(|it| (command.raw.thread, call(it))),
            edges: command.edges.iter().copied().take(EDGES).collect(),
        }
    }

    pub fn of_call(context: Context, call: &Call) -> Self {
        let (detail, id) = (call.raw.detail, call.raw.correlation);
        let texts = [detail.error, detail.note].map(|it| context.source.text(it));
        let remarks = REMARKS.iter().filter(|(traits, _)| call.has(*traits));
        let notes = texts
            .into_iter()
            .flatten()
            .chain(remarks.map(|(_, it)| (*it).into()));
        let own = (call.has(Traits::BLOCKING) && id != 0).then_some(Edge::Command(id));
        Self {
            site: call.site,
            bytes: Some(detail.bytes).filter(|bytes| *bytes > 0),
            note: Vec::from_iter(notes).join("; "),
            id: if call.has(Traits::SIGNALS) {
                detail.subject
            } else {
                id
            },
            edges: own.iter().chain(call.edges).copied().take(EDGES).collect(),
            ..Self::default()
        }
    }

    pub fn of_skipped(skipped: &Skipped) -> Self {
        let commands = text::count(skipped.commands, "command");
        Self::noting(format!(
            "{commands} counted and not timed, to keep the overhead down"
        ))
    }

    pub fn noting(note: String) -> Self {
        Self {
            note,
            ..Self::default()
        }
    }
}
