//! The writer and the reader against each other, and against what programs and disks do to them.

mod calls;
mod cost;
mod damage;
mod folders;
mod growth;
mod guest;
mod ring;
mod sample;
mod sites;

use std::io::{self, Cursor};
use wavemeter_recording::reader::{Damage, Definitions, Entry, Header, Outcome, ReadError, Reader};
use wavemeter_recording::{Command, DeviceTime, Edge, Kind, Recorder, Shape};

/// A whole file in memory.
struct Contents {
    header: Header,
    definitions: Definitions,
    commands: Vec<(Command, Outcome)>,
    /// Every other event, as `Debug` shows it.
    others: Vec<String>,
    damage: Damage,
}

fn parse(bytes: &[u8]) -> Result<Contents, ReadError> {
    let mut reader = Reader::new(Cursor::new(bytes))?;
    let (mut commands, mut others) = (Vec::new(), Vec::new());
    while reader.events.next_entries(&reader.definitions, |event| {
        match event {
            Entry::Command(command, outcome, _) => commands.push((command, outcome)),
            other => others.push(format!("{other:?}")),
        }
        io::Result::Ok(())
    })? {}
    Ok(Contents {
        header: reader.header,
        damage: reader.events.damage(),
        definitions: reader.definitions,
        commands,
        others,
    })
}

fn read(path: &std::path::Path) -> Contents {
    parse(&std::fs::read(path).unwrap()).unwrap()
}

fn recorder() -> (tempfile::TempDir, Recorder) {
    let folder = tempfile::tempdir().unwrap();
    let recorder = Recorder::create(folder.path()).unwrap();
    (folder, recorder)
}

fn launch(correlation: u64) -> Command {
    Command {
        shape: Shape {
            kind: Kind::KERNEL,
            ..Shape::default()
        },
        correlation,
        ..Command::default()
    }
}

/// Enqueues and completes `count` launches, each of which waits for the one before.
fn storm(recorder: &Recorder, count: u64) {
    for id in 1..=count {
        recorder
            .enqueue(&launch(id), &[Edge::Command(id - 1)])
            .complete(DeviceTime(id), DeviceTime(id + 1));
    }
}
