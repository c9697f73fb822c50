//! Speed of light: one line for each kernel, with its verdict.

use super::lines::Line;
use super::{Page, row};
use crate::screen::{self, BOLD, Cell, Column, DIM};
use std::collections::BTreeMap;
use wavemeter_analysis::report::Counter;
use wavemeter_analysis::{Bound, Rate, Verdict};

impl Page<'_> {
    /// The counters, without those that the verdicts sum up.
    pub fn counter_columns(&self) -> Vec<Counter> {
        let kernels = &self.report.kernels;
        let summed_up = |name: &String| {
            let mut counted = kernels
                .iter()
                .filter(|its| its.values.counters.contains_key(name));
            Bound::covers(name) && counted.all(|kernel| kernel.bound.is_some())
        };
        let counters = self.report.counters.iter();
        counters
            .filter(|its| !summed_up(&its.name))
            .cloned()
            .collect()
    }

    pub fn bounds(&mut self) {
        let (report, screen) = (self.report, self.screen);
        let bounds = Vec::from_iter(
            self.lines
                .iter()
                .filter_map(|line| Some((line, line.bound?))),
        );
        let columns = [
            Column::new("Kernel").whole(),
            Column::new("Bound").left(),
            Column::optional("By", 4).left(),
            Column::new("Memory"),
            Column::new("Compute"),
            Column::optional("Bandwidth", 1),
            Column::optional("Arithmetic", 2),
            Column::optional("FLOP/B", 3),
        ];
        let rows = bounds
            .iter()
            .map(|(line, bound)| row(&line.label, cells(bound)));
        self.whole_table(&columns, rows);

        // Clocks vary, so each device shows the peaks of its longest kernel.
        let by_device = bounds.iter().rev().map(|(_, bound)| (bound.device, *bound));
        let by_device = BTreeMap::from_iter(by_device);
        for (device, bound) in &by_device {
            let peak = |rate: Option<Rate>| rate?.peak_per_second;
            let peaks = [
                peak(bound.bandwidth).map(screen::bandwidth),
                peak(bound.arithmetic).map(|peak| match bound.clock_hz {
                    Some(clock) => format!("{} at {:.2} GHz", flops(peak), clock / 1e9),
                    None => flops(peak),
                }),
            ];
            let peaks = Vec::from_iter(peaks.into_iter().flatten().map(|peak| peak + ", "));
            let name = device
                .filter(|_| by_device.len() > 1)
                .and_then(|at| report.devices.get(at));
            let name = name.map_or(String::new(), |device| format!("{}: ", device.name));
            let text = format!("{name}{}from {}", peaks.concat(), bound.peak_source);
            screen.paragraph(&mut self.out, DIM, "peaks:", &text);
        }
        let was_asked = |line: &Line| line.values.counters.contains_key("ComputeShare");
        if (self.lines.iter()).any(|line| line.bound.is_none() && was_asked(line)) {
            let text = "no unit is near its peak, and the use of device memory is unknown or \
                        nothing was counted at all";
            screen.paragraph(&mut self.out, DIM, "no verdict:", text);
        }
        let share = |bound: &Bound| bound.bandwidth?.share;
        if bounds.iter().any(|(_, bound)| share(bound) > Some(1.02)) {
            let text = "traffic is counted as it leaves L2, and a later cache served some of it";
            screen.paragraph(&mut self.out, DIM, "over 100%:", text);
        }
        if bounds.iter().any(|(_, bound)| is_estimate(bound)) {
            let text = "an estimate: this GPU has no counter for exactly that";
            screen.paragraph(&mut self.out, DIM, "~", text);
        }
    }
}

fn cells(bound: &Bound) -> Vec<Cell> {
    let unit = match bound.verdict {
        Verdict::Memory => bound.memory_unit,
        Verdict::Compute => bound.compute_unit,
        _ => None,
    };
    let percent = |share: Option<f64>| share.map(|share| format!("{:.0}%", 100.0 * share)).into();
    let marked = |estimated, text: String| if estimated { format!("~{text}") } else { text };
    let rate = |rate: Option<Rate>, show: fn(f64) -> String| {
        rate.map(|rate| marked(rate.estimated, show(rate.per_second)))
            .into()
    };
    let intensity = bound
        .intensity
        .map(|value| marked(is_estimate(bound), screen::real(value)));
    vec![
        Cell::new(BOLD, bound.verdict.name()),
        unit.unwrap_or_default().to_owned().into(),
        percent(bound.memory_share),
        percent(bound.compute_share),
        rate(bound.bandwidth, screen::bandwidth),
        rate(bound.arithmetic, flops),
        intensity.into(),
    ]
}

fn is_estimate(bound: &Bound) -> bool {
    [bound.bandwidth, bound.arithmetic]
        .iter()
        .flatten()
        .any(|rate| rate.estimated)
}

fn flops(per_second: f64) -> String {
    screen::scaled(
        per_second,
        1000.0,
        &[
            "FLOP/s", "kFLOP/s", "MFLOP/s", "GFLOP/s", "TFLOP/s", "PFLOP/s",
        ],
    )
}
