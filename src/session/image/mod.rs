//! Finds a container image by what the user typed, and has it unpacked once.

mod archive;

use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use archive::{Archive, not_an_image, unpacked};

use super::Workspace;
use crate::error::{Context, Error, Result};
use crate::formats::image::{self, Configuration, Descriptor, LONGEST_JSON, Manifest, Saved, check_digest};
use crate::linux::sandbox::rootfs::{Rootfs, Unpacker};
use crate::model::{Digest, Hashed, Image, path};
use crate::remote::registry::{Registry, SCHEME};

/// An index may list further indexes.
const DEEPEST_INDEX: usize = 4;

enum Source {
    Archive(Archive),
    Registry(Registry),
}

enum Part {
    Blob(Descriptor),
    /// Of a `docker save` archive. The configuration has its digest.
    File(String),
}

pub fn open(workspace: &Workspace, typed: &str) -> Result<(Rootfs, Image)> {
    workspace.watcher.step("reading the image");
    let (rootfs, id) = find(workspace, typed).with_context(|| format!("cannot use the image {typed}"))?;
    // The folders above a file would tell of the author's machine.
    let name = if typed.starts_with(SCHEME) {
        typed.into()
    } else {
        path::text(path::name(typed.trim_end_matches('/').as_bytes()))
    };
    let entry_point = rootfs.entry_point();
    Ok((rootfs, Image { name, id, entry_point }))
}

fn find(workspace: &Workspace, typed: &str) -> Result<(Rootfs, Option<Digest>)> {
    if let Some(name) = typed.strip_prefix(SCHEME) {
        let source = Source::Registry(Registry::open(name)?);
        let (json, layers) = source.describe(workspace)?;
        return keep(workspace, &json, |unpacker, configuration| {
            source.unpack(workspace, &layers, configuration, unpacker)
        });
    }
    let place = Path::new(
        ["oci-archive:", "docker-archive:", "oci:"].iter().find_map(|it| typed.strip_prefix(it)).unwrap_or(typed),
    );
    let found = place
        .metadata()
        .map_err(|error| Error::from(error).with_hint(format!("for a registry's, write {SCHEME}{typed}")))?;
    if found.is_dir() && !place.join("oci-layout").exists() {
        let has_programs = ["bin", "usr", "etc"].iter().any(|name| place.join(name).symlink_metadata().is_ok());
        return if has_programs { Ok((Rootfs::at(place)?, None)) } else { Err(not_an_image()) };
    }
    let read = || {
        let archive =
            if found.is_dir() { Archive::Folder(place.into()) } else { Archive::of_file(place, &workspace.staging)? };
        let source = Source::Archive(archive);
        source.describe(workspace).map(|(json, layers)| (json, layers, source))
    };
    // To find the configuration in a packed archive takes as long as to unpack it all.
    let state = [found.dev(), found.ino(), found.size(), found.ctime() as u64, found.ctime_nsec() as u64];
    let memo =
        workspace.store.cache_dir().join("image-files").join(Digest::of_parts(state.map(u64::to_le_bytes)).to_string());
    let known = std::fs::read(&memo).ok().filter(|json| found.is_file() && Configuration::read(json).is_ok());
    let fresh = if known.is_none() { Some(read()?) } else { None };
    let is_worth_noting = found.is_file() && known.is_none();
    let json = known.or(fresh.as_ref().map(|it| it.0.clone())).unwrap_or_default();
    let kept = keep(workspace, &json, |unpacker, configuration| {
        let (_, layers, source) = fresh.map_or_else(read, Ok)?;
        source.unpack(workspace, &layers, configuration, unpacker)
    })?;
    if is_worth_noting {
        // A failure costs only time.
        let _ = memo.parent().map(std::fs::create_dir_all).map(|_| std::fs::write(&memo, json));
    }
    Ok(kept)
}

/// An image's id is the digest of its configuration, which has that of each layer.
fn keep(
    workspace: &Workspace,
    json: &[u8],
    fill: impl FnOnce(&mut Unpacker, &Configuration) -> Result<()>,
) -> Result<(Rootfs, Option<Digest>)> {
    let (configuration, id) = (Configuration::read(json)?, Digest::of(json));
    let rootfs = Rootfs::kept(&workspace.store, id, configuration.start(), |unpacker| fill(unpacker, &configuration))?;
    Ok((rootfs, Some(id)))
}

impl Source {
    /// Its configuration, and its layers from the lowest up.
    fn describe(&self, workspace: &Workspace) -> Result<(Vec<u8>, Vec<Part>)> {
        let mut json = match self {
            Self::Registry(registry) => registry.manifest(None)?,
            Self::Archive(archive) if archive.open("manifest.json").is_some() => {
                let saved = self.json(workspace, &Part::File("manifest.json".into()))?;
                let [saved] = <[Saved; 1]>::try_from(image::parse::<Vec<Saved>>("manifest", &saved)?)
                    .map_err(|all| image::several(&all.len().to_string()))?;
                let json = self.json(workspace, &Part::File(saved.config))?;
                return Ok((json, saved.layers.into_iter().map(Part::File).collect()));
            }
            Self::Archive(_) => self.json(workspace, &Part::File("index.json".into()))?,
        };
        for _ in 0..DEEPEST_INDEX {
            let manifest: Manifest = image::parse("manifest", &json)?;
            if let Some(config) = manifest.config {
                let json = self.json(workspace, &Part::Blob(config))?;
                return Ok((json, manifest.layers.into_iter().map(Part::Blob).collect()));
            }
            json = match (self, manifest.chosen()?) {
                (Self::Registry(registry), chosen) => registry.manifest(Some(chosen.digest()?))?,
                (_, chosen) => self.json(workspace, &Part::Blob(chosen.clone()))?,
            };
        }
        Err(Error::new(format!("its indexes are nested more than {DEEPEST_INDEX} deep")))
    }

    fn json(&self, workspace: &Workspace, part: &Part) -> Result<Vec<u8>> {
        let mut json = Vec::new();
        self.open(workspace, part, LONGEST_JSON)?.take(LONGEST_JSON).read_to_end(&mut json)?;
        if let Part::Blob(blob) = part {
            check_digest("description", Digest::of(&json), blob.digest()?)?;
        }
        Ok(json)
    }

    fn open(&self, workspace: &Workspace, part: &Part, most: u64) -> Result<Box<dyn Read + '_>> {
        match (self, part) {
            (Self::Registry(registry), Part::Blob(blob)) => {
                Ok(Box::new(registry.blob(blob.digest()?, blob.size.min(most), &workspace.staging)?))
            }
            (Self::Archive(archive), Part::Blob(blob)) => {
                archive.open(&format!("blobs/sha256/{}", blob.digest()?)).ok_or_else(not_an_image)
            }
            (Self::Archive(archive), Part::File(name)) => archive.open(name).ok_or_else(not_an_image),
            (Self::Registry(_), Part::File(_)) => Err(not_an_image()),
        }
    }

    fn unpack(
        &self,
        workspace: &Workspace,
        layers: &[Part],
        of: &Configuration,
        unpacker: &mut Unpacker,
    ) -> Result<()> {
        let digests = of.layer_digests()?;
        if digests.len() != layers.len() {
            return Err(Error::new("its manifest and its configuration disagree on its layers"));
        }
        for ((layer, stated), number) in layers.iter().zip(digests).zip(1..) {
            workspace.watcher.step(&format!("unpacking layer {number} of {}", layers.len()));
            let mut content = Hashed::new(unpacked(self.open(workspace, layer, u64::MAX)?)?.0);
            unpacker.add(&mut content).with_context(|| format!("layer {number}"))?;
            // An archive ends in blocks of zeros, and the digest covers them.
            io::copy(&mut (&mut content).take(LONGEST_JSON), &mut io::sink())?;
            check_digest(&format!("layer {number}"), content.blob().digest, stated)?;
        }
        Ok(())
    }
}
