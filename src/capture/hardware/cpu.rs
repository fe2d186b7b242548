//! The processor as `/proc/cpuinfo` and `/sys` describe it.

use std::collections::BTreeSet;
use std::path::Path;

use crate::capture::inquire::{self, field, fields};

/// Arm lists these among its features, but they are services of the kernel.
const NOT_INSTRUCTIONS: [&str; 2] = ["evtstrm", "cpuid"];

/// Every kind of core is named. Arm has numbers in place of a name; POWER and RISC-V have their own fields.
pub fn model(cpuinfo: &str) -> Option<String> {
    let core = |block: &str| {
        let field = |name| field(block.as_bytes(), name);
        let numbers = || Some(format!("implementer {} part {}", field("CPU implementer")?, field("CPU part")?));
        numbers().or_else(|| ["model name", "cpu", "uarch"].into_iter().find_map(field))
    };
    distinct(cpuinfo.split("\n\n").filter_map(core), " + ")
}

/// Those that every core has.
pub fn features(cpuinfo: &str) -> Option<String> {
    let lists = ["Features", "features", "isa"].into_iter().flat_map(|name| fields(cpuinfo.as_bytes(), name));
    let sets = lists.map(|list| list.split([' ', '\t', '_']).map(String::from).collect::<BTreeSet<_>>());
    let common = sets.reduce(|a, b| &a & &b)?;
    distinct(common.into_iter().filter(|name| !name.is_empty() && !NOT_INSTRUCTIONS.contains(&name.as_str())), " ")
}

/// Those of the first core, such as `L1d 32K, L1i 32K, L2 512K`.
pub fn caches(root: &Path) -> Option<String> {
    let dir = root.join("sys/devices/system/cpu/cpu0/cache");
    let cache = |index: String| {
        let value = |name| inquire::text(dir.join(&index).join(name));
        let kind = match value("type")?.as_str() {
            "Data" => "d",
            "Instruction" => "i",
            _ => "",
        };
        Some(format!("L{}{kind} {}", value("level")?, value("size")?))
    };
    distinct(inquire::names(&dir).into_iter().filter_map(cache), ", ")
}

pub fn governor(root: &Path) -> Option<String> {
    let dir = root.join("sys/devices/system/cpu/cpufreq");
    let policies = inquire::names(&dir);
    distinct(policies.iter().filter_map(|policy| inquire::text(dir.join(policy).join("scaling_governor"))), " ")
}

fn distinct(values: impl Iterator<Item = String>, separator: &str) -> Option<String> {
    let values: Vec<_> = values.collect::<BTreeSet<_>>().into_iter().collect();
    (!values.is_empty()).then(|| values.join(separator))
}
