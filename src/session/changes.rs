//! What the reviewer changes in a recorded world.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::thin::names_downloads;
use crate::formats::spec;
#[cfg(target_os = "linux")]
use crate::linux::process::Bind;
use crate::model::{Bundle, Edit, Evaluation, path};

/// With `--network`, names are looked up as on this machine.
const RESOLVER_FILES: [&str; 2] = ["/etc/resolv.conf", "/etc/hosts"];

/// How a recorded world is to be run.
#[derive(Clone, Default)]
pub struct Changes {
    /// Take the software from this machine, or from the image.
    pub host: bool,
    pub image: Option<String>,
    pub cpus: Option<usize>,
    pub env: Vec<(OsString, OsString)>,
    /// Paths of the bundle, each with the local file or folder that takes its place.
    pub with: Vec<(PathBuf, PathBuf)>,
    /// In place of the recorded one, unless it is empty.
    pub command: Vec<OsString>,
    pub network: bool,
    /// The real servers answer the requests that were recorded, too.
    pub asks_servers: bool,
    /// For each run.
    pub timeout: Option<Duration>,
}

impl Changes {
    /// Files apart: one that is supplied may have the recorded content.
    pub fn alter_settings(&self) -> bool {
        self.host || self.cpus.is_some() || !self.env.is_empty() || !self.command.is_empty()
    }

    /// All but the software and the network, which are settled when a world is laid out.
    pub fn edits(&self, recorded: &Bundle) -> Vec<Edit> {
        let variables = self.env.iter().map(|(name, value)| Edit::Give(path::of(name).into(), path::of(value).into()));
        let files = self.with.iter().filter(|(name, _)| !names_downloads(name) && !names_evaluation(name, recorded));
        let files = files.map(|(name, local)| Edit::Supply { name: name.clone(), local: local.clone() });
        let args = self.command.iter().map(|word| path::of(word).into());
        let command = (!self.command.is_empty()).then(|| Edit::Command(args.collect()));
        variables.chain(self.cpus.map(Edit::Cpus)).chain(command).chain(files).collect()
    }
}

/// Whether `--with` gives another evaluation under this name, and no file of the world.
pub fn names_evaluation(name: &Path, recorded: &Bundle) -> bool {
    let bare = name.to_str().map(|name| name.trim_start_matches("file:").trim_start_matches("./"));
    bare == Some(spec::FILE_NAME) && recorded.evaluation.as_ref().is_some_and(Evaluation::is_matrix)
}

#[cfg(target_os = "linux")]
pub fn resolver_files(shared: &[Bind]) -> Vec<Bind> {
    let is_shared = |file: &str| shared.iter().any(|bind| bind.target == file);
    let bind =
        |file: &str| Some(Bind { source: path::of(&Path::new(file).canonicalize().ok()?).into(), target: file.into() });
    let is_inside_shared =
        |file: &str| !is_shared(file) && shared.iter().any(|bind| path::is_within(file.as_bytes(), &bind.target));
    RESOLVER_FILES.into_iter().filter(|file| !is_inside_shared(file)).filter_map(bind).collect()
}
