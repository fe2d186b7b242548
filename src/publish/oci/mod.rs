//! The recorded world as a container image, whose entry point replays it.

mod archive;
mod layer;

use std::collections::HashSet;
use std::fs::File;
use std::path::Path;

use bstr::{BStr, ByteSlice};
use serde_json::{Value, json};

use layer::{Layer, LayerWriter};

use super::target::{IMAGE_REVISION, drafts_folder};
use crate::error::{Context, Error, Result};
use crate::linux::process::startup;
use crate::linux::sandbox::image;
use crate::model::component::Key;
use crate::model::fact;
use crate::model::thin::Lack;
use crate::model::{Entry, Node, Tree, World, path};
use crate::session::Workspace;
use crate::store::{Found, write_atomically};

/// Podman and Docker without root have no higher ids.
const HIGHEST_ID: u32 = 65_534;

/// The bundle must not be thin. Returns what the author should know.
pub fn write(workspace: &Workspace, found: &Found, file: &Path) -> Result<Vec<String>> {
    let bundle = &found.bundle;
    let world = bundle.world.as_ref().ok_or_else(|| {
        Error::new(format!("{} holds measurements only, so there is nothing to run in an image", bundle.name))
            .with_hint("export it with --format csv or --format evarc")
    })?;
    let files = image::files(world);
    check(world, &files)?;
    let owner = (world.process.uid.min(HIGHEST_ID), world.process.gid.min(HIGHEST_ID));
    let drafts = drafts_folder(file)?;
    let draft = || Result::<_>::Ok(LayerWriter::new(tempfile::tempfile_in(&drafts)?, owner));

    workspace.watcher.step(&format!("writing {}", file.display()));
    let thin = drafts.path().join("thin");
    write_thin(workspace, found, world, &thin)?;
    let (of_world, of_evarc) =
        rayon::join(|| world_layer(draft()?, &files, workspace), || evarc_layer(draft()?, &thin, bundle.created));
    let layers = [of_world?, of_evarc?];
    let config = config(found, world, owner, &layers);
    write_atomically(file, |file| archive::write(file, &image_name(&bundle.name), &config, &layers))?;

    let remark = |lack: Lack| {
        format!("{} is held by digest only: mount it in the container, and name it with --with", lack.name)
    };
    Ok(bundle.lacks(&HashSet::new()).into_iter().map(remark).collect())
}

fn check(world: &World, files: &Tree) -> Result<()> {
    if !startup::is_static() {
        return Err(Error::new("this evarc needs shared libraries, so it cannot be the entry point of an image")
            .with_hint("install the static C library (libc6-dev or glibc-static), and build evarc again"));
    }
    if let Some(arch) = world.hardware.get(fact::ARCH).filter(|arch| *arch != std::env::consts::ARCH) {
        return Err(Error::new(format!("the bundle was recorded on {arch}")).with_hint("export it on such a machine"));
    }
    let is_reserved = |file: &&BStr| path::name(file).starts_with(b".wh.") || *file == image::HOME;
    files.keys().map(|file| file.as_bstr()).find(is_reserved).map_or(Ok(()), |file| {
        Err(Error::new(format!("an image cannot hold {}: the name is reserved", path::text(file)))
            .with_hint("rename the file, and record again"))
    })
}

/// Leaves out what lies in the image itself, unless a container runtime may put its own file in that place.
fn write_thin(workspace: &Workspace, found: &Found, world: &World, file: &Path) -> Result<()> {
    let (staging, mut left_out) = (&workspace.staging, found.bundle.omissible());
    for (_, entry) in world.files.iter().filter(|(file, _)| image::is_runtimes(file)) {
        entry.held_content().map(|blob| left_out.remove(&blob));
    }
    staging.leave_out(found.id, &found.bundle, left_out)?;
    staging.export(found, file)?;
    staging.leave_out(found.id, &found.bundle, HashSet::new())
}

fn world_layer(mut layer: LayerWriter, files: &Tree, workspace: &Workspace) -> Result<Layer> {
    for (place, entry) in files.iter().filter(|(place, _)| *place != "/") {
        layer.add(place, entry, &workspace.staging)?;
    }
    layer.add_devices()?;
    layer.finish()
}

fn evarc_layer(mut layer: LayerWriter, thin: &Path, mtime: i64) -> Result<Layer> {
    layer.add_bare(image::HOME.as_bytes(), &Entry::new(Node::Dir, 0o755, mtime))?;
    for (place, mode, source) in [(image::PROGRAM, 0o755, &*startup::own_executable()), (image::BUNDLE, 0o644, thin)] {
        let content = File::open(source).with_context(|| format!("cannot read {}", source.display()))?;
        let size = content.metadata()?.len();
        layer.add_file(place.as_bytes(), &Entry::new(Node::Outline(size), mode, mtime), size, content)?;
    }
    layer.finish()
}

/// The variables and the folder are for those who start another program in the image. A replay sets its own.
fn config(found: &Found, world: &World, (uid, gid): (u32, u32), layers: &[Layer]) -> Value {
    let is_passed_on = |name: &str| !name.starts_with("EVARC_") && !found.bundle.withholds(&Key::variable(name));
    let variables =
        world.process.env.iter().filter_map(|variable| variable.0.to_str().ok().zip(variable.1.to_str().ok()));
    let variables = variables.filter(|(name, _)| is_passed_on(name)).map(|(name, value)| format!("{name}={value}"));
    json!({
        "created": jiff::Timestamp::from_nanosecond(found.bundle.created.into()).unwrap_or_default().to_string(),
        "architecture": crate::formats::image::own_architecture(),
        "os": "linux",
        "config": {
            "User": format!("{uid}:{gid}"),
            "Env": variables.collect::<Vec<_>>(),
            "WorkingDir": world.process.cwd.to_str().unwrap_or("/"),
            "Entrypoint": [image::PROGRAM, "replay", image::BUNDLE],
            "Labels": {
                "org.opencontainers.image.title": found.bundle.name,
                IMAGE_REVISION: found.id.to_string(),
            },
        },
        "rootfs": {
            "type": "layers",
            "diff_ids": layers.iter().map(|layer| archive::named(layer.unpacked)).collect::<Vec<_>>(),
        },
    })
}

/// Below `localhost`, the name never stands for a stranger's image in a public registry.
fn image_name(bundle: &str) -> String {
    let lower = bundle.to_ascii_lowercase();
    let words = lower.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let name: String = words.collect::<Vec<_>>().join("-").chars().take(100).collect();
    format!("localhost/{}:latest", if name.is_empty() { "evarc" } else { name.trim_end_matches('-') })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_bundle_gets_a_name_that_docker_accepts() {
        let names = ["table2", "Table 2 (final).py", "../ü/", "数据"].map(image_name);
        let expected = ["table2", "table-2-final-py", "evarc", "evarc"].map(|name| format!("localhost/{name}:latest"));
        assert_eq!(names, expected);
    }
}
