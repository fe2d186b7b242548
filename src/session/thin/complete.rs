//! Finds the content that a world lacks. A file of this machine is used only if it has the recorded digest.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use bstr::BString;
use rayon::prelude::*;

use super::places::Places;
use super::refusal::refusal;
use crate::error::{Context, Error, Result};
use crate::model::{Blob, Entry, World, path};
use crate::session::Workspace;
use crate::session::supply::locate;
use crate::store::{Staging, open_of_size};

/// Paths of the bundle, each with the local file or folder where it is.
pub type Whereabouts = [(PathBuf, PathBuf)];

struct Wanted<'a> {
    file: &'a BString,
    blob: Blob,
    /// It stays where it is found. Other files go into the store.
    is_digest_only: bool,
}

/// Makes the content of the needed files readable, or says all that has to be installed or supplied.
pub fn complete(
    workspace: &Workspace,
    world: &World,
    with: &Whereabouts,
    is_needed: impl Fn(&Entry) -> bool,
) -> Result<()> {
    let staging = &workspace.staging;
    let mut wanted = Vec::new();
    for (file, entry) in world.files.iter().filter(|(_, entry)| is_needed(entry)) {
        let (Some(blob), is_digest_only) = (entry.content(), entry.digest_only.is_some()) else { continue };
        let it = Wanted { file, blob, is_digest_only };
        if (is_digest_only || staging.is_left_out(blob)) && !it.is_at_hand(staging)? {
            wanted.push(it);
        }
    }
    if wanted.is_empty() {
        return Ok(());
    }
    workspace.watcher.step("looking for the files that the bundle lacks");
    let (given, places) = (located(world, with)?, Places::here());
    let search = |wanted: &Wanted| {
        let given = given_places(wanted.file, &given).next();
        if let Some(local) = &given
            && !wanted.take(local, staging)?
            && wanted.is_digest_only
        {
            return Err(wanted.is_not(local, world));
        }
        wanted.search(&places, staging)
    };
    wanted.par_iter().try_for_each(search)?;

    let mut absent = HashSet::new();
    for wanted in &wanted {
        if !wanted.is_at_hand(staging)? && !staging.holds(wanted.blob)? {
            absent.insert(wanted.blob);
            given_places(wanted.file, &given).next().map_or(Ok(()), |local| Err(wanted.is_not(&local, world)))?;
        }
    }
    match world.lacks(|entry, blob| is_needed(entry) && absent.contains(&blob)) {
        lacks if lacks.is_empty() => Ok(()),
        lacks => Err(refusal(&lacks)),
    }
}

/// Where two worlds hold other content at one path by digest only, each `--with` for it may name either version.
pub fn find_both_versions(workspace: &Workspace, [a, b]: [&World; 2], with: &Whereabouts) -> Result<()> {
    let (staging, given, places) = (&workspace.staging, located(a, with)?, Places::here());
    for file in a.files.keys() {
        let version = |world: &World| {
            let blob = world.files.get(file).filter(|entry| entry.digest_only.is_some())?.content()?;
            Some(Wanted { file, blob, is_digest_only: true })
        };
        let Some((one, other)) = version(a).zip(version(b)).filter(|(one, other)| one.blob != other.blob) else {
            continue;
        };
        let name = path::shown(file, &a.project);
        let refused = |text: String| {
            let facts = [&one, &other].map(|it| format!("{} bytes with SHA-256 {}", it.blob.size, it.blob.digest));
            Error::new(text).with_hint(format!("give --with once for each of its versions: {}", facts.join(", and ")))
        };
        for local in given_places(file, &given) {
            if !one.take(&local, staging)? && !other.take(&local, staging)? {
                return Err(refused(format!("{} is neither of the two versions of {name}", local.display())));
            }
        }
        for (wanted, whose) in [(&one, "first"), (&other, "second")] {
            wanted.search(&places, staging)?;
            if !wanted.is_at_hand(staging)? && !staging.holds(wanted.blob)? {
                return Err(refused(format!("this machine does not have the {whose} bundle's version of {name}")));
            }
        }
    }
    Ok(())
}

fn located<'w>(world: &World, with: &'w Whereabouts) -> Result<Vec<(BString, &'w Path)>> {
    with.iter().map(|(name, local)| Ok((locate(world, path::of(name))?, &**local))).collect()
}

/// The last `--with` comes first. A folder need not hold every file.
fn given_places(file: &[u8], given: &[(BString, &Path)]) -> impl Iterator<Item = PathBuf> {
    given.iter().rev().filter_map(move |(place, local)| match path::below(file, place)? {
        rest if rest.is_empty() => Some(local.to_path_buf()),
        rest => Some(local.join(path::as_path(rest))).filter(|local| local.exists()),
    })
}

impl Wanted<'_> {
    fn is_at_hand(&self, staging: &Staging) -> Result<bool> {
        if self.is_digest_only { Ok(staging.borrowed(self.blob).is_some()) } else { staging.holds(self.blob) }
    }

    fn search(&self, places: &Places, staging: &Staging) -> Result<()> {
        if self.is_at_hand(staging)? || self.take(path::as_path(self.file), staging)? {
            return Ok(());
        }
        for place in places.others_for(self.file) {
            if self.take(&place, staging)? {
                break;
            }
        }
        Ok(())
    }

    /// Whether the file at `place` is the wanted one.
    fn take(&self, place: &Path, staging: &Staging) -> Result<bool> {
        let Some((file, real)) = open_of_size(place, self.blob.size) else { return Ok(false) };
        if staging.borrowed(self.blob).is_some_and(|(_, known)| known == real) && self.is_digest_only {
            return Ok(true);
        }
        let found = if self.is_digest_only { staging.borrow_file(&file, &real) } else { staging.put_file(&file) };
        Ok(found.with_context(|| format!("cannot read {}", place.display()))? == self.blob)
    }

    fn is_not(&self, local: &Path, world: &World) -> Error {
        let name = path::shown(self.file, &world.project);
        let cause = match local.metadata() {
            Err(error) => error.to_string(),
            Ok(found) if !found.is_file() => "it is not a regular file".into(),
            Ok(found) if found.len() != self.blob.size => format!("it has {} bytes", found.len()),
            Ok(_) if open_of_size(local, self.blob.size).is_none() => "it cannot be read".into(),
            Ok(_) => "its digest differs".into(),
        };
        Error::new(format!("{} is not the recorded {}: {cause}", local.display(), name.escape_debug())).with_hint(
            format!("--with must name the file of {} bytes whose SHA-256 is {}", self.blob.size, self.blob.digest),
        )
    }
}
