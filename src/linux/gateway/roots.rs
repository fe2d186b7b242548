//! The user's own roots, against which a real server is verified.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::authority::HTTP_1;
use super::trust::BUNDLE_VARIABLES;
use crate::error::{Error, Result};
use crate::model::{Process, path};
use crate::remote::web::trust::provider;

pub type Roots = Vec<CertificateDer<'static>>;

/// The system's, and those that a variable of evarc or of the command names.
pub fn of_user(process: &Process) -> Roots {
    let places = |name: &'static str| {
        let of_command = process.variable(name).map(|value| path::as_path(value).to_owned());
        std::env::var_os(name).map(PathBuf::from).into_iter().chain(of_command)
    };
    let load = |place: &Path| match place.is_dir() {
        true => rustls_native_certs::load_certs_from_paths(None, Some(place)).certs,
        false if place.is_file() => rustls_native_certs::load_certs_from_paths(Some(place), None).certs,
        false => Vec::new(),
    };
    // `SSL_CERT_FILE` hides the system's roots from this library, and from only some clients.
    let named = BUNDLE_VARIABLES.into_iter().flat_map(places).chain(["/etc/ssl/certs".into()]);
    let mut roots: Roots = named.flat_map(|place| load(&place)).collect();
    roots.extend(rustls_native_certs::load_native_certs().certs);
    roots.sort_by(|a, b| a.cmp(b));
    roots.dedup();
    roots
}

/// For a client that names no protocol, and for one that names HTTP/1.1.
pub fn client_configs(roots: &Roots) -> Result<[Arc<ClientConfig>; 2]> {
    let failure = |error: &dyn std::fmt::Display| Error::new(format!("cannot use this machine's roots: {error}"));
    let mut store = RootCertStore::empty();
    if store.add_parsable_certificates(roots.iter().cloned()).0 == 0 {
        return Err(failure(&"there are none").with_hint("install ca-certificates, or set SSL_CERT_FILE"));
    }
    let usual = WebPkiServerVerifier::builder_with_provider(store.into(), provider()).build();
    let verifier = Arc::new(Verifier { usual: usual.map_err(|error| failure(&error))?, roots: roots.clone() });
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| failure(&error))?.dangerous().with_custom_certificate_verifier(verifier);
    let plain = builder.with_no_client_auth();
    let mut of_http = plain.clone();
    of_http.alpn_protocols = vec![HTTP_1.into()];
    Ok([plain, of_http].map(Arc::new))
}

/// Like OpenSSL, it also accepts a server whose own certificate is one of the roots.
#[derive(Debug)]
struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    roots: Roots,
}

type Verdict<T> = std::result::Result<T, rustls::Error>;

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        others: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        match self.usual.verify_server_cert(own, others, name, ocsp, now) {
            // That it is an authority's is found after its dates have been checked.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_))) if self.roots.contains(own) => {
                verify_server_name(&own.try_into()?, name).map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        self.usual.verify_tls12_signature(message, own, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        self.usual.verify_tls13_signature(message, own, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
