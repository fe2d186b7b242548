//! What is left to OpenSSH: RSA, hardware, agent and passphrase keys, and certificates.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use tempfile::TempDir;

use super::NAMESPACE;
use crate::error::{Context, Error, Result};

/// A manifest and its signature as files.
struct Desk(TempDir);

impl Desk {
    fn new(manifest: &[u8], signature: Option<&str>) -> Result<Self> {
        let desk = Self(tempfile::tempdir().context("cannot make a temporary folder")?);
        fs::write(desk.manifest(), manifest)?;
        signature.map(|signature| fs::write(desk.signature(), signature)).transpose()?;
        Ok(desk)
    }

    fn manifest(&self) -> PathBuf {
        self.0.path().join("manifest.cbor")
    }

    fn signature(&self) -> PathBuf {
        self.0.path().join("manifest.cbor.sig")
    }

    fn checking(&self, operation: &str) -> Result<Command> {
        let mut command = keygen(operation);
        command.arg("-s").arg(self.signature()).stdin(File::open(self.manifest())?);
        Ok(command)
    }
}

/// ssh-keygen has the terminal, to ask for a passphrase or a touch.
pub fn sign(manifest: &[u8], key: &Path) -> Result<Vec<u8>> {
    let desk = Desk::new(manifest, None)?;
    let mut command = keygen("sign");
    command.args(["-q", "-f"]).arg(key).arg(desk.manifest()).stdin(Stdio::inherit()).stderr(Stdio::inherit());
    if !run(&mut command)?.status.success() {
        return Err(Error::new("ssh-keygen refused").with_hint(
            "name a private SSH key that only you can read, or the .pub file of a key in your agent; \
             `ssh-keygen -t ed25519` makes one",
        ));
    }
    Ok(fs::read(desk.signature())?)
}

pub fn holds(signature: &str, manifest: &[u8]) -> Result<bool> {
    let desk = Desk::new(manifest, Some(signature))?;
    Ok(run(&mut desk.checking("check-novalidate")?)?.status.success())
}

/// Whether this line of an allowed signers file lets the holder of a certificate sign as `principal`.
pub fn certifies(line: &str, principal: &str, signature: &str, manifest: &[u8]) -> Result<bool> {
    let desk = Desk::new(manifest, Some(signature))?;
    let allowed = desk.0.path().join("allowed");
    fs::write(&allowed, format!("{line}\n"))?;
    Ok(run(desk.checking("verify")?.arg("-f").arg(allowed).args(["-I", principal]))?.status.success())
}

fn keygen(operation: &str) -> Command {
    let mut command = Command::new("ssh-keygen");
    command.args(["-Y", operation, "-n", NAMESPACE]);
    command
}

fn run(command: &mut Command) -> Result<Output> {
    command.output().map_err(|error| match error.kind() {
        ErrorKind::NotFound => {
            Error::new("any key but a plain Ed25519 or ECDSA one needs ssh-keygen, which is not installed")
                .with_hint("install OpenSSH 8.2 or later (openssh-client)")
        }
        _ => Error::from(error).during("cannot run ssh-keygen"),
    })
}
