//! What `/proc` says about other processes. One that has ended, or is not ours to see, is blank.

use std::fs;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pid(pub u32);

impl Pid {
    pub fn all() -> impl Iterator<Item = Self> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Self))
    }

    fn path(self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.0).into()
    }

    fn read(self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into()
    }

    /// Its name and number, for a message.
    pub fn describe(self) -> String {
        format!("{} (process {})", self.read("comm").trim_end(), self.0)
    }

    pub fn arguments(self) -> Vec<String> {
        self.read("cmdline")
            .split_terminator('\0')
            .map(String::from)
            .collect()
    }

    /// The value that a variable had when the process started.
    pub fn variable(self, name: &str) -> Option<String> {
        let environment = self.read("environ");
        let mut pairs = environment
            .split('\0')
            .filter_map(|pair| pair.split_once('='));
        pairs
            .find(|(key, _)| *key == name)
            .map(|(_, value)| value.into())
    }

    /// The list of what it has mapped, which names its libraries.
    pub fn mappings(self) -> String {
        self.read("maps")
    }

    pub fn parent(self) -> Option<Self> {
        let status = self.read("status");
        let parent = status.lines().find_map(|line| line.strip_prefix("PPid:"))?;
        parent.trim().parse().ok().filter(|pid| *pid > 0).map(Self)
    }

    /// Itself, its children, theirs, and so on.
    pub fn family(self) -> Vec<Self> {
        let mut family = vec![self];
        let mut next = 0;
        while let Some(&member) = family.get(next) {
            for thread in fs::read_dir(member.path("task"))
                .into_iter()
                .flatten()
                .flatten()
            {
                let children =
                    fs::read_to_string(thread.path().join("children")).unwrap_or_default();
                family.extend(children.split_whitespace().flat_map(str::parse).map(Self));
            }
            next += 1;
        }
        family
    }
}
