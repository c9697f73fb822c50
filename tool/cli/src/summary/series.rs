//! Counters over time: one line for each, with its course.

use super::kernels::with_unit;
use super::{Page, row};
use crate::screen::{self, ACCENT, Cell, Column};
use wavemeter_analysis::Series;

const WIDTH: usize = 32;

impl Page<'_> {
    pub fn series(&mut self) {
        let (all, screen) = (&self.report.series, self.screen);
        let levels = Vec::from_iter(screen.glyph("▁▂▃▄▅▆▇█", "_.:-=+*#").chars());
        let whose = |series: &Series| (series.pid, series.device);
        let several = all.iter().any(|series| whose(series) != whose(&all[0]));
        let rows = all.iter().map(|series| {
            let device = series.device.map(|device| format!(", device {device}"));
            let owner =
                several.then(|| format!(" (pid {}{})", series.pid, device.unwrap_or_default()));
            let course =
                course(series).map(|it| levels[(it * (levels.len() - 1) as f64).ceil() as usize]);
            let value = |value: f64| match with_unit(value, &series.unit) {
                Some(text) => text,
                None if series.derived => format!("{} {}", screen::real(value), series.unit),
                None => format!("{value:.0}"),
            };
            let cells = vec![
                series.samples.into(),
                value(series.value).into(),
                value(series.peak).into(),
                Cell::new(ACCENT, String::from_iter(course)),
            ];
            row(&(series.name.clone() + &owner.unwrap_or_default()), cells)
        });
        let columns = [
            Column::new("Counter over time"),
            Column::optional("Samples", 2),
            Column::new("Sum or mean"),
            Column::optional("Largest", 1),
            Column::optional("Course", 1).left(),
        ];
        self.whole_table(&columns, rows);
    }
}

/// From 0 to 1. An amount goes by its rate, since samples may differ in length.
fn course(series: &Series) -> impl Iterator<Item = f64> {
    let parts = series
        .points
        .chunks(series.points.len().div_ceil(WIDTH).max(1));
    let heights = Vec::from_iter(parts.map(|points| {
        let weighted = points
            .iter()
            .map(|it| it.value * if series.summed { 1.0 } else { it.sampled_ns });
        weighted.sum::<f64>() / points.iter().map(|it| it.sampled_ns).sum::<f64>()
    }));
    let tallest = heights.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    heights
        .into_iter()
        .map(move |it| (it / tallest).clamp(0.0, 1.0))
}
