//! Finds the downloads that a thin bundle lacks.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::complete::Whereabouts;
use super::places::Places;
use super::refusal::refusal;
use crate::error::Result;
use crate::model::{Blob, Bundle, path};
use crate::session::Workspace;
use crate::store::open_of_size;

/// Whether this `--with` says where downloads are. It changes nothing in the world.
pub fn names_downloads(name: &Path) -> bool {
    ["http:", "https:"].iter().any(|scheme| path::of(name).starts_with(scheme.as_bytes()))
}

/// Looks where the run wrote each, in the working folder, and in the files and folders that are given.
pub fn complete_downloads(workspace: &Workspace, bundle: &Bundle, with: &Whereabouts) -> Result<()> {
    let (staging, Some(world)) = (&workspace.staging, &bundle.world) else { return Ok(()) };
    let given =
        Vec::from_iter(with.iter().filter(|(name, _)| names_downloads(name)).flat_map(|(_, local)| within(local)));
    let (places, mut absent) = (Places::here(), HashSet::<Blob>::new());
    for (exchange, blob) in world.http.iter().flat_map(|traffic| traffic.downloads()) {
        if !staging.is_left_out(blob) || staging.holds(blob)? {
            continue;
        }
        let outputs = bundle.runs.iter().flat_map(|run| &run.outputs);
        let written = outputs.filter(|(_, entry)| entry.content() == Some(blob)).map(|(file, _)| file.clone());
        let named = path::join(
            &world.project,
            exchange.request.url.split('?').next().unwrap_or_default().rsplit('/').next().unwrap_or_default(),
        );
        let near = written
            .chain([named])
            .flat_map(|file| [vec![path::as_path(&file).to_owned()], places.others_for(&file)].concat());
        let mut files = given.iter().cloned().chain(near).filter_map(|place| open_of_size(&place, blob.size));
        if !files.any(|(file, _)| staging.put_file(&file).is_ok_and(|found| found == blob)) {
            absent.insert(blob);
        }
    }
    let lacks = world.lacking_downloads(&absent);
    if lacks.is_empty() { Ok(()) } else { Err(refusal(&lacks)) }
}

fn within(place: &Path) -> Vec<PathBuf> {
    place.read_dir().map_or_else(|_| vec![place.to_owned()], |names| names.flatten().map(|name| name.path()).collect())
}
