//! The flags that choose a part of a run, for `report` and `diff`.

use regex_lite::Regex;
use wavemeter_analysis::{Moment, Run, Slice};

#[derive(clap::Args)]
#[command(next_help_heading = "Slices")]
pub struct SliceArgs {
    /// Begin this long after the program's start, such as 1.5s; with a minus, before its end
    #[arg(long, value_name = "TIME", value_parser = moment, allow_hyphen_values = true)]
    from: Option<Moment>,

    /// End this long after the program's start; with a minus, before its end
    #[arg(long, value_name = "TIME", value_parser = moment, allow_hyphen_values = true)]
    to: Option<Moment>,

    /// Keep only the kernels whose name matches
    #[arg(long, value_name = "REGEX")]
    kernel: Option<Regex>,

    /// Keep only what was enqueued inside ranges of this name
    #[arg(long, value_name = "NAME")]
    range: Option<String>,

    /// Leave out the first launches of each kernel in each process
    #[arg(long, value_name = "N")]
    skip_launches: Option<u64>,

    /// Keep only the processes of this rank
    #[arg(long, value_name = "N")]
    rank: Option<u32>,

    /// Keep only this process, and in `diff` its counterpart in each run
    #[arg(long, value_name = "N")]
    pid: Option<u32>,

    /// Keep only this device, by its number in the table of devices
    #[arg(long, value_name = "N")]
    device: Option<usize>,
}

fn moment(text: &str) -> Result<Moment, String> {
    let ns = |text| crate::duration::parse(text).map(|time| time.as_nanos() as u64);
    match text.strip_prefix('-') {
        Some(text) => ns(text).map(Moment::BeforeEnd),
        None => ns(text).map(Moment::AfterStart),
    }
}

impl SliceArgs {
    /// The slice for runs that are compared, of which one has the process of `--pid`.
    pub fn slice_of_all<'a>(&self, runs: impl Iterator<Item = &'a Run>) -> Slice {
        let mut files = runs.flat_map(|run| &run.files);
        let chosen = files.find(|file| Some(file.process.pid) == self.pid);
        Slice {
            role: chosen.map(|file| file.role),
            ..self.slice()
        }
    }

    pub fn slice(&self) -> Slice {
        Slice {
            from: self.from,
            to: self.to,
            kernel: self.kernel.clone(),
            range: self.range.clone(),
            skip_launches: self.skip_launches.unwrap_or(0),
            rank: self.rank,
            pid: self.pid,
            role: None,
            device: self.device,
        }
    }
}
