//! A world's files, shut off from this machine's and ready to run commands.

mod base;
mod copy;
pub mod cpus;
pub mod gpu;
pub mod host;
pub mod image;
mod isolation;
mod large;
mod layout;
mod order;
mod overlay;
mod placeholders;
pub mod reorder;
pub mod rootfs;
pub mod scratch;
mod space;
mod translation;
pub mod unpack;

pub use base::Base;
pub use copy::container::clear_outputs;
pub use isolation::{Isolation, Mode, borrow_descriptor, why_no_namespaces};
pub use large::bind_large_files;
pub use layout::{Layout, Pinned};
pub use overlay::has_own_shared_memory;
pub use placeholders::Placeholders;
pub use space::Space;
pub use translation::{Translated, Translator};
pub use unpack::unpack;

use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;

use bstr::BString;

use copy::PrivateCopy;
use copy::container::{self, Container};
use gpu::Passage;
use overlay::Overlay;

use crate::error::{Error, Result};
use crate::linux::process::Supervisor;
use crate::linux::process::protocol::{Bind, Request};
use crate::model::path::as_path;
use crate::model::{Gap, World};
use crate::store::Staging;
use crate::sync::locked;

const COMMON_DEVICES: [&str; 6] = ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

#[derive(Clone, Default)]
pub struct SandboxOptions {
    pub network: bool,
    pub binds: Vec<Bind>,
    /// For a recording on an image: the folders of this machine that it changes. It shares all but its files.
    pub writable: Vec<BString>,
    pub gpus: Passage,
    pub skipped_pids: u32,
    /// The files cost what they would on a machine that has just run the command, and `fsync` does its work.
    pub is_timed: bool,
    /// Files that the recorded run wrote again with their old date, so that only their inodes tell whether a run does.
    pub rewritten: Vec<BString>,
}

impl SandboxOptions {
    pub(super) fn devices(&self) -> Vec<BString> {
        let common = COMMON_DEVICES.map(BString::from).into_iter().filter(|device| as_path(device).exists());
        common.chain(self.gpus.devices.iter().cloned()).collect()
    }

    /// Adds the GPUs that these gaps name, as far as this machine has them.
    pub fn with_gpus<'a>(mut self, gaps: impl IntoIterator<Item = &'a Gap>, world: &World) -> Self {
        let (gpus, libraries) = gpu::pass(gaps, world);
        self.binds.extend(libraries);
        Self { gpus, ..self }
    }
}

pub struct Sandbox {
    /// The world's files, with what commands have done to them.
    pub root: OwnedFd,
    /// The folder whose `dev` has the commands' terminals.
    pub device_root: OwnedFd,
    pub supervisor: Supervisor,
    /// Present where its commands have to be traced, so that their paths are translated.
    pub layout: Option<Arc<Layout>>,
    pub backing: Backing,
}

pub enum Backing {
    Overlay(Overlay),
    Copy(PrivateCopy),
    Container(Container),
}

impl Sandbox {
    /// Where `world` differs from `base`, it wins; those files are written for this sandbox alone.
    pub fn open(base: &Base, world: &World, options: &SandboxOptions, staging: &Staging) -> Result<Self> {
        let open = match Mode::chosen()? {
            Mode::Namespaces => Self::in_namespaces,
            Mode::Translation => Self::by_translation,
            Mode::Container => Self::in_container,
        };
        open(base, world, options, staging).map_err(|error: Error| {
            let hint = error.hint().unwrap_or("`evarc doctor` says what this machine lacks").to_owned();
            error.during("cannot set up the sandbox").with_hint(hint)
        })
    }

    fn in_namespaces(base: &Base, world: &World, options: &SandboxOptions, staging: &Staging) -> Result<Self> {
        let supervisor = Supervisor::start()?;
        let (overlay, root) = Overlay::mount(&supervisor, Some((base, staging)), world, options)?;
        Ok(Self { device_root: root.try_clone()?, root, supervisor, layout: None, backing: Backing::Overlay(overlay) })
    }

    fn by_translation(base: &Base, world: &World, options: &SandboxOptions, staging: &Staging) -> Result<Self> {
        let used = locked(&base.copies).pop();
        // A run can leave a copy in a state that is not worth mending.
        let mended = used.and_then(|copy| copy.holding(base, world, options, staging).ok());
        let (copy, layout) = mended.map_or_else(|| PrivateCopy::new()?.holding(base, world, options, staging), Ok)?;
        let supervisor = Supervisor::start()?;
        supervisor.ask(&Request::Confine(layout.confinement()))?;
        let (root, device_root) = (File::open(as_path(&layout.root))?.into(), File::open("/")?.into());
        Ok(Self { root, device_root, supervisor, layout: Some(layout), backing: Backing::Copy(copy) })
    }

    fn in_container(_: &Base, world: &World, options: &SandboxOptions, staging: &Staging) -> Result<Self> {
        let backing = Backing::Container(container::holding(world, &options.binds, staging)?);
        let (root, device_root) = (File::open("/")?.into(), File::open("/")?.into());
        Ok(Self { root, device_root, supervisor: Supervisor::start()?, layout: None, backing })
    }

    /// A private folder that goes with the sandbox.
    pub fn scratch(&self) -> PathBuf {
        match &self.backing {
            Backing::Overlay(overlay) => overlay.scratch.path().into(),
            Backing::Copy(copy) => copy.spare_folder(),
            Backing::Container(container) => container.spare_folder(),
        }
    }

    /// Leaves what the next sandbox on this base can use. Every command must have ended.
    pub fn hand_back(self, base: &Base) {
        if let Backing::Copy(copy) = self.backing {
            locked(&base.copies).push(copy);
        }
    }
}
