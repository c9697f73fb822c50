//! What `/proc` says about other processes. One that has ended, or is not ours to see, is blank.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// How long a process gets to finish an `exec`.
const EXEC_LIMIT: Duration = Duration::from_secs(1);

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

    /// For what the process was started with, which an `exec` under way cuts short or empties.
    fn read_given(self, name: &str) -> String {
        let start = Instant::now();
        loop {
            let before = self.code_address();
            let text = self.read(name);
            let is_settled = before != Some(0) && self.code_address() == before;
            if is_settled || start.elapsed() > EXEC_LIMIT {
                return text;
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// `exec` sets this last, and it is 0 until then. `None` for a process without memory.
    fn code_address(self) -> Option<u64> {
        let stat = self.read("stat");
        let fields = Vec::from_iter(stat.rsplit_once(") ")?.1.split(' '));
        // In the numbers of proc_pid_stat(5), where the first two end with the name.
        let field = |number: usize| fields.get(number - 3)?.parse().ok();
        let (size, start_of_code) = (field(23)?, field(26)?);
        (size > 0).then_some(start_of_code)
    }

    /// Its name and number, for a message.
    pub fn describe(self) -> String {
        format!("{} (process {})", self.read("comm").trim_end(), self.0)
    }

    pub fn arguments(self) -> Vec<String> {
        self.read_given("cmdline")
            .split_terminator('\0')
            .map(String::from)
            .collect()
    }

    /// The value that a variable had when the process started.
    pub fn variable(self, name: &str) -> Option<String> {
        let environment = self.read_given("environ");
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

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::{Command, Stdio};

    #[test]
    fn a_process_keeps_its_variables_while_it_changes_its_program() {
        let mut chain = Command::new("env");
        chain.args(["env"; 50]).args(["sh", "-c", "read _"]);
        chain.env("KEPT", "yes").stdin(Stdio::piped());
        let mut child = chain.spawn().unwrap();
        let pid = Pid(child.id());
        while pid.read("comm") != "sh\n" {
            assert_eq!(pid.variable("KEPT").as_deref(), Some("yes"));
        }
        assert_eq!(pid.variable("ABSENT"), None);
        child.wait().unwrap();
    }
}
