//! Finds secrets inside text: tokens by their shape, passwords in URLs, and values by their names.

use std::ops::Range;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

use super::names::{self, Hint};
use super::{literals, pattern, random};
use crate::text::after_byte_order_mark;

/// What the text is. Tokens of known shape and private keys count in each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    /// Nothing else counts.
    Binary,
    /// Installed software, which is full of examples: only a value that looks random counts.
    Library,
    /// The same, and any password in a URL.
    Output,
    /// In a language whose bare words are code: values that are plainly named and in quotes count too.
    Program,
    /// Any other text: bare values count too.
    Text,
    /// Settings, in which any value that is plainly named as a secret counts.
    Configuration,
    /// Arguments that each end in a NUL, or a variable's value: flags count too.
    CommandLine,
    /// A file that is meant for secrets: whatever looks random counts too.
    Credentials,
}

pub struct Finding {
    pub range: Range<usize>,
    /// What the text calls it, else what it is.
    pub name: String,
    /// Only its name gave it away.
    pub is_named: bool,
}

static SHAPE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) (?: (?:hf|api_org)_[A-Za-z0-9]{20,} | gh[pousr]_[A-Za-z0-9]{20,} | github_pat_\w{20,}
        | gl(?:pat|dt|rt|ptt)-[\w-]{20,} | sk-[\w-]{20,} | [sr]k_(?:live|test)_[A-Za-z0-9]{16,} | (?:AKIA|ASIA)[A-Z0-9]{16}\b
        | AIza[\w-]{35} | ya29\.[\w-]{20,} | xox[abeprs]-[\w-]{16,} | pypi-AgE[\w-]{30,} | npm_[A-Za-z0-9]{36}
        | dckr_pat_[\w-]{20,} | (?:gsk|r8)_[A-Za-z0-9]{32,} | wandb_v1_\w{20,} | dapi[0-9a-f]{32}
        | (?:xai|pplx|nvapi|tvly|csk|tskey|GOCSPX|PMAK|xapp)-[\w-]{24,} | (?:pcsk|lsv2|KGAT|ntn|lin_api|sbp|dop_v1)_\w{30,}
        | hvs\.[\w-]{24,} | sk\.eyJ[\w.-]{40,} | 1//0[\w-]{40,}
        | SG\.[\w-]{20,}\.[\w-]{20,} | AGE-SECRET-KEY-1[A-Z0-9]{50,} | eyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,} )
        | https://(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/[\w/-]{20,}",
    )
});
static PRIVATE_KEY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----[\w\s+/=:,.\\-]{40,}?-----END [A-Z0-9 ]+-----")
});
static URL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"://([^\s\x00/:"']*)(?::([^\s\x00/"']*|[^\s\x00/"'0-9][^\s\x00"'@]*))?@[\w\[/]"#));
static HEADER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?i)authorization["']?[ ]*[:=][ ]*["']?(?:bearer|basic|token)[ ]+([\w.~+/=-]+)|\bbearer[ ]+([\w.~+/=-]+)"#,
    )
});
/// Clients that take a password in a way of their own.
static CLIENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?x) \bcurl\b[^|;&\n]*?[\ \x00](?:-u|--user|--proxy-user)[\ \x00=]?["']?[^\s\x00:]*:([^\s\x00"']+)
        | \b(?:mysql|mariadb)[\w-]*(?:[\ \x00][^|;&\n]*?)?[\ \x00]-p["']?([^\s\x00"']+)
        | \b(?:sshpass|docker[\ \x00]login[^|;&\n]*?)[\ \x00]-p[\ \x00]?["']?([^\s\x00"']+)
        | \bredis-cli\b[^|;&\n]*?[\ \x00]-a[\ \x00]["']?([^\s\x00"']+)
        | \w:([^\s\x00:"']+)@(?:tcp|unix)\("#,
    )
});
static ANY_NAME: LazyLock<Regex> = LazyLock::new(|| name_pattern("[A-Za-z_]"));
/// Spares a large JSON file a look at each of its keys.
static TELLING_NAME: LazyLock<Regex> =
    LazyLock::new(|| name_pattern("(?i:pass|pw|pat|token|secret|key|auth|cred|cookie|jwt|bearer|sig|salt)"));

/// A flag or a name that contains `part`, and what separates it from its value.
fn name_pattern(part: &str) -> Regex {
    let name = format!(r"[\w.-]*{part}[\w.-]*");
    pattern(&format!(r#"(?:^|[\s\x00"'])(-{name})(?:=|[ \t]+|\x00)|({name})["']?[ \t]*[=:][ \t]*"#))
}

/// Findings in the order of the text. None lies at the same place as another.
pub fn find(text: &[u8], source: Source) -> Vec<Finding> {
    let named = |name: &'static str| move |range| Finding { range, name: name.into(), is_named: false };
    // Prose and examples say `Authorization: Basic auth` and `user:password@host`.
    let is_real = |at: &Range<usize>| {
        let value = &text[at.clone()];
        let is_word = value.iter().all(|byte| byte.is_ascii_alphabetic() || b"_-".contains(byte));
        let is_example = names::is_stock_word(value) || is_word && names::hint(value) != Hint::Silent;
        source >= Source::Configuration || random::is_random(value) || source > Source::Library && !is_example
    };
    let mut found = Vec::new();
    if source >= Source::Configuration {
        found.extend(assignments(text, source));
    } else if source > Source::Binary {
        found.extend(literals::find(text, source));
    }
    if source > Source::Binary {
        let is_token = |at: &Range<usize>| source >= Source::Configuration || names::looks_random(&text[at.clone()]);
        found.extend(headers(text).filter(is_token).map(named("TOKEN")));
        found.extend(url_credentials(text).filter(is_real).map(named("PASSWORD")));
    }
    if source >= Source::Program && source != Source::Configuration && has_client(text) {
        let passwords = CLIENT.captures_iter(text).filter_map(|groups| groups.iter().skip(1).flatten().next());
        let passwords = passwords.map(|hit| hit.range()).filter(|at| is_given(&text[at.clone()]));
        found.extend(passwords.filter(is_real).map(named("PASSWORD")));
    }
    found.extend(shapes(text).map(named("TOKEN")));
    found.extend(PRIVATE_KEY.find_iter(text).map(|hit| hit.range()).map(named("PRIVATE_KEY")));
    found.sort_by_key(|finding| (finding.range.start, finding.range.end));
    found.dedup_by(|a, b| a.range == b.range);
    found
}

/// Spares most texts the slower search.
fn has_client(text: &[u8]) -> bool {
    ["curl", "mysql", "mariadb", "sshpass", "login", "redis-cli", "@tcp(", "@unix("]
        .iter()
        .any(|word| text.contains_str(word))
}

pub fn has_private_key(text: &[u8]) -> bool {
    PRIVATE_KEY.is_match(text) || text.starts_with(b"PuTTY-User-Key-File-")
}

fn shapes(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    // `sk-learn-baseline-with-defaults` and `hf_xxxxxxxxxxxxxxxxxxxxxxxx` are no tokens.
    let is_token = |token: &[u8]| {
        let is_prose =
            token.starts_with(b"sk-") && token.split(|byte| b"-_".contains(byte)).all(|word| word.len() < 16);
        let is_example = token.ends_with(b"xxxxxxxx") || token.ends_with(b"EXAMPLE");
        // A peptide of twenty letters may begin with `ASIA`.
        let is_sequence = token.iter().all(u8::is_ascii_uppercase) && token.find_byteset("BJOUXZ").is_none();
        !is_example && !is_sequence && (!is_prose || random::is_random(token))
    };
    // In a pickle its length comes before it, and in a notebook the `n` of `\n`. In base64, anything may.
    let stands_alone = move |token: Range<usize>| {
        let before = &text[token.start.saturating_sub(16)..token.start];
        let joined =
            before.iter().rev().take_while(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(byte)).count();
        let follows_word = before.last().is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
        let is_in_base64 =
            joined == 16 && random::is_random(before) && text[token.clone()].find_byteset("_-.").is_none();
        !is_in_base64 && (!follows_word || joined <= 2 && random::is_random(&text[token]))
    };
    SHAPE
        .find_iter(text)
        .filter(move |hit| is_token(hit.as_bytes()) && stands_alone(hit.range()))
        .map(|hit| hit.range())
}

/// Neither a placeholder nor a shell's reference to a variable.
fn is_given(value: &[u8]) -> bool {
    !names::is_placeholder(value) && (!value.starts_with(b"$") || names::looks_random(value))
}

fn url_credentials(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    URL.captures_iter(text).flat_map(|groups| {
        let user = groups.get(1).filter(|user| user.len() >= 16 && names::looks_random(user.as_bytes()));
        let password = groups.get(2).filter(|password| is_given(password.as_bytes()));
        let password = password.filter(|password| password.as_bytes() != b"x-oauth-basic");
        [user, password].into_iter().flatten().map(|hit| hit.range())
    })
}

fn headers(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    HEADER.captures_iter(text).filter_map(|groups| {
        let bare = groups.get(2).filter(|hit| names::looks_random(hit.as_bytes()));
        groups.get(1).or(bare).filter(|hit| is_given(hit.as_bytes())).map(|hit| hit.range())
    })
}

fn assignments(text: &[u8], source: Source) -> impl Iterator<Item = Finding> {
    let names: &Regex = if source == Source::Credentials { &ANY_NAME } else { &TELLING_NAME };
    // A flag's separator also opens the next flag, so each search starts on the last byte of the one before.
    let matches =
        std::iter::successors(names.captures(text), move |last| names.captures_at(text, last.get(0)?.end() - 1));
    matches.filter_map(move |groups| {
        let (name, start) = (groups.get(1).or(groups.get(2))?, groups.get(0)?.end());
        let hint = match names::hint(name.as_bytes()) {
            Hint::Silent if source == Source::Credentials => Hint::Possible,
            Hint::Silent | Hint::Setting => return None,
            hint => hint,
        };
        let assignment = Assignment { text, name: name.range(), start, source };
        let range = assignment.secret(hint)?;
        Some(Finding { range, name: name.as_bytes().to_str_lossy().trim_start_matches('-').into(), is_named: true })
    })
}

/// A name, and the place where its value starts.
struct Assignment<'a> {
    text: &'a [u8],
    name: Range<usize>,
    start: usize,
    source: Source,
}

impl Assignment<'_> {
    fn secret(&self, hint: Hint) -> Option<Range<usize>> {
        let (range, is_literal) = match (self.rest_of_argument(), self.quoted()) {
            (Some(range), _) => (range, true),
            (None, Some(range)) => (range, self.text[self.start] == b'\''),
            (None, None) => (self.rest_of_line().unwrap_or_else(|| self.word()), false),
        };
        let value = &self.text[range.clone()];
        let is_quoted = range.start > self.start;
        let is_next_flag = value.starts_with(b"--") || value.starts_with(b"-") && value.len() == 2;
        let first_word = value.split_str(" ").next()?.to_ascii_lowercase();
        let is_found_elsewhere = matches!(&first_word[..], b"bearer" | b"basic" | b"token")
            || self.text[..self.name.start].ends_with(b"://");
        let is_secret = hint.accepts(value)
            && (is_literal || is_given(value))
            && !(is_next_flag || is_found_elsewhere || self.is_data(hint, value))
            && if is_quoted { !self.ends_a_string() } else { is_literal || !self.is_code(value) };
        is_secret.then_some(range)
    }

    /// Words of a text, as in `"token": "cat"` or `"password": "Enter your password"`.
    fn is_data(&self, hint: Hint, value: &[u8]) -> bool {
        let is_prose = value.iter().all(|byte| byte.is_ascii_alphabetic() || b" .,:!?".contains(byte));
        let name = &self.text[self.name.clone()];
        match (self.source, hint) {
            (Source::CommandLine, _) => name == b"token" && is_prose && value.len() < 8,
            (Source::Credentials, _) => false,
            (_, Hint::Likely) => value.len() < 8 || is_prose,
            (_, Hint::Possible) => name.eq_ignore_ascii_case(b"key"),
            _ => is_prose && value.contains(&b' ') && value.to_lowercase().contains_str("password"),
        }
    }

    /// A bare value that is syntax, as in `"password": 7`, `token = words[0]` or `if password: stop`.
    fn is_code(&self, value: &[u8]) -> bool {
        let separator = &self.text[self.name.end..self.start];
        if separator.find_byteset("\"'").is_some() {
            return true;
        } else if self.source != Source::CommandLine {
            return value.first().is_some_and(|byte| b"{[!".contains(byte));
        }
        let is_header = self.text[self.name.clone()].contains(&b'-');
        let is_loose = separator.len() > 1 && separator.contains(&b'=') || separator.contains(&b':') && !is_header;
        let has_syntax = value.find_byteset("()[]{}*\\").is_some() || value.ends_with(b",") || value.starts_with(b"=");
        has_syntax || is_loose && !(value.len() >= 6 && value.iter().any(u8::is_ascii_digit))
    }

    /// In `print("token:", name)` the quote after the name closes a string, and opens no value.
    fn ends_a_string(&self) -> bool {
        let before = &self.text[..self.start];
        let line = &before[before.rfind_byteset("\n\0").unwrap_or(0)..];
        let quote = self.text[self.start];
        (line.find_iter(&[quote]).count() - line.find_iter(&[b'\\', quote]).count()) % 2 == 1
    }

    fn until(&self, ends: &str) -> Range<usize> {
        self.start..self.text[self.start..].find_byteset(ends).map_or(self.text.len(), |length| self.start + length)
    }

    /// `--password X`, `--password=X` or `password=X` as arguments of their own: no shell reads those.
    fn rest_of_argument(&self) -> Option<Range<usize>> {
        let starts_argument = self.text[..self.name.start].last().is_none_or(|byte| *byte == 0);
        let range = self.until("\0");
        let is_one_value =
            self.text[self.name.start] == b'-' || self.text[range.clone()].find_byteset(" ;&\n").is_none();
        let is_joined = matches!(&self.text[self.name.end..self.start], b"=" | b"\0");
        (starts_argument && is_joined && is_one_value && range.end < self.text.len()).then_some(range)
    }

    fn quoted(&self) -> Option<Range<usize>> {
        let quote = *self.text.get(self.start).filter(|byte| b"\"'".contains(byte))?;
        let mut at = self.start + 1;
        while *self.text.get(at).filter(|byte| **byte != 0)? != quote {
            at += if self.text[at] == b'\\' && quote == b'"' { 2 } else { 1 };
        }
        Some(self.start + 1..at)
    }

    /// In a file, a name that opens its line owns the line, up to a comment.
    fn rest_of_line(&self) -> Option<Range<usize>> {
        let before = self.text[..self.name.start].rsplit_str("\n").next()?;
        if self.source == Source::CommandLine || !matches!(after_byte_order_mark(before).trim(), b"" | b"-" | b"export")
        {
            return None;
        }
        let line = &self.text[self.until("\r\n")];
        let end = [" #", "\t#", " ;"].iter().filter_map(|comment| line.find(comment)).min().unwrap_or(line.len());
        Some(self.start..self.start + line[..end].trim_end().len()).filter(|_| !line.starts_with(b"#"))
    }

    fn word(&self) -> Range<usize> {
        self.until(if self.source == Source::CommandLine { " \t\r\n\0;&|\"'`" } else { " \t\r\n\0;&\"',}<" })
    }
}
