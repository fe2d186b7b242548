//! Makes this CPU look like one with fewer vector instructions, to the libraries that can be told so.
//!
//! A program that asks the CPU itself is not misled.

use crate::model::fact;
use crate::model::{Hardware, World};

pub struct Level {
    /// The feature that it lacks, with all later ones.
    pub lacks: &'static str,
    glibc: &'static str,
    numpy: &'static str,
    /// For OpenBLAS, PyTorch, MKL and oneDNN.
    choices: [&'static str; 4],
}

const CHOOSERS: [&str; 4] =
    ["OPENBLAS_CORETYPE", "ATEN_CPU_CAPABILITY", "MKL_ENABLE_INSTRUCTIONS", "ONEDNN_MAX_CPU_ISA"];

/// The oldest CPU first.
pub const LEVELS: [Level; 3] = [
    Level { lacks: "avx", glibc: "-AVX", numpy: "AVX F16C", choices: ["Nehalem", "default", "SSE4_2", "SSE41"] },
    Level {
        lacks: "avx2",
        glibc: "-AVX2,-FMA,-FMA4",
        numpy: "AVX2 FMA3 X86_V3",
        choices: ["Sandybridge", "default", "AVX", "AVX"],
    },
    Level {
        lacks: "avx512f",
        glibc: "-AVX512F,-AVX512CD,-AVX512BW,-AVX512DQ,-AVX512VL",
        numpy: "AVX512F AVX512CD AVX512_SKX AVX512_CLX AVX512_CNL AVX512_ICL AVX512_SPR X86_V4",
        choices: ["Haswell", "avx2", "AVX2", "AVX2"],
    },
];

/// `None` where its features are unknown.
pub fn has(hardware: &Hardware, feature: &str) -> Option<bool> {
    Some(hardware.get(fact::CPU_FEATURES)?.split_whitespace().any(|present| present == feature))
}

/// The level that brings `here` down to `wanted`, if it is above.
pub fn level_for(wanted: &Hardware, here: &Hardware) -> Option<usize> {
    let is_above = |level: &Level| (has(wanted, level.lacks), has(here, level.lacks)) == (Some(false), Some(true));
    LEVELS.iter().position(is_above).filter(|_| wanted.get(fact::ARCH) == here.get(fact::ARCH))
}

pub fn variables(level: usize) -> Vec<(&'static str, String)> {
    let all = |part: fn(&Level) -> &'static str| LEVELS[level..].iter().map(part).collect::<Vec<_>>();
    let hidden = [
        ("GLIBC_TUNABLES", format!("glibc.cpu.hwcaps={}", all(|level| level.glibc).join(","))),
        ("NPY_DISABLE_CPU_FEATURES", all(|level| level.numpy).join(" ")),
    ];
    hidden.into_iter().chain(CHOOSERS.into_iter().zip(LEVELS[level].choices.map(String::from))).collect()
}

/// A variable that the author set stays as it is.
pub fn restrict(world: &mut World, level: usize) {
    for (name, value) in variables(level) {
        if world.process.variable(name).is_none() {
            world.process.set_variable(name, value);
        }
    }
}
