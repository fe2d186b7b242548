//! Where a recorded command runs: on this machine as it is, or on an image that has the project mounted.

use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use bstr::BString;
use tempfile::TempDir;

use super::RecordOptions;
use crate::error::{Context, Error, Result};
use crate::linux::host::packages::Places;
use crate::linux::observe::view::View;
use crate::linux::process::{Bind, Supervisor};
use crate::linux::sandbox::rootfs::Rootfs;
use crate::linux::sandbox::{Backing, Layout, Sandbox, SandboxOptions};
use crate::model::{CommandLine, Entry, Evaluation, Node, World, path};
use crate::session::{Workspace, changes, image};

#[derive(Default)]
pub struct Ground(Option<OnImage>);

/// One sandbox serves all commands, so that what `prepare` installs is there for the cells.
struct OnImage {
    supervisor: Rc<Supervisor>,
    root: OwnedFd,
    device_root: OwnedFd,
    layout: Option<Arc<Layout>>,
    _backing: Backing,
    rootfs: Rootfs,
    mounted: Vec<BString>,
    /// For the certificates of `--http`. The commands see it at the same path.
    lent: TempDir,
}

impl Ground {
    /// Makes the world's command that of the image.
    pub fn of_image(
        workspace: &Workspace,
        typed: &str,
        world: &mut World,
        evaluation: &Evaluation,
        options: &RecordOptions,
    ) -> Result<Self> {
        if world.project == "/" {
            return Err(Error::new("the project is the root folder, and would hide the image")
                .with_hint("start in another folder"));
        }
        let (rootfs, image) = image::open(workspace, typed)?;
        let lines = evaluation.subjects.iter().filter_map(|it| it.run.as_ref()).chain(&evaluation.prepare);
        let lines = lines.map(|line| match line {
            CommandLine::Shell(line) => line.as_str().into(),
            CommandLine::Args(args) => args.join(" ").into(),
        });
        let lines = Vec::from_iter(lines.chain(world.process.args.iter().cloned()));
        let mut added = rootfs.start(world, &lines)?;
        world.image = Some(image);
        if !evaluation.is_matrix() {
            let own = rootfs
                .start
                .cmd
                .iter()
                .flatten()
                .filter(|_| options.command.is_empty())
                .map(|word| word.as_str().into());
            world.process.args = world.behind_entry_point(world.process.args.iter().cloned().chain(own).collect());
            if world.process.args.is_empty() {
                return Err(Error::new("the image has no command of its own").with_hint("write one after `--`"));
            }
        }
        if !path::is_within(&world.process.cwd, &world.project) {
            let folder = &world.process.cwd;
            workspace
                .watcher
                .remark(&format!("the command starts in the image's {folder}; the project is at {}", world.project));
        }

        let canonical =
            |folder: &PathBuf| folder.canonicalize().with_context(|| format!("cannot mount {}", folder.display()));
        let mounts = options.mounts.iter().map(|folder| canonical(folder).map(|folder| path::of(&folder).into()));
        let mounted: Vec<BString> = [Ok(world.project.clone())].into_iter().chain(mounts).collect::<Result<_>>()?;
        let lent = tempfile::Builder::new().prefix("evarc-lent-").tempdir_in(std::env::temp_dir().canonicalize()?)?;
        let own = BString::from(path::of(lent.path()));
        let for_http = world.http.is_some().then(|| Bind { source: own.clone(), target: own });
        let binds = Vec::from_iter(changes::resolver_files(&[]).into_iter().chain(for_http));
        // An overlay cannot add to a folder of another user's.
        for place in mounted.iter().chain(binds.iter().map(|bind| &bind.target)).filter_map(|place| path::parent(place))
        {
            if !added.files.contains_key(place) {
                added.put(place, Entry::new(Node::Dir, 0o755, 0));
            }
        }
        let options = SandboxOptions { network: true, binds, writable: mounted.clone(), ..SandboxOptions::default() };
        let Sandbox { root, device_root, supervisor, layout, backing } =
            rootfs.enter(&added, &options, &workspace.staging)?;
        let supervisor = supervisor.into();
        Ok(Self(Some(OnImage { supervisor, root, device_root, layout, _backing: backing, rootfs, mounted, lent })))
    }

    pub fn supervisor(&self) -> Result<Rc<Supervisor>> {
        self.0.as_ref().map_or_else(|| Supervisor::start().map(Rc::new), |image| Ok(image.supervisor.clone()))
    }

    pub fn view(&self) -> Result<View> {
        match &self.0 {
            Some(image) => Ok(View::of(image.root.try_clone()?, image.layout.clone())),
            None => Ok(View::of_this_machine()?),
        }
    }

    pub fn layout(&self) -> Option<Arc<Layout>> {
        self.0.as_ref()?.layout.clone()
    }

    pub fn device_root(&self) -> Result<OwnedFd> {
        Ok(self.0.as_ref().map_or_else(|| File::open("/").map(Into::into), |image| image.device_root.try_clone())?)
    }

    /// One in which evarc can put files for the commands.
    pub fn shared_folder(&self) -> Option<&Path> {
        self.0.as_ref().map(|image| image.lent.path())
    }

    pub fn places<'a>(&'a self, world: &'a World) -> Places<'a> {
        match &self.0 {
            Some(image) => Places { root: image.rootfs.folder(), mounted: &image.mounted, ..Places::of(world) },
            None => Places::of(world),
        }
    }

    /// Whether evarc finds the commands' file under the same path.
    pub fn is_on_this_machine(&self, file: &[u8]) -> bool {
        self.0.as_ref().is_none_or(|image| image.mounted.iter().any(|folder| path::is_within(file, folder)))
    }
}
