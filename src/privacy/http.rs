//! Keys, cookies and signatures in HTTP exchanges: in headers, addresses and bodies, compressed ones too.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use bstr::{BString, ByteSlice};
use rayon::prelude::*;
use regex::bytes::Regex;

use super::content::Reach;
use super::edit::{Edit, Editor};
use super::find::{self, Source};
use super::inputs::{Masked, mask};
use super::mask::{Inputs, Masker, Outputs, PLAIN_MARK, mark};
use super::names::{self, Hint};
use super::overrules::Choice;
use super::scans::{File, Purpose};
use super::vault::{Secret, Vault};
use super::{Secrets, pattern};
use crate::error::Result;
use crate::formats::http::coding;
use crate::model::component::Key;
use crate::model::http::{BODY_HEADERS, CREDENTIALS, Exchange, Headers, Request, TELLING_HEADERS, Traffic};
use crate::model::{Blob, path};
use crate::store::Staging;

/// A longer body is a download, and is searched as an output is.
const LONGEST_MESSAGE: u64 = 1 << 20;
/// A body that unpacks to more cannot be searched, and is withheld.
const LARGEST_DECODED: u64 = 16 << 30;
const LABEL: &str = "http";

/// Makes the secrets of a request, their marks and their dummies all alike, so that none of them decides a match.
pub struct RequestMasker(Masker);

impl RequestMasker {
    pub fn head(&self, request: &Request) -> Request {
        let url = path::text(&self.text(request.url.clone().into()));
        let headers = request.headers.0.iter().filter(|(name, _)| is_kept(name));
        let headers = Headers(headers.map(|(name, value)| (name.clone(), self.text(value.to_vec()).into())).collect());
        Request { method: request.method.clone(), url, headers, body: request.body }
    }

    pub fn body(&self, content: Vec<u8>) -> Vec<u8> {
        self.text(content)
    }

    fn text(&self, text: Vec<u8>) -> Vec<u8> {
        let text = Outputs(&self.0).text(&text).unwrap_or(text);
        Found.text(&text).unwrap_or(text)
    }
}

/// Masks what the text itself gives away, such as a signature that was computed from a dummy.
struct Found;

impl Editor for Found {
    fn edits(&self, text: &[u8]) -> Vec<Edit> {
        let found = find::find(text, Source::Output).into_iter().map(|finding| finding.range);
        let mut places = Vec::from_iter(found.chain(named_values(text).into_iter().map(|(_, place)| place)));
        places.sort_by_key(|place| (place.start, std::cmp::Reverse(place.end)));
        places.into_iter().map(|range| Edit { range, replacement: PLAIN_MARK.into() }).collect()
    }

    fn reach(&self) -> usize {
        0
    }
}

impl Secrets {
    pub fn request_masker(&self, dummies: &[BString]) -> Result<RequestMasker> {
        let mut secrets = self.state().to_mask();
        secrets.extend(dummies.iter().map(|dummy| Secret::at("DUMMY", dummy, 0..dummy.len())));
        Masker::new(&secrets).map(RequestMasker)
    }

    pub fn learn_traffic(&self, traffic: &Traffic, staging: &Staging) -> Result<()> {
        let mut bodies = Vec::new();
        for exchange in traffic.exchanges.iter().filter(|exchange| self.is_open(exchange)) {
            let (request, reply) = (&exchange.request, exchange.reply.as_ref());
            let mut found = secrets_in(request.url.as_bytes());
            for (headers, body) in
                [(&request.headers, request.body)].into_iter().chain(reply.map(|it| (&it.headers, it.body)))
            {
                found.extend(headers.0.iter().flat_map(|(name, value)| secrets_in_header(name, value)));
                let Some(plain) = plain(body, headers, staging)?.filter(|plain| plain.size > 0) else { continue };
                if plain.size <= LONGEST_MESSAGE {
                    found.extend(secrets_in(&staging.read(plain)?));
                }
                bodies.push(File { path: b"/http".as_bstr(), blob: plain, package: None });
            }
            let vault = &mut self.state().vault;
            for secret in found {
                // A secret that is known under a name keeps it, so that a reader can supply it.
                if !vault.secrets.iter().any(|known| (&known.value, &known.place) == (&secret.value, &secret.place)) {
                    vault.add(secret);
                }
            }
        }
        let purpose = Purpose::new("new in outputs", [""]).stored_if(false);
        self.learn_from(&purpose, bodies, |_| (Source::Output, Reach::All), staging)
    }

    /// Returns the names of what it has withheld.
    pub(super) fn mask_traffic(
        &self,
        traffic: &mut Traffic,
        secrets: &[Secret],
        staging: &Staging,
    ) -> Result<Vec<String>> {
        if !traffic.exchanges.iter().any(|exchange| !self.is_of_recording(exchange)) {
            return Ok(Vec::new());
        }
        let (masker, unfit) = (Masker::new(secrets)?, self.unfit());
        let exchanges = Arc::make_mut(&mut traffic.exchanges);
        traffic.keys.extend(variables_for_keys(exchanges, secrets, &self.state().vault));
        let mut withheld = Vec::from_iter(traffic.keys.iter().map(|name| Key::variable(name).to_string()));
        for exchange in exchanges.iter_mut().filter(|exchange| !self.is_of_recording(exchange)) {
            exchange.withheld |= self.choice_for(exchange) == Some(Choice::Withhold)
                || self.is_open(exchange) && {
                    let reply = exchange.reply.iter().map(|reply| (reply.body, &reply.headers));
                    let mut is_unfit = false;
                    for (body, headers) in reply.chain([(exchange.request.body, &exchange.request.headers)]) {
                        let plain = plain(body, headers, staging)?;
                        is_unfit |= plain.map_or(Ok(true), |it| {
                            self.repeats_rows(it, staging).map(|does| does || unfit.contains(&it))
                        })?;
                    }
                    is_unfit
                };
            exchange.request.headers.0.retain(|(name, _)| is_kept(name));
        }
        let mask_one = |exchange: &mut Exchange| {
            let before = exchange.clone();
            if self.is_open(exchange) {
                let is_cut = |bytes: &[u8]| masker.finds_a_half(bytes);
                exchange.withheld |= !secrets.is_empty() && !edit(exchange, &Inputs(&masker), is_cut, staging)?;
                exchange.reply.iter_mut().for_each(|reply| blank_personal_headers(&mut reply.headers));
            }
            if exchange.withheld && !self.is_of_recording(exchange) {
                (exchange.request.body, exchange.reply) = (staging.put_bytes(b"")?, None);
            }
            Ok(match &exchange.reply {
                _ if exchange.withheld || exchange.reply.as_ref().is_some_and(|it| it.masked) => {
                    Some(exchange.request.key())
                }
                _ => (*exchange != before).then(|| Key::Http(CREDENTIALS.into())),
            })
        };
        let changed = exchanges.par_iter_mut().map(mask_one).collect::<Result<Vec<_>>>()?;
        withheld.extend(changed.into_iter().flatten().map(|key| key.to_string()));
        self.state().shown.extend(masker.met());
        Ok(withheld)
    }

    fn is_open(&self, exchange: &Exchange) -> bool {
        !self.is_of_recording(exchange) && self.choice_for(exchange) != Some(Choice::Reveal)
    }

    /// Whether the recording that is being replayed holds it just so.
    fn is_of_recording(&self, exchange: &Exchange) -> bool {
        self.recorded.as_ref().is_some_and(|recorded| recorded.has_exchange(exchange))
    }

    /// A replay withholds what its recording did.
    fn choice_for(&self, exchange: &Exchange) -> Option<Choice> {
        match &self.recorded {
            Some(recorded) => recorded.withheld_requests.contains(&exchange.request.key()).then_some(Choice::Withhold),
            None if self.choices.is_empty() => None,
            None => self.choices.component(&exchange.request.key().to_string()),
        }
    }
}

/// Carries an editor over all of an exchange. Says whether it could.
pub(super) fn edit(
    exchange: &mut Exchange,
    editor: &impl Editor,
    is_cut: impl Fn(&[u8]) -> bool,
    staging: &Staging,
) -> Result<bool> {
    let Exchange { request, reply, model, .. } = exchange;
    for text in [&mut request.url].into_iter().chain(model) {
        *text = editor.text(text.as_bytes()).map_or(text.clone(), |edited| path::text(&edited));
    }
    let (line, headers) = reply.as_mut().map(|reply| (&mut reply.line, &mut reply.headers.0)).unzip();
    for text in request.headers.0.iter_mut().chain(headers.into_iter().flatten()).map(|(_, value)| value).chain(line) {
        *text = editor.text(text).map_or(text.clone(), BString::from);
    }
    match edit_body(request.body, &mut request.headers, editor, &is_cut, staging)? {
        Masked::Unchanged => {}
        Masked::To(body) => request.body = body,
        Masked::Unfit => return Ok(false),
    }
    let Some(reply) = reply else { return Ok(true) };
    match edit_body(reply.body, &mut reply.headers, editor, &is_cut, staging)? {
        Masked::Unchanged => {}
        Masked::To(body) => {
            reply.replace_body(body);
            reply.masked = true;
        }
        Masked::Unfit => return Ok(false),
    }
    Ok(true)
}

/// An edited body is packed again if it was gzip. Every client takes one that is not packed.
fn edit_body(
    body: Blob,
    headers: &mut Headers,
    editor: &impl Editor,
    is_cut: impl Fn(&[u8]) -> bool,
    staging: &Staging,
) -> Result<Masked> {
    let Some(plain) = plain(body, headers, staging)? else { return Ok(Masked::Unfit) };
    match mask(plain, editor, is_cut, staging)? {
        Masked::To(edited) if coding::codings(headers) == ["gzip"] => {
            let mut packer = flate2::write::GzEncoder::new(staging.writer()?, flate2::Compression::default());
            io::copy(&mut staging.open(edited)?, &mut packer)?;
            packer.finish()?.finish().map(Masked::To)
        }
        Masked::To(edited) => {
            headers.remove("content-encoding");
            Ok(Masked::To(edited))
        }
        other => Ok(other),
    }
}

/// The body without its content coding, as far as it decodes. `None` if it is past the limit.
pub(super) fn plain(body: Blob, headers: &Headers, staging: &Staging) -> Result<Option<Blob>> {
    let is_coded = body.size > 0 && !coding::codings(headers).is_empty();
    let Some(decoded) = is_coded.then(|| staging.open(body)).transpose()?.and_then(|it| coding::decoded(it, headers))
    else {
        return Ok(Some(body));
    };
    let (mut decoded, mut writer, mut piece) = (decoded.take(LARGEST_DECODED), staging.writer()?, vec![0; 1 << 16]);
    while let Ok(length @ 1..) = decoded.read(&mut piece) {
        writer.write_all(&piece[..length])?;
    }
    let plain = writer.finish()?;
    // Some servers declare a coding that the body does not have.
    Ok((decoded.limit() > 0).then_some(if plain.size == 0 { body } else { plain }))
}

fn is_kept(header: &str) -> bool {
    TELLING_HEADERS.iter().chain(&BODY_HEADERS).any(|kept| header.eq_ignore_ascii_case(kept))
}

/// Whatever their values are, cookies and the ids of an account are the author's own.
fn blank_personal_headers(headers: &mut Headers) {
    for (name, value) in &mut headers.0 {
        let name = name.to_ascii_lowercase();
        let place = match name.as_str() {
            "set-cookie" => cookies(value).next().map(|(_, place)| place),
            _ => (name.contains("organization") || name.ends_with("-project")).then_some(0..value.len()),
        };
        if let Some(place) = place.filter(|place| !place.is_empty() && !value[place.clone()].contains_str("[withheld"))
        {
            value.splice(place, mark(LABEL, ""));
        }
    }
}

/// The variables whose values went out in headers. One from a file such as `.env` is gone with that file, and gets a
/// dummy in a replay like any other.
fn variables_for_keys(exchanges: &[Exchange], secrets: &[Secret], vault: &Vault) -> Vec<String> {
    let name_of = |secret: &Secret| {
        let (name, is_variable) = match secret.label.rsplit_once('.') {
            Some((file, name)) => {
                (name, file.contains("env") && name.contains('_') && !name.contains(char::is_lowercase))
            }
            // A token inside a variable has a label of its own, which names no variable.
            None => (&*secret.label, vault.variables.contains(secret.label.as_bytes())),
        };
        let mut sent = exchanges.iter().flat_map(|exchange| &exchange.request.headers.0);
        (is_variable && sent.any(|(_, value)| value.contains_str(&secret.value))).then(|| name.to_owned())
    };
    secrets.iter().filter_map(name_of).collect()
}

fn labelled(name: &str, text: &[u8], place: Range<usize>) -> Secret {
    Secret::at(&format!("{LABEL}.{name}"), text, place)
}

fn secrets_in(text: &[u8]) -> Vec<Secret> {
    let found = find::find(text, Source::Binary).into_iter().map(|finding| (finding.name, finding.range));
    found.chain(named_values(text)).map(|(name, place)| labelled(&name, text, place)).collect()
}

fn secrets_in_header(name: &str, value: &[u8]) -> Vec<Secret> {
    // Local servers want no key, and are sent a word such as `EMPTY`, which is masked nowhere.
    let is_key = |text: &[u8]| (text.len() >= 12 || names::looks_random(text)) && !names::is_placeholder(text);
    let mut found = secrets_in(value);
    match name.to_ascii_lowercase().as_str() {
        "authorization" | "proxy-authorization" => {
            let token = value.splitn_str(2, " ").last().unwrap_or_default().trim_ascii();
            let decoded = STANDARD.decode(token).ok().filter(|_| value.to_ascii_lowercase().starts_with(b"basic "));
            let password =
                decoded.as_ref().and_then(|pair| Some(pair.split_once_str(":")?.1)).filter(|it| it.len() >= 8);
            let keys = Some(token).filter(|token| is_key(token)).into_iter().chain(password);
            found.extend(keys.map(|key| labelled(name, key, 0..key.len())));
        }
        lower @ ("cookie" | "set-cookie") => {
            for (name, place) in cookies(value).take(if lower == "cookie" { usize::MAX } else { 1 }) {
                let is_of_session = ["sess", "sid"].iter().any(|part| name.to_ascii_lowercase().contains(part));
                let text = &value[place.clone()];
                let is_named = is_of_session || names::hint(name.as_bytes()) < Hint::Silent;
                let is_secret =
                    names::looks_random(text) || is_named && text.len() >= 8 && !names::is_placeholder(text);
                found.extend(is_secret.then(|| labelled(&name, value, place)));
            }
        }
        _ => found.extend(
            (is_secret(name.as_bytes(), value) && is_key(value)).then(|| labelled(name, value, 0..value.len())),
        ),
    }
    found
}

fn cookies(text: &[u8]) -> impl Iterator<Item = (String, Range<usize>)> {
    static COOKIE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"([^=;\s]*)\s*=\s*"?([^;"]*)"#));
    COOKIE.captures_iter(text).filter_map(|groups| Some((path::text(&groups[1]), groups.get(2)?.range())))
}

/// A lone `token` or `key` is often a word of the data.
fn is_secret(name: &[u8], value: &[u8]) -> bool {
    let hint = names::hint(name);
    hint.accepts(value)
        && (hint != Hint::Likely || names::looks_random(value) || value.len() >= 16 && !value.contains(&b' '))
}

/// The secrets in any query or form of the text, and among the outermost members if it is JSON.
fn named_values(text: &[u8]) -> Vec<(String, Range<usize>)> {
    static FIELD: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?:^|[?&]|\\u0026|&amp;)([\w.-]{1,64})=([^&\s"'<>\\#\x00-\x1f\x7f-\xff]+)"#));
    if text.len() as u64 > LONGEST_MESSAGE {
        return Vec::new();
    }
    let fields = FIELD.captures_iter(text).filter(|groups| is_secret(&groups[1], &groups[2]));
    let mut found = Vec::from_iter(fields.filter_map(|groups| Some((path::text(&groups[1]), groups.get(2)?.range()))));
    let members = serde_json::from_slice::<serde_json::Map<_, _>>(text).unwrap_or_default();
    for (name, value) in members.iter().filter_map(|(name, value)| Some((name, value.as_str()?))) {
        let start = is_secret(name.as_bytes(), value.as_bytes()).then(|| text.find(format!("\"{value}\""))).flatten();
        found.extend(start.map(|start| (name.clone(), start + 1..start + 1 + value.len())));
    }
    found
}
