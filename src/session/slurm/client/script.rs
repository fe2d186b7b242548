//! The batch script: it starts evarc again on the node, with the same arguments and a task.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use crate::model::path;
use crate::text::shell_quoted;

/// Arguments may hold secrets, so they travel as the environment does, and not in the script.
const ARGUMENTS: &str = "EVARC_ARGUMENTS";
/// The script's exit code where it misses the first of its places; the next codes are for the others.
const FIRST_UNSEEN: u32 = 90;

pub struct Script<'a> {
    pub program: &'a Path,
    pub arguments: &'a [OsString],
    pub working_folder: &'a Path,
    /// A task's files are named by this, a dash and its index.
    pub stem: PathBuf,
}

impl Script<'_> {
    /// What a node must see.
    fn places(&self) -> [(&'static str, &Path); 3] {
        let journal = self.stem.parent().unwrap_or(&self.stem);
        [("the store", journal), ("the working folder", self.working_folder), ("evarc itself", self.program)]
    }

    /// What the node could not see, if the script's exit code says so.
    pub fn unseen(&self, code: u32) -> Option<String> {
        let (what, place) = *self.places().get(code.checked_sub(FIRST_UNSEEN)? as usize)?;
        Some(format!("{what} ({}) is not visible on the node", place.display()))
    }

    pub(super) fn text(&self) -> Vec<u8> {
        let mut text = b"#!/bin/sh\n".to_vec();
        for ((_, place), code) in self.places().into_iter().zip(FIRST_UNSEEN..) {
            text.extend([&b"[ -e "[..], &quoted(place), format!(" ] || exit {code}\n").as_bytes()].concat());
        }
        let lines = [
            [&b"task="[..], &quoted(&self.stem), b"-${SLURM_ARRAY_TASK_ID:-0}"].concat(),
            br#"exec > "$task.out" 2> "$task.err""#.to_vec(),
            format!("eval \"set -- ${ARGUMENTS}\"\nunset {ARGUMENTS}").into(),
            [&b"exec "[..], &quoted(self.program), b" --task \"$task\" \"$@\"\n"].concat(),
        ];
        [text, lines.join(&b'\n')].concat()
    }

    pub(super) fn arguments(&self) -> (&'static str, OsString) {
        let words: Vec<_> = self.arguments.iter().map(quoted).collect();
        (ARGUMENTS, OsString::from_vec(words.join(&b' ')))
    }
}

fn quoted(word: impl AsRef<OsStr>) -> Vec<u8> {
    shell_quoted(path::of(&word)).into()
}
