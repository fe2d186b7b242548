//! From what the user typed to a bundle: a file, a name, an id prefix or `latest`.

use std::ffi::OsStr;
use std::path::Path;

use super::bundle_file::split_choice;
use super::digest_cache::{FileKey, Meaning};
use super::reader::missing;
use super::{Logged, Staging, Store, archive, rows};
use crate::error::{Context, Error, Result};
use crate::model::manifest::Manifest;
use crate::model::{Blob, Bundle, Digest, Kind};

const SHORTEST_PREFIX: usize = 4;

/// A bundle with its id.
#[derive(Clone, Debug)]
pub struct Found {
    pub id: Digest,
    pub bundle: Bundle,
}

pub(super) enum Source<'a> {
    File(&'a Path),
    Kept(Digest),
}

impl Store {
    /// The id of a kept bundle, even a damaged one. A name is tried before an id prefix.
    pub(crate) fn find(&self, text: &str) -> Result<Digest> {
        self.look_up(text)?.map_or_else(|| Err(self.not_found(text, &self.log()?)), Ok)
    }

    fn look_up(&self, text: &str) -> Result<Option<Digest>> {
        self.index.refresh()?;
        let named =
            self.index.read(|db| if text == "latest" { rows::latest(db) } else { rows::latest_named(db, text) })?;
        let may_be_id = text.len() >= SHORTEST_PREFIX && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        // No name may stand in for a whole id.
        let matches = match named.filter(|_| Digest::from_hex(text).is_none()) {
            Some(named) => vec![named],
            None if may_be_id => self.index.read(|db| rows::with_id_prefix(db, &text.to_ascii_lowercase()))?,
            None => Vec::new(),
        };
        match matches.as_slice() {
            [] => Ok(None),
            [only] => Ok(Some(only.id)),
            several => {
                let some: Vec<_> =
                    several.iter().take(5).map(|one| format!("{:.16} ({:?})", one.id, one.name)).collect();
                Err(Error::new(format!("`{text}` is ambiguous: it begins the ids of {} bundles", several.len()))
                    .with_hint(format!("give more of the id: {}", some.join(", "))))
            }
        }
    }

    fn not_found(&self, text: &str, log: &[Logged]) -> Error {
        let names = log.iter().filter(|logged| logged.kind != Kind::Replay).map(|logged| logged.name.as_str());
        if names.clone().next().is_none() && text == "latest" {
            return Error::new(format!(
                "there is no `latest` bundle: the store {} has no record or import",
                self.root().display()
            ))
            .with_hint("make one with `evarc record -- COMMAND` or `evarc import FILE`");
        }
        let nearest = names.chain(["latest"]).map(|name| (strsim::damerau_levenshtein(text, name), name)).min();
        let hint = match nearest {
            _ if Path::new(&format!("{text}.evarc")).is_file() => {
                format!("did you mean the file `{}.evarc`?", text.escape_debug())
            }
            Some((distance, name)) if distance <= text.len().div_ceil(3) => {
                format!("did you mean `{}`?", name.escape_debug())
            }
            _ => format!("`evarc log` lists the bundles; an id needs at least {SHORTEST_PREFIX} digits"),
        };
        Error::new(format!("no file, bundle name or id matches `{}`", text.escape_debug())).with_hint(hint)
    }

    /// A bundle is often named after its program or folder, so a file wins only if it looks like a bundle.
    pub(super) fn source<'a>(&self, what: &'a OsStr) -> Result<Source<'a>> {
        let path = Path::new(what);
        let is_path =
            what.as_encoded_bytes().contains(&b'/') || path.extension().is_some_and(|extension| extension == "evarc");
        if archive::looks_like_bundle(path) || is_path && path.exists() && !path.is_dir() {
            return Ok(Source::File(path));
        }
        let text = what.to_string_lossy();
        if text.to_ascii_lowercase().starts_with("s3://") {
            return Err(Error::new("an s3:// address is a remote, and a bundle is needed here")
                .with_hint("`evarc pull REMOTE BUNDLE` fetches one, and `evarc push BUNDLE REMOTE` sends one"));
        }
        if is_path || split_choice(path).0.is_file() {
            return Ok(self.look_up(&text).ok().flatten().map_or(Source::File(path), Source::Kept));
        }
        self.find(&text).map(Source::Kept)
    }
}

impl Staging {
    /// A file is verified in full and its objects are staged; nothing is kept before `keep`.
    pub fn resolve(&self, what: &OsStr) -> Result<Found> {
        match self.store().source(what)? {
            Source::File(path) => {
                self.resolve_file(path).with_context(|| format!("cannot read the bundle {}", path.display()))
            }
            Source::Kept(id) => self.load(id).with_context(|| format!("cannot load bundle {}", id.short())),
        }
    }

    pub fn load(&self, id: Digest) -> Result<Found> {
        let bundle = self.manifest(id)?.1.assemble(&mut |part| self.read(part))?;
        let left_out = self.still_left_out(id)?;
        self.state().left_out.entry(id).or_insert(left_out);
        Ok(Found { id, bundle })
    }

    pub fn manifest(&self, id: Digest) -> Result<(Blob, Manifest)> {
        let blob = self.search(id)?.ok_or_else(|| missing(id))?.blob();
        Manifest::check_size(blob.size)?;
        Ok((blob, Manifest::decode(&self.read(blob)?)?))
    }

    /// All that the bundle consists of: the manifest, its parts and the content.
    pub fn objects(&self, found: &Found) -> Result<Vec<Blob>> {
        let (head, manifest) = self.manifest(found.id)?;
        Ok([vec![head], manifest.parts(), found.bundle.blobs()].concat())
    }

    fn resolve_file(&self, path: &Path) -> Result<Found> {
        let file = self.open_bundle_file(path)?;
        let key = FileKey::of(&file.metadata()?, Meaning::BundleId);
        if let Some(found) = self.recall(key)?.and_then(|head| self.load_if_whole(head.digest)) {
            self.state().unread_files.insert(found.id, file);
            return Ok(found);
        }
        let found = self.stage_file(&file)?;
        // The cache would not tell what a thin file lacks.
        if let Some(key) = key.filter(|_| self.left_out(found.id).is_empty())
            && FileKey::of(&file.metadata()?, Meaning::BundleId) == Some(key)
        {
            if self.store().has(found.id)? {
                self.store().index.lock()?.run(|db| rows::insert_file(db, &key, found.id))?;
            } else {
                self.state().hashed.push((key, found.id));
            }
        }
        Ok(found)
    }

    fn load_if_whole(&self, id: Digest) -> Option<Found> {
        let found = self.load(id).ok()?;
        found.bundle.blobs().into_iter().all(|blob| self.has(blob).unwrap_or(false)).then_some(found)
    }
}
