//! Which servers' certificates are trusted.

use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::error::{Error, Result};
use crate::remote::Variables;

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
pub fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub fn tls_config(variables: Variables) -> Result<TlsConfig> {
    let roots: Vec<_> = roots(variables)?.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
    // A minimal container has no roots, so Mozilla's are built in.
    let roots = if roots.is_empty() { RootCerts::WebPki } else { RootCerts::from(roots) };
    Ok(TlsConfig::builder().unversioned_rustls_crypto_provider(provider()).root_certs(roots).build())
}

/// Those of the system, or of `SSL_CERT_FILE` and `SSL_CERT_DIR` in their place, and those of `AWS_CA_BUNDLE`.
fn roots(variables: Variables) -> Result<Vec<CertificateDer<'static>>> {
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
