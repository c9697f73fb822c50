//! A recursive-descent parser with fixed limits, since formulas come from users' files.

use super::{Dimension, Formula, Operator, Reduction, Resolution};
use std::ops::RangeInclusive;
use std::str::FromStr;

/// Bytes of one formula, also after the metrics that it names are written out.
pub const MAX_LENGTH: usize = 16 * 1024;
/// Levels of parentheses, calls and signs.
pub const MAX_NESTING: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem} at character {position} of the formula")]
pub struct SyntaxError {
    problem: String,
    position: usize,
}

type Parsed<T> = Result<T, SyntaxError>;

impl FromStr for Formula {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Parsed<Self> {
        let mut parser = Parser::new(text);
        if text.len() > MAX_LENGTH {
            return parser.fail(format!("more than {MAX_LENGTH} bytes follow"));
        }
        let formula = parser.sum()?;
        if !parser.rest.trim_start().is_empty() {
            return parser.fail("expected an operator".into());
        }
        Ok(formula)
    }
}

/// Whether a name can be written without quotes.
pub(super) fn is_bare_name(name: &str) -> bool {
    let starts_a_word = name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    starts_a_word && Parser::new(name).name().is_ok_and(|parsed| parsed == name)
}

struct Parser<'a> {
    text: &'a str,
    rest: &'a str,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn new(text: &'a str) -> Self {
        Self {
            text,
            rest: text,
            depth: 0,
        }
    }

    fn fail<T>(&self, problem: String) -> Parsed<T> {
        let read = &self.text[..self.text.len() - self.rest.trim_start().len()];
        let position = read.chars().count() + 1;
        Err(SyntaxError { problem, position })
    }

    fn eat(&mut self, symbol: &str) -> bool {
        let after = self.rest.trim_start().strip_prefix(symbol);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    fn expect(&mut self, symbol: &str) -> Parsed<()> {
        match self.eat(symbol) {
            true => Ok(()),
            false => self.fail(format!("expected `{symbol}`")),
        }
    }

    fn take_while(&mut self, mut wanted: impl FnMut(char) -> bool) -> &'a str {
        let text = self.rest.trim_start();
        let (taken, rest) = text.split_at(text.find(|c| !wanted(c)).unwrap_or(text.len()));
        self.rest = rest;
        taken
    }

    fn word(&mut self) -> &'a str {
        self.take_while(|c| c.is_ascii_alphanumeric() || c == '_')
    }

    /// Parses what `take` takes; on failure, points at its start.
    fn token<T>(
        &mut self,
        expected: impl FnOnce() -> String,
        take: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Parsed<T> {
        let before = self.rest;
        take(self).map_or_else(
            || {
                self.rest = before;
                self.fail(format!("expected {}", expected()))
            },
            Ok,
        )
    }

    fn keyword<T: Copy>(&mut self, words: &[(&str, T)]) -> Parsed<T> {
        let choices = || words.iter().map(|w| w.0).collect::<Vec<_>>().join(" or ");
        self.token(choices, |parser| {
            let word = parser.word();
            let found = words.iter().find(|w| w.0.eq_ignore_ascii_case(word));
            found.map(|w| w.1)
        })
    }

    fn index(&mut self) -> Parsed<u32> {
        self.token(|| "an index".into(), |parser| parser.word().parse().ok())
    }

    /// `[item, item, ...]`
    fn list<T>(&mut self, item: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.expect("[")?;
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        self.expect("]")?;
        Ok(items)
    }

    fn chain(
        &mut self,
        operators: &[(&str, Operator)],
        operand: fn(&mut Self) -> Parsed<Formula>,
    ) -> Parsed<Formula> {
        let first = operand(self)?;
        let mut rest = Vec::new();
        while let Some(&(_, operator)) = operators.iter().find(|(symbol, _)| self.eat(symbol)) {
            rest.push((operator, operand(self)?));
        }
        Ok(match rest.is_empty() {
            true => first,
            false => Formula::Chain(Box::new(first), rest),
        })
    }

    fn sum(&mut self) -> Parsed<Formula> {
        self.chain(&Operator::WORDS[..2], Self::product)
    }

    fn product(&mut self) -> Parsed<Formula> {
        self.chain(&Operator::WORDS[2..], Self::factor)
    }

    fn factor(&mut self) -> Parsed<Formula> {
        if self.depth == MAX_NESTING {
            return self.fail(format!("nesting exceeds {MAX_NESTING} levels"));
        }
        self.depth += 1;
        let formula = match self.rest.trim_start().chars().next() {
            Some('0'..='9' | '.') => Formula::Number(self.number()?),
            Some('a'..='z' | 'A'..='Z' | '_') => self.name_or_call()?,
            _ if self.eat("-") => Formula::Negate(Box::new(self.factor()?)),
            _ if self.eat("(") => {
                let inner = self.sum()?;
                self.expect(")")?;
                inner
            }
            _ if self.eat("\"") => {
                let name = self.take_while(|c| c != '"');
                self.expect("\"")?;
                Formula::Name(name.into())
            }
            _ => return self.fail("expected a number, a name or `(`".into()),
        };
        self.depth -= 1;
        Ok(formula)
    }

    fn number(&mut self) -> Parsed<f64> {
        let mut previous = ' ';
        let continues = |c: char| {
            let after_exponent = matches!(std::mem::replace(&mut previous, c), 'e' | 'E');
            c.is_ascii_alphanumeric() || c == '.' || (after_exponent && matches!(c, '+' | '-'))
        };
        self.token(
            || "a number".into(),
            |parser| {
                let number: f64 = parser.take_while(continues).parse().ok()?;
                number.is_finite().then_some(number)
            },
        )
    }

    fn name(&mut self) -> Parsed<String> {
        let word = self.word();
        if self.eat("[") {
            let instance = self.index()?;
            self.expect("]")?;
            Ok(format!("{word}[{instance}]"))
        } else if self.eat(":") {
            let instance = self.index()?;
            self.expect(":")?;
            Ok(format!("{word}:{instance}:{}", self.index()?))
        } else {
            Ok(word.into())
        }
    }

    fn name_or_call(&mut self) -> Parsed<Formula> {
        let start = self.rest;
        let name = self.name()?;
        if !self.eat("(") {
            return Ok(Formula::Name(name));
        }
        let finish: fn(&mut Self, Box<Formula>) -> Parsed<Formula> = match name.as_str() {
            "reduce" => Self::reduce,
            "min" => |parser, a| Ok(Formula::Min(a, Box::new(parser.sum()?))),
            "select" => |parser, x| Ok(Formula::Select(x, parser.list(Self::choice)?)),
            "accumulate" => {
                |parser, x| Ok(Formula::Accumulate(x, parser.keyword(Resolution::WORDS)?))
            }
            _ => {
                self.rest = start;
                return self.fail(format!("`{name}` is not reduce, select, accumulate or min"));
            }
        };
        let operand = Box::new(self.sum()?);
        self.expect(",")?;
        let call = finish(self, operand)?;
        self.expect(")")?;
        Ok(call)
    }

    fn reduce(&mut self, operand: Box<Formula>) -> Parsed<Formula> {
        let reduction = self.keyword(Reduction::WORDS)?;
        let dimensions = match self.eat(",") {
            true => self.list(|parser| parser.keyword(Dimension::WORDS))?,
            false => Vec::new(),
        };
        Ok(Formula::Reduce(operand, reduction, dimensions))
    }

    /// `DIMENSION_XCC=[0,2:3]`
    fn choice(&mut self) -> Parsed<(Dimension, Vec<RangeInclusive<u32>>)> {
        let dimension = self.keyword(Dimension::WORDS)?;
        self.expect("=")?;
        let indices = self.list(|parser| {
            let first = parser.index()?;
            let is_range = parser.eat(":") || parser.eat("-");
            let last = if is_range { parser.index()? } else { first };
            match first <= last {
                true => Ok(first..=last),
                false => parser.fail(format!("the range from {first} to {last} is empty")),
            }
        })?;
        Ok((dimension, indices))
    }
}
