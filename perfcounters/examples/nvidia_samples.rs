//! Prints the raw samples of the first NVIDIA GPU while a command runs, as `tests/data` has them.
//!
//! usage: nvidia_samples SERIES,... COMMAND...

use std::error::Error;
use std::process::Command;
use std::time::Duration;
use wavemeter_perfcounters::nvidia::{Gpu, Sampler, Series};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [names, program, arguments @ ..] = &arguments[..] else {
        return Err("usage: nvidia_samples SERIES,... COMMAND...".into());
    };
    let series = Vec::from_iter(names.split(',').map(Series::parse));
    let gpu = Gpu::all()
        .into_iter()
        .next()
        .ok_or("there is no NVIDIA GPU")?;
    let mut sampler = Sampler::open(&gpu, &gpu.chip()?, &series, Duration::from_micros(200))?;
    sampler.start()?;
    let mut child = Command::new(program).args(arguments).spawn()?;
    while child.try_wait()?.is_none() {
        sampler.drain(|sample| {
            let values = sample.values.iter().map(|value| format!(" {value}"));
            println!(
                "{} {} {} {} {}{}",
                sample.start_ns,
                sample.end_ns,
                sample.dispatches,
                100.0 * sample.busy,
                sample.memory_bytes,
                values.collect::<String>()
            );
        })?;
    }
    Ok(())
}
