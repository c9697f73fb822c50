//! How much of the program's time tracing may take.

use crate::run::attach::Variables;
use wavemeter_recording::variables;

#[derive(clap::Args, Debug)]
#[group(id = "cost")]
pub struct Args {
    /// Time one launch in N of each OpenCL kernel, and count them all
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    sample: Option<u32>,

    /// Time as many launches as PERCENT of the run pays for, and count them all
    #[arg(long, value_name = "PERCENT", value_parser = variables::overhead_percent)]
    #[arg(conflicts_with = "sample")]
    overhead: Option<f64>,
}

impl Args {
    pub fn variables(&self) -> Variables {
        let mut set = Variables::new();
        if let Some(period) = self.sample {
            set.push((variables::SAMPLE, Some(period.to_string().into())));
        }
        if let Some(percent) = self.overhead {
            set.push((variables::OVERHEAD, Some(percent.to_string().into())));
        }
        set
    }
}
