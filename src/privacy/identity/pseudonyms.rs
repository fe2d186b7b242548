//! Puts a neutral name in place of each mark. It is as long as the mark, so that offsets in programs and pickles,
//! the sizes that bytecode remembers, and the columns of a table all stay right.

use std::collections::HashMap;

use bstr::{BString, ByteSlice};

use super::marks::{Kind, Mark, is_telling_folder};
use super::matching;
use crate::model::path;
use crate::privacy::edit::{Edit, Editor};

const STEM: &[u8] = b"anon";
const DOMAIN: &[u8] = b"@x.invalid";

#[derive(Clone, Default)]
pub struct Pseudonyms {
    marks: Vec<Mark>,
    names: HashMap<BString, BString>,
}

pub fn is_pseudonym(text: &[u8]) -> bool {
    let name = text.strip_suffix(DOMAIN).unwrap_or(text);
    let rest = name.strip_prefix(STEM).unwrap_or(name);
    (name.starts_with(STEM) || name.starts_with(b"x"))
        && rest.trim_end_with(|c| c.is_ascii_digit()).iter().all(|byte| *byte == b'x')
}

impl Pseudonyms {
    pub fn new(marks: &[Mark]) -> Self {
        let mut pseudonyms = Self::default();
        for mark in marks {
            if mark.kind != Kind::Home {
                pseudonyms.marks.push(mark.clone());
                pseudonyms.name(&mark.text, mark.kind);
                continue;
            }
            // The folders above a home get their new names too, or it would have no parent.
            for dir in path::ancestors(&mark.text).chain([mark.text.as_bstr()]) {
                let name =
                    |name: &[u8]| if is_telling_folder(name) { pseudonyms.name(name, Kind::User) } else { name.into() };
                let new = bstr::join("/", path::parts(dir).map(name).collect::<Vec<_>>());
                if new != dir.as_bytes() && pseudonyms.names.insert(dir.into(), new.into()).is_none() {
                    pseudonyms.marks.push(Mark { kind: Kind::Home, text: dir.into() });
                }
            }
        }
        pseudonyms
    }

    /// Two names never get the same, since they may be those of two files.
    fn name(&mut self, text: &[u8], kind: Kind) -> BString {
        if let Some(known) = self.names.get(text.as_bstr()) {
            return known.clone();
        }
        let mut candidates = (1..100).map(|number| neutral(text.len(), kind, number));
        let new = candidates.find(|new| !self.names.values().any(|old| old == new));
        self.names.entry(text.into()).or_insert(new.unwrap_or_else(|| neutral(text.len(), kind, 1))).clone()
    }

    pub fn only(&self, is_wanted: impl Fn(&Mark) -> bool) -> Self {
        Self { marks: self.marks.iter().filter(|mark| is_wanted(mark)).cloned().collect(), names: self.names.clone() }
    }
}

fn neutral(length: usize, kind: Kind, number: usize) -> BString {
    let domain = if kind == Kind::Email && length > DOMAIN.len() { DOMAIN } else { b"" };
    let number = if number > 1 { number.to_string() } else { String::new() };
    let letters = (length - domain.len()).saturating_sub(number.len());
    let stem = if letters >= STEM.len() { STEM } else { b"" };
    let mut name = [stem, &b"x".repeat(letters - stem.len()), number.as_bytes(), domain].concat();
    name.truncate(length);
    name.into()
}

impl Editor for Pseudonyms {
    fn edits(&self, text: &[u8]) -> Vec<Edit> {
        let (mut edits, mut covered) = (Vec::new(), 0);
        for (place, kind) in matching::find(text, &self.marks) {
            let new =
                self.names.get(text[place.clone()].as_bstr()).cloned().unwrap_or_else(|| neutral(place.len(), kind, 1));
            if place.end > covered {
                let start = place.start.max(covered);
                edits.push(Edit { range: start..place.end, replacement: new[start - place.start..].to_vec() });
                covered = place.end;
            }
        }
        edits
    }

    fn reach(&self) -> usize {
        512 + self.marks.iter().map(|mark| mark.text.len()).max().unwrap_or(0)
    }
}
