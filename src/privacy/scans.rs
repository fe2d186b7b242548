//! Searches many files for one purpose, and remembers the answers, so that a repeat recording reads none of them.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;

use bstr::{BStr, ByteSlice};
use rayon::prelude::*;

use crate::error::{Context, Result};
use crate::model::{Blob, Digest, Entry, path};
use crate::store::{Staging, Store};
use crate::sync::locked;

/// Raise it whenever a search can find more than it did.
const RULES: &str = concat!(env!("CARGO_PKG_VERSION"), " 1");
/// A file of this size is remembered by itself. Smaller ones are remembered with their package or folder.
const ALONE: u64 = 1 << 20;
/// Less is searched again as quickly as it is looked up.
const WORTH_REMEMBERING: u64 = 32 << 10;
const COST_OF_A_FILE: u64 = 4 << 10;

#[derive(Clone, Copy)]
pub struct File<'a> {
    pub path: &'a BStr,
    pub blob: Blob,
    pub package: Option<&'a str>,
}

impl<'a> File<'a> {
    pub fn of(path: &'a [u8], entry: &'a Entry) -> Option<Self> {
        Some(Self {
            path: path.as_bstr(),
            blob: entry.held_content().filter(|blob| blob.size > 0)?,
            package: entry.package.as_deref(),
        })
    }
}

/// What is looked for.
pub struct Purpose {
    digest: Digest,
    is_stored: bool,
}

impl Purpose {
    pub fn new<P: AsRef<[u8]>>(name: &str, parts: impl IntoIterator<Item = P>) -> Self {
        Self {
            digest: Digest::of_parts([RULES.as_bytes(), name.as_bytes(), &Digest::of_parts(parts).0]),
            is_stored: true,
        }
    }

    /// Its digest would let a guess at a weak password be checked, unless this holds.
    pub fn stored_if(self, is_stored: bool) -> Self {
        Self { is_stored, ..self }
    }
}

/// For each file of a batch in which something was found: its place in the batch, and the numbers of what was found.
type Answer = Vec<(usize, Vec<usize>)>;

#[derive(Default)]
pub struct Scans(Mutex<HashMap<Digest, Answer>>);

impl Scans {
    /// The files in which `look` finds something. Its answer may depend on nothing but the purpose, path and content.
    pub fn search<'a>(
        &self,
        purpose: &Purpose,
        files: impl IntoIterator<Item = File<'a>>,
        staging: &Staging,
        look: impl Fn(File) -> Result<Vec<usize>> + Sync,
    ) -> Result<Vec<(File<'a>, Vec<usize>)>> {
        let mut batches: BTreeMap<&[u8], Vec<File>> = BTreeMap::new();
        for file in files {
            let group = file.package.map(str::as_bytes).or(path::parent(file.path).map(|dir| dir.as_bytes()));
            batches.entry(group.filter(|_| file.blob.size < ALONE).unwrap_or(file.path)).or_default().push(file);
        }
        let search = |batch: Vec<File<'a>>| {
            let answer = self.answer(purpose, &batch, staging, &look)?;
            Ok(Vec::from_iter(answer.into_iter().filter_map(|(place, found)| Some((*batch.get(place)?, found)))))
        };
        let found: Vec<_> = Vec::from_iter(batches.into_values()).into_par_iter().map(search).collect::<Result<_>>()?;
        Ok(found.concat())
    }

    fn answer(
        &self,
        purpose: &Purpose,
        batch: &[File],
        staging: &Staging,
        look: &(impl Fn(File) -> Result<Vec<usize>> + Sync),
    ) -> Result<Answer> {
        let parts = batch.iter().flat_map(|file| [file.path.as_bytes(), &file.blob.digest.0]);
        let key = Digest::of_parts(parts.chain([&purpose.digest.0[..]]));
        if let Some(known) = locked(&self.0).get(&key) {
            return Ok(known.clone());
        }
        let cost = batch.iter().fold(0u64, |sum, file| sum.saturating_add(file.blob.size + COST_OF_A_FILE));
        let folder = folder(staging.store());
        let place = (purpose.is_stored && cost >= WORTH_REMEMBERING).then(|| folder.join(key.to_string()));
        let stored = place.as_ref().and_then(|place| serde_json::from_slice(&fs::read(place).ok()?).ok());
        let answer = match stored {
            Some(answer) => answer,
            None => {
                let search = |(index, file): (usize, &File)| Ok((index, look(*file).context("cannot search a file")?));
                let mut answer: Answer = batch.par_iter().enumerate().map(search).collect::<Result<_>>()?;
                answer.retain(|(_, found)| !found.is_empty());
                if let (Some(place), Ok(text)) = (place, serde_json::to_vec(&answer)) {
                    // An answer that is lost or torn is worked out again.
                    let _ = fs::create_dir_all(&folder).and_then(|()| fs::write(place, text));
                }
                answer
            }
        };
        locked(&self.0).insert(key, answer.clone());
        Ok(answer)
    }
}

fn folder(store: &Store) -> PathBuf {
    store.cache_dir().join("searches")
}

pub fn forget_searches(store: &Store) {
    let _ = fs::remove_dir_all(folder(store));
}
