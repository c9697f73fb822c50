//! Sets of metrics that answer one question each.

use super::Catalogue;

/// A name that stands for those of its members that an architecture has.
#[derive(Debug)]
pub struct Preset {
    pub name: &'static str,
    pub question: &'static str,
    members: &'static str,
}

pub const PRESETS: &[Preset] = &[
    Preset {
        name: "occupancy",
        question: "Is the device full, and do its waves run or wait?",
        members: "Wavefronts GPU_UTIL OccupancyPercent WAVE_DEP_WAIT WAVE_ISSUE_WAIT VALUBusy \
                  cpus-utilized",
    },
    Preset {
        name: "cache",
        question: "Do accesses hit the caches?",
        members: "L2CacheHit TCC_HIT TCC_MISS GL2C_HIT GL2C_MISS sL1dCacheHitRate L1iCacheHitRate \
                  MemUnitBusy L1CacheHit cache-miss-rate",
    },
    Preset {
        name: "memory-bandwidth",
        question: "How much goes to and from memory, and how fast?",
        members: "FETCH_SIZE WRITE_SIZE ReadBandwidth WriteBandwidth",
    },
    Preset {
        name: "lds-conflicts",
        question: "Do bank conflicts slow down local memory?",
        members: "LDSBankConflict LDSInsts ALUStalledByLDS LdsUtil BankConflictShare",
    },
    Preset {
        name: "instruction-mix",
        question: "What does a wave execute?",
        members: "VALUInsts SALUInsts SFetchInsts VFetchInsts VWriteInsts FlatVMemInsts LDSInsts \
                  LoadStoreInsts",
    },
    Preset {
        name: "waste",
        question: "Do waves waste lanes, LDS cycles or cache look-ups?",
        members: "ActiveLaneShare BankConflictShare CoalescingShare",
    },
    Preset {
        name: "speed-of-light",
        question: "How near is a kernel to the device's peaks, and which of them bounds it?",
        members: "MemoryBytes MemoryBytesEstimate MemoryPeak MemoryShare CacheShare CacheShareL2 \
                  CacheShareL1 CacheShareLds Flops FlopsEstimate FlopsPeak ComputeShare \
                  ComputeShareIssue ComputeShareMatrix ComputeShareFp64 ComputeShareMultiply \
                  ComputeShareInteger ComputeShareSpecial ComputeShareBusy EngineClock \
                  ActiveLaneShare BankConflictShare CoalescingShare",
    },
];

impl Preset {
    pub fn named(name: &str) -> Option<&'static Self> {
        PRESETS.iter().find(|preset| preset.name == name)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.members.split_whitespace().any(|member| member == name)
    }

    pub fn members(&self, catalogue: &Catalogue) -> Vec<&'static str> {
        let usable = |name: &&str| catalogue.resolve(name).is_ok();
        self.members.split_whitespace().filter(usable).collect()
    }
}
