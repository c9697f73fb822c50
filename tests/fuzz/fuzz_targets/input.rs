//! Any bytes are refused, or read and planned, without a panic.
#![no_main]

use std::sync::LazyLock;
use wavemeter_metrics::catalogue::Precedence;
use wavemeter_metrics::input::{
    InputFile, Installed, check_regex, parse_definitions, parse_iterations,
};
use wavemeter_metrics::{Catalogue, plan};

static GPU: LazyLock<[Catalogue; 1]> = LazyLock::new(|| [Catalogue::new("gfx906").unwrap()]);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(mut input) = InputFile::parse("input", bytes) {
        // Suggesting a spelling takes a thousand times as long as the rest.
        for set in input.jobs.iter_mut().flat_map(|job| &mut job.sets) {
            set.retain(|request| GPU[0].lookup(&request.name).is_ok());
        }
        _ = plan(&input.jobs, &*GPU);
    }
    if let Ok(text) = str::from_utf8(bytes) {
        _ = (parse_iterations(text), check_regex(text));
    }
    if let Ok(installed) = Installed::parse("installed", bytes) {
        GPU[0].clone().adopt(&installed.counters);
        installed.firmware_refusal("gfx906", |_| Some(1));
    }
    if let Ok(counters) = parse_definitions("definitions", bytes) {
        let mut catalogue = GPU[0].clone();
        catalogue.extend(&counters, Precedence::Replace);
        for counter in counters {
            _ = catalogue.resolve(&counter.name);
        }
    }
});
