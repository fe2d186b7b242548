//! Has a run's clients trust the run's authority: a folder of files, and the variables that lead to it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use bstr::ByteSlice;
use rustls::pki_types::CertificateDer;
use tempfile::TempDir;

use crate::error::{Context, Result};
use crate::model::{Process, path};

/// Each names a file of roots for some client.
pub const BUNDLE_VARIABLES: [&str; 11] = [
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "PIP_CERT",
    "DENO_CERT",
    "JULIA_SSL_CA_ROOTS_PATH",
    "HTTPLIB2_CA_CERTS",
];
/// The Hub's newer transfers ask for ranges by the speed that they measure, and its telemetry holds times.
const SWITCHES: [&str; 2] = ["HF_HUB_DISABLE_XET", "HF_HUB_DISABLE_TELEMETRY"];
const ROOTS: &str = "roots.pem";
const JAVA_ROOTS: &str = "roots.jks";
const WGET_SETTINGS: &str = "wgetrc";

pub fn new_folder(above: Option<&Path>) -> Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    let folder = builder.prefix("evarc-trust-").permissions(PermissionsExt::from_mode(0o755));
    let above = above
        .map_or_else(std::env::temp_dir, Into::into)
        .canonicalize()
        .context("cannot use the folder for temporary files")?;
    folder.tempdir_in(above).context("cannot make a folder for the run's certificates")
}

/// `seen_as` is the path at which the run finds `folder`.
pub fn write(folder: &Path, seen_as: &[u8], roots: &[CertificateDer]) -> Result<()> {
    let pem = |root: &CertificateDer| {
        let lines = Vec::from_iter(root.chunks(48).map(|line| STANDARD.encode(line))).join("\n");
        format!("-----BEGIN CERTIFICATE-----\n{lines}\n-----END CERTIFICATE-----\n")
    };
    fs::write(folder.join(ROOTS), String::from_iter(roots.iter().map(pem)))?;
    fs::write(folder.join(JAVA_ROOTS), key_store(roots))?;
    let of_site = fs::read("/etc/wgetrc").unwrap_or_default();
    let settings = [&of_site[..], b"\nca_certificate = ", &path::join(seen_as, ROOTS), b"\n"];
    Ok(fs::write(folder.join(WGET_SETTINGS), settings.concat())?)
}

pub fn point_to(folder: &[u8], process: &mut Process) {
    for name in BUNDLE_VARIABLES {
        process.set_variable(name, path::join(folder, ROOTS));
    }
    process.set_variable("SYSTEM_WGETRC", path::join(folder, WGET_SETTINGS));
    let own = [&b"-Djavax.net.ssl.trustStore=\""[..], &path::join(folder, JAVA_ROOTS), b"\" "].concat();
    let given = process.variable("JAVA_TOOL_OPTIONS").unwrap_or_default();
    // A store that the user names comes later and wins, since its roots are not among these.
    process.set_variable("JAVA_TOOL_OPTIONS", [&own[..], given].concat().trim_end());
    for name in SWITCHES {
        if process.variable(name).is_none() {
            process.set_variable(name, "1");
        }
    }
}

/// In Java's JKS form. Java checks its closing digest only if it is given a password.
fn key_store(roots: &[CertificateDer]) -> Vec<u8> {
    const TRUSTED_CERTIFICATE: u32 = 2;
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
    let mut store = [0xfeed_feed, 2, roots.len() as u32].map(u32::to_be_bytes).concat();
    for (index, root) in roots.iter().enumerate() {
        let (kind, length) = (TRUSTED_CERTIFICATE.to_be_bytes(), (root.len() as u32).to_be_bytes());
        store.extend([&kind[..], &text(&format!("root-{index}")), &[0; 8], &text("X.509"), &length, root].concat());
    }
    store.extend([0; 20]);
    store
}
