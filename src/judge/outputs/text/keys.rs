//! Follows the keys of JSON, and of Python's dictionaries, wherever they appear in text.

const MAX_DEPTH: usize = 64;
const MAX_KEY: usize = 80;

#[derive(Default)]
pub struct Keys {
    /// The open brackets. An object has the key of its current value; a list has `None`.
    open: Vec<Option<Vec<u8>>>,
    too_deep: usize,
    quote: Option<u8>,
    escaped: bool,
    string: Vec<u8>,
}

impl Keys {
    /// No string spans lines, and no line within JSON starts with a letter: a stray bracket ends there.
    pub fn start_line(&mut self, text: &[u8]) {
        (self.quote, self.escaped) = (None, false);
        if text.first().is_some_and(u8::is_ascii_alphabetic) {
            *self = Self::default();
        }
    }

    pub fn feed(&mut self, text: &[u8]) {
        let start = if self.open.is_empty() { memchr::memchr(b'{', text).unwrap_or(text.len()) } else { 0 };
        for &byte in &text[start..] {
            match self.quote {
                Some(quote) if byte == quote && !self.escaped => self.quote = None,
                Some(_) => {
                    self.escaped = byte == b'\\' && !self.escaped;
                    self.string.extend((self.string.len() < MAX_KEY).then_some(byte));
                }
                None => self.structure(byte),
            }
        }
    }

    fn structure(&mut self, byte: u8) {
        let is_deepest = self.open.len() == MAX_DEPTH;
        match (byte, self.open.last_mut()) {
            (b'{' | b'[', _) if is_deepest => self.too_deep += 1,
            (b'{', _) => self.open.push(Some(Vec::new())),
            (b'[' | b'(', Some(_)) if !is_deepest => self.open.push(None),
            (b'}' | b']', _) if self.too_deep > 0 => self.too_deep -= 1,
            (b'}' | b']', _) | (b')', Some(None)) => drop(self.open.pop()),
            (b'"' | b'\'', Some(_)) => (self.quote, self.string) = (Some(byte), Vec::new()),
            (b':', Some(Some(key))) => *key = std::mem::take(&mut self.string),
            (b',', Some(Some(key))) => {
                key.clear();
                self.string.clear();
            }
            _ => {}
        }
    }

    pub fn is_open(&self) -> bool {
        self.path().next().is_some()
    }

    /// Within a string, after its first character.
    pub fn is_in_prose(&self) -> bool {
        self.quote.is_some() && !self.string.is_empty()
    }

    /// The keys that lead here, innermost first.
    pub fn path(&self) -> impl Iterator<Item = &[u8]> {
        let known = if self.too_deep == 0 { &self.open[..] } else { &[] };
        known.iter().rev().flatten().map(Vec::as_slice).filter(|key| !key.is_empty())
    }
}
