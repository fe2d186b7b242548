//! Searches and masks the files that a run read.

use std::collections::{BTreeMap, HashSet};
use std::io::Read;

use bstr::{BString, ByteSlice};
use rayon::prelude::*;

use super::content::{self, Form, Piece, Reach};
use super::edit::Editor;
use super::find::{self, Source};
use super::mask::{Inputs, Masker, SameLength};
use super::scans::{File, Purpose};
use super::vault::{Place, Secret};
use super::{Secrets, files, random};
use crate::error::Result;
use crate::model::layer::is_software;
use crate::model::{Blob, Entry, Node, Tree, path};
use crate::store::Staging;

/// A name that has more different values than this in one file is a column of data.
const MOST_VALUES_OF_A_NAME: usize = 50;

/// A package's files are the same for everyone, but for those in /etc, which get edited.
pub fn is_searched(file: &[u8], entry: &Entry) -> bool {
    entry.package.is_none() || path::is_within(file, "/etc")
}

#[derive(Default)]
pub struct Found {
    pub secrets: Vec<Secret>,
    /// What looks like a token in binary content.
    pub suspects: Vec<Vec<u8>>,
}

/// The new secrets in some content. Their labels begin with `origin`.
pub fn search(input: impl Read, origin: &str, source: Source, reach: Reach) -> Result<Found> {
    let (mut found, mut by_name) = (Found::default(), BTreeMap::<String, Vec<Secret>>::new());
    content::read(input, reach, |Piece { bytes, is_text, is_packed }| {
        // Marks cannot go into an archive, so a weak guess would cost the whole of it.
        let source = if !is_text {
            Source::Binary
        } else if *is_packed {
            Source::Library
        } else {
            source
        };
        for finding in find::find(bytes, source) {
            let secret = Secret::at(&format!("{origin}.{}", finding.name), bytes, finding.range);
            if !is_text {
                found.suspects.push(secret.value);
            } else if !finding.is_named {
                found.secrets.push(secret);
            } else if let values = by_name.entry(finding.name).or_default()
                && values.len() <= MOST_VALUES_OF_A_NAME
                && !values.contains(&secret)
            {
                values.push(secret);
            }
        }
    })?;
    found.secrets.extend(by_name.into_values().filter(|values| values.len() <= MOST_VALUES_OF_A_NAME).flatten());
    Ok(found)
}

pub enum Masked {
    Unchanged,
    To(Blob),
    /// It holds something that cannot be taken out without breaking it.
    Unfit,
}

/// `is_cut` finds in binary content what is left of a secret that is not in one piece.
pub fn mask(blob: Blob, editor: &impl Editor, is_cut: impl Fn(&[u8]) -> bool, staging: &Staging) -> Result<Masked> {
    let (form, hits) = look(blob, editor, &is_cut, Reach::All, staging)?;
    Ok(match form {
        _ if hits.is_packed => Masked::Unfit,
        Form::Unread => Masked::Unfit,
        _ if !hits.is_whole && !hits.is_cut => Masked::Unchanged,
        Form::Opaque => Masked::Unfit,
        Form::Text => editor.blob(blob, staging)?.map_or(Masked::Unchanged, Masked::To),
        Form::Sized => {
            let edited = SameLength(editor).blob(blob, staging)?.unwrap_or(blob);
            match look(edited, editor, &is_cut, Reach::Surface, staging)?.1 {
                Hits { is_cut: true, .. } => Masked::Unfit,
                _ if edited == blob => Masked::Unchanged,
                _ => Masked::To(edited),
            }
        }
    })
}

#[derive(Default)]
struct Hits {
    is_whole: bool,
    is_cut: bool,
    is_packed: bool,
}

fn look(
    blob: Blob,
    editor: &impl Editor,
    is_cut: impl Fn(&[u8]) -> bool,
    reach: Reach,
    staging: &Staging,
) -> Result<(Form, Hits)> {
    let mut hits = Hits::default();
    let form = content::read(staging.open(blob)?, reach, |piece| {
        let (is_whole, is_cut) = (!editor.edits(piece.bytes).is_empty(), !piece.is_text && is_cut(piece.bytes));
        hits.is_whole |= is_whole;
        hits.is_cut |= is_cut;
        hits.is_packed |= piece.is_packed && (is_whole || is_cut);
    })?;
    Ok((form, hits))
}

impl Secrets {
    /// Learns the secrets anywhere in a file of the project.
    pub fn search_file(&self, file: &[u8], input: impl Read) -> Result<()> {
        let source = files::source(file, false, &self.project);
        let found = search(input, &path::text(path::name(file)), source, self.reach(file))?;
        let mut state = self.state();
        found.secrets.into_iter().for_each(|secret| state.vault.add(secret));
        Ok(())
    }

    pub(super) fn search_inputs(&self, tree: &Tree, staging: &Staging) -> Result<()> {
        let purpose = Purpose::new("secrets", [&self.project]);
        let how = |file: File| (files::source(file.path, file.package.is_some(), &self.project), self.reach(file.path));
        self.learn_from(&purpose, self.open_to_search(tree).collect(), how, staging)
    }

    pub(super) fn learn_from(
        &self,
        purpose: &Purpose,
        files: Vec<File>,
        how: impl Fn(File) -> (Source, Reach) + Sync,
        staging: &Staging,
    ) -> Result<()> {
        let search = |file: File| {
            let (source, reach) = how(file);
            search(staging.open(file.blob)?, &path::text(path::name(file.path)), source, reach)
        };
        let holds_any = |file: File| {
            search(file).map(|it| if it.secrets.is_empty() && it.suspects.is_empty() { vec![] } else { vec![0] })
        };
        for (file, _) in self.scans.search(purpose, files, staging, holds_any)? {
            let (found, mut state) = (search(file)?, self.state());
            found.secrets.into_iter().for_each(|secret| state.vault.add(secret));
            state.suspects.extend(found.suspects.into_iter().map(|suspect| (file.blob, suspect)));
        }
        Ok(())
    }

    /// The binary content that holds a token which is not known from anywhere else.
    pub(super) fn unfit(&self) -> HashSet<Blob> {
        let state = self.state();
        let is_known = |suspect: &[u8]| {
            state.vault.secrets.iter().any(|it| it.place == Place::Anywhere && suspect.contains_str(&it.value))
        };
        state.suspects.iter().filter(|(_, suspect)| !is_known(suspect)).map(|(blob, _)| *blob).collect()
    }

    pub(super) fn mask_inputs(&self, tree: &mut Tree, secrets: &[Secret], staging: &Staging) -> Result<()> {
        // A password such as `getaddrinfo` must not be masked in a library.
        let strong: Vec<_> = secrets.iter().filter(|secret| random::is_random(&secret.value)).cloned().collect();
        let (libraries, own): (Vec<_>, Vec<_>) =
            self.open_to_search(tree).partition(|file| files::is_library(file.path, &self.project));
        let unfit = self.unfit();
        let mut changes: Vec<(BString, Masked)> = Vec::new();
        for (files, secrets) in [(own, secrets), (libraries, &strong[..])] {
            changes.extend(
                files.iter().filter(|file| unfit.contains(&file.blob)).map(|file| (file.path.into(), Masked::Unfit)),
            );
            if secrets.is_empty() {
                continue;
            }
            let masker = Masker::new(secrets)?;
            let (editor, is_cut) = (Inputs(&masker), |bytes: &[u8]| masker.finds_a_half(bytes));
            let values = secrets.iter().map(|secret| &secret.value[..]).collect::<std::collections::BTreeSet<_>>();
            let purpose = Purpose::new("known secrets", values.into_iter().chain([&self.project[..]]));
            let is_sure =
                secrets.iter().all(|secret| secret.place == Place::Anywhere && random::is_random(&secret.value));
            let holders = self.scans.search(&purpose.stored_if(is_sure), files, staging, |file| {
                let (form, hits) = look(file.blob, &editor, is_cut, self.reach(file.path), staging)?;
                Ok(if hits.is_whole || hits.is_cut || form == Form::Unread { vec![0] } else { vec![] })
            })?;
            let holders = holders.into_par_iter().filter(|(file, _)| !unfit.contains(&file.blob));
            let masked = holders.map(|(file, _)| Ok((file.path.into(), mask(file.blob, &editor, is_cut, staging)?)));
            changes.extend(masked.collect::<Result<Vec<_>>>()?);
        }
        for (file, masked) in changes {
            let Some(entry) = tree.get_mut(&file) else { continue };
            match masked {
                Masked::Unchanged => {}
                Masked::To(content) => (entry.node, entry.masked) = (Node::File(content), true),
                Masked::Unfit => (entry.node, entry.masked) = (Node::Withheld, false),
            }
        }
        Ok(())
    }

    fn open_to_search<'a>(&self, tree: &'a Tree) -> impl Iterator<Item = File<'a>> {
        let files = tree.iter().filter(|(file, entry)| is_searched(file, entry));
        files
            .filter_map(|(file, entry)| File::of(file, entry))
            .filter(|file| !self.stays_as_it_is(file.path, Some(file.blob)))
    }

    /// Of installed software, only text holds what its user put there, and the bytecode that is made from it.
    fn reach(&self, file: &[u8]) -> Reach {
        match is_software(file, &self.project) {
            true if path::extension(file) == "pyc" => Reach::Surface,
            true => Reach::Text,
            false => Reach::All,
        }
    }
}
