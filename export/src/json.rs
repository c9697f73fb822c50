//! The report, serialized.

use crate::Exporter;
use std::io::{self, Write};
use wavemeter_analysis::{Report, text};

pub struct Json(pub Box<dyn Write>);

impl Exporter for Json {
    fn needs_events(&self) -> bool {
        false
    }

    fn finish(&mut self, report: &Report) -> io::Result<()> {
        self.0.write_all(to_json(report)?.as_bytes())?;
        self.0.flush()
    }
}

/// Indented JSON that is safe to print.
pub fn to_json(value: &impl serde::Serialize) -> io::Result<String> {
    let mut safe = String::new();
    // JSON lets some characters through that a terminal would obey.
    for c in serde_json::to_string_pretty(value)?.chars() {
        match c {
            '\x7f'.. if text::is_active(c) => safe.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => safe.push(c),
        }
    }
    Ok(safe + "\n")
}
