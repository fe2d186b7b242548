//! The processor as `/sys` describes it.

use std::collections::BTreeSet;
use std::path::Path;

use crate::linux::host::inquire;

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
