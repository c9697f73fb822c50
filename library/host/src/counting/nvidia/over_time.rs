//! Counters over time. The hardware takes the samples, and the sampler's thread only collects them.

use crate::counting::log::GroupLog;
use crate::counting::sampler::{Sampler, Series};
use crate::session::{self, Session};
use std::ops::Range;
use std::time::Duration;
use wavemeter_perfcounters::Extent;
use wavemeter_perfcounters::nvidia::{Gpu, SampleStream};
use wavemeter_recording::plan::Counter;
use wavemeter_recording::{DeviceId, HostTime, unix_ns};

/// Each collection costs 0.7 ms beside its samples.
const PERIOD: Duration = Duration::from_millis(50);

struct Collector {
    timeline: SampleStream,
    log: GroupLog,
    /// The wall clock minus the host's, taken once, as CUPTI takes its own.
    offset: u64,
}

pub fn start(
    session: &'static Session,
    gpu: &Gpu,
    device: DeviceId,
    counters: &[Counter],
    interval: Duration,
) -> Result<Sampler, Box<dyn std::error::Error>> {
    let mut timeline = SampleStream::open(gpu, &gpu.chip()?, &super::series(counters), interval)?;
    session::exit_before_runtimes();
    timeline.start()?;
    let log = GroupLog::new(
        session,
        device,
        0,
        counters,
        &vec![Extent::SINGLE; counters.len()],
    );
    let offset = unix_ns().wrapping_sub(HostTime::now().0);
    Ok(Sampler::start(
        session,
        PERIOD,
        Collector {
            timeline,
            log,
            offset,
        },
    )?)
}

impl Series for Collector {
    fn sample(&mut self, is_last: bool) -> wavemeter_perfcounters::Result<()> {
        let host_time = |unix: u64| HostTime(unix.wrapping_sub(self.offset));
        let record = |span: Range<u64>, sums: &[u64]| {
            self.log
                .interval(host_time(span.start)..host_time(span.end), sums)
        };
        Ok(if is_last {
            self.timeline.stop(record)
        } else {
            self.timeline.read(record)
        }?)
    }
}
