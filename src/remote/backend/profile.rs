//! Reads the form of `~/.aws/config` and `~/.aws/credentials`. No message quotes a line, which may hold a secret.

use std::collections::HashMap;

use crate::error::{Error, Result};
use crate::text::decode_lines;

/// A setting that is indented below `s3 =` is named `s3.NAME`.
pub type Section = HashMap<String, String>;

pub fn parse(bytes: &[u8]) -> Result<HashMap<String, Section>> {
    let text = decode_lines(bytes)?;
    let mut sections: HashMap<String, Section> = HashMap::new();
    let mut current = None;
    let mut parent: Option<(String, usize)> = None;
    for (whole, number) in text.lines().zip(1..) {
        let fault = |cause| Error::new(format!("line {number} {cause}"));
        let (line, indent) = (without_comment(whole).trim(), whole.len() - whole.trim_start().len());
        if let Some(heading) = line.strip_prefix('[') {
            let (name, _) = heading.split_once(']').ok_or_else(|| fault("lacks a `]`"))?;
            let name = name.split_whitespace().map(unquoted).collect::<Vec<_>>().join(" ");
            (current, parent) = (Some(sections.entry(name).or_default()), None);
        } else if !line.is_empty() {
            let (key, value) = line.split_once(['=', ':']).ok_or_else(|| fault("is not of the form `name = value`"))?;
            let section = current.as_mut().ok_or_else(|| fault("comes before any [profile]"))?;
            let (key, value) = (key.trim().to_lowercase(), unquoted(value.trim()));
            parent = parent.filter(|(_, outer)| indent > *outer);
            match &parent {
                Some((parent, _)) => drop(section.insert(format!("{parent}.{key}"), value.into())),
                None if value.is_empty() => parent = Some((key, indent)),
                None => drop(section.insert(key, value.into())),
            }
        }
    }
    Ok(sections)
}

/// A comment begins a line or follows a space, so a secret may hold `#` and `;`.
fn without_comment(line: &str) -> &str {
    let begins = |(at, _): &(usize, &str)| line[..*at].chars().next_back().is_none_or(char::is_whitespace);
    line.match_indices(['#', ';']).find(begins).map_or(line, |(at, _)| &line[..at])
}

fn unquoted(text: &str) -> &str {
    ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_from_windows_with_comments_and_quotes_reads_like_a_clean_one() {
        let clean = parse(b"[profile lab]\nregion=x\nsecret=a#b=\ns3 =\n  endpoint_url=http://h:1\nlast=1").unwrap();
        assert_eq!(clean["profile lab"]["s3.endpoint_url"], "http://h:1");
        assert_eq!((&*clean["profile lab"]["secret"], &*clean["profile lab"]["last"]), ("a#b=", "1"));
        let typed = "\u{feff}; ours\r\n[ profile  'lab' ] # note\r\n  REGION = \"x\" ; near\r\n  secret: a#b=\r\n\r\n\
                     s3=\r\n\tendpoint_url = http://h:1\r\nlast = 1\r\n";
        assert_eq!(parse(typed.as_bytes()).unwrap(), clean);
        assert_eq!(parse(&typed.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).unwrap(), clean);
    }

    #[test]
    fn a_stray_line_is_named_and_not_quoted() {
        let error = parse(b"[default]\r\nmade-up-secret\r\n").unwrap_err();
        assert_eq!(error.to_string(), "line 2 is not of the form `name = value`");
    }
}
