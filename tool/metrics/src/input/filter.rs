//! The values of kernel filters, for files and the command line alike.

use super::words;
use crate::error::Error;
use std::ops::Range;

/// Launch numbers such as `[1, 3, [8-12]]`: from 1, both ends included, brackets only separate.
pub fn parse_iterations(text: &str) -> Result<Vec<Range<u64>>, Error> {
    let text = text.replace(['[', ']'], " ");
    let text = text.split('-').map(str::trim).collect::<Vec<_>>().join("-");
    let range = |word: &str| {
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        match (first.parse::<u64>(), last.parse::<u64>()) {
            (Ok(0), Ok(_)) => Err(format!("`{word}`: the launches of a kernel count from 1")),
            (Ok(first), Ok(last)) if first <= last => Ok(first..last.saturating_add(1)),
            (Ok(_), Ok(_)) => Err(format!("the range `{word}` ends before it starts")),
            _ => Err(format!(
                "`{word}` is not a launch number or a range such as 8-12"
            )),
        }
    };
    words(&text)
        .map(|word| range(word).map_err(Error::new))
        .collect()
}

/// A pattern that the profiled process will be able to compile. An empty one filters nothing.
pub fn check_regex(pattern: &str) -> Result<Option<String>, Error> {
    if pattern.contains(char::REPLACEMENT_CHARACTER) {
        return Err(Error::new(
            "the kernel filter is not valid text; save the file as UTF-8",
        ));
    }
    match regex_lite::Regex::new(pattern) {
        Ok(_) => Ok((!pattern.is_empty()).then(|| pattern.into())),
        Err(error) => Err(Error::new(format_args!(
            "`{pattern}` is not a regular expression: {error}"
        ))),
    }
}
