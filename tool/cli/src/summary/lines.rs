//! The rows of the kernel tables. Different things do not share one, and each has the same label in
//! every table.

use crate::screen::Screen;
use std::cmp::Reverse;
use wavemeter_analysis::report::{Configuration, Kernel, Report, Timing, Values, Variant};
use wavemeter_analysis::{Bound, text};

/// What the columns that every table must show can take.
const COLUMNS_NEED: usize = 28;
const DEVICE_NAME: usize = 18;

pub struct Line<'a> {
    pub label: String,
    pub kernel: &'a Kernel,
    pub timing: &'a Timing,
    pub critical_ns: Option<u64>,
    pub values: &'a Values,
    pub bound: Option<&'a Bound>,
    /// Only if the label names it.
    pub program: Option<u64>,
    /// The most frequent.
    pub configuration: Option<&'a Configuration>,
}

/// The `most` rows with the most time, and how many there are in all.
pub fn top(report: &Report, screen: Screen, most: usize) -> (Vec<Line<'_>>, usize) {
    let mut rows: Vec<(&Kernel, Option<&Variant>)> = Vec::new();
    for kernel in &report.kernels {
        match by_device(report, kernel) || by_program(kernel) {
            true => rows.extend(kernel.variants.iter().map(|it| (kernel, Some(it)))),
            false => rows.push((kernel, None)),
        }
    }
    rows.sort_by_key(|(kernel, variant)| {
        Reverse(variant.map_or(&kernel.timing, |it| &it.timing).weight())
    });
    let line = |&(kernel, variant): &(_, _)| line(report, kernel, variant);
    let mut lines = Vec::from_iter(rows.iter().take(most).map(line));
    let labels = Vec::from_iter(lines.iter().map(|line| screen.plain(&line.label)));
    let room = screen
        .width
        .saturating_sub(COLUMNS_NEED)
        .max(screen.width / 3);
    for (line, label) in lines.iter_mut().zip(screen.distinct_names(&labels, room)) {
        line.label = label;
    }
    (lines, rows.len())
}

fn line<'a>(report: &Report, kernel: &'a Kernel, variant: Option<&'a Variant>) -> Line<'a> {
    let mut label = kernel.label().to_owned();
    if let Some(variant) = variant {
        let program = |other: &Variant| other.program != variant.program;
        let device = |other: &Variant| other.device != variant.device;
        let tags = [
            variant
                .device
                .filter(|_| kernel.variants.iter().any(device))
                .map(|it| self::device(report, it)),
            kernel
                .variants
                .iter()
                .any(program)
                .then(|| match variant.program {
                    0 => "program unknown".into(),
                    hash => format!("program {:06x}", hash >> 40),
                }),
        ];
        label += &format!(
            " [{}]",
            Vec::from_iter(tags.into_iter().flatten()).join(", ")
        );
    }
    let mut configurations = kernel.configurations.iter();
    Line {
        label,
        kernel,
        program: variant.filter(|_| by_program(kernel)).map(|it| it.program),
        timing: variant.map_or(&kernel.timing, |it| &it.timing),
        critical_ns: (kernel.critical_ns).map(|all| variant.map_or(all, |it| it.critical_ns)),
        values: variant.map_or(&kernel.values, |it| &it.values),
        bound: variant.map_or(&kernel.bound, |it| &it.bound).as_deref(),
        configuration: configurations.find(|it| variant.is_none_or(|own| own.id == it.variant)),
    }
}

fn by_program(kernel: &Kernel) -> bool {
    kernel
        .variants
        .windows(2)
        .any(|pair| pair[0].program != pair[1].program)
}

fn by_device(report: &Report, kernel: &Kernel) -> bool {
    differ(report, kernel.variants.iter().map(|it| it.device))
}

/// Whether these devices need a row each. The GPUs of one model in a parallel job do not: there
/// may be hundreds, and the table of ranks compares them.
pub fn differ(report: &Report, mut devices: impl Iterator<Item = Option<usize>>) -> bool {
    let model = |device: Option<usize>| device.map(|it| &report.devices[it].name);
    let first = devices.next().flatten();
    devices.any(|other| match report.ranks.len() {
        ..2 => other != first,
        _ => model(other) != model(first),
    })
}

/// Its name, or its number in the table of devices where that is shorter or clearer.
pub fn device(report: &Report, device: usize) -> String {
    let short = |at: usize| text::cut(&report.devices[at].name, DEVICE_NAME, text::ELLIPSIS);
    match (0..report.devices.len()).any(|other| other != device && short(other) == short(device)) {
        true => format!("device {device}"),
        false => short(device),
    }
}
