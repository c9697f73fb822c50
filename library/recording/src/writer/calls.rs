//! Writes the records of calls.

use super::Recorder;
use crate::format::{self, Head, header, state, tag};
use crate::{Call, CallDetail};

/// Ten bytes at most for each field of a [`CallDetail`].
const DETAIL_ROOM: usize = 128;

impl Recorder {
    /// Records a call that has returned. It takes 32 bytes if it has no detail.
    #[inline]
    pub fn call(&self, call: &Call) {
        if call.detail == CallDetail::default() {
            return self.write_call(call, &[]);
        }
        let mut room = [0; DETAIL_ROOM];
        let detail = postcard::to_slice(&call.detail, &mut room).expect("a detail has room");
        // The reader supplies zeros for the fields that a payload lacks.
        let used = detail.iter().rposition(|byte| *byte != 0);
        self.write_call(call, &detail[..used.map_or(0, |last| last + 1)]);
    }

    #[inline]
    fn write_call(&self, call: &Call, detail: &[u8]) {
        let head = Head {
            tag: tag::CALL,
            state: state::DONE,
            words: 0,
            value: call.function.0,
        };
        let origin = format::pack_origin(call.thread, call.correlation);
        let fixed = [origin, call.start.0, call.end.0];
        if let Some(mut lane) = self.lane()
            && lane
                .lane
                .append(&self.storage, head, &fixed, detail)
                .is_none()
        {
            self.count(header::DROPPED_OTHER, 1);
        }
    }
}
