//! The values that formulas work on: a counter's samples along its five dimensions.

use super::{Dimension, Operator, Reduction};
use std::ops::RangeInclusive;

/// The extent of each [`Dimension`]; 1 where a counter does not vary along it.
pub(crate) type Shape = [usize; 5];

/// Elements in row-major order. NaN marks an undefined element.
#[derive(Clone, Debug)]
pub(crate) struct Array {
    shape: Shape,
    values: Vec<f64>,
}

/// The coordinates of every element of `shape`, in order.
fn coordinates(shape: Shape) -> impl Iterator<Item = Shape> {
    (0..shape.iter().product()).map(move |mut index: usize| {
        let mut at = [0; 5];
        for (coordinate, extent) in at.iter_mut().zip(shape).rev() {
            (*coordinate, index) = (index % extent, index / extent);
        }
        at
    })
}

/// Where `at` lies in `shape`. A dimension of extent 1 answers for every coordinate.
fn offset(shape: Shape, at: Shape) -> usize {
    let step = |offset, (extent, at): (usize, usize)| offset * extent + at.min(extent - 1);
    shape.into_iter().zip(at).fold(0, step)
}

/// Undefined if either is.
pub(super) fn lesser(a: f64, b: f64) -> f64 {
    if b < a || b.is_nan() { b } else { a }
}

impl Array {
    /// `samples` must hold one value for each element of `shape`, and at least one.
    pub fn new(shape: Shape, samples: &[u64]) -> Self {
        let values = samples.iter().map(|&sample| sample as f64).collect();
        Self { shape, values }
    }

    pub fn scalar(value: f64) -> Self {
        Self {
            shape: [1; 5],
            values: vec![value],
        }
    }

    /// The sum of all elements, unless one is undefined.
    pub fn total(&self) -> Option<f64> {
        Some(self.values.iter().sum::<f64>()).filter(|total| total.is_finite())
    }

    pub fn apply(&self, operator: Operator, other: &Self) -> Option<Self> {
        self.zip(other, |left, right| match operator {
            Operator::Add => left + right,
            Operator::Subtract => left - right,
            Operator::Multiply => left * right,
            Operator::Divide if right == 0.0 => f64::NAN,
            Operator::Divide => left / right,
        })
    }

    /// Element by element; an operand is repeated along the dimensions that it lacks.
    pub fn zip(&self, other: &Self, combine: impl Fn(f64, f64) -> f64) -> Option<Self> {
        let mut shape = self.shape;
        for (extent, other) in shape.iter_mut().zip(other.shape) {
            if *extent != other && *extent != 1 && other != 1 {
                return None;
            }
            *extent = other.max(*extent);
        }
        let element = |at| {
            let left = self.values[offset(self.shape, at)];
            let right = other.values[offset(other.shape, at)];
            combine(left, right)
        };
        let values = coordinates(shape).map(element).collect();
        Some(Self { shape, values })
    }

    /// Folds `dimensions` away, or all of them if none is named.
    pub fn reduce(&self, reduction: Reduction, dimensions: &[Dimension]) -> Self {
        // `f64::min` and `f64::max` would drop an undefined element.
        let (start, fold): (f64, fn(f64, f64) -> f64) = match reduction {
            Reduction::Sum | Reduction::Average => (0.0, |a, b| a + b),
            Reduction::Min => (f64::INFINITY, lesser),
            Reduction::Max => (
                f64::NEG_INFINITY,
                |a, b| if b > a || b.is_nan() { b } else { a },
            ),
        };
        let mut result = Self::scalar(start);
        if dimensions.is_empty() {
            result.values[0] = self.values.iter().copied().fold(start, fold);
        } else {
            result.shape = self.shape;
            for &dimension in dimensions {
                result.shape[dimension as usize] = 1;
            }
            result.values = vec![start; result.shape.iter().product()];
            for (at, &value) in coordinates(self.shape).zip(&self.values) {
                let folded = &mut result.values[offset(result.shape, at)];
                *folded = fold(*folded, value);
            }
        }
        if reduction == Reduction::Average {
            let count = (self.values.len() / result.values.len()) as f64;
            result.values.iter_mut().for_each(|sum| *sum /= count);
        }
        result
    }

    /// Keeps `indices` of one dimension. `None` if the device has no such index.
    pub fn select(&self, dimension: Dimension, indices: &[RangeInclusive<u32>]) -> Option<Self> {
        let axis = dimension as usize;
        if indices
            .iter()
            .any(|r| *r.end() as usize >= self.shape[axis])
        {
            return None;
        }
        let chosen = |index: usize| indices.iter().any(|r| r.contains(&(index as u32)));
        let mut shape = self.shape;
        shape[axis] = (0..shape[axis]).filter(|&index| chosen(index)).count();
        let elements = coordinates(self.shape).zip(&self.values);
        let values = elements
            .filter(|(at, _)| chosen(at[axis]))
            .map(|(_, v)| *v)
            .collect();
        Some(Self { shape, values })
    }
}
