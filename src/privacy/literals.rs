//! Finds secrets that are written out beside their name in a script, a notebook, a log or any other text.
//!
//! Most of what follows `password =` in a program is code, and a mark in its place would break the replay. So a value
//! counts only where it is written as a literal: in quotes, as a shell assigns it, or in letters that look random.

use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

use super::find::{Finding, Source};
use super::names::{self, Hint};
use super::{pattern, random};

const LONGEST_NAME: usize = 80;

/// What follows a name. A notebook has a backslash before each double quote.
static VALUE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?x) ^ (?<closed> \\?["'] \]{0,2} )?
        (?<separator> (?: :\ *\w+ )? [\ \t]* (?: => | := | <- | = ) [\ \t]* | [\ \t]* [:,] [\ \t]* | [\ \t]+ )
        (?: [bru]? \\?" (?<double> [^"\\\n]+ ) \\?" | [bru]? ' (?<single> [^'\n]+ ) '
          | (?<bare> [^\s"'`\\,;&|<>(){}\[\]=] [^\s"'`\\,;&|<>(){}\[\]]* ) )"#,
    )
});

pub fn find(text: &[u8], source: Source) -> Vec<Finding> {
    static TELLING: LazyLock<Regex> = LazyLock::new(|| pattern("(?i)pass|pw|_pat|token|secret|key|auth|cred|jwt"));
    let in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    let (mut found, mut from) = (Vec::new(), 0);
    while let Some(word) = TELLING.find_at(text, from) {
        let start = word.start() - text[..word.start()].iter().rev().take(LONGEST_NAME).take_while(in_name).count();
        from = word.end() + text[word.end()..].iter().take(LONGEST_NAME).take_while(in_name).count();
        // In a notebook, a name at the start of a line follows the `n` of `\n`.
        let start = start + usize::from(text[..start].ends_with(b"\\") && start < word.start());
        if let Some(literal) = Literal::after(text, start, from).filter(|literal| literal.is_secret(source)) {
            let name = literal.name.to_str_lossy().trim_start_matches('-').into();
            found.push(Finding { range: literal.start..literal.start + literal.value.len(), name, is_named: true });
        }
    }
    found
}

struct Literal<'a> {
    /// The line, up to the name.
    before: &'a [u8],
    name: &'a [u8],
    is_name_quoted: bool,
    separator: &'a [u8],
    value: &'a [u8],
    start: usize,
    is_quoted: bool,
    next: Option<u8>,
}

impl<'a> Literal<'a> {
    fn after(text: &'a [u8], name_start: usize, name_end: usize) -> Option<Self> {
        let rest = &text[name_end..text.len().min(name_end + 4096)];
        let groups = VALUE.captures(rest)?;
        let quoted = groups.name("double").or(groups.name("single"));
        let value = quoted.or(groups.name("bare"))?;
        Some(Self {
            before: text[name_start.saturating_sub(200)..name_start].rsplit_str("\n").next()?,
            name: &text[name_start..name_end],
            is_name_quoted: groups.name("closed").is_some(),
            separator: groups.name("separator")?.as_bytes(),
            value: value.as_bytes(),
            start: name_end + value.start(),
            is_quoted: quoted.is_some(),
            next: rest.get(value.end()).copied(),
        })
    }

    fn is_secret(&self, source: Source) -> bool {
        if self.value.len() < 4 || !self.is_assignment() || self.stands_for_a_value() {
            return false;
        }
        let is_random = || random::is_random(self.value) && !self.value.contains(&b' ') && !self.is_code();
        let is_lenient = matches!(source, Source::Text | Source::Program) && self.separator.trim() != b",";
        match names::hint(self.name) {
            Hint::Password | Hint::Credential => is_random() || is_lenient && self.is_literal(source),
            Hint::Likely if is_capitals(self.name) => {
                is_random() || is_lenient && self.is_literal(source) && self.value.len() >= 8 && self.has_digit()
            }
            // Data sets have a `token` or a `key` in every row, and programs print them.
            Hint::Likely => is_lenient && is_random(),
            Hint::Possible => {
                self.name.len() > 4
                    && !self.name.ends_with(b"keys")
                    && (is_lenient || is_capitals(self.name))
                    && is_random()
            }
            Hint::Silent | Hint::Setting => false,
        }
    }

    fn is_assignment(&self) -> bool {
        match self.separator.trim() {
            // As in `getenv("API_KEY", "...")`.
            b"," => self.is_name_quoted && is_capitals(self.name),
            b"" => self.name.starts_with(b"--") || self.follows(&["setenv", "ENV", "%env", "-x", "-gx"]),
            _ => !self.before.ends_with(b"://"),
        }
    }

    fn follows(&self, commands: &[&str]) -> bool {
        commands.iter().any(|command| self.before.trim_end().ends_with_str(command))
    }

    /// A placeholder, a reference, a template, a path, a prompt, or the name of a variable to read it from.
    fn stands_for_a_value(&self) -> bool {
        let value = self.value;
        let is_prompt = value.contains(&b' ') && (names::hint(value) != Hint::Silent || value.ends_with(b" "));
        let is_camel_case = value.windows(2).any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
        let is_name_of_one = is_camel_case
            && (!self.is_quoted || !self.has_digit())
            && names::hint(value) != Hint::Silent
            && !value.contains(&b'-');
        names::is_placeholder(value)
            || is_name_of_one
            || value.iter().filter(|byte| byte.is_ascii_alphanumeric()).count() < 3
            || value.contains_str("(?")
            || value.starts_with(b"$") && !random::is_random(value)
            || value.find_byte(b'{').is_some_and(|open| value[open..].contains(&b'}'))
            || value.contains_str("%s")
            || value.contains_str("://")
            || names::is_path(value)
            || names::is_stock_word(value)
            || value.eq_ignore_ascii_case(self.name)
            || is_capitals(value) && !self.has_digit()
            || is_prompt
    }

    fn is_literal(&self, source: Source) -> bool {
        // Translations and vocabularies have a `"password": "contraseña"`.
        let is_words = !self.value.iter().any(|byte| byte.is_ascii_digit() || b"!#$%&*+=?@^_-".contains(byte));
        if self.is_quoted {
            let is_entry = self.is_name_quoted && self.separator.trim() == b":";
            return !self.ends_a_string()
                && !(is_entry && is_words && (self.value.len() < 14 || self.value.contains(&b' ')));
        }
        let is_shell = self.separator == b"=" && is_capitals(self.name) || self.follows(&["export", "setenv"]);
        let owns_line = self.before.trim().is_empty() && self.next.is_none_or(|next| b"\r\n".contains(&next));
        let is_setting = source == Source::Text && owns_line && (self.has_digit() || self.separator == b"=");
        !self.is_code() && !self.is_name_quoted && (is_shell || is_setting || self.name.starts_with(b"--") && !is_words)
    }

    /// As in `key=load()`, `token=args.token2` or `PASSWORD=password,`.
    fn is_code(&self) -> bool {
        let is_identifier = |word: &[u8]| {
            word.first().is_some_and(|first| !first.is_ascii_digit())
                && word.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
                && !random::is_random(word)
        };
        let is_path_of_names = self.value.split_str(".").all(is_identifier);
        !self.is_quoted
            && (self.next.is_some_and(|next| b"([".contains(&next))
                || is_path_of_names
                    && (self.value.contains(&b'.') || self.next.is_some_and(|next| b",)".contains(&next))))
    }

    /// In `print("password: " + given + "!")` the quote after the name closes a string, and opens no value.
    fn ends_a_string(&self) -> bool {
        let is_joined = |edge: &[u8]| b" +,.%)".contains(&edge[0]);
        is_joined(self.value) || self.value.ends_with(b" ")
    }

    fn has_digit(&self) -> bool {
        self.value.iter().any(u8::is_ascii_digit)
    }
}

fn is_capitals(text: &[u8]) -> bool {
    text.iter().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || *byte == b'_')
}
