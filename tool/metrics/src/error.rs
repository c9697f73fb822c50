//! Errors in what the user wrote, with the place where they wrote it.

use std::fmt;
use std::sync::Arc;

/// A line of a file, from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub file: Arc<str>,
    pub line: usize,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)
    }
}

/// A finished message: the cause, and the remedy where there is one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    /// Messages quote files, which may hold terminal escapes and megabytes on one line.
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        let message = message.to_string().replace(char::is_control, "\u{fffd}");
        let words = Vec::from_iter(message.split(' ').map(|word| shortened(word, 100)));
        Self(shortened(&words.join(" "), 4000))
    }

    /// Several errors, each on a line under `heading`. One alone needs no heading.
    pub(crate) fn list(heading: String, mut errors: Vec<Self>) -> Self {
        match errors.len() {
            1 => errors.remove(0),
            _ => Self(
                errors
                    .iter()
                    .fold(heading, |all, one| all + "\n  " + &one.0),
            ),
        }
    }

    pub(crate) fn at(location: impl Into<Option<Location>>, message: impl fmt::Display) -> Self {
        match location.into() {
            Some(location) => Self::new(format_args!("{location}: {message}")),
            None => Self::new(message),
        }
    }
}

/// At most `kept` characters from each end of `text`.
fn shortened(text: &str, kept: usize) -> String {
    let mut starts = text.char_indices().map(|(at, _)| at);
    match (starts.nth(kept), starts.nth_back(kept)) {
        (Some(head), Some(tail)) => format!("{}...{}", &text[..head], &text[tail..]),
        _ => text.into(),
    }
}

/// A sentence with the closest candidates and a space before it, or nothing if none is close.
pub fn did_you_mean(word: &str, candidates: impl IntoIterator<Item = impl Into<String>>) -> String {
    let lower: String = word.chars().take(100).collect::<String>().to_lowercase();
    let scored = candidates
        .into_iter()
        .map(Into::into)
        .filter(|c: &String| c != word);
    let tolerance = (lower.len() / 3).max(1);
    let distance = |candidate: &str| {
        let edits = strsim::osa_distance(&lower, candidate);
        // A name cut off between its words is as good as the worst misspelling.
        let is_cut_off = candidate
            .strip_prefix(&lower)
            .is_some_and(|rest| rest.starts_with(['-', '_']));
        if is_cut_off {
            edits.min(tolerance)
        } else {
            edits
        }
    };
    let mut scored: Vec<_> = scored.map(|c| (distance(&c.to_lowercase()), c)).collect();
    scored.sort_unstable();
    scored.dedup();
    let best = scored
        .first()
        .map(|first| first.0)
        .filter(|&best| best <= tolerance);
    let closest = scored
        .into_iter()
        .take_while(|(distance, _)| Some(*distance) == best);
    let closest: Vec<_> = closest.take(3).map(|(_, candidate)| candidate).collect();
    match closest.is_empty() {
        true => String::new(),
        false => format!(" Did you mean {}?", closest.join(" or ")),
    }
}
