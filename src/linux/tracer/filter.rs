//! Assembles the seccomp programs that wake the tracer for some calls, and for no others.

use crate::linux::arch::{Convention, FOREIGN_NUMBERS};
use crate::linux::process::Instruction;

const LOAD: u16 = (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16;
const JUMP: u16 = (libc::BPF_JMP | libc::BPF_JA) as u16;
pub const IF_EQUAL: u16 = (libc::BPF_JMP | libc::BPF_JEQ) as u16;
pub const IF_AT_LEAST: u16 = (libc::BPF_JMP | libc::BPF_JGE) as u16;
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

/// Decides about these native calls. All others, and any for which its decision returns nothing, are left to `rest`.
pub fn ahead_of(decisions: impl Iterator<Item = (u32, Vec<Instruction>)>, rest: &[Instruction]) -> Vec<Instruction> {
    [&[LOAD_CONVENTION], &of_convention(Convention::NATIVE, tests(decisions))[..], rest].concat()
}

/// A program of its own, under which these native calls return 0 and do nothing.
pub fn succeeding(calls: &[u32]) -> Vec<Instruction> {
    let success = Instruction(RETURN, 0, 0, libc::SECCOMP_RET_ERRNO);
    let tests = calls.iter().flat_map(|number| [Instruction(IF_EQUAL, 0, 1, *number), success]);
    [
        vec![LOAD_CONVENTION],
        of_convention(Convention::NATIVE, [LOAD_NUMBER].into_iter().chain(tests).collect()),
        vec![ALLOW],
    ]
    .concat()
}

fn tests(decisions: impl Iterator<Item = (u32, Vec<Instruction>)>) -> Vec<Instruction> {
    let mut block = vec![LOAD_NUMBER, Instruction(IF_ANY_BIT, 0, 1, FOREIGN_NUMBERS), TRACE];
    for (number, decision) in decisions {
        block.push(Instruction(IF_EQUAL, 0, decision.len() as u8 + 1, number));
        block.extend(decision.into_iter().chain([LOAD_NUMBER]));
    }
    block
}

fn of_convention(convention: Convention, block: Vec<Instruction>) -> Vec<Instruction> {
    [vec![Instruction(IF_EQUAL, 1, 0, convention.id()), Instruction(JUMP, 0, 0, block.len() as u32)], block].concat()
}

/// Runs `then` if the argument is one of these values.
pub fn if_among(argument: usize, values: &[i32], then: &[Instruction]) -> Vec<Instruction> {
    // A call that looks at no argument is allowed from the kernel's cache, without running the program.
    let Some((last, others)) = values.split_last() else { return Vec::new() };
    let hits =
        (1..=others.len()).rev().zip(others).map(|(rest, value)| Instruction(IF_EQUAL, rest as u8, 0, *value as u32));
    let end = Instruction(IF_EQUAL, 0, then.len() as u8, *last as u32);
    [low_half(argument)].into_iter().chain(hits).chain([end]).chain(then.iter().copied()).collect()
}

/// For an aligned range of low addresses whose size is a power of two.
pub fn if_made_within(start: u64, size: u64, then: Instruction) -> Vec<Instruction> {
    const AND: u16 = (libc::BPF_ALU | libc::BPF_AND) as u16;
    let [low, high] = [8, 12].map(|offset| Instruction(LOAD, 0, 0, offset));
    let (is_low, is_within) = (Instruction(IF_EQUAL, 0, 4, 0), Instruction(IF_EQUAL, 0, 1, start as u32));
    vec![high, is_low, low, Instruction(AND, 0, 0, !(size as u32 - 1)), is_within, then]
}

/// For an argument from `low` to just below `high`, which fit into 32 bits.
#[cfg(target_arch = "x86_64")]
pub fn if_between(argument: usize, low: u64, high: u64, then: Instruction) -> Vec<Instruction> {
    let high_half = Instruction(LOAD, 0, 0, 20 + 8 * argument as u32);
    let (from, below) = (Instruction(IF_AT_LEAST, 0, 2, low as u32), Instruction(IF_AT_LEAST, 1, 0, high as u32));
    vec![high_half, Instruction(IF_EQUAL, 0, 4, 0), low_half(argument), from, below, then]
}

/// A program of its own, and as short as can be, that wakes the tracer for these native calls on one descriptor.
pub fn of_descriptor(calls: &[i64], fd: i32) -> Vec<Instruction> {
    let numbers = Vec::from_iter(calls.iter().map(|number| *number as i32));
    let mut program = if_among(0, &numbers, &if_among(0, &[fd], &[TRACE]));
    program.splice(..program.len().min(1), [LOAD_NUMBER]);
    [program, vec![ALLOW]].concat()
}

/// Loads it.
pub fn low_half(argument: usize) -> Instruction {
    Instruction(LOAD, 0, 0, 16 + 8 * argument as u32)
}
