//! rpm's database. It has three formats in use, so the rpm program reads it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use bstr::ByteSlice;

use super::index::Builder;
use super::{Database, Owner};
use crate::error::{Context, Error, Result};
use crate::linux::host::inquire;

/// SQLite with its log, Berkeley DB and ndb.
const FILES: [&str; 4] = ["rpmdb.sqlite", "rpmdb.sqlite-wal", "Packages", "Packages.db"];
/// Control characters separate packages and fields, since a file's name may hold a newline.
const QUERY: &str = "\x1e%{NAME}\x1f%|EPOCH?{%{EPOCH}:}:{}|%{VERSION}-%{RELEASE}[\x1f%{FILEMODES:perms}%{FILENAMES}]";

pub fn databases(root: &Path) -> Vec<Database> {
    let mut places = vec![root.join("usr/lib/sysimage/rpm"), root.join("var/lib/rpm")];
    // Debian's rpm keeps it in the home folder.
    places.extend(std::env::home_dir().map(|home| root.join(home.strip_prefix("/").unwrap_or(&home)).join(".rpmdb")));
    let database = |place: PathBuf| {
        let location = place.canonicalize().ok()?;
        // A mere query renews the empty log.
        let counts = |file: &PathBuf| file.metadata().is_ok_and(|it| it.len() > 0 || !it.is_file());
        let witnesses: Vec<_> = FILES.iter().map(|name| location.join(name)).filter(counts).collect();
        (!witnesses.is_empty()).then(|| Database { kind: "rpm", location, base: root.into(), witnesses, read })
    };
    places.into_iter().filter_map(database).collect()
}

/// The digests of an installed package's files, in hex. `None` if no database here has the package.
pub fn digests_of(name: &str) -> Option<HashSet<String>> {
    let ask = |database: &Database| {
        let mut rpm = query(database, "[%{FILEDIGESTS}\n]").ok()?;
        Some(inquire::output(rpm.args(["--", name])).ok()?.to_str_lossy().lines().map(String::from).collect())
    };
    databases("/".as_ref()).iter().find_map(ask)
}

fn query(database: &Database, format: &str) -> Result<Command> {
    if let Some(odd) = database.witnesses.iter().find(|file| !file.is_file()) {
        return Err(Error::new(format!("cannot read {}: it is not a regular file", odd.display())));
    }
    let mut rpm = Command::new("rpm");
    rpm.arg("--dbpath").arg(&database.location);
    rpm.args(["--query", "--nodigest", "--nosignature", "--queryformat", format]);
    Ok(rpm)
}

fn read(database: &Database, index: &mut Builder) -> Result<()> {
    let listing = inquire::output(query(database, QUERY)?.arg("--all"));
    let listing = listing.with_context(|| format!("cannot read {}", database.location.display()))?;
    let mut packages: Vec<_> = listing.split_str("\x1e").collect();
    packages.sort_unstable();
    for package in packages {
        let mut fields = package.split_str("\x1f");
        if let (Some(name), Some(version)) = (fields.next(), fields.next()) {
            let files = fields.filter(|file| !file.starts_with(b"d")).filter_map(|file| file.split_once_str("/"));
            index.add(Owner::new("rpm", &name.to_str_lossy(), version.to_str_lossy()), files.map(|(_mode, path)| path));
        }
    }
    Ok(())
}
