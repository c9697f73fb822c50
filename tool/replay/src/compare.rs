//! Whether two results of a launch are the same.

use serde::{Deserialize, Serialize};
use wavemeter_capture::npy;

/// From the best to the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outputs {
    #[default]
    Identical,
    /// Floating-point numbers differ by no more than rounding explains.
    Close,
    Differ,
    /// The unchanged launch differs from itself.
    Unstable,
    Failed,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Comparison {
    pub outputs: Outputs,
    /// The largest relative error, if only rounding differs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub largest_error: Option<f64>,
    /// What differs or failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
}

impl Outputs {
    pub fn name(self) -> &'static str {
        match self {
            Self::Identical => "identical",
            Self::Close => "close",
            Self::Differ => "differ",
            Self::Unstable => "unstable",
            Self::Failed => "failed",
        }
    }
}

impl Comparison {
    pub(crate) fn failed(cause: anyhow::Error) -> Self {
        Self {
            outputs: Outputs::Failed,
            largest_error: None,
            cause: Some(format!("{cause:#}")),
        }
    }

    pub(crate) fn worse(self, other: Self) -> Self {
        match (other.outputs, other.largest_error) > (self.outputs, self.largest_error) {
            true => other,
            false => self,
        }
    }

    /// Whether nothing differs but by rounding.
    pub fn agrees(&self) -> bool {
        self.outputs == Outputs::Identical || self.largest_error.is_some()
    }

    /// The verdict with its error or cause.
    pub fn describe(&self) -> String {
        let error = self
            .largest_error
            .map(|error| format!("largest error {error:.1e}"));
        let details = Vec::from_iter(self.cause.iter().cloned().chain(error)).join(", ");
        match details.is_empty() {
            true => self.outputs.name().into(),
            false => format!("{}: {details}", self.outputs.name()),
        }
    }

    /// Compares the memory called `name`, whose elements have NumPy's type `element`. If they are
    /// `normalized`, as in an image of `CL_UNORM_INT8`, they were rounded from floats.
    pub(crate) fn of(
        name: &str,
        element: &str,
        normalized: bool,
        expected: &[u8],
        actual: &[u8],
    ) -> Self {
        if expected == actual {
            return Self::default();
        }
        let size = npy::element_size(element).unwrap_or(1);
        let (tolerance, floor) = match tolerance(element) {
            Some(tolerance) => (Some(tolerance), typical_magnitude(element, size, expected)),
            None => {
                let steps = 2f64.powi(8 * size as i32);
                (normalized.then_some(1.0 / steps), steps)
            }
        };
        let (mut largest, mut wrong, mut first) = (0.0, 0, None);
        for at in differing(expected, actual, size) {
            let pair = [expected, actual].map(|all| number(element, &all[at * size..][..size]));
            let error = relative_error(pair, floor);
            if tolerance.is_some_and(|tolerance| error <= tolerance) {
                largest = error.max(largest);
            } else {
                wrong += 1;
                first.get_or_insert((at, pair));
            }
        }
        let Some((at, pair)) = first else {
            return Self {
                outputs: Outputs::Close,
                largest_error: Some(largest),
                cause: None,
            };
        };
        let [expected_value, actual_value] = pair.map(|value| match element {
            "<f4" | "<f2" => format!("{:?}", value as f32),
            "<f8" => format!("{value:?}"),
            _ => value.to_string(),
        });
        Self {
            outputs: Outputs::Differ,
            largest_error: None,
            cause: Some(format!(
                "{name}[{at}] is {actual_value}, not {expected_value} ({wrong} of {} elements)",
                expected.len() / size
            )),
        }
    }
}

/// The positions of the elements of `size` bytes that differ. Equal blocks are passed over quickly.
pub fn differing<'a>(a: &'a [u8], b: &'a [u8], size: usize) -> impl Iterator<Item = usize> + 'a {
    const BLOCK: usize = 4096;
    let unequal = move |a: &'a [u8], b: &'a [u8], size| {
        let pairs = a.chunks(size).zip(b.chunks(size)).enumerate();
        pairs.filter(|(_, (a, b))| a != b)
    };
    unequal(a, b, BLOCK).flat_map(move |(block, (a, b))| {
        unequal(a, b, size).map(move |(at, _)| block * BLOCK / size + at)
    })
}

/// The relative error that another order of some thousand operations explains.
fn tolerance(element: &str) -> Option<f64> {
    match element {
        "<f2" => Some(1e-2),
        "<f4" => Some(1e-4),
        "<f8" => Some(1e-10),
        _ => None,
    }
}

/// Sums that nearly cancel are judged against `floor`, since their own size says nothing.
fn relative_error([a, b]: [f64; 2], floor: f64) -> f64 {
    match (a - b).abs() / a.abs().max(b.abs()).max(floor) {
        _ if a == b || a.is_nan() && b.is_nan() => 0.0,
        error if error.is_nan() => f64::INFINITY,
        error => error,
    }
}

/// The median size of a sample of the elements that are not zero.
fn typical_magnitude(element: &str, size: usize, bytes: &[u8]) -> f64 {
    // An odd step does not keep to one column of a matrix.
    let sample = bytes
        .chunks_exact(size)
        .step_by((bytes.len() / size / 4096) | 1);
    let sizes = sample.map(|bytes| number(element, bytes).abs());
    let mut sizes = Vec::from_iter(sizes.filter(|size| size.is_normal()));
    sizes.sort_by(f64::total_cmp);
    sizes
        .get(sizes.len().saturating_sub(1) / 2)
        .copied()
        .unwrap_or(0.0)
}

fn number(element: &str, bytes: &[u8]) -> f64 {
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    let (bits, unused) = (u64::from_le_bytes(word), 64 - 8 * bytes.len());
    match element {
        "<f8" => f64::from_bits(bits),
        "<f4" => f32::from_bits(bits as u32).into(),
        "<f2" => {
            let (exponent, fraction) = ((bits >> 10 & 31) as i32, (bits & 1023) as f64 / 1024.0);
            let magnitude = match exponent {
                0 => fraction * 2f64.powi(-14),
                31 if fraction == 0.0 => f64::INFINITY,
                31 => f64::NAN,
                _ => (1.0 + fraction) * 2f64.powi(exponent - 15),
            };
            if bits >> 15 == 0 {
                magnitude
            } else {
                -magnitude
            }
        }
        _ if element.contains('i') => ((bits << unused) as i64 >> unused) as f64,
        _ => bits as f64,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn floats(expected: &[f32], actual: &[f32]) -> Comparison {
        let bytes = |all: &[f32]| Vec::from_iter(all.iter().flat_map(|it| it.to_le_bytes()));
        Comparison::of("x", "<f4", false, &bytes(expected), &bytes(actual))
    }

    #[test]
    fn rounding_is_close_and_anything_else_differs() {
        let cancelled = floats(&[1.0, 2.0, 1e-9], &[1.0, 2.000_001, -1e-9]);
        assert_eq!(cancelled.describe(), "close: largest error 4.8e-7");
        // One huge element must not excuse the others.
        let small = floats(&[1e9, 1.0, 1.0], &[1e9, 1.0, 1.5]);
        assert_eq!(
            small.describe(),
            "differ: x[2] is 1.5, not 1.0 (1 of 3 elements)"
        );
        for wrong in [f32::NAN, f32::INFINITY] {
            assert_eq!(floats(&[1.0], &[wrong]).outputs, Outputs::Differ);
        }
        assert_eq!(
            floats(&[f32::NAN, 0.0], &[-f32::NAN, -0.0]).outputs,
            Outputs::Close
        );
    }

    #[test]
    fn integers_are_exact_and_halves_are_decoded() {
        let [a, b] = [-1_000_000i32, -1_000_001].map(i32::to_le_bytes);
        assert_eq!(
            Comparison::of("n", "<i4", false, &a, &b).describe(),
            "differ: n[0] is -1000001, not -1000000 (1 of 1 elements)"
        );
        let pixel = |value| Comparison::of("p", "|u1", true, &[83], &[value]).outputs;
        assert_eq!([82, 85].map(pixel), [Outputs::Close, Outputs::Differ]);
        let halves = [0x3c00u16, 0xc100, 0x7bff, 1].map(|it| number("<f2", &it.to_le_bytes()));
        assert_eq!(halves, [1.0, -2.5, 65504.0, 2f64.powi(-24)]);
    }
}
