//! How long each of the host's functions held the device back, on either side.

use super::{Change, Sides};
use crate::Report;
use crate::host::{Activity, HostFunction};
use crate::sites::file_name;
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Debug, Serialize)]
pub struct HostFunctionDiff {
    pub function: String,
    pub file: Option<String>,
    pub activity: Activity,
    pub idle_ns: Change,
}

/// An edit moves lines, and a second checkout moves files, so neither is part of it.
fn identity(function: &HostFunction) -> (&str, Option<&str>, Activity) {
    let site = &function.site;
    (
        &site.function,
        site.file.as_deref().map(file_name),
        function.activity,
    )
}

impl Sides<'_> {
    /// The largest change first. Empty unless both sides have samples.
    pub(super) fn host_functions(&self) -> Vec<HostFunctionDiff> {
        let all = self
            .runs
            .into_iter()
            .flatten()
            .flat_map(|run| &run.report.host.functions);
        let all = BTreeMap::from_iter(all.map(|it| (identity(it), it)));
        let mut compared = Vec::from_iter(all.into_iter().filter_map(|(key, function)| {
            let idle_ns = |report: &Report| {
                let its = report
                    .host
                    .functions
                    .iter()
                    .filter(|it| identity(it) == key);
                let ns = its.fold(0, |sum: u64, it| sum.saturating_add(it.ns));
                (!report.host.stacks.is_empty()).then_some(ns)
            };
            Some(HostFunctionDiff {
                function: function.site.function.clone(),
                file: function.site.file.clone(),
                activity: function.activity,
                idle_ns: self.measured(idle_ns)?,
            })
        }));
        let moved = |it: &HostFunctionDiff| (it.idle_ns.new - it.idle_ns.old).abs();
        compared.sort_by(|a, b| moved(b).total_cmp(&moved(a)));
        compared
    }
}
