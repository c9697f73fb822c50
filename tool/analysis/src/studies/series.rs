//! Counters over time, in a bounded number of points.

use super::Study;
use crate::{Context, Event, Point, Report, Sample, Series};
use std::collections::BTreeMap;
use wavemeter_metrics::Value;
use wavemeter_recording::Fact;

const MAX_POINTS: usize = 1024;

impl Point {
    fn join(self, next: Self, summed: bool) -> Self {
        let sampled_ns = self.sampled_ns + next.sampled_ns;
        Self {
            start_ns: self.start_ns.min(next.start_ns),
            end_ns: self.end_ns.max(next.end_ns),
            value: match summed {
                true => self.value + next.value,
                false => self.value + (next.value - self.value) * next.sampled_ns / sampled_ns,
            },
            sampled_ns,
        }
    }
}

impl Series {
    fn add(&mut self, point: Point) {
        let (summed, begins_point) = (
            self.summed,
            self.samples.is_multiple_of(self.samples_per_point),
        );
        if begins_point && self.points.len() == MAX_POINTS {
            let pairs = self.points.chunks_exact(2);
            self.points = pairs.map(|pair| pair[0].join(pair[1], summed)).collect();
            self.samples_per_point *= 2;
        }
        match self.points.last_mut() {
            Some(last) if !begins_point => *last = last.join(point, summed),
            _ => self.points.push(point),
        }
        self.samples += 1;
        self.peak = self.peak.max(point.value);
    }
}

#[derive(Default)]
pub struct OverTime {
    series: Vec<Series>,
    /// This process's, by device.
    positions: BTreeMap<Option<usize>, Vec<usize>>,
    lacks_end: bool,
}

impl OverTime {
    fn sample(&mut self, context: Context, sample: &Sample) {
        let (file, own) = (
            context.source.file,
            self.positions.entry(sample.device).or_default(),
        );
        for (output, value) in sample.values {
            let value = match *value {
                Value::Count(count) => count as f64,
                Value::Real(real) => real,
                Value::Undefined => continue,
            };
            let known = own.iter().find(|at| self.series[**at].name == output.name);
            let position = known.copied().unwrap_or_else(|| {
                own.push(self.series.len());
                self.series.push(Series {
                    name: output.name.clone(),
                    unit: output.unit.clone(),
                    derived: output.is_metric(),
                    summed: output.is_amount(),
                    device: sample.device,
                    pid: file.process.pid,
                    rank: file.rank(),
                    samples: 0,
                    value: 0.0,
                    peak: value,
                    samples_per_point: 1,
                    points: Vec::new(),
                });
                self.series.len() - 1
            });
            self.series[position].add(Point {
                start_ns: sample.span.start,
                end_ns: sample.span.end,
                value,
                sampled_ns: sample.span.length().max(1) as f64,
            });
        }
    }
}

impl Study for OverTime {
    fn event(&mut self, context: Context, event: Event) {
        match event {
            Event::Sample(sample) => self.sample(context, sample),
            Event::End => {
                let was_sampled = !std::mem::take(&mut self.positions).is_empty();
                self.lacks_end |= was_sampled && !context.source.header.has(Fact::Finished);
            }
            _ => {}
        }
    }

    fn finish(mut self: Box<Self>, report: &mut Report) {
        for series in &mut self.series {
            let all = series
                .points
                .iter()
                .copied()
                .reduce(|a, b| a.join(b, series.summed));
            series.value = all.map_or(0.0, |all| all.value);
        }
        report.series = self.series;
        if self.lacks_end {
            let text = "the counters over time lack their last samples, because a process ended \
                        abruptly or is still running";
            report.warnings.push(text.into());
        }
    }
}
