//! Packages that have no list of files and own one whole folder: R's and npm's.

use std::path::Path;

use bstr::BString;

use super::Owner;
use crate::error::{Error, Result};
use crate::linux::host::inquire::{self, field};
use crate::model::path::{self, as_path};
use crate::text::after_byte_order_mark;

pub fn owner(dir: &Path, subfolders: &[String]) -> Result<Option<Owner>> {
    match npm_name(dir) {
        Some(name) => npm(dir, name),
        // Installing makes `Meta`; a package's source has only the description.
        None if subfolders.iter().any(|name| name == "Meta") => cran(dir),
        None => Ok(None),
    }
}

/// A path in the package that a link in `node_modules` leads to, as pnpm's and those in `.bin` do.
pub fn npm_link_target(link: &[u8]) -> Option<BString> {
    let is_installed = |path: &[u8]| path::has_component(path, &["node_modules"]);
    let target = is_installed(link).then(|| as_path(link).canonicalize().ok())??;
    let target = if target.is_dir() { target.join("package.json") } else { target };
    Some(path::of(&target).into()).filter(|target: &BString| is_installed(target))
}

fn cran(dir: &Path) -> Result<Option<Owner>> {
    let file = dir.join("DESCRIPTION");
    let Some(description) = inquire::read(&file)? else { return Ok(None) };
    match (field(&description, "Package"), field(&description, "Version")) {
        (Some(name), Some(version)) => Ok(Some(Owner::new("cran", &name, version))),
        _ if dir.join("Meta/package.rds").exists() => {
            Err(Error::new(format!("{} states no name or version", file.display())))
        }
        _ => Ok(None),
    }
}

/// `NAME` or `@SCOPE/NAME`, if that is what follows the last `node_modules`.
fn npm_name(dir: &Path) -> Option<&str> {
    let parent = dir.parent()?;
    let is_scoped = path::name(path::of(parent)).starts_with(b"@");
    let modules = if is_scoped { parent.parent()? } else { parent };
    let name = dir.strip_prefix(modules).ok()?.to_str()?;
    (modules.ends_with("node_modules") && !name.starts_with('.')).then_some(name)
}

fn npm(dir: &Path, folder_name: &str) -> Result<Option<Owner>> {
    let file = dir.join("package.json");
    let Some(json) = inquire::read(&file)? else { return Ok(None) };
    let json = after_byte_order_mark(&json);
    let manifest: serde_json::Value =
        serde_json::from_slice(json).map_err(|error| Error::new(format!("{}: {error}", file.display())))?;
    let name = manifest["name"].as_str().unwrap_or(folder_name);
    Ok(manifest["version"].as_str().map(|version| Owner::new("npm", name, version)))
}
