//! What the output can show, and tables that fit it.

use anstyle::{AnsiColor, Style};
use std::fmt::Write;
use std::io::IsTerminal;
use std::os::fd::AsFd;
use unicode_width::UnicodeWidthStr;
use wavemeter_analysis::text;
pub use wavemeter_analysis::text::scaled;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const ACCENT: Style = AnsiColor::Cyan.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const CAUTION: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

/// The width of tables in a pipe or file.
const PIPE_WIDTH: usize = 160;
const GAP: usize = 2;
/// A column this dispensable goes before names get shorter than [`NAME_COMFORT`]; the other
/// optional ones only before names get shorter than [`NAME_NEED`].
const DROPPED_EARLY: u8 = 5;
const NAME_COMFORT: usize = 40;
const NAME_NEED: usize = 20;
const NAME_LEAST: usize = 8;

#[derive(Clone, Copy)]
pub struct Screen {
    pub width: usize,
    /// Lines of text are wrapped only on a terminal; in a pipe, each stays one line for `grep`.
    wraps: bool,
    colour: bool,
    unicode: bool,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Screen {
    pub fn of(stream: &(impl AsFd + IsTerminal)) -> Self {
        let terminal = stream.is_terminal();
        let size = rustix::termios::tcgetwinsize(stream).ok();
        let columns = size
            .map(|size| usize::from(size.ws_col))
            .filter(|columns| *columns > 0);
        let columns = variable("COLUMNS")
            .and_then(|value| value.parse().ok())
            .or(columns);
        let capable = terminal && variable("TERM").is_none_or(|name| name != "dumb");
        let forced = variable("CLICOLOR_FORCE").is_some_and(|value| value != "0");
        Self {
            width: columns
                .unwrap_or(if terminal { 80 } else { PIPE_WIDTH })
                .max(20),
            wraps: columns.is_some() || terminal,
            colour: (capable || forced) && variable("NO_COLOR").is_none(),
            ..Self::file()
        }
    }

    pub fn file() -> Self {
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"]
            .into_iter()
            .find_map(variable);
        Self {
            width: PIPE_WIDTH,
            wraps: false,
            colour: false,
            unicode: locale
                .is_some_and(|name| name.to_lowercase().replace('-', "").contains("utf8")),
        }
    }

    pub fn glyph(&self, unicode: &'static str, ascii: &'static str) -> &'static str {
        if self.unicode { unicode } else { ascii }
    }

    pub fn paint(&self, style: Style, text: &str) -> String {
        if self.colour {
            format!("{style}{text}{style:#}")
        } else {
            text.into()
        }
    }

    pub fn time(&self, ns: f64) -> String {
        self.plain(&scaled(ns, 1000.0, &text::TIME_UNITS))
    }

    /// Text that is safe to print, with our own signs in ASCII where the locale asks for that.
    pub fn plain(&self, text: &str) -> String {
        let text = text::escape(text, &[]);
        match self.unicode || text.is_ascii() {
            true => text,
            false => text.replace(text::ELLIPSIS, "...").replace(" µs", " us"),
        }
    }

    /// The same screen, for text that is measured as if it were wrapped at `width`.
    pub fn wrapped(self, width: usize) -> Self {
        Self {
            width: self.width.min(width),
            wraps: true,
            ..self
        }
    }

    /// A bar for a percentage, to an eighth of a cell, followed by the number.
    pub fn share(&self, percent: f64) -> [Cell; 2] {
        let cells = (self.width / 10).saturating_sub(2).clamp(4, 10);
        let eighths = (percent.clamp(0.0, 100.0) * cells as f64 * 0.08).round() as usize;
        let mut bar = self.glyph("█", "#").repeat(eighths / 8);
        bar.extend(
            "▏▎▍▌▋▊▉"
                .chars()
                .nth((eighths % 8).wrapping_sub(1))
                .filter(|_| self.unicode),
        );
        [percentage(percent).into(), Cell::new(ACCENT, bar)]
    }

    /// A `label` followed by text that wraps under itself.
    pub fn paragraph(&self, out: &mut String, style: Style, label: &str, text: &str) {
        let indent = label.width() + 1;
        let room = if self.wraps {
            self.width.saturating_sub(indent).max(1)
        } else {
            usize::MAX
        };
        out.push_str(&self.paint(style, label));
        let mut used = 0;
        for word in self.plain(text).split(' ') {
            // A word longer than a line is a name or a path, of which the ends say most.
            let word = text::cut(word, room, self.glyph("…", "..."));
            if used > 0 && used + word.width() > room {
                write!(out, "\n{:1$}", "", indent - 1).expect("a string takes any write");
                used = 0;
            }
            used += word.width() + 1;
            out.extend([" ", &word]);
        }
        out.push('\n');
    }

    /// A table whose first column is names. Optional columns are left out, the most dispensable
    /// first, until it fits; then the names are shortened.
    pub fn table(&self, out: &mut String, columns: &[Column], rows: &[Row]) {
        let names: Vec<_> = rows.iter().map(|row| self.plain(&row.name)).collect();
        let longest = names
            .iter()
            .map(|name| name.width())
            .chain([columns[0].title.width()])
            .max()
            .unwrap_or(0);
        let cells = |at: usize| rows.iter().map(move |row| row.cells[at].text.width());
        let mut shown: Vec<_> = (columns[1..].iter().enumerate())
            .map(|(at, column)| (at, column, cells(at).fold(column.title.width(), usize::max)))
            .filter(|(at, _, _)| cells(*at).any(|width| width > 0))
            .collect();
        let room = loop {
            let room = self
                .width
                .saturating_sub(shown.iter().map(|(_, _, width)| width + GAP).sum());
            let spare = (0..shown.len()).max_by_key(|at| shown[*at].1.dispensable);
            let wanted = |at: usize| match shown[at].1.dispensable {
                0 => 0,
                _ if columns[0].whole => longest,
                DROPPED_EARLY.. => NAME_COMFORT,
                _ => NAME_NEED.min(self.width / 4),
            };
            match spare.filter(|at| room < longest.min(wanted(*at))) {
                Some(at) => shown.remove(at),
                None => break room.max(NAME_LEAST),
            };
        };
        let names = self.distinct_names(&names, room);
        let title = text::cut(&columns[0].title, room, "");
        let name_width = names
            .iter()
            .map(|name| name.width())
            .fold(title.width(), usize::max);

        out.push('\n');
        let mut line = |name: Cell, cell: &dyn Fn(usize, &Column) -> Cell| {
            let mut text = self.pad(&name, name_width, true);
            for (at, column, width) in &shown {
                text.extend([
                    " ".repeat(GAP),
                    self.pad(&cell(*at, column), *width, column.left),
                ]);
            }
            out.extend([text.trim_end(), "\n"]);
        };
        line(Cell::new(BOLD, title), &|_, column| {
            Cell::new(BOLD, column.title.clone())
        });
        for (row, name) in rows.iter().zip(names) {
            line(name.into(), &|at, _| row.cells[at].clone());
        }
    }

    /// Shortens `names`. Those that then look alike get a checksum of the whole name.
    pub fn distinct_names(&self, names: &[String], room: usize) -> Vec<String> {
        let shorten = |name, room| text::shorten(name, room, self.glyph("…", "..."));
        let short: Vec<_> = names.iter().map(|name| shorten(name, room)).collect();
        let mut origins = rustc_hash::FxHashMap::<_, (&String, bool)>::default();
        for (name, short) in names.iter().zip(&short) {
            let (first, shared) = origins.entry(short).or_insert((name, false));
            *shared |= *first != name;
        }
        let distinct = names
            .iter()
            .zip(&short)
            .map(|(name, short)| match origins[short] {
                (_, true) => text::with_checksum(short, name, room, self.glyph("…", "...")),
                (_, false) => short.clone(),
            });
        distinct.collect()
    }

    fn pad(&self, cell: &Cell, width: usize, left: bool) -> String {
        let padding = " ".repeat(width.saturating_sub(cell.text.width()));
        let text = if cell.text.is_empty() {
            String::new()
        } else {
            self.paint(cell.style, &cell.text)
        };
        if left {
            text + &padding
        } else {
            padding + &text
        }
    }
}

#[derive(Clone)]
pub struct Column {
    pub title: String,
    left: bool,
    whole: bool,
    /// 0 for a column that always shows.
    dispensable: u8,
}

impl Column {
    pub fn new(title: &str) -> Self {
        Self::optional(title, 0)
    }

    pub fn optional(title: &str, dispensable: u8) -> Self {
        Self {
            title: text::escape(title, &[]),
            left: false,
            whole: false,
            dispensable,
        }
    }

    /// For a first column whose names are shortened already: optional columns go before it is cut.
    pub fn whole(self) -> Self {
        Self {
            whole: true,
            ..self
        }
    }

    pub fn left(self) -> Self {
        Self { left: true, ..self }
    }
}

pub struct Row {
    pub name: String,
    /// One for each column after the first. A column with only empty cells is not shown.
    pub cells: Vec<Cell>,
}

#[derive(Clone, Default)]
pub struct Cell {
    style: Style,
    pub text: String,
}

impl Cell {
    pub fn new(style: Style, text: impl AsRef<str>) -> Self {
        Self {
            style,
            text: text::escape(text.as_ref(), &[]),
        }
    }
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self::new(PLAIN, text)
    }
}

impl From<u64> for Cell {
    fn from(number: u64) -> Self {
        number.to_string().into()
    }
}

/// A value that was not measured is a dash.
impl From<Option<String>> for Cell {
    fn from(text: Option<String>) -> Self {
        text.map_or(Self::new(DIM, "-"), Self::from)
    }
}

/// A share that is not nothing never shows as 0.
pub fn percentage(percent: f64) -> String {
    match percent {
        0.0 | 0.095.. => format!("{percent:.1}%"),
        0.005.. => format!("{percent:.2}%"),
        _ => "<0.01%".into(),
    }
}

pub fn bytes(bytes: f64) -> String {
    scaled(bytes, 1024.0, &text::BYTE_UNITS)
}

pub fn bandwidth(bytes_per_second: f64) -> String {
    scaled(
        bytes_per_second,
        1000.0,
        &["B/s", "kB/s", "MB/s", "GB/s", "TB/s"],
    )
}

/// A real number to about four digits.
pub fn real(value: f64) -> String {
    match value.abs() {
        size if size >= 1e15 || (size > 0.0 && size < 1e-3) => format!("{value:.3e}"),
        size if size >= 1000.0 => format!("{value:.0}"),
        size if size >= 1.0 || size == 0.0 => format!("{value:.2}"),
        _ => format!("{value:.4}"),
    }
}
