//! OpenCL programs for the end-to-end tests, written with opencl3 and knowing nothing of
//! wavemeter: `wavemeter-client MODULE::SCENARIO [ARGUMENT...]`. They share one binary to save
//! link time.

use std::process::ExitCode;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

struct Scenario {
    path: &'static str,
    run: fn() -> Result,
}

inventory::collect!(Scenario);

/// Offers functions of the calling module as scenarios.
macro_rules! scenarios {
    ($($function:ident),+ $(,)?) => {
        $(inventory::submit!(crate::Scenario {
            path: concat!(module_path!(), "::", stringify!($function)),
            run: $function,
        });)+
    };
}

mod basic;
mod counters;
mod serialized;
mod session;
mod stress;
mod window;

/// The scenario's argument at `index`, from 0.
fn argument<T: std::str::FromStr>(index: usize) -> Result<T> {
    let value = std::env::args().nth(index + 2);
    let value = value.and_then(|text| text.parse().ok());
    Ok(value.ok_or_else(|| format!("argument {index} is missing or malformed"))?)
}

fn main() -> ExitCode {
    let name = std::env::args().nth(1).unwrap_or_default();
    let path = format!("{}::{name}", module_path!());
    let result = match inventory::iter::<Scenario>().find(|scenario| scenario.path == path) {
        Some(scenario) => (scenario.run)(),
        None => Err("no such scenario".into()),
    };
    if let Err(error) = &result {
        eprintln!("{name}: {error}");
    }
    ExitCode::from(u8::from(result.is_err()))
}
