//! This module's readers of what a run left, for `fuzz/run`. Each says whether it found anything.

use super::content::Reach;
use super::find::Source;
use super::rows::Rows;
use super::{git, inputs, random};

pub fn secrets(content: &[u8]) -> bool {
    let mut rows = Rows::default();
    rows.learn(content).expect("memory can be read");
    rows.occur_in(content);
    assert!(random::words(content).into_iter().all(|word| word.end <= content.len()));
    let found = [Source::Program, Source::Text].map(|source| inputs::search(content, "input", source, Reach::All));
    found.into_iter().any(|found| !found.expect("memory can be read").secrets.is_empty())
}

pub fn git_index(content: &[u8]) -> bool {
    git::read_pack(content, content);
    git::index_entries(content).is_some_and(|entries| !entries.is_empty())
}
