//! The web address of a bundle file, and what its fragment asks for: `#sha256=HEX`, `#id=HEX`, `#via=HOST`.

use std::ffi::OsStr;
use std::fmt;

use url::Url;

use super::backend::split_scheme;
use super::web::{is_loopback, shown};
use crate::error::{Error, Result};
use crate::model::Digest;

const SHORTEST_ID: usize = 8;

pub struct Link {
    pub(super) url: Url,
    /// Of the file or of its manifest, which is the bundle's id.
    sha256: Vec<Digest>,
    /// What the id begins with.
    ids: Vec<String>,
    /// The other hosts to which a redirect may lead.
    via: Vec<String>,
}

impl Link {
    /// `None` for what is no web address.
    pub fn parse(what: &OsStr) -> Result<Option<Self>> {
        if !split_scheme(what).is_some_and(|(scheme, _)| scheme == "http" || scheme == "https") {
            return Ok(None);
        }
        let mut url = Url::parse(&what.to_string_lossy())
            .map_err(|cause| Error::new(format!("the web address is not valid: {cause}")))?;
        let fragment = url.fragment().unwrap_or_default().to_owned();
        url.set_fragment(None);
        let mut link = Self { url, sha256: Vec::new(), ids: Vec::new(), via: Vec::new() };
        for (key, value) in url::form_urlencoded::parse(fragment.as_bytes()) {
            match &*key.to_lowercase() {
                "sha256" => link.expect_sha256(&value)?,
                "id" => link.expect_id(&value)?,
                "via" => link.via.extend(value.split(',').map(str::to_lowercase)),
                // Passing over it would leave a mistyped digest unchecked.
                _ => {
                    return Err(Error::new("the part of the address after # is not understood")
                        .with_hint("it can hold sha256=HEX, id=HEX and via=HOST, joined by &"));
                }
            }
        }
        Ok(Some(link))
    }

    pub fn expect_sha256(&mut self, hex: &str) -> Result<()> {
        let invalid = || Error::new(format!("{hex:?} is not a SHA-256, which has 64 hexadecimal digits"));
        self.sha256.push(Digest::from_hex(hex).ok_or_else(invalid)?);
        Ok(())
    }

    pub fn expect_id(&mut self, hex: &str) -> Result<()> {
        if !(SHORTEST_ID..=64).contains(&hex.len()) || !hex.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Error::new(format!("{hex:?} is not an id, of which at least {SHORTEST_ID} digits are needed")));
        }
        self.ids.push(hex.to_lowercase());
        Ok(())
    }

    /// Whether the user has said which bundle it must be.
    pub fn is_pinned(&self) -> bool {
        !self.sha256.is_empty() || !self.ids.is_empty()
    }

    /// The first expectation that a file with this digest, and with this bundle in it, does not meet.
    pub(super) fn unmet(&self, file: Digest, id: Option<Digest>) -> Option<String> {
        let digest = self.sha256.iter().find(|digest| **digest != file && Some(**digest) != id);
        let prefix = self.ids.iter().find(|prefix| id.is_none_or(|id| !id.to_string().starts_with(*prefix)));
        digest.map(Digest::to_string).or(prefix.cloned())
    }

    fn has_whole_digest(&self) -> bool {
        !self.sha256.is_empty() || self.ids.iter().any(|id| id.len() == 64)
    }

    /// Anyone on the way can change plain http, so it needs a whole digest.
    pub(super) fn check_scheme(&self, url: &Url) -> Result<()> {
        if url.scheme() == "https" || url.scheme() == "http" && (self.has_whole_digest() || is_loopback(url)) {
            return Ok(());
        }
        Err(Error::new(format!("{} is not https, and no digest was given", shown(url)))
            .with_hint("use https, or add #sha256=HEX with the SHA-256 of the file or the bundle's id"))
    }

    /// Where a redirect leads, if that is a server that the user named, or the digest makes the server no matter.
    pub(super) fn follow(&self, from: &Url, location: &str) -> Result<Url> {
        let mut to = (from.join(location).ok().filter(|to| matches!(to.scheme(), "http" | "https")))
            .ok_or_else(|| Error::new("the server redirects to something that is no web address"))?;
        to.set_fragment(None);
        let server = |url: &Url| url[url::Position::BeforeHost..url::Position::AfterPort].to_owned();
        let target = server(&to);
        // A stranger's link must not lead into the reader's own network, so it needs a name with a certificate.
        let is_harmless =
            if is_loopback(&to) { is_loopback(&self.url) } else { to.scheme() == "https" && to.domain().is_some() };
        if target == server(&self.url) || self.via.contains(&target) || self.has_whole_digest() && is_harmless {
            return self.check_scheme(&to).map(|()| to);
        }
        let via = format!("add #via={target} to the address (&via={target} if it has a # already)");
        // A query is often a signature, which is secret and soon expires.
        let hint = if to.query().is_none() { format!("use {}, or {via}", shown(&to)) } else { via };
        Err(Error::new(format!("it redirects to {}, on a host that you did not name", shown(&to)))
            .with_hint(format!("if you trust that host, {hint}")))
    }
}

/// Without what may be secret.
impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&shown(&self.url))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn link(text: &str) -> Result<Link> {
        Link::parse(text.as_ref()).map(Option::unwrap)
    }

    #[test]
    fn plain_http_needs_loopback_or_a_whole_digest() {
        let is_allowed = |text: &str| link(text).is_ok_and(|link| link.check_scheme(&link.url).is_ok());
        assert!(is_allowed("http://localhost/b") && is_allowed("HTTPS://a.test/b"));
        assert!(is_allowed(&format!("http://a.test/b#sha256={}", Digest::of(""))));
        assert!(!is_allowed("http://a.test/b") && !is_allowed("http://a.test/b#id=0123abcd"));
        let secure = link("https://a.test/b").unwrap();
        assert!(secure.follow(&secure.url, "http://a.test/c").is_err());
    }

    #[test]
    fn a_whole_digest_lets_a_redirect_lead_to_another_named_host() {
        let pinned = link(&format!("https://a.test/b#sha256={}", Digest::of(""))).unwrap();
        let leads = |link: &Link, to| link.follow(&link.url, to).is_ok();
        assert!(leads(&pinned, "https://b.test/c") && !leads(&link("https://a.test/b").unwrap(), "https://b.test/c"));
        assert!(["http://b.test/c", "https://192.0.2.1/c", "https://localhost/c"].iter().all(|to| !leads(&pinned, to)));
    }

    #[test]
    fn a_mistyped_fragment_is_refused() {
        for fragment in ["sha265=00", "sha256=00", "sha256=", "id=0123", "0123abcd"] {
            assert!(link(&format!("https://a.test/b#{fragment}")).is_err(), "{fragment}");
        }
    }
}
