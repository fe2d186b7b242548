//! dpkg's database.

use std::collections::HashMap;
use std::path::Path;

use bstr::ByteSlice;

use super::index::Builder;
use super::{Database, Owner};
use crate::error::{Error, Result};
use crate::linux::host::inquire::{self, field};

/// By listed path: where the file goes instead, and the one package that is exempt.
type Diversions<'a> = HashMap<&'a [u8], (&'a [u8], &'a [u8])>;

struct Installed {
    name: String,
    architecture: String,
    version: String,
}

pub fn database(root: &Path) -> Option<Database> {
    let location = root.join("var/lib/dpkg");
    let witnesses = ["status", "diversions", "info"].map(|name| location.join(name)).into();
    location.exists().then(|| Database { kind: "deb", location, base: root.into(), witnesses, read })
}

fn read(database: &Database, index: &mut Builder) -> Result<()> {
    let diversions = inquire::read(&database.location.join("diversions"))?.unwrap_or_default();
    let lines: Vec<_> = diversions.lines().collect();
    let diversions: Diversions = lines.as_chunks().0.iter().map(|&[from, to, by]| (from, (to, by))).collect();

    let status_file = database.location.join("status");
    let status = inquire::read(&status_file)?.unwrap_or_default();
    let paragraphs = status.split_str("\n\n").filter(|paragraph| !paragraph.trim_ascii().is_empty());
    let parsed: Vec<_> = paragraphs.filter(|paragraph| !is_removed(paragraph)).map(parse).collect();
    if parsed.iter().any(Option::is_none) {
        index.tolerate(Err(Error::new(format!("{} has an entry without name or version", status_file.display()))));
    }

    let mut packages: Vec<_> = parsed.into_iter().flatten().collect();
    let native = packages.iter().find(|package| package.name == "dpkg").map(|dpkg| dpkg.architecture.clone());
    let is_foreign = |package: &Installed| {
        native.as_ref().is_some_and(|native| package.architecture != *native && package.architecture != "all")
    };
    // A file that several architectures share goes to the native one.
    packages.sort_by_key(is_foreign);
    for package in &packages {
        let qualified = format!("{}:{}", package.name, package.architecture);
        let owner = Owner::new("deb", if is_foreign(package) { &qualified } else { &package.name }, &package.version);
        let list = read_list(&database.location, &qualified, &package.name);
        let added = list.map(|list| index.add(owner, files(&list, &package.name, &diversions)));
        index.tolerate(added);
    }
    Ok(())
}

fn is_removed(paragraph: &[u8]) -> bool {
    field(paragraph, "Status").is_some_and(|status| status.ends_with(" not-installed"))
}

fn parse(paragraph: &[u8]) -> Option<Installed> {
    let architecture = field(paragraph, "Architecture").unwrap_or_else(|| "all".into());
    Some(Installed { name: field(paragraph, "Package")?, architecture, version: field(paragraph, "Version")? })
}

/// Like dpkg, takes a package without a list to have no files.
fn read_list(location: &Path, qualified: &str, name: &str) -> Result<Vec<u8>> {
    let read = |name| inquire::read(&location.join(format!("info/{name}.list")));
    Ok(match read(qualified)? {
        Some(list) => list,
        None => read(name)?.unwrap_or_default(),
    })
}

/// Relative to the root. Folders are left out: many packages list `/lib`, which may be a link here.
fn files<'a>(list: &'a [u8], package: &str, diversions: &Diversions<'a>) -> Vec<&'a [u8]> {
    let mut lines = list.lines().peekable();
    let mut files = Vec::new();
    while let Some(line) = lines.next() {
        let is_folder = lines.peek().and_then(|next| next.strip_prefix(line)).is_some_and(|it| it.starts_with(b"/"));
        let place = match diversions.get(line) {
            Some(&(to, by)) if by != package.as_bytes() => to,
            _ => line,
        };
        files.extend(place.strip_prefix(b"/").filter(|_| !is_folder));
    }
    files
}
