//! Puts marks in place of known secrets.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use bstr::ByteSlice;
use regex::bytes::Regex;

use super::edit::{Edit, Editor};
use super::vault::{Place, Secret};
use super::{forms, pattern};
use crate::error::{Error, Result};

pub const PLAIN_MARK: &str = "[withheld]";
/// Longer than any mark, also in URL encoding, with the words before it.
pub const MARK_REACH: usize = 512;
/// The groups are the label and the form.
pub static MARK: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[withheld:([\w.-]{1,80})((?::[\w-]{1,16}){0,2})\]"));
/// A mark as a program may print it.
static ECHOED_MARK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?:\[|%5[Bb])withheld(?::|%3[Aa])[\w.-]{1,80}(?:(?::|%3[Aa])[\w-]{1,16}){0,2}(?:\]|%5[Dd])")
});

pub fn mark(label: &str, form: &str) -> Vec<u8> {
    format!("[withheld:{label}{form}]").into_bytes()
}

struct Needle {
    text: Vec<u8>,
    /// The part of `text` that is secret; the rest is its context.
    core: Range<usize>,
    mark: Vec<u8>,
}

pub struct Masker {
    needles: Vec<Needle>,
    /// Says quickly that there is nothing, which is the usual answer.
    any: AhoCorasick,
    /// Finds overlapping matches too, so that one secret cannot shield part of another.
    all: AhoCorasick,
}

/// Writes labelled marks, and leaves those that are there.
pub struct Inputs<'a>(pub &'a Masker);
/// Writes plain marks, also for labelled ones: a replay then prints the same with or without a secret.
pub struct Outputs<'a>(pub &'a Masker);

impl Masker {
    /// Where two secrets are spelled alike, the first gives the label.
    pub fn new(secrets: &[Secret]) -> Result<Self> {
        let needles: Vec<_> = secrets.iter().flat_map(needles).collect();
        let build = |kind| {
            let automaton = AhoCorasick::builder().match_kind(kind).build(needles.iter().map(|needle| &needle.text));
            automaton.map_err(|error| Error::new(format!("too many secrets to mask: {error}")))
        };
        Ok(Self { any: build(MatchKind::LeftmostFirst)?, all: build(MatchKind::Standard)?, needles })
    }

    /// Each secret's place and needle, and each mark's place, in the order that edits have.
    fn spans(&self, text: &[u8], marks: &Regex) -> Vec<(Range<usize>, Option<usize>)> {
        let mut spans: Vec<_> = marks.find_iter(text).map(|hit| (hit.range(), None)).collect();
        if !self.needles.is_empty() && self.any.is_match(text) {
            spans.extend(self.all.find_overlapping_iter(text).filter_map(|hit| {
                let Needle { core, text: needle, .. } = &self.needles[hit.pattern()];
                let range = hit.start() + core.start..hit.start() + core.end;
                let goes_on = text.get(range.end).is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
                (core.len() == needle.len() || !goes_on).then_some((range, Some(hit.pattern().as_usize())))
            }));
            spans.sort_by_key(|(range, needle)| (range.start, Reverse(range.end), *needle));
        }
        let mut covered = 0;
        spans.retain(|(range, _)| {
            let is_new = range.end > covered;
            covered = covered.max(range.end);
            is_new
        });
        spans
    }

    fn reach(&self) -> usize {
        self.all.max_pattern_len() + MARK_REACH
    }
}

fn needles(secret: &Secret) -> Vec<Needle> {
    let beside = |before: &[u8], after: &[u8]| Needle {
        text: [before, &secret.value, after].concat(),
        core: before.len()..before.len() + secret.value.len(),
        mark: mark(&secret.label, ""),
    };
    match &secret.place {
        Place::Anywhere => forms::spellings(&secret.value)
            .into_iter()
            .map(|(form, text)| Needle { core: 0..text.len(), text, mark: mark(&secret.label, &form) })
            .collect(),
        // The second is a command line as a program prints it.
        Place::Between(before, after) if after == b"\0" && before.len() > 1 => {
            vec![beside(before, after), beside(&before.replace("\0", " "), b"")]
        }
        Place::Between(before, after) => vec![beside(before, after)],
        Place::Line => Vec::new(),
    }
}

impl Editor for Inputs<'_> {
    fn edits(&self, text: &[u8]) -> Vec<Edit> {
        let edit = |(range, needle): (_, Option<usize>)| {
            Some(Edit { range, replacement: self.0.needles[needle?].mark.clone() })
        };
        self.0.spans(text, &MARK).into_iter().filter_map(edit).collect()
    }

    fn reach(&self) -> usize {
        self.0.reach()
    }
}

impl Editor for Outputs<'_> {
    fn edits(&self, text: &[u8]) -> Vec<Edit> {
        let spans = self.0.spans(text, &ECHOED_MARK);
        spans.into_iter().map(|(range, _)| Edit { range, replacement: PLAIN_MARK.into() }).collect()
    }

    fn reach(&self) -> usize {
        self.0.reach()
    }
}
