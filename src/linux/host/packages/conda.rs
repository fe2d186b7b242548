//! The `conda-meta` folder of a conda environment.

use std::path::Path;

use serde::Deserialize;

use super::index::Builder;
use super::{Database, Owner, pypi};
use crate::error::{Error, Result};
use crate::linux::host::inquire;

#[derive(Deserialize)]
struct Record {
    name: String,
    version: String,
    #[serde(default)]
    build: String,
    #[serde(default)]
    files: Vec<String>,
}

pub fn database(prefix: &Path, subfolders: &[String]) -> Option<Database> {
    let location = prefix.join(subfolders.iter().find(|name| *name == "conda-meta")?);
    let mut witnesses: Vec<_> = inquire::names(&location).iter().map(|name| location.join(name)).collect();
    witnesses.extend(pypi::sites_of(prefix));
    Some(Database { kind: "conda", location, base: prefix.into(), witnesses, read })
}

fn read(database: &Database, index: &mut Builder) -> Result<()> {
    let listed = std::fs::read_dir(&database.location);
    listed.map_err(|error| Error::new(format!("cannot read {}: {error}", database.location.display())))?;
    for file in database.witnesses.iter().filter(|file| file.extension().is_some_and(|it| it == "json")) {
        let added = add(file, &database.base, index);
        index.tolerate(added);
    }
    Ok(())
}

fn add(file: &Path, prefix: &Path, index: &mut Builder) -> Result<()> {
    let Some(json) = inquire::read(file)? else { return Ok(()) };
    let Record { name, version, build, mut files } =
        serde_json::from_slice(&json).map_err(|error| Error::new(format!("{}: {error}", file.display())))?;
    // When pip installs another version over conda's, it removes the old metadata but leaves this record.
    let is_metadata = |file: &&String| file.ends_with(".dist-info/METADATA") || file.ends_with(".egg-info/PKG-INFO");
    if files.iter().filter(is_metadata).any(|file| !prefix.join(file).exists()) {
        files.retain(|file| !file.contains("/site-packages/"));
    }
    index.add(Owner::new("conda", &name, version).built(&build), files);
    Ok(())
}
