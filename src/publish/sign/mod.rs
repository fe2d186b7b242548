//! SSH signatures over a bundle's manifest, which names all else by digest.

mod allowed;
mod keygen;
mod vouch;

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use ssh_key::public::KeyData;
use ssh_key::{HashAlg, LineEnding, PrivateKey, PublicKey, SshSig};

pub use allowed::AllowedSigners;
pub use vouch::{Attestation, Checked, Standing, check_all, unvouched};

use crate::error::{Context, Error, Result};
use crate::model::Digest;
use crate::store::{Staging, write_atomically};
use crate::text::after_byte_order_mark;

/// It keeps a signature that was made for a commit or a mail from passing for one of a bundle.
pub const NAMESPACE: &str = "evarc";
const MAX_KEY: u64 = 1 << 20;

pub struct Signature {
    pub armoured: String,
    /// The fingerprint, as `ssh-keygen -l` prints it.
    pub key: String,
    /// As a line of an allowed signers file has it.
    pub public_key: String,
}

/// A key that has signed the bundle already adds no second signature.
pub fn sign(staging: &Staging, id: Digest, key: &Path) -> Result<Signature> {
    let signed = staging.signed(id)?;
    let new = make(&signed.manifest, key).with_context(|| format!("cannot sign with {}", key.display()))?;
    let mut earlier = signed.signatures.values().filter_map(|armoured| SshSig::from_pem(armoured).ok());
    let earlier =
        earlier.find(|it| it.public_key() == new.public_key() && holds(it, &signed.manifest).unwrap_or(false));
    let signature = earlier.as_ref().unwrap_or(&new);
    let armoured = armour(signature)?;
    if earlier.is_none() {
        staging.add_signature(id, armoured.as_bytes())?;
    }
    let public_key = PublicKey::from(signer(signature).clone()).to_openssh().map_err(failure)?;
    Ok(Signature { armoured, key: fingerprint(signature), public_key })
}

/// Writes the manifest and the signature as `ssh-keygen -Y verify` takes them, and returns their paths.
pub fn detach(staging: &Staging, id: Digest, signature: &Signature, folder: &Path) -> Result<[PathBuf; 2]> {
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let paths = ["manifest.cbor", "manifest.cbor.sig"].map(|name| folder.join(name));
    for (path, content) in paths.iter().zip([&staging.signed(id)?.manifest, signature.armoured.as_bytes()]) {
        write_atomically(path, |mut file| Ok(file.write_all(content)?))?;
    }
    Ok(paths)
}

fn make(manifest: &[u8], path: &Path) -> Result<SshSig> {
    let mut text = Vec::new();
    File::open(path)?.take(MAX_KEY).read_to_end(&mut text)?;
    // A key that was pasted into a CI setting often loses or gains white space.
    let text = String::from_utf8_lossy(&text).replace('\r', "");
    match PrivateKey::from_openssh(after_byte_order_mark(text.as_bytes()).trim_ascii()) {
        Ok(key) if !key.is_encrypted() && is_built_in(key.public_key().key_data()) => {
            key.sign(NAMESPACE, HashAlg::Sha512, manifest).map_err(failure)
        }
        _ => SshSig::from_pem(keygen::sign(manifest, path)?).map_err(failure),
    }
}

/// Whether it is a true signature of this manifest, whoever made it.
fn holds(signature: &SshSig, manifest: &[u8]) -> Result<bool> {
    match signature.public_key() {
        key if is_built_in(key) => Ok(PublicKey::from(key.clone()).verify(NAMESPACE, manifest, signature).is_ok()),
        _ => keygen::holds(&armour(signature)?, manifest),
    }
}

fn is_built_in(key: &KeyData) -> bool {
    matches!(key, KeyData::Ed25519(_) | KeyData::Ecdsa(_))
}

/// The key itself, where the signature carries a certificate of it.
fn signer(signature: &SshSig) -> &KeyData {
    match signature.public_key() {
        KeyData::Certificate(certificate) => certificate.public_key(),
        key => key,
    }
}

fn fingerprint(signature: &SshSig) -> String {
    signer(signature).fingerprint(HashAlg::Sha256).to_string()
}

fn armour(signature: &SshSig) -> Result<String> {
    signature.to_pem(LineEnding::LF).map_err(failure)
}

fn failure(error: ssh_key::Error) -> Error {
    Error::new(error.to_string())
}
