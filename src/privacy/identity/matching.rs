//! Finds an author's marks in one text.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

use super::marks::{Kind, Mark};
use crate::privacy::pattern;

/// A shorter name occurs in binary data by chance.
const UNMISTAKABLE: usize = 5;
/// Names of people and machines that programs use as words too.
const WORDS: &str = "abs alpha beta bin box cpu data delta dev eps gamma gpu job lab len lin log main mark master max \
    mean min model net pc python ray run sin std sum tan train val web will work";

static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
    let endings = "com|org|net|edu|gov|mil|int|info|dev|email|example|test|invalid|[a-z]{2}";
    pattern(&format!(r"[A-Za-z0-9][A-Za-z0-9._%+-]*@[A-Za-z](?:[A-Za-z0-9-]*\.)+(?:{endings})\b"))
});
/// A remote, a product of matrices, or a file's name.
const NO_ADDRESS: [&str; 9] = ["git@", "@self.", "@np.", "@torch.", ".py$", ".so$", ".js$", ".sh$", ".gz$"];

/// Where each mark stands as a whole word, and each e-mail address that has the author's name in it. In order of their
/// start, the longer first.
pub fn find(text: &[u8], marks: &[Mark]) -> Vec<(Range<usize>, Kind)> {
    let is_binary = text[..text.len().min(8192)].contains(&0);
    let places = |mark: &Mark| {
        let places = text.find_iter(&mark.text).map(|start| start..start + mark.text.len());
        Vec::from_iter(places.filter(|place| is_meant(text, place, mark, is_binary)).map(|place| (place, mark.kind)))
    };
    let mut found: Vec<_> = marks.iter().flat_map(places).collect();
    if !is_binary && marks.iter().any(|mark| matches!(mark.kind, Kind::Name | Kind::User)) {
        let own = addresses(text).filter(|place| is_of_author(&text[place.clone()], marks));
        found.extend(own.map(|place| (place, Kind::Email)));
    }
    found.sort_by_key(|(place, kind)| (place.start, Reverse(place.end), *kind));
    found.dedup_by(|(inner, kind), (outer, outer_kind)| kind == outer_kind && inner.end <= outer.end);
    found
}

fn is_meant(text: &[u8], place: &Range<usize>, mark: &Mark, is_binary: bool) -> bool {
    let before = place.start.checked_sub(1).map_or(b'\n', |index| text[index]);
    let after = text.get(place.end).copied().unwrap_or(b'\n');
    let is_word = WORDS.split(' ').any(|word| mark.text == word);
    let needs_context = is_word || place.len() < if is_binary { UNMISTAKABLE } else { 3 };
    match (before, after) {
        (b'/' | b'~', b'/') if !is_word || mark.kind == Kind::User => true,
        (b'/' | b'@', b'\n' | b'"' | b'\'' | b':') | (b' ' | b'"' | b'\'' | b'\n', b'@') | (b'\n', b'\n')
            if !is_binary =>
        {
            !is_word || mark.kind == Kind::User || before != b'/'
        }
        (b'\n', b':') if text[place.end..].starts_with(b":x:") => true,
        _ if needs_context || after.is_ascii_alphanumeric() => false,
        // In compiled files, the byte before a path is its length. In JSON, a line may end in `\n`.
        _ => mark.kind == Kind::Home || !before.is_ascii_alphanumeric() || text[..place.start].ends_with(br"\n"),
    }
}

pub fn addresses(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let is_address = |text: &[u8]| {
        !NO_ADDRESS.iter().any(|sign| match sign.strip_suffix('$') {
            Some(ending) => text.ends_with_str(ending),
            None if sign.ends_with('@') => text.starts_with_str(sign),
            None => text.contains_str(sign),
        })
    };
    let found = text.contains(&b'@').then(|| ADDRESS.find_iter(text)).into_iter().flatten();
    found.filter(move |found| is_address(found.as_bytes())).map(|found| found.range())
}

/// Its mailbox is made of the user's name, or of the author's.
fn is_of_author(address: &[u8], marks: &[Mark]) -> bool {
    let mailbox = address.split_str("@").next().unwrap_or_default().to_ascii_lowercase();
    marks.iter().any(|mark| match mark.kind {
        Kind::User => mailbox.split(|byte| b".+".contains(byte)).any(|word| mark.text == word),
        Kind::Name => mark
            .text
            .to_ascii_lowercase()
            .fields()
            .any(|name| *name == mailbox || name.len() > 4 && mailbox.contains_str(name)),
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str) -> Vec<&str> {
        let known =
            [(Kind::User, "max"), (Kind::Name, "Max Madeup"), (Kind::Host, "walnut"), (Kind::Home, "/home/max")];
        let known = known.map(|(kind, text)| Mark { kind, text: text.into() });
        find(text.as_bytes(), &known).into_iter().map(|(place, _)| &text[place]).collect()
    }

    #[test]
    fn marks_and_the_authors_addresses_are_found_as_whole_words() {
        assert_eq!(found("open('/home/max/x') # on walnut"), ["/home/max", "max", "walnut"]);
        assert_eq!(found("max\nby <m.madeup+x@cs.example.edu>."), ["max", "m.madeup+x@cs.example.edu"]);
    }

    #[test]
    fn code_longer_words_and_strangers_raise_no_alarm() {
        let code =
            "y = max(x@self.bn, a@b.T) # walnuts, /home/maxine, icon@2x.png, git@example.org:a, max 5, bo@cpan.org";
        assert_eq!(found(code), [""; 0]);
    }
}
