//! `synthesize_job DIRECTORY RANKS LAUNCHES [LATE]` writes a made-up job, to measure how reports scale.
//!
//! Each rank has a GPU of its own, eight to a machine. It makes `LAUNCHES` launches, in steps that
//! end with a collective and a wait. In the second half of the run, `kernel_7` takes rank `LATE` ten
//! times as long, and the others wait for it in the collective.

use std::error::Error;
use wavemeter_recording::folder::NewRun;
use wavemeter_recording::*;

const GPUS_PER_MACHINE: u32 = 8;
const STEP: u64 = 20;
const KERNEL_NS: u64 = 50_000;
const CALL_NS: u64 = 4_000;

fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [directory, ranks, launches, late @ ..] = &arguments[..] else {
        return Err("usage: synthesize_job DIRECTORY RANKS LAUNCHES [LATE]".into());
    };
    let late: Option<u32> = late.first().map(|it| it.parse()).transpose()?;
    let (size, launches) = (ranks.parse()?, launches.parse()?);
    let (started, started_unix_ns) = (HostTime::now(), unix_ns());
    for rank in (0..size).map(|rank| Rank { rank, size }) {
        let job = Job {
            key: started.0.to_string(),
            rank,
        };
        let run = NewRun::create(directory.as_ref(), Some(&job))?;
        let process = Process {
            pid: 100 + rank.rank % GPUS_PER_MACHINE,
            host: format!("node{}", rank.rank / GPUS_PER_MACHINE),
            rank: Some(rank),
            started,
            ..Process::default()
        };
        let recorder = Recorder::create_for(&run.pass(1)?, &process)?;
        let delayed = late.map(|late| if late == rank.rank { 7 } else { 0 });
        let ended = record(
            &recorder,
            rank.rank % GPUS_PER_MACHINE,
            started.0,
            launches,
            delayed,
        );
        recorder.finish();
        run.write_manifest(&Manifest {
            command: vec!["synthesized".into()],
            host: process.host,
            rank: Some(rank),
            started_unix_ns,
            passes: vec![Pass {
                exit: Some(Exit::Code(0)),
                wall_ns: ended - started.0,
            }],
            ..Manifest::default()
        })?;
        if rank.rank + 1 == size {
            run.merge_manifests()?;
        }
    }
    Ok(())
}

/// Gives the time at which the last wait returns. `delayed` is the place in each step of the launch
/// that takes longer.
fn record(recorder: &Recorder, gpu: u32, mut now: u64, launches: u64, delayed: Option<u64>) -> u64 {
    recorder.note(Fact::Edges);
    let device = recorder.device(&Device {
        name: "Simulated device".into(),
        node: Some(gpu),
        ..Device::default()
    });
    let queue = recorder.queue(&Queue {
        api: Api::Hip,
        device,
        ..Queue::default()
    });
    let wait = recorder.function(&Function {
        name: "hipStreamSynchronize".into(),
        api: Api::Hip,
        class: Class::Wait,
    });
    let names = (1..STEP).map(|number| format!("kernel_{number}"));
    let names = names.chain(["ncclDevKernel_Generic".into()]);
    let names = Vec::from_iter(names.map(|name| recorder.name(name.as_bytes())));
    let mut idle_from = now;
    for (launch, name) in (1..=launches).zip(names.iter().cycle()) {
        let command = Command {
            shape: Shape {
                kind: Kind::KERNEL,
                name: *name,
                queue,
                ..Shape::default()
            },
            correlation: launch,
            thread: 1,
            enqueued: HostTime(now),
            returned: HostTime(now + CALL_NS),
            bytes: None,
        };
        now += CALL_NS;
        let start = idle_from.max(now);
        idle_from = start + KERNEL_NS + launch * 7_919 % 9_973;
        if launch > launches / 2 && Some(launch % STEP) == delayed {
            idle_from += 9 * KERNEL_NS;
        }
        recorder.completed(&command, &[], DeviceTime(start), DeviceTime(idle_from));
        if launch % STEP == 0 || launch == launches {
            let (start, end) = (HostTime(now), HostTime(idle_from + CALL_NS));
            let call = Call {
                function: wait,
                thread: 1,
                start,
                end,
                ..Call::default()
            };
            recorder.call(&call, &[Edge::Command(launch)]);
            now = end.0;
        }
    }
    now
}
