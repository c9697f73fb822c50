//! The part of a run's counter values that belongs in one of rocprofv3's folders.

use regex_lite::Regex;
use rustc_hash::FxHashMap;
use std::ops::Range;
use wavemeter_analysis::{Context, CounterRow};
use wavemeter_recording::demangle;
use wavemeter_recording::plan::Filter;

/// What one job asked for. Another may ask for the same counter of other launches.
#[derive(Clone, Debug)]
pub struct Share {
    counters: Vec<String>,
    include: Option<Regex>,
    exclude: Option<Regex>,
    iterations: Vec<Range<u64>>,
    /// By symbol.
    admitted: FxHashMap<Vec<u8>, bool>,
}

impl Share {
    /// `counters` are named as in the results.
    pub fn new(counters: Vec<String>, filter: &Filter) -> Self {
        let pattern = |text: &Option<String>| Regex::new(text.as_ref()?).ok();
        Self {
            counters,
            include: pattern(&filter.include),
            exclude: pattern(&filter.exclude),
            iterations: filter.iterations.clone(),
            admitted: FxHashMap::default(),
        }
    }

    pub(crate) fn has_counter(&self, name: &String) -> bool {
        self.counters.contains(name)
    }

    pub(crate) fn has_launch(&mut self, context: Context, row: &CounterRow) -> bool {
        let is_it = |range: &Range<u64>| range.contains(&row.dispatch.launch);
        // Filters see a kernel's own name, even if it is shown under a range's.
        let symbol = context.source.definitions.name(row.dispatch.name);
        (self.iterations.is_empty() || self.iterations.iter().any(is_it))
            && symbol.is_none_or(|symbol| self.has_kernel(symbol))
    }

    fn has_kernel(&mut self, symbol: &[u8]) -> bool {
        if let Some(known) = self.admitted.get(symbol) {
            return *known;
        }
        let name = demangle(symbol);
        let matches = |pattern: &Regex| pattern.is_match(&name);
        let admitted = self.include.as_ref().is_none_or(matches)
            && !self.exclude.as_ref().is_some_and(matches);
        self.admitted.insert(symbol.into(), admitted);
        admitted
    }
}
