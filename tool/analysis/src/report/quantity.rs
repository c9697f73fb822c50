//! A number together with how well it is known. Every format prints its figures from this type.

use serde::Serialize;
use serde::ser::SerializeMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    Exact(u64),
    /// `error` is two standard errors, where that is known.
    Estimated {
        value: u64,
        error: Option<u64>,
    },
    AtLeast(u64),
    AtMost(u64),
    /// With the cause.
    Unknown(&'static str),
}

impl Quantity {
    pub fn estimate(value: u64) -> Self {
        Self::Estimated { value, error: None }
    }

    pub fn estimated_if(is_estimated: bool, value: u64) -> Self {
        if is_estimated {
            Self::estimate(value)
        } else {
            Self::Exact(value)
        }
    }

    pub fn at_least_if(is_incomplete: bool, value: u64) -> Self {
        if is_incomplete {
            Self::AtLeast(value)
        } else {
            Self::Exact(value)
        }
    }

    pub fn value(self) -> Option<u64> {
        match self {
            Self::Exact(value) | Self::AtLeast(value) | Self::AtMost(value) => Some(value),
            Self::Estimated { value, .. } => Some(value),
            Self::Unknown(_) => None,
        }
    }

    /// What goes before the number.
    pub fn mark(self) -> &'static str {
        match self {
            Self::Exact(_) | Self::Unknown(_) => "",
            Self::Estimated { .. } => "~",
            Self::AtLeast(_) => "≥",
            Self::AtMost(_) => "≤",
        }
    }

    /// The error in percent of the value, rounded up.
    pub fn error_percent(self) -> Option<u64> {
        match self {
            Self::Estimated { value, error } => {
                Some(crate::stats::percent(error?, value).ceil() as u64)
            }
            _ => None,
        }
    }

    /// The number as `unit` writes it, with its mark and its error. `None` if it is unknown.
    pub fn show(self, unit: impl Fn(u64) -> String) -> Option<String> {
        let error = self.error_percent().map(|percent| format!(" ±{percent}%"));
        Some(format!(
            "{}{}{}",
            self.mark(),
            unit(self.value()?),
            error.unwrap_or_default()
        ))
    }
}

/// `{"value": 28, "mark": "~", "error_percent": 4}`, or `{"value": null, "cause": "..."}`.
impl Serialize for Quantity {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("value", &self.value())?;
        match self {
            Self::Exact(_) => {}
            Self::Unknown(cause) => map.serialize_entry("cause", cause)?,
            _ => map.serialize_entry("mark", self.mark())?,
        }
        if let Some(percent) = self.error_percent() {
            map.serialize_entry("error_percent", &percent)?;
        }
        map.end()
    }
}
