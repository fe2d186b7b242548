//! Counts a file's names token by token, since its parsed form takes fifty times its size.

use std::collections::HashSet;

use toml_parser::Source;
use toml_parser::lexer::TokenKind;

use super::node::Checked;
use crate::formula::{MAX_CELLS, MAX_FACTORS, MAX_NAMES, Mistake};

/// The parser's own limit.
const MAX_DEPTH: usize = 80;
const SECTIONS: [(&str, usize); 7] = [
    ("instances", MAX_CELLS),
    ("subjects", MAX_CELLS),
    ("factors", MAX_FACTORS),
    ("quantities", MAX_NAMES),
    ("constants", MAX_NAMES),
    ("values", MAX_NAMES),
    ("claims", MAX_NAMES),
];

/// The first two keys of a path.
#[derive(Clone, Copy, Default)]
struct Path<'a> {
    section: Option<&'a str>,
    name: Option<&'a str>,
}

enum Open<'a> {
    Table(Path<'a>),
    Array { commas: usize },
}

/// What to parse: all, or where it is nested too deeply, enough for the parser to tell the first mistake.
pub fn within_limits(text: &str) -> Checked<&str> {
    let mut names: [HashSet<&str>; SECTIONS.len()] = Default::default();
    let (mut header, mut path, mut open, mut is_key) = (Path::default(), Path::default(), Vec::new(), true);
    for token in Source::new(text).lex() {
        let span = token.span().start()..token.span().end();
        let too_many = |most, what| Err(Mistake::new(span.clone(), format!("there are more than {most} {what}")));
        match (token.kind(), open.last_mut()) {
            (TokenKind::Atom | TokenKind::BasicString | TokenKind::LiteralString, _) if is_key => {
                let key = text[span.clone()].trim_matches(['"', '\'']);
                let Path { section: Some(section), name: None } = path else {
                    path.section.get_or_insert(key);
                    continue;
                };
                path.name = Some(key);
                if let Some((names, (_, most))) = names.iter_mut().zip(SECTIONS).find(|(_, own)| own.0 == section)
                    && names.insert(key)
                    && names.len() > most
                {
                    return too_many(most, section);
                }
            }
            (TokenKind::Equals, _) => is_key = false,
            (TokenKind::LeftSquareBracket, None) if is_key => path = Path::default(),
            (TokenKind::RightSquareBracket, None) => header = path,
            (TokenKind::Newline, None) => (path, is_key) = (header, true),
            (TokenKind::LeftSquareBracket, _) => open.push(Open::Array { commas: 0 }),
            (TokenKind::LeftCurlyBracket, _) => {
                open.push(Open::Table(path));
                is_key = true;
            }
            (TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket, _) => {
                open.pop();
                is_key = false;
            }
            (TokenKind::Comma, Some(Open::Table(table))) => (path, is_key) = (*table, true),
            (TokenKind::Comma, Some(Open::Array { commas })) if path.section == Some("factors") => {
                *commas += 1;
                if *commas > MAX_NAMES {
                    return too_many(MAX_NAMES, "levels");
                }
            }
            _ => {}
        }
        if open.len() > MAX_DEPTH + 1 {
            return Ok(&text[..span.end]);
        }
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_counted_in_each_way_to_write_them() {
        let ways = [
            ("[values]\n", "v# = 'a = 1'\n", ""),
            ("", "values.\"v#\".a = [1, 2]\nvalues.v#.b = {x = 1, y = 2}\n", ""),
            ("[other]\na = 1\n", "[values.v#]\nx = 1\ny = [\n[1],\n]\n", ""),
            ("values = {", "v# = { x = 1, y = 2 },\n", "}"),
        ];
        for (before, each, after) in ways {
            let text = |count: usize| {
                let entries: String = (0..count).map(|n| each.replace('#', &n.to_string())).collect();
                format!("{before}{entries}{after}")
            };
            assert!(within_limits(&text(MAX_NAMES)).is_ok(), "{each}");
            assert_eq!(within_limits(&text(MAX_NAMES + 1)).unwrap_err().message, "there are more than 2000 values");
        }
    }
}
