//! A container image as a folder, and the sandbox in which a command is recorded on it.

mod layers;
mod start;

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::BString;
pub use layers::Unpacker;

use super::base::{Base, Layer};
use super::{Mode, Sandbox, SandboxOptions};
use crate::error::{Context, Result};
use crate::formats::image::Start;
use crate::model::{Blob, Digest, Entry, Node, Tree, World, nanoseconds, path};
use crate::store::{Staging, Store};

pub struct Rootfs {
    layer: Layer,
    pub start: Start,
}

impl Rootfs {
    /// `fill` is called only if the store does not have the image with this id unpacked.
    pub fn kept(
        store: &Store,
        id: Digest,
        start: Start,
        fill: impl FnOnce(&mut Unpacker) -> Result<()>,
    ) -> Result<Self> {
        let build = |folder: &Path| {
            let mut unpacker = Unpacker::new(folder);
            fill(&mut unpacker)?;
            unpacker.finish()?;
            Ok(rustix::fs::syncfs(File::open(folder)?)?)
        };
        let layer = Layer::kept(&super::base::image_folder(store), id, |_| Ok(id), build)?;
        Ok(Self { layer: Layer { folder: layer.folder.canonicalize()?, ..layer }, start })
    }

    /// One that the user has unpacked. It is never written to.
    pub fn at(folder: &Path) -> Result<Self> {
        Ok(Self { layer: Layer { folder: folder.canonicalize()?, in_use: None }, start: Start::default() })
    }

    pub fn folder(&self) -> &Path {
        &self.layer.folder
    }

    /// Where this machine has what the image has at `inner`.
    pub fn locate(&self, inner: &[u8]) -> PathBuf {
        layers::real(self.folder(), &layers::resolve(self.folder(), inner).unwrap_or_default())
    }

    /// The image under a layer that takes all changes. `world` has what is added to it.
    pub fn enter(&self, world: &World, options: &SandboxOptions, staging: &Staging) -> Result<Sandbox> {
        // An overlay needs to know no more than the folder. A private copy has an empty file for each of the image's.
        let files = if Mode::chosen()? == Mode::Namespaces { Tree::new() } else { self.outline()? };
        let mut whole = World { files: files.clone(), ..world.clone() };
        for (file, entry) in &world.files {
            let own =
                fs::symlink_metadata(layers::real(self.folder(), file)).ok().filter(|it| it.is_dir() && entry.is_dir());
            let entry = own
                .as_ref()
                .map_or(entry.clone(), |own| Entry::new(Node::Dir, own.mode() & 0o1777 | 0o700, date_of(own)));
            // An overlay cannot even look up a folder that it may not read, such as the /root of another's image.
            let hides_own = own.is_some() && fs::read_dir(layers::real(self.folder(), file)).is_err();
            whole.put(file, Entry { moved: hides_own, ..entry });
        }
        let layer = Layer { folder: self.folder().into(), in_use: self.layer.in_use.clone() };
        Sandbox::open(&Base::of_image(files, layer), &whole, options, staging)
    }

    fn outline(&self) -> Result<Tree> {
        let (mut files, mut ahead) = (Tree::new(), vec![BString::from("/")]);
        while let Some(inner) = ahead.pop() {
            let place = layers::real(self.folder(), &inner);
            let found = fs::symlink_metadata(&place).with_context(|| format!("cannot read {}", place.display()))?;
            let node = if found.is_symlink() {
                Node::Link(path::of(&fs::read_link(&place)?).into())
            } else if found.is_file() {
                Node::File(Blob { digest: Digest([0; 32]), size: found.len() })
            } else if found.is_dir() && !path::is_kernel(&inner) {
                let names = fs::read_dir(&place).into_iter().flatten().flatten();
                ahead.extend(names.map(|found| path::join(&inner, path::of(&found.file_name()))));
                Node::Dir
            } else {
                continue;
            };
            let mode = found.mode() & 0o1777 | if found.is_dir() { 0o700 } else { 0o600 };
            files.insert(inner, Entry::new(node, mode, date_of(&found)));
        }
        Ok(files)
    }
}

fn date_of(found: &fs::Metadata) -> i64 {
    nanoseconds(found.mtime(), found.mtime_nsec())
}
