//! Puts marks in place of known secrets.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use aho_corasick::{AhoCorasick, MatchKind};
use bstr::ByteSlice;
use regex::bytes::Regex;

use super::edit::{Edit, Editor};
use super::vault::{Place, Secret};
use super::{forms, pattern, random};
use crate::error::{Error, Result};

pub const PLAIN_MARK: &str = "[withheld]";
/// Fills a mark up to the length of its secret, where that length must stay.
pub const PADDING: u8 = b'^';
/// Further secrets, as in a log with a token on every line, are masked only as they stand.
const MOST_SPELT: usize = 500;
/// Half of a longer random secret is as good as the whole.
const SHORTEST_HALF: usize = 12;
/// Longer than any mark, also in URL encoding, with the words before it.
pub const MARK_REACH: usize = 512;
/// The groups are the label and the form.
pub static MARK: LazyLock<Regex> = LazyLock::new(|| pattern(r"\[withheld:([\w.-]{1,80})((?::[\w-]{1,16}){0,2})\]"));
/// A mark as a program may print it.
static ECHOED_MARK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:\[|%5[Bb])withheld(?::|%3[Aa])[\w.-]{1,80}(?:(?::|%3[Aa])[\w-]{1,16}){0,2}(?:\]|%5[Dd])\^*|\[withheld\]\^+",
    )
});

pub fn mark(label: &str, form: &str) -> Vec<u8> {
    format!("[withheld:{label}{form}]").into_bytes()
}

struct Needle {
    text: Vec<u8>,
    /// The part of `text` that is secret; the rest is its context.
    core: Range<usize>,
    mark: Vec<u8>,
    label: String,
    was_met: AtomicBool,
}

pub struct Masker {
    needles: Vec<Needle>,
    /// Says quickly that there is nothing, which is the usual answer.
    any: AhoCorasick,
    /// Finds overlapping matches too, so that one secret cannot shield part of another.
    all: AhoCorasick,
    /// A database's pages or a quick compressor may cut a secret in two.
    halves: AhoCorasick,
}

/// Writes labelled marks, and leaves those that are there.
pub struct Inputs<'a>(pub &'a Masker);
/// Writes plain marks, also for labelled ones: a replay then prints the same with or without a secret.
pub struct Outputs<'a>(pub &'a Masker);

impl Masker {
    /// Where two secrets are spelled alike, the first gives the label.
    pub fn new(secrets: &[Secret]) -> Result<Self> {
        let needles: Vec<_> =
            secrets.iter().enumerate().flat_map(|(n, secret)| needles(secret, n < MOST_SPELT)).collect();
        let build = |kind, texts: &[&[u8]]| {
            let automaton = AhoCorasick::builder().match_kind(kind).build(texts);
            automaton.map_err(|error| Error::new(format!("too many secrets to mask: {error}")))
        };
        let texts: Vec<_> = needles.iter().map(|needle| needle.text.as_slice()).collect();
        let values =
            secrets.iter().take(MOST_SPELT).filter(|it| it.place == Place::Anywhere && !it.value.contains(&b'\n'));
        let halves = values.flat_map(|secret| <[_; 2]>::from(secret.value.split_at(secret.value.len() / 2)));
        // A JSON web token begins like every other.
        let halves: Vec<_> =
            halves.filter(|it| it.len() >= SHORTEST_HALF && random::is_random(it) && !it.starts_with(b"eyJ")).collect();
        Ok(Self {
            any: build(MatchKind::LeftmostFirst, &texts)?,
            all: build(MatchKind::Standard, &texts)?,
            halves: build(MatchKind::LeftmostFirst, &halves)?,
            needles,
        })
    }

    pub fn finds_a_half(&self, bytes: &[u8]) -> bool {
        self.halves.patterns_len() > 0 && self.halves.is_match(bytes)
    }

    /// The labels of the secrets that it has come across.
    pub fn met(&self) -> impl Iterator<Item = String> {
        self.needles.iter().filter(|needle| needle.was_met.load(Ordering::Relaxed)).map(|needle| needle.label.clone())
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
        for needle in spans.iter().filter_map(|(_, needle)| *needle) {
            self.needles[needle].was_met.store(true, Ordering::Relaxed);
        }
        spans
    }

    fn reach(&self) -> usize {
        self.all.max_pattern_len() + MARK_REACH
    }
}

fn needles(secret: &Secret, is_spelt: bool) -> Vec<Needle> {
    let needle = |text, core, form: &str| Needle {
        text,
        core,
        mark: mark(&secret.label, form),
        label: secret.label.clone(),
        was_met: false.into(),
    };
    let beside = |before: &[u8], after: &[u8]| {
        needle([before, &secret.value, after].concat(), before.len()..before.len() + secret.value.len(), "")
    };
    match &secret.place {
        Place::Anywhere if !is_spelt => vec![beside(b"", b"")],
        Place::Anywhere => forms::spellings(&secret.value)
            .into_iter()
            .map(|(form, text)| needle(text.clone(), 0..text.len(), &form))
            .collect(),
        // The second is a command line as a program prints it.
        Place::Between(before, after) if after == b"\0" && before.len() > 1 => {
            vec![beside(before, after), beside(&before.replace("\0", " "), b"")]
        }
        Place::Between(before, after) => vec![beside(before, after)],
        Place::Line => Vec::new(),
    }
}

/// For content that holds lengths or offsets. A mark that does not fit loses its label, and then its brackets.
pub struct SameLength<'a, E>(pub &'a E);

impl<E: Editor> Editor for SameLength<'_, E> {
    fn edits(&self, text: &[u8]) -> Vec<Edit> {
        let mut covered = 0;
        let fitted = |Edit { range, replacement }: Edit| {
            let range = range.start.max(covered)..range.end;
            covered = covered.max(range.end);
            let marks = [replacement, PLAIN_MARK.into()];
            let mut replacement = marks.into_iter().find(|mark| mark.len() <= range.len()).unwrap_or_default();
            replacement.resize(range.len(), PADDING);
            (text.get(range.clone())? != replacement).then_some(Edit { range, replacement })
        };
        self.0.edits(text).into_iter().filter_map(fitted).collect()
    }

    fn reach(&self) -> usize {
        self.0.reach()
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
