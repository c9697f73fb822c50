//! Reads the frames of CPython 3.10 to 3.15 from memory, for call sites and for host samples.
//!
//! Nothing is called in the interpreter, so no Python code can run and no thread is kept waiting.
//! The memory may change while it is read, so no length in it is trusted. The offsets are facts
//! from CPython's headers for x86-64.

/// Deep enough for nested imports, each of which takes six frames.
pub const MAX_FRAMES: usize = 128;
const MAX_TEXT: u64 = 4096;
const MAX_LINE_TABLE: u64 = 1 << 20;

const OBJECT_TYPE: u64 = 8;
const OBJECT_LENGTH: u64 = 16;
const TEXT_STATE: u64 = 32;
const BYTES_DATA: u64 = 32;

/// The memory of a process that has an interpreter.
pub trait Memory {
    /// `None` unless all of it can be read.
    fn bytes(&mut self, address: u64, length: usize) -> Option<&[u8]>;

    #[inline]
    fn word(&mut self, address: u64) -> Option<u64> {
        Some(u64::from_le_bytes(*self.bytes(address, 8)?.first_chunk()?))
    }

    #[inline]
    fn half_word(&mut self, address: u64) -> Option<u32> {
        Some(u32::from_le_bytes(*self.bytes(address, 4)?.first_chunk()?))
    }

    /// The pointer in a field of `object`, unless it is null.
    #[inline]
    fn follow(&mut self, object: u64, field: u64) -> Option<u64> {
        self.word(object.wrapping_add(field)).filter(|to| *to != 0)
    }
}

/// Where the fields that we read lie in one minor version.
struct Offsets {
    /// The chain of pointers from a thread's state to its innermost frame.
    innermost: &'static [u64],
    /// In a frame: its code, its caller, and its instruction.
    frame: [u64; 3],
    /// In a code object: its file, its name and its table of lines.
    code: [u64; 3],
    first_line: u64,
    /// `None` where a frame holds the number of its instruction, and not its address.
    instructions: Option<u64>,
    /// The characters of a text that is not ASCII, and of one that is.
    characters: [u64; 2],
}

const V3_12: Offsets = Offsets {
    innermost: &[56, 0],
    frame: [0, 8, 56],
    code: [112, 120, 136],
    first_line: 68,
    instructions: Some(192),
    characters: [56, 40],
};

fn offsets(minor: u8) -> Option<Offsets> {
    Some(match minor {
        10 => Offsets {
            innermost: &[24],
            frame: [32, 24, 96],
            code: [104, 112, 120],
            first_line: 40,
            instructions: None,
            characters: [72, 48],
        },
        11 => Offsets {
            innermost: &[56, 8],
            frame: [32, 48, 56],
            first_line: 72,
            instructions: Some(184),
            characters: [72, 48],
            ..V3_12
        },
        12 => V3_12,
        13..=15 => Offsets {
            innermost: &[72],
            instructions: Some(if minor == 13 { 200 } else { 208 }),
            ..V3_12
        },
        _ => return None,
    })
}

pub struct Interpreter {
    pub minor: u8,
    offsets: Offsets,
    code_type: u64,
}

/// A frame as the interpreter holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RawFrame {
    /// The address of its code object.
    pub code: u64,
    /// The position of its instruction, in units of two bytes.
    pub instruction: u32,
}

/// What a code object says of its source.
pub struct CodeObject {
    pub file: String,
    pub function: String,
    first_line: u32,
    line_table: Vec<u8>,
}

impl Interpreter {
    /// `symbol` gives the address of one of the interpreter's exports. `None` if there is no
    /// interpreter, or one whose layout we do not know.
    pub fn find(
        memory: &mut impl Memory,
        symbol: impl Fn(&std::ffi::CStr) -> Option<u64>,
    ) -> Option<Self> {
        let code_type = symbol(c"PyCode_Type")?;
        let minor = match symbol(c"Py_Version") {
            Some(version) => {
                let [level, _, minor, major] = memory.half_word(version)?.to_le_bytes();
                (major == 3 && level >> 4 == 0xF).then_some(minor)?
            }
            // The one came with 3.11, and the other with 3.10.
            None => symbol(c"Py_NewRef").map(|_| 10)?,
        };
        // Objects have a longer head in free-threaded builds, and in some for debugging.
        (memory.follow(code_type, OBJECT_TYPE) == symbol(c"PyType_Type")).then_some(Self {
            minor,
            offsets: offsets(minor)?,
            code_type,
        })
    }

    /// Appends a thread's frames, innermost first. Some may prove to have no [`Self::code`].
    #[inline]
    pub fn frames(&self, memory: &mut impl Memory, thread_state: u64, into: &mut Vec<RawFrame>) {
        let [code, caller, instruction] = self.offsets.frame;
        let mut path = self.offsets.innermost.iter();
        let mut next = path.try_fold(thread_state, |from, field| memory.follow(from, *field));
        for _ in 0..MAX_FRAMES {
            let Some(frame) = next else { return };
            // From 3.14 on, the low bits are flags.
            let code = memory.follow(frame, code).unwrap_or(0) & !3;
            let instruction = memory.half_word(frame.wrapping_add(instruction));
            let instruction = instruction.map(|it| match self.offsets.instructions {
                Some(first) => (it.wrapping_sub(code.wrapping_add(first) as u32) as i32) >> 1,
                None => it as i32,
            });
            if let (1.., Some(instruction)) = (code, instruction) {
                // A frame that has yet to start is before its first instruction.
                let instruction = instruction.max(0) as u32;
                into.push(RawFrame { code, instruction });
            }
            next = memory.follow(frame, caller);
        }
    }

    /// The frames by which C enters the interpreter hold some other object.
    fn is_code(&self, memory: &mut impl Memory, code: u64) -> bool {
        memory.follow(code, OBJECT_TYPE) == Some(self.code_type)
    }

    /// Enough of a code object to tell it from most that take its address later.
    pub fn header(&self, memory: &mut impl Memory, code: u64) -> Option<[u64; 4]> {
        self.is_code(memory, code).then_some(())?;
        let [file, name, lines] = self.offsets.code.map(|field| memory.follow(code, field));
        let first_line = memory.half_word(code.wrapping_add(self.offsets.first_line))?;
        Some([file?, name?, lines?, first_line.into()])
    }

    /// Hashes all that [`Self::code`] would give, without copying it.
    #[inline]
    pub fn hash_code(
        &self,
        memory: &mut impl Memory,
        code: u64,
        hasher: &mut impl std::hash::Hasher,
    ) -> Option<()> {
        let [file, name, lines, first_line] = self.header(memory, code)?;
        hasher.write_u64(first_line);
        hasher.write(self.text(memory, file)?.0);
        hasher.write(self.text(memory, name)?.0);
        hasher.write(line_table(memory, lines)?);
        Some(())
    }

    /// `None` also for the shims that the interpreter puts between frames, which are on no line.
    pub fn code(&self, memory: &mut impl Memory, code: u64) -> Option<CodeObject> {
        let [file, name, lines, first_line] = self.header(memory, code)?;
        let line_table = Vec::from(line_table(memory, lines)?);
        if !line_table.is_empty() && self.steps(&line_table).all(|(_, line)| line.is_none()) {
            return None;
        }
        Some(CodeObject {
            file: decode(self.text(memory, file)?),
            function: decode(self.text(memory, name)?),
            first_line: first_line as u32,
            line_table,
        })
    }

    /// The characters of a text, and how many bytes each has.
    fn text<'m>(&self, memory: &'m mut impl Memory, text: u64) -> Option<(&'m [u8], usize)> {
        let state = memory.half_word(text.wrapping_add(TEXT_STATE))? as usize;
        let (width, is_compact, is_ascii) = (state >> 2 & 7, state >> 5 & 1, state >> 6 & 1);
        let length = memory.word(text.wrapping_add(OBJECT_LENGTH))?;
        (matches!(width, 1 | 2 | 4) && length <= MAX_TEXT).then_some(())?;
        let start = text.wrapping_add(self.offsets.characters[is_ascii]);
        let bytes = memory.bytes(start, length as usize * width * is_compact)?;
        Some((bytes, width))
    }

    /// The line of an instruction, or 0 if it has none.
    pub fn line(&self, code: &CodeObject, instruction: u32) -> u32 {
        let (mut end, mut line) = (0u64, code.first_line);
        for (instructions, change) in self.steps(&code.line_table) {
            end += u64::from(instructions);
            line = line.wrapping_add_signed(change.unwrap_or(0));
            if end > instruction.into() {
                return change.map_or(0, |_| line);
            }
        }
        0
    }

    fn steps(&self, mut table: &[u8]) -> impl Iterator<Item = Step> {
        let step = match self.minor {
            10 => step_of_3_10,
            _ => step_since_3_11,
        };
        std::iter::from_fn(move || step(&mut table))
    }
}

fn line_table(memory: &mut impl Memory, bytes: u64) -> Option<&[u8]> {
    let length = memory.word(bytes.wrapping_add(OBJECT_LENGTH))?;
    let length = length.min(MAX_LINE_TABLE) as usize;
    memory.bytes(bytes.wrapping_add(BYTES_DATA), length)
}

/// How many instructions a table's next entry covers, and the change of line, if they have one.
type Step = (u8, Option<i32>);

fn step_of_3_10(table: &mut &[u8]) -> Option<Step> {
    let ([bytes, change], rest) = table.split_first_chunk()?;
    *table = rest;
    let change = Some(*change as i8).filter(|change| *change != i8::MIN);
    Some((bytes / 2, change.map(i32::from)))
}

fn step_since_3_11(table: &mut &[u8]) -> Option<Step> {
    let (head, rest) = table.split_first()?;
    // Only an entry's first byte has the top bit.
    let length = rest.iter().take_while(|byte| **byte < 128).count();
    let (operands, rest) = rest.split_at(length);
    *table = rest;
    let change = match head >> 3 & 15 {
        15 => None,
        13 | 14 => {
            // Six bits a byte, while the seventh says that more follow. The lowest is the sign.
            let length = 1 + operands.iter().position(|byte| *byte < 64)?;
            let digits = operands[..length].iter();
            let value = digits.rfold(0, |high, low| high << 6 | u32::from(low & 63));
            Some((value >> 1) as i32 * if value & 1 == 1 { -1 } else { 1 })
        }
        form => Some(form.saturating_sub(10).into()),
    };
    Some(((head & 7) + 1, change))
}

fn decode((bytes, width): (&[u8], usize)) -> String {
    let point = |unit: &[u8]| {
        unit.iter()
            .rfold(0, |high, low| high << 8 | u32::from(*low))
    };
    let character = |unit| char::from_u32(point(unit)).unwrap_or(char::REPLACEMENT_CHARACTER);
    bytes.chunks(width).map(character).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    /// Small words, so that many are pointers into it.
    struct Garbage(Vec<u8>);

    impl Memory for Garbage {
        fn bytes(&mut self, address: u64, length: usize) -> Option<&[u8]> {
            self.0.get(address as usize..)?.get(..length)
        }
    }

    #[test]
    fn code_that_is_on_no_line_is_a_shim() {
        let function = |table: &[u8]| {
            const TEXT: u64 = 200;
            const TABLE: u64 = 256;
            let ([file, name, lines], compact_ascii) = (V3_12.code, 1 << 2 | 1 << 5 | 1 << 6);
            let words = [
                (OBJECT_TYPE, 8),
                (file, TEXT),
                (name, TEXT),
                (lines, TABLE),
                (TEXT + OBJECT_LENGTH, 1),
                (TEXT + TEXT_STATE, compact_ascii),
                (TEXT + V3_12.characters[1], b'f'.into()),
                (TABLE + OBJECT_LENGTH, table.len() as u64),
            ];
            let mut memory = [&[0; (TABLE + BYTES_DATA) as usize], table].concat();
            for (at, word) in words {
                memory[at as usize..][..8].copy_from_slice(&word.to_le_bytes());
            }
            let python = Interpreter {
                minor: 12,
                offsets: V3_12,
                code_type: 8,
            };
            python.code(&mut Garbage(memory), 0).map(|it| it.function)
        };
        // Three instructions without a line; then one more with a line; and a stripped table.
        assert_eq!(function(&[0xFA]), None);
        assert_eq!(function(&[0xFA, 0x80, 0]).as_deref(), Some("f"));
        assert_eq!(function(&[]).as_deref(), Some("f"));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_memory_gives_a_bounded_stack(
            minor in 10..=15u8,
            words in prop::collection::vec(prop_oneof![(0..64u64).prop_map(|it| it * 8), Just(8), any::<u64>()], 128),
            line_table: Vec<u8>,
        ) {
            let memory = &mut Garbage(words.iter().flat_map(|it| it.to_le_bytes()).collect());
            let python = Interpreter { minor, offsets: offsets(minor).unwrap(), code_type: 8 };
            let mut frames = Vec::new();
            python.frames(memory, 0, &mut frames);
            prop_assert!(frames.len() <= MAX_FRAMES);
            for frame in frames {
                _ = python.code(memory, frame.code);
            }
            let (file, function) = Default::default();
            let code = CodeObject { file, function, first_line: 1, line_table };
            prop_assert_eq!(python.line(&code, u32::MAX), 0);
        }
    }
}
