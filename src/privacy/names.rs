//! Tells from its name and its looks whether a value is a secret.

use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

/// What a name says about its value, from the surest sign of a secret to the surest of none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hint {
    /// Whatever the value.
    Password,
    /// Unless the value is a small number or a path.
    Credential,
    /// The same, but the word is common in data too: `token`, `secret`.
    Likely,
    /// If the value looks random.
    Possible,
    Silent,
    /// Not even if the value looks random.
    Setting,
}

const PASSWORDS: &str = "password passwd passphrase passwort";
const CREDENTIALS: &str = "apikey accesskey secretkey privatekey authtoken accesstoken apitoken clientsecret sshpass";
/// After a secret's word, these name something about the secret.
const ATTRIBUTES: &str = "algorithm arn backend budget cache cmd command count dim dir directory enabled encoding \
    endpoint env expires expiry field file filename format header helper host id ids idx index len length lifetime \
    limit location max method min mode name path pattern policy port prefix prompt provider regex region required \
    sha size sock socket source stdin store timeout ttl type uri url user username var version";
/// Before any secret's word, these make a switch or a bound of it.
const SWITCHES: &str = "allow ask disable enable has is max min no num per require show skip use";
const TEXT_TOKENS: &str = "audio begin blank bos boi cls delimiter end eoi eos eot image mask pad padding sep \
    separator special start stop unk unknown video vision";
const STEPS: &str = "backward band compiler first forward high last llvm low multi one opt render second single two";
const PLAIN_KEYS: &str = "cache dict foreign gpg group hash idempotency index join label lookup object partition \
    primary pub public publishable row s3 shard sort text";
const SECRET_KEYS: &str = "access account admin anthropic api app auth aws azure client consumer deploy encryption \
    kaggle licence license master openai private secret service session shared signing stripe subscription wandb";
const REVISIONS: &str = "checksum commit digest hash md rev revision seed sha";
const IDENTIFIERS: &str = "branch checksum commit digest fingerprint hash model ref rev revision seed sha tag uuid";

fn listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

/// Splits at punctuation, digits at the end of a word, and the humps of `camelCase`.
fn words(name: &[u8]) -> Vec<String> {
    let mut spaced = String::new();
    for (at, byte) in name.iter().enumerate() {
        if at > 0 && name[at - 1].is_ascii_lowercase() && byte.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if byte.is_ascii_alphanumeric() { byte.to_ascii_lowercase().into() } else { ' ' });
    }
    let stem = |word: &str| match word.trim_end_matches(|c: char| c.is_ascii_digit()) {
        stem if stem.len() == 1 => word.to_owned(),
        stem => stem.to_owned(),
    };
    spaced.split(' ').map(stem).filter(|word| !word.is_empty()).collect()
}

pub fn hint(name: &[u8]) -> Hint {
    let words = words(name);
    let hints = words.iter().enumerate().map(|(at, word)| {
        let before = at.checked_sub(1).map_or("", |at| &words[at]);
        let after = &words[at + 1..];
        let hint = match word.as_str() {
            word if PASSWORDS.split(' ').any(|ending| word.ends_with(ending)) => Hint::Password,
            word if listed(CREDENTIALS, word) => Hint::Credential,
            "token" if listed(TEXT_TOKENS, before) => Hint::Setting,
            "pass" if listed(STEPS, before) => Hint::Setting,
            "key" if listed(PLAIN_KEYS, before) => Hint::Setting,
            "key" if listed(SECRET_KEYS, before) => Hint::Credential,
            "secret" if before.is_empty() && after.is_empty() => Hint::Likely,
            "secret" => Hint::Credential,
            "token" | "pass" | "pwd" | "pw" if listed(SECRET_KEYS, before) && after.is_empty() => Hint::Credential,
            "token" if after.is_empty() => Hint::Likely,
            "pass" | "pwd" | "pw" | "pat" | "credentials" if !before.is_empty() && after.is_empty() => Hint::Likely,
            "pwd" if name == b"PWD" => Hint::Setting,
            "pwd" | "authorization" => Hint::Likely,
            "key" | "keys" | "token" | "auth" | "pass" | "credential" | "credentials" | "creds" | "secrets"
            | "cookie" | "jwt" | "bearer" | "sig" | "signature" | "salt" => Hint::Possible,
            word if word.ends_with("token") || word.ends_with("secret") || word.ends_with("key") => Hint::Possible,
            _ => return None,
        };
        let is_about_it = listed(SWITCHES, before)
            || words.iter().any(|word| word == "public") && hint >= Hint::Likely
            || after.last().is_some_and(|last| listed(ATTRIBUTES, last))
            || hint != Hint::Password && listed(SWITCHES, &words[0]);
        Some(if is_about_it { Hint::Setting } else { hint })
    });
    hints.flatten().min().unwrap_or_else(|| match words.last() {
        Some(last) if listed(ATTRIBUTES, last) || listed(IDENTIFIERS, last) => Hint::Setting,
        _ => Hint::Silent,
    })
}

/// Whether it names a commit, a checksum or a seed. Telegram's `API_HASH` is a key.
pub fn is_of_revision(name: &[u8]) -> bool {
    let words = words(name);
    words.iter().any(|word| listed(REVISIONS, word))
        && !words.iter().any(|word| word == "api")
        && hint(name) >= Hint::Silent
}

impl Hint {
    pub fn accepts(self, value: &[u8]) -> bool {
        let is_small_number = value.len() < 8 && value.to_str().is_ok_and(|text| text.parse::<f64>().is_ok());
        match self {
            _ if is_placeholder(value) => false,
            Self::Password => true,
            Self::Credential => !is_path(value),
            Self::Likely => !is_path(value) && !is_small_number,
            Self::Possible => looks_random(value),
            Self::Silent | Self::Setting => false,
        }
    }
}

/// Stands for no value, for a switch, or for a value that is filled in later.
pub fn is_placeholder(value: &[u8]) -> bool {
    static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
        super::pattern(
            r"(?x) \[withheld | ^(?: | [01] | (?i: true|false|yes|no|on|off|none|null|nil|empty|auto|x{3,} )
            | [*.?~|>-]+ | \$[A-Z_][A-Z_0-9]* | \$\{.*\} | \$\(.*\) | \{[\w.\[\]]*\} | \{\{.*\}\} | <.*>
            | \[\w*\] | %\(\w+\)s | %s | (?i: your[-_\ ][a-z_\ -]* ) )$",
        )
    });
    PLACEHOLDER.is_match(value)
}

pub fn is_path(value: &[u8]) -> bool {
    let is_rooted = ["/", "./", "../", "~/"].iter().any(|start| value.starts_with_str(start));
    let is_file = [".json", ".txt", ".pem", ".key", ".yaml", ".yml"].iter().any(|end| value.ends_with_str(end));
    // One base64 key in 64 starts with a slash.
    let is_base64 = value.len() >= 32 && value.find_byteset("._-").is_none() && switches(value) * 4 >= value.len();
    is_file || is_rooted && !is_base64
}

/// How often a digit meets a letter, or a capital follows a small letter.
fn switches(value: &[u8]) -> usize {
    let is_switch = |a: u8, b: u8| {
        a.is_ascii_alphanumeric() && b.is_ascii_alphanumeric() && a.is_ascii_digit() != b.is_ascii_digit()
            || a.is_ascii_lowercase() && b.is_ascii_uppercase()
    };
    value.windows(2).filter(|pair| is_switch(pair[0], pair[1])).count()
}

pub fn looks_random(value: &[u8]) -> bool {
    let is_one_word = value.iter().all(|byte| byte.is_ascii_graphic() && !b",\"'".contains(byte));
    let is_hex = value.len() >= 24 && value.iter().all(u8::is_ascii_hexdigit);
    let is_mixed = value.len() >= 12 && switches(value) >= (value.len() / 7).max(4);
    is_one_word
        && (is_hex || is_mixed || super::random::is_random(value))
        && !is_path(value)
        && !value.contains_str("://")
}

/// Stock passwords that are ordinary words of programs too. Masking them everywhere would break those.
pub fn is_stock_word(value: &[u8]) -> bool {
    let stock = "password postgres postgresql username database localhost rabbitmq clickhouse anonymous";
    stock.split(' ').any(|word| value.eq_ignore_ascii_case(word.as_bytes())) || is_sequence(value)
}

/// Such as `0123456789abcdef`.
pub fn is_sequence(value: &[u8]) -> bool {
    value.len() > 4 && value.windows(2).filter(|pair| pair[0].wrapping_add(1) == pair[1]).count() * 4 >= value.len() * 3
}

/// A test's `password = "incorrect"` must not take that word out of every other file.
pub fn is_plain_words(value: &[u8]) -> bool {
    value.len() < 12 && value.iter().skip(1).all(|byte| byte.is_ascii_lowercase() || b" _.".contains(byte))
}
