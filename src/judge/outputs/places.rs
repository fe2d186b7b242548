//! Where programs keep what is not their result.

use bstr::{BStr, ByteSlice};

use super::Side;
use crate::model::path;

const TOOLS_FOLDERS: &[&str] = &[
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
    ".hypothesis",
    ".ipynb_checkpoints",
    ".ccache",
    ".gradle",
    ".git",
    ".Rproj.user",
    ".snakemake",
    ".nextflow",
    ".hydra",
    "CMakeFiles",
    "go-build",
];
const TOOLS_FILES: &[&str] = &["CMakeCache.txt", "cmake_install.cmake", ".ninja_log", ".ninja_deps", ".nextflow.log"];
const TOOLS_PREFIXES: &[&str] = &["hsperfdata_", ".java_pid", "torchinductor_", "pymp-"];
const CACHE_ROOTS: &[&str] = &["/var/cache", "/dev/shm", "/run"];

/// In rising order of how little a file there counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Result,
    /// It holds results, beside the random names that an experiment tracker gives to runs.
    TrackerLog,
    /// As a rule not a result, but a program may put its only one there.
    Cache,
    /// A known tool's own.
    Bookkeeping,
}

/// `name` is portable, so the folders above the project do not count.
pub fn of(side: Side, name: &BStr) -> Place {
    let (is_in, own) = (|folder| path::has_component(name, &[folder]), path::name(name));
    let has_prefix = |part: &[u8]| TOOLS_PREFIXES.iter().any(|prefix| part.starts_with_str(prefix));
    let home = side.world.process.variable("HOME").filter(|home| !home.is_empty());
    // A test's or a job's own working folder may well be a hidden one in /tmp.
    let is_hidden = |folder: &BStr| {
        path::below(name, folder)
            .is_some_and(|rest| rest.starts_with(b".") && (folder != "/tmp" || !rest.contains(&b'/')))
    };
    if path::has_component(name, TOOLS_FOLDERS)
        || TOOLS_FILES.iter().any(|file| own == *file)
        || name.split_str("/").any(has_prefix)
        || is_in("mlruns") && (own == "meta.yaml" || is_in("tags"))
        || is_in("wandb") && own != "wandb-summary.json" && !is_in("media")
    {
        Place::Bookkeeping
    } else if is_in(".cache")
        || CACHE_ROOTS.iter().any(|root| path::is_within(name, root))
        || home.into_iter().chain([BStr::new("/tmp")]).any(is_hidden)
    {
        Place::Cache
    } else if own == "mlflow.db" || own == "MLmodel" {
        Place::TrackerLog
    } else {
        Place::Result
    }
}
