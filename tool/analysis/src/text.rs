//! Names come from the profiled program and may hold anything. Here they become plain text.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};
use wavemeter_recording::Exit;

pub use wavemeter_recording::{decode_name as decode, demangle};

pub const ELLIPSIS: &str = "…";
pub const TIME_UNITS: [&str; 4] = ["ns", "µs", "ms", "s"];
pub const BYTE_UNITS: [&str; 5] = ["B", "KiB", "MiB", "GiB", "TiB"];

/// Whether a terminal would obey `c` rather than show it.
pub fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Writes out the characters that a terminal would obey, except those in `keep`.
pub fn escape(text: &str, keep: &[char]) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            _ if !is_active(c) || keep.contains(&c) => escaped.push(c),
            _ if c.is_ascii() => escaped.extend((c as u8).escape_ascii().map(char::from)),
            _ => escaped.extend(c.escape_unicode()),
        }
    }
    escaped
}

/// Fits a C++ name into `width` columns, giving up the least telling parts first: the return type
/// and parameters, then template arguments from the inside out, then namespaces.
pub fn shorten(name: &str, width: usize, ellipsis: &str) -> String {
    if name.width() <= width {
        return name.into();
    }
    let bare = without_signature(name).replace("(anonymous namespace)::", "");
    let inner = without_namespaces(&bare, 1);
    let unqualified = without_namespaces(&bare, 0);
    let deepest = depths(&bare)
        .map(|(_, _, depth)| depth)
        .max()
        .unwrap_or(0)
        .min(8);
    let collapsed = (0..=deepest)
        .rev()
        .flat_map(|depth| [&inner, &unqualified].map(|name| collapse(name, depth, ellipsis)));
    let mut candidates = std::iter::once(bare.clone()).chain(collapsed);
    candidates
        .find(|candidate| candidate.width() <= width)
        .unwrap_or_else(|| cut(&collapse(&unqualified, 0, ellipsis), width, ellipsis))
}

/// Fits any text into `width` columns by leaving out its middle.
pub fn cut(text: &str, width: usize, ellipsis: &str) -> String {
    fn take(chars: impl Iterator<Item = char>, mut room: usize) -> Vec<char> {
        let fits = |c: &char| {
            room.checked_sub(c.width().unwrap_or(0))
                .map(|left| room = left)
                .is_some()
        };
        chars.take_while(fits).collect()
    }
    if text.width() <= width {
        return text.into();
    }
    let room = width.saturating_sub(ellipsis.width());
    let head = take(text.chars(), room - room / 3);
    let tail = take(text.chars().rev(), room / 3);
    head.into_iter()
        .chain(ellipsis.chars())
        .chain(tail.into_iter().rev())
        .collect()
}

/// Each character with its offset and the number of `<` that enclose it.
fn depths(name: &str) -> impl Iterator<Item = (usize, char, usize)> {
    name.char_indices().scan(0usize, |depth, (at, c)| {
        *depth = depth.saturating_sub(usize::from(c == '>'));
        let here = *depth;
        *depth += usize::from(c == '<');
        Some((at, c, here))
    })
}

/// A function's name without its parameters and a leading `void`.
pub fn without_signature(name: &str) -> &str {
    let name = name.strip_prefix("void ").unwrap_or(name);
    if !name.ends_with(')') {
        return name;
    }
    let mut open = 0;
    let start = name.rfind(|c| {
        open += i32::from(c == ')') - i32::from(c == '(');
        open == 0
    });
    start
        .filter(|start| *start > 0)
        .map_or(name, |start| &name[..start])
}

/// Drops the qualifiers of every name that lies within at least `from_depth` templates.
pub(crate) fn without_namespaces(name: &str, from_depth: usize) -> String {
    let mut kept = String::new();
    for (_, c, depth) in depths(name) {
        kept.push(c);
        if depth >= from_depth
            && let Some(qualified) = kept.strip_suffix("::")
        {
            let before = qualified.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_');
            if before.len() < qualified.len() && !before.ends_with(':') {
                kept.truncate(before.len());
            }
        }
    }
    kept
}

/// Replaces template arguments that lie deeper than `keep`.
fn collapse(name: &str, keep: usize, ellipsis: &str) -> String {
    let mut kept = String::new();
    for (_, c, depth) in depths(name).filter(|(_, _, depth)| *depth <= keep) {
        kept.push(c);
        if c == '<' && depth == keep {
            kept.push_str(ellipsis);
        }
    }
    kept.replace(" >", ">")
}

/// `1 launch`, `2 launches`.
pub fn count(number: u64, noun: &str) -> String {
    let ending = match noun {
        _ if number == 1 => "",
        _ if noun.ends_with("ch") || noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{number} {noun}{ending}")
}

/// The first few of `items`, and how many more there are.
pub fn some_of(items: impl IntoIterator<Item = String>) -> String {
    const SHOWN: usize = 5;
    let mut items = items.into_iter();
    let shown = items.by_ref().take(SHOWN).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

pub fn describe(exit: Exit) -> String {
    match exit {
        Exit::Code(code) => format!("exited with status {code}"),
        Exit::Signal(signal) => format!("was killed by signal {signal}"),
    }
}

/// `256x4`, without trailing ones.
pub fn dimensions(sizes: [u64; 3]) -> String {
    let used = sizes.iter().rposition(|size| *size != 1).unwrap_or(0);
    sizes[..=used]
        .iter()
        .map(u64::to_string)
        .collect::<Vec<_>>()
        .join("x")
}

/// `short` with a checksum of `name`, which is the same in every run, within `width` columns.
pub fn with_checksum(short: &str, name: &str, width: usize, ellipsis: &str) -> String {
    let fnv = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    let suffix = format!(" #{:06x}", name.bytes().fold(0x811c_9dc5, fnv) & 0xff_ffff);
    cut(short, width.saturating_sub(suffix.len()), ellipsis) + &suffix
}

pub fn time(ns: u64) -> String {
    scaled(ns as f64, 1000.0, &TIME_UNITS)
}

pub fn bytes(bytes: u64) -> String {
    scaled(bytes as f64, 1024.0, &BYTE_UNITS)
}

/// Three digits and the unit that suits them.
pub fn scaled(mut value: f64, step: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= step - 0.5 && unit + 1 < units.len() {
        value /= step;
        unit += 1;
    }
    let decimals = match value {
        _ if unit == 0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {}", units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAME: &str = "void at::native::(anonymous namespace)::reduce<512, at::native::Op<float, \
                        std::plus<float> > >(at::native::Op<float, std::plus<float> >, int (*)(int))";

    #[test]
    fn long_names_lose_their_least_telling_parts_first() {
        let expected = [
            (
                70,
                "at::native::reduce<512, at::native::Op<float, std::plus<float> > >",
            ),
            (50, "at::native::reduce<512, Op<float, plus<float>>>"),
            (40, "reduce<512, Op<float, plus<float>>>"),
            (20, "reduce<512, Op<…>>"),
            (10, "reduce<…>"),
            (7, "redu……>"),
        ];
        for (width, short) in expected {
            assert_eq!(shorten(NAME, width, "…"), short);
        }
    }

    #[test]
    fn shortened_names_fit_whatever_they_hold() {
        for name in [
            NAME,
            "((((",
            ">>>><<<<::::",
            "核核核核核核核核核核",
            "(a)",
            ")))))))",
        ] {
            for width in 3..NAME.len() {
                assert!(
                    shorten(name, width, "...").width() <= width,
                    "{name} in {width}"
                );
            }
        }
    }
}
