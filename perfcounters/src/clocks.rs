//! A GPU's power level and clocks, through amdgpu's files in sysfs.

use crate::blocks::Family;
use crate::{Error, Result};
use std::path::{Path, PathBuf};
use std::{fs, io, process};
use wavemeter_hsa::PciAddress;
use wavemeter_locks::{Mutex, rank};

const LEVEL: &str = "power_dpm_force_performance_level";
const STABLE_LEVEL: &str = "profile_standard";

/// Clocks as fractions of their peaks; laid out as `cl_set_device_clock_mode_output_amd`.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(C)]
pub struct ClockRatios {
    pub memory: f32,
    pub engine: f32,
}

pub struct Clocks {
    folder: PathBuf,
}

/// The process that changed each level file, and what the file held before.
static CHANGED: Mutex<rank::PowerLevels, Vec<(u32, PathBuf, String)>> = Mutex::new(Vec::new());

impl Clocks {
    pub fn of(gpu: PciAddress) -> Self {
        let gpu = gpu.without_partition();
        Self::in_folder(format!("/sys/bus/pci/devices/{gpu}").into())
    }

    /// `folder` is the GPU's device folder in sysfs.
    pub fn in_folder(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// Says why counters may read zero, if the GPU needs a stable power level and lacks it, or if
    /// it is an MI300 whose Peak Tops Limiter is on.
    pub fn power_warning(&self, family: Family) -> Option<String> {
        let limiter = self.folder.join("ptl/ptl_enable");
        if read(&limiter).is_ok_and(|state| state == "enabled") {
            return Some(format!(
                "some counters of this GPU do not work while its Peak Tops Limiter is on; \
                 fix it with: echo disabled | sudo tee {}",
                limiter.display()
            ));
        }
        let level = read(&self.folder.join(LEVEL)).ok()?;
        (family.needs_stable_power() && !level.starts_with("profile_")).then(|| {
            format!(
                "counters of this GPU can read zero at power level `{level}`; \
                 fix it with: echo {STABLE_LEVEL} | sudo tee {}",
                self.folder.join(LEVEL).display()
            )
        })
    }

    /// `clSetDeviceClockModeAMD`. A level that is set here is undone when the process exits.
    pub fn set_mode(&self, mode: u32) -> Result<ClockRatios> {
        match mode {
            0 => self.set_level("auto")?,
            1 => {}
            2 => self.set_level(STABLE_LEVEL)?,
            3 => self.set_level("profile_min_mclk")?,
            4 => self.set_level("profile_min_sclk")?,
            5 => self.set_level("profile_peak")?,
            6 if read(&self.folder.join(LEVEL))? == STABLE_LEVEL => {}
            6 => {
                return Err(Error::Unavailable(
                    "sysfs shows the profiling clocks only while they are in force; \
                     set CL_DEVICE_CLOCK_MODE_PROFILING_AMD first"
                        .into(),
                ));
            }
            // Peak over peak, for a GPU that has these files at all.
            7 => {
                return self.ratios().map(|_| ClockRatios {
                    memory: 1.0,
                    engine: 1.0,
                });
            }
            _ => return Err(Error::UnknownClockMode(mode)),
        }
        self.ratios()
    }

    fn ratios(&self) -> Result<ClockRatios> {
        let ratio = |name| {
            let path = self.folder.join(name);
            current_over_peak(&read(&path)?).ok_or_else(|| {
                Error::Unavailable(format!("{} marks no current clock", path.display()))
            })
        };
        Ok(ClockRatios {
            memory: ratio("pp_dpm_mclk")?,
            engine: ratio("pp_dpm_sclk")?,
        })
    }

    fn set_level(&self, level: &str) -> Result<()> {
        let path = self.folder.join(LEVEL);
        let mut changed = CHANGED.lock();
        let before = read(&path)?;
        if before == level {
            return Ok(());
        }
        fs::write(&path, level).map_err(|error| {
            let path = path.display();
            Error::Unavailable(format!(
                "cannot write {path}: {error}; an administrator can: echo {level} | sudo tee {path}"
            ))
        })?;
        if changed.is_empty() {
            // SAFETY: the function takes nothing, and is run before this library is unloaded.
            unsafe { libc::atexit(restore_levels) };
        }
        if !changed
            .iter()
            .any(|(pid, known, _)| (*pid, known) == (process::id(), &path))
        {
            changed.push((process::id(), path, before));
        }
        Ok(())
    }
}

extern "C" fn restore_levels() {
    // A forked child may have inherited the lock held, and must leave its parent's levels alone.
    let Some(changed) = CHANGED.try_lock() else {
        return;
    };
    for (_, path, level) in changed.iter().filter(|(pid, ..)| *pid == process::id()) {
        let _ = fs::write(path, level);
    }
}

fn read(path: &Path) -> Result<String> {
    let failed =
        |error: io::Error| Error::Unavailable(format!("cannot read {}: {error}", path.display()));
    Ok(fs::read_to_string(path).map_err(failed)?.trim().to_owned())
}

/// Lines look like `1: 800Mhz *`, where the star marks the current clock.
fn current_over_peak(table: &str) -> Option<f32> {
    let megahertz = |line: &str| {
        let clock = line.split_once(':')?.1.trim_start();
        clock
            .split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse::<u32>()
            .ok()
    };
    let current = megahertz(table.lines().find(|line| line.contains('*'))?)?;
    let peak = table
        .lines()
        .filter_map(megahertz)
        .max()
        .filter(|&peak| peak > 0)?;
    Some(current as f32 / peak as f32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_starred_clock_is_compared_with_the_highest() {
        assert_eq!(
            current_over_peak("0: 500Mhz\n1: 1000Mhz *\n2: 2000Mhz\n"),
            Some(0.5)
        );
        assert_eq!(
            current_over_peak("S: 20Mhz *\n0: 500Mhz\n1: 2000Mhz\n"),
            Some(0.01)
        );
        assert_eq!(current_over_peak("0: 500Mhz\n"), None);
    }

    #[test]
    fn only_a_gpu_that_needs_a_stable_level_and_lacks_it_is_warned_about() {
        let folder = tempfile::tempdir().unwrap();
        let clocks = Clocks::in_folder(folder.path().into());
        fs::write(folder.path().join(LEVEL), "auto\n").unwrap();
        assert!(
            clocks
                .power_warning(Family::Gfx11)
                .unwrap()
                .contains("sudo tee")
        );
        assert_eq!(clocks.power_warning(Family::Cdna), None);
        fs::write(folder.path().join(LEVEL), "profile_standard\n").unwrap();
        assert_eq!(clocks.power_warning(Family::Gfx11), None);
        fs::create_dir(folder.path().join("ptl")).unwrap();
        for (state, warns) in [("disabled\n", false), ("enabled\n", true)] {
            fs::write(folder.path().join("ptl/ptl_enable"), state).unwrap();
            assert_eq!(clocks.power_warning(Family::Cdna3).is_some(), warns);
        }
    }
}
