//! Writes what a process did, moment by moment. Times are in microseconds from its start.

use crate::{Made, Writer, geometry};
use serde_json::Value;
use wavemeter_recording::*;

/// Where [`Made::process`] with this pid starts, on the clock of the records.
const START: u64 = 1_000_000;

pub const MS: u64 = 1000;

pub fn at(us: u64) -> u64 {
    START + 1000 * us
}

pub struct Script {
    pub writer: Writer,
    pub thread: u32,
    pub geometry: Geometry,
    /// The program, local memory, site and period of further commands.
    pub detail: Shape,
}

impl Made {
    /// Processes start a nanosecond apart, in the order of their `number`.
    pub fn script(&self, number: u32, rank: Option<Rank>) -> Script {
        Script::new(self.process(1, START as u32 + number, rank))
    }

    /// The findings' codes and gains in microseconds.
    pub fn findings(&self) -> Vec<(String, u64)> {
        let report = crate::json(self.path());
        let pair = |it: &Value| {
            (
                it["code"].as_str().unwrap().into(),
                it["gain_ns"].as_u64().unwrap() / 1000,
            )
        };
        report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(pair)
            .collect()
    }
}

impl Script {
    pub fn new(writer: Writer) -> Self {
        Self {
            writer,
            thread: 1,
            geometry: geometry(1 << 20),
            detail: Shape::default(),
        }
    }

    /// Further commands go to a new queue on `device`.
    pub fn move_to(&mut self, device: &Device) {
        let (writer, queue) = (&mut self.writer, Queue::default());
        writer.device = writer.recorder.device(device);
        writer.queue = writer.recorder.queue(&Queue {
            device: writer.device,
            ..queue
        });
    }

    pub fn function(&self, name: &str) -> FunctionId {
        let class = match name {
            "clCreateContext" => Class::Startup,
            "clBuildProgram" | "hiprtcCompileProgram" => Class::Build,
            "clCreateBuffer" | "clReleaseMemObject" => Class::Allocation,
            "clEnqueueWriteBuffer" | "clEnqueueReadBuffer" => Class::Transfer,
            "clEnqueueNDRangeKernel" | "clSetKernelArg" => Class::Launch,
            "clFinish" | "clWaitForEvents" => Class::Wait,
            _ => Class::Other,
        };
        let function = Function::new(name, Api::OpenCl, class);
        self.writer.recorder.function(&function)
    }

    /// A line of `app.py`.
    pub fn site(&self, line: u32) -> SiteId {
        let recorder = &self.writer.recorder;
        let [file, function] = ["app.py", "main"].map(|it| recorder.name(it.as_bytes()));
        let (frames, script) = (Vec::new(), vec![(file, function, line)]);
        recorder.site(&Site { frames, script })
    }

    pub fn call(&self, name: &str, span: [u64; 2]) {
        self.call_with(name, span, |_| {});
    }

    pub fn call_with(
        &self,
        name: &str,
        [start, end]: [u64; 2],
        fill: impl FnOnce(&mut CallDetail),
    ) {
        let mut call = Call {
            function: self.function(name),
            thread: self.thread,
            start: HostTime(at(start)),
            end: HostTime(at(end)),
            ..Call::default()
        };
        fill(&mut call.detail);
        let tally = self.writer.recorder.call_tally(call.function);
        tally.add(1000 * (end - start), call.detail.status != 0, true);
        self.writer.recorder.call(&call, &[]);
    }

    /// Calls that have a total and no record.
    pub fn short_calls(&self, name: &str, calls: u64, each_us: u64) {
        let tally = self.writer.recorder.call_tally(self.function(name));
        (0..calls).for_each(|_| tally.add(1000 * each_us, false, false));
    }

    pub fn allocate(&self, address: u64, bytes: u64, span: [u64; 2]) {
        self.call_with("clCreateBuffer", span, |detail| {
            (detail.traits, detail.subject, detail.bytes) = (Traits::ALLOCATES, address, bytes);
        });
    }

    pub fn free(&self, address: u64, span: [u64; 2]) {
        self.call_with("clReleaseMemObject", span, |detail| {
            (detail.traits, detail.subject) = (Traits::FREES, address);
        });
    }

    pub fn shape(&self, kind: Kind, name: &str) -> Shape {
        Shape {
            kind,
            name: self.writer.recorder.name(name.as_bytes()),
            queue: self.writer.queue,
            geometry: self.geometry,
            ..self.detail
        }
    }

    /// The times are those of enqueueing, start and end.
    pub fn command(
        &self,
        kind: Kind,
        name: &str,
        bytes: Option<u64>,
        [enqueued, start, end]: [u64; 3],
    ) {
        let command = Command {
            shape: self.shape(kind, name),
            thread: self.thread,
            enqueued: HostTime(at(enqueued)),
            bytes,
            ..Command::default()
        };
        let [start, end] = [start, end].map(|us| DeviceTime(at(us)));
        self.writer.recorder.completed(&command, &[], start, end);
    }

    pub fn kernel(&self, name: &str, times: [u64; 3]) {
        self.command(Kind::KERNEL, name, None, times);
    }

    pub fn copy(&self, bytes: u64, times: [u64; 3]) {
        self.command(Kind::WRITE_BUFFER, "", Some(bytes), times);
    }

    pub fn range(&self, name: &str, [start, end]: [u64; 2]) {
        let range = self
            .writer
            .recorder
            .range(name.as_bytes(), self.thread, HostTime(at(start)));
        range.close(HostTime(at(end)));
    }
}
