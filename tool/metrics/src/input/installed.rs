//! ROCm's own `config.yaml` or `counter_defs.yaml`. It may be newer than we are,
//! so what we cannot read in it is passed over.

use super::Source;
use super::definitions::{ExtraCounter, Strictness, check_schema, counter, is_rocm_root, one_line};
use super::document::{self, Node};
use crate::error::Error;

/// What ROCm's installed definitions say.
#[derive(Clone, Debug, Default)]
pub struct Installed {
    pub counters: Vec<ExtraCounter>,
    restrictions: Vec<Restriction>,
}

/// Firmware below which counting is not safe.
#[derive(Clone, Debug)]
struct Restriction {
    /// Empty for all.
    architectures: Vec<String>,
    /// `CP` or `SDMA`.
    firmware: String,
    least_version: u64,
    reason: String,
}

impl Installed {
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Self, Error> {
        let root = document::parse(&Source::decode(file, bytes)?)?;
        let mut installed = Self::default();
        let read = |name, node| counter(name, node, Strictness::SkipUnknownKeys).ok();
        for section in root.fields()? {
            if !is_rocm_root(section) {
                installed
                    .counters
                    .extend(read(&section.key, &section.value));
                continue;
            }
            for (key, field) in section.value.settings()? {
                let items = field.value.items().iter();
                match key.as_str() {
                    "counters_schema_version" => check_schema(&field.value)?,
                    "counters" => installed
                        .counters
                        .extend(items.filter_map(|node| read("", node))),
                    "firmware_restrictions" => {
                        installed.restrictions.extend(items.filter_map(restriction));
                    }
                    _ => {}
                }
            }
        }
        Ok(installed)
    }

    /// Why a GPU must not count. `property` gives those of the driver's topology.
    pub fn firmware_refusal(
        &self,
        arch: &str,
        property: impl Fn(&str) -> Option<u64>,
    ) -> Option<String> {
        self.restrictions.iter().find_map(|restriction| {
            let Restriction {
                architectures,
                firmware,
                least_version,
                reason,
            } = restriction;
            let version = match firmware.as_str() {
                "CP" | "MEC" => property("fw_version")?,
                "SDMA" => property("sdma_fw_version")?,
                _ => return None,
            };
            let affected = architectures.is_empty() || architectures.iter().any(|a| a == arch);
            (affected && version < *least_version).then(|| {
                format!(
                    "its {firmware} firmware is version {version}, and ROCm requires \
                     {least_version} to count: {}. Update the amdgpu firmware",
                    reason.trim_end_matches('.')
                )
            })
        })
    }
}

fn restriction(node: &Node) -> Option<Restriction> {
    let settings = node.settings().ok()?;
    let get = |name| Some(&settings.iter().find(|(key, _)| key == name)?.1.value);
    let text = |name| get(name)?.text().ok();
    let architectures = get("affected_architectures").map_or(&[][..], Node::items);
    let architectures = architectures.iter().filter_map(|arch| arch.text().ok());
    Some(Restriction {
        architectures: architectures.map(String::from).collect(),
        firmware: text("firmware_type")?.to_uppercase(),
        least_version: text("min_version")?.parse().ok()?,
        reason: one_line(text("reason").unwrap_or("it is not safe below that")),
    })
}
