//! The metrics of one kind of chip, and which of them fit the hardware at once.

use super::attribution::WITNESSES;
use super::cupti::{self, Call, Handle, Names};
use super::{Obstacle, Series};

/// `CUPTI_PROFILER_TYPE_PM_SAMPLING`.
const PM_SAMPLING: u32 = 1;

/// CUPTI's `CUpti_MetricType`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Counter,
    Ratio,
    Throughput,
}

/// Each kind, in CUPTI's order, with the suffix under which it is listed.
const KINDS: [(Kind, &str); 3] = [
    (Kind::Counter, ".sum"),
    (Kind::Ratio, ".ratio"),
    (Kind::Throughput, ".avg.pct_of_peak_sustained_elapsed"),
];

#[derive(Clone, Debug)]
pub struct Metric {
    pub name: String,
    pub kind: Kind,
    pub unit: String,
    pub description: String,
}

#[derive(Clone, Debug)]
pub struct Chip {
    name: String,
    /// What one GPU really has. Without it, CUPTI describes the whole design.
    availability: Option<Vec<u8>>,
}

impl Chip {
    /// The chip of that name, such as `gh100`.
    pub fn named(name: &str) -> Result<Self, Obstacle> {
        Self::new(name, None)
    }

    pub(super) fn new(name: &str, availability: Option<Vec<u8>>) -> Result<Self, Obstacle> {
        let name = name.to_uppercase();
        if is_old(&name) {
            return Err(Obstacle::OldGpu(name));
        }
        let chip = Self { name, availability };
        chip.open().map(|_| chip)
    }

    /// The chips that this CUPTI can sample, in lower case.
    pub fn names() -> Result<Vec<String>, Obstacle> {
        // SAFETY: the fields are outputs, and CUPTI keeps the list.
        let names = unsafe {
            let chips = cupti::SupportedChips::default().call()?;
            cupti::strings(chips.names, chips.count)
        };
        let usable = names.iter().filter(|name| !is_old(name));
        Ok(usable.map(|name| name.to_lowercase()).collect())
    }

    /// Whether `arch` has the form of NVIDIA's chip names, as `gh100` and `ga10b` do.
    pub fn is_name(arch: &str) -> bool {
        matches!(
            arch.as_bytes(),
            [b'a'..=b'z', b'a'..=b'z', b'1'..=b'9', b'0'..=b'9', _]
        )
    }

    /// The name in lower case, as plans and recordings have it.
    pub fn arch(&self) -> String {
        self.name.to_lowercase()
    }

    /// Every base metric, each with its most common suffix.
    pub fn metrics(&self) -> Result<Vec<Metric>, Obstacle> {
        let (chip, mut metrics) = (self.open()?, Vec::new());
        for ((_, suffix), kind) in KINDS.into_iter().zip(0..) {
            let object = chip.0;
            // SAFETY: the object is open, and keeps the list.
            let bases = unsafe {
                let list = cupti::BaseMetrics {
                    object,
                    kind,
                    ..Default::default()
                }
                .call()?;
                cupti::strings(list.names, list.count)
            };
            metrics.extend(
                bases
                    .into_iter()
                    .filter_map(|base| chip.describe(&(base + suffix))),
            );
        }
        Ok(metrics)
    }

    /// A metric with any suffix, or a base metric with none.
    pub fn metric(&self, name: &str) -> Option<Metric> {
        self.open().ok()?.describe(name)
    }

    /// How many passes of the hardware these series take. The sampler has only one.
    pub fn passes(&self, series: &[Series]) -> Result<usize, Obstacle> {
        Ok(self.configure(series)?.passes)
    }

    pub(super) fn configure(&self, series: &[Series]) -> Result<Config, Obstacle> {
        let wanted = || series.iter().map(Series::metric);
        let (chip, names) = (
            self.open()?,
            Names::new(WITNESSES.into_iter().chain(wanted())),
        );
        let (object, count) = (chip.0, names.pointers.len());
        // SAFETY: the object is open, and each buffer has the size given with it.
        unsafe {
            let added = cupti::AddMetrics {
                object,
                names: names.pointers.as_ptr(),
                count,
            }
            .call();
            added.map_err(|_| Obstacle::UnknownMetric(Vec::from_iter(wanted()).join(" or ")))?;
            let size = cupti::ConfigSize { object, size: 0 }.call()?.size;
            let mut image = vec![0; size];
            cupti::GetConfig {
                object,
                size,
                config: image.as_mut_ptr(),
            }
            .call()?;
            let passes = cupti::Passes {
                size,
                config: image.as_ptr(),
                passes: 0,
            }
            .call()?
            .passes;
            Ok(Config {
                chip,
                names,
                image,
                passes,
            })
        }
    }

    fn open(&self) -> Result<OpenChip, Obstacle> {
        let name = Names::new([self.name.as_str()]);
        let request = cupti::OpenChip {
            kind: PM_SAMPLING,
            chip: name.pointers[0],
            availability: self
                .availability
                .as_ref()
                .map_or(std::ptr::null(), Vec::as_ptr),
            ..Default::default()
        };
        // SAFETY: the name and the image outlive the call.
        match unsafe { request.call() } {
            Ok(opened) => Ok(OpenChip(opened.object)),
            // An invalid parameter in CUPTI 12, and an invalid chip name since.
            Err(Obstacle::Call { status: 1 | 46, .. }) => {
                Err(Obstacle::UnknownChip(self.name.clone()))
            }
            Err(other) => Err(other),
        }
    }
}

/// These trigger samples only by their varying clock, or not at all.
fn is_old(chip: &str) -> bool {
    ["GK", "GM", "GP", "GV", "TU", "GA100"]
        .iter()
        .any(|old| chip.starts_with(old))
}

/// A set of metrics, made ready for the hardware and for evaluation.
pub(super) struct Config {
    pub chip: OpenChip,
    /// The witnesses, then the series.
    pub names: Names,
    pub image: Vec<u8>,
    pub passes: usize,
}

pub(super) struct OpenChip(pub Handle);

impl OpenChip {
    fn describe(&self, name: &str) -> Option<Metric> {
        let text = Names::new([name]);
        let query = cupti::MetricProperties {
            object: self.0,
            name: text.pointers[0],
            ..Default::default()
        };
        // SAFETY: the object is open, and keeps the texts.
        unsafe {
            let found = query.call().ok()?;
            Some(Metric {
                name: name.into(),
                kind: KINDS.get(found.kind as usize)?.0,
                unit: cupti::string(found.unit),
                description: cupti::string(found.description),
            })
        }
    }
}

impl Drop for OpenChip {
    fn drop(&mut self) {
        // SAFETY: the object is ours, and is closed once.
        let _ = unsafe { cupti::CloseChip { object: self.0 }.call() };
    }
}
