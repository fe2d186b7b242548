//! Pulls from a registry of container images. It talks to that host, and to those that the host names.

use std::fs::File;
use std::io::{Seek, Write};
use std::sync::Mutex;

use serde_json::Value;
use url::Url;

use super::variable;
use super::web::{Answer, Attempt, Client, Failure, header, is_loopback, shown};
use crate::error::{Error, Result};
use crate::formats::image::{LONGEST_JSON, check_digest, parse_digest};
use crate::model::Digest;
use crate::store::Staging;
use crate::store::reader::hash;
use crate::sync::locked;

pub const SCHEME: &str = "docker://";
const MANIFESTS: &str = "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";
const HUB: &str = "registry-1.docker.io";
const MOST_REDIRECTS: usize = 10;

#[derive(Debug, PartialEq)]
struct Name {
    host: String,
    repository: String,
    /// A tag or a digest.
    version: String,
}

pub struct Registry {
    name: Name,
    base: Url,
    /// The header that the registry has asked for. No other host gets it.
    authorization: Mutex<Option<String>>,
}

impl Name {
    fn parse(text: &str) -> Result<Self> {
        let (host, rest) = match text.split_once('/') {
            Some(("docker.io" | "index.docker.io", rest)) => (HUB, rest),
            Some((host, rest)) if host.contains(['.', ':']) || host == "localhost" => (host, rest),
            _ => (HUB, text),
        };
        let (tagged, digest) = rest.split_once('@').map_or((rest, None), |(tagged, digest)| (tagged, Some(digest)));
        let (repository, tag) = tagged.split_once(':').unwrap_or((tagged, "latest"));
        let is_word = |word: &str| {
            word.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
                && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        };
        if host.contains(['@', '?', '#']) || !repository.split('/').chain([tag]).all(is_word) {
            return Err(Error::new("that is not the name of an image").with_hint("write docker://HOST/NAME:TAG"));
        }
        digest.map(parse_digest).transpose()?;
        let library = if host == HUB && !repository.contains('/') { "library/" } else { "" };
        Ok(Self {
            host: host.into(),
            repository: format!("{library}{repository}"),
            version: digest.unwrap_or(tag).into(),
        })
    }
}

impl Registry {
    /// `name` follows the scheme.
    pub fn open(name: &str) -> Result<Self> {
        let name = Name::parse(name)?;
        let at = |scheme: &str| {
            Url::parse(&format!("{scheme}://{}/v2/", name.host)).map_err(|it| Error::new(it.to_string()))
        };
        let (secure, plain) = (at("https")?, at("http")?);
        // One on this machine seldom has a certificate. One that has answers plain requests with an error.
        let speaks_plainly =
            || Client::new(&plain, &variable).is_ok_and(|it| it.get(&plain, None).is_ok_and(|it| it.status() != 400));
        let base = if is_loopback(&plain) && speaks_plainly() { plain } else { secure };
        Ok(Self { name, base, authorization: Mutex::default() })
    }

    /// The one that the name leads to, or another of its repository.
    pub fn manifest(&self, digest: Option<Digest>) -> Result<Vec<u8>> {
        let version = digest.map_or(self.name.version.clone(), |digest| format!("sha256:{digest}"));
        let mut json = Vec::new();
        self.fetch(&format!("manifests/{version}"), LONGEST_JSON, &mut json)?;
        parse_digest(&version).map_or(Ok(()), |stated| check_digest("manifest", Digest::of(&json), stated))?;
        Ok(json)
    }

    pub fn blob(&self, digest: Digest, size: u64, staging: &Staging) -> Result<File> {
        let mut file = staging.scratch_file()?;
        self.fetch(&format!("blobs/sha256:{digest}"), size, &mut file)?;
        let length = file.stream_position()?;
        file.rewind()?;
        check_digest("blob", hash(&mut file, length)?.digest, digest)?;
        file.rewind()?;
        Ok(file)
    }

    fn fetch(&self, path: &str, most: u64, sink: &mut impl Write) -> Result<()> {
        let url =
            self.base.join(&format!("{}/{path}", self.name.repository)).map_err(|it| Error::new(it.to_string()))?;
        let (client, mut wanted, mut length) = (Client::new(&url, &variable)?, 0..u64::MAX, 0);
        client.retry(|| {
            let answer = self.ask(&client, &url, wanted.start)?;
            client.receive(answer, &mut wanted, |bytes, _| {
                length += bytes.len() as u64;
                if length > most {
                    return Err(Error::new(format!("the registry sends more than the {most} bytes that are due")));
                }
                Ok(sink.write_all(bytes)?)
            })
        })
    }

    /// Each attempt starts at the registry, since tokens and the addresses that it redirects to expire.
    fn ask(&self, client: &Client, url: &Url, start: u64) -> Attempt<Answer> {
        let get = |client: &Client, at: &Url| {
            let authorization = locked(&self.authorization).clone().filter(|_| at.origin() == self.base.origin());
            let headers =
                [("accept", MANIFESTS)].into_iter().chain(authorization.as_deref().map(|it| ("authorization", it)));
            client.get_with(at, Some(&(start..u64::MAX)), &Vec::from_iter(headers))
        };
        let (mut answer, mut at) = (get(client, url)?, url.clone());
        if let (401, Some(challenge)) = (answer.status().as_u16(), header(&answer, "www-authenticate")) {
            let granted = self.authorize(challenge)?;
            *locked(&self.authorization) = granted;
            answer = get(client, url)?;
        }
        for _ in 0..MOST_REDIRECTS {
            let Some(location) = header(&answer, "location").filter(|_| answer.status().is_redirection()) else {
                break;
            };
            at = self.follow(&at, location)?;
            answer = get(&Client::new(&at, &variable)?, &at)?;
        }
        let error = Error::new(format!("the registry answered {}", answer.status()));
        match answer.status().as_u16() {
            200 | 206 => Ok(answer),
            401 | 403 => {
                Err(error.with_hint("check the name; a private image needs `docker login` or `podman login`").into())
            }
            404 => Err(error.with_hint("check the image's name and tag").into()),
            _ => Err(Failure::of_status(&answer, error)),
        }
    }

    /// A registry elsewhere may not send evarc to a server of this machine, nor to one without TLS.
    fn follow(&self, from: &Url, location: &str) -> Result<Url> {
        let to = from.join(location).map_err(|_| Error::new("the registry names something that is no web address"))?;
        let is_fit = if is_loopback(&to) { is_loopback(&self.base) } else { to.scheme() == "https" };
        if is_fit { Ok(to) } else { Err(Error::new(format!("the registry leads to {}, which is refused", shown(&to)))) }
    }

    fn authorize(&self, challenge: &str) -> Attempt<Option<String>> {
        let (login, (scheme, rest)) = (self.login(), challenge.split_once(' ').unwrap_or((challenge, "")));
        if !scheme.eq_ignore_ascii_case("bearer") {
            return Ok(login);
        }
        let field = |name: &str| rest.split_once(&format!("{name}=\""))?.1.split('"').next();
        let mut url = self.follow(&self.base, field("realm").unwrap_or_default())?;
        let scope = format!("repository:{}:pull", self.name.repository);
        url.query_pairs_mut().extend_pairs(field("service").map(|it| ("service", it))).append_pair("scope", &scope);
        let headers = Vec::from_iter(login.as_deref().map(|login| ("authorization", login)));
        let mut answer = Client::new(&url, &variable)?.get_with(&url, None, &headers)?;
        let json = answer.body_mut().with_config().limit(LONGEST_JSON).read_to_vec().unwrap_or_default();
        let json: Value = serde_json::from_slice(&json).unwrap_or_default();
        Ok(json["token"].as_str().or(json["access_token"].as_str()).map(|token| format!("Bearer {token}")))
    }

    /// As `docker login` or `podman login` has left it for this host.
    fn login(&self) -> Option<String> {
        let docker =
            variable("DOCKER_CONFIG").or_else(|| Some(variable("HOME")? + "/.docker")).map(|it| it + "/config.json");
        let podman =
            variable("REGISTRY_AUTH_FILE").or_else(|| Some(variable("XDG_RUNTIME_DIR")? + "/containers/auth.json"));
        let of_hub = ["https://index.docker.io/v1/", "docker.io"].into_iter().filter(|_| self.name.host == HUB);
        let hosts = Vec::from_iter(of_hub.chain([self.name.host.as_str()]));
        docker.into_iter().chain(podman).find_map(|file| {
            let json: Value = serde_json::from_slice(&std::fs::read(file).ok()?).ok()?;
            hosts.iter().find_map(|host| Some(format!("Basic {}", json["auths"][*host]["auth"].as_str()?)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_docker_reads_them() {
        let pinned = format!("sha256:{}", Digest::of(""));
        for (text, host, repository, version) in [
            ("python", HUB, "library/python", "latest"),
            ("docker.io/rocker/r-ver:4.4", HUB, "rocker/r-ver", "4.4"),
            ("localhost:5000/a/b:c", "localhost:5000", "a/b", "c"),
            (&format!("example.org/a:1@{pinned}"), "example.org", "a", &pinned),
        ] {
            let expected = Name { host: host.into(), repository: repository.into(), version: version.into() };
            assert_eq!(Name::parse(text).unwrap(), expected);
        }
        for text in ["", "example.org/../x", "me:secret@example.org/a", "a:b?c", "a@md5:00"] {
            assert!(Name::parse(text).is_err(), "{text}");
        }
    }
}
