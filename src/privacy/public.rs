//! What a bundle holds in the clear: revealed components while recording, the recorded world at replay.
//!
//! A value that occurs there is not masked anywhere. A replay, which does not know it as a secret, could not
//! print the same.

use std::collections::HashSet;

use bstr::{BString, ByteSlice};
use rayon::prelude::*;

use super::content::{self, Piece, Reach};
use super::edit::Editor;
use super::mask::{Inputs, MARK, Masker};
use super::vault::{Secret, Vault, command_line};
use crate::error::Result;
use crate::model::Blob;
use crate::store::Staging;

#[derive(Default)]
pub struct Public {
    texts: Vec<Vec<u8>>,
    /// Revealed arguments: the command line up to the end of each, and its own length.
    arguments: Vec<(Vec<u8>, usize)>,
    blobs: HashSet<Blob>,
    in_blobs: HashSet<Vec<u8>>,
    /// The numbers of secrets and of blobs at the last search.
    searched: (usize, usize),
}

impl Public {
    pub fn add_text(&mut self, text: &[u8]) {
        self.texts.push(text.to_vec());
    }

    pub fn add_argument(&mut self, args: &[BString], index: usize) {
        self.arguments.push((command_line(&args[..=index]), args[index].len() + 1));
    }

    pub fn add_blobs(&mut self, blobs: impl IntoIterator<Item = Blob>) {
        self.blobs.extend(blobs);
    }

    pub fn has(&self, blob: Blob) -> bool {
        self.blobs.contains(&blob)
    }

    /// Looks for the vault's values in the blobs, unless neither has changed.
    pub fn search(&mut self, vault: &Vault, staging: &Staging) -> Result<()> {
        let now = (vault.secrets.len(), self.blobs.len());
        if now.0 > 0 && now.1 > 0 && std::mem::replace(&mut self.searched, now) != now {
            let finder = Finder::new(vault)?;
            let search = |blob: &Blob| {
                let mut values = HashSet::new();
                // Content that a thin bundle lacks makes nothing public.
                if let Ok(input) = staging.open(*blob) {
                    let _ =
                        content::read(input, Reach::All, |piece: &Piece| values.extend(finder.values(piece.bytes, 0)));
                }
                values
            };
            self.in_blobs = self.blobs.par_iter().flat_map_iter(search).collect();
        }
        Ok(())
    }

    /// The vault's values that are public, as far as the blobs have been searched.
    pub fn values(&self, vault: &Vault) -> HashSet<Vec<u8>> {
        let mut values = self.in_blobs.clone();
        if !(self.texts.is_empty() && self.arguments.is_empty())
            && let Ok(finder) = Finder::new(vault)
        {
            values.extend(self.texts.iter().flat_map(|text| finder.values(text, 0)));
            values.extend(self.arguments.iter().flat_map(|(line, own)| finder.values(line, line.len() - own)));
        }
        values
    }
}

/// Masks with each secret's index as its label, and so tells which secrets a text holds.
struct Finder<'a> {
    secrets: &'a [Secret],
    masker: Masker,
}

impl<'a> Finder<'a> {
    fn new(vault: &'a Vault) -> Result<Self> {
        let number = |(index, secret): (usize, &Secret)| Secret { label: index.to_string(), ..secret.clone() };
        let numbered: Vec<_> = vault.secrets.iter().enumerate().map(number).collect();
        Ok(Self { secrets: &vault.secrets, masker: Masker::new(&numbered)? })
    }

    /// Those that stand in `text` as they are, from `start` on. A line that two keys share is not enough.
    fn values(&self, text: &[u8], start: usize) -> Vec<Vec<u8>> {
        let edits = Inputs(&self.masker).edits(text).into_iter().filter(|edit| edit.range.start >= start);
        let secret = |mark: &[u8]| self.secrets.get(MARK.captures(mark)?[1].to_str().ok()?.parse::<usize>().ok()?);
        let found = edits.filter_map(|edit| secret(&edit.replacement).filter(|found| found.value == text[edit.range]));
        found.map(|secret| secret.value.clone()).collect()
    }
}
