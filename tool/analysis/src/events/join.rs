//! Finds the command that each counter row measured.
//!
//! The two are written by different threads, so either may come first in the file, though never
//! by much. Each waits here for the other, and the oldest give up when too many are waiting.

use crate::{Command, Span, Status};
use std::collections::{BTreeMap, VecDeque};
use wavemeter_recording::Dispatch;

/// A chunk holds about 6,500 commands or 4,000 rows, and each thread fills one chunk at a time.
const MAX_COMMANDS: usize = 1 << 16;
const MAX_ROWS: usize = 1 << 15;
const NEIGHBOURS: usize = 4;

pub struct WaitingRow {
    pub dispatch: Dispatch<'static>,
    pub subject: usize,
    pub device: Option<usize>,
    pub span: Option<Span>,
}

#[derive(Default)]
pub struct Join {
    /// By order of arrival.
    commands: BTreeMap<u64, (usize, Command<'static>)>,
    arrivals: u64,
    by_correlation: BTreeMap<Key, u64>,
    by_device: BTreeMap<Key, u64>,
    rows: VecDeque<WaitingRow>,
}

/// A correlation or device, the start, and the order of arrival.
type Key = (u64, u64, u64);

fn keys(command: &Command, arrival: u64) -> [Key; 2] {
    let start = match command.status {
        Status::Timed { span, .. } => span.start,
        _ => 0,
    };
    [command.raw.correlation, device_number(command.device)].map(|within| (within, start, arrival))
}

fn device_number(device: Option<usize>) -> u64 {
    device.map_or(u64::MAX, |device| device as u64)
}

impl Join {
    /// `kernel` is the subject that its row will have. A renamed command has another.
    pub fn add_command(&mut self, kernel: usize, command: &Command) {
        self.arrivals += 1;
        let [correlation, device] = keys(command, self.arrivals);
        self.by_correlation.insert(correlation, self.arrivals);
        self.by_device.insert(device, self.arrivals);
        self.commands
            .insert(self.arrivals, (kernel, command.without_edges()));
        if self.commands.len() > MAX_COMMANDS
            && let Some((&oldest, _)) = self.commands.first_key_value()
        {
            self.take(oldest);
        }
    }

    pub fn add_row(&mut self, row: WaitingRow) {
        self.rows.push_back(row);
    }

    /// The rows whose command has come, or that can wait no longer. At the `end`, that is all. If
    /// kernels were `replayed`, a command has several rows, and so stays for the others.
    pub fn ready(
        &mut self,
        end: bool,
        replayed: bool,
    ) -> Vec<(WaitingRow, Option<Command<'static>>)> {
        let mut ready = Vec::new();
        let rows = std::mem::take(&mut self.rows);
        let overdue = rows.len().saturating_sub(MAX_ROWS);
        for (position, row) in rows.into_iter().enumerate() {
            let command = self.find(&row).and_then(|arrival| match replayed {
                true => Some(self.commands[&arrival].1),
                false => self.take(arrival),
            });
            match command {
                None if !end && position >= overdue => self.rows.push_back(row),
                command => ready.push((row, command)),
            }
        }
        ready
    }

    /// A graph's launches share one correlation, and AMD's OpenCL gives its dispatches none. Then
    /// the time decides: counted kernels run alone on their device.
    fn find(&self, row: &WaitingRow) -> Option<u64> {
        let (index, within) = match row.dispatch.correlation {
            0 => (&self.by_device, device_number(row.device)),
            correlation => (&self.by_correlation, correlation),
        };
        let begun_by = |time| {
            let keys = (within, 0, 0)..=(within, time, u64::MAX);
            index.range(keys).map(|(_, arrival)| *arrival)
        };
        let is_namesake = |arrival: &u64| self.commands[arrival].0 == row.subject;
        let overlapping = row.span.and_then(|span| {
            let overlap = |arrival: &u64| match self.commands[arrival].1.status {
                Status::Timed { span: its, .. } => {
                    its.end.min(span.end).checked_sub(its.start.max(span.start))
                }
                _ => None,
            };
            // The neighbours may touch it too, since the two clocks are converted separately. HIP
            // spells the names of a graph's kernels in its own way, so most of the time will do.
            let near = begun_by(span.end).rev().take(NEIGHBOURS).filter(|it| {
                overlap(it).is_some_and(|ns| is_namesake(it) || ns > span.length() / 2)
            });
            near.max_by_key(|it| (is_namesake(it), overlap(it)))
        });
        overlapping.or_else(|| {
            let named = row.dispatch.correlation != 0;
            named.then(|| begun_by(u64::MAX).find(is_namesake))?
        })
    }

    fn take(&mut self, arrival: u64) -> Option<Command<'static>> {
        let (_, command) = self.commands.remove(&arrival)?;
        let [correlation, device] = keys(&command, arrival);
        self.by_correlation.remove(&correlation);
        self.by_device.remove(&device);
        Some(command)
    }
}
