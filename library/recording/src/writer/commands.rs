//! Writes the records of commands. The methods without a [`Detail`] take the default one.

use super::lane::Place;
use super::slot::{Open, Slot};
use super::{Recorder, ThreadLane};
use crate::format::{self, Head, command, header, state, tag};
use crate::{Command, Detail, DeviceTime, Geometry, HostTime, Shape, ShapeId};

impl Recorder {
    /// Records that `command` was enqueued.
    #[inline]
    pub fn enqueue(&self, command: &Command) -> Slot {
        self.enqueue_with(command, &Detail::default())
    }

    #[inline]
    pub fn enqueue_with(&self, command: &Command, detail: &Detail) -> Slot {
        Slot(self.write_command(command, detail, state::OPEN, [0, 0], Open::new))
    }

    /// For a tracer that knows when a launch is like an earlier one. `None` if there are too many.
    pub fn shape(&self, shape: &Shape, detail: &Detail) -> Option<ShapeId> {
        self.define_shape(&(*shape, *detail)).map(ShapeId)
    }

    /// Records that a kernel of that shape was enqueued.
    #[inline]
    pub fn enqueue_kernel(
        &self,
        shape: ShapeId,
        thread: u32,
        correlation: u64,
        time: HostTime,
    ) -> Slot {
        let Some(mut lane) = self.lane() else {
            return Slot::default();
        };
        let mut words = [0; command::BYTES];
        words[command::ORIGIN] = format::pack_origin(thread, correlation);
        words[command::ENQUEUED] = time.0;
        let head = Head {
            tag: tag::COMMAND,
            state: state::OPEN,
            words: 0,
            value: shape.0,
        };
        let place = lane.lane.append(&self.storage, head, &words[1..], &[]);
        if place.is_none() {
            self.dropped(1);
        }
        Slot(place.map(Open::new))
    }

    /// Completes a slot of [`Self::enqueue_kernel`], under the shape that it turned out to have.
    #[inline]
    pub fn complete_kernel(&self, slot: Slot, shape: ShapeId, [start, end]: [DeviceTime; 2]) {
        if let Some(open) = slot.0 {
            let head = Head {
                state: state::DONE,
                value: shape.0,
                ..open.head()
            };
            open.finish(head, command::START, &[start.0, end.0]);
        }
    }

    /// Records a command that is first seen when it has already run.
    #[inline]
    pub fn completed(&self, command: &Command, start: DeviceTime, end: DeviceTime) {
        self.completed_with(command, &Detail::default(), start, end);
    }

    #[inline]
    pub fn completed_with(
        &self,
        command: &Command,
        detail: &Detail,
        start: DeviceTime,
        end: DeviceTime,
    ) {
        self.write_command(command, detail, state::DONE, [start.0, end.0], |_| ());
    }

    /// Records a command that is counted but not timed.
    #[inline]
    pub fn untimed(&self, command: &Command) {
        self.write_command(command, &Detail::default(), state::UNTIMED, [0, 0], |_| ());
    }

    /// Completes a command whose name, queue or size was not known when it was enqueued.
    #[inline]
    pub fn complete_as(
        &self,
        slot: Slot,
        shape: &Shape,
        bytes: Option<u64>,
        start: DeviceTime,
        end: DeviceTime,
    ) {
        self.complete_with(slot, shape, &Detail::default(), bytes, [start, end]);
    }

    #[inline]
    pub fn complete_with(
        &self,
        slot: Slot,
        shape: &Shape,
        detail: &Detail,
        bytes: Option<u64>,
        times @ [start, end]: [DeviceTime; 2],
    ) {
        let (Some(open), Some(mut lane)) = (slot.0, self.lane()) else {
            return;
        };
        let id = self.shape_id(&mut lane, shape, detail);
        drop(lane);
        let head = open.head();
        let done = |value| Head {
            state: state::DONE,
            value,
            ..head
        };
        match (id, usize::from(head.words) - command::START, bytes) {
            (Some(id), 2, None) => open.finish(done(id), command::START, &[start.0, end.0]),
            (Some(id), 3, _) => {
                let bytes = bytes.unwrap_or(command::UNKNOWN_BYTES);
                open.finish(done(id), command::START, &[start.0, end.0, bytes]);
            }
            _ => self.complete_elsewhere(open, shape, detail, bytes, times),
        }
    }

    /// For a command that no longer fits its slot.
    #[cold]
    fn complete_elsewhere(
        &self,
        open: Open,
        shape: &Shape,
        detail: &Detail,
        bytes: Option<u64>,
        [start, end]: [DeviceTime; 2],
    ) {
        let (thread, correlation) = format::unpack_origin(open.get(command::ORIGIN));
        let command = Command {
            shape: *shape,
            correlation,
            thread,
            enqueued: HostTime(open.get(command::ENQUEUED)),
            bytes,
        };
        self.completed_with(&command, detail, start, end);
        Slot(Some(open)).cancel();
    }

    /// Counts commands that were enqueued but have no slot.
    pub fn dropped(&self, commands: u64) {
        self.count(header::DROPPED_COMMANDS, commands);
    }

    #[inline(always)]
    fn shape_id(&self, lane: &mut ThreadLane, shape: &Shape, detail: &Detail) -> Option<u32> {
        match &lane.last {
            Some((last, id)) if last.0 == *shape && last.1 == *detail => Some(*id),
            _ => self.look_up_shape(lane, (*shape, *detail)),
        }
    }

    #[inline(never)]
    fn look_up_shape(&self, lane: &mut ThreadLane, shape: (Shape, Detail)) -> Option<u32> {
        let id = match lane.shapes.get(&shape) {
            Some(id) => *id,
            None => {
                let id = self.define_shape(&shape)?;
                lane.shapes.insert(shape, id);
                id
            }
        };
        lane.last = Some((shape, id));
        Some(id)
    }

    #[inline]
    fn write_command<T>(
        &self,
        command: &Command,
        detail: &Detail,
        state: u8,
        [start, end]: [u64; 2],
        written: impl FnOnce(Place<'_>) -> T,
    ) -> Option<T> {
        let mut lane = self.lane()?;
        let shape = &command.shape;
        let mut words = [0; command::MAX_WORDS];
        words[command::ORIGIN] = format::pack_origin(command.thread, command.correlation);
        words[command::ENQUEUED] = command.enqueued.0;
        words[command::START] = start;
        words[command::END] = end;
        words[command::BYTES] = command.bytes.unwrap_or(command::UNKNOWN_BYTES);
        let sized = command.bytes.is_some() || !shape.kind.is_kernel();
        let mut length = command::BYTES + usize::from(sized);
        let id = self.shape_id(&mut lane, shape, detail).or_else(|| {
            words[command::GEOMETRY..].copy_from_slice(&format::pack_geometry(shape.geometry));
            length = command::MAX_WORDS;
            let geometry = Geometry::default();
            self.shape_id(&mut lane, &Shape { geometry, ..*shape }, detail)
        });
        let place = id.and_then(|value| {
            let head = Head {
                tag: tag::COMMAND,
                state,
                words: 0,
                value,
            };
            lane.lane
                .append(&self.storage, head, &words[1..length], &[])
        });
        if place.is_none() {
            self.dropped(1);
        }
        place.map(written)
    }
}
