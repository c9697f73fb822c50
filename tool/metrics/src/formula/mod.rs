//! The language of derived metrics, as rocprofiler-sdk's counter definitions use it.
//!
//! ```text
//! formula   = product { ("+" | "-") product }
//! product   = factor { ("*" | "/") factor }
//! factor    = number | name | "-" factor | "(" formula ")"
//!           | "reduce(" formula "," ("sum" | "min" | "max" | "avr") [ ",[" dimension,... "]" ] ")"
//!           | "select(" formula ",[" dimension "=[" index,... "]",... "])"
//!           | "min(" formula "," formula ")"
//!           | "accumulate(" formula "," ("HIGH_RES" | "LOW_RES" | "NONE") ")"
//! name      = SQ_WAVES | TCC_HIT[3] | TCC:3:17 | "page-faults"
//! ```

mod array;
mod parse;

pub(crate) use array::{Array, Shape};
pub use parse::{MAX_LENGTH, MAX_NESTING, SyntaxError};

use std::fmt;
use std::ops::RangeInclusive;

/// A parsed formula. [`fmt::Display`] gives text that parses to the same formula.
#[derive(Clone, Debug, PartialEq)]
pub enum Formula {
    Number(f64),
    Name(String),
    Negate(Box<Formula>),
    /// Operators of one precedence, applied from the left. A flat list keeps the depth of the
    /// tree, and so the stack, bounded by the nesting of the text.
    Chain(Box<Formula>, Vec<(Operator, Formula)>),
    /// With no dimension named, all of them are reduced.
    Reduce(Box<Formula>, Reduction, Vec<Dimension>),
    Select(Box<Formula>, Vec<(Dimension, Vec<RangeInclusive<u32>>)>),
    /// The lesser of two. It is our own: rocprofiler-sdk does not have it.
    Min(Box<Formula>, Box<Formula>),
    /// The sum of a level over time. The catalogue turns it into a counter of its own.
    Accumulate(Box<Formula>, Resolution),
}

/// Declares an enum together with the spelling of each variant.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($variant),* }

        impl $name {
            const WORDS: &[(&str, Self)] = &[$(($word, Self::$variant)),*];
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(Self::WORDS[*self as usize].0)
            }
        }
    };
}

words!(Operator { Add = "+", Subtract = "-", Multiply = "*", Divide = "/" });
words!(Reduction { Sum = "sum", Min = "min", Max = "max", Average = "avr" });
words!(Resolution { High = "HIGH_RES", Low = "LOW_RES", None = "NONE" });
words!(
    /// The axes of a counter's samples, outermost first.
    Dimension {
        Instance = "DIMENSION_INSTANCE",
        Xcc = "DIMENSION_XCC",
        Engine = "DIMENSION_SHADER_ENGINE",
        Array = "DIMENSION_SHADER_ARRAY",
        Wgp = "DIMENSION_WGP",
    }
);

impl Formula {
    pub(crate) fn reduced(self, reduction: Reduction, dimensions: &[Dimension]) -> Self {
        Self::Reduce(Box::new(self), reduction, dimensions.to_vec())
    }

    pub(crate) fn operands(&self) -> Vec<&Formula> {
        match self {
            Self::Number(_) | Self::Name(_) => Vec::new(),
            Self::Min(a, b) => vec![a, b],
            Self::Chain(first, rest) => {
                let rest = rest.iter().map(|(_, operand)| operand);
                [&**first].into_iter().chain(rest).collect()
            }
            Self::Negate(x) | Self::Reduce(x, ..) | Self::Select(x, _) | Self::Accumulate(x, _) => {
                vec![x]
            }
        }
    }

    pub(crate) fn operands_mut(&mut self) -> Vec<&mut Formula> {
        match self {
            Self::Number(_) | Self::Name(_) => Vec::new(),
            Self::Min(a, b) => vec![a, b],
            Self::Chain(first, rest) => {
                let rest = rest.iter_mut().map(|(_, operand)| operand);
                [&mut **first].into_iter().chain(rest).collect()
            }
            Self::Negate(x) | Self::Reduce(x, ..) | Self::Select(x, _) | Self::Accumulate(x, _) => {
                vec![x]
            }
        }
    }

    /// Every name in the formula, from the left, with repeats.
    pub fn names(&self) -> Vec<&str> {
        match self {
            Self::Name(name) => vec![name],
            _ => self.operands().into_iter().flat_map(Self::names).collect(),
        }
    }

    /// The power of k by which its value grows if each name's grows by k to the power that `of`
    /// gives. `None` for a sum of terms that differ in this.
    pub(crate) fn degree(&self, of: &impl Fn(&str) -> i32) -> Option<i32> {
        match self {
            Self::Number(_) => Some(0),
            Self::Name(name) => Some(of(name)),
            Self::Min(a, b) => a.degree(of).filter(|&degree| b.degree(of) == Some(degree)),
            Self::Chain(first, rest) => {
                rest.iter()
                    .try_fold(first.degree(of)?, |left, (operator, right)| {
                        let right = right.degree(of)?;
                        match operator {
                            Operator::Multiply => Some(left + right),
                            Operator::Divide => Some(left - right),
                            _ => (left == right).then_some(left),
                        }
                    })
            }
            Self::Negate(x) | Self::Reduce(x, ..) | Self::Select(x, _) | Self::Accumulate(x, _) => {
                x.degree(of)
            }
        }
    }

    /// `None` is "undefined": a name without a value, or operands whose shapes do not match.
    /// A division by zero leaves an undefined element, which spreads to whatever uses it.
    pub(crate) fn evaluate(&self, value_of: &impl Fn(&str) -> Option<Array>) -> Option<Array> {
        match self {
            Self::Number(number) => Some(Array::scalar(*number)),
            Self::Name(name) => value_of(name),
            Self::Negate(x) => Array::scalar(0.0).apply(Operator::Subtract, &x.evaluate(value_of)?),
            Self::Chain(first, rest) => rest
                .iter()
                .try_fold(first.evaluate(value_of)?, |left, (operator, right)| {
                    left.apply(*operator, &right.evaluate(value_of)?)
                }),
            Self::Reduce(x, reduction, dimensions) => {
                Some(x.evaluate(value_of)?.reduce(*reduction, dimensions))
            }
            Self::Select(x, choices) => choices
                .iter()
                .try_fold(x.evaluate(value_of)?, |array, (dimension, indices)| {
                    array.select(*dimension, indices)
                }),
            Self::Min(a, b) => a
                .evaluate(value_of)?
                .zip(&b.evaluate(value_of)?, array::lesser),
            Self::Accumulate(x, Resolution::None) => x.evaluate(value_of),
            Self::Accumulate(..) => None,
        }
    }

    fn is_sum(&self) -> bool {
        matches!(self, Self::Chain(_, rest) if matches!(rest[0].0, Operator::Add | Operator::Subtract))
    }

    fn write_operand(&self, operand: &Self, f: &mut fmt::Formatter) -> fmt::Result {
        let binds_tighter = self.is_sum() && !operand.is_sum();
        match operand {
            Self::Chain(..) if !binds_tighter => write!(f, "({operand})"),
            _ => write!(f, "{operand}"),
        }
    }
}

fn commas<T>(items: &[T], text: impl Fn(&T) -> String) -> String {
    items.iter().map(text).collect::<Vec<_>>().join(",")
}

impl fmt::Display for Formula {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Name(name) if parse::is_bare_name(name) => f.write_str(name),
            Self::Name(name) => write!(f, "\"{name}\""),
            Self::Negate(x) => {
                f.write_str("-")?;
                self.write_operand(x, f)
            }
            Self::Chain(first, rest) => {
                self.write_operand(first, f)?;
                rest.iter().try_for_each(|(operator, operand)| {
                    write!(f, "{operator}")?;
                    self.write_operand(operand, f)
                })
            }
            Self::Reduce(x, reduction, dimensions) if dimensions.is_empty() => {
                write!(f, "reduce({x},{reduction})")
            }
            Self::Reduce(x, reduction, dimensions) => {
                let dimensions = commas(dimensions, Dimension::to_string);
                write!(f, "reduce({x},{reduction},[{dimensions}])")
            }
            Self::Select(x, choices) => {
                let range = |range: &RangeInclusive<u32>| match (range.start(), range.end()) {
                    (first, last) if first == last => first.to_string(),
                    (first, last) => format!("{first}:{last}"),
                };
                let choices = commas(choices, |(dimension, indices)| {
                    format!("{dimension}=[{}]", commas(indices, range))
                });
                write!(f, "select({x},[{choices}])")
            }
            Self::Min(a, b) => write!(f, "min({a},{b})"),
            Self::Accumulate(x, resolution) => write!(f, "accumulate({x},{resolution})"),
        }
    }
}
