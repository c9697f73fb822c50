//! A progress bar on stderr, shown only on a terminal and only once the work has proved slow.

use std::cell::RefCell;
use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};
use wavemeter_analysis::Run;

const PATIENCE: Duration = Duration::from_millis(500);
const REDRAW: Duration = Duration::from_millis(100);
const CELLS: u64 = 20;

/// Shows how the reading of `run` goes.
pub fn watch(run: &mut Run) {
    if stderr().is_terminal() {
        let bar = RefCell::new(Progress {
            due: Instant::now() + PATIENCE,
            drawn: false,
        });
        run.on_progress(move |done, total| bar.borrow_mut().update(done, total));
    }
}

struct Progress {
    due: Instant,
    drawn: bool,
}

impl Progress {
    fn update(&mut self, done: u64, total: u64) {
        if done >= total {
            return self.erase();
        }
        if Instant::now() < self.due {
            return;
        }
        let percent = done * 100 / total;
        let bar = "#".repeat((percent * CELLS / 100) as usize);
        // The bar is a courtesy: failing to draw it must not fail the report.
        let _ = write!(
            stderr(),
            "\rreading [{bar:<0$}] {percent:3}%",
            CELLS as usize
        );
        self.due = Instant::now() + REDRAW;
        self.drawn = true;
    }

    fn erase(&mut self) {
        if std::mem::take(&mut self.drawn) {
            let _ = write!(stderr(), "\r{:1$}\r", "", CELLS as usize + 15);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.erase();
    }
}
