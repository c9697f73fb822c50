//! Writes the records of calls.

use super::Recorder;
use crate::format::{self, Head, MAX_EDGES, header, state, tag};
use crate::{Call, CallDetail, Edge};

/// Ten bytes at most for each field of a [`CallDetail`].
const DETAIL_ROOM: usize = 128;

impl Recorder {
    /// Records a call that has returned. It takes 32 bytes if it has no detail and no edges.
    #[inline]
    pub fn call(&self, call: &Call, edges: &[Edge]) {
        if call.detail == CallDetail::default() {
            return self.write_call(call, edges, &[]);
        }
        let mut room = [0; DETAIL_ROOM];
        let detail = postcard::to_slice(&call.detail, &mut room).expect("a detail has room");
        // The reader supplies zeros for the fields that a payload lacks.
        let used = detail.iter().rposition(|byte| *byte != 0);
        self.write_call(call, edges, &detail[..used.map_or(0, |last| last + 1)]);
    }

    #[inline]
    fn write_call(&self, call: &Call, edges: &[Edge], detail: &[u8]) {
        let edges = &edges[edges.len().saturating_sub(MAX_EDGES)..];
        let head = Head {
            tag: tag::CALL,
            state: if edges.is_empty() {
                state::DONE
            } else {
                state::WAITED
            },
            words: 0,
            value: call.function.0,
        };
        let origin = format::pack_origin(call.thread, call.correlation);
        let fixed = [origin, call.start.0, call.end.0, edges.len() as u64];
        let fixed = &fixed[..fixed.len() - usize::from(edges.is_empty())];
        if let Some(mut lane) = self.lane()
            && lane
                .lane
                .append_with_edges(&self.storage, head, fixed, edges, detail)
                .is_none()
        {
            self.count(header::DROPPED_OTHER, 1);
        }
    }
}
