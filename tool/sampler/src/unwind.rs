//! Finds the callers of a function from a thread's registers and its stack.
//!
//! `/proc` gives no frame pointer for a blocked thread, and a function that was built with one
//! cannot be unwound without it. Its return address is then searched for, past its local variables.

use crate::code::Code;
use crate::elf::{Caller, Rule};
use crate::memory::Remote;
use wavemeter_recording::cpython::Memory;

const SEARCHED_WORDS: u64 = 512;
/// No frame is larger.
const MAX_FRAME: u64 = 64 << 20;

#[derive(Clone, Copy)]
pub struct Registers {
    pub instruction: u64,
    pub stack: u64,
    pub frame: Option<u64>,
}

/// A thread's stack. Its top may have been copied when the registers were; the frames beyond that
/// change seldom, and are read as they are now.
pub struct Stack<'a> {
    pub copy: &'a [u8],
    pub copied_from: u64,
    pub memory: &'a mut Remote,
}

impl Stack<'_> {
    fn word(&mut self, address: u64) -> Option<u64> {
        let copied = self
            .copy
            .get(address.wrapping_sub(self.copied_from) as usize..);
        let copied = copied.and_then(<[u8]>::first_chunk).copied();
        (copied.map(u64::from_le_bytes)).or_else(|| self.memory.word(address))
    }

    /// The caller's registers. Its `instruction` lies within the call.
    pub fn step(
        &mut self,
        at: Registers,
        rule: Option<Rule>,
        code: &mut Code,
    ) -> Option<Registers> {
        let frame = at.frame.filter(|it| it.wrapping_sub(at.stack) < MAX_FRAME);
        let (stack, saved_frame) = match (rule, frame) {
            (Some(rule), _) => {
                let stack = match (rule.caller, frame) {
                    (Caller::None, _) => return None,
                    (Caller::FromStackPointer(offset), _) => at.stack.checked_add_signed(offset)?,
                    (Caller::FromFramePointer(offset), Some(frame)) => {
                        frame.checked_add_signed(offset)?
                    }
                    (Caller::Stored(offset), Some(frame)) => {
                        let stack = self.word(frame.checked_add_signed(offset)?)?;
                        return self.caller(at, stack, Some(frame));
                    }
                    (Caller::Unknown, _) => self.search(at.stack, code)?,
                    _ => {
                        let locals = self.locals(at.instruction, rule.into_function);
                        self.search(at.stack.checked_add(locals)?, code)?
                    }
                };
                (
                    stack,
                    rule.frame_pointer.map(|it| stack.wrapping_add_signed(it)),
                )
            }
            (None, Some(frame)) if self.holds_return_address(frame.checked_add(8)?, code) => {
                (frame.checked_add(16)?, Some(frame))
            }
            (None, _) => (self.search(at.stack, code)?, None),
        };
        self.caller(at, stack, saved_frame)
    }

    fn caller(&mut self, at: Registers, stack: u64, saved_frame: Option<u64>) -> Option<Registers> {
        (stack > at.stack).then_some(())?;
        Some(Registers {
            instruction: self.word(stack.checked_sub(8)?)?.checked_sub(1)?,
            stack,
            // In an epilogue the rule still names the place from which it has been restored.
            frame: match saved_frame.filter(|place| *place >= at.stack) {
                Some(place) => self.word(place),
                None => at.frame,
            },
        })
    }

    /// What a function first subtracts from the stack pointer. Old return addresses may lie there.
    fn locals(&mut self, instruction: u64, into_function: u64) -> u64 {
        let (start, length) = (
            instruction.wrapping_sub(into_function),
            into_function.min(64),
        );
        let prologue = self
            .memory
            .bytes(start, length as usize + 3)
            .unwrap_or_default();
        let size = prologue.windows(7).find_map(|bytes| match *bytes {
            [0x48, 0x83, 0xec, size, ..] => Some(size.into()),
            [0x48, 0x81, 0xec, a, b, c, d] => Some(u32::from_le_bytes([a, b, c, d])),
            _ => None,
        });
        size.unwrap_or(0).into()
    }

    /// The address just above the first return address from `start` on.
    fn search(&mut self, start: u64, code: &mut Code) -> Option<u64> {
        let mut places = (0..SEARCHED_WORDS).map_while(|count| start.checked_add(8 * count));
        places
            .find(|place| self.holds_return_address(*place, code))?
            .checked_add(8)
    }

    fn holds_return_address(&mut self, place: u64, code: &mut Code) -> bool {
        let address = self.word(place).filter(|it| code.at(*it).is_some());
        let before = address.and_then(|it| self.memory.bytes(it.checked_sub(7)?, 7));
        // A direct call has five bytes. An indirect one has opcode FF with the extension 2.
        before.is_some_and(|bytes| {
            let is_indirect = |at: usize| bytes[at] == 0xff && bytes[at + 1] & 0x38 == 0x10;
            bytes[2] == 0xe8 || [5, 4, 3, 1, 0].into_iter().any(is_indirect)
        })
    }
}
