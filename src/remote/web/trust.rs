//! Which servers' certificates are trusted.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme};

use crate::error::{Error, Result};
use crate::remote::Variables;

/// Those of the system, or of `SSL_CERT_FILE` and `SSL_CERT_DIR` in their place, and those of `AWS_CA_BUNDLE`.
pub fn roots(variables: Variables) -> Result<Vec<CertificateDer<'static>>> {
    let mut roots = rustls_native_certs::load_native_certs().certs;
    for name in ["SSL_CERT_FILE", "AWS_CA_BUNDLE"] {
        let Some(file) = variables(name) else { continue };
        let found = rustls_native_certs::load_certs_from_paths(Some(Path::new(&file)), None);
        if found.certs.is_empty() {
            let cause = found.errors.first().map_or("it holds no certificate".into(), ToString::to_string);
            return Err(Error::new(format!("cannot use {name}={file}: {cause}"))
                .with_hint("name a file of certificates in PEM form"));
        }
        roots.extend(found.certs);
    }
    Ok(roots)
}

/// The usual rules, but a server may also show one of the trusted certificates itself, as curl allows.
///
/// `openssl req -x509` marks what it makes as an authority, and the usual rules refuse an authority as a server.
#[derive(Debug)]
pub struct Verifier {
    usual: Arc<WebPkiServerVerifier>,
    roots: Vec<CertificateDer<'static>>,
}

impl Verifier {
    /// `None` if no root can be used.
    pub fn new(roots: Vec<CertificateDer<'static>>, provider: Arc<CryptoProvider>) -> Option<Self> {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots.iter().cloned());
        Some(Self { usual: WebPkiServerVerifier::builder_with_provider(store.into(), provider).build().ok()?, roots })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.usual.verify_server_cert(shown, intermediates, name, ocsp, now) {
            // The dates are checked first, and have errors of their own.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                if self.roots.iter().any(|root| root == shown) =>
            {
                verify_server_name(&shown.try_into()?, name).map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.usual.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.usual.supported_verify_schemes()
    }
}
