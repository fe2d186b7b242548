//! Masks what a run printed and wrote.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use rayon::prelude::*;

use super::edit::Editor;
use super::files::{self, Role, SEARCH_LIMIT};
use super::mask::{Masker, Outputs};
use super::overrules::Choice;
use super::rewrite::Rewriter;
use super::seal::part_from_withheld;
use super::vault::{Secret, Vault};
use super::{Secrets, find};
use crate::error::Result;
use crate::model::layer::is_software;
use crate::model::{Blob, Node, Run};
use crate::store::Staging;

/// From an Ed25519 key to an RSA key of 16,384 bits.
const KEY_SIZES: RangeInclusive<u64> = 100..=13_000;

impl Secrets {
    pub(super) fn seal_outputs(&self, run: &mut Run, secrets: &[Secret], staging: &Staging) -> Result<()> {
        // A key that the run made is a secret of this run alone.
        let mut made = Vault::default();
        let credentials = run.outputs.par_iter_mut().map(|(file, entry)| {
            let content = entry.content().map(|blob| self.credentials_in(file, blob, staging)).transpose()?.flatten();
            if content.is_some() {
                entry.node = Node::Withheld;
            }
            Ok(content.map(|content| (file, content)))
        });
        for (file, content) in credentials.filter_map(Result::transpose).collect::<Result<Vec<_>>>()? {
            made.add_credentials(file, &content);
        }
        part_from_withheld(&mut run.outputs);
        let secrets = [secrets, &made.to_mask(&HashSet::new())].concat();
        if !self.is_masking(&secrets) {
            return Ok(());
        }
        let masker = Masker::new(&secrets)?;
        let outputs = Outputs(&masker);
        let files = run.outputs.values_mut().filter_map(|entry| match &mut entry.node {
            Node::File(blob) => Some(blob),
            _ => None,
        });
        let blobs: Vec<_> = files.chain([&mut run.stdout, &mut run.stderr]).collect();
        blobs
            .into_par_iter()
            .try_for_each(|blob| outputs.blob(*blob, staging).map(|new| *blob = new.unwrap_or(*blob)))?;
        Rewriter { editor: &outputs, project: &self.project }.tree(&mut run.outputs);
        Ok(())
    }

    /// The content to learn from, if this output is to be withheld whole.
    fn credentials_in(&self, file: &[u8], blob: Blob, staging: &Staging) -> Result<Option<Vec<u8>>> {
        let read = || if blob.size <= SEARCH_LIMIT as u64 { staging.read(blob) } else { Ok(Vec::new()) };
        match self.choice_for_file(file) {
            Some(Choice::Withhold) => return read().map(Some),
            Some(Choice::Reveal) => return Ok(None),
            // The recording did not withhold it, so it must stay comparable.
            None if self.recorded.is_some() => return Ok(None),
            None => {}
        }
        let role = files::role(file, &self.project).filter(|role| !matches!(role, Role::Text(_)));
        if role.is_none() && (!KEY_SIZES.contains(&blob.size) || is_software(file, &self.project)) {
            return Ok(None);
        }
        let content = read()?;
        let is_key = content.starts_with(b"-----BEGIN ") && find::has_private_key(&content);
        Ok((is_key || role.unwrap_or(Role::Text(find::Source::Script)).withholds(&content)).then_some(content))
    }
}
