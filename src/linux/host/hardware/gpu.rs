//! Graphics processors, as their drivers describe them. Opening one would wake it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::linux::host::inquire::{self, field};
use crate::model::GPU_DRIVER;

struct Gpu {
    model: String,
    driver: String,
}

/// Such as `2 x NVIDIA A100-SXM4-40GB; driver nvidia 550.54.15`.
pub fn describe(root: &Path) -> Option<String> {
    let mut gpus = nvidia(root);
    let has_nvidia = !gpus.is_empty();
    gpus.extend(rendering(root).into_iter().filter(|gpu| !(has_nvidia && gpu.driver.starts_with("nvidia"))));
    let mut counts = BTreeMap::<_, usize>::new();
    gpus.iter().for_each(|gpu| *counts.entry(&gpu.model).or_default() += 1);
    let models: Vec<_> = counts.iter().map(|(model, count)| format!("{count} x {model}")).collect();
    let drivers: Vec<_> = gpus.iter().map(|gpu| gpu.driver.as_str()).collect::<BTreeSet<_>>().into_iter().collect();
    (!gpus.is_empty()).then(|| format!("{}{GPU_DRIVER}{}", models.join(", "), drivers.join(", ")))
}

fn nvidia(root: &Path) -> Vec<Gpu> {
    let dir = root.join("proc/driver/nvidia");
    let banner = inquire::text(dir.join("version")).unwrap_or_default();
    let is_version = |word: &&str| word.contains('.') && word.bytes().all(|it| it == b'.' || it.is_ascii_digit());
    let version = banner.split_whitespace().find(is_version);
    let driver = version.map_or_else(|| versioned(root, "nvidia"), |version| format!("nvidia {version}"));
    let gpu = |slot: String| {
        let information = inquire::text(dir.join("gpus").join(slot).join("information"))?;
        Some(Gpu { model: field(information.as_bytes(), "Model")?, driver: driver.clone() })
    };
    inquire::names(dir.join("gpus")).into_iter().filter_map(gpu).collect()
}

/// Devices that can compute, which a server's console adapter cannot.
fn rendering(root: &Path) -> Vec<Gpu> {
    let dir = root.join("sys/class/drm");
    let gpu = |node: String| {
        let device = dir.join(node).join("device");
        let value = |name| inquire::text(device.join(name));
        let driver = device.join("driver").read_link().ok()?.file_name()?.to_str()?.to_owned();
        let numbers = || Some(format!("PCI {}:{}", value("vendor")?, value("device")?).replace("0x", ""));
        let model = value("product_name").or_else(numbers).unwrap_or_else(|| driver.clone());
        Some(Gpu { model, driver: versioned(root, &driver) })
    };
    inquire::names(&dir).into_iter().filter(|node| node.starts_with("renderD")).filter_map(gpu).collect()
}

fn versioned(root: &Path, driver: &str) -> String {
    let version = inquire::text(root.join("sys/module").join(driver).join("version"));
    version.map_or_else(|| driver.to_owned(), |version| format!("{driver} {version}"))
}
