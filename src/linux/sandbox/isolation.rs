//! Which kind of sandbox this machine allows, and what that kind protects.

use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;
use std::sync::OnceLock;

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};
use serde::Serialize;

use super::SandboxOptions;
use super::overlay::Overlay;
use crate::error::{Error, Result};
use crate::linux::process::Supervisor;
use crate::linux::process::helper::confine::landlock_version;
use crate::model::World;

const VARIABLE: &str = "EVARC_ISOLATION";
pub(super) static LAYERS: OnceLock<PathBuf> = OnceLock::new();

/// How a command is kept apart from the machine that it runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// The kernel gives it a machine of its own.
    Namespaces,
    /// The tracer redirects its paths into a private copy.
    Translation,
    /// It runs in an exported image, whose container is all that keeps it apart.
    Container,
}

/// What stands between a replayed command and this machine.
#[derive(Clone, Debug, Serialize)]
pub struct Isolation {
    pub mode: Mode,
    /// The version of Landlock that confines the command, if any does.
    pub landlock: Option<u32>,
    pub summary: String,
    /// What a program that sets out to cheat the tracer can do here, and cannot do in namespaces.
    pub unprotected: Vec<&'static str>,
}

impl Mode {
    /// Where bundles will be unpacked. If an overlay refuses that file system as a layer, translation is chosen.
    pub fn expect_layers_in(folder: PathBuf) {
        LAYERS.get_or_init(|| folder);
    }

    /// It is read once, so that all runs of a process are alike.
    pub(super) fn chosen() -> Result<Self> {
        static CHOSEN: OnceLock<Result<Mode>> = OnceLock::new();
        let choose = || Self::read().inspect(|mode| tracing::debug!(?mode, "chose the isolation"));
        CHOSEN.get_or_init(choose).clone()
    }

    fn read() -> Result<Self> {
        match std::env::var_os(VARIABLE).unwrap_or_default().to_string_lossy().trim().to_lowercase().as_str() {
            "namespaces" => Ok(Self::Namespaces),
            "translation" => Ok(Self::Translation),
            "" | "auto" if super::image::own_folder().is_some() => Ok(Self::Container),
            "" | "auto" if why_no_namespaces().is_none() => Ok(Self::Namespaces),
            "" | "auto" => Ok(Self::Translation),
            other => Err(Error::new(format!("{VARIABLE} is `{other}`"))
                .with_hint("set it to `namespaces` or `translation`, or leave it unset")),
        }
    }
}

/// Only the whole set-up can tell: Ubuntu grants a user namespace, and then refuses every use of it.
pub fn why_no_namespaces() -> Option<&'static Error> {
    static FAILURE: OnceLock<Option<Error>> = OnceLock::new();
    let attempt = || {
        let supervisor = Supervisor::start()?;
        let mounted = Overlay::mount(&supervisor, None, &World::default(), &SandboxOptions::default());
        // The helper clears the scratch folder as it ends.
        drop(supervisor);
        mounted.map(drop)
    };
    FAILURE.get_or_init(|| attempt().err()).as_ref()
}

/// A copy of another process's descriptor.
pub fn borrow_descriptor(process: i32, fd: i32) -> rustix::io::Result<OwnedFd> {
    let process = pidfd_open(Pid::from_raw(process).ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
    pidfd_getfd(process, fd, PidfdGetfdFlags::empty())
}

/// Linux 5.6 can, but Docker's default filter forbids it.
pub(super) fn can_borrow_descriptors() -> bool {
    let own = getpid();
    pidfd_open(own, PidfdFlags::empty()).and_then(|any| borrow_descriptor(own.as_raw_pid(), any.as_raw_fd())).is_ok()
}

impl Isolation {
    pub fn in_force() -> Result<Self> {
        Ok(match Mode::chosen()? {
            Mode::Namespaces => Self {
                mode: Mode::Namespaces,
                landlock: None,
                summary: "user, mount, process and network namespaces over an overlay".into(),
                unprotected: Vec::new(),
            },
            Mode::Translation => Self::of_translation(landlock_version(), can_borrow_descriptors()),
            Mode::Container => Self {
                mode: Mode::Container,
                landlock: None,
                summary: "that of the container alone: the command has its network and its mounts".into(),
                unprotected: Vec::new(),
            },
        })
    }

    fn of_translation(landlock: Option<u32>, tracer_connects: bool) -> Self {
        let version = landlock.unwrap_or(0);
        let openings = [
            (version == 0, "read and change all your files"),
            (version > 0, "see which files and processes you have"),
            (version < 4 || !tracer_connects, "open TCP connections"),
            (true, "send UDP packets"),
            (version < 9, "reach your Unix sockets"),
            (version < 6, "signal your processes"),
        ];
        let summary = match landlock {
            Some(version) => format!("path translation in the tracer, confined by Landlock {version} and seccomp"),
            None => "path translation in the tracer, NOT CONFINED: this kernel has no Landlock".into(),
        };
        let unprotected = openings.into_iter().filter_map(|(is_open, what)| is_open.then_some(what)).collect();
        Self { mode: Mode::Translation, landlock, summary, unprotected }
    }

    /// `None` where no tracer is relied on.
    pub fn caveat(&self) -> Option<String> {
        let (last, others) = self.unprotected.split_last()?;
        Some(format!("a program written to cheat the tracer could {}, and {last}", others.join(", ")))
    }

    /// Where nothing but the tracer keeps a command from the user's files.
    pub fn warning(&self) -> Option<String> {
        let is_unconfined = self.mode == Mode::Translation && self.landlock.is_none();
        is_unconfined.then(|| format!("{}; run only bundles that you trust", self.summary))
    }
}
