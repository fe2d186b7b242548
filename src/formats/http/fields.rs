//! A request as the set of fields by which it is matched, so that order and spacing do not count.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use bstr::ByteSlice;
use percent_encoding::percent_decode_str;
use regex::Regex;
use serde_json::Value;

use crate::model::http::{Field, FieldChange, Request, TELLING_HEADERS};
use crate::model::{Blob, Digest, path};
use crate::text::size;

/// A longer body is matched by its bytes.
pub const LONGEST_BODY: u64 = 32 << 20;
/// So is JSON with more members than these.
const MOST_MEMBERS: usize = 200_000;
const LONGEST_SHOWN: usize = 64 << 10;

#[derive(Clone, Default)]
pub struct Fields(BTreeMap<Field, String>);

impl Fields {
    /// `content` is the decoded body, unless that is too long. `ignored` names members and fields of the query.
    pub fn of(request: &Request, content: Option<&[u8]>, ignored: &[String]) -> Self {
        let url = request.lasting_url();
        let (address, query) = url.split_once('?').unwrap_or((&url, ""));
        // `%2F` is not a slash.
        let parts = address.split('/').map(|part| percent_decode_str(part).decode_utf8_lossy().replace('/', "%2F"));
        let address = Vec::from_iter(parts).join("/");
        let mut fields = Self([(Field::Method, request.method.clone()), (Field::Address, address)].into());
        fields.add_form(query.as_bytes(), Field::Query);
        for name in TELLING_HEADERS {
            fields.0.extend(request.headers.get(name).map(|value| (Field::Header(name.into()), path::text(value))));
        }
        match content {
            Some([]) => {}
            Some(content) => fields.add_body(content, request.headers.get("content-type").unwrap_or_default()),
            None => fields.add_bytes(request.body),
        }
        fields.0.retain(|field, _| match field {
            Field::Query(name) | Field::Member(name) => !ignored.iter().any(|ignored| covers(ignored, name)),
            _ => true,
        });
        fields
    }

    fn add_body(&mut self, content: &[u8], kind: &[u8]) {
        let is_small = memchr::memchr_iter(b',', content).nth(MOST_MEMBERS).is_none();
        if let Some(tree @ (Value::Object(_) | Value::Array(_))) =
            is_small.then(|| serde_json::from_slice(content).ok()).flatten()
        {
            return self.add_json(String::new(), &tree);
        }
        let boundary = kind.split_once_str("boundary=").and_then(|(_, rest)| rest.split_str(";").next());
        let content = match boundary.map(|boundary| boundary.trim_with(|c| c == '"' || c == ' ')) {
            Some(boundary @ [_, ..]) => &content.replace([b"--", boundary].concat(), "--"),
            _ => content,
        };
        match content.to_str() {
            Ok(text) if text.len() <= LONGEST_SHOWN => {
                // curl declares any body to be a form.
                let is_form = text.contains('=') && !text.contains(char::is_whitespace);
                if is_form && kind.starts_with(b"application/x-www-form-urlencoded") {
                    self.add_form(content, Field::Member);
                } else {
                    self.0.insert(Field::Body, text.into());
                }
            }
            _ => self.add_bytes(Blob::of(content)),
        }
    }

    fn add_bytes(&mut self, content: Blob) {
        self.0.insert(Field::Body, format!("{} with the SHA-256 {}", size(content.size), content.digest));
    }

    /// A name that comes again keeps its values in order.
    fn add_form(&mut self, text: &[u8], field: fn(String) -> Field) {
        let decoded = |part: &[u8]| {
            let bytes = Vec::from_iter(percent_encoding::percent_decode(&part.replace("+", " ")));
            String::from_utf8(bytes).unwrap_or_else(|_| path::text(part))
        };
        let mut seen = BTreeMap::<String, usize>::new();
        for pair in text.split_str("&").filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once_str("=").unwrap_or((pair, b""));
            let (name, value) = (decoded(name), decoded(value));
            let turn = seen.entry(name.clone()).and_modify(|turn| *turn += 1).or_default();
            self.0.insert(field(if *turn == 0 { name } else { format!("{name}[{turn}]") }), value);
        }
    }

    fn add_json(&mut self, place: String, tree: &Value) {
        match tree {
            Value::Array(items) if !items.is_empty() => {
                items.iter().enumerate().for_each(|(index, item)| self.add_json(format!("{place}[{index}]"), item));
            }
            Value::Object(members) if !members.is_empty() => {
                for (name, member) in members {
                    let is_plain = !name.is_empty() && !name.contains(['.', '[', '"']);
                    let name = if is_plain { name.clone() } else { Value::from(name.as_str()).to_string() };
                    self.add_json(if place.is_empty() { name } else { format!("{place}.{name}") }, member);
                }
            }
            leaf => drop(self.0.insert(Field::Member(place), leaf.to_string())),
        }
    }

    pub fn without_range(&self) -> Self {
        let is_kept = |field: &Field| !matches!(field, Field::Header(name) if name.ends_with("range"));
        Self(self.0.iter().filter(|(field, _)| is_kept(field)).map(|(a, b)| (a.clone(), b.clone())).collect())
    }

    pub fn digest(&self) -> Digest {
        Digest::of_parts(self.0.iter().flat_map(|(field, value)| {
            let (kind, name) = match field {
                Field::Method => ("method", ""),
                Field::Address => ("address", ""),
                Field::Body => ("body", ""),
                Field::Query(name) => ("query", name.as_str()),
                Field::Header(name) => ("header", name.as_str()),
                Field::Member(name) => ("member", name.as_str()),
            };
            [kind, name, value]
        }))
    }

    /// From these, which were recorded, to those that are asked for.
    pub fn changes(&self, asked: &Self) -> Vec<FieldChange> {
        let all: BTreeSet<&Field> = self.0.keys().chain(asked.0.keys()).collect();
        let change = |field: &Field| FieldChange {
            field: field.clone(),
            recorded: self.0.get(field).cloned(),
            asked: asked.0.get(field).cloned(),
        };
        all.into_iter().filter(|field| self.0.get(field) != asked.0.get(field)).map(change).collect()
    }

    /// The hosted model that the request names.
    pub fn model(&self) -> Option<String> {
        static IN_ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"/models/([^/:]+):\w+$|/(?:deployments|model)/([^/]+)/\w").expect("the pattern is valid")
        });
        let in_body = self.0.get(&Field::Member("model".into())).and_then(|name| serde_json::from_str(name).ok());
        let in_address = || IN_ADDRESS.captures(self.0.get(&Field::Address)?)?.iter().flatten().nth(1);
        let is_asked = self.0.get(&Field::Method).is_some_and(|method| method == "POST");
        let name: String = in_body.or_else(|| Some(in_address()?.as_str().into())).filter(|_| is_asked)?;
        Some(crate::text::shortened(&name, 200))
    }
}

/// How far apart two requests are. Another method or address weighs most, then the words that one side lacks.
pub fn distance(changes: &[FieldChange]) -> (usize, usize) {
    fn words(text: &Option<String>) -> BTreeSet<&str> {
        text.iter().flat_map(|text| text.split(|letter: char| !letter.is_alphanumeric())).collect()
    }
    let places = changes.iter().filter(|change| matches!(change.field, Field::Method | Field::Address)).count();
    let unshared = |it: &FieldChange| 1 + words(&it.recorded).symmetric_difference(&words(&it.asked)).count();
    (places, changes.iter().map(unshared).sum())
}

/// Such as `messages.id` for `messages[3].id`.
pub fn without_indices(name: &str) -> String {
    static INDEX: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\[\d*\]").expect("the pattern is valid"));
    INDEX.replace_all(name, "").trim_start_matches('.').into()
}

fn covers(ignored: &str, name: &str) -> bool {
    let is_within =
        |name: &str| name.strip_prefix(ignored).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
    is_within(name) || is_within(&without_indices(name))
}
