//! What the reviewer changes in a recorded world.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bstr::BString;

use super::workspace::now;
use crate::error::{Context, Error, Result};
use crate::linux::process::Bind;
use crate::model::judgement::Note;
use crate::model::{Entry, Node, World, path};
use crate::privacy::Secrets;
use crate::store::Staging;

/// Links in a supplied folder are followed, so a loop has to end somewhere.
const DEEPEST: usize = 64;
/// With `--network`, names are looked up as on this machine.
const RESOLVER_FILES: [&str; 2] = ["/etc/resolv.conf", "/etc/hosts"];

/// How a recorded world is to be run.
#[derive(Clone, Default)]
pub struct Changes {
    /// Take the software from this machine.
    pub host: bool,
    pub cpus: Option<usize>,
    pub env: Vec<(OsString, OsString)>,
    /// Paths of the bundle, each with the local file or folder that takes its place.
    pub with: Vec<(PathBuf, PathBuf)>,
    pub network: bool,
    /// For each run.
    pub timeout: Option<Duration>,
}

impl Changes {
    /// Files apart: one that is supplied may have the recorded content.
    pub fn alter_settings(&self) -> bool {
        self.host || self.cpus.is_some() || !self.env.is_empty()
    }
}

#[derive(Default)]
pub struct Supplied {
    pub places: Vec<BString>,
    /// Files that hold secrets, and must not be stored with the replay.
    pub secret_files: Vec<BString>,
    /// Paths that the recorded run never asked for.
    pub unknown: Vec<String>,
    /// Whether any file or folder is not as it was recorded.
    pub has_news: bool,
}

pub fn apply(world: &mut World, changes: &Changes, secrets: &Secrets, staging: &Staging) -> Result<Supplied> {
    for (name, value) in &changes.env {
        secrets.supply_variable(path::of(name), path::of(value));
        world.process.set_variable(path::of(name), path::of(value));
    }
    if let Some(count) = changes.cpus {
        let here = rustix::thread::sched_getaffinity(None)?.count() as usize;
        if !(1..=here).contains(&count) {
            return Err(
                Error::new(format!("--cpus {count} is not possible here")).with_hint(format!("evarc may use {here}"))
            );
        }
        world.hardware.insert("cpu:affinity".into(), count.to_string());
    }
    let mut supplier = Supplier { world, secrets, staging, supplied: Supplied::default(), holds_large_data: false };
    for (name, local) in &changes.with {
        let place = locate(supplier.world, path::of(name))?;
        if !supplier.world.files.contains_key(&place) {
            supplier.supplied.unknown.push(path::shown(&place, &supplier.world.project));
        }
        supplier.holds_large_data =
            path::range_below(&supplier.world.files, &place).any(|(_, entry)| entry.digest_only.is_some());
        supplier.supply(&place, local, 0).with_context(|| format!("cannot use {}", local.display()))?;
        supplier.supplied.places.push(place);
    }
    let supplied = supplier.supplied;
    world.mend_hard_links();
    secrets.unseal(world, staging)?;
    Ok(supplied)
}

pub fn resolver_files(shared: &[Bind]) -> Vec<Bind> {
    let is_shared = |file: &str| shared.iter().any(|bind| bind.target == file);
    let bind =
        |file: &str| Some(Bind { source: path::of(&Path::new(file).canonicalize().ok()?).into(), target: file.into() });
    let is_inside_shared =
        |file: &str| !is_shared(file) && shared.iter().any(|bind| path::is_within(file.as_bytes(), &bind.target));
    RESOLVER_FILES.into_iter().filter(|file| !is_inside_shared(file)).filter_map(bind).collect()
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
    supplied: Supplied,
    /// Of such a folder, only what the recorded run read is taken: the rest may be as large.
    holds_large_data: bool,
}

impl Supplier<'_> {
    /// A folder's files are laid over those that were recorded there.
    fn supply(&mut self, place: &BString, local: &Path, depth: usize) -> Result<()> {
        let old = self.world.files.get(place).cloned();
        let was_used = old.as_ref().is_some_and(|old| !matches!(old.node, Node::Outline(_) | Node::Absent));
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
        let content = if found.is_file() {
            self.staging.put_file(&file)?
        } else {
            // A pipe, as from `<(...)`, can be read only once.
            let mut writer = self.staging.writer()?;
            std::io::copy(&mut file, &mut writer)?;
            writer.finish()?
        };
        if self.secrets.supply_file(place, content, self.staging)? {
            self.supplied.secret_files.push(place.clone());
        }
        // A later date, by whole seconds, makes make and Python build it again.
        Ok(match old {
            Some(old) if old.content() == Some(content) => old,
            Some(old) if old.exists() => {
                let mtime = now().max(old.mtime.saturating_add(1_000_000_000));
                Entry { package: old.package, ..Entry::new(Node::File(content), old.mode, mtime) }
            }
            _ => Entry::new(Node::File(content), found.mode() & 0o777, now()),
        })
    }
}

/// For a name among those that `Supplied` has as unknown.
pub fn note_on_unknown(given: &str, world: &World) -> Note {
    let files = world.files.iter().filter(|(_, entry)| entry.content().is_some());
    let names = files.map(|(file, _)| path::shown(file, &world.project));
    let is_near = |name: &String| strsim::damerau_levenshtein(name, given) <= 2 || name.ends_with(&format!("/{given}"));
    let hint = names.filter(is_near).min_by_key(String::len).map(|name| format!("did you mean {name}?"));
    Note::new(format!("--with names {given}, which the recorded run did not use"), hint)
}
