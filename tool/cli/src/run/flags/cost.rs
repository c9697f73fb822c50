//! How much of the program's time tracing may take.

use crate::run::attach::Variables;
use wavemeter_recording::variables;

#[derive(clap::Args, Debug)]
#[group(id = "cost")]
pub struct Args {
    /// Time one command in N, in bursts at random, and count them all
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    sample: Option<u32>,

    /// Spend at most PERCENT of the run on timing commands, and count them all; 100 times every one
    /// [default: 5, or 100 with -f, --pmc, --plugin or a flag that asks for a trace]
    #[arg(long, value_name = "PERCENT", value_parser = variables::overhead_percent)]
    #[arg(conflicts_with = "sample")]
    overhead: Option<f64>,

    /// Another flag needs every launch. The library knows that of those which reach it.
    #[arg(long, hide = true)]
    pub wants_trace: bool,
}

impl Args {
    pub fn variables(&self, renames_kernels: bool) -> Variables {
        let names = [variables::SAMPLE, variables::OVERHEAD];
        let is_inherited = names.iter().any(|name| std::env::var_os(name).is_some());
        let values = match (self.sample, self.overhead) {
            (Some(period), _) => [Some(period.to_string()), None],
            (_, Some(percent)) => [None, Some(percent.to_string())],
            _ if (self.wants_trace || renames_kernels) && !is_inherited => {
                [None, Some("100".into())]
            }
            _ => return Variables::new(),
        };
        let set = names
            .into_iter()
            .zip(values.map(|value| value.map(Into::into)));
        set.filter(|(_, value)| value.is_some() || is_inherited)
            .collect()
    }
}
