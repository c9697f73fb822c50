//! The tags of rocprof's files. They are called XML, but values need no quotes and `#` starts a
//! comment, so an XML parser would refuse nearly all of them.

use super::{MAX_DEPTH, Source};
use crate::error::{Error, Location};

#[derive(Debug)]
pub(super) enum Item {
    Open(Tag),
    Close(String),
    /// `#include "FILE"`
    Include(String, Location),
}

#[derive(Debug)]
pub(super) struct Tag {
    /// In lower case, as are the attributes' names.
    pub name: String,
    pub attributes: Vec<(String, String)>,
    pub location: Location,
}

impl Tag {
    pub fn get(&self, name: &str) -> Option<&str> {
        let (_, value) = self.attributes.iter().find(|(key, _)| key == name)?;
        Some(value)
    }

    pub fn error(&self, message: impl std::fmt::Display) -> Error {
        Error::at(self.location.clone(), message)
    }
}

pub(super) fn parse(source: &Source) -> Result<Vec<Item>, Error> {
    let mut scanner = Scanner {
        source,
        rest: &source.text,
        line: 1,
    };
    // rocprof's files leave tags with attributes open, so only the others nest.
    let (mut items, mut open) = (Vec::new(), Vec::new());
    loop {
        scanner.take_until(|c| !c.is_whitespace());
        if scanner.rest.is_empty() {
            return Ok(items);
        } else if scanner.eat("#include") {
            let file = scanner.take_until(|c| c == '\n');
            let file = file.trim().trim_matches(['"', '<', '>']);
            items.push(Item::Include(file.into(), scanner.here()));
        } else if scanner.eat("#") {
            scanner.take_until(|c| c == '\n');
        } else if scanner.eat("<!--") {
            scanner.take_through("-->")?;
        } else if scanner.eat("<?") {
            scanner.take_through(">")?;
        } else if scanner.eat("</") {
            let name = scanner.take_through(">")?.trim().to_lowercase();
            open.pop_if(|last| *last == name);
            items.push(Item::Close(name));
        } else if scanner.eat("<") {
            scanner.tag(&mut items)?;
            if let Some(Item::Open(tag)) = items.last()
                && tag.attributes.is_empty()
            {
                open.push(tag.name.clone());
                if open.len() > MAX_DEPTH {
                    return Err(tag.error(format_args!("nesting exceeds {MAX_DEPTH} levels")));
                }
            }
        } else {
            return Err(scanner.unexpected("a tag such as `<metric`"));
        }
    }
}

#[derive(Clone, Copy)]
struct Scanner<'a> {
    source: &'a Source,
    rest: &'a str,
    line: usize,
}

impl<'a> Scanner<'a> {
    fn here(&self) -> Location {
        self.source.line(self.line)
    }

    fn unexpected(&self, expected: &str) -> Error {
        let start: String = self.rest.chars().take(40).collect();
        let found = start.lines().next().unwrap_or("the end of the file");
        Error::at(self.here(), format!("expected {expected}, not `{found}`"))
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.line += taken.matches('\n').count();
        self.rest = rest;
        taken
    }

    fn eat(&mut self, symbol: &str) -> bool {
        let found = self.rest.starts_with(symbol);
        self.take(if found { symbol.len() } else { 0 });
        found
    }

    fn take_until(&mut self, end: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(end).unwrap_or(self.rest.len()))
    }

    fn take_through(&mut self, end: &str) -> Result<&'a str, Error> {
        let length = self.rest.find(end);
        let missing = || Error::at(self.here(), format!("the closing `{end}` is missing"));
        let taken = self.take(length.ok_or_else(missing)?);
        self.take(end.len());
        Ok(taken)
    }

    fn name(&mut self) -> String {
        let name = self.take_until(|c| !c.is_alphanumeric() && c != '_' && c != '-');
        name.to_lowercase()
    }

    /// What follows a `<`.
    fn tag(&mut self, items: &mut Vec<Item>) -> Result<(), Error> {
        let mut tag = Tag {
            location: self.here(),
            name: self.name(),
            attributes: Vec::new(),
        };
        loop {
            self.take_until(|c| !c.is_whitespace());
            if self.eat("#") {
                self.take_until(|c| c == '\n');
            } else if self.eat(">") {
                items.push(Item::Open(tag));
                return Ok(());
            } else if self.eat("/>") {
                let close = Item::Close(tag.name.clone());
                items.extend([Item::Open(tag), close]);
                return Ok(());
            } else {
                let before = *self;
                let name = self.name();
                self.take_until(|c| !c.is_whitespace());
                if !self.eat("=") {
                    return Err(before.unexpected("`NAME=VALUE` or `>`"));
                }
                tag.attributes.push((name, self.value()?));
            }
        }
    }

    fn value(&mut self) -> Result<String, Error> {
        let mut value = String::new();
        // A list without quotes goes on after a comma.
        while value.is_empty() || value.ends_with(',') {
            self.take_until(|c| !c.is_whitespace());
            if let Some(quote) = ["\"", "'"].into_iter().find(|quote| self.eat(quote)) {
                value += self.take_through(quote)?;
                break;
            }
            let end = self.rest.find(|c: char| c.is_whitespace() || c == '>');
            let (word, after) = self.rest.split_at(end.unwrap_or(self.rest.len()));
            let word = match after.starts_with('>') {
                true => word.strip_suffix('/').unwrap_or(word),
                false => word,
            };
            let is_next_attribute = word.contains('=') && !word.contains(":device=");
            if word.is_empty() || is_next_attribute || word.starts_with('#') {
                break;
            }
            value += self.take(word.len());
        }
        let value = value.replace("&lt;", "<").replace("&gt;", ">");
        Ok(value.replace("&quot;", "\"").replace("&amp;", "&"))
    }
}
