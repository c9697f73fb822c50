//! The host's stacks in the text that flame graph tools read: one a line, with its microseconds.

use crate::{Exporter, Output};
use std::collections::BTreeMap;
use std::io::{self, Write};
use wavemeter_analysis::{Report, Run, text};

pub struct Folded(pub Output);

impl Exporter for Folded {
    fn needs_events(&self) -> bool {
        false
    }

    fn finish(mut self: Box<Self>, _: &Run, report: &Report) -> io::Result<()> {
        if report.host.stacks.is_empty() {
            return Err(io::Error::other(
                "there are no host samples to fold; record with `wavemeter run`, without --no-host-samples",
            ));
        }
        let mut lines = BTreeMap::<String, u64>::new();
        for stack in &report.host.stacks {
            // A semicolon would split a frame in two.
            let frames = stack
                .frames
                .iter()
                .rev()
                .map(|it| it.to_string().replace(';', ":") + ";");
            let frames = text::escape(&String::from_iter(frames), &[]);
            for (root, ns) in [
                ("device idle", stack.idle_ns),
                ("other time", stack.busy_ns),
            ] {
                let line = format!("[{root}];{frames}[{}]", stack.state.name());
                let total = lines.entry(line).or_default();
                *total = total.saturating_add(ns / 1000);
            }
        }
        for (line, microseconds) in lines.iter().filter(|(_, it)| **it > 0) {
            writeln!(self.0, "{line} {microseconds}")?;
        }
        self.0.finish()
    }
}
