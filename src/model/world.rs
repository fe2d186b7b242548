//! Everything that a run depended on.

use std::collections::BTreeMap;

use bstr::{BStr, BString, ByteSlice};
use serde::{Deserialize, Serialize};

use super::chance::Chance;
use super::http::Traffic;
use super::{Blob, Digest, Tree, is_default};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct World {
    /// The enclosing git work tree, else the working folder.
    pub project: BString,
    pub process: Process,
    pub hardware: Hardware,
    /// By `TYPE/NAME`, such as `pypi/numpy`.
    pub packages: BTreeMap<String, Package>,
    pub git: Vec<Repository>,
    /// Of a single command. A replay keeps what it was served, and nothing if it drew anew.
    #[serde(default, skip_serializing_if = "Chance::is_empty")]
    pub chance: Chance,
    /// Present if its HTTP exchanges were recorded.
    #[serde(default, skip_serializing_if = "is_default")]
    pub http: Option<Traffic>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub image: Option<Image>,
    /// The files as the run found them. Every entry that exists has its parent folder here too.
    /// They are stored in parts of their own, so that runs share them.
    #[serde(skip)]
    pub files: Tree,
}

/// The container image in which a run was recorded. The world has what the run used of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// In a registry, or of its file without the folders.
    pub name: String,
    /// The digest of its configuration. An unpacked folder has none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub id: Option<Digest>,
    /// It comes before each command.
    #[serde(default, skip_serializing_if = "is_default")]
    pub entry_point: Vec<BString>,
}

/// The fingerprint by component name: `cpu:model`, `cpu:count`, `memory`, `kernel`, ...
pub type Hardware = BTreeMap<String, String>;

/// The names of the facts in a fingerprint that decisions rest on.
pub mod fact {
    pub const ARCH: &str = "arch";
    /// What ran a replay on a machine of another architecture.
    pub const EMULATOR: &str = "emulator";
    pub const KERNEL: &str = "kernel";
    pub const CPU_MODEL: &str = "cpu:model";
    pub const CPU_COUNT: &str = "cpu:count";
    pub const CPU_FEATURES: &str = "cpu:features";
    pub const CPU_CACHES: &str = "cpu:caches";
    /// How many CPUs a run may use. It is how `CPU_COUNT` is restored, and no component beside it.
    pub const AFFINITY: &str = "cpu:affinity";
    /// Where a reader has changed the count: how many CPUs the machine seems to have. It is no component either.
    pub const CPUS_SHOWN: &str = "cpu:shown";
}

/// The name under which the fingerprint is withheld, since it can tell whose machine it was.
pub const MACHINE: &str = "machine";

/// In the fingerprint of a node that ran trials: its name, and a number that it shares with the nodes like it.
pub const NODE: &str = "node";
pub const KIND: &str = "kind";

/// Leaves what a replay needs.
pub fn withhold_machine(hardware: &mut Hardware) {
    hardware.retain(|name, _| [fact::ARCH, fact::AFFINITY, fact::CPU_COUNT].contains(&name.as_str()));
}

/// How the command was started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    pub args: Vec<BString>,
    pub cwd: BString,
    /// In the order in which the command got them. A withheld variable is not here.
    pub env: Vec<Variable>,
    /// By lower-case name, such as `nofile`.
    pub limits: BTreeMap<String, Limit>,
    pub umask: u32,
    pub uid: u32,
    pub gid: u32,
    pub hostname: BString,
    /// Signal numbers, as after `nohup`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ignored_signals: Vec<i32>,
    /// The descriptors that were open, standard streams included, in rising order.
    pub streams: Vec<Stream>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub interrupt: Option<Interrupt>,
    /// It reached or served itself on an address of its machine other than the loopback's. Which one is not kept.
    #[serde(default, skip_serializing_if = "is_default")]
    pub uses_own_address: bool,
    /// It is the root of an image, which has one user only: a change of owner or of user succeeds and does nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fakes_root: bool,
}

/// The first signal from outside that asked the command to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Interrupt {
    pub signal: i32,
    pub after_ms: u64,
}

/// A name and its value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variable(pub BString, pub BString);

/// `None` is unlimited.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limit {
    pub soft: Option<u64>,
    pub hard: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stream {
    pub fd: i32,
    pub kind: StreamKind,
    /// What the run read from it; for a file, the whole file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub input: Option<Blob>,
    /// Its reader went away after this many bytes, as `head` does.
    #[serde(default, skip_serializing_if = "is_default")]
    pub closed_after: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StreamKind {
    Terminal {
        rows: u16,
        columns: u16,
    },
    Pipe,
    File {
        offset: u64,
    },
    /// `/dev/null`, or something that capture could not follow.
    Null,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Package {
    pub version: String,
    /// What tells apart two builds of one version, such as conda's `openblas` and `mkl`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub build: Option<String>,
}

/// The state of a git work tree. Each submodule has one of its own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repository {
    pub path: BString,
    /// `None` before the first commit.
    pub commit: Option<String>,
    /// `None` when detached.
    pub branch: Option<String>,
    pub remote: Option<String>,
    /// Tracked files that differ from the commit, relative to `path` and sorted.
    pub changed: Vec<BString>,
    /// Tells two sets of uncommitted changes apart. `None` when there are none.
    pub changes: Option<Digest>,
}

impl World {
    /// What is started for this command line.
    pub fn behind_entry_point(&self, args: Vec<BString>) -> Vec<BString> {
        self.image.iter().flat_map(|image| image.entry_point.clone()).chain(args).collect()
    }
}

impl Stream {
    /// Its component name.
    pub fn name(&self) -> String {
        super::component::Key::Stream(self.fd).to_string()
    }
}

impl Process {
    pub fn variable(&self, name: impl AsRef<[u8]>) -> Option<&BStr> {
        self.env.iter().find(|variable| variable.0 == name.as_ref()).map(|variable| variable.1.as_bstr())
    }

    pub fn set_variable(&mut self, name: impl Into<BString>, value: impl Into<BString>) {
        let new = Variable(name.into(), value.into());
        match self.env.iter_mut().find(|variable| variable.0 == new.0) {
            Some(variable) => *variable = new,
            None => self.env.push(new),
        }
    }
}
