//! Alpine's database.

use std::path::Path;

use bstr::{BString, ByteSlice};

use super::index::Builder;
use super::{Database, Owner};
use crate::error::Result;
use crate::linux::host::inquire;
use crate::model::path;

pub fn database(root: &Path) -> Option<Database> {
    let location = ["lib/apk/db/installed", "usr/lib/apk/db/installed"]
        .map(|it| root.join(it))
        .into_iter()
        .find(|it| it.exists())?;
    Some(Database { kind: "apk", witnesses: vec![location.clone()], location, base: root.into(), read })
}

/// A package has a paragraph, in which each folder is followed by its files.
fn read(database: &Database, index: &mut Builder) -> Result<()> {
    for paragraph in inquire::read(&database.location)?.unwrap_or_default().split_str("\n\n") {
        let (mut name, mut version, mut folder, mut files) = (None, None, &b"."[..], Vec::<BString>::new());
        for (key, value) in paragraph.lines().filter_map(|line| line.split_once_str(":")) {
            match key {
                b"P" => name = Some(path::text(value)),
                b"V" => version = Some(path::text(value)),
                b"F" => folder = value,
                b"R" => files.push(path::join(folder, value)),
                _ => {}
            }
        }
        if let Some((name, version)) = name.zip(version) {
            index.add(Owner::new("apk", &name, version), files);
        }
    }
    Ok(())
}
