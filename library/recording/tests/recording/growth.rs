//! Records of earlier and later releases, within one version of the format.

use crate::{Contents, launch, parse, recorder};
use wavemeter_recording::*;

const QUEUE: u8 = 4;
const DEVICE: u8 = 3;

fn device() -> Device {
    Device {
        name: "MI300X".into(),
        vendor: "AMD".into(),
        ..Device::default()
    }
}

/// A recording in which `edit` has changed the payload's length and bytes of the record `tag`.
fn edited(tag: u8, edit: impl FnOnce(&mut u8, &mut [u8])) -> Contents {
    let (_folder, recorder) = recorder();
    let queue = Queue {
        api: Api::Hip,
        device: recorder.device(&device()),
        clock: Clock::Boottime,
        ..Queue::default()
    };
    let mut command = launch(1);
    command.shape.queue = recorder.queue(&queue);
    recorder.completed(&command, &[], DeviceTime(1), DeviceTime(2));
    let mut bytes = std::fs::read(recorder.path()).unwrap();
    let mut at = 128 + 8;
    while bytes[at] != tag {
        at += 8 * usize::from(u16::from_le_bytes([bytes[at + 2], bytes[at + 3]]));
    }
    let (head, payload) = bytes[at..].split_at_mut(8);
    edit(&mut head[4], payload);
    parse(&bytes).unwrap()
}

#[test]
fn a_record_from_before_a_field_was_added_has_its_default() {
    let contents = edited(DEVICE, |length, _| *length -= 1 + "AMD".len() as u8);
    assert_eq!(contents.damage, Default::default());
    let vendor = String::new();
    assert_eq!(
        contents.definitions.devices[&DeviceId(1)],
        Device { vendor, ..device() }
    );
}

#[test]
fn fields_of_a_later_release_are_ignored() {
    let contents = edited(QUEUE, |length, payload| {
        payload[usize::from(*length)] = 0x55;
        *length += 1;
    });
    assert_eq!(contents.damage, Default::default());
    assert_eq!(contents.definitions.queues[&QueueId(1)].api, Api::Hip);
}

#[test]
fn a_queue_of_a_later_api_keeps_its_device_and_clock() {
    let contents = edited(QUEUE, |_, payload| payload[1] = 9);
    assert_eq!(contents.damage, Default::default());
    let queue = &contents.definitions.queues[&QueueId(1)];
    assert_eq!((queue.device, queue.clock), (DeviceId(1), Clock::Boottime));
    assert_eq!(queue.api, Api::Unknown);
    assert_eq!(contents.commands.len(), 1);
}

#[test]
fn any_other_value_of_a_later_release_is_unknown_and_no_damage() {
    let contents = edited(QUEUE, |length, payload| {
        payload[usize::from(*length) - 1] = 9
    });
    assert_eq!((contents.damage.unknown, contents.damage.corrupt), (1, 0));
}
