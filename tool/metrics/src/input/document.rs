//! YAML, and so JSON, as a tree that remembers lines. Scalars stay text: their key gives the type.

use super::{MAX_DEPTH, Source};
use crate::error::{Error, Location, did_you_mean};
use saphyr_parser::{Event, Parser, ScalarStyle};
use std::collections::{HashMap, HashSet};
use std::fmt::Display;

/// The size of the tree in bytes, roughly. An alias counts as a copy, so it cannot multiply.
const MAX_WEIGHT: usize = 32 << 20;

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub location: Location,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub(super) enum Content {
    /// Null is empty text.
    Text(String),
    List(Vec<Node>),
    Map(Vec<Field>),
}

#[derive(Clone, Debug)]
pub(super) struct Field {
    pub key: String,
    pub location: Location,
    pub value: Node,
}

impl Node {
    pub fn error(&self, message: impl Display) -> Error {
        Error::at(self.location.clone(), message)
    }

    pub fn text(&self) -> Result<&str, Error> {
        match &self.content {
            Content::Text(text) => Ok(text),
            _ => Err(self.error("expected a single value")),
        }
    }

    /// A lone value is a list of one, and null is a list of none.
    pub fn items(&self) -> &[Node] {
        match &self.content {
            Content::List(items) => items,
            Content::Text(text) if text.is_empty() => &[],
            _ => std::slice::from_ref(self),
        }
    }

    /// The values of a list, however it is nested.
    pub fn leaves(&self) -> Vec<&Node> {
        match &self.content {
            Content::List(items) => items.iter().flat_map(Self::leaves).collect(),
            _ => vec![self],
        }
    }

    pub fn fields(&self) -> Result<&[Field], Error> {
        match &self.content {
            Content::Map(fields) => Ok(fields),
            _ => Err(self.error("expected keys with values")),
        }
    }

    /// Null, or an empty text, list or map.
    pub fn is_empty(&self) -> bool {
        self.items().is_empty() || self.fields().is_ok_and(<[_]>::is_empty)
    }

    /// The fields under their keys in lower case with underscores. A key may be repeated only
    /// with the same value.
    pub fn settings(&self) -> Result<Vec<(String, &Field)>, Error> {
        let mut seen = HashMap::new();
        let mut settings = Vec::new();
        for field in self.fields()? {
            let key = field.key.trim().to_lowercase().replace('-', "_");
            match seen.insert(key.clone(), &field.value) {
                None => settings.push((key, field)),
                Some(earlier) if earlier.says_the_same(&field.value) => {}
                Some(_) => {
                    let message = format!("`{key}` is given twice");
                    return Err(Error::at(field.location.clone(), message));
                }
            }
        }
        Ok(settings)
    }

    fn says_the_same(&self, other: &Self) -> bool {
        match (&self.content, &other.content) {
            (Content::Text(a), Content::Text(b)) => a == b,
            (Content::List(a), Content::List(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.says_the_same(b))
            }
            _ => false,
        }
    }

    /// Size and depth.
    fn measure(&self) -> (usize, usize) {
        let (text, children): (usize, Vec<&Node>) = match &self.content {
            Content::Text(text) => (text.len(), Vec::new()),
            Content::List(items) => (0, items.iter().collect()),
            Content::Map(fields) => (
                fields.iter().map(|f| f.key.len()).sum(),
                fields.iter().map(|f| &f.value).collect(),
            ),
        };
        let add =
            |(size, depth): (usize, usize), (s, d): (usize, usize)| (size + s, depth.max(d + 1));
        children
            .into_iter()
            .map(Self::measure)
            .fold((size_of::<Node>() + text, 0), add)
    }
}

impl Field {
    pub fn unknown<'a>(&self, known: impl IntoIterator<Item = &'a str>) -> Error {
        let advice = did_you_mean(&self.key, known);
        Error::at(
            self.location.clone(),
            format_args!("unknown key `{}`.{advice}", self.key),
        )
    }
}

/// YAML forbids tabs in indentation, but editors put them there, each with its own tab width.
/// Where tabs are mixed with spaces or list marks, only the right width lines the keys up.
pub(super) fn parse(source: &Source) -> Result<Node, Error> {
    let other_widths: &[usize] = if source.text.contains('\t') {
        &[4, 8]
    } else {
        &[]
    };
    parse_with(source, 2).or_else(|error| {
        let mut attempts = other_widths.iter().map(|&width| parse_with(source, width));
        attempts.find(Result::is_ok).unwrap_or(Err(error))
    })
}

fn parse_with(source: &Source, tab_width: usize) -> Result<Node, Error> {
    let text: Vec<_> = source
        .text
        .lines()
        .map(|line| expand_tabs(line, tab_width))
        .collect();
    let text = text.join("\n");
    let mut builder = Builder {
        source,
        parser: Parser::new_from_str(&text),
        anchors: HashMap::new(),
        weight: 0,
    };
    let root = builder.node(0)?;
    let root = root.ok_or_else(|| Error::at(source.line(1), "the file is empty"))?;
    while let Some(extra) = builder.node(0)? {
        if !extra.items().is_empty() {
            return Err(extra.error("a second document starts here; join it to the first"));
        }
    }
    Ok(root)
}

fn expand_tabs(line: &str, tab_width: usize) -> String {
    let content = line.trim_start_matches([' ', '\t']);
    let width = line[..line.len() - content.len()]
        .chars()
        .fold(0, |width, c| match c {
            '\t' => (width / tab_width + 1) * tab_width,
            _ => width + 1,
        });
    " ".repeat(width) + &content.replace('\t', " ")
}

struct Builder<'a> {
    source: &'a Source,
    parser: Parser<'a, saphyr_parser::StrInput<'a>>,
    anchors: HashMap<usize, Node>,
    weight: usize,
}

impl Builder<'_> {
    /// The next node, or `None` at the end of the enclosing list, map or file.
    fn node(&mut self, depth: usize) -> Result<Option<Node>, Error> {
        let (event, location) = loop {
            match self.parser.next_event() {
                None => return Ok(None),
                Some(Err(error)) => {
                    let location = self.source.line(error.marker().line());
                    return Err(Error::at(
                        location,
                        format_args!("not valid YAML or JSON: {}", error.info()),
                    ));
                }
                Some(Ok((
                    Event::StreamStart | Event::DocumentStart(_) | Event::DocumentEnd,
                    _,
                ))) => {}
                Some(Ok((event, span))) => break (event, self.source.line(span.start.line())),
            }
        };
        self.charge((size_of::<Node>(), depth), &location)?;
        let (content, anchor) = match event {
            Event::Scalar(text, style, anchor, _) => {
                let is_null = style == ScalarStyle::Plain
                    && (text == "~" || text.eq_ignore_ascii_case("null"));
                (
                    Content::Text(if is_null { String::new() } else { text.into() }),
                    anchor,
                )
            }
            Event::SequenceStart(anchor, _) => {
                let items = std::iter::from_fn(|| self.node(depth + 1).transpose());
                (Content::List(items.collect::<Result<_, _>>()?), anchor)
            }
            Event::MappingStart(anchor, _) => (Content::Map(self.fields(depth + 1)?), anchor),
            Event::Alias(anchor) => {
                let Some(original) = self.anchors.get(&anchor).cloned() else {
                    return Err(Error::at(location, "this alias refers to itself"));
                };
                let (size, height) = original.measure();
                self.charge((size, depth + height), &location)?;
                return Ok(Some(original));
            }
            _ => return Ok(None),
        };
        let node = Node { location, content };
        if anchor != 0 {
            self.charge(node.measure(), &node.location)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(Some(node))
    }

    fn fields(&mut self, depth: usize) -> Result<Vec<Field>, Error> {
        let (mut fields, mut inherited) = (Vec::new(), Vec::new());
        while let Some(key) = self.node(depth)? {
            let value = self
                .node(depth)?
                .ok_or_else(|| key.error("this key has no value"))?;
            if key.text()? == "<<" {
                for base in value.items() {
                    inherited.extend_from_slice(base.fields()?);
                }
            } else {
                fields.push(Field {
                    key: key.text()?.into(),
                    location: key.location,
                    value,
                });
            }
        }
        let mut keys: HashSet<String> = fields.iter().map(|field| field.key.clone()).collect();
        fields.extend(
            inherited
                .into_iter()
                .filter(|field| keys.insert(field.key.clone())),
        );
        Ok(fields)
    }

    fn charge(&mut self, (size, depth): (usize, usize), location: &Location) -> Result<(), Error> {
        self.weight += size;
        let problem = match () {
            () if depth > MAX_DEPTH => format!("nesting exceeds {MAX_DEPTH} levels"),
            () if self.weight > MAX_WEIGHT => {
                format!("the content exceeds {} MiB once read", MAX_WEIGHT >> 20)
            }
            () => return Ok(()),
        };
        Err(Error::at(location.clone(), problem))
    }
}
