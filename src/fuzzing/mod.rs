//! What `fuzz/run` does with each input. A refusal is a sound answer; a panic is a finding.

mod bundles;
mod http;
mod members;
mod result_files;
mod texts;

use std::fs;
use std::path::Path;

#[cfg(target_arch = "x86_64")]
use crate::linux::arch::call_site;
use crate::privacy;

/// Says whether the input was accepted.
type Try = fn(&[u8]) -> bool;

/// Any other name is that of a format of results.
pub fn target(name: &str) -> Try {
    match name {
        "bundle" => bundles::file,
        "manifest" => bundles::manifest,
        "expression" => texts::expression,
        "spec" => texts::spec,
        "secrets" => privacy::fuzzing::secrets,
        "git-index" => privacy::fuzzing::git_index,
        "http" => http::exchange,
        "image" => texts::image,
        "workbook" => texts::workbook,
        #[cfg(target_arch = "x86_64")]
        "call-site" => |code| call_site::movable(code, libc::SYS_openat as u32).is_some(),
        "text" | "npy" | "pickle" | "safetensors" | "tensorboard" | "sqlite" | "png" | "parquet" | "hdf5"
        | "netcdf" => result_files::compared,
        _ => texts::results,
    }
}

/// Sound inputs to start from.
pub fn seeds(name: &str) -> Vec<Vec<u8>> {
    match name {
        "bundle" => golden().iter().flat_map(|file| [file.clone(), bundles::as_members(file)]).collect(),
        "manifest" => golden().iter().map(|file| bundles::as_documents(file)).collect(),
        _ => files_in(&format!("fuzz/seeds/{name}")),
    }
}

fn golden() -> Vec<Vec<u8>> {
    ["1", "2", "import"]
        .iter()
        .flat_map(|format| files_in(&format!("tests/golden/{format}")))
        .filter(|file| file.starts_with(&crate::store::ZSTD_MAGIC))
        .collect()
}

fn files_in(folder: &str) -> Vec<Vec<u8>> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder));
    entries.into_iter().flatten().filter_map(|entry| fs::read(entry.ok()?.path()).ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn targets() -> impl Iterator<Item = &'static str> {
        include_str!("../../fuzz/targets").lines()
    }

    #[test]
    fn every_target_accepts_its_seeds() {
        for name in targets() {
            let seeds = seeds(name);
            assert!(!seeds.is_empty(), "{name} has no seed");
            for seed in seeds {
                assert!(target(name)(&seed), "{name} refuses {}", bstr::BStr::new(&seed[..seed.len().min(300)]));
            }
        }
    }
}
