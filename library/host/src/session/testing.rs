//! Sessions for unit tests.

use super::{Session, Settings};
use std::fs::File;
use wavemeter_recording::reader::{Definitions, Entry, Reader};
use wavemeter_recording::{Call, variables};

impl Session {
    /// A session set up by these variables alone.
    pub fn with_variables(variables: &[(&str, &str)]) -> &'static Self {
        let find = |name: &str| variables.iter().find(|(known, _)| *known == name);
        Self::new(Settings::read(|name| Some(find(name)?.1.into())))
    }
}

/// A session that records into a folder of its own.
pub struct Recorded {
    pub session: &'static Session,
    _folder: tempfile::TempDir,
}

impl Recorded {
    pub fn new(variables: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let output = (variables::OUTPUT, folder.path().to_str().unwrap());
        Self {
            session: Session::with_variables(&[variables, &[output]].concat()),
            _folder: folder,
        }
    }

    pub fn reader(&self) -> Reader<File> {
        Reader::new(File::open(self.session.recorder().unwrap().path()).unwrap()).unwrap()
    }

    /// What has been recorded so far, of the entries that `pick` takes.
    pub fn entries<T>(&self, pick: impl Fn(Entry<'_>) -> Option<T>) -> (Definitions, Vec<T>) {
        let (mut reader, mut picked) = (self.reader(), Vec::new());
        let mut visit = |entry: Entry<'_>| {
            picked.extend(pick(entry));
            std::io::Result::Ok(())
        };
        while reader
            .events
            .next_entries(&reader.definitions, &mut visit)
            .unwrap()
        {}
        (reader.definitions, picked)
    }

    pub fn calls(&self) -> (Definitions, Vec<Call>) {
        self.entries(|entry| match entry {
            Entry::Call(call, _) => Some(call),
            _ => None,
        })
    }
}
