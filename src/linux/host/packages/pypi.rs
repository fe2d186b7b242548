//! Python distributions: `.dist-info`, `.egg-info` and `.egg` folders.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};

use super::index::Builder;
use super::{Database, Owner, subfolders};
use crate::error::{Error, Result};
use crate::linux::host::inquire::{self, field};
use crate::model::path::{self, as_path};

const SITE_NAMES: [&str; 2] = ["site-packages", "dist-packages"];

/// The distributions in `dir` or, for a folder of scripts, in the sites that install there.
pub fn databases(dir: &Path, names: &[String]) -> Vec<Database> {
    let sites = dir.parent().filter(|_| dir.ends_with("bin")).map(sites_of).unwrap_or_default();
    let beside = sites.iter().filter_map(|site| database(site, &subfolders(site)));
    database(dir, names).into_iter().chain(beside).collect()
}

/// The canonical sites of an installation or virtual environment.
pub fn sites_of(prefix: &Path) -> Vec<PathBuf> {
    let mut sites = Vec::new();
    for lib in ["lib", "lib64"].map(|name| prefix.join(name)) {
        for python in inquire::names(&lib).iter().filter(|name| name.starts_with("python") || name.starts_with("pypy"))
        {
            sites.extend(SITE_NAMES.iter().filter_map(|site| lib.join(python).join(site).canonicalize().ok()));
        }
    }
    sites
}

fn database(site: &Path, names: &[String]) -> Option<Database> {
    // pip renames what it is about to remove to `~NAME`, and sometimes leaves it.
    let lists = names.iter().filter(|name| !name.starts_with('~')).filter_map(|name| match name.rsplit_once('.')?.1 {
        "dist-info" => Some(site.join(name).join("RECORD")),
        "egg-info" => Some(site.join(name).join("installed-files.txt")),
        "egg" if is_site(site) => Some(site.join(name).join("EGG-INFO")),
        _ => None,
    });
    let witnesses: Vec<_> = lists.collect();
    (!witnesses.is_empty()).then(|| Database {
        kind: "pypi",
        location: site.into(),
        base: site.into(),
        witnesses,
        read,
    })
}

fn is_site(dir: &Path) -> bool {
    SITE_NAMES.iter().any(|name| dir.ends_with(name))
}

fn read(database: &Database, index: &mut Builder) -> Result<()> {
    let site = &database.base;
    let mut guesses = BTreeMap::<BString, Vec<Owner>>::new();
    for list in &database.witnesses {
        let Some(info) = list.parent() else { continue };
        let added = listed_files(site, info, list).and_then(|files| {
            match files {
                Some(files) => index.add(owner(info)?, files),
                // Elsewhere, metadata without a list is a by-product of building the author's own code.
                None if is_site(site) => {
                    let owner = owner(info)?;
                    top_level(info)?.into_iter().for_each(|name| guesses.entry(name).or_default().push(owner.clone()));
                }
                None => {}
            }
            Ok(())
        });
        index.tolerate(added);
    }
    // A namespace that several distributions share belongs to none of them.
    for (name, owners) in guesses {
        if let [owner] = &owners[..] {
            index.add(owner.clone(), [name]);
        }
    }
    Ok(())
}

fn listed_files(site: &Path, info: &Path, list: &Path) -> Result<Option<Vec<BString>>> {
    if list.ends_with("EGG-INFO") {
        return Ok(Some(vec![whole(info)]));
    }
    let Some(content) = inquire::read(list)? else { return Ok(None) };
    let mut files = vec![whole(info)];
    if !list.ends_with("RECORD") {
        files.extend(content.lines().map(|line| path::absolute(path::of(info), line)));
        return Ok(Some(files));
    }
    for row in csv::ReaderBuilder::new().has_headers(false).flexible(true).from_reader(&content[..]).byte_records() {
        let row = row.ok().filter(|row| row.len() > 1);
        let row = row.ok_or_else(|| Error::new(format!("{} is not a list of files", list.display())))?;
        // `pip install --target` moves scripts and data into the target after it has listed them.
        let moved =
            row[0].strip_prefix(b"../../").filter(|it| !it.starts_with(b"..") && site.join(as_path(it)).exists());
        files.push(moved.unwrap_or(&row[0]).into());
    }
    Ok(Some(files))
}

/// Claims a folder of the site with all that is in it.
fn whole(folder: &Path) -> BString {
    [path::name(path::of(folder)), &b"/"[..]].concat().into()
}

/// What a distribution without a list of files is taken to own.
fn top_level(info: &Path) -> Result<Vec<BString>> {
    let modules = inquire::read(&info.join("top_level.txt"))?.unwrap_or_default();
    let claims = modules.fields().flat_map(|module| [&b"/"[..], b".py"].map(|end| [module, end].concat().into()));
    Ok(claims.chain([whole(info)]).collect())
}

fn owner(info: &Path) -> Result<Owner> {
    let files = ["METADATA", "PKG-INFO", "EGG-INFO/PKG-INFO"].iter().map(|name| inquire::read(&info.join(name)));
    let metadata = files.filter_map(Result::transpose).next().transpose()?.unwrap_or_default();
    // The folder is named `NAME-VERSION`, with the hyphens of both replaced.
    let stem = info.file_stem().unwrap_or_default().to_string_lossy();
    let stated = |name, position| field(&metadata, name).or_else(|| stem.split('-').nth(position).map(String::from));
    match (stated("Name", 0), stated("Version", 1)) {
        (Some(name), Some(version)) => Ok(Owner::new("pypi", &normalise(&name), version)),
        _ => Err(Error::new(format!("{} states no version", info.display()))),
    }
}

/// As PyPI compares names.
fn normalise(name: &str) -> String {
    name.split(['-', '_', '.']).filter(|part| !part.is_empty()).collect::<Vec<_>>().join("-").to_lowercase()
}
