//! Writes the records of commands.

use super::lane::RecordPlace;
use super::slot::{Open, Slot};
use super::{Recorder, ThreadLane};
use crate::format::{self, Head, MAX_EDGES, command, header, state, tag};
use crate::{Command, DeviceTime, Edge, Geometry, HostTime, Shape};

impl Recorder {
    /// Records that `command` was enqueued, to wait for `edges`.
    #[inline]
    pub fn enqueue(&self, command: &Command, edges: &[Edge]) -> Slot {
        Slot(self.write_command(command, edges, state::OPEN, [0, 0], Open::new))
    }

    /// Records a command that is first seen when it has already run.
    #[inline]
    pub fn completed(&self, command: &Command, edges: &[Edge], start: DeviceTime, end: DeviceTime) {
        self.write_command(command, edges, state::DONE, [start.0, end.0], |_| ());
    }

    /// Completes a command whose name, queue or size was not known when it was enqueued.
    #[inline]
    pub fn complete(&self, slot: Slot, shape: &Shape, bytes: Option<u64>, times: [DeviceTime; 2]) {
        let (Some(open), Some(mut lane)) = (slot.0, self.lane()) else {
            return;
        };
        let id = self.shape_id(&mut lane, shape);
        drop(lane);
        let call = open.get(command::CALL);
        let is_sized = call & command::HAS_BYTES != 0;
        let fits = call & command::HAS_GEOMETRY == 0 && (is_sized || bytes.is_none());
        let Some(value) = id.filter(|_| fits) else {
            return self.complete_elsewhere(open, shape, bytes, times);
        };
        if is_sized {
            open.set(command::BYTES, bytes.unwrap_or(command::UNKNOWN_BYTES));
        }
        let head = Head {
            state: state::DONE,
            value,
            ..open.head()
        };
        open.finish(head, command::START, &times.map(|time| time.0));
    }

    /// For a command that no longer fits its slot.
    #[cold]
    fn complete_elsewhere(
        &self,
        open: Open,
        shape: &Shape,
        bytes: Option<u64>,
        [start, end]: [DeviceTime; 2],
    ) {
        let (thread, correlation) = format::unpack_origin(open.get(command::ORIGIN));
        let (enqueued, call) = (
            HostTime(open.get(command::ENQUEUED)),
            open.get(command::CALL),
        );
        let command = Command {
            shape: *shape,
            correlation,
            thread,
            enqueued,
            returned: format::unpack_call(enqueued, call),
            bytes,
        };
        let far = format::first_edge(call)..open.head().words.into();
        let far = far.filter_map(|index| format::unpack_edge(open.get(index)));
        let edges = Vec::from_iter(format::near_edge(correlation, call).into_iter().chain(far));
        self.completed(&command, &edges, start, end);
        Slot(Some(open)).cancel();
    }

    /// Counts commands that were enqueued but have no slot.
    pub fn dropped(&self, commands: u64) {
        self.count(header::DROPPED_COMMANDS, commands);
    }

    #[inline(always)]
    fn shape_id(&self, lane: &mut ThreadLane, shape: &Shape) -> Option<u32> {
        match &lane.last {
            Some((last, id)) if last == shape => Some(*id),
            _ => self.look_up_shape(lane, shape),
        }
    }

    #[inline(never)]
    fn look_up_shape(&self, lane: &mut ThreadLane, shape: &Shape) -> Option<u32> {
        let id = match lane.shapes.get(shape) {
            Some(id) => *id,
            None => {
                let id = self.define_shape(shape)?;
                lane.shapes.insert(*shape, id);
                id
            }
        };
        lane.last = Some((*shape, id));
        Some(id)
    }

    #[inline]
    fn write_command<T>(
        &self,
        command: &Command,
        edges: &[Edge],
        state: u8,
        [start, end]: [u64; 2],
        written: impl FnOnce(RecordPlace<'_>) -> T,
    ) -> Option<T> {
        let mut lane = self.lane()?;
        let shape = &command.shape;
        let mut words = [0; command::MAX_WORDS];
        words[command::ORIGIN] = format::pack_origin(command.thread, command.correlation);
        words[command::ENQUEUED] = command.enqueued.0;
        words[command::START] = start;
        words[command::END] = end;
        let mut call = format::pack_call(command.enqueued, command.returned);
        let mut length = command::BYTES;
        if command.bytes.is_some() || !shape.kind.is_kernel() {
            words[length] = command.bytes.unwrap_or(command::UNKNOWN_BYTES);
            (call, length) = (call | command::HAS_BYTES, length + 1);
        }
        let id = self.shape_id(&mut lane, shape).or_else(|| {
            let packed = format::pack_geometry(shape.geometry);
            words[length..][..packed.len()].copy_from_slice(&packed);
            (call, length) = (call | command::HAS_GEOMETRY, length + packed.len());
            let geometry = Geometry::default();
            self.shape_id(&mut lane, &Shape { geometry, ..*shape })
        });
        let mut edges = &edges[edges.len().saturating_sub(MAX_EDGES)..];
        if let [Edge::Command(first), rest @ ..] = edges
            && let distance @ 1.. = command.correlation.saturating_sub(*first)
            && distance.leading_zeros() >= command::NEAR_EDGE_SHIFT
        {
            (call, edges) = (call | distance << command::NEAR_EDGE_SHIFT, rest);
        }
        words[command::CALL] = call;
        let place = id.and_then(|value| {
            let head = Head {
                tag: tag::COMMAND,
                state,
                words: 0,
                value,
            };
            let (lane, storage) = (&mut lane.lane, &self.storage);
            // A length that is known here makes a launch's record a few plain stores.
            match (length, edges) {
                (command::BYTES, []) => {
                    lane.append_with_edges(storage, head, &words[1..command::BYTES], &[], &[])
                }
                _ => lane.append_with_edges(storage, head, &words[1..length], edges, &[]),
            }
        });
        if place.is_none() {
            self.dropped(1);
        }
        place.map(written)
    }
}
