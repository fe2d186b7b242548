//! The fingerprint of a machine: what bears on results, and nothing that identifies it.

mod cgroup;
mod cpu;
mod gpu;
#[cfg(test)]
mod tests;

use std::path::Path;

use sysinfo::{MemoryRefreshKind, System};

use super::inquire;
use crate::linux::arch::cpuid;
use crate::model::Hardware;
use crate::model::fact;

/// What is unknown is left out.
pub fn fingerprint() -> Hardware {
    let mut asked = cpuid::facts();
    let affinity = rustix::thread::sched_getaffinity(None).ok().map(|mask| mask.count().to_string());
    let facts = [
        (fact::ARCH, Some(System::cpu_arch())),
        (fact::KERNEL, System::kernel_version()),
        (fact::AFFINITY, affinity),
        ("memory", Some(installed_memory().to_string())),
    ];
    set(&mut asked, facts);
    complete(asked, Path::new("/"))
}

/// The instruction sets of `recorded` that `here` lacks; none if those of `here` are unknown.
pub fn missing_features(recorded: &Hardware, here: &Hardware) -> Vec<String> {
    let (Some(recorded), Some(here)) = (recorded.get(fact::CPU_FEATURES), here.get(fact::CPU_FEATURES)) else {
        return Vec::new();
    };
    let is_missing = |feature: &&str| !here.split_whitespace().any(|present| present == *feature);
    recorded.split_whitespace().filter(is_missing).map(String::from).collect()
}

/// Whether absolute times from the two may be compared. The kernel and drivers are software: a
/// change in them is a finding, not a reason to withhold the comparison.
pub fn same_machine_kind(a: &Hardware, b: &Hardware) -> bool {
    let equal = |key: &str| a.get(key) == b.get(key);
    let [gpus_a, gpus_b] = [a, b].map(|hardware| hardware.get("gpu").map(|gpu| gpu::models(gpu)));
    a.contains_key(fact::CPU_MODEL)
        && [fact::ARCH, fact::CPU_MODEL, fact::CPU_FEATURES, fact::CPU_COUNT].into_iter().all(equal)
        && (equal(fact::CPU_CACHES) || !a.contains_key(fact::CPU_CACHES) || !b.contains_key(fact::CPU_CACHES))
        && gpus_a == gpus_b
}

fn installed_memory() -> u64 {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    match system.total_memory() {
        // Without `/proc`.
        0 => {
            let info = rustix::system::sysinfo();
            (info.totalram as u64).saturating_mul(info.mem_unit.into())
        }
        bytes => bytes,
    }
}

/// Adds what `proc` and `sys` below `root` tell to what the processor and system calls told.
fn complete(mut hardware: Hardware, root: &Path) -> Hardware {
    let limits = cgroup::limits(root);
    let at_most = |key: &str, limit: Option<u64>| {
        let whole = hardware.get(key)?.parse::<u64>().ok()?;
        Some(limit.map_or(whole, |limit| limit.min(whole)).to_string())
    };
    let facts = [
        (fact::CPU_COUNT, at_most(fact::AFFINITY, limits.cpus)),
        ("memory", at_most("memory", limits.memory)),
        (fact::CPU_CACHES, cpu::caches(root)),
        ("cpu:governor", cpu::governor(root)),
        ("virtualisation", virtualisation(root, hardware.get("virtualisation").cloned())),
        ("gpu", gpu::describe(root)),
    ];
    set(&mut hardware, facts);
    hardware
}

fn set(hardware: &mut Hardware, facts: impl IntoIterator<Item = (&'static str, Option<String>)>) {
    hardware.extend(facts.into_iter().filter_map(|(key, value)| Some((key.into(), value?))));
}

fn virtualisation(root: &Path, hypervisor: Option<String>) -> Option<String> {
    const MARKS: [(&str, &str); 3] =
        [(".dockerenv", "docker"), ("run/.containerenv", "podman"), (".singularity.d", "apptainer")];
    let hypervisor = hypervisor.or_else(|| inquire::text(root.join("sys/hypervisor/type")));
    let marked = MARKS.iter().find(|(mark, _)| root.join(mark).exists()).map(|(_, name)| name.to_string());
    match (marked.or_else(|| inquire::text(root.join("run/systemd/container"))), hypervisor) {
        (Some(container), Some(hypervisor)) if hypervisor != "none" => Some(format!("{container} on {hypervisor}")),
        (container, hypervisor) => container.or(hypervisor),
    }
}
