//! Packages that are installed into a folder of their own, whose path has their name and version.

use std::path::Path;

use super::Owner;
use crate::linux::host::inquire;

/// What a prefix on the search path holds of software. Beside these may lie the user's data.
const OF_SOFTWARE: [&str; 7] = ["bin", "etc", "include", "lib", "lib64", "libexec", "share"];

/// `programs` are the folders of the search path.
pub fn owner(dir: &Path, subfolders: &[String], programs: &[&Path]) -> Option<Owner> {
    let (own, above) = (name(dir)?, dir.parent()?);
    let has = |wanted: &str| subfolders.iter().any(|name| name == wanted);
    if let Some(kind) = ["nix", "gnu"].into_iter().find(|top| above.ends_with(format!("{top}/store"))) {
        let (name, version) = split(own.split_once('-')?.1);
        Some(Owner::new(if kind == "gnu" { "guix" } else { kind }, name, version).built(own.get(..7)?))
    } else if has(".spack") {
        let (whole, hash) = own.rsplit_once('-')?;
        let (name, version) = split(whole);
        Some(Owner::new("spack", name, version).built(hash.get(..7)?))
    } else if has("easybuild") && inquire::names(dir.join("easybuild")).iter().any(|name| name.ends_with(".eb")) {
        Some(Owner::new("easybuild", name(above)?, own))
    } else if above.parent()?.ends_with("packages") && has("src") {
        let project: toml::Table = toml::from_slice(&inquire::read(&dir.join("Project.toml")).ok()??).ok()?;
        project.get("uuid")?;
        Some(Owner::new("julia", project.get("name")?.as_str()?, project.get("version")?.as_str()?))
    } else {
        of_module(above, programs).filter(|_| OF_SOFTWARE.contains(&own))
    }
}

/// As `/sw/proj/9.4` or `/apps/proj-9.4`, which a site's modules put on the search path.
fn of_module(prefix: &Path, programs: &[&Path]) -> Option<Owner> {
    let is_managed = ["conda-meta", "pyvenv.cfg", ".spack", "easybuild"].iter().any(|mark| prefix.join(mark).exists());
    let is_stored = prefix.parent().is_some_and(|above| above.ends_with("store"));
    if is_managed || is_stored || !programs.contains(&prefix.join("bin").as_path()) {
        return None;
    }
    let own = name(prefix)?;
    let is_version = own.trim_start_matches('v').starts_with(|first: char| first.is_ascii_digit());
    let (name, version) = if is_version { (name(prefix.parent()?)?, own) } else { split(own) };
    (!version.is_empty()).then(|| Owner::new("module", name, version))
}

fn name(dir: &Path) -> Option<&str> {
    dir.file_name()?.to_str()
}

/// The version begins after the first hyphen that a digit follows.
fn split(whole: &str) -> (&str, &str) {
    let start =
        whole.match_indices('-').find(|(at, _)| whole[at + 1..].starts_with(|next: char| next.is_ascii_digit()));
    start.map_or((whole, ""), |(at, _)| (&whole[..at], &whole[at + 1..]))
}
