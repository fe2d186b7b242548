//! The secrets that are known so far, each with its label.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::Range;

use aho_corasick::AhoCorasick;
use bstr::{BString, ByteSlice};

use super::find::{self, Finding, Source};
use super::{files, forms, names, random};
use crate::model::path;

const LONGEST_LABEL: usize = 64;
const LONGEST_CONTEXT: usize = 40;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Secret {
    pub label: String,
    pub value: Vec<u8>,
    pub place: Place,
}

/// Where a value counts as the secret.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Place {
    Anywhere,
    /// A short value: only between these, as in `user:` and `@`.
    Between(Vec<u8>, Vec<u8>),
    /// A short value that was typed: only as a whole line of a stream's input.
    Line,
}

impl Secret {
    /// The value at `range` of `text`. Recording and replay both come here, so they agree on its place.
    pub fn at(label: &str, text: &[u8], range: Range<usize>) -> Self {
        let value = &text[range.clone()];
        let is_distinct =
            value.len() >= forms::SHORTEST && !names::is_stock_word(value) && !names::is_plain_words(value);
        let before = &text[range.start.saturating_sub(LONGEST_CONTEXT)..range.start];
        let separator = before.iter().rev().take_while(|byte| b"=: \t\"'\0".contains(byte)).count();
        let is_word = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_.-".contains(byte);
        let word = before.iter().rev().skip(separator).take_while(is_word).count();
        let after = text.get(range.end).filter(|byte| b"@\0".contains(byte));
        let place = match &before[before.len() - separator - word..] {
            _ if is_distinct => Place::Anywhere,
            [] => Place::Line,
            before => Place::Between(before.to_vec(), after.into_iter().copied().collect()),
        };
        Self { label: label.into(), value: value.to_vec(), place }
    }

    /// A value that is masked only as it stands, and only after this text.
    pub fn after(label: &str, before: &[u8], value: &[u8]) -> Self {
        Self { label: label.into(), value: value.to_vec(), place: Place::Between(before.to_vec(), Vec::new()) }
    }
}

#[derive(Default)]
pub struct Vault {
    pub secrets: Vec<Secret>,
    /// The names of variables that are secret as a whole.
    pub variables: BTreeSet<BString>,
    seen: HashSet<Secret>,
    /// By label without its number: the values that have it, in order.
    labels: HashMap<String, HashMap<Vec<u8>, usize>>,
}

impl Vault {
    /// A label that another value has already gets a number.
    pub fn add(&mut self, mut secret: Secret) {
        if secret.value.is_empty() || secret.value.contains(&0) || !self.seen.insert(secret.clone()) {
            return;
        }
        let plain = |c: char| if c.is_ascii_alphanumeric() || "_.-".contains(c) { c } else { '_' };
        let stem: String = secret.label.chars().map(plain).take(LONGEST_LABEL).collect();
        let rivals = self.labels.entry(stem.clone()).or_default();
        let next = rivals.len() + 1;
        let number = *rivals.entry(secret.value.clone()).or_insert(next);
        secret.label = if number == 1 { stem } else { format!("{stem}_{number}") };
        self.secrets.push(secret);
    }

    fn add_found(&mut self, text: &[u8], found: Vec<Finding>, label: impl Fn(&Finding) -> String) {
        for finding in found {
            self.add(Secret::at(&label(&finding), text, finding.range));
        }
    }

    pub fn add_variable(&mut self, name: &[u8], value: &[u8], is_whole: bool) {
        let (label, found) = (path::text(name), find::find(value, Source::CommandLine));
        let is_token = found.iter().any(|finding| finding.range.len() == value.trim().len());
        if is_whole || is_token || names::hint(name).accepts(value) {
            self.variables.insert(name.into());
            let line = [name, b"=", value.trim()].concat();
            self.add(Secret::at(&label, &line, name.len() + 1..line.len()));
        }
        self.add_found(value, found, |finding| format!("{label}_{}", finding.name.to_uppercase()));
    }

    /// Adds what merely looks random, unless `is_plain` knows it for something else.
    pub fn add_random_words(&mut self, name: &[u8], value: &[u8], is_plain: impl Fn(&[u8]) -> bool) {
        for word in random::words(value).into_iter().filter(|word| !is_plain(&value[word.clone()])) {
            let is_known = |old: &Secret| value[word.clone()].contains_str(&old.value) && old.place == Place::Anywhere;
            if word.len() == value.trim().len() {
                self.add_variable(name, value, true);
            } else if !self.secrets.iter().any(is_known) {
                self.add(Secret::at(&format!("{}_KEY", path::text(name)), value, word));
            }
        }
    }

    /// `is_whole` says which arguments are secret whatever they hold.
    pub fn add_arguments(&mut self, args: &[BString], is_whole: impl Fn(usize) -> bool) {
        let (line, mut start) = (command_line(args), 0);
        for (index, arg) in args.iter().enumerate() {
            if is_whole(index) {
                self.add(Secret::at(&format!("ARG{index}"), &line, start..start + arg.len()));
            }
            start += arg.len() + 1;
        }
        let index = |finding: &Finding| line[..finding.range.start].find_iter("\0").count();
        self.add_found(&line, find::find(&line, Source::CommandLine), |finding| format!("ARG{}", index(finding)));
    }

    /// Labels are `ORIGIN.NAME`, as in `config.yaml.password`.
    pub fn add_text(&mut self, origin: &str, text: &[u8], source: Source) {
        self.add_found(text, find::find(text, source), |finding| format!("{origin}.{}", finding.name));
    }

    pub fn add_credentials(&mut self, file: &[u8], content: &[u8]) {
        // Windows editors save UTF-16, and secrets are ASCII.
        let narrow =
            content.strip_prefix(b"\xff\xfe").or(content.strip_prefix(b"\xfe\xff")).map(|wide| wide.replace("\0", ""));
        let content = narrow.as_deref().unwrap_or(content);
        let origin = path::text(path::name(file));
        self.add_found(content, files::credentials(file, content), |finding| format!("{origin}.{}", finding.name));
    }

    /// The secrets to mask. A label that gives away a secret, as a file's name may, is replaced.
    pub fn to_mask(&self, public: &HashSet<Vec<u8>>) -> Vec<Secret> {
        let mut secrets: Vec<_> =
            self.secrets.iter().filter(|secret| !public.contains(&secret.value)).cloned().collect();
        let values = self.secrets.iter().filter(|secret| secret.place == Place::Anywhere).map(|secret| &secret.value);
        let values = AhoCorasick::new(values.filter(|value| value.len() <= 2 * LONGEST_LABEL));
        for (index, secret) in secrets.iter_mut().enumerate() {
            if values.as_ref().map_or(true, |values| values.is_match(&secret.label)) {
                secret.label = format!("SECRET{index}");
            }
        }
        secrets
    }
}

/// Arguments as one text, so that a flag and its value are seen together.
pub fn command_line(args: &[BString]) -> Vec<u8> {
    args.iter().flat_map(|arg| arg.iter().copied().chain([0])).collect()
}
