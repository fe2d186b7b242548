//! What an x86-64 processor says about itself. It needs neither `/proc` nor `/sys`, and does not
//! depend on which features the kernel has names for.

use raw_cpuid::{CacheType, CpuId, Hypervisor, cpuid};

use crate::model::Hardware;
use crate::model::fact;

const EAX: usize = 0;
const EBX: usize = 1;
const ECX: usize = 2;
const EDX: usize = 3;
const EXTENDED: u32 = 0x8000_0000;

/// A leaf, a subleaf, a register and its bits that stand for instructions of user programs.
type Bits = (u32, u32, usize, &'static [(u32, &'static str)]);

#[rustfmt::skip]
const FEATURES: &[Bits] = &[
    (1, 0, EDX, &[(0, "fpu"), (8, "cx8"), (15, "cmov"), (19, "clflush"), (23, "mmx"), (24, "fxsr"), (25, "sse"),
        (26, "sse2")]),
    (1, 0, ECX, &[(0, "pni"), (1, "pclmulqdq"), (9, "ssse3"), (12, "fma"), (13, "cx16"), (19, "sse4_1"),
        (20, "sse4_2"), (22, "movbe"), (23, "popcnt"), (25, "aes"), (27, "xsave"), (28, "avx"), (29, "f16c"),
        (30, "rdrand")]),
    (7, 0, EBX, &[(0, "fsgsbase"), (3, "bmi1"), (5, "avx2"), (8, "bmi2"), (11, "rtm"), (16, "avx512f"),
        (17, "avx512dq"), (18, "rdseed"), (19, "adx"), (21, "avx512ifma"), (23, "clflushopt"), (24, "clwb"),
        (26, "avx512pf"), (27, "avx512er"), (28, "avx512cd"), (29, "sha_ni"), (30, "avx512bw"), (31, "avx512vl")]),
    (7, 0, ECX, &[(1, "avx512vbmi"), (5, "waitpkg"), (6, "avx512_vbmi2"), (8, "gfni"), (9, "vaes"),
        (10, "vpclmulqdq"), (11, "avx512_vnni"), (12, "avx512_bitalg"), (14, "avx512_vpopcntdq"), (22, "rdpid"),
        (25, "cldemote"), (27, "movdiri"), (28, "movdir64b")]),
    (7, 0, EDX, &[(2, "avx512_4vnniw"), (3, "avx512_4fmaps"), (8, "avx512_vp2intersect"), (14, "serialize"),
        (22, "amx_bf16"), (23, "avx512_fp16"), (24, "amx_tile"), (25, "amx_int8")]),
    (7, 1, EAX, &[(4, "avx_vnni"), (5, "avx512_bf16"), (21, "amx_fp16"), (23, "avx_ifma")]),
    (0xd, 1, EAX, &[(0, "xsaveopt"), (1, "xsavec")]),
    (EXTENDED + 1, 0, ECX, &[(0, "lahf_lm"), (5, "abm"), (6, "sse4a"), (8, "3dnowprefetch"), (11, "xop"),
        (16, "fma4"), (21, "tbm")]),
    (EXTENDED + 1, 0, EDX, &[(27, "rdtscp")]),
];

/// `cpu:model`, `cpu:features`, `cpu:caches` and `virtualisation`, as far as they are known.
pub fn facts() -> Hardware {
    let facts = [
        (fact::CPU_MODEL, model()),
        (fact::CPU_FEATURES, Some(features())),
        (fact::CPU_CACHES, caches()),
        ("virtualisation", Some(hypervisor().into())),
    ];
    facts.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect()
}

/// Zero for a leaf that this processor lacks, where it would answer with another one.
fn registers(leaf: u32, subleaf: u32) -> [u32; 4] {
    if leaf > cpuid!(leaf & EXTENDED).eax {
        return [0; 4];
    }
    let result = cpuid!(leaf, subleaf);
    [result.eax, result.ebx, result.ecx, result.edx]
}

fn features() -> String {
    let mut names = Vec::new();
    for &(leaf, subleaf, register, bits) in FEATURES {
        let value = registers(leaf, subleaf)[register];
        names.extend(bits.iter().filter(|(bit, name)| value >> bit & 1 == 1 && is_enabled(name)).map(|bit| bit.1));
    }
    names.sort_unstable();
    names.join(" ")
}

/// Wide registers are usable only if the kernel saves them.
fn is_enabled(name: &str) -> bool {
    if name.starts_with("amx") {
        let [tile_size, tile_offset, ..] = registers(0xd, 18);
        tile_size > 0 && registers(0xd, 0)[EBX] >= tile_offset.saturating_add(tile_size)
    } else if name.starts_with("avx512") {
        is_x86_feature_detected!("avx512f")
    } else if name.starts_with("avx") || matches!(name, "fma" | "fma4" | "f16c" | "xop" | "vaes" | "vpclmulqdq") {
        is_x86_feature_detected!("avx")
    } else {
        true
    }
}

fn model() -> Option<String> {
    let brand = CpuId::new().get_processor_brand_string()?;
    Some(brand.as_str().split_whitespace().collect::<Vec<_>>().join(" ")).filter(|model| !model.is_empty())
}

fn caches() -> Option<String> {
    // With two kinds of core, the answer would depend on which one runs this.
    let is_hybrid = registers(7, 0)[EDX] >> 15 & 1 == 1;
    let caches = CpuId::new().get_cache_parameters().filter(|_| !is_hybrid)?.map(|cache| {
        let kind = match cache.cache_type() {
            CacheType::Data => "d",
            CacheType::Instruction => "i",
            _ => "",
        };
        let lines = cache.associativity() * cache.physical_line_partitions() * cache.sets();
        format!("L{}{kind} {}K", cache.level(), lines * cache.coherency_line_size() / 1024)
    });
    Some(caches.collect::<Vec<_>>().join(", ")).filter(|caches| !caches.is_empty())
}

fn hypervisor() -> &'static str {
    match CpuId::new().get_hypervisor_info().map(|info| info.identify()) {
        None => "none",
        Some(Hypervisor::KVM) => "kvm",
        Some(Hypervisor::Xen) => "xen",
        Some(Hypervisor::VMware) => "vmware",
        Some(Hypervisor::HyperV) => "hyper-v",
        Some(Hypervisor::QEMU) => "qemu",
        Some(Hypervisor::Bhyve) => "bhyve",
        Some(_) => "hypervisor",
    }
}
