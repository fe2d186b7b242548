//! How the fingerprints of two machines stand to each other.

use super::{Hardware, fact};

/// In the description of GPUs, it stands between their models and their drivers.
pub const GPU_DRIVER: &str = "; driver ";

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
    let [gpus_a, gpus_b] = [a, b].map(|hardware| hardware.get("gpu").map(|gpu| gpu_models(gpu)));
    a.contains_key(fact::CPU_MODEL)
        && [fact::ARCH, fact::EMULATOR, fact::CPU_MODEL, fact::CPU_FEATURES, fact::CPU_COUNT].into_iter().all(equal)
        && (equal(fact::CPU_CACHES) || !a.contains_key(fact::CPU_CACHES) || !b.contains_key(fact::CPU_CACHES))
        && gpus_a == gpus_b
}

/// A description without its drivers.
fn gpu_models(description: &str) -> &str {
    description.split_once(GPU_DRIVER).map_or(description, |(models, _)| models)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hardware(facts: &[(&str, &str)]) -> Hardware {
        facts.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
    }

    #[test]
    fn only_features_known_to_be_lacking_are_missing() {
        let recorded = hardware(&[("cpu:features", "avx avx2 avx512f sse2")]);
        assert_eq!(missing_features(&recorded, &hardware(&[("cpu:features", "avx2 fma sse2")])), ["avx", "avx512f"]);
        assert!(missing_features(&recorded, &Hardware::new()).is_empty());
    }

    #[test]
    fn times_are_comparable_across_software_but_not_across_hardware() {
        let base =
            hardware(&[("cpu:model", "A"), ("cpu:count", "8"), ("gpu", "1 x G; driver nvidia 550"), ("kernel", "6.1")]);
        let same_with =
            |key, value| same_machine_kind(&base, &base.clone().into_iter().chain(hardware(&[(key, value)])).collect());
        assert!(same_with("kernel", "6.8") && same_with("gpu", "1 x G; driver nvidia 560"));
        assert!(
            !same_with("cpu:model", "B")
                && !same_with("cpu:count", "4")
                && !same_with("gpu", "2 x G; driver nvidia 550")
        );
        assert!(!same_machine_kind(&Hardware::new(), &Hardware::new()));
    }
}
