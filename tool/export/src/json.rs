//! The report, serialized.

use crate::{Exporter, Output};
use serde_json::ser::{Formatter, PrettyFormatter, Serializer};
use std::io::{self, Write};
use wavemeter_analysis::{Report, Run, text};

pub struct Json(pub Output);

impl Exporter for Json {
    fn needs_events(&self) -> bool {
        false
    }

    fn finish(mut self: Box<Self>, _: &Run, report: &Report) -> io::Result<()> {
        write_json(&mut self.0, report, PrettyFormatter::new(), text::is_active)?;
        self.0.write_all(b"\n")?;
        self.0.finish()
    }
}

/// Indented JSON that is safe to print: JSON lets some characters through that a terminal obeys.
pub fn to_json(value: &impl serde::Serialize) -> io::Result<String> {
    let mut bytes = Vec::new();
    write_json(&mut bytes, value, PrettyFormatter::new(), text::is_active)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned() + "\n")
}

/// Spells out the characters that are `unsafe_here`. Those can only be inside strings.
pub(crate) fn write_json(
    out: impl Write,
    value: &impl serde::Serialize,
    formatter: impl Formatter,
    unsafe_here: fn(char) -> bool,
) -> io::Result<()> {
    let out = Escaping { out, unsafe_here };
    Ok(value.serialize(&mut Serializer::with_formatter(out, formatter))?)
}

struct Escaping<W> {
    out: W,
    unsafe_here: fn(char) -> bool,
}

impl<W: Write> Write for Escaping<W> {
    /// The serializer never splits a character between two writes.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut rest = str::from_utf8(bytes).map_err(io::Error::other)?;
        let wanted = |(_, c): &(usize, char)| *c > ' ' && (self.unsafe_here)(*c);
        while let Some((at, c)) = rest.char_indices().find(wanted) {
            write!(self.out, "{}\\u{:04x}", &rest[..at], u32::from(c))?;
            rest = &rest[at + c.len_utf8()..];
        }
        self.out.write_all(rest.as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
