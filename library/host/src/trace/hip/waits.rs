//! What each wait was for, whether the program asked for it or not.

use super::api::Awaited;
use super::call::HipCall;
use super::streams::{Sort, Stream, latest_of};
use std::ffi::c_int;
use std::sync::Arc;
use wavemeter_recording::Edge;

/// What a call has seen finished.
#[derive(Default)]
pub struct Front {
    edges: Vec<Edge>,
    /// The streams that are idle as a result.
    idle: Vec<Arc<Stream>>,
    /// Whether the call has also ended their batches.
    ends_batches: bool,
}

impl HipCall {
    /// Taken as the call begins, so that it leaves out what other threads enqueue while it waits.
    pub fn front(&self, awaited: Awaited) -> Front {
        let streams = &self.hip.streams;
        match awaited {
            Awaited::Device => self.front_of_device(self.device, Edge::Command),
            Awaited::Event => {
                streams
                    .event(self.arguments.first())
                    .map_or_else(Front::default, |mark| Front {
                        idle: Vec::from_iter(
                            (mark.stream.latest() == mark.latest).then_some(mark.stream),
                        ),
                        edges: mark.edges,
                        ends_batches: false,
                    })
            }
            Awaited::Stream => {
                let handle = self.stream_handle();
                let stream = match handle {
                    0 => Some(self.accepted_stream(0)),
                    _ => streams.find(handle, self.device),
                };
                stream.map_or_else(Front::default, |stream| Front {
                    // Before 6.4, a blocking stream's wait covers the null stream too.
                    edges: streams.front(&stream, handle == 0 || !self.layout.has_legacy_stream),
                    idle: match handle {
                        0 => streams.matching(|it| {
                            it.sort != Sort::NonBlocking && it.device.ordinal == self.device
                        }),
                        _ => vec![stream],
                    },
                    ends_batches: true,
                })
            }
        }
    }

    pub fn front_of_device(&self, ordinal: c_int, edge: fn(u64) -> Edge) -> Front {
        Front::of_streams(self.hip.streams.of_device(ordinal), edge)
    }

    /// The call has returned, and so all of `front` has finished.
    pub fn waited(&mut self, front: Front, is_poll: bool) {
        let Some(call) = &mut self.timed else { return };
        if !is_poll || call.polled(self.arguments.first(), true) {
            call.waited_for(front.edges);
        }
        let has_ended = front.ends_batches && !is_poll;
        (self.hip).collect_after_wait(&front.idle, has_ended, self.device);
    }
}

impl Front {
    pub fn of_streams(idle: Vec<Arc<Stream>>, edge: fn(u64) -> Edge) -> Self {
        Self {
            edges: latest_of(&idle, edge),
            idle,
            ends_batches: true,
        }
    }
}
