//! A PDF document without its dates and ids.

use std::io::{self, Cursor, Read};
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

use super::{Input, Kind, MAX_DOCUMENT, Member, read_up_to};
use crate::model::path;

/// The stamps, and the table of offsets, which moves when a stamp changes its length.
static PARTS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x-u)
        (?<date> /(?:CreationDate|ModDate|M)\s*\(D:[^)]{4,40}\)
               | xmp:(?:Create|Modify|Metadata)Date[>=][\x22']?[0-9T:.Z+-]{4,40} )
      | (?<id> /ID\s*\[\s*(?:(?:<[0-9A-Fa-f]{0,128}>|\((?s:[^\\)]|\\.){0,128}\))\s*){2}\]
             | uuid:[0-9A-Fa-f-]{32,36} | /DocChecksum\s*/[0-9A-F]{32} )
      | \d{10}\ \d{5}\ n\ ?[\r\n] | startxref\s+\d+";
    Regex::new(pattern).expect("the pattern is valid")
});

pub(super) fn open(mut input: Input) -> io::Result<std::vec::IntoIter<Member>> {
    let document = read_up_to(&mut input, MAX_DOCUMENT)?;
    let mut stamps = Vec::new();
    let rest = PARTS.replace_all(&document, |found: &Captures| {
        for label in ["date", "id"] {
            stamps.extend(found.name(label).map(|stamp| (label, path::text(stamp.as_bytes()))));
        }
        b""
    });
    let content = Cursor::new(rest.into_owned()).chain(input);
    Ok(vec![Member { stamps, kind: Some(Kind::Bytes), ..Member::new("", content) }].into_iter())
}
