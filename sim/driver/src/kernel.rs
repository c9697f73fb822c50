//! Kernels are not executed. The runtimes' own copy and fill kernels, and three that tests can
//! name, are recognised and their effect is applied; all others just finish.

use std::array;
use std::sync::atomic::Ordering::{Acquire, Release};

use wavemeter_sim_model::Launch;
use wavemeter_sim_model::run::fault;

use crate::machine::nanoseconds;
use crate::memory::{Pitched, View, pair};

const PAGE: u64 = 4096;
const LARGEST_WORKGROUP: u64 = 1024;
/// In the kernel descriptor.
const CODE_PROPERTIES: u64 = 56;
const WAVE32: u16 = 1 << 10;

enum Ends {
    Now,
    AtNanosecond(u64),
    WhenNonZero(u64),
}

pub struct Kernel {
    pub launch: Launch,
    ends: Ends,
}

impl Kernel {
    pub fn start(packet: &[u32; 16], memory: View) -> Self {
        let workgroup = [packet[1] & 0xffff, packet[1] >> 16, packet[2] & 0xffff];
        let group_size: u64 = workgroup.iter().map(|&size| u64::from(size)).product();
        let dimensions = packet[0] >> 16 & 3;
        if dimensions == 0 || !(1..=LARGEST_WORKGROUP).contains(&group_size) {
            fault(format_args!(
                "malformed packet: {dimensions} dimensions, work-group size {workgroup:?}"
            ));
        }
        let descriptor = pair(packet, 8);
        let properties: u16 = memory.read(descriptor + CODE_PROPERTIES, "a kernel's code");
        let launch = Launch {
            grid: [packet[3], packet[4], packet[5]],
            workgroup,
            wave_size: if properties & WAVE32 == 0 { 64 } else { 32 },
        };

        let call = Call {
            memory,
            arguments: pair(packet, 10),
        };
        let mut ends = Ends::Now;
        match name_of(descriptor, memory) {
            None => call.rocr_blit(launch.grid[0].into()),
            Some(name) if name.starts_with("__amd_rocclr_") => call.rocclr_blit(&name),
            Some(name) if name.contains("sim_wait") => ends = Ends::WhenNonZero(call.first()),
            Some(name) if name.contains("sim_sleep") => {
                ends = Ends::AtNanosecond(nanoseconds().saturating_add(call.first()));
            }
            Some(name) if name.contains("sim_set") => {
                memory
                    .word(call.first(), "sim_set's word")
                    .store(1, Release);
            }
            Some(_) => {}
        }
        Self { launch, ends }
    }

    pub fn has_finished(&self, memory: View) -> bool {
        match self.ends {
            Ends::Now => true,
            Ends::AtNanosecond(time) => nanoseconds() >= time,
            Ends::WhenNonZero(word) => memory.word(word, "sim_wait's word").load(Acquire) != 0,
        }
    }
}

/// A loaded code object keeps its ELF header and dynamic symbols, ahead of the descriptors.
fn name_of(descriptor: u64, memory: View) -> Option<String> {
    const PT_DYNAMIC: u32 = 2;
    const DT_HASH: u64 = 4;
    const DT_STRTAB: u64 = 5;
    const DT_SYMTAB: u64 = 6;

    let pages = (memory.start_of(descriptor) / PAGE..=descriptor / PAGE).rev();
    let image = pages
        .map(|page| page * PAGE)
        .find(|&at| memory.peek(at) == Some(*b"\x7fELF"))?;
    let segments = image.checked_add(memory.peek(image + 32)?)?;
    let mut segments = (0..memory.peek::<u16>(image + 56)?).map(|n| segments + 56 * u64::from(n));
    let dynamic = segments.find(|&segment| memory.peek(segment) == Some(PT_DYNAMIC))?;
    let dynamic = image.checked_add(memory.peek(dynamic + 16)?)?;
    let table = |wanted| {
        let entries = (0..).map_while(|n| memory.peek::<[u64; 2]>(dynamic + 16 * n));
        let entry = entries
            .take_while(|&[tag, _]| tag != 0)
            .find(|&[tag, _]| tag == wanted);
        image.checked_add(entry?[1])
    };

    let symbols = table(DT_SYMTAB)?;
    let count: u32 = memory.peek(table(DT_HASH)? + 4)?;
    let mut symbols =
        (0..count.into()).map_while(|n: u64| memory.peek::<[u64; 3]>(symbols + 24 * n));
    let [name, ..] = symbols.find(|&[_, value, _]| value == descriptor - image)?;
    let name = (table(DT_STRTAB)? + low(name)..).map_while(|at| memory.peek::<u8>(at));
    let name = String::from_utf8(name.take_while(|&byte| byte != 0).collect()).ok()?;
    name.strip_suffix(".kd").map(str::to_owned)
}

fn low(word: u64) -> u64 {
    word & 0xffff_ffff
}

struct Call<'a> {
    memory: View<'a>,
    arguments: u64,
}

impl Call<'_> {
    fn words<const N: usize>(&self) -> [u64; N] {
        self.memory.read(self.arguments, "a kernel's arguments")
    }

    fn first(&self) -> u64 {
        self.words::<1>()[0]
    }

    /// ROCr's kernels have no name, but each repeats its grid size in a place of its own. Test the
    /// shortest layout first, since the argument buffers keep stale words.
    fn rocr_blit(&self, grid: u64) {
        let word = |n: usize| self.memory.peek(self.arguments + 8 * n as u64).unwrap_or(0);
        let a: [u64; 11] = array::from_fn(word);
        if grid == 0 {
            return;
        }
        if a[3] >> 32 == grid && a[0] <= a[1] && a[1] <= a[2] && grid.is_multiple_of(64) {
            self.memory
                .fill(a[0], a[2] - a[0], &(a[3] as u32).to_le_bytes());
        } else if low(a[6]) == grid
            && a[4].wrapping_sub(a[0]) == a[5].wrapping_sub(a[1])
            && a[6] != a[4]
        {
            self.memory.copy(a[0], a[1], a[4] - a[0]);
        } else if low(a[10]) == grid && a[8].wrapping_sub(a[0]) == a[9].wrapping_sub(a[1]) {
            self.memory.copy(a[0], a[1], a[8] - a[0]);
        }
    }

    /// Image kernels are left out: they finish with no effect.
    fn rocclr_blit(&self, name: &str) {
        match name.trim_start_matches("__amd_rocclr_") {
            "copyBuffer" => self.copy(),
            "copyBufferAligned" => {
                let [from, to, from_offset, to_offset, size, unit] = self.words();
                let unit = low(unit);
                self.memory.copy(
                    from + from_offset * unit,
                    to + to_offset * unit,
                    size * unit,
                );
            }
            "copyBufferRect" | "copyBufferRectAligned" => self.copy_rectangle(),
            "fillBufferAligned" => self.fill(),
            "fillBufferAligned2D" => {
                let [.., width, height, pitch] = self.words::<10>();
                let (start, unit, pattern) = self.typed_fill();
                for row in 0..height {
                    self.memory
                        .fill(start + row * pitch * unit, width * unit, &pattern);
                }
            }
            _ => {}
        }
    }

    fn copy(&self) {
        const BYTEWISE: u64 = 8;
        let [from, to, size, _, end] = self.words();
        if (to..=to.saturating_add(size)).contains(&end) {
            // From ROCm 6 on, the fifth word points into the destination.
            return self.memory.copy(from, to, size);
        }
        let [_, _, from_offset, to_offset, items, rest] = self.words();
        let size = if low(rest) == BYTEWISE {
            items
        } else {
            (items - 1) * 4 + low(rest)
        };
        self.memory.copy(from + from_offset, to + to_offset, size);
    }

    fn copy_rectangle(&self) {
        // After two pointers come three vectors of four, aligned to their size.
        let a: [u64; 16] = self.words();
        let unit = a[15];
        let side = |base: u64, at: usize| Pitched {
            start: base + a[at + 2] * unit,
            row_pitch: a[at] * unit,
            slice_pitch: a[at + 1] * unit,
        };
        self.memory
            .copy_box(side(a[0], 4), side(a[1], 8), [a[12] * unit, a[13], a[14]]);
    }

    fn fill(&self) {
        let [start, pattern, shape, end] = self.words();
        if start != 0 && pattern != 0 {
            // The layout from ROCm 6 on.
            let pattern = self.pattern(pattern, low(shape) * (shape >> 32));
            return self.memory.fill(start, end - start, &pattern);
        }
        let [.., repeats] = self.words::<8>();
        let (start, _, pattern) = self.typed_fill();
        self.memory
            .fill(start, repeats * pattern.len() as u64, &pattern);
    }

    /// Of four pointers to ever wider elements, one is set. Gives start, element size and pattern.
    fn typed_fill(&self) -> (u64, u64, Vec<u8>) {
        let [pointers @ .., pattern, elements, offset] = self.words::<7>();
        let index = pointers
            .iter()
            .position(|&pointer| pointer != 0)
            .unwrap_or(0);
        let unit = 1 << index;
        (
            pointers[index] + offset * unit,
            unit,
            self.pattern(pattern, low(elements) * unit),
        )
    }

    fn pattern(&self, address: u64, size: u64) -> Vec<u8> {
        self.memory.read_all(address, size, "a fill's pattern")
    }
}
