//! The block indices that programs give `clCreatePerfCounterAMD`.
//!
//! AMD's indices come from ROCclr, and from PAL for gfx11. They cover only some instances and stop
//! before gfx12, so every block instance also has an index of our own:
//! `0x10000 + 0x100 * block + instance`.

use super::{Block, Block::*, Family};
use std::ops::RangeInclusive;

const OWN_BASE: u64 = 0x10000;
const OWN_STRIDE: u64 = 0x100;

/// Within a range, the offset is the instance.
type Rows = &'static [(RangeInclusive<u64>, Block)];

const GFX8_AND_9: Rows = &[
    (4..=4, Cpf),
    (9..=9, Grbm),
    (10..=10, GrbmSe),
    (13..=13, Spi),
    (14..=14, Sq),
    (21..=21, SqCs),
    (22..=22, Sx),
    (23..=38, Ta),
    (39..=40, Tca),
    (41..=56, Tcc),
    (57..=72, Td),
    (73..=88, Tcp),
    (89..=89, Gds),
];
const GFX8: Rows = &[(92..=92, McSeq), (93..=93, Srbm), (96..=96, Cpc)];
const GFX9: Rows = &[
    (94..=94, Cpc),
    (95..=95, Atc),
    (96..=96, AtcL2),
    (97..=97, McVmL2),
    (98..=113, Gcea),
    (114..=114, Rpb),
];
const GFX10_AND_11: Rows = &[
    (4..=4, Cpf),
    (9..=9, Grbm),
    (14..=14, Spi),
    (23..=23, Sx),
    (24..=39, Ta),
    (72..=72, Gds),
    (74..=74, Cpc),
    (78..=93, Gcea),
    (98..=98, Gl1a),
    (99..=99, Gl1c),
    (104..=107, Gl2a),
    (108..=131, Gl2c),
    (135..=135, Gus),
    (136..=136, Gcr),
];
const GFX10: Rows = &[(15..=15, Sq)];
// On gfx11, index 15 is another block with other event ids, which aqlprofile does not offer.
const GFX11: Rows = &[(56..=71, Tcp), (139..=139, Sq)];

fn amd_rows(family: Family) -> impl Iterator<Item = &'static (RangeInclusive<u64>, Block)> {
    let parts: [Rows; 2] = match family {
        Family::Gfx8 => [GFX8_AND_9, GFX8],
        Family::Gfx9 | Family::Cdna | Family::Cdna3 => [GFX8_AND_9, GFX9],
        Family::Gfx10 => [GFX10_AND_11, GFX10],
        Family::Gfx11 => [GFX10_AND_11, GFX11],
        Family::Gfx12 => [&[], &[]],
    };
    parts.into_iter().flatten()
}

/// The block and instance behind an index, if the family has them.
pub fn block_at_index(family: Family, index: u64) -> Option<(Block, u32)> {
    let (block, instance) = match index.checked_sub(OWN_BASE) {
        Some(own) => {
            let block = Block::from_number(u32::try_from(own / OWN_STRIDE).ok()?)?;
            (block, own % OWN_STRIDE)
        }
        None => {
            let (range, block) = amd_rows(family).find(|(range, _)| range.contains(&index))?;
            (*block, index - range.start())
        }
    };
    let instance = instance as u32;
    (instance < family.limits(block)?.instances).then_some((block, instance))
}

/// AMD's index for a block instance where there is one, else ours.
pub fn index_of_block(family: Family, block: Block, instance: u32) -> u64 {
    let instance = u64::from(instance);
    amd_rows(family)
        .find(|(range, b)| *b == block && range.contains(&(range.start() + instance)))
        .map(|(range, _)| range.start() + instance)
        .unwrap_or(OWN_BASE + OWN_STRIDE * block as u64 + instance)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every index below ours, with runs of one block folded into `first-last NAME`.
    fn listing(family: Family) -> String {
        let mut runs: Vec<(u64, u64, Block)> = Vec::new();
        for index in 0..OWN_BASE {
            match block_at_index(family, index) {
                Some((block, 0)) => runs.push((index, index, block)),
                Some((block, instance)) => {
                    let run = runs.last_mut().unwrap();
                    assert_eq!((run.2, run.0 + u64::from(instance)), (block, index));
                    run.1 = index;
                }
                None => {}
            }
        }
        let text = |&(first, last, block): &(u64, u64, Block)| match last - first {
            0 => format!("{first} {block}"),
            _ => format!("{first}-{last} {block}"),
        };
        runs.iter().map(text).collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn exactly_amds_indices_are_accepted() {
        let shared = "4 CPF, 9 GRBM, 10 GRBMSE, 13 SPI, 14 SQ, 21 SQCS, 22 SX, 23-38 TA, \
                      39-40 TCA, 41-56 TCC, 57-72 TD, 73-88 TCP, 89 GDS";
        assert_eq!(
            listing(Family::Gfx8),
            format!("{shared}, 92 MCSEQ, 93 SRBM, 96 CPC")
        );
        let gfx9 = format!("{shared}, 94 CPC, 95 ATC, 96 ATCL2, 97 MCVML2, 98-113 GCEA, 114 RPB");
        for family in [Family::Gfx9, Family::Cdna, Family::Cdna3] {
            assert_eq!(listing(family), gfx9);
        }
        let tail = "72 GDS, 74 CPC, 78-93 GCEA, 98 GL1A, 99 GL1C, 104-107 GL2A, 108-131 GL2C, \
                    135 GUS, 136 GCR";
        assert_eq!(
            listing(Family::Gfx10),
            format!("4 CPF, 9 GRBM, 14 SPI, 15 SQ, 23 SX, 24-39 TA, {tail}")
        );
        assert_eq!(
            listing(Family::Gfx11),
            format!("4 CPF, 9 GRBM, 14 SPI, 23 SX, 24-39 TA, 56-71 TCP, {tail}, 139 SQ")
        );
        assert_eq!(listing(Family::Gfx12), "");
    }

    #[test]
    fn every_block_instance_has_an_index_and_nothing_else_does() {
        use Family::*;
        for family in [Gfx8, Gfx9, Cdna, Cdna3, Gfx10, Gfx11, Gfx12] {
            for &block in Block::ALL {
                let instances = family.limits(block).map_or(0, |limits| limits.instances);
                for instance in 0..64 {
                    let found = block_at_index(family, index_of_block(family, block, instance));
                    assert_eq!(found, (instance < instances).then_some((block, instance)));
                }
            }
            assert_eq!(block_at_index(family, (1 << 32) + 14), None);
        }
        assert_eq!(index_of_block(Cdna, Tcc, 31), 0x10c1f);
    }
}
