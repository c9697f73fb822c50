//! The crate through its public interface, as one test binary.

mod accumulate;
mod catalogue;
mod formula;
mod input;
mod measured;
mod planner;
mod resources;
mod rocprof;
mod values;

use proptest::test_runner::{Config, RngSeed};
use wavemeter_metrics::catalogue::Precedence;
use wavemeter_metrics::input::{parse_definitions, requests};
use wavemeter_metrics::{Catalogue, Error, Job, Schedule, plan};

fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(0x5eed),
        failure_persistence: None,
        ..Config::default()
    }
}

fn catalogue(arch: &str) -> Catalogue {
    Catalogue::new(arch).unwrap()
}

/// Our catalogue for `arch`, with a user's metrics added.
fn extended(arch: &str, metrics: &[(impl AsRef<str>, impl AsRef<str>)]) -> Catalogue {
    let mut yaml = String::from("rocprofiler-sdk:\n  counters:\n");
    for (name, formula) in metrics {
        let (name, formula) = (name.as_ref(), formula.as_ref());
        yaml += &format!(
            "  - {{name: {name}, definitions: [{{architectures: [{arch}], expression: '{formula}'}}]}}\n"
        );
    }
    let mut catalogue = catalogue(arch);
    catalogue.extend(
        &parse_definitions("extra.yaml", yaml.as_bytes()).unwrap(),
        Precedence::Replace,
    );
    catalogue
}

/// What `--pmc NAMES` asks for.
fn job(names: &str) -> Job {
    let sets = requests(names, None)
        .into_iter()
        .map(|request| vec![request])
        .collect();
    Job {
        sets,
        ..Job::default()
    }
}

fn schedule(arch: &str, names: &str) -> Result<Schedule, Error> {
    plan(&[job(names)], &[catalogue(arch), catalogue("cpu")])
}

#[track_caller]
fn assert_error<T: std::fmt::Debug>(result: Result<T, impl ToString>, expected: &str) {
    let message = result.map_err(|error| error.to_string()).unwrap_err();
    assert!(
        message.contains(expected),
        "`{expected}` is not in: {message}"
    );
}
