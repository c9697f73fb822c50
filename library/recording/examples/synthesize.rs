//! `synthesize DIR LAUNCHES [KERNELS] [--live]` writes a made-up recording, to measure how
//! reports scale.
//!
//! With `--live` it takes as long as its launches would, which a slice by time relies on.

use std::error::Error;
use wavemeter_recording::{
    Api, Call, Class, Command, Device, DeviceTime, Edge, Fact, Function, Geometry, HostTime, Kind,
    NameId, Queue, Recorder, Shape,
};

const THREADS: u64 = 4;
const WAIT_EVERY: u64 = 1000;

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments: Vec<_> = std::env::args().skip(1).collect();
    let live = arguments.pop_if(|last| last == "--live").is_some();
    let (folder, launches, kernels): (_, u64, u64) = match &arguments[..] {
        [folder, launches] => (folder, launches.parse()?, 50),
        [folder, launches, kernels] => (folder, launches.parse()?, kernels.parse()?),
        _ => return Err("usage: synthesize DIR LAUNCHES [KERNELS] [--live]".into()),
    };
    let recorder = &Recorder::create(folder.as_ref())?;
    recorder.note(Fact::Edges);
    let device = recorder.device(&Device {
        name: "Simulated device".into(),
        ..Device::default()
    });
    let name = |number| recorder.name(format!("kernel_{number}").as_bytes());
    let names = &Vec::from_iter((0..kernels.max(1)).map(name));
    std::thread::scope(|scope| {
        for thread in 0..THREADS {
            let queue = Queue {
                device,
                ..Queue::default()
            };
            scope.spawn(move || launch(recorder, &queue, names, thread, launches / THREADS, live));
        }
    });
    recorder.finish();
    Ok(())
}

fn launch(
    recorder: &Recorder,
    queue: &Queue,
    names: &[NameId],
    thread: u64,
    launches: u64,
    live: bool,
) {
    let queue = recorder.queue(queue);
    let mut now = HostTime::now().0;
    let finish = recorder.function(&Function::new("clFinish", Api::OpenCl, Class::Wait));
    for launch in 0..launches {
        let command = Command {
            shape: Shape {
                kind: Kind::KERNEL,
                name: names[launch as usize % names.len()],
                queue,
                geometry: Geometry {
                    grid: [4096, 1, 1],
                    workgroup: [256, 1, 1],
                },
                ..Shape::default()
            },
            correlation: 1 + launch * THREADS + thread,
            thread: 1 + thread as u32,
            enqueued: HostTime(now),
            returned: HostTime(now + 4_000),
            bytes: None,
        };
        let start = now + 20_000;
        now = start + 1_000 + (launch + thread) * 7_919 % 9_973;
        while live && HostTime::now().0 < now {
            std::thread::sleep(std::time::Duration::from_millis(5));
        }
        recorder
            .enqueue(&command, &[])
            .complete(DeviceTime(start), DeviceTime(now));
        if launch % WAIT_EVERY == WAIT_EVERY - 1 {
            let call = Call {
                function: finish,
                thread: command.thread,
                start: command.returned,
                end: HostTime(now),
                ..Call::default()
            };
            recorder.call(&call, &[Edge::Queue(queue)]);
        }
    }
}
