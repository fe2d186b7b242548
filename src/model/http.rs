//! What a run asked of HTTP servers outside it, and what they replied.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};
use url::Url;

use super::component::{Component, Components, Key};
use super::{Blob, Digest, Layer, is_default, path};
use crate::text::count;

/// The name under which a bundle says that keys, cookies or signatures were taken out of its exchanges.
pub const CREDENTIALS: &str = "credentials";

/// The headers that choose what a server replies. A bundle keeps no other header of a request.
pub const TELLING_HEADERS: [&str; 12] = [
    "accept",
    "range",
    "if-match",
    "if-none-match",
    "if-modified-since",
    "if-range",
    "anthropic-version",
    "anthropic-beta",
    "openai-beta",
    "api-version",
    "x-github-api-version",
    "git-protocol",
];
/// Kept too, since a body cannot be read without them.
pub const BODY_HEADERS: [&str; 2] = ["content-type", "content-encoding"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    /// Where the run found the certificates that it was to trust. It may have printed that path.
    pub trust: BString,
    /// Of the servers that it reached on its machine's loopback.
    #[serde(default, skip_serializing_if = "is_default")]
    pub local_ports: BTreeSet<u16>,
    /// The addresses to which it could not connect. A replay cannot either.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unreachable: BTreeSet<String>,
    /// The withheld variables that its requests were signed with. A replay does as well with dummies.
    #[serde(default, skip_serializing_if = "is_default")]
    pub keys: BTreeSet<String>,
    /// The hosts whose TLS the author chose not to open.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spared: Vec<String>,
    /// In the order in which the requests came. They are stored in parts of their own.
    #[serde(skip)]
    pub exchanges: Arc<Vec<Exchange>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exchange {
    pub request: Request,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reply: Option<Reply>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub end: End,
    /// Where the client gave up: how many milliseconds after its request.
    #[serde(default, skip_serializing_if = "is_default")]
    pub waited_ms: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub asker: Asker,
    /// The hosted model that the request names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub model: Option<String>,
    /// Both bodies are left out, so it cannot be served.
    #[serde(default, skip_serializing_if = "is_default")]
    pub withheld: bool,
    /// In a hybrid: of the other side, for a request that its own side never made.
    #[serde(skip)]
    pub is_spare: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub method: String,
    pub url: String,
    pub headers: Headers,
    pub body: Blob,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    /// The whole first line, such as `HTTP/1.1 200 OK`.
    pub line: BString,
    pub headers: Headers,
    /// With its content coding, and without its chunks' frames.
    pub body: Blob,
    /// The lengths of its chunks, four bytes each, the lowest first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub chunks: Option<Blob>,
    /// The body holds marks in place of secrets.
    #[serde(default, skip_serializing_if = "is_default")]
    pub masked: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Headers(pub Vec<(String, BString)>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    #[default]
    Whole,
    /// The server closed the connection early.
    Broken,
    /// The client did, as after a timeout.
    Abandoned,
}

/// Which of an evaluation's commands made a request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Asker {
    /// `None` for a single command that was recorded by itself, and for `prepare`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cell: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub round: u32,
}

/// What a run asked of one server.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Host {
    pub host: String,
    pub requests: usize,
    pub models: BTreeSet<String>,
    /// Of the replies' bodies.
    pub bytes: u64,
}

impl Headers {
    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.0.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_slice())
    }

    /// The items of every header of this name, in lower case.
    pub fn list(&self, name: &str) -> Vec<String> {
        let values = self.0.iter().filter(|(own, _)| own.eq_ignore_ascii_case(name));
        let items = values.flat_map(|(_, value)| value.split_str(",")).map(|item| path::text(item.trim_ascii()));
        items.filter(|item| !item.is_empty()).map(|item| item.to_ascii_lowercase()).collect()
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|(own, _)| !own.eq_ignore_ascii_case(name));
    }

    /// In the place of the old one, if there is one.
    pub fn set(&mut self, name: &str, value: impl Into<BString>) {
        match self.0.iter_mut().find(|(own, _)| own.eq_ignore_ascii_case(name)) {
            Some((_, old)) => *old = value.into(),
            None => self.0.push((name.into(), value.into())),
        }
    }
}

/// Whether this field of a query signs an address or dates its signature. Those differ each time.
pub fn is_signing(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["x-amz-", "x-goog-", "oauth_"].iter().any(|start| name.starts_with(start))
        || ["signature", "sig", "expires", "key-pair-id", "awsaccesskeyid", "googleaccessid"].contains(&&*name)
}

impl Request {
    /// Its address without what signs it.
    pub fn lasting_url(&self) -> String {
        let Some((place, query)) = self.url.split_once('?') else { return self.url.clone() };
        let name_of = |field: &str| field.split('=').next().unwrap_or_default().to_owned();
        // These go with a signature, and mean other things without one.
        let is_signed = query.split('&').any(|field| is_signing(&name_of(field)));
        let is_companion = |name: &str| is_signed && ["Policy", "se", "st", "ske", "skt", "jwt"].contains(&name);
        let lasting = query.split('&').filter(|field| !is_signing(&name_of(field)) && !is_companion(&name_of(field)));
        match Vec::from_iter(lasting).join("&") {
            query if query.is_empty() => place.into(),
            query => format!("{place}?{query}"),
        }
    }

    pub fn key(&self) -> Key {
        Key::Http(format!("{} {}", self.method, self.lasting_url()))
    }

    pub fn host(&self) -> Option<url::Host> {
        Some(Url::parse(&self.url).ok()?.host()?.to_owned())
    }

    /// Whether a server may act on it.
    pub fn is_write(&self) -> bool {
        !["GET", "HEAD", "OPTIONS"].contains(&self.method.as_str())
    }

    /// The same for requests of one component that are written alike.
    pub fn identity(&self) -> Digest {
        Digest::of_parts([self.body.digest.as_ref(), self.headers.get("range").unwrap_or_default()])
    }
}

impl Reply {
    pub fn status(&self) -> u16 {
        self.line.fields().nth(1).and_then(|code| code.to_str().ok()?.parse().ok()).unwrap_or_default()
    }

    /// Keeps the declared length in step.
    pub fn replace_body(&mut self, body: Blob) {
        let declared = self.headers.get("content-length").and_then(|it| it.to_str().ok()?.trim().parse::<u64>().ok());
        if let Some(declared) = declared.filter(|_| body.size != self.body.size) {
            let length = declared.saturating_sub(self.body.size).saturating_add(body.size);
            self.headers.set("content-length", length.to_string());
        }
        self.body = body;
    }
}

impl Exchange {
    pub fn blobs(&self) -> impl Iterator<Item = Blob> + use<> {
        let of_reply = self.reply.as_ref().map(|reply| [Some(reply.body), reply.chunks]);
        of_reply.into_iter().flatten().flatten().chain([self.request.body])
    }

    /// Headers are left out: they hold dates and ids.
    pub fn answer(&self) -> Option<(u16, Blob)> {
        self.reply.as_ref().map(|reply| (reply.status(), reply.body))
    }
}

impl Traffic {
    /// Before anything has run.
    pub fn sparing(spared: Vec<String>) -> Self {
        Self { trust: "/tmp/evarc-trust".into(), spared, ..Self::default() }
    }

    pub fn by_key(&self) -> BTreeMap<Key, Vec<&Exchange>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for exchange in self.exchanges.iter().filter(|exchange| !exchange.is_spare) {
            groups.entry(exchange.request.key()).or_default().push(exchange);
        }
        groups
    }

    pub fn components(&self) -> Components {
        let component = |(key, mut exchanges): (Key, Vec<&Exchange>)| {
            // Different requests may come in any order.
            exchanges.sort_by_cached_key(|exchange| exchange.request.identity());
            let part = |exchange: &&Exchange| {
                let answer = exchange.answer().map(|(status, body)| format!("{status} {}", body.digest));
                format!("{} {}", exchange.request.identity(), answer.unwrap_or_default())
            };
            let digest = Digest::of_parts(exchanges.iter().map(part));
            let summary = format!("{}, {}", count(exchanges.len(), "request"), digest.short());
            (key, Component { layer: Layer::Instance, digest, summary })
        };
        self.by_key().into_iter().map(component).collect()
    }

    /// The replies' bodies, each with the exchange that has it.
    pub fn downloads(&self) -> impl Iterator<Item = (&Exchange, Blob)> {
        self.exchanges.iter().filter_map(|exchange| Some((exchange, exchange.reply.as_ref()?.body)))
    }

    /// All its objects but the downloads.
    pub fn other_blobs(&self) -> impl Iterator<Item = Blob> {
        let of = |it: &Exchange| [Some(it.request.body), it.reply.as_ref().and_then(|reply| reply.chunks)];
        self.exchanges.iter().flat_map(of).flatten()
    }

    pub fn hosts(&self) -> Vec<Host> {
        let mut hosts = BTreeMap::<String, Host>::new();
        for exchange in self.exchanges.iter() {
            let name = exchange.request.url.split('/').nth(2).unwrap_or_default();
            let host = hosts.entry(name.into()).or_insert_with(|| Host { host: name.into(), ..Host::default() });
            host.requests += 1;
            host.models.extend(exchange.model.clone());
            host.bytes = host.bytes.saturating_add(exchange.answer().map_or(0, |(_, body)| body.size));
        }
        hosts.into_values().collect()
    }

    /// Adds what another run exchanged.
    pub fn extend(&mut self, other: Self) {
        self.local_ports.extend(other.local_ports);
        self.keys.extend(other.keys);
        self.unreachable.extend(other.unreachable);
        Arc::make_mut(&mut self.exchanges).extend(Arc::unwrap_or_clone(other.exchanges));
    }

    pub fn has_asked(&self, asker: Asker) -> bool {
        self.exchanges.iter().any(|exchange| exchange.asker == asker)
    }

    /// The first side's, with the components that `is_taken` from the second. Each side's others are spares.
    pub fn mix([a, b]: [Option<&Self>; 2], is_taken: impl Fn(Key) -> bool) -> Option<Self> {
        let mut mixed = Self { trust: a.or(b)?.trust.clone(), ..Self::default() };
        for (side, is_second) in [(a, false), (b, true)] {
            let Some(side) = side else { continue };
            let marked = |it: &Exchange| Exchange { is_spare: is_taken(it.request.key()) != is_second, ..it.clone() };
            mixed.extend(Self { exchanges: Arc::new(side.exchanges.iter().map(marked).collect()), ..side.clone() });
        }
        Some(mixed)
    }

    /// A stranger's bundle must not add lines to what is served, or to a terminal.
    pub(super) fn fault(&self) -> Option<&'static str> {
        let breaks_line = |text: &[u8]| text.find_byteset("\r\n\0").is_some();
        let is_broken = |exchange: &Exchange| {
            let (request, reply) = (&exchange.request, exchange.reply.as_ref());
            let mut headers = reply.iter().flat_map(|reply| &reply.headers.0).chain(&request.headers.0);
            [request.method.as_bytes(), request.url.as_bytes()].into_iter().any(breaks_line)
                || reply.is_some_and(|reply| breaks_line(&reply.line))
                || headers.any(|(name, value)| breaks_line(name.as_bytes()) || breaks_line(value))
        };
        if !path::is_normal(&self.trust) || self.trust == "/" || path::is_kernel(&self.trust) {
            return Some("its folder of certificates is no plain, absolute path");
        }
        self.exchanges.iter().any(is_broken).then_some("an address or a header holds a line break")
    }
}

/// A request that the recording has no reply to.
#[derive(Clone, Debug, PartialEq)]
pub struct Miss {
    /// Its method and address.
    pub request: String,
    pub why: Missing,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Missing {
    NothingRecorded,
    /// The recording made it only this often.
    UsedUp(usize),
    Withheld,
    /// `nearest` has the method and address of the recorded request that is most like it.
    Differs {
        nearest: String,
        fields: Vec<FieldChange>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct FieldChange {
    pub field: Field,
    pub recorded: Option<String>,
    pub asked: Option<String>,
}

/// A part of a request by which it is matched.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    Method,
    /// Without its query.
    Address,
    Query(String),
    Header(String),
    /// Of JSON or a form, such as `messages[0].content`.
    Member(String),
    /// Any other body, as a whole.
    Body,
}
