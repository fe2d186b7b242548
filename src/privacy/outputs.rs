//! Masks what a run printed and wrote.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::Mutex;

use bstr::{BString, ByteSlice};
use rayon::prelude::*;

use super::content::{self, Form, Reach};
use super::edit::Editor;
use super::files::{self, Role, SEARCH_LIMIT};
use super::find::{self, Source};
use super::inputs::{Masked, mask};
use super::mask::{Masker, Outputs, PLAIN_MARK};
use super::overrules::Choice;
use super::rewrite::Rewriter;
use super::rows::Rows;
use super::scans::{File, Purpose};
use super::seal::part_from_withheld;
use super::vault::{Secret, Vault};
use super::{Secrets, State, git, histories};
use crate::error::Result;
use crate::model::layer::is_software;
use crate::model::{Blob, Node, Process, Run};
use crate::store::Staging;
use crate::sync::locked;

/// From an Ed25519 key to an RSA key of 16,384 bits.
const KEY_SIZES: RangeInclusive<u64> = 100..=13_000;

impl Secrets {
    /// Makes a run's outputs as a bundle would hold them, so that they can be compared with a bundle's.
    pub fn mask_run(&self, run: &mut Run, process: &Process, staging: &Staging) -> Result<()> {
        let made = self.screen_outputs(run, process, staging)?;
        self.mask_outputs(run, &[self.settle(staging)?, made].concat(), staging)
    }

    /// Takes out the outputs that no mark can mend, and learns the secrets in the others.
    /// Returns the keys that the run made, which are secrets of this run alone.
    pub(super) fn screen_outputs(&self, run: &mut Run, process: &Process, staging: &Staging) -> Result<Vec<Secret>> {
        run.outputs.retain(|file, entry| !git::is_history(file) || entry.is_dir() || self.is_revealed(file));
        let mut made = Vault::default();
        let credentials = run.outputs.par_iter_mut().map(|(file, entry)| {
            let Some(blob) = entry.content().filter(|blob| !self.is_recorded(*blob)) else { return Ok(None) };
            if histories::is_history(file, process) && !self.is_revealed(file) {
                entry.node = Node::File(staging.put_bytes(b"")?);
                return Ok(None);
            }
            let content = self.credentials_in(file, blob, staging)?;
            if content.is_some() {
                entry.node = Node::Withheld;
            }
            Ok(content.map(|content| (file, content)))
        });
        for (file, content) in credentials.filter_map(Result::transpose).collect::<Result<Vec<_>>>()? {
            made.add_credentials(file, &content);
        }
        self.withhold_rows(run, staging)?;

        let streams = [("/stdout", run.stdout), ("/stderr", run.stderr)];
        let streams = streams.map(|(name, blob)| File { path: name.as_bytes().as_bstr(), blob, package: None });
        let files = run.outputs.iter().filter_map(|(file, entry)| File::of(file, entry)).chain(streams);
        let files = files.filter(|file| !self.is_recorded(file.blob) && !self.is_revealed(file.path)).collect();
        let how = |file: File| match is_software(file.path, &self.project) {
            true => (Source::Library, Reach::Text),
            false => (Source::Output, Reach::All),
        };
        let known = self.state().vault.secrets.len();
        self.learn_from(&Purpose::new("new in outputs", [""]).stored_if(false), files, how, staging)?;
        let mut state = self.state();
        state.has_made_secret |= state.vault.secrets.len() > known || !made.secrets.is_empty();
        Ok(made.to_mask(&HashSet::new()))
    }

    pub(super) fn mask_outputs(&self, run: &mut Run, secrets: &[Secret], staging: &Staging) -> Result<()> {
        let unfit = self.unfit();
        if self.is_masking(secrets) || !unfit.is_empty() {
            let masker = Masker::new(secrets)?;
            let outputs = Outputs(&masker);
            let masked = |blob: Blob| match blob {
                _ if self.is_recorded(blob) => Ok(Masked::Unchanged),
                _ if unfit.contains(&blob) => Ok(Masked::Unfit),
                _ => mask(blob, &outputs, |bytes| masker.finds_a_half(bytes), staging),
            };
            let changed = Mutex::new(Vec::new());
            run.outputs.par_iter_mut().filter(|(file, _)| !self.is_revealed(file)).try_for_each(|(file, entry)| {
                match entry.content().map(masked).transpose()? {
                    Some(Masked::To(content)) => {
                        entry.node = Node::File(content);
                        locked(&changed).push(file.clone());
                    }
                    Some(Masked::Unfit) => entry.node = Node::Withheld,
                    Some(Masked::Unchanged) | None => {}
                }
                Result::<()>::Ok(())
            })?;
            self.state().masked_outputs.extend(locked(&changed).drain(..));
            let streams = [run.stdout, run.stderr];
            for (name, stream) in [("stdout", &mut run.stdout), ("stderr", &mut run.stderr)] {
                *stream = match masked(*stream)? {
                    Masked::Unchanged => *stream,
                    Masked::To(content) => content,
                    // Text with NULs between its parts, as from `env -0`, has no checksum.
                    Masked::Unfit if is_text_with_nuls(*stream, staging)? => {
                        outputs.blob(*stream, staging)?.unwrap_or(*stream)
                    }
                    Masked::Unfit => self.cut_stream(name, staging.put_bytes(PLAIN_MARK.as_bytes())?),
                };
            }
            self.state().has_masked_output_stream |= streams != [run.stdout, run.stderr];
            Rewriter { editor: &outputs, project: &self.project }.tree(&mut run.outputs);
            self.state().shown.extend(masker.met());
        }
        part_from_withheld(&mut run.outputs);
        Ok(())
    }

    fn cut_stream(&self, name: &'static str, rest: Blob) -> Blob {
        self.state().cut_streams.insert(name);
        rest
    }

    /// A file that repeats withheld rows is withheld whole. A stream loses those lines.
    fn withhold_rows(&self, run: &mut Run, staging: &Staging) -> Result<()> {
        let State { rows, has_new_rows, cut_streams, .. } = &mut *self.state();
        if rows.is_empty() {
            return Ok(());
        }
        if let Some(recorded) = self.recorded.as_ref().filter(|_| std::mem::take(has_new_rows)) {
            recorded.results.iter().try_for_each(|blob| rows.forget(*blob, staging.open(*blob)?))?;
        }
        // Not on other threads, which may be waiting for the state that is locked here.
        for (file, entry) in &mut run.outputs {
            if let Some(blob) = entry.content().filter(|_| !self.is_revealed(file))
                && repeats(rows, blob, staging)?.is_some()
            {
                entry.node = Node::Withheld;
            }
        }
        for (name, stream) in [("stdout", &mut run.stdout), ("stderr", &mut run.stderr)] {
            let Some(form) = repeats(rows, *stream, staging)? else { continue };
            let rest = if form <= Form::Sized { rows.blob(*stream, staging)? } else { None };
            *stream = rest.map_or_else(|| staging.put_bytes(PLAIN_MARK.as_bytes()), Ok)?;
            cut_streams.insert(name);
        }
        Ok(())
    }

    pub(super) fn repeats_rows(&self, blob: Blob, staging: &Staging) -> Result<bool> {
        let state = self.state();
        Ok(!state.rows.is_empty() && repeats(&state.rows, blob, staging)?.is_some())
    }

    /// A recording holds it already, so it has no secret that its replay could keep.
    fn is_recorded(&self, blob: Blob) -> bool {
        self.recorded.as_ref().is_some_and(|recorded| recorded.results.contains(&blob))
    }

    /// The content to learn from, if this output is to be withheld whole.
    fn credentials_in(&self, file: &BString, blob: Blob, staging: &Staging) -> Result<Option<Vec<u8>>> {
        let read = || if blob.size <= SEARCH_LIMIT as u64 { staging.read(blob) } else { Ok(Vec::new()) };
        let role = files::role(file, &self.project).filter(|role| !matches!(role, Role::Text(_)));
        let is_key = |content: &[u8]| content.starts_with(b"-----BEGIN ") && find::has_private_key(content);
        let is_credential =
            |content: &[u8]| is_key(content) || role.unwrap_or(Role::Text(Source::Text)).withholds(content);
        match self.choice_for_file(file) {
            // A replay must learn just what its recording did, and does not know why that withheld the file.
            Some(Choice::Withhold) => {
                return read().map(|content| Some(if is_credential(&content) { content } else { Vec::new() }));
            }
            Some(Choice::Reveal) => return Ok(None),
            // The recording did not withhold it, so it must stay comparable.
            None if self.recorded.is_some() => return Ok(None),
            None => {}
        }
        if role.is_none() && (!KEY_SIZES.contains(&blob.size) || is_software(file, &self.project)) {
            return Ok(None);
        }
        Ok(Some(read()?).filter(|content| is_credential(content)))
    }
}

/// The form of the content, if it repeats rows.
fn repeats(rows: &Rows, blob: Blob, staging: &Staging) -> Result<Option<Form>> {
    let mut is_found = rows.is_copy(blob);
    let form =
        content::read(staging.open(blob)?, Reach::All, |piece| is_found = is_found || rows.occur_in(piece.bytes))?;
    Ok(is_found.then_some(form))
}

fn is_text_with_nuls(blob: Blob, staging: &Staging) -> Result<bool> {
    let mut is_text = true;
    let is_control = |byte: &u8| byte.is_ascii_control() && !b"\0\t\n\r\x1b".contains(byte);
    content::read(staging.open(blob)?, Reach::All, |piece| {
        is_text &= !piece.is_packed && !piece.bytes.iter().any(is_control)
    })?;
    Ok(is_text)
}
