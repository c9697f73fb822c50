//! The rows of a trace, and what they are called.

use super::proto::{self, TrackDescriptor};
use wavemeter_analysis::{Index, Source, text};
use wavemeter_recording::{Api, Labelled, QueueId};

/// Hosts reuse each other's pids, so each further host's are moved up by Linux's largest.
const PIDS_PER_HOST: u32 = 1 << 22;

/// A track within one process.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Track {
    Process,
    Thread(u32),
    /// A lane for ranges that do not nest on their thread.
    Ranges(usize),
    Device(Option<usize>),
    Queue(QueueId, Option<usize>, usize),
    Counter(Option<usize>, String, String),
}

/// `host` counts the run's hosts from 0.
pub fn describe(index: &Index, source: &Source, track: &Track, host: u32) -> TrackDescriptor {
    let (definitions, process) = (source.definitions, &source.file.process);
    let id = |id: u32| (id.wrapping_add(host.wrapping_mul(PIDS_PER_HOST)) & i32::MAX as u32) as i32;
    let label = |subject| definitions.label(subject).map(text::decode);
    let mut descriptor = TrackDescriptor::default();
    match track {
        Track::Process => {
            let program = process
                .command
                .first()
                .and_then(|path| path.rsplit('/').next());
            let rank = process
                .rank
                .map(|rank| format!(" rank {} on {}", rank.rank, process.host));
            descriptor.process = Some(proto::ProcessDescriptor {
                pid: id(process.pid),
                command: process.command.clone(),
                name: format!(
                    "{}{}",
                    program.unwrap_or("process"),
                    rank.unwrap_or_default()
                ),
            });
        }
        Track::Thread(thread) => {
            descriptor.thread = Some(proto::ThreadDescriptor {
                pid: id(process.pid),
                tid: id(*thread),
                name: label(Labelled::Thread(*thread)).unwrap_or_default(),
            });
        }
        Track::Ranges(_) => descriptor.name = "Overlapping ranges".into(),
        Track::Device(None) => descriptor.name = "Unknown device".into(),
        Track::Device(Some(device)) => {
            let own = source
                .devices
                .iter()
                .find(|(_, position)| *position == device);
            let name = own.and_then(|(id, _)| label(Labelled::Device(*id)));
            descriptor.child_ordering = proto::ORDER_BY_RANK;
            // The number keeps Perfetto from merging two GPUs of one model.
            descriptor.name = format!(
                "Device {device}: {}",
                name.unwrap_or(index.devices[*device].title())
            );
        }
        Track::Queue(id, ..) => {
            let queue = definitions.queues.get(id).cloned().unwrap_or_default();
            descriptor.rank_among_siblings = id.0 as i32;
            let noun = if queue.api == Api::Hip {
                "Stream"
            } else {
                "Queue"
            };
            let order = queue.out_of_order.then(|| "out of order".into());
            let detail = label(Labelled::Queue(*id))
                .or(order)
                .map(|text| format!(" ({text})"));
            descriptor.name = format!("{noun} {}{}", id.0, detail.unwrap_or_default());
        }
        Track::Counter(_, name, unit) => {
            descriptor.name.clone_from(name);
            // Below the queues.
            descriptor.rank_among_siblings = i32::MAX;
            descriptor.counter = Some(proto::CounterDescriptor { unit: unit.clone() });
        }
    }
    descriptor
}
