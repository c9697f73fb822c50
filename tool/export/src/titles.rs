//! What processes, devices and queues are called wherever they get a row of their own.

use wavemeter_analysis::{Context, text};
use wavemeter_recording::{Api, Labelled, QueueId};

/// The name that the program gave it.
pub fn label(context: Context, subject: Labelled) -> Option<String> {
    context.source.definitions.label(subject).map(text::decode)
}

pub fn process(context: Context) -> String {
    let process = &context.source.file.process;
    let program = process.command.first().and_then(|it| it.rsplit('/').next());
    let rank = (process.rank).map(|it| format!(" rank {} on {}", it.rank, process.host));
    program.unwrap_or("process").to_owned() + &rank.unwrap_or_default()
}

/// The number tells two GPUs of one model apart.
pub fn device(context: Context, device: Option<usize>) -> String {
    let Some(device) = device else {
        return "Unknown device".into();
    };
    let own = context.source.devices.iter().find(|(_, it)| **it == device);
    let name = own.and_then(|(id, _)| label(context, Labelled::Device(*id)));
    let name = name.unwrap_or(context.index.devices[device].title());
    format!("Device {device}: {name}")
}

pub fn queue(context: Context, id: QueueId) -> String {
    let queue = context.source.definitions.queues.get(&id);
    let noun = match queue.map(|queue| queue.api) {
        Some(Api::Hip) => "Stream",
        _ => "Queue",
    };
    let order = queue.filter(|queue| queue.out_of_order);
    let detail = label(context, Labelled::Queue(id)).or(order.map(|_| "out of order".into()));
    let detail = detail.map(|text| format!(" ({text})"));
    format!("{noun} {}{}", id.0, detail.unwrap_or_default())
}
