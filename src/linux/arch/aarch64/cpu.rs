//! What the kernel says of an Arm processor, which does not tell a program itself.

use std::collections::BTreeSet;
use std::fs;

use crate::model::{Hardware, fact};

/// By their bits in the two words of capabilities. A `-` is no instruction of user programs.
const FEATURES: [&str; 2] = [
    "fp asimd - aes pmull sha1 sha2 crc32 atomics fphp asimdhp - asimdrdm jscvt fcma lrcpc dcpop sha3 sm3 sm4 asimddp \
     sha512 sve asimdfhm - uscat ilrcpc flagm",
    "dcpodp sve2 sveaes svepmull svebitperm svesha3 svesm4 flagm2 frint svei8mm svef32mm svef64mm svebf16 i8mm bf16 - \
     rng - - - - - - sme",
];

/// By maker and part.
const MODELS: [(u64, u64, &str); 12] = [
    (0x41, 0xd03, "Cortex-A53"),
    (0x41, 0xd08, "Cortex-A72"),
    (0x41, 0xd0b, "Cortex-A76"),
    (0x41, 0xd0c, "Neoverse N1"),
    (0x41, 0xd40, "Neoverse V1"),
    (0x41, 0xd49, "Neoverse N2"),
    (0x41, 0xd4f, "Neoverse V2"),
    (0x41, 0xd84, "Neoverse V3"),
    (0x43, 0x0af, "ThunderX2"),
    (0x46, 0x001, "A64FX"),
    (0x48, 0xd01, "Kunpeng 920"),
    (0xc0, 0xac3, "AmpereOne"),
];

/// `cpu:model` and `cpu:features`, as far as they are known.
pub fn facts() -> Hardware {
    let facts = [(fact::CPU_MODEL, models()), (fact::CPU_FEATURES, Some(features()))];
    facts.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect()
}

fn features() -> String {
    let words: [usize; 2] = rustix::param::linux_hwcap().into();
    let present = |(names, word): (&'static str, usize)| {
        names.split(' ').enumerate().filter(move |(bit, name)| word >> bit & 1 == 1 && *name != "-").map(|it| it.1)
    };
    let mut names: BTreeSet<_> = FEATURES.into_iter().zip(words).flat_map(present).map(String::from).collect();
    // The length of the vectors decides the order of a sum.
    let bytes = fs::read_to_string("/proc/sys/abi/sve_default_vector_length").ok();
    names.extend(bytes.and_then(|bytes| bytes.trim().parse::<u32>().ok()).map(|bytes| format!("sve{}", 8 * bytes)));
    Vec::from_iter(names).join(" ")
}

/// One for each kind of core.
fn models() -> Option<String> {
    let model = |cpu: std::io::Result<fs::DirEntry>| {
        let id = fs::read_to_string(cpu.ok()?.path().join("regs/identification/midr_el1")).ok()?;
        let id = u64::from_str_radix(id.trim().strip_prefix("0x")?, 16).ok()?;
        let (maker, part) = (id >> 24 & 0xff, id >> 4 & 0xfff);
        let known = MODELS.iter().find(|model| (model.0, model.1) == (maker, part));
        Some(known.map_or_else(|| format!("Arm part {part:#05x} of maker {maker:#04x}"), |model| model.2.into()))
    };
    let all: BTreeSet<_> = fs::read_dir("/sys/devices/system/cpu").ok()?.filter_map(model).collect();
    (!all.is_empty()).then(|| Vec::from_iter(all).join(" and "))
}
