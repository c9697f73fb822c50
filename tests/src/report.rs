//! `wavemeter report --format json`, read as a user's script would read it.

use serde::Deserialize;
use serde_json::{Map, Value};

/// The keys that every release keeps. All others are in [`Report::json`].
#[derive(Debug, Deserialize)]
pub struct Report {
    pub simulated: bool,
    pub ledger: Ledger,
    pub kernels: Vec<Kernel>,
    pub copies: Vec<Copies>,
    /// Without the one about the cost of timing, which comes and goes with the machine's load.
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub json: Value,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Ledger {
    pub enqueued: u64,
    pub recorded: u64,
    pub failed: u64,
    pub unfinished: u64,
    pub dropped: u64,
}

#[derive(Debug, Deserialize)]
pub struct Kernel {
    pub name: String,
    pub calls: u64,
    pub total_ns: u64,
    pub counters: Map<String, Value>,
    /// The kernel's other keys.
    #[serde(flatten)]
    pub json: Value,
}

/// The copies of one kind.
#[derive(Debug, Deserialize)]
pub struct Copies {
    pub kind: String,
    pub calls: u64,
    /// 0 where the report has null, because no call's size is known.
    #[serde(deserialize_with = "null_as_zero")]
    pub bytes: u64,
    pub total_ns: u64,
}

fn null_as_zero<'de, D: serde::Deserializer<'de>>(value: D) -> Result<u64, D::Error> {
    Ok(Option::deserialize(value)?.unwrap_or(0))
}

impl Report {
    /// Fails the test unless the fixed keys are there and the ledger balances.
    #[track_caller]
    pub fn parse(text: &str) -> Self {
        let mut report = match (serde_json::from_str(text), serde_json::from_str(text)) {
            (Ok(report), Ok(json)) => Self { json, ..report },
            (Err(error), _) | (_, Err(error)) => panic!("not a report ({error}):\n{text}"),
        };
        (report.warnings).retain(|it| !it.starts_with("timing every command made the run"));
        let ledger = report.ledger;
        assert_eq!(
            ledger.enqueued,
            ledger.recorded + ledger.failed + ledger.unfinished + ledger.dropped,
            "the ledger does not balance: {ledger:?}"
        );
        report
    }

    #[track_caller]
    pub fn kernel(&self, name: &str) -> &Kernel {
        match self.kernels.iter().find(|kernel| kernel.name == name) {
            Some(kernel) => kernel,
            None => panic!("no kernel {name} in {:#}", self.json),
        }
    }

    #[track_caller]
    pub fn copy(&self, kind: &str) -> &Copies {
        match self.copies.iter().find(|copies| copies.kind == kind) {
            Some(copies) => copies,
            None => panic!("no {kind} in {:#}", self.json),
        }
    }

    #[track_caller]
    pub fn assert_warns(&self, text: &str) -> &Self {
        let warnings = &self.warnings;
        let found = warnings.iter().any(|warning| warning.contains(text));
        assert!(found, "no warning has {text:?}: {warnings:#?}");
        self
    }
}

impl Ledger {
    /// The ledger of a run in which all of `commands` were recorded.
    pub fn complete(commands: u64) -> Self {
        Self {
            enqueued: commands,
            recorded: commands,
            ..Self::default()
        }
    }
}

impl Kernel {
    /// A raw counter's sum over the launches.
    #[track_caller]
    pub fn counter(&self, name: &str) -> u64 {
        match self.counters.get(name).and_then(Value::as_u64) {
            Some(sum) => sum,
            None => panic!("no count of {name} in {self:#?}"),
        }
    }

    /// A derived metric's mean over the launches.
    #[track_caller]
    pub fn metric(&self, name: &str) -> f64 {
        match self.counters.get(name).and_then(Value::as_f64) {
            Some(mean) => mean,
            None => panic!("no value of {name} in {self:#?}"),
        }
    }
}
