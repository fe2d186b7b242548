//! Assembles the seccomp programs that wake the tracer for some calls, and for no others.

use crate::linux::arch::{Convention, FOREIGN_NUMBERS};
use crate::linux::process::Instruction;

const LOAD: u16 = (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16;
const JUMP: u16 = (libc::BPF_JMP | libc::BPF_JA) as u16;
pub const IF_EQUAL: u16 = (libc::BPF_JMP | libc::BPF_JEQ) as u16;
pub const IF_ANY_BIT: u16 = (libc::BPF_JMP | libc::BPF_JSET) as u16;
pub const RETURN: u16 = libc::BPF_RET as u16;

const LOAD_NUMBER: Instruction = Instruction(LOAD, 0, 0, 0);
const LOAD_CONVENTION: Instruction = Instruction(LOAD, 0, 0, 4);
pub const TRACE: Instruction = Instruction(RETURN, 0, 0, libc::SECCOMP_RET_TRACE);
pub const ALLOW: Instruction = Instruction(RETURN, 0, 0, libc::SECCOMP_RET_ALLOW);

/// `decisions` gives what to do about each call of a convention, and `otherwise` is for the calls that it leaves out.
/// Every call of another convention wakes the tracer.
pub fn assemble<Decisions: Iterator<Item = (u32, Vec<Instruction>)>>(
    conventions: &[Convention],
    decisions: impl Fn(Convention) -> Decisions,
    otherwise: &[Instruction],
) -> Vec<Instruction> {
    let mut program = vec![LOAD_CONVENTION];
    for convention in conventions {
        program.extend(of_convention(*convention, [&tests(decisions(*convention)), otherwise].concat()));
    }
    program.push(TRACE);
    program
}

/// Decides about these native calls, and leaves all others to `rest`.
pub fn ahead_of(decisions: impl Iterator<Item = (u32, Vec<Instruction>)>, rest: &[Instruction]) -> Vec<Instruction> {
    [&[LOAD_CONVENTION], &of_convention(Convention::NATIVE, tests(decisions))[..], rest].concat()
}

fn tests(decisions: impl Iterator<Item = (u32, Vec<Instruction>)>) -> Vec<Instruction> {
    let mut block = vec![LOAD_NUMBER, Instruction(IF_ANY_BIT, 0, 1, FOREIGN_NUMBERS), TRACE];
    for (number, decision) in decisions {
        block.push(Instruction(IF_EQUAL, 0, decision.len() as u8, number));
        block.extend(decision);
    }
    block
}

fn of_convention(convention: Convention, block: Vec<Instruction>) -> Vec<Instruction> {
    [vec![Instruction(IF_EQUAL, 1, 0, convention.id()), Instruction(JUMP, 0, 0, block.len() as u32)], block].concat()
}

/// Loads it.
pub fn low_half(argument: usize) -> Instruction {
    Instruction(LOAD, 0, 0, 16 + 8 * argument as u32)
}
