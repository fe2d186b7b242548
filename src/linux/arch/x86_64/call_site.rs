//! Finds the instruction before a system call that can be replaced by a jump, and makes the code that it jumps to.
//!
//! One whole instruction is replaced, and the `syscall` stays. So a branch to any instruction still finds it, and no
//! thread can be in the middle of what changes.

use crate::linux::arch::stub::ENTRY;

/// How far before the `syscall` instruction one is looked for.
pub const REACH: usize = 32;
pub const CELL_SIZE: u64 = 64;
pub const JUMP_SIZE: usize = 5;
pub const BREAKPOINT: u8 = 0xcc;
const LOAD_NUMBER: u8 = 0xb8;

/// The instructions at the end of `code` that move to a trampoline. The first is the one to replace.
///
/// x86 cannot be decoded backwards, so that one has to be unmistakable: it loads this very call's number, or, where
/// one site makes any call, moves an argument between a register and the stack.
pub fn movable(code: &[u8], number: u32) -> Option<&[u8]> {
    let is_anchor = |start: &usize| match code[*start..] {
        // With this prefix it would load r8.
        [LOAD_NUMBER, a, b, c, d, ..] => {
            u32::from_le_bytes([a, b, c, d]) == number && !code[..*start].ends_with(&[0x41])
        }
        [0x48 | 0x4c, 0x89 | 0x8b, operands, 0x24, _, ..] => operands & 0xc7 == 0x44,
        _ => false,
    };
    let ends_at_call = |mut rest: &[u8]| {
        while let Some(after) = length(rest).and_then(|length| rest.get(length..)) {
            rest = after;
        }
        rest.is_empty()
    };
    (0..code.len()).rev().filter(is_anchor).map(|start| &code[start..]).find(|moved| ends_at_call(moved))
}

/// Of one of the few instructions that set up arguments, and mean the same at any address.
fn length(code: &[u8]) -> Option<usize> {
    let prefix = usize::from(code.first()? & 0xf0 == 0x40);
    let rest = match code[prefix..] {
        [0xb8..=0xbf, ..] if prefix == 0 || code[0] == 0x41 => 5,
        // xor, movsxd, mov and lea
        [0x31 | 0x63 | 0x89 | 0x8b | 0x8d, operands, ..] => match (operands >> 6, operands & 7) {
            (3, _) => 2,
            (0, 4 | 5) => return None,
            (mode, base) => 2 + usize::from(base == 4) + [0, 1, 4][usize::from(mode)],
        },
        _ => return None,
    };
    Some(prefix + rest)
}

/// Runs the moved instructions, and enters the stub for the `syscall` instruction at `call`.
pub fn trampoline(moved: &[u8], call: u64) -> Vec<u8> {
    let (load_rcx, load_r11, jump_to_r11) = ([0x48, 0xb9], [0x41, 0xbb], [0x41, 0xff, 0xe3]);
    [moved, &load_rcx, &call.to_le_bytes(), &load_r11, &(ENTRY as u32).to_le_bytes(), &jump_to_r11].concat()
}

/// `None` if it is too far.
pub fn jump(from: u64, to: u64) -> Option<[u8; JUMP_SIZE]> {
    let distance = i32::try_from(to.wrapping_sub(from.wrapping_add(JUMP_SIZE as u64)) as i64).ok()?;
    let [a, b, c, d] = distance.to_le_bytes();
    Some([0xe9, a, b, c, d])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moved(code: &str, number: u32) -> Option<String> {
        movable(&hex::decode(code.replace(' ', "")).unwrap(), number).map(hex::encode)
    }

    #[test]
    fn the_ways_in_which_compilers_set_up_a_call_are_known() {
        for (before, tail, number) in [
            ("4189ca", "b806010000", 262),
            ("7556 89f2", "b801010000 4889fe bf9cffffff", 257),
            ("4889fe", "b859000000 488d75c0 31d2", 89),
            ("4d89ca 4c8b442408", "488b442410", 257),
            ("4c8b4c2410", "4c895c2408", 46),
        ] {
            assert_eq!(moved(&format!("{before}{tail}"), number), Some(tail.replace(' ', "")));
        }
    }

    #[test]
    fn what_might_be_another_instruction_or_depends_on_its_address_is_left_alone() {
        for code in ["b802000000", "41b801010000", "b801010000 488d3510000000", "b801010000 7402", "4889ce 4889df", ""]
        {
            assert_eq!(moved(code, 257), None, "{code}");
        }
    }
}
