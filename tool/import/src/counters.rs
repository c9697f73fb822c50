//! A recording holds whole numbers and formulas over them, while rocprofv3's files hold results. So a
//! metric's value is stored as a fraction, with the formula that divides it out.

use rustc_hash::{FxHashMap, FxHashSet};
use wavemeter_metrics::catalogue::Resolved;
use wavemeter_metrics::{Catalogue, Output, Selection};
use wavemeter_recording::{Device, LayoutCounter};

/// Asked about a name if the files do not give the architecture, or give one that we do not know.
const TYPICAL: [&str; 2] = ["gfx942", "gfx1100"];
const PARTS: [&str; 3] = ["plus", "minus", "scale"];

#[derive(Default)]
pub struct Counters {
    pub selection: Selection,
    /// The names that have a value which is no count.
    pub fractional: FxHashSet<String>,
    positions: FxHashMap<(String, String), usize>,
    catalogues: FxHashMap<String, Option<Catalogue>>,
}

impl Counters {
    fn resolve(&mut self, arch: &str, name: &str) -> Option<Resolved> {
        [arch].into_iter().chain(TYPICAL).find_map(|arch| {
            let catalogue = self.catalogues.entry(arch.into());
            let catalogue = catalogue.or_insert_with(|| Catalogue::new(arch));
            catalogue.as_ref()?.resolve(name).ok()
        })
    }

    /// The position in the selection of a counter that `pass` has.
    pub fn position(&mut self, arch: &str, name: &str, pass: u32) -> usize {
        let (key, next) = ((arch.into(), name.into()), self.selection.outputs.len());
        let at = *self.positions.entry(key).or_insert(next);
        if at == next {
            let known = self.resolve(arch, name);
            let is_raw = match &known {
                _ if self.fractional.contains(name) => false,
                Some(known) => known.formula.is_none(),
                None => !name.contains(char::is_lowercase),
            };
            let [plus, minus, scale] = PARTS.map(|part| format!("imported{at}_{part}"));
            self.selection.outputs.push(Output {
                name: name.into(),
                arch: arch.into(),
                formula: (!is_raw).then(|| format!("({plus} - {minus}) / {scale}")),
                clock: is_raw && known.as_ref().is_some_and(Resolved::is_clock),
                unit: known.map(|known| known.unit).unwrap_or_default(),
                ..Output::default()
            });
        }
        let passes = &mut self.selection.outputs[at].passes;
        passes.extend((!passes.contains(&pass)).then_some(pass));
        at
    }

    /// rocprofv3 sums a clock counter over the XCCs, and our reports give one XCC's count.
    fn copies(&self, at: usize, device: &Device) -> u64 {
        let xccs = device
            .property("num_xcc")
            .filter(|_| self.selection.outputs[at].clock);
        xccs.unwrap_or(1).clamp(1, 64)
    }

    pub fn columns(&self, at: usize, device: &Device) -> Vec<LayoutCounter> {
        let column = |name| LayoutCounter {
            name,
            first_instance: 0,
            instances: 1,
            samples_per_instance: self.copies(at, device) as u32,
        };
        match &self.selection.outputs[at] {
            output if output.is_metric() => {
                PARTS.map(|it| column(format!("imported{at}_{it}"))).into()
            }
            output => vec![column(output.name.clone())],
        }
    }

    /// The samples of [`Self::columns`] that give `value`.
    pub fn samples(&self, at: usize, device: &Device, value: f64) -> Vec<u64> {
        if !self.selection.outputs[at].is_metric() {
            let (count, copies) = (value as u64, self.copies(at, device));
            let share = |copy| count / copies + u64::from(copy < count % copies);
            return (0..copies).map(share).collect();
        }
        let scale = match value.abs() {
            ..1e6 => 1e12,
            ..1e12 => 1e6,
            ..1e19 => 1.0,
            _ => 0.0, // Undefined.
        };
        let scaled = (value * scale).round();
        vec![scaled as u64, -scaled as u64, scale as u64]
    }
}
