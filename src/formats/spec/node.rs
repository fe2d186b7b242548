//! TOML values that know their place, so that every mistake can point at it.
//!
//! The `toml` crate parses the file. Its serde layer is not used: it would neither suggest the key that was meant, nor
//! point into a formula or a placeholder, nor name the place of a rule that spans two keys.

use std::ops::Range;

use toml::Spanned;
use toml::de::DeValue;

use super::parse_seconds;
use crate::formula::Mistake;
use crate::model::CommandLine;

pub type Checked<T> = Result<T, Mistake>;

#[derive(Clone, Copy)]
pub struct Node<'a> {
    /// For an item of an array, the array's key.
    pub key: &'a str,
    key_span: (usize, usize),
    value: &'a Spanned<DeValue<'a>>,
    source: &'a str,
}

/// A table whose keys are all known.
pub struct Table<'a>(Vec<Node<'a>>);

impl<'a> Table<'a> {
    pub fn get(&self, key: &str) -> Option<Node<'a>> {
        self.0.iter().find(|node| node.key == key).copied()
    }

    /// Reads each entry of the table under `key`, if there is one.
    pub fn section<T>(&self, key: &str, read: impl FnMut(Node<'a>) -> Checked<T>) -> Checked<Vec<T>> {
        self.get(key).map_or(Ok(Vec::new()), |section| section.entries()?.into_iter().map(read).collect())
    }
}

impl<'a> Node<'a> {
    pub fn root(source: &'a str, value: &'a Spanned<DeValue<'a>>) -> Self {
        Self { key: "", key_span: (0, 0), value, source }
    }

    pub fn key_span(self) -> Range<usize> {
        self.key_span.0..self.key_span.1
    }

    pub fn mistake(self, message: impl Into<String>) -> Mistake {
        Mistake::new(self.value.span(), message)
    }

    pub fn must_be(self, what: &str) -> Mistake {
        let written = &self.source[self.value.span()];
        let mistake = self.mistake(format!("`{}` must be {what}", self.key));
        match self.as_str() {
            Some(text) if text.parse::<f64>().is_ok() => mistake.with_hint("write a number without quotes"),
            None if what == "text" && written.len() < 40 => mistake.with_hint(format!("write \"{written}\"")),
            _ => mistake,
        }
    }

    /// Moves a mistake in this string's content to its place in the file.
    pub fn within(self, mistake: Mistake) -> Mistake {
        let (whole, content) = (self.value.span(), self.as_str().unwrap_or_default());
        let written = &self.source[whole.clone()];
        // Where escapes make the written form differ, the faulty part itself may still be found.
        let part = content.get(mistake.span.clone()).filter(|part| !part.is_empty());
        let start = written.find(content).map(|at| at + mistake.span.start).or_else(|| written.find(part?));
        let span = start.map_or(whole.clone(), |at| whole.start + at..whole.start + at + mistake.span.len());
        Mistake { span, ..mistake }
    }

    /// In the order of the file.
    pub fn entries(self) -> Checked<Vec<Self>> {
        let table = self.value.get_ref().as_table().ok_or_else(|| {
            self.must_be("a table").with_hint(format!("write `[{0}]`, or `{0} = {{ key = value }}`", self.key))
        })?;
        let entries = table.iter().map(|(key, value)| Self {
            key: key.get_ref(),
            key_span: (key.span().start, key.span().end),
            value,
            source: self.source,
        });
        let mut entries: Vec<Self> = entries.collect();
        entries.sort_by_key(|entry| entry.key_span);
        Ok(entries)
    }

    pub fn table(self, keys: &[&str]) -> Checked<Table<'a>> {
        let entries = self.entries()?;
        match entries.iter().find(|entry| !keys.contains(&entry.key)) {
            Some(entry) => Err(Mistake::unknown(entry.key_span(), "key here", entry.key, keys.iter().copied())),
            None => Ok(Table(entries)),
        }
    }

    pub fn is_table(self) -> bool {
        self.value.get_ref().is_table()
    }

    /// Reads the items of an array; a single value is an array of one.
    pub fn each<T>(self, mut read: impl FnMut(Self) -> Checked<T>) -> Checked<Vec<T>> {
        match self.value.get_ref().as_array() {
            Some(items) => items.iter().map(|value| read(Self { value, ..self })).collect(),
            None => Ok(vec![read(self)?]),
        }
    }

    pub fn as_str(self) -> Option<&'a str> {
        self.value.get_ref().as_str()
    }

    pub fn text(self) -> Checked<String> {
        let text = self.as_str().ok_or_else(|| self.must_be("text"))?;
        if text.contains('\0') { Err(self.must_be("free of NUL characters")) } else { Ok(text.into()) }
    }

    pub fn switch(self) -> Checked<bool> {
        self.value.get_ref().as_bool().ok_or_else(|| self.must_be("true or false"))
    }

    /// Text, a number or a truth value, as a command gets it.
    pub fn word(self) -> Checked<String> {
        match self.value.get_ref() {
            DeValue::Integer(_) => Ok(self.integer().ok_or_else(|| self.must_be("smaller"))?.to_string()),
            DeValue::Float(float) => Ok(float.as_str().into()),
            DeValue::Boolean(_) | DeValue::Datetime(_) => Ok(self.source[self.value.span()].into()),
            DeValue::String(_) => self.text(),
            DeValue::Array(_) | DeValue::Table(_) => Err(self.must_be("one piece of text or one number")),
        }
    }

    fn integer(self) -> Option<i128> {
        let integer = self.value.get_ref().as_integer()?;
        i128::from_str_radix(integer.as_str(), integer.radix()).ok()
    }

    pub fn whole<T: TryFrom<i128>>(self) -> Checked<T> {
        let whole = self.integer().and_then(|integer| T::try_from(integer).ok());
        whole.ok_or_else(|| self.must_be("a whole number, neither negative nor huge"))
    }

    pub fn number(self) -> Checked<f64> {
        let float = self.value.get_ref().as_float().and_then(|float| float.as_str().parse().ok());
        let number = float.or(self.integer().map(|integer| integer as f64));
        number.filter(|number| number.is_finite()).ok_or_else(|| self.must_be("a number"))
    }

    /// `0.05`, or `"5%"`.
    pub fn share(self) -> Checked<f64> {
        let percent = self.as_str().and_then(|text| text.strip_suffix('%')?.trim().parse::<f64>().ok());
        let share = percent.map_or_else(|| self.number(), |percent| Ok(percent / 100.0))?;
        if share >= 0.0 && share.is_finite() { Ok(share) } else { Err(self.must_be("zero or more")) }
    }

    /// A number of seconds, or text such as `"90s"`, `"10m"` or `"1h 30m"`.
    pub fn seconds(self) -> Checked<f64> {
        let seconds = self.as_str().map_or_else(|| self.number().ok(), parse_seconds);
        seconds.ok_or_else(|| self.must_be("a duration").with_hint("write it like \"90s\", \"10m\" or \"1h 30m\""))
    }

    pub fn choice<T: Copy>(self, kind: &str, choices: &[(&str, T)]) -> Checked<T> {
        let text = self.text()?;
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&text)).map(|(_, choice)| *choice);
        found.ok_or_else(|| Mistake::unknown(self.value.span(), kind, &text, choices.iter().map(|(name, _)| *name)))
    }

    pub fn command(self) -> Checked<CommandLine> {
        let is_array = self.value.get_ref().is_array();
        let words = if is_array { self.each(Self::word)? } else { vec![self.text()?] };
        match words.first().filter(|first| !first.trim().is_empty()) {
            None => Err(self.must_be("a shell line, or an array of a program and its arguments")),
            Some(line) if !is_array => Ok(CommandLine::Shell(line.clone())),
            Some(_) => Ok(CommandLine::Args(words)),
        }
    }
}
