//! A progress bar on stderr, shown only on a terminal and only once the work has proved slow.

use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_millis(500);
const REDRAW: Duration = Duration::from_millis(100);
const CELLS: u64 = 20;

pub struct Progress {
    total: u64,
    /// `None` when stderr is no terminal.
    due: Option<Instant>,
    drawn: bool,
}

impl Progress {
    pub fn new(total: u64) -> Self {
        Self {
            total: total.max(1),
            due: stderr().is_terminal().then(|| Instant::now() + PATIENCE),
            drawn: false,
        }
    }

    pub fn update(&mut self, done: u64) {
        if self.due.is_none_or(|due| Instant::now() < due) {
            return;
        }
        let percent = (done * 100 / self.total).min(100);
        let bar = "#".repeat((percent * CELLS / 100) as usize);
        // The bar is a courtesy: failing to draw it must not fail the report.
        let _ = write!(
            stderr(),
            "\rreading [{bar:<0$}] {percent:3}%",
            CELLS as usize
        );
        self.due = Some(Instant::now() + REDRAW);
        self.drawn = true;
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if self.drawn {
            let _ = write!(stderr(), "\r{:1$}\r", "", CELLS as usize + 15);
        }
    }
}
