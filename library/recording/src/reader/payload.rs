//! Decodes payloads so that records can gain fields: those that a payload lacks read as zero, and
//! those that this release does not know are ignored.

use super::Unreadable;
use serde::de::DeserializeOwned;

/// In postcard's encoding a zero byte is 0, `false`, `None`, an empty list or text, or an enum's
/// first variant. This many stand in for all the fields that a record may come to have.
const MISSING_FIELDS: usize = 128;

pub(super) fn decode<T: DeserializeOwned>(payload: &[u8]) -> Result<T, Unreadable> {
    use postcard::Error::{DeserializeUnexpectedEnd, SerdeDeCustom};
    let decoded = match postcard::from_bytes(payload) {
        Err(DeserializeUnexpectedEnd) => {
            postcard::from_bytes(&[payload, &[0; MISSING_FIELDS]].concat())
        }
        decoded => decoded,
    };
    decoded.map_err(|error| match error {
        // serde's own complaint: an enum's variant that a later release added.
        SerdeDeCustom => Unreadable::Unknown,
        _ => Unreadable::Corrupt,
    })
}
