//! Which part of the program's life is recorded.

use crate::run::attach::Variables;
use std::time::Duration;
use wavemeter_recording::timetable::Period;
use wavemeter_recording::variables;

#[derive(clap::Args, Debug)]
#[group(id = "window")]
pub struct Args {
    /// Record only between roctxProfilerResume and roctxProfilerPause, or `wavemeter resume` and
    /// `wavemeter pause`
    #[arg(long)]
    pub selected_regions: bool,

    /// Count nested resumes, so that only the pause that matches the outermost one stops recording
    #[arg(long)]
    selected_regions_ref_count: bool,

    /// Start recording this long after the program starts, such as 30s or 5min
    #[arg(long, value_name = "TIME", value_parser = crate::duration::parse)]
    delay: Option<Duration>,

    /// Stop recording after this long; the program runs on
    #[arg(long, value_name = "TIME", value_parser = length)]
    duration: Option<Duration>,

    /// Wait DELAY, record for LENGTH, and do that REPEAT times (0 is for ever); several follow
    /// one another
    #[arg(short = 'P', long, value_name = "DELAY:LENGTH:REPEAT", num_args = 1..)]
    #[arg(value_parser = period, conflicts_with_all = ["delay", "duration"])]
    collection_period: Vec<(f64, f64, u64)>,

    /// The unit of -P
    #[arg(long, value_name = "UNIT", default_value = "sec", ignore_case = true)]
    collection_period_unit: Unit,

    /// Keep each process's file at this size, such as 500M, with the newest records and exact totals
    #[arg(long, value_name = "BYTES", value_parser = size)]
    pub max_size: Option<u64>,
}

fn length(text: &str) -> Result<Duration, String> {
    match crate::duration::parse(text)? {
        Duration::ZERO => Err("that would record nothing; give a time above 0".into()),
        time => Ok(time),
    }
}

fn size(text: &str) -> Result<u64, &'static str> {
    match parse_size::Config::new().with_binary().parse_size(text) {
        Ok(bytes) if bytes < 1 << 20 => Err("a recording needs at least 1M"),
        parsed => parsed.map_err(|_| "give a size such as 500M or 2G"),
    }
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Unit {
    Hour,
    Min,
    Sec,
    Msec,
    Usec,
    Nsec,
}

fn period(text: &str) -> Result<(f64, f64, u64), String> {
    let time = |text: &str| text.parse().ok().filter(|time| (0.0..1e15).contains(time));
    let parsed = match Vec::from_iter(text.split(':'))[..] {
        [delay, length, repeat] => time(delay).zip(time(length)).zip(repeat.parse().ok()),
        _ => None,
    };
    match parsed {
        Some(((delay, length), repeat)) if length > 0.0 => Ok((delay, length, repeat)),
        _ => Err("give three numbers, with a length above 0, such as 10:5:1; put `--` before the program".into()),
    }
}

impl Args {
    pub fn variables(&self) -> Variables {
        let mut set = Variables::new();
        if self.selected_regions {
            set.push((variables::PAUSED, Some("1".into())));
        }
        if self.selected_regions_ref_count {
            set.push((variables::NESTED_RESUMES, Some("1".into())));
        }
        set.extend(
            self.max_size
                .map(|bytes| (variables::MAX_SIZE, Some(bytes.to_string().into()))),
        );
        set
    }

    /// There is none if the clock has no say in what is recorded.
    pub fn periods(&self) -> Vec<Period> {
        let unit = [3600e9, 60e9, 1e9, 1e6, 1e3, 1.0][self.collection_period_unit as usize];
        let periods = self.collection_period.iter();
        let mut periods = Vec::from_iter(periods.map(|&(delay, length, repeat)| Period {
            delay: (delay * unit) as u64,
            length: (length * unit) as u64,
            repeat,
        }));
        if self.delay.or(self.duration).is_some() {
            let ns = |time: Duration| time.as_nanos().try_into().unwrap_or(u64::MAX);
            periods.push(Period {
                delay: self.delay.map_or(0, ns),
                length: self.duration.map_or(u64::MAX, ns),
                repeat: 1,
            });
        }
        periods
    }
}
