//! Puts this machine's NVIDIA libraries in place of the recorded ones.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use bstr::{BString, ByteSlice};

use crate::linux::process::Bind;
use crate::model::{World, path};

/// The beginnings of the names of NVIDIA's libraries that must be of the kernel module's version. Other makers'
/// modules keep their interface, so the recorded libraries stay.
const DRIVER_LIBRARIES: &[&str] = &[
    "libcuda.so",
    "libcudadebugger.so",
    "libnvcuvid.so",
    "libnvidia-",
    "libnvoptix.so",
    "libEGL_nvidia",
    "libGLX_nvidia",
    "libGLESv2_nvidia",
    "libvdpau_nvidia",
];
const LIBRARY_FOLDERS: &[&str] = &[
    "/.singularity.d/libs",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/x86_64-linux-gnu/nvidia/current",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu/nvidia",
    "/usr/lib64",
    "/usr/lib",
    "/usr/local/nvidia/lib64",
    "/run/opengl-driver/lib",
    "/usr/lib/wsl/lib",
];

/// Adds to `lacks` those that the command needs and this machine does not have.
pub fn replacements(world: &World, lacks: &mut Vec<String>) -> Vec<Bind> {
    let here = libraries_here();
    let stem = |name: &[u8]| name.split_str(".so").next().unwrap_or_default().to_vec();
    let recorded = world.files.iter().filter(|(file, entry)| entry.content().is_some() && is_driver_library(file));
    let (mut binds, mut folders) = (Vec::new(), BTreeSet::new());
    for (file, _) in recorded {
        let name = path::name(file);
        match here.iter().find(|(other, _)| stem(other) == stem(name)) {
            Some((_, source)) if is_forward_compatible(file, source) => continue,
            Some((_, source)) => binds.push(Bind { source: source.clone(), target: file.clone() }),
            // The others are loaded by this one, and another version may do without them.
            None if name.starts_with(b"libcuda.so") || name.starts_with(b"libnvidia-ml.so") => {
                lacks.push(format!("used the GPU driver's {name}, of which this machine has no version"));
            }
            None => {}
        }
        folders.extend(path::parent(file));
    }
    // The driver loads its other parts by names that hold its version.
    for folder in folders {
        for (name, source) in &here {
            let target = path::join(folder, name);
            let is_replaced = |file: &BString| binds.iter().any(|bind| bind.target == *file);
            if !is_replaced(&target) && !world.resolve(&target).is_some_and(|end| is_replaced(&end)) {
                binds.push(Bind { source: source.clone(), target });
            }
        }
    }
    binds
}

/// CUDA's `compat` libraries are made to run on an older kernel module.
fn is_forward_compatible(recorded: &[u8], here: &[u8]) -> bool {
    let version = |file: &[u8]| -> Vec<u32> {
        path::name(file).split_str(".").filter_map(|part| part.to_str().ok()?.parse().ok()).collect()
    };
    path::has_component(recorded, &["compat"]) && version(recorded) > version(here)
}

fn is_driver_library(file: &[u8]) -> bool {
    // The toolkit's stubs are for linking only, and the rest are no part of the driver.
    let is_other =
        path::has_component(file, &["stubs"]) || ["-container", "-egl-"].iter().any(|it| file.contains_str(it));
    let name = path::name(file);
    DRIVER_LIBRARIES.iter().any(|start| name.starts_with(start.as_bytes())) && name.contains_str(".so") && !is_other
}

/// Their real paths, by name.
fn libraries_here() -> BTreeMap<BString, BString> {
    let own_folders = std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
    let folders = LIBRARY_FOLDERS.iter().map(PathBuf::from).chain(std::env::split_paths(&own_folders));
    let mut libraries = BTreeMap::new();
    for found in folders.filter(|folder| folder.is_absolute()).flat_map(fs::read_dir).flatten().flatten() {
        if is_driver_library(path::of(&found.path()))
            && let Some(real) = found.path().canonicalize().ok().filter(|real| real.is_file())
        {
            libraries.entry(path::of(&found.file_name()).into()).or_insert(path::of(&real).into());
        }
    }
    libraries
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compat_library_stays_only_if_it_is_newer_than_the_driver() {
        let stays = |recorded: &str| is_forward_compatible(recorded.as_bytes(), b"/usr/lib/libcuda.so.535.9.1");
        assert!(stays("/usr/local/cuda/compat/libcuda.so.535.104.5"));
        assert!(!stays("/usr/local/cuda/compat/libcuda.so.525.1") && !stays("/usr/lib/libcuda.so.550.1"));
    }
}
