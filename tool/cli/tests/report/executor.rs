//! Runs a small program on a model of a host and its devices, and records it with its edges. A
//! program and its fixed version can both be run, so a gain is checked against what the fix saves.

use crate::script::{Script, at};
use crate::{Made, json};
use serde_json::Value;
use wavemeter_recording::*;

/// In microseconds: a call that enqueues, from it to the start on an idle device, from one command
/// to the next, and from a command's end to that of the wait for it.
const CALL: u64 = 4;
const LATENCY: u64 = 9;
const GAP: u64 = 1;
const WAKE_UP: u64 = 6;
const BURST: u64 = 64;

pub struct Executor {
    pub script: Script,
    pub now: u64,
    /// What timing adds to each call that enqueues.
    pub timing_cost: u64,
    /// What wavemeter's own code takes before each such call, timed or not.
    pub own_cost: u64,
    /// What the runtime's profiling adds to the gap before every command, timed or not.
    pub profiling_cost: u64,
    /// The device stands still while wavemeter's own code runs.
    pub shares_cores: bool,
    /// What a copy adds to the gap after the command before it.
    pub copy_gap: u64,
    /// The devices state their times so much too early.
    pub clock_error: u64,
    /// Each queue with its device and the end of its latest command, and the one in use.
    queues: Vec<(QueueId, DeviceId, u64)>,
    pub queue: usize,
    /// By id, from 1.
    ends: Vec<u64>,
    /// For the next command.
    pub edges: Vec<Edge>,
    /// Times one burst in so many after the first few, and only counts the others.
    pub period: u64,
    skipped: Option<OpenSkip>,
    /// If there is a list, commands are kept in it and not recorded.
    pub withheld: Option<Vec<(Command, [DeviceTime; 2])>>,
}

impl Executor {
    pub fn new(script: Script) -> Self {
        Self::starting(script, 0)
    }

    pub fn starting(script: Script, now: u64) -> Self {
        script.writer.recorder.note(Fact::Edges);
        script.call("clCreateContext", [now, now]);
        Self {
            queues: vec![(script.writer.queue, script.writer.device, 0)],
            script,
            now,
            timing_cost: 0,
            own_cost: 0,
            profiling_cost: 0,
            shares_cores: false,
            copy_gap: 0,
            clock_error: 0,
            queue: 0,
            ends: vec![0],
            edges: Vec::new(),
            period: 1,
            skipped: None,
            withheld: None,
        }
    }

    /// Adds a queue on the device at `node`.
    pub fn add_queue(&mut self, node: u32) -> usize {
        let (node, name) = (Some(node), "GPU".into());
        self.add_queue_on(&Device {
            name,
            node,
            ..Device::default()
        })
    }

    pub fn add_queue_on(&mut self, device: &Device) -> usize {
        self.script.move_to(device);
        self.queues
            .push((self.script.writer.queue, self.script.writer.device, 0));
        self.queues.len() - 1
    }

    /// What follows runs on a CPU device.
    pub fn use_four_cores(&mut self) {
        self.queue = self.add_queue_on(&Device {
            node: Some(0),
            arch: plan::CPU_ARCH.into(),
            properties: [("compute_units".into(), 4)].into(),
            ..Device::default()
        });
    }

    /// What follows is called from this line of `app.py`.
    pub fn line(&mut self, line: u32) -> &mut Self {
        self.script.detail.site = self.script.site(line);
        self
    }

    /// The program's own code.
    pub fn compute(&mut self, us: u64) {
        self.now += us;
    }

    pub fn call(&mut self, name: &str, us: u64, fill: impl FnOnce(&mut CallDetail)) {
        self.record(name, self.now + us, 0, &[], fill);
    }

    fn record(
        &mut self,
        name: &str,
        end: u64,
        id: u64,
        edges: &[Edge],
        fill: impl FnOnce(&mut CallDetail),
    ) {
        // A long call ends a skipped interval, and has its record.
        match self.skipped.as_ref().filter(|_| end - self.now < 500) {
            Some(skipped) => {
                skipped.extend(HostTime(at(end)), 1000 * (end - self.now), 0, true);
                return self.now = end;
            }
            None => self.skipped = None,
        }
        let mut call = Call {
            function: self.script.function(name),
            thread: self.script.thread,
            correlation: id,
            start: HostTime(at(self.now)),
            end: HostTime(at(end)),
            ..Call::default()
        };
        call.detail.site = self.script.detail.site;
        fill(&mut call.detail);
        let recorder = &self.script.writer.recorder;
        (recorder.call_tally(call.function)).add(1000 * (end - self.now), false, true);
        recorder.call(&call, edges);
        self.now = end;
    }

    pub fn build(&mut self, program: u64, us: u64) {
        self.call("clBuildProgram", us, |it| it.subject = program);
    }

    fn end_of(&self, edge: &Edge) -> u64 {
        match *edge {
            Edge::Command(id) | Edge::Implicit(id) => self.ends[id as usize],
            Edge::Queue(id) => self.queues.iter().find(|it| it.0 == id).unwrap().2,
        }
    }

    /// Returns its id, and when its call returns. The time has not moved on yet.
    fn enqueue(
        &mut self,
        kind: Kind,
        name: &str,
        bytes: Option<u64>,
        us: u64,
        blocks: bool,
    ) -> (u64, u64) {
        let edges = std::mem::take(&mut self.edges);
        self.now += self.own_cost;
        let (queue, _, before) = self.queues[self.queue];
        let ready = edges
            .iter()
            .map(|it| self.end_of(it))
            .fold(before, u64::max);
        let gap = GAP + self.copy_gap * u64::from(kind != Kind::KERNEL);
        let gap = gap + self.profiling_cost + self.own_cost * u64::from(self.shares_cores);
        let start = (self.now + self.timing_cost + LATENCY).max(ready + gap);
        let returned = if blocks {
            start + us + WAKE_UP
        } else {
            self.now + self.timing_cost + CALL
        };
        let command = Command {
            shape: Shape {
                queue,
                ..self.script.shape(kind, name)
            },
            correlation: self.ends.len() as u64,
            thread: self.script.thread,
            enqueued: HostTime(at(self.now)),
            returned: HostTime(at(returned)),
            bytes,
        };
        let times = [start, start + us].map(|it| DeviceTime(at(it - self.clock_error)));
        let (recorder, burst) = (&self.script.writer.recorder, command.correlation / BURST);
        let id = command.correlation;
        if let Some(withheld) = &mut self.withheld {
            withheld.push((command, times));
        } else if burst < 4 || fastrand::Rng::with_seed(burst).u64(..self.period) == 0 {
            self.skipped = None;
            recorder.completed(&command, &edges, times[0], times[1]);
            if self.own_cost > 0 {
                recorder.tracing_time(&TracingTime {
                    thread: command.thread,
                    start: command.enqueued,
                    calls: 1,
                    inside_ns: 0,
                    outside_ns: 1000 * self.own_cost,
                });
            }
        } else {
            let skipped = (self.skipped)
                .get_or_insert_with(|| recorder.skip(command.thread, command.enqueued));
            skipped.extend(
                HostTime(at(if blocks { self.now } else { returned })),
                0,
                1,
                false,
            );
            skipped.add_tracing(1000 * self.own_cost);
            recorder.untimed_tally(&command.shape, None).unwrap().add(1);
        }
        self.queues[self.queue].2 = start + us;
        self.ends.push(start + us);
        (id, returned)
    }

    pub fn launch(&mut self, name: &str, us: u64) -> u64 {
        let (id, returned) = self.enqueue(Kind::KERNEL, name, None, us, false);
        self.now = returned;
        id
    }

    /// A blocking copy.
    pub fn copy(&mut self, kind: Kind, bytes: u64, us: u64, traits: Traits) {
        let (id, returned) = self.enqueue(kind, "", Some(bytes), us, true);
        let name = if kind == Kind::READ_BUFFER {
            "clEnqueueReadBuffer"
        } else {
            "clEnqueueWriteBuffer"
        };
        self.record(name, returned, id, &[], |it| {
            it.traits = traits | Traits::BLOCKING
        });
    }

    pub fn wait(&mut self, name: &str, edge: Edge) {
        let end = self.end_of(&edge);
        let end = if end > self.now {
            end + WAKE_UP
        } else {
            self.now + 1
        };
        self.record(name, end, 0, &[edge], |_| {});
    }

    /// Until the present queue is empty.
    pub fn backlog(&self) -> u64 {
        self.queues[self.queue].2.saturating_sub(self.now)
    }

    pub fn finish(&mut self) {
        self.wait("clFinish", Edge::Queue(self.queues[self.queue].0));
    }
}

/// The report of one process that runs `program`, and then waits for all its queues.
pub fn report(program: impl FnOnce(&mut Executor)) -> Value {
    let made = Made::plain();
    let mut machine = Executor::new(made.script(0, None));
    program(&mut machine);
    machine.skipped = None;
    for queue in 0..machine.queues.len() {
        machine.queue = queue;
        machine.line(999).finish();
    }
    json(made.path())
}

pub fn codes(report: &Value) -> Vec<&str> {
    let findings = report["findings"].as_array().unwrap().iter();
    findings.map(|it| it["code"].as_str().unwrap()).collect()
}

/// Fails unless the slow version's first finding is `code`, with a gain within 10% of what the fixed
/// version saves, and the fixed version does not raise it. Returns that finding.
#[track_caller]
pub fn assert_gain(code: &str, program: impl Fn(&mut Executor, bool)) -> Value {
    let [slow, fixed] = [false, true].map(|is_fixed| report(|it| program(it, is_fixed)));
    assert_eq!(codes(&slow).first(), Some(&code), "{:#}", slow["findings"]);
    assert!(!codes(&fixed).contains(&code), "{:#}", fixed["findings"]);
    let [before, after] = [&slow, &fixed].map(|it| it["time"]["untraced_ns"].as_f64().unwrap());
    let (finding, saved) = (&slow["findings"][0], before - after);
    // A run in which commands never queue up cannot show the gap between those that do.
    let error = (finding["gain_ns"].as_f64().unwrap() - saved).abs();
    assert!(
        error <= 0.1 * saved,
        "the fix saves {saved} ns of {before}: {finding:#}"
    );
    finding.clone()
}

pub fn times(count: u64, mut body: impl FnMut(u64)) {
    (0..count).for_each(&mut body);
}
