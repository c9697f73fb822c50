//! Kernel names as their authors wrote them. Filters in the library and reports outside it must
//! see the same text, so both come here.

use std::fmt::{self, Write};

/// Substitutions let a mangled name double its length with every few characters.
const MAX_DEMANGLED: usize = 1 << 16;

/// Fails once it is full, which ends the demangler's work as well.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        match self.0.len() <= MAX_DEMANGLED {
            true => Ok(()),
            false => Err(fmt::Error),
        }
    }
}

/// The C++ name behind `symbol`, without a descriptor's `.kd`. A symbol that is not mangled, or
/// whose name would exceed 64 KiB, stays as [`decode_name`] gives it.
pub fn demangle(symbol: &[u8]) -> String {
    let symbol = symbol.strip_suffix(b".kd").unwrap_or(symbol);
    let mut name = Bounded(String::new());
    match write_demangled(symbol, &mut name) {
        Some(()) => name.0,
        None => decode_name(symbol),
    }
}

fn write_demangled(symbol: &[u8], name: &mut Bounded) -> Option<()> {
    // Without this test, a kernel named `f` or `i` would become `float` or `int`.
    symbol.starts_with(b"_Z").then_some(())?;
    let parsed = cpp_demangle::Symbol::new(symbol).ok()?;
    parsed.structured_demangle(name, &Default::default()).ok()
}

/// Bytes that are not UTF-8 become `\xNN`, so that different names stay different.
pub fn decode_name(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `f(p<int, int>, p<that, that>, ...)`, in which each parameter is twice the one before.
    fn doubling(parameters: u32) -> String {
        let parameter = |previous| {
            let previous = char::from_digit(previous, 36).unwrap().to_ascii_uppercase();
            format!("S_IS{previous}_S{previous}_E")
        };
        "_Z1f1pIiiE".to_owned() + &(0..parameters).map(parameter).collect::<String>()
    }

    #[test]
    fn only_mangled_names_are_demangled() {
        assert_eq!(demangle(b"_Z4tickPi.kd"), "tick(int*)");
        assert_eq!(demangle(b"f"), "f");
        assert_eq!(demangle(b"_Zebra\xff"), "_Zebra\\xff");
    }

    #[test]
    fn a_name_that_doubles_costs_no_more_than_the_bound() {
        assert_eq!(
            demangle(doubling(1).as_bytes()),
            "f(p<int, int>, p<p<int, int>, p<int, int> >)"
        );
        // Written out, this has 70 MB. The work is in the writing, so its length measures it.
        let symbol = doubling(21);
        assert_eq!(symbol.len(), 220);
        let mut written = Bounded(String::new());
        assert_eq!(write_demangled(symbol.as_bytes(), &mut written), None);
        assert!((MAX_DEMANGLED..MAX_DEMANGLED + 100).contains(&written.0.len()));
        assert_eq!(demangle(symbol.as_bytes()), symbol);
    }
}
