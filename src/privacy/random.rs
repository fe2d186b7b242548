//! Tells a value that a generator drew from one that a person wrote, with no name to go by.

use std::ops::Range;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

use super::{names, pattern};

/// Whether any stretch of the value is random. `resnet50_bs128_lr1e3` and `Llama-3.1-8B-Instruct` have none.
pub fn is_random(value: &[u8]) -> bool {
    !names::is_sequence(value)
        && (is_uuid(value)
            || is_base64(value)
            || is_password(value)
            || value.split(is_separator).any(is_random_stretch))
}

/// A commit, a checksum or a UUID.
pub fn is_digest(value: &[u8]) -> bool {
    let digits = value.rsplit_str(":").next().unwrap_or(value);
    digits.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-')
}

/// The random words of a variable's value. Paths have none, although Nix and Spack put hashes in them.
pub fn words(value: &[u8]) -> Vec<Range<usize>> {
    static ADDRESS_OR_WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r#"(\w+://[^\s"',]+)|[^\s"',:;=&(){}\[\]]+=*"#));
    static ADDRESS_PART: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\w%+~-]+"));
    let is_path = |word: &[u8]| {
        let rest = if word.starts_with(b"-") { word.get(2..).unwrap_or_default() } else { word };
        names::is_path(rest) || word.starts_with(b"$") && !is_password(word) || word.contains(&b'/') && !is_base64(word)
    };
    if is_password(value) && !is_path(value) {
        return std::iter::once(0..value.len()).collect();
    }
    let mut found = Vec::new();
    for groups in ADDRESS_OR_WORD.captures_iter(value) {
        let whole = groups.get_match();
        if groups.get(1).is_some() && !whole.as_bytes().starts_with(b"file:") {
            let parts = ADDRESS_PART.find_iter(whole.as_bytes()).filter(|part| is_random(part.as_bytes()));
            found.extend(parts.map(|part| whole.start() + part.start()..whole.start() + part.end()));
        } else if !is_path(whole.as_bytes()) && is_random(whole.as_bytes()) {
            found.push(whole.range());
        }
    }
    found
}

fn is_separator(byte: &u8) -> bool {
    !byte.is_ascii_alphanumeric()
}

fn is_uuid(value: &[u8]) -> bool {
    static UUID: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}"));
    value.len() >= 36 && UUID.is_match(value)
}

/// Its few separators may cut it into stretches that are too short to judge.
fn is_base64(value: &[u8]) -> bool {
    let body = value.trim_end_with(|letter| letter == '=');
    let separators = body.iter().filter(|byte| is_separator(byte)).count();
    body.len() >= 20
        && body.iter().all(|byte| !is_separator(byte) || b"+/_-".contains(byte))
        && separators * 8 <= body.len()
        && is_shuffled(body)
}

/// As a password manager makes one, such as `k3J$9xQ!v2Lm`.
fn is_password(value: &[u8]) -> bool {
    value.len() >= 12
        && value.iter().all(u8::is_ascii_graphic)
        && value.find_byteset("!#$%^*?@").is_some()
        && value.iter().filter(|byte| is_separator(byte)).count() * 3 <= value.len()
        && !value.contains_str("://")
        && is_shuffled(value)
}

fn is_random_stretch(stretch: &[u8]) -> bool {
    let digits = stretch.iter().filter(|byte| byte.is_ascii_digit()).count();
    let is_mixed = (1..stretch.len()).contains(&digits);
    let switches = stretch.windows(2).filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit()).count();
    match stretch.len() {
        ..12 => false,
        12..16 => is_mixed && is_shuffled(stretch) && changes_of_class(stretch) * 2 > stretch.len(),
        _ if is_mixed && stretch.iter().all(u8::is_ascii_hexdigit) => true,
        length => is_shuffled(stretch) || length >= 20 && switches * 5 >= length && !is_mostly_words(stretch),
    }
}

/// Capitals and small letters in no order.
fn is_shuffled(text: &[u8]) -> bool {
    let count = |is: fn(&u8) -> bool| text.iter().filter(|byte| is(byte)).count();
    count(u8::is_ascii_uppercase).min(count(u8::is_ascii_lowercase)) * 12 >= text.len()
        && changes_of_class(text) * 3 >= text.len()
        && !is_mostly_words(text)
}

fn changes_of_class(text: &[u8]) -> usize {
    let class = |byte: u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    text.windows(2).filter(|pair| !pair.iter().any(is_separator) && class(pair[0]) != class(pair[1])).count()
}

fn is_mostly_words(text: &[u8]) -> bool {
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern("[A-Z][a-z]{2,}|[a-z]{4,}"));
    let is_spoken = |word: &&[u8]| {
        let consonants = word.split(|byte| b"aeiouy".contains(&byte.to_ascii_lowercase()));
        let rare = word.iter().filter(|byte| b"jqxzJQXZ".contains(byte)).count();
        consonants.map(<[u8]>::len).all(|run| run < word.len().min(4)) && rare * 4 < word.len()
    };
    WORD.find_iter(text).map(|word| word.as_bytes()).filter(is_spoken).map(<[u8]>::len).sum::<usize>() * 2 >= text.len()
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand::seq::IndexedRandom;

    use super::*;

    #[test]
    fn settings_that_people_write_have_no_random_word() {
        let settings = "resnet50_bs128_lr1e3_wd5e4 meta-llama/Llama-3.1-8B-Instruct Qwen2.5-7B-Instruct-Q4_K_M \
            x86_64-conda-linux-gnu RandomForestClassifier py311torch21cu118 AGATCGGAAGAGCACACGTCTGAACTCC \
            MKTAYIAKQRQISFVKSHFSRQ 7.0;7.5;8.0+PTX 20240131120000123456 rs=0:di=01;34:*.tar=01;31 RTX4090x2A100 \
            /nix/store/9bl5vg3zqc1m7r0d8a2xk4hfjw6nsp1y-python3/bin:/usr/bin -I/spack/zlib-4fq7m2zxk5c3bn6wd2rt7ya3hj/include \
            -XX:+UseG1GC,-XX:MaxRAMPercentage=75 https://example.org/sets/ILSVRC2012_img_val.tar en_US.UTF-8 \
            XGBoostWithEarlyStop :4096:8 max_split_size_mb:128 TheBloke/CodeLlama-13B-GPTQ runs/3f9a1c7e5b2d8046/a";
        for value in settings.split_whitespace() {
            assert!(words(value.as_bytes()).is_empty(), "{value}");
        }
    }

    #[test]
    fn nearly_every_drawn_key_is_known_for_one() {
        let (digits, small, large) = ("0123456789", "abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
        let mut generator = rand_chacha::ChaCha8Rng::seed_from_u64(1);
        let keys = [
            ([digits, "abcdef"].concat(), 32, 1000),
            ([digits, small, large].concat(), 32, 990),
            ([digits, small, large].concat(), 16, 930),
            ([digits, small, large, "+/"].concat(), 40, 990),
            ([digits, small, large, "-_"].concat(), 43, 995),
            ([digits, small].concat(), 32, 900),
            ([digits, large].concat(), 32, 950),
            ([digits, small, large, "!#$%^*"].concat(), 20, 890),
        ];
        let rates = keys.map(|(alphabet, length, least)| {
            let mut draw = || Vec::from_iter((0..length).map(|_| *alphabet.as_bytes().choose(&mut generator).unwrap()));
            ((0..1000).filter(|_| !words(&draw()).is_empty()).count(), least)
        });
        assert!(rates.iter().all(|(found, least)| found >= least), "{rates:?}");
    }

    #[test]
    fn only_the_key_in_an_address_is_random() {
        let address = "https://ping.example/v1/5d1c7a90-3b2e-4f68-9a41-c07e2b8d6f13?retry=3";
        let found: Vec<_> = words(address.as_bytes()).into_iter().map(|word| &address[word]).collect();
        assert_eq!(found, ["5d1c7a90-3b2e-4f68-9a41-c07e2b8d6f13"]);
    }
}
