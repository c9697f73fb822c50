//! The counter blocks of each GPU generation: plain facts, with no need for a GPU.
//!
//! Block numbers, register counts and instance counts are those of AMD's aqlprofile. Instance
//! counts hold for a whole family, so a given chip may have fewer: [`crate::gpu::GpuCounters`] asks.

mod index;

pub use index::{block_at_index, index_of_block};

use std::collections::BTreeSet;
use std::fmt;

macro_rules! blocks {
    ($($variant:ident = $number:literal $name:literal,)*) => {
        /// A hardware block, numbered as aqlprofile numbers it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(u32)]
        pub enum Block { $($variant = $number,)* }

        impl Block {
            pub const ALL: &[Block] = &[$(Block::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Block::$variant => $name,)* }
            }
        }
    };
}

blocks! {
    Cpc = 0 "CPC", Cpf = 1 "CPF", Gds = 2 "GDS", Grbm = 3 "GRBM", GrbmSe = 4 "GRBMSE",
    Spi = 5 "SPI", Sq = 6 "SQ", SqCs = 7 "SQCS", Srbm = 8 "SRBM", Sx = 9 "SX", Ta = 10 "TA",
    Tca = 11 "TCA", Tcc = 12 "TCC", Tcp = 13 "TCP", Td = 14 "TD", McSeq = 18 "MCSEQ",
    McVmL2 = 19 "MCVML2", Atc = 21 "ATC", AtcL2 = 22 "ATCL2", Gcea = 23 "GCEA", Rpb = 24 "RPB",
    Sdma = 25 "SDMA", Gl1a = 26 "GL1A", Gl1c = 27 "GL1C", Gl2a = 28 "GL2A", Gl2c = 29 "GL2C",
    Gcr = 30 "GCR", Gus = 31 "GUS",
}

impl Block {
    pub fn from_number(number: u32) -> Option<Self> {
        Self::ALL.iter().copied().find(|b| *b as u32 == number)
    }

    /// Letter case does not matter.
    pub fn from_name(name: &str) -> Option<Self> {
        let matches = |block: &Block| block.name().eq_ignore_ascii_case(name);
        Self::ALL.iter().copied().find(matches)
    }

    /// The block whose registers this one uses: SQCS is SQ with a filter.
    pub fn register_owner(self) -> Self {
        if self == Self::SqCs { Self::Sq } else { self }
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// One event of one block instance: what a single counter register counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Event {
    pub block: Block,
    pub instance: u32,
    pub id: u32,
}

/// GPUs that have the same counter blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Family {
    Gfx8,
    /// gfx900, gfx902 and gfx906.
    Gfx9,
    /// gfx908 and gfx90a.
    Cdna,
    /// gfx94x and gfx95x, which have several XCCs.
    Cdna3,
    Gfx10,
    Gfx11,
    Gfx12,
}

/// How many samples one instance of a block gives on each XCC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    Single,
    PerEngine,
    PerArray,
    PerWgp,
}

/// What one block offers on one family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Events that each instance can count at once.
    pub registers: u32,
    pub instances: u32,
    /// The select register holds ids below this; hardware would truncate a larger one.
    pub event_ids: u32,
    pub spread: Spread,
}

impl Family {
    /// The family of a name such as `gfx90a` or `gfx90a:xnack-`, if aqlprofile can count on it.
    pub fn of(arch: &str) -> Option<Self> {
        let digits = arch.split(':').next()?.strip_prefix("gfx")?;
        Some(match digits.as_bytes() {
            [b'8', _, _] => Self::Gfx8,
            b"900" | b"902" | b"906" => Self::Gfx9,
            b"908" | b"90a" => Self::Cdna,
            [b'9', b'4' | b'5', _] => Self::Cdna3,
            [b'1', b'0', _, _] => Self::Gfx10,
            [b'1', b'1', b'0' | b'5' | b'7', _] => Self::Gfx11,
            // gfx125x numbers its events differently.
            [b'1', b'2', b'0', _] => Self::Gfx12,
            _ => return None,
        })
    }

    /// Whether counters stay at zero unless the GPU is held at a stable power level.
    pub fn needs_stable_power(self) -> bool {
        matches!(self, Self::Gfx11 | Self::Gfx12)
    }

    /// How many bits the hardware has for each sample of `block`.
    pub fn sample_bits(self, block: Block) -> u32 {
        match (self, block) {
            (Self::Gfx11 | Self::Gfx12, Block::Sq) => 32,
            _ => 64,
        }
    }

    /// The sorted, distinct events that take a register when `wanted` are counted together: those,
    /// and what aqlprofile needs beside them to count them rightly.
    pub fn programmed_events(self, wanted: impl IntoIterator<Item = Event>) -> Vec<Event> {
        use Block::*;
        let mut events = BTreeSet::new();
        for event in wanted {
            events.insert(event);
            // On gfx12 it writes each select to both instances, so they must count the same.
            if self == Self::Gfx12 && matches!(event.block, Ta | Td | Tcp) {
                events.extend([0, 1].map(|instance| Event { instance, ..event }));
            }
        }
        // It starts the counters only for other blocks than these.
        if !events.is_empty() && events.iter().all(|event| matches!(event.block, Gcr | Gus)) {
            events.insert(Event {
                block: Grbm,
                instance: 0,
                id: 0,
            });
        }
        events.into_iter().collect()
    }

    /// `None` where the family has no such block, or aqlprofile misreads it.
    pub fn limits(self, block: Block) -> Option<Limits> {
        use {Block::*, Family::*, Spread::*};
        // Registers, instances, width of the event field in bits, spread.
        let (registers, instances, bits, spread) = match (block, self) {
            (Cpc | Cpf, Gfx8) => (2, 1, 6, Single),
            (Cpc | Cpf, _) => (2, 1, 10, Single),
            (Grbm, _) => (2, 1, 6, Single),
            (Spi, _) => (6, 1, 10, PerEngine),
            // gfx12 claims 16 registers, but aqlprofile aborts on a ninth event.
            (Sq, Gfx11 | Gfx12) => (8, 1, 9, PerWgp),
            (Sq, _) | (SqCs, Gfx8 | Gfx9 | Cdna | Cdna3) => (8, 1, 9, PerEngine),
            (Ta, Gfx12) => (2, 2, 8, PerWgp),
            (Ta, _) | (Td, Gfx8 | Gfx9 | Cdna | Cdna3 | Gfx11) => (2, 16, 8, PerEngine),
            (Td, Gfx12) => (2, 2, 10, PerWgp),
            (Tcp, Gfx8 | Gfx9 | Cdna | Cdna3) => (4, 16, 10, PerEngine),
            (Tcp, Gfx11) => (4, 16, 10, PerArray),
            (Tcp, Gfx12) => (4, 2, 10, PerWgp),
            (Gds | Sx, Gfx12) => return None,
            // aqlprofile selects event 0 here, whatever it is asked for.
            (Gds, Gfx9 | Cdna | Cdna3) => (4, 1, 0, Single),
            (Sx, Gfx9 | Cdna | Cdna3) => (4, 1, 0, PerEngine),
            (Gds, _) => (4, 1, 10, Single),
            (Sx, _) => (4, 1, 10, PerEngine),
            (GrbmSe, Gfx8 | Gfx9 | Cdna | Cdna3) => (4, 1, 6, Single),
            (Srbm, Gfx8) => (2, 1, 6, Single),
            (McSeq, Gfx8) => (4, 1, 8, Single),
            (Tca, Gfx8 | Gfx9) => (4, 2, 10, Single),
            (Tca, Cdna | Cdna3) | (Tcc, Cdna) => (4, 32, 10, Single),
            (Tcc, Gfx8 | Gfx9 | Cdna3) => (4, 16, 10, Single),
            (McVmL2, Gfx9 | Cdna | Cdna3) => (8, 1, 8, Single),
            (AtcL2, Gfx9 | Cdna | Cdna3) => (2, 1, 8, Single),
            (Atc | Rpb, Gfx9 | Cdna) | (Rpb, Gfx12) => (4, 1, 8, Single),
            (Atc | Rpb, Cdna3) => (4, 4, 8, Single),
            (Gcea, Gfx9 | Gfx10 | Gfx11) => (2, 16, 8, Single),
            (Gcea, Cdna | Cdna3) => (2, 32, 8, Single),
            (Gcea, Gfx12) => (2, 36, 8, Single),
            (Sdma, Gfx12) => (2, 2, 8, Single),
            (Gl1a | Gl1c, Gfx10) => (4, 8, 10, PerArray),
            (Gl1a | Gl1c, Gfx11) | (Gl1c, Gfx12) => (4, 4, 10, PerArray),
            // aqlprofile reads the first shader array twice.
            (Gl1a, Gfx12) => return None,
            (Gl2a, Gfx12) => (4, 4, 10, Single),
            (Gl2a, Gfx10 | Gfx11) | (Gl2c, Gfx10 | Gfx11 | Gfx12) => (4, 32, 10, Single),
            (Gcr, Gfx10 | Gfx11 | Gfx12) => (2, 1, 9, Single),
            (Gus, Gfx10 | Gfx11) => (2, 1, 8, Single),
            _ => return None,
        };
        Some(Limits {
            registers,
            instances,
            event_ids: 1 << bits,
            spread,
        })
    }
}

/// Whether an event counts clock cycles that pass on every XCC at once, so that the samples of
/// several XCCs must not be added. Everything in GRBM does.
pub fn is_clock(block: Block) -> bool {
    block == Block::Grbm
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn families_follow_the_names_that_aqlprofile_accepts() {
        assert_eq!(Family::of("gfx90a:sramecc-:xnack-"), Some(Family::Cdna));
        assert_eq!(Family::of("gfx950"), Some(Family::Cdna3));
        assert_eq!(Family::of("gfx1201"), Some(Family::Gfx12));
        for refused in [
            "gfx904", "gfx90c", "gfx701", "gfx1250", "gfx1300", "gfx", "aie2", "",
        ] {
            assert_eq!(Family::of(refused), None, "{refused}");
        }
    }

    #[test]
    fn numbers_and_names_lead_back_to_their_block() {
        for &block in Block::ALL {
            assert_eq!(Block::from_number(block as u32), Some(block));
            assert_eq!(Block::from_name(&block.name().to_lowercase()), Some(block));
        }
    }
}
