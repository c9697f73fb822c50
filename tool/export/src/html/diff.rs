//! A comparison as a page: its figures, and the newest run of each side next to each other.

use super::cut::{Cut, Key, bounded};
use super::{Data, tables, timeline};
use crate::Output;
use serde_json::json;
use std::io;
use wavemeter_analysis::Report;
use wavemeter_analysis::diff::{Diff, KernelDiff};

const KERNEL_BYTES: usize = 4_000_000;
const FUNCTION_BYTES: usize = 500_000;

/// `newest` has the old side's report, and then the new side's.
pub fn write_diff_page(out: Output, diff: &Diff, newest: [&Report; 2]) -> io::Result<()> {
    let calls = |it: &KernelDiff| it.old_calls.max(it.new_calls);
    let of_time = |it: &KernelDiff, figure: fn(f64, f64) -> f64| {
        (it.time).map_or(0, |time| figure(time.old, time.new) as u64)
    };
    let keys: [Key<KernelDiff>; 5] = [
        &|it| of_time(it, f64::max).saturating_mul(calls(it)),
        &calls,
        &|it| of_time(it, f64::max),
        &|it| of_time(it, |old, new| 1e6 * new / old),
        &|it| of_time(it, |old, new| 1e6 * old / new),
    ];
    let sides = newest.map(|report| json!({"run": report.run, "simulated": report.simulated, "time": tables::time(report)}));
    let mut data = Data::default();
    let mut figures = bounded(json!(diff));
    figures["kernels"].take();
    figures["host_functions"].take();
    let functions = diff.host_functions.iter().map(|it| json!(it));
    data.add("host_functions", Cut::first(functions, FUNCTION_BYTES))?;
    data.add("diff", figures)?;
    data.add(
        "kernels",
        Cut::top(&diff.kernels, KERNEL_BYTES, &keys, |_, it| json!(it)),
    )?;
    data.add("sides", bounded(json!(sides)))?;
    data.add("timeline", timeline::side_by_side(newest))?;
    data.write(out)
}
