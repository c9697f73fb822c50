//! What `wavemeter run` knows and the profiled processes do not. It is JSON, and a missing key
//! takes its default, so keys can be added.

use crate::Rank;
use serde::{Deserialize, Serialize};

/// One `wavemeter run` command. A parallel job has one for each rank.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    /// The release that wrote it.
    pub wavemeter: String,
    /// With its secrets masked.
    pub command: Vec<String>,
    /// A hash of those, or 0. It tells commands apart, and belongs in no report.
    pub secrets: u32,
    pub host: String,
    pub rank: Option<Rank>,
    pub started_unix_ns: u64,
    /// The counters and metrics that were asked for, with all that is needed to evaluate them
    /// after the catalogue has changed. `wavemeter-metrics` owns its form.
    pub counters: serde_json::Value,
    /// Every planned pass, in order.
    pub passes: Vec<Pass>,
    pub warnings: Vec<String>,
}

/// One execution of the program.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pass {
    /// `None` until the program has ended.
    pub exit: Option<Exit>,
    pub wall_ns: u64,
}

/// How the program ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Manifest {
    /// The manifest of a run of `command` that starts now, in this process's rank.
    pub fn new(command: Vec<String>) -> Self {
        let manifest = Self {
            wavemeter: env!("CARGO_PKG_VERSION").into(),
            command,
            host: crate::host_name(),
            rank: Rank::from_env(),
            started_unix_ns: crate::unix_ns(),
            ..Self::default()
        };
        manifest.masked()
    }

    /// Masks the command's secrets. Release 0.1 stored them as they were.
    pub(crate) fn masked(mut self) -> Self {
        let found = crate::secrets::mask_command(&mut self.command);
        self.secrets = self.secrets.max(found);
        self
    }
}
