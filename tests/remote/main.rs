//! Push and pull, end to end: with folders, a real MinIO, and web servers on loopback.

#[path = "../lab/mod.rs"]
mod lab;

mod folder;
mod minio;
mod s3;
mod server;
mod space;
mod web;

use std::path::{Path, PathBuf};

use lab::Lab;
use rand::{Rng, SeedableRng};
use serde_json::Value;

/// Bytes that do not compress.
fn noise(size: usize, seed: u64) -> Vec<u8> {
    let mut bytes = vec![0; size];
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
    // Drawing is slow in a test build. zstd does not look this far back, and no two stretches are alike.
    let (first, rest) = bytes.split_at_mut(size.min(4 << 20));
    random.fill_bytes(first);
    for (stretch, number) in rest.chunks_mut(first.len()).zip(1..) {
        stretch.copy_from_slice(&first[..stretch.len()]);
        stretch.iter_mut().step_by(4096).for_each(|byte| *byte ^= number);
    }
    bytes
}

/// A lab that has recorded `sum`, which reads a file of this size.
fn author(size: usize) -> Lab {
    let lab = Lab::new().with_file("data", noise(size, 1));
    record(&lab, "sum");
    lab
}

/// Returns the id.
fn record(lab: &Lab, name: &str) -> String {
    lab.evarc(&["record", "--name", name, "--", "cksum", "data"]).succeeded();
    latest(lab)
}

fn latest(lab: &Lab) -> String {
    lab.show()["id"].as_str().unwrap().into()
}

/// The names in the store, newest first.
fn kept(lab: &Lab) -> Vec<String> {
    lab::strings(&lab.json(&["log"]), "name")
}

#[track_caller]
fn bytes(report: &Value) -> u64 {
    report["bytes"].as_u64().unwrap_or_else(|| panic!("{report:#}"))
}

/// Largest first.
fn files_in(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let mut files: Vec<_> = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort_by_key(|file| std::cmp::Reverse(file.metadata().unwrap().len()));
    files
}

fn change_a_byte(file: &Path, at: impl Fn(usize) -> usize) {
    let mut content = std::fs::read(file).unwrap();
    let at = at(content.len());
    content[at] ^= 1;
    std::fs::write(file, content).unwrap();
}
