//! `synthesize FOLDER LAUNCHES` writes a made-up recording, to measure how reports scale.

use std::error::Error;
use wavemeter_recording::{
    Command, Device, DeviceTime, Geometry, HostTime, Kind, Queue, Recorder, Shape,
};

const THREADS: u64 = 4;
const KERNELS: u64 = 50;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [folder, launches] = &arguments[..] else {
        return Err("usage: synthesize FOLDER LAUNCHES".into());
    };
    let launches: u64 = launches.parse()?;
    let recorder = &Recorder::create(folder.as_ref())?;
    let device = recorder.device(&Device {
        name: "Simulated device".into(),
        ..Device::default()
    });
    std::thread::scope(|scope| {
        for thread in 0..THREADS {
            let queue = Queue {
                device,
                ..Queue::default()
            };
            scope.spawn(move || launch(recorder, &queue, thread, launches / THREADS));
        }
    });
    recorder.finish();
    Ok(())
}

fn launch(recorder: &Recorder, queue: &Queue, thread: u64, launches: u64) {
    let queue = recorder.queue(queue);
    let name = |number| recorder.name(format!("kernel_{number}").as_bytes());
    let names: Vec<_> = (0..KERNELS).map(name).collect();
    let mut now = 1_000;
    for launch in 0..launches {
        let command = Command {
            shape: Shape {
                kind: Kind::KERNEL,
                name: names[(launch % KERNELS) as usize],
                queue,
                geometry: Geometry {
                    grid: [4096, 1, 1],
                    workgroup: [256, 1, 1],
                },
            },
            correlation: 1 + launch * THREADS + thread,
            thread: 1 + thread as u32,
            enqueued: HostTime(now),
            bytes: None,
        };
        let start = now + 20_000;
        now = start + 1_000 + (launch + thread) * 7_919 % 9_973;
        recorder
            .enqueue(&command)
            .complete(DeviceTime(start), DeviceTime(now));
    }
}
