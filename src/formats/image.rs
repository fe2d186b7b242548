//! The JSON that describes a container image, as the OCI and Docker write it.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::model::Digest;

/// Of a manifest, an index or a configuration.
pub const LONGEST_JSON: u64 = 16 << 20;
pub const MOST_LAYERS: usize = 500;

#[derive(Clone, Deserialize)]
pub struct Descriptor {
    digest: String,
    #[serde(default)]
    pub size: u64,
    platform: Option<Platform>,
    #[serde(default)]
    annotations: std::collections::BTreeMap<String, String>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Platform {
    architecture: String,
    os: String,
}

/// A manifest has a configuration and layers; an index has manifests.
#[derive(Deserialize)]
pub struct Manifest {
    pub config: Option<Descriptor>,
    #[serde(default)]
    pub layers: Vec<Descriptor>,
    #[serde(default)]
    manifests: Vec<Descriptor>,
}

/// An item of the `manifest.json` that `docker save` writes.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Saved {
    pub config: String,
    pub layers: Vec<String>,
}

#[derive(Default, Deserialize)]
pub struct Configuration {
    #[serde(flatten)]
    platform: Platform,
    config: Option<Start>,
    #[serde(default)]
    rootfs: Layers,
}

/// How its commands are started. Docker writes `null` for what is not set.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Start {
    pub env: Option<Vec<String>>,
    pub entrypoint: Option<Vec<String>>,
    pub cmd: Option<Vec<String>>,
    pub working_dir: Option<String>,
    pub user: Option<String>,
}

#[derive(Default, Deserialize)]
struct Layers {
    diff_ids: Vec<String>,
}

pub fn parse<T: DeserializeOwned>(what: &str, json: &[u8]) -> Result<T> {
    serde_json::from_slice(json).map_err(|error| Error::new(format!("its {what} is damaged: {error}")))
}

pub fn parse_digest(text: &str) -> Result<Digest> {
    let bytes = text.strip_prefix("sha256:").and_then(|digits| hex::decode(digits).ok()?.try_into().ok());
    bytes.map(Digest).ok_or_else(|| Error::new(format!("{text:.80} is not a SHA-256 digest")))
}

pub fn check_digest(what: &str, found: Digest, stated: Digest) -> Result<()> {
    if found == stated {
        return Ok(());
    }
    Err(Error::new(format!("its {what} should have the digest {stated}, and has {found}"))
        .with_hint("the image is damaged or was altered: fetch or save it again"))
}

/// As images and Debian name it.
pub fn own_architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

impl Platform {
    fn is_own(&self) -> bool {
        ["", "linux"].contains(&self.os.as_str()) && ["", own_architecture()].contains(&self.architecture.as_str())
    }
}

impl Descriptor {
    pub fn digest(&self) -> Result<Digest> {
        parse_digest(&self.digest)
    }
}

impl Manifest {
    /// Of an index: the one manifest for this machine.
    pub fn chosen(&self) -> Result<&Descriptor> {
        let mut own =
            Vec::from_iter(self.manifests.iter().filter(|it| it.platform.as_ref().is_none_or(Platform::is_own)));
        own.dedup_by_key(|it| it.digest.clone());
        let names = || own.iter().filter_map(|it| it.annotations.get("org.opencontainers.image.ref.name"));
        match own[..] {
            [] => Err(Error::new(format!("it has no image for linux/{}", own_architecture()))),
            [_, _, ..] if names().count() > 1 => Err(several(&Vec::from_iter(names().map(String::as_str)).join(", "))),
            [first, ..] => Ok(first),
        }
    }
}

pub fn several(which: &str) -> Error {
    Error::new(format!("it holds several images: {which}")).with_hint("save one image to a file of its own")
}

impl Configuration {
    pub fn read(json: &[u8]) -> Result<Self> {
        let own: Self = parse("configuration", json)?;
        let Platform { os, architecture } = &own.platform;
        if !own.platform.is_own() {
            return Err(Error::new(format!(
                "it is for {os}/{architecture}, and this machine is {}",
                own_architecture()
            ))
            .with_hint("take the image that was built for this machine"));
        } else if own.rootfs.diff_ids.len() > MOST_LAYERS {
            return Err(Error::new(format!("it has more than {MOST_LAYERS} layers")));
        }
        Ok(own)
    }

    pub fn start(&self) -> Start {
        self.config.clone().unwrap_or_default()
    }

    /// Of each layer, once it is unpacked.
    pub fn layer_digests(&self) -> Result<Vec<Digest>> {
        self.rootfs.diff_ids.iter().map(|text| parse_digest(text)).collect()
    }
}
