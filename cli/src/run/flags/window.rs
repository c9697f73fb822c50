//! Which part of the program's life is recorded.

use crate::run::attach::Variables;
use wavemeter_recording::variables;

#[derive(clap::Args, Debug)]
#[group(id = "window")]
pub struct Args {
    /// Record only between roctxProfilerResume and roctxProfilerPause
    #[arg(long)]
    pub selected_regions: bool,
}

impl Args {
    pub fn variables(&self) -> Variables {
        let mut set = Variables::new();
        if self.selected_regions {
            set.push((variables::PAUSED, Some("1".into())));
        }
        set
    }
}
