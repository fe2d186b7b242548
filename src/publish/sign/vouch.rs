//! Who vouches for a bundle, and for a replay of it.

use std::collections::HashSet;
use std::ffi::OsStr;

use serde::{Deserialize, Serialize};
use ssh_key::SshSig;

use super::{AllowedSigners, NAMESPACE, fingerprint, holds};
use crate::error::Result;
use crate::model::component::Equivalence;
use crate::model::{Bundle, Digest, Kind, Verdict, cbor};
use crate::session::Workspace;
use crate::store::{Found, Link, Signed};

/// One signature.
#[derive(Serialize)]
pub struct Checked {
    /// The id of what was signed.
    pub bundle: String,
    pub status: Standing,
    /// The key's fingerprint.
    pub key: Option<String>,
    /// The principals that the allowed signers give for the key.
    pub signer: Option<String>,
    pub detail: Option<String>,
    pub attests: Option<Attestation>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// True, and by an allowed signer.
    Allowed,
    /// True, and there was no list of signers.
    Unchecked,
    /// True, but not by an allowed signer.
    Unknown,
    /// This machine cannot test its kind of key.
    Untested,
    Bad,
}

/// What a signed replay says of its parent.
#[derive(Clone, Serialize)]
pub struct Attestation {
    pub parent: String,
    pub verdict: Option<Verdict>,
    /// Whether the replay ran under the recorded condition, or with something changed.
    pub equivalence: Option<Equivalence>,
    /// For a quick replay: how many instances it ran, and how many the suite has.
    pub subset: Option<[usize; 2]>,
    /// The flags with which the signer, and not the author, chose what is judged.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub chosen: Vec<String>,
}

impl Attestation {
    pub fn of(bundle: &Bundle) -> Option<Self> {
        let parent = bundle.parents.first().filter(|_| bundle.kind == Kind::Replay)?.to_string();
        let judgement = bundle.judgement.as_ref();
        let quick = bundle.evaluation.as_ref().filter(|it| !it.subset.is_empty());
        Some(Self {
            parent,
            subset: quick.map(|it| [it.subset.len(), it.instances.len()]),
            chosen: judgement.map(|it| it.chosen.clone()).unwrap_or_default(),
            verdict: judgement.map(|it| it.verdict),
            equivalence: judgement.map(|it| it.equivalence),
        })
    }
}

/// The signatures of these sound bundles, and then those of the store's replays of them.
/// Where a file is being verified, its own signatures count, and not the store's.
pub fn check_all(
    workspace: &Workspace,
    ids: &[Digest],
    file: Option<(&OsStr, &Signed)>,
    allowed: Option<&AllowedSigners>,
) -> Result<Vec<Checked>> {
    let Workspace { store, staging, .. } = workspace;
    let load = |id: Digest| staging.resolve(id.to_string().as_ref());
    let mut checked = Vec::new();
    if let Some((name, signed)) = file.filter(|(_, signed)| !signed.signatures.is_empty()) {
        #[derive(Deserialize)]
        struct Head {
            kind: Kind,
        }
        let is_replay = cbor::decode_leniently::<Head>(&signed.manifest)?.kind == Kind::Replay;
        let attests = if is_replay { Attestation::of(&staging.resolve(name)?.bundle) } else { None };
        checked = check(signed, attests, allowed)?;
    }
    for &id in ids.iter().filter(|_| file.is_none()) {
        if !store.signatures(id)?.is_empty() {
            checked.extend(check(&staging.signed(id)?, Attestation::of(&load(id)?.bundle), allowed)?);
        }
    }
    // A replay that is damaged attests nothing, and says nothing against its parent.
    staging.complete_links()?;
    let own: HashSet<_> = ids.iter().collect();
    for &parent in ids {
        for replay in staging.linked(Link::Parent(parent), i64::MIN..=i64::MAX, u32::MAX)? {
            if !own.contains(&replay)
                && !store.signatures(replay)?.is_empty()
                && let Ok(Found { id, bundle }) = load(replay)
                && bundle.kind == Kind::Replay
                && bundle.parents.first() == Some(&parent)
            {
                checked.extend(check(&staging.signed(id)?, Attestation::of(&bundle), allowed)?);
            }
        }
    }
    Ok(checked)
}

/// Those of the bundles that lack an allowed signature.
pub fn unvouched(ids: &[Digest], checked: &[Checked]) -> Vec<Digest> {
    let is_vouched =
        |id: &Digest| checked.iter().any(|it| it.status == Standing::Allowed && it.bundle == id.to_string());
    ids.iter().copied().filter(|id| !is_vouched(id)).collect()
}

fn check(signed: &Signed, attests: Option<Attestation>, allowed: Option<&AllowedSigners>) -> Result<Vec<Checked>> {
    let Signed { manifest, signatures } = signed;
    let bundle = Digest::of(manifest).to_string();
    let check_one = |armoured: &Vec<u8>| {
        let signature = SshSig::from_pem(armoured).ok();
        let (status, text) = match &signature {
            Some(signature) => standing(signature, manifest, allowed)?,
            None => (Standing::Bad, "it is not an SSH signature".into()),
        };
        let (signer, detail) = if status == Standing::Allowed { (Some(text), None) } else { (None, Some(text)) };
        let attests = attests.clone().filter(|_| !matches!(status, Standing::Bad | Standing::Untested));
        Ok(Checked {
            bundle: bundle.clone(),
            status,
            key: signature.as_ref().map(fingerprint),
            signer,
            detail,
            attests,
        })
    };
    signatures.values().map(check_one).collect()
}

/// With the signer's name, or with the reason why there is none.
fn standing(signature: &SshSig, manifest: &[u8], allowed: Option<&AllowedSigners>) -> Result<(Standing, String)> {
    if signature.namespace() != NAMESPACE {
        return Ok((Standing::Bad, format!("it was made for {:?}, not for {NAMESPACE}", signature.namespace())));
    }
    Ok(match (holds(signature, manifest), allowed) {
        (Err(error), _) => (Standing::Untested, error.to_string()),
        (Ok(false), _) => (Standing::Bad, "it is not a signature of this bundle's manifest".into()),
        (Ok(true), None) => {
            (Standing::Unchecked, "the signer is unchecked: --allowed-signers FILE says whose key it is".into())
        }
        (Ok(true), Some(allowed)) => match allowed.signer(signature, manifest)? {
            Ok(signer) => (Standing::Allowed, signer),
            Err(refusal) => (Standing::Unknown, refusal),
        },
    })
}
