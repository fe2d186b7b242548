//! Puts local files in the place of a world's.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::BString;

use super::workspace::now;
use crate::error::{Context, Error, Result};
use crate::linux::host::settings;
use crate::model::component::Key;
use crate::model::notice::Notice;
use crate::model::{Edit, Entry, Node, World, path};
use crate::privacy::Secrets;
use crate::store::Staging;

/// Links in a supplied folder are followed, so a loop has to end somewhere.
const DEEPEST: usize = 64;

#[derive(Default)]
pub struct Supplied {
    pub given: Vec<Given>,
    /// Files that hold secrets, and must not be stored with the replay.
    pub secret_files: Vec<BString>,
    /// Whether any file or folder is not as it was recorded.
    pub has_news: bool,
}

/// A place that was supplied, with the files at or below it that were.
pub struct Given {
    pub place: BString,
    pub files: Vec<BString>,
}

pub fn supply(
    world: &mut World,
    name: &Path,
    local: &Path,
    secrets: &Secrets,
    staging: &Staging,
    supplied: &mut Supplied,
) -> Result<()> {
    let place = locate(world, path::of(name))?;
    let holds_large_data = path::range_below(&world.files, &place).any(|(_, entry)| entry.digest_only.is_some());
    let mut supplier = Supplier { world, secrets, staging, supplied, holds_large_data, files: Vec::new() };
    supplier.supply(&place, local, 0).with_context(|| format!("cannot use {}", local.display()))?;
    let files = supplier.files;
    supplied.given.push(Given { place, files });
    Ok(())
}

/// The files without which a new time zone or locale would silently be UTC or C, as far as the world lacks them.
/// Also returns the variables for which this machine has none either.
pub fn for_settings(variables: &[(OsString, OsString)], world: &World) -> (Vec<Edit>, Vec<Key>) {
    let (mut edits, mut lacking) = (Vec::new(), Vec::new());
    for (name, value) in
        variables.iter().filter(|(name, value)| world.process.variable(path::of(name)) != Some(path::of(value)))
    {
        let Some(places) = settings::files_for(path::of(name), path::of(value)) else { continue };
        let is_held = |place: &PathBuf| {
            let place = world.resolve(path::of(place)).unwrap_or_default();
            let below = path::range_below(&world.files, &place).map(|(_, entry)| entry);
            below.chain(world.files.get(&place)).any(|entry| entry.content().is_some())
        };
        match places.iter().find(|place| place.exists()) {
            _ if places.iter().any(is_held) => {}
            Some(place) => edits.push(Edit::Supply { name: place.clone(), local: place.clone() }),
            None => lacking.push(Key::variable(name)),
        }
    }
    (edits, lacking)
}

/// A relative name is the project's, as in a component's name; failing that, the command's own.
pub fn locate(world: &World, name: &[u8]) -> Result<BString> {
    let names = [name, name.strip_prefix(b"file:").unwrap_or(name)];
    let bases = [&world.project, &world.process.cwd];
    let resolve = |base: &BString, name: &[u8]| {
        world.resolve(&if name.starts_with(b"/") { name.into() } else { path::join(base, name) })
    };
    let mut readings = bases.iter().flat_map(|base| names.iter().filter_map(|name| resolve(base, name)));
    let place = readings.find(|place| world.files.contains_key(place)).or_else(|| resolve(&world.project, names[1]));
    match place {
        Some(place) if !path::is_kernel(&place) && place != "/" => Ok(place),
        _ => Err(Error::new(format!("--with cannot replace {}", path::text(name)))
            .with_hint("name a file or folder of the bundle, as `evarc show --all` lists them")),
    }
}

struct Supplier<'a> {
    world: &'a mut World,
    secrets: &'a Secrets,
    staging: &'a Staging,
    supplied: &'a mut Supplied,
    /// Of such a folder, only what the recorded run read is taken: the rest may be as large.
    holds_large_data: bool,
    files: Vec<BString>,
}

impl Supplier<'_> {
    /// A folder's files are laid over those that were recorded there.
    fn supply(&mut self, place: &BString, local: &Path, depth: usize) -> Result<()> {
        let old = self.world.files.get(place).cloned();
        let was_used = old.as_ref().is_some_and(|old| !matches!(old.node, Node::Outline(_) | Node::Absent));
        self.files.extend((!local.is_dir()).then(|| place.clone()));
        // What is held by digest only has been verified where it lies.
        if old.as_ref().is_some_and(|old| old.digest_only.is_some()) || self.holds_large_data && !was_used {
            return Ok(());
        }
        let found = std::fs::metadata(local)?;
        if !found.is_dir() {
            if old.as_ref().is_some_and(Entry::is_dir) {
                return Err(Error::new(format!("it is a file, but {} is a folder", path::text(place))));
            }
            let entry = self.file(place, local, &found, old.clone())?;
            self.supplied.has_news |= old.as_ref() != Some(&entry);
            self.world.put(place, entry);
            return Ok(());
        }
        if depth > DEEPEST {
            return Err(Error::new(format!("it is deeper than {DEEPEST} folders, or its links form a loop")));
        }
        if !old.is_some_and(|old| old.is_dir()) {
            self.world.put(place, Entry::new(Node::Dir, 0o755, now()));
            self.supplied.has_news = true;
        }
        for name in std::fs::read_dir(local)? {
            let name = name?;
            if name.path().is_dir() || name.path().is_file() {
                self.supply(&path::join(place, path::of(&name.file_name())), &name.path(), depth + 1)?;
            }
        }
        Ok(())
    }

    fn file(&mut self, place: &BString, local: &Path, found: &std::fs::Metadata, old: Option<Entry>) -> Result<Entry> {
        let mut file = File::open(local)?;
        let node = if found.is_file() {
            self.staging.put_node(&file)?
        } else {
            // A pipe, as from `<(...)`, can be read only once.
            let mut writer = self.staging.writer()?;
            std::io::copy(&mut file, &mut writer)?;
            Node::File(writer.finish()?)
        };
        let new = Entry::new(node, found.mode() & 0o777, now());
        if let Some(content) = new.content()
            && self.secrets.supply_file(place, content, self.staging)?
        {
            self.supplied.secret_files.push(place.clone());
        }
        // A later date, by whole seconds, makes make and Python build it again.
        Ok(match old {
            Some(old) if old.node == new.node => old,
            Some(old) if old.exists() => {
                let mtime = now().max(old.mtime.saturating_add(1_000_000_000));
                Entry { package: old.package, ..Entry::new(new.node, old.mode, mtime) }
            }
            _ => new,
        })
    }
}

pub fn notice_of_unread(given: &str, world: &World) -> Notice {
    let files = world.files.iter().filter(|(_, entry)| entry.content().is_some());
    let names = files.map(|(file, _)| path::shown(file, &world.project));
    let is_near = |name: &String| {
        (1..=2).contains(&strsim::damerau_levenshtein(name, given)) || name.ends_with(&format!("/{given}"))
    };
    Notice::UnusedFile { given: given.into(), nearest: names.filter(is_near).min_by_key(String::len) }
}
