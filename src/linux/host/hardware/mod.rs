//! The fingerprint of a machine: what bears on results, and nothing that identifies it.

mod cgroup;
mod cpu;
mod gpu;
#[cfg(test)]
mod tests;

use std::path::Path;

use sysinfo::{MemoryRefreshKind, System};

use super::inquire;
use crate::linux::arch;
use crate::model::Hardware;
use crate::model::fact;

/// What is unknown is left out.
pub fn fingerprint() -> Hardware {
    let mut asked = arch::cpu::facts();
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
